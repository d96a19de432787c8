//! A Hive metastore.
//!
//! As in Iceberg Java, a commit locks the table, reads its entry and alters the entry. A table
//! property or a catalog option can turn the lock off. Every alter call also names the metadata
//! file that it expects to be current. Hive checks that from 2.3.10 and 4.0 on, and older versions
//! ignore it.

mod client;
mod lock;
mod table;
mod value;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use growler_format::ErrorKind::{self, AlreadyExists, InvalidInput, Io, NotFound};
use growler_format::{Error, Result};

use self::client::{Client, Method};
use self::lock::Lock;
use self::table::{DATABASE, NAME, PARAMETERS, PARTITION_KEYS, STORAGE};
use self::value::Fields;
use super::hive_style::{Databases, Key, METADATA_LOCATION, NewVersion, Parameters, metadata_file};
use super::hive_table::{HivePartition, HiveTable};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::{WithKind, change_unknown};
use crate::io::storage::if_found;

const GET_DATABASES: Method = Method("get_all_databases", &[]);
const GET_DATABASE: Method = Method("get_database", &[NotFound]);
const CREATE_DATABASE: Method = Method("create_database", &[AlreadyExists, InvalidInput]);
const DROP_DATABASE: Method = Method("drop_database", &[NotFound, InvalidInput]);
const GET_TABLE_NAMES: Method = Method("get_all_tables", &[]);
const GET_TABLE: [&Method; 2] =
    [&Method("get_table_req", &[Io, NotFound]), &Method("get_table", &[Io, NotFound])];
const GET_TABLES: [&Method; 2] =
    [&Method("get_table_objects_by_name_req", &[]), &Method("get_table_objects_by_name", &[])];
const CREATE_TABLE: Method = Method("create_table", &[AlreadyExists, InvalidInput, Io, NotFound]);
const ALTER_TABLE: Method = Method("alter_table_with_environment_context", &[InvalidInput]);
const DROP_TABLE: Method = Method("drop_table", &[NotFound]);
const GET_PARTITION_NAMES: Method = Method("get_partition_names", &[]);
const GET_PARTITIONS: Method = Method("get_partitions_by_names", &[]);

/// How many tables or partitions one call asks for, as in Hive's own client.
const NAMES_AT_ONCE: usize = 300;
const LOCK_PROPERTY: &str = "engine.hive.lock-enabled";

pub(super) struct Hive {
    client: Arc<Client>,
    /// Whether to lock a table that does not set the property `engine.hive.lock-enabled`.
    locks_by_default: bool,
    lock_patience: Duration,
}

impl Hive {
    pub(super) fn new(uris: &str, options: &ConnectionOptions) -> Result<Self> {
        let patience_ms = options.parse("iceberg.hive.lock-timeout-ms")?.unwrap_or(180_000);
        Ok(Self {
            client: Arc::new(Client::new(uris, options)?),
            locks_by_default: options.parse("iceberg.engine.hive.lock-enabled")?.unwrap_or(true),
            lock_patience: Duration::from_millis(patience_ms),
        })
    }

    /// Runs `work` on a blocking thread. It runs to its end even if the caller drops the future, so
    /// that no lock is left behind.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let client = self.client.clone();
        tokio::task::spawn_blocking(move || work(&client))
            .await
            .or_kind(ErrorKind::CommitUnknown)?
    }

    async fn ask(&self, method: &'static Method, arguments: Fields) -> Result<Fields> {
        self.run(move |client| client.ask(method, &arguments)).await
    }

    async fn change(&self, method: &'static Method, arguments: Fields) -> Result<()> {
        self.run(move |client| client.change(method, &arguments)).await.map(drop)
    }

    /// Returns how long to wait for a table's lock, or `None` if locking is off for the table.
    fn lock_patience(&self, properties: &Parameters) -> Option<Duration> {
        let flag = properties.get(LOCK_PROPERTY).map(|flag| flag.eq_ignore_ascii_case("true"));
        flag.unwrap_or(self.locks_by_default).then_some(self.lock_patience)
    }

    /// Applies `edit` to a table's entry. Returns false, and changes nothing, if the table's
    /// metadata file is no longer `expected`.
    async fn alter(
        &self,
        key: &Key,
        expected: &str,
        lock_patience: Option<Duration>,
        edit: impl FnOnce(Fields) -> Fields + Send + 'static,
    ) -> Result<bool> {
        let key = key.clone();
        let expected = expected.to_owned();
        self.run(move |client| {
            let lock = lock_patience.map(|it| Lock::acquire(client, &key, it)).transpose()?;
            let is_expected =
                |entry: &Fields| metadata_file(&entry.parameters(PARAMETERS)) == Some(&expected);
            let Some(entry) = if_found(entry(client, &key))?.filter(is_expected) else {
                return Ok(false);
            };
            lock.iter().try_for_each(Lock::check_held)?;
            let arguments = named(&key).with(3, edit(entry));
            match client.change(&ALTER_TABLE, &arguments.with(4, context(&expected))) {
                Err(error) if error.message().contains("The table has been modified") => Ok(false),
                outcome => outcome.map(|_| true).map_err(unknown_unless_refused),
            }
        })
        .await
    }
}

/// Turns an `Io` error into `CommitUnknown`. The metastore can throw its general exception after it
/// has made the change, for example when a listener fails.
fn unknown_unless_refused(error: Error) -> Error {
    if error.kind() == Io { change_unknown(&error) } else { error }
}

fn context(expected_file: &str) -> Fields {
    let settings = [
        ("expected_parameter_key", METADATA_LOCATION),
        ("expected_parameter_value", expected_file),
        ("DO_NOT_UPDATE_STATS", "true"),
    ];
    Fields::new().with(1, &Parameters::from(settings.map(|(key, it)| (key.into(), it.into()))))
}

fn named(key: &Key) -> Fields {
    Fields::new().with(1, &key.database).with(2, &key.table)
}

fn entry(client: &Client, key: &Key) -> Result<Fields> {
    let (reply, id) = client.ask_either(GET_TABLE, named(key))?;
    Ok(reply.child(id).clone())
}

#[async_trait]
impl Databases for Hive {
    fn identity(&self) -> String {
        let hosts = self.client.addresses.iter().filter_map(|it| Some(it.rsplit_once(':')?.0));
        format!("the Hive metastore at {}", hosts.min().unwrap_or_default())
    }

    async fn databases(&self) -> Result<Vec<String>> {
        Ok(self.ask(&GET_DATABASES, Fields::new()).await?.texts(0))
    }

    async fn database_location(&self, database: &str) -> Result<Option<String>> {
        let reply = self.ask(&GET_DATABASE, Fields::new().with(1, database)).await?;
        Ok(Some(reply.child(0).text(3)).filter(|location| !location.is_empty()))
    }

    async fn create_database(&self, database: &str, location: Option<String>) -> Result<()> {
        let entry = Fields::new().with(1, database).with(4, &Parameters::new());
        let entry = location.iter().fold(entry, |entry, location| entry.with(3, location));
        self.change(&CREATE_DATABASE, Fields::new().with(1, entry)).await
    }

    async fn drop_database(&self, database: &str) -> Result<()> {
        let keeping_files = Fields::new().with(1, database).with(2, false).with(3, false);
        self.change(&DROP_DATABASE, keeping_files).await
    }

    async fn tables(&self, database: &str) -> Result<Vec<(String, Parameters)>> {
        let within = Fields::new().with(1, database);
        self.run(move |client| {
            let mut tables = Vec::new();
            for names in client.ask(&GET_TABLE_NAMES, &within)?.texts(0).chunks(NAMES_AT_ONCE) {
                let (reply, id) = client.ask_either(GET_TABLES, within.clone().with(2, names))?;
                tables.extend(
                    reply.children(id).map(|it| (it.text(NAME), it.parameters(PARAMETERS))),
                );
            }
            Ok(tables)
        })
        .await
    }

    async fn parameters(&self, key: &Key) -> Result<Parameters> {
        let key = key.clone();
        self.run(move |client| Ok(entry(client, &key)?.parameters(PARAMETERS))).await
    }

    async fn swap(&self, key: &Key, version: &NewVersion<'_>) -> Result<bool> {
        let Some((base, expected)) = version.base.zip(version.expected_file()) else {
            let now_ms = version.metadata.last_updated_ms();
            let entry =
                table::with_version(table::new_entry(key, &self.client.user(), now_ms), version);
            return match self.change(&CREATE_TABLE, Fields::new().with(1, entry)).await {
                Err(error) if error.kind() == AlreadyExists => Ok(false),
                outcome => outcome.map(|()| true).map_err(unknown_unless_refused),
            };
        };
        let patience = self.lock_patience(base.metadata.properties());
        let base = base.clone();
        let file = version.file.to_owned();
        let metadata = version.metadata.clone();
        let edit = move |entry| {
            let version = NewVersion { base: Some(&base), file: &file, metadata: &metadata };
            table::with_version(entry, &version)
        };
        self.alter(key, expected, patience, edit).await
    }

    async fn rename(&self, from: &Key, to: &Key) -> Result<()> {
        let parameters = self.parameters(from).await?;
        let expected = metadata_file(&parameters).unwrap_or_default();
        let to = to.clone();
        let edit = move |entry: Fields| entry.with(NAME, &to.table).with(DATABASE, &to.database);
        match self.alter(from, expected, self.lock_patience(&parameters), edit).await? {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Conflict, format!("another writer changed {from}"))),
        }
    }

    async fn drop_table(&self, key: &Key) -> Result<()> {
        let keeping_files = named(key).with(3, false);
        self.change(&DROP_TABLE, keeping_files).await
    }

    async fn hive_table(&self, key: &Key) -> Result<HiveTable> {
        let key = key.clone();
        self.run(move |client| {
            let entry = entry(client, &key)?;
            let all = named(&key).with(3, -1_i16);
            let mut partitions = Vec::new();
            for names in client.ask(&GET_PARTITION_NAMES, &all)?.texts(0).chunks(NAMES_AT_ONCE) {
                let reply = client.ask(&GET_PARTITIONS, &named(&key).with(3, names))?;
                partitions.extend(reply.children(0).map(|partition| HivePartition {
                    values: partition.texts(1),
                    files: table::files(partition.child(6)),
                }));
            }
            Ok(HiveTable {
                files: table::files(entry.child(STORAGE)),
                columns: table::columns(entry.child(STORAGE), 1),
                partition_keys: table::columns(&entry, PARTITION_KEYS),
                partitions,
                parameters: entry.parameters(PARAMETERS),
            })
        })
        .await
    }
}
