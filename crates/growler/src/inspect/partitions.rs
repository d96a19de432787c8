//! The `partitions` metadata table: the totals of a snapshot's files by partition.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use growler_format::manifest::{Content, ManifestEntry};
use growler_format::{Partition, TableMetadata};

use super::columns::{batch, ints, longs, times};
use super::partition_column::partition_column;
use crate::Result;

/// The total files, records and bytes of each partition.
#[derive(Default)]
pub(super) struct PartitionTotals {
    by_spec_and_partition: BTreeMap<(i32, Partition), TotalsByContent>,
}

#[derive(Default)]
struct TotalsByContent {
    data: Totals,
    position_deletes: Totals,
    equality_deletes: Totals,
    /// The time and id of the latest unexpired snapshot that added one of the files.
    last_update: Option<(i64, i64)>,
}

#[derive(Default)]
struct Totals {
    files: i64,
    records: i64,
    bytes: i64,
}

impl PartitionTotals {
    pub(super) fn with(mut self, entries: Vec<ManifestEntry>, metadata: &TableMetadata) -> Self {
        for ManifestEntry { file, snapshot_id, .. } in entries {
            let all = self.by_spec_and_partition.entry((file.spec_id, file.partition)).or_default();
            let snapshot = snapshot_id.and_then(|id| metadata.snapshot(id).ok());
            all.last_update =
                all.last_update.max(snapshot.map(|it| (it.timestamp_ms, it.snapshot_id)));
            let totals = match file.content {
                Content::PositionDeletes => &mut all.position_deletes,
                Content::EqualityDeletes => &mut all.equality_deletes,
                _ => &mut all.data,
            };
            totals.files += 1;
            totals.records = totals.records.saturating_add(file.record_count);
            totals.bytes = totals.bytes.saturating_add(file.file_size);
        }
        self
    }

    pub(super) fn into_batch(self, metadata: &TableMetadata) -> Result<RecordBatch> {
        let keys = self.by_spec_and_partition.keys();
        let keys = Vec::from_iter(keys.map(|(spec_id, partition)| (*spec_id, partition)));
        let rows = Vec::from_iter(self.by_spec_and_partition.values());
        let partition = partition_column(metadata, &keys)?.map(|column| {
            [("partition", column), ("spec_id", ints(&keys, |(spec_id, _)| *spec_id))]
        });
        batch(partition.into_iter().flatten().chain([
            ("record_count", longs(&rows, |it| it.data.records)),
            ("file_count", longs(&rows, |it| it.data.files)),
            ("total_data_file_size_in_bytes", longs(&rows, |it| it.data.bytes)),
            ("position_delete_record_count", longs(&rows, |it| it.position_deletes.records)),
            ("position_delete_file_count", longs(&rows, |it| it.position_deletes.files)),
            ("equality_delete_record_count", longs(&rows, |it| it.equality_deletes.records)),
            ("equality_delete_file_count", longs(&rows, |it| it.equality_deletes.files)),
            ("last_updated_at", times(&rows, |it| it.last_update.map(|(time, _)| time))),
            ("last_updated_snapshot_id", longs(&rows, |it| it.last_update.map(|(_, id)| id))),
        ]))
    }
}
