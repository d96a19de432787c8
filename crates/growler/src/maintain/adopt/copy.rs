//! Copying the files that `Table::adopt` cannot add to a table in place.
//!
//! Adoption normally leaves a user's Parquet files where they are. If other engines would misread a
//! file, its rows are instead written to new files in the table's own folder.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Fields, Int64Type};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use growler_format::manifest::{DataFile, FileFormat};
use growler_format::{NameMapping, Result, TableMetadata, Transform};
use growler_plan::FileTask;
use roaring::RoaringTreemap;

use crate::commit::TableOperations;
use crate::io::failure::WithKind;
use crate::orc_avro::Reading;
use crate::parquet_file::conventions::Conventions;
use crate::read::{FileColumns, ParquetFile, Selection, StoredOrcAvro};
use crate::scan::Scan;
use crate::write::{FileWriter, WriteOptions, Written};

/// Why a file cannot be adopted in place, and is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CopyReason {
    HiddenRows,
    PandasIndex,
    LegacyCalendar,
    Nanoseconds,
    Milliseconds,
    UnmarkedText,
    LikeAnEarlierVersion,
}

impl CopyReason {
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::HiddenRows => "a footer that counts no rows hides them from some readers",
            Self::PandasIndex => "Iceberg's readers do not see an index in pandas' metadata",
            Self::LegacyCalendar => "Iceberg's readers misread the legacy calendar",
            Self::Nanoseconds => "Spark would take the nanoseconds for microseconds",
            Self::Milliseconds => "Spark's vectorized reader misreads milliseconds",
            Self::UnmarkedText => "Spark and DuckDB misread text that is stored as bytes",
            Self::LikeAnEarlierVersion => {
                "format version 1 cannot tell a file from an earlier one of its name and size"
            }
        }
    }

    /// Returns the reason, if any, to copy `file` because of how Spark, pandas or another program
    /// wrote it. If statistics do not rule out dates in Spark's legacy calendar, this reads the
    /// values to look for such dates.
    pub(super) async fn of_conventions(
        file: &ParquetFile,
        conventions: &Conventions,
    ) -> Result<Option<Self>> {
        if conventions.hides_its_rows {
            return Ok(Some(Self::HiddenRows));
        }
        if conventions.index.is_some() {
            return Ok(Some(Self::PandasIndex));
        }
        if conventions.calendar.leaves.is_empty() {
            return Ok(None);
        }
        // Read every leaf of each affected top-level column, because a map cannot be decoded
        // without both its keys and its values.
        let schema = file.metadata.parquet_schema();
        let root = |leaf: &usize| schema.get_column_root_idx(*leaf);
        let roots: BTreeSet<usize> = conventions.calendar.leaves.iter().map(root).collect();
        let leaves: Vec<usize> =
            (0..schema.num_columns()).filter(|leaf| roots.contains(&root(leaf))).collect();
        for group in file.row_groups() {
            let rows = file.fetch_rows(&group, &leaves).await?;
            let calendar = conventions.calendar.clone();
            let leaves = leaves.clone();
            let looking = rows.run(move |rows| {
                while let Some((batch, _)) = rows.next_batch()? {
                    if calendar.rebase(&batch, &mut leaves.iter().copied())? != batch.columns() {
                        return Ok(true);
                    }
                }
                Ok(false)
            });
            if looking.await?.0 {
                return Ok(Some(Self::LegacyCalendar));
            }
        }
        Ok(None)
    }
}

/// Writes copies of files into the table's folder. The table's schema must already have the files'
/// columns.
pub(super) struct Copier {
    pub(super) table: TableOperations,
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) mapping: NameMapping,
    pub(super) options: WriteOptions,
}

/// A file to be copied.
pub(super) struct Original {
    /// The file's manifest entry, with its partition values. The copy stores those values as
    /// columns.
    pub(super) file: DataFile,
    pub(super) stamp: String,
    /// The table's scan task for this file, if the file has deletes that the copy must apply.
    pub(super) with_deletes: Option<FileTask>,
}

/// Converts a file's batches to the table's schema, and drops the deleted rows.
struct Conversion {
    layout: FileColumns,
    selection: Selection,
    live: Option<RoaringTreemap>,
}

impl Copier {
    pub(super) async fn copy(&self, original: Original) -> Result<Written> {
        let path = original.file.path.clone();
        self.write(original).await.map_err(|error| error.in_file(path))
    }

    async fn write(&self, original: Original) -> Result<Written> {
        let Self { table, metadata, options, .. } = self;
        let writer =
            FileWriter::new(table.context(), metadata, metadata.schema(), options.clone())?;
        if original.file.format != FileFormat::Parquet {
            let stored =
                StoredOrcAvro::open(table.context(), &original.file, Some(original.stamp.clone()))
                    .await?;
            let conversion = self.conversion(original, stored.file.schema().fields()).await?;
            let reading = Reading { truncate_nanos: true, keeps_nanos: false, is_in_table: true };
            return writer
                .write_all(
                    stored
                        .read_all(reading, move |batch, rows| conversion.apply(batch, rows.start)),
                )
                .await;
        }
        let file =
            ParquetFile::open_stamped(table.context(), &original.file, &original.stamp).await?;
        let conventions = &Conventions::of(file.metadata.metadata())?;
        let conversion = Arc::new(
            self.conversion(original, &conventions.fields(file.metadata.schema().fields())).await?,
        );
        let leaves: Vec<usize> = (0..file.metadata.parquet_schema().num_columns()).collect();
        let file = &file;
        let leaves = &leaves;
        let conversion = &conversion;
        let row_groups = stream::iter(file.row_groups())
            .then(move |group| async move { file.fetch_rows(&group, leaves).await });
        let batches = row_groups.map_ok(move |rows| {
            stream::try_unfold(rows, move |rows| {
                let conversion = conversion.clone();
                let conventions = conventions.clone();
                let converting = rows.run(move |rows| {
                    let Some((stored, at)) = rows.next_batch()? else { return Ok(None) };
                    let first_row = at.first().map_or(0, |positions| positions.start);
                    conversion.apply(conventions.restore(stored, first_row)?, first_row).map(Some)
                });
                converting.map_ok(|(batch, rows)| batch.map(|batch| (batch, rows)))
            })
        });
        writer.write_all(batches.try_flatten().boxed()).await
    }

    /// Prepares the conversion of the rows of `original`, whose columns in the file are `stored`.
    async fn conversion(&self, original: Original, stored: &Fields) -> Result<Conversion> {
        let spec = self.metadata.specs().iter().filter(|it| it.spec_id == original.file.spec_id);
        let keys = spec.flat_map(|spec| &spec.fields).zip(original.file.partition);
        let identities = keys.filter(|(field, _)| field.transform == Transform::Identity);
        let constants =
            identities.filter_map(|(field, value)| Some((field.source_id?, value))).collect();
        Ok(Conversion {
            layout: FileColumns::new(stored, Some(&self.mapping), constants)?,
            selection: Selection::new(self.metadata.schema(), None)?,
            live: match original.with_deletes {
                Some(task) => Some(self.live_positions(task).await?),
                None => None,
            },
        })
    }

    async fn live_positions(&self, task: FileTask) -> Result<RoaringTreemap> {
        let mut batches =
            Scan::new(&self.table, self.table.metadata()).select(["_pos"]).read_tasks(vec![task]);
        let mut live = RoaringTreemap::new();
        while let Some(batch) = batches.try_next().await? {
            let positions = batch.column(0).as_primitive::<Int64Type>().values();
            live.extend(positions.iter().map(|position| *position as u64));
        }
        Ok(live)
    }
}

impl Conversion {
    fn apply(&self, mut rows: RecordBatch, first_row: u64) -> Result<RecordBatch> {
        if let Some(live) = &self.live {
            let positions = (first_row..).take(rows.num_rows());
            let is_live: BooleanArray = positions.map(|it| Some(live.contains(it))).collect();
            rows = filter_record_batch(&rows, &is_live).or_corrupt()?;
        }
        let columns = self.selection.columns.iter().map(|path| self.layout.column(path, &rows));
        let columns = columns.collect::<Result<_>>()?;
        RecordBatch::try_new(self.selection.schema.clone(), columns).or_corrupt()
    }
}
