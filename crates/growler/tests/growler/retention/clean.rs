use std::sync::Arc;

use growler::{ErrorKind, Options, Table};
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, path::Path};
use serde_json::json;

use super::{NOW, current_file, files_with, overwritten, snapshot_ids};
use crate::support::{
    Fault, Gate, LOCATION, Verb, Warehouse, assert_fails, ids, manifests, numbered,
};

#[tokio::test]
async fn only_old_files_that_nothing_refers_to_are_orphans() {
    let warehouse = Warehouse::new();
    let create = warehouse.create("id long").property("write.delete.mode", "merge-on-read");
    let create = create.property("write.metadata.delete-after-commit.enabled", false);
    let table = create.property("write.metadata.previous-versions-max", 2).await.unwrap();
    table.append(numbered([1])).await.unwrap();
    table.overwrite("true", numbered([2, 3])).await.unwrap();
    table.delete("id = 2").await.unwrap();
    let id = snapshot_ids(&table)[0];
    let path = format!("{LOCATION}/metadata/a.stats");
    let statistics = json!([{"snapshot-id": id, "statistics-path": path}]);
    warehouse.edit_metadata(|it| it["statistics"] = statistics).await;
    table.refresh().await.unwrap();
    table.create_tag("last", None).await.unwrap();
    for needed in [&path, "data/.a.crc", "data/_temporary/a", "input.parquet"] {
        warehouse.write(needed, "x").await;
    }
    let needed = warehouse.files().await;
    for orphan in ["data/a.parquet", "data/_p=1/a.parquet", "metadata/a-m0.avro"] {
        warehouse.write(orphan, "xy").await;
    }
    assert_eq!(table.clean().await.unwrap().deleted.files(), 0);
    let rehearsed = table.clean().older_than(NOW).dry_run().await.unwrap();
    assert_eq!(warehouse.files().await.len(), needed.len() + 3);

    let cleaned = table.clean().older_than(NOW).await.unwrap();
    // The log of version 6 has 5 and, since 5 was written by hand, 3.
    let unlogged = [1, 2, 4].map(|number| format!("metadata/v{number}.metadata.json"));
    let left = Vec::from_iter(needed.into_iter().filter(|it| !unlogged.contains(it)));
    assert_eq!(warehouse.files().await, left);
    assert_eq!((cleaned.deleted.data_files, cleaned.deleted.metadata_files), (2, 4));
    assert_eq!((cleaned.files_after, rehearsed.deleted.locations.len()), (left.len() as u64, 6));
    assert!(cleaned.notes[0].ends_with("input.parquet"), "{:?}", cleaned.notes);
    assert_eq!((ids(table.scan()).await, ids(table.scan().snapshot(id)).await), (vec![3], vec![1]));
}

#[tokio::test]
async fn spellings_of_one_store_agree_and_another_store_stops_the_run() {
    let store = Arc::new(InMemory::new());
    let options = Options::new().store("s3://b", store.clone()).store("s3://other", store.clone());
    let create = Table::create("s3://b/t", "id long").options(options);
    let table = create.property("write.data.path", "s3a://b/t/data").await.unwrap();
    table.append(numbered([1])).await.unwrap();
    store.put(&Path::from("t/data/orphan"), "x".into()).await.unwrap();
    assert_eq!(table.clean().older_than(NOW).await.unwrap().deleted.files(), 1);

    let elsewhere = growler::Alter::new().set_property("write.data.path", "s3://other/t/data");
    table.alter(elsewhere).await.unwrap();
    table.append(numbered([2])).await.unwrap();
    let words = ["s3://other/t/data", "s3://b/t/data"];
    assert_fails(table.clean().older_than(NOW).await, ErrorKind::InvalidInput, &words);
    assert_eq!(ids(table.scan()).await, [1, 2]);
}

#[cfg(unix)]
#[tokio::test]
async fn spellings_of_a_local_file_and_links_to_it_agree() {
    use std::os::unix::fs::symlink;

    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    let table = Table::create(at("t"), "id long").await.unwrap();
    symlink(at("t"), at("alias")).unwrap();
    let spellings = [("file:", "t/data"), ("", "t//data"), ("file://", "alias/data")];
    for (id, (scheme, path)) in (1..).zip(spellings) {
        let data = format!("{scheme}{}", at(path).display());
        table.alter(growler::Alter::new().set_property("write.data.path", data)).await.unwrap();
        table.append(numbered([id])).await.unwrap();
    }
    std::fs::create_dir_all(at("private")).unwrap();
    std::fs::create_dir_all(at("t/data/p=1")).unwrap();
    symlink(at("t/data"), at("t/metadata/latest")).unwrap();
    symlink(at("private"), at("t/data/link")).unwrap();
    for file in ["private/a", "t/data/p=1/orphan"] {
        std::fs::write(at(file), "x").unwrap();
    }

    let cleaned = Table::open(at("alias")).await.unwrap().clean().older_than(NOW).await.unwrap();
    assert_eq!((cleaned.deleted.files(), ids(table.scan()).await), (1, vec![1, 2, 3]));
    assert!(at("private/a").exists() && !at("t/data/p=1").exists());
}

#[tokio::test]
async fn another_table_narrows_the_run_if_nested_and_stops_it_in_the_same_folder() {
    let (warehouse, table) = overwritten(1).await;
    let nested = Table::create(format!("{LOCATION}/data/inner"), "id long");
    let nested = nested.options(warehouse.options()).await.unwrap();
    nested.append(numbered([7])).await.unwrap();
    warehouse.write("data/orphan", "x").await;
    let cleaned = table.clean().older_than(NOW).await.unwrap();
    assert_eq!((cleaned.deleted.files(), ids(nested.scan()).await), (1, vec![7]));
    assert!(cleaned.notes[0].contains("another table"), "{:?}", cleaned.notes);

    let empty = warehouse.read("data/inner/metadata/v1.metadata.json").await;
    warehouse.write("metadata/empty.metadata.json", empty).await;
    let cleaned = table.clean().older_than(NOW).await.unwrap();
    assert_eq!(cleaned.deleted.files(), 0);
    assert!(cleaned.notes.iter().any(|it| it.contains("empty table")), "{:?}", cleaned.notes);

    let theirs = warehouse.read("data/inner/metadata/v2.metadata.json").await;
    warehouse.write("metadata/theirs.metadata.json", theirs).await;
    warehouse.write("data/orphan", "x").await;
    let words = ["theirs.metadata.json", "another table"];
    assert_fails(table.clean().older_than(NOW).await, ErrorKind::InvalidInput, &words);
    assert_eq!(files_with(&warehouse, "orphan").await.len(), 1);
}

#[tokio::test]
async fn a_missing_manifest_or_a_move_stops_the_run() {
    let (warehouse, table) = overwritten(1).await;
    let manifest = manifests(&table).await.remove(0).path;
    let file = current_file(&table).await;
    warehouse.remove(&manifest).await;
    assert_fails(table.clean().older_than(NOW).await, ErrorKind::NotFound, &[&manifest]);
    warehouse.edit_metadata(|it| it["location"] = json!("memory://warehouse/old")).await;
    assert_fails(table.clean().older_than(NOW).await, ErrorKind::ReadOnly, &["warehouse/old"]);
    assert_fails(table.expire().older_than(NOW).await, ErrorKind::ReadOnly, &["warehouse/old"]);
    assert!(!warehouse.read(&file).await.is_empty());
}

#[tokio::test]
async fn old_files_that_are_committed_during_the_listing_are_kept() {
    let (warehouse, table) = overwritten(1).await;
    let gate = Gate::new();
    let other = warehouse.open().await;
    let mut transaction = other.transaction();
    transaction.append(numbered([2])).await.unwrap();
    warehouse.store.inject(Verb::List, "table", Fault::WaitBefore(gate.clone()));
    let rival = async {
        gate.reached().await;
        transaction.commit().await.unwrap();
        gate.open();
    };
    let (cleaned, ()) = tokio::join!(table.clean().older_than(NOW).into_future(), rival);
    assert_eq!((cleaned.unwrap().deleted.files(), ids(table.scan()).await), (0, vec![1, 2]));
}

#[tokio::test]
async fn a_cut_off_in_the_future_is_refused() {
    let (_, table) = overwritten(1).await;
    assert_fails(table.clean().before(i64::MAX).await, ErrorKind::InvalidInput, &["future"]);
}

/// Writes the version that follows `parents` under a name that the table does not look for.
async fn fork(warehouse: &Warehouse, name: &str, parents: &[&str]) {
    let mut version = warehouse.metadata().await;
    let log = parents.iter().map(|parent| {
        let file = format!("{LOCATION}/metadata/{parent}.metadata.json");
        json!({"metadata-file": file, "timestamp-ms": version["last-updated-ms"]})
    });
    version["metadata-log"] = json!(Vec::from_iter(log));
    warehouse.write(&format!("metadata/{name}.metadata.json"), version.to_string()).await;
}

#[tokio::test]
async fn commits_under_a_second_name_stop_the_run_and_a_failed_one_goes_once_overtaken() {
    for is_built_on in [false, true] {
        let (warehouse, table) = overwritten(1).await;
        warehouse.write("data/theirs.parquet", "x").await;
        fork(&warehouse, "first", &["v1", "v2"]).await;
        let words = ["first.metadata.json", "another name"];
        assert_fails(table.clean().older_than(NOW).await, ErrorKind::InvalidInput, &words);
        if is_built_on {
            fork(&warehouse, "second", &["v1", "v2", "first"]).await;
        }
        table.append(numbered([2])).await.unwrap();
        let cleaned = table.clean().older_than(NOW).await;
        match is_built_on {
            true => _ = assert_fails(cleaned, ErrorKind::InvalidInput, &["second.metadata.json"]),
            false => assert_eq!(cleaned.unwrap().deleted.files(), 2),
        }
        assert_eq!(files_with(&warehouse, "theirs").await.len(), usize::from(is_built_on));
    }
}

#[tokio::test]
async fn a_commit_and_a_deletion_while_versions_are_read_do_not_stop_the_run() {
    let (warehouse, table) = overwritten(1).await;
    let gate = Gate::new();
    fork(&warehouse, "losing", &["v1", "v2"]).await;
    fork(&warehouse, "vanishing", &["v1", "v2"]).await;
    let other = warehouse.open().await;
    warehouse.store.inject(Verb::Get, "vanishing", Fault::WaitBefore(gate.clone()));
    let rival = async {
        gate.reached().await;
        warehouse.remove("metadata/vanishing.metadata.json").await;
        other.append(numbered([2])).await.unwrap();
        gate.open();
    };
    let (cleaned, ()) = tokio::join!(table.clean().into_future(), rival);
    assert_eq!((cleaned.unwrap().deleted.files(), ids(table.scan()).await), (0, vec![1, 2]));
}

#[tokio::test]
async fn the_half_written_files_of_a_killed_writer_are_orphans() {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(folder.path(), "id long").partition_by("id").await.unwrap();
    table.append(numbered([1])).await.unwrap();
    let unfinished = ["data/id=1/a.parquet#1", "metadata/v3.metadata.json#12"];
    for file in unfinished.iter().chain(&["notes#1"]) {
        std::fs::write(folder.path().join(file), "xy").unwrap();
    }
    assert_eq!(table.clean().await.unwrap().deleted.files(), 0);

    let deleted = table.clean().older_than(NOW).await.unwrap().deleted;
    assert_eq!((deleted.data_files, deleted.metadata_files, deleted.bytes), (1, 1, 4));
    assert!(unfinished.iter().all(|file| !folder.path().join(file).exists()));
    assert!(folder.path().join("notes#1").exists());
    assert_eq!(ids(table.scan()).await, [1]);
}

#[tokio::test]
async fn nothing_is_deleted_in_s3_while_that_is_disabled() {
    let store = Arc::new(InMemory::new());
    let options = Options::new().store("s3://b", store.clone());
    let create = Table::create("s3://b/t", "id long")
        .property("write.metadata.previous-versions-max", 1)
        .options(options.property("s3.delete-enabled", false));
    let table = create.await.unwrap();
    table.append(numbered([1])).await.unwrap();
    let first = "s3://b/t/metadata/v1.metadata.json";
    let replaced = current_file(&table).await;
    table.overwrite("true", numbered([2])).await.unwrap();

    assert_eq!(table.expire().older_than(NOW).dry_run().await.unwrap().deleted.files(), 0);
    let expired = table.expire().older_than(NOW).await.unwrap();
    let cleaned = table.clean().older_than(NOW).await.unwrap();
    assert_eq!(
        (expired.snapshots_after, expired.deleted.files(), cleaned.deleted.files()),
        (1, 0, 0)
    );
    assert!(cleaned.notes[0].contains("s3.delete-enabled"), "{:?}", cleaned.notes);
    for file in [first, &replaced] {
        store.head(&Path::from(&file["s3://b/".len()..])).await.unwrap();
    }
}
