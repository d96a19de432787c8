//! Turning batches into data files within a memory budget.
//!
//! Rows are buffered, so that each partition gets one file whatever the order of the input. A
//! partition that stops getting rows is encoded early, and its file stays open. When the buffer is
//! full, any partition that takes up half of the buffer is encoded at once. The rows of all other
//! partitions spill to disk.

use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream, FuturesOrdered};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use growler_format::manifest::DataFile;
use growler_format::{
    Error, ErrorKind, Limits, Partition, Result, Schema, TableMetadata, reserved,
};
use rayon::prelude::*;
use tokio::sync::Semaphore;

use super::buffer::{BLOCK_BYTES, GroupedRows, PartitionSlice, UngroupedRows};
use super::partition_writer::{Ending, PartitionWriter};
use super::partitioned::{PartitionedBatch, partition_batch};
use super::state::WriteState;
use super::{WriteOptions, flush};
use crate::batch::{in_blocks, row_bytes};
use crate::io::Context;
use crate::io::storage::NewFiles;

/// The number of files that may be on their way to storage while others are encoded.
const UPLOADS_AT_ONCE: usize = 16;

/// The bytes of input between two checks for idle partitions. A partition is idle if it got no rows
/// since the previous check.
const IDLE_CHECK_BYTES: usize = 16 << 20;

/// Data files that no commit refers to yet. Dropping this value deletes the files.
pub(crate) struct Written {
    pub(crate) files: Vec<DataFile>,
    pub(crate) new_files: NewFiles,
    pub(crate) storage_wait: std::time::Duration,
    pub(crate) started_ms: i64,
}

pub(crate) struct FileWriter {
    state: Arc<WriteState>,
    partition_numbers: HashMap<Partition, u32>,
    partitions: Vec<PartitionWriter>,
    ungrouped: UngroupedRows,
    grouping: FuturesOrdered<BoxFuture<'static, Result<GroupedRows>>>,
    buffered_bytes: usize,
    /// The buffered batches, each with its size in bytes. Partitions hold slices of these batches,
    /// so a batch is freed only when its last slice is dropped.
    shared: Vec<(Weak<RecordBatch>, usize)>,
    bytes_since_idle_check: usize,
    /// Whether accepted rows may have been lost. The flag is set before rows are moved or encoded,
    /// and cleared afterwards. So it stays set if a failure or cancellation interrupts that work.
    is_broken: bool,
    started_ms: i64,
}

impl FileWriter {
    /// Creates a writer. `schema` is the table's schema, optionally followed by row lineage
    /// columns.
    pub(crate) fn new(
        context: &Context,
        metadata: &TableMetadata,
        schema: &Arc<Schema>,
        options: WriteOptions,
    ) -> Result<Self> {
        if schema.column_by_id(reserved::ROW_ID).is_some() {
            reserved::check_lineage_names(metadata.schema().fields())?;
        }
        Ok(Self {
            state: Arc::new(WriteState::new(context, metadata, schema.clone(), options)?),
            partition_numbers: HashMap::default(),
            partitions: Vec::new(),
            ungrouped: UngroupedRows::default(),
            grouping: FuturesOrdered::new(),
            buffered_bytes: 0,
            shared: Vec::new(),
            bytes_since_idle_check: 0,
            is_broken: false,
            started_ms: context.runtime().now_ms(),
        })
    }

    /// Accepts all of `batches`. If any batch is rejected, none is accepted.
    pub(crate) async fn write(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let state = self.state.clone();
        let columns = state.schema.fields().len();
        let blocks = Vec::from_iter(batches.into_iter().flat_map(|it| in_blocks(it, columns)));

        // Check every block first, but keep only the converted blocks that fit in the buffer. The
        // rest are converted again in their turn. Converted rows can be far larger than the input,
        // for example if the input is dictionary-encoded.
        let mut converted = Vec::new();
        let mut bytes = 0;
        let mut new_partitions = HashSet::default();
        let mut checking = partitioned(state.clone(), stream::iter(blocks.clone()).map(Ok));
        while let Some(block) = checking.try_next().await? {
            self.check_partition_limit(&block, &mut new_partitions)?;
            bytes += row_bytes(&block.batch);
            converted.extend((bytes <= state.buffer_bytes()).then_some(block));
        }

        let rest = partitioned(state, stream::iter(blocks).skip(converted.len()).map(Ok));
        let mut accepting = stream::iter(converted).map(Ok).chain(rest);
        self.mark_in_transit()?;
        while let Some(block) = accepting.try_next().await? {
            self.accept(block).await?;
        }
        self.is_broken = false;
        Ok(())
    }

    pub(crate) async fn write_all(
        mut self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<Written> {
        let columns = self.state.schema.fields().len();
        let blocks = batches
            .map_ok(move |batch| stream::iter(in_blocks(batch, columns)).map(Ok))
            .try_flatten();
        let mut blocks = partitioned(self.state.clone(), blocks);
        while let Some(block) = blocks.next().await {
            let accepting = async {
                let block = block?;
                self.check_partition_limit(&block, &mut HashSet::default())?;
                self.accept(block).await
            };
            if let Err(error) = accepting.await {
                self.abort().await;
                return Err(error);
            }
        }
        self.finish().await
    }

    pub(crate) async fn finish(mut self) -> Result<Written> {
        let finishing = async {
            self.mark_in_transit()?;
            self.group_all_rows().await?;
            write_partitions(&self.state, self.partitions.iter_mut().collect(), Ending::File).await
        };
        if let Err(error) = finishing.await {
            self.abort().await;
            return Err(error);
        }

        Ok(Written {
            files: self.partitions.drain(..).flat_map(|partition| partition.files).collect(),
            new_files: self.take_new_files(),
            storage_wait: self.state.since_last_file_encoded(),
            started_ms: self.started_ms,
        })
    }

    pub(crate) async fn abort(mut self) {
        self.partitions.clear();
        self.state.new_files.remove().await;
    }

    /// Whether rows that the writer had accepted were lost on their way to storage.
    pub(crate) fn is_broken(&self) -> bool {
        self.is_broken
    }

    fn take_new_files(&self) -> NewFiles {
        let new_files = NewFiles::new(self.state.context.storage());
        new_files.add(self.state.new_files.release());
        new_files
    }

    fn mark_in_transit(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.is_broken, true) {
            true => Err(Error::new(
                ErrorKind::Io,
                "an earlier write failed or was cancelled, so the rows \
                    since the last commit must be written again",
            )),
            false => Ok(()),
        }
    }

    /// Adds to `new` each partition of `block` that this write has not seen yet. Fails if the write
    /// would then exceed its limit on partitions.
    fn check_partition_limit(
        &self,
        block: &PartitionedBatch,
        new: &mut HashSet<Partition>,
    ) -> Result<()> {
        let is_new = |partition: &&Partition| !self.partition_numbers.contains_key(*partition);
        new.extend(block.partitions.iter().filter(is_new).cloned());
        let limit = self.state.context.limits().partitions;
        if self.partition_numbers.len() + new.len() > limit {
            let what = "the number of partitions in this write";
            return Err(Limits::exceeded(what, "partitions", limit));
        }
        Ok(())
    }

    async fn accept(&mut self, block: PartitionedBatch) -> Result<()> {
        let PartitionedBatch { batch, partitions, row_partitions } = block;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let numbers: Vec<u32> =
            partitions.into_iter().map(|partition| self.number(partition)).collect();
        self.state.advance(|progress| progress.rows_received += batch.num_rows() as u64);
        self.ungrouped.push(batch, row_partitions.iter().map(|local| numbers[*local as usize]));
        if self.ungrouped.bytes >= (BLOCK_BYTES / 2).min(self.state.buffer_bytes() / 16) {
            self.start_grouping();
            self.collect_groups(self.state.runtime.threads()).await?;
        }
        if self.bytes_since_idle_check >= IDLE_CHECK_BYTES.min(self.state.buffer_bytes() / 4) {
            self.flush_idle_partitions().await?;
        }
        if self.buffered_bytes >= self.state.buffer_bytes() {
            self.make_room().await?;
        }
        Ok(())
    }

    fn number(&mut self, partition: Partition) -> u32 {
        *self.partition_numbers.entry(partition).or_insert_with_key(|partition| {
            self.partitions.push(PartitionWriter::new(partition.clone()));
            self.partitions.len() as u32 - 1
        })
    }

    fn start_grouping(&mut self) {
        let ungrouped = std::mem::take(&mut self.ungrouped);
        if ungrouped.bytes > 0 {
            self.buffered_bytes += ungrouped.bytes;
            self.grouping.push_back(self.state.runtime.compute(move || ungrouped.group()).boxed());
        }
    }

    async fn collect_groups(&mut self, leave_running: usize) -> Result<()> {
        while self.grouping.len() > leave_running {
            let groups = self.grouping.try_next().await?.unwrap_or_default();
            let bytes = groups.iter().map(|(_, rows)| rows.bytes).sum();
            self.shared.extend(groups.first().map(|(_, rows)| (rows.shared_batch(), bytes)));
            self.bytes_since_idle_check += bytes;
            for (number, rows) in groups {
                self.buffered_bytes += size_of::<PartitionSlice>();
                self.partitions[number as usize].push(rows);
            }
        }
        Ok(())
    }

    /// Hands every row to its partition.
    async fn group_all_rows(&mut self) -> Result<()> {
        self.start_grouping();
        self.collect_groups(0).await
    }

    /// Encodes the partitions that have stopped getting rows, as happens when the input is ordered
    /// by partition. This frees their memory for reuse, which is much faster than allocating more.
    async fn flush_idle_partitions(&mut self) -> Result<()> {
        self.bytes_since_idle_check = 0;
        let mut idle = flush::idle_partitions(&self.state, &mut self.partitions);
        if idle.is_empty() {
            return Ok(());
        }
        idle.iter_mut().for_each(|partition| partition.was_flushed_early = true);
        write_partitions(&self.state, idle, Ending::RowGroup).await?;
        self.group_all_rows().await?;
        self.count_buffer();
        Ok(())
    }

    fn count_buffer(&mut self) {
        self.shared.retain(|(batch, _)| batch.strong_count() > 0);
        let rows: usize = self.shared.iter().map(|(_, bytes)| bytes).sum();
        self.buffered_bytes =
            rows + flush::open_file_bytes(&self.partitions).min(self.state.buffer_bytes() / 2);
    }

    async fn make_room(&mut self) -> Result<()> {
        self.group_all_rows().await?;
        let state = self.state.clone();
        let finished = flush::finished_partitions(&mut self.partitions);
        write_partitions(&state, finished, Ending::File).await?;
        let large = flush::large_partitions(&state, &mut self.partitions);
        write_partitions(&state, large, Ending::LargeRowGroup).await?;

        let mut partitions = std::mem::take(&mut self.partitions);
        let spilling = move || {
            partitions.par_iter_mut().try_for_each(|it| it.spill(&state)).map(|()| partitions)
        };
        self.partitions = self.state.runtime.compute(spilling).await?;
        self.count_buffer();
        Ok(())
    }
}

impl Drop for FileWriter {
    /// Starts removing the uncommitted files. Leaving that to the drop of `WriteState` would not
    /// work: the state may be dropped on the CPU thread pool, where no storage request can be
    /// started.
    fn drop(&mut self) {
        drop(self.take_new_files());
    }
}

/// Converts and partitions `blocks` on the thread pool, a few ahead of the consumer.
fn partitioned<'a>(
    state: Arc<WriteState>,
    blocks: impl Stream<Item = Result<RecordBatch>> + Send + 'a,
) -> BoxStream<'a, Result<PartitionedBatch>> {
    let threads = state.runtime.threads();
    let mut rows = 0;
    let start = move |block: RecordBatch| {
        let shared = state.clone();
        let rows_before = rows;
        rows += block.num_rows() as u64;
        state.runtime.compute(move || partition_batch(&shared, &block, rows_before))
    };
    blocks.map_ok(start).try_buffered(threads).boxed()
}

/// Writes partitions concurrently, as many at once as the memory budget allows. After a failure no
/// more writes are started. The writes under way are still awaited, so that no file appears after
/// the caller has cleaned up.
async fn write_partitions(
    state: &Arc<WriteState>,
    partitions: Vec<&mut PartitionWriter>,
    ending: Ending,
) -> Result<()> {
    let threads = state.runtime.threads();
    let most_per_file = 2 * state.settings.row_group_bytes;
    let room = Semaphore::new((most_per_file >> 10).max(1) * (threads + 1));
    let write = async |partition: &mut PartitionWriter| {
        let kibibytes = partition.waiting_bytes().min(most_per_file) >> 10;
        let Ok(_room) = room.acquire_many(kibibytes as u32).await else { return Ok(()) };
        partition.write(state, ending).await.inspect_err(|_| room.close())
    };
    let writes: BoxStream<'_, BoxFuture<'_, Result<()>>> =
        stream::iter(partitions).map(|partition| write(partition).boxed()).boxed();
    let results = writes.buffer_unordered(threads + UPLOADS_AT_ONCE).boxed();
    results.fold(Ok(()), |first, result| future::ready(first.and(result))).await
}
