//! The metadata tables that need only the table's metadata file: snapshots, history, refs and the
//! metadata log.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, MapBuilder, RecordBatch, StringBuilder};
use growler_format::{RefKind, Snapshot, TableMetadata};

use super::columns::{batch, booleans, ints, longs, texts, times};
use crate::Result;
use crate::io::failure::WithKind;

pub(super) fn snapshots(rows: &[Arc<Snapshot>]) -> Result<RecordBatch> {
    let mut summaries = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for snapshot in rows {
        for (key, value) in snapshot.summary.iter().filter(|(key, _)| *key != "operation") {
            summaries.keys().append_value(key);
            summaries.values().append_value(value);
        }
        summaries.append(true).or_corrupt()?;
    }
    batch([
        ("committed_at", times(rows, |it| it.timestamp_ms)),
        ("snapshot_id", longs(rows, |it| it.snapshot_id)),
        ("parent_id", longs(rows, |it| it.parent_snapshot_id)),
        ("operation", texts(rows, |it| it.summary.get("operation"))),
        ("manifest_list", texts(rows, |it| it.manifest_list.as_ref())),
        ("summary", Arc::new(summaries.finish()) as ArrayRef),
    ])
}

pub(super) fn history(metadata: &TableMetadata) -> Result<RecordBatch> {
    let rows = metadata.history();
    let ancestry = metadata.current_snapshot().into_iter().flat_map(|it| metadata.ancestry(it));
    let ancestors: HashSet<i64> = ancestry.map(|snapshot| snapshot.snapshot_id).collect();
    batch([
        ("made_current_at", times(rows, |it| it.timestamp_ms)),
        ("snapshot_id", longs(rows, |it| it.snapshot_id)),
        ("parent_id", longs(rows, |it| metadata.snapshot(it.snapshot_id).ok()?.parent_snapshot_id)),
        ("is_current_ancestor", booleans(rows, |it| Some(ancestors.contains(&it.snapshot_id)))),
    ])
}

pub(super) fn refs(metadata: &TableMetadata) -> Result<RecordBatch> {
    let rows = Vec::from_iter(metadata.refs());
    let type_name = |kind| if kind == RefKind::Branch { "BRANCH" } else { "TAG" };
    batch([
        ("name", texts(&rows, |(name, _)| Some(name))),
        ("type", texts(&rows, |(_, it)| Some(type_name(it.kind)))),
        ("snapshot_id", longs(&rows, |(_, it)| it.snapshot_id)),
        ("max_reference_age_in_ms", longs(&rows, |(_, it)| it.max_ref_age_ms)),
        ("min_snapshots_to_keep", ints(&rows, |(_, it)| it.min_snapshots_to_keep)),
        ("max_snapshot_age_in_ms", longs(&rows, |(_, it)| it.max_snapshot_age_ms)),
    ])
}

/// Builds `metadata_log_entries`: the earlier metadata files, and then `current`.
pub(super) fn metadata_log(metadata: &TableMetadata, current: Option<&str>) -> Result<RecordBatch> {
    let earlier = metadata.metadata_log().iter().map(|it| (it.timestamp_ms, &*it.metadata_file));
    let rows = Vec::from_iter(earlier.chain(current.map(|it| (metadata.last_updated_ms(), it))));
    let heads = Vec::from_iter(rows.iter().map(|(time, _)| metadata.snapshot_as_of(*time).ok()));
    batch([
        ("timestamp", times(&rows, |(time, _)| *time)),
        ("file", texts(&rows, |(_, file)| Some(file))),
        ("latest_snapshot_id", longs(&heads, |it| it.map(|it| it.snapshot_id))),
        ("latest_schema_id", ints(&heads, |it| it.and_then(|it| it.schema_id))),
        ("latest_sequence_number", longs(&heads, |it| it.map(|it| it.sequence_number))),
    ])
}
