//! How commits and maintenance keep the index current and small.

use std::time::Duration;

use growler::Alter;

use super::*;
use crate::support::{Fault, Gate, Verb, ids};

#[tokio::test]
async fn indexing_commits_nothing_and_does_no_work_twice() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..4).await;
    let version = warehouse.hint().await;
    assert_eq!(table.index().await.unwrap().added_manifests, 4);
    assert_eq!(table.index().await.unwrap().written_parts, 0);
    assert_eq!(warehouse.hint().await, version);

    table.create_branch("audit", None).await.unwrap();
    table.append(numbered([4])).branch("audit").await.unwrap();
    let indexed = table.index().await.unwrap();
    assert_eq!((indexed.manifests, indexed.added_manifests, indexed.parts), (5, 1, 1));
}

#[tokio::test]
async fn one_small_commit_in_31_updates_the_index_and_the_others_never_touch_it() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..30).await;
    assert!(warehouse.store.take_requests().iter().all(|(_, path)| !path.contains("index")));
    append_each(&table, 30..32).await;
    assert_eq!(coverage(&warehouse).await, (31, 32));
    append_each(&table, 32..62).await;
    assert_eq!(coverage(&warehouse).await, (62, 62));
    assert_eq!(parts(&warehouse).await.len(), 1);
}

async fn append_many_files(table: &Table) {
    table.append(numbered(0..500)).await.unwrap();
}

async fn by_id(warehouse: &Warehouse, properties: &[(&str, &str)]) -> Table {
    let creating = warehouse.create("id long").partition_by("id");
    properties.iter().fold(creating, |it, (key, value)| it.property(*key, value)).await.unwrap()
}

#[tokio::test]
async fn a_large_commit_is_indexed_at_once_unless_the_table_is_small_or_says_no() {
    let cases: [(&[(&str, &str)], usize); 3] = [
        (&[(MIN_BYTES, "0")], 1),
        (&[], 0),
        (&[(MIN_BYTES, "0"), ("growler.index.enabled", "false")], 0),
    ];
    for (properties, expected) in cases {
        let warehouse = Warehouse::new();
        append_many_files(&by_id(&warehouse, properties).await).await;
        assert_eq!(parts(&warehouse).await.len(), expected, "{properties:?}");
    }
}

#[tokio::test]
async fn a_failure_to_index_fails_neither_a_commit_nor_maintenance() {
    let warehouse = Warehouse::new();
    let table = by_id(&warehouse, &[(MIN_BYTES, "0")]).await;
    warehouse.store.inject(Verb::Put, FOLDER, Fault::FailBefore);
    append_many_files(&table).await;
    warehouse.store.inject(Verb::Put, FOLDER, Fault::FailBefore);
    table.expire().await.unwrap();
    assert_eq!(coverage(&warehouse).await, (0, 1));
    table.clean().await.unwrap();
    assert_eq!(coverage(&warehouse).await, (1, 1));
}

#[tokio::test]
async fn maintenance_drops_what_is_out_of_use_even_with_the_index_turned_off() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..12).await;
    table.index().await.unwrap();
    let before = parts(&warehouse).await;
    table.compact().dry_run().await.unwrap();
    table.clean().older_than(Duration::ZERO).await.unwrap();
    assert_eq!(parts(&warehouse).await, before);

    table.compact().await.unwrap();
    let after = parts(&warehouse).await;
    assert!(after.len() == 1 && after != before);
    assert_eq!(coverage(&warehouse).await, (1, 1));

    table.alter(Alter::new().set_property("growler.index.enabled", false)).await.unwrap();
    table.delete("id = 5").await.unwrap();
    table.expire().await.unwrap();
    assert_eq!(parts(&warehouse).await, [""; 0]);
}

#[tokio::test]
async fn a_part_that_is_mostly_dead_is_written_again_without_those_rows() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..10).await;
    let before = table.index().await.unwrap().bytes;
    table.delete("id > 3").await.unwrap();
    table.expire().await.unwrap();
    let indexed = table.index().await.unwrap();
    assert_eq!((indexed.manifests, indexed.parts, indexed.written_parts), (4, 1, 0));
    assert!(indexed.bytes < before);
}

#[tokio::test]
async fn a_small_budget_gives_smaller_parts_and_a_larger_one_merges_them() {
    let warehouse = Warehouse::new();
    create(&warehouse).await;
    let groups = (0..6).map(|number| files(number * 1000..(number + 1) * 1000));
    let table = warehouse.commit_manifests(groups).await;
    assert_eq!(table.index().memory(1).await.unwrap().parts, 6);
    assert_eq!(coverage(&warehouse).await, (6, 6));
    let merged = table.index().await.unwrap();
    assert_eq!((merged.parts, merged.deleted_parts), (1, 6));
    assert_eq!(coverage(&warehouse).await, (6, 6));
}

#[tokio::test]
async fn indexers_and_a_writer_that_race_leave_a_right_index() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..4).await;
    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, FOLDER, Fault::WaitBefore(gate.clone()));
    let slow = tokio::spawn(warehouse.open().await.index().into_future());
    gate.reached().await;
    table.delete("id = 1").await.unwrap();
    append_each(&table, 4..6).await;
    table.index().await.unwrap();
    gate.open();
    slow.await.unwrap().unwrap();

    assert_eq!(parts(&warehouse).await.len(), 2);
    assert_eq!(coverage(&warehouse).await, (5, 5));
    assert_eq!(ids(warehouse.open().await.scan()).await, [0, 2, 3, 4, 5]);
    table.index().await.unwrap();
    assert_eq!(parts(&warehouse).await.len(), 1);
}

#[tokio::test]
async fn a_merge_that_is_stopped_loses_no_part() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..4).await;
    table.index().await.unwrap();
    append_each(&table, 4..5).await;
    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, FOLDER, Fault::WaitBefore(gate.clone()));
    let stopped = tokio::spawn(table.index().into_future());
    gate.reached().await;
    stopped.abort();
    assert_eq!(coverage(&warehouse).await, (4, 5));
}

#[tokio::test]
async fn clean_removes_the_half_written_part_of_a_killed_indexer() {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(&folder, "id long").await.unwrap();
    append_each(&table, 0..2).await;
    table.index().await.unwrap();
    let unfinished = folder.path().join(FOLDER).join("v1-9-9-00000000-a.parquet#1");
    std::fs::write(&unfinished, "PAR1").unwrap();
    table.clean().older_than(Duration::ZERO).await.unwrap();
    assert!(!unfinished.exists());
    assert_eq!(table.scan().filter("id = 1").plan().await.unwrap().metrics().indexed_manifests, 2);
}

#[tokio::test]
async fn a_commit_returns_although_its_update_of_the_index_stalls() {
    let warehouse = Warehouse::new();
    let table = by_id(&warehouse, &[(MIN_BYTES, "0")]).await;
    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, FOLDER, Fault::WaitBefore(gate.clone()));
    append_many_files(&table).await;
    gate.reached().await;
    assert_eq!(coverage(&warehouse).await, (0, 1));
    gate.open();
    while parts(&warehouse).await.is_empty() {
        tokio::task::yield_now().await;
    }
    assert_eq!(coverage(&warehouse).await, (1, 1));
}

#[tokio::test]
async fn under_any_budget_the_runs_soon_stop_writing() {
    for memory in [1, 300_000, 1 << 20, 2 << 20, 256 << 20] {
        let warehouse = Warehouse::new();
        create(&warehouse).await;
        let groups = (0..5).map(|number| files(number * 1000..(number + 1) * 1000));
        let table = warehouse.commit_manifests(groups).await;
        // The second run may merge small parts that the first had to split off.
        for _ in 0..2 {
            table.index().memory(memory).await.unwrap();
        }
        assert_eq!(table.index().memory(memory).await.unwrap().written_parts, 0, "{memory}");
    }
}

#[tokio::test]
async fn a_damaged_manifest_keeps_no_other_out_and_still_fails_a_plan() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..3).await;
    let bad = crate::support::manifests(&table).await.remove(1);
    let bytes = warehouse.read(&bad.path).await;
    warehouse.write(&bad.path, "junk").await;
    table.index().await.unwrap();
    assert_eq!(table.scan().plan().await.unwrap_err().file(), Some(&*bad.path));
    warehouse.write(&bad.path, bytes).await;
    assert_eq!(coverage(&warehouse).await, (2, 3));
}

#[tokio::test]
async fn a_writer_that_may_not_delete_does_not_write_the_same_part_for_ever() {
    let warehouse = Warehouse::new();
    let table = create(&warehouse).await;
    append_each(&table, 0..10).await;
    table.index().await.unwrap();
    table.delete("id > 2").await.unwrap();
    for _ in 0..3 {
        warehouse.store.inject(Verb::Delete, FOLDER, Fault::Denied);
        table.index().await.unwrap();
        assert_eq!(parts(&warehouse).await.len(), 2);
    }
    assert_eq!(table.index().await.unwrap().parts, 1);
    assert_eq!(parts(&warehouse).await.len(), 1);
}
