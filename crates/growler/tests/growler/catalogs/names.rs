//! Namespaces, and the names of tables.

use std::time::Duration;

use growler::{Catalog, ErrorKind, MemoryCatalog, Options, Table};

use super::{Site, suite};
use crate::support::{LOCATION, Warehouse, assert_fails, ids, numbered};

suite!(everywhere:
    [memory, own, sqlite],
    [postgres, rest, glue, hive, nessie, glue_rest, s3_tables],
    [a_table_created_with_options_of_its_own_stays_in_the_catalog, tables_are_listed_over_many_pages]
);

suite!(nesting:
    [memory, own, sqlite],
    [postgres, rest],
    [namespaces_nest_and_only_empty_ones_drop, odd_names_are_listed_as_they_open]
);

suite!(renaming:
    [memory, own, sqlite],
    [postgres, rest, glue, hive, nessie, s3_tables],
    [a_rename_keeps_the_rows]
);

suite!(dropping:
    [memory, own, sqlite],
    [postgres, rest, glue, hive, nessie, glue_rest],
    [only_an_empty_namespace_drops]
);

// Nessie lists a missing namespace as empty, and signs no upload for a dropped table.
suite!(missing:
    [memory, own, sqlite],
    [postgres, rest, glue, hive, glue_rest],
    [a_missing_namespace_is_not_listed, a_handle_does_not_write_to_its_tables_successor]
);

suite!(registering:
    [memory, own, sqlite],
    [postgres, rest, glue, hive],
    [
        a_dropped_table_can_be_registered_again,
        a_registered_folder_table_has_one_owner,
        a_table_moves_to_another_catalog_and_back,
        a_second_name_keeps_the_metadata_file_of_the_first,
    ]
);

async fn tables_are_listed_over_many_pages(site: Site) {
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        site.create(name, "id long").await.unwrap();
    }
    let listed = site.catalog().list_tables(site.namespace()).await.unwrap();
    assert_eq!(listed, names.map(|name| site.name(name)));
    assert!(site.catalog().list_namespaces(Some(site.namespace())).await.unwrap().is_empty());
}

async fn a_missing_namespace_is_not_listed(site: Site) {
    let space = site.namespace();
    assert_fails(site.catalog().list_tables(space).await, ErrorKind::NotFound, &[space]);
}

async fn only_an_empty_namespace_drops(site: Site) {
    let catalog = site.catalog();
    let space = site.namespace();
    catalog.create_namespace(space).await.unwrap();
    assert_fails(catalog.create_namespace(space).await, ErrorKind::AlreadyExists, &[space]);
    assert!(catalog.list_namespaces(None).await.unwrap().iter().any(|it| it == space));
    site.create("t", "id long").await.unwrap();
    assert_fails(catalog.drop_namespace(space).await, ErrorKind::InvalidInput, &["not empty"]);
    catalog.drop_table(&site.name("t")).await.unwrap();
    catalog.drop_namespace(space).await.unwrap();
    assert_fails(catalog.drop_namespace(space).await, ErrorKind::NotFound, &[space]);
}

async fn namespaces_nest_and_only_empty_ones_drop(site: Site) {
    let catalog = site.catalog();
    let top = site.namespace();
    assert_fails(catalog.list_tables(top).await, ErrorKind::NotFound, &[top]);
    catalog.create_namespace(top).await.unwrap();
    assert_fails(catalog.create_namespace(top).await, ErrorKind::AlreadyExists, &[top]);
    site.create("a.b.t", "id long").await.unwrap();
    catalog.create_namespace(&site.name("c")).await.unwrap();

    assert!(catalog.list_namespaces(None).await.unwrap().iter().any(|it| it == top));
    assert_eq!(
        catalog.list_namespaces(Some(top)).await.unwrap(),
        ["a", "c"].map(|it| site.name(it))
    );
    assert!(catalog.list_tables(top).await.unwrap().is_empty());
    let leaf = site.name("a.b");
    assert_fails(catalog.drop_namespace(&leaf).await, ErrorKind::InvalidInput, &["not empty"]);
    catalog.drop_table(&site.name("a.b.t")).await.unwrap();
    catalog.drop_namespace(&leaf).await.unwrap();
    assert_fails(catalog.drop_namespace(&leaf).await, ErrorKind::NotFound, &[&leaf]);
}

async fn odd_names_are_listed_as_they_open(site: Site) {
    let names = ["b c.`v1.2`", "b c.a+b", "b c.it's 100%", "b c.x/y", "b c.ø"];
    for (name, id) in names.iter().zip(0..) {
        site.create(name, "id long").await.unwrap().append(numbered([id])).await.unwrap();
    }
    let listed = site.catalog().list_tables(&site.name("b c")).await.unwrap();
    assert_eq!(listed, names.map(|name| site.name(name)));
    for (name, id) in listed.iter().zip(0..) {
        assert_eq!(ids(site.catalog().open_table(name).await.unwrap().scan()).await, [id]);
    }
    for name in ["bare", "a..b", "a.`b", "a.`..`"] {
        assert_fails(site.catalog().open_table(name).await, ErrorKind::InvalidInput, &[name]);
    }
}

async fn a_rename_keeps_the_rows(site: Site) {
    let table = site.create("a", "id long").await.unwrap();
    table.append(numbered([1])).await.unwrap();
    let beside = |name: &str| format!("{}_{name}", site.namespace());
    site.catalog().create_table(&beside("other.taken"), "id long").await.unwrap();
    let rename = async |from, to| site.catalog().rename_table(&site.name(from), &beside(to)).await;

    assert_fails(rename("a", "other.taken").await, ErrorKind::AlreadyExists, &["other.taken"]);
    assert_fails(rename("a", "nowhere.b").await, ErrorKind::NotFound, &["nowhere"]);
    assert_fails(rename("missing", "other.b").await, ErrorKind::NotFound, &["missing"]);
    rename("a", "other.b").await.unwrap();
    assert_fails(table.append(numbered([2])).await, ErrorKind::NotFound, &[&site.name("a")]);
    assert_eq!(ids(site.catalog().open_table(&beside("other.b")).await.unwrap().scan()).await, [1]);
}

async fn a_dropped_table_can_be_registered_again(site: Site) {
    let catalog = site.catalog();
    let name = site.name("t");
    let table = site.create("t", "id long").location(&site.elsewhere).await.unwrap();
    table.append(numbered([1])).await.unwrap();
    let file = table.metadata_location().unwrap();
    assert!(file.contains("/elsewhere/metadata/00001-"), "{file}");
    assert_fails(catalog.register_table(&name, &file).await, ErrorKind::AlreadyExists, &[&name]);

    catalog.drop_table(&name).await.unwrap();
    assert_fails(catalog.drop_table(&name).await, ErrorKind::NotFound, &[&name]);
    let by_folder = catalog.register_table(&name, &site.elsewhere).await;
    assert_fails(by_folder, ErrorKind::InvalidInput, &["metadata file"]);
    let table = catalog.register_table(&name, &file).await.unwrap();
    table.append(numbered([2])).await.unwrap();
    assert_eq!(ids(site.open("t").await.scan()).await, [1, 2]);
}

async fn a_handle_does_not_write_to_its_tables_successor(site: Site) {
    let old = site.create("t", "id long").await.unwrap();
    site.catalog().drop_table(&site.name("t")).await.unwrap();
    site.create("t", "id long").await.unwrap();

    assert_fails(old.append(numbered([1])).await, ErrorKind::Conflict, &["replaced"]);
    assert_eq!(site.open("t").await.scan().count().await.unwrap(), 0);
}

async fn a_registered_folder_table_has_one_owner(site: Site) {
    let catalog = site.catalog();
    let name = site.name("t");
    let by_path = Table::create(&site.elsewhere, "id long").options(site.options()).await.unwrap();
    let outdated = by_path.metadata_location().unwrap();
    by_path.append(numbered([1])).await.unwrap();
    let refusal = catalog.register_table(&name, &outdated).await;
    assert_fails(refusal, ErrorKind::InvalidInput, &["later versions"]);

    let by_name = catalog.register_table(&name, &site.elsewhere).await.unwrap();
    assert_fails(by_path.append(numbered([2])).await, ErrorKind::ReadOnly, &[&name]);
    by_name.append(numbered([3])).await.unwrap();
    assert_eq!(ids(by_name.scan()).await, [1, 3]);
    assert_fails(
        Table::open_with(&site.elsewhere, site.options()).await,
        ErrorKind::InvalidInput,
        &["catalog"],
    );
}

async fn a_table_moves_to_another_catalog_and_back(site: Site) {
    let other = Catalog::connect("sqlite::memory:", site.storage.clone()).await.unwrap();
    let table = site.create("t", "id long").await.unwrap();
    table.append(numbered([1])).await.unwrap();
    let moved = other.register_table("a.t", &table.metadata_location().unwrap()).await.unwrap();
    let replace_and_expire = async |table: &Table, id| {
        table.overwrite("true", numbered([id])).await.unwrap();
        Ok(table.expire().older_than(Duration::ZERO).await?.deleted.data_files)
    };
    assert_fails(replace_and_expire(&table, 2).await, ErrorKind::ReadOnly, &["a.t in"]);
    assert_fails(replace_and_expire(&moved, 3).await, ErrorKind::ReadOnly, &[&site.name("t")]);

    site.catalog().rename_table(&site.name("t"), &site.name("u")).await.unwrap();
    site.catalog().drop_table(&site.name("u")).await.unwrap();
    assert_eq!(replace_and_expire(&moved, 4).await.unwrap(), 2);
    let file = moved.metadata_location().unwrap();
    let back = site.catalog().register_table(&site.name("v"), &file).await.unwrap();
    assert_fails(replace_and_expire(&back, 5).await, ErrorKind::ReadOnly, &["a.t in"]);
    other.drop_table("a.t").await.unwrap();
    assert_eq!(replace_and_expire(&back, 6).await.unwrap(), 2);
    assert_eq!(ids(site.open("v").await.scan()).await, [6]);
}

async fn a_second_name_keeps_the_metadata_file_of_the_first(site: Site) {
    let other = Catalog::new(MemoryCatalog::default(), site.storage.clone());
    let create = other.create_table("a.t", "id long").location(&site.elsewhere);
    let first = create.property("write.metadata.previous-versions-max", 1).await.unwrap();
    first.append(numbered([1])).await.unwrap();
    let file = first.metadata_location().unwrap();
    let second = site.catalog().register_table(&site.name("t"), &file).await.unwrap();
    for id in 2..=4 {
        second.append(numbered([id])).await.unwrap();
    }

    let properties = second.metadata().properties().clone();
    assert_eq!(properties["write.metadata.delete-after-commit.enabled"], "false");
    assert_eq!(ids(other.open_table("a.t").await.unwrap().scan()).await, [1]);
}

async fn a_table_created_with_options_of_its_own_stays_in_the_catalog(site: Site) {
    let create = site.catalog().create_table(&site.name("t"), "id long");
    create.options(Options::new().threads(1)).await.unwrap().append(numbered([1])).await.unwrap();
    assert_eq!(ids(site.open("t").await.scan()).await, [1]);
}

#[tokio::test]
async fn a_table_opened_by_name_knows_its_checkpoint_after_another_engines_expiry() {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    table.append(numbered([1])).checkpoint("queue", None, 5).await.unwrap();
    warehouse.commit([]).await;
    let head = warehouse.commit([]).await.metadata().current_snapshot().unwrap().snapshot_id;
    // As pyiceberg's expiry does. Only the manifests then link the last snapshot to the first.
    let expire = |json: &mut serde_json::Value| {
        for key in ["snapshots", "snapshot-log"] {
            json[key].as_array_mut().unwrap().retain(|entry| entry["snapshot-id"] == head);
        }
        json["snapshots"][0]["parent-snapshot-id"] = ().into();
    };
    warehouse.edit_metadata(expire).await;

    let catalog = Catalog::new(MemoryCatalog::default(), warehouse.options());
    catalog.register_table("a.t", LOCATION).await.unwrap();
    let checkpoint = catalog.open_table("a.t").await.unwrap().checkpoint("queue");
    assert_eq!(checkpoint.unwrap().as_deref(), Some("5"));
}
