//! The metadata tables with a row for each manifest entry, such as `entries`, `files` and
//! `all_data_files`.

use arrow::array::{ArrayRef, RecordBatch};
use growler_format::TableMetadata;
use growler_format::manifest::{DataFile, ManifestEntry};

use super::columns::{batch, binaries, ints, lists, longs, structs, texts};
use super::metrics::{self, READABLE_METRICS};
use super::partition_column::partition_column;
use crate::Result;

const DATA_FILE: &str = "data_file";

/// Whether the column with this name needs the files' column metrics, which take long to decode.
pub(super) fn needs_metrics(column: &str) -> bool {
    [DATA_FILE, READABLE_METRICS].contains(&column) || metrics::MAPS.contains(&column)
}

/// Builds the rows of `files`, or of a table with the same columns, such as `data_files`. The
/// columns that [need metrics](needs_metrics) are left out unless `has_metrics` is true.
pub(super) fn files(
    metadata: &TableMetadata,
    entries: &[ManifestEntry],
    has_metrics: bool,
) -> Result<RecordBatch> {
    let files = Vec::from_iter(entries.iter().map(|entry| &entry.file));
    let mut columns = file_columns(metadata, &files, has_metrics)?;
    if has_metrics {
        columns.extend(metrics::readable(metadata.schema(), &files)?);
    }
    batch(columns)
}

/// Like [`files`], but builds the rows of `entries` and `all_entries`.
pub(super) fn entries(
    metadata: &TableMetadata,
    rows: &[ManifestEntry],
    has_metrics: bool,
) -> Result<RecordBatch> {
    let mut columns = vec![
        ("status", ints(rows, |it| it.status as i32)),
        ("snapshot_id", longs(rows, |it| it.snapshot_id)),
        ("sequence_number", longs(rows, |it| it.sequence_number)),
        ("file_sequence_number", longs(rows, |it| it.file_sequence_number)),
    ];
    if has_metrics {
        let files = Vec::from_iter(rows.iter().map(|entry| &entry.file));
        columns.push((DATA_FILE, structs(file_columns(metadata, &files, true)?)?));
        columns.extend(metrics::readable(metadata.schema(), &files)?);
    }
    batch(columns)
}

fn file_columns(
    metadata: &TableMetadata,
    rows: &[&DataFile],
    has_metrics: bool,
) -> Result<Vec<(&'static str, ArrayRef)>> {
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
    if has_metrics {
        columns.extend(metrics::MAPS.into_iter().zip(metrics::by_field_id(rows)?));
    }
    columns.extend([
        ("key_metadata", binaries(rows, |it| it.key_metadata.as_deref())),
        ("split_offsets", lists(rows, |it| &it.split_offsets, |all| longs(all, |it| *it))?),
        ("equality_ids", lists(rows, |it| &it.equality_ids, |all| ints(all, |it| *it))?),
        ("sort_order_id", ints(rows, |it| it.sort_order_id)),
        ("first_row_id", longs(rows, |it| it.first_row_id)),
        ("referenced_data_file", texts(rows, |it| it.referenced_data_file.as_ref())),
        ("content_offset", longs(rows, |it| it.content_offset)),
        ("content_size_in_bytes", longs(rows, |it| it.content_size)),
    ]);
    Ok(columns)
}
