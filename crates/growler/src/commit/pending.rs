//! A commit in progress, and the retry loop through which every change to a table is committed.
//!
//! Each attempt *stages* the changes: it applies them to a copy of the table's metadata and writes
//! their manifests. It then asks the catalog to swap that metadata in. The *origin* is the version
//! on which the changes were planned, and the *base* is the version that an attempt builds on.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use growler_format::{ErrorKind, Result, TableMetadata, Update};

use super::operations::VersionLock;
use super::retry::Backoff;
use super::summary::check_callers_key;
use super::{
    Attempt, Change, Claim, ClaimScope, Commit, NewSnapshot, TableOperations, lost_to_compaction,
};
use crate::catalog::{TableCommit, TableVersion};
use crate::io::storage::NewFiles;

/// After losing this many races with other writers, a commit makes a [`Claim`], which asks other
/// Growler writers to wait for it. A commit that only appends never makes a claim.
const LOSSES_BEFORE_CLAIM: u32 = 3;

/// Changes that will be committed together or not at all. Dropping a `PendingCommit` removes the
/// new files that were written for it.
pub(crate) struct PendingCommit {
    pub(crate) changes: Vec<Change>,
    pub(crate) claim: Claim,
    pub(super) attempt: Attempt,
}

impl PendingCommit {
    pub(crate) fn new(table: &TableOperations) -> Self {
        let base = table.version();
        let attempt = Attempt::new(table, base.metadata.clone(), base, 1);
        Self { changes: Vec::new(), claim: Claim::new(table), attempt }
    }

    /// Starts a commit of changes planned on `origin`, a version that may be out of date.
    pub(crate) fn planned_on(table: &TableOperations, origin: Arc<TableMetadata>) -> Self {
        let attempt = Attempt::new(table, origin, table.version(), 1);
        Self { changes: Vec::new(), claim: Claim::new(table), attempt }
    }

    /// The table before any of the changes.
    pub(crate) fn origin(&self) -> &Arc<TableMetadata> {
        &self.attempt.origin
    }

    /// Stages the changes, and returns the table as it would be after them.
    pub(crate) async fn preview(&mut self) -> Result<Arc<TableMetadata>> {
        self.attempt.stage(&mut self.changes).await?;
        Ok(self.attempt.metadata.clone())
    }

    /// The last change, if it makes a snapshot on `branch` and has not been staged yet. More files
    /// can still be added to that snapshot.
    pub(crate) fn open_snapshot(&mut self, branch: &str) -> Option<&mut NewSnapshot> {
        match self.changes[self.attempt.staged..].last_mut() {
            Some(Change::Snapshot(snapshot)) if snapshot.branch == branch => Some(snapshot),
            _ => None,
        }
    }

    /// The new snapshot that will be the head of `branch` after the commit, if there is one.
    pub(crate) async fn final_snapshot(&mut self, branch: &str) -> Option<&mut NewSnapshot> {
        let sets_branch = |update: &Update| matches!(update, Update::SetSnapshotRef { ref_name, .. } if ref_name == branch);
        let position = self.changes.iter().rposition(|change| match change {
            Change::Snapshot(snapshot) => snapshot.branch == branch,
            Change::Metadata(updates) => updates.iter().any(sets_branch),
            Change::Derived(_) => false,
        })?;
        if position < self.attempt.staged {
            self.unstage().await;
        }
        match &mut self.changes[position] {
            Change::Snapshot(snapshot) => Some(snapshot),
            _ => None,
        }
    }

    /// Makes the last attempt's base the new origin, so that the changes can be planned again on
    /// it. Fails if a change conflicts with anything but a compaction.
    pub(crate) async fn rebase(&mut self) -> Result<()> {
        let Attempt { origin, base, .. } = &self.attempt;
        for change in &self.changes {
            match change {
                Change::Snapshot(snapshot) => match snapshot.check_conflicts(&self.attempt).await {
                    Err(error) if !lost_to_compaction(&error) => return Err(error),
                    _ => {}
                },
                Change::Metadata(updates) => {
                    updates.iter().try_for_each(|it| it.check_unchanged(origin, &base.metadata))?
                }
                Change::Derived(_) => {}
            }
        }
        self.restart(base.metadata.clone(), base.clone(), self.attempt.number + 1).await;
        Ok(())
    }

    /// Whether the last attempt's base version has the same schema, spec and format version as the
    /// origin.
    pub(crate) fn has_same_layout(&self) -> bool {
        let then = &self.attempt.origin;
        let now = &self.attempt.base.metadata;
        (then.schema(), then.spec(), then.format_version())
            == (now.schema(), now.spec(), now.format_version())
    }

    /// Adds a caller's keys to the summary of each snapshot.
    pub(crate) async fn add_to_summaries(&mut self, keys: BTreeMap<String, String>) -> Result<()> {
        keys.keys().try_for_each(|key| check_callers_key(key))?;
        if !keys.is_empty() {
            self.unstage().await;
        }
        for change in &mut self.changes {
            if let Change::Snapshot(snapshot) = change {
                snapshot.extra_summary.extend(keys.clone());
            }
        }
        Ok(())
    }

    /// The rows and files that the changes add and remove.
    pub(crate) fn outcome(&self) -> Commit {
        Commit::new(&self.changes, &[], 0)
    }

    /// Stages the changes on the latest version, without committing them.
    pub(crate) async fn prepare(&mut self) -> Result<Commit> {
        let table = self.attempt.table.clone();
        table.check_writable().await?;
        self.check_files_survive().await?;
        table.catch_up().await?;
        self.restart(self.attempt.origin.clone(), table.version(), self.attempt.number).await;
        self.preview().await?;
        Ok(Commit::new(&self.changes, &self.attempt.updates, 0))
    }

    /// The table with the changes that are staged so far.
    pub(crate) fn staged_metadata(&self) -> &Arc<TableMetadata> {
        &self.attempt.metadata
    }

    /// The commit request that a catalog would be sent for the changes that are staged so far.
    pub(crate) fn request(&self) -> TableCommit {
        let Attempt { base, metadata, updates, .. } = &self.attempt;
        TableCommit::new(base.clone(), metadata.clone(), updates.clone())
    }

    /// Stops the new files from being removed, since someone else may commit them later.
    pub(crate) fn keep_files(&self) {
        self.file_owners().for_each(|owner| drop(owner.release()));
    }

    async fn check_files_survive(&self) -> Result<()> {
        for snapshot in self.changes.iter().filter_map(Change::snapshot).collect::<Vec<_>>() {
            snapshot.check_files_survive(&self.attempt.table).await?;
        }
        Ok(())
    }

    /// Restarts the current attempt, so that the changes can be edited.
    async fn unstage(&mut self) {
        let Attempt { origin, base, number, .. } = &self.attempt;
        self.restart(origin.clone(), base.clone(), *number).await;
    }

    async fn restart(&mut self, origin: Arc<TableMetadata>, base: TableVersion, number: u32) {
        self.attempt.new_files.remove().await;
        self.attempt = Attempt::new(&self.attempt.table, origin, base, number);
    }

    /// Commits. The new files are removed if, and only if, the commit is known to have failed.
    pub(crate) async fn commit(mut self) -> Result<Commit> {
        let result = self.try_commit().await;
        self.abort().await;
        result
    }

    /// Removes the new files, unless a commit may have landed with them.
    pub(crate) async fn abort(self) {
        self.claim.withdraw().await;
        for files in self.file_owners() {
            files.remove().await;
        }
    }

    /// Commits. After a failure it keeps the changes and their files, so that the caller can retry.
    #[tracing::instrument(name = "commit", skip_all, fields(table = self.attempt.origin.location()))]
    pub(crate) async fn try_commit(&mut self) -> Result<Commit> {
        let table = self.attempt.table.clone();
        table.check_writable().await?;
        let snapshots = || self.changes.iter().filter_map(Change::snapshot);
        let is_append = snapshots().next().is_some() && snapshots().all(NewSnapshot::is_append);
        let removes_files = snapshots().any(|snapshot| snapshot.conflict_rules.is_some());
        self.claim.give_way(removes_files).await;
        self.check_files_survive().await?;

        let lock = table.lock_version().await;
        let mut backoff = Backoff::new(&self.attempt.origin, table.runtime())?;
        let earlier_attempts = self.attempt.number - 1;
        let mut started_ms = table.runtime().now_ms();
        let mut current = table.version();
        loop {
            let number = earlier_attempts + backoff.attempt();
            if !Arc::ptr_eq(&current.metadata, &self.attempt.base.metadata)
                || number != self.attempt.number
            {
                self.restart(self.attempt.origin.clone(), current, number).await;
            }
            // A conflict while staging means that the changes clash with another commit, so it ends
            // the loop. A conflict in the swap below means only that another writer came first, so
            // it is retried.
            if let Err(error) = self.preview().await {
                // `NotFound` may mean that the base is out of date, and that snapshot expiry has
                // deleted its manifests. So reload the table, and retry if it has a newer version.
                // Any other error is final.
                if error.kind() != ErrorKind::NotFound {
                    return Err(error);
                }
                current = lock.reload().await?;
                if current.file == self.attempt.base.file {
                    return Err(error);
                }
                continue;
            }
            match self.swap(&lock).await {
                Err(lost_race) if lost_race.kind() == ErrorKind::Conflict => {
                    tracing::info!(attempt = number, "{lost_race}");
                    // A claim asks other writers to wait. An append makes no claim, because it
                    // retries quickly enough to win without one.
                    let claims = !is_append && backoff.attempt() >= LOSSES_BEFORE_CLAIM;
                    if claims {
                        self.claim.make(ClaimScope::Everyone, started_ms).await;
                    }
                    backoff.wait(table.runtime(), lost_race, claims).await?
                }
                Err(error) => return Err(error),
                Ok(()) => {
                    drop(lock);
                    self.update_index().await;
                    return Ok(Commit::new(&self.changes, &self.attempt.updates, number));
                }
            }
            started_ms = table.runtime().now_ms();
            current = lock.reload().await?;
        }
    }

    async fn update_index(&self) {
        let Attempt { table, index_effort: Some(effort), .. } = &self.attempt else { return };
        // Withdraw any claim first, so that other writers do not wait for the index update.
        self.claim.withdraw().await;
        table.index(table.metadata()).update_after_commit(*effort).boxed().await;
    }

    async fn swap(&self, lock: &VersionLock<'_>) -> Result<()> {
        if self.attempt.updates.is_empty() && self.attempt.base.file.is_some() {
            return Ok(());
        }
        // Once sent, the commit may succeed even if this future is dropped. So stop tracking the
        // new files now, or a drop would delete them. Track them again only if the commit has
        // definitely failed.
        let released: Vec<_> = self.file_owners().map(|owner| (owner, owner.release())).collect();
        let result = lock.commit(&self.request()).await;
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            released.into_iter().for_each(|(owner, files)| owner.add(files));
        }
        result.map(|version| tracing::info!(file = version.file, "committed"))
    }

    fn file_owners(&self) -> impl Iterator<Item = &NewFiles> + Send {
        let of_changes = self.changes.iter().filter_map(Change::snapshot).map(|it| &it.new_files);
        of_changes.chain([&self.attempt.new_files]).collect::<Vec<_>>().into_iter()
    }
}
