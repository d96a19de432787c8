//! Encoding a column of numbers or times.

use arrow::array::Array;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ToByteSlice;
use bytes::Bytes;
use growler_format::Result;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::ValueStatistics;
use parquet::schema::types::ColumnDescPtr;

use super::FlatWriter;
use super::number::{Extremes, Number};
use super::number_dictionary::NumberDictionary;
use super::pages::{Pages, Values};

pub(super) struct NumberColumn<N: Number> {
    most_dictionary_bytes: usize,
    dictionary: Option<NumberDictionary<N>>,
    /// Whether new pages use the dictionary. Once the dictionary is full, this stays false.
    uses_dictionary: bool,
    pages: Pages<N>,
    /// The values of the unfinished page, unless it has their dictionary indices in `indices`.
    values: Vec<N>,
    indices: Vec<u32>,
    page_extremes: Extremes<N>,
    chunk_extremes: Extremes<N>,
}

impl<N: Number> NumberColumn<N> {
    pub(super) fn new(column: ColumnDescPtr, properties: &WriterProperties) -> Self {
        let uses_dictionary = properties.dictionary_enabled(column.path());
        Self {
            most_dictionary_bytes: properties.dictionary_page_size_limit(),
            dictionary: uses_dictionary.then(NumberDictionary::new),
            uses_dictionary,
            pages: Pages::new(column, properties, size_of::<N>()),
            values: Vec::new(),
            indices: Vec::new(),
            page_extremes: Extremes::NONE,
            chunk_extremes: Extremes::NONE,
        }
    }

    fn add(&mut self, values: &[N]) {
        self.page_extremes = self.page_extremes.join(Extremes::of(values));
        match self.dictionary.as_mut().filter(|_| self.uses_dictionary) {
            Some(dictionary) => dictionary.look_up(values, &mut self.indices),
            None => self.values.extend_from_slice(values),
        }
    }

    fn end_page(&mut self) -> Result<()> {
        let extremes = std::mem::replace(&mut self.page_extremes, Extremes::NONE);
        self.chunk_extremes = self.chunk_extremes.join(extremes);
        let values = match self.dictionary.as_ref().filter(|_| self.uses_dictionary) {
            Some(dictionary) => {
                let entries = dictionary.values();
                self.uses_dictionary = size_of_val(entries) < self.most_dictionary_bytes;
                Values::Indices { indices: &self.indices, entries: entries.len() }
            }
            None => Values::Plain(self.values.to_byte_slice()),
        };
        self.pages.end_page(values, extremes.bounds(), None)?;
        self.values.clear();
        self.indices.clear();
        Ok(())
    }
}

impl<N: Number> FlatWriter for NumberColumn<N> {
    fn write(&mut self, array: &dyn Array) -> Result<()> {
        let data = array.to_data();
        let values = ScalarBuffer::<N>::new(data.buffers()[0].clone(), data.offset(), data.len());
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let mut from = 0;
        while from < values.len() {
            let rows = self.pages.rows_left().min(values.len() - from);
            let values = &values[from..from + rows];
            self.pages.add_rows(nulls, from..from + rows);
            match nulls.map(|nulls| nulls.inner().slice(from, rows)) {
                Some(present) => {
                    let mut kept = Vec::with_capacity(rows);
                    present
                        .set_slices()
                        .for_each(|(from, to)| kept.extend_from_slice(&values[from..to]));
                    self.add(&kept);
                }
                None => self.add(values),
            }
            if self.pages.rows_left() == 0 {
                self.end_page()?;
            }
            from += rows;
        }
        Ok(())
    }

    fn estimated_bytes(&self) -> usize {
        let entries = self.dictionary.as_ref().map_or(&[][..], NumberDictionary::values);
        let indices = Values::Indices { indices: &self.indices, entries: entries.len() };
        self.pages.bytes() + size_of_val(entries) + indices.bytes() + size_of_val(&self.values[..])
    }

    fn close(mut self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)> {
        if self.pages.is_smaller_plain(self.indices.len() * size_of::<N>(), self.estimated_bytes())
            && let Some(dictionary) = self.dictionary.take()
        {
            self.values
                .extend(self.indices.iter().map(|index| dictionary.values()[*index as usize]));
        }
        if self.pages.has_open_page() {
            self.end_page()?;
        }
        let [least, greatest] = [0, 1].map(|side| Some(self.chunk_extremes.bounds()?[side]));
        let statistics =
            ValueStatistics::new(least, greatest, None, Some(self.pages.nulls()), false);
        let statistics = N::statistics(statistics.with_backwards_compatible_min_max(true));
        let entries = self.dictionary.as_ref().map(NumberDictionary::values);
        self.pages.finish(entries.map(|it| (it.to_byte_slice(), it.len())), statistics)
    }
}
