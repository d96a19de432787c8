//! Table scans: choosing the snapshot, filter and columns, then planning and reading.

mod by_server;
mod changes;
mod explain;
mod expression;
mod report;
mod tasks;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::stream::{self, Stream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use growler_format::{
    Error, FieldPath, MAIN_BRANCH, Operation, RefKind, Remedy, Result, Schema, Snapshot,
    TableMetadata,
};
use growler_plan::{FileTask, Filter, Planner, ScanMetrics};
use serde::de::DeserializeOwned;

pub use changes::Changes;
pub(crate) use changes::Difference;
pub use tasks::Tasks;

use crate::commit::TableOperations;
use crate::index::Planned;
use crate::read::{Batches, Demand, Selection};

/// A read of a table, built up by its methods. A mistake such as an unknown column is reported when
/// the scan is run.
#[derive(Clone, Debug)]
#[must_use = "a scan does nothing until it is planned or read"]
pub struct Scan {
    table: TableOperations,
    metadata: Arc<TableMetadata>,
    filter: Option<Filter>,
    /// The value of `now()` in the filter. It stays the same each time the scan is run.
    now_ms: i64,
    columns: Option<Vec<String>>,
    limit: Option<usize>,
    concurrent_reads: usize,
    snapshot: SnapshotChoice,
    since: Option<i64>,
    appends_only: bool,
    split_size: Option<u64>,
    /// The ids of the columns whose metrics the tasks keep, or `None` for all columns.
    kept_metrics: Option<Vec<i32>>,
}

/// Which snapshot a scan reads.
#[derive(Clone, Debug)]
enum SnapshotChoice {
    Current,
    Snapshot(i64),
    Ref(String),
    AsOf(i64),
}

impl Scan {
    pub(crate) fn new(table: &TableOperations, metadata: Arc<TableMetadata>) -> Self {
        Self {
            table: table.clone(),
            metadata,
            filter: None,
            now_ms: table.runtime().now_ms(),
            columns: None,
            limit: None,
            concurrent_reads: 1,
            snapshot: SnapshotChoice::Current,
            since: None,
            appends_only: false,
            split_size: None,
            kept_metrics: Some(Vec::new()),
        }
    }

    /// Keeps only the rows that match `filter`, which is SQL text or an expression built from
    /// [`col`](crate::col). If this is called several times, a row must match every filter.
    pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
        self.filter = Some(match self.filter {
            Some(earlier) => earlier.and(filter),
            None => filter.into(),
        });
        self
    }

    /// Returns only these columns, in this order.
    ///
    /// A name can be a field of a struct, such as `address.zip`, or one of the metadata columns
    /// `_file`, `_pos`, `_spec_id`, `_row_id` and `_last_updated_sequence_number`.
    pub fn select(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Stops reading after this many rows.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Declares that `count` reads of this scan run at the same time, as in an engine that gives
    /// each core some of the tasks. If there is a read for every thread, each read decodes less
    /// ahead of its consumer.
    pub fn concurrent_reads(self, count: usize) -> Self {
        Self { concurrent_reads: count, ..self }
    }

    /// Scans the snapshot with this id, using that snapshot's schema.
    pub fn snapshot(self, id: i64) -> Self {
        Self { snapshot: SnapshotChoice::Snapshot(id), ..self }
    }

    /// Scans a tag or a branch. A tag is read with its snapshot's schema, and a branch with the
    /// current schema.
    pub fn reference(self, name: impl Into<String>) -> Self {
        Self { snapshot: SnapshotChoice::Ref(name.into()), ..self }
    }

    /// Scans the table as it was at a time, given in milliseconds from 1970.
    pub fn as_of(self, timestamp_ms: i64) -> Self {
        Self { snapshot: SnapshotChoice::AsOf(timestamp_ms), ..self }
    }

    /// Scans only the rows that were appended after the snapshot `snapshot_id`, up to and including
    /// the snapshot that the scan reads.
    ///
    /// The scan fails if a snapshot in between is neither an append nor a compaction, since the
    /// result would miss that change.
    pub fn appended_since(self, snapshot_id: i64) -> Self {
        Self { since: Some(snapshot_id), ..self }
    }

    /// Makes [`Scan::appended_since`] ignore deletes, overwrites and upserts instead of failing.
    /// Rows added by those operations are not returned.
    pub fn appends_only(self) -> Self {
        Self { appends_only: true, ..self }
    }

    /// Splits large files into tasks of about `bytes` each. This overrides the table property
    /// `read.split.target-size`.
    pub fn split_size(self, bytes: u64) -> Self {
        Self { split_size: Some(bytes), ..self }
    }

    /// Keeps the column metrics, such as null counts and bounds, in each task's description of its
    /// data file. Planning otherwise drops them.
    pub fn with_column_metrics(self) -> Self {
        Self { kept_metrics: None, ..self }
    }

    /// Like [`Scan::with_column_metrics`], but only for the columns with these field ids. If the
    /// table has a plan index, which stores manifest entries by column, planning then need not read
    /// the metrics of other columns.
    pub fn with_metrics_of(self, field_ids: impl IntoIterator<Item = i32>) -> Self {
        Self { kept_metrics: Some(field_ids.into_iter().collect()), ..self }
    }

    /// The table's metadata as it was when the scan was created.
    pub fn table_metadata(&self) -> &Arc<TableMetadata> {
        &self.metadata
    }

    /// Returns the table and the branch whose head is scanned. Fails for a scan of a tag, a
    /// snapshot or a past time.
    pub(crate) fn changeable_branch(&self) -> Result<(&TableOperations, &str)> {
        let branch = self.scanned_branch()?;
        let refusal = || Error::invalid("only the latest version of a branch can be changed");
        Ok((&self.table, branch.ok_or_else(refusal)?))
    }

    /// The branch whose head is scanned, or `None` for a tag, a snapshot or a past time.
    fn scanned_branch(&self) -> Result<Option<&str>> {
        Ok(match &self.snapshot {
            SnapshotChoice::Current => Some(MAIN_BRANCH),
            SnapshotChoice::Ref(name) if self.metadata.reference(name)?.kind == RefKind::Branch => {
                Some(name)
            }
            _ => None,
        })
    }

    /// The snapshot that is scanned, or `None` if the table has no snapshot yet.
    pub fn scanned_snapshot(&self) -> Result<Option<&Arc<Snapshot>>> {
        match &self.snapshot {
            SnapshotChoice::Current => return Ok(self.metadata.current_snapshot()),
            SnapshotChoice::Snapshot(id) => self.metadata.snapshot(*id),
            SnapshotChoice::Ref(name) => {
                self.metadata.snapshot(self.metadata.reference(name)?.snapshot_id)
            }
            SnapshotChoice::AsOf(timestamp_ms) => self.metadata.snapshot_as_of(*timestamp_ms),
        }
        .map(Some)
    }

    /// The table's schema in the version that is scanned.
    pub fn table_schema(&self) -> Result<&Arc<Schema>> {
        let is_latest = self.scanned_branch()?.is_some();
        let past = self.scanned_snapshot()?.filter(|_| !is_latest);
        Ok(past.map_or(self.metadata.schema(), |snapshot| self.metadata.schema_of(snapshot)))
    }

    /// The schema of the batches that the scan returns.
    pub fn arrow_schema(&self) -> Result<SchemaRef> {
        Ok(self.selection()?.schema)
    }

    /// Plans the scan lazily, as the stream is read.
    pub fn tasks(&self) -> Tasks {
        Tasks::new(self.clone(), None)
    }

    /// Plans the whole scan.
    pub async fn plan(&self) -> Result<Plan> {
        let Planned { tasks, metrics } = self.tasks().into_vec().await?;
        Ok(Plan { scan: self.clone(), tasks: Arc::new(tasks), metrics })
    }

    /// Reads the rows as batches, planning as it goes.
    pub fn read(&self) -> Batches {
        self.read_stream(self.tasks())
    }

    /// Reads the rows as structs, planning as it goes. Fields match columns by name.
    pub fn rows<T: DeserializeOwned + Send + 'static>(
        &self,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin + use<T> {
        self.read().into_rows()
    }

    /// Reads tasks that were planned elsewhere, with this scan's columns and limit. The tasks must
    /// all come from one plan. Rows must match both that plan's filter and this scan's. Column
    /// names are looked up in the tasks' own schema.
    pub fn read_tasks(&self, tasks: Vec<FileTask>) -> Batches {
        let Some(schema) = tasks.first().map(|task| task.schema().clone()) else {
            return self.read_stream(stream::empty());
        };
        let selection = Selection::new(&schema, self.columns.as_deref());
        let source = self.table.read_source();
        if self.filter.is_none() {
            return Batches::new(source, selection, self.demand(), stream::iter(tasks).map(Ok));
        }
        let filter = self.filter_at_start();
        let limits = self.table.limits();
        let binding = self.table.runtime().compute(move || filter.bind(&schema, &limits));
        let tasks = binding
            .map_ok(|filter| stream::iter(tasks).map(move |task| Ok(task.filtered(&filter))));
        Batches::new(source, selection, self.demand(), tasks.try_flatten_stream())
    }

    /// Counts the matching rows. A data file is read only if the metadata cannot prove how many of
    /// its rows match.
    pub async fn count(&self) -> Result<u64> {
        let scan = Self { limit: None, columns: Some(Vec::new()), ..self.clone() };
        let scan = scan.split_size(u64::MAX);
        let mut tasks = scan.tasks();
        let mut count = 0_u64;
        let mut unproven = Vec::new();
        while let Some(task) = tasks.try_next().await? {
            match task.proven_row_count() {
                Some(rows) => count = count.saturating_add(rows),
                None => unproven.push(task),
            }
        }
        let mut batches = scan.read_stream(stream::iter(unproven).map(Ok));
        let limit = self.limit.map_or(u64::MAX, |limit| limit as u64);
        while count < limit
            && let Some(batch) = batches.try_next().await?
        {
            count += batch.num_rows() as u64;
        }
        Ok(count.min(limit))
    }

    pub(crate) fn read_paths(&self, columns: Vec<FieldPath>, task: FileTask) -> Batches {
        let tasks = stream::iter([Ok(task)]);
        Batches::new(
            self.table.read_source(),
            Selection::of(columns),
            Demand::AllInLittleMemory,
            tasks,
        )
    }

    fn read_stream(&self, tasks: impl Stream<Item = Result<FileTask>> + Send + 'static) -> Batches {
        Batches::new(self.table.read_source(), self.selection(), self.demand(), tasks)
    }

    fn demand(&self) -> Demand {
        match self.limit {
            Some(rows) => Demand::First(rows),
            None => Demand::All { concurrent_reads: self.concurrent_reads },
        }
    }

    fn selection(&self) -> Result<Selection> {
        Selection::new(self.table_schema()?, self.columns.as_deref())
    }

    /// Plans the scan's snapshot with the caller's planner, and sends no scan report.
    pub(crate) async fn plan_with(&self, planner: Arc<Planner>) -> Result<Vec<FileTask>> {
        Ok(Tasks::new(self.clone(), Some(planner)).into_vec().await?.tasks)
    }

    /// The filter, with `now()` fixed at the time when the scan was made.
    fn filter_at_start(&self) -> Filter {
        self.filter.clone().unwrap_or_default().at(self.now_ms)
    }

    /// Whether the plan index, a copy of the manifests' entries stored by column, may speed up this
    /// scan. It cannot help a scan of appended rows, which reads only each append's own manifests.
    /// Nor can it help a scan with a limit and no filter, which usually stops in the first
    /// manifest.
    fn gains_from_index(&self) -> bool {
        self.since.is_none() && (self.limit.is_none() || self.filter.is_some())
    }

    fn planner(&self) -> Result<Planner> {
        let filter = self.filter_at_start();
        let schema = self.table_schema()?.clone();
        let mut planner =
            Planner::new(self.metadata.clone(), schema, &filter, self.table.limits())?;
        if let Some(bytes) = self.split_size {
            planner = planner.split_size(bytes);
        }
        if let Some(cache) = self.table.cache() {
            planner = planner.with_cache(cache.clone());
        }
        planner = match self.kept_metrics.clone() {
            Some(field_ids) => planner.with_metrics_of(field_ids),
            None => planner.with_column_metrics(),
        };
        Ok(if self.since.is_some() { planner.added_files_only() } else { planner })
    }

    /// The snapshots whose manifests are planned, oldest first.
    fn snapshots(&self) -> Result<Vec<Arc<Snapshot>>> {
        let head = self.scanned_snapshot()?;
        let Some(since) = self.since else { return Ok(head.into_iter().cloned().collect()) };
        let ancestry = head.into_iter().flat_map(|head| self.metadata.ancestry(head));
        let after: Vec<_> = ancestry.take_while(|snapshot| snapshot.snapshot_id != since).collect();
        // `since` itself may have expired, so it need not be among the ancestors. It is enough that
        // `since` is the parent id of the oldest snapshot in `after`.
        if after.last().map_or(head.is_none(), |oldest| oldest.parent_snapshot_id != Some(since)) {
            return Err(Error::invalid(format!(
                "snapshot {since} is not an ancestor of the one that is \
                    scanned, or snapshots after it have expired"
            )));
        }
        let hides_rows = |snapshot: &&&Arc<Snapshot>| {
            !matches!(snapshot.operation(), Some(Operation::Append | Operation::Replace))
        };
        if let Some(change) = after.iter().rfind(hides_rows).filter(|_| !self.appends_only) {
            let id = change.snapshot_id;
            let kind = change.operation().map_or("change", Operation::name);
            let cause = format!(
                "the {kind} in snapshot {id} came after snapshot {since}, and a scan of appended \
                 rows would miss what it did"
            );
            return Err(Error::invalid(cause).with_value(id).with_remedy(Remedy::ScanAppendsOnly));
        }
        let is_append = |snapshot: &&Arc<Snapshot>| snapshot.operation() == Some(Operation::Append);
        Ok(after.into_iter().rev().filter(is_append).cloned().collect())
    }
}

/// The tasks of a scan, and what planning skipped.
#[derive(Clone, Debug)]
pub struct Plan {
    scan: Scan,
    tasks: Arc<Vec<FileTask>>,
    metrics: ScanMetrics,
}

impl Plan {
    /// What planning read and skipped.
    pub fn metrics(&self) -> &ScanMetrics {
        &self.metrics
    }

    /// The tasks: one for each file to read, or several for a large file.
    pub fn tasks(&self) -> &[FileTask] {
        &self.tasks
    }

    /// Reads the rows as batches.
    pub fn read(&self) -> Batches {
        let tasks = self.tasks.clone();
        self.scan
            .read_stream(stream::iter(0..tasks.len()).map(move |index| Ok(tasks[index].clone())))
    }

    /// Reads the rows as structs. Fields match columns by name.
    pub fn rows<T: DeserializeOwned + Send + 'static>(
        &self,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin + use<T> {
        self.read().into_rows()
    }
}
