use growler::{
    ErrorKind, IsolationLevel, RowDelta, RowLevelMode, RowPositions, Table, Transaction,
    TryStreamExt, WrittenFiles,
};

use super::{COPY_ON_WRITE, POSITION_DELETES, WAYS, create, live_deletes, summary};
use crate::support::{assert_fails, ids, numbered};

#[derive(serde::Deserialize)]
struct Place {
    _file: String,
    _pos: u64,
}

async fn place_of(table: &Table, id: i64) -> Place {
    let scan = table.scan().filter(format!("id = {id}")).select(["_file", "_pos"]);
    scan.rows().try_next().await.unwrap().unwrap()
}

async fn files_of(table: &Table, id: i64) -> WrittenFiles {
    let mut writer = table.writer();
    writer.write(numbered([id])).await.unwrap();
    writer.finish().await.unwrap()
}

/// The delta of `UPDATE SET id = new WHERE id = old`.
async fn update(table: &Table, old: i64, new: i64) -> RowDelta {
    let place = place_of(table, old).await;
    let mut rows = RowPositions::new();
    rows.insert(&place._file, place._pos);
    let delta = RowDelta::new().remove_rows(rows).add_files(files_of(table, new).await);
    delta.conflict_filter(format!("id = {old}"))
}

async fn begin(table: &Table, delta: RowDelta) -> Transaction {
    let mut transaction = table.scan().transaction().unwrap();
    transaction.row_delta(delta).await.unwrap();
    transaction
}

#[tokio::test]
async fn it_adds_files_and_removes_rows_and_files_in_one_snapshot() {
    for way in WAYS {
        let (_, table) = create(way, "id long", "truncate(10, id)").await;
        table.append(numbered([1, 2, 3, 11, 12])).await.unwrap();
        let delta = update(&table, 2, 22).await.conflict_filter(true);
        let delta = delta.remove_file(place_of(&table, 11).await._file);
        let commit = begin(&table, delta).await.commit().await.unwrap();
        assert_eq!((commit.added_rows(), commit.deleted_rows()), (1, 3));
        assert_eq!(ids(table.scan()).await, [1, 3, 22]);
        assert_eq!(table.metadata().snapshots().len(), 2);
        assert_eq!(summary(&table, "operation").unwrap(), "overwrite");
    }
}

#[tokio::test]
async fn its_mode_overrides_the_tables() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    table.append(numbered([1, 2])).await.unwrap();
    let delta = update(&table, 2, 4).await.mode(RowLevelMode::MergeOnRead);
    begin(&table, delta).await.commit().await.unwrap();
    assert_eq!(live_deletes(&warehouse, &table).await.len(), 1);
    assert_eq!(ids(table.scan()).await, [1, 4]);
}

#[tokio::test]
async fn an_update_never_brings_back_a_row_that_another_writer_has_changed() {
    for way in WAYS {
        for theirs in ["id = 2", "id > 0", "update"] {
            let (warehouse, table) = create(way, "id long", "").await;
            table.append(numbered([1, 2])).await.unwrap();
            let delta = update(&table, 2, 4).await.isolation(IsolationLevel::Snapshot);
            let ours = begin(&table, delta).await;
            let other = warehouse.open().await;
            match theirs {
                "update" => begin(&other, update(&other, 2, 5).await).await.commit().await,
                filter => other.delete(filter).await,
            }
            .unwrap();
            assert_fails(ours.commit().await, ErrorKind::Conflict, &[]);
            assert!(!ids(table.scan()).await.contains(&4));
        }
    }
}

#[tokio::test]
async fn a_new_row_conflicts_only_within_the_filter_and_if_serializable() {
    let cases = [
        (IsolationLevel::Serializable, 2, false),
        (IsolationLevel::Serializable, 9, true),
        (IsolationLevel::Snapshot, 2, true),
    ];
    for (level, added, lands) in cases {
        let (warehouse, table) = create(POSITION_DELETES, "id long", "").await;
        table.append(numbered([1, 2])).await.unwrap();
        let ours = begin(&table, update(&table, 2, 4).await.isolation(level)).await;
        warehouse.open().await.append(numbered([added])).await.unwrap();
        assert_eq!(ours.commit().await.is_ok(), lands, "{level:?} {added}");
    }
}

#[tokio::test]
async fn a_delta_from_another_version_than_its_transactions_is_refused() {
    let (_, table) = create(POSITION_DELETES, "id long", "").await;
    table.append(numbered([1, 2, 3])).await.unwrap();
    let delta = update(&table, 2, 4).await.conflict_filter(true);
    let unpinned = table.transaction().row_delta(delta.clone()).await;
    assert_fails(unpinned, ErrorKind::InvalidInput, &["scan"]);

    table.delete("id = 2").await.unwrap();
    let stale = table.scan().transaction().unwrap().row_delta(delta).await;
    assert_fails(stale, ErrorKind::Conflict, &["no live row at position 1"]);
}

#[tokio::test]
async fn a_position_past_the_end_of_a_file_is_no_conflict_to_retry() {
    let (_, table) = create(POSITION_DELETES, "id long", "").await;
    table.append(numbered([1])).await.unwrap();
    let mut rows = RowPositions::new();
    rows.insert(&place_of(&table, 1).await._file, 1);
    let refused = table.scan().transaction().unwrap().delete_positions(true, rows).await;
    assert_fails(refused, ErrorKind::InvalidInput, &["no row 1"]);
}
