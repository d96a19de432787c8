//! Planning scan tasks for a few manifests from the plan index, a columnar copy of manifest
//! entries. The index is stored in Parquet files called *parts*, and a *job* reads from one part.
//!
//! A row of a part is a manifest entry, and so stands for one data file. A job first prunes rows by
//! their partition values and metrics. It then makes tasks for the rows that survive.

use std::ops::Range;
use std::sync::Arc;

use growler_format::manifest::ManifestFile;
use growler_format::{PartitionSpec, Result};
use growler_plan::{DeleteIndex, FileTask, Planner, ScanMetrics, Verdict};

use super::columns::{Column, Metric};
use super::files::{Files, columns_of_files};
use super::pages::Pages;
use super::part::Part;
use super::summaries::{
    PageMetrics, PagePartitions, RowMetrics, RowPartitions, partition_column, scalars,
};
use crate::io::Context;

/// The state that all jobs of one scan share.
pub(super) struct Query {
    pub(super) context: Context,
    pub(super) planner: Arc<Planner>,
    pub(super) deletes: DeleteIndex,
}

/// The rows of one partition spec in one part. Each Parquet page of the part describes several data
/// files. The filter's verdict on a page says whether none of their data matches, all of it does,
/// or the statistics cannot tell.
pub(super) struct Section {
    pages: Arc<Pages>,
    spec: Arc<PartitionSpec>,
    /// The columns that pruning reads.
    pruning: Vec<Column>,
    /// The ids of the table fields whose metrics are needed to make tasks.
    field_ids: Vec<i32>,
    /// The verdict on each page, judged by partition values.
    by_partition: Vec<Verdict>,
    /// The verdict on each page, judged by file metrics.
    by_bounds: Vec<Verdict>,
}

impl Section {
    /// Reads the page indexes that the query needs. Also returns the number of bytes read.
    pub(super) async fn load(
        query: Arc<Query>,
        part: Arc<Part>,
        spec: Arc<PartitionSpec>,
    ) -> Result<(Self, u64)> {
        let planner = &query.planner;
        let partition_fields = planner.partition_filter(spec.spec_id)?.columns();
        let partitions = partition_fields.iter().filter_map(|field| partition_column(&spec, field));
        let filtered = planner.filter().field_ids().into_iter();
        let metrics = filtered.flat_map(|id| Metric::FOR_PRUNING.map(|metric| metric.of(id)));
        let pruning: Vec<Column> = partitions.chain(metrics).collect();
        let all_fields = || part.directory.types.keys().copied().collect();
        let field_ids = planner.needed_metrics(&query.deletes).unwrap_or_else(all_fields);

        let columns = columns_of_files(&spec, &field_ids);
        let (pages, bytes) = Pages::load(&query.context, part, columns, &pruning).await?;
        let runtime = query.context.runtime().clone();
        let evaluate = move || {
            let partition_filter = query.planner.partition_filter(spec.spec_id)?;
            let by_partition =
                partition_filter.evaluate_each(&PagePartitions { pages: &pages, spec: &spec });
            let by_bounds = query.planner.filter().evaluate_each(&PageMetrics(&pages));
            Ok(Self { pages: Arc::new(pages), spec, pruning, field_ids, by_partition, by_bounds })
        };
        Ok((runtime.compute(evaluate).await?, bytes))
    }
}

/// A unit of planning: consecutive manifests of a scan whose entries are in the same `Section`.
pub(super) struct Job {
    pub(super) section: Arc<Section>,
    pub(super) manifests: Vec<ManifestFile>,
    segments: Vec<Segment>,
    /// The number of rows in the segments' pages. A page is decoded whole, so this includes rows
    /// outside the segments.
    pub(super) rows_to_decode: usize,
    pub(super) metrics: ScanMetrics,
}

/// The rows that one manifest has in one page.
struct Segment {
    /// The position in [`Job::manifests`].
    manifest: usize,
    page: usize,
    /// The rows, counted from the start of the page.
    rows: Range<usize>,
    /// The rows that survive pruning, counted from the start of `rows`. `None` means all rows.
    survivors: Option<Vec<usize>>,
}

impl Job {
    pub(super) fn new(section: Arc<Section>) -> Self {
        let metrics = ScanMetrics::default();
        Self { section, manifests: Vec::new(), segments: Vec::new(), rows_to_decode: 0, metrics }
    }

    /// Adds a manifest. `rows` is the range of the part's rows that holds its entries. Entries in
    /// pages that the filter rules out are counted as skipped right away. If the range runs past
    /// the end of the part, returns the manifest without adding it.
    pub(super) fn add(
        &mut self,
        manifest: ManifestFile,
        rows: &Range<usize>,
    ) -> Option<ManifestFile> {
        let Section { pages, by_partition, by_bounds, .. } = &*self.section;
        let Some(holding) = pages.holding(rows) else { return Some(manifest) };
        for page in holding {
            let all = pages.rows_of(page);
            let rows = rows.start.max(all.start) - all.start..rows.end.min(all.end) - all.start;
            match (by_partition[page], by_bounds[page]) {
                (Verdict::None, _) => self.metrics.skip_data_files(rows.len(), 0),
                // Skip a page by its bounds only if all of its files pass the partition filter. If
                // only some pass, the page must be decoded, to count how many files are skipped by
                // partition and how many by bounds.
                (Verdict::All, Verdict::None) => self.metrics.skip_data_files(0, rows.len()),
                _ => {
                    if self.segments.last().is_none_or(|last| last.page != page) {
                        self.rows_to_decode += all.len();
                    }
                    let manifest = self.manifests.len();
                    self.segments.push(Segment { manifest, page, rows, survivors: None });
                }
            }
        }
        self.manifests.push(manifest);
        self.metrics.indexed_manifests += 1;
        None
    }

    /// Reads the partition values and metrics that the filter needs, and drops the rows that cannot
    /// match.
    pub(super) async fn prune(&mut self, query: &Arc<Query>) -> Result<()> {
        let section = self.section.clone();
        let all_match = |segment: &Segment| {
            (section.by_partition[segment.page], section.by_bounds[segment.page])
                == (Verdict::All, Verdict::All)
        };
        if self.segments.iter().all(all_match) {
            return Ok(());
        }
        let mut segments = std::mem::take(&mut self.segments);
        let (pages, starts) = self.place(&segments);
        let planner = query.planner.clone();
        let Section { pages: source, pruning, .. } = &*self.section;
        let reading = source.clone().read(&query.context, pruning, &pages, move |decoded| {
            let Section { pages, spec, pruning, .. } = &*section;
            let scalars = &scalars(decoded, pruning);
            let mut metrics = ScanMetrics::default();
            for (segment, start) in segments.iter_mut().zip(starts) {
                let rows = start..start + segment.rows.len();
                let partitions = RowPartitions { spec, scalars, rows: rows.clone() };
                let columns = RowMetrics { part: &pages.part, decoded, scalars, rows };
                let survivors =
                    planner.prune_files(spec.spec_id, &partitions, &columns, &mut metrics);
                segment.survivors = Some(survivors?);
            }
            segments.retain(|segment| segment.survivors.as_ref().is_some_and(|it| !it.is_empty()));
            Ok((segments, metrics))
        });
        let ((segments, metrics), bytes) = reading.await?;
        let (pages, _) = self.place(&segments);
        self.rows_to_decode = pages.iter().map(|page| source.rows_of(*page).len()).sum();
        self.segments = segments;
        self.metrics += &metrics;
        self.metrics.metadata_bytes_read += bytes;
        Ok(())
    }

    /// Makes the tasks for the rows that survived pruning. Reads only the pages that hold such
    /// rows.
    pub(super) async fn finish(&mut self, query: &Arc<Query>) -> Result<Vec<FileTask>> {
        if self.segments.is_empty() {
            return Ok(Vec::new());
        }
        let segments = std::mem::take(&mut self.segments);
        let (pages, starts) = self.place(&segments);
        let section = self.section.clone();
        let columns = columns_of_files(&section.spec, &section.field_ids);
        let manifests = self.manifests.clone();
        let shared = query.clone();
        let reading =
            section.pages.clone().read(&query.context, &columns, &pages, move |decoded| {
                let Query { planner, deletes, .. } = &*shared;
                let files = Files::new(decoded, &section.spec, &section.field_ids);
                let count = |it: &Segment| it.survivors.as_ref().map_or(it.rows.len(), Vec::len);
                let mut tasks = Vec::with_capacity(segments.iter().map(count).sum());
                let mut metrics = ScanMetrics::default();
                for (segment, start) in segments.into_iter().zip(starts) {
                    let manifest = &manifests[segment.manifest];
                    let rows =
                        segment.survivors.unwrap_or_else(|| (0..segment.rows.len()).collect());
                    let found = rows.into_iter().map(|row| files.get(start + row, manifest));
                    planner.tasks_for_files(
                        manifest.spec_id,
                        found,
                        deletes,
                        &mut metrics,
                        &mut tasks,
                    )?;
                }
                Ok((tasks, metrics))
            });
        let ((tasks, metrics), bytes) = reading.await?;
        self.metrics += &metrics;
        self.metrics.metadata_bytes_read += bytes;
        Ok(tasks)
    }

    /// Returns the pages of `segments` in ascending order, and the row at which each segment starts
    /// once those pages are decoded end to end.
    fn place(&self, segments: &[Segment]) -> (Vec<usize>, Vec<usize>) {
        let mut pages: Vec<usize> = segments.iter().map(|segment| segment.page).collect();
        pages.sort_unstable();
        pages.dedup();
        let start = |segment: &Segment| {
            let earlier = pages.iter().take_while(|page| **page < segment.page);
            earlier.map(|page| self.section.pages.rows_of(*page).len()).sum::<usize>()
                + segment.rows.start
        };
        let starts = segments.iter().map(start).collect();
        (pages, starts)
    }
}
