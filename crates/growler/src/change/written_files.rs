//! Data files that one task or process writes, and another commits.

use growler_format::manifest::DataFile;
use growler_format::{Error, Result, TableMetadata};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::commit::NewSnapshot;
use crate::commit::ancestry::Age;

/// Data files that are written but not yet committed. This type can be serialised, so that writers
/// in many processes can hand their files to one [`Transaction`](crate::Transaction).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[must_use = "the rows are not in the table until these files are committed"]
pub struct WrittenFiles {
    table_uuid: Option<Uuid>,
    files: Vec<DataFile>,
    /// The table's next sequence number and its last update time, both taken when the files were
    /// written. A snapshot from before that point cannot contain the files.
    #[serde(default)]
    written_at: Age,
}

impl WrittenFiles {
    pub(super) fn new(table: &TableMetadata, files: Vec<DataFile>) -> Self {
        let written_at = (table.next_sequence_number(), table.last_updated_ms());
        Self { table_uuid: table.table_uuid(), files, written_at }
    }

    /// The data files, with their partitions and statistics.
    pub fn files(&self) -> &[DataFile] {
        &self.files
    }

    /// The number of rows in the files.
    pub fn row_count(&self) -> u64 {
        self.files.iter().map(|file| file.record_count.max(0) as u64).sum()
    }

    pub(super) fn add_to(self, snapshot: &mut NewSnapshot, table: &TableMetadata) -> Result<()> {
        if self.table_uuid != table.table_uuid() {
            return Err(Error::invalid("the files were written for another table"));
        }
        snapshot.written_elsewhere.add(&self.files, self.written_at)?;
        snapshot.files.added_rows += self.row_count();
        snapshot.files.added.extend(self.files);
        Ok(())
    }
}
