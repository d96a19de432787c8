//! Changes to table metadata, as data. They serialise as the REST catalog protocol has them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{HistoryEntry, MAIN_BRANCH, MetadataLogEntry, Snapshot, SnapshotRef, TableMetadata};
use crate::{Error, ErrorKind, Result};

/// What must still be true of a table for a commit's updates to apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
#[non_exhaustive]
pub enum Requirement {
    /// The table has not been dropped and made anew.
    AssertTableUuid {
        /// The table's identity.
        uuid: Uuid,
    },
    /// A ref has not moved.
    AssertRefSnapshotId {
        /// The ref's name.
        #[serde(rename = "ref")]
        name: String,
        /// Where it points; none if it must not exist.
        snapshot_id: Option<i64>,
    },
}

impl Requirement {
    /// Fails with [`ErrorKind::Conflict`] unless this holds of `metadata`.
    pub fn check(&self, metadata: &TableMetadata) -> Result<()> {
        let changed = match self {
            Self::AssertTableUuid { uuid } => (metadata.table_uuid != Some(*uuid))
                .then(|| "the table was replaced by another".to_owned()),
            Self::AssertRefSnapshotId { name, snapshot_id } => {
                let head = metadata.refs.get(name).map(|head| head.snapshot_id);
                (head != *snapshot_id).then(|| format!("`{name}` was moved by another writer"))
            }
        };
        changed.map_or(Ok(()), |message| Err(Error::new(ErrorKind::Conflict, message)))
    }
}

/// One change to table metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
#[non_exhaustive]
pub enum Update {
    /// Adds a snapshot, to which no ref points yet.
    AddSnapshot {
        /// The snapshot.
        snapshot: Arc<Snapshot>,
    },
    /// Creates or moves a branch or tag.
    SetSnapshotRef {
        /// The ref's name.
        ref_name: String,
        /// Its new state.
        #[serde(flatten)]
        reference: SnapshotRef,
    },
    /// Sets properties.
    SetProperties {
        /// The keys and their new values.
        updates: BTreeMap<String, String>,
    },
}

impl TableMetadata {
    /// Applies `update`, made at `now_ms`.
    pub fn apply(&mut self, update: &Update, now_ms: i64) -> Result<()> {
        // Readers need the history's times to rise, whatever this machine's clock says.
        self.last_updated_ms = self.last_updated_ms.max(now_ms);
        match update {
            Update::AddSnapshot { snapshot } => self.add_snapshot(snapshot)?,
            Update::SetSnapshotRef { ref_name, reference } => {
                let snapshot_id = self.snapshot(reference.snapshot_id)?.snapshot_id;
                let before = self.refs.insert(ref_name.clone(), reference.clone());
                if ref_name == MAIN_BRANCH
                    && before.is_none_or(|before| before.snapshot_id != snapshot_id)
                {
                    self.history
                        .push(HistoryEntry { timestamp_ms: self.last_updated_ms, snapshot_id });
                }
            }
            Update::SetProperties { updates } => self.properties.extend(updates.clone()),
        }
        Ok(())
    }

    fn add_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let id = snapshot.snapshot_id;
        if self.find_snapshot(id).is_some()
            || snapshot.sequence_number < self.next_sequence_number()
            || snapshot.first_row_id < self.next_row_id()
        {
            let message = format!("snapshot {id} reuses an id, a sequence number or row ids");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.last_sequence_number = snapshot.sequence_number;
        if let (Some(first), Some(count)) = (snapshot.first_row_id, snapshot.added_rows) {
            self.next_row_id = first.saturating_add(count);
        }
        self.snapshot_positions.insert(id, self.snapshots.len());
        self.snapshots.push(snapshot.clone());
        Ok(())
    }

    /// Logs the file that this version replaces, and returns the entries that drop out of the log.
    pub fn log_previous(
        &mut self,
        location: &str,
        previous: &Self,
    ) -> Result<Vec<MetadataLogEntry>> {
        let keep =
            self.property::<usize>("write.metadata.previous-versions-max")?.unwrap_or(100).max(1);
        let entry = MetadataLogEntry {
            timestamp_ms: previous.last_updated_ms,
            metadata_file: location.to_owned(),
        };
        self.metadata_log.push(entry);
        Ok(self.metadata_log.drain(..self.metadata_log.len().saturating_sub(keep)).collect())
    }
}
