//! Changing a table's rows and columns.

use std::collections::BTreeMap;

use growler_format::Result;
use growler_plan::{Assignment, Filter};
use serde::Serialize;

use super::Table;
use crate::change::{
    Alter, ChangeFeed, Input, IntoRows, PartitionBy, Step, Transaction, Write, Writer,
};
use crate::commit::Commit;
use crate::commit::NewSnapshot;
use crate::ledger::Loads;
use crate::write::WriteOptions;

impl Table {
    /// Adds rows, given as Arrow batches or as structs.
    ///
    /// Columns match by name. A value is converted to its column's type only if nothing is lost. If
    /// anything fails, nothing is committed and the files written so far are removed.
    pub fn append<'a, Form>(&self, rows: impl IntoRows<'a, Form>) -> Write<'a> {
        Write::new(&self.0, Step::Append, rows.into_input())
    }

    /// Replaces the rows that match `filter` with `rows`. Fails if a new row does not match
    /// `filter`.
    pub fn overwrite<'a, Form>(
        &self,
        filter: impl Into<Filter>,
        rows: impl IntoRows<'a, Form>,
    ) -> Write<'a> {
        Write::new(&self.0, Step::Overwrite(filter.into()), rows.into_input())
    }

    /// Replaces each partition in which `rows` has at least one row. The old rows of such a
    /// partition are removed even from files that were written under an earlier partition spec.
    ///
    /// After a change of partition spec, this fails if it would remove rows that the same overwrite
    /// would have kept under the earlier spec. Use [`Table::overwrite_by`] to say which
    /// partitioning you mean.
    pub fn overwrite_partitions<'a, Form>(&self, rows: impl IntoRows<'a, Form>) -> Write<'a> {
        Write::new(&self.0, Step::OverwritePartitions(None), rows.into_input())
    }

    /// Like [`Table::overwrite_partitions`], as if the table were partitioned by `grain`. For
    /// example, `"day(ts)"` replaces each day that occurs in `rows`, whatever the table's partition
    /// spec.
    pub fn overwrite_by<'a, Form>(
        &self,
        grain: impl Into<PartitionBy>,
        rows: impl IntoRows<'a, Form>,
    ) -> Write<'a> {
        Write::new(&self.0, Step::OverwritePartitions(Some(grain.into())), rows.into_input())
    }

    /// Deletes the rows that match `filter`.
    ///
    /// If statistics prove that all of a file's rows match, the file is dropped without being read.
    /// Other files with matches are rewritten, or get delete files if the table property
    /// `write.delete.mode` is `merge-on-read`.
    pub fn delete(&self, filter: impl Into<Filter>) -> Write<'static> {
        Write::new(&self.0, Step::Delete(filter.into()), Input::none())
    }

    /// Adds rows. Each new row replaces any existing rows that have the same values in the columns
    /// `keys`.
    ///
    /// Null keys count as equal, and two input rows with the same key are refused. The table
    /// property `write.merge.mode` chooses between rewriting files and writing delete files.
    /// [`WriteOptions::missing`] says what happens to the columns that the input lacks.
    pub fn upsert<'a, Form>(
        &self,
        keys: impl IntoIterator<Item: Into<String>>,
        rows: impl IntoRows<'a, Form>,
    ) -> Write<'a> {
        self.apply_feed(ChangeFeed::new().on(keys), rows)
    }

    /// Like [`Table::upsert`], for a change feed such as a database's. Its rows may be deletes, may
    /// repeat a key, and may be out of order.
    pub fn apply_feed<'a, Form>(
        &self,
        feed: ChangeFeed,
        rows: impl IntoRows<'a, Form>,
    ) -> Write<'a> {
        Write::new(&self.0, Step::Upsert(feed), rows.into_input())
    }

    /// Sets columns in the rows that match `filter`, as in
    /// `table.update("id = 7", ["status = upper(status)", "total = 0"])`.
    ///
    /// Every assignment sees the row's old values. A result that its column cannot hold exactly is an
    /// error. A row moves if its partition changes, and in v3 keeps its `_row_id`. The table property
    /// `write.update.mode` chooses between rewriting files and writing delete files.
    pub fn update(
        &self,
        filter: impl Into<Filter>,
        assignments: impl IntoIterator<Item: Into<Assignment>>,
    ) -> Write<'static> {
        let assignments = assignments.into_iter().map(Into::into).collect();
        Write::new(&self.0, Step::Update(filter.into(), assignments), Input::none())
    }

    /// Adds structs in one commit. Unlike [`Table::append`], this method takes no settings, and
    /// accepts an iterator that is not `Send`.
    pub fn append_rows<I: Iterator<Item: Serialize>>(
        &self,
        rows: impl IntoIterator<IntoIter = I>,
    ) -> impl Future<Output = Result<Commit>> {
        self.writer().append_rows(rows.into_iter())
    }

    /// Returns a writer that accepts rows incrementally, and commits them on request.
    pub fn writer(&self) -> Writer {
        self.writer_with(WriteOptions::new())
    }

    /// Like [`Table::writer`], with settings.
    pub fn writer_with(&self, options: WriteOptions) -> Writer {
        Writer::new(&self.0, options)
    }

    /// Starts a series of changes that readers will see all at once, or not at all.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(&self.0)
    }

    /// Makes `changes` in one commit. No data file is rewritten.
    pub async fn alter(&self, changes: Alter) -> Result<Commit> {
        changes.commit(&self.0).await
    }

    /// Returns the value of the checkpoint `name` on the main branch, in the version that this
    /// handle last loaded or committed. A checkpoint is a named value, such as a queue offset, that
    /// is committed together with rows. See [`Write::checkpoint`](crate::Write::checkpoint).
    ///
    /// Fails with [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed) if another engine has expired the
    /// snapshots that are needed to determine the value. Call [`Transaction::confirm_checkpoints`]
    /// to recover.
    pub fn checkpoint(&self, name: &str) -> Result<Option<String>> {
        self.0.checkpoint(name)
    }

    /// Every checkpoint of a branch, by name. Fails as [`Table::checkpoint`] does.
    pub fn checkpoints(&self, branch: &str) -> Result<BTreeMap<String, String>> {
        self.0.checkpoints(branch)
    }

    /// Reads the record of the source files that a branch has loaded. A rollback rolls the record
    /// back too, and snapshot expiry keeps it. Fails as [`Table::checkpoint`] does.
    ///
    /// The crate `growler-files` uses this and [`Write::record_loads`] to load each file once.
    pub async fn loads(&self, branch: &str) -> Result<Loads> {
        let metadata = self.metadata();
        let head = NewSnapshot::head(&metadata, branch)?;
        let head = head.map(|it| metadata.snapshot(it.snapshot_id)).transpose()?;
        self.0.loads(&metadata, head, branch).await
    }
}
