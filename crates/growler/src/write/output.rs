//! Encoding a user's Parquet file, which belongs to no table.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use growler_format::{ErrorKind, Result};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::row_group::{RowGroup, RowGroupWriters};
use crate::batch::in_blocks;
use crate::io::failure::WithKind;
use crate::parquet_file::fits_in_footer;

const ROW_GROUP_ROWS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;
const ENCODER_BYTES: usize = 64 << 20;

/// Encodes batches as a zstd-compressed Parquet file that belongs to no table. Most programs want
/// the crate `growler-files`, which is built on this type.
///
/// `write` and `finish` are blocking calls. Each returns the next bytes of the file, for the caller
/// to store.
///
/// ```
/// # use std::sync::Arc;
/// # use growler::arrow::array::{Int64Array, RecordBatch};
/// let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as _)])?;
/// let mut output = growler::ParquetOutput::new(batch.schema())?;
/// let bytes = [output.write(&batch)?, output.finish()?].concat();
/// assert!(bytes.ends_with(b"PAR1"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ParquetOutput {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    writers: Arc<RowGroupWriters>,
    open: Option<RowGroup>,
    open_rows: usize,
}

impl ParquetOutput {
    /// Starts a file. Fails if Parquet has no type for one of the columns.
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let stored = Arc::new(ArrowSchemaConverter::new().convert(&schema).or_invalid()?);
        let zstd = Compression::ZSTD(Default::default());
        let mut properties = WriterProperties::builder().set_compression(zstd).build();
        if fits_in_footer(schema.fields()) {
            add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
        }
        let properties = Arc::new(properties);
        let writers = RowGroupWriters::new(&stored, &schema, properties.clone(), ENCODER_BYTES)?;
        let file = SerializedFileWriter::new(Vec::new(), stored.root_schema_ptr(), properties);
        let file = file.or_invalid()?;
        Ok(Self { schema, file, writers: writers.into(), open: None, open_rows: 0 })
    }

    /// Adds rows, which must have the file's columns.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            batch.columns().into(),
            &options,
        );
        let blocks = in_blocks(batch.or_invalid()?, self.schema.fields().len());
        let room = self.writers.room(ROW_GROUP_BYTES, ROW_GROUP_BYTES);
        for block in blocks.filter(|block| block.num_rows() > 0) {
            let open = match &mut self.open {
                Some(open) => open,
                none => none.insert(self.writers.start()?),
            };
            open.write(&block)?;
            self.open_rows += block.num_rows();
            if self.open_rows >= ROW_GROUP_ROWS || open.estimated_bytes() >= room {
                self.end_row_group()?;
            }
        }
        Ok(std::mem::take(self.file.inner_mut()))
    }

    /// Ends the file.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        self.end_row_group()?;
        self.file.finish().or_invalid()?;
        self.file.flush().or_kind(ErrorKind::Io)?;
        Ok(std::mem::take(self.file.inner_mut()))
    }

    fn end_row_group(&mut self) -> Result<()> {
        self.open_rows = 0;
        self.open.take().map_or(Ok(()), |open| open.append_to(&mut self.file))
    }
}

impl fmt::Debug for ParquetOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetOutput").field("schema", &self.schema).finish_non_exhaustive()
    }
}
