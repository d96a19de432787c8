//! The first step of a write: converting an input batch to the table's schema, and finding each
//! row's partition. No later step rejects rows.

use arrow::array::RecordBatch;
use foldhash::HashMap;
use growler_format::{Partition, Result, ValueRef};

use super::state::WriteState;
use crate::batch::Scalars;

/// A batch in the table's schema, with the partition of each row.
pub(super) struct PartitionedBatch {
    pub(super) batch: RecordBatch,
    /// The distinct partitions of the rows.
    pub(super) partitions: Vec<Partition>,
    /// For each row, a position in `partitions`.
    pub(super) row_partitions: Vec<u32>,
}

pub(super) fn partition_batch(
    state: &WriteState,
    batch: &RecordBatch,
    rows_before: u64,
) -> Result<PartitionedBatch> {
    let batch = state.conformer.conform(batch, rows_before)?;
    let keys = state.partition_keys.iter().map(|key| Ok(Scalars::new(&key.of(&batch)?)));
    let keys: Vec<Scalars> = keys.collect::<Result<_>>()?;

    // All rows start in one group. Each partition field then splits every group by that field's
    // value, so that in the end each group is one partition.
    let mut row_partitions = vec![0; batch.num_rows()];
    let mut first_rows: Vec<usize> = (0..batch.num_rows().min(1)).collect();
    for key in &keys {
        first_rows = split(key, &mut row_partitions);
    }
    let partition =
        |row: &usize| keys.iter().map(|key| key.get(*row).map(ValueRef::to_value)).collect();
    let partitions = first_rows.iter().map(partition).collect();
    Ok(PartitionedBatch { batch, partitions, row_partitions })
}

/// Splits groups of rows so that all rows of a group have the same value of `key`. `groups` holds
/// each row's group number, and is updated in place. Returns the first row of each new group.
fn split(key: &Scalars, groups: &mut [u32]) -> Vec<usize> {
    let mut numbers = HashMap::default();
    let mut first_rows = Vec::new();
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
