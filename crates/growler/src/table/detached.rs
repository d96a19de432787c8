//! A table for the workers of a distributed engine.

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata, Update};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Table;
use crate::catalog::{Access, Address, Opened, Options, Pointer, Version};
use crate::commit::TableOperations;
use crate::io::failure::Blame;

/// The parts of table metadata that say how files are read and written.
const KEYS: [&str; 15] = [
    "format-version",
    "table-uuid",
    "location",
    "last-sequence-number",
    "last-updated-ms",
    "last-column-id",
    "last-partition-id",
    "next-row-id",
    "schemas",
    "current-schema-id",
    "partition-specs",
    "default-spec-id",
    "sort-orders",
    "default-sort-order-id",
    "properties",
];
/// Other properties stay behind, since some tables keep a store's keys among them.
const PROPERTY_PREFIXES: [&str; 3] = ["growler.adopted-", "read.", "write."];

/// What another process needs to read a table's tasks and to write its files.
///
/// It serialises, and holds neither credentials nor snapshots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DetachedTable {
    name: Option<String>,
    metadata: Map<String, Value>,
}

impl Table {
    /// Describes the version that this handle shows, for workers in other processes.
    pub fn detach(&self) -> Result<DetachedTable> {
        let mut metadata: Map<String, Value> =
            serde_json::from_slice(&self.metadata().to_bytes()?).or_corrupt()?;
        metadata.retain(|key, _| KEYS.contains(&key.as_str()));
        if let Some(Value::Object(properties)) = metadata.get_mut("properties") {
            properties.retain(|key, _| PROPERTY_PREFIXES.iter().any(|it| key.starts_with(it)));
        }
        // A URL may hold a password.
        let name = Some(self.0.name().to_owned()).filter(|name| !name.contains('/'));
        Ok(DetachedTable { name, metadata })
    }
}

impl DetachedTable {
    /// Gives a handle for [`Scan::read_tasks`](crate::Scan::read_tasks) and
    /// [`Writer::finish`](crate::Writer::finish). It has no rows of its own, and cannot commit.
    ///
    /// It reaches files as `options` say. If they are those of a catalog that has the table, it
    /// uses the credentials that the catalog gives out.
    pub async fn open(&self, options: Options) -> Result<Table> {
        let (access, json) = (Access::new(&options)?, serde_json::to_vec(&self.metadata));
        let metadata = TableMetadata::from_bytes(&json.or_corrupt()?, &options.limits)?;
        let mut storage = access.storage.clone();
        let name = self.name.as_deref().unwrap_or(metadata.location()).to_owned();
        if let Ok(Address::Named(catalog, name)) = access.resolve(name.as_ref()) {
            match catalog.open(&name, &access).await {
                Ok(found) if found.version.metadata.table_uuid() == metadata.table_uuid() => {
                    storage = found.storage;
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        let version = Version::new(metadata, None);
        let pointer = Box::new(Fixed(version.clone()));
        Ok(Table(TableOperations::new(access, name.as_ref(), Opened { pointer, storage, version })))
    }
}

struct Fixed(Version);

#[async_trait]
impl Pointer for Fixed {
    async fn load(&self, _known: Option<&Version>) -> Result<Version> {
        Ok(self.0.clone())
    }

    async fn swap(&self, _: &Version, _: TableMetadata, _: &[Update]) -> Result<Version> {
        let message = "a detached table cannot commit; hand its files to the table that it is from";
        Err(Error::new(ErrorKind::ReadOnly, message))
    }
}
