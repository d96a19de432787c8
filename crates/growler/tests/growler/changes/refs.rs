use growler::{Alter, ErrorKind};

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
        ErrorKind::Conflict,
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
