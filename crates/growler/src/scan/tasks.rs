//! Planning a scan into a stream of file tasks. Manifests are fetched here and decoded on all
//! cores.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::future::join;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use growler_format::Result;
use growler_format::manifest::ManifestFile;
use growler_plan::{DeleteIndex, FileTask, Manifests, Planner, ScanMetrics};

use super::{Scan, by_server};
use crate::index::{Parts, Planned, data_bytes};
use crate::io::background;

/// The tasks of a scan, as a stream. Dropping it stops the planning.
#[must_use = "streams do nothing unless polled"]
pub struct Tasks {
    steps: BoxStream<'static, Result<Planned>>,
    ready: std::vec::IntoIter<FileTask>,
    metrics: ScanMetrics,
    started: Instant,
    /// The scan whose report has yet to be sent to the catalog. It is `None` once the report is
    /// sent, and for a scan with the caller's own planner, which sends no report.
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
            let manifests_in_step = step.metrics.indexed_manifests.max(1) as usize;
            let mut tasks = self.record(step);
            // Copying a large plan as it grows is slow, so reserve room for the remaining
            // manifests, assuming that they give as many tasks as the earlier ones did.
            if all.len() + tasks.len() > all.capacity() && steps > 0 {
                let manifests = self.metrics.scanned_data_manifests as usize;
                let expected =
                    (all.len() + tasks.len()) * manifests / (steps + manifests_in_step - 1);
                let _ = all.try_reserve(expected.saturating_sub(all.len()));
            }
            all.append(&mut tasks);
            steps += manifests_in_step;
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

/// Reads the manifest lists and the delete manifests, and returns a stream that plans each data
/// manifest.
#[tracing::instrument(name = "plan", level = "debug", skip_all, fields(table = scan.metadata.location()))]
async fn start(
    scan: Scan,
    planner: Option<Arc<Planner>>,
) -> Result<BoxStream<'static, Result<Planned>>> {
    let Scan { table, metadata, .. } = &scan;
    // Skip server-side planning if the caller supplies a planner. Such a caller is changing the
    // table, and needs details that only the manifests have.
    let server = table.server_planner().filter(|_| planner.is_none());
    let binding = scan.clone();
    let planner = match planner {
        Some(planner) => planner,
        None => Arc::new(table.runtime().compute(move || binding.planner()).await?),
    };
    if let Some(server) = server {
        return by_server::plan(&scan, &**server, planner);
    }

    let index = table.index(metadata.clone());
    let may_use_index = table.plans_with_index() && scan.gains_from_index();
    let list_parts = || {
        let index = index.clone();
        background::start(async move { index.list().await })
    };
    // The plan index is a copy of the manifests' entries, stored by column. Start listing its files
    // while the manifest lists are read. The listing is awaited only if the plan uses the index.
    let lists_early = scan.scanned_snapshot()?.is_some_and(|it| index.is_worth_listing_early(it));
    let listing = (may_use_index && lists_early).then(list_parts);
    let Listed { manifests, all_data_bytes, mut metrics } = read_lists(&scan, &planner).await?;

    let mut data = manifests.data;
    if table.cache().is_some_and(|cache| !cache.is_empty()) {
        let planner = planner.clone();
        let skip_cached = move || {
            let mut skipped = ScanMetrics::default();
            data.retain(|manifest| !planner.skip_cached(manifest, &mut skipped));
            Ok((data, skipped))
        };
        let skipped;
        (data, skipped) = table.runtime().compute(skip_cached).await?;
        metrics += &skipped;
    }

    let to_read = data_bytes(&data);
    let parts = async {
        if !may_use_index || !index.is_worth_using(to_read, all_data_bytes) {
            return Parts::default();
        }
        let names = listing.unwrap_or_else(list_parts).await.unwrap_or_default();
        index.open_for_plan(names, to_read).await
    };
    let (deletes, parts) =
        join(read_deletes(&scan, &planner, manifests.deletes, &mut metrics), parts).await;
    let steps = index.plan(parts, planner, deletes?, data).await;
    Ok(stream::iter([Ok(Planned { tasks: Vec::new(), metrics })]).chain(steps).boxed())
}

/// The manifests that remain to be read after pruning the manifest lists.
#[derive(Default)]
struct Listed {
    manifests: Manifests,
    /// The size of all data manifests, including those that were skipped.
    all_data_bytes: u64,
    metrics: ScanMetrics,
}

async fn read_lists(scan: &Scan, planner: &Planner) -> Result<Listed> {
    let Scan { table, metadata, .. } = scan;
    let lists = stream::iter(scan.snapshots()?).map(|snapshot| async move {
        table.context().manifest_list(metadata, &snapshot).await.map(|list| (snapshot, list))
    });
    let mut lists = lists.buffered(16).boxed();
    let mut listed = Listed::default();
    while let Some((snapshot, (list, bytes))) = lists.try_next().await? {
        listed.metrics.metadata_bytes_read += bytes;
        listed.all_data_bytes = listed.all_data_bytes.saturating_add(data_bytes(&list));
        let kept = planner.manifests(&snapshot, list, &mut listed.metrics)?;
        listed.manifests.data.extend(kept.data);
        listed.manifests.deletes.extend(kept.deletes);
    }
    Ok(listed)
}

async fn read_deletes(
    scan: &Scan,
    planner: &Arc<Planner>,
    manifests: Vec<ManifestFile>,
    metrics: &mut ScanMetrics,
) -> Result<DeleteIndex> {
    if manifests.is_empty() {
        return Ok(DeleteIndex::default());
    }
    let planner = planner.clone();
    let mut decoded = scan.table.context().decode_manifests(manifests, move |manifest, bytes| {
        let mut metrics = ScanMetrics::default();
        Ok((planner.deletes(manifest, &bytes, &mut metrics)?, metrics))
    });
    let mut deletes = Vec::new();
    while let Some((found, counted)) = decoded.try_next().await? {
        deletes.extend(found);
        *metrics += &counted;
    }
    let metadata = scan.metadata.clone();
    scan.table.runtime().compute(move || DeleteIndex::new(&metadata, deletes)).await
}
