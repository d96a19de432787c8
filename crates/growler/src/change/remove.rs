//! What deletes, overwrites and upserts share: finding rows, and taking them out of their files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, FormatVersion, Result, Schema, TableMetadata, reserved};
use growler_plan::{FileTask, Filter, Planner};
use roaring::RoaringTreemap;

use super::dynamic::Replacement;
use super::transaction::Step;
use super::upsert::Input;
use super::{RowPositions, Transaction};
use crate::commit::{NewSnapshot, TableOperations};
use crate::io::failure::Blame;
use crate::scan::Scan;
use crate::write::{BatchStream, FileWriter, WriteOptions};

/// How a table's properties say that one kind of change is made.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) merge_on_read: bool,
    pub(super) serializable: bool,
}

impl Rules {
    /// `command` is `delete` or `merge`.
    pub(super) fn new(metadata: &TableMetadata, command: &str) -> Result<Self> {
        let is_other = |setting: &str, default: &str, other: &str| {
            let key = format!("write.{command}.{setting}");
            match metadata.property::<String>(&key)? {
                Some(value) if value != default && value != other => Err(Error::invalid(format!(
                    "table property {key} cannot be `{value}`: it is {default} or {other}"
                ))),
                value => Ok(value.is_some_and(|value| value == other)),
            }
        };
        Ok(Self {
            merge_on_read: is_other("mode", "copy-on-write", "merge-on-read")?
                && metadata.format_version() > FormatVersion::V1,
            serializable: !is_other("isolation-level", "serializable", "snapshot")?,
        })
    }
}

/// A data file that has rows to be removed.
pub(super) struct Hit {
    pub(super) task: FileTask,
    pub(super) rows: Doomed,
}

pub(super) enum Doomed {
    /// Every live row, of which there are this many.
    All(u64),
    /// The live rows at these positions.
    At(RoaringTreemap),
}

/// The rows that a step removes, stated so that they can be found in any version of the table.
pub(super) enum Removal {
    Matching {
        filter: Filter,
        is_overwrite: bool,
    },
    Partitions(Replacement),
    Keys(Arc<Input>),
    /// These hold for one version only.
    Positions(Filter, RowPositions),
}

impl Removal {
    /// The size of the input rows that it holds.
    pub(super) fn input_bytes(&self) -> usize {
        if let Self::Keys(input) = self { input.bytes } else { 0 }
    }
}

/// One change to a branch's rows, while it is being worked out.
pub(super) struct RowChange {
    pub(super) table: TableOperations,
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) options: WriteOptions,
    pub(super) snapshot: NewSnapshot,
    /// The table before the transaction, whose row ids and sequence numbers are the only final
    /// ones.
    origin: Arc<TableMetadata>,
}

impl RowChange {
    pub(super) fn new(transaction: &Transaction, metadata: Arc<TableMetadata>) -> Self {
        Self {
            table: transaction.table.clone(),
            options: transaction.options.clone(),
            snapshot: NewSnapshot::new(&transaction.table, &transaction.branch),
            origin: transaction.pending.origin().clone(),
            metadata,
        }
    }

    /// Writes a step's input or sets it aside, and returns what the step removes.
    pub(super) async fn take_input(
        &mut self,
        step: Step,
        batches: BatchStream,
    ) -> Result<Option<Removal>> {
        let now_ms = self.table.runtime().now_ms();
        Ok(match step {
            Step::Append => self.append(batches).await.map(|()| None)?,
            Step::Overwrite(filter) => {
                let filter = filter.at(now_ms);
                self.append_matching(filter.clone(), batches).await?;
                Some(Removal::Matching { filter, is_overwrite: true })
            }
            Step::OverwritePartitions(grain) => {
                self.append_partitions(grain, batches).await?.map(Removal::Partitions)
            }
            Step::Delete(filter) => {
                Some(Removal::Matching { filter: filter.at(now_ms), is_overwrite: false })
            }
            Step::DeletePositions(filter, rows) => Some(Removal::Positions(filter, rows)),
            Step::Upsert(keys) => {
                Some(Removal::Keys(Arc::new(self.set_aside(&keys, batches).await?)))
            }
        })
    }

    pub(super) async fn remove_rows(&mut self, removal: &Removal) -> Result<()> {
        match removal {
            Removal::Matching { filter, is_overwrite } => {
                self.remove_matching(filter.clone(), *is_overwrite).await
            }
            Removal::Partitions(replacement) => self.remove_partitions(replacement).await,
            Removal::Keys(input) => self.upsert(input).await,
            Removal::Positions(filter, rows) => self.delete_positions(filter.clone(), rows).await,
        }
    }

    pub(super) async fn append(&mut self, batches: BatchStream) -> Result<()> {
        self.snapshot.files.added_rows +=
            self.write(self.metadata.schema().clone(), batches).await?;
        Ok(())
    }

    /// Adds data files, and returns the number of their rows.
    pub(super) async fn write(&mut self, schema: Arc<Schema>, batches: BatchStream) -> Result<u64> {
        let writer =
            FileWriter::new(self.table.context(), &self.metadata, &schema, self.options.clone())?;
        Ok(writer.write_all(batches).await?.add_to(&mut self.snapshot))
    }

    pub(super) async fn planner(&self, filter: Filter) -> Result<Arc<Planner>> {
        let (metadata, limits) = (self.metadata.clone(), self.table.limits());
        let filter = filter.at(self.table.runtime().now_ms());
        let binding =
            move || Planner::new(metadata.clone(), metadata.schema().clone(), &filter, limits);
        Ok(Arc::new(self.table.runtime().compute(binding).await?.for_rewriting()))
    }

    pub(super) fn scan(&self) -> Scan {
        let (scan, branch) = (Scan::new(&self.table, self.metadata.clone()), &self.snapshot.branch);
        if self.metadata.refs().contains_key(branch) { scan.reference(branch) } else { scan }
    }

    /// Runs `search` on several files at a time, and keeps what it finds.
    pub(super) async fn search<T: Send, F>(
        &self,
        tasks: Vec<FileTask>,
        search: impl FnMut(FileTask) -> F + Send,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<Option<T>>> + Send,
    {
        let searches = stream::iter(tasks).map(search).buffered(2 * self.table.runtime().threads());
        searches.try_filter_map(|found| std::future::ready(Ok(found))).try_collect().await
    }

    /// The rows that `task` returns, which are read only if metadata cannot tell.
    pub(super) async fn returned_by(&self, task: FileTask) -> Result<Option<Hit>> {
        match task.proven_row_count() {
            _ if *task.residual() == crate::Predicate::False => Ok(None),
            Some(rows) => Ok(Some(Hit { task, rows: Doomed::All(rows) })),
            None => self.hit(self.positions(task.clone()).await?, task).await,
        }
    }

    pub(super) async fn hit(
        &self,
        positions: RoaringTreemap,
        task: FileTask,
    ) -> Result<Option<Hit>> {
        if positions.is_empty() {
            return Ok(None);
        }
        let task = task.unfiltered();
        let live = match task.proven_row_count() {
            Some(live) => live,
            None => self.positions(task.clone()).await?.len(),
        };
        Ok(Some(Hit {
            task,
            rows: if positions.len() == live { Doomed::All(live) } else { Doomed::At(positions) },
        }))
    }

    pub(super) async fn positions(&self, task: FileTask) -> Result<RoaringTreemap> {
        let (mut batches, mut positions) = (self.read(task, Vec::new()), RoaringTreemap::new());
        while let Some(batch) = batches.try_next().await? {
            positions.extend(last_column(&batch));
        }
        Ok(positions)
    }

    /// Reads `columns` of the task's rows, and then their positions.
    pub(super) fn read(
        &self,
        task: FileTask,
        columns: Vec<growler_format::FieldPath>,
    ) -> crate::Batches {
        let position =
            reserved::metadata_columns().into_iter().filter(|field| field.id == reserved::POS);
        self.scan().read_paths(columns.into_iter().chain(position.map(Into::into)).collect(), task)
    }

    /// Takes the rows of `hits` out of the table. Returns the other rows of the files that are
    /// dropped for that, in the columns of [`RowChange::rewrite_schema`]. They must be written
    /// again.
    pub(super) async fn remove(&mut self, hits: Vec<Hit>, rules: Rules) -> Result<BatchStream> {
        let mut partial = Vec::new();
        for Hit { task, rows } in hits {
            let files = &mut self.snapshot.files;
            if matches!(rows, Doomed::All(_)) || !rules.merge_on_read {
                let own_deletes = task
                    .deletes()
                    .iter()
                    .map(|it| it.file())
                    .filter(|it| it.deleted_data_file().is_some());
                files.removed.extend([task.file()].into_iter().chain(own_deletes).cloned());
            }
            match rows {
                Doomed::All(count) => files.deleted_rows += count,
                Doomed::At(positions) => {
                    files.deleted_rows += positions.len();
                    partial.push((task, positions));
                }
            }
        }
        if rules.merge_on_read {
            self.write_deletes(std::mem::take(&mut partial)).await?;
        }
        let columns: Vec<_> =
            self.rewrite_schema().fields().iter().cloned().map(Into::into).collect();
        let survivors = partial.into_iter().map(|(task, doomed)| {
            let (runtime, doomed, lineage) =
                (self.table.runtime().clone(), Arc::new(doomed), self.final_lineage());
            self.read(task, columns.clone()).and_then(move |batch| {
                let doomed = doomed.clone();
                runtime.compute(move || survivors(batch, &doomed, lineage))
            })
        });
        Ok(stream::iter(survivors.collect::<Vec<_>>()).flatten().boxed())
    }

    /// The table's columns and, in v3, those that carry a row's lineage to its new file.
    pub(super) fn rewrite_schema(&self) -> Arc<Schema> {
        let lineage =
            reserved::lineage_columns().into_iter().filter(|_| self.final_lineage().is_some());
        Arc::new(Schema::new(
            self.metadata.schema().fields().iter().cloned().chain(lineage).collect(),
        ))
    }

    /// In v3, the row ids and the sequence numbers below which values are final. Those that this
    /// transaction has given out change if it has to retry, so no file may store them.
    pub(super) fn final_lineage(&self) -> Option<[i64; 2]> {
        self.metadata
            .next_row_id()
            .map(|_| [self.origin.next_row_id().unwrap_or(0), self.origin.next_sequence_number()])
    }
}

/// The positions in a batch from [`RowChange::read`].
pub(super) fn last_column(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    batch
        .column(batch.num_columns() - 1)
        .as_primitive::<Int64Type>()
        .values()
        .iter()
        .map(|position| *position as u64)
}

/// `values` where they are below `limit`, and elsewhere null.
pub(super) fn only_below(values: &ArrayRef, limit: i64) -> ArrayRef {
    Arc::new(
        values
            .as_primitive::<Int64Type>()
            .unary_opt::<_, Int64Type>(|value| (value < limit).then_some(value)),
    )
}

fn survivors(
    mut batch: RecordBatch,
    doomed: &RoaringTreemap,
    lineage: Option<[i64; 2]>,
) -> Result<RecordBatch> {
    let mut next_doomed = doomed.iter();
    next_doomed.advance_to(last_column(&batch).next().unwrap_or(0));
    let mut next_doomed = next_doomed.peekable();
    let keep: Vec<bool> =
        last_column(&batch).map(|position| next_doomed.next_if_eq(&position).is_none()).collect();
    batch.remove_column(batch.num_columns() - 1);
    let (schema, mut columns, _) =
        filter_record_batch(&batch, &BooleanArray::from(keep)).or_corrupt()?.into_parts();
    for (column, limit) in columns.iter_mut().rev().zip(lineage.into_iter().flatten().rev()) {
        *column = only_below(column, limit);
    }
    RecordBatch::try_new(schema, columns).or_corrupt()
}
