//! What Glue and a Hive metastore have in common. Both have one level of namespaces, called
//! databases, and names in lower case. Both hold tables of any format, and an Iceberg table is one
//! whose parameters say so and name its metadata file.

mod columns;

use std::collections::BTreeMap;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata};

pub(super) use self::columns::{comment, hive_type};
use super::hive_table::{HiveTable, HiveTables};
use super::{
    Metastore, Namespace, Swap, TableCatalog, TableCommit, TableContext, TableName, TableVersion,
};
use crate::io::storage::if_found;

pub(super) const METADATA_LOCATION: &str = "metadata_location";
pub(super) const TABLE_TYPE: &str = "table_type";

pub(super) type Parameters = BTreeMap<String, String>;

/// A table's database and its own name.
#[derive(Clone, Debug)]
pub(super) struct Key {
    pub(super) database: String,
    pub(super) table: String,
}

/// A new version of a table, for Glue or a Hive metastore to make current.
pub(super) struct NewVersion<'a> {
    /// The version that must still be current, or `None` for a new table.
    pub(super) base: Option<&'a TableVersion>,
    pub(super) file: &'a str,
    pub(super) metadata: &'a TableMetadata,
}

/// The calls that Glue and a Hive metastore each implement. A call fails with `NotFound` if a name
/// is missing, with `AlreadyExists` if a name is taken, and with `CommitUnknown` if the outcome of
/// a change is unknown.
#[async_trait]
pub(super) trait Databases: Send + Sync {
    fn identity(&self) -> String;
    async fn databases(&self) -> Result<Vec<String>>;
    async fn database_location(&self, database: &str) -> Result<Option<String>>;
    async fn create_database(&self, database: &str, location: Option<String>) -> Result<()>;
    async fn drop_database(&self, database: &str) -> Result<()>;
    /// The names and parameters of a database's tables and views, of any format.
    async fn tables(&self, database: &str) -> Result<Vec<(String, Parameters)>>;
    async fn parameters(&self, key: &Key) -> Result<Parameters>;
    /// Makes `version` current. Returns false if the table is not at the base version, or if a new
    /// table's name is taken.
    async fn swap(&self, key: &Key, version: &NewVersion<'_>) -> Result<bool>;
    async fn rename(&self, from: &Key, to: &Key) -> Result<()>;
    /// Removes a table's entry, and none of its files.
    async fn drop_table(&self, key: &Key) -> Result<()>;
    async fn hive_table(&self, key: &Key) -> Result<HiveTable>;
}

/// A catalog that is backed by Glue or a Hive metastore.
pub(super) struct HiveStyle {
    pub(super) service: Box<dyn Databases>,
    pub(super) warehouse: Option<String>,
}

/// Returns the metadata file that a table's parameters name, or `None` if it is not an Iceberg
/// table.
pub(super) fn metadata_file(parameters: &Parameters) -> Option<&str> {
    let kind = parameters.get(TABLE_TYPE)?;
    parameters
        .get(METADATA_LOCATION)
        .filter(|_| kind.eq_ignore_ascii_case("iceberg"))
        .map(|it| &**it)
}

impl NewVersion<'_> {
    pub(super) fn expected_file(&self) -> Option<&str> {
        self.base?.file.as_deref()
    }

    /// Sets the parameters by which every engine finds this version's metadata file.
    pub(super) fn point(&self, parameters: &mut Parameters) {
        parameters.insert(TABLE_TYPE.into(), "ICEBERG".into());
        parameters.insert(METADATA_LOCATION.into(), self.file.into());
        if let Some(previous) = self.expected_file() {
            parameters.insert("previous_metadata_location".into(), previous.into());
        }
    }
}

/// Returns `name`, or fails if it is not in lower case. The services store names in lower case, so
/// another spelling would look like a second name for the same table or database.
fn lower_case(name: &str) -> Result<String> {
    match name.to_lowercase() {
        lower if lower == name => Ok(lower),
        lower => {
            Err(Error::invalid(format!("this catalog's names are in lower case, as `{lower}`")))
        }
    }
}

fn database(namespace: &Namespace) -> Result<String> {
    match namespace.levels.as_slice() {
        [name] => lower_case(name),
        _ => Err(Error::invalid(format!(
            "this catalog's namespaces do not nest, as {namespace} does"
        ))),
    }
}

fn key(name: &TableName) -> Result<Key> {
    Ok(Key { database: database(&name.namespace)?, table: lower_case(&name.name)? })
}

/// Returns `own`, an error in Growler's wording, if the service's `error` has the same kind.
/// Otherwise returns `error`.
fn worded(error: Error, own: Error) -> Error {
    if error.kind() == own.kind() { own } else { error }
}

impl HiveStyle {
    fn default_folder(&self, database: &str) -> Option<String> {
        self.warehouse.as_ref().map(|root| format!("{}/{database}.db", root.trim_end_matches('/')))
    }

    async fn check_exists(&self, namespace: &Namespace) -> Result<()> {
        let found = self.service.database_location(&database(namespace)?).await;
        found.map(drop).map_err(|error| worded(error, namespace.not_found()))
    }

    async fn ensure_namespace(&self, namespace: &Namespace) -> Result<()> {
        if if_found(self.check_exists(namespace).await)?.is_none()
            && let Err(error) = self.create_namespace(namespace).await
            && self.check_exists(namespace).await.is_err()
        {
            return Err(Error::new(
                ErrorKind::Io,
                format!("creating namespace {namespace}: {error}"),
            ));
        }
        Ok(())
    }

    async fn swap_version(&self, name: &TableName, version: NewVersion<'_>) -> Result<Swap> {
        let swapping = async {
            let key = key(name)?;
            if version.base.is_none() {
                self.ensure_namespace(&name.namespace).await?;
            }
            self.service.swap(&key, &version).await
        };
        match swapping.await {
            Ok(true) => Ok(Swap::Done),
            Ok(false) => Ok(Swap::Stale),
            Err(error) if error.kind() == ErrorKind::CommitUnknown => Err(error),
            Err(error) => Ok(Swap::Refused(error)),
        }
    }
}

#[async_trait]
impl Metastore for HiveStyle {
    async fn current_file(&self, name: &TableName) -> Result<Option<String>> {
        let Some(parameters) = if_found(self.service.parameters(&key(name)?).await)? else {
            return Ok(None);
        };
        let other = || {
            let advice = "a Hive-style table of Parquet can be adopted under another name";
            Error::invalid(format!("{name} is not an Iceberg table; {advice}"))
        };
        metadata_file(&parameters).map(|file| Some(file.to_owned())).ok_or_else(other)
    }

    async fn swap(
        &self,
        name: &TableName,
        expected: Option<&str>,
        file: &str,
        metadata: &TableMetadata,
    ) -> Result<Swap> {
        let base = TableVersion::new(metadata.clone(), expected.map(str::to_owned));
        self.swap_from(name, &base, file, metadata).await
    }

    async fn swap_from(
        &self,
        name: &TableName,
        base: &TableVersion,
        file: &str,
        metadata: &TableMetadata,
    ) -> Result<Swap> {
        let base = Some(base).filter(|base| base.file.is_some());
        self.swap_version(name, NewVersion { base, file, metadata }).await
    }
}

#[async_trait]
impl TableCatalog for HiveStyle {
    async fn identity(&self) -> Result<String> {
        Ok(self.service.identity())
    }

    async fn load(
        &self,
        table: &TableContext,
        known: Option<&TableVersion>,
    ) -> Result<TableVersion> {
        self.load_current_file(table, known).await
    }

    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        self.write_and_swap(table, commit).await
    }

    async fn register(&self, table: &TableContext, file: &str) -> Result<()> {
        self.register_file(table, file).await
    }

    async fn create(
        &self,
        table: &mut TableContext,
        metadata: TableMetadata,
        _staged: bool,
    ) -> Result<TableVersion> {
        if self.current_file(table.name()).await?.is_some() {
            return Err(table.name().already_exists());
        }
        let namespace = &table.name().namespace;
        let database = database(namespace)?;
        let mut folder = None;
        if metadata.location().is_empty() {
            let stored = if_found(self.service.database_location(&database).await)?;
            folder = stored.flatten().or(self.default_folder(&database));
        }
        table.place(metadata, folder.as_deref()).await
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.check_exists(&to.namespace).await?;
        self.current_file(from).await?.ok_or_else(|| from.not_found())?;
        if if_found(self.service.parameters(&key(to)?).await)?.is_some() {
            return Err(to.already_exists());
        }
        let renamed = self.service.rename(&key(from)?, &key(to)?).await;
        renamed.map_err(|error| worded(error, to.already_exists()))
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.current_file(name).await?.ok_or_else(|| name.not_found())?;
        self.service.drop_table(&key(name)?).await.map_err(|error| worded(error, name.not_found()))
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        let tables = self.service.tables(&database(namespace)?).await;
        let tables = tables.map_err(|error| worded(error, namespace.not_found()))?;
        if tables.is_empty() {
            self.check_exists(namespace).await?;
        }
        let own = tables.into_iter().filter(|(_, parameters)| metadata_file(parameters).is_some());
        Ok(own.map(|(name, _)| TableName { namespace: namespace.clone(), name }).collect())
    }

    async fn list_namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        if !parent.levels.is_empty() {
            return self.check_exists(parent).await.map(|()| Vec::new());
        }
        let names = self.service.databases().await?;
        Ok(names.into_iter().map(|name| Namespace { levels: vec![name] }).collect())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        let database = database(namespace)?;
        let location = self.default_folder(&database);
        let created = self.service.create_database(&database, location).await;
        created.map_err(|error| worded(error, namespace.already_exists()))
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.check_exists(namespace).await?;
        let database = database(namespace)?;
        // Refuse a database that has tables, since Glue would drop them too, whatever their format.
        if !self.service.tables(&database).await?.is_empty() {
            return Err(namespace.not_empty());
        }
        self.service.drop_database(&database).await
    }
}

#[async_trait]
impl HiveTables for HiveStyle {
    async fn hive_table(&self, name: &TableName) -> Result<HiveTable> {
        self.service.hive_table(&key(name)?).await.map_err(|error| worded(error, name.not_found()))
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}
