//! Parquet input, decoded on all cores.

use std::fs::File;
use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Fields};
use growler::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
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
        let (metadata, floored_column) =
            ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())
                .and_then(|metadata| int96::with_fitting_units(file, metadata))
                .map_err(unreadable)?;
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
        let fields = self.metadata.schema().fields().iter().map(|field| match field.data_type() {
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

    /// The rows in order. Later row groups are decoded ahead, within an eighth of `memory`.
    pub(super) fn batches(
        self,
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
        let started = stream::iter(groups).map(move |group| {
            let file = self.clone();
            future::ready(in_background(ahead, move || file.read(group)))
        });
        stream::iter([Ok(empty)]).chain(started.buffered(threads + 1).flatten()).boxed()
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

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it cannot be read as Parquet: {error}"))
}
