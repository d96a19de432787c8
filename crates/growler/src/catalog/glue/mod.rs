//! AWS Glue's data catalog, through Glue's own API. A commit reads the table's entry, and sends an
//! `UpdateTable` with that entry's `VersionId`. Glue refuses it if the table has changed since.

mod client;
mod table_input;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};
use serde_json::{Value as Json, json};

use self::client::Client;
use self::table_input::{copy_of, of_version, parameters};
use super::hive_style::{Databases, Key, NewVersion, Parameters, TABLE_TYPE, metadata_file};
use super::hive_table::{HiveColumn, HiveFiles, HivePartition, HiveTable};
use crate::io::Context;
use crate::io::connection::ConnectionOptions;
use crate::io::failure::change_unknown;
use crate::io::storage::if_found;

pub(super) struct Glue {
    client: Client,
    /// Whether to tell Glue not to archive a table's earlier entries. Glue refuses commits once its
    /// archive holds too many.
    skips_archive: bool,
}

impl Glue {
    pub(super) async fn new(options: &ConnectionOptions, io: Context) -> Result<Self> {
        let skips_archive = options.parse("glue.skip-archive")?.unwrap_or(true);
        Ok(Self { client: Client::new(options, io).await?, skips_archive })
    }

    async fn table(&self, key: &Key) -> Result<Json> {
        Ok(self.client.call("GetTable", named(key)).await?["Table"].take())
    }

    async fn create(&self, key: &Key, input: Json) -> Result<()> {
        let body = json!({"DatabaseName": key.database, "TableInput": input});
        self.client.call("CreateTable", body).await.map(drop)
    }

    /// Replaces the entry `stored` with `input`. Fails if the entry has changed since it was read.
    async fn update(&self, key: &Key, stored: &Json, input: Json) -> Result<()> {
        let Some(version_id) = stored["VersionId"].as_str() else {
            return Err(Error::unsupported(
                "Glue gave no VersionId, without which no commit is safe",
            ));
        };
        let body = json!({
            "DatabaseName": key.database,
            "TableInput": input,
            "VersionId": version_id,
            "SkipArchive": self.skips_archive,
        });
        self.client.call("UpdateTable", body).await.map(drop)
    }
}

#[async_trait]
impl Databases for Glue {
    fn identity(&self) -> String {
        format!("Glue in {}", self.client.region())
    }

    async fn databases(&self) -> Result<Vec<String>> {
        self.client.list("GetDatabases", json!({}), "DatabaseList", |it| text(&it["Name"])).await
    }

    async fn database_location(&self, database: &str) -> Result<Option<String>> {
        let reply = self.client.call("GetDatabase", json!({"Name": database})).await?;
        Ok(Some(text(&reply["Database"]["LocationUri"])).filter(|it| !it.is_empty()))
    }

    async fn create_database(&self, database: &str, location: Option<String>) -> Result<()> {
        let mut input = json!({"Name": database});
        if let Some(location) = location {
            input["LocationUri"] = location.into();
        }
        self.client.call("CreateDatabase", json!({"DatabaseInput": input})).await.map(drop)
    }

    async fn drop_database(&self, database: &str) -> Result<()> {
        self.client.call("DeleteDatabase", json!({"Name": database})).await.map(drop)
    }

    async fn tables(&self, database: &str) -> Result<Vec<(String, Parameters)>> {
        let entry = |table: &Json| (text(&table["Name"]), parameters(table));
        self.client.list("GetTables", json!({"DatabaseName": database}), "TableList", entry).await
    }

    async fn parameters(&self, key: &Key) -> Result<Parameters> {
        Ok(parameters(&self.table(key).await?))
    }

    async fn swap(&self, key: &Key, version: &NewVersion<'_>) -> Result<bool> {
        let outcome = match version.expected_file() {
            None => self.create(key, of_version(&Json::Null, &key.table, version)).await,
            expected => match if_found(self.table(key).await)? {
                Some(stored) if metadata_file(&parameters(&stored)) == expected => {
                    self.update(key, &stored, of_version(&stored, &key.table, version)).await
                }
                _ => return Ok(false),
            },
        };
        match outcome {
            Err(it) if matches!(it.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists) => {
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// Glue cannot rename, so this copies the entry and deletes the original. A delete takes no
    /// `VersionId`, so it could lose a commit made after the copy. To prevent that, an update first
    /// changes the original's table type, so that no engine commits to it. That update fails if
    /// there has been a commit since the copy.
    async fn rename(&self, from: &Key, to: &Key) -> Result<()> {
        let stored = self.table(from).await?;
        self.create(to, copy_of(&stored, &to.table)).await?;
        let mut retired = copy_of(&stored, &from.table);
        retired["Parameters"] = json!({TABLE_TYPE: "RENAMED", "renamed_to": to.to_string()});
        let half_done = |cause: Error| {
            let state = format!("{to} is made, and {from} may still be there: {cause}");
            change_unknown(&Error::new(cause.kind(), state))
        };
        match self.update(from, &stored, retired).await {
            Ok(()) => self.drop_table(from).await.map_err(half_done),
            Err(error) if error.kind() == ErrorKind::CommitUnknown => Err(half_done(error)),
            Err(error) => self.drop_table(to).await.map_err(half_done).and(Err(error)),
        }
    }

    async fn drop_table(&self, key: &Key) -> Result<()> {
        self.client.call("DeleteTable", named(key)).await.map(drop)
    }

    async fn hive_table(&self, key: &Key) -> Result<HiveTable> {
        let table = self.table(key).await?;
        let mut found = HiveTable {
            files: files(&table),
            columns: columns(&table["StorageDescriptor"]["Columns"]),
            partition_keys: columns(&table["PartitionKeys"]),
            partitions: Vec::new(),
            parameters: parameters(&table),
        };
        if !found.partition_keys.is_empty() {
            let partition = |partition: &Json| HivePartition {
                values: partition["Values"].as_array().into_iter().flatten().map(text).collect(),
                files: files(partition),
            };
            let body = json!({
                "DatabaseName": key.database,
                "TableName": key.table,
                "ExcludeColumnSchema": true,
            });
            found.partitions =
                self.client.list("GetPartitions", body, "Partitions", partition).await?;
        }
        Ok(found)
    }
}

fn named(key: &Key) -> Json {
    json!({"DatabaseName": key.database, "Name": key.table})
}

fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn files(table_or_partition: &Json) -> HiveFiles {
    let storage = &table_or_partition["StorageDescriptor"];
    HiveFiles { location: text(&storage["Location"]), input_format: text(&storage["InputFormat"]) }
}

fn columns(list: &Json) -> Vec<HiveColumn> {
    let column = |it: &Json| HiveColumn { name: text(&it["Name"]), ty: text(&it["Type"]) };
    list.as_array().into_iter().flatten().map(column).collect()
}
