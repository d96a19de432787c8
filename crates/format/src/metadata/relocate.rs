//! Rewriting the locations in table metadata, for a table that is copied or moved.

use std::sync::Arc;

use serde_json::Value as Json;

use super::expiry::STATISTICS_KEYS;
use super::{Snapshot, TableMetadata};

impl TableMetadata {
    /// Returns this metadata with its paths rewritten for a table in the folder `location`.
    /// `manifest_list` returns the new path of a snapshot's manifest list. `locate` returns the new
    /// path of a statistics file or an earlier metadata file.
    #[must_use]
    pub fn relocated(
        mut self,
        location: &str,
        manifest_list: impl Fn(&Snapshot) -> String,
        locate: impl Fn(&str) -> String,
    ) -> Self {
        location.clone_into(&mut self.location);
        for snapshot in self.snapshots.iter_mut().map(Arc::make_mut) {
            snapshot.manifest_list = Some(manifest_list(snapshot));
            snapshot.manifests = None;
        }
        for entry in &mut self.metadata_log {
            entry.metadata_file = locate(&entry.metadata_file);
        }
        for key in STATISTICS_KEYS {
            for file in self.other.get_mut(key).and_then(Json::as_array_mut).into_iter().flatten() {
                if let Some(Json::String(path)) = file.get_mut("statistics-path") {
                    *path = locate(path);
                }
            }
        }
        self
    }

    /// Turns this metadata into the next version of another table, by taking the UUID and metadata
    /// log of `earlier`, that table's previous version.
    #[must_use]
    pub fn as_successor_of(self, earlier: &Self) -> Self {
        Self {
            table_uuid: earlier.table_uuid,
            metadata_log: earlier.metadata_log.clone(),
            last_updated_ms: self.last_updated_ms.max(earlier.last_updated_ms),
            ..self
        }
    }
}
