//! Metadata tables: a table's snapshots, files and other metadata as Arrow batches.

mod columns;
mod files;
mod loads;
mod manifests;
mod partition_column;
mod snapshots;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::ready;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use growler_format::MAIN_BRANCH;
use growler_format::manifest::{DataFile, ManifestFile, ManifestReader, Status};

use crate::Result;
use crate::commit::TableOperations;
use crate::scan::Scan;
use files::PartitionTotals;

/// One of Iceberg's metadata tables. Each has the main columns of the metadata table with the same
/// name in Iceberg Java.
///
/// The `partition` column of `Files` and `Partitions` is a struct of the fields of all partition
/// specs. The column is absent if the table was never partitioned. Each field of the struct has its
/// partition field id in its Arrow metadata, under [`MetadataTable::PARTITION_FIELD_ID`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetadataTable {
    /// Each snapshot that has not expired.
    Snapshots,
    /// Each time that a snapshot became the current one.
    History,
    /// Each branch and tag.
    Refs,
    /// The manifests of one snapshot.
    Manifests,
    /// The data files of one snapshot, followed by its delete files.
    Files,
    /// The totals of one snapshot's files, for each partition of each spec.
    Partitions,
    /// The source files that had been [loaded](crate::Table::loads) as of one snapshot. Only Growler
    /// has this table.
    Loads,
}

impl MetadataTable {
    /// The key of Arrow field metadata that holds a partition field's id.
    pub const PARTITION_FIELD_ID: &str = partition_column::FIELD_ID_KEY;

    /// The metadata table with this lower-case name, such as `snapshots`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "snapshots" => Self::Snapshots,
            "history" => Self::History,
            "refs" => Self::Refs,
            "manifests" => Self::Manifests,
            "files" => Self::Files,
            "partitions" => Self::Partitions,
            "loads" => Self::Loads,
            _ => return None,
        })
    }
}

/// A read of a metadata table, which [`Table::inspect`](crate::Table::inspect) starts.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is read"]
pub struct Inspect {
    operations: TableOperations,
    scan: Scan,
    table: MetadataTable,
}

impl Inspect {
    pub(crate) fn new(operations: TableOperations, scan: Scan, table: MetadataTable) -> Self {
        Self { operations, scan, table }
    }

    /// Makes this read use the same version of the table, and the same snapshot, as `scan`. `scan`
    /// must be of the same table. The scan's filter, columns and limit are ignored.
    pub fn version_of(self, scan: Scan) -> Self {
        Self { scan, ..self }
    }

    /// The schema of the batches.
    pub fn arrow_schema(&self) -> Result<SchemaRef> {
        let metadata = self.scan.table_metadata();
        let batch = match self.table {
            MetadataTable::Snapshots => snapshots::snapshots(&[]),
            MetadataTable::History => snapshots::history(metadata),
            MetadataTable::Refs => snapshots::refs(metadata),
            MetadataTable::Manifests => manifests::manifests(metadata, &[]),
            MetadataTable::Files => files::files(metadata, &[]),
            MetadataTable::Partitions => PartitionTotals::default().into_batch(metadata),
            MetadataTable::Loads => loads::loads(&[]),
        };
        Ok(batch?.schema())
    }

    /// Reads the rows. [`MetadataTable::Files`] gives a batch for each manifest as it is read, and
    /// the other tables give one batch.
    pub fn read(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let this = self.clone();
        let metadata = self.scan.table_metadata().clone();
        let batch = match self.table {
            MetadataTable::Snapshots => ready(snapshots::snapshots(metadata.snapshots())).boxed(),
            MetadataTable::History => ready(snapshots::history(&metadata)).boxed(),
            MetadataTable::Refs => ready(snapshots::refs(&metadata)).boxed(),
            MetadataTable::Manifests => {
                async move { manifests::manifests(&metadata, &this.manifests().await?) }.boxed()
            }
            MetadataTable::Files => {
                let batches = self.live_files().map(move |files| files::files(&metadata, &files?));
                return batches.boxed();
            }
            MetadataTable::Partitions => {
                let add = |totals: PartitionTotals, files| ready(Ok(totals.with(files)));
                let totals = self.live_files().try_fold(PartitionTotals::default(), add);
                totals.map(move |totals| totals?.into_batch(&metadata)).boxed()
            }
            MetadataTable::Loads => async move {
                let head = this.scan.scanned_snapshot()?;
                loads::loads(this.operations.loads(&metadata, head, MAIN_BRANCH).await?.files())
            }
            .boxed(),
        };
        batch.into_stream().boxed()
    }

    /// The snapshot's manifests, with data manifests before delete manifests.
    async fn manifests(&self) -> Result<Vec<ManifestFile>> {
        let Some(snapshot) = self.scan.scanned_snapshot()? else { return Ok(Vec::new()) };
        let metadata = self.scan.table_metadata();
        let (mut manifests, _) =
            self.operations.context().manifest_list(metadata, snapshot).await?;
        manifests.sort_by_key(|manifest| manifest.content);
        Ok(manifests)
    }

    /// The live files of each manifest in turn, without their column metrics.
    fn live_files(&self) -> BoxStream<'static, Result<Vec<DataFile>>> {
        let this = self.clone();
        let metadata = self.scan.table_metadata().clone();
        let limits = self.operations.context().limits();
        let files = async move {
            Ok(this.operations.context().decode_manifests(
                this.manifests().await?,
                move |manifest, bytes| {
                    let mut files = Vec::new();
                    ManifestReader::new(&metadata, &limits).for_each(
                        manifest,
                        &bytes,
                        |entry| {
                            if entry.status != Status::Deleted {
                                files.push(entry.to_file()?);
                            }
                            Ok(())
                        },
                    )?;
                    Ok(files)
                },
            ))
        };
        files.try_flatten_stream().boxed()
    }
}
