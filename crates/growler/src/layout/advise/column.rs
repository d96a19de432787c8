//! One column of the sample of rows on which `Table::advise` simulates layouts.
//!
//! Each value is stored as its rank: its position among the column's sorted, distinct values. Ranks
//! are quicker than values to sort and to compute bounds from.

use arrow::array::ArrayRef;
use foldhash::HashMap;
use growler_format::{PrimitiveType, Result, Transform, Value, ValueRef};
use growler_plan::{BoundColumn, Summary};

use crate::batch::{Scalars, transform_column};

const NULL: u32 = 0;
const NAN: u32 = u32::MAX;

pub(super) struct RankedColumn {
    pub(super) column: BoundColumn,
    pub(super) array: ArrayRef,
    scalars: Scalars,
    /// The rank of each row's value. The lowest value has rank 1. A null has the rank `NULL`, and a
    /// NaN has the rank `NAN`.
    pub(super) ranks: Vec<u32>,
    /// Maps ranks back to values: `examples[rank - 1]` is the index of a row with that rank.
    examples: Vec<u32>,
}

/// The lowest and highest rank that a set of rows has in one column.
#[derive(Clone, Copy)]
pub(super) struct RankRange {
    lowest: u32,
    highest: u32,
    has_null: bool,
    has_nan: bool,
}

impl RankRange {
    pub(super) const EMPTY: Self =
        Self { lowest: NAN, highest: NULL, has_null: false, has_nan: false };

    pub(super) fn join(self, other: Self) -> Self {
        Self {
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            has_null: self.has_null || other.has_null,
            has_nan: self.has_nan || other.has_nan,
        }
    }
}

/// The partition value of each row, for one partition field.
pub(super) struct Partitioned {
    pub(super) values: Vec<Option<Value>>,
    /// For each row, the index of its partition value in `values`.
    pub(super) numbers: Vec<u32>,
}

impl RankedColumn {
    pub(super) fn new(column: BoundColumn, array: ArrayRef) -> Self {
        let scalars = Scalars::new(&array);
        let mut ranks = vec![NULL; array.len()];
        let values = (0..array.len()).filter_map(|row| Some((scalars.get(row)?, row as u32)));
        let mut values: Vec<(ValueRef<'_>, u32)> = values.collect();
        values.sort_unstable_by_key(|(value, _)| *value);
        let mut examples = Vec::new();
        for equal in values.chunk_by(|(a, _), (b, _)| a == b) {
            let (value, first_row) = equal[0];
            examples.extend((!value.is_nan()).then_some(first_row));
            let rank = if value.is_nan() { NAN } else { examples.len() as u32 };
            equal.iter().for_each(|(_, row)| ranks[*row as usize] = rank);
        }
        drop(values);
        Self { column, array, scalars, ranks, examples }
    }

    pub(super) fn distinct_values(&self) -> usize {
        self.examples.len()
    }

    pub(super) fn range(&self, rows: &[u32]) -> RankRange {
        rows.iter().fold(RankRange::EMPTY, |range, row| match self.ranks[*row as usize] {
            NULL => RankRange { has_null: true, ..range },
            NAN => RankRange { has_nan: true, ..range },
            rank => range.join(RankRange { lowest: rank, highest: rank, ..RankRange::EMPTY }),
        })
    }

    pub(super) fn bounds(&self, range: RankRange) -> [Option<ValueRef<'_>>; 2] {
        [range.lowest, range.highest].map(|rank| {
            self.scalars.get(*self.examples.get(rank.checked_sub(1)? as usize)? as usize)
        })
    }

    /// The statistics that a manifest or a page index would have for a set of rows, given the
    /// `range` of their ranks and their lower and upper `bounds`.
    pub(super) fn summary<'a>(
        &self,
        range: RankRange,
        bounds: [Option<ValueRef<'a>>; 2],
    ) -> Summary<'a> {
        if self.column.ty == PrimitiveType::Unknown {
            return Summary::UNKNOWN;
        }
        let [nulls, nans, values] =
            [range.has_null, range.has_nan, range.highest != NULL].map(i64::from);
        Summary::from_counts(&self.column.ty, Some(nulls + nans + values), Some(nulls), Some(nans))
            .with_bounds(bounds[0], bounds[1])
    }

    pub(super) fn partitioned(&self, transform: &Transform) -> Result<Partitioned> {
        let results = Scalars::new(&transform_column(transform, &self.column.ty, &self.array)?);
        let mut seen = HashMap::default();
        let mut values = Vec::new();
        let numbers = (0..self.ranks.len()).map(|row| {
            *seen.entry(results.get(row)).or_insert_with_key(|value| {
                values.push(value.map(ValueRef::to_value));
                values.len() as u32 - 1
            })
        });
        Ok(Partitioned { numbers: numbers.collect(), values })
    }
}
