//! Several changes in one commit.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{MAIN_BRANCH, Result, TableMetadata, Update};
use growler_plan::Filter;

use super::remove::RowChange;
use super::{Alter, RowPositions, WrittenFiles};
use crate::commit::{Change, Checkpoint, Commit, NewSnapshot, Pending};
use crate::write::BatchStream;
use crate::{IntoBatches, Progress, Table, WriteOptions};

impl Table {
    /// Starts a series of changes that readers will see all at once, or not at all.
    pub fn transaction(&self) -> Transaction {
        Transaction {
            table: self.clone(),
            pending: Pending::new(self),
            branch: MAIN_BRANCH.to_owned(),
            options: WriteOptions::new(),
            checkpoints: Vec::new(),
            is_pinned: false,
        }
    }

    /// For changes that were worked out on `origin`, which the handle may since have moved past.
    pub(crate) fn transaction_on(&self, origin: Arc<TableMetadata>) -> Transaction {
        let pending = Pending::planned_on(self, origin);
        Transaction { pending, is_pinned: true, ..self.transaction() }
    }
}

/// Changes that land in one commit. Each sees those before it, and nobody else sees any of them
/// until [`Transaction::commit`]. A step that fails is left out; the earlier ones stay.
///
/// The steps do what the [`Table`] methods of the same names do.
#[must_use = "nothing changes until the transaction is committed"]
pub struct Transaction {
    pub(super) table: Table,
    pub(super) pending: Pending,
    pub(super) branch: String,
    pub(super) options: WriteOptions,
    checkpoints: Vec<Checkpoint>,
    /// Its first step starts from the origin, and not from the latest version.
    is_pinned: bool,
}

impl Transaction {
    /// Changes the rows of this branch, in place of main.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: name.into(), ..self }
    }

    /// Changes the settings for writing.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }

    /// Moves a checkpoint with the commit. See [`Write::checkpoint`](crate::Write::checkpoint).
    pub fn checkpoint(
        &mut self,
        name: impl Into<String>,
        expected: Option<&str>,
        value: impl ToString,
    ) {
        self.checkpoints.push(Checkpoint {
            name: name.into(),
            expected: expected.map(Into::into),
            value: value.to_string(),
        });
    }

    /// See [`Table::append`].
    pub async fn append<Form>(&mut self, batches: impl IntoBatches<Form>) -> Result<()> {
        let batches = batches.into_batches();
        // An append can go on top of any version, but a later step may need the latest.
        self.view(true).await?;
        self.run(Step::Append, batches).await
    }

    /// See [`Table::overwrite`].
    pub async fn overwrite<Form>(
        &mut self,
        filter: impl Into<Filter>,
        batches: impl IntoBatches<Form>,
    ) -> Result<()> {
        self.run(Step::Overwrite(filter.into()), batches.into_batches()).await
    }

    /// See [`Table::overwrite_partitions`].
    pub async fn overwrite_partitions<Form>(
        &mut self,
        batches: impl IntoBatches<Form>,
    ) -> Result<()> {
        self.run(Step::OverwritePartitions, batches.into_batches()).await
    }

    /// See [`Table::delete`].
    pub async fn delete(&mut self, filter: impl Into<Filter>) -> Result<()> {
        self.run(Step::Delete(filter.into()), stream::empty().boxed()).await
    }

    /// See [`Table::upsert`].
    pub async fn upsert<Form>(
        &mut self,
        keys: impl IntoIterator<Item: Into<String>>,
        batches: impl IntoBatches<Form>,
    ) -> Result<()> {
        self.run(Step::Upsert(keys.into_iter().map(Into::into).collect()), batches.into_batches())
            .await
    }

    /// See [`Table::alter`].
    pub async fn alter(&mut self, changes: Alter) -> Result<()> {
        let limits = self.table.limits();
        self.update(|metadata| changes.updates(metadata, &limits)).await
    }

    /// Makes the changes visible.
    ///
    /// If other writers have committed meanwhile, the changes are checked against theirs and put on
    /// top. Where that would be wrong, the error is
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) and names their snapshot.
    pub async fn commit(mut self) -> Result<Commit> {
        if !self.checkpoints.is_empty() {
            // A checkpoint must not be held against a version that is out of date.
            self.table.catch_up().await?;
            if self.pending.open_snapshot(&self.branch).is_none() {
                self.push(NewSnapshot::new(&self.table, &self.branch));
            }
            self.pending
                .open_snapshot(&self.branch)
                .into_iter()
                .for_each(|it| it.checkpoints.append(&mut self.checkpoints));
        }
        if let Some(report) = &self.options.on_progress {
            let rows = Commit::new(&self.pending.changes, &[], 0).added_rows();
            report(Progress { rows_received: rows, rows_written: rows, is_committing: true });
        }
        self.pending.commit().await
    }

    /// What the commit would do, without making it.
    pub(super) async fn rehearse(self) -> Result<Commit> {
        self.table.catch_up().await?;
        Checkpoint::check_all(&self.checkpoints, &self.table.metadata(), &self.branch)?;
        Ok(Commit::new(&self.pending.changes, &[], 0))
    }

    /// Discards the changes and removes their files, as dropping does in the background.
    pub async fn abort(self) {
        self.pending.abort().await;
    }

    pub(super) fn push(&mut self, snapshot: NewSnapshot) {
        self.pending.changes.push(Change::Snapshot(Box::new(snapshot)));
    }

    /// The table as the next step sees it. The first step that reads it starts from the latest
    /// version.
    async fn view(&mut self, needs_latest: bool) -> Result<Arc<TableMetadata>> {
        self.table.check_writable().await?;
        if self.pending.changes.is_empty() {
            if self.is_pinned {
                return Ok(self.pending.origin().clone());
            }
            if needs_latest {
                self.table.catch_up().await?;
            }
            self.pending = Pending::new(&self.table);
        }
        self.pending.preview().await
    }

    /// Adds the updates that `work_out` makes of the table as it now stands.
    pub(super) async fn update(
        &mut self,
        work_out: impl FnOnce(&TableMetadata) -> Result<Vec<Update>>,
    ) -> Result<()> {
        let updates = work_out(&*self.view(true).await?)?;
        self.pending.changes.push(Change::Metadata(updates));
        Ok(())
    }

    pub(super) async fn run(&mut self, step: Step, batches: BatchStream) -> Result<()> {
        self.run_with(step, Vec::new(), batches).await
    }

    pub(super) async fn run_with(
        &mut self,
        step: Step,
        written: Vec<WrittenFiles>,
        mut batches: BatchStream,
    ) -> Result<()> {
        let mut metadata =
            self.view(self.options.add_columns || !matches!(step, Step::Append)).await?;
        NewSnapshot::head(&metadata, &self.branch)?;
        let mut new_columns = Vec::new();
        if self.options.add_columns
            && let Some(first) = batches.try_next().await?
        {
            new_columns = Alter::to_hold(first.schema_ref(), &metadata)?
                .updates(&metadata, &self.table.limits())?;
            new_columns
                .iter()
                .try_for_each(|update| Arc::make_mut(&mut metadata).apply(update, 0))?;
            batches = stream::iter([Ok(first)]).chain(batches).boxed();
        }

        let mut change = RowChange::new(self, metadata);
        for files in written {
            files.add_to(&mut change.snapshot.files, &change.metadata)?;
        }
        let result = match step {
            Step::Append => change.append(batches).await,
            Step::Overwrite(filter) => change.overwrite(filter, batches).await,
            Step::OverwritePartitions => change.overwrite_partitions(batches).await,
            Step::Delete(filter) => change.delete(filter).await,
            Step::DeletePositions(filter, rows) => change.delete_positions(filter, rows).await,
            Step::Upsert(keys) => change.upsert(&keys, batches).await,
        };
        let snapshot = change.snapshot;
        if result.is_err() {
            snapshot.new_files.remove().await;
            return result;
        }
        self.pending.changes.push(Change::Metadata(new_columns));
        self.push(snapshot);
        Ok(())
    }
}

/// A change to rows.
pub(super) enum Step {
    Append,
    Overwrite(Filter),
    OverwritePartitions,
    Delete(Filter),
    DeletePositions(Filter, RowPositions),
    Upsert(Vec<String>),
}
