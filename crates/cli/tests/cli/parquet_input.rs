//! Parquet as other tools write it.

use std::fs::File;
use std::sync::Arc;

use growler::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, DictionaryArray, Float64Array, Int8Array, ListArray,
    NullArray, RecordBatch, TimestampMicrosecondArray, TimestampMillisecondArray,
    TimestampNanosecondArray, UInt64Array,
};
use growler::arrow::datatypes::{Date32Type, Int8Type};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use serde_json::{Value as Json, json};

use crate::support::{Outcome, Sandbox};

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

/// Writes the footer of `name` again, with these keys, and with `rows` as its total if given.
fn edit_footer(sandbox: &Sandbox, name: &str, keys: &[(&str, &str)], rows: Option<i64>) {
    let file = File::open(sandbox.path(name)).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let (old, mut bytes) = (footer.file_metadata(), std::fs::read(sandbox.path(name)).unwrap());
    let keys = keys.iter().map(|(key, value)| KeyValue::new(key.to_string(), value.to_string()));
    let rows = rows.unwrap_or(old.num_rows());
    let new = FileMetaData::new(1, rows, None, Some(keys.collect()), old.schema_descr_ptr(), None);
    let new = ParquetMetaDataBuilder::new(new).set_row_groups(footer.row_groups().to_vec()).build();
    let start = bytes.len();
    ParquetMetaDataWriter::new(&mut bytes, &new).finish().unwrap();
    // The writer adds the total up itself, just ahead of the list of one row group.
    let total = [0x16, 2 * old.num_rows() as u8, 0x19, 0x1c];
    let at = bytes[start..].windows(4).position(|it| it == total).unwrap();
    bytes[start + at + 1] = 2 * rows as u8;
    sandbox.write(name, bytes);
}

/// Runs `check` on `append` and on `adopt` of the folder `lake`, each with a table of its own.
fn append_and_adopt(sandbox: &Sandbox, check: impl Fn(Outcome, &str)) {
    for (command, table) in [("append t lake --create", "t"), ("adopt lake u", "u")] {
        let _ = std::fs::remove_dir_all(sandbox.path(table));
        check(sandbox.run(command), table);
    }
}

fn assert_loads_as(sandbox: &Sandbox, csv: &str) {
    append_and_adopt(sandbox, |outcome, table| {
        outcome.succeeds();
        assert_eq!(sandbox.csv(table), csv, "{table}");
    });
}

fn assert_refused(sandbox: &Sandbox, words: &[&str]) {
    append_and_adopt(sandbox, |outcome, _| drop(outcome.fails(words).says(&["a.parquet"])));
}

const FILE: &str = "lake/a.parquet";
const LEGACY: (&str, &str) = ("org.apache.spark.legacyDateTime", "");
const IN_UTC: (&str, &str) = ("org.apache.spark.timeZone", "UTC");

fn with_file(columns: Vec<(&str, ArrayRef)>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, "");
    write(&sandbox, FILE, columns);
    sandbox
}

#[test]
fn a_footer_that_counts_no_rows_loses_none_and_another_wrong_count_is_refused() {
    let numbers = || with_file(vec![("n", Arc::new(Int8Array::from(vec![1, 2, 3])))]);
    let sandbox = numbers();
    edit_footer(&sandbox, FILE, &[], Some(0));
    assert_loads_as(&sandbox, "n\n1\n2\n3\n");
    sandbox.run("overwrite t lake --where true").succeeds();
    assert_eq!(sandbox.csv("t"), "n\n1\n2\n3\n");
    for total in [2, 5] {
        let sandbox = numbers();
        edit_footer(&sandbox, FILE, &[], Some(total));
        assert_refused(&sandbox, &[&format!("{total} rows, but its row groups have 3")]);
    }
}

#[test]
fn a_named_pandas_index_that_only_the_footer_has_is_a_column() {
    let sandbox = with_file(vec![("n", Arc::new(Int8Array::from(vec![1, 2, 3])))]);
    let set_index = |name: &str, start: i64, stop: i64, step: i64| {
        let range = format!(r#""name": {name}, "start": {start}, "stop": {stop}, "step": {step}"#);
        let pandas = format!(r#"{{"index_columns": [{{"kind": "range", {range}}}], "x": NaN}}"#);
        edit_footer(&sandbox, FILE, &[("pandas", &pandas)], None);
    };
    set_index(r#""id""#, 101, 104, 1);
    assert_loads_as(&sandbox, "n,id\n1,101\n2,102\n3,103\n");
    set_index(r#""id""#, 5, -6, -5);
    assert_loads_as(&sandbox, "n,id\n1,5\n2,0\n3,-5\n");
    for name in ["null", r#""n""#] {
        set_index(name, 1, 4, 1);
        assert_loads_as(&sandbox, "n\n1\n2\n3\n");
    }
    set_index(r#""id""#, 0, 10, 1);
    assert_refused(&sandbox, &["`id`", "pandas", "index=True"]);
}

#[test]
fn dates_in_the_legacy_calendar_keep_their_year_month_and_day() {
    // Julian 1 January 1, 1 March 100 and 4 October 1582, whose next day was Gregorian.
    let days = [Some(-719_164), Some(-682_945), Some(-141_428), Some(-141_427), None];
    let lists = ListArray::from_iter_primitive::<Date32Type, _, _>(days.map(|day| Some([day])));
    let sandbox =
        with_file(vec![("in", Arc::new(lists)), ("day", Arc::new(Date32Array::from_iter(days)))]);
    for key in [LEGACY, ("org.apache.spark.version", "2.4.8"), ("writer.date.proleptic", "false")] {
        edit_footer(&sandbox, FILE, &[key], None);
        append_and_adopt(&sandbox, |outcome, table| {
            outcome.succeeds();
            let dates = json!(["0001-01-01", "0100-03-01", "1582-10-04", "1582-10-15", null]);
            let rows = sandbox.rows(table);
            assert_eq!(Json::from_iter(rows.iter().map(|row| row["day"].clone())), dates);
            assert_eq!(Json::from_iter(rows.iter().map(|row| row["in"][0].clone())), dates);
        });
    }
    edit_footer(&sandbox, FILE, &[("org.apache.spark.version", "3.5.1")], None);
    append_and_adopt(&sandbox, |_, table| assert_eq!(sandbox.rows(table)[0]["day"], "0000-12-30"));
}

#[test]
fn old_times_in_the_legacy_calendar_are_converted_if_written_in_utc_and_else_refused() {
    let times = |micros: i64| {
        let times = TimestampMicrosecondArray::from(vec![micros]).with_timezone("UTC");
        with_file(vec![("at", Arc::new(times))])
    };
    let first_time = |sandbox: &Sandbox, expected: &str| {
        append_and_adopt(sandbox, |outcome, table| {
            outcome.succeeds();
            assert!(sandbox.csv(table).starts_with(&format!("at\n{expected}")), "{table}");
        })
    };
    let in_oslo = (IN_UTC.0, "Europe/Oslo");
    let (old, modern) = (times(-719_164 * 86_400_000_000 + 1), times(1));
    edit_footer(&old, FILE, &[LEGACY, IN_UTC], None);
    first_time(&old, "0001-01-01T00:00:00.000001");
    edit_footer(&old, FILE, &[LEGACY, in_oslo], None);
    assert_refused(&old, &["`at`", "legacy calendar", "CORRECTED"]);
    edit_footer(&modern, FILE, &[LEGACY, in_oslo], None);
    first_time(&modern, "1970-01-01T00:00:00.000001");

    let int96 = ("org.apache.spark.legacyINT96", "");
    write_int96(&old, FILE, &[(1_721_424, 1000)]);
    edit_footer(&old, FILE, &[int96, IN_UTC], None);
    first_time(&old, "0001-01-01T00:00:00.000001");
    edit_footer(&old, FILE, &[("org.apache.spark.version", "3.0.1")], None);
    assert_refused(&old, &["`at`", "legacy calendar"]);
    write_int96(&modern, FILE, &[(2_440_588, 1000)]);
    edit_footer(&modern, FILE, &[int96], None);
    first_time(&modern, "1970-01-01T00:00:00.000001");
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
fn adopt_floors_the_nanoseconds_of_int96_times_only_on_request() {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, "");
    write_int96(&sandbox, FILE, &[(2_440_588, 1000), (2_440_588, 2999)]);
    sandbox.run("adopt lake t").fails(&["a.parquet", "`at`", "--truncate-nanos"]);
    sandbox.run("adopt lake t --truncate-nanos").succeeds();
    assert!(sandbox.csv("t").contains("1970-01-01T00:00:00.000002"));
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

#[test]
fn a_writers_own_field_in_the_footer_is_passed_over() {
    let sandbox = Sandbox::new();
    write(&sandbox, "a.parquet", vec![("n", Arc::new(Int8Array::from(vec![7])))]);
    let mut bytes = std::fs::read(sandbox.path("a.parquet")).unwrap();
    // A column's metadata ends in its counts of pages, the last being one dictionary-coded data page.
    let last_count = [0x15, 0x00, 0x15, 0x10, 0x15, 0x02, 0x00, 0x00];
    let end = bytes.windows(8).rposition(|it| it == last_count).unwrap() + 7;
    // Field 15, as a list of one struct that has two numbers.
    let foreign = [0x29, 0x1c, 0x15, 0x02, 0x16, 0x04, 0x00];
    bytes.splice(end..end, foreign);
    let at = bytes.len() - 8;
    let length = u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) + foreign.len() as u32;
    bytes[at..at + 4].copy_from_slice(&length.to_le_bytes());
    sandbox.write("a.parquet", &bytes);
    let file = File::open(sandbox.path("a.parquet")).unwrap();
    assert!(ParquetMetaDataReader::new().parse_and_finish(&file).is_err());

    sandbox.run("append t a.parquet --create").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), "n\n7\n");
}

#[test]
fn a_dictionary_offset_of_zero_means_no_dictionary() {
    let sandbox = Sandbox::new();
    sandbox.write("in/_SUCCESS", "");
    write(&sandbox, "in/a.parquet", vec![("on", Arc::new(BooleanArray::from(vec![true])))]);
    let file = File::open(sandbox.path("in/a.parquet")).unwrap();
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().into_builder();
    let mut groups = footer.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    *chunk = chunk.clone().into_builder().set_dictionary_page_offset(Some(0)).build().unwrap();
    let mut bytes = std::fs::read(sandbox.path("in/a.parquet")).unwrap();
    ParquetMetaDataWriter::new(&mut bytes, &footer.set_row_groups(groups).build())
        .finish()
        .unwrap();
    sandbox.write("in/a.parquet", bytes);

    for (table, line) in [("t", "append t in --create"), ("u", "adopt in u")] {
        sandbox.run(line).succeeds();
        assert_eq!(sandbox.csv(table), "on\ntrue\n");
    }
}
