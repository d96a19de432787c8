//! The partition ranges, partition values and column metrics of manifests, as [`Statistics`].

use growler_format::manifest::{DataFile, EntryView, FieldSummary, ManifestFile, MetricsView};
use growler_format::{PartitionSpec, PrimitiveType, ValueRef};

use crate::condition::BoundColumn;
use crate::evaluate::{Statistics, Summary};

fn position(spec: &PartitionSpec, field: &BoundColumn) -> Option<usize> {
    spec.fields.iter().position(|it| it.field_id == field.id)
}

/// The partition ranges of a manifest.
pub(crate) struct PartitionRanges<'a> {
    spec: &'a PartitionSpec,
    ranges: &'a [FieldSummary],
}

impl<'a> PartitionRanges<'a> {
    pub(crate) fn of(manifest: &'a ManifestFile, spec: &'a PartitionSpec) -> Self {
        Self { spec, ranges: manifest.partitions.as_deref().unwrap_or_default() }
    }
}

impl Statistics for PartitionRanges<'_> {
    fn summary(&self, field: &BoundColumn) -> Summary<'_> {
        let range =
            position(self.spec, field).filter(|_| self.ranges.len() == self.spec.fields.len());
        let Some(range) = range.map(|position| &self.ranges[position]) else {
            return Summary::UNKNOWN;
        };
        let [lower, upper] = [&range.lower_bound, &range.upper_bound]
            .map(|bound| ValueRef::from_bytes(&field.ty, bound.as_ref()?));
        let has_bounds = range.lower_bound.is_some() || range.upper_bound.is_some();
        let summary = Summary {
            may_have_null: range.contains_null,
            may_have_nan: range.contains_nan != Some(false),
            // Absent bounds normally mean that every value is null or NaN. But if the manifest
            // reports no null and no NaN, the writer just omitted the bounds, so there may be
            // values.
            may_have_value: has_bounds
                || !(range.contains_null || range.contains_nan == Some(true)),
            ..Summary::UNKNOWN
        };
        if field.ty == PrimitiveType::Uuid && !holds_in_either_order(range) {
            return summary;
        }
        summary.with_bounds(lower, upper)
    }
}

/// Whether UUID bounds can be trusted whichever engine wrote them. Iceberg Java orders UUIDs as two
/// signed longs, and other engines order them as unsigned bytes. The orders disagree on two UUIDs
/// whose first halves are equal and whose second halves have opposite signs. So a value that is
/// within the bounds for Java may be outside them as bytes.
fn holds_in_either_order(range: &FieldSummary) -> bool {
    let half = |bound: &Option<Vec<u8>>| {
        Some((*bound.as_ref()?.first_chunk::<8>()?, *bound.as_ref()?.get(8)?))
    };
    let Some((low_half, low)) = half(&range.lower_bound) else { return false };
    let Some((high_half, high)) = half(&range.upper_bound) else { return false };
    low_half == high_half || (low < 0x80 && high >= 0x80)
}

/// The partition values of a file.
pub(crate) struct PartitionValues<'a> {
    pub(crate) spec: &'a PartitionSpec,
    pub(crate) values: &'a [Option<ValueRef<'a>>],
}

impl Statistics for PartitionValues<'_> {
    #[inline]
    fn summary(&self, field: &BoundColumn) -> Summary<'_> {
        let value = position(self.spec, field).and_then(|position| self.values.get(position));
        value.map_or(Summary::UNKNOWN, |value| Summary::constant(*value))
    }
}

/// The metrics of some columns of a file.
pub(crate) struct FileMetrics<'a> {
    pub(crate) field_ids: &'a [i32],
    pub(crate) metrics: &'a [MetricsView<'a>],
    pub(crate) shape: FileShape,
}

/// Calls `read` with an entry's metrics for the sorted `field_ids`. It allocates only if there are
/// more than two ids.
#[inline]
pub(crate) fn with_metrics<T>(
    entry: &EntryView<'_>,
    field_ids: &[i32],
    read: impl FnOnce(&FileMetrics<'_>) -> T,
) -> T {
    let mut few = [MetricsView::default(); 2];
    let mut many = Vec::new();
    let metrics = few.get_mut(..field_ids.len()).unwrap_or_else(|| {
        many.resize(field_ids.len(), MetricsView::default());
        &mut many
    });
    if !field_ids.is_empty() {
        entry.read_metrics(field_ids, metrics);
    }
    let shape =
        FileShape { rows: entry.record_count, several_row_groups: entry.has_several_row_groups() };
    read(&FileMetrics { field_ids, metrics, shape })
}

impl Statistics for FileMetrics<'_> {
    #[inline]
    fn summary(&self, column: &BoundColumn) -> Summary<'_> {
        match self.field_ids.binary_search(&column.id) {
            Ok(position) => self.shape.summarize(column, &self.metrics[position]),
            Err(_) => Summary::UNKNOWN,
        }
    }

    fn stored_bounds(&self, column: &BoundColumn) -> Option<[&[u8]; 2]> {
        let metrics = &self.metrics[self.field_ids.binary_search(&column.id).ok()?];
        Some([metrics.lower_bound?, metrics.upper_bound?])
    }
}

/// The facts about a file that decide how far its metrics can be trusted.
#[derive(Clone, Copy)]
pub(crate) struct FileShape {
    pub(crate) rows: i64,
    pub(crate) several_row_groups: bool,
}

impl FileShape {
    pub(crate) fn of(file: &DataFile) -> Self {
        Self { rows: file.record_count, several_row_groups: file.split_offsets.len() > 1 }
    }

    #[inline]
    pub(crate) fn summarize<'a>(
        self,
        column: &BoundColumn,
        metrics: &MetricsView<'a>,
    ) -> Summary<'a> {
        let mut summary = Summary::of_file(&column.ty, metrics, self.rows, self.several_row_groups);
        summary.may_have_null &= column.nullable;
        summary
    }
}

impl<'a> Summary<'a> {
    /// Summarises one column of a data file, from the column's `metrics` in the file's manifest
    /// entry. `ty` is the column's type, and `rows` is the file's row count.
    #[inline]
    pub fn of_file(
        ty: &PrimitiveType,
        metrics: &MetricsView<'a>,
        rows: i64,
        has_several_row_groups: bool,
    ) -> Self {
        let MetricsView { value_count, null_count, nan_count, .. } = *metrics;
        let mut summary = Self::from_counts(ty, value_count, null_count, nan_count);
        // Java leaves a float inside a null struct out of both the value count and the null count.
        // So if there are fewer values than rows, the remaining rows may be null.
        summary.may_have_null |= value_count.is_some_and(|count| count < rows);
        // Java merges the UUID bounds of row groups in signed order, so the file's bounds may miss
        // some of its values. Ignore them if the file has more than one row group.
        if has_several_row_groups && *ty == PrimitiveType::Uuid {
            return summary;
        }
        let decode = |bound: Option<&'a [u8]>| ValueRef::from_bytes(ty, bound?);
        summary.with_bounds(decode(metrics.lower_bound), decode(metrics.upper_bound))
    }
}
