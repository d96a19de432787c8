//! The SQL catalog's rows, as another program sees and changes them.

use growler::{Catalog, ErrorKind, Options, Table};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::support::{assert_fails, ids, numbered};

/// A catalog in a database that `setup` has prepared.
async fn database(setup: &str) -> (TempDir, Connection, Catalog) {
    let folder = TempDir::new().unwrap();
    let root = folder.path().display();
    let other = Connection::open(folder.path().join("db")).unwrap();
    other.execute_batch(setup).unwrap();
    let options = Options::new().property("warehouse", &root);
    let catalog = Catalog::connect(&format!("sqlite:///{root}/db"), options).await.unwrap();
    (folder, other, catalog)
}

fn file_count(folder: &TempDir) -> usize {
    let count = |name| std::fs::read_dir(folder.path().join(name)).map_or(0, Iterator::count);
    count("a/t/data") + count("a/t/metadata")
}

#[tokio::test]
async fn a_row_names_the_current_and_the_previous_file() {
    let (_folder, other, catalog) = database("").await;
    let table = catalog.create_table("a.t", "id long").await.unwrap();
    let previous = table.metadata_location();
    table.append(numbered([1])).await.unwrap();

    let sql = "SELECT metadata_location, previous_metadata_location FROM iceberg_tables";
    let row = other.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    assert_eq!(row, (table.metadata_location(), previous));
}

#[tokio::test]
async fn a_failed_commit_is_an_error_and_leaves_nothing() {
    let (folder, other, catalog) = database("").await;
    let table = catalog.create_table("a.t", "id long").await.unwrap();
    // A deferred constraint lets the UPDATE change its row, and then fails the COMMIT.
    let trap = "CREATE TABLE parent (id PRIMARY KEY);
        CREATE TABLE child (id REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
        CREATE TRIGGER orphan AFTER UPDATE ON iceberg_tables BEGIN INSERT INTO child VALUES (1); END";
    other.execute_batch(trap).unwrap();

    assert_fails(table.append(numbered([1])).await, ErrorKind::Io, &["FOREIGN KEY"]);
    assert_eq!(file_count(&folder), 1);
    other.execute_batch("DROP TRIGGER orphan").unwrap();
    table.append(numbered([2])).await.unwrap();
    assert_eq!(ids(catalog.open_table("a.t").await.unwrap().scan()).await, [2]);
}

#[tokio::test]
async fn javas_older_tables_are_used_as_they_are() {
    let older = "CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name,
        metadata_location, previous_metadata_location,
        PRIMARY KEY (catalog_name, table_namespace, table_name))";
    let (_folder, other, catalog) = database(older).await;
    catalog.create_table("a.t", "id long").await.unwrap().append(numbered([1])).await.unwrap();

    assert_eq!(catalog.list_tables("a").await.unwrap(), ["a.t"]);
    assert!(other.prepare("SELECT iceberg_type FROM iceberg_tables").is_err());
}

#[tokio::test]
async fn views_and_other_catalogs_are_left_alone() {
    let (_folder, other, catalog) = database("").await;
    other
        .execute_batch("INSERT INTO iceberg_tables VALUES ('prod', 'a', 't', 'x', NULL, NULL)")
        .unwrap();
    assert_fails(catalog.open_table("a.t").await, ErrorKind::NotFound, &["`prod`", "catalog-name"]);
    assert!(catalog.why_empty().await.unwrap().contains("`prod`"));

    let view = "INSERT INTO iceberg_tables VALUES ('default', 'a', 'v', 'x', NULL, 'VIEW')";
    other.execute_batch(view).unwrap();
    assert!(catalog.list_tables("a").await.unwrap().is_empty());
    assert_fails(catalog.drop_table("a.v").await, ErrorKind::NotFound, &[]);
    assert_fails(catalog.create_table("a.v", "id long").await, ErrorKind::AlreadyExists, &[]);
}

#[tokio::test]
async fn a_refused_registration_gives_the_folder_its_table_back() {
    let (folder, other, catalog) = database("").await;
    let refuse =
        "CREATE TRIGGER no BEFORE INSERT ON iceberg_tables BEGIN SELECT RAISE(ABORT, 'no'); END";
    other.execute_batch(refuse).unwrap();
    let path = folder.path().join("t").display().to_string();
    let table = Table::create(&path, "id long").await.unwrap();

    assert_fails(catalog.register_table("a.t", &path).await, ErrorKind::Io, &["no"]);
    table.append(numbered([1])).await.unwrap();
}

#[tokio::test]
async fn a_key_among_a_tables_properties_stays_out_of_debug_output() {
    let (_folder, _other, catalog) = database("").await;
    let create = catalog.create_table("a.t", "id long").property("s3.session-token", "hunter2");
    let alter = growler::Alter::new().set_property("s3.session-token", "hunter2");
    let plan = create.clone().await.unwrap().scan().plan().await.unwrap();
    for shown in [format!("{create:?}"), format!("{alter:?}"), format!("{plan:?}")] {
        assert!(shown.contains("s3.session-token") && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn a_uri_is_not_replaced_by_the_options_of_another_catalog() {
    let folder = tempfile::tempdir().unwrap();
    let uri = |name: &str| format!("sqlite:{}/{name}.db", folder.path().display());
    let first = Catalog::connect(&uri("first"), Options::new()).await.unwrap();
    first.create_namespace("sales").await.unwrap();
    let second = Catalog::connect(&uri("second"), first.options()).await.unwrap();
    second.create_namespace("stock").await.unwrap();
    assert_eq!(second.list_namespaces(None).await.unwrap(), ["stock"]);
}
