//! Checking a batch and finding its rows' partitions: all that can reject it.

use arrow::array::RecordBatch;
use foldhash::HashMap;
use growler_format::{Partition, Result, ValueRef};

use super::job::Job;
use crate::batch::Scalars;

/// A batch that fits the table.
pub(super) struct Admitted {
    pub(super) batch: RecordBatch,
    /// The partitions that it touches.
    pub(super) partitions: Vec<Partition>,
    /// For each row, a position in `partitions`.
    pub(super) row_partitions: Vec<u32>,
}

pub(super) fn admit(job: &Job, batch: &RecordBatch, rows_before: u64) -> Result<Admitted> {
    let batch = job.conformer.conform(batch, rows_before)?;
    let keys = job
        .partition_keys
        .iter()
        .map(|key| Ok(Scalars::new(&key.of(&batch)?)))
        .collect::<Result<Vec<_>>>()?;

    // Each field in turn splits the groups that the fields before it made.
    let mut row_partitions = vec![0; batch.num_rows()];
    let mut first_rows: Vec<usize> = (0..batch.num_rows().min(1)).collect();
    for key in &keys {
        first_rows = split(key, &mut row_partitions);
    }
    let partition =
        |row: &usize| keys.iter().map(|key| key.get(*row).map(ValueRef::to_value)).collect();
    Ok(Admitted { partitions: first_rows.iter().map(partition).collect(), batch, row_partitions })
}

/// Renumbers `groups` so that each has one value of `key`, and returns the first row of each.
fn split(key: &Scalars, groups: &mut [u32]) -> Vec<usize> {
    let (mut numbers, mut first_rows) = (HashMap::default(), Vec::new());
    let mut previous = None;
    for (row, group) in groups.iter_mut().enumerate() {
        let pair = (*group, key.get(row));
        *group = match previous {
            Some((same, number)) if same == pair => number,
            _ => *numbers.entry(pair).or_insert_with(|| {
                first_rows.push(row);
                first_rows.len() as u32 - 1
            }),
        };
        previous = Some((pair, *group));
    }
    first_rows
}
