//! The builder for a single append, overwrite, delete, update or upsert, which gets a commit of its
//! own.

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::Result;

use super::{Input, Step, Transaction};
use crate::commit::{Commit, TableOperations};
use crate::ledger::{NewLoads, SourceFile};
use crate::write::WriteOptions;

/// An append, overwrite, delete, update or upsert that has not run yet. Awaiting it runs the
/// change, and returns the [`Commit`].
#[must_use = "nothing is written until this is awaited"]
pub struct Write<'a> {
    transaction: Transaction,
    step: Step,
    rows: Input<'a>,
}

impl<'a> Write<'a> {
    pub(crate) fn new(table: &TableOperations, step: Step, rows: Input<'a>) -> Self {
        Self { transaction: Transaction::new(table), step, rows }
    }

    /// Changes the settings for writing.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { transaction: self.transaction.options(options), ..self }
    }

    /// Sets the branch to change. The default is main.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { transaction: self.transaction.branch(name), ..self }
    }

    /// Commits only if the checkpoint called `name` still has the value `expected`, and sets it to
    /// `value` in the same commit. A checkpoint is a named value that is stored with a branch.
    ///
    /// With a queue offset as the value, each message is stored exactly once. After a crash,
    /// [`Table::checkpoint`](crate::Table::checkpoint) returns the offset to resume from. If the
    /// checkpoint already has `value`, the commit fails with
    /// [`AlreadyDone`](crate::ErrorKind::AlreadyDone). If it has any other unexpected value, the
    /// commit fails with [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed).
    ///
    /// A commit that has checkpoints and adds rows must give at least one checkpoint a new value.
    pub fn checkpoint(
        mut self,
        name: impl Into<String>,
        expected: Option<&str>,
        value: impl ToString,
    ) -> Self {
        self.transaction.checkpoint(name, expected, value);
        self
    }

    /// Records source files as loaded, in the same commit as their rows.
    /// [`Loads::adding`](crate::Loads::adding) makes the argument.
    ///
    /// If another writer records one of the files first, the commit fails with
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict). So each file lands once.
    pub fn record_loads(mut self, loads: NewLoads) -> Self {
        self.transaction.record_loads(loads);
        self
    }

    /// Names the files that the rows come from, without recording them as loaded. The snapshot
    /// stores fingerprints of a few of the files. A later job can look for those with
    /// [`Loads::unrecorded`](crate::Loads::unrecorded), to avoid loading the files again.
    pub fn sources(mut self, files: &[SourceFile]) -> Self {
        self.transaction.name_sources(files);
        self
    }

    /// Adds a custom entry to the snapshot's summary. See [`Transaction::snapshot_property`].
    pub fn snapshot_property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.transaction.snapshot_property(key, value);
        self
    }

    /// Runs the change without storing anything, and returns what the commit would do.
    pub async fn dry_run(mut self) -> Result<Commit> {
        self.transaction.options.discard = true;
        self.transaction.run_step(self.step, Vec::new(), self.rows, false).await?;
        self.transaction.dry_run().await
    }
}

impl<'a> IntoFuture for Write<'a> {
    type Output = Result<Commit>;
    type IntoFuture = BoxFuture<'a, Result<Commit>>;

    fn into_future(mut self) -> Self::IntoFuture {
        async move {
            self.transaction.run_step(self.step, Vec::new(), self.rows, false).await?;
            self.transaction.commit().await
        }
        .boxed()
    }
}

impl std::fmt::Debug for Write<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Write")
            .field("transaction", &self.transaction)
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}
