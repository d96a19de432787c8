//! Replacing rows by key.
//!
//! The input is set aside, and its keys are looked up in the key columns of the files that may hold
//! them. If the keys do not fit the memory budget, that is done in passes, each for a share of
//! them.

mod keys;
mod missing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{FieldPath, Result, Schema, reserved};
use growler_plan::FileTask;
use keys::{Keys, Sought};
use missing::{KeptValues, Match, check_nothing_is_lost, missing_fields};
use roaring::RoaringTreemap;

use super::remove::{RowChange, Rules, last_column, only_below};
use crate::batch::{Conformer, arrow_schema, row_bytes, with_optional_fields};
use crate::commit::{Guard, Scope};
use crate::io::failure::Blame;
use crate::write::{BatchStream, Missing, Stash, in_blocks};

/// What one value of one key costs beside its bytes: its place in the look-up table and the filter.
const KEY_OVERHEAD_BYTES: usize = 256;

/// For the input row of this number, the id of the row that it replaces.
type RowIds = Vec<(u64, i64)>;

/// An upsert's rows, set aside.
pub(super) struct Input {
    keys: Keys,
    stash: Stash,
    /// One for each batch in the stash.
    blocks: Vec<Block>,
    rows: u64,
    pub(super) bytes: usize,
    /// The memory that all the keys would take.
    key_bytes: usize,
    /// The table's schema with every field optional, since a missing column is filled in late.
    lenient_schema: Arc<Schema>,
    /// The columns that some block lacks, unless rows are replaced whole.
    missing: Vec<FieldPath>,
}

struct Block {
    first_row: u64,
    /// The ids of the fields that it lacks.
    missing: Arc<[i32]>,
}

impl Input {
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
    pub(super) async fn set_aside(
        &self,
        keys: &[String],
        mut batches: BatchStream,
    ) -> Result<Input> {
        let schema = self.metadata.schema();
        let lenient_schema = Arc::new(with_optional_fields(schema));
        let strict = Arc::new(Conformer::new(schema.clone(), self.options.truncate_nanos)?);
        let lenient =
            Arc::new(Conformer::new(lenient_schema.clone(), self.options.truncate_nanos)?);
        let mut input = Input {
            keys: Keys::new(schema, keys)?,
            stash: Stash::new(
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

    pub(super) async fn upsert(&mut self, input: &Arc<Input>) -> Result<()> {
        let rules = Rules::new(&self.metadata, "merge")?;
        let key_bytes = if input.rows == 0 { 0 } else { input.key_bytes };
        let passes = key_bytes.div_ceil((self.options.memory / 2).max(1 << 16));
        let kept = Arc::new(Mutex::new(KeptValues::new(input, &self.options)));

        let mut found = BTreeMap::<String, (FileTask, RoaringTreemap)>::new();
        let mut row_ids = RowIds::new();
        let mut planner = self.planner((passes > 0).into()).await?;
        for pass in 0..passes {
            let shared = input.clone();
            let sharing = move || shared.keys.share(&shared.stash, pass, passes);
            let (sought, filter) = self.table.runtime().compute(sharing).await?;
            let (sought, own_planner) = (Arc::new(sought), self.planner(filter).await?);
            let tasks = self.scan().plan_with(own_planner.clone()).await?;
            for (task, positions, ids) in
                self.search(tasks, |task| self.look_up(input, &sought, &kept, task)).await?
            {
                found.entry(task.file().path.clone()).or_insert((task, RoaringTreemap::new())).1 |=
                    positions;
                row_ids.extend(ids);
            }
            // The filters of several passes are not kept, so then any new row is a conflict.
            if passes == 1 {
                planner = own_planner;
            }
        }
        let mut hits = Vec::new();
        for (task, positions) in found.into_values() {
            hits.extend(self.hit(positions, task).await?);
        }

        let survivors = self.remove(hits, rules).await?;
        let new_rows = self.with_lineage(self.completed_rows(input.clone(), kept)?, row_ids)?;
        self.options.memory -= self.options.memory / 4;
        self.write(self.rewrite_schema(), survivors.chain(new_rows).boxed()).await?;
        self.snapshot.files.added_rows = input.rows;
        self.snapshot.guard = Some(Guard {
            scope: Scope { planner, partitions: None },
            serializable: rules.serializable,
            no_new_deletes: rules.merge_on_read,
            no_removals: false,
            tolerates_drops: false,
        });
        Ok(())
    }

    async fn look_up(
        &self,
        input: &Arc<Input>,
        sought: &Arc<Sought>,
        kept: &Arc<Mutex<KeptValues>>,
        task: FileTask,
    ) -> Result<Option<(FileTask, RoaringTreemap, RowIds)>> {
        let id_limit = self.final_lineage().map(|[limit, _]| limit);
        let [row_id, _] = reserved::lineage_columns();
        let keeps = self.options.missing == Some(Missing::Keep);
        let keys = input.keys.columns.iter().map(|(path, _)| path.clone());
        let columns = keys.chain(input.missing.clone()).chain(id_limit.map(|_| row_id.into()));
        let mut batches = self.read(task.clone(), columns.collect());
        let (mut positions, mut row_ids) = (RoaringTreemap::new(), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let (input, sought, kept) = (input.clone(), sought.clone(), kept.clone());
            let probing = self.table.runtime().compute(move || {
                let (keys, rest) = batch.columns().split_at(input.keys.columns.len());
                let (stored, rest) = rest.split_at(input.missing.len());
                let ids = id_limit.map(|limit| only_below(&rest[0], limit));
                let ids = ids.as_ref().map(|ids| ids.as_primitive::<Int64Type>());
                let keys = input.keys.encode(keys)?;
                let mut matches: Vec<Match> = Vec::new();
                for (row, (key, position)) in keys.iter().zip(last_column(&batch)).enumerate() {
                    let Some(&number) = sought.get(key.data()) else { continue };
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

    /// The input, with the values that its rows keep, in the table's schema.
    fn completed_rows(
        &self,
        input: Arc<Input>,
        kept: Arc<Mutex<KeptValues>>,
    ) -> Result<BatchStream> {
        let conformer = Arc::new(Conformer::new(self.metadata.schema().clone(), false)?);
        let runtime = self.table.runtime().clone();
        let blocks = stream::iter(0..input.blocks.len()).then(move |index| {
            let (input, kept, conformer) = (input.clone(), kept.clone(), conformer.clone());
            runtime.compute(move || {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.sort_out(&input)?;
                let block = kept.restore(&input, index, input.stash.get(index)?)?;
                conformer.conform(&block, input.blocks[index].first_row)
            })
        });
        Ok(blocks.boxed())
    }

    /// Gives each of the input's rows that replaces another that row's id.
    fn with_lineage(&self, blocks: BatchStream, mut row_ids: RowIds) -> Result<BatchStream> {
        row_ids.sort_unstable();
        let schema = arrow_schema(self.rewrite_schema().fields())?;
        let mut next_number = 0;
        let extended = blocks.map(move |block| {
            let (_, mut columns, rows) = block?.into_parts();
            if columns.len() < schema.fields().len() {
                let id = |number: u64| {
                    row_ids
                        .get(row_ids.partition_point(|it| it.0 < number))
                        .filter(|it| it.0 == number)
                        .map(|it| it.1)
                };
                columns.push(Arc::new(
                    (next_number..next_number + rows as u64).map(id).collect::<Int64Array>(),
                ));
                columns.push(Arc::new(Int64Array::new_null(rows)));
                next_number += rows as u64;
            }
            RecordBatch::try_new(schema.clone(), columns).or_invalid()
        });
        Ok(extended.boxed())
    }
}
