//! Commits: races, failures of storage, and what each one costs.

use futures::future::join_all;
use growler::{ErrorKind, FormatVersion};
use growler_format::manifest::Status;
use serde_json::json;

use crate::support::Verb::{Get, Head, List, Put};
use crate::support::{Fault, Gate, Warehouse, assert_fails, batch, ids, manifests, numbered, rows};

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_appends_from_separate_handles_all_land() {
    let warehouse = Warehouse::new();
    warehouse.create("id long").property("commit.retry.min-wait-ms", 1).await.unwrap();
    let writers = (0..6).map(|writer| {
        let warehouse = warehouse.clone();
        tokio::spawn(async move {
            let table = warehouse.open().await;
            for turn in 0..4 {
                table.append(numbered([writer * 4 + turn])).await.unwrap();
            }
        })
    });
    join_all(writers).await.into_iter().for_each(Result::unwrap);

    let table = warehouse.open().await;
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..24));
    let sequence = Vec::from_iter(table.metadata().snapshots().iter().map(|it| it.sequence_number));
    assert_eq!(sequence, Vec::from_iter(1..=24));
    assert_eq!(warehouse.hint().await, 25);
    // A data file, a manifest and a list each; the current version, the ten before and the hint.
    assert_eq!(warehouse.files().await.len(), 24 * 3 + 12);
}

#[tokio::test]
async fn the_loser_of_a_race_builds_a_new_list_on_the_winner() {
    let (warehouse, gate) = (Warehouse::new(), Gate::new());
    let (slow, fast) = (warehouse.create("id long").await.unwrap(), warehouse.open().await);
    warehouse.store.inject(Put, "v2.metadata.json", Fault::WaitBefore(gate.clone()));
    let losing = tokio::spawn(slow.append(numbered([1])).into_future());
    gate.reached().await;
    let winner = fast.append(numbered([2])).await.unwrap();
    gate.open();
    let loser = losing.await.unwrap().unwrap();

    assert_eq!((winner.attempts(), loser.attempts()), (1, 2));
    let (first, second) = (winner.snapshot().unwrap(), loser.snapshot().unwrap());
    assert_eq!((first.sequence_number, second.sequence_number), (1, 2));
    assert_eq!(second.parent_snapshot_id, Some(first.snapshot_id));
    assert_eq!(ids(slow.scan()).await, [1, 2]);
    let requests = warehouse.store.take_requests();
    let written = |part: &str| {
        let puts = requests.iter().filter(|(verb, path)| *verb == Put && path.contains(part));
        puts.collect::<std::collections::HashSet<_>>().len()
    };
    assert_eq!((written("/snap-"), written("-m0.avro")), (3, 2));
    let mut numbers = Vec::new();
    for manifest in manifests(&slow).await {
        numbers.push(warehouse.entries(&slow, &manifest).await[0].sequence_number);
    }
    assert_eq!(numbers, [Some(2), Some(1)]);
}

#[tokio::test]
async fn a_writer_out_of_retries_reports_a_conflict_and_leaves_nothing() {
    let warehouse = Warehouse::new();
    let stale = warehouse.create("id long").property("commit.retry.num-retries", 0).await.unwrap();
    warehouse.open().await.append(numbered([1])).await.unwrap();
    let before = warehouse.files().await;
    assert_fails(stale.append(numbered([2])).await, ErrorKind::Conflict, &["commit.retry"]);
    assert_eq!(warehouse.files().await, before);
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_lands_once() {
    for fault in [Fault::FailAfter, Fault::AlreadyExistsAfter] {
        let warehouse = Warehouse::new();
        let table = warehouse.create("id long").await.unwrap();
        warehouse.store.inject(Put, "v2.metadata.json", fault);
        assert_eq!(table.append(numbered([1])).await.unwrap().attempts(), 1);
        assert_eq!(ids(warehouse.open().await.scan()).await, [1]);
        assert_eq!(warehouse.hint().await, 2);
    }
}

#[tokio::test]
async fn a_commit_that_cannot_be_read_back_is_unknown_and_deletes_nothing() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    warehouse.store.inject(Put, "v2.metadata.json", Fault::FailAfter);
    warehouse.store.inject(Get, "v2.metadata.json", Fault::FailBefore);
    assert_fails(table.append(numbered([1])).await, ErrorKind::CommitUnknown, &["may or may not"]);
    assert_eq!(ids(warehouse.open().await.scan()).await, [1]);
}

#[tokio::test]
async fn a_commit_cancelled_after_it_landed_keeps_its_files() {
    let (warehouse, gate) = (Warehouse::new(), Gate::new());
    let table = warehouse.create("id long").await.unwrap();
    warehouse.store.inject(Put, "v2.metadata.json", Fault::WaitAfter(gate.clone()));
    let appending = tokio::spawn(table.append(numbered([1])).into_future());
    gate.reached().await;
    appending.abort();
    assert!(appending.await.unwrap_err().is_cancelled());
    table.append(numbered([2])).await.unwrap();
    assert_eq!(ids(table.scan()).await, [1, 2]);
}

#[tokio::test]
async fn a_failed_write_commits_nothing_and_leaves_no_file() {
    for file in ["id=3/", "-m0.avro", "/snap-"] {
        for fault in [Fault::FailBefore, Fault::FailAfter] {
            let warehouse = Warehouse::new();
            let table = warehouse.create("id long").partition_by("id").await.unwrap();
            table.append(numbered([9])).await.unwrap();
            let before = warehouse.files().await;
            warehouse.store.inject(Put, file, fault);
            assert_fails(table.append(numbered(0..6)).await, ErrorKind::Io, &[file, "injected"]);
            assert_eq!(warehouse.files().await, before);
            assert_eq!(ids(table.scan()).await, [9]);
        }
    }
}

#[tokio::test]
async fn loading_planning_and_appending_make_no_needless_request() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").partition_by("id").await.unwrap();
    for id in 0..3 {
        table.append(numbered([id])).await.unwrap();
    }
    let store = &warehouse.store;
    store.take_requests();

    // The hint and its version; beside that, a look for the next version under each of its three
    // names, and for the one after, which would show a gap. One short listing looks for a catalog's
    // files, and one for a later version beyond those that were deleted.
    let table = warehouse.open().await;
    assert_eq!(store.take_counts(), [(Get, 2), (Head, 3 + 1), (List, 2)]);
    table.refresh().await.unwrap();
    assert_eq!(store.take_counts(), [(Get, 1), (Head, 4), (List, 1)]);

    table.scan().plan().await.unwrap();
    assert_eq!(store.take_counts(), [(Get, 1 + 3)]);
    let plan = table.scan().filter("id = 1").plan().await.unwrap();
    assert_eq!(store.take_counts(), [(Get, 1 + 1)]);
    growler::TryStreamExt::try_collect::<Vec<_>>(plan.read()).await.unwrap();
    assert_eq!(store.take_counts(), [(Get, 1)]);

    // It puts data, manifest, list, version and hint. Before and after, it looks for the next
    // version and for the one it builds on. It lists the versions, to see that its own is the last,
    // and once for each handle it looks for a catalog's files.
    table.append(numbered([3])).await.unwrap();
    assert_eq!(store.take_counts(), [(Get, 1), (Head, 9), (Put, 5), (List, 2)]);
    table.append(numbered([4])).await.unwrap();
    assert_eq!(store.take_counts(), [(Get, 1), (Head, 9), (Put, 5), (List, 1)]);
}

#[tokio::test]
async fn an_append_of_no_rows_makes_no_snapshot() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    assert!(table.append(numbered([])).await.unwrap().snapshot().is_none());
    assert!(table.writer().commit().await.unwrap().snapshot().is_none());
    assert_eq!(warehouse.hint().await, 1);
}

#[tokio::test]
async fn summaries_count_what_was_added_and_omit_a_total_that_the_parent_lacks() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    table.append(numbered(0..3)).await.unwrap();
    let commit = table.append(numbered([3])).await.unwrap();
    let counts = ["added-records", "total-records", "added-data-files", "total-data-files"];
    assert_eq!(counts.map(|key| commit.snapshot().unwrap().count(key)), [1, 4, 1, 2].map(Some));
    let listed = Vec::from_iter(manifests(&table).await.iter().map(|it| it.rows.added));
    assert_eq!(listed, [Some(1), Some(3)]);

    let forget = |json: &mut serde_json::Value| {
        json["snapshots"][1]["summary"].as_object_mut().unwrap().remove("total-records");
    };
    warehouse.edit_metadata(forget).await;
    let commit = table.append(numbered([4])).await.unwrap();
    let found = counts.map(|key| commit.snapshot().unwrap().count(key));
    assert_eq!(found, [Some(1), None, Some(1), Some(3)]);
}

#[tokio::test]
async fn a_v1_table_takes_appends_and_stays_v1() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long, part string").partition_by("part");
    let table = creating.format_version(FormatVersion::V1).await.unwrap();
    table.append(batch("id, part", &["1, a", "2, null"])).await.unwrap();
    table.append(batch("id, part", &["3, a"])).await.unwrap();

    let metadata = warehouse.metadata().await;
    assert_eq!(metadata["format-version"], 1);
    assert_eq!(metadata["partition-spec"][0]["field-id"], 1000);
    assert!(manifests(&table).await.iter().all(|manifest| manifest.sequence_number == 0));
    assert_eq!(ids(warehouse.open().await.scan().filter("part = 'a'")).await, [1, 3]);
}

#[tokio::test]
async fn v3_appends_number_their_rows_and_a_merge_keeps_the_numbers() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long").property("commit.manifest.min-count-to-merge", 3);
    let table = creating.format_version(FormatVersion::V3).await.unwrap();
    table.append(numbered([0, 1, 2])).await.unwrap();
    table.append(numbered([3, 4])).await.unwrap();
    let metadata = warehouse.metadata().await;
    let firsts = [0, 1].map(|index| &metadata["snapshots"][index]["first-row-id"]);
    assert_eq!((firsts, &metadata["next-row-id"]), ([&json!(0), &json!(3)], &json!(5)));

    table.append(numbered([5])).await.unwrap();
    assert_eq!(manifests(&table).await.len(), 2);
    let lineage = table.scan().select(["id", "_row_id", "_last_updated_sequence_number"]);
    let expected = ["0, 0, 1", "1, 1, 1", "2, 2, 1", "3, 3, 2", "4, 4, 2", "5, 5, 3"];
    assert_eq!(rows(lineage).await, expected);
}

#[tokio::test]
async fn a_merged_entry_keeps_its_sequence_number_and_snapshot() {
    let warehouse = Warehouse::new();
    let creating = warehouse.create("id long").partition_by("id");
    let table = creating.property("commit.manifest.min-count-to-merge", 5).await.unwrap();
    let mut expected = Vec::new();
    for id in 1..=5 {
        let commit = table.append(numbered([id])).await.unwrap();
        let status = if id == 5 { Status::Added } else { Status::Existing };
        expected.push((Some(id), Some(id), commit.snapshot().map(|it| it.snapshot_id), status));
    }
    let mut found = Vec::new();
    for manifest in manifests(&table).await {
        let entries = warehouse.entries(&table, &manifest).await;
        let oldest = entries.iter().map(|entry| entry.sequence_number).min().unwrap();
        assert_eq!((manifest.sequence_number, Some(manifest.min_sequence_number)), (5, oldest));
        assert_eq!(manifest.files.total(), Some(entries.len() as i64));
        let entries = entries.into_iter();
        found
            .extend(entries.map(|it| {
                (it.sequence_number, it.file_sequence_number, it.snapshot_id, it.status)
            }));
    }
    found.sort_by_key(|entry| entry.0);
    assert_eq!(found, expected);
}
