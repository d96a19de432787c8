//! Turning batches into data files within a memory budget.
//!
//! Rows are held back, so that each partition gets one file in whatever order they come. Where the
//! input has moved past a partition, its rows are encoded early and its file waits open. When the
//! buffer is full, a partition that holds much of it is encoded at once and the rest go to disk.

use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use foldhash::HashMap;
use futures::future::BoxFuture;
use futures::stream::{self, FuturesOrdered};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use growler_format::manifest::DataFile;
use growler_format::{
    Error, ErrorKind, Limits, Partition, Result, Schema, TableMetadata, reserved,
};
use rayon::prelude::*;
use tokio::sync::Semaphore;

use super::admit::{Admitted, admit};
use super::buffer::{BLOCK_BYTES, Groups, Slice, Staged};
use super::job::Job;
use super::partition::PartitionWriter;
use super::{WriteOptions, early};
use crate::batch::row_bytes;
use crate::io::Context;
use crate::io::storage::NewFiles;

/// Files that may be on their way to storage while others are encoded.
const UPLOADS_AT_ONCE: usize = 16;

/// The input after which a partition that got none of it counts as passed.
const SWEEP_BYTES: usize = 16 << 20;

/// Data files that no commit refers to yet. Dropping this removes them.
pub(crate) struct Written {
    pub(crate) files: Vec<DataFile>,
    pub(crate) new_files: NewFiles,
    pub(crate) storage_wait: std::time::Duration,
    pub(crate) started_ms: i64,
}

pub(crate) struct FileWriter {
    job: Arc<Job>,
    numbers: HashMap<Partition, u32>,
    partitions: Vec<PartitionWriter>,
    staged: Staged,
    grouping: FuturesOrdered<BoxFuture<'static, Result<Groups>>>,
    buffered_bytes: usize,
    /// The batches that partitions have slices of, and their sizes.
    shared: Vec<(Weak<RecordBatch>, usize)>,
    bytes_since_sweep: usize,
    /// Set while rows are in transit, so it stays set if that fails or is cancelled.
    is_broken: bool,
    started_ms: i64,
}

impl FileWriter {
    /// `schema` is the table's, perhaps with the columns of row lineage after its own.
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
            job: Arc::new(Job::new(context, metadata, schema.clone(), options)?),
            numbers: HashMap::default(),
            partitions: Vec::new(),
            staged: Staged::default(),
            grouping: FuturesOrdered::new(),
            buffered_bytes: 0,
            shared: Vec::new(),
            bytes_since_sweep: 0,
            is_broken: false,
            started_ms: context.runtime().now_ms(),
        })
    }

    /// Takes all of `batches`, or none if one is rejected.
    pub(crate) async fn write(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let admitting = batches.into_iter().flat_map(in_blocks).map(admitter(self.job.clone()));
        self.accept(FuturesOrdered::from_iter(admitting).try_collect().await?).await
    }

    pub(crate) async fn write_all(
        mut self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<Written> {
        let (job, threads) = (self.job.clone(), self.job.runtime.threads());
        let blocks = batches.map_ok(|batch| stream::iter(in_blocks(batch)).map(Ok)).try_flatten();
        let mut admitted = blocks.map_ok(admitter(job)).try_buffered(threads).boxed();
        while let Some(block) = admitted.next().await {
            if let Err(error) = async { self.accept(vec![block?]).await }.await {
                self.abort().await;
                return Err(error);
            }
        }
        self.finish().await
    }

    pub(crate) async fn finish(mut self) -> Result<Written> {
        let finishing = async {
            self.enter()?;
            self.settle().await?;
            write_out(&self.job, self.partitions.iter_mut().collect(), true).await
        };
        if let Err(error) = finishing.await {
            self.abort().await;
            return Err(error);
        }

        Ok(Written {
            files: self.partitions.drain(..).flat_map(|partition| partition.files).collect(),
            new_files: self.take_new_files(),
            storage_wait: self.job.since_last_file_encoded(),
            started_ms: self.started_ms,
        })
    }

    pub(crate) async fn abort(mut self) {
        self.partitions.clear();
        self.job.new_files.remove().await;
    }

    /// Whether rows that it had taken were lost on their way to storage.
    pub(crate) fn is_broken(&self) -> bool {
        self.is_broken
    }

    fn take_new_files(&self) -> NewFiles {
        let new_files = NewFiles::new(self.job.context.storage());
        new_files.add(self.job.new_files.release());
        new_files
    }

    fn enter(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.is_broken, true) {
            true => Err(Error::new(
                ErrorKind::Io,
                "an earlier write failed or was cancelled, so the rows \
                    since the last commit must be written again",
            )),
            false => Ok(()),
        }
    }

    async fn accept(&mut self, blocks: Vec<Admitted>) -> Result<()> {
        let partitions = blocks.iter().flat_map(|block| &block.partitions);
        let new: foldhash::HashSet<_> =
            partitions.filter(|partition| !self.numbers.contains_key(*partition)).collect();
        let limit = self.job.context.limits().partitions;
        if self.numbers.len() + new.len() > limit {
            return Err(Limits::exceeded(
                "the number of partitions in this write",
                "partitions",
                limit,
            ));
        }
        self.enter()?;
        for Admitted { batch, partitions, row_partitions } in
            blocks.into_iter().filter(|it| it.batch.num_rows() > 0)
        {
            let numbers: Vec<u32> =
                partitions.into_iter().map(|partition| self.number(partition)).collect();
            self.job.advance(|progress| progress.rows_received += batch.num_rows() as u64);
            self.staged.push(batch, row_partitions.iter().map(|local| numbers[*local as usize]));
            if self.staged.bytes >= (BLOCK_BYTES / 2).min(self.job.buffer_bytes() / 16) {
                self.start_grouping();
                self.collect_groups(self.job.runtime.threads()).await?;
            }
            if self.bytes_since_sweep >= SWEEP_BYTES.min(self.job.buffer_bytes() / 4) {
                self.encode_passed().await?;
            }
            if self.buffered_bytes >= self.job.buffer_bytes() {
                self.make_room().await?;
            }
        }
        self.is_broken = false;
        Ok(())
    }

    fn number(&mut self, partition: Partition) -> u32 {
        *self.numbers.entry(partition).or_insert_with_key(|partition| {
            self.partitions.push(PartitionWriter::new(partition.clone()));
            self.partitions.len() as u32 - 1
        })
    }

    fn start_grouping(&mut self) {
        let staged = std::mem::take(&mut self.staged);
        if staged.bytes > 0 {
            self.buffered_bytes += staged.bytes;
            self.grouping.push_back(self.job.runtime.compute(move || staged.group()).boxed());
        }
    }

    async fn collect_groups(&mut self, leave_running: usize) -> Result<()> {
        while self.grouping.len() > leave_running {
            let groups = self.grouping.try_next().await?.unwrap_or_default();
            let bytes = groups.iter().map(|(_, rows)| rows.bytes).sum();
            self.shared.extend(groups.first().map(|(_, rows)| (rows.shared_batch(), bytes)));
            self.bytes_since_sweep += bytes;
            for (number, rows) in groups {
                self.buffered_bytes += size_of::<Slice>();
                self.partitions[number as usize].push(rows);
            }
        }
        Ok(())
    }

    /// Hands every row to its partition.
    async fn settle(&mut self) -> Result<()> {
        self.start_grouping();
        self.collect_groups(0).await
    }

    /// Input in order leaves partitions behind. Encoding those now lets their memory be used again,
    /// which is much faster than taking more from the system.
    async fn encode_passed(&mut self) -> Result<()> {
        self.bytes_since_sweep = 0;
        let mut passed = early::passed(&self.job, &mut self.partitions);
        if passed.is_empty() {
            return Ok(());
        }
        passed.iter_mut().for_each(|it| it.was_passed = true);
        write_out(&self.job, passed, false).await?;
        self.settle().await?;
        self.count_buffer();
        Ok(())
    }

    fn count_buffer(&mut self) {
        self.shared.retain(|(batch, _)| batch.strong_count() > 0);
        let rows: usize = self.shared.iter().map(|(_, bytes)| bytes).sum();
        self.buffered_bytes =
            rows + early::open_file_bytes(&self.partitions).min(self.job.buffer_bytes() / 2);
    }

    async fn make_room(&mut self) -> Result<()> {
        self.settle().await?;
        let job = self.job.clone();
        write_out(&job, early::large(&job, &mut self.partitions), false).await?;

        let mut partitions = std::mem::take(&mut self.partitions);
        let spilling = move || {
            partitions.par_iter_mut().try_for_each(|it| it.spill(&job)).map(|()| partitions)
        };
        self.partitions = self.job.runtime.compute(spilling).await?;
        self.count_buffer();
        Ok(())
    }
}

impl Drop for FileWriter {
    /// The job may be dropped last by a thread of the pool, where no removal can be started.
    fn drop(&mut self) {
        drop(self.take_new_files());
    }
}

/// An empty batch still gives one block, so that its schema is checked.
pub(crate) fn in_blocks(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    let step = rows.div_ceil(row_bytes(&batch) / (2 * BLOCK_BYTES) + 1).max(1);
    (0..rows.max(1)).step_by(step).map(move |from| batch.slice(from, step.min(rows - from)))
}

/// Starts admitting each of an input's blocks, which it must be given in order.
fn admitter(job: Arc<Job>) -> impl FnMut(RecordBatch) -> BoxFuture<'static, Result<Admitted>> {
    let mut rows = 0;
    move |block| {
        let (shared, rows_before) = (job.clone(), rows);
        rows += block.num_rows() as u64;
        job.runtime.compute(move || admit(&shared, &block, rows_before)).boxed()
    }
}

/// Writes partitions side by side, as many as the budget has room for. After a failure it starts no
/// more, but waits for those under way, so that no file appears after the clean-up.
async fn write_out(
    job: &Arc<Job>,
    partitions: Vec<&mut PartitionWriter>,
    last: bool,
) -> Result<()> {
    let (threads, most_per_file) = (job.runtime.threads(), 2 * job.settings.row_group_bytes);
    let room = Semaphore::new((most_per_file >> 10).max(1) * (threads + 1));
    let write = async |partition: &mut PartitionWriter| {
        let Ok(_room) =
            room.acquire_many((partition.waiting_bytes().min(most_per_file) >> 10) as u32).await
        else {
            return Ok(());
        };
        partition.write(job, last).await.inspect_err(|_| room.close())
    };
    let writes: Vec<BoxFuture<'_, Result<()>>> =
        partitions.into_iter().map(|partition| write(partition).boxed()).collect();
    let results: Vec<Result<()>> =
        stream::iter(writes).buffer_unordered(threads + UPLOADS_AT_ONCE).collect().await;
    results.into_iter().collect()
}
