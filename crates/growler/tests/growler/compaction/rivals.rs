use growler::{Alter, Compacted, ErrorKind, Result, Table, Value};

use super::data_files;
use crate::changes::{COPY_ON_WRITE, POSITION_DELETES, VECTORS, WAYS, Way, create};
use crate::foreign::equality_deletes;
use crate::support::{Fault, Gate, Verb, Warehouse, assert_fails, batch, ids, manifests, rows};

/// Two files, of ids 1 and 2 and of ids 3 and 4, each with the keys 7 and 8.
async fn two_files(way: Way, spec: &str) -> (Warehouse, Table) {
    let (warehouse, table) = create(way, "id long, key long", spec).await;
    for rows in [["1, 7", "2, 8"], ["3, 7", "4, 8"]] {
        table.append(batch("id, key", &rows)).await.unwrap();
    }
    (warehouse, table)
}

/// Compacts, and runs `rival` just before the first such request.
async fn compact_around(
    warehouse: &Warehouse,
    (verb, pattern): (Verb, &str),
    rival: impl AsyncFnOnce(Table),
) -> (Table, Result<Compacted>) {
    let table = warehouse.open().await;
    let other = warehouse.open().await;
    let gate = Gate::new();
    warehouse.store.inject(verb, pattern, Fault::WaitBefore(gate.clone()));
    let (outcome, ()) = tokio::join!(table.compact().into_future(), async {
        gate.reached().await;
        rival(other).await;
        gate.open();
    });
    (table, outcome)
}

const WRITING: (Verb, &str) = (Verb::Put, "-compacted");

#[tokio::test]
async fn an_append_lands_beside_it_and_is_left_for_the_next_run() {
    let (warehouse, _) = two_files(COPY_ON_WRITE, "").await;
    let rival = async |table: Table| {
        table.append(batch("id", &["5"])).checkpoint("queue", None, 5).await.unwrap();
    };
    let (table, outcome) = compact_around(&warehouse, WRITING, rival).await;
    let outcome = outcome.unwrap();
    assert_eq!((outcome.conflicts, outcome.rewritten_files, outcome.after.data_files), (0, 2, 2));
    assert_eq!(ids(table.scan()).await, [1, 2, 3, 4, 5]);
    assert_eq!(table.checkpoint("queue").unwrap().unwrap(), "5");
}

#[tokio::test]
async fn an_equality_delete_lands_beside_it_and_still_applies() {
    let (warehouse, _) = two_files(COPY_ON_WRITE, "").await;
    let rival =
        async |_| _ = warehouse.commit([equality_deletes(&warehouse, vec![Some(7)]).await]).await;
    let (table, outcome) = compact_around(&warehouse, WRITING, rival).await;
    assert_eq!((outcome.unwrap().conflicts, ids(table.scan()).await), (0, vec![2, 4]));
    let added = manifests(&table).await.into_iter().find(|it| it.files.added == Some(1)).unwrap();
    let entry = warehouse.entries(&table, &added).await.remove(0);
    assert_eq!((entry.sequence_number, entry.file_sequence_number), (Some(2), Some(4)));
    assert_eq!(added.min_sequence_number, 2);
}

#[tokio::test]
async fn an_equality_delete_in_one_partition_fails_a_move_to_another_spec() {
    // A delete in the old spec hits rows that are moving out. One in the new spec must not hit
    // the rows that move in.
    for (spec_id, left) in [(0, vec![2, 4]), (1, vec![1, 2, 3, 4])] {
        let (warehouse, table) = two_files(COPY_ON_WRITE, "truncate(10, id)").await;
        table.alter(Alter::new().partition_by("truncate(100, id)")).await.unwrap();
        let mut keys = equality_deletes(&warehouse, vec![Some(7)]).await;
        (keys.spec_id, keys.partition) = (spec_id, vec![Some(Value::Integer(0))]);
        let rival = async |_| _ = warehouse.commit([keys]).await;
        let (table, outcome) = compact_around(&warehouse, WRITING, rival).await;
        assert_eq!((outcome.unwrap().conflicts, ids(table.scan()).await), (1, left));
    }
}

#[tokio::test]
async fn any_other_delete_fails_the_group_which_is_done_again() {
    for way in WAYS {
        let (warehouse, _) = two_files(way, "").await;
        let rival = async |table: Table| _ = table.delete("id = 1").await.unwrap();
        let (table, outcome) = compact_around(&warehouse, WRITING, rival).await;
        let outcome = outcome.unwrap();
        assert_eq!((outcome.conflicts, ids(table.scan()).await), (1, vec![2, 3, 4]), "{way:?}");
        let stored = warehouse.files().await.into_iter().filter(|it| it.contains("-compacted"));
        assert_eq!(stored.count() as u64, outcome.added_files);
    }
}

#[tokio::test]
async fn positions_that_were_found_in_a_compacted_file_are_refused() {
    for way in WAYS {
        let (warehouse, table) = two_files(way, "").await;
        let mut found = growler::RowPositions::new();
        found.insert(&data_files(&table).await[0].path, 0);
        let mut transaction = table.scan().transaction().unwrap();
        transaction.delete_positions(true, found).await.unwrap();
        warehouse.open().await.compact().await.unwrap();
        let words = ["replace", "removed a file"];
        let error = assert_fails(transaction.commit().await, ErrorKind::Conflict, &words);
        assert!(growler::lost_to_compaction(&error));
        assert_eq!(ids(table.scan()).await, [1, 2, 3, 4]);
    }
}

#[tokio::test]
async fn two_compactions_do_not_double_rows_even_if_expiry_takes_the_files() {
    for request in [WRITING, (Verb::Get, ".parquet")] {
        let (warehouse, _) = two_files(COPY_ON_WRITE, "").await;
        let rival = async |table: Table| {
            table.compact().await.unwrap();
            table.expire().before(i64::MAX).await.unwrap();
        };
        let (table, outcome) = compact_around(&warehouse, request, rival).await;
        let outcome = outcome.unwrap();
        assert_eq!((outcome.conflicts, outcome.rewritten_files), (1, 0));
        assert_eq!(ids(table.scan()).await, [1, 2, 3, 4]);
    }
}

#[tokio::test]
async fn a_rollback_gets_back_the_rows_that_a_group_had_left_out() {
    for way in [POSITION_DELETES, VECTORS] {
        let (warehouse, table) = two_files(way, "").await;
        let before = crate::changes::head(&table);
        table.delete("id = 1").await.unwrap();
        let rival = async |table: Table| table.rollback_to(before).await.unwrap();
        let (table, outcome) = compact_around(&warehouse, WRITING, rival).await;
        assert_eq!((outcome.unwrap().conflicts, ids(table.scan()).await), (1, vec![1, 2, 3, 4]));
    }
}

#[tokio::test]
async fn row_ids_that_were_given_out_meanwhile_are_kept() {
    let (warehouse, _) = two_files(COPY_ON_WRITE, "").await;
    let mut given = Vec::new();
    let rival = async |table: Table| {
        table.alter(Alter::new().format_version(growler::FormatVersion::V3)).await.unwrap();
        table.append(batch("id", &["5"])).await.unwrap();
        given = rows(table.scan().select(["id", "_row_id"])).await;
    };
    let (table, outcome) = compact_around(&warehouse, WRITING, rival).await;
    assert_eq!(outcome.unwrap().rewritten_files, 2);
    assert_eq!(rows(table.scan().select(["id", "_row_id"])).await, given);
}

#[tokio::test]
async fn a_partition_that_is_never_quiet_is_given_up_and_holds_up_no_other() {
    let (warehouse, table) = create(VECTORS, "id long", "truncate(100, id)").await;
    for start in [0, 20] {
        table
            .append(crate::support::numbered((start..start + 20).chain([start + 100])))
            .await
            .unwrap();
    }
    let rival = warehouse.open().await;
    let mut deleted = 0;
    let deleting = async {
        let mut gate = Gate::new();
        warehouse.store.inject(Verb::Put, "=0/", Fault::WaitBefore(gate.clone()));
        loop {
            gate.reached().await;
            rival.delete(format!("id = {deleted}")).await.unwrap();
            deleted += 1;
            std::mem::replace(&mut gate, Gate::new()).open();
            warehouse.store.inject(Verb::Put, "=0/", Fault::WaitBefore(gate.clone()));
        }
    };
    tokio::select! {
        biased;
        () = deleting => {}
        outcome = table.compact() => {
            assert_fails(outcome, ErrorKind::Conflict, &["deleted rows", "3 tries"]);
        }
    }
    assert_eq!(data_files(&table).await.len(), 3);
    assert_eq!(ids(table.scan()).await, Vec::from_iter((deleted..40).chain([100, 120])));
}
