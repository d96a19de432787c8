//! Decompressing zstd pages with one context for each thread. The `parquet` crate makes a context for
//! each column, which in a wide table takes more memory than the rows.

use std::cell::RefCell;

use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use zstd::bulk::Decompressor;

thread_local! {
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
}

/// If `chunk` is compressed with zstd, returns metadata that calls it uncompressed, so that the
/// `parquet` crate returns its pages without decompressing them.
pub(super) fn as_stored(chunk: &ColumnChunkMetaData) -> Result<Option<ColumnChunkMetaData>> {
    let stored = || {
        ColumnChunkMetaData::builder(chunk.column_descr_ptr())
            .set_compression(Compression::UNCOMPRESSED)
            .set_dictionary_page_offset(chunk.dictionary_page_offset())
            .set_data_page_offset(chunk.data_page_offset())
            .set_total_compressed_size(chunk.compressed_size())
            .build()
    };
    matches!(chunk.compression(), Compression::ZSTD(_)).then(stored).transpose()
}

/// Decompresses `page` in place. `size` is the uncompressed size from the page's header.
pub(super) fn decompress(page: &mut Page, size: usize) -> Result<()> {
    // A version 2 page keeps its levels uncompressed, before its values.
    let (stored, level_bytes) = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    let mismatch = || ParquetError::General("a page is not of the size in its header".to_owned());
    let (levels, values) = stored.split_at_checked(level_bytes).ok_or_else(mismatch)?;
    let mut bytes = Vec::with_capacity(size);
    bytes.extend_from_slice(levels);
    if size > level_bytes {
        let mut rest = std::io::Cursor::new(&mut bytes);
        rest.set_position(level_bytes as u64);
        ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(values, &mut rest))?;
    }
    if bytes.len() != size {
        return Err(mismatch());
    }
    *stored = bytes.into();
    Ok(())
}
