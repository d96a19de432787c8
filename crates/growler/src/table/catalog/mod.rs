//! The handle through which a catalog's tables are reached by name.

mod register;

use std::fmt;
use std::sync::Arc;

use growler_format::Result;

use super::Table;
use crate::catalog::{Access, Backend, Namespace, Options, TableName, connect};
use crate::change::{CreateTable, TableSchema};
use crate::commit::TableOperations;

/// A SQL or REST catalog, which Growler can share with Spark, Trino and pyiceberg.
///
/// Tables are named `namespace.table`, and namespaces can nest. A part that holds a dot goes in
/// backticks. Clones are cheap and share the connection.
///
/// ```
/// use growler::{Catalog, Options};
///
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let warehouse = folder.path().display();
/// let options = Options::new().property("warehouse", &warehouse);
/// let catalog = Catalog::connect(&format!("sqlite:{warehouse}/catalog.db"), options).await?;
/// catalog.create_table("sales.orders", "id long, ts timestamptz").partition_by("day(ts)").await?;
///
/// assert_eq!(catalog.list_tables("sales").await?, ["sales.orders"]);
/// assert_eq!(catalog.open_table("sales.orders").await?.scan().count().await?, 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Catalog {
    backend: Arc<dyn Backend>,
    options: Options,
}

impl Catalog {
    /// Connects to a catalog, given by its URI or by its name in the config file or environment.
    ///
    /// A URI starts with `sqlite:`, `postgres://` or, for a REST catalog, `https://` or `http://`.
    /// `options` serve the catalog and all its tables, and override what is configured.
    pub async fn connect(catalog: &str, mut options: Options) -> Result<Self> {
        let backend = connect(catalog, &mut options).await?;
        Ok(Self { backend, options })
    }

    /// Options with which every call that takes a table's location, such as [`Table::open_with`],
    /// takes its name in this catalog. A URL, a metadata file, or a path that starts with `/` or
    /// `.` is still a location, and is reached with this catalog's storage settings.
    pub fn options(&self) -> Options {
        let mut options = self.options.clone();
        options.catalog = Some(self.backend.clone());
        options
    }

    /// Opens a table.
    pub async fn open_table(&self, name: &str) -> Result<Table> {
        let access = Access::new(&self.options)?;
        let opened = self.backend.open(&TableName::parse(name)?, &access).await?;
        Ok(Table(TableOperations::new(access, name.as_ref(), opened)))
    }

    /// Starts to create a table, and its namespace if that is missing. Await the result.
    pub fn create_table(&self, name: &str, schema: impl Into<TableSchema>) -> CreateTable {
        Table::create(name, schema).options(self.options())
    }

    /// Renames a table, also into another namespace, which must exist. Its files do not move.
    pub async fn rename_table(&self, from: &str, to: &str) -> Result<()> {
        self.backend.rename(&TableName::parse(from)?, &TableName::parse(to)?).await
    }

    /// The full names of the tables directly in a namespace, sorted.
    pub async fn list_tables(&self, namespace: &str) -> Result<Vec<String>> {
        Ok(sorted(self.backend.tables(&Namespace::parse(namespace)?).await?))
    }

    /// The full names of the namespaces directly in `parent`, or at the top, sorted.
    pub async fn list_namespaces(&self, parent: Option<&str>) -> Result<Vec<String>> {
        let parent = parent.map(Namespace::parse).transpose()?.unwrap_or_default();
        Ok(sorted(self.backend.namespaces(&parent).await?))
    }

    /// A likely reason, to show to a person, why the catalog lists no tables.
    #[doc(hidden)]
    pub async fn why_empty(&self) -> Option<String> {
        self.backend.hint().await
    }

    /// Creates an empty namespace.
    pub async fn create_namespace(&self, namespace: &str) -> Result<()> {
        self.backend.create_namespace(&Namespace::parse(namespace)?).await
    }

    /// Removes a namespace, which must be empty.
    pub async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        self.backend.drop_namespace(&Namespace::parse(namespace)?).await
    }
}

fn sorted(names: Vec<impl ToString>) -> Vec<String> {
    let names: std::collections::BTreeSet<_> = names.iter().map(ToString::to_string).collect();
    names.into_iter().collect()
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("options", &self.options).finish_non_exhaustive()
    }
}
