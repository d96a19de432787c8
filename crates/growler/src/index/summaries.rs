//! Presenting the plan index as statistics against which a scan's filter is evaluated. The plan
//! index is a columnar copy of manifest entries, stored in Parquet files called *parts*. Each row
//! describes one data file, so each Parquet page describes many.
//!
//! A `Summary` made here may be less precise than the manifest entry, but never more precise. So a
//! file that is pruned here would also be pruned from its manifest. The planner tests the remaining
//! files exactly afterwards.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use growler_format::{FormatVersion, PartitionSpec, PrimitiveType as T, ValueRef};
use growler_plan::{BoundColumn, StatisticsByColumn, Summary};
use parquet::file::page_index::column_index::ColumnIndexMetaData as PageBounds;

use super::columns::{Column, Metric, flags};
use super::pages::{Decoded, Pages};
use super::part::Part;
use crate::batch::Scalars;

/// The column of a part that has the values of a partition field.
pub(super) fn partition_column(spec: &PartitionSpec, field: &BoundColumn) -> Option<Column> {
    let position = spec.fields.iter().position(|it| it.field_id == field.id)?;
    Some(Column::Partition { spec_id: spec.spec_id, position })
}

/// Returns a mask of flags. If a row has any of them set, its bounds for `column` must not be used.
///
/// Returns `None` if the part has no usable metrics for `column`. Either the part lacks the field,
/// or the field id belonged to a column of an unrelated type when the part was written.
fn untrusted_flags(part: &Part, column: &BoundColumn) -> Option<i64> {
    let promotes = |from: &T, to: &T| from.promotes_to(to, FormatVersion::V3);
    let stored = part.directory.types.get(&column.id)?;
    if !promotes(stored, &column.ty) && !promotes(&column.ty, stored) {
        return None;
    }
    Some(match column.ty {
        T::Int | T::Long | T::Date | T::Float | T::Double => flags::UNBOUNDED,
        // A narrow (four-byte) bound of a timestamp was written when the column was a date. It is
        // stored in days, so it cannot be compared with a timestamp.
        _ => flags::UNBOUNDED | flags::NARROW_LOWER | flags::NARROW_UPPER,
    })
}

#[inline(always)]
fn summary<'a>(bits: i64, untrusted: i64, bounds: [Option<ValueRef<'a>>; 2]) -> Summary<'a> {
    let mut summary = Summary::UNKNOWN;
    summary.may_have_value = bits & flags::MAY_HAVE_VALUE != 0;
    summary.may_have_nan = bits & flags::MAY_HAVE_NAN != 0;
    summary.may_have_null = bits & flags::MAY_HAVE_NULL != 0;
    if bits & untrusted == 0 {
        [summary.lower, summary.upper] = bounds;
    }
    summary
}

/// Decodes a bound that is stored as bytes into a value of type `ty`. Integers, floats, times and
/// strings are stored in the form that the evaluator needs, and are returned as they are.
#[inline]
fn typed<'a>(ty: &T, stored: Option<ValueRef<'a>>) -> Option<ValueRef<'a>> {
    match stored? {
        ValueRef::Bytes(bytes) if *ty != T::String => ValueRef::from_bytes(ty, bytes),
        value => Some(value),
    }
}

/// The column metrics of the data files in some decoded rows of a part.
pub(super) struct RowMetrics<'a> {
    pub(super) part: &'a Part,
    pub(super) decoded: &'a Decoded,
    pub(super) scalars: &'a [(Column, Scalars)],
    pub(super) rows: Range<usize>,
}

/// Makes a [`Scalars`] view of each of `columns`, except all-null ones, which a part does not
/// store.
pub(super) fn scalars(decoded: &Decoded, columns: &[Column]) -> Vec<(Column, Scalars)> {
    columns.iter().filter_map(|it| Some((*it, Scalars::new(decoded.get(*it)?)))).collect()
}

fn find(scalars: &[(Column, Scalars)], column: Column) -> Option<&Scalars> {
    scalars.iter().find(|(it, _)| *it == column).map(|(_, scalars)| scalars)
}

impl StatisticsByColumn for RowMetrics<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn for_each<'a>(&'a self, column: &BoundColumn, mut visit: impl FnMut(Summary<'a>)) {
        let Some(untrusted) = untrusted_flags(self.part, column) else { return };
        let columns = Metric::FOR_PRUNING.map(|metric| metric.of(column.id));
        let integers = columns.map(|it| self.decoded.get(it)?.as_primitive_opt::<Int64Type>());
        match integers {
            // Most filters are on an integer or a time, so those get a fast loop with no null
            // checks. A null bound reads as an arbitrary number, which is never used: its row
            // either has the `UNBOUNDED` flag or has no values.
            [Some(bits), Some(lower), Some(upper)] if bits.null_count() == 0 => {
                let [bits, lower, upper] =
                    [bits, lower, upper].map(|it| &it.values()[self.rows.clone()]);
                for ((bits, lower), upper) in bits.iter().zip(lower).zip(upper) {
                    let bounds = [Some(ValueRef::Integer(*lower)), Some(ValueRef::Integer(*upper))];
                    visit(summary(*bits, untrusted, bounds));
                }
            }
            [Some(bits), ..] => {
                let [_, lower, upper] = columns.map(|it| find(self.scalars, it));
                for row in self.rows.clone() {
                    let bound = |of: Option<&'a Scalars>| typed(&column.ty, of?.get(row));
                    let bits =
                        if bits.is_valid(row) { bits.value(row) } else { flags::NOTHING_KNOWN };
                    visit(summary(bits, untrusted, [bound(lower), bound(upper)]));
                }
            }
            [None, ..] => {}
        }
    }
}

/// The partition values of some decoded rows of one spec.
pub(super) struct RowPartitions<'a> {
    pub(super) spec: &'a PartitionSpec,
    pub(super) scalars: &'a [(Column, Scalars)],
    pub(super) rows: Range<usize>,
}

impl StatisticsByColumn for RowPartitions<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn for_each<'a>(&'a self, field: &BoundColumn, mut visit: impl FnMut(Summary<'a>)) {
        let Some(column) = partition_column(self.spec, field) else { return };
        let values = find(self.scalars, column);
        for row in self.rows.clone() {
            visit(Summary::constant(values.and_then(|values| values.get(row))));
        }
    }
}

/// The column metrics of each page of a part, combined over all the data files in the page.
pub(super) struct PageMetrics<'a>(pub(super) &'a Pages);

impl StatisticsByColumn for PageMetrics<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn for_each<'a>(&'a self, column: &BoundColumn, mut visit: impl FnMut(Summary<'a>)) {
        let Some(untrusted) = untrusted_flags(&self.0.part, column) else { return };
        let [bits, lower, upper] = Metric::FOR_PRUNING.map(|it| self.0.bounds(it.of(column.id)));
        let Some(PageBounds::INT64(bits)) = bits else { return };
        for page in 0..self.count() {
            let any_bits = match (bits.null_count(page), bits.min_value(page), bits.max_value(page))
            {
                (Some(0), Some(least), Some(most)) => bits_within(*least, *most),
                _ => flags::NOTHING_KNOWN,
            };
            let [lowest, _] = page_range(lower, page, &column.ty);
            let [_, highest] = page_range(upper, page, &column.ty);
            visit(summary(any_bits, untrusted, [lowest, highest]));
        }
    }
}

/// The bitwise OR of all the numbers from `least` to `most`, inclusive.
fn bits_within(least: i64, most: i64) -> i64 {
    most | (u64::MAX.checked_shr((least ^ most).leading_zeros()).unwrap_or(0) as i64)
}

/// Returns the lowest and highest value in a page. Returns no bounds for decimals, because they are
/// stored as bytes, and Parquet's byte order is not their numeric order.
fn page_range<'a>(
    bounds: Option<&'a PageBounds>,
    page: usize,
    ty: &T,
) -> [Option<ValueRef<'a>>; 2] {
    match bounds {
        Some(PageBounds::INT64(it)) => {
            [it.min_value(page), it.max_value(page)].map(|end| end.copied().map(ValueRef::Integer))
        }
        Some(PageBounds::DOUBLE(it)) => {
            [it.min_value(page), it.max_value(page)].map(|end| end.copied().map(ValueRef::Float))
        }
        Some(PageBounds::BYTE_ARRAY(it)) if !matches!(ty, T::Decimal { .. }) => {
            [it.min_value(page), it.max_value(page)].map(|end| ValueRef::from_bytes(ty, end?))
        }
        _ => [None, None],
    }
}

/// The range of partition values in each page of a part, for the fields of one spec.
pub(super) struct PagePartitions<'a> {
    pub(super) pages: &'a Pages,
    pub(super) spec: &'a PartitionSpec,
}

impl StatisticsByColumn for PagePartitions<'_> {
    fn count(&self) -> usize {
        self.pages.count()
    }

    fn for_each<'a>(&'a self, field: &BoundColumn, mut visit: impl FnMut(Summary<'a>)) {
        let bounds = partition_column(self.spec, field).and_then(|it| self.pages.bounds(it));
        // Use only the page bounds of integers and bytes. A float page's bounds ignore NaN, so they
        // could wrongly rule out a file whose partition value is NaN.
        let Some(index @ (PageBounds::INT64(_) | PageBounds::BYTE_ARRAY(_))) = bounds else {
            return;
        };
        for page in 0..self.count() {
            let [lowest, highest] = page_range(bounds, page, &field.ty);
            let mut summary = Summary::UNKNOWN.with_bounds(lowest, highest);
            summary.may_have_null = index.null_count(page) != Some(0);
            summary.may_have_value = !index.is_null_page(page);
            // If a required field has a null in this page, report nothing about the page. The
            // filter's evaluator assumes that a required field has no nulls, so it could skip a
            // page with a file that passes the row-by-row test.
            visit(if summary.may_have_null && !field.nullable {
                Summary::UNKNOWN
            } else {
                summary
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bits_within_a_range_are_those_of_its_numbers() {
        for least in 0..64 {
            for most in least..64 {
                assert_eq!(bits_within(least, most), (least..=most).fold(0, |all, it| all | it));
            }
        }
    }
}
