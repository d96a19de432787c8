//! Encoding a part as Parquet: one row group, in which all columns' pages start at the same rows.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use growler_format::Result;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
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

/// A page ends once it has this many rows. A full manifest of Growler's is then exactly one page.
pub(super) const PAGE_ROWS: usize = 1000;

/// A part that is being written. It is held in memory, encoded.
pub(super) struct PartWriter {
    directory: Directory,
    columns: BTreeMap<Column, ColumnWriter>,
    /// The number of rows in each call of [`Self::write`]. Pages end where those calls decide, so a
    /// column that first appears later must repeat them.
    lengths: Vec<usize>,
}

struct ColumnWriter {
    field: Field,
    writer: ArrowColumnWriter,
}

impl PartWriter {
    pub(super) fn new(table_uuid: Option<Uuid>) -> Self {
        let directory = Directory { table_uuid, ..Directory::default() };
        Self { directory, columns: BTreeMap::new(), lengths: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.directory.manifests.is_empty()
    }

    pub(super) fn memory(&self) -> usize {
        self.columns.values().map(|column| column.writer.memory_size()).sum()
    }

    pub(super) fn write(&mut self, rows: Rows) -> Result<()> {
        let start: usize = self.lengths.iter().sum();
        self.directory.types.extend(rows.types);
        self.directory.manifests.extend(rows.manifests.into_iter().map(|mut manifest| {
            manifest.rows = manifest.rows.map(|rows| start + rows.start..start + rows.end);
            manifest
        }));
        for (column, values) in &rows.columns {
            if !self.columns.contains_key(column) {
                let mut new = ColumnWriter::new(*column, values.data_type()).or_invalid()?;
                self.lengths.iter().try_for_each(|length| new.write_nulls(*length)).or_invalid()?;
                self.columns.insert(*column, new);
            }
        }
        for (column, writer) in &mut self.columns {
            let written = match rows.columns.get(column) {
                Some(values) => writer.write(values),
                None => writer.write_nulls(rows.count),
            };
            written.or_invalid()?;
        }
        self.lengths.push(rows.count);
        Ok(())
    }

    /// Returns the part's name and contents.
    pub(super) fn finish(self, id: Uuid) -> Result<(PartName, Vec<u8>)> {
        let directory = serde_json::to_string(&self.directory).or_invalid()?;
        seal(self.into_parquet(directory).or_invalid()?, id)
    }

    fn into_parquet(mut self, directory: String) -> ParquetResult<Vec<u8>> {
        if self.columns.is_empty() {
            self.columns.insert(Column::Path, ColumnWriter::new(Column::Path, &DataType::Binary)?);
        }
        let fields: Vec<Field> = self.columns.values().map(|it| it.field.clone()).collect();
        let bytes: usize =
            self.columns.values().map(|it| it.writer.get_estimated_total_bytes()).sum();
        // The spare room is for the page indexes, checksums and footer.
        let file = Vec::with_capacity(bytes + bytes / 8);
        let mut file = start_file(file, &Schema::new(fields), WriterProperties::new())?;
        file.append_key_value_metadata(KeyValue::new(DIRECTORY_KEY.to_owned(), directory));
        let mut row_group = file.next_row_group()?;
        for column in self.columns.into_values() {
            column.writer.close()?.append_to_row_group(&mut row_group)?;
        }
        row_group.close()?;
        file.into_inner()
    }
}

impl ColumnWriter {
    fn new(column: Column, ty: &DataType) -> ParquetResult<Self> {
        // There is no compression and no dictionary, so that any page can be decoded alone, and at
        // the speed of memory. The delta encodings make the many constant columns tiny.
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
        let field = Field::new(column.to_string(), ty.clone(), true);
        let schema = Arc::new(Schema::new(vec![field.clone()]));
        // A column's writer can only be made for a file, but its chunk can then join any other.
        let file = start_file(std::io::sink(), &schema, properties.build())?;
        let mut writers =
            ArrowRowGroupWriterFactory::new(&file, schema).create_column_writers(0)?;
        Ok(Self { field, writer: writers.remove(0) })
    }

    fn write(&mut self, values: &ArrayRef) -> ParquetResult<()> {
        compute_leaves(&self.field, values)?.iter().try_for_each(|leaf| self.writer.write(leaf))
    }

    fn write_nulls(&mut self, rows: usize) -> ParquetResult<()> {
        self.write(&new_null_array(self.field.data_type(), rows))
    }
}

fn start_file<W: Write + Send>(
    out: W,
    schema: &Schema,
    properties: WriterProperties,
) -> ParquetResult<SerializedFileWriter<W>> {
    let schema = ArrowSchemaConverter::new().convert(schema)?;
    SerializedFileWriter::new(out, schema.root_schema_ptr(), Arc::new(properties))
}
