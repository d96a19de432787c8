//! A table behaves the same wherever it lives.

use std::time::Duration;

use futures::future::join_all;
use growler::{Alter, ErrorKind, FormatVersion, Table, TryStreamExt};

use super::{Site, suite};
use crate::support::{assert_fails, batch, ids, numbered, rows};

suite!(everywhere:
    [folder, memory, own, server, sqlite],
    [s3_folder, gcs_folder, azure_folder, postgres, rest, signing_rest, glue, hive, hive_without_locks,
        glue_rest, s3_tables, nessie],
    [
        a_table_is_created_once_and_as_asked,
        a_handle_shows_its_version_until_it_is_refreshed,
        a_lost_race_is_retried,
        racing_appends_all_land,
        rows_change_in_every_format_version,
        columns_and_layout_evolve,
        a_stale_change_of_layout_conflicts,
        a_stale_delete_misses_no_row,
        a_checkpoint_moves_once,
        compaction_brings_no_deleted_row_back,
    ]
);

suite!(staging:
    [folder, memory, own, server, sqlite],
    [s3_folder, gcs_folder, azure_folder, postgres, rest, signing_rest, glue, hive, hive_without_locks,
        nessie],
    [a_staged_table_appears_with_its_first_commit]
);

// Nessie shows only a table's latest snapshot, and has branches of its own.
suite!(history:
    [folder, memory, own, server, sqlite],
    [s3_folder, gcs_folder, azure_folder, postgres, rest, signing_rest, glue, hive, hive_without_locks,
        glue_rest, s3_tables],
    [branches_take_sequence_numbers_in_turn]
);

suite!(no_history: [], [nessie], [a_change_of_refs_is_refused]);

// Nessie and S3 Tables delete their own files.
suite!(deleting:
    [folder, memory, own, server, sqlite],
    [s3_folder, gcs_folder, azure_folder, postgres, rest, signing_rest, glue, hive, hive_without_locks,
        glue_rest],
    [expiry_and_cleaning_keep_what_is_reachable]
);

async fn a_table_is_created_once_and_as_asked(site: Site) {
    assert_fails(site.try_open("t").await, ErrorKind::NotFound, &[]);
    let create =
        site.create("t", "at struct<x int, y list<int>>, id long not null, ts timestamptz");
    let create =
        create.partition_by("day(ts), bucket(4, id)").sort_by("id desc").property("k", "v");
    create.clone().await.unwrap();
    assert_fails(create.await, ErrorKind::AlreadyExists, &[]);

    // A table that exists opens whatever the schema for a new one says.
    let table = Table::open_or_create(site.name("t"), "other no_such_type").options(site.options());
    let metadata = table.await.unwrap().metadata();
    assert_eq!(metadata.spec().describe(metadata.schema()), "day(ts), bucket(4, id)");
    let id = metadata.schema().column("id").unwrap().field.id;
    assert_eq!(metadata.sort_order().fields[0].source_id, Some(id));
    assert_eq!(metadata.properties()["k"], "v");
    assert!(!metadata.properties().contains_key("format-version"));
}

async fn a_staged_table_appears_with_its_first_commit(site: Site) {
    let stage =
        || site.create("t", "id long").partition_by("truncate(10, id)").sort_by("id").stage();
    let first = stage().await.unwrap();
    let second = stage().await.unwrap();
    assert_fails(site.try_open("t").await, ErrorKind::NotFound, &[]);

    first.append(numbered([1, 12])).await.unwrap();
    // Nessie stops signing the loser's uploads, so it gets no further than those.
    let kind = second.append(numbered([3])).await.unwrap_err().kind();
    let is_signed = first.metadata().properties().contains_key("nessie.commit.id");
    assert_eq!(kind, if is_signed { ErrorKind::AccessDenied } else { ErrorKind::AlreadyExists });
    first.append(numbered([4])).await.unwrap();
    assert_eq!(ids(site.open("t").await.scan()).await, [1, 4, 12]);
}

async fn a_handle_shows_its_version_until_it_is_refreshed(site: Site) {
    let reader = site.create("t", "id long").await.unwrap();
    site.open("t").await.append(numbered([1])).await.unwrap();
    assert!(ids(reader.scan()).await.is_empty());
    reader.refresh().await.unwrap();
    assert_eq!(ids(reader.scan()).await, [1]);
}

async fn a_lost_race_is_retried(site: Site) {
    let table = site.create("t", "id long").await.unwrap();
    site.open("t").await.append(numbered([1])).await.unwrap();

    assert_eq!(table.append(numbered([2])).await.unwrap().attempts(), 2);
    assert_eq!(ids(table.scan()).await, [1, 2]);
}

async fn racing_appends_all_land(site: Site) {
    site.create("t", "id long").property("commit.retry.min-wait-ms", 5).await.unwrap();
    let writers = (0..4).map(async |writer| {
        let table = site.open("t").await;
        for round in 0..4 {
            table.append(numbered([4 * writer + round])).await.unwrap();
        }
    });
    join_all(writers).await;

    let table = site.open("t").await;
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..16));
    let metadata = table.metadata();
    let ancestry = metadata.ancestry(metadata.current_snapshot().unwrap());
    let shown = (1..=16).rev().take(metadata.snapshots().len());
    assert!(ancestry.map(|snapshot| snapshot.sequence_number).eq(shown));
}

async fn rows_change_in_every_format_version(site: Site) {
    use FormatVersion::{V1, V2, V3};
    for (version, mode) in [(V1, "copy-on-write"), (V2, "merge-on-read"), (V3, "merge-on-read")] {
        let name = format!("t{}", u8::from(version));
        let create = site.create(&name, "id long, x string").format_version(version);
        let create = create.property("write.delete.mode", mode).property("write.merge.mode", mode);
        if !site.versions.contains(&version) {
            assert_fails(create.stage().await, ErrorKind::InvalidInput, &["format version"]);
            continue;
        }
        let table = create.stage().await.unwrap();
        table.append(batch("id, x", &["1, a", "2, b", "3, c"])).await.unwrap();
        table.delete("id = 1").await.unwrap();
        table.upsert(["id"], batch("id, x", &["2, B", "4, d"])).await.unwrap();
        table.overwrite("id = 3", batch("id, x", &["3, C"])).await.unwrap();

        let table = site.open(&name).await;
        assert_eq!(table.metadata().format_version(), version);
        assert_eq!(rows(table.scan()).await, ["2, B", "3, C", "4, d"]);
    }
}

async fn columns_and_layout_evolve(site: Site) {
    let table = site.create("t", "id int, old string").property("gone", 1).await.unwrap();
    table.append(batch("id, old", &["1, a"])).await.unwrap();
    let columns =
        Alter::new().add_column("n int").rename_column("old", "x").widen_column("id", "long");
    let layout =
        columns.partition_by("x").sort_by("n").unset_property("gone").set_property("new", 2);
    let mut transaction = table.transaction();
    let latest = *site.versions.last().unwrap();
    transaction.alter(layout.format_version(latest)).await.unwrap();
    transaction.append(batch("id, x, n", &["2, b, 7"])).await.unwrap();
    transaction.commit().await.unwrap();
    table.alter(Alter::new().partition_by("").sort_by("")).await.unwrap();

    let table = site.open("t").await;
    assert_eq!(rows(table.scan()).await, ["1, a, null", "2, b, 7"]);
    let metadata = table.metadata();
    assert_eq!((metadata.specs().len(), metadata.spec().fields.len()), (2, 0));
    assert_eq!(metadata.format_version(), latest);
    assert!(metadata.properties()["new"] == "2" && !metadata.properties().contains_key("gone"));
}

async fn a_stale_change_of_layout_conflicts(site: Site) {
    let table = site.create("t", "id long, x int").await.unwrap();
    let dropping = site.open("t").await;
    let partitioning = site.open("t").await;
    let mut drop_x = dropping.transaction();
    drop_x.alter(Alter::new().drop_column("x")).await.unwrap();
    partitioning.alter(Alter::new().partition_by("x")).await.unwrap();

    assert_fails(drop_x.commit().await, ErrorKind::Conflict, &["schema or layout"]);
    table.append(batch("id, x", &["1, 2"])).await.unwrap();
    assert_eq!(rows(site.open("t").await.scan()).await, ["1, 2"]);
}

async fn a_stale_delete_misses_no_row(site: Site) {
    let table = site.create("t", "id long").await.unwrap();
    table.append(numbered([1, 2])).await.unwrap();
    let mut delete = site.open("t").await.transaction();
    delete.delete("id = 1").await.unwrap();
    table.append(numbered([1])).await.unwrap();

    assert_fails(delete.commit().await, ErrorKind::Conflict, &[]);
    assert_eq!(ids(site.open("t").await.scan()).await, [1, 1, 2]);
}

async fn a_checkpoint_moves_once(site: Site) {
    let table = site.create("t", "id long").await.unwrap();
    let rival = site.open("t").await;
    table.append(numbered([1])).checkpoint("feed", None, 1).await.unwrap();
    let repeated = rival.append(numbered([1])).checkpoint("feed", None, 1).await;

    assert_fails(repeated, ErrorKind::AlreadyDone, &["checkpoint `feed`"]);
    assert_eq!(ids(site.open("t").await.scan()).await, [1]);
}

/// Main has not moved, so only the sequence number and row ids show that the handle is stale.
async fn branches_take_sequence_numbers_in_turn(site: Site) {
    let table = site.create("t", "id long").format_version(FormatVersion::V3).await.unwrap();
    table.append(numbered([1])).await.unwrap();
    table.create_branch("audit", None).await.unwrap();
    let stale = site.open("t").await;
    table.append(numbered([2])).branch("audit").await.unwrap();

    let commit = stale.append(numbered([3])).await.unwrap();
    let snapshot = commit.snapshot().unwrap();
    assert_eq!((snapshot.sequence_number, snapshot.first_row_id), (3, Some(2)));
    assert_eq!(ids(stale.scan().reference("audit")).await, [1, 2]);
    stale.drop_ref("audit").await.unwrap();
    assert_eq!(site.open("t").await.metadata().refs().len(), 1);
}

async fn a_change_of_refs_is_refused(site: Site) {
    let table = site.create("t", "id long").await.unwrap();
    table.append(numbered([1])).await.unwrap();
    assert_fails(table.create_branch("audit", None).await, ErrorKind::Unsupported, &["Nessie"]);
    assert_fails(table.create_tag("first", None).await, ErrorKind::Unsupported, &["Nessie"]);
    assert_eq!(ids(site.open("t").await.scan()).await, [1]);
}

async fn compaction_brings_no_deleted_row_back(site: Site) {
    let table = site.create("t", "id long").property("write.delete.mode", "merge-on-read");
    let table = table.await.unwrap();
    for id in 0..6 {
        table.append(numbered([id, id + 10])).await.unwrap();
    }
    let stale = site.open("t").await;
    table.delete("id >= 10").await.unwrap();
    stale.compact().await.unwrap();

    let scan = site.open("t").await.scan();
    assert_eq!(scan.plan().await.unwrap().metrics().result_data_files, 1);
    assert_eq!(ids(scan).await, [0, 1, 2, 3, 4, 5]);
}

async fn expiry_and_cleaning_keep_what_is_reachable(site: Site) {
    let table = site.create("t", "id long").await.unwrap();
    for id in 1..=4 {
        table.overwrite("true", numbered([id])).await.unwrap();
        if id == 2 {
            table.create_tag("two", None).await.unwrap();
        }
    }
    let before = table.scan().snapshot(table.metadata().snapshots()[0].snapshot_id);
    let before = before.plan().await.unwrap();
    table.expire().older_than(Duration::ZERO).await.unwrap();
    table.clean().await.unwrap();

    let table = site.open("t").await;
    assert_eq!(table.metadata().snapshots().len(), 2);
    assert_eq!(ids(table.scan()).await, [4]);
    assert_eq!(ids(table.scan().reference("two")).await, [2]);
    assert_fails(before.read().try_next().await, ErrorKind::NotFound, &[]);
}
