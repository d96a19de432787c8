//! Detached tables: serialisable descriptions of a table, with which the workers of a distributed
//! engine read and write its data files.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Table;
use crate::catalog::{
    CatalogTable, Options, TableCatalog, TableCommit, TableContext, TableVersion,
};
use crate::commit::TableOperations;
use crate::io::failure::WithKind;
use crate::io::storage::if_found;
use crate::scan::Scan;

/// The fields of the table's metadata JSON that are sent to workers. These fields say how files are
/// read and written.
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
/// The prefixes of the properties that workers get. Other properties may hold access keys.
const PROPERTY_PREFIXES: [&str; 3] = ["growler.adopted-", "read.", "write."];

/// What another process needs in order to read a table's scan tasks and to write data files for the
/// table.
///
/// It can be serialised, and holds no credentials. It holds snapshots only if it comes from
/// `Table::detach_with_snapshots`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DetachedTable {
    name: Option<String>,
    metadata: Map<String, Value>,
}

impl Table {
    /// Describes the table for workers in other processes, at the version that this handle last
    /// loaded or committed.
    pub fn detach(&self) -> Result<DetachedTable> {
        self.detach_version(&self.metadata(), &[])
    }

    /// Like [`Table::detach`], but describes the version that `scan` reads, and includes that
    /// version's snapshots. A worker can then also plan scans and read changes.
    pub fn detach_with_snapshots(&self, scan: &Scan) -> Result<DetachedTable> {
        self.detach_version(scan.table_metadata(), &["snapshots", "current-snapshot-id", "refs"])
    }

    fn detach_version(&self, version: &TableMetadata, more_keys: &[&str]) -> Result<DetachedTable> {
        let mut metadata: Map<String, Value> =
            serde_json::from_slice(&version.to_bytes()?).or_corrupt()?;
        metadata.retain(|key, _| KEYS.iter().chain(more_keys).any(|it| it == key));
        if let Some(Value::Object(properties)) = metadata.get_mut("properties") {
            properties.retain(|key, _| PROPERTY_PREFIXES.iter().any(|it| key.starts_with(it)));
        }
        // Leave the name out if it is a path or URL, since a URL may contain a password.
        let name = Some(self.0.name().to_owned()).filter(|name| !name.contains('/'));
        Ok(DetachedTable { name, metadata })
    }
}

impl DetachedTable {
    /// Returns a table handle for use with [`Scan::read_tasks`](crate::Scan::read_tasks) and
    /// [`Writer::finish`](crate::Writer::finish). The handle cannot commit, and has snapshots to
    /// scan only if the table was detached with them.
    ///
    /// The handle accesses storage with `options`. If the options come from a catalog that has the
    /// table, the handle uses the credentials that the catalog vends.
    pub async fn open(&self, options: Options) -> Result<Table> {
        let mut context = options.context()?;
        let json = serde_json::to_vec(&self.metadata).or_corrupt()?;
        let version = TableVersion::new(TableMetadata::from_bytes(&json, &options.limits)?, None);
        let name = PathBuf::from(self.name.as_deref().unwrap_or(version.metadata.location()));
        if let Ok(mut original) = CatalogTable::locate(&name, &options, context.clone())
            && original.is_named()
            && if_found(original.open().await)?.is_some_and(|found| found.is_same_table(&version))
        {
            context = original.context().clone();
        }
        let catalog = CatalogTable::unnamed(Arc::new(Detached(version.clone())), &options, context);
        Ok(Table(TableOperations::new(&name, &options, catalog, version).await))
    }
}

/// The catalog of a detached table, which has one version and takes no commit.
struct Detached(TableVersion);

#[async_trait]
impl TableCatalog for Detached {
    async fn identity(&self) -> Result<String> {
        Ok("a detached table".to_owned())
    }

    async fn load(&self, _: &TableContext, _: Option<&TableVersion>) -> Result<TableVersion> {
        Ok(self.0.clone())
    }

    async fn commit(&self, _: &TableContext, _: &TableCommit) -> Result<TableVersion> {
        let message = "a detached table cannot commit; hand its files to the table that it is from";
        Err(Error::new(ErrorKind::ReadOnly, message))
    }
}
