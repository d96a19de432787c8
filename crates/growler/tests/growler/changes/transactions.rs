use growler::{Alter, ErrorKind, WrittenFiles};

use super::{COPY_ON_WRITE, WAYS, create};
use crate::support::{assert_fails, batch, ids, numbered, rows};

#[tokio::test]
async fn steps_see_each_other_and_land_as_one_version() {
    for way in WAYS {
        let (warehouse, table) = create(way, "id long", "").await;
        let mut transaction = table.transaction();
        transaction.append(numbered([1, 2, 3])).await.unwrap();
        transaction.delete("id = 2").await.unwrap();
        transaction.alter(Alter::new().add_column("note string")).await.unwrap();
        assert_fails(
            transaction.delete("nothing = 1").await,
            ErrorKind::InvalidInput,
            &["nothing"],
        );
        transaction.upsert(["id"], batch("id, note", &["3, new"])).await.unwrap();
        transaction.create_tag("loaded").await.unwrap();
        assert_eq!(ids(warehouse.open().await.scan()).await, [0; 0]);

        warehouse.open().await.append(numbered([9])).await.unwrap();
        assert_eq!(transaction.commit().await.unwrap().attempts(), 2);
        assert_eq!(rows(table.scan().reference("loaded")).await, ["1, null", "3, new", "9, null"]);
        assert_eq!(warehouse.hint().await, 3);
    }
}

#[tokio::test]
async fn an_aborted_transaction_leaves_no_file() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let (before, mut transaction) = (warehouse.files().await, table.transaction());
    transaction.append(numbered([1, 2])).await.unwrap();
    transaction.delete("id = 1").await.unwrap();
    transaction.abort().await;
    assert_eq!(warehouse.files().await, before);
}

#[tokio::test]
async fn writers_elsewhere_hand_their_files_to_one_snapshot() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "bucket(2, id)").await;
    let workers = (0..3).map(|worker| {
        let warehouse = warehouse.clone();
        tokio::spawn(async move {
            let mut writer = warehouse.open().await.writer();
            writer.write(numbered(worker * 2..worker * 2 + 2)).await.unwrap();
            serde_json::to_string(&writer.finish().await.unwrap()).unwrap()
        })
    });
    let sent = futures::future::try_join_all(workers).await.unwrap();
    let files = |index: usize| serde_json::from_str::<WrittenFiles>(&sent[index]).unwrap();

    let mut transaction = table.transaction();
    (0..3).for_each(|index| transaction.append_files(files(index)).unwrap());
    assert_fails(transaction.append_files(files(0)), ErrorKind::InvalidInput, &["twice"]);
    assert_eq!(transaction.commit().await.unwrap().added_rows(), 6);
    assert_eq!(
        (ids(table.scan()).await, table.metadata().snapshots().len()),
        (Vec::from_iter(0..6), 1)
    );

    let (_, other) = create(COPY_ON_WRITE, "id long", "").await;
    assert_fails(
        other.transaction().append_files(files(0)),
        ErrorKind::InvalidInput,
        &["another table"],
    );
}

#[tokio::test]
async fn a_scans_transaction_changes_the_branch_that_was_scanned() {
    let (_warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1, 2])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    table.create_tag("launch", None).await.unwrap();

    let mut transaction = table.scan().reference("audit").transaction().unwrap();
    transaction.delete("id = 1").await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(ids(table.scan().reference("audit")).await, [2]);
    assert_eq!(ids(table.scan()).await, [1, 2]);

    for past in [table.scan().reference("launch"), table.scan().snapshot(super::head(&table))] {
        assert_fails(past.transaction().map(drop), ErrorKind::InvalidInput, &["latest version"]);
    }
}

#[tokio::test]
async fn a_writer_keeps_its_rows_from_another_tables_transaction() {
    let (_warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let (_elsewhere, other) = create(COPY_ON_WRITE, "id long", "").await;
    let mut writer = table.writer();
    writer.write(numbered([1])).await.unwrap();

    let refused = writer.commit_in(other.transaction()).await;
    assert_fails(refused, ErrorKind::InvalidInput, &["another table"]);
    writer.commit().await.unwrap();
    assert_eq!((ids(table.scan()).await, ids(other.scan()).await), (vec![1], vec![]));
}

#[tokio::test]
async fn time_travel_never_shows_half_of_a_transaction() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    let before = super::head(&table);
    let mut transaction = table.transaction();
    transaction.delete("id = 1").await.unwrap();
    transaction.append(numbered([2])).await.unwrap();
    transaction.append(numbered([3])).await.unwrap();
    transaction.commit().await.unwrap();
    let logged = Vec::from_iter(table.metadata().history().iter().map(|it| it.snapshot_id));
    assert_eq!(logged, [before, super::head(&table)]);
}

#[tokio::test]
async fn a_branch_that_is_named_late_fails_the_transaction() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    let mut transaction = table.transaction();
    transaction.append(numbered([2])).await.unwrap();
    transaction.checkpoint("feed", None, 2);
    let refused = transaction.branch("audit").commit().await;
    assert_fails(refused, ErrorKind::InvalidInput, &["`branch` was called after a step"]);
    assert_eq!((ids(table.scan()).await, table.checkpoints("audit").unwrap().len()), (vec![1], 0));
}

#[tokio::test]
async fn a_tag_has_the_checkpoint_along_with_the_rows() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    let mut transaction = table.transaction();
    transaction.append(numbered([1])).await.unwrap();
    transaction.create_tag("loaded").await.unwrap();
    transaction.checkpoint("feed", None, 1);
    transaction.commit().await.unwrap();
    assert_eq!(table.checkpoints("loaded").unwrap()["feed"], "1");
}
