//! Removing old snapshots, and the files that only they need.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{Error, Result, TableMetadata, Update};
use serde::Serialize;

use super::progress::Reporter;
use super::retention::{Cutoff, Retention};
use super::sweep::{
    Candidates, Kind, Reach, Sweep, Unreadable, check_gc, check_only_name, on_latest,
};
use super::{Deletions, MaintenanceProgress};
use crate::commit::{Change, Pending, TableOperations};
use crate::write::WriteOptions;

/// An expiry about to be run. A branch's own rules come before the ones given here.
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
    /// How many it has now, counting any that other writers have added.
    pub snapshots_after: u64,
    /// The snapshots that expired, oldest first.
    pub snapshot_ids: Vec<i64>,
    /// The branches and tags that expired.
    pub refs: Vec<String>,
    /// The files that went with them.
    pub deleted: Deletions,
    /// Why any other files were left.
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

    /// Lets snapshots of this age go, in place of `history.expire.max-snapshot-age-ms` or 5 days.
    pub fn older_than(self, age: Duration) -> Self {
        Self { cutoff: Some(Cutoff::Age(age)), ..self }
    }

    /// Like [`Expire::older_than`], with a time in milliseconds from 1970.
    pub fn before(self, timestamp_ms: i64) -> Self {
        Self { cutoff: Some(Cutoff::Before(timestamp_ms)), ..self }
    }

    /// Keeps this many snapshots of each branch whatever their age, in place of
    /// `history.expire.min-snapshots-to-keep` or 1.
    pub fn keep(self, snapshots: usize) -> Self {
        Self { keep: Some(snapshots), ..self }
    }

    /// The bytes of memory for the locations of files, as in [`WriteOptions::memory`]. Past that,
    /// the manifests are read more than once.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Says what would expire and be deleted, and changes nothing.
    pub async fn dry_run(self) -> Result<Expired> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Expired> {
        if self.keep == Some(0) {
            return Err(Error::invalid("at least 1 snapshot must be kept"));
        }
        let mut run = on_latest(&self.table, || Run::plan(&self, is_dry_run)).await?;
        let before = run.before.clone();
        let after = match is_dry_run {
            true => run.rehearse()?,
            false => run.commit().await?,
        };
        let ids = before.snapshots().iter().map(|snapshot| snapshot.snapshot_id);
        let snapshot_ids: Vec<i64> =
            ids.filter(|id| run.snapshots.contains(id) && after.snapshot(*id).is_err()).collect();
        let refs = run.refs.extract_if(.., |name| !after.refs().contains_key(name)).collect();
        // The commit has landed, so a failure from here on only leaves orphans.
        if !snapshot_ids.is_empty()
            && let Err(error) = run.delete(&after).await
        {
            run.sweep.warn(format!("left the expired snapshots' files for `clean`: {error}"));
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

struct Run {
    sweep: Sweep,
    retention: Retention,
    before: Arc<TableMetadata>,
    refs: Vec<String>,
    snapshots: BTreeSet<i64>,
    kept: Reach,
    expired: Reach,
    candidates: Candidates,
}

impl Run {
    /// Reads all that the kept snapshots need before any history is given up, since a rollback
    /// may be the only way to mend one that is damaged.
    async fn plan(expire: &Expire, is_dry_run: bool) -> Result<Self> {
        let table = &expire.table;
        let (sweep, before) =
            (Sweep::new(table, &expire.reporter, is_dry_run).await?, table.metadata());
        let retention =
            Retention::new(&before, table.runtime().now_ms(), expire.cutoff, expire.keep)?;
        let lapsed = retention.lapsed(&before)?;
        let mut run = Self {
            sweep,
            retention,
            before,
            refs: lapsed.refs,
            snapshots: lapsed.snapshots,
            kept: Reach::default(),
            expired: Reach::default(),
            candidates: Candidates::new(expire.memory),
        };
        if !run.snapshots.is_empty() {
            let Self { sweep, before, snapshots, .. } = &mut run;
            let expires = |id| snapshots.contains(&id);
            let kept = sweep.reach(before, |id| !expires(id), Unreadable::Stops).await?;
            run.expired = sweep.reach(before, expires, Unreadable::IsSkipped).await?;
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
        let keep = |_: &_, location: String, _, _| {
            candidates.keep(&location);
            Ok(())
        };
        sweep.for_each_file(metadata, kept, Unreadable::Stops, keep).await
    }

    /// The updates for any version of the table. Whatever another writer has tagged or rolled back
    /// to since the plan is kept.
    fn updates(&self) -> impl Fn(&TableMetadata) -> Result<Vec<Update>> + use<> {
        let (retention, refs, planned) =
            (self.retention, self.refs.clone(), self.snapshots.clone());
        move |metadata| {
            check_gc(metadata)?;
            let lapsed = retention.lapsed(metadata)?;
            let (gone, late): (Vec<_>, Vec<_>) =
                lapsed.refs.into_iter().partition(|name| refs.contains(name));
            let is_held = |id: &i64| late.iter().any(|it| metadata.refs()[it].snapshot_id == *id);
            let snapshot_ids: Vec<i64> = lapsed
                .snapshots
                .intersection(&planned)
                .copied()
                .filter(|id| !is_held(id))
                .collect();
            let refs = gone.into_iter().map(|ref_name| Update::RemoveSnapshotRef { ref_name });
            let any = !snapshot_ids.is_empty();
            Ok(refs.chain(any.then_some(Update::RemoveSnapshots { snapshot_ids })).collect())
        }
    }

    fn rehearse(&self) -> Result<Arc<TableMetadata>> {
        let mut after = TableMetadata::clone(&self.before);
        self.updates()(&self.before)?.iter().try_for_each(|update| after.apply(update, 0))?;
        Ok(Arc::new(after))
    }

    /// Returns the table as the catalog has it, which may be with other writers' changes.
    async fn commit(&self) -> Result<Arc<TableMetadata>> {
        let table = &self.sweep.table;
        if !self.refs.is_empty() || !self.snapshots.is_empty() {
            let mut pending = Pending::new(table);
            pending.changes.push(Change::Derived(Box::new(self.updates())));
            self.sweep.reporter.committing();
            pending.commit().await?;
        }
        Ok(table.metadata())
    }

    async fn delete(&mut self, after: &Arc<TableMetadata>) -> Result<()> {
        // A REST catalog applies the commit to whatever version it has by then.
        check_gc(after)?;
        self.sweep.table.catch_up().await?;
        check_gc(&self.sweep.table.metadata())?;
        check_only_name(&self.sweep.table).await?;
        let versions = self.sweep.list_versions().await?;
        self.sweep.find_strays(versions, &self.before).await?;
        let is_unread = |id| self.snapshots.contains(&id) || self.before.snapshot(id).is_err();
        let mut late = self.sweep.reach(after, is_unread, Unreadable::Stops).await?;
        late.subtract(&self.kept);
        let keep = |_: &_, location: String, _, _| {
            self.candidates.keep(&location);
            Ok(())
        };
        self.sweep.for_each_file(after, &late, Unreadable::Stops, keep).await?;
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
            manifests.insert(location.clone(), Kind::Metadata, size);
        }
        self.sweep.delete(&mut manifests).await
    }
}
