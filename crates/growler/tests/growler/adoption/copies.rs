//! Files that other engines would misread in place.

use std::time::Duration;

use arrow::array::{
    Date32Array, Int64Array, RecordBatch, TimestampMillisecondArray, TimestampNanosecondArray,
};
use growler::{Adopt, ErrorKind, Table};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

use super::{Lake, WAYS, describe};
use crate::support::{LOCATION, assert_fails, batch, columns, ids, rows};

const LEGACY: &str = "org.apache.spark.legacyDateTime";
/// 0001-01-01 in the Julian calendar.
const JULIAN_YEAR_1: i32 = -719_164;

fn marked(key: &str, value: &str) -> WriterPropertiesBuilder {
    let pair = KeyValue::new(key.to_owned(), value.to_owned());
    WriterProperties::builder().set_key_value_metadata(Some(vec![pair]))
}

fn dated(ids: &[i64], day: i32) -> RecordBatch {
    let days = Date32Array::from(vec![day; ids.len()]);
    columns([("id", &Int64Array::from(ids.to_vec())), ("day", &days)])
}

fn with_nanos(ids: &[i64]) -> RecordBatch {
    let times = TimestampNanosecondArray::from(vec![1999; ids.len()]);
    columns([("id", &Int64Array::from(ids.to_vec())), ("ts", &times)])
}

async fn files_in_place(table: &Table) -> usize {
    let plan = table.scan().plan().await.unwrap();
    plan.tasks().iter().filter(|task| !task.file().path.starts_with(LOCATION)).count()
}

async fn run(adopt: Adopt) -> Table {
    adopt.truncate_nanos(true).await.unwrap().table().unwrap()
}

#[tokio::test]
async fn a_copy_follows_its_file_and_is_neither_doubled_nor_lost() {
    for (version, mode) in WAYS {
        let lake = Lake::default();
        lake.put("p=1/a.parquet", with_nanos(&[1, 2])).await;
        lake.put("p=2/b.parquet", with_nanos(&[3])).await;
        let adopt = || lake.adopt().format_version(version).property("write.delete.mode", mode);
        let rehearsed = adopt().truncate_nanos(true).dry_run().await.unwrap();
        assert_eq!((rehearsed.copied_files, rehearsed.records_after), (2, 3));
        assert_eq!(lake.warehouse.files().await, [""; 0]);

        let table = run(adopt()).await;
        assert_eq!(files_in_place(&table).await, 0);
        assert_eq!(rows(table.scan().filter("p = 2")).await, ["3, 1970-01-01T00:00:00.000001, 2"]);
        assert_eq!(lake.adopt().await.unwrap().snapshot_id, None);

        lake.put("p=1/a.parquet", with_nanos(&[4, 5])).await;
        lake.remove("p=2/b.parquet").await;
        assert_eq!(ids(table.scan()).await, [1, 2, 3]);
        let table = run(adopt()).await;
        table.expire().older_than(Duration::ZERO).await.unwrap();
        assert_eq!(ids(table.scan()).await, [4, 5]);
        assert_eq!(
            lake.warehouse.files().await.iter().filter(|it| it.starts_with("data/")).count(),
            1
        );

        table.delete("id = 4").await.unwrap();
        assert_eq!(ids(run(adopt()).await.scan()).await, [5]);
        lake.put("p=1/a.parquet", with_nanos(&[4, 5])).await;
        let again = adopt().truncate_nanos(true).await;
        assert_fails(again, ErrorKind::InvalidInput, &["a.parquet", "Adopt::accept_changes"]);
    }
}

#[tokio::test]
async fn only_a_file_with_an_old_date_in_the_legacy_calendar_is_copied() {
    for statistics in [EnabledStatistics::Chunk, EnabledStatistics::None] {
        let lake = Lake::default();
        let how = || marked(LEGACY, "").set_statistics_enabled(statistics);
        lake.put_with("old.parquet", dated(&[1], JULIAN_YEAR_1), how()).await;
        lake.put_with("modern.parquet", dated(&[2], 0), how()).await;
        lake.put("unmarked.parquet", dated(&[3], JULIAN_YEAR_1)).await;
        let adopted = lake.adopt().await.unwrap();
        assert!(adopted.notes[0].starts_with("copied old.parquet into"), "{:?}", adopted.notes);
        let table = adopted.table().unwrap();
        assert_eq!(rows(table.scan()).await, ["1, 0001-01-01", "2, 1970-01-01", "3, 0000-12-30"]);
        assert_eq!(ids(table.scan().filter("day = '0001-01-01'")).await, [1]);
        assert_eq!(files_in_place(&table).await, 2);
    }
}

#[tokio::test]
async fn a_pandas_index_becomes_a_column() {
    let lake = Lake::default();
    let names = batch("name", &["a", "b", "c"]);
    let index = r#"{"index_columns": [{"kind": "range", "name": "id", "start": 101, "stop": 104, "step": 1}]}"#;
    let how = || marked("pandas", index).set_max_row_group_row_count(Some(2));
    lake.put_with("a.parquet", names.clone(), how()).await;
    let table = lake.table().await;
    assert_eq!(describe(&table), "name string, id long");
    assert_eq!(rows(table.scan()).await, ["a, 101", "b, 102", "c, 103"]);
    lake.put_with("b.parquet", names.slice(0, 2), how()).await;
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &["b.parquet", "`id`", "pandas"]);
}

#[tokio::test]
async fn milliseconds_are_copied_if_the_table_asks_for_vectorized_reads() {
    let lake = Lake::default();
    lake.put("a.parquet", columns([("ts", &TimestampMillisecondArray::from(vec![1]))])).await;
    let table = run(lake.adopt().property("read.parquet.vectorization.enabled", true)).await;
    assert_eq!(files_in_place(&table).await, 0);
    assert_eq!(rows(table.scan()).await, ["1970-01-01T00:00:00.001"]);
}

#[tokio::test]
async fn a_file_that_the_first_release_took_in_place_is_copied_without_its_deleted_rows() {
    let lake = Lake::default();
    // The legacy calendar is marked only after the adoption, since release 0.1.0 ignored the mark.
    let disguised = LEGACY.replace("legacy", "LEGACY");
    lake.put_with("a.parquet", dated(&[1, 2], JULIAN_YEAR_1), marked(&disguised, "")).await;
    let table = run(lake.adopt().property("write.delete.mode", "merge-on-read")).await;
    table.delete("id = 1").await.unwrap();
    lake.put_with("a.parquet", dated(&[1, 2], JULIAN_YEAR_1), marked(LEGACY, "")).await;
    let file = &lake.state().await[0];
    lake.restamp_ledgers(&format!("{} {}", file.size, file.e_tag.as_ref().unwrap())).await;
    assert_eq!(rows(lake.as_first_released().await.scan()).await, ["2, 0000-12-30"]);

    assert_eq!(rows(lake.table().await.scan()).await, ["2, 0001-01-01"]);
    lake.put_with("a.parquet", dated(&[1, 2], 0), marked(LEGACY, "")).await;
    assert_fails(lake.adopt().await, ErrorKind::InvalidInput, &["Adopt::accept_changes"]);
}
