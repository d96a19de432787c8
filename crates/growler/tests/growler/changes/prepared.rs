//! A commit before it is sent, and a caller's keys in its summary.

use growler::{ErrorKind, PreparedCommit, Table};
use serde_json::json;

use super::{COPY_ON_WRITE, create, head, summary};
use crate::support::{assert_fails, ids, numbered};

async fn prepare_append(table: &Table, id: i64) -> PreparedCommit {
    let mut transaction = table.transaction();
    transaction.append(numbered([id])).await.unwrap();
    transaction.checkpoint("feed", None, id);
    transaction.snapshot_property("job", id);
    transaction.prepare().await.unwrap()
}

#[tokio::test]
async fn a_prepared_commit_shows_its_request_and_changes_nothing_until_it_is_sent() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let other = warehouse.open().await;
    other.append(numbered([1])).await.unwrap();
    let prepared = prepare_append(&table, 2).await;

    let request = serde_json::to_value(prepared.request()).unwrap();
    let at_head =
        json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head(&other)});
    assert!(request["requirements"].as_array().unwrap().contains(&at_head), "{request}");
    assert_eq!(request["updates"][0]["snapshot"]["summary"]["job"], "2");
    assert_eq!(prepared.outcome().added_rows(), 1);
    assert_eq!(ids(warehouse.open().await.scan()).await, [1]);

    other.append(numbered([3])).await.unwrap();
    prepared.commit().await.unwrap();
    assert_eq!(ids(table.scan()).await, [1, 2, 3]);
    assert_eq!(summary(&table, "job").unwrap(), "2");
    assert_eq!(table.checkpoint("feed").unwrap().unwrap(), "2");
}

#[tokio::test]
async fn its_files_go_with_it_unless_the_caller_takes_the_request() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let before = warehouse.files().await;
    prepare_append(&table, 1).await.abort().await;
    assert_eq!(warehouse.files().await, before);

    let request = prepare_append(&table, 1).await.into_request();
    growler::finish_background_work().await;
    let snapshot = request.metadata().current_snapshot().unwrap();
    assert_eq!(table.manifests(snapshot).await.unwrap().len(), 1);
    assert_eq!(warehouse.files().await.len(), before.len() + 3);
}

#[tokio::test]
async fn a_callers_key_is_in_every_snapshot_and_cannot_be_one_of_icebergs() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    let mut transaction = table.transaction();
    transaction.append(numbered([1, 2])).await.unwrap();
    transaction.delete("id = 1").await.unwrap();
    transaction.snapshot_property("added-by", "nightly");
    transaction.commit().await.unwrap();
    let metadata = table.metadata();
    let values = metadata.snapshots().iter().map(|snapshot| &*snapshot.summary["added-by"]);
    assert_eq!(Vec::from_iter(values), ["nightly", "nightly"]);

    let written = metadata.snapshots().iter().flat_map(|snapshot| snapshot.summary.keys());
    let reserved = written.map(String::as_str).filter(|key| *key != "added-by");
    for key in reserved.chain(["growler.checkpoint.feed", "replace-partitions"]) {
        let refused = table.append(numbered([3])).snapshot_property(key, 0).await;
        assert_fails(refused, ErrorKind::InvalidInput, &[key]);
    }
    assert_eq!(ids(table.scan()).await, [2]);
}
