//! Sampling the columns that the filters test.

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
use crate::io::failure::Blame;

/// A file's bounds are its most extreme values, which a small sample would miss.
const MOST_ROWS: usize = 4 << 20;
const MOST_BYTES: usize = 192 << 20;
const MOST_CALIBRATION_BYTES: usize = 32 << 20;
/// The first row of each of this many hours is always kept, since one stray row makes a partition.
const MOST_HOURS: usize = 100_000;

pub(super) struct Sample {
    /// One for each of the filters' columns, with the rows in the order in which they came.
    pub(super) columns: Vec<ArrayRef>,
    /// The rows that it was taken from.
    pub(super) rows: u64,
    /// Whole rows, to measure the size of files by.
    pub(super) first_rows: Vec<RecordBatch>,
}

/// Gives each row a lot, and keeps those whose lot is under a limit that falls as rows come.
pub(super) struct Sampler {
    /// Absent if the batches hold just the columns, as a scan returns them.
    conformer: Option<(Conformer, Arc<Schema>)>,
    columns: Vec<(BoundColumn, HashSet<i64>)>,
    parts: Vec<(Vec<u32>, Vec<ArrayRef>)>,
    limit: u32,
    rows: u64,
    first_rows: Vec<RecordBatch>,
    held: [usize; 2],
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
            held: [0; 2],
        })
    }

    /// Keeps the whole rows of `batch`, unless there are enough of those already.
    pub(super) fn keep_whole(&mut self, batch: &RecordBatch) -> bool {
        let rows: usize = self.first_rows.iter().map(RecordBatch::num_rows).sum();
        let has_room = rows < CALIBRATION_ROWS
            && self.first_rows.iter().map(row_bytes).sum::<usize>() < MOST_CALIBRATION_BYTES;
        self.first_rows.extend(has_room.then(|| batch.clone()));
        has_room
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays = match &self.conformer {
            None => batch.columns().to_vec(),
            Some((conformer, schema)) => {
                let batch = conformer.conform(batch, self.rows)?;
                let of = |(it, _): &(BoundColumn, _)| {
                    column_by_id(schema.fields(), batch.columns(), it.id)
                };
                let arrays = self.columns.iter().map(of).collect::<Result<Vec<_>>>()?;
                self.keep_whole(&batch);
                arrays
            }
        };
        let mut lots: Vec<u32> = (self.rows..).take(batch.num_rows()).map(lot).collect();
        self.rows += batch.num_rows() as u64;
        for ((column, hours), array) in self.columns.iter_mut().zip(&arrays) {
            let Some(per_day) = units_per_day(&column.ty) else { continue };
            let times = Scalars::new(array);
            for (row, lot) in lots.iter_mut().enumerate() {
                if let Some(ValueRef::Integer(time)) = times.get(row)
                    && hours.len() < MOST_HOURS
                    && hours.insert(time.div_euclid((per_day / 24).max(1)))
                {
                    *lot = 0;
                }
            }
        }
        self.keep(lots, &arrays)?;
        while (self.held[0] > MOST_ROWS || self.held[1] > MOST_BYTES) && self.limit > 0 {
            (self.limit, self.held) = (self.limit / 4 * 3, [0; 2]);
            for (lots, arrays) in std::mem::take(&mut self.parts) {
                self.keep(lots, &arrays)?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, mut lots: Vec<u32>, arrays: &[ArrayRef]) -> Result<()> {
        let kept = BooleanArray::from_iter(lots.iter().map(|lot| *lot <= self.limit));
        let arrays = arrays.iter().map(|array| filter(array, &kept)).collect::<Result<Vec<_>, _>>();
        let arrays = arrays.or_invalid()?;
        lots.retain(|lot| *lot <= self.limit);
        self.held[0] += lots.len();
        self.held[1] +=
            arrays.iter().filter_map(|it| it.to_data().get_slice_memory_size().ok()).sum::<usize>();
        self.parts.push((lots, arrays));
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Sample> {
        let joined = (0..self.columns.len()).filter(|_| self.rows > 0).map(|position| {
            let parts = self.parts.iter().map(|(_, arrays)| arrays[position].as_ref());
            concat(&parts.collect::<Vec<_>>()).or_invalid()
        });
        Ok(Sample {
            columns: joined.collect::<Result<_>>()?,
            rows: self.rows,
            first_rows: self.first_rows,
        })
    }
}

/// The same input gives the same advice, and no pattern in it favours some rows.
fn lot(row: u64) -> u32 {
    let mixed = row.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

/// `None` unless the type is a date or a timestamp.
pub(super) fn units_per_day(ty: &PrimitiveType) -> Option<i64> {
    let ticks = ty.ticks_per_microsecond().map(|ticks| ticks * MICROS_PER_DAY);
    ticks.or((*ty == PrimitiveType::Date).then_some(1))
}

impl Sample {
    /// Deals the rows out over as many earlier periods, each as long as their own, as fill `span`.
    /// Returns the number of periods.
    pub(super) fn stretch(&mut self, columns: &[BoundColumn], span: Duration) -> Result<usize> {
        let mut pairs = columns.iter().zip(&self.columns);
        let Some((per_day, times)) =
            pairs.find_map(|(it, array)| Some((units_per_day(&it.ty)?, array)))
        else {
            return Ok(1);
        };
        let mut times: Vec<i64> = whole(times)?.iter().flatten().collect();
        times.sort_unstable();
        // Strays would make the period seem far longer than it is.
        let outer = times.len() / 100;
        let Some((first, last)) = times.get(outer).zip(times.iter().rev().nth(outer)) else {
            return Ok(1);
        };
        let days = ((*last as f64 - *first as f64) / 0.98 / per_day as f64).round().max(1.0);
        let rows = self.columns[0].len();
        let periods = ((span.as_secs_f64() / 86_400.0 / days).round() as usize).min(rows);
        if periods == 0 {
            return Err(Error::invalid(format!(
                "the rows span about {days} days, far more than the span given"
            )));
        }

        let dealt = (0..periods).flat_map(|period| (period..rows).step_by(periods));
        let order = UInt32Array::from_iter_values(dealt.map(|row| row as u32));
        for (column, array) in columns.iter().zip(&mut self.columns) {
            *array = take(array, &order, None).or_invalid()?;
            let Some(per_day) = units_per_day(&column.ty) else { continue };
            let moved = whole(array)?
                .iter()
                .zip(order.values())
                .map(|(time, row)| {
                    let periods_back = (periods - 1 - *row as usize % periods) as i64;
                    Some(time?.saturating_sub((periods_back * days as i64).saturating_mul(per_day)))
                })
                .collect::<Int64Array>();
            *array = cast(&moved, array.data_type()).or_invalid()?;
        }
        Ok(periods)
    }
}

fn whole(times: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(times, &DataType::Int64).or_invalid()?.to_data().into())
}
