//! Fetching manifests, and running the planner's steps on all cores.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use growler_format::Result;
use growler_plan::{DeleteIndex, FileTask, Manifests, Planner, ScanMetrics};

use super::Scan;

/// The tasks and counters from one manifest, or from a whole scan.
pub(super) struct Planned {
    pub(super) tasks: Vec<FileTask>,
    pub(super) metrics: ScanMetrics,
}

/// The tasks of a scan, as a stream. Dropping it stops the planning.
#[must_use = "streams do nothing unless polled"]
pub struct Tasks {
    steps: BoxStream<'static, Result<Planned>>,
    ready: std::vec::IntoIter<FileTask>,
    metrics: ScanMetrics,
    started: Instant,
    /// The scan, until its report has been sent. A scan with the caller's own planner sends none.
    unreported: Option<Box<Scan>>,
}

impl Tasks {
    pub(super) fn new(scan: Scan, planner: Option<Arc<Planner>>) -> Self {
        Self {
            unreported: planner.is_none().then(|| Box::new(scan.clone())),
            steps: start(scan, planner).try_flatten_stream().boxed(),
            ready: Vec::new().into_iter(),
            metrics: ScanMetrics::default(),
            started: Instant::now(),
        }
    }

    /// What planning has read and skipped so far.
    pub fn metrics(&self) -> &ScanMetrics {
        &self.metrics
    }

    pub(super) async fn into_vec(mut self) -> Result<Planned> {
        let mut all = Vec::new();
        let mut steps = 0;
        while let Some(step) = self.steps.try_next().await? {
            let mut tasks = self.record(step);
            // Copying a large plan as it grows is slow, so reserve room for the remaining
            // manifests, assuming that they give as many tasks as the earlier ones did.
            if all.len() + tasks.len() > all.capacity() && steps > 0 {
                let manifests = self.metrics.scanned_data_manifests as usize;
                let expected = (all.len() + tasks.len()) * manifests / steps;
                let _ = all.try_reserve(expected.saturating_sub(all.len()));
            }
            all.append(&mut tasks);
            steps += 1;
        }
        self.report();
        Ok(Planned { tasks: all, metrics: self.metrics })
    }

    fn report(&mut self) {
        if let Some(scan) = self.unreported.take() {
            scan.report(&self.metrics);
        }
    }

    fn record(&mut self, Planned { tasks, metrics }: Planned) -> Vec<FileTask> {
        self.metrics += &metrics;
        self.metrics.total_planning_duration = self.started.elapsed();
        tasks
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").field("metrics", &self.metrics).finish_non_exhaustive()
    }
}

impl Stream for Tasks {
    type Item = Result<FileTask>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(task) = self.ready.next() {
                return Poll::Ready(Some(Ok(task)));
            }
            match ready!(self.steps.poll_next_unpin(context)) {
                Some(Ok(step)) => self.ready = self.record(step).into_iter(),
                Some(Err(error)) => {
                    self.unreported = None;
                    return Poll::Ready(Some(Err(error)));
                }
                None => {
                    self.report();
                    return Poll::Ready(None);
                }
            }
        }
    }
}

/// Reads the manifest lists and the deletes, and returns a stream that plans each data manifest.
#[tracing::instrument(name = "plan", level = "debug", skip_all, fields(table = scan.metadata.location()))]
async fn start(
    scan: Scan,
    planner: Option<Arc<Planner>>,
) -> Result<impl Stream<Item = Result<Planned>>> {
    let Scan { table, metadata, .. } = &scan;
    let binding = scan.clone();
    let planner = match planner {
        Some(planner) => planner,
        None => Arc::new(table.runtime().compute(move || binding.planner()).await?),
    };

    let mut manifests = Manifests::default();
    let mut metrics = ScanMetrics::default();
    let lists = stream::iter(scan.snapshots()?).map(|snapshot| async move {
        table.context().manifest_list(metadata, &snapshot).await.map(|list| (snapshot, list))
    });
    let mut lists = lists.buffered(16).boxed();
    while let Some((snapshot, (list, bytes))) = lists.try_next().await? {
        metrics.metadata_bytes_read += bytes;
        let kept = planner.manifests(&snapshot, list, &mut metrics)?;
        manifests.data.extend(kept.data);
        manifests.deletes.extend(kept.deletes);
    }

    if table.cache().is_some_and(|cache| !cache.is_empty()) {
        let planner = planner.clone();
        let mut data = manifests.data;
        let skip_cached = move || {
            let mut skipped = ScanMetrics::default();
            data.retain(|manifest| !planner.skip_cached(manifest, &mut skipped));
            Ok((data, skipped))
        };
        let skipped;
        (manifests.data, skipped) = table.runtime().compute(skip_cached).await?;
        metrics += &skipped;
    }

    let mut index = DeleteIndex::default();
    if !manifests.deletes.is_empty() {
        let planner = planner.clone();
        let metadata = metadata.clone();
        let mut deletes = Vec::new();
        let mut decoded =
            table.context().decode_manifests(manifests.deletes, move |manifest, bytes| {
                let mut metrics = ScanMetrics::default();
                Ok((planner.deletes(manifest, &bytes, &mut metrics)?, metrics))
            });
        while let Some((found, counted)) = decoded.try_next().await? {
            deletes.extend(found);
            metrics += &counted;
        }
        index = table.runtime().compute(move || DeleteIndex::new(&metadata, deletes)).await?;
    }

    let steps = table.context().decode_manifests(manifests.data, move |manifest, bytes| {
        let mut metrics = ScanMetrics::default();
        let tasks = planner.tasks(manifest, &bytes, &index, &mut metrics)?;
        Ok(Planned { tasks, metrics })
    });
    Ok(stream::iter([Ok(Planned { tasks: Vec::new(), metrics })]).chain(steps))
}
