//! The thresholds at which `Table::doctor` reports a problem with a table's layout. The function
//! `described` says what they mean.

use growler_format::properties::INDEX_MIN_MANIFEST_BYTES;
use growler_format::words::{grouped, size};

/// A file or partition counts as small if it is under the target file size divided by this.
pub(super) const SMALL_DIVISOR: u64 = 16;
pub(super) const MANY_PARTITIONS: u64 = 24;
/// Small files are reported only if compacting them would reduce the file count by at least this.
pub(super) const SPARE_FILES: u64 = 8;
pub(super) const SKEW_RATIO: u64 = 10;
pub(super) const SKEW_PERCENT: u64 = 20;
pub(super) const SKEW_ROWS: u64 = 10_000;
pub(super) const STRAY_PERCENT: u64 = 2;
pub(super) const STRAY_DAYS: i64 = 31;
/// Overlapping files are reported if a typical value of a sort or cluster key lies within the
/// bounds of at least this many times as many files as it would with perfectly ordered rows.
pub(super) const OVERLAP: f64 = 3.0;
pub(super) const MANIFEST_OVERLAP: f64 = 8.0;
pub(super) const DELETED_PERCENT: u64 = 10;
pub(super) const DELETE_FILES: u64 = 10;
pub(super) const SNAPSHOTS: usize = 100;
/// An append gets a warning if it writes at least this many files, and their median size is under
/// [`TINY_BYTES`].
pub(super) const MANY_NEW_FILES: usize = 50;
pub(super) const TINY_BYTES: u64 = 1_000_000;

pub(super) fn described(small_bytes: u64) -> Vec<(&'static str, String)> {
    let small = size(small_bytes);
    let rows = grouped(SKEW_ROWS);
    vec![
        (
            "over-partitioning",
            format!(
                "{MANY_PARTITIONS} or more partitions, with a median under {small} \
                    (1/{SMALL_DIVISOR} of the target file size)"
            ),
        ),
        (
            "small-files",
            format!("packing files under {small} would save {SPARE_FILES}, and a quarter of all"),
        ),
        (
            "skew",
            format!(
                "a partition with {SKEW_RATIO} times the median's rows, {SKEW_PERCENT}% of all, \
                    and {rows} or more"
            ),
        ),
        (
            "stray-partitions",
            format!(
                "up to {STRAY_PERCENT}% of rows, apart from the rest by {STRAY_DAYS} days and a \
                    quarter of their span"
            ),
        ),
        ("older-spec", "a file under a spec other than the current one".to_owned()),
        (
            "overlapping-files",
            format!(
                "a sort or cluster key's value is in {OVERLAP} times the files that it need be"
            ),
        ),
        ("missing-statistics", "a file without bounds for a column that has values".to_owned()),
        (
            "overlapping-manifests",
            format!("a partition value is within the range of {MANIFEST_OVERLAP} manifests"),
        ),
        (
            "missing-index",
            format!(
                "the plan index lacks {} of manifests, or the table's own limit",
                size(INDEX_MIN_MANIFEST_BYTES.default)
            ),
        ),
        (
            "deletes",
            format!("{DELETE_FILES} delete files, or deletes of {DELETED_PERCENT}% of rows"),
        ),
        ("snapshots", format!("more than {SNAPSHOTS}")),
        (
            "growing-metadata",
            "old metadata files have left the log, and none is deleted".to_owned(),
        ),
    ]
}
