//! The row delta, which adds files and removes rows in one snapshot.

use std::collections::{BTreeMap, BTreeSet};

use growler_format::properties::{IsolationLevel, RowLevelMode};
use growler_format::{Error, ErrorKind, Result};
use growler_plan::{Assignment, FileTask, Filter};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::row_change::{Command, MatchedFile, RowChange};
use super::{ChangeFeed, PartitionBy, WrittenFiles};
use crate::commit::Scope;

/// Adds files and removes rows in one snapshot, as an engine's `UPDATE` or `MERGE` does.
///
/// Find the rows with a scan, and give the delta to [`Transaction::row_delta`] on that scan's
/// transaction. The commit fails with [`ErrorKind::Conflict`] if another writer has changed those
/// rows since the scan. Under serializable isolation, it also fails if another writer has added a
/// row that matches the conflict filter.
///
/// ```
/// use growler::{IsolationLevel, RowDelta, RowLevelMode, RowPositions, Table, TryStreamExt};
/// use serde_json::json;
///
/// #[derive(serde::Deserialize)]
/// struct Found { _file: String, _pos: u64, id: i64, count: i64 }
///
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let table = Table::create(&folder, "id long, count long").await?;
/// table.append([json!({"id": 1, "count": 5}), json!({"id": 2, "count": 0})]).await?;
///
/// // UPDATE SET count = count * 2 WHERE count > 0
/// let scan = table.scan().filter("count > 0").select(["_file", "_pos", "id", "count"]);
/// let mut old_rows = RowPositions::new();
/// let mut writer = table.writer();
/// for row in scan.rows::<Found>().try_collect::<Vec<_>>().await? {
///     old_rows.insert(&row._file, row._pos);
///     writer.write_rows(&[json!({"id": row.id, "count": row.count * 2})]).await?;
/// }
/// let new_files = writer.finish().await?;
/// assert_eq!((new_files.files().len(), new_files.row_count()), (1, 1));
///
/// let delta = RowDelta::new()
///     .add_files(new_files)
///     .remove_rows(old_rows)
///     .conflict_filter("count > 0")
///     .mode(RowLevelMode::MergeOnRead)
///     .isolation(IsolationLevel::Snapshot);
/// let mut transaction = scan.transaction()?;
/// transaction.row_delta(delta).await?;
/// transaction.commit().await?;
/// assert_eq!(table.scan().filter("count = 10").count().await?, 1);
/// # Ok(())
/// # }
/// ```
///
/// [`Transaction::row_delta`]: crate::Transaction::row_delta
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RowDelta {
    pub(super) added: Vec<WrittenFiles>,
    pub(super) named: NamedRows,
}

impl RowDelta {
    /// A delta that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the files that [`Writer::finish`](crate::Writer::finish) gave.
    pub fn add_files(mut self, files: WrittenFiles) -> Self {
        self.added.push(files);
        self
    }

    /// Removes rows by their file and position.
    pub fn remove_rows(mut self, rows: RowPositions) -> Self {
        self.named.rows.insert_all(rows);
        self
    }

    /// Removes a data file with all its rows. `path` must be spelt as in a scan's `_file` column.
    pub fn remove_file(mut self, path: impl Into<String>) -> Self {
        self.named.whole_files.insert(path.into());
        self
    }

    /// Declares that the delta depends only on rows that match `filter`, so that concurrent changes
    /// to other rows are not conflicts. By default it depends on every row.
    pub fn conflict_filter(mut self, filter: impl Into<Filter>) -> Self {
        self.named.filter = filter.into();
        self
    }

    /// Chooses between rewriting files and writing delete files. The default is the table's
    /// `write.merge.mode`, or its `write.delete.mode` if the delta adds nothing.
    pub fn mode(mut self, mode: RowLevelMode) -> Self {
        self.named.mode = Some(mode);
        self
    }

    /// Sets the isolation level. The default is the table's `write.merge.isolation-level`, or its
    /// `write.delete.isolation-level` if the delta adds nothing.
    pub fn isolation(mut self, level: IsolationLevel) -> Self {
        self.named.isolation = Some(level);
        self
    }
}

/// A set of rows, each identified by the `_file` and `_pos` values that a scan returns for it.
/// It can be serialised, to go from a worker to the process that commits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowPositions(BTreeMap<String, RoaringTreemap>);

impl RowPositions {
    /// Creates an empty set of rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row. Returns false if the set had it already.
    pub fn insert(&mut self, file: &str, position: u64) -> bool {
        match self.0.get_mut(file) {
            Some(positions) => positions.insert(position),
            None => self.0.insert(file.to_owned(), RoaringTreemap::from([position])).is_none(),
        }
    }

    /// Adds the rows of `other`. Returns false if the set had one of them already.
    pub fn insert_all(&mut self, other: Self) -> bool {
        let mut are_new = true;
        for (file, positions) in other.0 {
            let own = self.0.entry(file).or_default();
            are_new &= own.is_disjoint(&positions);
            *own |= positions;
        }
        are_new
    }
}

/// The kind of a change to rows, with the caller's arguments that say which rows it removes.
#[derive(Debug)]
pub(crate) enum Step {
    Append,
    Overwrite(Filter),
    /// Replaces the partitions in which the input has rows. The partitions are defined by the given
    /// partition fields, or by the table's current spec if none are given.
    OverwritePartitions(Option<PartitionBy>),
    Delete(Filter),
    Update(Filter, Vec<Assignment>),
    Upsert(ChangeFeed),
    Named(NamedRows),
}

/// The rows that a [`RowDelta`] removes, and its settings for removing them.
#[derive(Clone, Debug, Default)]
pub(crate) struct NamedRows {
    rows: RowPositions,
    whole_files: BTreeSet<String>,
    filter: Filter,
    mode: Option<RowLevelMode>,
    isolation: Option<IsolationLevel>,
}

impl RowChange {
    pub(super) async fn remove_named(&mut self, named: &NamedRows) -> Result<()> {
        let adds_rows = self.snapshot.files.added_rows > 0;
        let planner = self.planner(named.filter.clone()).await?;
        let mut tasks = self.scan().plan_with(planner.clone()).await?;
        let mut unfound: BTreeSet<&String> =
            named.rows.0.keys().chain(&named.whole_files).collect();
        tasks.retain(|task| unfound.remove(&task.file().path));
        if let Some(path) = unfound.first() {
            let message =
                "the table no longer has this file, or none of its rows matches the filter";
            return Err(Error::new(ErrorKind::Conflict, message).in_file(path));
        }
        let matched = self.search(tasks, |task| self.match_named(named, task, adds_rows)).await?;

        let command = if adds_rows { Command::Merge } else { Command::Delete };
        let mut settings = command.settings(&self.metadata)?;
        settings.mode = named.mode.unwrap_or(settings.mode);
        settings.isolation = named.isolation.unwrap_or(settings.isolation);
        self.remove_and_rewrite(matched, Scope { planner, partitions: None }, settings).await
    }

    async fn match_named(
        &self,
        named: &NamedRows,
        task: FileTask,
        adds_rows: bool,
    ) -> Result<Option<MatchedFile>> {
        let task = task.unfiltered();
        let path = &task.file().path;
        let Some(positions) = named.rows.0.get(path).filter(|_| !named.whole_files.contains(path))
        else {
            return self.match_task(task).await;
        };
        if let Some(last) = positions.max().filter(|last| *last >= task.file().record_count as u64)
        {
            return Err(Error::invalid(format!("the file has no row {last}")).in_file(path));
        }
        let live = self.positions(task.clone()).await?;
        // Removing a row that is already deleted is a conflict if the delta also adds rows. One of
        // the added rows may be an update of the deleted row, and would bring that row back.
        if let Some(position) = (positions - &live).min().filter(|_| adds_rows) {
            let message = format!("the file has no live row at position {position}");
            return Err(Error::new(ErrorKind::Conflict, message).in_file(path));
        }
        self.match_positions(live & positions, task).await
    }
}
