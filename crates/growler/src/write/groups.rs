//! Bringing together the rows that share a number, such as the hash of their key, within a memory
//! limit. If the rows exceed the limit, they are all divided among buckets on disk by the number's
//! leading bits.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::UInt64Type;
use growler_format::Result;

use super::WriteOptions;
use super::buffer::{Blocks, concat};
use super::spill::{SpillFile, SpilledRun};
use crate::batch::row_bytes;
use crate::io::failure::WithKind;

const BUCKET_BITS: u32 = 6;
/// The allowed range for the size of a group, in bytes. The upper limit is needed because a group
/// is one batch, whose string offsets must fit in 32 bits.
const ROOM: std::ops::RangeInclusive<usize> = 256 << 10..=512 << 20;

/// Takes batches whose last column is the `UInt64` number to group by, and returns the rows in
/// groups of about a given size. Rows with the same number are in the same group, and each group's
/// numbers are higher than the previous group's.
pub(crate) struct Groups {
    folder: Option<PathBuf>,
    room: usize,
    /// How many leading bits all the numbers share. It is above 0 when the rows are one bucket of a
    /// larger set.
    shared_bits: u32,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    spill: Option<Arc<SpillFile>>,
    buckets: Vec<SpilledRun>,
}

impl Groups {
    pub(crate) fn new(options: &WriteOptions, room: usize) -> Self {
        Self::within(options.spill_folder.clone(), room.clamp(*ROOM.start(), *ROOM.end()), 0)
    }

    fn within(folder: Option<PathBuf>, room: usize, shared_bits: u32) -> Self {
        Self {
            folder,
            room,
            shared_bits,
            held: Vec::new(),
            held_bytes: 0,
            spill: None,
            buckets: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.held_bytes += row_bytes(&batch) + 128 * batch.num_columns();
        self.held.push(batch);
        if self.held_bytes > self.room && self.shared_bits < u64::BITS {
            self.spill()
        } else {
            Ok(())
        }
    }

    fn spill(&mut self) -> Result<()> {
        let batch = concat(&std::mem::take(&mut self.held))?;
        self.held_bytes = 0;
        let mut rows = vec![Vec::new(); 1 << BUCKET_BITS];
        for (row, number) in numbers(&batch).iter().enumerate() {
            rows[(number << self.shared_bits >> (u64::BITS - BUCKET_BITS)) as usize]
                .push(row as u32);
        }
        self.buckets.resize_with(rows.len(), SpilledRun::default);
        let spill = self
            .spill
            .get_or_insert_with(|| SpillFile::new(self.folder.clone(), batch.schema()).into());
        for (bucket, rows) in self.buckets.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty())
        {
            let part = take_record_batch(&batch, &UInt32Array::from(rows)).or_invalid();
            bucket.append(spill.write(Box::new([part].into_iter()))?);
        }
        Ok(())
    }

    /// Returns the groups. Advancing the iterator may read and write spill files.
    pub(crate) fn finish(mut self) -> Result<Blocks> {
        let Some(spill) = self.spill.clone() else {
            return Ok(Box::new((!self.held.is_empty()).then(|| concat(&self.held)).into_iter()));
        };
        if !self.held.is_empty() {
            self.spill()?;
        }
        let Self { folder, room, shared_bits, buckets, .. } = self;
        let groups = buckets.into_iter().flat_map(move |bucket| {
            let mut inner = Self::within(folder.clone(), room, shared_bits + BUCKET_BITS);
            let filled = spill.read(bucket).try_for_each(|batch| inner.push(batch?));
            filled
                .and_then(|()| inner.finish())
                .unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
        });
        Ok(Box::new(groups))
    }
}

/// The numbers by which the rows of `batch` are grouped.
pub(crate) fn numbers(batch: &RecordBatch) -> &[u64] {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values()
}
