use std::collections::BTreeMap;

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
    assert_fails(refused, ErrorKind::AlreadyDone, &["`queue` is `1`", &head(&table).to_string()]);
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

/// As pyiceberg's expiry does, and as a catalog that shows only the newest snapshot does.
async fn expire_and_clear_parent(warehouse: &Warehouse, kept: i64) {
    expire_all_but(warehouse, &[kept]).await;
    let clear =
        |json: &mut serde_json::Value| json["snapshots"][0]["parent-snapshot-id"] = ().into();
    warehouse.edit_metadata(clear).await;
}

#[tokio::test]
async fn it_is_known_when_expiry_has_cleared_the_next_snapshots_parent() {
    for foreign_commits in 1..=3 {
        let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
        consume(&table, None, 5).await;
        for _ in 0..foreign_commits {
            warehouse.commit([]).await;
        }
        expire_and_clear_parent(&warehouse, head(&warehouse.open().await)).await;

        assert_eq!(stored(&warehouse).await.as_deref(), Some("5"));
        let again = table.append(numbered([5])).checkpoint("queue", None, 5).await;
        assert_fails(again, ErrorKind::AlreadyDone, &["`queue` is `5`"]);
        consume(&table, Some("5"), 6).await;
        assert_eq!(ids(table.scan()).await, [5, 6]);
    }
}

#[tokio::test]
async fn it_is_an_error_when_a_rollback_may_lie_in_the_history_that_has_gone() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    consume(&table, None, 1).await;
    let first = head(&table);
    consume(&table, Some("1"), 2).await;
    let roll_back = |json: &mut serde_json::Value| {
        json["refs"]["main"]["snapshot-id"] = first.into();
        json["current-snapshot-id"] = first.into();
    };
    warehouse.edit_metadata(roll_back).await;
    warehouse.commit([]).await;
    expire_all_but(&warehouse, &[head(&warehouse.commit([]).await)]).await;

    // A write that uses no checkpoint goes on, and settles nothing.
    table.append(numbered([0])).await.unwrap();
    assert_fails(
        table.checkpoint("queue"),
        ErrorKind::PreconditionFailed,
        &["unknown", "queue=2", "confirm_checkpoints"],
    );
    for expected in [None, Some("1"), Some("2")] {
        let write = table.append(numbered([3])).checkpoint("queue", expected, 3);
        assert_fails(write.await, ErrorKind::PreconditionFailed, &["unknown"]);
    }
    let mut transaction = table.transaction();
    transaction.confirm_checkpoints();
    transaction.checkpoint("queue", Some("2"), 1);
    transaction.commit().await.unwrap();
    consume(&table, Some("1"), 2).await;
    assert_eq!(ids(table.scan()).await, [0, 1, 2]);
}

#[tokio::test]
async fn a_commit_that_adds_rows_must_move_one() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    consume(&table, None, 12).await;
    let again = || table.append(numbered([12])).checkpoint("queue", Some("12"), 12);
    assert_fails(again().await, ErrorKind::InvalidInput, &["`queue` at `12`"]);
    assert_fails(again().dry_run().await, ErrorKind::InvalidInput, &["`queue` at `12`"]);
    assert_eq!(ids(table.scan()).await, [12]);

    again().checkpoint("other", None, 1).await.unwrap();
    table.delete("id = 12").checkpoint("queue", Some("12"), 12).await.unwrap();
}

#[tokio::test]
async fn a_removed_checkpoint_leaves_no_trace_once_its_snapshots_expire() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    consume(&table, None, 1).await;
    let mut transaction = table.transaction();
    transaction.remove_checkpoint("queue");
    transaction.commit().await.unwrap();
    assert_eq!(stored(&warehouse).await, None);

    table.append(numbered([2])).await.unwrap();
    table.expire().before(i64::MAX).await.unwrap();
    table.append(numbered([3])).await.unwrap();
    assert!(!warehouse.metadata().await.to_string().contains("checkpoint"));
}

#[tokio::test]
async fn many_names_cost_little_and_follow_rollbacks_after_an_expiry() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let (mut heads, mut sizes) = (Vec::new(), Vec::new());
    for number in 0..80 {
        table
            .append(numbered([]))
            .checkpoint(format!("name-{number}"), None, number)
            .await
            .unwrap();
        heads.push(head(&table));
        sizes.push(table.metadata().to_bytes().unwrap().len());
        if number == 19 {
            table.create_tag("twenty", None).await.unwrap();
        }
    }
    assert!(sizes[79] < 2 * sizes[39], "{} bytes after {}", sizes[79], sizes[39]);

    table.expire().before(i64::MAX).keep(5).await.unwrap();
    for last in [79, 76, 19] {
        table.rollback_to(heads[last]).await.unwrap();
        let expected =
            BTreeMap::from_iter((0..=last).map(|it| (format!("name-{it}"), it.to_string())));
        assert_eq!(warehouse.open().await.checkpoints("main").unwrap(), expected);
    }
}
