//! What a delete, an overwrite, an update and an upsert have in common: finding the rows to remove,
//! and removing them by rewriting data files or by writing delete files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::properties::{
    DELETE_ISOLATION, DELETE_MODE, IsolationLevel, MERGE_ISOLATION, MERGE_MODE, RowLevelMode,
    UPDATE_ISOLATION, UPDATE_MODE,
};
use growler_format::{FieldPath, FormatVersion, Result, Schema, TableMetadata, reserved};
use growler_plan::{FileTask, Filter, Planner, Predicate};
use roaring::RoaringTreemap;

use super::dynamic::Replacement;
use super::input::RowStream;
use super::row_delta::NamedRows;
use super::update::RowUpdate;
use super::upsert::UpsertInput;
use super::{Step, Transaction};
use crate::commit::{ConflictRules, NewSnapshot, Scope, TableOperations};
use crate::io::failure::WithKind;
use crate::read::Batches;
use crate::scan::Scan;
use crate::write::{FileWriter, WriteOptions};

/// The kinds of change that remove rows. The kind decides which table properties and conflict rules
/// apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Delete,
    Overwrite,
    Update,
    Merge,
}

/// How a change removes rows, and which concurrent commits it tolerates.
#[derive(Clone, Copy)]
pub(super) struct RemovalSettings {
    command: Command,
    pub(super) mode: RowLevelMode,
    pub(super) isolation: IsolationLevel,
}

impl Command {
    pub(super) fn settings(self, metadata: &TableMetadata) -> Result<RemovalSettings> {
        let (mode, isolation) = match self {
            Self::Delete | Self::Overwrite => (DELETE_MODE, DELETE_ISOLATION),
            Self::Update => (UPDATE_MODE, UPDATE_ISOLATION),
            Self::Merge => (MERGE_MODE, MERGE_ISOLATION),
        };
        Ok(RemovalSettings {
            command: self,
            mode: metadata.get(mode)?,
            isolation: metadata.get(isolation)?,
        })
    }
}

impl RemovalSettings {
    pub(super) fn is_serializable(self) -> bool {
        self.isolation == IsolationLevel::Serializable
    }

    /// Whether to remove some of a data file's rows by writing deletes, not by rewriting the file.
    pub(super) fn writes_deletes(self, metadata: &TableMetadata) -> bool {
        self.mode == RowLevelMode::MergeOnRead && metadata.format_version() > FormatVersion::V1
    }
}

/// A data file that has rows to be removed.
pub(super) struct MatchedFile {
    pub(super) task: FileTask,
    pub(super) rows: MatchedRows,
}

pub(super) enum MatchedRows {
    /// Every live row in the file. The number is their count.
    All(u64),
    /// The live rows at these positions.
    At(RoaringTreemap),
}

/// For v3 row lineage: the first row id and the first sequence number that the transaction may
/// assign. Values from these limits up can change if the commit is retried, so a rewritten data
/// file must store only values below the limits.
#[derive(Clone, Copy)]
pub(super) struct LineageLimits {
    pub(super) row_id: i64,
    sequence_number: i64,
}

/// The rows that one step of a transaction removes. Except for `Named`, the description lets the
/// rows be found again in a later version of the table.
pub(super) enum Removal {
    Matching(Filter, Command),
    Partitions(Replacement),
    Keys(Arc<UpsertInput>),
    Updated(Arc<RowUpdate>),
    /// Rows given by file and position. Positions are valid in only one version of the table, so
    /// these rows cannot be found again.
    Named(NamedRows),
}

impl Removal {
    /// The size of an upsert's buffered input rows, in memory or on disk. 0 for other removals.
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
    /// The table's metadata before the transaction's first step.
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

    /// Writes a step's new rows to data files, and returns a description of the rows that the step
    /// removes. An upsert's new rows are only buffered here, and are written later.
    pub(super) async fn take_input(
        &mut self,
        step: Step,
        batches: RowStream<'_>,
    ) -> Result<Option<Removal>> {
        let now_ms = self.table.runtime().now_ms();
        Ok(match step {
            Step::Append => self.append(batches).await.map(|()| None)?,
            Step::Overwrite(filter) => {
                let filter = filter.at(now_ms);
                self.append_matching(filter.clone(), batches).await?;
                Some(Removal::Matching(filter, Command::Overwrite))
            }
            Step::OverwritePartitions(grain) => {
                self.append_partitions(grain, batches).await?.map(Removal::Partitions)
            }
            Step::Delete(filter) => Some(Removal::Matching(filter.at(now_ms), Command::Delete)),
            Step::Named(rows) => Some(Removal::Named(rows)),
            Step::Update(filter, assignments) => {
                Some(Removal::Updated(Arc::new(self.bind_update(filter, assignments).await?)))
            }
            Step::Upsert(feed) => {
                Some(Removal::Keys(Arc::new(self.buffer_input(&feed, batches).await?)))
            }
        })
    }

    pub(super) async fn remove_rows(&mut self, removal: &Removal) -> Result<()> {
        match removal {
            Removal::Matching(filter, command) => {
                self.remove_matching(filter.clone(), *command).await
            }
            Removal::Partitions(replacement) => self.remove_partitions(replacement).await,
            Removal::Keys(input) => self.upsert(input).await,
            Removal::Updated(update) => self.update(update).await,
            Removal::Named(rows) => self.remove_named(rows).await,
        }
    }

    pub(super) async fn append(&mut self, batches: RowStream<'_>) -> Result<()> {
        self.snapshot.files.added_rows +=
            self.write(self.metadata.schema().clone(), batches).await?;
        Ok(())
    }

    /// Writes `batches` to data files, adds the files to the snapshot, and returns the row count.
    pub(super) async fn write(
        &mut self,
        schema: Arc<Schema>,
        batches: RowStream<'_>,
    ) -> Result<u64> {
        let writer =
            FileWriter::new(self.table.context(), &self.metadata, &schema, self.options.clone())?;
        Ok(writer.write_all(batches).await?.add_to(&mut self.snapshot))
    }

    pub(super) async fn planner(&self, filter: Filter) -> Result<Arc<Planner>> {
        let metadata = self.metadata.clone();
        let limits = self.table.limits();
        let filter = filter.at(self.table.runtime().now_ms());
        let binding =
            move || Planner::new(metadata.clone(), metadata.schema().clone(), &filter, limits);
        Ok(Arc::new(self.table.runtime().compute(binding).await?.for_rewriting()))
    }

    pub(super) fn scan(&self) -> Scan {
        let scan = Scan::new(&self.table, self.metadata.clone());
        let branch = &self.snapshot.branch;
        if self.metadata.refs().contains_key(branch) { scan.reference(branch) } else { scan }
    }

    /// Runs `search` on each task, several at a time, and collects the results that are `Some`.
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

    /// Finds the rows that `task` would return. The file is read only if its metadata does not
    /// prove that all or none of its rows match.
    pub(super) async fn match_task(&self, task: FileTask) -> Result<Option<MatchedFile>> {
        match task.proven_row_count() {
            _ if *task.residual() == Predicate::False => Ok(None),
            Some(rows) => Ok(Some(MatchedFile { task, rows: MatchedRows::All(rows) })),
            None => self.match_positions(self.positions(task.clone()).await?, task).await,
        }
    }

    pub(super) async fn match_positions(
        &self,
        positions: RoaringTreemap,
        task: FileTask,
    ) -> Result<Option<MatchedFile>> {
        if positions.is_empty() {
            return Ok(None);
        }
        let task = task.unfiltered();
        let live = match task.proven_row_count() {
            Some(live) => live,
            None => self.positions(task.clone()).await?.len(),
        };
        let rows = if positions.len() == live {
            MatchedRows::All(live)
        } else {
            MatchedRows::At(positions)
        };
        Ok(Some(MatchedFile { task, rows }))
    }

    pub(super) async fn positions(&self, task: FileTask) -> Result<RoaringTreemap> {
        let mut batches = self.read(task, Vec::new());
        let mut positions = RoaringTreemap::new();
        while let Some(batch) = batches.try_next().await? {
            positions.extend(row_positions(&batch));
        }
        Ok(positions)
    }

    /// Reads `columns` of the task's rows, with each row's position as an extra last column.
    pub(super) fn read(&self, task: FileTask, columns: Vec<FieldPath>) -> Batches {
        let position =
            reserved::metadata_columns().into_iter().filter(|field| field.id == reserved::POS);
        self.scan().read_paths(columns.into_iter().chain(position.map(Into::into)).collect(), task)
    }

    /// Removes the matched rows. Under copy-on-write, also writes the other rows of their data
    /// files to new files.
    pub(super) async fn remove_and_rewrite(
        &mut self,
        matched: Vec<MatchedFile>,
        scope: Scope,
        settings: RemovalSettings,
    ) -> Result<()> {
        let survivors = self.remove(matched, scope, settings).await?;
        self.write(self.rewrite_schema(), survivors).await.map(drop)
    }

    /// Removes the matched rows. Returns the surviving rows of the data files that this drops,
    /// which the caller must write to new files. Those rows have the columns of
    /// [`RowChange::rewrite_schema`].
    pub(super) async fn remove(
        &mut self,
        matched: Vec<MatchedFile>,
        scope: Scope,
        settings: RemovalSettings,
    ) -> Result<RowStream<'static>> {
        let partly_matched = self.mark_removed(matched, scope, settings).await?;
        let columns = self.rewritten_columns();
        let limits = self.lineage_limits();
        let survivors = partly_matched.into_iter().map(|(task, removed)| {
            let runtime = self.table.runtime().clone();
            let removed = Arc::new(removed);
            self.read(task, columns.clone()).and_then(move |batch| {
                let removed = removed.clone();
                runtime.compute(move || {
                    let keep = BooleanArray::from(!among(&batch, &removed).values());
                    without_position(filter_record_batch(&batch, &keep).or_corrupt()?, limits)
                })
            })
        });
        Ok(stream::iter(survivors.collect::<Vec<_>>()).flatten().boxed())
    }

    /// Drops the matched files or writes deletes for them. `scope` describes what was read to find
    /// the rows, for the conflict check. Returns each dropped file that has other rows too, with
    /// the positions of its matched rows.
    pub(super) async fn mark_removed(
        &mut self,
        matched: Vec<MatchedFile>,
        scope: Scope,
        settings: RemovalSettings,
    ) -> Result<Vec<(FileTask, RoaringTreemap)>> {
        let command = settings.command;
        let writes_deletes = settings.writes_deletes(&self.metadata);
        self.snapshot.conflict_rules = Some(ConflictRules {
            scope,
            forbids_added_rows: settings.is_serializable(),
            forbids_added_deletes: command == Command::Overwrite
                || (matches!(command, Command::Update | Command::Merge) && writes_deletes),
            forbids_removed_files: command == Command::Overwrite,
            allows_dropped_files: command == Command::Delete,
        });

        let mut partly_matched = Vec::new();
        for MatchedFile { task, rows } in matched {
            let files = &mut self.snapshot.files;
            if matches!(rows, MatchedRows::All(_)) || !writes_deletes {
                let deletes = task.deletes().iter().map(|delete| delete.file());
                let own_deletes = deletes.filter(|file| file.deleted_data_file().is_some());
                files.removed.extend([task.file()].into_iter().chain(own_deletes).cloned());
            }
            match rows {
                MatchedRows::All(count) => files.deleted_rows += count,
                MatchedRows::At(positions) => {
                    files.deleted_rows += positions.len();
                    partly_matched.push((task, positions));
                }
            }
        }
        if writes_deletes {
            self.write_deletes(std::mem::take(&mut partly_matched)).await?;
        }
        Ok(partly_matched)
    }

    pub(super) fn rewritten_columns(&self) -> Vec<FieldPath> {
        self.rewrite_schema().fields().iter().cloned().map(Into::into).collect()
    }

    /// The schema for rewritten rows: the table's columns and, in v3, the row lineage columns.
    pub(super) fn rewrite_schema(&self) -> Arc<Schema> {
        with_lineage(&self.metadata)
    }

    pub(super) fn lineage_limits(&self) -> Option<LineageLimits> {
        self.metadata.next_row_id().map(|_| LineageLimits {
            row_id: self.origin.next_row_id().unwrap_or(0),
            sequence_number: self.origin.next_sequence_number(),
        })
    }
}

/// The table's columns and, in v3, the row lineage columns.
pub(crate) fn with_lineage(metadata: &TableMetadata) -> Arc<Schema> {
    let lineage =
        reserved::lineage_columns().into_iter().filter(|_| metadata.next_row_id().is_some());
    Arc::new(Schema::new(metadata.schema().fields().iter().cloned().chain(lineage).collect()))
}

/// Returns each row's position in its data file. `batch` must come from [`RowChange::read`].
pub(super) fn row_positions(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    let positions = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
    positions.values().iter().map(|position| *position as u64)
}

/// Replaces each value at or above `limit` with null.
pub(super) fn only_below(values: &ArrayRef, limit: i64) -> ArrayRef {
    let values = values.as_primitive::<Int64Type>();
    Arc::new(values.unary_opt::<_, Int64Type>(|value| (value < limit).then_some(value)))
}

/// Marks the rows of `batch` that are at one of `positions`. `batch` must come from
/// [`RowChange::read`].
pub(super) fn among(batch: &RecordBatch, positions: &RoaringTreemap) -> BooleanArray {
    let mut wanted = positions.iter();
    wanted.advance_to(row_positions(batch).next().unwrap_or(0));
    let mut wanted = wanted.peekable();
    Vec::from_iter(row_positions(batch).map(|position| wanted.next_if_eq(&position).is_some()))
        .into()
}

/// Prepares a batch from [`RowChange::read`] for rewriting: drops the position column, and sets to
/// null any row lineage value that a retry of the commit could change.
pub(super) fn without_position(
    mut batch: RecordBatch,
    limits: Option<LineageLimits>,
) -> Result<RecordBatch> {
    batch.remove_column(batch.num_columns() - 1);
    let (schema, mut columns, _) = batch.into_parts();
    if let (Some(limits), [.., row_ids, sequence_numbers]) = (limits, &mut columns[..]) {
        *row_ids = only_below(row_ids, limits.row_id);
        *sequence_numbers = only_below(sequence_numbers, limits.sequence_number);
    }
    RecordBatch::try_new(schema, columns).or_corrupt()
}
