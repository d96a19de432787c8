use growler::{Alter, FormatVersion, Table};

use super::{assert_settled, data_files};
use crate::changes::{COPY_ON_WRITE, POSITION_DELETES, VECTORS, create, live_deletes, summary};
use crate::foreign::{equality_deletes, keyed, position_deletes};
use crate::support::{ids, numbered, rows};

async fn lineage(table: &Table) -> Vec<String> {
    rows(table.scan().select(["id", "_row_id", "_last_updated_sequence_number"])).await
}

#[tokio::test]
async fn deletes_are_applied_and_dropped() {
    for way in [POSITION_DELETES, VECTORS] {
        let (warehouse, table) = create(way, "id long", "truncate(10, id)").await;
        table.append(numbered([1, 2, 3, 4, 11, 12, 21])).await.unwrap();
        table.delete("id IN (1, 11)").await.unwrap();

        let outcome = table.compact().min_deleted(0.3).await.unwrap();
        assert_eq!((outcome.rewritten_files, outcome.after.delete_files), (1, 1), "{way:?}");
        assert_eq!(ids(table.scan()).await, [2, 3, 4, 12, 21]);
        table.delete("id = 2").await.unwrap();
        assert_eq!(table.compact().await.unwrap().rewritten_files, 1);
        assert_eq!(live_deletes(&warehouse, &table).await, []);
        assert_eq!(summary(&table, "total-position-deletes").unwrap(), "0");
        assert_eq!(ids(table.scan()).await, [3, 4, 12, 21]);
        assert_settled(&table, table.compact()).await;
    }
}

#[tokio::test]
async fn a_shared_delete_stays_until_its_last_file_is_rewritten() {
    let (warehouse, _) = create(COPY_ON_WRITE, "id long, key long", "").await;
    let table = warehouse.open().await;
    for rows in [["1, 7", "2, 8"], ["3, 7", "4, 8"]] {
        table.append(crate::support::batch("id, key", &rows)).await.unwrap();
    }
    let fourth = data_files(&table).await.remove(0);
    let by_key = equality_deletes(&warehouse, vec![Some(7)]).await;
    let table = warehouse.commit([by_key, position_deletes(&warehouse, &fourth, &[1]).await]).await;

    let outcome = table.compact().filter("id < 3").await.unwrap();
    assert_eq!((outcome.rewritten_files, outcome.after.delete_files), (1, 2));
    assert_eq!(ids(table.scan()).await, [2]);
    assert_settled(&table, table.compact().filter("id < 3")).await;

    let outcome = table.compact().await.unwrap();
    assert_eq!((outcome.after.data_files, outcome.after.delete_files), (1, 0));
    assert_eq!(ids(table.scan()).await, [2]);
}

#[tokio::test]
async fn deletes_that_apply_to_nothing_are_dropped_with_no_rewrite() {
    let (warehouse, _) = create(COPY_ON_WRITE, "id long, key long", "").await;
    warehouse.commit([equality_deletes(&warehouse, vec![Some(7)]).await]).await;
    let table = warehouse.commit([keyed(&warehouse, 1, vec![Some(7)]).await]).await;
    let outcome = table.compact().await.unwrap();
    assert_eq!((outcome.rewritten_files, outcome.removed_delete_files), (0, 1));
    assert_eq!(ids(table.scan()).await, [1]);
}

#[tokio::test]
async fn a_file_whose_rows_are_all_deleted_leaves_nothing() {
    let (warehouse, _) = create(COPY_ON_WRITE, "id long, key long", "").await;
    warehouse.commit([keyed(&warehouse, 1, vec![Some(7)]).await]).await;
    let table = warehouse.commit([equality_deletes(&warehouse, vec![Some(7)]).await]).await;
    let after = table.compact().cluster_by(["id", "key"]).await.unwrap().after;
    assert_eq!((after.data_files, after.delete_files, after.manifests), (0, 0, 0));
}

#[tokio::test]
async fn rows_keep_their_lineage() {
    let (_, table) = create(VECTORS, "id long", "").await;
    table.append(numbered([12, 11, 10])).await.unwrap();
    table.append(numbered([13, 14])).await.unwrap();
    table.delete("id = 11").await.unwrap();
    let expected = ["10, 2, 1", "12, 0, 1", "13, 3, 2", "14, 4, 2"];

    assert_eq!(table.compact().await.unwrap().after.data_files, 1);
    assert_eq!(lineage(&table).await, expected);
    table.alter(Alter::new().partition_by("truncate(2, id)")).await.unwrap();
    assert_eq!(table.compact().cluster_by(["id"]).await.unwrap().after.data_files, 3);
    assert_eq!(lineage(&table).await, expected);
}

#[tokio::test]
async fn the_first_compaction_after_an_upgrade_gives_rows_ids_for_good() {
    let (_, table) = create(POSITION_DELETES, "id long", "truncate(10, id)").await;
    for id in 1..3 {
        table.append(numbered([id, id + 2, id + 10])).await.unwrap();
    }
    table.delete("id = 1").await.unwrap();
    table.alter(Alter::new().format_version(FormatVersion::V3)).await.unwrap();
    let outcome = table.compact().group_size(1).await.unwrap();
    let first = table.scan().snapshot(outcome.snapshot_ids[0]).select(["id", "_row_id"]);
    assert_eq!(rows(table.scan().select(["id", "_row_id"])).await, rows(first).await);
    let mut row_ids = rows(table.scan().select(["_row_id"])).await;
    row_ids.dedup();
    assert!(row_ids.len() == 5 && !row_ids.contains(&"null".to_owned()), "{row_ids:?}");
}
