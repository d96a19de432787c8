//! `Catalog`, the public handle for creating, opening and listing tables by name.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use growler_format::{ErrorKind, Result, View};
use object_store::memory::InMemory;

use super::Table;
use crate::catalog::{
    CatalogTable, EarlierNames, MemoryCatalog, Namespace, Options, TableCatalog, TableName,
    TableVersion, connect, default_catalog, is_uri,
};
use crate::change::{CreateTable, TableSchema};
use crate::commit::TableOperations;
use crate::io::storage::SharedClients;
use crate::maintain::{Maintain, Purge};

/// The most object store clients that a catalog keeps for its tables to share. Each combination of
/// bucket and options needs one client.
const SHARED_CLIENTS: usize = 256;

/// A catalog of tables. Growler can share a catalog with Spark, Trino and pyiceberg.
///
/// Tables are named `namespace.table`, and namespaces can nest. If one part of a name contains a
/// dot, put that part in backticks. Clones are cheap. They share the connection, and their tables
/// share object store clients.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// let catalog = growler::Catalog::in_memory();
/// catalog.create_table("sales.orders", "id long, ts timestamptz").partition_by("day(ts)").await?;
///
/// assert_eq!(catalog.list_tables("sales").await?, ["sales.orders"]);
/// assert_eq!(catalog.open_table("sales.orders").await?.scan().count().await?, 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Catalog {
    catalog: Arc<dyn TableCatalog>,
    options: Options,
    name: Option<String>,
}

impl Catalog {
    /// Connects to a catalog, given by its URI or by its name in the config file or environment.
    ///
    /// A URI starts with `sqlite:`, `postgres://`, `glue:`, `thrift://` for a Hive metastore,
    /// `https://` or `http://` for a REST catalog, or `arn:` for a bucket of S3 Tables.
    /// `options` apply to the catalog and all its tables, and override the config file and
    /// environment.
    pub async fn connect(catalog: &str, mut options: Options) -> Result<Self> {
        let name = (!is_uri(catalog)).then(|| catalog.to_owned());
        let catalog = connect(catalog, &mut options).await?;
        Ok(Self { name, ..Self::with_options(catalog, options) })
    }

    /// Returns the name or URI of the default catalog: the variable `GROWLER_CATALOG`, or else
    /// `default-catalog` in the config file.
    pub fn configured_default() -> Result<Option<String>> {
        default_catalog()
    }

    /// Uses your own catalog implementation. `options` apply to all its tables. New tables go in
    /// the folder that the `warehouse` property of `options` names.
    pub fn new(catalog: impl TableCatalog + 'static, options: Options) -> Self {
        Self::with_options(Arc::new(catalog), Options { hive_tables: None, ..options })
    }

    /// Returns an empty catalog for tests, which keeps its names and its tables' files in memory.
    pub fn in_memory() -> Self {
        let warehouse = "memory://warehouse";
        let options = Options::new().store(warehouse, Arc::new(InMemory::new()));
        Self::new(MemoryCatalog::default(), options.property("warehouse", warehouse))
    }

    fn with_options(catalog: Arc<dyn TableCatalog>, mut options: Options) -> Self {
        options.catalog = Some(catalog.clone());
        options.clients = Some(Arc::new(SharedClients::new(SHARED_CLIENTS)));
        Self { catalog, options, name: None }
    }

    /// Returns options that make calls such as [`Table::open_with`] accept a table's name in this
    /// catalog in place of its location. A URL, a metadata file, or a path that starts with `/` or
    /// `.` still counts as a location, and is reached with this catalog's storage options.
    pub fn options(&self) -> Options {
        self.options.clone()
    }

    /// Opens a table.
    pub async fn open_table(&self, name: &str) -> Result<Table> {
        TableOperations::open_named(name, &self.options).await.map(Table)
    }

    /// Starts to create a table, and its namespace if that is missing. Await the result.
    pub fn create_table(&self, name: &str, schema: impl Into<TableSchema>) -> CreateTable {
        Table::create(name, schema).options(self.options())
    }

    /// Registers an existing table under `name`. `location` is its metadata file or its folder.
    ///
    /// If the table had no catalog, it belongs to this one from now on. It becomes read-only when
    /// opened by its path, and so do handles that were already opened that way. You can undo the
    /// registration until the first commit through the catalog. To do so, drop the name, open the
    /// folder, and use [`Table::alter`] to unset `growler.registered-as`, with no other change.
    ///
    /// A table from another catalog keeps its name there until [`Catalog::drop_table`] removes that
    /// name, before or after this call. While the table has [two names](Table::other_names),
    /// [`Table::expire`] and [`Table::clean`] refuse to run.
    ///
    /// A copy of a table's folder is refused, since the copied metadata still points to the
    /// original's files.
    pub async fn register_table(&self, name: &str, location: &str) -> Result<Table> {
        let mut table = self.table(name)?;
        let version = table.register(location, EarlierNames::Stay).await?;
        Ok(self.handle(name, table, version).await)
    }

    /// Records that `name` is the table's only name in any catalog. Use this when another program
    /// has dropped the table's other names, or when the catalogs that held them are gone. If
    /// `location` is given, the table there is first registered as `name`.
    ///
    /// From then on, expiry and orphan removal delete files that only the other names needed.
    pub async fn take_over_table(&self, name: &str, location: Option<&str>) -> Result<Table> {
        let mut table = self.table(name)?;
        let version = match location {
            Some(location) => table.register(location, EarlierNames::AreGone).await?,
            None => table.open().await?,
        };
        table.take_over(&version).await?;
        Ok(self.handle(name, table, version).await)
    }

    /// Removes a table's name. Its files stay, so its [`Table::metadata_location`] can be
    /// registered again, in this catalog or another.
    pub async fn drop_table(&self, name: &str) -> Result<()> {
        self.table(name)?.drop_name().await
    }

    /// Removes a table's name, and deletes the files in its data and metadata folders. Adopted
    /// files stay. If [`Table::clean`] would refuse to run on the table, nothing changes. Await the
    /// result to do it.
    pub fn purge_table(&self, name: &str) -> Purge {
        Purge::new(name, self.options())
    }

    /// Runs [`Table::maintain`] on every table of the catalog. Await the result to do it.
    pub fn maintain(&self) -> Maintain {
        Maintain::new([""; 0]).options(self.options())
    }

    /// Renames a table. The new name may be in another namespace, which must exist. The table's
    /// files do not move.
    pub async fn rename_table(&self, from: &str, to: &str) -> Result<()> {
        self.catalog.rename_table(&TableName::parse(from)?, &TableName::parse(to)?).await
    }

    /// The full names of the tables directly in a namespace, sorted.
    pub async fn list_tables(&self, namespace: &str) -> Result<Vec<String>> {
        Ok(sorted(self.catalog.list_tables(&Namespace::parse(namespace)?).await?))
    }

    /// The full names of the views directly in a namespace, sorted. REST and SQL catalogs have views.
    pub async fn list_views(&self, namespace: &str) -> Result<Vec<String>> {
        Ok(sorted(self.catalog.list_views(&Namespace::parse(namespace)?).await?))
    }

    /// Returns the current version of a view, or `None` if the catalog has no view of that name.
    pub async fn load_view(&self, name: &str) -> Result<Option<View>> {
        self.table(name)?.load_view().await
    }

    /// The name by which queries refer to this catalog: the option `catalog-name`, or else the
    /// catalog's name in the config file or environment.
    pub fn name(&self) -> Option<&str> {
        self.options.connection.get("catalog-name").or(self.name.as_deref())
    }

    /// The sorted full names of the namespaces directly in `parent`. With `None`, lists the
    /// top-level namespaces.
    pub async fn list_namespaces(&self, parent: Option<&str>) -> Result<Vec<String>> {
        let parent = parent.map(Namespace::parse).transpose()?.unwrap_or_default();
        // A catalog without nested namespaces refuses to list a namespace's children.
        let is_flat = |kind| matches!(kind, ErrorKind::InvalidInput | ErrorKind::Unsupported);
        match self.catalog.list_namespaces(&parent).await {
            Err(error) if is_flat(error.kind()) && !parent.levels.is_empty() => Ok(Vec::new()),
            listed => Ok(sorted(listed?)),
        }
    }

    /// Returns a likely reason why the catalog lists no tables, to show to a person. A SQL catalog
    /// gives a reason if all the tables in its database are under other catalog names.
    pub async fn why_empty(&self) -> Option<String> {
        self.catalog.why_empty().await
    }

    /// Creates an empty namespace.
    pub async fn create_namespace(&self, namespace: &str) -> Result<()> {
        self.catalog.create_namespace(&Namespace::parse(namespace)?).await
    }

    /// Removes a namespace, which must be empty.
    pub async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        self.catalog.drop_namespace(&Namespace::parse(namespace)?).await
    }

    fn table(&self, name: &str) -> Result<CatalogTable> {
        CatalogTable::named(name, &self.options)
    }

    async fn handle(&self, name: &str, table: CatalogTable, version: TableVersion) -> Table {
        Table(TableOperations::new(name.as_ref(), &self.options, table, version).await)
    }
}

fn sorted(names: Vec<impl ToString>) -> Vec<String> {
    let names: BTreeSet<_> = names.iter().map(ToString::to_string).collect();
    names.into_iter().collect()
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("options", &self.options).finish_non_exhaustive()
    }
}
