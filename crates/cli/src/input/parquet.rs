//! Parquet input, decoded on all cores.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::SchemaRef;
use growler::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use super::in_background;

const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct ParquetFile {
    path: Arc<PathBuf>,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// `None` if the file is not Parquet.
    pub(super) fn open(path: &Path) -> Result<Option<Self>> {
        let (file, mut magic) = (File::open(path)?, Vec::new());
        (&file).take(4).read_to_end(&mut magic)?;
        if magic != b"PAR1" && path.extension().is_none_or(|extension| extension != "parquet") {
            return Ok(None);
        }
        let metadata =
            ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(unreadable)?;
        Ok(Some(Self { path: Arc::new(path.to_owned()), metadata }))
    }

    pub(super) fn schema(&self) -> SchemaRef {
        self.metadata.schema().clone()
    }

    pub(super) fn row_count(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// The rows in order. Later row groups are decoded ahead, within an eighth of `memory`.
    pub(super) fn batches(self, memory: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let threads = std::thread::available_parallelism().map_or(1, Into::into);
        let ahead = memory / 8 / threads / BATCH_BYTES;
        let (groups, empty) =
            (0..self.metadata.metadata().num_row_groups(), RecordBatch::new_empty(self.schema()));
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
            File::open(&*self.path)?,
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
