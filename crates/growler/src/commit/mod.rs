//! The one loop through which every change reaches a table.

mod arrange;
mod checkpoint;
mod claim;
mod conflict;
mod handed;
pub(crate) mod lineage;
mod manifests;
mod operations;
mod outcome;
mod regroup;
mod retry;
mod snapshot;
mod summary;

use std::sync::Arc;

use growler_format::{ErrorKind, Result, TableMetadata, Update};

pub(crate) use arrange::fewest_manifests;
pub(crate) use checkpoint::{Checkpoint, CheckpointChanges, ProvenAncestors};
pub(crate) use claim::{Claim, Holds};
pub use conflict::lost_to_compaction;
#[cfg(test)]
pub(crate) use conflict::{Check, DISABLED_CHECK};
pub(crate) use conflict::{Guard, Scope};
pub(crate) use manifests::live_manifests;
pub(crate) use operations::TableOperations;
use operations::Turn;
pub use outcome::Commit;
use retry::Backoff;
pub(crate) use snapshot::{FileChanges, NewSnapshot};

use crate::catalog::Version;
use crate::io::storage::NewFiles;

/// After this many lost races, a commit that is more than an append claims the next turn.
const LOSSES_BEFORE_CLAIM: u32 = 3;

/// One step of a commit. It can be staged again on a later version of the table.
pub(crate) enum Change {
    /// Adds and removes files.
    Snapshot(Box<NewSnapshot>),
    /// Changes metadata alone.
    Metadata(Vec<Update>),
    /// Changes metadata alone, as worked out anew from each version.
    Derived(Box<Derivation>),
}

impl Change {
    fn snapshot(&self) -> Option<&NewSnapshot> {
        match self {
            Self::Snapshot(snapshot) => Some(snapshot),
            _ => None,
        }
    }
}

type Derivation = dyn Fn(&TableMetadata) -> Result<Vec<Update>> + Send + Sync;

/// One attempt at a commit: the table as it would be, and the files that only this attempt needs.
pub(crate) struct Draft {
    table: TableOperations,
    /// The table when the changes were worked out.
    origin: Arc<TableMetadata>,
    /// The version that this attempt builds on.
    base: Version,
    metadata: Arc<TableMetadata>,
    updates: Vec<Update>,
    new_files: NewFiles,
    attempt: u32,
    /// How many of the changes it has.
    staged: usize,
}

impl Draft {
    fn new(
        table: &TableOperations,
        origin: Arc<TableMetadata>,
        base: Version,
        attempt: u32,
    ) -> Self {
        let (metadata, new_files) = (base.metadata.clone(), NewFiles::new(table.storage()));
        Self {
            table: table.clone(),
            origin,
            base,
            metadata,
            updates: Vec::new(),
            new_files,
            attempt,
            staged: 0,
        }
    }

    fn apply(&mut self, update: Update) -> Result<()> {
        self.apply_at(update, self.table.runtime().now_ms())
    }

    /// Applies `update`, along with those that keep Growler's own records true.
    fn apply_at(&mut self, update: Update, now_ms: i64) -> Result<()> {
        let proven = self.table.proven_ancestors();
        if let Update::RemoveSnapshots { snapshot_ids } = &update {
            let mut records = checkpoint::before_expiry(&self.metadata, &proven)?;
            records.extend(lineage::before_expiry(&self.metadata, snapshot_ids)?);
            records.into_iter().try_for_each(|record| self.apply(record))?;
        }
        let metadata = Arc::make_mut(&mut self.metadata);
        metadata.apply(&update, now_ms)?;
        let records = match &update {
            Update::SetSnapshotRef { ref_name, .. } | Update::RemoveSnapshotRef { ref_name } => {
                metadata.drop_intermediate_history(&self.base.metadata);
                checkpoint::after_ref_change(metadata, ref_name, &proven)?
            }
            _ => Vec::new(),
        };
        self.updates.push(update);
        records.into_iter().try_for_each(|record| self.apply(record))
    }

    async fn stage(&mut self, changes: &mut [Change]) -> Result<()> {
        for change in &mut changes[self.staged..] {
            match change {
                Change::Snapshot(snapshot) => snapshot.stage(self).await?,
                Change::Metadata(updates) => updates.iter().try_for_each(|update| {
                    update.check_unchanged(&self.origin, &self.base.metadata)?;
                    self.apply(update.clone())
                })?,
                Change::Derived(derive) => {
                    derive(&self.metadata)?.into_iter().try_for_each(|it| self.apply(it))?
                }
            }
            self.staged += 1;
        }
        Ok(())
    }
}

/// Changes that will land together or not at all. Dropping it removes their files.
pub(crate) struct Pending {
    pub(crate) changes: Vec<Change>,
    pub(crate) claim: Claim,
    draft: Draft,
}

impl Pending {
    pub(crate) fn new(table: &TableOperations) -> Self {
        let base = table.version();
        let draft = Draft::new(table, base.metadata.clone(), base, 1);
        Self { changes: Vec::new(), claim: Claim::new(table), draft }
    }

    /// For changes that were worked out on `origin`, which the handle may since have moved past.
    pub(crate) fn planned_on(table: &TableOperations, origin: Arc<TableMetadata>) -> Self {
        let draft = Draft::new(table, origin, table.version(), 1);
        Self { changes: Vec::new(), claim: Claim::new(table), draft }
    }

    /// The table before any of the changes.
    pub(crate) fn origin(&self) -> &Arc<TableMetadata> {
        &self.draft.origin
    }

    /// The table as it would be after them.
    pub(crate) async fn preview(&mut self) -> Result<Arc<TableMetadata>> {
        self.draft.stage(&mut self.changes).await?;
        Ok(self.draft.metadata.clone())
    }

    /// The last change, if it makes a snapshot on `branch` and can still be added to.
    pub(crate) fn open_snapshot(&mut self, branch: &str) -> Option<&mut NewSnapshot> {
        match self.changes[self.draft.staged..].last_mut() {
            Some(Change::Snapshot(snapshot)) if snapshot.branch == branch => Some(snapshot),
            _ => None,
        }
    }

    /// The change that makes the snapshot at which `branch` ends up, if there is one.
    pub(crate) async fn final_snapshot(&mut self, branch: &str) -> Option<&mut NewSnapshot> {
        let moves_branch = |change: &Change| {
            match change {
            Change::Snapshot(snapshot) => snapshot.branch == branch,
            Change::Metadata(updates) => updates.iter().any(
                |update| matches!(update, Update::SetSnapshotRef { ref_name, .. } if ref_name == branch),
            ),
            Change::Derived(_) => false,
        }
        };
        let position = self.changes.iter().rposition(moves_branch)?;
        if position < self.draft.staged {
            self.restart(self.draft.origin.clone(), self.draft.base.clone(), self.draft.attempt)
                .await;
        }
        match &mut self.changes[position] {
            Change::Snapshot(snapshot) => Some(snapshot),
            _ => None,
        }
    }

    /// Makes the version of the last attempt the origin, so that the changes can be worked out again
    /// on it. Fails if any of them conflicts with more than a compaction.
    pub(crate) async fn rebase(&mut self) -> Result<()> {
        let Draft { origin, base, .. } = &self.draft;
        for change in &self.changes {
            match change {
                Change::Snapshot(snapshot) => match snapshot.check_rivals(&self.draft).await {
                    Err(error) if !lost_to_compaction(&error) => return Err(error),
                    _ => {}
                },
                Change::Metadata(updates) => {
                    updates.iter().try_for_each(|it| it.check_unchanged(origin, &base.metadata))?
                }
                Change::Derived(_) => {}
            }
        }
        self.restart(base.metadata.clone(), base.clone(), self.draft.attempt + 1).await;
        Ok(())
    }

    /// Whether the last attempt found the schema, spec and format version of the origin.
    pub(crate) fn has_same_layout(&self) -> bool {
        let (then, now) = (&self.draft.origin, &self.draft.base.metadata);
        (then.schema(), then.spec(), then.format_version())
            == (now.schema(), now.spec(), now.format_version())
    }

    async fn restart(&mut self, origin: Arc<TableMetadata>, base: Version, attempt: u32) {
        self.draft.new_files.remove().await;
        self.draft = Draft::new(&self.draft.table, origin, base, attempt);
    }

    /// The files are removed if, and only if, the commit is known to have failed.
    pub(crate) async fn commit(mut self) -> Result<Commit> {
        let result = self.try_commit().await;
        self.abort().await;
        result
    }

    /// Removes the files that no commit may have taken.
    pub(crate) async fn abort(self) {
        self.claim.withdraw().await;
        for files in self.file_owners() {
            files.remove().await;
        }
    }

    /// Like [`Pending::commit`], but leaves the changes and their files after a failure.
    #[tracing::instrument(name = "commit", skip_all, fields(table = self.draft.origin.location()))]
    pub(crate) async fn try_commit(&mut self) -> Result<Commit> {
        let table = self.draft.table.clone();
        table.check_writable().await?;
        let snapshots = || self.changes.iter().filter_map(Change::snapshot);
        let is_append = snapshots().next().is_some() && snapshots().all(NewSnapshot::is_append);
        let removes_files = snapshots().any(|snapshot| snapshot.guard.is_some());
        self.claim.give_way(removes_files).await;
        for snapshot in snapshots().collect::<Vec<_>>() {
            snapshot.check_files_survive(&table).await?;
        }

        let turn = table.take_turn().await;
        let mut backoff = Backoff::new(&self.draft.origin)?;
        let earlier_attempts = self.draft.attempt - 1;
        let mut started_ms = table.runtime().now_ms();
        let mut current = table.version();
        loop {
            let attempt = earlier_attempts + backoff.attempt();
            if !Arc::ptr_eq(&current.metadata, &self.draft.base.metadata)
                || attempt != self.draft.attempt
            {
                self.restart(self.draft.origin.clone(), current, attempt).await;
            }
            // A conflict found here is final. One found by the swap is only a lost race.
            if let Err(error) = self.preview().await {
                // The version may be so old that an expiry has deleted its manifests.
                if error.kind() != ErrorKind::NotFound {
                    return Err(error);
                }
                current = turn.reload().await?;
                if current.file == self.draft.base.file {
                    return Err(error);
                }
                continue;
            }
            match self.swap(&turn).await {
                Err(lost_race) if lost_race.kind() == ErrorKind::Conflict => {
                    tracing::info!(attempt, "{lost_race}");
                    // Appends are quickest, so they win their share of races without a claim.
                    let claims = !is_append && backoff.attempt() >= LOSSES_BEFORE_CLAIM;
                    if claims {
                        self.claim.make(Holds::Everyone, started_ms).await;
                    }
                    backoff.wait(table.runtime(), lost_race, claims).await?
                }
                result => {
                    return result
                        .map(|()| Commit::new(&self.changes, &self.draft.updates, attempt));
                }
            }
            started_ms = table.runtime().now_ms();
            current = turn.reload().await?;
        }
    }

    async fn swap(&self, turn: &Turn<'_>) -> Result<()> {
        let Draft { base, metadata, updates, .. } = &self.draft;
        if updates.is_empty() && base.file.is_some() {
            return Ok(());
        }
        // From here the commit may land even if this future is dropped, so nothing may remove its
        // files.
        let released: Vec<_> = self.file_owners().map(|owner| (owner, owner.release())).collect();
        let result = turn.swap(base, TableMetadata::clone(metadata), updates).await;
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            released.into_iter().for_each(|(owner, files)| owner.add(files));
        }
        result.map(|version| tracing::info!(file = version.file, "committed"))
    }

    fn file_owners(&self) -> impl Iterator<Item = &NewFiles> + Send {
        let of_changes = self.changes.iter().filter_map(Change::snapshot).map(|it| &it.new_files);
        of_changes.chain([&self.draft.new_files]).collect::<Vec<_>>().into_iter()
    }
}

/// Refuses a table's properties if those that Growler acts on cannot be read.
pub(crate) fn check_properties(metadata: &TableMetadata) -> Result<()> {
    Backoff::new(metadata)?;
    arrange::Policy::new(metadata)?;
    metadata.name_mapping()?;
    metadata.property::<growler_format::manifest::Codec>("write.manifest.compression-codec")?;
    metadata.property::<u64>("read.split.target-size")?;
    metadata.property::<bool>("write.metadata.delete-after-commit.enabled")?;
    metadata.property::<usize>("write.metadata.previous-versions-max").map(drop)
}
