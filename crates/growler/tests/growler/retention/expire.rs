use std::time::Duration;

use growler::{Alter, ErrorKind, FormatVersion};
use serde_json::json;

use super::{NOW, current_file, files_with, overwritten, snapshot_ids};
use crate::support::{
    Fault, Gate, LOCATION, Verb, Warehouse, assert_fails, ids, manifests, numbered,
};

const DAY_MS: i64 = 86_400_000;

/// Makes the snapshots, oldest first, this many days old.
async fn backdate(warehouse: &Warehouse, days: &[i64]) {
    let edit = |metadata: &mut serde_json::Value| {
        for (snapshot, days) in metadata["snapshots"].as_array_mut().unwrap().iter_mut().zip(days) {
            snapshot["timestamp-ms"] =
                json!(snapshot["timestamp-ms"].as_i64().unwrap() - days * DAY_MS);
        }
    };
    warehouse.edit_metadata(edit).await;
}

#[tokio::test]
async fn a_dry_run_names_exactly_what_the_run_deletes() {
    let (warehouse, table) = overwritten(3).await;
    let before = warehouse.files().await;
    let all = snapshot_ids(&table);
    let mut rehearsed = table.expire().older_than(NOW).dry_run().await.unwrap();
    assert_eq!(warehouse.files().await, before);
    let mut bytes = 0;
    for location in &rehearsed.deleted.locations {
        bytes += warehouse.read(location).await.len() as u64;
    }

    let expired = table.expire().older_than(NOW).await.unwrap();
    let after = warehouse.files().await;
    let gone = before.iter().filter(|it| !after.contains(it)).map(|it| format!("{LOCATION}/{it}"));
    rehearsed.deleted.locations.sort();
    assert_eq!(rehearsed.deleted.locations, Vec::from_iter(gone));
    assert_eq!((expired.snapshots_before, expired.snapshots_after), (3, 1));
    assert_eq!((&*expired.snapshot_ids, expired.deleted.data_files), (&all[..2], 2));
    assert_eq!(expired.deleted.bytes, bytes);
    assert_eq!(files_with(&warehouse, ".avro").await.len(), manifests(&table).await.len() + 1);
    assert_eq!(ids(warehouse.open().await.scan()).await, [3]);

    table.expire().older_than(NOW).await.unwrap();
    assert_eq!(warehouse.files().await, after);
}

#[tokio::test]
async fn options_stand_in_for_properties_and_a_branch_has_the_last_word() {
    let (warehouse, table) = overwritten(5).await;
    backdate(&warehouse, &[9, 6, 4, 2, 0]).await;
    let count = async |expire: growler::Expire| expire.dry_run().await.unwrap().snapshots_after;
    assert_eq!(count(table.expire()).await, 3);
    assert_eq!(count(table.expire().keep(4)).await, 4);
    assert_eq!(count(table.expire().older_than(Duration::from_secs(7 * 86_400))).await, 4);
    let third = table.metadata().snapshots()[2].timestamp_ms;
    assert_eq!(count(table.expire().before(third)).await, 3);
    assert_eq!(count(table.expire().before(third + 1)).await, 2);

    let set = async |key: &str, value: i64| {
        table.alter(Alter::new().set_property(format!("history.expire.{key}"), value)).await
    };
    set("max-snapshot-age-ms", DAY_MS).await.unwrap();
    assert_eq!(count(table.expire()).await, 1);
    set("min-snapshots-to-keep", 2).await.unwrap();
    assert_eq!((count(table.expire()).await, count(table.expire().keep(1)).await), (2, 1));
    assert_fails(set("min-snapshots-to-keep", 0).await, ErrorKind::InvalidInput, &["to-keep"]);

    warehouse.edit_metadata(|it| it["refs"]["main"]["min-snapshots-to-keep"] = json!(3)).await;
    assert_eq!(count(table.expire().keep(1)).await, 3);
    warehouse
        .edit_metadata(|it| it["refs"]["main"]["max-snapshot-age-ms"] = json!(7 * DAY_MS))
        .await;
    assert_eq!(count(table.expire().older_than(NOW)).await, 4);
}

#[tokio::test]
async fn a_tag_keeps_its_files_also_when_another_ref_ages_out() {
    let (warehouse, table) = overwritten(1).await;
    table.create_tag("first", None).await.unwrap();
    table.overwrite("true", numbered([2])).await.unwrap();
    table.create_tag("brief", None).await.unwrap();
    table.append(numbered([3])).await.unwrap();
    backdate(&warehouse, &[9, 8, 7]).await;
    warehouse.edit_metadata(|it| it["refs"]["brief"]["max-ref-age-ms"] = json!(DAY_MS)).await;

    let all = snapshot_ids(&table);
    let expired = table.expire().await.unwrap();
    assert_eq!((expired.refs, expired.snapshot_ids), (vec!["brief".to_owned()], vec![all[1]]));
    assert_eq!(ids(table.scan().reference("first")).await, [1]);
    assert_eq!(ids(table.scan()).await, [2, 3]);
    // The first snapshot was not current for all of the time before the third.
    assert_eq!(
        Vec::from_iter(table.metadata().history().iter().map(|it| it.snapshot_id)),
        [all[2]]
    );
}

#[tokio::test]
async fn a_rolled_back_snapshot_stays_while_it_is_young() {
    let (warehouse, table) = overwritten(2).await;
    table.rollback_to(snapshot_ids(&table)[0]).await.unwrap();
    assert_eq!(table.expire().await.unwrap().snapshots_after, 2);
    assert_eq!(table.expire().older_than(NOW).await.unwrap().deleted.data_files, 1);
    assert_eq!(ids(warehouse.open().await.scan()).await, [1]);
}

#[tokio::test]
async fn a_puffin_file_stays_while_one_of_its_vectors_is_live() {
    let warehouse = Warehouse::new();
    let create = warehouse.create("id long").format_version(FormatVersion::V3);
    let table = create.property("write.delete.mode", "merge-on-read").await.unwrap();
    table.append(numbered([1, 2, 3])).await.unwrap();
    table.append(numbered([4, 5, 6])).await.unwrap();
    table.delete("id in (1, 4)").await.unwrap();
    table.delete("id = 2").await.unwrap();
    assert_eq!(table.expire().older_than(NOW).await.unwrap().deleted.delete_files, 0);
    assert_eq!(ids(table.scan()).await, [3, 5, 6]);
    table.delete("id = 5").await.unwrap();
    assert_eq!(table.expire().older_than(NOW).await.unwrap().deleted.delete_files, 1);
    assert_eq!(ids(table.scan()).await, [3, 6]);
}

#[tokio::test]
async fn statistics_go_with_their_snapshot() {
    let (warehouse, table) = overwritten(2).await;
    for key in ["statistics", "partition-statistics"] {
        let mut files = Vec::new();
        for id in snapshot_ids(&table) {
            let path = format!("{LOCATION}/metadata/{key}-{id}.stats");
            warehouse.write(&path, "x").await;
            files
                .push(json!({"snapshot-id": id, "statistics-path": path, "file-size-in-bytes": 1}));
        }
        warehouse.edit_metadata(|it| it[key] = json!(files)).await;
    }
    table.expire().older_than(NOW).await.unwrap();
    let id = snapshot_ids(&table)[0];
    let kept =
        ["partition-statistics", "statistics"].map(|key| format!("metadata/{key}-{id}.stats"));
    assert_eq!(files_with(&warehouse, ".stats").await, kept);
    assert_eq!(table.metadata().statistics_files().unwrap().len(), 2);
}

#[tokio::test]
async fn damage_stops_the_run_in_a_kept_snapshot_and_narrows_it_in_an_expired_one() {
    let (warehouse, table) = overwritten(1).await;
    let first_file = current_file(&table).await;
    let first = manifests(&table).await.remove(0).path;
    table.overwrite("true", numbered([2])).await.unwrap();
    let last = manifests(&table).await.remove(0).path;
    let intact = warehouse.read(&last).await;
    let before = warehouse.files().await;
    warehouse.write(&last, "damaged").await;
    assert_fails(table.expire().older_than(NOW).await, ErrorKind::Corrupt, &[&last]);
    assert_eq!(warehouse.files().await, before);

    warehouse.write(&last, intact).await;
    warehouse.write(&first, "damaged").await;
    let expired = table.expire().older_than(NOW).await.unwrap();
    assert_eq!((expired.snapshots_after, expired.deleted.data_files), (1, 0));
    assert!(expired.notes[0].contains(&first), "{:?}", expired.notes);
    assert!(!warehouse.read(&first_file).await.is_empty());
}

#[tokio::test]
async fn files_that_may_be_anothers_are_left() {
    let (warehouse, table) = overwritten(1).await;
    let file = table.scan().plan().await.unwrap().tasks()[0].file().clone();
    warehouse.write("data/inner/metadata/v1.metadata.json", "{}").await;
    warehouse.write("data/inner/data/a.parquet", "x").await;
    let places =
        [format!("{LOCATION}/data/inner/data/a.parquet"), format!("{LOCATION}2/b.parquet")];
    let borrowed = places.map(|path| {
        let mut file = file.clone();
        file.path = path;
        file
    });
    let table = warehouse.commit(borrowed).await;
    table.delete("true").await.unwrap();

    table.alter(Alter::new().set_property("gc.enabled", false)).await.unwrap();
    assert_fails(table.expire().older_than(NOW).await, ErrorKind::ReadOnly, &["gc.enabled"]);
    assert_fails(table.clean().older_than(NOW).await, ErrorKind::ReadOnly, &["gc.enabled"]);
    table.alter(Alter::new().unset_property("gc.enabled")).await.unwrap();

    let expired = table.expire().older_than(NOW).await.unwrap();
    let notes = [
        format!(
            "left 1 file in the folder of another table, {LOCATION}/data/inner: {LOCATION}/data/inner/data/a.parquet"
        ),
        format!("left 1 file outside the table's folder: {LOCATION}2/b.parquet"),
    ];
    assert_eq!((expired.deleted.data_files, expired.notes), (1, notes.into()));
    assert_eq!(files_with(&warehouse, ".parquet").await, ["data/inner/data/a.parquet"]);
}

#[tokio::test]
async fn nothing_is_deleted_unless_the_commit_is_known_to_have_landed() {
    let (warehouse, table) = overwritten(2).await;
    let before = warehouse.files().await;
    warehouse.store.inject(Verb::Put, "metadata.json", Fault::FailBefore);
    assert_fails(table.expire().older_than(NOW).await, ErrorKind::CommitUnknown, &[]);
    assert_eq!(warehouse.files().await, before);

    warehouse.store.inject(Verb::Delete, ".parquet", Fault::FailBefore);
    let expired = table.expire().older_than(NOW).await.unwrap();
    assert_eq!((expired.snapshots_after, expired.deleted.data_files), (1, 0));
    assert!(expired.notes[0].contains("could not be deleted"), "{:?}", expired.notes);
}

#[tokio::test]
async fn what_another_writer_rolls_back_to_or_builds_on_meanwhile_is_kept() {
    for builds_on_it in [false, true] {
        let (warehouse, table) = overwritten(3).await;
        let gate = Gate::new();
        let other = warehouse.open().await;
        let all = snapshot_ids(&table);
        warehouse.store.inject(Verb::Put, "metadata.json", Fault::WaitBefore(gate.clone()));
        let rival = async {
            gate.reached().await;
            other.rollback_to(all[0]).await.unwrap();
            if builds_on_it {
                other.append(numbered([4])).await.unwrap();
            }
            gate.open();
        };
        let (expired, ()) = tokio::join!(table.expire().older_than(NOW).into_future(), rival);
        let (gone, rows) =
            if builds_on_it { (&all[..2], &[1, 4][..]) } else { (&all[1..2], &[1][..]) };
        assert_eq!(expired.unwrap().snapshot_ids, gone);
        assert_eq!(ids(warehouse.open().await.scan()).await, rows);
        assert_eq!(ids(table.scan().snapshot(all[2])).await, [3]);
    }
}

#[tokio::test]
async fn a_writer_whose_version_has_expired_still_commits_and_keeps_its_checkpoint() {
    let (warehouse, table) = overwritten(0).await;
    table.append(numbered([1])).checkpoint("offset", None, 1).await.unwrap();
    let mut writer = table.writer();
    writer.write(numbered([3])).await.unwrap();
    let other = warehouse.open().await;
    other.append(numbered([2])).await.unwrap();
    other.expire().older_than(NOW).await.unwrap();
    writer.commit().await.unwrap();
    assert_eq!(ids(table.scan()).await, [1, 2, 3]);

    // Another engine's snapshot carries no checkpoints.
    let foreign = warehouse.commit([]).await;
    assert_eq!(foreign.expire().older_than(NOW).await.unwrap().snapshots_after, 1);
    assert_eq!(warehouse.open().await.checkpoint("offset").unwrap().as_deref(), Some("1"));
}

#[tokio::test]
async fn a_small_budget_takes_more_passes_to_the_same_result() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").partition_by("id").await.unwrap();
    table.append(numbered(0..300)).await.unwrap();
    table.delete("id >= 50").await.unwrap();
    let mut reads = Vec::new();
    for memory in [1 << 30, 0] {
        warehouse.store.take_requests();
        let expired = table.expire().older_than(NOW).memory(memory).dry_run().await.unwrap();
        assert_eq!(expired.deleted.data_files, 250);
        reads.push(warehouse.store.take_requests().len());
    }
    assert!(reads[0] < reads[1], "{reads:?}");
    table.expire().older_than(NOW).memory(0).await.unwrap();
    assert_eq!(files_with(&warehouse, ".parquet").await.len(), 50);

    for number in 0..300 {
        warehouse.write(&format!("data/orphan-{number}.parquet"), "x").await;
    }
    assert_eq!(table.clean().older_than(NOW).memory(0).await.unwrap().deleted.files(), 300);
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..50));
}

#[tokio::test]
async fn nothing_is_deleted_once_a_rival_has_turned_deletion_off() {
    let (warehouse, table) = overwritten(2).await;
    let gate = Gate::new();
    warehouse.store.inject(Verb::Put, "metadata.json", Fault::WaitAfter(gate.clone()));
    let rival = async {
        gate.reached().await;
        let off = Alter::new().set_property("gc.enabled", false);
        warehouse.open().await.alter(off).await.unwrap();
        gate.open();
    };
    let (expired, ()) = tokio::join!(table.expire().older_than(NOW).into_future(), rival);
    let expired = expired.unwrap();
    assert_eq!((expired.snapshots_after, expired.deleted.files()), (1, 0));
    assert!(expired.notes[0].contains("gc.enabled"), "{:?}", expired.notes);
}

#[tokio::test]
async fn gc_that_adoption_disabled_stops_only_other_engines() {
    let (warehouse, table) = overwritten(2).await;
    warehouse.write("data/orphan", "x").await;
    let disable = |json: &mut serde_json::Value| {
        json["properties"]["gc.enabled"] = "false".into();
        json["properties"]["growler.gc-disabled-by"] = "adopt".into();
    };
    warehouse.edit_metadata(disable).await;
    assert_eq!(table.expire().older_than(NOW).await.unwrap().deleted.data_files, 1);
    assert_eq!(table.clean().older_than(NOW).await.unwrap().deleted.data_files, 1);

    let unmark = |json: &mut serde_json::Value| {
        json["properties"].as_object_mut().unwrap().remove("growler.gc-disabled-by");
    };
    warehouse.edit_metadata(unmark).await;
    assert_fails(table.expire().older_than(NOW).await, ErrorKind::ReadOnly, &["gc.enabled"]);
    assert_fails(table.clean().older_than(NOW).await, ErrorKind::ReadOnly, &["gc.enabled"]);
}
