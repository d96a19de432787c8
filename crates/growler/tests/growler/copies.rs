//! Copying a table, relocating one, and purging one.

use std::fs;
use std::path::Path;
use std::time::Duration;

use growler::{Catalog, ErrorKind, Options, Table};

use crate::changes::{COPY_ON_WRITE, POSITION_DELETES, WAYS, Way, create};
use crate::support::{Verb, assert_fails, ids, numbered, rows};

async fn make_history(table: &Table) {
    table.append(numbered(0..8)).checkpoint("queue", None, 1).await.unwrap();
    table.delete("id IN (1, 2)").await.unwrap();
    table.create_tag("tag", None).await.unwrap();
    table.create_branch("side", None).await.unwrap();
    table.delete("id = 3").branch("side").await.unwrap();
    table.append(numbered(8..12)).await.unwrap();
    table.delete("id IN (4, 9)").await.unwrap();
}

/// The rows with their row ids at each snapshot, and the snapshot of each ref.
async fn contents(table: &Table) -> Vec<(String, Vec<String>)> {
    let metadata = table.metadata();
    let mut all = Vec::new();
    for id in metadata.snapshots().iter().map(|it| it.snapshot_id) {
        all.push((id.to_string(), rows(table.scan().snapshot(id).select(["id", "_row_id"])).await));
    }
    all.extend(metadata.refs().iter().map(|(name, it)| (name.clone(), vec![format!("{it:?}")])));
    all
}

async fn in_folder(folder: &Path, (version, mode): Way) -> Table {
    let create =
        Table::create(folder, "id long").partition_by("bucket(2, id)").format_version(version);
    let table = create.property("write.delete.mode", mode).await.unwrap();
    make_history(&table).await;
    table
}

#[tokio::test]
async fn a_copy_reads_the_same_at_every_snapshot_without_the_original() {
    for way in WAYS {
        let root = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "elsewhere"].map(|name| root.path().join(name));
        let table = in_folder(&from, way).await;
        let planned = table.copy_to(&to).dry_run().await.unwrap();
        assert!(!to.exists());
        let copied = table.copy_to(&to).await.unwrap();
        assert_eq!(copied.stored.copied_files, planned.stored.copied_files);
        let expected = contents(&table).await;
        fs::remove_dir_all(&from).unwrap();

        let copy = Table::open(&to).await.unwrap();
        assert_eq!(contents(&copy).await, expected, "{way:?}");
        assert_eq!(copy.checkpoint("queue").unwrap().as_deref(), Some("1"));
        assert_eq!(
            copy.clean().older_than(Duration::ZERO).await.unwrap().deleted.files(),
            0,
            "{way:?}"
        );
        copy.delete("id = 5").await.unwrap();
        copy.compact().await.unwrap();
        copy.expire().before(i64::MAX).await.unwrap();
        assert_eq!(ids(copy.scan()).await, [0, 3, 6, 7, 8, 10, 11], "{way:?}");
    }
}

#[tokio::test]
async fn a_second_run_copies_only_what_is_new_and_spares_the_copys_own_commits() {
    let (warehouse, table) = create(POSITION_DELETES, "id long", "").await;
    make_history(&table).await;
    let to = tempfile::tempdir().unwrap();
    table.copy_to(&to).await.unwrap();
    assert!(table.copy_to(&to).await.unwrap().was_current);

    table.append(numbered([20])).await.unwrap();
    table.drop_ref("tag").await.unwrap();
    warehouse.store.take_requests();
    let stored = table.copy_to(&to).await.unwrap().stored;
    let requests = warehouse.store.take_requests();
    let read =
        requests.iter().filter(|(verb, path)| *verb == Verb::Get && path.ends_with(".parquet"));
    assert_eq!((stored.snapshots, stored.copied_files, read.count()), (1, 1, 1));
    let copy = Table::open(&to).await.unwrap();
    assert_eq!(contents(&copy).await, contents(&table).await);

    copy.append(numbered([99])).await.unwrap();
    assert_fails(table.copy_to(&to).await, ErrorKind::PreconditionFailed, &["of its own"]);
    assert!(ids(Table::open(&to).await.unwrap().scan()).await.contains(&99));
}

#[tokio::test]
async fn another_table_or_the_originals_own_folder_is_no_target() {
    let root = tempfile::tempdir().unwrap();
    let [from, other] = ["from", "other"].map(|name| root.path().join(name));
    let table = in_folder(&from, COPY_ON_WRITE).await;
    Table::create(&other, "id long").await.unwrap();
    for target in [other, from.join("data/copy"), from] {
        assert!(table.copy_to(&target).await.is_err(), "{target:?}");
    }
}

#[tokio::test]
async fn the_current_snapshot_can_be_copied_alone() {
    let (_, table) = create(POSITION_DELETES, "id long", "").await;
    make_history(&table).await;
    let to = tempfile::tempdir().unwrap();
    table.copy_to(&to).current().await.unwrap();
    let copy = Table::open(&to).await.unwrap();
    assert_eq!((copy.metadata().snapshots().len(), copy.metadata().refs().len()), (1, 1));
    assert_eq!(ids(copy.scan()).await, ids(table.scan()).await);
    assert_eq!(copy.checkpoint("queue").unwrap().as_deref(), Some("1"));
}

#[tokio::test]
async fn a_moved_table_is_writable_once_it_is_relocated() {
    for way in WAYS {
        let root = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "elsewhere"].map(|name| root.path().join(name));
        let expected = contents(&in_folder(&from, way).await).await;
        fs::rename(&from, &to).unwrap();
        assert!(Table::relocate(&to).await.unwrap().previous_location.is_some());
        assert!(Table::relocate(&to).await.unwrap().previous_location.is_none());

        let table = Table::open(&to).await.unwrap();
        table.clean().older_than(Duration::ZERO).await.unwrap();
        assert_eq!(contents(&table).await, expected, "{way:?}");
        table.delete("id = 5").await.unwrap();
        assert_eq!(ids(table.scan()).await, [0, 3, 6, 7, 8, 10, 11]);
        assert!(!from.exists());
    }
}

#[tokio::test]
async fn a_purge_deletes_the_tables_own_files_and_no_others() {
    let root = tempfile::tempdir().unwrap();
    let warehouse = root.path().join("warehouse");
    let options = Options::new().property("warehouse", warehouse.to_str().unwrap());
    let uri = format!("sqlite:{}", root.path().join("catalog.db").display());
    let catalog = Catalog::connect(&uri, options).await.unwrap();
    let original = in_folder(&root.path().join("from"), POSITION_DELETES).await;
    for name in ["sales.doomed", "sales.kept"] {
        original.copy_to(name).options(catalog.options()).await.unwrap();
    }
    let location =
        catalog.open_table("sales.doomed").await.unwrap().metadata().location().to_owned();
    let folder = Path::new(location.trim_start_matches("file://"));
    fs::write(folder.join("notes.txt"), "mine").unwrap();

    let planned = catalog.purge_table("sales.doomed").dry_run().await.unwrap().deleted.data_files;
    assert_eq!(catalog.purge_table("sales.doomed").await.unwrap().deleted.data_files, planned);
    let left = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(Vec::from_iter(left), ["notes.txt"]);
    assert_eq!(catalog.list_tables("sales").await.unwrap(), ["sales.kept"]);
    let kept = catalog.open_table("sales.kept").await.unwrap();
    assert_eq!(contents(&kept).await, contents(&original).await);
}
