//! The DataFusion catalog, which resolves the table names in SQL statements to Iceberg tables.

mod changes;
mod metadata_tables;
mod name;
mod open_table;
mod plain_files;
mod table;
mod view;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider, UrlTableFactory};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::TableType;
use growler::{Catalog, ErrorKind, Options, Table};

use metadata_tables::MetadataTableProvider;
use name::Name;
pub(crate) use name::Version;
use open_table::OpenTable;
pub use table::IcebergTable;
pub(crate) use table::POSITION_COLUMNS;

use crate::error::External;

/// The namespace that DataFusion assumes for an unqualified table name.
const DEFAULT_NAMESPACE: &str = "public";
/// The deepest that views may nest. Without a limit, planning would never end for views that refer
/// to each other.
const MAX_VIEW_DEPTH: usize = 16;

/// Iceberg tables as a DataFusion catalog. Each lookup returns the table's latest version.
///
/// A name that contains a `/`, or ends in `.metadata.json`, is read as a table's location. To query
/// a [metadata table](growler::MetadataTable), add its name as a suffix, such as `$snapshots` or
/// `$files`. Views stored in the catalog can be queried too. Views that SQL statements create are
/// kept only in memory.
#[derive(Clone, Debug)]
pub struct IcebergCatalog {
    shared: Arc<Shared>,
    /// How many nested views are being planned. It is 0 for the names in the user's own statement.
    view_depth: usize,
}

#[derive(Debug)]
struct Shared {
    tables: Tables,
    /// The open tables, keyed by [address](IcebergCatalog::address). They stay open so that later
    /// queries can reuse their cached manifests.
    opened: Mutex<HashMap<String, Arc<OpenTable>>>,
    /// The names of the tables in each namespace, as of the last [`IcebergCatalog::refresh`].
    listed: Mutex<BTreeMap<String, Vec<String>>>,
    /// Views and other tables that exist only in memory, keyed by namespace and name.
    in_memory: Mutex<BTreeMap<(String, String), Arc<dyn TableProvider>>>,
    /// The factory that opens plain Parquet, CSV and JSON files as tables.
    files: OnceLock<Arc<dyn UrlTableFactory>>,
}

#[derive(Debug)]
enum Tables {
    Catalog(Catalog),
    Folder(String, Options),
}

impl IcebergCatalog {
    /// Serves the tables of `catalog`, named `namespace.table`. A nested namespace goes in double
    /// quotes, as in `"sales.europe".orders`.
    pub fn new(catalog: Catalog) -> Self {
        Self::at(Tables::Catalog(catalog))
    }

    /// Serves tables that have no catalog and are found by their folder under `warehouse`, which is
    /// a local path or a URL. The table `orders` is in `warehouse/orders`, and `sales.orders` is in
    /// `warehouse/sales/orders`.
    pub fn folder(warehouse: impl Into<String>, options: Options) -> Self {
        Self::at(Tables::Folder(warehouse.into(), options))
    }

    fn at(tables: Tables) -> Self {
        let shared = Shared {
            tables,
            opened: Mutex::default(),
            listed: Mutex::default(),
            in_memory: Mutex::default(),
            files: OnceLock::new(),
        };
        Self { shared: Arc::new(shared), view_depth: 0 }
    }

    /// Reloads the list of namespaces and tables for `SHOW TABLES` and `information_schema`. Other
    /// queries do not need the list. If the tables come from a warehouse folder, that folder must
    /// be local, and only the tables directly inside it are listed.
    pub async fn refresh(&self) -> Result<()> {
        let mut listed = BTreeMap::new();
        match &self.shared.tables {
            Tables::Folder(warehouse, _) => {
                listed.insert(DEFAULT_NAMESPACE.to_owned(), local_tables(warehouse));
            }
            Tables::Catalog(catalog) => {
                let mut waiting = catalog.list_namespaces(None).await.external()?;
                while let Some(namespace) = waiting.pop() {
                    let nested = catalog.list_namespaces(Some(&namespace)).await.external()?;
                    waiting.extend(nested.into_iter().filter(|it| it.len() > namespace.len()));
                    let mut tables = catalog.list_tables(&namespace).await.external()?;
                    tables.extend(catalog.list_views(&namespace).await.unwrap_or_default());
                    let own_names = tables.iter().filter_map(|it| it.get(namespace.len() + 1..));
                    let own_names = own_names.map(|it| it.trim_matches('`').replace("``", "`"));
                    listed.insert(namespace.clone(), own_names.collect());
                }
            }
        }
        *locked(&self.shared.listed) = listed;
        Ok(())
    }

    pub(crate) fn read_files_with(&self, factory: Arc<dyn UrlTableFactory>) {
        self.shared.files.get_or_init(|| factory);
    }

    /// The catalog that holds the tables, or `None` if they are found by folder in a warehouse.
    pub(crate) fn growler_catalog(&self) -> Option<&Catalog> {
        if let Tables::Catalog(catalog) = &self.shared.tables { Some(catalog) } else { None }
    }

    pub(crate) fn options(&self) -> Options {
        match &self.shared.tables {
            Tables::Catalog(catalog) => catalog.options(),
            Tables::Folder(_, options) => options.clone(),
        }
    }

    /// Returns a table's address: its name in the catalog, or its location. To open the table, pass
    /// the address and [`Self::options`] to [`Table::open_with`].
    pub(crate) fn address(&self, namespace: &str, table: &str) -> String {
        let is_location = is_location(table);
        match &self.shared.tables {
            _ if is_location && table.contains(":/") => table.to_owned(),
            _ if is_location => std::path::Path::new(".").join(table).display().to_string(),
            Tables::Catalog(_) if table.contains(['.', '`']) => {
                format!("{namespace}.`{}`", table.replace('`', "``"))
            }
            Tables::Catalog(_) => format!("{namespace}.{table}"),
            Tables::Folder(warehouse, _) => match warehouse.trim_end_matches('/') {
                root if namespace == DEFAULT_NAMESPACE => format!("{root}/{table}"),
                root => format!("{root}/{namespace}/{table}"),
            },
        }
    }

    pub(crate) fn holds_in_memory(&self, namespace: &str, name: &str) -> bool {
        locked(&self.shared.in_memory).contains_key(&(namespace.to_owned(), name.to_owned()))
    }

    async fn view(&self, address: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(catalog) = self.growler_catalog().filter(|_| !is_location(address)) else {
            return Ok(None);
        };
        let Some(view) = catalog.load_view(address).await.external()? else { return Ok(None) };
        if self.view_depth == MAX_VIEW_DEPTH {
            return plan_err!(
                "views refer to one another in a circle, or over {MAX_VIEW_DEPTH} deep"
            );
        }
        let tables = Arc::new(Self { view_depth: self.view_depth + 1, ..self.clone() });
        match view::plan(&view, tables, catalog.name()).await {
            Ok(table) => Ok(Some(Arc::new(table))),
            Err(error) if self.view_depth > 0 => Err(error),
            Err(error) => {
                plan_err!("the view {address} cannot run here: {}", error.find_root().message())
            }
        }
    }

    async fn open(&self, address: String) -> Result<Option<Arc<OpenTable>>> {
        let known = locked(&self.shared.opened).get(&address).cloned();
        // Reuse the cached table if refreshing it succeeds. A refresh fails if the table was
        // dropped or replaced, and the code below then opens the address again.
        if let Some(known) = known
            && known.table.refresh().await.is_ok()
        {
            return Ok(Some(known));
        }
        let opened = match Table::open_with(&address, self.options()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => Arc::new(OpenTable::new(opened.external()?)),
        };
        locked(&self.shared.opened).insert(address, opened.clone());
        Ok(Some(opened))
    }
}

fn is_location(name: &str) -> bool {
    name.contains('/') || name.ends_with(".metadata.json")
}

fn local_tables(warehouse: &str) -> Vec<String> {
    let entries = std::fs::read_dir(warehouse).into_iter().flatten().flatten();
    let tables = entries.filter(|it| it.path().join("metadata/version-hint.text").is_file());
    let mut names: Vec<_> = tables.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CatalogProvider for IcebergCatalog {
    fn schema_names(&self) -> Vec<String> {
        let mut names: Vec<String> = locked(&self.shared.listed).keys().cloned().collect();
        names.extend(locked(&self.shared.in_memory).keys().map(|(namespace, _)| namespace.clone()));
        names.sort();
        names.dedup();
        names
    }

    /// Returns a namespace for any name, without checking that the namespace exists. A missing
    /// namespace is detected only when a table is looked up in it.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Namespace { catalog: self.clone(), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct Namespace {
    catalog: IcebergCatalog,
    name: String,
}

impl Namespace {
    fn in_memory(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        locked(&self.catalog.shared.in_memory).get(&(self.name.clone(), name.to_owned())).cloned()
    }
}

#[async_trait]
impl SchemaProvider for Namespace {
    fn table_names(&self) -> Vec<String> {
        let mut names =
            locked(&self.catalog.shared.listed).get(&self.name).cloned().unwrap_or_default();
        let in_memory = locked(&self.catalog.shared.in_memory);
        let views = in_memory.keys().filter(|(namespace, _)| *namespace == self.name);
        names.extend(views.map(|(_, name)| name.clone()));
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        // A stored view may read only the catalog's own tables and views, by their plain names,
        // since anyone may have written the view.
        let is_in_view = self.catalog.view_depth > 0;
        if is_in_view && (is_location(name) || name.contains(['.', '$', '@'])) {
            return Ok(None);
        }
        if let Some(table) = self.in_memory(name).filter(|_| !is_in_view) {
            return Ok(Some(table));
        }
        if let Some((table, range)) = changes::split_name(name) {
            let opened = self.catalog.open(self.catalog.address(&self.name, table)).await?;
            let provider = opened.map(|it| changes::ChangesProvider::new(&it.table, range));
            return Ok(provider.transpose()?.map(|it| Arc::new(it) as _));
        }
        let Name { table, part, version } = Name::parse(name);
        // Read a name as a plain file only if it has a data file's extension. A folder is not read
        // as plain Parquet, since it may be a damaged table whose files still hold deleted rows.
        if let Some(files) = self.catalog.shared.files.get()
            && version == Version::Current
            && [".parquet", ".csv", ".json"].iter().any(|ending| name.ends_with(ending))
            && !name.ends_with(".metadata.json")
        {
            return plain_files::open(&**files, name).await;
        }
        let Some(opened) = self.catalog.open(self.catalog.address(&self.name, table)).await? else {
            return if table == name {
                self.catalog.view(&self.catalog.address(&self.name, name)).await
            } else {
                Ok(None)
            };
        };
        Ok(Some(match part {
            Some(part) => Arc::new(MetadataTableProvider::new(opened, version, part)?),
            None => Arc::new(IcebergTable::at(opened, version)?),
        }))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(Some(self.in_memory(name).map_or(TableType::Base, |table| table.table_type())))
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(locked(&self.catalog.shared.in_memory).insert((self.name.clone(), name), table))
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(locked(&self.catalog.shared.in_memory).remove(&(self.name.clone(), name.to_owned())))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }
}
