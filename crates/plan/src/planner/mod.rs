//! The steps of planning a scan. Each takes metadata that the caller has read, and does no I/O.

mod by_column;
mod cached;
mod deletes;
mod given;

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::manifest::{
    Content, DataFile, EntryView, ManifestContent, ManifestFile, ManifestReader, Status,
};
use growler_format::{
    Limits, NameMapping, PartitionSpec, Result, Schema, Snapshot, TableMetadata, Value, properties,
};

use crate::cache::{ManifestCache, Recorder, Source};
use crate::condition::BoundColumn;
use crate::deletes::DeleteIndex;
use crate::evaluate::Verdict;
use crate::filter::Filter;
use crate::metrics::ScanMetrics;
use crate::predicate::Predicate;
use crate::project::Projection;
use crate::statistics::{FileMetrics, FileShape, PartitionRanges, PartitionValues, with_metrics};
use crate::task::{FileTask, TaskContext};

/// Plans one filter over one table.
///
/// 1. Give [`Planner::manifests`] a snapshot's manifest list.
/// 2. Give [`Planner::deletes`] each delete manifest from step 1, and make a [`DeleteIndex`].
/// 3. Give [`Planner::tasks`] each data manifest.
///
/// In step 3, an engine that stores file statistics by column calls [`Planner::prune_files`] and
/// [`Planner::tasks_for_files`] instead, and reads no manifest.
///
/// The calls within one step can run in parallel, in any order.
#[derive(Debug)]
pub struct Planner {
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) schema: Arc<Schema>,
    name_mapping: Option<Arc<NameMapping>>,
    pub(crate) limits: Limits,
    filter: Predicate,
    /// The filter's columns, ordered by id.
    columns: Vec<BoundColumn>,
    field_ids: Vec<i32>,
    projections: HashMap<i32, Projection>,
    split_bytes: u64,
    /// The columns whose metrics the tasks keep, or `None` for all columns.
    kept_metrics: Option<Vec<i32>>,
    added_only: bool,
    all_deletes: bool,
    cache: Option<Arc<ManifestCache>>,
}

/// The manifests that a scan has to read.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Manifests {
    /// The data manifests, for [`Planner::tasks`].
    pub data: Vec<ManifestFile>,
    /// The delete manifests, for [`Planner::deletes`].
    pub deletes: Vec<ManifestFile>,
}

impl Planner {
    /// Binds `filter` to `schema`, which must be one of the table's schemas.
    pub fn new(
        metadata: Arc<TableMetadata>,
        schema: Arc<Schema>,
        filter: &Filter,
        limits: Limits,
    ) -> Result<Self> {
        let filter = filter.bind(&schema, &limits)?;
        let specs = metadata.specs().iter();
        Ok(Self {
            name_mapping: metadata.name_mapping()?.map(Arc::new),
            split_bytes: metadata.get(properties::SPLIT_SIZE)?,
            projections: specs.map(|spec| (spec.spec_id, Projection::new(&filter, spec))).collect(),
            columns: filter.columns(),
            field_ids: filter.field_ids(),
            kept_metrics: Some(Vec::new()),
            added_only: false,
            all_deletes: false,
            cache: None,
            metadata,
            schema,
            limits,
            filter,
        })
    }

    /// Splits a file that is larger than `bytes` into tasks of about that size. Overrides the table
    /// property `read.split.target-size`.
    #[must_use]
    pub fn split_size(self, bytes: u64) -> Self {
        Self { split_bytes: bytes, ..self }
    }

    /// Keeps the column metrics (counts and bounds) in each task's data file.
    #[must_use]
    pub fn with_column_metrics(self) -> Self {
        Self { kept_metrics: None, ..self }
    }

    /// Like [`Planner::with_column_metrics`], but only for the columns with these ids.
    #[must_use]
    pub fn with_metrics_of(self, field_ids: Vec<i32>) -> Self {
        Self { kept_metrics: Some(field_ids), ..self }
    }

    /// Plans only the files that the snapshot itself added, and no deletes.
    #[must_use]
    pub fn added_files_only(self) -> Self {
        Self { added_only: true, ..self }
    }

    /// Makes [`Planner::tasks`] store the per-file statistics that it decodes in `cache`, where
    /// [`Planner::skip_cached`] looks them up.
    #[must_use]
    pub fn with_cache(self, cache: Arc<ManifestCache>) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Plans for a rewrite. Files are not split, and each gets all of its deletes, even the deletes
    /// of rows that the filter does not match.
    #[must_use]
    pub fn for_rewriting(self) -> Self {
        Self { all_deletes: true, split_bytes: u64::MAX, ..self }
    }

    /// Whether `file` may hold or delete a matching row, by its partition and column metrics.
    pub fn may_match(&self, file: &DataFile) -> bool {
        let Ok(spec) = self.metadata.spec_by_id(file.spec_id) else { return true };
        let Some(projection) = self.projections.get(&file.spec_id) else { return true };
        let values: Vec<_> =
            file.partition.iter().map(|value| value.as_ref().map(Value::as_ref)).collect();
        let field_ids = self.prunable_columns(file);
        let metrics: Vec<_> = field_ids.iter().map(|id| file.metrics(*id)).collect();
        let shape = FileShape::of(file);
        projection.inclusive().evaluate(&PartitionValues { spec, values: &values }) != Verdict::None
            && !self.is_ruled_out(&FileMetrics { field_ids: &field_ids, metrics: &metrics, shape })
    }

    /// The ids of the filter's columns whose metrics can rule `file` out. For an equality delete
    /// file, only its key columns qualify, since it deletes rows whatever they hold in other
    /// columns.
    fn prunable_columns(&self, file: &DataFile) -> Vec<i32> {
        let can_prune =
            |id: &i32| file.content != Content::EqualityDeletes || file.equality_ids.contains(id);
        self.field_ids.iter().copied().filter(can_prune).collect()
    }

    /// The bound filter.
    pub fn filter(&self) -> &Predicate {
        &self.filter
    }

    /// Prunes the manifests of `snapshot` by their partition ranges.
    pub fn manifests(
        &self,
        snapshot: &Snapshot,
        list: Vec<ManifestFile>,
        metrics: &mut ScanMetrics,
    ) -> Result<Manifests> {
        let data = list.iter().filter(|manifest| manifest.content == ManifestContent::Data);
        let rows = data
            .map(|manifest| u64::try_from(manifest.rows.live()?).ok())
            .try_fold(0, |sum: u64, rows| sum.checked_add(rows?));
        metrics.table_records = rows.or(snapshot.count("total-records"));
        metrics.table_size_in_bytes = snapshot.count("total-files-size");

        let mut kept = Manifests::default();
        for manifest in list {
            let is_data = manifest.content == ManifestContent::Data;
            if self.added_only && !(is_data && manifest.added_snapshot_id == snapshot.snapshot_id) {
                continue;
            }
            let (spec, projection) = self.projection(&manifest)?;
            let ranges = PartitionRanges::of(&manifest, spec);
            let read = manifest.files.live() != Some(0)
                && projection.inclusive().evaluate(&ranges) != Verdict::None;
            if is_data {
                metrics.total_data_manifests += 1;
                metrics.scanned_data_manifests += u64::from(read);
                metrics.skipped_data_manifests += u64::from(!read);
                kept.data.extend(read.then_some(manifest));
            } else {
                metrics.total_delete_manifests += 1;
                metrics.scanned_delete_manifests += u64::from(read);
                metrics.skipped_delete_manifests += u64::from(!read);
                kept.deletes.extend(read.then_some(manifest));
            }
        }
        Ok(kept)
    }

    /// Reads a data manifest, and returns tasks for the files that may hold a matching row.
    pub fn tasks(
        &self,
        manifest: &ManifestFile,
        bytes: &[u8],
        deletes: &DeleteIndex,
        metrics: &mut ScanMetrics,
    ) -> Result<Vec<FileTask>> {
        metrics.metadata_bytes_read += bytes.len() as u64;
        let (spec, projection) = self.projection(manifest)?;
        // Each manifest gets its own `Arc` of the context, so that threads which plan different
        // manifests do not contend for one reference count.
        let context = self.task_context(spec);
        let files =
            manifest.files.live().map_or(0, |live| live.clamp(0, bytes.len() as i64) as usize);
        let fields = projection.inclusive().columns();
        let wanted = [(Source::PartitionValues, &fields), (Source::ColumnMetrics, &self.columns)];
        let cache = self.usable_cache().filter(|cache| {
            wanted.iter().any(|(source, bound)| cache.get(&manifest.path, *source, bound).is_none())
        });
        let mut recorders =
            cache.map(|_| wanted.map(|(source, bound)| Recorder::new(source, bound, files)));

        let mut tasks = Vec::with_capacity(if self.columns.is_empty() { files } else { 0 });
        self.for_each_live(manifest, bytes, |entry| {
            let partition = PartitionValues { spec, values: &entry.partition };
            let is_in_partition = projection.inclusive().evaluate(&partition) != Verdict::None;
            let needs_metrics = is_in_partition || recorders.is_some();
            let needed = if needs_metrics { self.field_ids.as_slice() } else { &[] };
            let residual = with_metrics(entry, needed, |columns| {
                if let Some([of_partitions, of_columns]) = &mut recorders {
                    of_partitions.push(&partition);
                    of_columns.push(columns);
                }
                (is_in_partition && !self.is_ruled_out(columns))
                    .then(|| projection.residual(&partition, columns))
            });
            let Some(residual) = residual else {
                count_skipped(is_in_partition, metrics);
                return Ok(());
            };
            let mut file = entry.to_file()?;
            if self.kept_metrics.as_ref().is_none_or(|ids| !ids.is_empty()) {
                file.columns = entry.to_columns()?;
                self.drop_unwanted_metrics(&mut file);
            }
            let sequence_number = entry.sequence_number.unwrap_or(0);
            let task = FileTask {
                range: 0..file.content_bytes(),
                sequence_number,
                deletes: with_metrics(entry, deletes.key_ids(), |keys| {
                    deletes.find(&file, sequence_number, keys.metrics)
                }),
                context: context.clone(),
                residual,
                file,
            };
            count(&task, metrics);
            // At the second matching file, give up caching this manifest. The cache helps a later
            // scan only if no file of the manifest matches its filter. That is unlikely if several
            // files match the current filter.
            if !tasks.is_empty() {
                recorders = None;
            }
            task.split_into(self.split_bytes, &mut tasks);
            Ok(())
        })?;
        if let Some((cache, recorders)) = cache.zip(recorders) {
            recorders.into_iter().for_each(|recorder| cache.insert(&manifest.path, recorder));
        }
        Ok(tasks)
    }

    /// Makes a task that returns every row of a data file that has not been committed yet.
    pub fn task_for_new_file(&self, file: DataFile) -> Result<FileTask> {
        let context = self.task_context(self.metadata.spec_by_id(file.spec_id)?);
        Ok(FileTask {
            range: 0..file.content_bytes(),
            sequence_number: self.metadata.next_sequence_number(),
            residual: Predicate::True,
            deletes: Vec::new(),
            context,
            file,
        })
    }

    fn drop_unwanted_metrics(&self, file: &mut DataFile) {
        if let Some(kept) = &self.kept_metrics {
            file.columns.retain(|column| kept.contains(&column.field_id));
            file.columns.shrink_to_fit();
        }
    }

    fn task_context(&self, spec: &Arc<PartitionSpec>) -> Arc<TaskContext> {
        Arc::new(TaskContext {
            schema: self.schema.clone(),
            spec: spec.clone(),
            name_mapping: self.name_mapping.clone(),
        })
    }

    pub(crate) fn projection(
        &self,
        manifest: &ManifestFile,
    ) -> Result<(&Arc<PartitionSpec>, &Projection)> {
        let spec = self.metadata.spec_by_id(manifest.spec_id);
        let spec = spec.map_err(|error| error.in_file(&manifest.path))?;
        Ok((spec, &self.projections[&spec.spec_id]))
    }

    pub(crate) fn for_each_live(
        &self,
        manifest: &ManifestFile,
        bytes: &[u8],
        mut visit: impl FnMut(&EntryView<'_>) -> Result<()>,
    ) -> Result<()> {
        let added_by = Some(manifest.added_snapshot_id);
        ManifestReader::new(&self.metadata, &self.limits).for_each(manifest, bytes, |entry| {
            let is_wanted = match entry.status {
                Status::Deleted => false,
                Status::Existing => !self.added_only,
                Status::Added => !self.added_only || entry.snapshot_id == added_by,
            };
            if is_wanted { visit(entry) } else { Ok(()) }
        })
    }

    #[inline]
    fn is_ruled_out(&self, columns: &FileMetrics<'_>) -> bool {
        !matches!(self.filter, Predicate::True)
            && (columns.shape.rows == 0 || self.filter.evaluate(columns) == Verdict::None)
    }
}

#[inline]
fn count_skipped(is_in_partition: bool, metrics: &mut ScanMetrics) {
    metrics.skip_data_files((!is_in_partition).into(), is_in_partition.into());
}

fn count(task: &FileTask, metrics: &mut ScanMetrics) {
    let add = |counter: &mut u64, amount: u64| *counter = counter.saturating_add(amount);
    metrics.result_data_files += 1;
    add(&mut metrics.total_file_size_in_bytes, task.file.content_bytes());
    add(&mut metrics.result_records, task.file.record_count.max(0) as u64);
    for delete in &task.deletes {
        metrics.result_delete_files += 1;
        add(&mut metrics.total_delete_file_size_in_bytes, delete.file.content_bytes());
    }
}
