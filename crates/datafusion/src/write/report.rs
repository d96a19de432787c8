//! The report that each write task sends to the commit node.

use datafusion::arrow::array::{Array, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::cast::{as_int32_array, as_int64_array, as_string_array};
use datafusion::common::exec_err;
use datafusion::error::Result;
use growler::{RowPositions, WrittenFiles};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct TaskReport {
    pub(super) written: WrittenFiles,
    pub(super) effects: RowEffects,
}

/// What an `UPDATE` or `MERGE` does with one row of its join.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    /// The target row has a match, but stays as it is.
    Keep,
    Delete,
    /// Like `Delete`, but a second match for the target row is no error, since every match would
    /// delete that row.
    DeleteOnce,
    /// The row is written, in place of the target row if there is one.
    Write,
}

/// The target rows that an `UPDATE` or `MERGE` has matched and removed. They are collected from the
/// last three columns of the statement's rows: the target row's file and position, and the
/// [`Effect`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RowEffects {
    /// The target rows matched so far. A second match for any of them is an error.
    matched: RowPositions,
    pub(super) removed: RowPositions,
    /// The number of rows inserted, that is, with no target row.
    pub(super) inserted: u64,
}

impl RowEffects {
    /// Notes the effects of `batch`, and returns the rows to write.
    pub(super) fn take(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let values = batch.num_columns() - 3;
        let files = as_string_array(batch.column(values))?;
        let positions = as_int64_array(batch.column(values + 1))?;
        let effects = as_int32_array(batch.column(values + 2))?.values();
        for (row, effect) in effects.iter().enumerate() {
            if files.is_null(row) {
                self.inserted += 1;
                continue;
            }
            let (file, position) = (files.value(row), positions.value(row) as u64);
            if *effect != Effect::DeleteOnce as i32 && !self.matched.insert(file, position) {
                return matched_twice();
            } else if *effect != Effect::Keep as i32 {
                self.removed.insert(file, position);
            }
        }
        let is_written = BooleanArray::from(Vec::from_iter(
            effects.iter().map(|it| *it == Effect::Write as i32),
        ));
        Ok(filter_record_batch(&batch.project(&Vec::from_iter(0..values))?, &is_written)?)
    }

    /// Adds the effects of another task.
    pub(super) fn add(&mut self, other: Self) -> Result<()> {
        self.inserted += other.inserted;
        self.removed.insert_all(other.removed);
        if self.matched.insert_all(other.matched) { Ok(()) } else { matched_twice() }
    }
}

fn matched_twice<T>() -> Result<T> {
    exec_err!(
        "two source rows match one target row, so it is unclear which applies; keep one source row for each"
    )
}
