//! The methods of `Transaction` that change rows: appends, overwrites, deletes, updates and
//! upserts.

use growler_format::{Error, Result};
use growler_plan::{Assignment, Filter};

use super::input::Input;
use super::{
    ChangeFeed, IntoRows, PartitionBy, RowDelta, RowPositions, Step, Transaction, WrittenFiles,
};
use crate::commit::NewSnapshot;

impl Transaction {
    /// See [`Table::append`](crate::Table::append).
    pub fn append<'a, Form>(
        &mut self,
        rows: impl IntoRows<'a, Form>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::Append, Vec::new(), rows.into_input())
    }

    /// See [`Table::overwrite`](crate::Table::overwrite).
    pub fn overwrite<'a, Form>(
        &mut self,
        filter: impl Into<Filter>,
        rows: impl IntoRows<'a, Form>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::Overwrite(filter.into()), Vec::new(), rows.into_input())
    }

    /// See [`Table::overwrite_partitions`](crate::Table::overwrite_partitions).
    pub fn overwrite_partitions<'a, Form>(
        &mut self,
        rows: impl IntoRows<'a, Form>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::OverwritePartitions(None), Vec::new(), rows.into_input())
    }

    /// See [`Table::overwrite_by`](crate::Table::overwrite_by).
    pub fn overwrite_by<'a, Form>(
        &mut self,
        grain: impl Into<PartitionBy>,
        rows: impl IntoRows<'a, Form>,
    ) -> impl Future<Output = Result<()>> {
        let step = Step::OverwritePartitions(Some(grain.into()));
        self.change_rows(step, Vec::new(), rows.into_input())
    }

    /// See [`Table::delete`](crate::Table::delete).
    pub fn delete(&mut self, filter: impl Into<Filter>) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::Delete(filter.into()), Vec::new(), Input::none())
    }

    /// See [`Table::upsert`](crate::Table::upsert).
    pub fn upsert<'a, Form>(
        &mut self,
        keys: impl IntoIterator<Item: Into<String>>,
        rows: impl IntoRows<'a, Form>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::Upsert(ChangeFeed::new().on(keys)), Vec::new(), rows.into_input())
    }

    /// See [`Table::apply_feed`](crate::Table::apply_feed).
    pub fn apply_feed<'a, Form>(
        &mut self,
        feed: ChangeFeed,
        rows: impl IntoRows<'a, Form>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::Upsert(feed), Vec::new(), rows.into_input())
    }

    /// See [`Table::update`](crate::Table::update).
    pub fn update(
        &mut self,
        filter: impl Into<Filter>,
        assignments: impl IntoIterator<Item: Into<Assignment>>,
    ) -> impl Future<Output = Result<()>> {
        let step = Step::Update(filter.into(), assignments.into_iter().map(Into::into).collect());
        self.change_rows(step, Vec::new(), Input::none())
    }

    /// Appends files returned by [`Writer::finish`](crate::Writer::finish). The writer may have run
    /// in another task or process.
    ///
    /// The files are kept if the commit fails, so they can be appended again. That is safe even if
    /// the first commit's outcome is unknown. The new commit fails with
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if an earlier commit added any of the
    /// files. It fails with [`NotFound`](crate::ErrorKind::NotFound) if one of the files no longer
    /// exists.
    pub fn append_files(&mut self, files: WrittenFiles) -> Result<()> {
        self.check_usable()?;
        let origin = self.pending.origin().clone();
        match self.pending.open_snapshot(&self.branch) {
            Some(open) if open.conflict_rules.is_none() => files.add_to(open, &origin),
            _ => {
                let mut snapshot = NewSnapshot::new(&self.table, &self.branch);
                files.add_to(&mut snapshot, &origin)?;
                self.push(snapshot);
                Ok(())
            }
        }
    }

    /// Like [`Transaction::overwrite`], with files that are already written.
    pub fn overwrite_with_files(
        &mut self,
        filter: impl Into<Filter>,
        files: impl IntoIterator<Item = WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::Overwrite(filter.into()), Vec::from_iter(files), Input::none())
    }

    /// Like [`Transaction::overwrite_partitions`], with files that are already written.
    pub fn overwrite_partitions_with_files(
        &mut self,
        files: impl IntoIterator<Item = WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        self.change_rows(Step::OverwritePartitions(None), Vec::from_iter(files), Input::none())
    }

    /// Like [`Transaction::overwrite_by`], with files that are already written.
    pub fn overwrite_by_with_files(
        &mut self,
        grain: impl Into<PartitionBy>,
        files: impl IntoIterator<Item = WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        let step = Step::OverwritePartitions(Some(grain.into()));
        self.change_rows(step, Vec::from_iter(files), Input::none())
    }

    /// Deletes rows by position, for a condition that a filter cannot express. `filter` is the
    /// filter of the scan that found the rows. This is a [`RowDelta`] that adds nothing.
    pub fn delete_positions(
        &mut self,
        filter: impl Into<Filter>,
        rows: RowPositions,
    ) -> impl Future<Output = Result<()>> {
        let delta = RowDelta::new().remove_rows(rows).conflict_filter(filter);
        self.change_rows(Step::Named(delta.named), Vec::new(), Input::none())
    }

    /// Adds a [`RowDelta`]. The transaction must come from
    /// [the scan](crate::Scan::transaction) that the delta was worked out from.
    ///
    /// If a compaction has rewritten a file that the delta removes rows from, the commit fails with
    /// a conflict, since only the caller can find those rows again.
    /// [`lost_to_compaction`](crate::lost_to_compaction) tells that conflict from others.
    pub fn row_delta(&mut self, delta: RowDelta) -> impl Future<Output = Result<()>> {
        // A transaction that comes from the scan checks every commit since the scan for conflicts.
        // Any other transaction would miss the commits between the scan and its own start.
        let step = (self.is_from_scan)
            .then(|| self.change_rows(Step::Named(delta.named), delta.added, Input::none()));
        async move {
            let refusal =
                "a row delta needs the transaction of the scan that it was worked out from";
            step.ok_or_else(|| Error::invalid(refusal))?.await
        }
    }
}
