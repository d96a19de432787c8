//! Reading the pages of one Parquet column chunk, and checking each page for damage before it is
//! decoded.

use std::io::{Read, Take};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use super::page::PageChecker;
use super::page_locations;
use crate::parquet_file::varint::take_next_i32;

/// The type code of a struct field in Thrift's compact protocol.
const STRUCT: u8 = 0x0c;
/// Enough bytes for the four numbers that start a page header, and for one byte after them.
const HEADER_START_BYTES: u64 = 32;

/// Returns the pages of a column chunk, in a file that has passed [`super::check_footer`].
///
/// Set `skips_rows` if the decoder will skip rows. The pages then get extra checks here, because
/// the decoder checks skipped values less closely than the values that it reads.
pub(crate) fn column_pages<R: ChunkReader + 'static>(
    file: Arc<R>,
    parquet: &ParquetMetaData,
    group: usize,
    leaf: usize,
    skips_rows: bool,
) -> Result<Box<dyn PageReader>> {
    let locations = page_locations(parquet, group, leaf).map(<[_]>::to_vec);
    let rows = parquet.row_group(group).num_rows() as usize;
    let chunk = parquet.row_group(group).column(leaf);
    let (start, length) = chunk.byte_range();
    let bytes = Arc::new(ChunkBytes {
        file,
        end: start + length,
        is_indexed: locations.is_some(),
        has_checksum: AtomicBool::new(false),
    });
    let pages = SerializedPageReader::new(bytes.clone(), chunk, rows, locations)?;
    Ok(Box::new(CheckedPages { pages, bytes, checker: PageChecker::new(chunk, skips_rows) }))
}

struct CheckedPages<R: ChunkReader> {
    pages: SerializedPageReader<ChunkBytes<R>>,
    bytes: Arc<ChunkBytes<R>>,
    checker: PageChecker,
}

impl<R: ChunkReader> PageReader for CheckedPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        self.checker.check(&page, self.bytes.has_checksum.load(Ordering::Relaxed))?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl<R: ChunkReader> Iterator for CheckedPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// Hands the file to the page reader, and checks the start of each page header as it is read.
struct ChunkBytes<R> {
    file: Arc<R>,
    end: u64,
    /// Whether the chunk has a page index. If so, the reader asks for each page's header and body
    /// as one range, so every range starts with a header that can be checked.
    is_indexed: bool,
    /// Whether the most recently read page header holds a checksum of the page's body.
    has_checksum: AtomicBool,
}

impl<R> ChunkBytes<R> {
    fn note_header(&self, header: &[u8]) -> bool {
        let found = has_checksum(header);
        found.inspect(|found| self.has_checksum.store(*found, Ordering::Relaxed)).is_some()
    }
}

impl<R: ChunkReader> Length for ChunkBytes<R> {
    fn len(&self) -> u64 {
        self.end
    }
}

impl<R: ChunkReader> ChunkReader for ChunkBytes<R> {
    type T = Take<R::T>;

    /// Returns a reader of the bytes from `start` on. The reader is empty if no valid page header
    /// begins at `start`.
    ///
    /// A missing header must not be an error here, because the `parquet` crate also calls this
    /// method at a page's body, and then reads nothing. Given an empty reader, the crate fails only
    /// if it really wanted a header.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let left = self.end.saturating_sub(start);
        let header = self.file.get_bytes(start, left.min(HEADER_START_BYTES) as usize)?;
        Ok(self.file.get_read(start)?.take(if self.note_header(&header) { left } else { 0 }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let bytes = self.file.get_bytes(start, length)?;
        match self.is_indexed && !self.note_header(&bytes) {
            true => Err(ParquetError::General("a page's header is damaged".to_owned())),
            false => Ok(bytes),
        }
    }
}

/// Whether a page header has a checksum. Returns `None` if the header is damaged: it is malformed,
/// or its page kind is not followed by the struct that describes that kind.
///
/// In the header, fields 1 to 3 are the page kind and two sizes, and field 4 is the checksum. A
/// page of kind `k` is described by field `5 + k`. The kinds 0 to 3 are a data page, an index page,
/// a dictionary and a version 2 data page.
fn has_checksum(mut header: &[u8]) -> Option<bool> {
    let mut take_i32 = || take_next_i32(&mut header);
    let [kind, _, _] = [take_i32()?, take_i32()?, take_i32()?];
    let has_checksum = take_i32().is_some();
    let id_distance = 2 + u64::from(u8::try_from(kind).ok()?) - u64::from(has_checksum);
    let describes_its_kind = u64::from(*header.first()?) == id_distance << 4 | u64::from(STRUCT);
    describes_its_kind.then_some(has_checksum)
}
