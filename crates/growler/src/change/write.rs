//! One change to rows, in a commit of its own.

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::Result;

use super::{Input, Step, Transaction};
use crate::commit::{Commit, TableOperations};
use crate::write::WriteOptions;

/// A change to rows that is about to happen. Awaiting it gives the [`Commit`].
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

    /// Commits only if the checkpoint called `name` is still `expected`, and moves it to `value` in
    /// the same commit.
    ///
    /// With a queue offset as the value, each message is stored exactly once: after a crash
    /// [`Table::checkpoint`](crate::Table::checkpoint) says where to go on, and a writer that has
    /// been overtaken gets [`ErrorKind::Conflict`](crate::ErrorKind::Conflict). A commit that adds
    /// rows must give one of its checkpoints a new value.
    pub fn checkpoint(
        mut self,
        name: impl Into<String>,
        expected: Option<&str>,
        value: impl ToString,
    ) -> Self {
        self.transaction.checkpoint(name, expected, value);
        self
    }

    /// Adds a custom entry to the snapshot's summary. See [`Transaction::snapshot_property`].
    pub fn snapshot_property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.transaction.snapshot_property(key, value);
        self
    }

    /// Does all the work, but stores nothing, and tells what the commit would do.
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
