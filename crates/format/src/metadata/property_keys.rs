//! The keys of table properties that Iceberg's engines and Growler act on, for catching misspellings.

use super::TableMetadata;
use crate::{Error, Result};

/// Each group is a prefix and the ends of its keys. An end with a final dot is followed by a column.
const KNOWN: [(&str, &str); 18] = [
    ("", "format-version gc.enabled identifier-fields.rely schema.name-mapping.default"),
    ("", "compatibility.snapshot-id-inheritance.enabled"),
    (
        "",
        "encryption.data-key-length encryption.key-id engine.hive.enabled engine.hive.lock-enabled",
    ),
    ("commit.manifest", "-merge.enabled .min-count-to-merge .target-size-bytes"),
    ("commit.retry.", RETRY),
    ("commit.status-check.", RETRY),
    ("growler.", "check-snapshot-totals cluster-by cluster-curve"),
    ("history.expire.", "max-ref-age-ms max-snapshot-age-ms min-snapshots-to-keep"),
    (
        "read.",
        "data-planning-mode delete-planning-mode orc.vectorization.batch-size \
         orc.vectorization.enabled parquet.vectorization.batch-size parquet.vectorization.enabled",
    ),
    (
        "read.split.",
        "adaptive-size.enabled metadata-target-size open-file-cost planning-lookback target-size",
    ),
    ("write.", FILES),
    ("write.delete.", FILES),
    ("write.delete.", "granularity isolation-level mode"),
    ("write.merge.", "distribution-mode isolation-level mode"),
    ("write.update.", "distribution-mode isolation-level mode"),
    (
        "write.metadata.",
        "compression-codec delete-after-commit.enabled metrics.column. metrics.default \
         metrics.max-inferred-column-defaults path previous-versions-max",
    ),
    (
        "write.parquet.",
        "bloom-filter-adaptive-enabled bloom-filter-enabled.column. bloom-filter-fpp.column. \
         bloom-filter-max-bytes bloom-filter-ndv.column. dict-encoding-enabled.column. \
         row-group-limit row-group-size-track-uncompressed shred-variants stats-enabled.column. \
         variant-inference-buffer-size",
    ),
    (
        "write.",
        "data.path folder-storage.path location-provider.impl manifest.compression-codec \
         manifest.compression-level object-storage.enabled object-storage.partitioned-paths \
         object-storage.path orc.bloom.filter.columns orc.bloom.filter.fpp py-location-provider.impl \
         spark.accept-any-schema spark.advisory-partition-size-bytes \
         spark.auto-schema-evolution.enabled spark.fanout.enabled summary.partition-limit \
         upsert.enabled wap.enabled",
    ),
];

const RETRY: &str = "max-wait-ms min-wait-ms num-retries total-timeout-ms";

/// The settings that data files and delete files each have.
const FILES: &str = "avro.compression-codec avro.compression-level distribution-mode \
    format.default orc.block-size-bytes orc.compression-codec orc.compression-strategy \
    orc.stripe-size-bytes orc.vectorized.batch-size parquet.compression-codec \
    parquet.compression-level parquet.dict-size-bytes parquet.page-row-limit \
    parquet.page-size-bytes parquet.page-version parquet.row-group-check-max-record-count \
    parquet.row-group-check-min-record-count parquet.row-group-size-bytes target-file-size-bytes";

/// How many letters may be wrong, missing, extra or swapped in a near miss.
const MOST_EDITS: usize = 2;

impl TableMetadata {
    /// Refuses a property's key if it is nearly a known one, since no engine would act on it.
    /// A key that is like no known one is welcome.
    pub fn check_property_key(key: &str) -> Result<()> {
        let known: Vec<String> = (KNOWN.iter())
            .flat_map(|(prefix, ends)| ends.split(' ').map(move |end| format!("{prefix}{end}")))
            .collect();
        if known.iter().any(|it| key == it || (it.ends_with('.') && key.starts_with(it))) {
            return Ok(());
        }
        match known.iter().filter_map(|known| correction(key, known)).min() {
            Some((_, meant)) => Err(Error::invalid(format!(
                "no engine knows the table property `{key}`; did you mean `{meant}`?"
            ))
            .with_value(key)),
            None => Ok(()),
        }
    }
}

/// If `key` looks like a misspelling of `known`, how far off it is and the key that was meant.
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

/// Letter case and the choice of separator do not count, since they never tell two keys apart.
fn edits(key: &str, known: &str) -> usize {
    if key.len() > 2 * known.len() {
        return usize::MAX;
    }
    let plain = |key: &str| key.trim().to_lowercase().replace(['_', '-'], ".");
    strsim::osa_distance(&plain(key), &plain(known))
}
