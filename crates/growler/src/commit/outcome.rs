//! What a commit did.

use std::sync::Arc;
use std::time::Duration;

use growler_format::manifest::{Content, DataFile};
use growler_format::{Snapshot, Update};
use serde::Serialize;

use super::Change;

/// What a commit did, or, after a dry run, would do.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let table = growler::Table::create(&folder, "id long").await?;
/// let commit = table.append([serde_json::json!({"id": 1})]).await?;
/// assert_eq!((commit.added_rows(), commit.added_files(), commit.attempts()), (1, 1, 1));
/// println!("{} bytes, {:?} of waiting", commit.added_bytes(), commit.storage_wait());
///
/// let delete = table.delete("id = 1").dry_run().await?;
/// assert_eq!((delete.deleted_rows(), delete.deleted_files()), (1, 1));
/// assert_eq!(delete.added_delete_files(), 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Commit {
    #[serde(skip)]
    snapshot: Option<Arc<Snapshot>>,
    snapshot_id: Option<i64>,
    added_records: u64,
    deleted_records: u64,
    updated_records: u64,
    skipped_records: u64,
    added_data_files: u64,
    deleted_data_files: u64,
    added_delete_files: u64,
    added_files_size: u64,
    attempts: u32,
    storage_wait_ms: u64,
}

impl Commit {
    pub(crate) fn new(changes: &[Change], updates: &[Update], attempts: u32) -> Self {
        let snapshot = updates.iter().rev().find_map(|update| match update {
            Update::AddSnapshot { snapshot } => Some(snapshot.clone()),
            _ => None,
        });
        let mut commit = Self {
            snapshot_id: snapshot.as_ref().map(|it| it.snapshot_id),
            snapshot,
            attempts,
            ..Self::default()
        };
        for change in changes {
            let Change::Snapshot(snapshot) = change else { continue };
            let files = &snapshot.files;
            let data = |files: &[DataFile]| {
                files.iter().filter(|file| file.content == Content::Data).count() as u64
            };
            commit.storage_wait_ms += files.storage_wait.as_millis() as u64;
            commit.added_records += files.added_rows;
            commit.deleted_records += files.deleted_rows;
            commit.updated_records += files.updated_rows;
            commit.skipped_records += files.skipped_rows;
            commit.added_data_files += data(&files.added);
            commit.deleted_data_files += data(&files.removed);
            commit.added_delete_files += files.added.len() as u64 - data(&files.added);
            commit.added_files_size += files.added.iter().map(DataFile::content_bytes).sum::<u64>();
        }
        commit
    }

    /// The last snapshot that the commit made, or `None` if it made no snapshot.
    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref()
    }

    /// The number of rows that the commit added. Rows that only moved to a new file do not count.
    pub fn added_rows(&self) -> u64 {
        self.added_records
    }

    /// The number of rows that the commit deleted or replaced.
    pub fn deleted_rows(&self) -> u64 {
        self.deleted_records
    }

    /// The number of rows that an update or an upsert replaced with new versions. They count among
    /// both the added and the deleted rows.
    pub fn updated_rows(&self) -> u64 {
        self.updated_records
    }

    /// The number of rows of a [`ChangeFeed`](crate::ChangeFeed) that were skipped because they
    /// were no newer than the stored row with the same key.
    pub fn skipped_rows(&self) -> u64 {
        self.skipped_records
    }

    /// The number of data files that the commit added.
    pub fn added_files(&self) -> u64 {
        self.added_data_files
    }

    /// The number of data files that the commit dropped or rewrote.
    pub fn deleted_files(&self) -> u64 {
        self.deleted_data_files
    }

    /// The number of delete files and deletion vectors that the commit added.
    pub fn added_delete_files(&self) -> u64 {
        self.added_delete_files
    }

    /// The size of all the files that the commit added.
    pub fn added_bytes(&self) -> u64 {
        self.added_files_size
    }

    /// How long the write waited for storage after it had encoded its last data file.
    pub fn storage_wait(&self) -> Duration {
        Duration::from_millis(self.storage_wait_ms)
    }

    /// How many tries the commit took. More than one means that other writers came first.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }
}
