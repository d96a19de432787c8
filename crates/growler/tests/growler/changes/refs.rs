use growler::{Alter, ErrorKind, Table};

use super::{COPY_ON_WRITE, create, head};
use crate::support::{assert_fails, ids, numbered, rows};

#[tokio::test]
async fn a_branch_is_written_apart_and_then_published() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1, 2])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    table.create_tag("before", None).await.unwrap();
    table.append(numbered([3])).branch("audit").await.unwrap();
    table.delete("id = 1").branch("audit").await.unwrap();
    assert_eq!(
        (ids(table.scan()).await, ids(table.scan().reference("audit")).await),
        (vec![1, 2], vec![2, 3])
    );

    table.fast_forward("main", "audit").await.unwrap();
    table.drop_ref("audit").await.unwrap();
    assert_eq!(
        (ids(table.scan()).await, ids(table.scan().reference("before")).await),
        (vec![2, 3], vec![1, 2])
    );
    assert_eq!(Vec::from_iter(table.metadata().refs().keys()), ["before", "main"]);
}

#[tokio::test]
async fn mistaken_ref_changes_are_refused() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    assert_fails(table.create_tag("early", None).await, ErrorKind::InvalidInput, &["no snapshot"]);
    table.append(numbered([1])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    table.create_tag("fixed", None).await.unwrap();
    table.append(numbered([2])).await.unwrap();

    assert_fails(
        table.fast_forward("main", "audit").await,
        ErrorKind::PreconditionFailed,
        &[&head(&table).to_string()],
    );
    assert_fails(
        table.append(numbered([3])).branch("fixed").await,
        ErrorKind::InvalidInput,
        &["tag"],
    );
    assert_fails(
        table.append(numbered([3])).branch("adit").await,
        ErrorKind::NotFound,
        &["did you mean `audit`"],
    );
    assert_fails(table.create_tag("audit", None).await, ErrorKind::AlreadyExists, &["audit"]);
    assert_fails(table.drop_ref("main").await, ErrorKind::InvalidInput, &["main"]);
    assert_fails(table.rollback_to(5).await, ErrorKind::NotFound, &["snapshot 5"]);
}

#[tokio::test]
async fn a_rollback_is_logged_and_time_travel_still_finds_what_it_undid() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    let a = head(&table);
    table.alter(Alter::new().add_column("x int")).await.unwrap();
    table.append(numbered([2])).await.unwrap();
    let b = head(&table);
    table.alter(Alter::new().drop_column("x")).await.unwrap();
    // As if the rollback came an hour later.
    warehouse
        .edit_metadata(|json| {
            json["last-updated-ms"] = (json["last-updated-ms"].as_i64().unwrap() + 3_600_000).into()
        })
        .await;
    table.rollback_to(a).await.unwrap();

    let history = table.metadata().history().to_vec();
    assert_eq!(Vec::from_iter(history.iter().map(|entry| entry.snapshot_id)), [a, b, a]);
    assert!(history.is_sorted_by_key(|entry| entry.timestamp_ms));
    assert_eq!(rows(table.scan()).await, ["1"]);
    assert_eq!(rows(table.scan().as_of(history[2].timestamp_ms - 1)).await, ["1, null", "2, null"]);
}

async fn undone(table: &Table, snapshot_id: i64) -> (u64, bool) {
    let undone = table.undone_commits("main", snapshot_id).await.unwrap();
    (undone.count, undone.is_exact)
}

#[tokio::test]
async fn a_rollback_to_a_branch_that_has_diverged_must_be_forced() {
    for expires in [false, true] {
        let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
        table.append(numbered([1])).await.unwrap();
        table.create_branch("audit", None).await.unwrap();
        table.append(numbered([2])).branch("audit").await.unwrap();
        table.append(numbered([3])).await.unwrap();
        table.append(numbered([4])).await.unwrap();
        if expires {
            table.expire().before(i64::MAX).await.unwrap();
        }
        let audit = table.metadata().refs()["audit"].snapshot_id;
        assert_fails(
            table.rollback_to(audit).await,
            ErrorKind::PreconditionFailed,
            &["diverged", "reset_to"],
        );
        assert_eq!(undone(&table, audit).await, if expires { (1, false) } else { (2, true) });

        let mut transaction = table.transaction();
        transaction.reset_to(audit).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!(ids(table.scan()).await, [1, 2]);
    }
}

#[tokio::test]
async fn ancestry_outlives_the_snapshots_in_between() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([0])).await.unwrap();
    let start = head(&table);
    table.create_tag("start", None).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    // Overwrites leave no manifest that would show where the branch came from.
    for id in 1..=6 {
        table.overwrite(true, numbered([id])).branch("audit").await.unwrap();
        if id % 3 == 0 {
            table.expire().before(i64::MAX).await.unwrap();
        }
    }
    table.fast_forward("main", "audit").await.unwrap();
    assert_eq!((ids(table.scan()).await, undone(&table, start).await), (vec![6], (6, true)));
    table.rollback_to(start).await.unwrap();
    assert_eq!(ids(table.scan()).await, [0]);
}

#[tokio::test]
async fn manifests_prove_a_fast_forward_after_another_engines_expiry() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([0])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    for id in 1..=3 {
        table.append(numbered([id])).branch("audit").await.unwrap();
    }
    warehouse.edit_metadata(|json| _ = json["snapshots"].as_array_mut().unwrap().drain(1..3)).await;
    table.fast_forward("main", "audit").await.unwrap();
    assert_eq!(ids(table.scan()).await, [0, 1, 2, 3]);
}

#[tokio::test]
async fn snapshot_ids_are_exact_as_doubles() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    for id in 0..5 {
        table.append(numbered([id])).await.unwrap();
        assert!((1..1 << 53).contains(&head(&table)));
    }
}
