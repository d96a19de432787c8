//! A new table deletes its old versions, and no commit is lost or doubled by that.

use std::path::Path;

use growler::{Alter, Catalog, ErrorKind, Options, Table};

use crate::support::{Fault, Gate, Verb, Warehouse, assert_fails, ids, numbered};

/// More commits than a new table keeps versions.
const MANY: i64 = 14;

async fn append_each(table: &Table, ids: std::ops::Range<i64>) {
    for id in ids {
        table.append(numbered([id])).await.unwrap();
    }
}

fn version_bytes(folder: &Path) -> u64 {
    let files = std::fs::read_dir(folder.join("metadata")).unwrap().map(Result::unwrap);
    let versions = files.filter(|it| it.file_name().to_string_lossy().ends_with(".metadata.json"));
    versions.map(|file| file.metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn twice_the_commits_take_about_twice_the_bytes() {
    let root = tempfile::tempdir().unwrap();
    let options = Options::new().property("warehouse", root.path().display());
    let catalog = Catalog::connect("sqlite::memory:", options).await.unwrap();
    let by_path = Table::create(root.path().join("t"), "id long");
    for (folder, create) in [("t", by_path), ("a/t", catalog.create_table("a.t", "id long"))] {
        let table = create.await.unwrap();
        append_each(&table, 0..40).await;
        let before = version_bytes(&root.path().join(folder));
        append_each(&table, 40..80).await;
        let after = version_bytes(&root.path().join(folder));
        // Were every version kept, there would be nearly four times as many.
        assert!(after < before * 9 / 4, "{before} grew to {after} in {folder}");
        assert_eq!(table.metadata().snapshots().len(), 80);
    }
}

#[tokio::test]
async fn a_staged_table_does_not_win_with_a_first_version_that_was_deleted() {
    let warehouse = Warehouse::new();
    let gate = Gate::new();
    let staged = warehouse.create("id long").stage().await.unwrap();
    warehouse.store.inject(Verb::Put, "v1.metadata.json", Fault::WaitBefore(gate.clone()));
    let stalled = tokio::spawn(staged.append(numbered([-1])).into_future());
    gate.reached().await;
    let create = warehouse.create("id long");
    let table = create.property("write.metadata.delete-after-commit.enabled", true);
    let table = table.property("write.metadata.previous-versions-max", 10).await.unwrap();
    append_each(&table, 0..MANY).await;
    gate.open();

    assert_fails(stalled.await.unwrap(), ErrorKind::AlreadyExists, &[]);
    assert_eq!(warehouse.hint().await, MANY as u64 + 1);
    assert!(!warehouse.files().await.contains(&"metadata/v1.metadata.json".to_owned()));
}

#[tokio::test]
async fn a_commit_lands_once_though_its_version_is_deleted_before_it_hears_back() {
    for (fault, has_landed) in [(Fault::FailAfter, true), (Fault::FailBefore, false)] {
        let warehouse = Warehouse::new();
        let gate = Gate::new();
        let table = warehouse.create("id long").await.unwrap();
        warehouse.store.inject(Verb::Put, "v2.metadata.json", fault);
        warehouse.store.inject(Verb::Get, "v2.metadata.json", Fault::WaitBefore(gate.clone()));
        let stalled = tokio::spawn(table.append(numbered([0])).into_future());
        gate.reached().await;
        append_each(&warehouse.open().await, 1..MANY).await;
        gate.open();

        assert_eq!(stalled.await.unwrap().unwrap().attempts(), if has_landed { 1 } else { 2 });
        assert_eq!(ids(warehouse.open().await.scan()).await, Vec::from_iter(0..MANY));
    }
}

#[tokio::test]
async fn a_handle_from_before_deleting_began_does_not_commit_into_the_gap() {
    let warehouse = Warehouse::new();
    let create = warehouse.create("id long").property("write.metadata.previous-versions-max", 1);
    let stale = create.property("write.metadata.delete-after-commit.enabled", false).await.unwrap();
    let other = warehouse.open().await;
    append_each(&other, 0..3).await;
    let deleting = Alter::new().set_property("write.metadata.delete-after-commit.enabled", true);
    other.alter(deleting).await.unwrap();
    append_each(&other, 3..4).await;
    // The version that the handle shows is there, and the next one is not.
    let files = warehouse.files().await;
    let has = |number| files.contains(&format!("metadata/v{number}.metadata.json"));
    assert!(has(1) && !has(2));

    stale.append(numbered([4])).await.unwrap();
    assert_eq!(ids(warehouse.open().await.scan()).await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn a_late_hint_does_not_stay_at_a_deleted_version() {
    let warehouse = Warehouse::new();
    let gate = Gate::new();
    let table = warehouse.create("id long").await.unwrap();
    warehouse.store.inject(Verb::Put, "version-hint", Fault::WaitBefore(gate.clone()));
    let slow = tokio::spawn(table.append(numbered([0])).into_future());
    gate.reached().await;
    append_each(&warehouse.open().await, 1..MANY).await;
    gate.open();
    slow.await.unwrap().unwrap();
    assert_eq!(warehouse.hint().await, MANY as u64 + 1);
}

#[tokio::test]
async fn a_slow_reader_does_not_take_a_stalled_writers_file_for_the_version_that_it_listed() {
    let warehouse = Warehouse::new();
    let create = warehouse.create("id long").property("write.metadata.previous-versions-max", 1);
    let table = create.property("write.metadata.delete-after-commit.enabled", true).await.unwrap();
    let without_rows = warehouse.read("metadata/v1.metadata.json").await;
    append_each(&table, 0..1).await;
    warehouse.remove("metadata/version-hint.text").await;

    let gate = Gate::new();
    warehouse.store.inject(Verb::Get, "v2.metadata.json", Fault::WaitBefore(gate.clone()));
    let meanwhile = async {
        gate.reached().await;
        append_each(&table, 1..4).await;
        warehouse.write("metadata/v2.metadata.json", without_rows).await;
        gate.open();
    };
    let (reader, ()) = tokio::join!(warehouse.open(), meanwhile);
    assert_eq!(ids(reader.scan()).await, [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_refresh_finds_a_commit_whose_version_is_deleted_while_it_is_probed_for() {
    let warehouse = Warehouse::new();
    let create = warehouse.create("id long");
    let table = create.property("write.metadata.delete-after-commit.enabled", false).await.unwrap();
    let reader = warehouse.open().await;
    append_each(&table, 0..1).await;
    warehouse.write("metadata/version-hint.text", "1").await;

    let gate = Gate::new();
    warehouse.store.inject(Verb::Head, "v2.metadata.json", Fault::WaitBefore(gate.clone()));
    let meanwhile = async {
        gate.reached().await;
        append_each(&table, 1..2).await;
        warehouse.remove("metadata/v2.metadata.json").await;
        gate.open();
    };
    let (refreshed, ()) = tokio::join!(reader.refresh(), meanwhile);
    refreshed.unwrap();
    assert_eq!(ids(reader.scan()).await, [0, 1]);
}
