use growler::{ErrorKind, Table};

use super::{COPY_ON_WRITE, create, head};
use crate::support::{Warehouse, assert_fails, ids, numbered};

async fn consume(table: &Table, expected: Option<&str>, offset: i64) {
    table.append(numbered([offset])).checkpoint("queue", expected, offset).await.unwrap();
}

async fn stored(warehouse: &Warehouse) -> Option<String> {
    warehouse.open().await.checkpoint("queue").unwrap()
}

/// As another engine's expiry would.
async fn expire_all_but(warehouse: &Warehouse, kept: &[i64]) {
    let is_kept = |it: &serde_json::Value| kept.contains(&it["snapshot-id"].as_i64().unwrap());
    let expire = |json: &mut serde_json::Value| {
        ["snapshots", "snapshot-log"]
            .into_iter()
            .for_each(|key| json[key].as_array_mut().unwrap().retain(is_kept));
    };
    warehouse.edit_metadata(expire).await;
}

#[tokio::test]
async fn a_stale_writer_is_fenced_off() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let stale = warehouse.open().await;
    consume(&table, None, 1).await;
    let files = warehouse.files().await;

    let refused = stale.append(numbered([1])).checkpoint("queue", None, 1).await;
    assert_fails(refused, ErrorKind::Conflict, &["`queue` is `1`", &head(&table).to_string()]);
    assert_eq!((ids(stale.scan()).await, warehouse.files().await), (vec![1], files));
}

#[tokio::test]
async fn a_checkpoint_moves_without_rows_and_apart_from_others() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let behind = warehouse.open().await;
    consume(&table, None, 1).await;
    behind
        .append(numbered([]))
        .checkpoint("queue", Some("1"), 5)
        .checkpoint("other", None, "x")
        .await
        .unwrap();
    table.delete("id = 1").await.unwrap();
    assert_eq!(Vec::from_iter(table.checkpoints("main").unwrap().into_values()), ["x", "5"]);
}

#[tokio::test]
async fn it_survives_another_engines_commit_and_expiry() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    consume(&table, None, 1).await;
    let compacted = head(&warehouse.commit([]).await);
    assert_eq!(stored(&warehouse).await.as_deref(), Some("1"));
    expire_all_but(&warehouse, &[compacted]).await;
    assert_eq!(stored(&warehouse).await.as_deref(), Some("1"));

    consume(&table, Some("1"), 2).await;
    table.rollback_to(compacted).await.unwrap();
    assert_eq!(stored(&warehouse).await.as_deref(), Some("1"));
}

#[tokio::test]
async fn a_rollback_restores_the_earlier_one_for_good() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([0])).await.unwrap();
    let unset = head(&table);
    consume(&table, None, 1).await;
    let first = head(&table);
    consume(&table, Some("1"), 2).await;

    table.rollback_to(unset).await.unwrap();
    assert_eq!(stored(&warehouse).await, None);
    table.rollback_to(first).await.unwrap();
    let compacted = head(&warehouse.commit([]).await);
    expire_all_but(&warehouse, &[compacted]).await;
    assert_eq!(stored(&warehouse).await.as_deref(), Some("1"));
}
