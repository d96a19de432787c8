//! Removing old snapshots, and the files that only they need.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{Error, Result, TableMetadata, Update};
use serde::Serialize;

use super::progress::Reporter;
use super::retention::{Cutoff, Expirable, Retention};
use super::sweep::{Candidates, FileKind, Reachable, Sweep, Unreadable, check_gc, check_only_name};
use super::{Deletions, MaintenanceProgress, index, on_latest};
use crate::commit::{Change, PendingCommit, TableOperations};
use crate::index::Occasion;
use crate::write::WriteOptions;

/// An expiry of snapshots, from [`Table::expire`](crate::Table::expire). Await it to run it.
/// A branch's own retention rules override the options given here.
#[derive(Debug)]
#[must_use = "nothing expires until this is awaited"]
pub struct Expire {
    table: TableOperations,
    cutoff: Option<Cutoff>,
    keep: Option<usize>,
    memory: usize,
    reporter: Reporter,
}

/// What an expiry did, or, after a dry run, would do.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Expired {
    /// How many snapshots the table had.
    pub snapshots_before: u64,
    /// How many snapshots the table has now, counting any that other writers have added.
    pub snapshots_after: u64,
    /// The ids of the snapshots that expired, oldest first.
    pub snapshot_ids: Vec<i64>,
    /// The branches and tags that expired.
    pub refs: Vec<String>,
    /// The files that were deleted with the snapshots.
    pub deleted: Deletions,
    /// Notes that explain why some of the expired snapshots' files were not deleted.
    pub notes: Vec<String>,
}

impl Expire {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            cutoff: None,
            keep: None,
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Expires snapshots that are at least this old. The default is the table's
    /// `history.expire.max-snapshot-age-ms`, or 5 days.
    pub fn older_than(self, age: Duration) -> Self {
        Self { cutoff: Some(Cutoff::Age(age)), ..self }
    }

    /// Expires snapshots that were made before this time, in milliseconds since 1970. See also
    /// [`Expire::older_than`].
    pub fn before(self, timestamp_ms: i64) -> Self {
        Self { cutoff: Some(Cutoff::Before(timestamp_ms)), ..self }
    }

    /// Keeps at least this many of each branch's latest snapshots, whatever their age. The default
    /// is the table's `history.expire.min-snapshots-to-keep`, or 1.
    pub fn keep(self, snapshots: usize) -> Self {
        Self { keep: Some(snapshots), ..self }
    }

    /// Sets the memory budget, in bytes, for holding file locations, as in
    /// [`WriteOptions::memory`]. If the locations do not fit, the run makes several passes over the
    /// manifests.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    pub(super) fn reporting_to(self, reporter: &Reporter) -> Self {
        Self { reporter: reporter.clone(), ..self }
    }

    /// Says what would expire and be deleted, and changes nothing.
    pub async fn dry_run(self) -> Result<Expired> {
        self.run(true).await
    }

    pub(super) async fn run(self, is_dry_run: bool) -> Result<Expired> {
        if self.keep == Some(0) {
            return Err(Error::invalid("at least 1 snapshot must be kept"));
        }
        let mut run = on_latest(&self.table, || Expiry::plan(&self, is_dry_run)).await?;
        let before = run.before.clone();
        let after = match is_dry_run {
            true => run.preview()?,
            false => run.commit().await?,
        };
        let ids = before.snapshots().iter().map(|snapshot| snapshot.snapshot_id);
        let snapshot_ids: Vec<i64> = ids
            .filter(|id| run.planned.snapshots.contains(id) && after.snapshot(*id).is_err())
            .collect();
        let refs =
            run.planned.refs.extract_if(.., |name| !after.refs().contains_key(name)).collect();
        // The commit has landed, and failing to delete files only leaves orphan files. So such a
        // failure is reported as a note, not as an error.
        if !snapshot_ids.is_empty()
            && let Err(error) = run.delete(&after).await
        {
            run.sweep.warn(format!("left the expired snapshots' files for `clean`: {error}"));
        }
        if !is_dry_run {
            index::tidy(&self.table, Occasion::Maintenance, self.memory, &self.reporter).await;
        }
        let (deleted, notes) = run.sweep.finish();
        let [snapshots_before, snapshots_after] =
            [before, after].map(|metadata| metadata.snapshots().len() as u64);
        Ok(Expired { snapshots_before, snapshots_after, snapshot_ids, refs, deleted, notes })
    }
}

impl IntoFuture for Expire {
    type Output = Result<Expired>;
    type IntoFuture = BoxFuture<'static, Result<Expired>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}

struct Expiry {
    sweep: Sweep,
    retention: Retention,
    before: Arc<TableMetadata>,
    /// The refs and snapshots that were planned to expire.
    planned: Expirable,
    kept: Reachable,
    expired: Reachable,
    candidates: Candidates,
}

impl Expiry {
    /// Decides what expires, and reads the kept snapshots' manifests before anything is committed.
    /// A damaged manifest thus stops the run while the old snapshots still exist. That matters
    /// because rolling back to an old snapshot may be the only way to repair the table.
    async fn plan(expire: &Expire, is_dry_run: bool) -> Result<Self> {
        let table = &expire.table;
        let sweep = Sweep::new(table, &expire.reporter, is_dry_run).await?;
        let before = table.metadata();
        let retention =
            Retention::new(&before, table.runtime().now_ms(), expire.cutoff, expire.keep)?;
        let mut run = Self {
            sweep,
            retention,
            planned: retention.expirable(&before)?,
            before,
            kept: Reachable::default(),
            expired: Reachable::default(),
            candidates: Candidates::new(expire.memory),
        };
        if !run.planned.snapshots.is_empty() {
            let Self { sweep, before, planned, .. } = &mut run;
            let expires = |id| planned.snapshots.contains(&id);
            let kept = sweep.reachable(before, |id| !expires(id), Unreadable::Stops).await?;
            run.expired = sweep.reachable(before, expires, Unreadable::IsSkipped).await?;
            run.expired.subtract(&kept);
            run.kept = kept;
            run.find_candidates(&run.before.clone()).await?;
        }
        Ok(run)
    }

    async fn find_candidates(&mut self, metadata: &Arc<TableMetadata>) -> Result<()> {
        let Self { sweep, candidates, expired, kept, .. } = self;
        let add = |_: &_, location, kind, size| {
            candidates.insert(location, kind, size);
            Ok(())
        };
        sweep.for_each_file(metadata, expired, Unreadable::IsSkipped, add).await?;
        sweep.keep_files(metadata, kept, candidates).await
    }

    /// Returns the function that computes the commit's updates from the table's latest metadata.
    /// The updates do not expire a snapshot that another writer has tagged or rolled back to since
    /// this run was planned.
    fn updates(&self) -> impl Fn(&TableMetadata) -> Result<Vec<Update>> + use<> {
        let retention = self.retention;
        let planned = self.planned.clone();
        move |metadata| {
            check_gc(metadata)?;
            let expirable = retention.expirable(metadata)?;
            let (gone, unplanned): (Vec<_>, Vec<_>) =
                expirable.refs.into_iter().partition(|name| planned.refs.contains(name));
            let is_held =
                |id: &i64| unplanned.iter().any(|name| metadata.refs()[name].snapshot_id == *id);
            let expiring = expirable.snapshots.intersection(&planned.snapshots).copied();
            let snapshot_ids: Vec<i64> = expiring.filter(|id| !is_held(id)).collect();
            let refs = gone.into_iter().map(|ref_name| Update::RemoveSnapshotRef { ref_name });
            let any = !snapshot_ids.is_empty();
            Ok(refs.chain(any.then_some(Update::RemoveSnapshots { snapshot_ids })).collect())
        }
    }

    fn preview(&self) -> Result<Arc<TableMetadata>> {
        let mut after = TableMetadata::clone(&self.before);
        self.updates()(&self.before)?.iter().try_for_each(|update| after.apply(update, 0))?;
        Ok(Arc::new(after))
    }

    /// Commits the expiry. Returns the table's new metadata, which may include other writers'
    /// changes.
    async fn commit(&self) -> Result<Arc<TableMetadata>> {
        let table = &self.sweep.table;
        if !self.planned.refs.is_empty() || !self.planned.snapshots.is_empty() {
            let mut pending = PendingCommit::new(table);
            pending.changes.push(Change::Derived(Box::new(self.updates())));
            self.sweep.reporter.committing();
            pending.commit().await?;
        }
        Ok(table.metadata())
    }

    /// Deletes the files that only the expired snapshots need.
    async fn delete(&mut self, after: &Arc<TableMetadata>) -> Result<()> {
        // Check `gc.enabled` again. A REST catalog applies the commit to its own latest version, in
        // which another writer may have turned the property off since `updates` checked it.
        check_gc(after)?;
        self.sweep.table.catch_up().await?;
        check_gc(&self.sweep.table.metadata())?;
        check_only_name(&self.sweep.table).await?;
        let versions = self.sweep.list_versions().await?;
        self.sweep.find_strays(versions, &self.before).await?;
        // Keep the files of two more kinds of snapshot, which `plan` did not count as kept:
        // snapshots added since then, and snapshots that were planned to expire but survived the
        // commit.
        let is_unread =
            |id| self.planned.snapshots.contains(&id) || self.before.snapshot(id).is_err();
        let mut late = self.sweep.reachable(after, is_unread, Unreadable::Stops).await?;
        late.subtract(&self.kept);
        self.sweep.keep_files(after, &late, &mut self.candidates).await?;
        self.expired.subtract(&late);
        self.kept.extend(late);

        self.sweep.delete(&mut self.candidates).await?;
        while let Some(rest) = self.candidates.rest() {
            self.candidates = rest;
            self.find_candidates(after).await?;
            self.sweep.delete(&mut self.candidates).await?;
        }
        let mut manifests = Candidates::new(usize::MAX);
        for (location, size) in self.expired.files() {
            manifests.insert(location.clone(), FileKind::Metadata, size);
        }
        self.sweep.delete(&mut manifests).await
    }
}
