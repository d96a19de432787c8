//! What all the files of one input share: the options, the stores, the threads and the memory
//! budget.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use growler::arrow::datatypes::Fields;
use growler::{Error, FileIo, Result};
use tokio::sync::Semaphore;

use crate::options::ReadOptions;
use crate::times::TimeRules;

const DEFAULT_MEMORY: usize = 1 << 30;
const LARGEST_BLOCK_BYTES: usize = 4 << 20;
/// How many small files are read at once, which is enough to hide a remote store's latency.
pub(crate) const FILES_AT_ONCE: usize = 32;

/// A stream of rows or of other results.
pub(crate) type Results<T> = BoxStream<'static, Result<T>>;

pub(crate) struct Context {
    pub(crate) options: ReadOptions,
    pub(crate) io: FileIo,
    pub(crate) times: TimeRules,
    pub(crate) memory: usize,
    /// The bytes still available for data that files cache between passes, such as Parquet footers.
    spare_memory: AtomicUsize,
    /// The columns of the Parquet, Arrow, ORC or Avro file that was opened last.
    pub(crate) last_fields: Last<Fields>,
    /// The header of the CSV file that was opened last.
    pub(crate) last_header: Last<Arc<[String]>>,
    /// The names of two CSV files: the first whose rows skipped by `skip_footer` looked like data,
    /// and the first whose skipped rows looked like a footer. Finding both kinds is an error.
    pub(crate) skipped_footers: [OnceLock<String>; 2],
}

/// A cache of the latest value, such as a header. Most files have equal values, so sharing one copy
/// saves memory.
#[derive(Default)]
pub(crate) struct Last<T>(Mutex<T>);

impl<T: Clone + PartialEq> Last<T> {
    /// Returns the cached value if it equals `value`. Otherwise caches `value` and returns it.
    pub(crate) fn share(&self, value: T) -> T {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *last != value {
            *last = value;
        }
        last.clone()
    }
}

impl Context {
    pub(crate) fn new(options: ReadOptions) -> Result<Self> {
        if options.separator.is_some_and(|it| !it.is_ascii() || b"\"\r\n".contains(&it)) {
            return Err(Error::invalid("a separator is ASCII, and no quotation mark or line end"));
        }
        let memory = options.memory.unwrap_or(DEFAULT_MEMORY);
        Ok(Self {
            io: options.storage.file_io()?,
            times: TimeRules::new(&options),
            memory,
            spare_memory: (memory / 16).into(),
            last_fields: Last::default(),
            last_header: Last::default(),
            skipped_footers: Default::default(),
            options,
        })
    }

    pub(crate) fn note(&self, about: impl Display, text: &str) {
        self.options.on_note.0(&format!("{about}: {text}"));
    }

    /// Reserves `bytes` of spare memory for a file to use until a later pass. Returns false if too
    /// little is left.
    pub(crate) fn may_keep(&self, bytes: usize) -> bool {
        let take = |spare: usize| spare.checked_sub(bytes);
        self.spare_memory.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok()
    }

    /// How many blocks of text are parsed at once, or wait to be.
    pub(crate) fn blocks_at_once(&self) -> usize {
        self.io.threads().min((self.memory >> 25).max(2)) + 2
    }

    /// The size of a block: the whole rows of text that one thread parses at a time.
    pub(crate) fn block_bytes(&self) -> usize {
        (self.memory / 32 / self.blocks_at_once()).clamp(64, LARGEST_BLOCK_BYTES)
    }

    /// Concatenates the streams of several files, in order. Each entry of `files` holds a file's
    /// estimated size in memory, and a function that starts its stream. Small files start early, to
    /// keep all the threads busy. A large file can use all the threads by itself, so it runs alone.
    pub(crate) fn in_turn<T: Send + 'static>(
        &self,
        files: Vec<(u64, impl FnOnce() -> Results<T> + Send + 'static)>,
    ) -> Results<T> {
        let most = (self.block_bytes() * self.blocks_at_once()) as u64;
        let room = Arc::new(Semaphore::new(most as usize));
        // `then` makes the files take their permits in order, so the first never waits for a later one.
        let admitted = stream::iter(files).then(move |(bytes, start)| {
            let permit = room.clone().acquire_many_owned(bytes.min(most) as u32);
            async move { (permit.await, start) }
        });
        let started = admitted.map(|(permit, start)| async move {
            let (first, rest) = start().into_future().await;
            stream::iter(first).chain(rest).inspect(move |_| _ = &permit)
        });
        started.buffered(FILES_AT_ONCE).flatten().boxed()
    }

    /// Streams the items of the blocking iterator that `start` returns. The iterator starts at once
    /// on its own thread, and queues up to `ahead` items (at least one).
    pub(crate) fn in_background<T: Send + 'static, I: Iterator<Item = Result<T>>>(
        &self,
        ahead: usize,
        start: impl FnOnce() -> Result<I> + Send + 'static,
    ) -> Results<T> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(ahead.max(1));
        let worker = self.io.run_blocking(move || {
            let stopped = |_| Error::invalid("the reader of the rows has stopped");
            start()?.try_for_each(|item| sender.blocking_send(item?).map_err(stopped))
        });
        // A failure or a panic must end the stream with an error, or a write would commit only the
        // earlier rows.
        let failure = worker.into_stream().filter_map(|outcome| async { outcome.err().map(Err) });
        stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(failure).boxed()
    }
}
