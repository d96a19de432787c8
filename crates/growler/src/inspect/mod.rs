//! Metadata tables: a table's snapshots, files and other metadata as Arrow batches.

mod columns;
mod files;
mod loads;
mod manifests;
mod metrics;
mod partition_column;
mod partitions;
mod position_deletes;
mod snapshots;
mod table;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::ready;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use growler_format::manifest::{
    Content, DataFile, ManifestContent, ManifestEntry, ManifestFile, ManifestReader, Status,
};
use growler_format::{Error, MAIN_BRANCH, Snapshot, TableMetadata};

use self::MetadataTable as T;
use self::partitions::PartitionTotals;
pub use self::table::MetadataTable;
use crate::Result;
use crate::commit::TableOperations;
use crate::io::failure::WithKind;
use crate::scan::Scan;

const ROWS_PER_BATCH: usize = 2048;
const LISTS_AT_ONCE: usize = 8;

/// A read of a metadata table, which [`Table::inspect`](crate::Table::inspect) starts.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is read"]
pub struct Inspect {
    operations: TableOperations,
    scan: Scan,
    table: MetadataTable,
    selected: Option<Vec<String>>,
}

impl Inspect {
    pub(crate) fn new(operations: TableOperations, scan: Scan, table: MetadataTable) -> Self {
        Self { operations, scan, table, selected: None }
    }

    /// Makes this read use the same version of the table, and the same snapshot, as `scan`. `scan`
    /// must be of the same table. The scan's filter, columns and limit are ignored.
    pub fn version_of(self, scan: Scan) -> Self {
        Self { scan, ..self }
    }

    /// Reads only these columns. Listing files is much faster if no column of metrics is selected.
    pub fn select(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { selected: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// The schema of the batches.
    pub fn arrow_schema(&self) -> Result<SchemaRef> {
        let metadata = self.metadata();
        let batch = match self.table {
            T::Snapshots => snapshots::snapshots(&[]),
            T::History => snapshots::history(metadata),
            T::MetadataLogEntries => snapshots::metadata_log(metadata, None),
            T::Refs => snapshots::refs(metadata),
            T::Manifests => manifests::manifests(metadata, &[]),
            T::AllManifests => manifests::all_manifests(metadata, 0, &[]),
            T::Partitions => PartitionTotals::default().into_batch(metadata),
            T::PositionDeletes => {
                position_deletes::position_deletes(metadata, &DataFile::default(), &[])
            }
            T::Loads => loads::loads(&[]),
            _ => self.rows_of(&[]),
        };
        Ok(self.project(batch?)?.schema())
    }

    /// Reads the metadata table. Rows that come from manifests are streamed.
    pub fn read(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let this = self.clone();
        self.read_unprojected().map(move |batch| this.project(batch?)).boxed()
    }

    fn read_unprojected(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let this = self.clone();
        let metadata = self.metadata().clone();
        let batch = match self.table {
            T::Snapshots => ready(snapshots::snapshots(metadata.snapshots())).boxed(),
            T::History => ready(snapshots::history(&metadata)).boxed(),
            T::MetadataLogEntries => {
                let version = self.operations.version();
                let file = version.file.as_deref().filter(|_| version.metadata == metadata);
                ready(snapshots::metadata_log(&metadata, file)).boxed()
            }
            T::Refs => ready(snapshots::refs(&metadata)).boxed(),
            T::Manifests => {
                async move { manifests::manifests(&metadata, &this.manifests().await?) }.boxed()
            }
            T::AllManifests => {
                let lists = self.lists_of(metadata.snapshots().to_vec());
                let rows =
                    move |(id, list): (_, Vec<_>)| manifests::all_manifests(&metadata, id, &list);
                return lists.map(move |list| rows(list?)).boxed();
            }
            T::Partitions => {
                let add = move |totals: PartitionTotals, entries| {
                    ready(Ok(totals.with(entries, this.metadata())))
                };
                let totals = self.entries().try_fold(PartitionTotals::default(), add);
                totals.map(move |totals| totals?.into_batch(&metadata)).boxed()
            }
            T::PositionDeletes => {
                let context = self.operations.context().clone();
                let read = move |entry: ManifestEntry| {
                    position_deletes::read(context.clone(), metadata.clone(), entry.file)
                };
                let batches =
                    self.entries().map_ok(move |all| stream::iter(all).flat_map(read.clone()));
                return batches.try_flatten().boxed();
            }
            T::Loads => async move {
                let head = this.scan.scanned_snapshot()?;
                loads::loads(this.operations.loads(&metadata, head, MAIN_BRANCH).await?.files())
            }
            .boxed(),
            _ => {
                let batches = self.entries().map_ok(move |entries| {
                    let batches = entries.chunks(ROWS_PER_BATCH).map(|rows| this.rows_of(rows));
                    stream::iter(Vec::from_iter(batches))
                });
                return batches.try_flatten().boxed();
            }
        };
        batch.into_stream().boxed()
    }

    fn metadata(&self) -> &Arc<TableMetadata> {
        self.scan.table_metadata()
    }

    fn project(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(selected) = &self.selected else { return Ok(batch) };
        let position = |name: &String| {
            let unknown =
                |_| Error::invalid("the metadata table has no such column").in_column(name);
            batch.schema_ref().index_of(name).map_err(unknown)
        };
        batch.project(&selected.iter().map(position).collect::<Result<Vec<_>>>()?).or_invalid()
    }

    fn has_metrics(&self) -> bool {
        !matches!(self.table, T::Partitions | T::PositionDeletes)
            && self
                .selected
                .as_ref()
                .is_none_or(|all| all.iter().any(|it| files::needs_metrics(it)))
    }

    fn rows_of(&self, entries: &[ManifestEntry]) -> Result<RecordBatch> {
        match self.table {
            T::Entries | T::AllEntries => {
                files::entries(self.metadata(), entries, self.has_metrics())
            }
            _ => files::files(self.metadata(), entries, self.has_metrics()),
        }
    }

    /// The id and the manifests of each snapshot.
    fn lists_of(
        &self,
        snapshots: Vec<Arc<Snapshot>>,
    ) -> BoxStream<'static, Result<(i64, Vec<ManifestFile>)>> {
        let this = self.clone();
        let lists = stream::iter(snapshots).map(move |snapshot| {
            let this = this.clone();
            async move {
                let context = this.operations.context();
                let (manifests, _) = context.manifest_list(this.metadata(), &snapshot).await?;
                Ok((snapshot.snapshot_id, manifests))
            }
        });
        lists.buffered(LISTS_AT_ONCE).boxed()
    }

    /// The distinct manifests that the metadata table covers, with data manifests first.
    async fn manifests(&self) -> Result<Vec<ManifestFile>> {
        let snapshots = match self.table {
            T::AllEntries | T::AllFiles | T::AllDataFiles | T::AllDeleteFiles => {
                self.metadata().snapshots().to_vec()
            }
            _ => Vec::from_iter(self.scan.scanned_snapshot()?.cloned()),
        };
        let is_wanted = |manifest: &ManifestFile| match self.table {
            T::DataFiles | T::AllDataFiles => manifest.content == ManifestContent::Data,
            T::DeleteFiles | T::AllDeleteFiles | T::PositionDeletes => {
                manifest.content == ManifestContent::Deletes
            }
            _ => true,
        };
        let mut seen = HashSet::new();
        let mut manifests = Vec::new();
        let mut lists = self.lists_of(snapshots);
        while let Some((_, list)) = lists.try_next().await? {
            manifests.extend(
                list.into_iter().filter(|it| is_wanted(it) && seen.insert(it.path.clone())),
            );
        }
        manifests.sort_by_key(|manifest| manifest.content);
        Ok(manifests)
    }

    /// Streams the entries that the metadata table covers, one manifest at a time.
    fn entries(&self) -> BoxStream<'static, Result<Vec<ManifestEntry>>> {
        let this = self.clone();
        let table = self.table;
        let has_metrics = self.has_metrics();
        let metadata = self.metadata().clone();
        let limits = self.operations.context().limits();
        let decode = move |manifest: &ManifestFile, bytes: bytes::Bytes| {
            let mut entries = Vec::new();
            ManifestReader::new(&metadata, &limits).for_each(manifest, &bytes, |entry| {
                let is_wanted = match table {
                    T::Entries | T::AllEntries => true,
                    T::PositionDeletes if entry.content != Content::PositionDeletes => false,
                    _ => entry.status != Status::Deleted,
                };
                if is_wanted {
                    entries.push(entry.to_entry(has_metrics)?);
                }
                Ok(())
            })?;
            Ok(entries)
        };
        let entries = async move {
            Ok(this.operations.context().decode_manifests(this.manifests().await?, decode))
        };
        entries.try_flatten_stream().boxed()
    }
}
