//! What a manifest records about one file.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::MetricsView;
use crate::partition::Partition;
use crate::schema::reserved;

/// Whether the snapshot that wrote the manifest added, kept or removed an entry's file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// An earlier snapshot added the file.
    Existing = 0,
    /// The snapshot that wrote the manifest added the file.
    #[default]
    Added = 1,
    /// The snapshot that wrote the manifest removed the file. Scans ignore the entry.
    Deleted = 2,
}

/// What a file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Content {
    /// Rows.
    #[default]
    Data = 0,
    /// The positions of deleted rows, in Parquet or as a deletion vector.
    PositionDeletes = 1,
    /// The keys of deleted rows.
    EqualityDeletes = 2,
}

/// How a file is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileFormat {
    /// Apache Parquet.
    #[default]
    Parquet,
    /// Apache Avro.
    Avro,
    /// Apache ORC.
    Orc,
    /// Puffin, for deletion vectors.
    Puffin,
}

impl FileFormat {
    pub(super) const ALL: [Self; 4] = [Self::Parquet, Self::Puffin, Self::Avro, Self::Orc];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Parquet => "PARQUET",
            Self::Avro => "AVRO",
            Self::Orc => "ORC",
            Self::Puffin => "PUFFIN",
        }
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The metrics of one column in one file. A metric that is `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ColumnMetrics {
    /// The column's field id.
    pub field_id: i32,
    /// The column's bytes on disk.
    pub size: Option<i64>,
    /// The number of values, including nulls and NaNs.
    pub value_count: Option<i64>,
    /// The number of nulls.
    pub null_count: Option<i64>,
    /// The number of NaNs.
    pub nan_count: Option<i64>,
    /// A lower bound of all values except NaN, in the spec's binary form.
    pub lower_bound: Option<Vec<u8>>,
    /// An upper bound of all values except NaN, in the same form.
    pub upper_bound: Option<Vec<u8>>,
}

impl ColumnMetrics {
    /// Empty metrics for the column with this id.
    pub fn new(field_id: i32) -> Self {
        Self { field_id, ..Self::default() }
    }
}

/// A data file, a delete file or a deletion vector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct DataFile {
    /// Whether the file holds rows or deletes.
    pub content: Content,
    /// The file's location.
    pub path: String,
    /// The file's encoding.
    pub format: FileFormat,
    /// The partition spec that the file was written under.
    pub spec_id: i32,
    /// The file's partition under that spec.
    pub partition: Partition,
    /// The number of rows; negative if the writer did not know.
    pub record_count: i64,
    /// The file's size in bytes.
    pub file_size: i64,
    /// The columns' metrics, in ascending order of field id.
    pub columns: Vec<ColumnMetrics>,
    /// Present if the file is encrypted.
    pub key_metadata: Option<Box<[u8]>>,
    /// Where each row group starts.
    pub split_offsets: Vec<i64>,
    /// For an equality delete file, the field ids of its key columns.
    pub equality_ids: Box<[i32]>,
    /// The id of the sort order of the file's rows.
    pub sort_order_id: Option<i32>,
    /// The row id of the file's first row (v3).
    pub first_row_id: Option<i64>,
    /// The path of the data file that this file's position deletes apply to, if there is only one.
    pub referenced_data_file: Option<Box<str>>,
    /// Where in its Puffin file a deletion vector starts.
    pub content_offset: Option<i64>,
    /// The length of a deletion vector.
    pub content_size: Option<i64>,
}

impl DataFile {
    /// Whether this is a deletion vector.
    pub fn is_deletion_vector(&self) -> bool {
        self.format == FileFormat::Puffin
    }

    /// For a position delete file or deletion vector, returns the path of the data file that it
    /// applies to. Returns `None` unless it is known to apply to exactly one data file.
    pub fn deleted_data_file(&self) -> Option<&[u8]> {
        let paths = self.metrics(reserved::DELETE_FILE_PATH);
        let only_path = paths.lower_bound.filter(|lower| paths.upper_bound == Some(lower));
        let path = self.referenced_data_file.as_deref().map(str::as_bytes).or(only_path);
        path.filter(|_| self.content == Content::PositionDeletes)
    }

    /// The size of the file in bytes. For a deletion vector it is the size of the vector alone, and
    /// not of the whole Puffin file.
    pub fn content_bytes(&self) -> u64 {
        self.content_size.filter(|_| self.is_deletion_vector()).unwrap_or(self.file_size).max(0)
            as u64
    }

    /// The metrics of the column with this id.
    pub fn metrics(&self, field_id: i32) -> MetricsView<'_> {
        let found = self.columns.binary_search_by_key(&field_id, |column| column.field_id);
        let Ok(index) = found else { return MetricsView::default() };
        let column = &self.columns[index];
        MetricsView {
            value_count: column.value_count,
            null_count: column.null_count,
            nan_count: column.nan_count,
            lower_bound: column.lower_bound.as_deref(),
            upper_bound: column.upper_bound.as_deref(),
        }
    }
}

/// A file, with the snapshot that added or removed it.
///
/// An entry that was read has its snapshot id and sequence numbers filled in. A new entry leaves
/// them out and inherits them from its manifest, so a retried commit can reuse the manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ManifestEntry {
    /// Whether the snapshot that wrote the manifest added, kept or removed the file.
    pub status: Status,
    /// The snapshot that added the file, or that removed it.
    pub snapshot_id: Option<i64>,
    /// The data sequence number, which determines which delete files apply to the file's rows.
    pub sequence_number: Option<i64>,
    /// The sequence number of the snapshot that added the file.
    pub file_sequence_number: Option<i64>,
    /// The file.
    pub file: DataFile,
}

impl ManifestEntry {
    /// The entry for a new file.
    pub fn added(file: DataFile) -> Self {
        Self {
            status: Status::Added,
            snapshot_id: None,
            sequence_number: None,
            file_sequence_number: None,
            file,
        }
    }
}
