//! Changes that a query engine has worked out: files that its workers wrote, and rows that it found.

use std::collections::HashMap;

use growler_format::manifest::DataFile;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use growler_plan::Filter;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Transaction;
use super::remove::RowChange;
use super::transaction::Step;
use crate::change::PartitionBy;
use crate::commit::lineage::Age;
use crate::commit::{NewSnapshot, Scope};

/// Data files that are stored but in no commit yet. It serialises, so that writers in many
/// processes can hand their files to one [`Transaction`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[must_use = "the rows are not in the table until these files are committed"]
pub struct WrittenFiles {
    pub(super) table_uuid: Option<Uuid>,
    pub(super) files: Vec<DataFile>,
    /// How far the table had come when they were written. No earlier snapshot can have them.
    #[serde(default)]
    pub(super) written_at: Age,
}

impl WrittenFiles {
    /// The files.
    pub fn files(&self) -> &[DataFile] {
        &self.files
    }

    /// The rows in them.
    pub fn row_count(&self) -> u64 {
        self.files.iter().map(|file| file.record_count.max(0) as u64).sum()
    }

    pub(super) fn add_to(self, snapshot: &mut NewSnapshot, table: &TableMetadata) -> Result<()> {
        if self.table_uuid != table.table_uuid() {
            return Err(Error::invalid("the files were written for another table"));
        }
        snapshot.handed.add(&self.files, self.written_at)?;
        snapshot.files.added_rows += self.row_count();
        snapshot.files.added.extend(self.files);
        Ok(())
    }
}

/// Rows of a table, as a scan's columns `_file` and `_pos` name them.
#[derive(Clone, Debug, Default)]
pub struct RowPositions(HashMap<String, RoaringTreemap>);

impl RowPositions {
    /// No rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row.
    pub fn insert(&mut self, file: &str, position: u64) {
        match self.0.get_mut(file) {
            Some(positions) => drop(positions.insert(position)),
            None => drop(self.0.insert(file.to_owned(), RoaringTreemap::from([position]))),
        }
    }
}

impl Transaction {
    /// Appends the files that [`Writer::finish`](crate::Writer::finish) gave, in any task or
    /// process.
    ///
    /// If the commit fails they stay, so that they can be offered again, also after an unknown
    /// outcome: a commit fails with [`ErrorKind::AlreadyExists`] if an earlier one has added any of
    /// them, and with [`ErrorKind::NotFound`] if one is gone.
    pub fn append_files(&mut self, written: WrittenFiles) -> Result<()> {
        self.check_usable()?;
        let origin = self.pending.origin().clone();
        match self.pending.open_snapshot(&self.branch) {
            Some(open) if open.guard.is_none() => written.add_to(open, &origin),
            _ => {
                let mut snapshot = NewSnapshot::new(&self.table, &self.branch);
                written.add_to(&mut snapshot, &origin)?;
                self.push(snapshot);
                Ok(())
            }
        }
    }

    /// Like [`Transaction::overwrite`], with files that are already written.
    pub fn overwrite_with_files(
        &mut self,
        filter: impl Into<Filter>,
        written: impl IntoIterator<Item = WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        self.run_with_files(Step::Overwrite(filter.into()), written.into_iter().collect())
    }

    /// Like [`Transaction::overwrite_partitions`], with files that are already written.
    pub fn overwrite_partitions_with_files(
        &mut self,
        written: impl IntoIterator<Item = WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        self.run_with_files(Step::OverwritePartitions(None), written.into_iter().collect())
    }

    /// Like [`Transaction::overwrite_by`], with files that are already written.
    pub fn overwrite_by_with_files(
        &mut self,
        grain: impl Into<PartitionBy>,
        written: impl IntoIterator<Item = WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        let step = Step::OverwritePartitions(Some(grain.into()));
        self.run_with_files(step, written.into_iter().collect())
    }

    /// Deletes rows that a scan with `filter` returned, for a condition that no filter can state.
    /// Start the transaction from [that scan](crate::Scan::transaction).
    ///
    /// It conflicts with what a delete by `filter` would conflict with, and with a compaction of
    /// the rows' files, which [`lost_to_compaction`](crate::lost_to_compaction) tells apart.
    pub fn delete_positions(
        &mut self,
        filter: impl Into<Filter>,
        rows: RowPositions,
    ) -> impl Future<Output = Result<()>> {
        self.run_with_files(Step::DeletePositions(filter.into(), rows), Vec::new())
    }
}

impl RowChange {
    pub(super) async fn delete_positions(
        &mut self,
        filter: Filter,
        RowPositions(rows): &RowPositions,
    ) -> Result<()> {
        let planner = self.planner(filter).await?;
        let mut tasks = self.scan().plan_with(planner.clone()).await?;
        tasks.retain(|task| rows.contains_key(&task.file().path));
        let found: foldhash::HashSet<&String> = tasks.iter().map(|it| &it.file().path).collect();
        if let Some(missing) = rows.keys().find(|file| !found.contains(file)) {
            let message = "rows were named in a file that the filter no longer finds in the table";
            return Err(Error::new(ErrorKind::Conflict, message).in_file(missing));
        }
        let this = &*self;
        let hits = self.search(tasks, |task| async move {
            let live = this.positions(task.clone().unfiltered()).await?;
            this.hit(live & &rows[&task.file().path], task).await
        });
        let hits = hits.await?;
        self.finish_removal(hits, Scope { planner, partitions: None }, false).await
    }
}
