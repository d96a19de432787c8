//! Adopted files that their owner writes again under the same name.

use std::fs::File;
use std::time::Duration;

use arrow::array::RecordBatch;
use growler::{Alter, ErrorKind, FormatVersion, Table, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{Lake, WAYS};
use crate::support::{LOCATION, assert_fails, ids, numbered, read};

const CHANGED: [&str; 2] = ["a.parquet", "has changed"];

/// Ids 1, 2 and 4 in `a`, and 9 in `b`.
async fn adopted((version, mode): (FormatVersion, &str)) -> (Lake, Table) {
    let lake = Lake::default();
    lake.put("a.parquet", numbered([1, 2, 4])).await;
    lake.put("b.parquet", numbered([9])).await;
    let adopt = lake.adopt().format_version(version).property("write.delete.mode", mode);
    let table = adopt.await.unwrap().table().unwrap();
    (lake, table)
}

/// Changes the file's rows, but keeps its size, its count of rows and its bounds.
async fn change(lake: &Lake) {
    let size = lake.state().await[0].size;
    lake.put("a.parquet", numbered([1, 3, 4])).await;
    assert_eq!(lake.state().await[0].size, size);
}

fn current(table: &Table) -> i64 {
    table.metadata().current_snapshot().unwrap().snapshot_id
}

#[tokio::test]
async fn nothing_reads_the_new_rows_as_the_snapshots() {
    for way in WAYS {
        let (lake, table) = adopted(way).await;
        assert_eq!(ids(table.scan()).await, [1, 2, 4, 9]);
        change(&lake).await;
        let snapshot = current(&table);
        assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &CHANGED);
        assert_fails(table.scan().filter("id = 2").count().await, ErrorKind::Corrupt, &CHANGED);
        assert_fails(table.delete("id = 3").await, ErrorKind::Corrupt, &CHANGED);
        assert_fails(table.upsert(["id"], numbered([2])).await, ErrorKind::Corrupt, &CHANGED);
        assert_fails(table.compact().await, ErrorKind::Corrupt, &CHANGED);
        assert_eq!(current(&table), snapshot);
        assert_eq!(table.scan().count().await.unwrap(), 4);
        assert_eq!(ids(table.scan().filter("id > 4")).await, [9]);
    }
}

#[tokio::test]
async fn an_old_snapshot_stays_refused_once_the_file_is_taken_again() {
    for way in WAYS {
        let (lake, table) = adopted(way).await;
        let old = current(&table);
        change(&lake).await;
        let table = lake.table().await;
        assert_eq!(ids(table.scan()).await, [1, 3, 4, 9], "{way:?}");
        assert_fails(read(table.scan().snapshot(old)).await, ErrorKind::Corrupt, &CHANGED);

        table.rollback_to(old).await.unwrap();
        table.expire().older_than(Duration::ZERO).await.unwrap();
        table.clean().older_than(Duration::ZERO).await.unwrap();
        assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &CHANGED);
        assert_eq!(ids(lake.table().await.scan()).await, [1, 3, 4, 9], "{way:?}");
    }
}

#[tokio::test]
async fn a_change_between_two_row_groups_stops_the_scan() {
    let lake = Lake::default();
    let rows = 400_000;
    let how = || {
        let how = WriterProperties::builder().set_dictionary_enabled(false);
        how.set_max_row_group_row_count(Some(4000))
    };
    lake.put_with("a.parquet", numbered(0..rows), how()).await;
    let mut batches = lake.table().await.scan().limit(rows as usize).read();
    batches.try_next().await.unwrap();
    lake.put_with("a.parquet", numbered(1..=rows), how()).await;
    assert_fails(batches.try_collect::<Vec<_>>().await, ErrorKind::Corrupt, &CHANGED);
}

#[tokio::test]
async fn a_local_file_whose_time_is_put_back_is_noticed_too() {
    let folder = tempfile::tempdir().unwrap();
    let lake = folder.path().join("lake");
    let path = lake.join("a.parquet");
    let write = |rows: RecordBatch, seconds: u64| {
        let file = File::create(&path).unwrap();
        let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        let time = std::time::UNIX_EPOCH + Duration::from_secs(seconds);
        writer.into_inner().unwrap().set_modified(time).unwrap();
    };
    std::fs::create_dir(&lake).unwrap();
    write(numbered([1, 2, 4]), 100);
    let table = Table::adopt(&lake, folder.path().join("t")).await.unwrap().table().unwrap();
    for seconds in [100, 101] {
        write(numbered([1, 3, 4]), seconds);
        assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &CHANGED);
    }
    write(numbered([1, 2, 4]), 100);
    assert_eq!(ids(table.scan()).await, [1, 2, 4]);
}

#[tokio::test]
async fn a_table_of_the_first_release_is_checked_against_its_ledgers() {
    let (lake, table) = adopted(WAYS[1]).await;
    let old = current(&table);
    change(&lake).await;
    lake.table().await;
    let table = lake.as_first_released().await;
    assert_eq!(ids(table.scan()).await, [1, 3, 4, 9]);
    assert_fails(read(table.scan().snapshot(old)).await, ErrorKind::Corrupt, &CHANGED);

    let adopted = lake.adopt().await.unwrap();
    assert_eq!((adopted.added_files, adopted.replaced_files), (0, 0));
    let table = adopted.table().unwrap();
    assert_eq!(gc_settings(&table), [Some("false".into()), Some("adopt".into())]);
    assert_eq!(ids(table.scan()).await, [1, 3, 4, 9]);
    assert_fails(read(table.scan().snapshot(old)).await, ErrorKind::Corrupt, &CHANGED);
    assert_eq!(lake.adopt().await.unwrap().snapshot_id, None);
}

#[tokio::test]
async fn a_file_that_the_first_release_took_twice_in_version_1_is_told_apart_by_the_next_run() {
    let (lake, table) = adopted(WAYS[0]).await;
    let old = current(&table);
    change(&lake).await;
    // Release 0.1.0 adopted the file in place again, so its ledger has the new stamp for an equal
    // entry.
    let file = lake.state().await.remove(0);
    let stamp = format!("{} {}", file.size, file.e_tag.unwrap());
    let first =
        lake.warehouse.files().await.into_iter().find(|it| it.contains("_adopted")).unwrap();
    lake.put("c.parquet", numbered([10])).await;
    let kept = lake.warehouse.read(&first).await;
    lake.restamp_ledgers(&stamp).await;
    lake.table().await;
    lake.warehouse.write(&first, kept).await;
    lake.as_first_released().await;

    let table = lake.table().await;
    assert_eq!(ids(table.scan()).await, [1, 3, 4, 9, 10]);
    assert_fails(read(table.scan().snapshot(old)).await, ErrorKind::Corrupt, &CHANGED);
}

fn gc_settings(table: &Table) -> [Option<String>; 2] {
    let metadata = table.metadata();
    ["gc.enabled", "growler.gc-disabled-by"].map(|key| metadata.properties().get(key).cloned())
}

#[tokio::test]
async fn other_engines_expiry_is_turned_off_unless_the_user_has_chosen() {
    let (lake, table) = adopted(WAYS[1]).await;
    let marked = [Some("false".into()), Some("adopt".into())];
    assert_eq!(gc_settings(&table), marked);
    let unset = Alter::new().unset_property("gc.enabled").unset_property("growler.gc-disabled-by");
    table.alter(unset).await.unwrap();
    assert_eq!(gc_settings(&lake.table().await), marked);

    for choice in ["false", "true"] {
        let lake = Lake::of(&["a.parquet"]).await;
        lake.adopt().property("gc.enabled", choice).await.unwrap();
        lake.put("b.parquet", numbered([2])).await;
        lake.table().await;
        let table = Table::open_with(LOCATION, lake.options()).await.unwrap();
        assert_eq!(gc_settings(&table), [Some(choice.into()), None]);
    }
}

#[tokio::test]
async fn a_worker_in_another_process_notices_a_change_too() {
    let lake = Lake::default();
    lake.put("a.parquet", numbered([1, 2, 4])).await;
    let table = lake.table().await;
    let tasks = table.scan().plan().await.unwrap().tasks().to_vec();
    lake.put("a.parquet", numbered([1, 3, 4])).await;
    let worker = table.detach().unwrap().open(lake.options()).await.unwrap();
    let read = worker.scan().read_tasks(tasks).try_collect::<Vec<_>>().await;
    assert_fails(read, ErrorKind::Corrupt, &CHANGED);
}
