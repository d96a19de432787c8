//! Upserts, which add rows and replace any stored rows that have the same keys.
//!
//! The input rows are buffered as batches, called blocks. Their keys are then looked up in the data
//! files that may hold them. If the keys do not all fit in the memory budget, they are looked up in
//! several passes.

mod keys;
mod missing_columns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{FieldPath, Result, Schema, reserved};
use growler_plan::FileTask;
use keys::{InputKeys, Keys};
use missing_columns::{KeptValues, Match, check_nothing_is_lost};
use roaring::RoaringTreemap;

use super::input::RowStream;
use super::new_rows::missing_fields;
use super::row_change::{Command, RowChange, only_below, row_positions};
use crate::batch::{Conformer, arrow_schema, row_bytes, with_optional_fields};
use crate::commit::Scope;
use crate::io::failure::WithKind;
use crate::write::{Missing, SpillableBatches, in_blocks};

/// The memory that each value in a key column takes in addition to its own bytes. It covers the
/// value's entries in the hash table of keys and in the scan filter.
const KEY_OVERHEAD_BYTES: usize = 256;

/// Pairs of an input row's number and the v3 row id of the stored row that it replaces.
type RowIds = Vec<(u64, i64)>;

/// An upsert's rows, buffered in memory or on disk.
pub(super) struct UpsertInput {
    keys: Keys,
    stash: SpillableBatches,
    /// One entry for each batch in `stash`.
    blocks: Vec<Block>,
    rows: u64,
    pub(super) bytes: usize,
    /// The memory that all the keys would take.
    key_bytes: usize,
    /// The table's schema with every field optional. The input may lack a required column, and that
    /// column can be filled in only after the stored rows have been matched.
    lenient_schema: Arc<Schema>,
    /// The columns that at least one block lacks. The list is empty with [`Missing::Null`], since
    /// that setting ignores the stored rows' values.
    missing: Vec<FieldPath>,
}

struct Block {
    first_row: u64,
    /// The ids of the fields that the block lacks.
    missing: Arc<[i32]>,
}

impl UpsertInput {
    fn block_of(&self, row: u64) -> usize {
        self.blocks.partition_point(|block| block.first_row <= row) - 1
    }

    fn push(&mut self, block: RecordBatch, missing: Arc<[i32]>) -> Result<()> {
        let keys = self.keys.of(&block)?.into_iter().map(|column| ("", column));
        let own_bytes = row_bytes(&RecordBatch::try_from_iter(keys).or_invalid()?);
        self.key_bytes +=
            4 * own_bytes + block.num_rows() * self.keys.columns.len() * KEY_OVERHEAD_BYTES;
        self.bytes += row_bytes(&block);
        self.blocks.push(Block { first_row: self.rows, missing });
        self.rows += block.num_rows() as u64;
        self.stash.push(block)
    }
}

impl RowChange {
    pub(super) async fn buffer_input(
        &self,
        keys: &[String],
        mut batches: RowStream<'_>,
    ) -> Result<UpsertInput> {
        let schema = self.metadata.schema();
        let lenient_schema = Arc::new(with_optional_fields(schema));
        let strict = Arc::new(Conformer::new(schema.clone(), self.options.truncate_nanos)?);
        let lenient =
            Arc::new(Conformer::new(lenient_schema.clone(), self.options.truncate_nanos)?);
        let mut input = UpsertInput {
            keys: Keys::new(schema, keys)?,
            stash: SpillableBatches::new(
                lenient.arrow_schema().clone(),
                &self.options,
                self.options.memory / 4,
            ),
            blocks: Vec::new(),
            rows: 0,
            bytes: 0,
            key_bytes: 0,
            lenient_schema,
            missing: Vec::new(),
        };
        let mut all_missing = BTreeSet::new();
        while let Some(batch) = batches.try_next().await? {
            let mut missing = missing_fields(schema.fields(), batch.schema_ref().fields())?;
            input.keys.check_given(&missing)?;
            missing.retain(|_| self.options.missing != Some(Missing::Null));
            all_missing.extend(missing.iter().copied());
            let conformer = if missing.is_empty() { strict.clone() } else { lenient.clone() };
            let adding = self.table.runtime().compute(move || {
                let missing: Arc<[i32]> = missing.into();
                for block in in_blocks(batch) {
                    input.push(conformer.conform(&block, input.rows)?, missing.clone())?;
                }
                Ok(input)
            });
            input = adding.await?;
        }
        let columns =
            all_missing.into_iter().filter_map(|id| input.lenient_schema.column_by_id(id));
        input.missing = columns.map(|column| column.to_path()).collect::<Result<_>>()?;
        Ok(input)
    }

    pub(super) async fn upsert(&mut self, input: &Arc<UpsertInput>) -> Result<()> {
        let settings = Command::Merge.settings(&self.metadata)?;
        let key_bytes = if input.rows == 0 { 0 } else { input.key_bytes };
        let passes = key_bytes.div_ceil((self.options.memory / 2).max(1 << 16));
        let kept = Arc::new(Mutex::new(KeptValues::new(input, &self.options)));

        let mut found = BTreeMap::<String, (FileTask, RoaringTreemap)>::new();
        let mut row_ids = RowIds::new();
        let mut planner = self.planner((passes > 0).into()).await?;
        for pass in 0..passes {
            let shared = input.clone();
            let choosing = move || shared.keys.for_pass(&shared.stash, pass, passes);
            let (input_keys, filter) = self.table.runtime().compute(choosing).await?;
            let input_keys = Arc::new(input_keys);
            let own_planner = self.planner(filter).await?;
            let tasks = self.scan().plan_with(own_planner.clone()).await?;
            let look_up = |task| self.look_up(input, &input_keys, &kept, task);
            for (task, positions, ids) in self.search(tasks, look_up).await? {
                let (_, all) =
                    found.entry(task.file().path.clone()).or_insert((task, RoaringTreemap::new()));
                *all |= positions;
                row_ids.extend(ids);
            }
            // If there is only one pass, the conflict check covers just the rows that match its key
            // filter. If there are several, their filters are not kept, so the check covers the
            // whole table.
            if passes == 1 {
                planner = own_planner;
            }
        }
        let mut matched = Vec::new();
        for (task, positions) in found.into_values() {
            matched.extend(self.match_positions(positions, task).await?);
        }

        let survivors = self.remove(matched, Scope { planner, partitions: None }, settings).await?;
        let new_rows = self.with_lineage(self.completed_rows(input.clone(), kept)?, row_ids)?;
        self.options.memory -= self.options.memory / 4;
        self.write(self.rewrite_schema(), survivors.chain(new_rows).boxed()).await?;
        self.snapshot.files.added_rows = input.rows;
        Ok(())
    }

    async fn look_up(
        &self,
        input: &Arc<UpsertInput>,
        input_keys: &Arc<InputKeys>,
        kept: &Arc<Mutex<KeptValues>>,
        task: FileTask,
    ) -> Result<Option<(FileTask, RoaringTreemap, RowIds)>> {
        let id_limit = self.lineage_limits().map(|limits| limits.row_id);
        let [row_id, _] = reserved::lineage_columns();
        let keeps = self.options.missing == Some(Missing::Keep);
        let keys = input.keys.columns.iter().map(|(path, _)| path.clone());
        let columns = keys.chain(input.missing.clone()).chain(id_limit.map(|_| row_id.into()));
        let mut batches = self.read(task.clone(), columns.collect());
        let mut positions = RoaringTreemap::new();
        let mut row_ids = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let input = input.clone();
            let input_keys = input_keys.clone();
            let kept = kept.clone();
            let probing = self.table.runtime().compute(move || {
                let (keys, rest) = batch.columns().split_at(input.keys.columns.len());
                let (stored, rest) = rest.split_at(input.missing.len());
                let ids = id_limit.map(|limit| only_below(&rest[0], limit));
                let ids = ids.as_ref().map(|ids| ids.as_primitive::<Int64Type>());
                let keys = input.keys.encode(keys)?;
                let mut matches: Vec<Match> = Vec::new();
                for (row, (key, position)) in keys.iter().zip(row_positions(&batch)).enumerate() {
                    let Some(&number) = input_keys.get(key.data()) else { continue };
                    positions.insert(position);
                    matches.push((row as u32, number));
                    let id = ids.filter(|ids| ids.is_valid(row)).map(|ids| ids.value(row));
                    row_ids.extend(id.map(|id| (number, id)));
                }
                if !keeps {
                    check_nothing_is_lost(&input, stored, &matches)?;
                } else if !stored.is_empty() && !matches.is_empty() {
                    kept.lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .add(&input, stored, &matches)?;
                }
                Ok((positions, row_ids))
            });
            (positions, row_ids) = probing.await?;
        }
        Ok((!positions.is_empty()).then_some((task, positions, row_ids)))
    }

    /// Returns the input rows in the table's schema. Columns that the input lacks are filled from
    /// `kept`, which holds the values of the rows being replaced.
    fn completed_rows(
        &self,
        input: Arc<UpsertInput>,
        kept: Arc<Mutex<KeptValues>>,
    ) -> Result<RowStream<'static>> {
        let conformer = Arc::new(Conformer::new(self.metadata.schema().clone(), false)?);
        let runtime = self.table.runtime().clone();
        let blocks = stream::iter(0..input.blocks.len()).then(move |index| {
            let input = input.clone();
            let kept = kept.clone();
            let conformer = conformer.clone();
            runtime.compute(move || {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.flush(&input)?;
                let block = kept.restore(&input, index, input.stash.get(index)?)?;
                conformer.conform(&block, input.blocks[index].first_row)
            })
        });
        Ok(blocks.boxed())
    }

    /// In v3, adds the row lineage columns. An input row that replaces a stored row gets the stored
    /// row's id.
    fn with_lineage(
        &self,
        blocks: RowStream<'static>,
        mut row_ids: RowIds,
    ) -> Result<RowStream<'static>> {
        row_ids.sort_unstable();
        let schema = arrow_schema(self.rewrite_schema().fields())?;
        let mut next_number = 0;
        let extended = blocks.map(move |block| {
            let (_, mut columns, rows) = block?.into_parts();
            if columns.len() < schema.fields().len() {
                let id_of = |number: u64| {
                    let (found, id) =
                        row_ids.get(row_ids.partition_point(|(own, _)| *own < number))?;
                    (*found == number).then_some(*id)
                };
                let ids: Int64Array = (next_number..next_number + rows as u64).map(id_of).collect();
                columns.push(Arc::new(ids));
                columns.push(Arc::new(Int64Array::new_null(rows)));
                next_number += rows as u64;
            }
            RecordBatch::try_new(schema.clone(), columns).or_invalid()
        });
        Ok(extended.boxed())
    }
}
