//! One change to rows, in a commit of its own.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use growler_format::Result;
use growler_plan::Filter;

use super::Transaction;
use super::transaction::Step;
use crate::write::BatchStream;
use crate::{Commit, IntoBatches, PartitionBy, Table, WriteOptions};

impl Table {
    /// Adds rows.
    ///
    /// Columns match by name, and a value is converted only without loss. If anything fails,
    /// nothing is committed and the files written so far are removed.
    pub fn append<Form>(&self, batches: impl IntoBatches<Form>) -> Write {
        self.write(Step::Append, batches.into_batches())
    }

    /// Replaces the rows that match `filter` with `batches`. A new row that does not match it is
    /// refused.
    pub fn overwrite<Form>(
        &self,
        filter: impl Into<Filter>,
        batches: impl IntoBatches<Form>,
    ) -> Write {
        self.write(Step::Overwrite(filter.into()), batches.into_batches())
    }

    /// Replaces the rows of each partition that `batches` have a row in, also where those rows lie
    /// in files written under an earlier partition spec.
    ///
    /// It fails rather than remove rows that an earlier spec of the table would have kept.
    /// [`Table::overwrite_by`] does not depend on the spec.
    pub fn overwrite_partitions<Form>(&self, batches: impl IntoBatches<Form>) -> Write {
        self.write(Step::OverwritePartitions(None), batches.into_batches())
    }

    /// Like [`Table::overwrite_partitions`], as if the table were partitioned by `grain`. With
    /// `"day(ts)"` it replaces the days that `batches` have a row in, whatever the table's layout.
    pub fn overwrite_by<Form>(
        &self,
        grain: impl Into<PartitionBy>,
        batches: impl IntoBatches<Form>,
    ) -> Write {
        self.write(Step::OverwritePartitions(Some(grain.into())), batches.into_batches())
    }

    /// Deletes the rows that match `filter`.
    ///
    /// A file that statistics prove wholly matched is dropped unread. Others are rewritten, or get
    /// delete files if the table property `write.delete.mode` is `merge-on-read`.
    pub fn delete(&self, filter: impl Into<Filter>) -> Write {
        self.write(Step::Delete(filter.into()), stream::empty().boxed())
    }

    /// Adds rows, each in place of the table's rows with the same values in the columns `keys`.
    ///
    /// Null equals null here, and two input rows with one key are refused. The table property
    /// `write.merge.mode` chooses between rewriting files and writing delete files, and
    /// [`WriteOptions::missing`] says what becomes of the columns that the input lacks.
    pub fn upsert<Form>(
        &self,
        keys: impl IntoIterator<Item: Into<String>>,
        batches: impl IntoBatches<Form>,
    ) -> Write {
        self.write(Step::Upsert(keys.into_iter().map(Into::into).collect()), batches.into_batches())
    }

    fn write(&self, step: Step, batches: BatchStream) -> Write {
        Write { transaction: self.transaction(), step, batches }
    }
}

/// A change to rows that is about to happen. Awaiting it gives the [`Commit`].
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    transaction: Transaction,
    step: Step,
    batches: BatchStream,
}

impl Write {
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
