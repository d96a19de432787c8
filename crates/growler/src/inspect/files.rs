//! The `files` and `partitions` metadata tables: a snapshot's files, and their totals by partition.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use growler_format::manifest::{Content, DataFile};
use growler_format::{Partition, TableMetadata};

use super::columns::{batch, ints, longs, texts};
use super::partition_column::partition_column;
use crate::Result;

pub(super) fn files(metadata: &TableMetadata, rows: &[DataFile]) -> Result<RecordBatch> {
    let partitions = Vec::from_iter(rows.iter().map(|file| (file.spec_id, &file.partition)));
    let mut columns = vec![
        ("content", ints(rows, |it| it.content as i32)),
        ("file_path", texts(rows, |it| Some(&it.path))),
        ("file_format", texts(rows, |it| Some(it.format.to_string()))),
        ("spec_id", ints(rows, |it| it.spec_id)),
    ];
    columns.extend(partition_column(metadata, &partitions)?.map(|column| ("partition", column)));
    columns.push(("record_count", longs(rows, |it| it.record_count)));
    columns.push(("file_size_in_bytes", longs(rows, |it| it.file_size)));
    batch(columns)
}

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
}

#[derive(Default)]
struct Totals {
    files: i64,
    records: i64,
    bytes: i64,
}

impl PartitionTotals {
    pub(super) fn with(mut self, files: Vec<DataFile>) -> Self {
        for file in files {
            let all = self.by_spec_and_partition.entry((file.spec_id, file.partition)).or_default();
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
        let partition = partition_column(metadata, &keys)?.map(|column| ("partition", column));
        batch(partition.into_iter().chain([
            ("spec_id", ints(&keys, |(spec_id, _)| *spec_id)),
            ("record_count", longs(&rows, |it| it.data.records)),
            ("file_count", longs(&rows, |it| it.data.files)),
            ("total_data_file_size_in_bytes", longs(&rows, |it| it.data.bytes)),
            ("position_delete_record_count", longs(&rows, |it| it.position_deletes.records)),
            ("position_delete_file_count", longs(&rows, |it| it.position_deletes.files)),
            ("equality_delete_record_count", longs(&rows, |it| it.equality_deletes.records)),
            ("equality_delete_file_count", longs(&rows, |it| it.equality_deletes.files)),
        ]))
    }
}
