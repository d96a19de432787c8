//! Planning a scan with the plan index, a columnar copy of manifest entries that is stored in
//! Parquet files called *parts*. A manifest that is not in the index is read directly.
//!
//! The work is divided into *steps* of one or more manifests. A step that reads from a part is a
//! *job*. Tasks come out in the order in which the manifests are listed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use growler_format::Result;
use growler_format::manifest::ManifestFile;
use growler_plan::{DeleteIndex, FileTask, Planner, ScanMetrics};
use tokio::sync::Semaphore;

use super::job::{Job, Query, Section};
use super::writer::PAGE_ROWS;
use super::{PARTS_AT_ONCE, Parts, PlanIndex};

/// A job takes no more manifests once it has this many index rows to decode. The first few jobs are
/// smaller, so that the first tasks come quickly.
const JOB_ROWS: usize = 8 * PAGE_ROWS;
/// In a remote store a job is larger, because it sends a request for each column that it reads.
const REMOTE_JOB_ROWS: usize = 64 * PAGE_ROWS;
/// Enough steps at once to hide a remote store's latency.
const REMOTE_STEPS_AT_ONCE: usize = 128;
/// Limits memory in remote scans: the most manifest entries whose tasks are being made or are
/// waiting for the caller.
const ROWS_AT_ONCE: usize = 128 * PAGE_ROWS;

/// The tasks and counters from some manifests, or from a whole scan.
#[derive(Default)]
pub(crate) struct Planned {
    pub(crate) tasks: Vec<FileTask>,
    pub(crate) metrics: ScanMetrics,
}

enum Step {
    FromIndex(Box<Job>),
    FromManifests(Vec<ManifestFile>),
}

impl PlanIndex {
    /// Plans the scan of the data `manifests`. A manifest is read directly if `parts` do not hold
    /// it, or if its part cannot be read.
    pub(crate) async fn plan(
        &self,
        parts: Parts,
        planner: Arc<Planner>,
        deletes: DeleteIndex,
        manifests: Vec<ManifestFile>,
    ) -> BoxStream<'static, Result<Planned>> {
        let query = Arc::new(Query { context: self.context.clone(), planner, deletes });
        if parts.is_empty() {
            return from_manifests(query, manifests);
        }
        let (steps, bytes_read) = self.steps(&query, &parts, manifests).await;
        let mut first = Planned::default();
        first.metrics.metadata_bytes_read = parts.bytes_read + bytes_read;

        let threads = self.context.runtime().threads();
        let at_once = if self.is_local() { 2 * threads } else { REMOTE_STEPS_AT_ONCE };
        let room = Arc::new(Semaphore::new(ROWS_AT_ONCE));
        // The most permits that one step takes from `room`. A local step takes none, because
        // `at_once` is small enough to limit memory by itself.
        let most_rows = if self.is_local() { 0 } else { ROWS_AT_ONCE / 4 };
        let pruning = query.clone();
        let pruned = stream::iter(steps).map(move |step| step.prune(pruning.clone()));
        // Use `then`, so that steps acquire their permits one at a time and in order. Otherwise a
        // later step could take the permits that an earlier step waits for. That would deadlock,
        // because results leave in order and keep their permits until they leave.
        let admitted = pruned.buffered(at_once).then(move |step| {
            let rows = step.rows_to_decode().min(most_rows) as u32;
            room.clone().acquire_many_owned(rows).map(|room| (step, room))
        });
        let finished =
            admitted.map(move |(step, room)| step.finish(query.clone()).map(|it| (it, room)));
        let planned = finished.buffered(at_once).map(|(planned, _room)| planned);
        stream::iter([Ok(first)]).chain(planned).boxed()
    }

    /// Divides `manifests` into steps. Also returns the number of bytes of page indexes read.
    async fn steps(
        &self,
        query: &Arc<Query>,
        parts: &Parts,
        manifests: Vec<ManifestFile>,
    ) -> (Vec<Step>, u64) {
        let known_specs = self.known_specs();
        let places = manifests.iter().zip(parts.find(&manifests)).map(|(manifest, holder)| {
            let holder = holder.filter(|_| self.can_hold(manifest, &known_specs))?;
            let rows =
                parts.parts[holder.part].directory.manifests[holder.manifest].rows.clone()?;
            Some(((holder.part, manifest.spec_id), rows))
        });
        let places: Vec<_> = places.collect();

        let keys: BTreeSet<(usize, i32)> = places.iter().flatten().map(|(key, _)| *key).collect();
        let loading = stream::iter(keys).map(|key @ (part, spec_id)| async move {
            let spec = self.metadata.spec_by_id(spec_id)?.clone();
            let loaded = Section::load(query.clone(), parts.parts[part].clone(), spec).await?;
            Result::<_>::Ok((key, loaded))
        });
        let mut loading = loading.buffered(PARTS_AT_ONCE).boxed();
        let mut sections = BTreeMap::new();
        let mut bytes_read = 0;
        while let Some(loaded) = loading.next().await {
            if let Ok((key, (section, bytes))) = loaded.inspect_err(log_miss) {
                sections.insert(key, Arc::new(section));
                bytes_read += bytes;
            }
        }

        let job_rows = if self.is_local() { JOB_ROWS } else { REMOTE_JOB_ROWS };
        let mut steps = Vec::new();
        for (manifest, place) in manifests.into_iter().zip(places) {
            let place = place.and_then(|(key, rows)| Some((sections.get(&key)?, rows)));
            let mut unindexed = Some(manifest);
            if let Some((section, rows)) = place {
                let most_rows = job_rows.min(PAGE_ROWS << steps.len().min(16));
                let has_room = |job: &Job| {
                    Arc::ptr_eq(&job.section, section) && job.rows_to_decode < most_rows
                };
                if !matches!(steps.last(), Some(Step::FromIndex(job)) if has_room(job)) {
                    steps.push(Step::FromIndex(Box::new(Job::new(section.clone()))));
                }
                if let Some(Step::FromIndex(job)) = steps.last_mut() {
                    unindexed = unindexed.and_then(|manifest| job.add(manifest, &rows));
                }
            }
            steps.extend(unindexed.map(|manifest| Step::FromManifests(vec![manifest])));
        }
        (steps, bytes_read)
    }
}

impl Step {
    fn rows_to_decode(&self) -> usize {
        let entries =
            |it: &ManifestFile| it.files.total().map_or(PAGE_ROWS, |total| total as usize);
        match self {
            Self::FromIndex(job) => job.rows_to_decode,
            Self::FromManifests(manifests) => {
                manifests.iter().map(entries).fold(0, usize::saturating_add)
            }
        }
    }

    async fn prune(self, query: Arc<Query>) -> Self {
        let Self::FromIndex(mut job) = self else { return self };
        match job.prune(&query).await.inspect_err(log_miss) {
            Ok(()) => Self::FromIndex(job),
            Err(_) => Self::FromManifests(job.manifests),
        }
    }

    async fn finish(self, query: Arc<Query>) -> Result<Planned> {
        let manifests = match self {
            Self::FromManifests(manifests) => manifests,
            Self::FromIndex(mut job) => match job.finish(&query).await.inspect_err(log_miss) {
                Ok(tasks) => return Ok(Planned { tasks, metrics: job.metrics }),
                Err(_) => job.manifests,
            },
        };
        let mut each = from_manifests(query, manifests);
        let mut all = each.try_next().await?.unwrap_or_default();
        while let Some(planned) = each.try_next().await? {
            all.tasks.extend(planned.tasks);
            all.metrics += &planned.metrics;
        }
        Ok(all)
    }
}

fn from_manifests(
    query: Arc<Query>,
    manifests: Vec<ManifestFile>,
) -> BoxStream<'static, Result<Planned>> {
    query.context.clone().decode_manifests(manifests, move |manifest, bytes| {
        let mut metrics = ScanMetrics::default();
        let tasks = query.planner.tasks(manifest, &bytes, &query.deletes, &mut metrics)?;
        Ok(Planned { tasks, metrics })
    })
}

fn log_miss(error: &growler_format::Error) {
    tracing::debug!(%error, "reading manifests in place of a part of the plan index");
}
