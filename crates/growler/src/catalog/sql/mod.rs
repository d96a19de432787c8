//! The SQL catalog. It uses the same database tables as Java's JDBC catalog and pyiceberg's.

mod database;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata, View};
use tokio::sync::OnceCell;

use self::database::{Database, Failure, Outcome};
use super::table_catalog::{TableCatalog, explain_missing};
use super::{
    FullName, Metastore, Namespace, Swap, TableCommit, TableContext, TableName, TableVersion,
};
use crate::io::connection::ConnectionOptions;
use crate::io::storage::is_same_folder;

const CREATE_TABLES: &str = "CREATE TABLE IF NOT EXISTS iceberg_tables (
    catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL,
    table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000),
    previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
    PRIMARY KEY (catalog_name, table_namespace, table_name))";

const CREATE_NAMESPACES: &str = "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
    catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
    property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
    PRIMARY KEY (catalog_name, namespace, property_key))";

/// The SQL condition that selects one row of `iceberg_tables` by its primary key.
const KEY: &str = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3";

pub(super) struct Sql {
    database: Box<dyn Database>,
    /// The catalog's name, since one database can hold many catalogs.
    name: String,
    /// Whether `iceberg_tables` has the column `iceberg_type`, which tells tables from views. By
    /// default, Java's JDBC catalog does not create that column.
    has_types: bool,
    database_identity: OnceCell<String>,
}

impl Sql {
    /// `target` is what follows the URI's scheme.
    #[cfg(feature = "sqlite")]
    pub(super) async fn sqlite(target: &str, options: &ConnectionOptions) -> Result<Self> {
        Self::new(Box::new(sqlite::Sqlite::open(target).await?), options).await
    }

    /// `target` is what follows the URI's scheme.
    #[cfg(feature = "postgres")]
    pub(super) async fn postgres(target: &str, options: &ConnectionOptions) -> Result<Self> {
        Self::new(Box::new(postgres::Postgres::new(target, options)?), options).await
    }

    async fn new(database: Box<dyn Database>, options: &ConnectionOptions) -> Result<Self> {
        // Create the catalog's own database tables only if they are missing, so that a user without
        // the right to create them can still connect.
        for (table, create) in
            [("iceberg_tables", CREATE_TABLES), ("iceberg_namespace_properties", CREATE_NAMESPACES)]
        {
            if !database.has_column(table, "catalog_name").await?
                && let Err(failure) = database.execute(create, &[]).await
                && !database.has_column(table, "catalog_name").await?
            {
                return Err(failure.into());
            }
        }
        let has_types = database.has_column("iceberg_tables", "iceberg_type").await?;
        let name = options.get("catalog-name").unwrap_or("default").to_owned();
        Ok(Self { database, name, has_types, database_identity: OnceCell::new() })
    }

    /// The SQL condition that leaves out views.
    fn is_table(&self) -> &'static str {
        if self.has_types { "(iceberg_type = 'TABLE' OR iceberg_type IS NULL)" } else { "1 = 1" }
    }

    fn is_view(&self) -> &'static str {
        if self.has_types { "iceberg_type = 'VIEW'" } else { "1 = 0" }
    }

    /// Lists the tables or views directly in `namespace`. The SQL `condition` chooses which.
    async fn list(&self, namespace: &Namespace, condition: &str) -> Result<Vec<TableName>> {
        let sql = format!(
            "SELECT table_name FROM iceberg_tables \
             WHERE catalog_name = $1 AND table_namespace = $2 AND {condition}"
        );
        let names = self.database.query(&sql, &[&self.name, &joined(namespace)?]).await?;
        if names.is_empty() {
            self.require(namespace).await?;
        }
        Ok(names.into_iter().map(|name| TableName { namespace: namespace.clone(), name }).collect())
    }

    /// Runs a statement with the table's primary key as its first three parameters, followed by
    /// `more`. Returns the number of rows changed.
    async fn change(&self, sql: &str, table: &TableName, more: &[&str]) -> Outcome<u64> {
        let namespace = joined(&table.namespace)?;
        self.database.execute(sql, &[&[&*self.name, &namespace, &table.name], more].concat()).await
    }

    /// Selects `column` from the table's row in `iceberg_tables`. Returns `None` if there is no
    /// such row, or if the row does not meet `condition`.
    async fn select(
        &self,
        column: &str,
        table: &TableName,
        condition: &str,
    ) -> Result<Option<String>> {
        let sql = format!("SELECT {column} FROM iceberg_tables WHERE {KEY} AND {condition}");
        let key = [&*self.name, &joined(&table.namespace)?, &table.name];
        Ok(self.database.query(&sql, &key).await?.pop())
    }

    /// Inserts the table's row. Returns the number of rows inserted: 0 if the name is taken.
    async fn insert(&self, table: &TableName, file: &str) -> Outcome<u64> {
        let (column, value) =
            if self.has_types { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
        let sql = format!(
            "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, \
             metadata_location{column}) VALUES ($1, $2, $3, $4{value}) ON CONFLICT DO NOTHING"
        );
        let count = self.change(&sql, table, &[file]).await?;
        // Give the namespace its own row too. Otherwise it would exist only through its tables'
        // rows, and would vanish when the last table is dropped.
        if count > 0 {
            let _ = self.insert_namespace(&table.namespace).await;
        }
        Ok(count)
    }

    async fn insert_namespace(&self, namespace: &Namespace) -> Result<u64> {
        let sql = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, \
            property_key, property_value) VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING";
        Ok(self.database.execute(sql, &[&self.name, &joined(namespace)?]).await?)
    }

    /// Returns the namespaces at or below `parent` that appear in some row of the database. The
    /// result is empty if `parent` does not exist, or is the root of an empty catalog.
    async fn under(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        let sql = "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1 \
            UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
        let texts = self.database.query(sql, &[&self.name]).await?;
        let all = texts.iter().map(|text| split(text));
        Ok(all.filter(|namespace| namespace.levels.starts_with(&parent.levels)).collect())
    }

    /// Like [`Self::under`], but fails if the namespace does not exist.
    async fn require(&self, namespace: &Namespace) -> Result<Vec<Namespace>> {
        match self.under(namespace).await? {
            found if found.is_empty() && !namespace.levels.is_empty() => {
                Err(explain_missing(self, namespace.not_found()).await)
            }
            found => Ok(found),
        }
    }

    /// The identity of the catalog called `name` in this database.
    async fn identity_of(&self, name: &str) -> Result<String> {
        let database = self.database_identity.get_or_try_init(|| self.database.identity()).await?;
        Ok(format!("catalog `{name}` of {database}"))
    }

    /// Returns the names of the tables whose metadata file is `file`, from every catalog in this
    /// database.
    async fn names_at(&self, file: &str) -> Result<Vec<FullName>> {
        let sql = "SELECT DISTINCT catalog_name FROM iceberg_tables WHERE metadata_location = $1";
        let mut names = Vec::new();
        for catalog_name in self.database.query(sql, &[file]).await? {
            let catalog = self.identity_of(&catalog_name).await?;
            let rows = "FROM iceberg_tables WHERE metadata_location = $1 AND catalog_name = $2";
            let sql = format!("SELECT DISTINCT table_namespace {rows}");
            for namespace in self.database.query(&sql, &[file, &catalog_name]).await? {
                let sql = format!("SELECT table_name {rows} AND table_namespace = $3");
                for name in self.database.query(&sql, &[file, &catalog_name, &namespace]).await? {
                    let table = TableName { namespace: split(&namespace), name };
                    names.push(FullName::new(catalog.clone(), &table));
                }
            }
        }
        Ok(names)
    }
}

#[async_trait]
impl Metastore for Sql {
    async fn current_file(&self, name: &TableName) -> Result<Option<String>> {
        self.select("metadata_location", name, self.is_table()).await
    }

    async fn swap(
        &self,
        name: &TableName,
        expected: Option<&str>,
        file: &str,
        _: &TableMetadata,
    ) -> Result<Swap> {
        let update = format!(
            "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 \
             WHERE {KEY} AND metadata_location = $5 AND {}",
            self.is_table()
        );
        let changed_rows = match expected {
            Some(previous) => self.change(&update, name, &[file, previous]).await,
            None => self.insert(name, file).await,
        };
        match changed_rows {
            Ok(0) => Ok(Swap::Stale),
            Ok(_) => Ok(Swap::Done),
            Err(Failure::Refused(error)) => Ok(Swap::Refused(error)),
            Err(Failure::Unclear(error)) => Err(error),
        }
    }

    /// Searches every catalog in the database for a table that points to `file`, even if its row
    /// spells the folder differently.
    async fn is_in_use(&self, file: &str) -> Result<bool> {
        let (folder, name) = file.rsplit_once('/').unwrap_or((".", file));
        let sql = "SELECT metadata_location FROM iceberg_tables WHERE metadata_location LIKE $1";
        let files = self.database.query(sql, &[&format!("%/{name}")]).await?;
        let mut found = files.iter().filter_map(|file| file.rsplit_once('/'));
        Ok(found.any(|(other, _)| is_same_folder(other, folder)))
    }
}

#[async_trait]
impl TableCatalog for Sql {
    async fn identity(&self) -> Result<String> {
        self.identity_of(&self.name).await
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

    /// If this catalog has no tables but others in the database do, returns a message that names
    /// those catalogs. The option `catalog-name` is then probably wrong.
    async fn why_empty(&self) -> Option<String> {
        let sql = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1";
        let names = self.database.query(sql, &[]).await.ok()?;
        let own = &self.name;
        let others = names.join("`, `");
        (!names.is_empty() && !names.contains(own)).then_some(format!(
            "its name is `{own}`, but the database's tables are in `{others}` (see the option \
             catalog-name)"
        ))
    }

    async fn list_namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        let below = self.require(parent).await?;
        let children =
            below.iter().filter_map(|namespace| namespace.levels.get(..=parent.levels.len()));
        Ok(children.map(|levels| Namespace { levels: levels.to_vec() }).collect())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        let is_free = self.under(namespace).await?.is_empty();
        let is_created = is_free && self.insert_namespace(namespace).await? > 0;
        if is_created { Ok(()) } else { Err(namespace.already_exists()) }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let sql = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 \
            AND namespace = $2 AND NOT EXISTS \
            (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        let is_leaf = self.require(namespace).await?.len() == 1;
        match is_leaf && self.database.execute(sql, &[&self.name, &joined(namespace)?]).await? > 0 {
            true => Ok(()),
            false => Err(namespace.not_empty()),
        }
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        self.list(namespace, self.is_table()).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        self.list(namespace, self.is_view()).await
    }

    async fn load_view(&self, view: &TableContext) -> Result<Option<View>> {
        let Some(file) = self.select("metadata_location", view.name(), self.is_view()).await?
        else {
            return Ok(None);
        };
        let bytes = view.io.storage().read(&file).await?;
        View::from_bytes(&bytes, &view.io.limits()).map(Some).map_err(|error| error.in_file(file))
    }

    async fn create(
        &self,
        table: &mut TableContext,
        metadata: TableMetadata,
        _staged: bool,
    ) -> Result<TableVersion> {
        let name = table.name();
        // Views and tables share one set of names, so look for a row of either type.
        if self.select("table_name", name, "1 = 1").await?.is_some() {
            return Err(name.already_exists());
        }
        let sql = "SELECT property_value FROM iceberg_namespace_properties \
            WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
        let namespace_folder = match metadata.location() {
            "" => self.database.query(sql, &[&self.name, &joined(&name.namespace)?]).await?.pop(),
            _ => None,
        };
        table.place(metadata, namespace_folder.as_deref()).await
    }

    fn refuses_second_names(&self) -> bool {
        true
    }

    /// Finds this table's names in every catalog of the database. A row is examined only if its
    /// metadata file has the same folder, or the same file name, as the file of `version`.
    async fn names_of(
        &self,
        table: &TableContext,
        version: &TableVersion,
        _recorded: &[FullName],
    ) -> Result<Vec<FullName>> {
        let own_file = version.file.as_deref().unwrap_or_default();
        let Some((folder, name)) = own_file.rsplit_once('/') else { return Ok(Vec::new()) };
        let sql = "SELECT DISTINCT metadata_location FROM iceberg_tables";
        let mut names = Vec::new();
        for file in self.database.query(sql, &[]).await? {
            let Some((their_folder, their_name)) = file.rsplit_once('/') else { continue };
            let is_beside = is_same_folder(their_folder, folder);
            if !is_beside && their_name != name {
                continue;
            }
            let is_same_table = file == own_file
                || match table.read_version(&file).await {
                    Ok(theirs) => theirs.is_same_table(version),
                    Err(_) => is_beside,
                };
            if is_same_table {
                names.extend(self.names_at(&file).await?);
            }
        }
        Ok(names)
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.require(&to.namespace).await?;
        let sql = format!(
            "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {KEY} AND {}",
            self.is_table()
        );
        let renamed = self.change(&sql, from, &[&joined(&to.namespace)?, &to.name]).await;
        match renamed.map_err(Error::from) {
            Ok(0) => Err(from.not_found()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(to.already_exists()),
            other => other.map(drop),
        }
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let sql = format!("DELETE FROM iceberg_tables WHERE {KEY} AND {}", self.is_table());
        if self.change(&sql, name, &[]).await? > 0 { Ok(()) } else { Err(name.not_found()) }
    }
}

fn split(namespace: &str) -> Namespace {
    Namespace { levels: namespace.split('.').map(str::to_owned).collect() }
}

fn joined(namespace: &Namespace) -> Result<String> {
    match namespace.levels.iter().find(|level| level.contains('.')) {
        Some(level) => Err(Error::invalid(format!(
            "a SQL catalog cannot hold a namespace with a dot in it, such as `{level}`"
        ))),
        None => Ok(namespace.levels.join(".")),
    }
}
