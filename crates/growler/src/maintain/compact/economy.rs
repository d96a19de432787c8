//! The limits that keep an unattended compaction, one that `Maintain` starts, from rewriting files
//! for too little gain.
//!
//! A partition is *busy* while it is still being written. New rows would soon undo any sorting or
//! clustering, so compaction only merges its small files and applies piled-up deletes.

use std::collections::BTreeSet;

use growler_format::{Partition, TableMetadata};
use growler_plan::FileTask;

use super::FileTotals;
use super::bounds::destination;
use crate::commit::fewest_manifests;

/// A job that only merges small files must reduce the number of files by at least this much.
/// Iceberg Java likewise waits for five files.
pub(super) const FEWEST_FILES_SAVED: u64 = 4;
/// A data file is rewritten to apply its deletes if it has at least this many delete files, or if
/// they remove at least `DELETED_SHARE` of its rows.
pub(super) const MANY_DELETE_FILES: usize = 10;
pub(super) const DELETED_SHARE: f64 = 0.3;

#[derive(Clone, Debug)]
pub(crate) struct Economy {
    /// A partition is busy if it has a file with this sequence number or a later one. `None` if no
    /// write is recent.
    pub(crate) busy_since: Option<i64>,
    /// The time at which the run stops. The commits that it has made by then are kept.
    pub(crate) deadline_ms: Option<i64>,
}

impl Economy {
    pub(super) fn busy_partitions(
        &self,
        metadata: &TableMetadata,
        tasks: &[FileTask],
    ) -> BTreeSet<Option<Partition>> {
        let recent = tasks
            .iter()
            .filter(|task| self.busy_since.is_some_and(|it| task.sequence_number() >= it));
        recent.map(|task| destination(metadata, task)).collect()
    }
}

/// Whether the snapshot has so many more manifests than its files need that they are worth
/// regrouping.
pub(super) fn has_many_manifests(totals: &FileTotals) -> bool {
    totals.manifests
        >= 2 * (fewest_manifests(totals.data_files) + fewest_manifests(totals.delete_files)) + 10
}
