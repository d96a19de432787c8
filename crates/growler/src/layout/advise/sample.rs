//! Taking the sample of rows on which `Table::advise` simulates layouts. The sample has only the
//! columns that the user's example filters test.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat, filter, take};
use arrow::datatypes::DataType;
use foldhash::HashSet;
use growler_format::calendar::MICROS_PER_DAY;
use growler_format::{Error, PrimitiveType, Result, Schema, ValueRef};
use growler_plan::BoundColumn;

use super::sizes::CALIBRATION_ROWS;
use crate::batch::{Conformer, Scalars, column_by_id, row_bytes};
use crate::io::failure::WithKind;

/// The most rows in a sample. The limit is high because a file's bounds are its most extreme
/// values, which a small sample would miss.
const MAX_ROWS: usize = 4 << 20;
const MAX_BYTES: usize = 192 << 20;
const MAX_CALIBRATION_BYTES: usize = 32 << 20;
/// The sample keeps the first row from each distinct hour of a time column, for up to this many
/// hours. Even one row with an outlying time creates a partition, and random sampling would miss
/// that row.
const MAX_HOURS: usize = 100_000;

pub(super) struct Sample {
    /// One array for each of the filters' columns, with the rows in their original order.
    pub(super) columns: Vec<ArrayRef>,
    /// The number of rows that the sample was taken from.
    pub(super) rows: u64,
    /// The first rows, with all of their columns, for measuring file sizes.
    pub(super) first_rows: Vec<RecordBatch>,
}

/// Builds a `Sample`. It gives each row a pseudo-random key, and keeps the rows whose key is at
/// most `limit`. It lowers `limit` whenever the sample grows too large.
pub(super) struct Sampler {
    /// Converts the caller's batches to the table's schema. `None` if the batches come from a scan
    /// of the table, which selects just the filters' columns.
    conformer: Option<(Conformer, Arc<Schema>)>,
    /// Each sampled column. A time column comes with the distinct hours seen in it so far.
    columns: Vec<(BoundColumn, HashSet<i64>)>,
    /// The rows kept from each batch: their sampling keys, and their columns.
    parts: Vec<(Vec<u32>, Vec<ArrayRef>)>,
    limit: u32,
    rows: u64,
    first_rows: Vec<RecordBatch>,
    held_rows: usize,
    held_bytes: usize,
}

impl Sampler {
    pub(super) fn new(
        schema: &Arc<Schema>,
        columns: &[BoundColumn],
        has_whole_rows: bool,
    ) -> Result<Self> {
        let conformer = Conformer::new(schema.clone(), true)?;
        Ok(Self {
            conformer: has_whole_rows.then(|| (conformer, schema.clone())),
            columns: columns.iter().map(|column| (column.clone(), HashSet::default())).collect(),
            parts: Vec::new(),
            limit: u32::MAX,
            rows: 0,
            first_rows: Vec::new(),
            held_rows: 0,
            held_bytes: 0,
        })
    }

    /// Keeps `batch`, with all of its columns, for measuring file sizes. Returns false, and keeps
    /// nothing, if enough rows are already kept.
    pub(super) fn keep_whole(&mut self, batch: &RecordBatch) -> bool {
        let rows: usize = self.first_rows.iter().map(RecordBatch::num_rows).sum();
        let has_room = rows < CALIBRATION_ROWS
            && self.first_rows.iter().map(row_bytes).sum::<usize>() < MAX_CALIBRATION_BYTES;
        self.first_rows.extend(has_room.then(|| batch.clone()));
        has_room
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays = match &self.conformer {
            None => batch.columns().to_vec(),
            Some((conformer, schema)) => {
                let batch = conformer.conform(batch, self.rows)?;
                let of = |(column, _): &(BoundColumn, _)| {
                    column_by_id(schema.fields(), batch.columns(), column.id)
                };
                let arrays = self.columns.iter().map(of).collect::<Result<Vec<_>>>()?;
                self.keep_whole(&batch);
                arrays
            }
        };
        let mut keys: Vec<u32> = (self.rows..).take(batch.num_rows()).map(sample_key).collect();
        self.rows += batch.num_rows() as u64;
        for ((column, hours), array) in self.columns.iter_mut().zip(&arrays) {
            let Some(per_day) = units_per_day(&column.ty) else { continue };
            let times = Scalars::new(array);
            for (row, key) in keys.iter_mut().enumerate() {
                if let Some(ValueRef::Integer(time)) = times.get(row)
                    && hours.len() < MAX_HOURS
                    && hours.insert(time.div_euclid((per_day / 24).max(1)))
                {
                    *key = 0;
                }
            }
        }
        self.keep(keys, &arrays)?;
        while (self.held_rows > MAX_ROWS || self.held_bytes > MAX_BYTES) && self.limit > 0 {
            self.limit = self.limit / 4 * 3;
            self.held_rows = 0;
            self.held_bytes = 0;
            for (keys, arrays) in std::mem::take(&mut self.parts) {
                self.keep(keys, &arrays)?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, mut keys: Vec<u32>, arrays: &[ArrayRef]) -> Result<()> {
        let kept = BooleanArray::from_iter(keys.iter().map(|key| *key <= self.limit));
        let arrays = arrays.iter().map(|array| filter(array, &kept)).collect::<Result<Vec<_>, _>>();
        let arrays = arrays.or_invalid()?;
        keys.retain(|key| *key <= self.limit);
        self.held_rows += keys.len();
        let sizes = arrays.iter().filter_map(|array| array.to_data().get_slice_memory_size().ok());
        self.held_bytes += sizes.sum::<usize>();
        self.parts.push((keys, arrays));
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Sample> {
        let joined = (0..self.columns.len()).filter(|_| self.rows > 0).map(|position| {
            let parts = self.parts.iter().map(|(_, arrays)| arrays[position].as_ref());
            concat(&parts.collect::<Vec<_>>()).or_invalid()
        });
        let columns = joined.collect::<Result<_>>()?;
        Ok(Sample { columns, rows: self.rows, first_rows: self.first_rows })
    }
}

/// Hashes a row's number into its sampling key. Unlike a random number, a hash gives the same
/// advice for the same input. Unlike taking every nth row, it is not biased by a repeating pattern
/// in the input.
fn sample_key(row: u64) -> u32 {
    let mixed = row.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

/// Returns how many of the type's units make a day, for a date or timestamp type. Returns `None`
/// for any other type.
pub(super) fn units_per_day(ty: &PrimitiveType) -> Option<i64> {
    let ticks = ty.ticks_per_microsecond().map(|ticks| ticks * MICROS_PER_DAY);
    ticks.or((*ty == PrimitiveType::Date).then_some(1))
}

impl Sample {
    /// Makes the sample look as if it covered `span`, by moving rows back in time.
    ///
    /// `span` is divided into periods, each as long as the time that the sample really covers. The
    /// rows are assigned to the periods in turn, and each row's times are shifted back into its
    /// period. Returns the number of periods.
    pub(super) fn spread_over(&mut self, columns: &[BoundColumn], span: Duration) -> Result<usize> {
        let mut pairs = columns.iter().zip(&self.columns);
        let first_time =
            pairs.find_map(|(column, array)| units_per_day(&column.ty).zip(Some(array)));
        let Some((per_day, times)) = first_time else { return Ok(1) };
        let mut times: Vec<i64> = as_integers(times)?.iter().flatten().collect();
        times.sort_unstable();
        // Measure the period without the earliest 1% and the latest 1% of rows, since a few
        // outlying times would make it far too long.
        let outer = times.len() / 100;
        let Some((first, last)) = times.get(outer).zip(times.iter().rev().nth(outer)) else {
            return Ok(1);
        };
        let days = ((*last as f64 - *first as f64) / 0.98 / per_day as f64).round().max(1.0);
        let rows = self.columns[0].len();
        let periods = ((span.as_secs_f64() / 86_400.0 / days).round() as usize).min(rows);
        if periods == 0 {
            let message = format!("the rows span about {days} days, far more than the span given");
            return Err(Error::invalid(message));
        }

        let dealt = (0..periods).flat_map(|period| (period..rows).step_by(periods));
        let order = UInt32Array::from_iter_values(dealt.map(|row| row as u32));
        for (column, array) in columns.iter().zip(&mut self.columns) {
            *array = take(array, &order, None).or_invalid()?;
            let Some(per_day) = units_per_day(&column.ty) else { continue };
            let times = as_integers(array)?;
            let moved = times.iter().zip(order.values()).map(|(time, row)| {
                let periods_back = (periods - 1 - *row as usize % periods) as i64;
                Some(time?.saturating_sub((periods_back * days as i64).saturating_mul(per_day)))
            });
            *array = cast(&Int64Array::from_iter(moved), array.data_type()).or_invalid()?;
        }
        Ok(periods)
    }
}

fn as_integers(times: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(times, &DataType::Int64).or_invalid()?.to_data().into())
}
