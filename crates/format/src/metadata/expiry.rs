//! Removing snapshots from table metadata, along with their refs, snapshot log entries and
//! statistics file entries.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value as Json;

use super::TableMetadata;
use crate::{Error, Result};

pub(super) const STATISTICS_KEYS: [&str; 2] = ["statistics", "partition-statistics"];

/// A file of table or partition statistics, which belongs to one snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct StatisticsFile {
    /// The snapshot that the statistics describe.
    pub snapshot_id: i64,
    /// The file's location.
    pub statistics_path: String,
    /// The file's size in bytes.
    #[serde(default)]
    pub file_size_in_bytes: u64,
}

impl TableMetadata {
    /// The files of table statistics and partition statistics.
    pub fn statistics_files(&self) -> Result<Vec<StatisticsFile>> {
        let lists = STATISTICS_KEYS.iter().filter_map(|key| self.other.get(*key)?.as_array());
        let files: Result<_, _> = lists.flatten().map(StatisticsFile::deserialize).collect();
        files.map_err(|error| Error::corrupt(format!("the table's statistics files: {error}")))
    }

    pub(super) fn remove_snapshots(&mut self, ids: &[i64]) {
        let ids: BTreeSet<i64> = ids.iter().copied().collect();
        self.snapshots.retain(|snapshot| !ids.contains(&snapshot.snapshot_id));
        self.snapshot_positions = self.snapshots.iter().map(|it| it.snapshot_id).zip(0..).collect();
        self.refs.retain(|_, reference| !ids.contains(&reference.snapshot_id));
        // Find the last snapshot log entry whose snapshot is gone, and drop it and all earlier
        // entries. If the earlier entries stayed, time travel to the removed snapshot's time would
        // wrongly find an older snapshot.
        let gap = self.history.iter().rposition(|it| self.find_snapshot(it.snapshot_id).is_none());
        self.history.drain(..gap.map_or(0, |position| position + 1));
        for key in STATISTICS_KEYS {
            if let Some(Json::Array(files)) = self.other.get_mut(key) {
                files.retain(|it| it["snapshot-id"].as_i64().is_none_or(|id| !ids.contains(&id)));
            }
        }
    }
}
