//! Catalogs: what gives tables names, and decides which of two commits came first.

mod config;
mod entry;
mod folder;
mod name;
mod pointer;
mod records;
mod register;
#[cfg(feature = "rest")]
mod rest;
mod sql;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, Result, TableMetadata};

pub(crate) use entry::{Entry, check_in_place};
pub(crate) use folder::{
    Folder, OWNER, is_metadata_file, may_have_hint, number_in_name, retire_hint, version_number,
};
use name::Namespace;
pub(crate) use name::TableName;
pub(crate) use pointer::{Pointer, Version};
use records::FullName;
pub(crate) use records::Records;

use crate::storage::Storage;
use crate::table::Access;
use crate::{CreateTable, Options, Table, TableSchema};

/// The table property that has each commit delete the metadata files that leave the log.
pub(crate) const DELETE_OLD_VERSIONS: &str = "write.metadata.delete-after-commit.enabled";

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

/// One kind of catalog.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>>;
    async fn create_namespace(&self, namespace: &Namespace) -> Result<()>;
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;
    async fn tables(&self, namespace: &Namespace) -> Result<Vec<TableName>>;
    async fn open(&self, name: &TableName, access: &Access) -> Result<Opened>;

    /// Starts a table like `metadata`, whose location is empty if the catalog is to choose one.
    /// The first swap creates it, but unless it is `staged` it may exist already.
    async fn create(
        &self,
        name: &TableName,
        metadata: TableMetadata,
        staged: bool,
        access: &Access,
    ) -> Result<Opened>;

    /// Why it may seem to have no tables.
    async fn hint(&self) -> Option<String> {
        None
    }

    /// Whether it reads a file before it registers it. Its clients then need not be able to.
    fn checks_files(&self) -> bool {
        false
    }

    /// Whether [`Backend::register`] refuses a table that the catalog has under another name.
    fn refuses_second_names(&self) -> bool {
        false
    }

    /// Text that tells this catalog from others, for a table's folder to record. It holds no secret,
    /// and as little as possible that depends on how the catalog is reached.
    async fn identity(&self) -> Result<String>;

    /// The names under which the catalog has the table of `version`. One that cannot search for a
    /// table looks only at those in `likely`.
    async fn names_of(
        &self,
        version: &Version,
        likely: &[FullName],
        access: &Access,
    ) -> Result<Vec<FullName>>;

    async fn register(&self, name: &TableName, file: &str, access: &Access) -> Result<()>;
    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()>;
    async fn drop_table(&self, name: &TableName) -> Result<()>;
}

/// A table as its catalog gives it.
pub(crate) struct Opened {
    pub(crate) pointer: Box<dyn Pointer>,
    pub(crate) storage: Storage,
    pub(crate) version: Version,
}

/// Where a table's manifests go, and in a catalog its metadata files too.
pub(crate) fn metadata_folder(metadata: &TableMetadata) -> String {
    metadata.properties().get("write.metadata.path").map_or_else(
        || format!("{}/metadata", metadata.location()),
        |it| it.trim_end_matches('/').to_owned(),
    )
}

impl Catalog {
    /// Connects to a catalog, given by its URI or by its name in the config file or environment.
    ///
    /// A URI starts with `sqlite:`, `postgres://` or, for a REST catalog, `https://` or `http://`.
    /// `options` serve the catalog and all its tables, and override what is configured.
    pub async fn connect(catalog: &str, mut options: Options) -> Result<Self> {
        let mut properties = if catalog.contains([':', '=', '@']) {
            [("uri", catalog)].into_iter().collect()
        } else {
            config::named(catalog)?
        };
        if properties.get("uri") != Some(catalog) && properties.get("catalog-name").is_none() {
            properties.set("catalog-name", catalog);
        }
        (options.properties, options.catalog) =
            (properties.overridden_by(&options.properties), None);
        let uri = (options.properties.get("uri"))
            .ok_or_else(|| Error::invalid(format!("catalog `{catalog}` has no `uri`")))?;
        let uri = uri.strip_prefix("jdbc:").unwrap_or(uri);
        let backend: Arc<dyn Backend> = match uri.split([':', '+']).next() {
            #[cfg(feature = "rest")]
            Some("http" | "https") => Arc::new(rest::Rest::connect(&Access::new(&options)?).await?),
            #[cfg(not(feature = "rest"))]
            Some("http" | "https") => {
                return Err(crate::failure::missing_feature("a REST catalog", "rest"));
            }
            _ => Arc::new(sql::Sql::connect(uri, &options.properties).await?),
        };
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
        Ok(access.into_table(name.as_ref(), opened))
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

fn occupied(folder: &str) -> Error {
    Error::invalid("another table is here; register it, or choose an empty folder").in_file(folder)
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
