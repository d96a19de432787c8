//! The ledger: the record of every file that a table has adopted. To adopt a folder of Parquet
//! files is to add them to a table where they are, as `Table::adopt` does.
//!
//! The ledger is a Parquet file. Its name is stored in a checkpoint, which is a named value that is
//! committed with a snapshot. So the ledger changes atomically with the rows, follows rollbacks and
//! outlives snapshot expiry. The file's name starts with `_`, so that Iceberg Java's orphan file
//! removal skips it.
//!
//! The module `loads` keeps a second record in the same way: that of the files whose rows were
//! copied into the table.

mod loads;
mod rows;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use growler_format::{Result, TableMetadata};
use serde::{Deserialize, Serialize};

pub(crate) use loads::{FINGERPRINTS_KEY, LOADS_CHECKPOINT, fingerprints};
pub use loads::{LoadedFile, Loads, NewLoads, SourceFile, UnrecordedLoad};
use rows::{decode_rows, encode_rows};
pub(crate) use versions::{
    Adoptions, CHECKSUMMED_BYTES, FileVersion, Versions, check_stamp, read_checksum,
};

use crate::io::Context;

/// The name of the checkpoint that holds the path of a branch's ledger.
pub(crate) const CHECKPOINT: &str = "growler.adopted";
const PREFIX: &str = "metadata/_adopted-";
const COLUMNS: &str = "path string, stamp string, has_rows boolean, has_bounds boolean, \
    is_examined boolean, copies list<string>, \
    versions list<struct<since: long, stamp: string, checksum: long>>";

#[derive(Default)]
pub(crate) struct Ledger {
    /// The files that the branch has adopted, by path within the adopted folder.
    pub(crate) files: BTreeMap<String, AdoptedFile>,
    pub(crate) versions: Versions,
}

/// What the ledger records about one file of the adopted folder.
#[derive(Clone)]
pub(crate) struct AdoptedFile {
    /// The file's size and its modification time or ETag. `None` once the file is known to be gone.
    pub(crate) stamp: Option<String>,
    pub(crate) has_rows: bool,
    pub(crate) has_bounds: bool,
    /// Whether the file has been checked for anything that other engines would misread, such as
    /// dates in Spark's legacy calendar.
    pub(crate) is_examined: bool,
    /// The locations of the file's copies in the table's own folder. Empty if it was not copied.
    pub(crate) copies: Vec<String>,
}

impl AdoptedFile {
    /// The record of a file that the table reads in place, without a copy. All its flags are true.
    pub(crate) fn in_place(stamp: Option<String>) -> Self {
        Self { stamp, has_rows: true, has_bounds: true, is_examined: true, copies: Vec::new() }
    }
}

/// One row of a ledger's Parquet file. Ledgers from early versions of Growler have only the first
/// four columns.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Row {
    path: String,
    stamp: Option<String>,
    /// `None` if this branch has not adopted the file. The row then exists only to hold `versions`,
    /// which other snapshots need.
    has_rows: Option<bool>,
    has_bounds: bool,
    is_examined: bool,
    copies: Vec<String>,
    versions: Vec<FileVersion>,
}

impl Ledger {
    /// Returns a unique path for a new ledger, relative to the table's folder.
    pub(crate) fn new_name(context: &Context) -> String {
        format!("{PREFIX}{}.parquet", context.runtime().uuid())
    }

    pub(crate) async fn read(
        context: &Context,
        metadata: &TableMetadata,
        name: &str,
    ) -> Result<Self> {
        let location = format!("{}/{name}", metadata.location());
        let reading =
            context.storage().read_and_decode(&location, context.runtime(), Self::from_bytes);
        let explain =
            |cause: &str| format!("{cause}; it records which files the table has adopted");
        reading.await.map_err(|error| error.map_message(explain).in_file(&location))
    }

    /// The files that are no longer at their paths, although the table has rewritten or deleted
    /// rows of them. Each comes with the last version that the table took.
    pub(crate) fn departed(&self) -> impl Iterator<Item = (&String, &FileVersion)> {
        let in_place =
            self.files.iter().filter(|(_, file)| file.has_rows && file.copies.is_empty());
        in_place.filter_map(|(path, file)| {
            let versions = self.versions.by_path.get(path)?;
            // After a rollback, the branch has an earlier version than the last.
            let is_there = versions.iter().any(|it| file.stamp.as_ref() == Some(&it.stamp));
            versions.last().filter(|_| !is_there).map(|last| (path, last))
        })
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        let mut ledger = Self::default();
        decode_rows(bytes, &["path", "stamp", "has_rows", "has_bounds"], |row| ledger.add(row))?;
        Ok(ledger)
    }

    fn add(&mut self, row: Row) {
        let Row { path, stamp, has_rows, has_bounds, is_examined, copies, versions } = row;
        if !versions.is_empty() {
            self.versions.by_path.insert(path.clone(), versions);
        }
        if let Some(has_rows) = has_rows {
            self.files
                .insert(path, AdoptedFile { stamp, has_rows, has_bounds, is_examined, copies });
        }
    }

    fn row(&self, path: &str) -> Row {
        let versions = self.versions.by_path.get(path).cloned().unwrap_or_default();
        let row = Row { path: path.to_owned(), versions, ..Row::default() };
        match self.files.get(path).cloned() {
            Some(AdoptedFile { stamp, has_rows, has_bounds, is_examined, copies }) => {
                Row { stamp, has_rows: Some(has_rows), has_bounds, is_examined, copies, ..row }
            }
            None => row,
        }
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let paths: BTreeSet<&String> =
            self.files.keys().chain(self.versions.by_path.keys()).collect();
        encode_rows(COLUMNS, paths.into_iter().map(|path| self.row(path)))
    }
}

/// Whether `path`, which is relative to the table's folder, is a ledger or a part of the record of
/// loaded files.
pub(crate) fn is_ledger(path: &str) -> bool {
    path.starts_with(PREFIX) || path.starts_with(loads::PREFIX)
}

/// Finds the paths in `text` for which [`is_ledger`] holds. `text` is either a list of paths
/// separated by spaces, or JSON whose strings may be such lists.
pub(crate) fn ledgers_named_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(['"', ' ']).filter(|part| is_ledger(part))
}
