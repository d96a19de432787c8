//! A scan's statistics for DataFusion's optimiser, taken from manifests. DataFusion may answer a
//! query from an exact statistic without reading any rows. So a statistic is marked as exact only
//! if the metadata proves it.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use growler::{DataFile, FileTask, Predicate, PrimitiveType, Schema, Value};
use growler_format::ValueRef;

use crate::scalar::scalar;

/// A filter is assumed to match one row in `ROWS_PER_MATCH` when metadata cannot give the true
/// count. DataFusion makes the same guess.
const ROWS_PER_MATCH: u64 = 5;
/// The assumed size of a value of a variable-width type.
const VALUE_BYTES: usize = 24;

/// Running totals over the data files that a scan will read.
pub(super) struct Totals {
    rows: u64,
    /// Whether metadata proves how many rows each file contributes.
    is_exact: bool,
    /// Whether the scan returns every row of every file. Only then do the files' null counts hold
    /// for the scan's output.
    is_whole: bool,
    columns: Vec<ColumnTotals>,
}

struct ColumnTotals {
    /// The column's field id and type, or `None` for a nested column or a metadata column.
    source: Option<(i32, PrimitiveType)>,
    width: usize,
    /// The number of nulls, or `None` if any file lacks that count.
    nulls: Option<u64>,
    /// The lowest lower bound and the highest upper bound, as integers. It is `None` if any file
    /// with non-null values lacks such bounds.
    range: Option<(i128, i128)>,
}

impl Totals {
    pub(super) fn new(table: &Schema, returned: &SchemaRef) -> Self {
        let columns = returned.fields().iter().map(|returned| {
            let field = table.fields().iter().find(|it| it.name == *returned.name());
            ColumnTotals {
                source: field.and_then(|it| Some((it.id, it.ty.as_primitive()?.clone()))),
                width: returned.data_type().primitive_width().unwrap_or(VALUE_BYTES),
                nulls: Some(0),
                range: Some((i128::MAX, i128::MIN)),
            }
        });
        Self { rows: 0, is_exact: true, is_whole: true, columns: columns.collect() }
    }

    /// The ids of the columns whose metrics [`Totals::add`] reads.
    pub(super) fn field_ids(&self) -> Vec<i32> {
        self.columns.iter().filter_map(|column| Some(column.source.as_ref()?.0)).collect()
    }

    pub(super) fn add(&mut self, task: &FileTask) {
        if task.range().start > 0 {
            return;
        }
        let stored = task.file().record_count.max(0) as u64;
        let is_unfiltered = *task.residual() == Predicate::True;
        // A negative record count means that the writer did not know the number of rows.
        let is_whole = is_unfiltered && task.deletes().is_empty() && task.file().record_count >= 0;
        let proven = task.proven_row_count().or(is_whole.then_some(stored));
        let guess = if is_unfiltered { stored } else { stored.div_ceil(ROWS_PER_MATCH) };
        self.rows = self.rows.saturating_add(proven.unwrap_or(guess));
        self.is_exact &= proven.is_some();
        self.is_whole &= is_whole;
        self.columns.iter_mut().for_each(|column| column.add(task.file()));
    }

    pub(super) fn into_statistics(self, limit: Option<usize>) -> Statistics {
        let rows = (self.rows as usize).min(limit.unwrap_or(usize::MAX));
        let width: usize = self.columns.iter().map(|column| column.width).sum();
        let is_whole = self.is_whole && limit.is_none();
        Statistics {
            num_rows: known(rows, self.is_exact && limit.is_none()),
            total_byte_size: Precision::Inexact(rows.saturating_mul(width)),
            column_statistics: self.columns.iter().map(|it| it.statistics(is_whole)).collect(),
        }
    }
}

impl ColumnTotals {
    fn add(&mut self, file: &DataFile) {
        let Some((id, ty)) = &self.source else { return };
        let metrics = file.metrics(*id);
        let nulls = metrics.null_count.and_then(|count| u64::try_from(count).ok());
        self.nulls = self.nulls.zip(nulls).map(|(so_far, more)| so_far.saturating_add(more));
        if metrics.null_count != Some(file.record_count) {
            let bound = |bytes: Option<&[u8]>| ValueRef::from_bytes(ty, bytes?)?.as_integer();
            let bounds = bound(metrics.lower_bound).zip(bound(metrics.upper_bound));
            self.range = self
                .range
                .zip(bounds)
                .map(|((lowest, highest), (lower, upper))| (lowest.min(lower), highest.max(upper)));
        }
    }

    fn statistics(&self, is_whole: bool) -> ColumnStatistics {
        let mut statistics = ColumnStatistics::new_unknown();
        let Some((_, ty)) = &self.source else { return statistics };
        if let Some(nulls) = self.nulls {
            statistics.null_count = known(nulls as usize, is_whole);
        }
        // The spec lets a bound be wider than the real minimum or maximum, so mark it inexact.
        let bound = |stored| {
            let value = Value::from_integer(ty, stored);
            value.map_or(Precision::Absent, |it| Precision::Inexact(scalar(ty, Some(it.as_ref()))))
        };
        if let Some((lowest, highest)) = self.range.filter(|(lowest, highest)| lowest <= highest) {
            statistics.min_value = bound(lowest);
            statistics.max_value = bound(highest);
        }
        statistics
    }
}

fn known(count: usize, is_exact: bool) -> Precision<usize> {
    if is_exact { Precision::Exact(count) } else { Precision::Inexact(count) }
}

#[cfg(test)]
mod tests {
    use growler::Table;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_file_of_unknown_length_makes_the_count_inexact() {
        let folder = tempfile::tempdir().unwrap();
        let table = Table::create(&folder, "id long").await.unwrap();
        table.append_rows([json!({"id": 1})]).await.unwrap();
        let task = json!(table.scan().plan().await.unwrap().tasks()[0]);

        for (count, expected) in [(1, Precision::Exact(1)), (-1, Precision::Inexact(0))] {
            let mut task = task.clone();
            task["file"]["record-count"] = json!(count);
            let mut totals = Totals::new(&table.schema(), &table.arrow_schema().unwrap());
            totals.add(&serde_json::from_value(task).unwrap());
            assert_eq!(totals.into_statistics(None).num_rows, expected);
        }
    }
}
