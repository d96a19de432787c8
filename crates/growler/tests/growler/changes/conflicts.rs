use growler::{Alter, Commit, ErrorKind, FormatVersion, Result, Table, Transaction};

use super::{COPY_ON_WRITE, POSITION_DELETES, VECTORS, Way, create, head};
use crate::support::{Fault, Gate, Verb, assert_fails, ids, numbered};

/// Plans `ours` on the rows 1 to 3 and 11 to 13, lets `theirs` commit first, and then commits.
async fn race(
    way: Way,
    isolation: &str,
    ours: impl AsyncFnOnce(&mut Transaction) -> Result<()>,
    theirs: impl AsyncFnOnce(&Table) -> Result<Commit>,
) -> Option<Vec<i64>> {
    let (warehouse, table) = create(way, "id long", "truncate(10, id)").await;
    let levels = Alter::new().set_property("write.delete.isolation-level", isolation);
    table.alter(levels.set_property("write.merge.isolation-level", isolation)).await.unwrap();
    table.append(numbered([1, 2, 3, 11, 12, 13])).await.unwrap();

    let (mut transaction, rival) = (table.transaction(), warehouse.open().await);
    let before = warehouse.files().await;
    ours(&mut transaction).await.unwrap();
    let own: Vec<String> =
        warehouse.files().await.into_iter().filter(|file| !before.contains(file)).collect();
    theirs(&rival).await.unwrap();
    match transaction.commit().await {
        Ok(_) => Some(ids(table.scan()).await),
        refused => {
            assert_fails(refused, ErrorKind::Conflict, &[&head(&rival).to_string()]);
            assert!(
                warehouse.files().await.iter().all(|file| !own.contains(file)),
                "a refused change leaves no file"
            );
            None
        }
    }
}

#[tokio::test]
async fn a_new_row_that_matches_conflicts_only_if_serializable() {
    for way in [COPY_ON_WRITE, VECTORS] {
        let add = |id| async move |table: &Table| table.append(numbered([id])).await;
        let delete = async |it: &mut Transaction| it.delete("id = 2").await;
        assert_eq!(race(way, "serializable", delete, add(2)).await, None);
        assert_eq!(race(way, "serializable", delete, add(4)).await.unwrap(), [1, 3, 4, 11, 12, 13]);
        assert_eq!(race(way, "snapshot", delete, add(2)).await.unwrap(), [1, 2, 3, 11, 12, 13]);

        let upsert = async |it: &mut Transaction| it.upsert(["id"], numbered([5])).await;
        assert_eq!(race(way, "serializable", upsert, add(5)).await, None);
        let replace = async |it: &mut Transaction| it.overwrite_partitions(numbered([5])).await;
        assert_eq!(race(way, "serializable", replace, add(9)).await, None);
        assert_eq!(race(way, "serializable", replace, add(19)).await.unwrap(), [5, 11, 12, 13, 19]);
    }
}

#[tokio::test]
async fn two_deletes_from_one_file_both_land_only_as_position_deletes() {
    let ours = async |it: &mut Transaction| it.delete("id = 1").await;
    let theirs = |id| async move |table: &Table| table.delete(format!("id = {id}")).await;
    assert_eq!(race(POSITION_DELETES, "snapshot", ours, theirs(2)).await.unwrap(), [3, 11, 12, 13]);
    for way in [COPY_ON_WRITE, VECTORS] {
        assert_eq!(race(way, "snapshot", ours, theirs(2)).await, None);
        assert_eq!(race(way, "serializable", ours, theirs(12)).await.unwrap(), [2, 3, 11, 13]);
    }
}

#[tokio::test]
async fn a_delete_never_succeeds_on_a_file_that_was_replaced() {
    let rewrite = async |table: &Table| table.overwrite_partitions(numbered([1, 2, 3])).await;
    for way in [COPY_ON_WRITE, POSITION_DELETES, VECTORS] {
        assert_eq!(
            race(way, "snapshot", async |it| it.delete("id = 1").await, rewrite).await,
            None
        );
    }
}

#[tokio::test]
async fn a_delete_of_rows_tolerates_a_delete_of_their_whole_file() {
    let drop_file = async |table: &Table| table.delete("id < 10").await;
    for way in [POSITION_DELETES, VECTORS] {
        let delete = async |it: &mut Transaction| it.delete("id IN (1, 11)").await;
        assert_eq!(race(way, "serializable", delete, drop_file).await.unwrap(), [12, 13]);
        assert_eq!(
            race(way, "snapshot", async |it| it.upsert(["id"], numbered([1])).await, drop_file)
                .await,
            None
        );
    }
}

#[tokio::test]
async fn updates_and_overwrites_conflict_with_deletes_of_their_rows() {
    let theirs = async |table: &Table| table.delete("id = 1").await;
    assert_eq!(
        race(
            POSITION_DELETES,
            "snapshot",
            async |it| it.upsert(["id"], numbered([1])).await,
            theirs
        )
        .await,
        None
    );
    assert_eq!(
        race(
            POSITION_DELETES,
            "snapshot",
            async |it| it.overwrite("id = 1", numbered([1])).await,
            theirs
        )
        .await,
        None
    );
    assert_eq!(
        race(
            POSITION_DELETES,
            "snapshot",
            async |it| it.overwrite_partitions(numbered([1])).await,
            theirs
        )
        .await,
        None
    );
}

#[tokio::test]
async fn a_rollback_or_an_upgrade_underneath_is_a_conflict() {
    let (warehouse, table) = create(POSITION_DELETES, "id long", "").await;
    table.append(numbered([1, 2])).await.unwrap();
    let first = head(&table);
    table.append(numbered([3, 4])).await.unwrap();

    let mut transaction = table.transaction();
    transaction.delete("id = 1").await.unwrap();
    warehouse.open().await.rollback_to(first).await.unwrap();
    assert_fails(
        transaction.commit().await,
        ErrorKind::Conflict,
        &["rolled back", &first.to_string()],
    );

    let mut transaction = table.transaction();
    transaction.delete("id = 1").await.unwrap();
    warehouse.open().await.alter(Alter::new().format_version(FormatVersion::V3)).await.unwrap();
    assert_fails(transaction.commit().await, ErrorKind::Conflict, &["version 3"]);
}

#[tokio::test]
async fn a_stalled_writer_does_not_succeed_with_a_version_that_was_used_and_deleted() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let forgetful = Alter::new().set_property("write.metadata.delete-after-commit.enabled", true);
    table.alter(forgetful.set_property("write.metadata.previous-versions-max", 1)).await.unwrap();

    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, "v3.metadata.json", Fault::WaitBefore(gate.clone()));
    let stalled = tokio::spawn(warehouse.open().await.append(numbered([0])).into_future());
    gate.reached().await;
    for id in 1..=4 {
        table.append(numbered([id])).await.unwrap();
    }
    gate.open();

    assert_eq!(stalled.await.unwrap().unwrap().attempts(), 2);
    assert_eq!(ids(warehouse.open().await.scan()).await, [0, 1, 2, 3, 4]);
    let versions =
        warehouse.files().await.into_iter().filter(|file| file.ends_with(".metadata.json"));
    assert_eq!(
        Vec::from_iter(versions),
        ["metadata/v6.metadata.json", "metadata/v7.metadata.json"]
    );
}

#[tokio::test]
async fn a_delete_whose_reply_is_lost_lands_once() {
    for fault in [Fault::FailAfter, Fault::AlreadyExistsAfter] {
        let (warehouse, table) = create(VECTORS, "id long", "").await;
        table.append(numbered([1, 2])).await.unwrap();
        warehouse.store.inject(Verb::Put, "v3.metadata.json", fault);
        table.delete("id = 1").await.unwrap();
        let table = warehouse.open().await;
        assert_eq!((ids(table.scan()).await, table.metadata().snapshots().len()), (vec![2], 2));
    }
}

#[tokio::test]
async fn a_gap_in_the_versions_does_not_swallow_a_commit() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    for id in 1..=3 {
        table.append(numbered([id])).await.unwrap();
    }
    warehouse.remove("metadata/v2.metadata.json").await;
    warehouse.write("metadata/version-hint.text", "1").await;
    warehouse.open().await.append(numbered([4])).await.unwrap();
    assert_eq!(ids(warehouse.open().await.scan()).await, [1, 2, 3, 4]);
}
