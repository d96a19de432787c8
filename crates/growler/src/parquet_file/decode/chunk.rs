//! Reading the pages of one Parquet column chunk, and checking each page for damage before it is
//! decoded.

use std::io::{Read, Take};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use rayon::iter::Either;

use super::page::PageChecker;
use super::{page_locations, zstd_pages};
use crate::parquet_file::varint::take_next_i32;

/// The type code of a struct field in Thrift's compact protocol.
const STRUCT: u8 = 0x0c;
/// The page kind of an index page, which readers skip.
const INDEX_PAGE: i64 = 1;
/// Enough bytes for the four numbers that start a page header, and for one byte after them.
const HEADER_START_BYTES: u64 = 32;
/// A chunk of up to this size is read at once. Page by page, it would take ten calls to the system.
const SMALL_CHUNK_BYTES: u64 = 32 << 10;

/// Returns the pages of a column chunk, in a file that has passed [`super::check_footer`].
pub(crate) fn column_pages<R: ChunkReader + 'static>(
    file: Arc<R>,
    parquet: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Result<Box<dyn PageReader>> {
    Ok(Box::new(CheckedPages::new(file, parquet, group, leaf, false)?))
}

pub(super) struct CheckedPages<R: ChunkReader> {
    pages: SerializedPageReader<ChunkBytes<R>>,
    bytes: Arc<ChunkBytes<R>>,
    checker: PageChecker,
    /// Whether the chunk is compressed with zstd. If so, `pages` yields compressed pages, and this
    /// reader decompresses them.
    is_zstd: bool,
    /// The dictionary page, if it has been read before the decoder asked for it.
    dictionary: Option<Page>,
}

impl<R: ChunkReader> CheckedPages<R> {
    /// Set `skips_rows` if the decoder will skip rows. The pages then get extra checks here, because
    /// the decoder checks skipped values less closely than the values that it reads.
    pub(super) fn new(
        file: Arc<R>,
        parquet: &ParquetMetaData,
        group: usize,
        leaf: usize,
        skips_rows: bool,
    ) -> Result<Self> {
        let locations = page_locations(parquet, group, leaf).map(<[_]>::to_vec);
        Self::at(file, parquet.row_group(group), leaf, locations, skips_rows)
    }

    /// Reads only the headers of a chunk's pages, and returns the most bytes per value that any data
    /// page has. It stops at a header that is damaged or has not been fetched.
    pub(super) fn longest_mean(file: Arc<R>, group: &RowGroupMetaData, leaf: usize) -> Result<u64> {
        let Self { mut pages, bytes, .. } = Self::at(file, group, leaf, None, false)?;
        let means = std::iter::from_fn(|| {
            let values = pages.peek_next_page().ok()??.num_levels;
            let header = bytes.next_header().take()?;
            pages.skip_next_page().ok()?;
            Some(values.map_or(0, |values| header.uncompressed_bytes / values.max(1)))
        });
        Ok(means.max().unwrap_or(0) as u64)
    }

    fn at(
        file: Arc<R>,
        group: &RowGroupMetaData,
        leaf: usize,
        locations: Option<Vec<PageLocation>>,
        skips_rows: bool,
    ) -> Result<Self> {
        let rows = group.num_rows() as usize;
        let chunk = group.column(leaf);
        let (start, length) = chunk.byte_range();
        // With a page index, some of the pages may not have been fetched.
        let is_small = length <= SMALL_CHUNK_BYTES && locations.is_none();
        let bytes = Arc::new(ChunkBytes {
            whole: is_small.then(|| file.get_bytes(start, length as usize).ok()).flatten(),
            file,
            end: start + length,
            is_indexed: locations.is_some(),
            next_header: Mutex::new(None),
        });
        let stored = zstd_pages::as_stored(chunk)?;
        let described = stored.as_ref().unwrap_or(chunk);
        Ok(Self {
            pages: SerializedPageReader::new(bytes.clone(), described, rows, locations)?,
            bytes,
            checker: PageChecker::new(chunk, skips_rows),
            is_zstd: stored.is_some(),
            dictionary: None,
        })
    }

    /// Returns the chunk's dictionary page, if it has one, without consuming it. Call this before
    /// reading any page.
    pub(super) fn peek_dictionary(&mut self) -> Result<Option<&Page>> {
        if self.pages.peek_next_page()?.is_some_and(|next| next.is_dict) {
            self.dictionary = self.get_next_page()?;
        }
        Ok(self.dictionary.as_ref())
    }
}

impl<R: ChunkReader> PageReader for CheckedPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.dictionary.is_some() {
            return Ok(self.dictionary.take());
        }
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        let header = self.bytes.next_header().take().ok_or_else(damaged_header)?;
        if self.is_zstd {
            zstd_pages::decompress(&mut page, header.uncompressed_bytes)?;
        }
        self.checker.check(&page, header.has_checksum)?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        match self.dictionary {
            Some(_) => Ok(Some(PageMetadata { num_rows: None, num_levels: None, is_dict: true })),
            None => self.pages.peek_next_page(),
        }
    }

    fn skip_next_page(&mut self) -> Result<()> {
        if self.dictionary.take().is_none() {
            self.pages.skip_next_page()?;
            self.bytes.next_header().take();
        }
        Ok(())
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
    /// All of the chunk, if it is small.
    whole: Option<Bytes>,
    /// Whether the chunk has a page index. If so, the reader asks for each page's header and body
    /// as one range, so every range starts with a header that can be checked.
    is_indexed: bool,
    /// The header of the page that is read or skipped next, once the reader has asked for it.
    next_header: Mutex<Option<Header>>,
}

impl<R> ChunkBytes<R> {
    fn next_header(&self) -> MutexGuard<'_, Option<Header>> {
        self.next_header.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The rest of a small chunk from `start` on, if that has at least `length` bytes.
    fn held_from(&self, start: u64, length: usize) -> Option<Bytes> {
        let (whole, left) = (self.whole.as_ref()?, self.end.checked_sub(start)? as usize);
        (length..=whole.len()).contains(&left).then(|| whole.slice(whole.len() - left..))
    }

    /// Returns whether `bytes` start with a page header, and saves that header in `next_header`. A
    /// header that is already saved is not replaced, since the page's body could also look like
    /// one.
    fn note_header(&self, bytes: &[u8]) -> bool {
        let Some(header) = Header::parse(bytes) else { return false };
        if header.kind != INDEX_PAGE {
            self.next_header().get_or_insert(header);
        }
        true
    }
}

fn damaged_header() -> ParquetError {
    ParquetError::General("a page's header is damaged".to_owned())
}

impl<R: ChunkReader> Length for ChunkBytes<R> {
    fn len(&self) -> u64 {
        self.end
    }
}

impl<R: ChunkReader> ChunkReader for ChunkBytes<R> {
    type T = Take<Either<Reader<Bytes>, R::T>>;

    /// Returns a reader of the bytes from `start` on. The reader is empty if no valid page header
    /// begins at `start`.
    ///
    /// A missing header must not be an error here, because the `parquet` crate also calls this
    /// method at a page's body, and then reads nothing. Given an empty reader, the crate fails only
    /// if it really wanted a header.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let left = self.end.saturating_sub(start);
        let (header, reader) = match self.held_from(start, 0) {
            Some(rest) => (rest.clone(), Either::Left(rest.reader())),
            None => (
                self.file.get_bytes(start, left.min(HEADER_START_BYTES) as usize)?,
                Either::Right(self.file.get_read(start)?),
            ),
        };
        Ok(reader.take(if self.note_header(&header) { left } else { 0 }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let bytes = match self.held_from(start, length) {
            Some(rest) => rest.slice(..length),
            None => self.file.get_bytes(start, length)?,
        };
        match self.is_indexed && !self.note_header(&bytes) {
            true => Err(damaged_header()),
            false => Ok(bytes),
        }
    }
}

/// The start of a page's header.
struct Header {
    kind: i64,
    uncompressed_bytes: usize,
    has_checksum: bool,
}

impl Header {
    /// Parses the start of a page header. Returns `None` if the header is damaged: it is malformed,
    /// or its page kind is not followed by the struct that describes that kind.
    ///
    /// In the header, fields 1 to 3 are the page kind and two sizes, and field 4 is the checksum. A
    /// page of kind `k` is described by field `5 + k`. The kinds 0 to 3 are a data page, an index page,
    /// a dictionary and a version 2 data page.
    fn parse(mut bytes: &[u8]) -> Option<Self> {
        let mut take_i32 = || take_next_i32(&mut bytes);
        let [kind, size, _] = [take_i32()?, take_i32()?, take_i32()?];
        let has_checksum = take_i32().is_some();
        let uncompressed_bytes = usize::try_from(i32::try_from(size).ok()?).ok()?;
        let id_distance = 2 + u64::from(u8::try_from(kind).ok()?) - u64::from(has_checksum);
        let describes_its_kind = u64::from(*bytes.first()?) == id_distance << 4 | u64::from(STRUCT);
        describes_its_kind.then_some(Self { kind, uncompressed_bytes, has_checksum })
    }
}
