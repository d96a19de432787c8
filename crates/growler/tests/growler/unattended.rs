//! `Maintain`, which does what pays on many tables.

use std::path::Path;
use std::time::Duration;

use growler::{Alter, ErrorKind, Maintain, Maintained, Table};

use crate::changes::{COPY_ON_WRITE, POSITION_DELETES, create, head, summary};
use crate::support::{Verb, ids, numbered};

async fn fragmented(folder: &Path, files: i64) -> Table {
    let table = Table::create(folder, "id long").await.unwrap();
    for id in 0..files {
        table.append(numbered([id])).await.unwrap();
    }
    table
}

fn rewritten(outcome: &Maintained) -> Vec<u64> {
    let tables = outcome.tables.iter();
    tables.map(|it| it.compacted.as_ref().map_or(0, |it| it.rewritten_files)).collect()
}

#[tokio::test]
async fn a_healthy_table_costs_few_reads_and_no_write() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "bucket(4, id)").await;
    table.append(numbered(0..100)).await.unwrap();
    let before = table.metadata();
    table.maintain().await.unwrap();
    warehouse.store.take_requests();
    let outcome = table.maintain().await.unwrap();
    assert_eq!((outcome.failures().count(), table.metadata()), (0, before));
    let requests = warehouse.store.take_requests();
    let is_small_read = |(verb, path): &(Verb, String)| {
        !matches!(verb, Verb::Put | Verb::Delete) && !path.ends_with(".avro")
    };
    assert!(requests.len() <= 7 && requests.iter().all(is_small_read), "{requests:?}");
}

#[tokio::test]
async fn small_files_are_packed_and_snapshots_expire_by_the_tables_rule() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    for id in 0..8 {
        table.append(numbered([id])).await.unwrap();
    }
    let before = warehouse.files().await;
    assert_eq!(rewritten(&table.maintain().dry_run().await.unwrap()), [8]);
    assert_eq!(warehouse.files().await, before);
    assert_eq!(rewritten(&table.maintain().await.unwrap()), [8]);
    assert_eq!(table.metadata().snapshots().len(), 9);

    table.alter(Alter::new().set_property("history.expire.max-snapshot-age-ms", 1)).await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    table.maintain().await.unwrap();
    assert_eq!(table.metadata().snapshots().len(), 1);
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..8));
}

#[tokio::test]
async fn a_partition_that_is_being_written_keeps_its_larger_files() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.alter(Alter::new().set_property("write.target-file-size-bytes", 8 << 20)).await.unwrap();
    table.append(numbered((0..100_000).map(|id| id * id))).await.unwrap();
    for id in 1..=6 {
        table.append(numbered([-id])).await.unwrap();
    }
    assert_eq!(rewritten(&table.maintain().await.unwrap()), [6]);
    table.append(numbered([-7])).await.unwrap();
    let before = head(&table);
    table.maintain().await.unwrap();
    assert_eq!(head(&table), before);
}

#[tokio::test]
async fn a_mostly_deleted_file_is_rewritten() {
    let (_, table) = create(POSITION_DELETES, "id long", "").await;
    table.append(numbered(0..100)).await.unwrap();
    table.delete("id = 7").await.unwrap();
    assert_eq!(rewritten(&table.maintain().await.unwrap()), [0]);
    table.delete("id > 40").await.unwrap();
    assert_eq!(rewritten(&table.maintain().await.unwrap()), [1]);
    assert_eq!(summary(&table, "total-delete-files").as_deref(), Some("0"));
}

#[tokio::test]
async fn the_greatest_gain_comes_first_within_the_limits() {
    let root = tempfile::tempdir().unwrap();
    fragmented(&root.path().join("a"), 6).await;
    let worse = fragmented(&root.path().join("deep/b"), 12).await;
    let bytes: u64 = summary(&worse, "total-files-size").unwrap().parse().unwrap();
    let maintain = || Maintain::new([root.path()]);

    let timed_out = maintain().max_time(Duration::ZERO).await.unwrap();
    assert!(rewritten(&timed_out) == [0, 0] && timed_out.tables.iter().all(|it| it.is_unfinished));
    let limited = maintain().max_bytes(bytes).await.unwrap();
    assert!(rewritten(&limited) == [0, 12] && limited.tables[0].is_unfinished);
    assert_eq!(rewritten(&maintain().await.unwrap()), [6, 0]);
}

#[tokio::test]
async fn a_table_that_fails_or_opts_out_does_not_stop_the_others() {
    let root = tempfile::tempdir().unwrap();
    let broken = fragmented(&root.path().join("a \"b\""), 6).await;
    std::fs::write(broken.metadata_location().unwrap().trim_start_matches("file://"), "{").unwrap();
    let out = fragmented(&root.path().join("b"), 6).await;
    out.alter(Alter::new().set_property("growler.maintain.enabled", false)).await.unwrap();
    fragmented(&root.path().join("c"), 6).await;

    let outcome = Maintain::new([root.path()]).await.unwrap();
    assert_eq!(rewritten(&outcome), [0, 0, 6]);
    assert_eq!(Vec::from_iter(outcome.failures().map(|(_, it)| it.kind())), [ErrorKind::Corrupt]);
    assert!(outcome.tables[1].skipped.is_some());
    let root = root.path().display();
    let metrics = outcome.to_prometheus();
    for sample in [
        format!("growler_maintain_failed{{table=\"{root}/a \\\"b\\\"\"}} 1\n"),
        format!("growler_table_data_files{{table=\"{root}/c\"}} 1\n"),
    ] {
        assert!(metrics.contains(&sample), "{metrics}");
    }
}
