//! Replaying a commit: applying the difference between two snapshots to a branch that has changed
//! since. Publishing replays commits forwards, and reverting replays one backwards.
//!
//! In this file "the branch" is the one being changed, which for a publication is the target. A row
//! to be removed is first looked for at its old file and position. If the row is no longer there,
//! it is looked for by its values, in the files that the branch has gained.

mod effect;
mod publish;
mod revert;

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, ErrorKind, FieldPath, Result, Snapshot, reserved};
use growler_plan::{FileTask, Filter};
use roaring::RoaringTreemap;

pub use publish::{Publish, Published};
pub use revert::Revert;

use super::row_change::{Command, RowChange};
use crate::commit::Scope;
use crate::io::failure::WithKind;
use crate::read::{ChosenRows, RowReader, Selection};
use crate::scan::{Difference, Scan};

/// The most times that a replay is planned, if it keeps conflicting with other writers.
const MOST_PLANS: usize = 10;

/// Runs `attempt` again after each conflict with another writer, `MOST_PLANS` times at most.
async fn until_no_conflict<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for _ in 1..MOST_PLANS {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::Conflict => {
                tracing::info!("{error}; planning again")
            }
            outcome => return outcome,
        }
    }
    attempt().await
}

fn refusal(cause: String) -> Error {
    Error::new(ErrorKind::PreconditionFailed, cause)
}

/// The replay of one commit.
struct Replayer {
    change: RowChange,
    reader: RowReader,
    /// The snapshot that has the rows to be removed.
    source: Option<Arc<Snapshot>>,
    /// Whether row ids can identify rows, because every snapshot involved gives a row the same id.
    has_row_ids: bool,
    /// The branch's data files by path, loaded on first use.
    files: HashMap<String, FileTask>,
    /// The positions of the rows to remove, keyed by the path of their data file on the branch.
    found: HashMap<String, RoaringTreemap>,
}

impl Replayer {
    fn new(change: RowChange, source: Option<&Arc<Snapshot>>, has_row_ids: bool) -> Self {
        let reader = RowReader::new(change.table.read_source());
        let source = source.cloned();
        Self {
            change,
            reader,
            source,
            has_row_ids,
            files: HashMap::default(),
            found: HashMap::default(),
        }
    }

    fn scan(&self) -> Scan {
        Scan::new(&self.change.table, self.change.metadata.clone()).with_column_metrics()
    }

    async fn difference(
        &self,
        before: Option<&Arc<Snapshot>>,
        after: &Arc<Snapshot>,
    ) -> Result<Difference> {
        self.scan().difference(&self.reader, before, after).await
    }

    /// Drops from `difference` each pair of a removed row and an added row that have the same
    /// values in `columns`.
    async fn cancel(&self, difference: Difference, columns: &[FieldPath]) -> Result<Difference> {
        self.scan().cancel(&self.reader, difference, columns, &self.change.options).await
    }

    /// The columns by which rows are compared: all the table's columns, and the row id if usable.
    fn values(&self) -> Vec<FieldPath> {
        let [row_id, _] = reserved::lineage_columns();
        let fields = self.change.metadata.schema().fields().iter().cloned();
        fields.chain(self.has_row_ids.then_some(row_id)).map(Into::into).collect()
    }

    async fn load_files(&mut self) -> Result<()> {
        if self.files.is_empty() {
            let planner = self.change.planner(Filter::default()).await?;
            let tasks = self.change.scan().plan_with(planner).await?;
            self.files = tasks.into_iter().map(|task| (task.file().path.clone(), task)).collect();
        }
        Ok(())
    }

    /// The branch's files that the source snapshot lacks, in the order of their paths.
    async fn gained_files(&mut self) -> Result<Vec<FileTask>> {
        self.load_files().await?;
        let mut earlier = HashSet::default();
        if let Some(source) = &self.source {
            let scan = Scan::new(&self.change.table, self.change.metadata.clone());
            let mut tasks = scan.snapshot(source.snapshot_id).tasks();
            while let Some(task) = tasks.try_next().await? {
                earlier.insert(task.file().path.clone());
            }
        }
        let gained = self.files.values().filter(|task| !earlier.contains(&task.file().path));
        let mut gained = Vec::from_iter(gained.cloned());
        gained.sort_by(|a, b| a.file().path.cmp(&b.file().path));
        Ok(gained)
    }

    /// Records in `self.found` those `removed` rows that the branch still has at their old
    /// positions. Returns the other rows.
    async fn find_in_place(&mut self, removed: &[ChosenRows]) -> Result<Vec<ChosenRows>> {
        let mut elsewhere = Vec::new();
        for rows in removed {
            self.load_files().await?;
            let path = &rows.task.file().path;
            let Some(task) = self.files.get(path) else {
                elsewhere.push(rows.clone());
                continue;
            };
            let wanted = self.reader.positions(rows.clone()).await?;
            let live = self.reader.positions(ChosenRows::all(task.clone())).await?;
            elsewhere.extend(ChosenRows::at(rows.task.clone(), &wanted - &live));
            *self.found.entry(path.clone()).or_default() |= wanted & live;
        }
        Ok(elsewhere)
    }

    /// Records in `self.found` where the branch now has the `removed` rows. Returns the number of
    /// rows that were not found.
    async fn find(&mut self, removed: &[ChosenRows]) -> Result<u64> {
        let removed = self.find_in_place(removed).await?;
        if removed.is_empty() {
            return Ok(0);
        }
        let old = || removed.iter().map(|rows| rows.task.file());
        let specs: HashSet<i32> = old().map(|file| file.spec_id).collect();
        let partitions: HashSet<_> = old().map(|file| &file.partition).collect();
        let mut candidates = self.gained_files().await?;
        candidates.retain(|task| {
            specs.iter().any(|id| *id != task.file().spec_id)
                || partitions.contains(&task.file().partition)
        });
        let added = candidates.iter().cloned().map(ChosenRows::all).collect();
        let left =
            self.cancel(Difference { removed: removed.clone(), added }, &self.values()).await?;
        let unmatched: HashMap<_, _> = left
            .added
            .iter()
            .map(|rows| (&rows.task.file().path, rows.positions.as_deref()))
            .collect();
        for task in candidates {
            let path = task.file().path.clone();
            let mut positions = self.reader.positions(ChosenRows::all(task)).await?;
            match unmatched.get(&path) {
                Some(Some(others)) => positions -= *others,
                Some(None) => positions.clear(),
                None => {}
            }
            *self.found.entry(path).or_default() |= positions;
        }
        self.count(&left.removed).await
    }

    async fn count(&self, rows: &[ChosenRows]) -> Result<u64> {
        let mut count = 0;
        for rows in rows {
            count += match rows.task.proven_row_count().filter(|_| rows.positions.is_none()) {
                Some(all) => all,
                None => self.reader.positions(rows.clone()).await?.len(),
            };
        }
        Ok(count)
    }

    /// Removes the rows that were found, and writes `added` to new files.
    async fn apply(&mut self, added: Vec<ChosenRows>, command: Command) -> Result<()> {
        let mut found = Vec::from_iter(std::mem::take(&mut self.found));
        found.sort_by(|a, b| a.0.cmp(&b.0));
        let mut matched = Vec::new();
        for (path, positions) in found {
            let task = self.files[&path].clone();
            matched.extend(self.change.match_positions(positions, task).await?);
        }
        self.change.snapshot.files.added_rows += self.count(&added).await?;
        let change = &mut self.change;
        let scope = Scope { planner: change.planner(Filter::default()).await?, partitions: None };
        let settings = command.settings(&change.metadata)?;
        let survivors = change.remove(matched, scope, settings).await?;
        let has_lineage = change.metadata.next_row_id().is_some();
        let rows = self.reader.read(&Selection::of(change.rewritten_columns())?, added);
        let rows = rows.map(move |batch| if has_lineage { as_updated(batch?) } else { batch });
        change
            .write(
                change.rewrite_schema(),
                stream::iter([survivors, rows.boxed()]).flatten().boxed(),
            )
            .await?;
        Ok(())
    }
}

/// Clears the rows' `_last_updated_sequence_number`, so that they inherit the new snapshot's
/// sequence number.
fn as_updated(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut columns, rows) = batch.into_parts();
    if let Some(last) = columns.last_mut() {
        *last = new_null_array(last.data_type(), rows);
    }
    RecordBatch::try_new(schema, columns).or_corrupt()
}
