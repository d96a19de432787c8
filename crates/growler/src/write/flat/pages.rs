//! Compressing the pages of a Parquet column chunk, and building the chunk's footer metadata and
//! page index.

use std::cell::RefCell;
use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use growler_format::Result;
use parquet::basic::{BoundaryOrder, Compression, Encoding, EncodingMask};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::AsBytes;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::hybrid;
use crate::io::failure::WithKind;

const HEADER_BYTES: usize = 32;
/// The most memory that a thread keeps for compressing pages, however long a value it has met.
const KEPT_BYTES: usize = 4 << 20;

thread_local! {
    static ZSTD: RefCell<(Compressor<'static>, Vec<u8>)> = RefCell::default();
}

/// A column's pages, whose bounds are of type `B`. The dictionary page must come first in the file,
/// so the data pages wait here until the dictionary is complete.
pub(super) struct Pages<B> {
    column: ColumnDescPtr,
    compression: Compression,
    pub(super) most_page_bytes: usize,
    rows_per_page: usize,
    /// Which rows of the unfinished page are not null.
    present: BooleanBufferBuilder,
    pages: Vec<CompressedPage>,
    contents: Vec<Contents<B>>,
    bytes: usize,
}

struct Contents<B> {
    rows: usize,
    nulls: usize,
    bounds: Option<[B; 2]>,
    /// For text or bytes, the total length of the values. Readers size their batches by it.
    unencoded_bytes: Option<i64>,
}

/// A page's values, without its nulls.
pub(super) enum Values<'a> {
    Plain(&'a [u8]),
    /// Positions in a dictionary that has `entries` values.
    Indices {
        indices: &'a [u32],
        entries: usize,
    },
}

impl Values<'_> {
    /// Estimates the size of the values once they are encoded, before compression.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Indices { indices, entries } => indices.len() * hybrid::bit_width(*entries) / 8,
        }
    }
}

impl<B: PartialOrd + AsBytes> Pages<B> {
    /// `value_bytes` is the least that a value takes in the plain encoding.
    pub(super) fn new(
        column: ColumnDescPtr,
        properties: &WriterProperties,
        value_bytes: usize,
    ) -> Self {
        let most_page_bytes = properties.data_page_size_limit();
        let fitting = most_page_bytes / value_bytes;
        Self {
            compression: properties.compression(column.path()),
            column,
            most_page_bytes,
            rows_per_page: properties.data_page_row_count_limit().min(fitting).clamp(1, 1 << 24),
            present: BooleanBufferBuilder::new(0),
            pages: Vec::new(),
            contents: Vec::new(),
            bytes: 0,
        }
    }

    /// The size of the finished pages.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of nulls in the finished pages.
    pub(super) fn nulls(&self) -> u64 {
        self.contents.iter().map(|page| page.nulls as u64).sum()
    }

    pub(super) fn has_open_page(&self) -> bool {
        !self.present.is_empty()
    }

    /// Whether a chunk that ends now should do without its dictionary: it has only the unfinished
    /// page, whose `plain_bytes` are no more than it takes with the dictionary.
    pub(super) fn is_smaller_plain(&self, plain_bytes: usize, with_dictionary: usize) -> bool {
        self.pages.is_empty() && plain_bytes <= with_dictionary.min(self.most_page_bytes)
    }

    /// How many more rows fit in the unfinished page.
    pub(super) fn rows_left(&self) -> usize {
        self.rows_per_page - self.present.len()
    }

    /// Adds `rows` of an array that has `nulls`. The caller keeps their values until the page ends.
    pub(super) fn add_rows(&mut self, nulls: Option<&NullBuffer>, rows: Range<usize>) {
        match nulls {
            Some(nulls) => self.present.append_buffer(&nulls.inner().slice(rows.start, rows.len())),
            None => self.present.append_n(rows.len(), true),
        }
    }

    pub(super) fn end_page(
        &mut self,
        values: Values<'_>,
        bounds: Option<[B; 2]>,
        unencoded_bytes: Option<usize>,
    ) -> Result<()> {
        let present = self.present.finish();
        let rows = present.len();
        let nulls = rows - present.count_set_bits();
        let mut body = Vec::with_capacity(rows / 8 + values.bytes() + 64);
        if self.column.max_def_level() > 0 {
            hybrid::write_levels(&present, rows - nulls, &mut body);
        }
        let encoding = match values {
            Values::Plain(bytes) => {
                body.extend_from_slice(bytes);
                Encoding::PLAIN
            }
            Values::Indices { indices, entries } => {
                hybrid::write_indices(indices, entries, &mut body);
                Encoding::RLE_DICTIONARY
            }
        };
        let page = Page::DataPage {
            buf: self.compress(&body)?,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, body.len()));
        let unencoded_bytes = unencoded_bytes.map(|bytes| bytes as i64);
        self.contents.push(Contents { rows, nulls, bounds, unencoded_bytes });
        Ok(())
    }

    fn compress(&mut self, body: &[u8]) -> Result<Bytes> {
        let level = if let Compression::ZSTD(zstd) = self.compression {
            zstd.compression_level()
        } else {
            1
        };
        ZSTD.with_borrow_mut(|(compressor, packed)| {
            compressor.set_compression_level(level)?;
            packed.reserve(zstd::zstd_safe::compress_bound(body.len()));
            self.bytes += HEADER_BYTES + compressor.compress_to_buffer(body, packed)?;
            let page = Bytes::copy_from_slice(packed);
            packed.clear();
            packed.shrink_to(KEPT_BYTES);
            Ok(page)
        })
    }

    /// Ends the chunk. `dictionary` has its values in the plain encoding, and their number.
    pub(super) fn finish(
        mut self,
        dictionary: Option<(&[u8], usize)>,
        statistics: Statistics,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        if let Some((values, entries)) = dictionary {
            let page = Page::DictionaryPage {
                buf: self.compress(values)?,
                num_values: entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            self.pages.insert(0, CompressedPage::new(page, values.len()));
        }
        let kinds = self
            .pages
            .chunk_by(|a, b| (a.page_type(), a.encoding()) == (b.page_type(), b.encoding()));
        let kinds = kinds.map(|alike| PageEncodingStats {
            page_type: alike[0].page_type(),
            encoding: alike[0].encoding(),
            count: alike.len() as i32,
        });
        let kinds: Vec<PageEncodingStats> = kinds.collect();
        let encodings = kinds.iter().map(|kind| &kind.encoding).chain([&Encoding::RLE]);

        let mut chunk = TrackedWrite::new(Vec::with_capacity(self.bytes));
        let mut writer = SerializedPageWriter::new(&mut chunk);
        let written = self.pages.drain(..).map(|page| writer.write_page(page));
        let written = written.collect::<Result<Vec<_>, _>>().or_invalid()?;
        let chunk = Bytes::from(chunk.into_inner().or_invalid()?);

        let data = &written[usize::from(dictionary.is_some())..];
        let mut offsets = OffsetIndexBuilder::new();
        for (page, contents) in data.iter().zip(&self.contents) {
            offsets.append_row_count(contents.rows as i64);
            offsets.append_offset_and_size(page.offset as i64, page.compressed_size as i32);
            offsets.append_unencoded_byte_array_data_bytes(contents.unencoded_bytes);
        }
        let rows: usize = self.contents.iter().map(|it| it.rows).sum();
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.compression)
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(written.iter().map(|it| it.uncompressed_size as i64).sum())
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(dictionary.map(|_| 0))
            .set_data_page_offset(data.first().map_or(0, |page| page.offset as i64))
            .set_unencoded_byte_array_data_bytes(
                self.contents.iter().map(|it| it.unencoded_bytes).sum(),
            )
            .set_statistics(statistics);
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: rows as u64,
            metadata: metadata.build().or_invalid()?,
            bloom_filter: None,
            column_index: self.column_index()?,
            offset_index: Some(offsets.build()),
        };
        Ok((chunk, closed))
    }

    /// Builds the column index. Returns `None` if some page has non-null values and they are all
    /// NaN. That page has no bounds, and the index requires bounds for it.
    fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        let mut index = ColumnIndexBuilder::new(self.column.physical_type());
        let mut all_bounds = Vec::new();
        for page in &self.contents {
            let bounds = page.bounds.as_ref();
            if bounds.is_none() && page.nulls < page.rows {
                return Ok(None);
            }
            let [least, greatest] = bounds.map_or_else(Default::default, |pair| {
                pair.each_ref().map(|bound| bound.as_bytes().to_vec())
            });
            index.append(bounds.is_none(), least, greatest, page.nulls as i64);
            all_bounds.extend(bounds);
        }
        let rise = |a: &&[B; 2], b: &&[B; 2]| a[0] <= b[0] && a[1] <= b[1];
        index.set_boundary_order(if all_bounds.is_sorted_by(rise) {
            BoundaryOrder::ASCENDING
        } else if all_bounds.is_sorted_by(|a, b| rise(b, a)) {
            BoundaryOrder::DESCENDING
        } else {
            BoundaryOrder::UNORDERED
        });
        index.build().map(Some).or_invalid()
    }
}
