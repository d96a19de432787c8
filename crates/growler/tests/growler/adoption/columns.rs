use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float32Array, Float64Array, Int32Array, Int64Array, ListArray, NullArray,
    RecordBatch, StringArray, StructArray, TimestampMillisecondArray, TimestampNanosecondArray,
    UInt32Array, UInt64Array,
};
use arrow::datatypes::{Int32Type, Int64Type};
use growler::{Alter, ErrorKind, FormatVersion};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{Lake, describe, planned};
use crate::support::{assert_fails, batch, columns, numbered, read, rows};

fn drifted() -> [RecordBatch; 2] {
    let place = |fields: &[(&str, i32)]| {
        let array = |value| Arc::new(Int32Array::from(vec![value])) as ArrayRef;
        StructArray::try_from(Vec::from_iter(fields.iter().map(|it| (it.0, array(it.1))))).unwrap()
    };
    let old = columns([
        ("id", &Int32Array::from(vec![1])),
        ("fare", &Float32Array::from(vec![0.5])),
        ("at", &place(&[("x", 1)])),
        ("legs", &ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])])),
        ("tip", &NullArray::new(1)),
    ]);
    let new = columns([
        ("tip", &Int64Array::from(vec![9])),
        ("legs", &ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(2)])])),
        ("at", &place(&[("y", 3), ("x", 2)])),
        ("fare", &Float64Array::from(vec![2.5])),
        ("ID", &Int64Array::from(vec![2])),
    ]);
    [old, new]
}

#[tokio::test]
async fn drifting_columns_merge_in_one_run_or_over_two() {
    for runs in [1, 2] {
        let lake = Lake::default();
        let [old, new] = drifted();
        lake.put("a.parquet", old).await;
        if runs == 2 {
            let notes = lake.adopt().await.unwrap().notes;
            assert_eq!(notes[1], "left out the column `tip`, since no file gives it a type yet");
        }
        lake.put("b.parquet", new).await;
        let table = lake.table().await;
        let all = "id long, fare double, at struct<x int, y int>, legs list<long>, tip long";
        assert_eq!(describe(&table), all);
        assert_eq!(
            rows(table.scan()).await,
            ["1, 0.5, {1, null}, [1], null", "2, 2.5, {2, 3}, [2], 9"]
        );
        for filter in ["id = 1", "id = 2", "fare < 1", "at.x = 2"] {
            assert_eq!(planned(&table, filter).await, 1, "{filter}");
        }
    }
}

#[tokio::test]
async fn types_that_no_column_reads_alike_are_refused() {
    let lake = Lake::of(&["a.parquet"]).await;
    lake.put("b.parquet", batch("id", &["2"])).await;
    let words = ["b.parquet", "`id`", "string", "long"];
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &words);
    lake.put("b.parquet", columns([("id", &UInt64Array::from(vec![1, u64::MAX]))])).await;
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &["b.parquet", "too large"]);
}

#[tokio::test]
async fn a_file_with_field_ids_is_taken_only_if_they_are_the_tables() {
    let lake = Lake::default();
    let source = lake.warehouse.create("a string, b string").stage().await.unwrap();
    let ordered = batch("a, b", &["x, y"]).columns().to_vec();
    let ordered = RecordBatch::try_new(source.arrow_schema().unwrap(), ordered).unwrap();
    lake.put("0.parquet", ordered.project(&[1]).unwrap()).await;
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &["0.parquet", "field id 2"]);
    lake.put("1.parquet", ordered.project(&[1]).unwrap()).await;
    lake.put("0.parquet", ordered).await;
    assert_eq!(rows(lake.table().await.scan()).await, ["null, y", "x, y"]);
}

#[tokio::test]
async fn later_files_follow_renames_and_drops() {
    let lake = Lake::default();
    lake.put("p=1/a.parquet", batch("name, secret", &["a, s"])).await;
    let changes = Alter::new().rename_column("name", "title").rename_column("p", "part");
    let changes = changes.drop_column("secret").add_column("note string").partition_by("title");
    lake.table().await.alter(changes).await.unwrap();
    lake.put("p=2/b.parquet", batch("name, secret", &["b, s"])).await;
    lake.put("p=3/c.parquet", batch("title, note", &["c, n"])).await;
    let table = lake.table().await;
    assert_eq!(describe(&table), "title string, part int, note string");
    assert_eq!(rows(table.scan()).await, ["a, 1, null", "b, 2, null", "c, 3, n"]);
}

#[tokio::test]
async fn bounds_are_in_the_tables_units_and_order() {
    let lake = Lake::default();
    for (name, ms, count) in [("a", 1000, 1), ("b", 86_400_000, 4_000_000_000)] {
        let text = name.repeat(300);
        let batch = columns([
            ("ts", &TimestampMillisecondArray::from(vec![ms, ms])),
            ("n", &UInt32Array::from(vec![2, count])),
            ("x", &Float64Array::from(vec![1.0, if name == "a" { f64::NAN } else { 1.0 }])),
            ("s", &StringArray::from(vec![text.as_str(); 2])),
        ]);
        lake.put(&format!("{name}.parquet"), batch).await;
    }
    let adopted = lake.adopt().await.unwrap();
    assert_eq!(adopted.columns_without_bounds, ["n"]);
    let table = adopted.table().unwrap();
    let long = format!("s = '{}'", "b".repeat(300));
    for (filter, files, count) in [
        ("ts = '1970-01-02'", 1, 2),
        ("ts < '1970-01-01T00:00:02'", 1, 2),
        ("n > 3000000000", 1, 1),
        ("x != 1", 2, 1),
        (&long, 1, 2),
    ] {
        let found = table.scan().filter(filter).count().await.unwrap();
        assert_eq!((planned(&table, filter).await, found), (files, count), "{filter}");
    }
}

#[tokio::test]
async fn nanoseconds_need_version_3_or_consent() {
    for (version, ty) in [(FormatVersion::V2, "timestamp"), (FormatVersion::V3, "timestamp_ns")] {
        let lake = Lake::default();
        lake.put("a.parquet", columns([("ts", &TimestampNanosecondArray::from(vec![-1]))])).await;
        lake.put("b.parquet", columns([("ts", &TimestampNanosecondArray::from(vec![5000]))])).await;
        assert_fails(
            lake.adopt().await,
            ErrorKind::InvalidInput,
            &["`ts`", "Adopt::truncate_nanos"],
        );
        let adopt = lake.adopt().format_version(version);
        let table =
            adopt.truncate_nanos(version == FormatVersion::V2).await.unwrap().table().unwrap();
        assert_eq!(describe(&table), format!("ts {ty}"));
        for filter in ["ts < '1970-01-01'", "ts = '1970-01-01T00:00:00.000005'"] {
            let batches = read(table.scan().filter(filter)).await.unwrap();
            assert_eq!((planned(&table, filter).await, batches[0].num_rows()), (1, 1), "{filter}");
        }
    }
}

#[tokio::test]
async fn missing_bounds_are_reported_and_computed_on_request_also_afterwards() {
    let lake = Lake::default();
    let bare = || {
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2));
        properties.set_statistics_enabled(EnabledStatistics::None)
    };
    lake.put_with("a.parquet", numbered([5, 1, 9]), bare()).await;
    lake.put_with("b.parquet", numbered([10, 20]), bare()).await;
    let adopted = lake.adopt().await.unwrap();
    assert_eq!(adopted.columns_without_bounds, ["id"]);
    assert_eq!(planned(&adopted.table().unwrap(), "id = 9").await, 2);

    lake.put_with("c.parquet", numbered([30]), bare()).await;
    let adopted = lake.adopt().compute_bounds(true).await.unwrap();
    assert_eq!((adopted.added_files, adopted.replaced_files, adopted.records_after), (1, 2, 6));
    assert!(adopted.columns_without_bounds.is_empty());
    let table = adopted.table().unwrap();
    for (filter, files) in [("id = 1", 1), ("id = 9", 1), ("id > 9", 2), ("id is null", 0)] {
        assert_eq!(planned(&table, filter).await, files, "{filter}");
    }
    assert_eq!(table.scan().count().await.unwrap(), 6);
    assert_eq!(lake.adopt().compute_bounds(true).await.unwrap().snapshot_id, None);
}

#[tokio::test]
async fn rows_keep_their_ids_when_their_file_gets_bounds() {
    let lake = Lake::default();
    let bare = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
    lake.put_with("a.parquet", numbered([5, 7]), bare).await;
    lake.adopt().format_version(FormatVersion::V3).await.unwrap();

    let table = lake.adopt().compute_bounds(true).await.unwrap().table().unwrap();
    assert_eq!(planned(&table, "id = 9").await, 0);
    assert_eq!(rows(table.scan().select(["id", "_row_id"])).await, ["5, 0", "7, 1"]);
}
