//! Reading the pages of a row group while it is decoded. They may be too many to hold: pyarrow, for
//! one, puts a million rows in a row group however long they are. From a disk it is also faster,
//! since each page is still in the processor's cache when it is decompressed.
//!
//! The `parquet` crate's decoder cannot wait asynchronously, so it blocks until its bytes are
//! there.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use growler_format::Error;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

use super::pieces::Pieces;
use crate::io::storage::LocalFile;

/// How much of a local file is read at a time for a page's header.
const HEADER_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct StreamedPages(Arc<Shared>);

struct Shared {
    source: Source,
    file_size: u64,
    /// The first error of the source. The decoder would report it as damage to the file.
    failure: Mutex<Option<Error>>,
}

pub(super) enum Source {
    Local(LocalFile),
    Remote(Pieces),
}

impl StreamedPages {
    pub(super) fn new(source: Source, file_size: u64) -> Self {
        Self(Arc::new(Shared { source, file_size, failure: Mutex::default() }))
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Returns some of the bytes from `offset` on, about `length` if that costs nothing more.
    /// Returns none if the read has no use for that offset.
    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Bytes> {
        let bytes = match &self.0.source {
            Source::Remote(pieces) => pieces.starting_at(offset),
            Source::Local(file) => {
                let end = self.0.file_size.min(offset.saturating_add(length as u64));
                file.read(offset.min(end)..end)
            }
        };
        bytes.map_err(|error| {
            self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            io::ErrorKind::Other.into()
        })
    }
}

impl Length for StreamedPages {
    fn len(&self) -> u64 {
        self.0.file_size
    }
}

impl ChunkReader for StreamedPages {
    type T = PageBytes;

    fn get_read(&self, start: u64) -> ParquetResult<PageBytes> {
        Ok(PageBytes { pages: self.clone(), offset: start, rest: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let mut first = self.bytes_at(start, length)?;
        if first.len() >= length {
            return Ok(first.split_to(length));
        }
        let mut bytes = Vec::new();
        let offset = start + first.len() as u64;
        let rest = PageBytes { pages: self.clone(), offset, rest: first };
        rest.take(length as u64).read_to_end(&mut bytes)?;
        match bytes.len() == length {
            true => Ok(bytes.into()),
            false => Err(ParquetError::General("a page is not where the file says".to_owned())),
        }
    }
}

pub(super) struct PageBytes {
    pages: StreamedPages,
    /// The offset in the file of the first byte after `rest`.
    offset: u64,
    rest: Bytes,
}

impl Read for PageBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() {
            self.rest = self.pages.bytes_at(self.offset, buffer.len().max(HEADER_BYTES))?;
            self.offset += self.rest.len() as u64;
        }
        (&mut self.rest).reader().read(buffer)
    }
}
