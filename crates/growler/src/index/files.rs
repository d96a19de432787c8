//! Rebuilding `DataFile`s from rows of the plan index. The plan index is a columnar copy of
//! manifest entries that speeds up scan planning. Each of its rows is one entry.

use growler_format::manifest::{ColumnMetrics, DataFile, ManifestFile, Status};
use growler_format::{Error, PartitionSpec, Result, ValueRef};

use super::columns::{Column, FORMATS, Metric, bound_bytes, flags};
use super::pages::Decoded;
use crate::batch::Scalars;

/// Lists the index columns needed to rebuild the data files of `spec`. Metrics columns are listed
/// only for the table fields in `field_ids`.
pub(super) fn columns_of_files(spec: &PartitionSpec, field_ids: &[i32]) -> Vec<Column> {
    let metrics = field_ids.iter().flat_map(|id| Metric::ALL.map(|metric| metric.of(*id)));
    Column::OF_FILE.into_iter().chain(partition_columns(spec)).chain(metrics).collect()
}

fn partition_columns(spec: &PartitionSpec) -> impl Iterator<Item = Column> + use<> {
    let spec_id = spec.spec_id;
    (0..spec.fields.len()).map(move |position| Column::Partition { spec_id, position })
}

/// A decoded index column. It holds `None` if all of the column's rows are null.
struct Values(Option<Scalars>);

impl Values {
    #[inline(always)]
    fn get(&self, row: usize) -> Option<ValueRef<'_>> {
        self.0.as_ref()?.get(row)
    }

    #[inline(always)]
    fn integer(&self, row: usize) -> Option<i64> {
        if let ValueRef::Integer(value) = self.get(row)? { Some(value) } else { None }
    }

    #[inline(always)]
    fn bytes(&self, row: usize) -> Option<&[u8]> {
        if let ValueRef::Bytes(bytes) = self.get(row)? { Some(bytes) } else { None }
    }
}

/// The decoded index columns that describe the data files of one partition spec.
pub(super) struct Files {
    /// In the order of [`Column::OF_FILE`].
    of_file: [Values; Column::OF_FILE.len()],
    partition: Vec<Values>,
    /// Each table field's id, and its metrics columns in the order of [`Metric::ALL`].
    fields: Vec<(i32, [Values; Metric::ALL.len()])>,
}

impl Files {
    pub(super) fn new(decoded: &Decoded, spec: &PartitionSpec, field_ids: &[i32]) -> Self {
        let values = |column| Values(decoded.get(column).map(|array| Scalars::new(array)));
        let field = |id: &i32| (*id, Metric::ALL.map(|metric| values(metric.of(*id))));
        Self {
            of_file: Column::OF_FILE.map(values),
            partition: partition_columns(spec).map(values).collect(),
            fields: field_ids.iter().map(field).collect(),
        }
    }

    /// Returns the data file in `row`, and its data sequence number. If the entry has no sequence
    /// number or first row id of its own, it inherits them from `manifest`.
    #[inline]
    pub(super) fn get(&self, row: usize, manifest: &ManifestFile) -> Result<(DataFile, i64)> {
        let [
            path,
            format,
            status,
            sequence_number,
            first_row_id,
            rows_before,
            sort_order_id,
            split_offsets,
            key_metadata,
            record_count,
            file_size,
        ] = &self.of_file;
        let incomplete = || Error::corrupt("a row of the plan index is incomplete");
        let required = |values: &Values| values.integer(row).ok_or_else(incomplete);
        let path = path.bytes(row).and_then(|path| str::from_utf8(path).ok());
        let offsets = split_offsets.bytes(row).ok_or_else(incomplete)?.as_chunks().0;

        let mut file = DataFile::default();
        file.path = path.ok_or_else(incomplete)?.to_owned();
        file.format = *FORMATS.get(required(format)? as usize).ok_or_else(incomplete)?;
        file.spec_id = manifest.spec_id;
        file.partition = self.partition.iter().map(|it| Some(it.get(row)?.to_value())).collect();
        file.record_count = required(record_count)?;
        file.file_size = required(file_size)?;
        file.columns = Vec::with_capacity(self.fields.len());
        file.columns.extend(self.fields.iter().filter_map(|(id, it)| metrics(*id, it, row)));
        file.key_metadata = key_metadata.bytes(row).map(Into::into);
        file.split_offsets = offsets.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect();
        file.sort_order_id = sort_order_id.integer(row).map(|id| id as i32);
        file.first_row_id =
            manifest.first_row_id_of(first_row_id.integer(row), required(rows_before)?);
        let is_added = required(status)? == Status::Added as i64;
        let status = if is_added { Status::Added } else { Status::Existing };
        Ok((file, manifest.sequence_number_of(status, sequence_number.integer(row))?))
    }
}

/// Rebuilds one field's metrics for the file in `row`. Returns `None` if the entry has none.
fn metrics(
    field_id: i32,
    values: &[Values; Metric::ALL.len()],
    row: usize,
) -> Option<ColumnMetrics> {
    let of = |metric: Metric| &values[metric as usize];
    let bits = of(Metric::Flags).integer(row)?;
    let bound = |metric, narrow: i64| Some(bound_bytes(of(metric).get(row)?, bits & narrow != 0));
    let mut metrics = ColumnMetrics::new(field_id);
    metrics.lower_bound = bound(Metric::LowerBound, flags::NARROW_LOWER);
    metrics.upper_bound = bound(Metric::UpperBound, flags::NARROW_UPPER);
    metrics.value_count = of(Metric::ValueCount).integer(row);
    metrics.null_count = of(Metric::NullCount).integer(row);
    metrics.nan_count = of(Metric::NanCount).integer(row);
    metrics.size = of(Metric::Size).integer(row);
    Some(metrics)
}
