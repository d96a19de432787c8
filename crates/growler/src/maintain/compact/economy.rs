//! What an unattended compaction leaves alone, since rewriting it would not pay.
//!
//! A partition is *busy* while it is still being written. Putting it in order would soon be in vain, so it
//! only has its small files packed.

use std::collections::BTreeSet;

use growler_format::{Partition, TableMetadata};
use growler_plan::FileTask;

use super::FileTotals;
use super::bounds::destination;
use crate::commit::fewest_manifests;

/// A job that only packs files must leave this many fewer. Iceberg Java likewise waits for five files.
pub(super) const FEWEST_FILES_SAVED: u64 = 4;
/// A file is rewritten for its deletes if they are in this many files, or remove this share of its rows.
pub(super) const MANY_DELETE_FILES: usize = 10;
pub(super) const DELETED_SHARE: f64 = 0.3;

#[derive(Clone, Debug)]
pub(crate) struct Economy {
    /// The first sequence number that counts as recent, if any does.
    pub(crate) busy_since: Option<i64>,
    /// The time at which the run stops, leaving its finished groups.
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

/// Whether there are so many more manifests than the files need that regrouping them pays.
pub(super) fn has_many_manifests(totals: &FileTotals) -> bool {
    totals.manifests
        >= 2 * (fewest_manifests(totals.data_files) + fewest_manifests(totals.delete_files)) + 10
}
