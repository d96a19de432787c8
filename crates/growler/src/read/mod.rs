//! Reading a scan's file tasks into Arrow batches, with the scan's filter and the table's deletes
//! applied.

mod ahead;
mod chosen;
mod decoder;
mod deletes;
mod fetched;
mod file;
mod file_columns;
mod metrics;
mod orc_avro;
mod pieces;
mod prune;
mod selection;
mod stored_fields;
mod streamed;
mod task;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::{Poll, ready};

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt, future};
use growler_format::Result;
use growler_plan::FileTask;
use serde::de::DeserializeOwned;

use ahead::ReadAhead;
pub(crate) use chosen::{ChosenRows, RowReader};
use deletes::DeleteCache;
pub(crate) use deletes::{deleted_positions, read_positions};
pub(crate) use file::ParquetFile;
pub(crate) use file_columns::FileColumns;
pub use metrics::ReadMetrics;
use metrics::SharedMetrics;
pub(crate) use orc_avro::StoredOrcAvro;
pub(crate) use selection::Selection;

use crate::batch::from_batch;
use crate::io::Context;
use crate::ledger::Adoptions;

/// What a read needs from its table: the storage, and the records of adopted files. An adopted file
/// is a user's own file that was added to the table in place. Its record shows whether the user has
/// changed it since.
pub(crate) struct Source {
    pub(crate) context: Context,
    pub(crate) adoptions: Adoptions,
}

/// Which of a read's rows its consumer wants.
#[derive(Clone, Copy)]
pub(crate) enum Demand {
    /// The read stops after this many rows, which wastes whatever was read ahead.
    First(usize),
    /// Every row, with a small read-ahead. This suits a rewrite, which reads many files at once.
    AllInLittleMemory,
    All {
        concurrent_reads: usize,
    },
}

/// What all the tasks of one read share.
struct ReadState {
    context: Context,
    adoptions: Arc<Adoptions>,
    selection: Selection,
    deletes: Arc<DeleteCache>,
    metrics: SharedMetrics,
    ahead: ReadAhead,
    opened_files: AtomicUsize,
}

/// The rows of a scan, as a stream of batches in the order of its tasks.
#[must_use = "streams do nothing unless polled"]
pub struct Batches {
    context: Context,
    batches: BoxStream<'static, Result<RecordBatch>>,
    rows_left: usize,
    metrics: SharedMetrics,
}

impl Batches {
    pub(crate) fn new(
        source: Source,
        selection: Result<Selection>,
        demand: Demand,
        tasks: impl Stream<Item = Result<FileTask>> + Send + 'static,
    ) -> Self {
        let threads = source.context.runtime().threads();
        let (limit, ahead) = match demand {
            Demand::First(rows) => (Some(rows), ReadAhead::little(threads)),
            Demand::AllInLittleMemory => (None, ReadAhead::little(threads)),
            Demand::All { concurrent_reads } if concurrent_reads >= threads.max(2) => {
                (None, ReadAhead::ONE_THREAD)
            }
            Demand::All { .. } => (None, ReadAhead::far(threads)),
        };
        Self::start(source, selection, limit, tasks, ahead)
    }

    /// Starts a read whose read-ahead fits in `memory` bytes.
    pub(crate) fn within(
        source: Source,
        selection: Result<Selection>,
        tasks: impl Stream<Item = Result<FileTask>> + Send + 'static,
        memory: usize,
    ) -> Self {
        let ahead = ReadAhead::within(memory, source.context.runtime().threads());
        Self::start(source, selection, None, tasks, ahead)
    }

    fn start(
        source: Source,
        selection: Result<Selection>,
        limit: Option<usize>,
        tasks: impl Stream<Item = Result<FileTask>> + Send + 'static,
        ahead: ReadAhead,
    ) -> Self {
        let Source { context, adoptions } = source;
        let metrics = SharedMetrics::default();
        let (batches, rows_left) = match selection {
            Ok(selection) => {
                let state = ReadState {
                    context: context.clone(),
                    adoptions: adoptions.into(),
                    selection,
                    deletes: DeleteCache::new().into(),
                    metrics: metrics.clone(),
                    ahead,
                    opened_files: AtomicUsize::new(0),
                };
                (read(Arc::new(state), tasks.map_ok(ChosenRows::all)), limit.unwrap_or(usize::MAX))
            }
            Err(error) => (stream::iter([Err(error)]).boxed(), usize::MAX),
        };
        Self { context, batches, rows_left, metrics }
    }

    /// What has been read and skipped so far.
    pub fn metrics(&self) -> ReadMetrics {
        self.metrics.update(|metrics| metrics.clone())
    }

    pub(crate) fn into_rows<T: DeserializeOwned + Send + 'static>(
        self,
    ) -> BoxStream<'static, Result<T>> {
        let runtime = self.context.runtime().clone();
        let threads = runtime.threads();
        let mut rows_so_far = 0;
        let convert = move |batch: RecordBatch| {
            let rows_before = rows_so_far;
            rows_so_far += batch.num_rows() as u64;
            runtime.compute(move || from_batch::<T>(batch, rows_before))
        };
        let chunks = self.map_ok(convert).try_buffered(threads);
        chunks.map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten().boxed()
    }
}

fn read(
    state: Arc<ReadState>,
    tasks: impl Stream<Item = Result<ChosenRows>> + Send + 'static,
) -> BoxStream<'static, Result<RecordBatch>> {
    let ahead = state.ahead;
    let columns = state.selection.columns.len();
    let files = tasks.map_ok(move |task| task::open(state.clone(), task));
    ahead.run(files, columns).try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("metrics", &self.metrics()).finish_non_exhaustive()
    }
}

impl Stream for Batches {
    type Item = Result<RecordBatch>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        waker: &mut std::task::Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        if self.rows_left == 0 {
            return Poll::Ready(None);
        }
        Poll::Ready(match ready!(self.batches.poll_next_unpin(waker)) {
            Some(Ok(batch)) => {
                let rows = batch.num_rows().min(self.rows_left);
                self.rows_left -= rows;
                self.metrics.update(|metrics| metrics.rows_returned += rows as u64);
                Some(Ok(if rows < batch.num_rows() { batch.slice(0, rows) } else { batch }))
            }
            // End the stream after an error too. A caller that kept reading would otherwise get a
            // result with rows missing from its middle.
            end => {
                self.rows_left = 0;
                end
            }
        })
    }
}
