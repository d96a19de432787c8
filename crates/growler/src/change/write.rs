//! One change to rows, in a commit of its own.

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::Result;

use super::Transaction;
use super::transaction::Step;
use crate::commit::{Commit, TableOperations};
use crate::write::{BatchStream, WriteOptions};

/// A change to rows that is about to happen. Awaiting it gives the [`Commit`].
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    transaction: Transaction,
    step: Step,
    batches: BatchStream,
}

impl Write {
    pub(crate) fn new(table: &TableOperations, step: Step, batches: BatchStream) -> Self {
        Self { transaction: Transaction::new(table), step, batches }
    }

    /// Changes the settings for writing.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { transaction: self.transaction.options(options), ..self }
    }

    /// Changes this branch, in place of main.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { transaction: self.transaction.branch(name), ..self }
    }

    /// Commits only if the checkpoint called `name` is still `expected`, and moves it to `value` in
    /// the same commit.
    ///
    /// With a queue offset as the value, each message is stored exactly once: after a crash
    /// [`Table::checkpoint`] says where to go on, and a writer that has been overtaken gets
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict). A commit that adds rows must give one
    /// of its checkpoints a new value.
    pub fn checkpoint(
        mut self,
        name: impl Into<String>,
        expected: Option<&str>,
        value: impl ToString,
    ) -> Self {
        self.transaction.checkpoint(name, expected, value);
        self
    }

    /// Does all the work, but stores nothing, and tells what the commit would do.
    pub async fn dry_run(mut self) -> Result<Commit> {
        self.transaction.options.discard = true;
        self.transaction.run(self.step, self.batches).await?;
        self.transaction.rehearse().await
    }
}

impl IntoFuture for Write {
    type Output = Result<Commit>;
    type IntoFuture = BoxFuture<'static, Result<Commit>>;

    fn into_future(mut self) -> Self::IntoFuture {
        async move {
            self.transaction.run(self.step, self.batches).await?;
            self.transaction.commit().await
        }
        .boxed()
    }
}
