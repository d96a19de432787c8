//! One run: planning afresh for each group, so that each is checked against the fewest commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use growler_format::manifest::DataFile;
use growler_format::{Error, ErrorKind, Result, Snapshot, TableMetadata};
use growler_plan::FileTask;

use super::rewrite::{Rewriter, rows};
use super::select::{Candidate, Job, MOST_FILES, Order, Rules, bytes};
use super::survey::{Survey, planner, survey};
use super::{Compact, Compacted, FileTotals};
use crate::commit::{
    Change, Claim, Guard, Holds, NewSnapshot, Pending, TableOperations, fewest_manifests,
};
use crate::curves::change_clustering;
use crate::maintain::MaintenanceProgress;
use crate::maintain::sweep::on_latest;

/// How often in a row one piece of work may lose to other writers before it is given up.
const MOST_CONFLICTS: u32 = 3;

pub(super) struct Run<'a> {
    request: &'a Compact,
    table: &'a TableOperations,
    /// The table when the run began, with its new cluster keys.
    first: Arc<TableMetadata>,
    /// The files that may still be rewritten, and whether this run wrote them. What others add
    /// after the first plan is left alone, or a run beside a busy writer would never end.
    eligible: Option<HashMap<String, bool>>,
    rows_done: u64,
    /// Made after a conflict, and handed to the next commit.
    claim: Claim,
    outcome: Compacted,
}

impl<'a> Run<'a> {
    pub(super) async fn start(request: &'a Compact) -> Result<Self> {
        let table = &request.table;
        request.check()?;
        table.check_writable().await?;
        let before = on_latest(table, || FileTotals::of(request)).await?;
        let mut pending = Pending::new(table);
        let metadata = pending.origin().clone();
        // Mistakes show before anything is committed.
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
        Ok(Self {
            request,
            table,
            first,
            eligible: None,
            rows_done: 0,
            claim: Claim::new(table),
            outcome,
        })
    }

    pub(super) async fn perform(mut self) -> Result<Compacted> {
        let given_up = self.rewrite_files().await?;
        self.claim.withdraw().await;
        self.regroup_manifests().await?;
        self.outcome.after = on_latest(self.table, || FileTotals::of(self.request)).await?;
        given_up.map_or(Ok(self.outcome), Err)
    }

    pub(super) async fn rehearse(mut self) -> Result<Compacted> {
        let mut after = self.outcome.before;
        if let Some(Survey { metadata, files, deletes, .. }) =
            survey(self.request, self.first.clone()).await?
        {
            let (rules, jobs) = self.plan(metadata, files)?;
            let (outcome, files) = (&mut self.outcome, || jobs.iter().flat_map(|job| &job.files));
            let dropped = deletes.unneeded_without(files().map(|file| &file.task));
            (outcome.rewritten_files, outcome.rewritten_bytes) =
                (files().count() as u64, bytes(files()));
            outcome.added_files = jobs.iter().map(|job| rules.files_for(bytes(&job.files))).sum();
            outcome.added_bytes = outcome.rewritten_bytes;
            outcome.removed_delete_files = dropped.len() as u64;
            after.data_files =
                (after.data_files + outcome.added_files).saturating_sub(outcome.rewritten_files);
            after.delete_files = after.delete_files.saturating_sub(outcome.removed_delete_files);
            after.bytes = after.bytes.map(|bytes| bytes.saturating_sub(total_size(&dropped)));
        }
        let (old, new) = self.regroup(&mut Pending::new(self.table)).await?;
        after.manifests = (after.manifests + new).saturating_sub(old);
        // Rewriting files changes manifests too, so what is left to regroup cannot be told.
        match self.outcome.rewritten_files + self.outcome.removed_delete_files {
            0 => self.outcome.rewritten_manifests = old,
            _ => {
                after.manifests = after
                    .manifests
                    .min(fewest_manifests(after.data_files) + fewest_manifests(after.delete_files))
            }
        }
        Ok(Compacted { after, ..self.outcome })
    }

    /// Returns the conflict, if any, over which some files were given up.
    async fn rewrite_files(&mut self) -> Result<Option<Error>> {
        let (mut most_jobs, mut losses, mut given_up) = (usize::MAX, 0, None);
        let (request, table) = (self.request, self.table);
        let mut started_ms = table.runtime().now_ms();
        while let Some(found) = on_latest(table, || survey(request, table.metadata())).await? {
            let Survey { metadata, head, files, deletes } = found;
            let (rules, mut jobs) = self.plan(metadata, files)?;
            let rows_left = rows(jobs.iter().flat_map(|job| &job.files));
            jobs.truncate(group_length(&jobs, rules.group_bytes).min(most_jobs));
            let dropped =
                deletes.unneeded_without(jobs.iter().flat_map(|job| &job.files).map(|it| &it.task));
            if jobs.is_empty() && dropped.is_empty() {
                break;
            }
            let result = self.replace(&rules, &head, &jobs, dropped, rows_left).await;
            let conflict = self.as_conflict(result, &head).await?;
            if conflict.is_some() {
                self.claim.make(Holds::Removals, started_ms).await;
            }
            started_ms = table.runtime().now_ms();
            match conflict {
                None if jobs.is_empty() => break,
                None => (most_jobs, losses) = (most_jobs.saturating_mul(2), 0),
                // Smaller groups keep a busy partition from holding up the others.
                Some(_) if jobs.len() > 1 => most_jobs = jobs.len() / 2,
                Some(_) if losses + 1 < MOST_CONFLICTS => losses += 1,
                Some(error) => {
                    let message = format!(
                        "{error}; gave up on some files after {MOST_CONFLICTS} tries, and \
                         compacted the rest"
                    );
                    (losses, given_up) = (0, Some(Error::new(ErrorKind::Conflict, message)));
                    let Some(job) = jobs.first() else { break };
                    self.retire(&job.files);
                }
            }
        }
        Ok(given_up)
    }

    /// Catches up, and tells a failure that another writer caused from any other. A file can go
    /// missing because that writer has replaced it, and expiry has come after.
    async fn as_conflict(
        &mut self,
        result: Result<()>,
        planned: &Snapshot,
    ) -> Result<Option<Error>> {
        let error = match result {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {
                error
            }
            other => return other.map(|()| None),
        };
        self.table.refresh().await?;
        let metadata = self.table.metadata();
        if error.kind() == ErrorKind::NotFound && metadata.snapshot(planned.snapshot_id).is_ok() {
            return Err(error);
        }
        self.outcome.conflicts += 1;
        Ok(Some(error))
    }

    /// The work that `tasks` need.
    fn plan(
        &mut self,
        metadata: Arc<TableMetadata>,
        tasks: Vec<FileTask>,
    ) -> Result<(Rules, Vec<Job>)> {
        let rules = Rules::new(self.request, metadata, self.first.next_sequence_number() - 1)?;
        let paths = || tasks.iter().map(|task| &task.file().path);
        let eligible =
            self.eligible.get_or_insert_with(|| paths().map(|it| (it.clone(), false)).collect());
        // Removing a file that is listed twice would remove both, with the rows of only one kept.
        let mut seen = HashSet::default();
        paths().filter(|path| !seen.insert(*path)).for_each(|path| _ = eligible.remove(path));
        let candidates = tasks
            .into_iter()
            .filter_map(|task| Some(Candidate { is_own: *eligible.get(&task.file().path)?, task }));

        let mut jobs = rules.jobs(candidates);
        if let Some(limit) = self.request.most_bytes {
            let count = |jobs: &[Job]| jobs.iter().map(|job| job.files.len() as u64).sum::<u64>();
            let all = count(&jobs);
            jobs = rules.within(jobs, limit.saturating_sub(self.outcome.rewritten_bytes));
            self.outcome.remaining_files = all - count(&jobs);
        }
        Ok((rules, jobs))
    }

    /// Rewrites `jobs` and drops `deletes`, in one commit.
    async fn replace(
        &mut self,
        rules: &Rules,
        head: &Snapshot,
        jobs: &[Job],
        deletes: Vec<DataFile>,
        rows_left: u64,
    ) -> Result<()> {
        let (request, files) = (self.request, || jobs.iter().flat_map(|job| &job.files));
        let mut snapshot = NewSnapshot::new(self.table, &request.branch);
        snapshot.guard =
            Some(Guard::of_own_files(planner(self.table, &rules.metadata, None).await?));
        let (done, total) = (AtomicU64::new(self.rows_done), Some(self.rows_done + rows_left));
        let progress = request.progress.clone();
        let advance = Arc::new(move |rows| {
            let done = done.fetch_add(rows, Ordering::Relaxed) + rows;
            progress.report(MaintenanceProgress {
                stage: "rewriting rows",
                done,
                total,
                is_committing: false,
            });
        });
        advance(0);
        let rewriter = Rewriter { table: self.table, rules, options: &request.options, advance };
        if let Err(error) = rewriter.run(jobs, &mut snapshot).await {
            snapshot.new_files.remove().await;
            return Err(error);
        }
        let (dropped, added_bytes) = (deletes.len() as u64, total_size(&snapshot.files.added));
        let added: Vec<String> =
            snapshot.files.added.iter().map(|file| file.path.clone()).collect();
        snapshot.files.removed = files().map(|it| it.task.file().clone()).chain(deletes).collect();
        snapshot.files.moved_from = Some(head.sequence_number);
        let mut pending = Pending::planned_on(self.table, rules.metadata.clone());
        pending.changes.push(Change::Snapshot(Box::new(snapshot)));
        std::mem::swap(&mut pending.claim, &mut self.claim);
        self.commit(pending).await?;

        self.rows_done += rows(files());
        self.outcome.rewritten_files += files().count() as u64;
        self.outcome.rewritten_bytes += bytes(files());
        self.outcome.added_files += added.len() as u64;
        self.outcome.added_bytes += added_bytes;
        self.outcome.removed_delete_files += dropped;
        self.retire(files());
        self.eligible.get_or_insert_default().extend(added.into_iter().map(|path| (path, true)));
        Ok(())
    }

    fn retire<'f>(&mut self, files: impl IntoIterator<Item = &'f Candidate>) {
        let eligible = self.eligible.get_or_insert_default();
        files.into_iter().for_each(|file| _ = eligible.remove(&file.task.file().path));
    }

    /// What one pass leaves can, rarely, be improved by another.
    async fn regroup_manifests(&mut self) -> Result<()> {
        for _ in 0..MOST_CONFLICTS {
            let mut pending = Pending::new(self.table);
            let Some(planned) = self.request.head(pending.origin())?.cloned() else { break };
            let mut is_done = false;
            let pass = async {
                let (old, _) = self.regroup(&mut pending).await?;
                // Beside a busy writer there is always more.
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

    async fn regroup(&self, pending: &mut Pending) -> Result<(u64, u64)> {
        let Compact { branch, filter, options, progress, .. } = self.request;
        _ = progress.stage("regrouping manifests", None);
        let planner = planner(self.table, pending.origin(), filter.as_ref()).await?;
        let (old, new) = pending.regroup_manifests(branch, &planner, options).await?;
        Ok((old as u64, new as u64))
    }

    /// Returns the parent of the new snapshot.
    async fn commit(&mut self, pending: Pending) -> Result<Option<i64>> {
        self.request.progress.committing();
        let commit = pending.commit().await?;
        self.outcome.snapshot_ids.extend(commit.snapshot().map(|it| it.snapshot_id));
        Ok(commit.snapshot().and_then(|it| it.parent_snapshot_id))
    }
}

/// How many of `jobs` share the next commit. Scattered rows go first and alone, since the
/// partitions that they reach will need packing after them.
fn group_length(jobs: &[Job], group_bytes: u64) -> usize {
    let (mut size, mut files) = (0_u64, 0);
    let fits = |job: &&Job| {
        let has_room = size < group_bytes && files < MOST_FILES;
        (size, files) = (size.saturating_add(bytes(&job.files)), files + job.files.len());
        has_room && (job.order == Order::Scattered) == (jobs[0].order == Order::Scattered)
    };
    jobs.iter().take_while(fits).count()
}

fn total_size(files: &[DataFile]) -> u64 {
    files.iter().map(DataFile::content_bytes).sum()
}
