//! Parquet as other tools write it.

use std::fs::File;
use std::sync::Arc;

use growler::arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int8Array, NullArray, RecordBatch,
    TimestampMillisecondArray, TimestampNanosecondArray, UInt64Array,
};
use growler::arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::Sandbox;

fn write(sandbox: &Sandbox, name: &str, columns: Vec<(&str, ArrayRef)>) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let file = File::create(sandbox.path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

/// Each time is a Julian day and nanoseconds into it.
fn write_int96(sandbox: &Sandbox, name: &str, times: &[(u32, u32)]) {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let file = File::create(sandbox.path(name)).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values: Vec<_> =
        times.iter().map(|(day, nanos)| Int96::from(vec![*nanos, 0, *day])).collect();
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
}

#[test]
fn types_that_iceberg_lacks_need_no_casts() {
    let sandbox = Sandbox::new();
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("small", Arc::new(Int8Array::from(vec![-128]))),
        ("unsigned", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("ms", Arc::new(TimestampMillisecondArray::from(vec![1]))),
        ("ns", Arc::new(TimestampNanosecondArray::from(vec![1000]))),
        ("category", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a"]))),
        ("nothing", Arc::new(NullArray::new(1))),
    ];
    write(&sandbox, "a.parquet", columns);
    sandbox.run("append t a.parquet --create").succeeds_quietly();
    assert_eq!(
        sandbox.csv("t").lines().last().unwrap(),
        "-128,18446744073709551615,1970-01-01T00:00:00.001000,1970-01-01T00:00:00.000001,a,"
    );
}

#[test]
fn files_of_different_columns_merge() {
    let sandbox = Sandbox::new();
    let byte: ArrayRef = Arc::new(Int8Array::from(vec![1]));
    write(&sandbox, "a.parquet", vec![("n", byte.clone()), ("a", byte)]);
    write(&sandbox, "b.parquet", vec![("N", Arc::new(Float64Array::from(vec![0.5])))]);
    sandbox.write("c.csv", "n,c\n2,x\n");
    sandbox.run("append t a.parquet b.parquet c.csv --create").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), "n,a,c\n1.0,1,\n0.5,,\n2.0,,x\n");
}

#[test]
fn int96_times_keep_far_years_and_nanoseconds() {
    let (sandbox, year_1, year_1970, year_9999) = (Sandbox::new(), 1_721_426, 2_440_588, 5_373_484);
    write_int96(&sandbox, "far.parquet", &[(year_1, 0), (year_9999, 1000)]);
    sandbox.run("append far far.parquet --create").succeeds();
    assert_eq!(sandbox.csv("far"), "at\n0001-01-01T00:00:00\n9999-12-31T00:00:00.000001\n");

    write_int96(&sandbox, "fine.parquet", &[(year_1970, 1)]);
    sandbox.run("append fine fine.parquet --create --format-version 3").succeeds();
    assert_eq!(sandbox.csv("fine"), "at\n1970-01-01T00:00:00.000000001\n");

    write_int96(&sandbox, "both.parquet", &[(year_9999, 1999)]);
    sandbox.run("append both both.parquet --create").fails(&["`at`", "--truncate-nanos"]);
    sandbox.run("append both both.parquet --create --truncate-nanos").succeeds();
    assert_eq!(sandbox.csv("both"), "at\n9999-12-31T00:00:00.000001\n");
}

#[test]
fn a_value_that_does_not_fit_is_named_with_its_file_and_row() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let ids = |odd: &[u32]| {
        let ids = (1..=900_000).map(|id| if odd.contains(&id) { 0.5 } else { id.into() });
        vec![("id", Arc::new(Float64Array::from_iter_values(ids)) as ArrayRef)]
    };
    write(&sandbox, "a.parquet", ids(&[]));
    write(&sandbox, "b.parquet", ids(&[700_001, 700_002, 900_000]));
    write(&sandbox, "c.parquet", ids(&[1]));
    sandbox.write("d.csv", "id\n0\n");
    sandbox.write("q.sql", "id = 1");
    let advise = r#"advise --queries q.sql --schema "id long""#;
    for command in ["append t", "overwrite t --where true", "upsert t --on id", advise] {
        let run = |files: &str| sandbox.run(&format!("{command} d.csv a.parquet {files}"));
        run("b.parquet c.parquet").fails(&["b.parquet: column `id`: row 700001: 0.5"]);
        run("c.parquet b.parquet").fails(&["c.parquet: column `id`: row 1: 0.5"]);
    }

    write(&sandbox, "e.parquet", vec![("id", Arc::new(TimestampNanosecondArray::from(vec![1])))]);
    sandbox.run("append t a.parquet e.parquet d.csv").fails(&["e.parquet: column `id`: it is"]);
    assert_eq!(sandbox.csv("t"), "id\n1\n");
}

#[test]
fn a_time_beyond_the_calendar_is_shown_as_it_is_stored() {
    let (sandbox, far) = (Sandbox::new(), TimestampMillisecondArray::from(vec![0, 1 << 62]));
    write(&sandbox, "a.parquet", vec![("at", Arc::new(far))]);
    sandbox.run("append t a.parquet --create").fails(&["row 2: 4611686018427387904 cannot"]);
}

#[test]
fn a_file_cut_short_is_named() {
    let sandbox = Sandbox::new();
    write(&sandbox, "a.parquet", vec![("n", Arc::new(Int8Array::from(vec![1])))]);
    let bytes = std::fs::read(sandbox.path("a.parquet")).unwrap();
    sandbox.write("a.parquet", &bytes[..bytes.len() / 2]);
    sandbox.run("append t a.parquet --create").fails(&["a.parquet", "Parquet"]);
}

#[test]
fn spaces_around_a_name_and_the_row_labels_of_pandas_are_left_out() {
    let sandbox = Sandbox::with_table("id\n1\n", "");
    let number = |value| Arc::new(Int8Array::from(vec![value])) as ArrayRef;
    write(&sandbox, "in.parquet", vec![(" ID ", number(2)), ("__index_level_0__", number(7))]);
    sandbox.run("append t in.parquet").succeeds().says(&["left out `__index_level_0__`"]);
    assert_eq!(sandbox.run(r#"scan t --where "id > 1""#).stdout, "id\n2\n");
}
