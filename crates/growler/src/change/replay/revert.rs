//! Reverting: undoing one commit while keeping the commits after it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{
    Error, ErrorKind, FieldPath, MAIN_BRANCH, Operation, Result, Snapshot, TableMetadata, reserved,
    words,
};

use super::effect::Effect;
use super::{Replayer, refusal, until_no_conflict};
use crate::change::Transaction;
use crate::change::row_change::{Command, RowChange};
use crate::commit::{Change, Commit, NewSnapshot, TableOperations};
use crate::read::ChosenRows;
use crate::scan::Difference;
use crate::write::WriteOptions;

/// The undoing of a commit, from [`Table::revert`](crate::Table::revert). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is reverted until this is awaited"]
pub struct Revert {
    table: TableOperations,
    snapshot_id: i64,
    branch: String,
    options: WriteOptions,
}

impl Revert {
    pub(crate) fn new(table: &TableOperations, snapshot_id: i64) -> Self {
        let branch = MAIN_BRANCH.to_owned();
        Self { table: table.clone(), snapshot_id, branch, options: WriteOptions::new() }
    }

    /// Sets the branch to change. The default is main.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: name.into(), ..self }
    }

    /// Sets the memory budget, the spill folder and the callback for progress.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }

    /// Does the work without storing anything, and returns what the commit would do.
    pub async fn dry_run(mut self) -> Result<Commit> {
        self.options.discard = true;
        self.plan().await?.dry_run().await
    }

    async fn plan(&self) -> Result<Transaction> {
        let id = self.snapshot_id;
        let mut transaction =
            Transaction::new(&self.table).branch(&self.branch).options(self.options.clone());
        transaction.replays.give_up();
        let metadata = transaction.current_metadata(true).await?;
        let commit = check_revertible(&metadata, &self.branch, id)?;
        let parent = self.parent_of(&metadata, commit)?;
        let has_row_ids = parent.unwrap_or(commit).first_row_id.is_some();
        let change = RowChange::new(&transaction, metadata.clone());
        let mut replayer = Replayer::new(change, Some(commit), has_row_ids);
        let undoing = replayer.difference(parent, commit).await?.reversed();
        let undoing = replayer.cancel(undoing, &replayer.values()).await?;
        if undoing.added.is_empty() && undoing.removed.is_empty() {
            return Err(changed_no_rows(id));
        }
        let missing = replayer.find(&undoing.removed).await?;
        if missing > 0 {
            let rows = words::count(missing, "row");
            return Err(refusal(format!(
                "later commits have changed or deleted {rows} that snapshot {id} wrote; revert those first"
            )));
        }
        let checks_keys = self.check_keys_are_free(&mut replayer, &undoing).await?;
        let command = if undoing.added.is_empty() { Command::Delete } else { Command::Merge };
        replayer.apply(undoing.added, command).await?;

        let mut snapshot = replayer.change.snapshot;
        snapshot.extra_summary.extend([Effect::of(commit).reversed().summary_entry()]);
        if let Some(rules) = &mut snapshot.conflict_rules {
            rules.forbids_added_rows = checks_keys;
            rules.forbids_added_deletes = true;
            rules.allows_dropped_files = false;
        }
        // Check on each commit attempt that no other writer has reverted the snapshot. The conflict
        // rules would miss that if the revert only restores rows.
        let branch = self.branch.clone();
        let guard =
            move |now: &TableMetadata| check_revertible(now, &branch, id).map(|_| Vec::new());
        transaction.pending.changes.push(Change::Derived(Box::new(guard)));
        transaction.push(snapshot);
        Ok(transaction)
    }

    fn parent_of<'a>(
        &self,
        metadata: &'a TableMetadata,
        commit: &Snapshot,
    ) -> Result<Option<&'a Arc<Snapshot>>> {
        let is_first = commit.operation() == Some(Operation::Append)
            && commit.count("total-data-files") == commit.count("added-data-files");
        match commit.parent_snapshot_id.and_then(|id| metadata.snapshot(id).ok()) {
            None if !is_first => Err(refusal(format!(
                "the snapshot before {} is gone, so what that one changed is unknown",
                self.snapshot_id
            ))),
            parent => Ok(parent),
        }
    }

    /// Fails if a row to be restored has the same key as a row that the branch has gained since. A
    /// key is the row's identifier fields, or its row id. Returns whether the revert brings back
    /// any key that the commit removed, since a row that another writer adds could then clash with
    /// it.
    async fn check_keys_are_free(
        &self,
        replayer: &mut Replayer,
        undoing: &Difference,
    ) -> Result<bool> {
        let schema = replayer.change.metadata.schema().clone();
        let identifiers =
            schema.identifier_field_ids().iter().filter_map(|id| schema.column_by_id(*id));
        let identifiers = identifiers.map(|it| it.to_path()).collect::<Result<Vec<FieldPath>>>()?;
        let [row_id, _] = reserved::lineage_columns();
        let row_id = Vec::from_iter(replayer.has_row_ids.then(|| row_id.into()));
        let mut has_looked = false;
        for keys in [identifiers, row_id].into_iter().filter(|keys| !keys.is_empty()) {
            let returning = replayer.cancel(undoing.clone(), &keys).await?.added;
            if returning.is_empty() {
                continue;
            }
            has_looked = true;
            let wanted = replayer.count(&returning).await?;
            let present = replayer.gained_files().await?.into_iter().map(ChosenRows::all).collect();
            let free =
                replayer.cancel(Difference { removed: present, added: returning }, &keys).await?;
            let taken = wanted - replayer.count(&free.added).await?;
            if taken > 0 {
                let id = self.snapshot_id;
                return Err(refusal(format!(
                    "later commits have brought back the key of {} that snapshot {id} removed; revert \
                     those first",
                    words::count(taken, "row")
                )));
            }
        }
        Ok(has_looked)
    }
}

impl IntoFuture for Revert {
    type Output = Result<Commit>;
    type IntoFuture = BoxFuture<'static, Result<Commit>>;

    fn into_future(self) -> Self::IntoFuture {
        async move { until_no_conflict(|| async { self.plan().await?.commit().await }).await }
            .boxed()
    }
}

/// Returns the snapshot `id`, if it is in the history of `branch` and has not been undone there.
fn check_revertible<'a>(
    metadata: &'a TableMetadata,
    branch: &str,
    id: i64,
) -> Result<&'a Arc<Snapshot>> {
    let commit = metadata.snapshot(id)?;
    if commit.operation() == Some(Operation::Replace) {
        return Err(changed_no_rows(id));
    }
    let head = NewSnapshot::head(metadata, branch)?.map(|it| metadata.snapshot(it.snapshot_id));
    if head.transpose()?.is_some_and(|head| metadata.ancestry(head).any(|it| it.snapshot_id == id))
    {
        let Some(revert) = Effect::of(commit).reversed().present_in(metadata, branch)? else {
            return Ok(commit);
        };
        let message = format!("snapshot {revert} has undone the change of snapshot {id} already");
        return Err(Error::new(ErrorKind::AlreadyDone, message));
    }
    Err(refusal(format!(
        "snapshot {id} is not in the history of `{branch}`: it was rolled back, is on another branch, or \
         snapshots after it have expired"
    )))
}

fn changed_no_rows(id: i64) -> Error {
    Error::invalid(format!("snapshot {id} changed no row, so there is nothing to revert"))
        .with_value(id)
}
