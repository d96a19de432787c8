//! Reading a file in a store from a blocking thread, in parts that are fetched ahead of need. The
//! decoders of gzip, Parquet and Arrow all want a blocking reader.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::{Buf, Bytes};
use futures::executor::block_on;
use growler::{Error, ErrorKind, FileIo, Result, StoredFile};
use tokio::task::JoinSet;

/// How much of a file's start is fetched to detect its format. That much nearly always includes a
/// CSV file's header and first rows too.
const HEAD_BYTES: u64 = 256 << 10;
/// A file of up to this size is fetched whole in that first request.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const PART_BYTES: std::ops::RangeInclusive<u64> = 64 << 10..=8 << 20;

pub(super) struct RemoteFile {
    io: FileIo,
    file: StoredFile,
    /// The file's first bytes. Empty if they are not being kept.
    head: Mutex<Bytes>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RemoteFile {
    pub(super) fn new(io: FileIo, file: StoredFile) -> Self {
        Self { io, file, head: Mutex::default() }
    }

    pub(super) fn fetch_head(&self) -> Result<()> {
        let size = self.file.size;
        let length = if size <= SMALL_FILE_BYTES { size } else { HEAD_BYTES };
        *locked(&self.head) = self.request(0..length).wait()?;
        Ok(())
    }

    /// Drops the file's first bytes, unless `may_keep` returns true for their length.
    pub(super) fn forget_head(&self, may_keep: impl FnOnce(usize) -> bool) {
        let mut head = locked(&self.head);
        if !may_keep(head.len()) {
            *head = Bytes::new();
        }
    }

    fn request(&self, range: Range<u64>) -> Part {
        let head = locked(&self.head);
        if range.is_empty() {
            return Part::Fetched(Bytes::new());
        } else if range.end <= head.len() as u64 {
            return Part::Fetched(head.slice(range.start as usize..range.end as usize));
        }
        let (io, file) = (self.io.clone(), self.file.clone());
        let mut task = JoinSet::new();
        task.spawn(async move { io.read(&file, range).await });
        Part::Fetching(task)
    }
}

enum Part {
    /// A request in flight. It is held in a `JoinSet` so that dropping the part cancels it.
    Fetching(JoinSet<Result<Bytes>>),
    Fetched(Bytes),
}

impl Part {
    fn wait(&mut self) -> Result<Bytes> {
        let bytes = match self {
            Self::Fetched(bytes) => return Ok(bytes.clone()),
            Self::Fetching(task) => block_on(task.join_next()).and_then(Result::ok),
        };
        let bytes =
            bytes.unwrap_or_else(|| Err(Error::new(ErrorKind::Io, "a request was stopped")))?;
        *self = Self::Fetched(bytes.clone());
        Ok(bytes)
    }
}

/// A byte range of a remote file, fetched in parts. The most recently used parts stay in memory.
pub(crate) struct Window {
    file: Arc<RemoteFile>,
    range: Range<u64>,
    part_bytes: u64,
    /// How many parts to prefetch after the one being read.
    ahead: u64,
    capacity: usize,
    /// Each part with its number, the most recently used last.
    parts: Mutex<VecDeque<(u64, Part)>>,
    /// The error of the first request that failed. It is kept here because a decoder would report
    /// it as damage to the file.
    failure: Mutex<Option<Error>>,
}

impl Window {
    /// Prepares to read `range` using about `memory` bytes. `places` is the number of readers that
    /// each read their own section of the range in order, such as one for each column of a row
    /// group. If `places` is 0, nothing is prefetched.
    pub(super) fn new(
        file: Arc<RemoteFile>,
        range: Range<u64>,
        places: usize,
        memory: usize,
    ) -> Self {
        let length = range.end.saturating_sub(range.start);
        let (least, most) = PART_BYTES.into_inner();
        let (part_bytes, ahead) = match places {
            0 => (least, 0),
            _ if length <= memory as u64 => (most / 2, length / (most / 2)),
            _ => (((memory / (4 * places)) as u64).clamp(least, most), 2),
        };
        let capacity = (ahead as usize + 2) * places.max(1);
        let (parts, failure) = Default::default();
        Self { file, range, part_bytes, ahead, capacity, parts, failure }
    }

    pub(super) fn file_size(&self) -> u64 {
        self.file.file.size
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        locked(&self.failure).take()
    }

    /// Returns some of the bytes from `offset` on, or none at the end of the range.
    fn bytes_at(&self, offset: u64) -> Result<Bytes> {
        if !self.range.contains(&offset) {
            return Ok(Bytes::new());
        }
        if let Some(rest) =
            Some(locked(&self.file.head).clone()).filter(|it| offset < it.len() as u64)
        {
            return Ok(rest.slice(offset as usize..));
        }
        let start_of =
            |number: u64| self.range.end.min(self.range.start + number * self.part_bytes);
        let needed = (offset - self.range.start) / self.part_bytes;
        let mut parts = locked(&self.parts);
        for number in
            (needed..=needed + self.ahead).rev().filter(|it| start_of(*it) < self.range.end)
        {
            let known = parts.iter().rposition(|(held, _)| *held == number);
            let request = || (number, self.file.request(start_of(number)..start_of(number + 1)));
            let part = known.and_then(|at| parts.remove(at)).unwrap_or_else(request);
            parts.push_back(part);
        }
        let surplus = parts.len().saturating_sub(self.capacity);
        parts.drain(..surplus);
        let bytes = parts.back_mut().map_or(Ok(Bytes::new()), |(_, part)| part.wait())?;
        Ok(bytes.slice(bytes.len().min((offset - start_of(needed)) as usize)..))
    }

    /// Returns the bytes of `range`, or fewer if the window ends first.
    pub(super) fn bytes(self: &Arc<Self>, range: Range<u64>) -> io::Result<Bytes> {
        let range = range.start..range.end.min(self.range.end);
        let length = range.end.saturating_sub(range.start);
        if length > self.part_bytes && self.ahead == 0 {
            return self.noting_failure(self.file.request(range).wait());
        }
        let first = self.noting_failure(self.bytes_at(range.start))?;
        if first.len() as u64 >= length {
            return Ok(first.slice(..length as usize));
        }
        let mut bytes = Vec::with_capacity(length as usize);
        self.reader(range.start).take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    pub(super) fn reader(self: &Arc<Self>, offset: u64) -> impl Read + Send + use<> {
        WindowReader { window: self.clone(), offset, rest: Bytes::new() }
    }

    fn noting_failure(&self, outcome: Result<Bytes>) -> io::Result<Bytes> {
        outcome.map_err(|error| {
            let copy = Error::new(error.kind(), error.message());
            locked(&self.failure).get_or_insert(error);
            io::Error::other(copy)
        })
    }
}

struct WindowReader {
    window: Arc<Window>,
    /// The offset in the file of the first byte after `rest`.
    offset: u64,
    rest: Bytes,
}

impl Read for WindowReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() {
            self.rest = self.window.noting_failure(self.window.bytes_at(self.offset))?;
            self.offset += self.rest.len() as u64;
        }
        (&mut self.rest).reader().read(buffer)
    }
}
