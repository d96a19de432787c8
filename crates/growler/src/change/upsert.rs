//! Replacing rows by key.
//!
//! The input is set aside, and its keys are looked up in the key columns of the files that may hold
//! them. If the keys do not fit the memory budget, that is done in passes, each for a share of
//! them.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, FieldPath, PrimitiveType, Result, Schema, Value, ValueRef, reserved};
use growler_plan::{FileTask, Filter, Literal, col};
use roaring::RoaringTreemap;

use super::remove::{RowChange, Rules, last_column, only_below};
use crate::batch::{Conformer, Scalars, arrow_schema, arrow_type, column_by_id, row_bytes};
use crate::commit::{Guard, Scope};
use crate::failure::Blame;
use crate::write::{BatchStream, Stash, in_blocks};

/// What one value of one key costs beside its bytes: its place in the look-up table and the filter.
const KEY_OVERHEAD_BYTES: usize = 256;

/// For the input row of this number, the id of the row that it replaces.
type RowIds = Vec<(u64, i64)>;

impl RowChange {
    pub(super) async fn upsert(&mut self, names: &[String], batches: BatchStream) -> Result<()> {
        let (keys, rules) = (
            Arc::new(Keys::new(self.metadata.schema(), names)?),
            Rules::new(&self.metadata, "merge")?,
        );
        let (input, key_bytes) = self.set_aside(&keys, batches).await?;
        let passes = key_bytes.div_ceil((self.options.memory / 2).max(1 << 16));

        let (mut found, mut row_ids) =
            (BTreeMap::<String, (FileTask, RoaringTreemap)>::new(), RowIds::new());
        let mut planner = self.planner((passes > 0).into()).await?;
        for pass in 0..passes {
            let (shared_keys, shared_input) = (keys.clone(), input.clone());
            let (sought, filter) = self
                .table
                .runtime()
                .compute(move || shared_keys.share(&shared_input, pass, passes))
                .await?;
            let (sought, own_planner) = (Arc::new(sought), self.planner(filter).await?);
            let tasks = self.scan().plan_with(own_planner.clone()).await?;
            for (task, positions, ids) in
                self.search(tasks, |task| self.look_up(&keys, &sought, task)).await?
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
        let (schema, input_rows) = (self.rewrite_schema(), input.rows);
        let new_rows = self.with_lineage(input, row_ids)?;
        self.options.memory -= self.options.memory / 4;
        self.write(schema, survivors.chain(new_rows).boxed()).await?;
        self.snapshot.files.added_rows = input_rows;
        self.snapshot.guard = Some(Guard {
            scope: Scope { planner, partitions: None },
            serializable: rules.serializable,
            no_new_deletes: rules.merge_on_read,
            no_removals: false,
            tolerates_drops: false,
        });
        Ok(())
    }

    /// Also returns the memory that all the keys would take.
    async fn set_aside(
        &self,
        keys: &Arc<Keys>,
        mut batches: BatchStream,
    ) -> Result<(Arc<Input>, usize)> {
        let conformer = Arc::new(Conformer::new(keys.schema.clone(), self.options.truncate_nanos)?);
        let stash =
            Stash::new(conformer.arrow_schema().clone(), &self.options, self.options.memory / 4);
        let (mut input, mut key_bytes) = (Input { stash, rows: 0 }, 0);
        while let Some(batch) = batches.try_next().await? {
            let (conformer, keys) = (conformer.clone(), keys.clone());
            let adding = self.table.runtime().compute(move || {
                keys.check_given(batch.schema_ref())?;
                for block in in_blocks(batch) {
                    let block = conformer.conform(&block, input.rows)?;
                    let columns = keys.of(&block)?.into_iter().map(|column| ("", column));
                    let own_bytes = row_bytes(&RecordBatch::try_from_iter(columns).or_invalid()?);
                    key_bytes +=
                        4 * own_bytes + block.num_rows() * keys.columns.len() * KEY_OVERHEAD_BYTES;
                    input.rows += block.num_rows() as u64;
                    input.stash.push(block)?;
                }
                Ok((input, key_bytes))
            });
            (input, key_bytes) = adding.await?;
        }
        let key_bytes = if input.rows == 0 { 0 } else { key_bytes };
        Ok((Arc::new(input), key_bytes))
    }

    async fn look_up(
        &self,
        keys: &Arc<Keys>,
        sought: &Arc<Sought>,
        task: FileTask,
    ) -> Result<Option<(FileTask, RoaringTreemap, RowIds)>> {
        let (id_limit, [row_id, _]) =
            (self.final_lineage().map(|[limit, _]| limit), reserved::lineage_columns());
        let columns = keys
            .columns
            .iter()
            .map(|(path, _)| path.clone())
            .chain(id_limit.map(|_| row_id.into()));
        let (mut batches, mut positions, mut row_ids) =
            (self.read(task.clone(), columns.collect()), RoaringTreemap::new(), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let (keys, sought) = (keys.clone(), sought.clone());
            let probing = self.table.runtime().compute(move || {
                let count = keys.columns.len();
                let ids = id_limit.map(|limit| only_below(batch.column(count), limit));
                let ids = ids.as_ref().map(|ids| ids.as_primitive::<Int64Type>());
                for (row, (key, position)) in keys
                    .encode(&batch.columns()[..count])?
                    .iter()
                    .zip(last_column(&batch))
                    .enumerate()
                {
                    if let Some(number) = sought.get(key.data()) {
                        positions.insert(position);
                        row_ids.extend(
                            ids.filter(|ids| ids.is_valid(row))
                                .map(|ids| (*number, ids.value(row))),
                        );
                    }
                }
                Ok((positions, row_ids))
            });
            (positions, row_ids) = probing.await?;
        }
        Ok((!positions.is_empty()).then_some((task, positions, row_ids)))
    }

    /// The input, in which each row that replaces another has that row's id.
    fn with_lineage(&self, input: Arc<Input>, mut row_ids: RowIds) -> Result<BatchStream> {
        row_ids.sort_unstable();
        let (schema, runtime) =
            (arrow_schema(self.rewrite_schema().fields())?, self.table.runtime().clone());
        let blocks = stream::iter(0..input.stash.len()).then(move |index| {
            let input = input.clone();
            runtime.compute(move || input.stash.get(index))
        });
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

struct Input {
    stash: Stash,
    rows: u64,
}

/// Keys in Arrow's row format, each with the number of its input row.
type Sought = HashMap<Box<[u8]>, u64>;

/// The key columns.
struct Keys {
    schema: Arc<Schema>,
    columns: Vec<(FieldPath, PrimitiveType)>,
    converter: RowConverter,
}

impl Keys {
    fn new(schema: &Arc<Schema>, names: &[String]) -> Result<Self> {
        let key = |name: &String| {
            let column = schema.column(name)?;
            match column.scalar_type()? {
                ty if ty.is_floating() => {
                    Err(Error::invalid(format!("a {ty} cannot be a key")).in_column(name))
                }
                ty => Ok((column.to_path()?, ty.clone())),
            }
        };
        if names.is_empty() {
            return Err(Error::invalid("an upsert needs at least one key column"));
        }
        let columns: Vec<_> = names.iter().map(key).collect::<Result<_>>()?;
        let fields = columns
            .iter()
            .map(|(_, ty)| arrow_type(ty).map(SortField::new))
            .collect::<Result<_>>()?;
        Ok(Self {
            schema: schema.clone(),
            converter: RowConverter::new(fields).or_invalid()?,
            columns,
        })
    }

    /// A missing column would read as null, and so replace the rows whose key is null.
    fn check_given(&self, input: &arrow::datatypes::Schema) -> Result<()> {
        for (path, _) in &self.columns {
            let (mut siblings, mut given) = (self.schema.fields(), input.fields());
            for field in path.parents.iter().chain([&path.field]) {
                let is_it = |name: &str| matches!(Schema::position(siblings, name), Ok(Some(at)) if siblings[at].id == field.id);
                let Some(found) = given.iter().find(|it| is_it(it.name())) else {
                    let error = Error::invalid("it is a key, but the input lacks it");
                    return Err(error.in_column(path.as_column().name()));
                };
                let arrow::datatypes::DataType::Struct(inner) = found.data_type() else { break };
                (siblings, given) = (field.ty.children(), inner);
            }
        }
        Ok(())
    }

    fn of(&self, block: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.columns
            .iter()
            .map(|(path, _)| column_by_id(self.schema.fields(), block.columns(), path.field.id))
            .collect()
    }

    fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        self.converter.convert_columns(columns).or_invalid()
    }

    /// The keys of one pass, and a filter that every row with one of them matches.
    fn share(&self, input: &Input, pass: usize, passes: usize) -> Result<(Sought, Filter)> {
        let (mut sought, mut numbers) = (Sought::default(), 0..);
        let mut values = vec![HashSet::<Option<Value>>::default(); self.columns.len()];
        for index in 0..input.stash.len() {
            let columns = self.of(&input.stash.get(index)?)?;
            let scalars: Vec<Scalars> = columns.iter().map(|column| Scalars::new(column)).collect();
            for ((row, key), number) in self.encode(&columns)?.iter().enumerate().zip(&mut numbers)
            {
                if FixedState::default().hash_one(key.data()) as usize % passes != pass {
                    continue;
                }
                if let Some(first) = sought.insert(key.data().into(), number) {
                    return Err(self.duplicate(&scalars, row, [first, number]));
                }
                values.iter_mut().zip(&scalars).for_each(|(values, column)| {
                    _ = values.insert(column.get(row).map(ValueRef::to_value))
                });
            }
        }
        let filter = self.columns.iter().zip(values).fold(
            Filter::default(),
            |filter, ((path, ty), values)| {
                let column = col(path.as_column().quoted_name());
                let among = column.clone().is_in(
                    values.iter().flatten().map(|value| Literal::stored(ty, value.as_ref())),
                );
                filter & if values.contains(&None) { among | column.is_null() } else { among }
            },
        );
        Ok((sought, filter))
    }

    fn duplicate(&self, scalars: &[Scalars], row: usize, [first, second]: [u64; 2]) -> Error {
        let parts = self.columns.iter().zip(scalars).map(|((path, ty), column)| {
            format!(
                "{} = {}",
                path.as_column().name(),
                column.get(row).map_or("null".to_owned(), |value| value.to_text(ty))
            )
        });
        let key = parts.collect::<Vec<_>>().join(", ");
        Error::invalid(format!(
            "rows {} and {} of the input have the same key, {key}",
            first + 1,
            second + 1
        ))
        .with_value(key)
    }
}
