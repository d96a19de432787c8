//! Decoding chosen rows and columns of a Parquet row group to batches.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema as ArrowSchema;
use growler_format::{Error, Result};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::reader::ChunkReader;
use rayon::iter::Either;
use tokio::runtime::Handle;

use super::fetched::{FetchedPages, decoded_rows, page_ranges};
use super::file::{FileBytes, ParquetFile, RowGroupRows};
use super::pieces::{Pieces, total_bytes};
use super::streamed::{Source, StreamedPages};
use crate::batch::BatchLimit;
use crate::io::failure::WithKind;
use crate::io::runtime::Runtime;
use crate::parquet_file::decode::{DecodeOptions, Rereading, decode_row_group};

const USUAL_OPTIONS: ReadOptions = ReadOptions {
    decoding: DecodeOptions {
        batches: BatchLimit { rows: 32 << 10, bytes: 4 << 20 },
        rereading: Rereading::Sparingly,
        on_all_threads: false,
    },
    fetched_bytes: 16 << 20,
};

#[derive(Clone, Copy)]
pub(super) struct ReadOptions {
    pub(super) decoding: DecodeOptions,
    /// If the pages in a store take more bytes than this, they are fetched while they are decoded.
    pub(super) fetched_bytes: u64,
}

type Reader = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Decodes the pages of one row group to batches, on the threads of [`RowDecoder::run`].
pub(crate) struct RowDecoder {
    /// `None` if no column is needed, so that only the rows' positions are returned.
    reader: Option<Reader>,
    positions: VecDeque<Range<u64>>,
    most_rows: usize,
    runtime: Runtime,
    /// Set if `reader` itself reads from the file.
    streamed: Option<(StreamedPages, FileBytes)>,
}

impl ParquetFile {
    /// Prepares to decode `rows` of the Parquet columns at positions `leaves`.
    pub(crate) async fn fetch_rows(
        &self,
        rows: &RowGroupRows,
        leaves: &[usize],
    ) -> Result<RowDecoder> {
        self.fetch_more_rows(rows, leaves, USUAL_OPTIONS, &mut FetchedPages::default()).await
    }

    /// Like [`ParquetFile::fetch_rows`], but reuses the pages in `fetched`. Any other pages are
    /// fetched and added to `fetched`, unless they are read while they are decoded.
    pub(super) async fn fetch_more_rows(
        &self,
        rows: &RowGroupRows,
        leaves: &[usize],
        ReadOptions { mut decoding, fetched_bytes }: ReadOptions,
        fetched: &mut FetchedPages,
    ) -> Result<RowDecoder> {
        let total = self.parquet().row_group(rows.index).num_rows().max(0) as usize;
        let in_file = |row: usize| rows.first_row + row as u64;
        let positions = rows.ranges.iter().map(|range| in_file(range.start)..in_file(range.end));
        let mut decoder = RowDecoder {
            reader: None,
            positions: positions.filter(|it| !it.is_empty()).collect(),
            most_rows: decoding.batches.rows,
            runtime: self.bytes.context.runtime().clone(),
            streamed: None,
        };
        if leaves.is_empty() || decoder.positions.is_empty() {
            return Ok(decoder);
        }
        let selection = (rows.count() < total as u64)
            .then(|| RowSelection::from_consecutive_ranges(rows.ranges.iter().cloned(), total));

        // Lower the batch limit, since the rows between the chosen ones may be decoded too before
        // they are dropped.
        let decoded = selection.as_ref().map_or(total, |it| decoded_rows(it).row_count());
        decoding.batches.bytes /= (decoded / rows.count() as usize).max(1);
        let mut chosen = Chosen { group: rows.index, leaves: leaves.to_vec(), selection, decoding };

        let wanted = page_ranges(self.parquet(), rows.index, leaves, chosen.selection.as_ref());
        let lacking = fetched.lacking(&wanted);
        if let Some(source) = self.source(&chosen, &lacking, fetched_bytes).await? {
            fetched.count_streamed(lacking);
            if let Source::Remote(_) = source {
                chosen.decoding.rereading = Rereading::Never;
                // A decoder that waits for a store gets a thread of its own, so that it never holds
                // up the work of the pool.
                decoder.runtime = Runtime::new(Some(1))?;
            }
            let pages = StreamedPages::new(source, self.bytes.size);
            decoder.reader = Some(self.reader(pages.clone(), chosen));
            decoder.streamed = Some((pages, self.bytes.clone()));
        } else {
            let parts = self.fetch(&lacking).await?;
            fetched.add(lacking, parts);
            decoder.reader = Some(self.reader(fetched.clone(), chosen));
        }
        Ok(decoder)
    }

    /// Returns a source that reads the chosen pages while they are decoded, or `None` if the
    /// `lacking` ones are better fetched at once. A store's source holds about `memory` bytes.
    async fn source(
        &self,
        chosen: &Chosen,
        lacking: &[Range<u64>],
        memory: u64,
    ) -> Result<Option<Source>> {
        let FileBytes { context, path, .. } = &self.bytes;
        if self.bytes.holds(lacking) {
            return Ok(None);
        }
        if let Some(file) = context.storage().local_file(path) {
            return Ok(Some(Source::Local(file)));
        }
        // Without an async runtime, nothing would fetch while the decoder waits.
        let runtime = Handle::try_current().ok().filter(|_| total_bytes(lacking) > memory);
        let Some(runtime) = runtime else { return Ok(None) };
        let Chosen { group, leaves, selection, .. } = chosen;
        let ranges =
            |leaf: &usize| page_ranges(self.parquet(), *group, &[*leaf], selection.as_ref());
        let columns = leaves.iter().map(ranges).collect();
        let pieces =
            Pieces::start(context.storage().clone(), path.clone(), runtime, columns, memory);
        let source = pieces.await.map(|pieces| pieces.map(Source::Remote));
        self.bytes.check_is_unchanged().await.and(source)
    }

    fn reader(&self, pages: impl ChunkReader + 'static, chosen: Chosen) -> Reader {
        let Chosen { group, leaves, selection, decoding } = chosen;
        let metadata = self.metadata.clone();
        // Create the decoder lazily, on the thread that decodes, since creating it decompresses
        // dictionaries.
        let starting = std::iter::once_with(move || {
            decode_row_group(pages.into(), &metadata, group, leaves, selection, decoding)
        });
        Box::new(starting.flat_map(|started| match started {
            Ok(batches) => Either::Left(batches),
            Err(error) => Either::Right(std::iter::once(Err(error))),
        }))
    }
}

/// What to decode of a file, and how.
struct Chosen {
    group: usize,
    leaves: Vec<usize>,
    selection: Option<RowSelection>,
    decoding: DecodeOptions,
}

impl RowDecoder {
    /// Runs `work`, which calls [`RowDecoder::next_batch`], away from the async runtime.
    pub(crate) async fn run<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Self) -> Result<T> + Send + 'static,
    ) -> Result<(T, Self)> {
        let (runtime, streamed) = (self.runtime.clone(), self.streamed.clone());
        let outcome = runtime.compute(move || Ok((work(&mut self)?, self))).await;
        let Some((pages, file)) = streamed else { return outcome };
        file.check_is_unchanged().await?;
        outcome.map_err(|error| pages.take_failure().unwrap_or(error))
    }

    pub(super) fn is_done(&self) -> bool {
        self.positions.is_empty()
    }

    /// Returns the next batch, with the file's own columns and types, and the positions of its rows
    /// in the file.
    pub(crate) fn next_batch(&mut self) -> Result<Option<(RecordBatch, Vec<Range<u64>>)>> {
        let Some(next) = self.positions.front() else { return Ok(None) };
        let miscounted =
            |how| Error::corrupt(format!("a row group has {how} rows than its footer says"));
        let batch = match &mut self.reader {
            Some(reader) => reader.next().ok_or_else(|| miscounted("fewer"))?,
            None => {
                let rows = (next.end - next.start).min(self.most_rows as u64) as usize;
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                let no_columns = Arc::new(ArrowSchema::empty());
                RecordBatch::try_new_with_options(no_columns, Vec::new(), &options).or_corrupt()
            }
        }?;
        let mut positions = Vec::new();
        let mut left = batch.num_rows() as u64;
        while left > 0 {
            let range = self.positions.pop_front().ok_or_else(|| miscounted("more"))?;
            let end = range.end.min(range.start + left);
            if end < range.end {
                self.positions.push_front(end..range.end);
            }
            left -= end - range.start;
            positions.push(range.start..end);
        }
        Ok(Some((batch, positions)))
    }
}
