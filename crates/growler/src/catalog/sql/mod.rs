//! The catalog in a SQL database, in the tables of Java's JDBC catalog and pyiceberg's.

mod commit;
mod database;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata, Update};
use tokio::sync::OnceCell;

use self::commit::Row;
use self::database::Database;
use super::{Backend, Folder, FullName, Namespace, Opened, Pointer, TableName, Version, occupied};
use crate::catalog::Access;
use crate::io::properties::Properties;
use crate::io::storage::{Location, absolute};

const CREATE_TABLES: &str = "CREATE TABLE IF NOT EXISTS iceberg_tables (
    catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL,
    table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000),
    previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
    PRIMARY KEY (catalog_name, table_namespace, table_name))";

const CREATE_NAMESPACES: &str = "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
    catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
    property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
    PRIMARY KEY (catalog_name, namespace, property_key))";

/// Picks one row of `iceberg_tables`.
const KEY: &str = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3";

/// These name the database, whatever URI leads to it. The number of a PostgreSQL table tells apart
/// the databases of one name on different servers.
const SQLITE_IDENTITY: &str =
    "SELECT 'sqlite:' || file FROM pragma_database_list WHERE name = 'main'";
const POSTGRES_IDENTITY: &str = "SELECT 'PostgreSQL database ' || current_database() || ' #' || \
    'iceberg_tables'::regclass::oid";

#[derive(Clone)]
pub(super) struct Sql {
    database: Arc<dyn Database>,
    /// One database holds many catalogs.
    name: String,
    /// Whether there is a column that tells tables from views. By default Java makes none.
    has_types: bool,
    identity_query: &'static str,
    database_identity: Arc<OnceCell<String>>,
}

impl Sql {
    pub(super) async fn connect(uri: &str, properties: &Properties) -> Result<Self> {
        let database = database::open(uri, properties).await?;
        // Looking first lets in a user who may not create tables.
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
        let name = properties.get("catalog-name").unwrap_or("default").to_owned();
        let identity_query =
            if uri.starts_with("sqlite") { SQLITE_IDENTITY } else { POSTGRES_IDENTITY };
        Ok(Self { database, name, has_types, identity_query, database_identity: Arc::default() })
    }

    fn is_table(&self) -> &'static str {
        if self.has_types { "(iceberg_type = 'TABLE' OR iceberg_type IS NULL)" } else { "1 = 1" }
    }

    /// Runs a statement whose first three parameters are the table's key.
    async fn change(&self, sql: &str, table: &TableName, more: &[&str]) -> database::Outcome<u64> {
        let namespace = joined(&table.namespace)?;
        self.database.execute(sql, &[&[&*self.name, &namespace, &table.name], more].concat()).await
    }

    async fn current_file(&self, table: &TableName) -> Result<Option<String>> {
        let sql = format!(
            "SELECT metadata_location FROM iceberg_tables WHERE {KEY} AND {}",
            self.is_table()
        );
        let key = [&*self.name, &joined(&table.namespace)?, &table.name];
        Ok(self.database.query(&sql, &key).await?.pop())
    }

    /// Adds a row, and gives 0 if its key is taken.
    async fn insert(&self, table: &TableName, file: &str) -> database::Outcome<u64> {
        let (column, value) =
            if self.has_types { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
        let sql = format!(
            "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, \
             metadata_location{column}) VALUES ($1, $2, $3, $4{value}) ON CONFLICT DO NOTHING"
        );
        let count = self.change(&sql, table, &[file]).await?;
        // Without a row of its own, the namespace would vanish with its last table.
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

    /// Every namespace with a row at or under `parent`, which exists if there is one.
    async fn under(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        let sql = "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1 \
            UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
        let all = self.database.query(sql, &[&self.name]).await?.into_iter();
        let all = all.map(|text| Namespace(text.split('.').map(str::to_owned).collect()));
        Ok(all.filter(|namespace| namespace.0.starts_with(&parent.0)).collect())
    }

    async fn require(&self, namespace: &Namespace) -> Result<Vec<Namespace>> {
        match self.under(namespace).await? {
            found if found.is_empty() && !namespace.0.is_empty() => {
                Err(self.with_hint(namespace.missing()).await)
            }
            found => Ok(found),
        }
    }

    async fn with_hint(&self, missing: Error) -> Error {
        match self.hint().await {
            Some(hint) => Error::new(missing.kind(), format!("{missing}; {hint}")),
            None => missing,
        }
    }

    /// A folder under the namespace's location or the warehouse that no other table has used.
    async fn new_location(&self, table: &TableName, access: &Access) -> Result<String> {
        let sql = "SELECT property_value FROM iceberg_namespace_properties \
            WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
        let own = self.database.query(sql, &[&self.name, &joined(&table.namespace)?]).await?.pop();
        let (root, levels) = match (&own, access.options.properties.get("warehouse")) {
            (Some(location), _) => (location.as_str(), [].as_slice()),
            (None, Some(warehouse)) => (warehouse, table.namespace.0.as_slice()),
            (None, None) => {
                return Err(Error::invalid(format!(
                    "nothing says where to put {table}; give the catalog a warehouse, or the \
                     table a location"
                )));
            }
        };
        let folders = levels.iter().chain([&table.name]);
        let folders = folders.map(|it| it.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"));
        let location = format!("{}/{}", absolute(root)?, folders.collect::<Vec<_>>().join("/"));
        // A table that was renamed or dropped leaves its files where they are.
        Ok(match Folder::new(location.clone(), access).holds_a_table().await? {
            true => format!("{location}-{}", access.runtime.uuid().simple()),
            false => location,
        })
    }

    /// The identity of the catalog called `name` in this database.
    async fn identity_of(&self, name: &str) -> Result<String> {
        let ask =
            async || Ok::<_, Error>(self.database.query(self.identity_query, &[]).await?.concat());
        Ok(format!("catalog `{name}` of {}", self.database_identity.get_or_try_init(ask).await?))
    }

    /// The names of the rows, in any catalog of this database, that point to `file`.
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
                    let namespace = Namespace(namespace.split('.').map(str::to_owned).collect());
                    let table = TableName { namespace, name }.to_string();
                    names.push(FullName { catalog: catalog.clone(), table });
                }
            }
        }
        Ok(names)
    }

    fn row(&self, name: &TableName, access: &Access) -> Box<Row> {
        Box::new(Row { catalog: self.clone(), name: name.clone(), access: access.clone() })
    }
}

#[async_trait]
impl Backend for Sql {
    /// The usual reason why nothing is found is that the other engine names the catalog otherwise.
    async fn hint(&self) -> Option<String> {
        let sql = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1";
        let names = self.database.query(sql, &[]).await.ok()?;
        (!names.is_empty() && !names.contains(&self.name)).then(|| {
            format!(
                "its name is `{}`, but the database's tables are in `{}` (see the option \
                 catalog-name)",
                self.name,
                names.join("`, `")
            )
        })
    }

    async fn namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        let below = self.require(parent).await?;
        let children = below.iter().filter_map(|namespace| namespace.0.get(..=parent.0.len()));
        Ok(children.map(|levels| Namespace(levels.to_vec())).collect())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        match self.under(namespace).await?.is_empty() && self.insert_namespace(namespace).await? > 0
        {
            true => Ok(()),
            false => Err(namespace.taken()),
        }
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

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        let sql = format!(
            "SELECT table_name FROM iceberg_tables \
             WHERE catalog_name = $1 AND table_namespace = $2 AND {}",
            self.is_table()
        );
        let names = self.database.query(&sql, &[&self.name, &joined(namespace)?]).await?;
        if names.is_empty() {
            self.require(namespace).await?;
        }
        Ok(names.into_iter().map(|name| TableName { namespace: namespace.clone(), name }).collect())
    }

    async fn open(&self, name: &TableName, access: &Access) -> Result<Opened> {
        let pointer = self.row(name, access);
        Ok(Opened { version: pointer.load(None).await?, pointer, storage: access.storage.clone() })
    }

    async fn create(
        &self,
        name: &TableName,
        mut metadata: TableMetadata,
        _staged: bool,
        access: &Access,
    ) -> Result<Opened> {
        let sql = format!("SELECT table_name FROM iceberg_tables WHERE {KEY}");
        let key = [&*self.name, &joined(&name.namespace)?, &name.name];
        if !self.database.query(&sql, &key).await?.is_empty() {
            return Err(name.taken());
        }
        if metadata.location().is_empty() {
            let location = self.new_location(name, access).await?;
            metadata.apply(&Update::SetLocation { location }, 0)?;
        } else if Folder::new(metadata.location().into(), access).holds_a_table().await? {
            return Err(occupied(metadata.location()));
        }
        let (pointer, version) = (self.row(name, access), Version::new(metadata, None));
        Ok(Opened { pointer, version, storage: access.storage.clone() })
    }

    fn refuses_second_names(&self) -> bool {
        true
    }

    async fn identity(&self) -> Result<String> {
        self.identity_of(&self.name).await
    }

    /// Looks at the rows whose file is in the same folder or, as a copy's is, has the same name.
    async fn names_of(
        &self,
        version: &Version,
        _: &[FullName],
        access: &Access,
    ) -> Result<Vec<FullName>> {
        let Some((folder, name)) = version.file.as_deref().and_then(|it| it.rsplit_once('/'))
        else {
            return Ok(Vec::new());
        };
        let sql = "SELECT DISTINCT metadata_location FROM iceberg_tables";
        let mut names = Vec::new();
        for file in self.database.query(sql, &[]).await? {
            let Some((their_folder, their_name)) = file.rsplit_once('/') else { continue };
            let is_beside = Location::parse(their_folder).is_same_folder(&Location::parse(folder));
            if !is_beside && their_name != name {
                continue;
            }
            let is_same_table = version.file.as_ref() == Some(&file)
                || match access.read_version(file.clone()).await {
                    Ok(theirs) => theirs.metadata.table_uuid() == version.metadata.table_uuid(),
                    Err(_) => is_beside,
                };
            if is_same_table {
                names.extend(self.names_at(&file).await?);
            }
        }
        Ok(names)
    }

    async fn register(&self, name: &TableName, file: &str, access: &Access) -> Result<()> {
        let version = access.read_version(file.to_owned()).await?;
        if let Some(other) = self.names_of(&version, &[], access).await?.first() {
            let message = format!("the table already has a name, {other}; rename or drop that");
            return Err(Error::invalid(message).in_file(file));
        }
        if self.insert(name, file).await? > 0 { Ok(()) } else { Err(name.taken()) }
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.require(&to.namespace).await?;
        let sql = format!(
            "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {KEY} AND {}",
            self.is_table()
        );
        let renamed = self.change(&sql, from, &[&joined(&to.namespace)?, &to.name]).await;
        match renamed.map_err(Error::from) {
            Ok(0) => Err(from.missing()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(to.taken()),
            other => other.map(drop),
        }
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let sql = format!("DELETE FROM iceberg_tables WHERE {KEY} AND {}", self.is_table());
        if self.change(&sql, name, &[]).await? > 0 { Ok(()) } else { Err(name.missing()) }
    }
}

fn joined(namespace: &Namespace) -> Result<String> {
    match namespace.0.iter().find(|level| level.contains('.')) {
        Some(level) => Err(Error::invalid(format!(
            "a SQL catalog cannot hold a namespace with a dot in it, such as `{level}`"
        ))),
        None => Ok(namespace.0.join(".")),
    }
}
