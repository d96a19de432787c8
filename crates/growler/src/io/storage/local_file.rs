//! Reading a file on this machine in many small parts, from a thread that may block.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use growler_format::Result;

use super::Storage;
use super::errors::describe_local;
use super::ranges::too_short;

/// Enough for most Parquet page headers. A larger read goes past the buffer.
const BUFFER_BYTES: usize = 512;

/// A file that is opened at its first read, so that files which wait their turn take no handle.
pub(crate) struct LocalFile {
    path: PathBuf,
    /// The open file, and its offset.
    open: Mutex<Option<(BufReader<File>, u64)>>,
}

impl Storage {
    pub(crate) fn local_file(&self, location: &str) -> Option<LocalFile> {
        Some(LocalFile { path: self.local_path(location)?, open: Mutex::default() })
    }
}

impl LocalFile {
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut file, offset) = match open.take() {
            Some(open) => open,
            None => {
                let file = File::open(&self.path).map_err(describe_local)?;
                (BufReader::with_capacity(BUFFER_BYTES, file), 0)
            }
        };
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek_relative(range.start.wrapping_sub(offset).cast_signed())?;
        if file.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(too_short());
        }
        *open = Some((file, range.end));
        Ok(bytes.into())
    }
}
