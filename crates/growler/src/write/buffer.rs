//! Buffering a write's rows in memory, grouped by partition. The write identifies each partition by
//! a number that it assigns.

use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use growler_format::{Error, Result};

use crate::batch::row_bytes;
use crate::io::failure::WithKind;

/// Rows are processed in blocks of about this many bytes, so that a block fits in the processor's
/// cache.
pub(super) const BLOCK_BYTES: usize = 4 << 20;

/// Rows on their way to a file, produced block by block.
pub(super) type Blocks = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A list of partition numbers, each with that partition's rows.
pub(super) type GroupedRows = Vec<(u32, PartitionSlice)>;

/// Batches that wait until there are enough rows to be worth grouping.
#[derive(Default)]
pub(super) struct UngroupedRows {
    batches: Vec<RecordBatch>,
    /// For each row, the number that the write gave its partition.
    row_partitions: Vec<u32>,
    pub(super) bytes: usize,
}

/// The rows of one partition, as a range within a batch that many partitions share.
pub(super) struct PartitionSlice {
    batch: Arc<RecordBatch>,
    rows: Range<usize>,
    pub(super) bytes: usize,
}

impl UngroupedRows {
    pub(super) fn push(&mut self, batch: RecordBatch, row_partitions: impl Iterator<Item = u32>) {
        // Add a fixed overhead for each column's array, which in a tiny batch outweighs the rows.
        self.bytes += row_bytes(&batch) + 128 * batch.num_columns();
        self.row_partitions.extend(row_partitions);
        self.batches.push(batch);
    }

    /// Groups the rows by partition with a counting sort, which keeps their order.
    pub(super) fn group(self) -> Result<GroupedRows> {
        let mut batch = concat(&self.batches)?;
        let numbers = &self.row_partitions;
        let lowest = numbers.iter().copied().min().unwrap_or(0);
        let highest = numbers.iter().copied().max().unwrap_or(0);
        let mut starts = vec![0_usize; highest.saturating_sub(lowest) as usize + 2];
        numbers.iter().for_each(|number| starts[(number - lowest) as usize + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);

        // Copy the rows into partition order. If they are in order already, copy them only if the
        // batch is a slice of a much larger allocation, so that the allocation can be freed.
        let bytes = row_bytes(&batch);
        if !numbers.is_sorted() || batch.get_array_memory_size() > self.bytes + bytes / 4 {
            let mut order = vec![0; numbers.len()];
            let mut next = starts.clone();
            for (row, number) in numbers.iter().enumerate() {
                let slot = &mut next[(number - lowest) as usize];
                order[*slot] = row as u32;
                *slot += 1;
            }
            batch = take_record_batch(&batch, &UInt32Array::from(order)).or_invalid()?;
        }
        let batch = Arc::new(batch);
        let ranges = starts.windows(2).map(|edge| edge[0]..edge[1]).zip(lowest..);
        let share =
            |rows: &Range<usize>| bytes * rows.len() / numbers.len() + size_of::<PartitionSlice>();
        let slice = |rows| PartitionSlice { batch: batch.clone(), bytes: share(&rows), rows };
        let filled = ranges.filter(|(rows, _)| !rows.is_empty());
        Ok(filled.map(|(rows, number)| (number, slice(rows))).collect())
    }
}

impl PartitionSlice {
    pub(super) fn shared_batch(&self) -> Weak<RecordBatch> {
        Arc::downgrade(&self.batch)
    }

    pub(super) fn to_batch(&self) -> RecordBatch {
        self.batch.slice(self.rows.start, self.rows.len())
    }
}

pub(super) fn concat(batches: &[RecordBatch]) -> Result<RecordBatch> {
    match batches {
        [] => Err(Error::invalid("there are no rows to join")),
        [only] => Ok(only.clone()),
        [first, ..] => concat_batches(first.schema_ref(), batches).or_invalid(),
    }
}

/// The rows of `slices` in order, with small slices joined.
pub(super) fn blocks(slices: Vec<PartitionSlice>) -> Blocks {
    const WORTH_JOINING: usize = BLOCK_BYTES / 8;
    let mut slices = slices.into_iter().peekable();
    Box::new(std::iter::from_fn(move || {
        let first = slices.next()?;
        let mut batches = vec![first.to_batch()];
        let mut bytes = first.bytes;
        while let Some(next) = slices
            .next_if(|next| first.bytes.max(next.bytes) < WORTH_JOINING && bytes < BLOCK_BYTES)
        {
            bytes += next.bytes;
            batches.push(next.to_batch());
        }
        Some(concat(&batches))
    }))
}
