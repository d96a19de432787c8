//! Running compaction jobs. A job is a set of data files whose rows are read and written to new
//! files together.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use growler_format::manifest::FileFormat;
use growler_format::{Error, FieldPath, Result, Schema, reserved};
use tokio::sync::Semaphore;

use super::names::{Clustering, Layer, ending};
use super::select::{Criteria, Job, Order, bytes, rows};
use crate::batch::column_by_id;
use crate::commit::{NewSnapshot, TableOperations};
use crate::curves::CurvePositions;
use crate::io::failure::WithKind;
use crate::io::runtime::Runtime;
use crate::read::{Batches, ParquetFile, Selection};
use crate::write::{FileWriter, RewriteOptions, RowKey, WriteOptions, Written};

/// How many rows are sampled to estimate the distribution of each cluster key. This many give
/// quantiles that are accurate to a fraction of a percent.
const SAMPLE_ROWS: u64 = 32 << 10;
/// How many jobs may run at once in addition to one per thread. The extra jobs keep the cores busy
/// while other jobs wait for storage.
const WAITING_JOBS: usize = 16;
/// Rows are taken to be at least this many times larger in memory than in a file.
const INFLATION: u64 = 8;
/// About the memory that a job takes for each column, however few its rows.
const COLUMN_BYTES: u64 = 32 << 10;

pub(super) struct Rewriter<'a> {
    pub(super) table: &'a TableOperations,
    pub(super) criteria: &'a Criteria,
    pub(super) options: &'a WriteOptions,
    /// Called with the number of rows done since the last call.
    pub(super) advance: Arc<dyn Fn(u64) + Send + Sync>,
}

impl Rewriter<'_> {
    /// Runs `jobs`, and adds the files that they write to `snapshot`. Several jobs run at once if
    /// they fit in the memory budget together.
    pub(super) async fn run(&self, jobs: &[Job], snapshot: &mut NewSnapshot) -> Result<()> {
        let budget_kib = (self.options.memory as u64 >> 10).clamp(1, u32::MAX.into());
        let room = Semaphore::new(budget_kib as usize);
        let runtime = self.options.runtime(self.table.context())?;
        let rewrite = async |job: &Job| {
            let need_kib = match jobs {
                [_] => budget_kib,
                _ => (self.bytes_in_memory(job).await >> 9).min(budget_kib),
            };
            let Ok(_room) = room.acquire_many(need_kib as u32).await else { return Ok(None) };
            self.rewrite(job, runtime.clone()).await.map(Some).inspect_err(|_| room.close())
        };
        // Collect every result, even after a failure. A job that was cancelled midway could still
        // create a file after the caller has removed the new files.
        let rewrites: BoxStream<'_, BoxFuture<'_, Result<Option<Written>>>> =
            stream::iter(jobs).map(|job| rewrite(job).boxed()).boxed();
        let at_once = self.table.runtime().threads() + WAITING_JOBS;
        let results: Vec<_> = rewrites.buffer_unordered(at_once).boxed().collect().await;
        let mut outcome = Ok(());
        for result in results {
            match result {
                Ok(written) => _ = written.map(|written| written.add_to(snapshot)),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    async fn bytes_in_memory(&self, job: &Job) -> u64 {
        let columns = self.criteria.metadata.schema().fields().len() as u64;
        let inflated = bytes(&job.files).saturating_mul(self.inflation(job).await);
        let decoded = inflated.max(rows(&job.files).saturating_mul(8 * columns));
        decoded.saturating_add(columns * COLUMN_BYTES)
    }

    /// Estimates how many times larger the job's rows are in memory than in their files. Manifests
    /// do not tell, so this reads the footer of the job's largest Parquet file. A failure to read
    /// it is ignored here, since the job itself will report it.
    async fn inflation(&self, job: &Job) -> u64 {
        let files = job.files.iter().map(|input| input.task.file());
        let parquet = files.filter(|file| file.format == FileFormat::Parquet);
        let Some(largest) = parquet.max_by_key(|file| file.file_size) else { return INFLATION };
        let opened = ParquetFile::open(self.table.context(), largest).await;
        opened.map_or(0, |file| file.inflation()).max(INFLATION)
    }

    async fn rewrite(&self, job: &Job, runtime: Runtime) -> Result<Written> {
        let metadata = &self.criteria.metadata;
        let target = self.criteria.target_bytes;
        let lineage =
            reserved::lineage_columns().into_iter().filter(|_| metadata.next_row_id().is_some());
        let fields = metadata.schema().fields().iter().cloned().chain(lineage);
        let schema = Arc::new(Schema::new(fields.collect()));
        let new_layer = || Layer(self.table.runtime().random_id() as u32);
        let clustered = match (job.order, &self.criteria.clustering) {
            (Order::Curve(layer), Some(keys)) => Some((keys, layer.unwrap_or_else(new_layer))),
            _ => None,
        };
        let order = match clustered {
            Some((clustering, _)) => Some(self.curve_key(clustering, job).await?),
            None => None,
        };
        // The writer closes a file at four fifths of the target size, so it could split a job that
        // fits in one file. To prevent that, raise the target by a quarter for such a job.
        let fits = bytes(&job.files) <= target;
        let target = if fits { target.saturating_add(target / 4) } else { target };

        let advance = self.advance.clone();
        let counted = AtomicU64::new(0);
        let mut options = self.options.clone().on_progress(move |progress| {
            let done = progress.rows_received.midpoint(progress.rows_written);
            advance(done.saturating_sub(counted.swap(done, Ordering::Relaxed)));
        });
        options.rewriting = Some(RewriteOptions {
            target_file_bytes: target.try_into().unwrap_or(usize::MAX),
            name_ending: ending(clustered),
            order,
            runtime,
        });
        let batches = self.read(job, schema.fields().iter().cloned().map(Into::into).collect());
        FileWriter::new(self.table.context(), metadata, &schema, options)?.write_all(batches).await
    }

    /// Reads the job's rows. Reading ahead may use up to a quarter of the memory budget.
    fn read(&self, job: &Job, columns: Vec<FieldPath>) -> Batches {
        let tasks: Vec<_> =
            job.files.iter().map(|file| Ok(file.task.clone().unfiltered())).collect();
        let source = self.table.read_source();
        let memory = self.options.memory / 4;
        Batches::within(source, Selection::of(columns), stream::iter(tasks), memory)
    }

    /// Returns the sort key that clusters the job's rows: each row's position on the table's
    /// Hilbert or Z-order curve. With only one cluster key, the sort key is simply that column.
    async fn curve_key(&self, clustering: &Clustering, job: &Job) -> Result<RowKey> {
        let schema = self.criteria.metadata.schema().clone();
        let ids = clustering.keys.clone();
        if let [id] = ids[..] {
            return Ok(Arc::new(move |batch| column_by_id(schema.fields(), batch.columns(), id)));
        }
        let path = |id: &i32| {
            let column = schema.column_by_id(*id);
            column.ok_or_else(|| Error::corrupt("a cluster key is gone"))?.to_path()
        };
        let sample = self.sample(job, ids.iter().map(path).collect::<Result<_>>()?).await?;
        let curve = clustering.curve;
        let positions = move || Ok(CurvePositions::new(curve, sample.columns()));
        let positions = self.table.runtime().compute(positions).await?;
        Ok(Arc::new(move |batch| {
            let keys = ids.iter().map(|id| column_by_id(schema.fields(), batch.columns(), *id));
            Ok(Arc::new(positions.of(&keys.collect::<Result<Vec<_>>>()?)) as ArrayRef)
        }))
    }

    /// Samples the job's rows. The gaps between sampled rows vary, so that a repeating pattern in
    /// the data cannot bias the sample.
    async fn sample(&self, job: &Job, columns: Vec<FieldPath>) -> Result<RecordBatch> {
        let schema = Selection::of(columns.clone())?.schema;
        let longest_step = 2 * rows(&job.files).div_ceil(SAMPLE_ROWS).max(1) - 1;
        let mut batches = self.read(job, columns);
        let mut parts = Vec::new();
        let mut next = 0_u64;
        let mut taken = 0_u64;
        while let Some(batch) = batches.try_next().await? {
            let mut picks = Vec::new();
            while next < batch.num_rows() as u64 {
                picks.push(next as u32);
                taken += 1;
                next += 1 + foldhash::quality::FixedState::default().hash_one(taken) % longest_step;
            }
            next -= batch.num_rows() as u64;
            if !picks.is_empty() {
                parts.push(take_record_batch(&batch, &UInt32Array::from(picks)).or_corrupt()?);
            }
        }
        concat_batches(&schema, &parts).or_corrupt()
    }
}
