//! How far a read works ahead of its consumer, in files and in bytes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};
use growler_format::Result;
use tokio::sync::Semaphore;

use super::decoder::ReadOptions;
use crate::batch::{BatchLimit, FEWEST_BYTES_PER_COLUMN};
use crate::io::failure::WithKind;
use crate::parquet_file::decode::{DecodeOptions, Rereading};

const BATCH_ROWS: usize = 32 << 10;
const BATCH_BYTES: usize = 16 << 20;
const BYTES_PER_PART: usize = 64 << 20;
/// The limit on the size of a file that is fetched whole. An object store sends about this many
/// bytes in the time that a few requests take.
const WHOLE_FILE_BYTES: usize = 4 << 20;
/// About the memory of one column's decoder, without its pages.
pub(super) const DECODER_BYTES: u64 = 16 << 10;
/// The estimated memory of an open file: the bytes for each column in its footer, and a fixed
/// number of bytes for the file.
const FOOTER_BYTES: [usize; 2] = [2 << 10, 128 << 10];

/// A piece of a file that is read as a unit: a Parquet row group, or a section of an ORC or Avro
/// file.
pub(super) struct Part {
    /// The estimated peak memory of reading the part.
    pub(super) bytes: u64,
    /// Fetches the part's bytes.
    pub(super) fetch: BoxFuture<'static, Result<Decoding>>,
}

/// Decodes a part's first batches, and returns a stream that decodes the rest on demand.
pub(super) type Decoding = BoxFuture<'static, Result<BoxStream<'static, Result<RecordBatch>>>>;

#[derive(Clone, Copy)]
pub(super) struct ReadAhead {
    /// How many upcoming files have their footers and deletes fetched in advance. Also how many
    /// parts may be fetched at once.
    files: usize,
    /// The memory budget for all the parts that have been started.
    bytes: usize,
    /// The number of parts that are decoded before the consumer asks.
    decoded_at_once: usize,
    /// How many bytes of a part are decoded before the consumer asks.
    pub(super) bytes_per_part: usize,
    batch_bytes: usize,
    /// A row group with more bytes than this to fetch from a store is fetched in pieces.
    pub(super) fetched_bytes: u64,
    /// The number of threads that the read should keep busy, even with fewer parts than that.
    busy_threads: usize,
}

impl ReadAhead {
    /// The settings for when every thread runs a read of its own. Little is decoded ahead, so a
    /// batch is consumed while still in the processor's cache, and its memory is reused at once.
    pub(super) const ONE_THREAD: Self = Self {
        files: 16,
        bytes: 2 * BYTES_PER_PART,
        decoded_at_once: 2,
        bytes_per_part: 0,
        batch_bytes: BATCH_BYTES / 4,
        fetched_bytes: BYTES_PER_PART as u64 / 4,
        busy_threads: 1,
    };

    /// The settings for a read that may stop early, or that is one of many reads in a rewrite.
    pub(super) fn little(threads: usize) -> Self {
        Self { files: 2, bytes: usize::MAX, decoded_at_once: threads.max(2), ..Self::ONE_THREAD }
    }

    /// The settings for a read that should keep all `threads` busy.
    pub(super) fn far(threads: usize) -> Self {
        Self {
            files: 32,
            busy_threads: threads,
            ..Self::within(2 * BYTES_PER_PART * threads.max(2), threads)
        }
    }

    /// The settings for a read that should use about `bytes` of memory.
    pub(super) fn within(bytes: usize, threads: usize) -> Self {
        let share = bytes / 2 / threads.max(2);
        Self {
            files: 64,
            bytes,
            decoded_at_once: (4 * threads).min(64).max(threads),
            bytes_per_part: share.min(BYTES_PER_PART),
            batch_bytes: (share / 2).clamp(1 << 20, BATCH_BYTES),
            fetched_bytes: share.min(BYTES_PER_PART) as u64,
            busy_threads: 1,
        }
    }

    /// How to read a row group, for a read that has about `parts` parts and returns this many
    /// columns. The count includes columns that a file lacks.
    pub(super) fn options(self, columns: usize, parts: usize) -> ReadOptions {
        let bytes = self.batch_bytes.max(FEWEST_BYTES_PER_COLUMN * columns);
        let is_tight = self.fetched_bytes < Self::ONE_THREAD.fetched_bytes;
        let decoding = DecodeOptions {
            batches: BatchLimit { rows: (bytes / (8 * columns.max(1))).min(BATCH_ROWS), bytes },
            rereading: if is_tight { Rereading::Freely } else { Rereading::Sparingly },
            on_all_threads: parts < self.busy_threads,
        };
        ReadOptions { decoding, fetched_bytes: self.fetched_bytes }
    }

    /// Estimates how many decoded bytes of a part are in memory at once, if the whole part decodes
    /// to `decoded_bytes`.
    pub(super) fn held_of(self, decoded_bytes: u64) -> u64 {
        decoded_bytes.min((self.bytes_per_part + self.batch_bytes) as u64)
    }

    /// The size of the largest file that may be fetched whole when it is opened.
    pub(super) fn whole_file_bytes(self) -> u64 {
        (self.bytes / 4 / self.files).min(WHOLE_FILE_BYTES) as u64
    }

    /// Opens `files`, which have about `columns` columns each, and returns the batches of their
    /// parts in order.
    pub(super) fn run(
        self,
        files: impl Stream<Item = Result<impl Future<Output = Result<Vec<Part>>> + Send>>
        + Send
        + 'static,
        columns: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let [per_column, per_file] = FOOTER_BYTES;
        let files_ahead = (self.bytes / 4 / (per_file + per_column * columns)).clamp(1, self.files);
        let parts = files.try_buffered(files_ahead).map_ok(|parts| stream::iter(parts).map(Ok));

        // Parts reserve memory in order, so none waits for a later one. A part reserves at most
        // half of the budget, so that one part can be fetched while another is consumed. But if the
        // budget is too small even for the decoders of two parts, a part may reserve all of it.
        let fewest_parts =
            if 2 * DECODER_BYTES * columns as u64 > self.bytes as u64 { 1 } else { 2 };
        let room_kib = (self.bytes >> 10).clamp(2, 1 << 28);
        let room = Arc::new(Semaphore::new(room_kib));
        let admitted = parts.try_flatten().and_then(move |Part { bytes, fetch }| {
            let need_kib = (bytes >> 10).min(room_kib as u64 / fewest_parts) as u32;
            let taking = room.clone().acquire_many_owned(need_kib);
            async move {
                let room = taking.await.or_invalid()?;
                let hold = move |batches: BoxStream<'static, _>| {
                    batches.inspect(move |_| _ = room.num_permits()).boxed()
                };
                Ok(fetch.map_ok(move |decoding| decoding.map_ok(hold).boxed()))
            }
        });
        // A fetch mostly waits for storage and uses no CPU, so more parts may be fetched at once
        // than are decoded at once.
        let decodings: BoxStream<'static, Result<Decoding>> =
            match self.files > self.decoded_at_once {
                true => admitted.try_buffered(self.files).boxed(),
                false => admitted.map_ok(|fetch| fetch.try_flatten().boxed()).boxed(),
            };
        decodings.try_buffered(self.decoded_at_once).try_flatten().boxed()
    }
}
