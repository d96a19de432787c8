//! Folder tables: finding the current version, and who may write.

use growler::{ErrorKind, Options, Table};
use serde_json::{Value as Json, json};

use crate::support::{Fault, Gate, LOCATION, Verb, Warehouse, assert_fails, batch, ids, numbered};

const HINT: &str = "metadata/version-hint.text";

/// A table at version `appends + 1`, whose ids count from 0.
async fn with_appends(appends: i64) -> Warehouse {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    for id in 0..appends {
        table.append(numbered([id])).await.unwrap();
    }
    warehouse
}

#[tokio::test]
async fn the_latest_version_is_found_whatever_the_hint_says() {
    let warehouse = with_appends(9).await;
    assert_eq!(warehouse.read(HINT).await, "10");
    for hint in ["10", "10\n", "2", "0", "", "rubbish"] {
        warehouse.write(HINT, hint).await;
        assert_eq!(warehouse.open().await.scan().count().await.unwrap(), 9, "{hint:?}");
    }
    warehouse.remove(HINT).await;
    assert_eq!(warehouse.open().await.scan().count().await.unwrap(), 9);
}

#[tokio::test]
async fn a_hint_past_the_last_version_is_an_error() {
    let warehouse = with_appends(1).await;
    warehouse.write(HINT, "7").await;
    assert_fails(warehouse.try_open().await, ErrorKind::Corrupt, &[HINT, "7"]);
}

#[tokio::test]
async fn a_slow_writer_does_not_leave_the_hint_behind() {
    let (warehouse, gate) = (with_appends(0).await, Gate::new());
    warehouse.store.inject(Verb::Put, HINT, Fault::WaitBefore(gate.clone()));
    let slow = tokio::spawn(warehouse.open().await.append(numbered([1])).into_future());
    gate.reached().await;
    warehouse.open().await.append(numbered([2])).await.unwrap();
    gate.open();
    slow.await.unwrap().unwrap();
    assert_eq!(warehouse.hint().await, 3);
}

#[tokio::test]
async fn a_commit_stands_though_its_hint_fails() {
    let warehouse = with_appends(0).await;
    warehouse.store.inject(Verb::Put, HINT, Fault::FailBefore);
    warehouse.open().await.append(numbered([1])).await.unwrap();
    assert_eq!(warehouse.hint().await, 1);
    assert_eq!(ids(warehouse.open().await.scan()).await, [1]);
}

#[tokio::test]
async fn a_table_opened_by_its_metadata_file_is_that_version_and_read_only() {
    let warehouse = with_appends(2).await;
    let file = format!("{LOCATION}/metadata/v2.metadata.json");
    let table = Table::open_with(file, warehouse.options()).await.unwrap();
    table.refresh().await.unwrap();
    assert_eq!(ids(table.scan()).await, [0]);
    assert_fails(table.append(numbered([5])).await, ErrorKind::ReadOnly, &["give its folder"]);
}

#[tokio::test]
async fn a_folder_that_a_catalog_has_committed_in_is_refused() {
    let warehouse = with_appends(1).await;
    let name = "metadata/00001-0b7f3f0e-5a0c-4d0e-9d53-3f3c1c1d2e4f.metadata.json";
    let opened_before = warehouse.open().await;
    warehouse.write(name, warehouse.metadata().await.to_string()).await;
    let before = warehouse.files().await;
    let refusal = opened_before.append(numbered([5])).await;
    assert_fails(refusal, ErrorKind::ReadOnly, &["catalog", name]);
    assert_eq!(warehouse.files().await, before);
    for file in [HINT, "metadata/v1.metadata.json", "metadata/v2.metadata.json"] {
        assert_fails(warehouse.try_open().await, ErrorKind::InvalidInput, &["catalog", name]);
        warehouse.remove(file).await;
    }
    assert_fails(warehouse.try_open().await, ErrorKind::InvalidInput, &["catalog", name]);

    warehouse.write(HINT, &name["metadata/".len()..]).await;
    assert_eq!(ids(warehouse.open().await.scan()).await, [0]);
    warehouse.write("metadata/00002-a.metadata.json", warehouse.read(name).await).await;
    assert_fails(warehouse.try_open().await, ErrorKind::InvalidInput, &["00002-a"]);
}

#[tokio::test]
async fn a_table_is_created_once() {
    let warehouse = Warehouse::new();
    assert_fails(warehouse.try_open().await, ErrorKind::NotFound, &[LOCATION, "no Iceberg table"]);
    let staged = warehouse.create("id long").stage().await.unwrap();
    assert!(warehouse.files().await.is_empty());

    warehouse.create("id long").await.unwrap().append(numbered([1])).await.unwrap();
    let before = warehouse.files().await;
    assert_fails(warehouse.create("id long").await, ErrorKind::AlreadyExists, &[LOCATION]);
    assert_fails(staged.append(numbered([2])).await, ErrorKind::AlreadyExists, &[LOCATION]);
    let opened = Table::open_or_create(LOCATION, "other int").options(warehouse.options());
    assert_eq!(ids(opened.await.unwrap().scan()).await, [1]);
    assert_eq!(warehouse.files().await, before);
}

#[tokio::test]
async fn every_spelling_of_no_snapshot_is_an_empty_table() {
    for spelling in [Some(json!(-1)), Some(Json::Null), None] {
        let warehouse = with_appends(0).await;
        assert!(warehouse.metadata().await["refs"].get("main").is_none());
        let respell = |json: &mut Json| match spelling {
            Some(id) => json["current-snapshot-id"] = id,
            None => drop(json.as_object_mut().unwrap().remove("current-snapshot-id")),
        };
        warehouse.edit_metadata(respell).await;
        let table = warehouse.open().await;
        assert!(ids(table.scan()).await.is_empty());
        let commit = table.append(numbered([1])).await.unwrap();
        assert_eq!(commit.snapshot().unwrap().parent_snapshot_id, None);
    }
}

#[tokio::test]
async fn a_current_snapshot_without_refs_is_main() {
    let warehouse = with_appends(1).await;
    warehouse.edit_metadata(|json| drop(json.as_object_mut().unwrap().remove("refs"))).await;
    assert_eq!(ids(warehouse.open().await.scan().reference("main")).await, [0]);
}

#[tokio::test]
async fn a_later_format_version_is_refused_by_name() {
    let warehouse = with_appends(0).await;
    warehouse.edit_metadata(|json| json["format-version"] = json!(4)).await;
    assert_fails(warehouse.try_open().await, ErrorKind::Unsupported, &["version 4"]);
}

#[tokio::test]
async fn partition_folders_are_escaped_once_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("100% a table");
    let table =
        Table::create(&root, "id long, \"p#\" string").partition_by("\"p#\"").await.unwrap();
    table.append(batch("id, p#", &["1, a/b c", "2, %2F", "3, .."])).await.unwrap();
    for name in ["p%23=a%2Fb+c", "p%23=%252F", "p%23=.."] {
        assert!(root.join("data").join(name).is_dir(), "{name}");
    }
    let table = Table::open(&root).await.unwrap();
    assert_eq!(ids(table.scan()).await, [1, 2, 3]);
    assert_eq!(ids(table.scan().filter("\"p#\" = 'a/b c'")).await, [1]);
}

#[tokio::test]
async fn a_moved_table_is_read_on_request_and_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
    Table::create(&old, "id long").await.unwrap().append(numbered([1])).await.unwrap();
    std::fs::rename(&old, &new).unwrap();

    let unaware = Table::open(&new).await.unwrap();
    assert_fails(unaware.scan().plan().await, ErrorKind::NotFound, &["`Options::moved`"]);
    let moved = Table::open_with(&new, Options::new().moved(true)).await.unwrap();
    assert_eq!(ids(moved.scan()).await, [1]);
    for table in [unaware, moved] {
        assert_fails(table.append(numbered([2])).await, ErrorKind::ReadOnly, &["old"]);
    }
    assert!(!old.exists());
}

#[tokio::test]
async fn a_stale_handle_does_not_commit_under_the_number_of_a_deleted_version() {
    let warehouse = Warehouse::new();
    let creating = (warehouse.create("id long"))
        .property("write.metadata.delete-after-commit.enabled", true)
        .property("write.metadata.previous-versions-max", 1);
    let (stale, other) = (creating.await.unwrap(), warehouse.open().await);
    for id in 0..4 {
        other.append(numbered([id])).await.unwrap();
    }
    assert!(!warehouse.files().await.contains(&"metadata/v2.metadata.json".to_owned()));
    stale.append(numbered([9])).await.unwrap();
    assert_eq!(ids(warehouse.open().await.scan()).await, [0, 1, 2, 3, 9]);
}
