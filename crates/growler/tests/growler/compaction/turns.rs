//! A compaction and a writer that race both land.

use growler::{ErrorKind, Table, Transaction};

use super::data_files;
use crate::changes::{COPY_ON_WRITE, WAYS, Way, create};
use crate::support::{Fault, Gate, Verb, Warehouse, assert_fails, batch, ids, numbered, rows};

const CLAIM: &str = "metadata/.growler-claim";

async fn two_files(way: Way) -> (Warehouse, Table) {
    let (warehouse, table) = create(way, "id long, n long", "").await;
    for rows in [["1, 0", "2, 0"], ["3, 0", "4, 0"]] {
        table.append(batch("id, n", &rows)).await.unwrap();
    }
    (warehouse, table)
}

async fn change_rows(table: &Table) -> Transaction {
    let mut transaction = table.transaction();
    transaction.upsert(["id"], batch("id, n", &["1, 1", "5, 1"])).await.unwrap();
    transaction.delete("id = 3").await.unwrap();
    transaction.overwrite("id = 4", batch("id, n", &["4, 2"])).await.unwrap();
    transaction.create_tag("loaded").await.unwrap();
    transaction.checkpoint("feed", None, 1);
    transaction
}

#[tokio::test]
async fn a_change_that_lost_only_to_a_compaction_plans_again() {
    for way in WAYS {
        let (warehouse, table) = two_files(way).await;
        let transaction = change_rows(&table).await;
        warehouse.open().await.compact().await.unwrap();

        let commit = transaction.commit().await.unwrap();
        assert_eq!((commit.added_rows(), commit.deleted_rows()), (3, 3));
        assert_eq!(rows(table.scan().reference("loaded")).await, ["1, 1", "2, 0", "4, 2", "5, 1"]);
        assert_eq!(table.checkpoint("feed").unwrap().unwrap(), "1");
        let orphans = table.clean().older_than(Default::default()).dry_run().await.unwrap();
        assert_eq!(orphans.deleted.data_files + orphans.deleted.delete_files, 0);
    }
}

#[tokio::test]
async fn a_compaction_does_not_hide_a_real_conflict() {
    for way in WAYS {
        let (warehouse, table) = two_files(way).await;
        let transaction = change_rows(&table).await;
        let rival = warehouse.open().await;
        rival.compact().await.unwrap();
        rival.delete("id < 5").await.unwrap();
        let error = assert_fails(transaction.commit().await, ErrorKind::Conflict, &["delete"]);
        assert!(!growler::lost_to_compaction(&error));
        assert_eq!(ids(table.scan()).await, [0; 0]);
    }
}

/// Runs a compaction, and lets `write` commit each time that the compaction is about to store a
/// file whose name has `pattern`, unless the writer gives way. Returns how often it committed
/// first.
async fn compact_beside(
    warehouse: &Warehouse,
    pattern: &str,
    write: impl AsyncFn(&Table, i64),
) -> i64 {
    let table = warehouse.open().await;
    let writer = warehouse.open().await;
    let mut wins = 0;
    let writing = async {
        while wins < 40 {
            let gate = Gate::new();
            warehouse.store.inject(Verb::Put, pattern, Fault::WaitBefore(gate.clone()));
            gate.reached().await;
            let has_claim = warehouse.files().await.iter().any(|file| file == CLAIM);
            warehouse.store.take_requests();
            let mut change = Box::pin(write(&writer, wins));
            let waits = async {
                let mut looks = 0;
                while !has_claim || looks < 2 {
                    tokio::task::yield_now().await;
                    looks += warehouse
                        .store
                        .take_requests()
                        .iter()
                        .filter(|it| it.1.ends_with(CLAIM))
                        .count();
                }
            };
            let gave_way = tokio::select! { () = &mut change => false, () = waits => true };
            gate.open();
            if gave_way {
                return change.await;
            }
            wins += 1;
        }
    };
    let (compacted, ()) = tokio::join!(table.compact().into_future(), writing);
    assert!(compacted.unwrap().rewritten_files >= 2);
    assert!(!warehouse.files().await.iter().any(|file| file == CLAIM));
    wins
}

#[tokio::test]
async fn an_appender_that_never_pauses_gives_way() {
    let (warehouse, table) = two_files(COPY_ON_WRITE).await;
    let append = async |writer: &Table, n| _ = writer.append(numbered([10 + n])).await.unwrap();
    // Only the compaction's own manifest list is stored while no writer is under way.
    let wins = compact_beside(&warehouse, "snap-", append).await;
    assert!((3..12).contains(&wins), "{wins}");
    table.refresh().await.unwrap();
    assert_eq!(ids(table.scan()).await, Vec::from_iter((1..=4).chain(10..=10 + wins)));
}

#[tokio::test]
async fn an_upserter_that_never_pauses_gives_way_and_lands_too() {
    let (warehouse, table) = two_files(crate::changes::VECTORS).await;
    let upsert = async |writer: &Table, n: i64| {
        writer.upsert(["id"], batch("id, n", &[format!("{}, 1", 1 + 2 * n)])).await.unwrap();
    };
    assert_eq!(compact_beside(&warehouse, "-compacted", upsert).await, 1);
    table.refresh().await.unwrap();
    assert_eq!(rows(table.scan()).await, ["1, 1", "2, 0", "3, 1", "4, 0"]);
}

#[tokio::test]
async fn the_claim_of_a_killed_writer_runs_out() {
    let (warehouse, table) = two_files(COPY_ON_WRITE).await;
    let claim = serde_json::json!({"id": uuid::Uuid::nil(), "holds": "everyone", "wait-ms": 20});
    warehouse.write(CLAIM, claim.to_string()).await;
    table.delete("id < 3").await.unwrap();
    assert_eq!(data_files(&table).await.len(), 1);
    assert!(!warehouse.files().await.iter().any(|file| file == CLAIM));

    warehouse.write(CLAIM, claim.to_string()).await;
    warehouse.store.inject(Verb::Delete, CLAIM, Fault::FailBefore);
    table.delete("id < 5").await.unwrap();
    assert_eq!(warehouse.read(CLAIM).await, "");
}
