//! The public handles `Table` and `Catalog`. Their methods delegate the work to other modules.

mod catalog;
mod change;
mod create;
mod detached;
mod inspect;
mod layout;
mod maintain;
mod refs;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use growler_format::manifest::ManifestFile;
use growler_format::{Result, Schema, Snapshot, TableMetadata};

pub use catalog::Catalog;
pub use detached::DetachedTable;

use crate::batch::arrow_schema;
use crate::catalog::Options;
use crate::change::{CreateTable, TableSchema};
use crate::commit::TableOperations;
use crate::scan::Scan;

/// An Iceberg table.
///
/// A handle shows the version of the table that it last loaded or committed. Call
/// [`Table::refresh`] to see other writers' commits. Clones are cheap, and all show the same
/// version.
#[derive(Clone)]
pub struct Table(pub(crate) TableOperations);

impl Table {
    /// Starts to create a table in a folder. Await the result to create it.
    pub fn create(location: impl AsRef<Path>, schema: impl Into<TableSchema>) -> CreateTable {
        CreateTable::new(location.as_ref(), schema.into())
    }

    /// Like [`Table::create`], but if the table exists, opens it unchanged.
    pub fn open_or_create(
        location: impl AsRef<Path>,
        schema: impl Into<TableSchema>,
    ) -> CreateTable {
        Self::create(location, schema).or_open()
    }

    /// Opens the table in a folder, which can be a URL such as `s3://bucket/orders`. Given a
    /// `*.metadata.json` file instead, it opens that version read-only. See
    /// [`Catalog`](crate::Catalog) for tables that have a name.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(location, Options::new()).await
    }

    /// Like [`Table::open`], with settings.
    pub async fn open_with(location: impl AsRef<Path>, options: Options) -> Result<Self> {
        TableOperations::open(location.as_ref(), options).await.map(Self)
    }

    /// Catches up with the commits of other handles and programs.
    pub async fn refresh(&self) -> Result<()> {
        self.0.refresh().await
    }

    /// Starts a scan of the version that this handle now shows.
    pub fn scan(&self) -> Scan {
        Scan::new(&self.0, self.metadata())
    }

    /// The table's schemas, partition specs, properties and snapshots.
    pub fn metadata(&self) -> Arc<TableMetadata> {
        self.0.metadata()
    }

    /// The location of the file that holds [`Table::metadata`]. It is `None` if the table's
    /// creation was staged and nothing has been committed yet.
    pub fn metadata_location(&self) -> Option<String> {
        self.0.version().file
    }

    /// Describes the other names under which this table is registered in catalogs. Only names
    /// recorded in the table's folder or in its own catalog are found. While the table has another
    /// name, [`Table::expire`] and [`Table::clean`] refuse to run.
    pub async fn other_names(&self) -> Result<Vec<String>> {
        self.0.other_names().await
    }

    /// The current schema.
    pub fn schema(&self) -> Arc<Schema> {
        self.0.schema()
    }

    /// The current schema, with the Arrow types in which scans return it.
    pub fn arrow_schema(&self) -> Result<SchemaRef> {
        arrow_schema(self.schema().fields())
    }

    /// The manifests of one of the table's snapshots.
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        Ok(self.0.context().manifest_list(&self.metadata(), snapshot).await?.0)
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
