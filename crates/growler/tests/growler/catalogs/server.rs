//! A catalog that takes commits as a REST server does: it checks their requirements against its
//! latest version, and applies their updates to that.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use growler::{
    Catalog, ErrorKind, Options, Result, TableCatalog, TableCommit, TableContext, TableMetadata,
    TableName, TableVersion, async_trait,
};
use serde_json::json;
use uuid::Uuid;

use crate::support::{assert_fails, numbered};

/// Its tables must be on a local disk.
#[derive(Clone, Default)]
pub(super) struct UpdateServer {
    tables: Arc<Mutex<HashMap<TableName, TableVersion>>>,
    received: Arc<Mutex<Vec<TableCommit>>>,
}

#[async_trait]
impl TableCatalog for UpdateServer {
    async fn identity(&self) -> Result<String> {
        Ok("the update server".to_owned())
    }

    async fn load(&self, table: &TableContext, _: Option<&TableVersion>) -> Result<TableVersion> {
        let name = table.name();
        self.tables.lock().unwrap().get(name).cloned().ok_or_else(|| name.not_found())
    }

    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        self.received.lock().unwrap().push(commit.clone());
        let mut tables = self.tables.lock().unwrap();
        let current = match tables.get(table.name()) {
            None if commit.creates_table() => commit.base(),
            Some(current) if !commit.creates_table() => current,
            _ => return Err(table.name().lost_race()),
        };
        if !commit.requirements().iter().all(|requirement| requirement.holds(&current.metadata)) {
            return Err(table.name().lost_race());
        }
        let mut next = TableMetadata::clone(&current.metadata);
        for update in commit.updates() {
            next.apply(update, commit.metadata().last_updated_ms())?;
        }
        if let Some(previous) = &current.file {
            next.log_previous(previous, &current.metadata)?;
        }
        let folder = format!("{}/metadata", next.location().trim_start_matches("file://"));
        let file = format!("{folder}/{}.metadata.json", Uuid::new_v4());
        std::fs::create_dir_all(folder)?;
        std::fs::write(&file, next.to_bytes()?)?;
        let version = TableVersion::new(next, Some(format!("file://{file}")));
        tables.insert(table.name().clone(), version.clone());
        Ok(version)
    }
}

#[tokio::test]
async fn a_commit_serialises_as_the_rest_protocols_request() {
    let folder = tempfile::tempdir().unwrap();
    let server = UpdateServer::default();
    let options = Options::new().property("warehouse", folder.path().display());
    let catalog = Catalog::new(server.clone(), options);
    let table = catalog.create_table("a.t", "id long").await.unwrap();
    table.append(numbered([1])).await.unwrap();
    table.alter(growler::Alter::new().set_property("s3.session-token", "hunter2")).await.unwrap();

    let received = server.received.lock().unwrap();
    let [create, append] = [0, 1].map(|index| json!(received[index]));
    let uuid = table.metadata().table_uuid();
    assert_eq!(create["requirements"], json!([{"type": "assert-create"}]));
    assert_eq!(create["updates"][0], json!({"action": "assign-uuid", "uuid": uuid}));
    assert_eq!(create["updates"][3], json!({"action": "set-current-schema", "schema-id": -1}));
    let requirements = json!([
        {"type": "assert-table-uuid", "uuid": uuid},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": null},
    ]);
    assert_eq!(append["requirements"], requirements);
    let actions = [0, 1].map(|index| &append["updates"][index]["action"]);
    assert_eq!(actions, ["add-snapshot", "set-snapshot-ref"]);
    let shown = format!("{:?}", received[2]);
    assert!(shown.contains("set-properties") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn an_ability_that_a_catalog_lacks_is_unsupported() {
    let catalog = Catalog::new(UpdateServer::default(), Options::new());
    assert_fails(catalog.list_tables("a").await, ErrorKind::Unsupported, &["list tables"]);
    assert_fails(catalog.rename_table("a.t", "a.u").await, ErrorKind::Unsupported, &["rename"]);
    let create = catalog.create_table("a.t", "id long").await;
    assert_fails(create, ErrorKind::InvalidInput, &["warehouse"]);
}
