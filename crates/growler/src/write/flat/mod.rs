//! Growler's own Parquet encoder for flat columns: top-level columns of numbers and times, which
//! make up most of a typical table.
//!
//! The `parquet` crate's writer handles every nesting and codec, which makes it slower per value.
//! It also creates a new zstd context for each column of each file. This encoder writes the same
//! kinds of pages, but takes a whole slice of values at a time. It supports only zstd with version
//! 1 pages.

mod dictionary;
mod hybrid;
mod number;
mod pages;

use arrow::array::{Array, BooleanBufferBuilder};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ToByteSlice;
use bytes::Bytes;
use growler_format::Result;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::ColumnDescPtr;

use dictionary::Dictionary;
use number::{Extremes, Number};
use pages::Pages;

/// Encodes one column of one row group.
pub(super) trait FlatWriter: Send {
    /// Adds an array, whose values must have the column's physical type.
    fn write(&mut self, array: &dyn Array) -> Result<()>;

    /// Estimates the column's size if it were closed now.
    fn estimated_bytes(&self) -> usize;

    fn close(self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)>;
}

/// Whether [`flat_writer`] can encode `column`, given an array of its physical type.
pub(super) fn is_flat(column: &ColumnDescPtr, properties: &WriterProperties) -> bool {
    use Physical::{DOUBLE, FLOAT, INT32, INT64};
    column.path().parts().len() == 1
        && matches!(column.physical_type(), INT32 | INT64 | FLOAT | DOUBLE)
        && matches!(properties.compression(column.path()), Compression::ZSTD(_))
        && properties.writer_version() == WriterVersion::PARQUET_1_0
        && properties.bloom_filter_properties(column.path()).is_none()
}

pub(super) fn flat_writer(
    column: ColumnDescPtr,
    properties: &WriterProperties,
) -> Box<dyn FlatWriter> {
    match column.physical_type() {
        Physical::INT32 => Box::new(Column::<i32>::new(column, properties)),
        Physical::FLOAT => Box::new(Column::<f32>::new(column, properties)),
        Physical::DOUBLE => Box::new(Column::<f64>::new(column, properties)),
        _ => Box::new(Column::<i64>::new(column, properties)),
    }
}

struct Column<N: Number> {
    is_optional: bool,
    rows_per_page: usize,
    most_dictionary_bytes: usize,
    dictionary: Option<Dictionary<N>>,
    /// Whether new pages use the dictionary. Once the dictionary is full, this stays false.
    uses_dictionary: bool,
    pages: Pages<N>,
    /// Which rows of the unfinished page are not null. Their values are in `values`, or their
    /// dictionary indices are in `indices`.
    present: BooleanBufferBuilder,
    values: Vec<N>,
    indices: Vec<u32>,
    extremes: Extremes<N>,
}

impl<N: Number> Column<N> {
    fn new(column: ColumnDescPtr, properties: &WriterProperties) -> Self {
        let uses_dictionary = properties.dictionary_enabled(column.path());
        let fitting = properties.data_page_size_limit() / size_of::<N>();
        Self {
            is_optional: column.max_def_level() > 0,
            rows_per_page: properties.data_page_row_count_limit().min(fitting).clamp(1, 1 << 24),
            most_dictionary_bytes: properties.dictionary_page_size_limit(),
            dictionary: uses_dictionary.then(Dictionary::new),
            uses_dictionary,
            pages: Pages::new(column.clone(), properties.compression(column.path())),
            present: BooleanBufferBuilder::new(0),
            values: Vec::new(),
            indices: Vec::new(),
            extremes: Extremes::NONE,
        }
    }

    fn add(&mut self, values: &[N]) {
        self.extremes = self.extremes.join(Extremes::of(values));
        match self.dictionary.as_mut().filter(|_| self.uses_dictionary) {
            Some(dictionary) => dictionary.look_up(values, &mut self.indices),
            None => self.values.extend_from_slice(values),
        }
    }

    fn end_page(&mut self) -> Result<()> {
        let present = self.present.finish();
        let values = self.values.len() + self.indices.len();
        let mut page = Vec::with_capacity(present.len() / 8 + self.open_bytes() + 64);
        if self.is_optional {
            hybrid::write_levels(&present, values, &mut page);
        }
        let encoding = match self.dictionary.as_ref().filter(|_| self.uses_dictionary) {
            Some(dictionary) => {
                hybrid::write_indices(&self.indices, dictionary.values().len(), &mut page);
                self.uses_dictionary =
                    size_of_val(dictionary.values()) < self.most_dictionary_bytes;
                Encoding::RLE_DICTIONARY
            }
            None => {
                page.extend_from_slice(self.values.to_byte_slice());
                Encoding::PLAIN
            }
        };
        self.values.clear();
        self.indices.clear();
        let extremes = std::mem::replace(&mut self.extremes, Extremes::NONE);
        self.pages.add(&page, encoding, present.len(), present.len() - values, extremes)
    }

    fn dictionary_values(&self) -> Option<&[N]> {
        self.dictionary.as_ref().map(Dictionary::values)
    }

    /// The uncompressed size of the values in the unfinished page.
    fn open_bytes(&self) -> usize {
        let width = hybrid::bit_width(self.dictionary_values().map_or(0, <[N]>::len));
        size_of_val(self.values.as_slice()) + self.indices.len() * width / 8
    }
}

impl<N: Number> FlatWriter for Column<N> {
    fn write(&mut self, array: &dyn Array) -> Result<()> {
        let data = array.to_data();
        let values = ScalarBuffer::<N>::new(data.buffers()[0].clone(), data.offset(), data.len());
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let mut from = 0;
        while from < values.len() {
            let rows = (self.rows_per_page - self.present.len()).min(values.len() - from);
            let values = &values[from..from + rows];
            match nulls.map(|nulls| nulls.inner().slice(from, rows)) {
                Some(present) => {
                    self.present.append_buffer(&present);
                    let mut kept = Vec::with_capacity(rows);
                    present
                        .set_slices()
                        .for_each(|(from, to)| kept.extend_from_slice(&values[from..to]));
                    self.add(&kept);
                }
                None => {
                    self.present.append_n(rows, true);
                    self.add(values);
                }
            }
            if self.present.len() == self.rows_per_page {
                self.end_page()?;
            }
            from += rows;
        }
        Ok(())
    }

    fn estimated_bytes(&self) -> usize {
        self.pages.bytes() + self.open_bytes() + self.dictionary_values().map_or(0, size_of_val)
    }

    fn close(mut self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)> {
        if !self.present.is_empty() {
            self.end_page()?;
        }
        self.pages.finish(self.dictionary.as_ref().map(Dictionary::values))
    }
}

#[cfg(test)]
mod tests;
