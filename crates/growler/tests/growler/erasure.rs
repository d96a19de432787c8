//! Erasing rows for good. Nothing is compressed here, so that a search of the bytes finds any trace.

use growler::{Alter, ErrorKind, FormatVersion, Table};

use crate::changes::{COPY_ON_WRITE, VECTORS, WAYS, Way};
use crate::support::{Fault, Gate, Verb, Warehouse, assert_fails, batch, ids};

const SECRET: &str = "zz-secret";
const FILTER: &str = "name = 'zz-secret'";

async fn create((version, mode): Way, spec: &str) -> (Warehouse, Table) {
    let warehouse = Warehouse::new();
    let create =
        warehouse.create("id long, name string").partition_by(spec).format_version(version);
    let create = create
        .property("write.delete.mode", mode)
        .property("write.parquet.compression-codec", "uncompressed")
        .property("write.manifest.compression-codec", "uncompressed");
    (warehouse, create.await.unwrap())
}

/// Rows with these ids. Those whose id ends in 0 have the secret.
fn people(ids: impl IntoIterator<Item = i64>) -> growler::arrow::array::RecordBatch {
    let row = |id| format!("{id}, {}", if id % 10 == 0 { SECRET } else { "other" });
    batch("id, name", &Vec::from_iter(ids.into_iter().map(row)))
}

async fn holders(warehouse: &Warehouse) -> Vec<String> {
    let mut found = Vec::new();
    for file in warehouse.files().await {
        if file.contains(SECRET)
            || String::from_utf8_lossy(&warehouse.read(&file).await).contains(SECRET)
        {
            found.push(file);
        }
    }
    found
}

/// Gives the secret a place in every kind of file, on main, a branch and a tag.
async fn with_history(way: Way, spec: &str) -> (Warehouse, Table) {
    let (warehouse, table) = create(way, spec).await;
    table.append(people([1, 2])).await.unwrap();
    table.create_tag("clean", None).await.unwrap();
    table.append(people([10, 11, 12])).await.unwrap();
    table.create_tag("old", None).await.unwrap();
    table.create_branch("side", None).await.unwrap();
    table.append(people([20, 21])).branch("side").await.unwrap();
    table.delete(FILTER).branch("side").await.unwrap();
    table.append(people([30, 31, 32])).await.unwrap();
    table.delete("id IN (30, 11)").await.unwrap();
    table.append(people([40])).await.unwrap();
    table.delete("id = 40").await.unwrap();
    (warehouse, table)
}

async fn assert_erased(warehouse: &Warehouse, context: &str) {
    assert_eq!(holders(warehouse).await, [""; 0], "{context}");
    let table = warehouse.open().await;
    for (name, expected) in [
        ("main", &[1, 2, 12, 31, 32][..]),
        ("clean", &[1, 2]),
        ("old", &[1, 2, 11, 12]),
        ("side", &[1, 2, 11, 12, 21]),
    ] {
        assert_eq!(ids(table.scan().reference(name)).await, expected, "{name} of {context}");
    }
    for snapshot in table.metadata().snapshots() {
        ids(table.scan().snapshot(snapshot.snapshot_id)).await;
    }
}

#[tokio::test]
async fn no_file_keeps_a_trace_and_every_ref_keeps_its_other_rows() {
    for way in WAYS {
        for spec in ["", "name", "bucket(2, id)"] {
            let (warehouse, table) = with_history(way, spec).await;
            table.index().await.unwrap();
            let files = warehouse.files().await;
            let preview = table.erase(FILTER).dry_run().await.unwrap();
            assert_eq!(warehouse.files().await, files);
            assert!(holders(&warehouse).await.len() > 5);

            let erased = table.erase(FILTER).await.unwrap();
            assert_eq!((erased.rows, &erased.lost_snapshots), (1, &preview.lost_snapshots));
            assert_erased(&warehouse, &format!("{way:?} by `{spec}`")).await;
            let before = table.metadata();
            assert!(table.erase(FILTER).await.unwrap().lost_snapshots.is_empty());
            assert_eq!(table.metadata(), before);
        }
    }
}

#[tokio::test]
async fn a_run_that_is_stopped_at_any_write_can_be_run_again() {
    for verb in [Verb::Put, Verb::Delete] {
        for passed in (0..).map(|step| step * 3) {
            let (warehouse, table) = with_history(VECTORS, "").await;
            let gates = Vec::from_iter((0..=passed).map(|_| Gate::new()));
            for gate in &gates {
                warehouse.store.inject(verb, "", Fault::WaitBefore(gate.clone()));
            }
            gates[..passed].iter().for_each(|gate| gate.open());
            let has_finished = tokio::select! {
                outcome = table.erase(FILTER).into_future() => outcome.map(|_| true).unwrap(),
                () = gates[passed].reached() => false,
            };
            gates[passed].open();
            if has_finished {
                assert!(passed > 6);
                break;
            }
            growler::finish_background_work().await;
            warehouse.open().await.erase(FILTER).await.unwrap();
            assert_erased(&warehouse, &format!("stopped at {verb:?} {passed}")).await;
        }
    }
}

#[tokio::test]
async fn rows_that_a_writer_commits_meanwhile_are_kept_or_erased() {
    let (warehouse, table) = create(COPY_ON_WRITE, "").await;
    table.append(people([10, 11])).await.unwrap();
    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, ".parquet", Fault::WaitBefore(gate.clone()));
    let rival = async {
        gate.reached().await;
        warehouse.open().await.append(people([20, 21])).await.unwrap();
        gate.open();
    };
    tokio::join!(table.erase(FILTER).into_future(), rival).0.unwrap();
    assert_eq!(ids(table.scan()).await, [11, 21]);
    assert_eq!(holders(&warehouse).await, [""; 0]);
}

#[tokio::test]
async fn an_uncommitted_file_with_the_rows_is_named_and_left() {
    let (warehouse, table) = create((FormatVersion::V2, "merge-on-read"), "").await;
    table.append(people([10, 11])).await.unwrap();
    let mut pending = table.transaction();
    pending.append(people([20, 21])).await.unwrap();
    let error = assert_fails(table.erase(FILTER).await, ErrorKind::PreconditionFailed, &["writer"]);
    let left = holders(&warehouse).await;
    assert!(left.len() == 1 && error.to_string().contains(&left[0]), "{left:?} {error}");

    pending.commit().await.unwrap();
    table.erase(FILTER).await.unwrap();
    assert_eq!((ids(table.scan()).await, holders(&warehouse).await), (vec![11, 21], vec![]));
}

#[tokio::test]
async fn checkpoints_outlast_an_erasure() {
    let (_, table) = create(COPY_ON_WRITE, "").await;
    table.append(people([10, 11])).checkpoint("queue", None, 7).await.unwrap();
    table.erase(FILTER).await.unwrap();
    assert_eq!(table.checkpoint("queue").unwrap().as_deref(), Some("7"));
}

#[tokio::test]
async fn a_filter_that_a_branch_has_recorded_is_a_trace() {
    let (warehouse, table) = create(COPY_ON_WRITE, "").await;
    table.append(people([10, 11])).await.unwrap();
    table.compact().all().await.unwrap();
    table.delete("true").await.unwrap();
    table.append(batch("id, name", &["1, ann", "2, bob"])).await.unwrap();
    table.append(people([3])).await.unwrap();
    table.create_branch("side", None).await.unwrap();
    table.delete("name IN ('zz-secret', 'ann')").branch("side").await.unwrap();
    table.erase(FILTER).await.unwrap();
    assert_eq!(holders(&warehouse).await, [""; 0]);
    assert_eq!(ids(table.scan().reference("side")).await, [2, 3]);
}

#[tokio::test]
async fn a_half_written_manifest_is_named_and_a_dropped_namesake_noted() {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(&folder, "id long, name string").await.unwrap();
    table.append(people([10, 11])).await.unwrap();
    table.alter(Alter::new().drop_column("name")).await.unwrap();
    table.alter(Alter::new().add_column("name string")).await.unwrap();
    assert!(table.erase(FILTER).dry_run().await.unwrap().notes[0].contains("dropped column"));
    std::fs::write(folder.path().join("metadata/a-m0.avro#1"), "Obj").unwrap();
    let left = table.erase("id = 10").dry_run().await.unwrap().undeletable;
    assert!(left.len() == 1 && left[0].contains("a-m0.avro#1"), "{left:?}");
}
