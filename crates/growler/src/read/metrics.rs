//! Counts of the row groups, bytes and rows that a scan read or skipped in its data files.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

/// What a read fetched and skipped within the data files that planning selected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ReadMetrics {
    /// Row groups in which at least one page was decoded.
    pub row_groups_read: u64,
    /// Row groups ruled out by their statistics, their pages' statistics or a bloom filter.
    pub row_groups_skipped: u64,
    /// The skipped row groups that a bloom filter ruled out.
    pub row_groups_skipped_by_bloom_filter: u64,
    /// Bytes of pages that were decoded.
    pub bytes_read: u64,
    /// Bytes of pages that were ruled out, or that belong to columns which were not needed.
    pub bytes_skipped: u64,
    /// Rows that were decoded. This includes rows for which only the filter's columns were decoded.
    pub rows_read: u64,
    /// Rows in the row groups and pages that were ruled out.
    pub rows_skipped: u64,
    /// Rows left after the filter, deletes and the limit.
    pub rows_returned: u64,
}

impl fmt::Display for ReadMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { row_groups_read, row_groups_skipped, bytes_read, bytes_skipped, .. } = self;
        let Self { rows_read, rows_skipped, rows_returned, .. } = self;
        writeln!(f, "row groups {row_groups_read} read, {row_groups_skipped} skipped")?;
        writeln!(f, "bytes      {bytes_read} read, {bytes_skipped} skipped")?;
        write!(f, "rows       {rows_read} read, {rows_skipped} skipped, {rows_returned} returned")
    }
}

#[derive(Clone, Default)]
pub(super) struct SharedMetrics(Arc<Mutex<ReadMetrics>>);

impl SharedMetrics {
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut ReadMetrics) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
