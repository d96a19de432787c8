//! Sorting a partition's rows before they are written. Rows that do not fit in memory are spilled
//! to disk in sorted runs, which are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{SortColumn, SortOptions, concat, interleave, lexsort_to_indices};
use arrow::row::{RowConverter, Rows, SortField};
use growler_format::{Error, NullOrder, Result, Schema, SortDirection, SortOrder, Transform};
use rayon::prelude::*;

use super::buffer::{self, BLOCK_BYTES, Blocks};
use super::spill::{SpillFile, SpilledRun};
use super::state::TransformedColumn;
use crate::batch::row_bytes;
use crate::io::failure::WithKind;

/// The size of each block (record batch) that a sort produces. A merge keeps one block of each run
/// in memory, so both this size and `RUNS_AT_ONCE` are kept small.
const SORTED_BLOCK_BYTES: usize = 512 << 10;
const RUNS_AT_ONCE: usize = 32;
/// Fewer rows than this are not worth handing to other threads.
const FEW_ROWS: usize = 1024;

/// A function that computes a sort key for each row of a batch in the table's schema.
pub(crate) type RowKey = Arc<dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync>;

pub(super) struct Sorter {
    pub(super) order_id: i32,
    keys: Vec<(RowKey, SortOptions)>,
}

/// Returns the sort order id to record for new files. The id is 0 (unsorted) if `order` sorts
/// nothing. It is also 0 if `order` has an unknown transform: Growler then skips sorting, as the
/// spec allows.
pub(crate) fn sort_order_id(order: &SortOrder) -> i32 {
    let mut transforms = order.fields.iter().map(|field| &field.transform);
    let is_followed = transforms.clone().any(|transform| *transform != Transform::Void)
        && !transforms.any(|transform| matches!(transform, Transform::Unknown(_)));
    if is_followed { order.order_id } else { 0 }
}

impl Sorter {
    pub(super) fn new(order: &SortOrder, schema: &Arc<Schema>) -> Result<Option<Self>> {
        if sort_order_id(order) == 0 {
            return Ok(None);
        }
        let fields = order.fields.iter().filter(|field| field.transform != Transform::Void);
        let keys = fields.map(|field| {
            let options = SortOptions::new(
                field.direction == SortDirection::Desc,
                field.null_order == NullOrder::NullsFirst,
            );
            let key = TransformedColumn::new(schema, field.source_id, &field.transform)?;
            Ok((Arc::new(move |batch: &RecordBatch| key.of(batch)) as RowKey, options))
        });
        Ok(Some(Self { order_id: order.order_id, keys: keys.collect::<Result<_>>()? }))
    }

    /// Makes a sorter that orders rows by `key` instead of the table's sort order. The files are
    /// recorded as unsorted.
    pub(super) fn by(key: RowKey) -> Self {
        Self { order_id: 0, keys: vec![(key, SortOptions::default())] }
    }

    /// Sorts the rows of `batches`. Only the keys are sorted up front. The rows are then copied out
    /// a block at a time, so that memory never holds a second copy of all the rows.
    pub(super) fn sort(&self, batches: Vec<RecordBatch>) -> Result<Blocks> {
        if batches.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let per_thread = fewest_per_thread(batches.iter().map(RecordBatch::num_rows).sum());
        let column = |(key, options): &(RowKey, SortOptions)| {
            let parts = batches.par_iter().with_min_len(per_thread).map(|batch| key(batch));
            let parts: Vec<ArrayRef> = parts.collect::<Result<_>>()?;
            let values =
                concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).or_invalid()?;
            Ok(SortColumn { values, options: Some(*options) })
        };
        let keys: Vec<SortColumn> = self.keys.iter().map(column).collect::<Result<_>>()?;
        let order = lexsort_to_indices(&keys, None).or_invalid()?;
        let starts: Vec<usize> = (batches.iter())
            .scan(0, |next, batch| Some(std::mem::replace(next, *next + batch.num_rows())))
            .collect();
        let step = rows_per_block(batches.iter().map(row_bytes).sum(), order.len());
        Ok(Box::new((0..order.len()).step_by(step).map(move |from| {
            let picks = order.values()[from..order.len().min(from + step)].iter().map(|row| {
                let batch = starts.partition_point(|start| *start <= *row as usize) - 1;
                (batch, *row as usize - starts[batch])
            });
            gather(&batches, &picks.collect::<Vec<_>>())
        })))
    }

    /// Merges the sorted `runs` on disk with `rest`, the sorted rows that are still in memory.
    pub(super) fn merge(
        self: &Arc<Self>,
        spill: &Arc<SpillFile>,
        mut runs: Vec<SpilledRun>,
        rest: Blocks,
    ) -> Result<Blocks> {
        while runs.len() > RUNS_AT_ONCE {
            let merged =
                Merge::start(self.clone(), runs.drain(..RUNS_AT_ONCE).map(|run| spill.read(run)))?;
            runs.push(spill.write(merged)?);
        }
        Merge::start(self.clone(), runs.into_iter().map(|run| spill.read(run)).chain([rest]))
    }
}

fn fewest_per_thread(rows: usize) -> usize {
    if rows < FEW_ROWS { usize::MAX } else { 1 }
}

fn rows_per_block(bytes: usize, rows: usize) -> usize {
    (SORTED_BLOCK_BYTES / (bytes / rows.max(1)).max(1)).max(1)
}

fn gather(batches: &[RecordBatch], picks: &[(usize, usize)]) -> Result<RecordBatch> {
    let schema =
        batches.first().ok_or_else(|| Error::invalid("there are no rows to sort"))?.schema();
    let column = |index: usize| {
        let parts: Vec<_> = batches.iter().map(|batch| batch.column(index).as_ref()).collect();
        interleave(&parts, picks)
    };
    let indexes = (0..schema.fields().len()).into_par_iter();
    let columns: Result<_, _> =
        indexes.with_min_len(fewest_per_thread(picks.len())).map(column).collect();
    RecordBatch::try_new(schema, columns.or_invalid()?).or_invalid()
}

/// Concatenates small sorted blocks into blocks large enough to encode on several threads.
pub(super) fn joined(mut blocks: Blocks) -> Blocks {
    let mut next = move || {
        let mut parts = Vec::new();
        let mut bytes = 0;
        while bytes < BLOCK_BYTES / 2
            && let Some(block) = blocks.next().transpose()?
        {
            bytes += row_bytes(&block);
            parts.push(block);
        }
        (!parts.is_empty()).then(|| buffer::concat(&parts)).transpose()
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

struct Merge {
    sorter: Arc<Sorter>,
    converter: Option<RowConverter>,
    cursors: Vec<Cursor>,
    /// For each cursor that has rows left, its next key and its position in `cursors`.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

struct Cursor {
    rest: Blocks,
    block: RecordBatch,
    keys: Rows,
    row: usize,
}

impl Merge {
    fn start(sorter: Arc<Sorter>, runs: impl Iterator<Item = Blocks>) -> Result<Blocks> {
        let mut merge =
            Self { sorter, converter: None, cursors: Vec::new(), heads: BinaryHeap::new() };
        for mut rest in runs {
            if let Some(block) = rest.next().transpose()? {
                let keys = merge.keys(&block)?;
                merge.heads.push(Reverse((keys.row(0).data().to_vec(), merge.cursors.len())));
                merge.cursors.push(Cursor { rest, block, keys, row: 0 });
            }
        }
        Ok(Box::new(std::iter::from_fn(move || merge.next_block().transpose())))
    }

    fn keys(&mut self, block: &RecordBatch) -> Result<Rows> {
        let columns: Vec<ArrayRef> =
            self.sorter.keys.iter().map(|(key, _)| key(block)).collect::<Result<_>>()?;
        let fields = columns.iter().zip(&self.sorter.keys).map(|(column, (_, options))| {
            SortField::new_with_options(column.data_type().clone(), *options)
        });
        let converter = match &mut self.converter {
            Some(converter) => converter,
            none => none.insert(RowConverter::new(fields.collect()).or_invalid()?),
        };
        converter.convert_columns(&columns).or_invalid()
    }

    fn next_block(&mut self) -> Result<Option<RecordBatch>> {
        let mut blocks: Vec<RecordBatch> =
            self.cursors.iter().map(|cursor| cursor.block.clone()).collect();
        let mut block_of_cursor: Vec<usize> = (0..blocks.len()).collect();
        let rows = blocks.iter().map(RecordBatch::num_rows).max().unwrap_or(0);
        let mut picks = Vec::with_capacity(rows);
        while picks.len() < rows
            && let Some(Reverse((mut key, number))) = self.heads.pop()
        {
            let cursor = &mut self.cursors[number];
            picks.push((block_of_cursor[number], cursor.row));
            cursor.row += 1;
            if cursor.row == cursor.block.num_rows() {
                let Some(block) = cursor.rest.next().transpose()? else { continue };
                let keys = self.keys(&block)?;
                let cursor = &mut self.cursors[number];
                cursor.block = block.clone();
                cursor.keys = keys;
                cursor.row = 0;
                block_of_cursor[number] = blocks.len();
                blocks.push(block);
            }
            let cursor = &self.cursors[number];
            cursor.keys.row(cursor.row).data().clone_into(&mut key);
            self.heads.push(Reverse((key, number)));
        }
        (!picks.is_empty()).then(|| gather(&blocks, &picks)).transpose()
    }
}
