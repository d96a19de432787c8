//! Parquet input, decoded on all cores.

use std::fs::File;
use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema};
use growler::{Error, Result, Schema};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::source::Source;
use super::{in_background, int96};

const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct ParquetFile {
    source: Arc<Source>,
    metadata: ArrowReaderMetadata,
    /// A column whose times lose digits as they are decoded.
    floored_column: Option<String>,
    cores: usize,
}

impl ParquetFile {
    pub(super) fn open(source: Arc<Source>, threads: Option<NonZeroUsize>) -> Result<Self> {
        let file = File::open(source.path())?;
        let load = || {
            let with_page_counts = ArrowReaderOptions::new().with_encoding_stats_as_mask(false);
            let metadata = ArrowReaderMetadata::load(&file, with_page_counts)?;
            int96::with_fitting_units(file, metadata)
        };
        let loaded = growler::catch_panic(load).map_err(|panic| unreadable(panic.message()))?;
        let (metadata, floored_column) = loaded.map_err(unreadable)?;
        for field in metadata.schema().fields() {
            if field.extension_type_name() == Some("pandas.period") {
                source.note(&format!(
                    "column `{}` has pandas periods, stored as their ordinals; `to_timestamp()` gives times",
                    field.name()
                ));
            }
        }
        let cores = threads.or_else(|| std::thread::available_parallelism().ok());
        Ok(Self { source, metadata, floored_column, cores: cores.map_or(1, usize::from) })
    }

    /// The columns for a new table, where `long` cannot hold every unsigned number.
    pub(super) fn fields(&self) -> Fields {
        let chunks = || self.metadata.metadata().row_groups().iter().flat_map(|it| it.columns());
        let exceeds_long = |name: &String| {
            chunks().filter(|chunk| chunk.column_path().parts() == std::slice::from_ref(name)).any(|chunk| {
                matches!(chunk.statistics(), Some(Statistics::Int64(it)) if it.max_opt().is_some_and(|max| *max < 0))
            })
        };
        let fields = self.metadata.schema().fields().iter().filter(|it| !is_row_label(it));
        let fields = fields.map(|field| match field.data_type() {
            DataType::UInt64 if exceeds_long(field.name()) => {
                Arc::new(field.as_ref().clone().with_data_type(DataType::Decimal128(20, 0)))
            }
            _ => field.clone(),
        });
        fields.collect()
    }

    pub(super) fn row_count(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// About the most that decoding a row group holds: a page of each column, and a dictionary.
    fn page_bytes(&self) -> usize {
        let of_column = |chunk: &ColumnChunkMetaData| {
            let counts = chunk.page_encoding_stats().into_iter().flatten();
            let pages = counts.map(|it| i64::from(it.count)).sum::<i64>().max(1);
            let bytes = chunk.uncompressed_size().max(0);
            (bytes / pages).saturating_mul(2).min(bytes) as usize
        };
        let groups = self.metadata.metadata().row_groups().iter();
        let of_group = |it: &RowGroupMetaData| {
            it.columns().iter().map(of_column).fold(0, usize::saturating_add)
        };
        groups.map(of_group).max().unwrap_or(0)
    }

    /// The rows in order. Later row groups are decoded ahead, with their rows and their pages
    /// each within an eighth of `memory`.
    pub(super) fn batches(
        self,
        table: Arc<Schema>,
        memory: usize,
        truncate_nanos: bool,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        if let Some(column) = self.floored_column.as_ref().filter(|_| !truncate_nanos) {
            let error = Error::invalid(
                "it has nanoseconds as well as years outside 1677 to 2262, and no type holds both; \
                 `--truncate-nanos` floors times to microseconds",
            );
            return stream::iter([Err(error.in_column(column))]).boxed();
        }
        let threads = self.cores.min((memory >> 27).max(2));
        let ahead = (memory / 8 / threads / BATCH_BYTES).min(2 * threads);
        let (groups, empty) = (
            0..self.metadata.metadata().num_row_groups(),
            RecordBatch::new_empty(self.metadata.schema().clone()),
        );
        let at_once = (memory / 8 / self.page_bytes().max(1)).clamp(1, threads + 1);
        let source = self.source.clone();
        let started = stream::iter(groups).map(move |group| {
            let file = self.clone();
            future::ready(in_background(ahead, move || file.read(group)))
        });
        let batches = stream::iter([Ok(empty)]).chain(started.buffered(at_once).flatten());
        batches.map(move |batch| with_names_of(&table, batch?, &source)).boxed()
    }

    fn read(self, group: usize) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let stored = self.metadata.metadata().row_group(group);
        let row_bytes = (stored.total_byte_size() / stored.num_rows().max(1))
            .max(8 * stored.num_columns() as i64)
            .max(1);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            File::open(self.source.path())?,
            self.metadata,
        );
        let reader = builder
            .with_row_groups(vec![group])
            .with_batch_size((BATCH_BYTES / row_bytes as usize).max(1))
            .build();
        Ok(reader.map_err(unreadable)?.map(|batch| batch.map_err(unreadable)))
    }
}

/// What pandas makes of the row numbers of a frame that was filtered or sorted.
fn is_row_label(field: &Field) -> bool {
    field.name() == "__index_level_0__" && field.data_type().is_integer()
}

/// Where the table has no such column, drops the spaces around a name, and row labels.
fn with_names_of(table: &Schema, batch: RecordBatch, source: &Source) -> Result<RecordBatch> {
    let is_known = |name: &str| !matches!(Schema::position(table.fields(), name), Ok(None));
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let (name, mut field) = (field.name(), field.clone());
        if is_row_label(&field) && !is_known(name) {
            source
                .note(&format!("left out `{name}`, the frame's unnamed index; name it to keep it"));
            continue;
        }
        if name.trim() != name && !is_known(name) && is_known(name.trim()) {
            Arc::make_mut(&mut field).set_name(name.trim());
        }
        columns.push((field, array.clone()));
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), arrays).map_err(unreadable)
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it cannot be read as Parquet: {error}"))
}
