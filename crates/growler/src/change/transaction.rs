//! Transactions, which make several changes to a table in one commit. Each change is called a step.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, MAIN_BRANCH, Result, TableMetadata, Update};

use super::input::{Input, StructEncoder};
use super::replan::{Goal, Replay, Replays};
use super::row_change::RowChange;
use super::upsert::Envelope;
use super::{Alter, PreparedCommit, Step, WrittenFiles};
use crate::commit::{
    Change, Checkpoint, CheckpointChanges, Commit, NewSnapshot, PendingCommit, TableOperations,
};
use crate::ledger::{NewLoads, SourceFile, fingerprints};
use crate::scan::Scan;
use crate::write::{Missing, Progress, WriteOptions};

impl Scan {
    /// Starts a transaction on this scan's branch, for changes that depend on what the scan read.
    /// The changes are planned on [the scan's version](Scan::table_metadata), and checked for
    /// conflicts with every later commit.
    ///
    /// Fails for a scan of a tag, a snapshot or a past time.
    pub fn transaction(&self) -> Result<Transaction> {
        let (table, branch) = self.changeable_branch()?;
        let pending = PendingCommit::planned_on(table, self.table_metadata().clone());
        Ok(Transaction { pending, is_from_scan: true, ..Transaction::new(table) }.branch(branch))
    }
}

/// Several changes, called steps, that land in one commit. Each step sees the earlier steps. Nobody
/// else sees any of them until [`Transaction::commit`].
///
/// A step that returns an error is left out, and the earlier steps stay. If a step is cancelled,
/// for example by a time-out, the transaction can only be aborted.
///
/// The steps do what the [`Table`](crate::Table) methods of the same names do.
#[must_use = "nothing changes until the transaction is committed"]
pub struct Transaction {
    pub(super) table: TableOperations,
    pub(super) pending: PendingCommit,
    pub(super) branch: String,
    pub(super) options: WriteOptions,
    checkpoints: CheckpointChanges,
    loads: NewLoads,
    /// The snapshot summary entry with fingerprints of the files given to `Write::sources`.
    fingerprints: Option<(String, String)>,
    snapshot_properties: BTreeMap<String, String>,
    pub(super) replays: Replays,
    /// If set, the transaction can only be aborted, and this is the reason.
    failure: Option<&'static str>,
    /// Whether the first step starts from a scan's version, and not from the latest one.
    pub(super) is_from_scan: bool,
}

impl Transaction {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            pending: PendingCommit::new(table),
            branch: MAIN_BRANCH.to_owned(),
            options: WriteOptions::new(),
            checkpoints: CheckpointChanges::default(),
            loads: NewLoads::default(),
            fingerprints: None,
            snapshot_properties: BTreeMap::new(),
            replays: Replays::default(),
            failure: None,
            is_from_scan: false,
        }
    }

    /// Sets the branch that the transaction changes; the default is main. Call it before the first
    /// step, or the transaction fails.
    pub fn branch(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if name != self.branch && !self.pending.changes.is_empty() {
            self.failure = Some("`branch` was called after a step, which went to another branch");
        }
        Self { branch: name, ..self }
    }

    /// Changes the settings for writing.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }

    /// Sets a checkpoint, a named value such as a queue offset, as part of the commit. See
    /// [`Write::checkpoint`](crate::Write::checkpoint).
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

    /// Removes a checkpoint as part of the commit, whatever its value. It is not an error if the
    /// checkpoint does not exist.
    pub fn remove_checkpoint(&mut self, name: impl Into<String>) {
        self.checkpoints.remove(name.into());
    }

    /// Tells the commit to use the checkpoint values that Growler last saved, if the true values
    /// are unknown. They can become unknown when another engine expires snapshots. The saved values
    /// are right unless the table was rolled back or replaced after they were saved.
    pub fn confirm_checkpoints(&mut self) {
        self.checkpoints.is_confirmed = true;
    }

    /// Records source files as loaded, as part of the commit. See
    /// [`Write::record_loads`](crate::Write::record_loads).
    pub fn record_loads(&mut self, loads: NewLoads) {
        self.loads.extend(loads);
    }

    pub(super) fn name_sources(&mut self, files: &[SourceFile]) {
        self.fingerprints = fingerprints(files);
    }

    /// Adds a custom entry, such as a job's id, to the summary of each snapshot that the commit
    /// makes. The commit fails if the key is one that Iceberg or Growler uses.
    pub fn snapshot_property(&mut self, key: impl Into<String>, value: impl ToString) {
        self.snapshot_properties.insert(key.into(), value.to_string());
    }

    /// Makes the changes visible.
    ///
    /// If other writers have committed meanwhile, the changes are checked for conflicts and applied
    /// to the new version. If a compaction has rewritten the files that the changes remove rows
    /// from, the changes are planned again. A real conflict fails with
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict), and the error names the other writer's
    /// snapshot.
    pub async fn commit(mut self) -> Result<Commit> {
        let outcome = self.finish(Goal::Commit).await;
        self.pending.abort().await;
        outcome
    }

    /// Prepares the commit without sending it: checks the changes against the latest version, and
    /// writes their manifests.
    pub async fn prepare(mut self) -> Result<PreparedCommit> {
        match self.finish(Goal::Prepare).await {
            Ok(outcome) => Ok(PreparedCommit::new(self, outcome)),
            Err(error) => {
                self.abort().await;
                Err(error)
            }
        }
    }

    /// Discards the changes and removes their files. Dropping the transaction does the same, but in
    /// the background.
    pub async fn abort(self) {
        self.pending.abort().await;
    }

    async fn finish(&mut self, goal: Goal) -> Result<Commit> {
        self.check_usable()?;
        self.attach_checkpoints().await?;
        self.pending.add_to_summaries(std::mem::take(&mut self.snapshot_properties)).await?;
        if let Some(report) = self.options.on_progress.as_ref().filter(|_| goal == Goal::Commit) {
            let rows = self.pending.outcome().added_rows();
            report(Progress { rows_received: rows, rows_written: rows, is_committing: true });
        }
        self.finish_or_replan(goal).await
    }

    /// Adds the checkpoints, `loads` and `fingerprints` to the transaction's last snapshot on its
    /// branch, so that a tag of that snapshot has them as well as the rows. If there is no such
    /// snapshot, adds an empty one to carry any checkpoints or loads.
    async fn attach_checkpoints(&mut self) -> Result<()> {
        if let Some(entry) = self.fingerprints.take()
            && let Some(snapshot) = self.pending.final_snapshot(&self.branch).await
        {
            snapshot.extra_summary.extend([entry]);
        }
        if self.checkpoints.is_empty() && self.loads.is_empty() {
            return Ok(());
        }
        self.check_checkpoints().await?;
        if self.pending.final_snapshot(&self.branch).await.is_none() {
            self.push(NewSnapshot::new(&self.table, &self.branch));
        }
        if let Some(snapshot) = self.pending.final_snapshot(&self.branch).await {
            snapshot.checkpoints = std::mem::take(&mut self.checkpoints);
            snapshot.loads = std::mem::take(&mut self.loads);
        }
        Ok(())
    }

    async fn check_checkpoints(&mut self) -> Result<()> {
        if self.pending.outcome().added_rows() > 0 {
            self.checkpoints.check_any_moves()?;
        }
        // Load the latest version, since an old one could have outdated checkpoint values and so
        // report a false conflict.
        self.table.catch_up().await
    }

    /// Returns what the commit would do, and discards the changes.
    pub async fn dry_run(mut self) -> Result<Commit> {
        self.check_checkpoints().await?;
        let proven = self.table.proven_ancestors();
        self.checkpoints.summary(&self.table.metadata(), &self.branch, &proven)?;
        self.pending.add_to_summaries(self.snapshot_properties).await?;
        Ok(self.pending.outcome())
    }

    pub(super) fn push(&mut self, snapshot: NewSnapshot) {
        self.pending.changes.push(Change::Snapshot(Box::new(snapshot)));
    }

    /// Returns the table's metadata as the next step sees it. Before the first step, `needs_latest`
    /// makes this method load the latest version. A transaction that comes from a scan starts from
    /// the scan's version regardless.
    pub(super) async fn current_metadata(
        &mut self,
        needs_latest: bool,
    ) -> Result<Arc<TableMetadata>> {
        self.table.check_writable().await?;
        if self.pending.changes.is_empty() {
            if self.is_from_scan {
                return Ok(self.pending.origin().clone());
            }
            if needs_latest {
                self.table.catch_up().await?;
            }
            self.pending = PendingCommit::new(&self.table);
        }
        self.pending.preview().await
    }

    /// Returns the table's columns after the steps so far.
    pub async fn schema(&mut self) -> Result<Arc<growler_format::Schema>> {
        self.check_usable()?;
        Ok(self.current_metadata(true).await?.schema().clone())
    }

    pub(super) fn check_usable(&self) -> Result<()> {
        match self.failure {
            Some(cause) => Err(Error::invalid(format!("{cause}; start a new transaction"))),
            None => Ok(()),
        }
    }

    /// Marks the transaction as failed until the step ends, so that it stays failed if the step is
    /// cancelled. A cancelled step returns no error, so a later commit would silently lose its
    /// rows.
    pub(super) fn begin_step(&mut self) -> Result<()> {
        self.check_usable()?;
        self.failure = Some("a step of the transaction was cancelled");
        Ok(())
    }

    /// Ends a step that changes only metadata.
    pub(super) fn end_step(&mut self, updates: Result<Vec<Update>>) -> Result<()> {
        self.failure = None;
        self.pending.changes.push(Change::Metadata(updates?));
        Ok(())
    }

    /// Adds a step that changes only metadata. `work_out` gets the metadata after the steps so far,
    /// and returns the step's updates.
    pub(crate) async fn update_metadata(
        &mut self,
        work_out: impl FnOnce(&TableMetadata) -> Result<Vec<Update>>,
    ) -> Result<()> {
        self.begin_step()?;
        let updates = self.current_metadata(true).await.and_then(|metadata| work_out(&metadata));
        self.end_step(updates)
    }

    /// Adds a step that changes rows. The step begins at this call, not at the future's first poll.
    /// So dropping the future unpolled counts as a cancellation, since that also loses the step's
    /// rows.
    pub(super) fn change_rows(
        &mut self,
        step: Step,
        files: Vec<WrittenFiles>,
        rows: Input<'_>,
    ) -> impl Future<Output = Result<()>> {
        let begun = self.begin_step();
        async move {
            begun?;
            let outcome = self.run_step(step, files, rows, true).await;
            self.failure = None;
            outcome
        }
    }

    /// Runs one step that changes rows. A transaction's first step normally loads the table's
    /// latest version. An append skips that if it adds no columns and no step can follow it, since
    /// it can then be committed on top of any version.
    pub(super) async fn run_step(
        &mut self,
        step: Step,
        files: Vec<WrittenFiles>,
        rows: Input<'_>,
        may_be_followed: bool,
    ) -> Result<()> {
        let WriteOptions { add_columns, truncate_nanos, missing, .. } = self.options;
        let needs_latest = may_be_followed || add_columns || !matches!(step, Step::Append);
        let mut metadata = self.current_metadata(needs_latest).await?;
        NewSnapshot::head(&metadata, &self.branch)?;
        let splits_by_fields = matches!(step, Step::Upsert(_)) && missing != Some(Missing::Null);
        let encoder =
            StructEncoder::new(metadata.schema().clone(), truncate_nanos, splits_by_fields);
        let mut batches = rows.into_stream(encoder);

        let mut new_columns = Vec::new();
        if add_columns && let Some(first) = batches.try_next().await? {
            let limits = self.table.limits();
            let stored = match &step {
                Step::Upsert(feed) => {
                    Envelope::new(feed, metadata.schema(), limits, 0)?.contents(&first)?
                }
                _ => first.clone(),
            };
            let additions = Alter::adding_columns_of(stored.schema_ref(), &metadata)?;
            new_columns = additions.updates(&metadata, &limits, None)?;
            for update in &new_columns {
                Arc::make_mut(&mut metadata).apply(update, 0)?;
            }
            batches = stream::iter([Ok(first)]).chain(batches).boxed();
        }

        let mut change = RowChange::new(self, metadata);
        for files in files {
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
        if let Some(replay) = replay {
            self.replays.add(self.pending.changes.len(), replay);
        }
        self.push(change.snapshot);
        Ok(())
    }
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction")
            .field("table", &self.table)
            .field("branch", &self.branch)
            .finish_non_exhaustive()
    }
}
