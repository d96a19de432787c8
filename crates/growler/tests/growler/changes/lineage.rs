use growler::{Alter, ErrorKind, FormatVersion, Table};

use super::{VECTORS, create};
use crate::support::{assert_fails, numbered, rows};

const REWRITING: super::Way = (FormatVersion::V3, "copy-on-write");

async fn lineage(table: &Table) -> Vec<String> {
    rows(table.scan().select(["id", "_row_id", "_last_updated_sequence_number"])).await
}

#[tokio::test]
async fn rows_keep_their_ids_through_deletes_and_upserts() {
    for way in [REWRITING, VECTORS] {
        let (_, table) = create(way, "id long", "").await;
        table.append(numbered([10, 11, 12])).await.unwrap();
        table.append(numbered([13, 14])).await.unwrap();
        assert_eq!(table.metadata().next_row_id(), Some(5));

        table.delete("id = 10").await.unwrap();
        table.upsert(["id"], numbered([12, 13])).await.unwrap();
        assert_eq!(
            lineage(&table).await,
            ["11, 1, 1", "12, 2, 4", "13, 3, 4", "14, 4, 2"],
            "{way:?}"
        );
    }
}

#[tokio::test]
async fn an_upgrade_gives_old_rows_ids_at_the_next_commit() {
    let (_, table) = create((FormatVersion::V1, "copy-on-write"), "id long", "").await;
    table.append(numbered([10, 11])).await.unwrap();
    table.alter(Alter::new().format_version(FormatVersion::V3)).await.unwrap();
    assert_eq!(lineage(&table).await, ["10, null, null", "11, null, null"]);

    table.append(numbered([12])).await.unwrap();
    assert_eq!(lineage(&table).await, ["10, 1, 0", "11, 2, 0", "12, 0, 1"]);
}

#[tokio::test]
async fn a_retried_transaction_stores_no_row_id_that_a_rival_has_taken() {
    let (warehouse, table) = create(REWRITING, "id long", "").await;
    let mut transaction = table.transaction();
    transaction.append(numbered([1, 2, 3])).await.unwrap();
    transaction.delete("id = 1").await.unwrap();
    warehouse.open().await.append(numbered([7, 8, 9])).await.unwrap();
    transaction.commit().await.unwrap();

    assert_eq!(lineage(&table).await, ["2, 6, 3", "3, 7, 3", "7, 0, 1", "8, 1, 1", "9, 2, 1"]);
}

#[tokio::test]
async fn a_rewrite_planned_before_rows_had_ids_does_not_replace_them() {
    let (warehouse, table) = create(super::COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1, 2])).await.unwrap();
    let (mut transaction, rival) = (table.transaction(), warehouse.open().await);
    transaction.delete("id = 1").await.unwrap();
    rival.alter(Alter::new().format_version(FormatVersion::V3)).await.unwrap();
    rival.append(numbered([3])).await.unwrap();
    assert_fails(transaction.commit().await, ErrorKind::Conflict, &["gave ids"]);
}
