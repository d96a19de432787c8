//! Encoding a column of text or bytes.

use arrow::array::{Array, AsArray, BinaryArray};
use bytes::Bytes;
use growler_format::{PrimitiveType, Result, Value, ValueRef};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::FlatWriter;
use super::byte_array_dictionary::{ByteArrayDictionary, LENGTH_BYTES, PlainValues};
use super::pages::{Pages, Values};

pub(super) struct ByteArrayColumn {
    ty: PrimitiveType,
    most_dictionary_bytes: usize,
    /// The lengths to which the bounds of a page and of the chunk are cut.
    page_bound_bytes: usize,
    chunk_bound_bytes: usize,
    dictionary: Option<ByteArrayDictionary>,
    /// Whether new pages use the dictionary. Once the dictionary is full, this stays false.
    uses_dictionary: bool,
    pages: Pages<Vec<u8>>,
    /// The values of the unfinished page, unless it has their dictionary indices in `indices`.
    values: PlainValues,
    indices: Vec<u32>,
    /// The total length of the unfinished page's values.
    unencoded_bytes: usize,
    chunk_extremes: Option<[Vec<u8>; 2]>,
}

impl ByteArrayColumn {
    pub(super) fn new(column: ColumnDescPtr, properties: &WriterProperties) -> Self {
        let uses_dictionary = properties.dictionary_enabled(column.path());
        let is_text = column.logical_type_ref().is_some();
        Self {
            ty: if is_text { PrimitiveType::String } else { PrimitiveType::Binary },
            most_dictionary_bytes: properties.dictionary_page_size_limit(),
            page_bound_bytes: properties.column_index_truncate_length().unwrap_or(usize::MAX),
            chunk_bound_bytes: properties.statistics_truncate_length().unwrap_or(usize::MAX),
            dictionary: uses_dictionary.then(ByteArrayDictionary::default),
            uses_dictionary,
            pages: Pages::new(column, properties, LENGTH_BYTES),
            values: PlainValues::default(),
            indices: Vec::new(),
            unencoded_bytes: 0,
            chunk_extremes: None,
        }
    }

    /// Adds a value, and returns whether that filled the page or the dictionary.
    fn add(&mut self, value: &[u8]) -> bool {
        self.unencoded_bytes += value.len();
        match self.dictionary.as_mut().filter(|_| self.uses_dictionary) {
            Some(dictionary) => {
                self.indices.push(dictionary.look_up(value));
                dictionary.entries.bytes.len() >= self.most_dictionary_bytes
            }
            None => {
                self.values.push(value);
                self.values.bytes.len() >= self.pages.most_page_bytes
            }
        }
    }

    fn end_page(&mut self) -> Result<()> {
        let (values, extremes) = match self.dictionary.as_ref().filter(|_| self.uses_dictionary) {
            Some(ByteArrayDictionary { entries, .. }) => {
                self.uses_dictionary = entries.bytes.len() < self.most_dictionary_bytes;
                let mut is_used = vec![false; entries.len()];
                self.indices.iter().for_each(|index| is_used[*index as usize] = true);
                let used = (0..entries.len()).filter(|it| is_used[*it]).map(|it| entries.get(it));
                (Values::Indices { indices: &self.indices, entries: entries.len() }, extremes(used))
            }
            None => {
                let all = (0..self.values.len()).map(|index| self.values.get(index));
                (Values::Plain(&self.values.bytes), extremes(all))
            }
        };
        let earlier = self.chunk_extremes.iter().flatten().map(Vec::as_slice);
        let widened = self::extremes(earlier.chain(extremes.into_iter().flatten()));
        self.chunk_extremes = widened.map(|both| both.map(<[u8]>::to_vec));

        let bounds = extremes.map(|both| bounds(&self.ty, both, self.page_bound_bytes));
        self.pages.end_page(values, bounds, Some(std::mem::take(&mut self.unencoded_bytes)))?;
        self.values.clear();
        self.indices.clear();
        Ok(())
    }

    fn statistics(&self) -> Statistics {
        let nulls = Some(self.pages.nulls());
        let Some([least, greatest]) = &self.chunk_extremes else {
            return Statistics::byte_array(None, None, None, nulls, false);
        };
        let [lower, upper] = bounds(&self.ty, [least, greatest], self.chunk_bound_bytes);
        let [is_least, is_greatest] = [lower == *least, upper == *greatest];
        let all = ValueStatistics::new(Some(lower.into()), Some(upper.into()), None, nulls, false);
        Statistics::ByteArray(all.with_min_is_exact(is_least).with_max_is_exact(is_greatest))
    }
}

impl FlatWriter for ByteArrayColumn {
    fn write(&mut self, array: &dyn Array) -> Result<()> {
        let array = match array.as_string_opt::<i32>() {
            Some(texts) => BinaryArray::from(texts.clone()),
            None => array.as_binary().clone(),
        };
        let mut from = 0;
        while from < array.len() {
            let end = array.len().min(from + self.pages.rows_left());
            let filling =
                (from..end).find(|row| array.is_valid(*row) && self.add(array.value(*row)));
            let end = filling.map_or(end, |row| row + 1);
            self.pages.add_rows(array.nulls(), from..end);
            if filling.is_some() || self.pages.rows_left() == 0 {
                self.end_page()?;
            }
            from = end;
        }
        Ok(())
    }

    fn estimated_bytes(&self) -> usize {
        let entries = self.dictionary.as_ref().map(|it| &it.entries);
        let (entries, entry_bytes) = entries.map_or((0, 0), |it| (it.len(), it.bytes.len()));
        let indices = Values::Indices { indices: &self.indices, entries };
        self.pages.bytes() + entry_bytes + indices.bytes() + self.values.bytes.len()
    }

    fn close(mut self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)> {
        let plain_bytes = self.unencoded_bytes + self.indices.len() * LENGTH_BYTES;
        if self.pages.is_smaller_plain(plain_bytes, self.estimated_bytes())
            && let Some(ByteArrayDictionary { entries, .. }) = self.dictionary.take()
        {
            self.indices.iter().for_each(|index| self.values.push(entries.get(*index as usize)));
        }
        if self.pages.has_open_page() {
            self.end_page()?;
        }
        let statistics = self.statistics();
        let entries = self.dictionary.as_ref().map(|it| (&it.entries.bytes[..], it.entries.len()));
        self.pages.finish(entries, statistics)
    }
}

/// The least and the greatest of `values`.
fn extremes<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> Option<[&'a [u8]; 2]> {
    let first = values.next()?;
    Some(values.fold([first; 2], |[least, greatest], it| [least.min(it), greatest.max(it)]))
}

/// Shortens extremes to bounds of about `most_bytes`. The greatest value stays whole if no shorter
/// one is greater.
fn bounds(ty: &PrimitiveType, [least, greatest]: [&[u8]; 2], most_bytes: usize) -> [Vec<u8>; 2] {
    let width = |value: &[u8]| match ty {
        PrimitiveType::String if value.len() > most_bytes => {
            value[..most_bytes].utf8_chunks().map(|it| it.valid().chars().count()).sum()
        }
        _ => most_bytes,
    };
    let lower = ValueRef::Bytes(least).shortened_lower_bound(ty, width(least));
    let upper = ValueRef::Bytes(greatest).shortened_upper_bound(ty, width(greatest));
    let bytes = |bound: Value| bound.as_ref().to_bytes(ty);
    [bytes(lower), upper.map_or_else(|| greatest.to_vec(), bytes)]
}
