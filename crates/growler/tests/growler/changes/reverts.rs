//! Undoing one commit and keeping those after it.

use growler::{Alter, ErrorKind};

use super::{COPY_ON_WRITE, VECTORS, WAYS, create, head};
use crate::support::{assert_fails, batch, ids, numbered, rows};

#[tokio::test]
async fn each_kind_of_commit_is_undone_past_later_ones() {
    for (way, compacts) in WAYS.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        for kind in ["append", "delete", "update", "overwrite"] {
            let (_, table) = create(way, "id long, n long", "").await;
            table.append(batch("id, n", &["1, 0", "2, 0", "2, 0", "3, 0"])).await.unwrap();
            let bad = match kind {
                "append" => table.append(batch("id, n", &["2, 0", "8, 0"])),
                "delete" => table.delete("id < 3"),
                "update" => table.update("id = 2", ["n = 9"]),
                _ => table.overwrite("id < 3", batch("id, n", &["1, 5"])),
            };
            bad.await.unwrap();
            let bad = head(&table);
            table.append(batch("id, n", &["4, 0"])).await.unwrap();
            table.delete("id = 3").await.unwrap();
            if compacts {
                table.compact().await.unwrap();
            }
            let before = head(&table);
            table.revert(bad).dry_run().await.unwrap();
            assert_eq!(head(&table), before);

            table.revert(bad).await.unwrap();
            assert_eq!(
                rows(table.scan()).await,
                ["1, 0", "2, 0", "2, 0", "4, 0"],
                "{way:?} {kind}"
            );
            assert_fails(table.revert(bad).await, ErrorKind::AlreadyDone, &[]);
        }
    }
}

#[tokio::test]
async fn a_commit_whose_rows_have_changed_since_is_not_undone() {
    for way in WAYS {
        let (_, table) = create(way, "id long, n long", "").await;
        table.append(batch("id, n", &["1, 0", "2, 0"])).await.unwrap();
        let first = head(&table);
        table.update("id = 2", ["n = 1"]).await.unwrap();
        assert_fails(table.revert(first).await, ErrorKind::PreconditionFailed, &["1 row"]);
        table.revert(head(&table)).await.unwrap();
        table.revert(first).await.unwrap();
        assert_eq!(ids(table.scan()).await, [0; 0], "{way:?}");
    }
}

#[tokio::test]
async fn a_deleted_key_that_has_come_back_is_not_doubled() {
    let (_, table) = create(COPY_ON_WRITE, "id long not null, n long", "").await;
    table.alter(Alter::new().identifier_fields(["id"])).await.unwrap();
    table.append(batch("id, n", &["1, 0", "2, 0"])).await.unwrap();
    table.delete("id = 1").await.unwrap();
    let deletion = head(&table);
    table.upsert(["id"], batch("id, n", &["1, 1"])).await.unwrap();
    assert_fails(table.revert(deletion).await, ErrorKind::PreconditionFailed, &[]);
}

#[tokio::test]
async fn restored_rows_keep_their_ids() {
    let (_, table) = create(VECTORS, "id long", "").await;
    table.append(numbered(0..4)).await.unwrap();
    let with_ids = || rows(table.scan().select(["id", "_row_id"]));
    let before = with_ids().await;
    table.delete("id IN (1, 2)").await.unwrap();
    table.revert(head(&table)).await.unwrap();
    assert_eq!(with_ids().await, before);
}

#[tokio::test]
async fn only_a_commit_of_the_branch_with_its_parent_can_be_undone() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1, 2])).await.unwrap();
    table.create_branch("side", None).await.unwrap();
    let aside = table.append(numbered([3])).branch("side").await.unwrap();
    assert!(table.revert(aside.snapshot().unwrap().snapshot_id).await.is_err());
    table.drop_ref("side").await.unwrap();
    table.delete("id = 1").await.unwrap();
    table.expire().before(i64::MAX).await.unwrap();
    assert_fails(table.revert(head(&table)).await, ErrorKind::PreconditionFailed, &["is gone"]);
    assert_eq!(ids(table.scan()).await, [2]);
}

#[tokio::test]
async fn a_change_is_undone_once_whichever_way_it_is_reached() {
    let deleted = || async {
        let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
        table.append(numbered([1, 2])).await.unwrap();
        table.delete("id = 1").await.unwrap();
        table.create_branch("side", None).await.unwrap();
        (head(&table), table)
    };
    let (deletion, table) = deleted().await;
    table.revert(deletion).await.unwrap();
    table.revert(head(&table)).await.unwrap();
    let redone = head(&table);
    table.revert(deletion).await.unwrap();
    assert_fails(table.revert(redone).await, ErrorKind::AlreadyDone, &[]);

    let (deletion, table) = deleted().await;
    table.revert(deletion).branch("side").await.unwrap();
    table.append(numbered([3])).await.unwrap();
    table.publish("side").await.unwrap();
    assert_fails(table.revert(deletion).await, ErrorKind::AlreadyDone, &[]);

    let (deletion, table) = deleted().await;
    table.revert(deletion).branch("side").await.unwrap();
    table.revert(deletion).await.unwrap();
    assert_fails(
        table.publish("side").await,
        ErrorKind::PreconditionFailed,
        &["both have reverted"],
    );
    assert_eq!(ids(table.scan()).await, [1, 2]);
}
