//! Adding checksums to the files of the plan index, and checking them on every read. The plan index
//! is a columnar copy of manifest entries, stored in Parquet files called *parts*.
//!
//! A part has a *body* (pages and page indexes) and a *tail* (a CRC-32 for each block of the body,
//! then Parquet's footer). The part's file name contains the CRC-32 of the tail. So every byte is
//! checked before the `parquet` crate sees it.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use growler_format::{Error, Result};
use uuid::Uuid;

use crate::io::Context;

/// The prefix of a part's file name. It gives the version of the index format.
const PREFIX: &str = "v1-";
const SUFFIX: &str = ".parquet";
const BLOCK_BYTES: u64 = 4096;
const CHECKSUM_BYTES: usize = 4;
/// Parquet ends with the length of its footer and four magic bytes.
const TRAILER_BYTES: usize = 8;
/// In a remote store, byte ranges that are at most this far apart are read in one request.
const REMOTE_GAP_BYTES: u64 = 64 << 10;

/// A part's file name, which gives the position, length and checksum of the tail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartName {
    body_bytes: u64,
    tail_bytes: u64,
    tail_checksum: u32,
    /// Gives different names to two parts with the same contents.
    id: Uuid,
}

impl PartName {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let mut fields = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.splitn(4, '-');
        let parsed = Self {
            body_bytes: fields.next()?.parse().ok()?,
            tail_bytes: fields.next()?.parse().ok()?,
            tail_checksum: u32::from_str_radix(fields.next()?, 16).ok()?,
            id: fields.next()?.parse().ok()?,
        };
        let has_size = parsed.body_bytes.checked_add(parsed.tail_bytes).is_some();
        (has_size && parsed.to_string() == name).then_some(parsed)
    }

    /// Whether `name` looks like a part's file name in any version of the index format.
    pub(super) fn is_of_any_version(name: &str) -> bool {
        let version = name.strip_prefix('v').and_then(|rest| rest.split_once('-'));
        version.is_some_and(|(number, rest)| number.parse::<u32>().is_ok() && rest.contains(SUFFIX))
    }

    pub(super) fn tail_bytes(&self) -> u64 {
        self.tail_bytes
    }

    pub(super) fn file_bytes(&self) -> u64 {
        self.body_bytes + self.tail_bytes
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { body_bytes, tail_bytes, tail_checksum, id } = self;
        write!(f, "{PREFIX}{body_bytes}-{tail_bytes}-{tail_checksum:08x}-{id}{SUFFIX}")
    }
}

/// Inserts the checksums just before the footer of a Parquet file, where other Parquet readers
/// ignore them. Returns the part's name and contents.
pub(super) fn seal(mut file: Vec<u8>, id: Uuid) -> Result<(PartName, Vec<u8>)> {
    let trailer = file.last_chunk::<TRAILER_BYTES>().and_then(|it| it.first_chunk());
    let footer_bytes = u32::from_le_bytes(*trailer.ok_or_else(damaged)?) as usize + TRAILER_BYTES;
    let body_bytes = file.len().checked_sub(footer_bytes).ok_or_else(damaged)?;
    let blocks = file[..body_bytes].chunks(BLOCK_BYTES as usize);
    let checksums: Vec<u8> = blocks.flat_map(checksum).collect();
    file.splice(body_bytes..body_bytes, checksums);
    let tail = &file[body_bytes..];
    let name = PartName {
        body_bytes: body_bytes as u64,
        tail_bytes: tail.len() as u64,
        tail_checksum: crc32fast::hash(tail),
        id,
    };
    Ok((name, file))
}

fn checksum(block: &[u8]) -> [u8; CHECKSUM_BYTES] {
    crc32fast::hash(block).to_le_bytes()
}

fn damaged() -> Error {
    Error::corrupt("this part of the plan index is damaged")
}

/// A part's body, which can be read in ranges.
#[derive(Clone)]
pub(super) struct Body {
    location: String,
    bytes: u64,
    checksums: Bytes,
}

impl Body {
    /// Reads and checks a part's tail. Then calls `decode` with a `Body` for later reads, and with
    /// the bytes of the Parquet footer.
    pub(super) async fn open<T: Send + 'static>(
        context: &Context,
        location: String,
        name: PartName,
        decode: impl FnOnce(Self, &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tail = Vec::from_iter(Some(name.body_bytes..name.file_bytes()));
        let path = location.clone();
        let check = move |mut read: Vec<Bytes>| {
            let is_intact = |tail: &Bytes| crc32fast::hash(tail) == name.tail_checksum;
            let tail = read.pop().filter(is_intact).ok_or_else(damaged)?;
            let start = name.body_bytes.div_ceil(BLOCK_BYTES) as usize * CHECKSUM_BYTES;
            let footer = tail.get(start..tail.len().saturating_sub(TRAILER_BYTES));
            let footer = footer.ok_or_else(damaged)?;
            let checksums = Bytes::copy_from_slice(&tail[..start]);
            decode(Self { location, bytes: name.body_bytes, checksums }, footer)
        };
        context.storage().read_ranges_and_decode(&path, tail, context.runtime(), check).await
    }

    /// Reads and checks `ranges`, and runs `decode` on their bytes, on the thread pool. Also
    /// returns the number of bytes read, which can exceed the ranges' size because whole blocks are
    /// read.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        context: &Context,
        ranges: Vec<Range<u64>>,
        decode: impl FnOnce(Vec<Bytes>) -> Result<T> + Send + 'static,
    ) -> Result<(T, u64)> {
        let storage = context.storage();
        let gap = if storage.is_local(&self.location) { 0 } else { REMOTE_GAP_BYTES };
        let spans = self.spans(&ranges, gap)?;
        let total = spans.iter().map(|span| span.end - span.start).sum();
        let starts: Vec<u64> = spans.iter().map(|span| span.start).collect();
        let checksums = self.checksums.clone();
        let check = move |read: Vec<Bytes>| {
            for (start, bytes) in starts.iter().zip(&read) {
                let expected = &checksums[(start / BLOCK_BYTES) as usize * CHECKSUM_BYTES..];
                let blocks = bytes.chunks(BLOCK_BYTES as usize).map(checksum);
                if !blocks.zip(expected.chunks(CHECKSUM_BYTES)).all(|(found, sum)| found == sum) {
                    return Err(damaged());
                }
            }
            let slice = |range: &Range<u64>| {
                let span = starts.partition_point(|start| *start <= range.start) - 1;
                let [from, to] = [range.start, range.end].map(|at| (at - starts[span]) as usize);
                read[span].slice(from..to)
            };
            decode(ranges.iter().map(slice).collect())
        };
        let decoded =
            storage.read_ranges_and_decode(&self.location, spans, context.runtime(), check);
        Ok((decoded.await?, total))
    }

    /// Reads the whole body, a few megabytes at a time, and fails if any of it is damaged.
    pub(super) async fn verify(&self, context: &Context) -> Result<()> {
        const STEP: u64 = 8 << 20;
        for start in (0..self.bytes).step_by(STEP as usize) {
            let range = start..self.bytes.min(start + STEP);
            self.read(context, Vec::from_iter(Some(range)), |_| Ok(())).await?;
        }
        Ok(())
    }

    /// Widens `ranges` to whole blocks, and joins those that lie within `gap` of one another.
    fn spans(&self, ranges: &[Range<u64>], gap: u64) -> Result<Vec<Range<u64>>> {
        if ranges.iter().any(|range| range.is_empty() || range.end > self.bytes) {
            return Err(damaged());
        }
        let mut sorted = ranges.to_vec();
        sorted.sort_unstable_by_key(|range| range.start);
        let mut spans: Vec<Range<u64>> = Vec::new();
        for range in sorted {
            let start = range.start - range.start % BLOCK_BYTES;
            let end = range.end.next_multiple_of(BLOCK_BYTES).min(self.bytes);
            match spans.last_mut() {
                Some(last) if start <= last.end + gap => last.end = last.end.max(end),
                _ => spans.push(start..end),
            }
        }
        Ok(spans)
    }
}
