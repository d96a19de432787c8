//! Reading one file task of a scan: choosing the row groups and pages to read, then filtering their
//! rows.

mod dictionaries;
mod prefilter;
mod rows;
mod sections;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use futures::future::try_join;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use growler_format::manifest::FileFormat;
use growler_format::{Error, Result};
use growler_plan::{FileTask, Predicate, Verdict};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use roaring::RoaringTreemap;

use self::rows::TaskRows;
use super::ahead::{DECODER_BYTES, Decoding, Part};
use super::decoder::{ReadOptions, RowDecoder};
use super::fetched::FetchedPages;
use super::file::{ParquetFile, RowGroupRows};
use super::prune::Pruner;
use super::{ChosenRows, ReadState};
use crate::io::failure::catch_panics;
use crate::parquet_file::decode::decoded_bytes;
use crate::parquet_file::footer::row_group_start;

/// How many files at the start of a read may be fetched whole although there is a filter. Fetching
/// only the pages that may match can save most of a file's bytes, but takes two more requests, one
/// after the other. In a read of very few files, those requests take most of the time.
const FILTERED_FILES_FETCHED_WHOLE: usize = 2;
/// The size at which most writers end a page.
const PAGE_BYTES: u64 = 1 << 20;

/// Opens a task's file, and returns its parts that may hold a match.
pub(super) async fn open(state: Arc<ReadState>, rows: ChosenRows) -> Result<Vec<Part>> {
    let path = rows.task.file().path.clone();
    let opening = async {
        match rows.task.file().format {
            _ if *rows.task.residual() == Predicate::False => Ok(Vec::new()),
            // Box both futures, since their size would otherwise add to that of every future that
            // reads a table.
            FileFormat::Parquet => Box::pin(TaskReader::open(state, rows)).await,
            _ => Box::pin(sections::open(state, rows)).await,
        }
    };
    catch_panics(opening).await.map_err(|error: Error| error.in_file(path))
}

fn flattened(
    chunks: impl Stream<Item = Result<Vec<RecordBatch>>> + Send + 'static,
) -> BoxStream<'static, Result<RecordBatch>> {
    chunks.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed()
}

/// A scan task whose Parquet footer and delete files have been read.
struct TaskReader {
    rows: TaskRows,
    file: ParquetFile,
    leaves: Vec<usize>,
    /// The number of row groups that may hold a match.
    parts: usize,
}

impl TaskReader {
    async fn open(
        state: Arc<ReadState>,
        ChosenRows { task, positions }: ChosenRows,
    ) -> Result<Vec<Part>> {
        let earlier_files = state.opened_files.fetch_add(1, Relaxed);
        let is_whole = positions.is_none() && is_best_fetched_whole(&state, &task, earlier_files);
        let opening = ParquetFile::open_task(&state.context, &state.adoptions, &task, is_whole);
        let (file, deletes) = try_join(opening, state.deletes.load(&state.context, &task)).await?;
        let rows = TaskRows::new(state, task, file.metadata.schema().fields(), deletes)?;
        let mut reader =
            Self { leaves: rows.file_columns.leaves(rows.needed()), rows, file, parts: 0 };
        let row_groups = reader.choose_rows(positions.as_deref()).await?;
        reader.parts = row_groups.len();
        // Only the page index shows where long values bunch in a row group that is fetched in
        // pieces.
        if row_groups.iter().any(|rows| reader.is_fetched_in_pieces(rows)) {
            reader.file.load_page_index().await?;
        }
        reader.keep_dictionaries(&row_groups);
        let reader = Arc::new(reader);
        let part =
            |rows| Part { bytes: reader.memory(&rows), fetch: reader.clone().fetch(rows).boxed() };
        Ok(row_groups.into_iter().map(part).collect())
    }

    /// Takes the read's other files, which are opened ahead, to have as many parts as this one.
    fn options(&self) -> ReadOptions {
        let ReadState { ahead, selection, opened_files, .. } = &*self.rows.state;
        ahead.options(selection.columns.len(), self.parts * opened_files.load(Relaxed))
    }

    /// Adds up `bytes` over the column chunks that hold `rows`.
    fn total(&self, rows: &RowGroupRows, bytes: impl Fn(&ColumnChunkMetaData) -> u64) -> u64 {
        let group = self.file.parquet().row_group(rows.index);
        self.leaves.iter().map(|leaf| bytes(group.column(*leaf))).fold(0, u64::saturating_add)
    }

    fn is_fetched_in_pieces(&self, rows: &RowGroupRows) -> bool {
        let ReadState { context, ahead, .. } = &*self.rows.state;
        self.total(rows, |chunk| chunk.compressed_size() as u64) > ahead.fetched_bytes
            && !context.storage().is_local(&self.rows.task.file().path)
    }

    /// Estimates the most memory that reading `rows` takes at one time.
    fn memory(&self, rows: &RowGroupRows) -> u64 {
        let decoded = self.total(rows, decoded_bytes);
        let stored = self.total(rows, |chunk| chunk.compressed_size() as u64);
        let ahead = self.rows.state.ahead;
        let columns = self.leaves.len() as u64;
        let fetched = stored.min(ahead.fetched_bytes + columns * PAGE_BYTES);
        fetched + columns * DECODER_BYTES + ahead.held_of(decoded)
    }

    async fn choose_rows(
        &mut self,
        positions: Option<&RoaringTreemap>,
    ) -> Result<Vec<RowGroupRows>> {
        let pruner = Pruner::new(
            self.rows.task.residual(),
            &self.rows.filter_columns,
            &self.rows.file_columns,
        );
        let mut chosen = Vec::new();
        for mut rows in self.file.row_groups() {
            if !self.owns(self.file.parquet().row_group(rows.index)) {
                continue;
            }
            let total = rows.count();
            let mut by_bloom_filter = false;
            match pruner.by_statistics(&self.file, rows.index) {
                Verdict::All => {}
                Verdict::None => rows.ranges.clear(),
                Verdict::Some
                    if pruner.is_ruled_out_by_bloom_filters(&self.file, rows.index).await? =>
                {
                    rows.ranges.clear();
                    by_bloom_filter = true;
                }
                Verdict::Some => {
                    self.file.load_page_index().await?;
                    pruner.by_pages(&self.file, &mut rows);
                }
            }
            if let Some(positions) = positions {
                rows.keep_only(positions);
                if rows.count() > 0 {
                    self.file.load_page_index().await?;
                }
            }
            let is_skipped = rows.count() == 0;
            self.rows.state.metrics.update(|metrics| {
                metrics.rows_skipped += total - rows.count();
                metrics.row_groups_skipped += u64::from(is_skipped);
                metrics.row_groups_skipped_by_bloom_filter += u64::from(by_bloom_filter);
                metrics.bytes_skipped += if is_skipped { self.size(&rows) } else { 0 };
            });
            chosen.extend((!is_skipped).then_some(rows));
        }
        Ok(chosen)
    }

    /// Whether this task reads `group`. A row group belongs to the task whose byte range holds the
    /// group's midpoint.
    fn owns(&self, group: &RowGroupMetaData) -> bool {
        self.rows.owns((row_group_start(group) as u64).saturating_add(stored_bytes(group) / 2))
    }

    fn size(&self, rows: &RowGroupRows) -> u64 {
        stored_bytes(self.file.parquet().row_group(rows.index))
    }

    async fn fetch(self: Arc<Self>, mut rows: RowGroupRows) -> Result<Decoding> {
        let fetching = async {
            let mut fetched = FetchedPages::default();
            self.prefilter(&mut rows, &mut fetched).await?;
            let decoder = self
                .file
                .fetch_more_rows(&rows, &self.leaves, self.options(), &mut fetched)
                .await?;
            Ok((decoder, fetched.bytes()))
        };
        let (decoder, fetched) =
            catch_panics(fetching).await.map_err(|error| self.rows.blame(error))?;
        self.rows.state.metrics.update(|metrics| {
            metrics.row_groups_read += 1;
            metrics.bytes_read += fetched;
            metrics.bytes_skipped += self.size(&rows).saturating_sub(fetched);
        });
        Ok(self.start(decoder).boxed())
    }

    async fn start(
        self: Arc<Self>,
        decoder: RowDecoder,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (first, rest) = self.clone().decode(decoder).await?;
        let later = stream::try_unfold(rest, move |rest| {
            let reader = self.clone();
            async move {
                let Some(decoder) = rest else { return Ok(None) };
                reader.decode(decoder).await.map(Some)
            }
        });
        Ok(flattened(stream::iter([Ok(first)]).chain(later)))
    }

    /// Decodes as many batches as the read-ahead limit allows. Also returns the decoder if it has
    /// rows left.
    async fn decode(
        self: Arc<Self>,
        decoder: RowDecoder,
    ) -> Result<(Vec<RecordBatch>, Option<RowDecoder>)> {
        let reader = self.clone();
        let decoding = decoder.run(move |decoder| {
            let mut batches = Vec::new();
            let mut bytes = 0;
            while bytes <= reader.rows.state.ahead.bytes_per_part
                && let Some((stored, positions)) = decoder.next_batch()?
            {
                let rows = stored.num_rows() as u64;
                reader.rows.state.metrics.update(|metrics| metrics.rows_read += rows);
                let batch = reader.rows.apply(&stored, &positions)?;
                bytes += batch.get_array_memory_size();
                batches.push(batch);
            }
            Ok(batches)
        });
        let (batches, decoder) = decoding.await.map_err(|error| self.rows.blame(error))?;
        Ok((batches, (!decoder.is_done()).then_some(decoder)))
    }
}

/// Whether to fetch the task's whole file in one request, footer and rows together. That pays if
/// the file is small and remote, and the task covers the whole file and needs most of its columns.
/// If the task has a filter, the file must also be one of the first that the read opens.
fn is_best_fetched_whole(state: &ReadState, task: &FileTask, earlier_files: usize) -> bool {
    let size = task.file().content_bytes();
    let range = task.range();
    let is_among_first = earlier_files < FILTERED_FILES_FETCHED_WHOLE;
    size <= state.ahead.whole_file_bytes()
        && (range.start == 0 && range.end >= size)
        && (*task.residual() == Predicate::True || is_among_first)
        && 2 * state.selection.columns.len() > task.schema().fields().len()
        && !state.context.storage().is_local(&task.file().path)
}

fn stored_bytes(group: &RowGroupMetaData) -> u64 {
    group.columns().iter().map(|chunk| chunk.compressed_size() as u64).fold(0, u64::saturating_add)
}
