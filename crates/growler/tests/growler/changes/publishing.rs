//! Publishing a branch, also after main has moved on.

use std::time::Duration;

use growler::{ErrorKind, RefKind, RefRetention, Table};

use super::{COPY_ON_WRITE, WAYS, Way, create, head};
use crate::support::{Fault, Gate, Verb, Warehouse, assert_fails, batch, ids, numbered, rows};

/// A table with the ids 1 to 4 in one file, and the branch `audit`.
async fn branched(way: Way) -> (Warehouse, Table) {
    let (warehouse, table) = create(way, "id long, n long", "").await;
    table.append(batch("id, n", &["1, 0", "2, 0", "3, 0", "4, 0"])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    (warehouse, table)
}

#[tokio::test]
async fn a_branch_that_is_ahead_is_fast_forwarded_once() {
    let (_, table) = branched(COPY_ON_WRITE).await;
    table.delete("id = 1").branch("audit").await.unwrap();
    assert!(table.publish("audit").await.unwrap().fast_forward);
    assert_eq!(ids(table.scan()).await, [2, 3, 4]);
    let again = table.publish("audit").await.unwrap();
    assert!(!again.fast_forward && again.replayed.is_empty());
}

#[tokio::test]
async fn commits_are_replayed_past_appends_and_compactions() {
    for (way, compacts) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (_, table) = branched(way).await;
        table.append(batch("id, n", &["5, 0", "6, 0"])).branch("audit").await.unwrap();
        table.delete("id IN (1, 5)").branch("audit").await.unwrap();
        table.update("id = 2", ["n = 7"]).branch("audit").await.unwrap();
        table.append(batch("id, n", &["100, 0"])).await.unwrap();
        if compacts {
            table.compact().await.unwrap();
        }
        let before = head(&table);
        assert_eq!(table.publish("audit").dry_run().await.unwrap().replayed.len(), 3);
        assert_eq!(head(&table), before);

        assert_eq!(table.publish("audit").await.unwrap().replayed.len(), 3, "{way:?}");
        let expected = ["100, 0", "2, 7", "3, 0", "4, 0", "6, 0"];
        assert_eq!(rows(table.scan()).await, expected, "{way:?} {compacts}");
        assert!(table.publish("audit").await.unwrap().replayed.is_empty());

        table.drop_ref("audit").await.unwrap();
        table.expire().before(i64::MAX).await.unwrap();
        table.clean().older_than(Duration::ZERO).await.unwrap();
        assert_eq!(rows(table.scan()).await, expected, "{way:?} {compacts}");
    }
}

#[tokio::test]
async fn one_conflict_keeps_every_commit_out() {
    for way in WAYS {
        for on_main in ["update", "append"] {
            let (_, table) = branched(way).await;
            table.append(batch("id, n", &["9, 0"])).branch("audit").await.unwrap();
            table.upsert(["id"], batch("id, n", &["2, 1", "7, 1"])).branch("audit").await.unwrap();
            match on_main {
                "update" => table.update("id = 2", ["n = 2"]).await.unwrap(),
                _ => table.append(batch("id, n", &["7, 2"])).await.unwrap(),
            };
            let before = table.metadata();
            assert_fails(table.publish("audit").await, ErrorKind::PreconditionFailed, &["`audit`"]);
            assert_eq!(table.metadata(), before, "{way:?} {on_main}");
        }
    }
}

#[tokio::test]
async fn checkpoints_are_published_unless_main_has_moved_them() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    for (name, id) in [("a", 2), ("b", 3)] {
        table.create_branch(name, None).await.unwrap();
        table.append(numbered([id])).branch(name).checkpoint("queue", None, 5).await.unwrap();
    }
    table.append(numbered([4])).await.unwrap();
    table.publish("a").await.unwrap();
    assert_eq!(table.checkpoint("queue").unwrap().as_deref(), Some("5"));
    assert_fails(table.publish("b").await, ErrorKind::PreconditionFailed, &["queue"]);
    assert_eq!(ids(table.scan()).await, [1, 2, 4]);
}

#[tokio::test]
async fn two_publishers_replay_a_branch_once() {
    let (warehouse, table) = branched(COPY_ON_WRITE).await;
    table.append(batch("id, n", &["5, 0"])).branch("audit").await.unwrap();
    table.append(batch("id, n", &["6, 0"])).await.unwrap();
    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, ".metadata.json", Fault::WaitBefore(gate.clone()));
    let rival = async {
        gate.reached().await;
        warehouse.open().await.publish("audit").await.unwrap();
        gate.open();
    };
    let (published, ()) = tokio::join!(table.publish("audit").into_future(), rival);
    assert!(published.unwrap().replayed.is_empty());
    assert_eq!(ids(table.scan()).await, [1, 2, 3, 4, 5, 6]);
}

#[tokio::test]
async fn an_empty_table_can_be_branched_and_the_branch_published() {
    for (way, main_moves) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (_, table) = create(way, "id long", "").await;
        table.create_branch("first", None).await.unwrap();
        table.append(numbered([1])).branch("first").await.unwrap();
        assert_eq!(ids(table.scan()).await, [0; 0]);
        if main_moves {
            table.append(numbered([2])).await.unwrap();
        }
        table.publish("first").await.unwrap();
        assert_eq!(ids(table.scan()).await, [1, 2][..1 + usize::from(main_moves)], "{way:?}");
    }
}

#[tokio::test]
async fn a_refs_own_retention_guides_expiry() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    let keep_two = RefRetention::new().min_snapshots(2);
    table.create_ref("long", RefKind::Branch, None, keep_two).await.unwrap();
    for id in 2..5 {
        table.append(numbered([id])).branch("long").await.unwrap();
    }
    table
        .set_retention("long", RefRetention::new().max_ref_age(Duration::from_secs(3600)))
        .await
        .unwrap();
    let rules = table.metadata().reference("long").unwrap().clone();
    assert_eq!((rules.min_snapshots_to_keep, rules.max_ref_age_ms), (Some(2), Some(3_600_000)));
    assert_eq!(table.expire().before(i64::MAX).await.unwrap().snapshots_after, 3);

    let tag = table.create_ref("tag", RefKind::Tag, None, keep_two).await;
    assert_fails(tag, ErrorKind::InvalidInput, &["one snapshot"]);
}
