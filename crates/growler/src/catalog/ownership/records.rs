//! The records, in a table's own folder, of the names that catalogs have given it.
//!
//! Catalogs know nothing of each other, so the table's folder is the only place where all its names
//! can be found. Each name's record is a separate file, written only by commands on that name, so
//! no lock is needed. A record is never deleted: dropping the name only marks the record as
//! dropped.

use futures::future::try_join_all;
use growler_format::properties::{CREATED_AS, CREATED_IN};
use growler_format::{Result, TableMetadata};
use serde::{Deserialize, Serialize};

use crate::catalog::FullName;
use crate::io::failure::WithKind;
use crate::io::storage::Storage;

/// The record id for the table's original name: the name that it had before any record existed.
const FIRST_NAME: &str = "first";

impl FullName {
    /// Returns the table properties that say that a table was created under this name. A new table
    /// gets these properties instead of a record file, so that creating it stays one atomic step.
    pub(crate) fn into_properties(self) -> [(String, String); 2] {
        [(CREATED_IN.key.to_owned(), self.catalog), (CREATED_AS.key.to_owned(), self.table)]
    }

    fn at_creation(metadata: &TableMetadata) -> Option<Self> {
        let property = |key: &str| metadata.properties().get(key).cloned();
        Some(Self { catalog: property(CREATED_IN.key)?, table: property(CREATED_AS.key)? })
    }
}

/// The record of one name. A rename does not update the record, which keeps the old name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The name of the record's file, without the suffix.
    #[serde(skip)]
    pub(crate) id: String,
    /// The table's name, or `None` if another program named the table and the name is unknown.
    pub(crate) name: Option<FullName>,
    #[serde(flatten)]
    pub(crate) state: State,
    /// When the user declared this name to be the table's only name, if they did.
    #[serde(rename = "taken-over-ms", skip_serializing_if = "Option::is_none")]
    pub(crate) taken_over_ms: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum State {
    /// The catalog has been asked to register the name, and has not confirmed it yet.
    Requested,
    Registered,
    Dropped {
        /// The metadata file that was current when the name was dropped.
        last_version: Option<String>,
    },
}

impl Record {
    pub(crate) fn new(id: impl ToString, name: Option<FullName>, state: State) -> Self {
        Self { id: id.to_string(), name, state, taken_over_ms: None }
    }

    /// Builds the record for the name that the table was created under. The record's `name` is
    /// `None` if the table's properties do not say what the table was called.
    pub(crate) fn first(metadata: &TableMetadata) -> Self {
        Self::new(FIRST_NAME, FullName::at_creation(metadata), State::Registered)
    }

    pub(crate) fn is_live(&self) -> bool {
        !matches!(self.state, State::Dropped { .. })
    }

    fn describe(&self) -> String {
        match &self.name {
            Some(name) => name.to_string(),
            None => "the one that it had before it was registered".to_owned(),
        }
    }
}

/// All the records of one table.
pub(crate) struct NameRecords {
    storage: Storage,
    folder: String,
    pub(crate) stored: Vec<Record>,
    /// The record for the table's original name, derived from its properties. It is set only while
    /// no record is stored.
    implied: Option<Record>,
}

impl NameRecords {
    pub(crate) async fn read(storage: &Storage, metadata: &TableMetadata) -> Result<Self> {
        // The records are under `_growler` because every engine's orphan file removal skips folders
        // whose names start with `_`.
        let uuid = metadata.table_uuid().unwrap_or_default();
        let folder = format!("{}/metadata/_growler/names/{uuid}", metadata.location());
        let mut files = storage.list_names(&folder).await?;
        files.sort();
        let ids = files.iter().filter_map(|file| file.strip_suffix(".json"));
        let stored = try_join_all(ids.map(|id| read_record(storage, &folder, id))).await?;
        let implied = Some(Record::first(metadata));
        let implied = implied.filter(|first| stored.is_empty() && first.name.is_some());
        Ok(Self { storage: storage.clone(), folder, stored, implied })
    }

    /// The records of the names that have not been dropped.
    pub(crate) fn live(&self) -> impl Iterator<Item = &Record> {
        self.stored.iter().chain(&self.implied).filter(|record| record.is_live())
    }

    /// Finds the live record that stands for the name `own`. `aliases` are the table's other names
    /// in the same catalog.
    ///
    /// A record with exactly that name is the first choice. The second is a record from the same
    /// catalog whose name is not an alias, since a renamed table's record keeps the old name. The
    /// last is a record without a name, which stands for a name that another program gave.
    pub(super) fn record_of(&self, own: &FullName, aliases: &[FullName]) -> Option<&Record> {
        let closeness = |record: &Record| match &record.name {
            Some(name) if name == own => Some(2),
            Some(name) if name.catalog == own.catalog && !aliases.contains(name) => Some(1),
            Some(_) => None,
            None => Some(0),
        };
        let ranked = self.live().filter_map(|record| Some((closeness(record)?, record)));
        ranked.max_by_key(|(closeness, _)| *closeness).map(|(_, record)| record)
    }

    /// Describes the recorded names other than `own`.
    pub(crate) fn names_besides(&self, own: &FullName, aliases: &[FullName]) -> Vec<String> {
        let own = self.record_of(own, aliases);
        let others = self.live().filter(|record| own.is_none_or(|own| own.id != record.id));
        others.map(Record::describe).collect()
    }

    /// Returns the metadata file that each dropped name last pointed to, where that was recorded.
    pub(crate) fn last_versions(&self) -> Vec<String> {
        let files = self.stored.iter().filter_map(|record| match &record.state {
            State::Dropped { last_version } => last_version.clone(),
            _ => None,
        });
        files.collect()
    }

    /// Returns the last time at which the user declared one name to be the table's only name.
    pub(crate) fn taken_over_ms(&self) -> Option<i64> {
        self.stored.iter().filter_map(|record| record.taken_over_ms).max()
    }

    pub(crate) async fn write(&self, record: &Record) -> Result<()> {
        let json = serde_json::to_vec(record).or_invalid()?;
        self.storage.write(&format!("{}/{}.json", self.folder, record.id), json).await
    }

    /// Marks as dropped each live record for which `is_gone` returns true.
    pub(crate) async fn drop_where(&self, is_gone: impl Fn(&Record) -> bool) -> Result<()> {
        let gone: Vec<Record> = self.live().filter(|record| is_gone(record)).cloned().collect();
        for record in gone {
            self.write(&Record { state: State::Dropped { last_version: None }, ..record }).await?;
        }
        Ok(())
    }
}

async fn read_record(storage: &Storage, folder: &str, id: &str) -> Result<Record> {
    let file = format!("{folder}/{id}.json");
    let record = serde_json::from_slice(&storage.read(&file).await?).or_corrupt();
    Ok(Record { id: id.to_owned(), ..record.map_err(|error| error.in_file(&file))? })
}
