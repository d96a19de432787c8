//! Feeding the planner: fetching manifests, and running its steps on all cores.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use growler_format::Result;
use growler_plan::{DeleteIndex, FileTask, Manifests, Planner, ScanMetrics};

use super::Scan;

/// The tasks from one step of planning, and what that step counted.
type Step = (Vec<FileTask>, ScanMetrics);

/// The tasks of a scan, as a stream. Dropping it stops the planning.
#[must_use = "streams do nothing unless polled"]
pub struct Tasks {
    steps: BoxStream<'static, Result<Step>>,
    ready: std::vec::IntoIter<FileTask>,
    metrics: ScanMetrics,
    started: Instant,
    /// Until its planning has been reported. Scans within a change are not.
    unreported: Option<Box<Scan>>,
}

impl Tasks {
    pub(super) fn new(scan: Scan, planner: Option<Arc<Planner>>) -> Self {
        let unreported = planner.is_none().then(|| Box::new(scan.clone()));
        let steps = start(scan, planner).try_flatten_stream().boxed();
        Self {
            unreported,
            steps,
            ready: Vec::new().into_iter(),
            metrics: ScanMetrics::default(),
            started: Instant::now(),
        }
    }

    /// What planning has read and skipped so far.
    pub fn metrics(&self) -> &ScanMetrics {
        &self.metrics
    }

    pub(super) async fn into_vec(mut self) -> Result<(Vec<FileTask>, ScanMetrics)> {
        let (mut all, mut steps) = (Vec::new(), 0);
        while let Some(step) = self.steps.try_next().await? {
            let mut tasks = self.record(step);
            // Room for as many from each manifest to come. Copying a large plan as it grows is
            // slow.
            if all.len() + tasks.len() > all.capacity() && steps > 0 {
                let expected = (all.len() + tasks.len())
                    * self.metrics.scanned_data_manifests as usize
                    / steps;
                let _ = all.try_reserve(expected.saturating_sub(all.len()));
            }
            all.append(&mut tasks);
            steps += 1;
        }
        self.report();
        Ok((all, self.metrics))
    }

    fn report(&mut self) {
        if let Some(scan) = self.unreported.take() {
            scan.report(&self.metrics);
        }
    }

    fn record(&mut self, (tasks, metrics): Step) -> Vec<FileTask> {
        self.metrics += &metrics;
        self.metrics.total_planning_duration = self.started.elapsed();
        tasks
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

/// Does all that must precede the first task, and returns the rest as a stream.
#[tracing::instrument(name = "plan", level = "debug", skip_all, fields(table = scan.metadata.location()))]
async fn start(
    scan: Scan,
    planner: Option<Arc<Planner>>,
) -> Result<impl Stream<Item = Result<Step>>> {
    let (table, metadata) = (&scan.table, &scan.metadata);
    let binding = scan.clone();
    let planner = match planner {
        Some(planner) => planner,
        None => Arc::new(table.runtime().compute(move || binding.planner()).await?),
    };

    let (mut manifests, mut metrics) = (Manifests::default(), ScanMetrics::default());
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
        let (planner, all) = (planner.clone(), manifests.data);
        let unsettled = move || {
            counted(|metrics| {
                Ok(all.into_iter().filter(|it| !planner.skip_cached(it, metrics)).collect())
            })
        };
        let skipped;
        (manifests.data, skipped) = table.runtime().compute(unsettled).await?;
        metrics += &skipped;
    }

    let mut index = DeleteIndex::default();
    if !manifests.deletes.is_empty() {
        let (planner, metadata, mut deletes) = (planner.clone(), metadata.clone(), Vec::new());
        let mut decoded =
            table.context().decode_manifests(manifests.deletes, move |manifest, bytes| {
                counted(|metrics| planner.deletes(manifest, &bytes, metrics))
            });
        while let Some((found, counted)) = decoded.try_next().await? {
            deletes.extend(found);
            metrics += &counted;
        }
        index = table.runtime().compute(move || DeleteIndex::new(&metadata, deletes)).await?;
    }

    let steps = table.context().decode_manifests(manifests.data, move |manifest, bytes| {
        counted(|metrics| planner.tasks(manifest, &bytes, &index, metrics))
    });
    Ok(stream::iter([Ok((Vec::new(), metrics))]).chain(steps))
}

fn counted<T>(step: impl FnOnce(&mut ScanMetrics) -> Result<T>) -> Result<(T, ScanMetrics)> {
    let mut metrics = ScanMetrics::default();
    Ok((step(&mut metrics)?, metrics))
}
