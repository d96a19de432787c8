//! Compressing the pages of a Parquet column chunk, and building the chunk's footer metadata and
//! page index.

use std::cell::RefCell;

use arrow::datatypes::ToByteSlice;
use bytes::Bytes;
use growler_format::Result;
use parquet::basic::{BoundaryOrder, Compression, Encoding, EncodingMask};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::ValueStatistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::number::{Extremes, Number};
use crate::io::failure::WithKind;

const HEADER_BYTES: usize = 32;

thread_local! {
    static ZSTD: RefCell<(Compressor<'static>, Vec<u8>)> = RefCell::default();
}

/// A column's finished pages. The dictionary page must come first in the file, so the data pages
/// wait here until the dictionary is complete.
pub(super) struct Pages<N> {
    column: ColumnDescPtr,
    compression: Compression,
    pages: Vec<CompressedPage>,
    contents: Vec<Contents<N>>,
    bytes: usize,
}

struct Contents<N> {
    rows: usize,
    nulls: usize,
    extremes: Extremes<N>,
}

impl<N: Number> Pages<N> {
    pub(super) fn new(column: ColumnDescPtr, compression: Compression) -> Self {
        Self { column, compression, pages: Vec::new(), contents: Vec::new(), bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn add(
        &mut self,
        body: &[u8],
        encoding: Encoding,
        rows: usize,
        nulls: usize,
        extremes: Extremes<N>,
    ) -> Result<()> {
        let page = Page::DataPage {
            buf: self.compress(body)?,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, body.len()));
        self.contents.push(Contents { rows, nulls, extremes });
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
            packed.clear();
            packed.reserve(zstd::zstd_safe::compress_bound(body.len()));
            self.bytes += HEADER_BYTES + compressor.compress_to_buffer(body, packed)?;
            Ok(Bytes::copy_from_slice(packed))
        })
    }

    pub(super) fn finish(mut self, dictionary: Option<&[N]>) -> Result<(Bytes, ColumnCloseResult)> {
        if let Some(values) = dictionary {
            let page = Page::DictionaryPage {
                buf: self.compress(values.to_byte_slice())?,
                num_values: values.len() as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            self.pages.insert(0, CompressedPage::new(page, size_of_val(values)));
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
            .set_statistics(N::statistics(self.statistics()));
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

    fn statistics(&self) -> ValueStatistics<N> {
        let nulls = self.contents.iter().map(|page| page.nulls as u64).sum();
        let bounds =
            self.contents.iter().fold(Extremes::NONE, |all, page| all.join(page.extremes)).bounds();
        let [least, greatest] = [0, 1].map(|side| bounds.map(|bounds| bounds[side]));
        ValueStatistics::new(least, greatest, None, Some(nulls), false)
            .with_backwards_compatible_min_max(true)
    }

    /// Builds the column index. Returns `None` if some page has non-null values and they are all
    /// NaN. That page has no bounds, and the index requires bounds for it.
    fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        let mut index = ColumnIndexBuilder::new(self.column.physical_type());
        let mut all_bounds = Vec::new();
        for page in &self.contents {
            let bounds = page.extremes.bounds();
            if bounds.is_none() && page.nulls < page.rows {
                return Ok(None);
            }
            let [least, greatest] = bounds.map_or_else(Default::default, |pair| {
                pair.map(|bound| bound.to_byte_slice().to_vec())
            });
            index.append(bounds.is_none(), least, greatest, page.nulls as i64);
            all_bounds.extend(bounds);
        }
        let rise = |a: &[N; 2], b: &[N; 2]| a[0] <= b[0] && a[1] <= b[1];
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
