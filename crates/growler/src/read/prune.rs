//! Skipping the Parquet row groups and pages that cannot match a filter. Their statistics go to the
//! same evaluator that prunes manifests and data files.

use std::ops::Range;

use arrow::datatypes::DataType as A;
use foldhash::HashMap;
use growler_format::{FieldPath, PrimitiveType, Result, ValueRef};
use growler_plan::{BoundColumn, Predicate, Statistics, Summary, Test, Verdict};
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use super::file::{ParquetFile, RowGroupRows};
use super::file_columns::{FileColumns, ValueSource};
use crate::batch::{Scalars, arrow_type};
use crate::parquet_file::decode::page_locations;
use crate::parquet_file::footer::{chunk_bounds, page_bounds};

/// Prunes one file by one filter.
pub(super) struct Pruner<'a> {
    filter: &'a Predicate,
    columns: HashMap<i32, FilterColumn>,
}

/// The source of one file's statistics for one of the filter's columns.
enum FilterColumn {
    /// The file stores the column at this position among its Parquet columns, with the same unit
    /// and sort order as the table's type.
    Leaf(usize),
    /// The file does not store the column, and every row has this value.
    Constant(Scalars),
}

impl<'a> Pruner<'a> {
    pub(super) fn new(
        filter: &'a Predicate,
        paths: &[FieldPath],
        file_columns: &FileColumns,
    ) -> Self {
        let columns = paths.iter().filter_map(|path| {
            let column = match file_columns.source(path)? {
                ValueSource::Constant(value) => FilterColumn::Constant(Scalars::new(&value)),
                ValueSource::Stored(stored)
                    if is_stored_alike(&stored.data_type, path.field.ty.as_primitive()?) =>
                {
                    FilterColumn::Leaf(stored.leaves.start)
                }
                ValueSource::Stored(_) => return None,
            };
            Some((path.field.id, column))
        });
        Self { filter, columns: columns.collect() }
    }

    pub(super) fn by_statistics(&self, file: &ParquetFile, group: usize) -> Verdict {
        self.evaluate(file.parquet(), group, None, &[])
    }

    /// Whether the row group's bloom filters prove that no row matches.
    pub(super) async fn is_ruled_out_by_bloom_filters(
        &self,
        file: &ParquetFile,
        group: usize,
    ) -> Result<bool> {
        let conditions = self.filter.conditions().into_iter();
        let sought = conditions.filter(|condition| matches!(condition.test, Test::In(_)));
        let mut leaves: Vec<usize> =
            sought.filter_map(|condition| self.leaf(&condition.column)).collect();
        leaves.sort_unstable();
        leaves.dedup();
        let located = leaves.into_iter().filter_map(|leaf| {
            let chunk = file.parquet().row_group(group).columns().get(leaf)?;
            let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
            Some((leaf, start..start + u64::try_from(chunk.bloom_filter_length()?).ok()?))
        });
        let (leaves, ranges): (Vec<usize>, Vec<Range<u64>>) = located.unzip();
        if ranges.is_empty() {
            return Ok(false);
        }
        let fetched = leaves.into_iter().zip(file.fetch(&ranges).await?);
        let parsed =
            fetched.filter_map(|(leaf, bytes)| Some((leaf, Sbbf::from_bytes(&bytes).ok()?)));
        let blooms: Vec<_> = parsed.filter(|(_, bloom)| bloom.num_blocks() > 0).collect();
        Ok(self.evaluate(file.parquet(), group, None, &blooms) == Verdict::None)
    }

    /// Narrows `rows` to the ranges in which page statistics allow a match. `rows` must start as a
    /// whole row group.
    pub(super) fn by_pages(&self, file: &ParquetFile, rows: &mut RowGroupRows) {
        let parquet = file.parquet();
        let total = rows.count() as usize;
        let indexes = self.columns.values().filter_map(|column| match column {
            FilterColumn::Leaf(leaf) => pages(parquet, rows.index, *leaf),
            FilterColumn::Constant(_) => None,
        });
        let starts = indexes
            .flat_map(|(_, locations)| locations.iter().map(|page| page.first_row_index as usize));
        let mut edges: Vec<usize> =
            starts.filter(|start| *start < total).chain([0, total]).collect();
        edges.sort_unstable();
        edges.dedup();
        let may_match = |row| self.evaluate(parquet, rows.index, Some(row), &[]) != Verdict::None;
        let ranges = edges.windows(2).map(|edge| edge[0]..edge[1]);
        rows.ranges = ranges.filter(|range| may_match(range.start)).collect();
    }

    fn leaf(&self, column: &BoundColumn) -> Option<usize> {
        match self.columns.get(&column.id)? {
            FilterColumn::Leaf(leaf) => Some(*leaf),
            FilterColumn::Constant(_) => None,
        }
    }

    fn evaluate(
        &self,
        parquet: &ParquetMetaData,
        group: usize,
        row: Option<usize>,
        blooms: &[(usize, Sbbf)],
    ) -> Verdict {
        self.filter.evaluate(&PartStatistics { pruner: self, parquet, group, row, blooms })
    }
}

/// The statistics of a row group or, if `row` is set, of the pages that hold that row.
struct PartStatistics<'a> {
    pruner: &'a Pruner<'a>,
    parquet: &'a ParquetMetaData,
    group: usize,
    row: Option<usize>,
    blooms: &'a [(usize, Sbbf)],
}

impl PartStatistics<'_> {
    fn chunk(&self, leaf: usize) -> Option<&ColumnChunkMetaData> {
        self.parquet.row_group(self.group).columns().get(leaf)
    }

    fn of_chunk(&self, ty: &PrimitiveType, leaf: usize) -> Option<Summary<'_>> {
        let chunk = self.chunk(leaf)?;
        let statistics = chunk.statistics()?;
        let [lower, upper] = chunk_bounds(ty, statistics);
        let nulls = statistics.null_count_opt().and_then(|nulls| nulls.try_into().ok());
        let counts = Summary::from_counts(ty, Some(chunk.num_values()), nulls, None);
        Some(counts.with_bounds(lower, upper))
    }

    fn of_page(&self, ty: &PrimitiveType, leaf: usize) -> Option<Summary<'_>> {
        let row = self.row? as i64;
        let (index, locations) = pages(self.parquet, self.group, leaf)?;
        let page = locations.partition_point(|page| page.first_row_index <= row).checked_sub(1)?;
        let group_rows = self.parquet.row_group(self.group).num_rows();
        let end = locations.get(page + 1).map_or(group_rows, |next| next.first_row_index);
        let nulls = index.null_counts().and_then(|counts| counts.get(page).copied());
        let [lower, upper] = page_bounds(ty, index, page);
        let rows = end.checked_sub(locations[page].first_row_index);
        Some(Summary::from_counts(ty, rows, nulls, None).with_bounds(lower, upper))
    }
}

impl Statistics for PartStatistics<'_> {
    fn summary(&self, column: &BoundColumn) -> Summary<'_> {
        match self.pruner.columns.get(&column.id) {
            Some(FilterColumn::Constant(value)) => Some(Summary::constant(value.get(0))),
            Some(FilterColumn::Leaf(leaf)) => {
                self.of_page(&column.ty, *leaf).or_else(|| self.of_chunk(&column.ty, *leaf))
            }
            None => None,
        }
        .unwrap_or(Summary::UNKNOWN)
    }

    /// Checks the column's bloom filter for `value`. The value is hashed as the column's physical
    /// type in Parquet.
    fn may_contain(&self, column: &BoundColumn, value: ValueRef<'_>) -> bool {
        let found = self.blooms.iter().find(|(leaf, _)| Some(*leaf) == self.pruner.leaf(column));
        let Some((leaf, bloom)) = found else { return true };
        let Some(chunk) = self.chunk(*leaf) else { return true };
        match (chunk.column_type(), value, value.as_integer()) {
            (Physical::INT32, _, Some(number)) => {
                i32::try_from(number).is_ok_and(|number| bloom.check(&number))
            }
            (Physical::INT64, _, Some(number)) => {
                i64::try_from(number).is_ok_and(|number| bloom.check(&number))
            }
            (Physical::FLOAT, ValueRef::Float(number), _) => {
                number == 0.0 || bloom.check(&(number as f32))
            }
            (Physical::DOUBLE, ValueRef::Float(number), _) => number == 0.0 || bloom.check(&number),
            (Physical::FIXED_LEN_BYTE_ARRAY, ValueRef::Decimal(unscaled), _) => {
                let padding = 16_usize.checked_sub(chunk.column_descr().type_length() as usize);
                padding.is_none_or(|padding| bloom.check(&unscaled.to_be_bytes()[padding..]))
            }
            (_, ValueRef::Bytes(bytes), _) => bloom.check(bytes),
            _ => true,
        }
    }
}

fn pages(
    parquet: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<(&ColumnIndexMetaData, &[PageLocation])> {
    let index = parquet.column_index()?.get(group)?.get(leaf)?;
    let locations = page_locations(parquet, group, leaf)?;
    let is_present = !matches!(index, ColumnIndexMetaData::NONE);
    (is_present && index.num_pages() == locations.len() as u64).then_some((index, locations))
}

/// Whether values of the Arrow type `stored` have the same unit and sort order as the table's type
/// `ty`. Only then can the file's statistics be compared with a filter's values.
fn is_stored_alike(stored: &A, ty: &PrimitiveType) -> bool {
    let Ok(wanted) = arrow_type(ty) else { return false };
    match (stored, &wanted) {
        (A::Timestamp(stored, _), A::Timestamp(wanted, _)) => stored == wanted,
        (A::Decimal128(_, stored), A::Decimal128(_, wanted)) => stored == wanted,
        (A::Int8 | A::Int16 | A::Int32, A::Int32 | A::Int64) | (A::Float32, A::Float64) => true,
        (A::Binary | A::Utf8, A::Binary | A::Utf8) => true,
        _ => *stored == wanted,
    }
}
