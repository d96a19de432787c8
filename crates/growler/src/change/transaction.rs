//! Several changes in one commit.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, MAIN_BRANCH, Result, TableMetadata, Update};
use growler_plan::Filter;

use super::remove::RowChange;
use super::replan::{Replay, Replays};
use super::{Alter, RowPositions, WrittenFiles};
use crate::change::PartitionBy;
use crate::commit::{
    Change, Checkpoint, CheckpointChanges, Commit, NewSnapshot, Pending, TableOperations,
};
use crate::scan::Scan;
use crate::write::{BatchStream, IntoBatches, Progress, WriteOptions};

impl Scan {
    /// Starts a transaction for changes that follow from what this scan read, on its branch. They
    /// are worked out on [its version](Scan::table_metadata), and checked against every commit since.
    ///
    /// Fails for a scan of a tag, a snapshot or a past time.
    pub fn transaction(&self) -> Result<Transaction> {
        let (table, branch) = self.changeable_branch()?;
        let pending = Pending::planned_on(table, self.table_metadata().clone());
        Ok(Transaction { pending, is_pinned: true, ..Transaction::new(table) }.branch(branch))
    }
}

/// Changes that land in one commit. Each sees those before it, and nobody else sees any of them
/// until [`Transaction::commit`]. A step that returns an error is left out, and the earlier ones
/// stay. After a step is cancelled, as by a time-out, the transaction can only be aborted.
///
/// The steps do what the [`Table`] methods of the same names do.
#[must_use = "nothing changes until the transaction is committed"]
pub struct Transaction {
    pub(super) table: TableOperations,
    pub(super) pending: Pending,
    pub(super) branch: String,
    pub(super) options: WriteOptions,
    checkpoints: CheckpointChanges,
    pub(super) replays: Replays,
    /// Why it can only be aborted.
    fault: Option<&'static str>,
    /// Its first step starts from the origin, and not from the latest version.
    is_pinned: bool,
}

impl Transaction {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            pending: Pending::new(table),
            branch: MAIN_BRANCH.to_owned(),
            options: WriteOptions::new(),
            checkpoints: CheckpointChanges::default(),
            replays: Replays::default(),
            fault: None,
            is_pinned: false,
        }
    }

    /// Changes the rows of this branch, in place of main. It must come before the first step, or
    /// the transaction fails.
    pub fn branch(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if name != self.branch && !self.pending.changes.is_empty() {
            self.fault = Some("`branch` was called after a step, which went to another branch");
        }
        Self { branch: name, ..self }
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

    /// Removes a checkpoint with the commit, whatever its value. It need not be set.
    pub fn remove_checkpoint(&mut self, name: impl Into<String>) {
        self.checkpoints.remove(name.into());
    }

    /// If other engines have left too little history to tell the checkpoints, takes the values that
    /// Growler last saved to be right. They are, unless the table was rolled back or replaced since.
    pub fn confirm_checkpoints(&mut self) {
        self.checkpoints.is_confirmed = true;
    }

    /// See [`Table::append`].
    pub fn append<Form>(
        &mut self,
        batches: impl IntoBatches<Form>,
    ) -> impl Future<Output = Result<()>> {
        // An append can go on top of any version, but a later step may need the latest.
        self.run_step(Step::Append, Vec::new(), batches.into_batches(), true)
    }

    /// See [`Table::overwrite`].
    pub fn overwrite<Form>(
        &mut self,
        filter: impl Into<Filter>,
        batches: impl IntoBatches<Form>,
    ) -> impl Future<Output = Result<()>> {
        self.run(Step::Overwrite(filter.into()), batches.into_batches())
    }

    /// See [`Table::overwrite_partitions`].
    pub fn overwrite_partitions<Form>(
        &mut self,
        batches: impl IntoBatches<Form>,
    ) -> impl Future<Output = Result<()>> {
        self.run(Step::OverwritePartitions(None), batches.into_batches())
    }

    /// See [`Table::overwrite_by`].
    pub fn overwrite_by<Form>(
        &mut self,
        grain: impl Into<PartitionBy>,
        batches: impl IntoBatches<Form>,
    ) -> impl Future<Output = Result<()>> {
        self.run(Step::OverwritePartitions(Some(grain.into())), batches.into_batches())
    }

    /// See [`Table::delete`].
    pub fn delete(&mut self, filter: impl Into<Filter>) -> impl Future<Output = Result<()>> {
        self.run(Step::Delete(filter.into()), stream::empty().boxed())
    }

    /// See [`Table::upsert`].
    pub fn upsert<Form>(
        &mut self,
        keys: impl IntoIterator<Item: Into<String>>,
        batches: impl IntoBatches<Form>,
    ) -> impl Future<Output = Result<()>> {
        self.run(Step::Upsert(keys.into_iter().map(Into::into).collect()), batches.into_batches())
    }

    /// See [`Table::alter`].
    pub async fn alter(&mut self, changes: Alter) -> Result<()> {
        let limits = self.table.limits();
        self.update(|metadata| changes.updates(metadata, &limits)).await
    }

    /// Makes the changes visible.
    ///
    /// If other writers have committed meanwhile, the changes are checked against theirs and put on
    /// top; after a compaction, they are worked out again. Where that would be wrong, the error is
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) and names their snapshot.
    pub async fn commit(mut self) -> Result<Commit> {
        let committing = async {
            self.check_usable()?;
            self.attach_checkpoints().await?;
            if let Some(report) = &self.options.on_progress {
                let rows = Commit::new(&self.pending.changes, &[], 0).added_rows();
                report(Progress { rows_received: rows, rows_written: rows, is_committing: true });
            }
            self.commit_or_replan().await
        };
        let outcome = committing.await;
        self.pending.abort().await;
        outcome
    }

    /// Puts the checkpoints in the snapshot that has all the rows, where a tag finds both.
    async fn attach_checkpoints(&mut self) -> Result<()> {
        if self.checkpoints.is_empty() {
            return Ok(());
        }
        self.check_checkpoints().await?;
        let checkpoints = std::mem::take(&mut self.checkpoints);
        match self.pending.final_snapshot(&self.branch).await {
            Some(snapshot) => snapshot.checkpoints = checkpoints,
            None => {
                let mut snapshot = NewSnapshot::new(&self.table, &self.branch);
                snapshot.checkpoints = checkpoints;
                self.push(snapshot);
            }
        }
        Ok(())
    }

    async fn check_checkpoints(&mut self) -> Result<()> {
        if Commit::new(&self.pending.changes, &[], 0).added_rows() > 0 {
            self.checkpoints.check_any_moves()?;
        }
        // A checkpoint must not be held against a version that is out of date.
        self.table.catch_up().await
    }

    /// What the commit would do, without making it.
    pub(super) async fn rehearse(mut self) -> Result<Commit> {
        self.check_checkpoints().await?;
        let proven = self.table.proven_ancestors();
        self.checkpoints.summary(&self.table.metadata(), &self.branch, &proven)?;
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
    pub(super) async fn view(&mut self, needs_latest: bool) -> Result<Arc<TableMetadata>> {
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

    pub(super) fn check_usable(&self) -> Result<()> {
        self.fault.map_or(Ok(()), |fault| {
            Err(Error::invalid(format!("{fault}; start a new transaction")))
        })
    }

    /// Leaves the transaction unusable until the step has ended. A cancelled step gives its caller no
    /// error, so a commit without it would lose rows in silence.
    pub(super) fn begin_step(&mut self) -> Result<()> {
        self.check_usable()?;
        self.fault = Some("a step of the transaction was cancelled");
        Ok(())
    }

    /// Ends a step that changes only metadata.
    pub(super) fn end_step(&mut self, updates: Result<Vec<Update>>) -> Result<()> {
        self.fault = None;
        self.pending.changes.push(Change::Metadata(updates?));
        Ok(())
    }

    /// Adds the updates that `work_out` makes of the table as it now stands.
    pub(crate) async fn update(
        &mut self,
        work_out: impl FnOnce(&TableMetadata) -> Result<Vec<Update>>,
    ) -> Result<()> {
        self.begin_step()?;
        let updates = self.view(true).await.and_then(|metadata| work_out(&metadata));
        self.end_step(updates)
    }

    pub(super) fn run(
        &mut self,
        step: Step,
        batches: BatchStream,
    ) -> impl Future<Output = Result<()>> {
        self.run_step(step, Vec::new(), batches, false)
    }

    pub(super) fn run_with_files(
        &mut self,
        step: Step,
        written: Vec<WrittenFiles>,
    ) -> impl Future<Output = Result<()>> {
        self.run_step(step, written, stream::empty().boxed(), false)
    }

    /// The step begins with this call, since its rows are lost even if it is never polled.
    fn run_step(
        &mut self,
        step: Step,
        written: Vec<WrittenFiles>,
        batches: BatchStream,
        needs_latest: bool,
    ) -> impl Future<Output = Result<()>> {
        let begun = self.begin_step();
        async move {
            begun?;
            let outcome = self.change_rows(step, written, batches, needs_latest).await;
            self.fault = None;
            outcome
        }
    }

    async fn change_rows(
        &mut self,
        step: Step,
        written: Vec<WrittenFiles>,
        mut batches: BatchStream,
        needs_latest: bool,
    ) -> Result<()> {
        let mut metadata = self
            .view(needs_latest || self.options.add_columns || !matches!(step, Step::Append))
            .await?;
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
            files.add_to(&mut change.snapshot, &change.metadata)?;
        }
        let changing = async {
            let Some(removal) = change.take_input(step, batches).await? else { return Ok(None) };
            let input_files = change.snapshot.files.added.len();
            change.remove_rows(&removal).await?;
            Ok(Some(Replay { removal, options: self.options.clone(), input_files }))
        };
        let replay = match changing.await {
            Ok(replay) => replay,
            Err(error) => {
                change.snapshot.new_files.remove().await;
                return Err(error);
            }
        };
        self.pending.changes.push(Change::Metadata(new_columns));
        replay.into_iter().for_each(|replay| self.replays.add(self.pending.changes.len(), replay));
        self.push(change.snapshot);
        Ok(())
    }
}

/// A change to rows.
pub(crate) enum Step {
    Append,
    Overwrite(Filter),
    /// By this grain, or else by the table's current spec.
    OverwritePartitions(Option<PartitionBy>),
    Delete(Filter),
    DeletePositions(Filter, RowPositions),
    Upsert(Vec<String>),
}
