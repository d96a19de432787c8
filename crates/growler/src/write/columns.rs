//! Encoding the columns of one Parquet row group in parallel.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use bytes::Bytes;
use growler_format::Result;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowLeafColumn, ArrowRowGroupWriterFactory,
    compute_leaves,
};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};
use rayon::prelude::*;

use super::flat::{FlatWriter, flat_writer, is_flat};
use crate::io::failure::WithKind;

/// Below this many rows, handing columns to other threads costs more than it saves.
const ROWS_WORTH_SHARING: usize = 4096;

/// The estimated memory of an empty column encoder. The first figure is for Growler's own encoder.
/// The second is for the `parquet` crate's, which holds its own zstd contexts.
const FLAT_ENCODER_BYTES: usize = 48 << 10;
const OTHER_ENCODER_BYTES: usize = 320 << 10;

/// The `PAR1` that starts a file.
const MAGIC_BYTES: usize = 4;

/// Chooses each column's encoder. Growler's own encoder, in [`super::flat`], handles most top-level
/// numbers, times and text. The `parquet` crate handles all other columns.
pub(super) struct ColumnWriters {
    schema: Arc<SchemaDescriptor>,
    properties: Arc<WriterProperties>,
    /// For each top-level field, whether Growler's own encoder writes it.
    is_flat: Vec<bool>,
    others: ArrowRowGroupWriterFactory,
    others_schema: TypePtr,
}

/// A column chunk's bytes, and its description for the footer.
pub(super) type EncodedChunk = (Bytes, ColumnCloseResult);

/// The columns of a row group, while they are being encoded.
pub(super) struct Encoders {
    /// One encoder for each Parquet column.
    columns: Vec<Column>,
    writers: Arc<ColumnWriters>,
    rows: usize,
    may_share: bool,
}

enum Column {
    Flat(Box<dyn FlatWriter>),
    Other(Box<ArrowColumnWriter>),
}

enum Input<'a> {
    Flat(&'a ArrayRef),
    Other(Box<ArrowLeafColumn>),
}

enum Chunk {
    Flat(Bytes, Box<ColumnCloseResult>),
    Other(Box<ArrowColumnChunk>),
}

impl ColumnWriters {
    pub(super) fn new(
        schema: &Arc<SchemaDescriptor>,
        arrow: &ArrowSchema,
        properties: Arc<WriterProperties>,
    ) -> Result<Self> {
        let mut flat = vec![false; arrow.fields().len()];
        for (leaf, column) in schema.columns().iter().enumerate() {
            let field = schema.get_column_root_idx(leaf);
            flat[field] = is_flat(column, arrow.field(field).data_type(), &properties);
        }
        let others: Vec<usize> = (0..flat.len()).filter(|field| !flat[*field]).collect();
        let fields = others.iter().map(|field| schema.root_schema().get_fields()[*field].clone());
        let root = ParquetType::group_type_builder("table").with_fields(fields.collect()).build();
        let others_schema = Arc::new(root.or_invalid()?);
        let nowhere =
            SerializedFileWriter::new(std::io::sink(), others_schema.clone(), properties.clone());
        let arrow = Arc::new(arrow.project(&others).or_invalid()?);
        let others = ArrowRowGroupWriterFactory::new(&nowhere.or_invalid()?, arrow);
        Ok(Self { schema: schema.clone(), properties, is_flat: flat, others, others_schema })
    }

    pub(super) fn encoder_bytes(&self) -> usize {
        let flat = self.is_flat.iter().filter(|is_flat| **is_flat).count();
        flat * FLAT_ENCODER_BYTES + (self.schema.num_columns() - flat) * OTHER_ENCODER_BYTES
    }

    pub(super) fn start(self: &Arc<Self>) -> Result<Encoders> {
        // The row group's index matters only to encryption.
        let mut others = self.others.create_column_writers(0).or_invalid()?.into_iter();
        let columns = self.schema.columns().iter().enumerate().filter_map(|(leaf, column)| {
            Some(match self.is_flat[self.schema.get_column_root_idx(leaf)] {
                true => Column::Flat(flat_writer(column.clone(), &self.properties)),
                false => Column::Other(Box::new(others.next()?)),
            })
        });
        Ok(Encoders { columns: columns.collect(), writers: self.clone(), rows: 0, may_share: true })
    }

    /// Returns each chunk's bytes. For a chunk that the `parquet` crate encoded, the only way to
    /// get the bytes is to write the chunk to a file. So this writes those chunks to a file in
    /// memory, and slices them out again.
    fn take_bytes(&self, chunks: Vec<Chunk>) -> ParquetResult<Vec<EncodedChunk>> {
        let schema = self.others_schema.clone();
        let mut file = SerializedFileWriter::new(Vec::new(), schema, self.properties.clone())?;
        let mut group = file.next_row_group()?;
        let mut columns = Vec::new();
        for chunk in chunks {
            columns.push(match chunk {
                Chunk::Flat(bytes, closed) => (Some(bytes), *closed),
                Chunk::Other(mut chunk) => {
                    let bloom_filter = chunk.close_mut().bloom_filter.take();
                    let closed = ColumnCloseResult { bloom_filter, ..chunk.close().clone() };
                    chunk.append_to_row_group(&mut group)?;
                    (None, closed)
                }
            });
        }
        group.close()?;
        file.flush()?;
        let mut others = Bytes::from(std::mem::take(file.inner_mut())).slice(MAGIC_BYTES..);
        let columns = columns.into_iter().map(|(flat, closed)| {
            let length = closed.metadata.compressed_size() as usize;
            (flat.unwrap_or_else(|| others.split_to(length)), closed)
        });
        Ok(columns.collect())
    }
}

impl Encoders {
    /// Makes the calling thread encode all the columns itself. Otherwise it hands columns to other
    /// threads, and may pick up unrelated work from the thread pool while it waits for them.
    pub(super) fn on_one_thread(self) -> Self {
        Self { may_share: false, ..self }
    }

    pub(super) fn write(&mut self, fields: &[FieldRef], arrays: &[ArrayRef]) -> Result<()> {
        let mut inputs = Vec::with_capacity(self.columns.len());
        for ((field, array), is_flat) in fields.iter().zip(arrays).zip(&self.writers.is_flat) {
            if *is_flat {
                inputs.push(Input::Flat(array));
            } else {
                let leaves = compute_leaves(field, array).or_invalid()?;
                inputs.extend(leaves.into_iter().map(|leaf| Input::Other(Box::new(leaf))));
            }
        }
        let rows = arrays.first().map_or(0, |array| array.len());
        self.rows += rows;
        let per_thread = self.columns_per_thread(rows);
        let columns = self.columns.par_iter_mut().zip(&inputs);
        columns.with_min_len(per_thread).try_for_each(|pair| match pair {
            (Column::Flat(column), Input::Flat(array)) => column.write(array),
            (Column::Other(column), Input::Other(leaf)) => column.write(leaf).or_invalid(),
            _ => Err(growler_format::Error::invalid("the rows do not have the table's columns")),
        })
    }

    pub(super) fn estimated_bytes(&self) -> usize {
        let each = self.columns.iter().map(|column| match column {
            Column::Flat(column) => column.estimated_bytes(),
            Column::Other(column) => column.get_estimated_total_bytes(),
        });
        each.sum()
    }

    pub(super) fn memory(&self) -> usize {
        self.writers.encoder_bytes() + self.estimated_bytes()
    }

    pub(super) fn close(self) -> Result<Vec<EncodedChunk>> {
        let per_thread = self.columns_per_thread(self.rows);
        let columns = self.columns.into_par_iter().with_min_len(per_thread);
        let chunks = columns.map(|column| match column {
            Column::Flat(writer) => {
                writer.close().map(|(bytes, closed)| Chunk::Flat(bytes, Box::new(closed)))
            }
            Column::Other(writer) => {
                writer.close().map(|chunk| Chunk::Other(Box::new(chunk))).or_invalid()
            }
        });
        self.writers.take_bytes(chunks.collect::<Result<_>>()?).or_invalid()
    }

    fn columns_per_thread(&self, rows: usize) -> usize {
        if self.may_share && rows >= ROWS_WORTH_SHARING { 1 } else { usize::MAX }
    }
}
