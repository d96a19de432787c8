//! Catches misspelt keys of table properties, by comparing them with the keys that engines know.

use super::{COLUMN_PREFIXES, SETTING_KEYS};
use crate::{Error, Result};

/// The keys that only other engines act on. Each entry is a prefix and a space-separated list of
/// suffixes. If a suffix ends in a dot, the full key continues with a column's name.
const OTHER_ENGINES_KEYS: &[(&str, &str)] = &[
    ("", "compatibility.snapshot-id-inheritance.enabled identifier-fields.rely"),
    ("", "encryption.data-key-length engine.hive.enabled engine.hive.lock-enabled"),
    ("commit.status-check.", "max-wait-ms min-wait-ms num-retries total-timeout-ms"),
    (
        "read.",
        "data-planning-mode delete-planning-mode orc.vectorization.batch-size \
         orc.vectorization.enabled parquet.vectorization.batch-size",
    ),
    ("read.split.", "adaptive-size.enabled metadata-target-size planning-lookback"),
    ("write.", FILE_SETTINGS),
    ("write.delete.", FILE_SETTINGS),
    ("write.delete.", "granularity target-file-size-bytes"),
    (
        "write.delete.parquet.",
        "compression-codec compression-level dict-size-bytes page-row-limit page-size-bytes \
         page-version row-group-size-bytes",
    ),
    ("write.update.", "distribution-mode"),
    (
        "write.parquet.",
        "bloom-filter-adaptive-enabled bloom-filter-ndv.column. dict-encoding-enabled.column. \
         row-group-limit row-group-size-track-uncompressed shred-variants stats-enabled.column. \
         variant-inference-buffer-size",
    ),
    (
        "write.",
        "folder-storage.path location-provider.impl manifest.compression-level \
         merge.distribution-mode metadata.compression-codec object-storage.path \
         orc.bloom.filter.columns orc.bloom.filter.fpp py-location-provider.impl \
         spark.accept-any-schema spark.advisory-partition-size-bytes \
         spark.auto-schema-evolution.enabled spark.fanout.enabled summary.partition-limit \
         upsert.enabled wap.enabled",
    ),
];

/// The key suffixes that follow both `write.` (for data files) and `write.delete.` (for deletes).
const FILE_SETTINGS: &str = "avro.compression-codec avro.compression-level distribution-mode \
    format.default orc.block-size-bytes orc.compression-codec orc.compression-strategy \
    orc.stripe-size-bytes orc.vectorized.batch-size parquet.row-group-check-max-record-count \
    parquet.row-group-check-min-record-count";

/// The most letters that may be wrong, missing, extra or swapped for a key to count as misspelt.
const MOST_EDITS: usize = 2;

/// Refuses a property key that looks like a misspelling of a known key. Accepts any other key.
pub fn check_key(key: &str) -> Result<()> {
    let known: Vec<String> = (OTHER_ENGINES_KEYS.iter())
        .flat_map(|(prefix, ends)| ends.split(' ').map(move |end| format!("{prefix}{end}")))
        .chain(SETTING_KEYS.iter().chain(COLUMN_PREFIXES).map(|&own| own.to_owned()))
        .collect();
    if known.iter().any(|known| key == known || (known.ends_with('.') && key.starts_with(known))) {
        return Ok(());
    }
    let Some((_, meant)) = known.iter().filter_map(|known| correction(key, known)).min() else {
        return Ok(());
    };
    let message = format!("no engine knows the table property `{key}`; did you mean `{meant}`?");
    Err(Error::invalid(message).with_value(key))
}

/// Returns the edit distance and the corrected key, if `key` looks like a misspelling of `known`.
fn correction(key: &str, known: &str) -> Option<(usize, String)> {
    if known.ends_with('.') {
        let splits = key.match_indices('.').take(8).map(|(at, _)| key.split_at(at + 1));
        let corrections = splits.map(|(start, column)| (edits(start, known), column));
        let (edits, column) = corrections.min().filter(|(edits, _)| *edits <= MOST_EDITS)?;
        return Some((edits, format!("{known}{column}")));
    }
    let lacks_only_its_unit = known
        .strip_prefix(key)
        .is_some_and(|rest| ["-bytes", "-ms", ".enabled", "-codec", ".default"].contains(&rest));
    let edits = if lacks_only_its_unit && key.contains('.') { 0 } else { edits(key, known) };
    (edits <= MOST_EDITS).then(|| (edits, known.to_owned()))
}

/// Returns the edit distance between two keys, ignoring case and treating `.`, `_` and `-` alike.
fn edits(key: &str, known: &str) -> usize {
    if key.len() > 2 * known.len() {
        return usize::MAX;
    }
    let plain = |key: &str| key.trim().to_lowercase().replace(['_', '-'], ".");
    strsim::osa_distance(&plain(key), &plain(known))
}
