//! One run of a compaction.
//!
//! A job is a set of files that are rewritten together, and a group is the jobs of one commit. Each
//! group is planned on the table's latest version, so that few other commits can conflict with it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::future::{Either, pending, select};
use growler_format::manifest::DataFile;
use growler_format::properties::{ADOPTED_FOLDER, DATA_PATH};
use growler_format::{Error, ErrorKind, Partition, Result, Snapshot, TableMetadata};
use growler_plan::FileTask;

use super::economy::has_many_manifests;
use super::rewrite::Rewriter;
use super::select::{Criteria, InputFile, Job, MOST_FILES, Order, bytes, rows};
use super::snapshot_files::{SnapshotFiles, planner};
use super::{Compact, Compacted, FileTotals};
use crate::commit::{
    Change, Claim, ClaimScope, ConflictRules, NewSnapshot, PendingCommit, TableOperations,
    fewest_manifests,
};
use crate::curves::change_clustering;
use crate::index::Occasion;
use crate::io::storage::path_within;
use crate::maintain::{MaintenanceProgress, index, on_latest};

/// After this many conflicts in a row with other writers, the run gives up on a job.
const MOST_CONFLICTS: u32 = 3;

pub(super) struct Compaction<'a> {
    request: &'a Compact,
    table: &'a TableOperations,
    /// The table's metadata when the run began, with any change of clustering that was requested.
    first: Arc<TableMetadata>,
    /// The paths of the files that may still be rewritten. The value is true if this run wrote the
    /// file. Files that other writers add after the first plan are left out, or else a busy writer
    /// could keep the run going for ever.
    eligible: Option<HashMap<String, bool>>,
    /// The partitions that were still being written when an unattended run began.
    busy: BTreeSet<Option<Partition>>,
    rows_done: u64,
    /// After a conflict, asks the writers that remove files or rows to wait until this run's next
    /// commit.
    claim: Claim,
    outcome: Compacted,
}

impl<'a> Compaction<'a> {
    pub(super) async fn start(request: &'a Compact) -> Result<Self> {
        let table = &request.table;
        request.check()?;
        table.check_writable().await?;
        let before = on_latest(table, || FileTotals::of(request)).await?;
        let mut pending = PendingCommit::new(table);
        let metadata = pending.origin().clone();
        // Build a planner only to check the filter, so that a bad filter fails the run before the
        // new cluster keys are committed.
        planner(table, &metadata, request.filter.as_ref()).await?;
        if request.cluster_by.is_some() || request.curve.is_some() {
            let updates =
                change_clustering(&metadata, request.cluster_by.as_deref(), request.curve)?;
            pending.changes.push(Change::Metadata(updates));
        }
        let first = pending.preview().await?;
        if !request.options.discard && !Arc::ptr_eq(&first, &metadata) {
            request.progress.committing();
            pending.commit().await?;
        }
        let outcome = Compacted { before, ..Compacted::default() };
        let claim = Claim::new(table);
        Ok(Self {
            request,
            table,
            first,
            eligible: None,
            busy: BTreeSet::new(),
            rows_done: 0,
            claim,
            outcome,
        })
    }

    pub(super) async fn execute(mut self) -> Result<Compacted> {
        let given_up = self.rewrite_files().await?;
        self.claim.withdraw().await;
        if self.time_left() != Some(Duration::ZERO) {
            self.rewrite_manifests().await?;
        }
        self.outcome.after = on_latest(self.table, || FileTotals::of(self.request)).await?;
        index::tidy(
            self.table,
            Occasion::Maintenance,
            self.request.options.memory,
            &self.request.progress,
        )
        .await;
        given_up.map_or(Ok(self.outcome), Err)
    }

    pub(super) async fn estimate(mut self) -> Result<Compacted> {
        let mut after = self.outcome.before;
        let found = SnapshotFiles::read(self.request, self.first.clone()).await?;
        if let Some(SnapshotFiles { metadata, files, deletes, .. }) = found {
            let (criteria, jobs) = self.plan(metadata, files)?;
            let outcome = &mut self.outcome;
            let files = || jobs.iter().flat_map(|job| &job.files);
            let dropped = deletes.unneeded_without(files().map(|file| &file.task));
            outcome.rewritten_files = files().count() as u64;
            outcome.rewritten_bytes = bytes(files());
            outcome.added_files =
                jobs.iter().map(|job| criteria.files_for(bytes(&job.files))).sum();
            outcome.added_bytes = outcome.rewritten_bytes;
            outcome.removed_delete_files = dropped.len() as u64;
            after.data_files =
                (after.data_files + outcome.added_files).saturating_sub(outcome.rewritten_files);
            after.delete_files = after.delete_files.saturating_sub(outcome.removed_delete_files);
            after.bytes = after.bytes.map(|bytes| bytes.saturating_sub(total_size(&dropped)));
        }
        let (old, new) = self.regroup(&mut PendingCommit::new(self.table)).await?;
        after.manifests = (after.manifests + new).saturating_sub(old);
        // `regroup` worked on the current manifests, so its counts are exact only if the run adds
        // and removes no files. Otherwise, estimate the number of manifests from the number of
        // files.
        match self.outcome.rewritten_files + self.outcome.removed_delete_files {
            0 => self.outcome.rewritten_manifests = old,
            _ => {
                let fewest =
                    fewest_manifests(after.data_files) + fewest_manifests(after.delete_files);
                after.manifests = after.manifests.min(fewest);
            }
        }
        Ok(Compacted { after, ..self.outcome })
    }

    /// Rewrites and commits one group after another. If repeated conflicts made it give up on some
    /// files, returns the last of those conflicts.
    async fn rewrite_files(&mut self) -> Result<Option<Error>> {
        let mut most_jobs = usize::MAX;
        let mut losses = 0;
        let mut given_up = None;
        let request = self.request;
        let table = self.table;
        let mut started_ms = table.runtime().now_ms();
        while let Some(found) =
            on_latest(table, || SnapshotFiles::read(request, table.metadata())).await?
        {
            let SnapshotFiles { metadata, head, files, deletes } = found;
            let (criteria, mut jobs) = self.plan(metadata, files)?;
            let rows_left = rows(jobs.iter().flat_map(|job| &job.files));
            let files_left = jobs.iter().map(|job| job.files.len() as u64).sum::<u64>();
            jobs.truncate(group_length(&jobs, criteria.group_bytes).min(most_jobs));
            let dropped =
                deletes.unneeded_without(jobs.iter().flat_map(|job| &job.files).map(|it| &it.task));
            if jobs.is_empty() && dropped.is_empty() {
                break;
            }
            let result = self.replace(&criteria, &head, &jobs, dropped, rows_left).await;
            if let Ok(false) = result {
                self.outcome.remaining_files += files_left;
                break;
            }
            let result = result.map(drop);
            let conflict = self.as_conflict(result, &head).await?;
            if conflict.is_some() {
                self.claim.make(ClaimScope::Removals, started_ms).await;
            }
            started_ms = table.runtime().now_ms();
            match conflict {
                None if jobs.is_empty() => break,
                None => {
                    most_jobs = most_jobs.saturating_mul(2);
                    losses = 0;
                }
                // Retry with half as many jobs, so that conflicts in one busy partition do not hold
                // up the other partitions.
                Some(_) if jobs.len() > 1 => most_jobs = jobs.len() / 2,
                Some(_) if losses + 1 < MOST_CONFLICTS => losses += 1,
                Some(error) => {
                    let message = format!(
                        "{error}; gave up on some files after {MOST_CONFLICTS} tries, and \
                         compacted the rest"
                    );
                    losses = 0;
                    given_up = Some(Error::new(ErrorKind::Conflict, message));
                    let Some(job) = jobs.first() else { break };
                    self.exclude(&job.files);
                }
            }
        }
        Ok(given_up)
    }

    /// Checks whether `result` is a conflict with another writer. If so, this reloads the table and
    /// returns `Ok(Some(error))`. A success gives `Ok(None)`, and any other error gives `Err`.
    ///
    /// A missing file counts as a conflict if the `planned` snapshot has since expired.
    async fn as_conflict(
        &mut self,
        result: Result<()>,
        planned: &Snapshot,
    ) -> Result<Option<Error>> {
        let Err(error) = result else { return Ok(None) };
        if !matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) {
            return Err(error);
        }
        self.table.refresh().await?;
        let metadata = self.table.metadata();
        if error.kind() == ErrorKind::NotFound && metadata.snapshot(planned.snapshot_id).is_ok() {
            return Err(error);
        }
        self.outcome.conflicts += 1;
        Ok(Some(error))
    }

    /// Selects the jobs for `tasks`, up to the limit set by `Compact::max_bytes`.
    fn plan(
        &mut self,
        metadata: Arc<TableMetadata>,
        tasks: Vec<FileTask>,
    ) -> Result<(Criteria, Vec<Job>)> {
        let criteria =
            Criteria::new(self.request, metadata, self.first.next_sequence_number() - 1)?;
        let paths = || tasks.iter().map(|task| &task.file().path);
        let mut adopted = None;
        if let (Some(economy), None) = (&self.request.economy, &self.eligible) {
            self.busy = economy.busy_partitions(&criteria.metadata, &tasks);
            // An unattended run leaves adopted files alone. Once such a file is rewritten,
            // `adopt` can no longer follow changes to it.
            adopted = criteria.metadata.get(ADOPTED_FOLDER)?;
        }
        let data_folder = criteria.metadata.get(DATA_PATH)?;
        let own = paths().filter(|path| {
            // An adopted Hive table can have partitions outside the adopted folder. So also leave
            // alone any file outside the table's own folders.
            let is_in = |folder: &str| path_within(path, folder).is_some();
            let is_in_table =
                is_in(criteria.metadata.location()) || data_folder.as_deref().is_some_and(is_in);
            adopted.as_ref().is_none_or(|folder| is_in_table && !is_in(folder))
        });
        let eligible =
            self.eligible.get_or_insert_with(|| own.map(|it| (it.clone(), false)).collect());
        // Skip a file that the manifests list twice. The commit would remove both entries, even if
        // only one entry's rows had been rewritten.
        let mut seen = HashSet::default();
        paths().filter(|path| !seen.insert(*path)).for_each(|path| _ = eligible.remove(path));
        let inputs = tasks.into_iter().filter_map(|task| {
            Some(InputFile { is_from_this_run: *eligible.get(&task.file().path)?, task })
        });

        let mut jobs = criteria.jobs(inputs, &self.busy);
        if let Some(limit) = self.request.max_bytes {
            let count = |jobs: &[Job]| jobs.iter().map(|job| job.files.len() as u64).sum::<u64>();
            let all = count(&jobs);
            jobs = criteria.within(jobs, limit.saturating_sub(self.outcome.rewritten_bytes));
            self.outcome.remaining_files = all - count(&jobs);
        }
        Ok((criteria, jobs))
    }

    fn time_left(&self) -> Option<Duration> {
        let left_ms = self
            .request
            .economy
            .as_ref()?
            .deadline_ms?
            .saturating_sub(self.table.runtime().now_ms());
        Some(Duration::from_millis(left_ms.max(0) as u64))
    }

    /// Rewrites `jobs` and drops `deletes`, in one commit. Returns false if the time runs out
    /// first.
    async fn replace(
        &mut self,
        criteria: &Criteria,
        head: &Snapshot,
        jobs: &[Job],
        deletes: Vec<DataFile>,
        rows_left: u64,
    ) -> Result<bool> {
        let request = self.request;
        let files = || jobs.iter().flat_map(|job| &job.files);
        let mut snapshot = NewSnapshot::new(self.table, &request.branch);
        let planner = planner(self.table, &criteria.metadata, None).await?;
        snapshot.conflict_rules = Some(ConflictRules::for_removed_files(planner));
        let done = AtomicU64::new(self.rows_done);
        let total = Some(self.rows_done + rows_left);
        let progress = request.progress.clone();
        let advance = Arc::new(move |rows| {
            let done = done.fetch_add(rows, Ordering::Relaxed) + rows;
            let stage = "rewriting rows";
            progress.report(MaintenanceProgress { stage, done, total, is_committing: false });
        });
        advance(0);
        let rewriter = Rewriter { table: self.table, criteria, options: &request.options, advance };
        let deadline = match self.time_left() {
            Some(Duration::ZERO) => return Ok(false),
            Some(left) => self.table.runtime().sleep(left),
            None => Box::pin(pending()),
        };
        let is_rewritten = match select(Box::pin(rewriter.run(jobs, &mut snapshot)), deadline).await
        {
            Either::Left((outcome, _)) => outcome.map(|()| true),
            Either::Right(_) => Ok(false),
        };
        if !matches!(is_rewritten, Ok(true)) {
            snapshot.new_files.remove().await;
            return is_rewritten;
        }
        let dropped = deletes.len() as u64;
        let added_bytes = total_size(&snapshot.files.added);
        let added: Vec<String> =
            snapshot.files.added.iter().map(|file| file.path.clone()).collect();
        snapshot.files.removed = files().map(|it| it.task.file().clone()).chain(deletes).collect();
        snapshot.files.moved_at_sequence_number = Some(head.sequence_number);
        let mut pending = PendingCommit::planned_on(self.table, criteria.metadata.clone());
        pending.changes.push(Change::Snapshot(Box::new(snapshot)));
        std::mem::swap(&mut pending.claim, &mut self.claim);
        self.commit(pending).await?;

        self.rows_done += rows(files());
        self.outcome.rewritten_files += files().count() as u64;
        self.outcome.rewritten_bytes += bytes(files());
        self.outcome.added_files += added.len() as u64;
        self.outcome.added_bytes += added_bytes;
        self.outcome.removed_delete_files += dropped;
        self.exclude(files());
        self.eligible.get_or_insert_default().extend(added.into_iter().map(|path| (path, true)));
        Ok(true)
    }

    /// Keeps `files` out of this run's later plans.
    fn exclude<'f>(&mut self, files: impl IntoIterator<Item = &'f InputFile>) {
        let eligible = self.eligible.get_or_insert_default();
        files.into_iter().for_each(|file| _ = eligible.remove(&file.task.file().path));
    }

    /// Rewrites manifests to group their entries by partition. This makes up to a few passes, since
    /// a second pass occasionally improves on the first.
    async fn rewrite_manifests(&mut self) -> Result<()> {
        for _ in 0..MOST_CONFLICTS {
            let mut pending = PendingCommit::new(self.table);
            let Some(planned) = self.request.head(pending.origin())?.cloned() else { break };
            let mut is_done = false;
            let pass = async {
                let (old, _) = self.regroup(&mut pending).await?;
                // Stop when nothing is left to regroup. Also stop if another writer committed
                // during this pass, since a busy writer would always leave more to regroup.
                is_done = old == 0 || self.commit(pending).await? != Some(planned.snapshot_id);
                self.outcome.rewritten_manifests += old;
                Ok(())
            };
            let result = pass.await;
            if self.as_conflict(result, &planned).await?.is_none() && is_done {
                break;
            }
        }
        Ok(())
    }

    /// Adds a rewrite of the manifests to `pending`. Returns how many manifests it replaces, and
    /// how many it writes.
    async fn regroup(&self, pending: &mut PendingCommit) -> Result<(u64, u64)> {
        let Compact { branch, filter, options, progress, economy, .. } = self.request;
        if economy.is_some() && !has_many_manifests(&FileTotals::of(self.request).await?) {
            return Ok((0, 0));
        }
        _ = progress.stage("regrouping manifests", None);
        let planner = planner(self.table, pending.origin(), filter.as_ref()).await?;
        let (old, new) = pending.rewrite_manifests(branch, &planner, options).await?;
        Ok((old as u64, new as u64))
    }

    /// Commits `pending`, and returns the id of the new snapshot's parent.
    async fn commit(&mut self, pending: PendingCommit) -> Result<Option<i64>> {
        self.request.progress.committing();
        let commit = pending.commit().await?;
        self.outcome.snapshot_ids.extend(commit.snapshot().map(|it| it.snapshot_id));
        Ok(commit.snapshot().and_then(|it| it.parent_snapshot_id))
    }
}

/// Returns how many of the first `jobs` go in the next commit.
///
/// Jobs that move rows to the current partition spec come first, and never share a commit with
/// other jobs. That lets a later group compact the files that they write.
fn group_length(jobs: &[Job], group_bytes: u64) -> usize {
    let mut size = 0_u64;
    let mut files = 0;
    let fits = |job: &&Job| {
        let has_room = size < group_bytes && files < MOST_FILES;
        size = size.saturating_add(bytes(&job.files));
        files += job.files.len();
        has_room && (job.order == Order::Repartitioned) == (jobs[0].order == Order::Repartitioned)
    };
    jobs.iter().take_while(fits).count()
}

fn total_size(files: &[DataFile]) -> u64 {
    files.iter().map(DataFile::content_bytes).sum()
}
