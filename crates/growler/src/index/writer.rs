//! Encoding a *part*: one Parquet file of the plan index, which is a columnar copy of manifest
//! entries. A part has one row group, and its pages start at the same rows in every column.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use futures::future::try_join_all;
use growler_format::Result;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Encoding;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use uuid::Uuid;

use super::columns::Column;
use super::envelope::{PartName, seal};
use super::part::{DIRECTORY_KEY, Directory};
use super::rows::Rows;
use crate::io::failure::WithKind;
use crate::io::runtime::Runtime;

/// A page ends once it has this many rows. The manifests that Growler writes have the same limit on
/// their entries, so a full manifest fills one page.
pub(super) const PAGE_ROWS: usize = 1000;

/// Collects the rows of a part in memory until `finish` is called.
///
/// `finish` encodes the rows column by column. Encoding them as they arrive would need an encoder
/// for every column at once. Each takes a megabyte or more, and a part can have thousands of
/// columns.
pub(super) struct PartWriter {
    directory: Directory,
    /// The number of rows in each batch so far. `rows` is their sum.
    lengths: Vec<usize>,
    rows: usize,
    /// Each column's arrays, by batch number. If a batch has no array, the column is all null in
    /// it.
    columns: BTreeMap<Column, BTreeMap<usize, ArrayRef>>,
}

impl PartWriter {
    pub(super) fn new(table_uuid: Option<Uuid>) -> Self {
        let directory = Directory { table_uuid, ..Directory::default() };
        Self { directory, lengths: Vec::new(), rows: 0, columns: BTreeMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.directory.manifests.is_empty()
    }

    pub(super) fn decoded_bytes(&self) -> u64 {
        self.directory.decoded_bytes
    }

    pub(super) fn add(&mut self, batch: Rows) {
        let start = self.rows;
        self.directory.types.extend(batch.types);
        self.directory.manifests.extend(batch.manifests.into_iter().map(|mut manifest| {
            manifest.rows = manifest.rows.map(|rows| start + rows.start..start + rows.end);
            manifest
        }));
        for (column, values) in batch.columns {
            self.directory.decoded_bytes += values.get_array_memory_size() as u64;
            self.columns.entry(column).or_default().insert(self.lengths.len(), values);
        }
        self.lengths.push(batch.count);
        self.rows += batch.count;
    }

    /// Encodes the part on all cores, and returns its name and contents.
    pub(super) async fn finish(mut self, runtime: &Runtime) -> Result<(PartName, Vec<u8>)> {
        // Parquet needs a column even if there is no row.
        self.columns.entry(Column::Path).or_default();
        let lengths: Arc<[usize]> = self.lengths.into();
        let encoding = self.columns.into_iter().map(|(column, batches)| {
            let lengths = lengths.clone();
            runtime.compute(move || encode(column, batches, &lengths).or_invalid())
        });
        let columns = try_join_all(Vec::from_iter(encoding)).await?;
        let directory = serde_json::to_string(&self.directory).or_invalid()?;
        let id = runtime.uuid();
        runtime.compute(move || seal(assemble(columns, directory).or_invalid()?, id)).await
    }
}

/// Encodes one column. Page boundaries depend only on `lengths`, the number of rows in each batch,
/// so they are the same in every column.
fn encode(
    column: Column,
    mut batches: BTreeMap<usize, ArrayRef>,
    lengths: &[usize],
) -> ParquetResult<(Field, ArrowColumnChunk)> {
    let ty = batches.values().next().map_or(DataType::Binary, |it| it.data_type().clone());
    // Use no compression and no dictionary, so that any page can be decoded quickly and on its own.
    // The delta encodings still make constant columns tiny, and many columns are constant.
    let encoding = match ty {
        DataType::Int64 => Encoding::DELTA_BINARY_PACKED,
        DataType::Binary => Encoding::DELTA_BYTE_ARRAY,
        _ => Encoding::PLAIN,
    };
    let statistics =
        if column.prunes() { EnabledStatistics::Page } else { EnabledStatistics::None };
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(encoding)
        .set_statistics_enabled(statistics)
        .set_write_batch_size(PAGE_ROWS)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_data_page_size_limit(1 << 30);
    let field = Field::new(column.to_string(), ty, true);
    let schema = Arc::new(Schema::new(vec![field.clone()]));
    // The `parquet` crate needs a file writer in order to make a column writer, so start a dummy
    // file. `assemble` adds the encoded chunk to the real file.
    let file = start_file(std::io::sink(), &schema, properties.build())?;
    let mut writer =
        ArrowRowGroupWriterFactory::new(&file, schema).create_column_writers(0)?.remove(0);
    for (position, length) in lengths.iter().enumerate() {
        let values = batches.remove(&position);
        let values = values.unwrap_or_else(|| new_null_array(field.data_type(), *length));
        compute_leaves(&field, &values)?.iter().try_for_each(|leaf| writer.write(leaf))?;
    }
    Ok((field, writer.close()?))
}

fn assemble(columns: Vec<(Field, ArrowColumnChunk)>, directory: String) -> ParquetResult<Vec<u8>> {
    let (fields, chunks): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let bytes = chunks.iter().map(|chunk| chunk.close().bytes_written as usize).sum::<usize>();
    // The spare room is for the page indexes, checksums and footer.
    let file = Vec::with_capacity(bytes + bytes / 16);
    let mut file = start_file(file, &Schema::new(fields), WriterProperties::new())?;
    file.append_key_value_metadata(KeyValue::new(DIRECTORY_KEY.to_owned(), directory));
    let mut row_group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
    row_group.close()?;
    file.into_inner()
}

fn start_file<W: Write + Send>(
    out: W,
    schema: &Schema,
    properties: WriterProperties,
) -> ParquetResult<SerializedFileWriter<W>> {
    let schema = ArrowSchemaConverter::new().convert(schema)?;
    SerializedFileWriter::new(out, schema.root_schema_ptr(), Arc::new(properties))
}
