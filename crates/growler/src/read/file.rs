//! Opening a Parquet file, and fetching its parts.
//!
//! An adopted file is a user's own file that was added to the table in place, so its owner can
//! still replace it. A read notices that by the file's stamp: its size with its ETag or
//! modification time.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use growler_format::manifest::DataFile;
use growler_format::{Error, Result};
use growler_plan::FileTask;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::column::page::PageReader;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};

use super::fetched::{FetchedPages, page_ranges};
use crate::io::Context;
use crate::io::failure::WithKind;
use crate::ledger::{Adoptions, CHECKSUMMED_BYTES, check_stamp};
use crate::parquet_file::decode::{
    check_footer, check_footer_length, column_pages, decoded_bytes, with_int96_units,
    with_text_dictionaries, without_zero_offsets,
};

/// The number of bytes that the first request reads from the end of a file. They nearly always
/// include the footer and the page index.
const TAIL_BYTES: u64 = 64 << 10;
const _: () = assert!(TAIL_BYTES >= CHECKSUMMED_BYTES);

/// A Parquet file whose footer has been read.
pub(crate) struct ParquetFile {
    pub(super) bytes: FileBytes,
    pub(crate) metadata: ArrowReaderMetadata,
    has_looked_for_page_index: bool,
}

#[derive(Clone)]
pub(super) struct FileBytes {
    pub(super) context: Context,
    pub(super) path: String,
    pub(super) size: u64,
    tail: Bytes,
    /// For an adopted file, the stamp that the file must still have after each request.
    stamp: Option<String>,
}

/// Some of the rows of one row group.
#[derive(Clone, Debug)]
pub(crate) struct RowGroupRows {
    pub(super) index: usize,
    /// The position in the file of the group's first row.
    pub(super) first_row: u64,
    /// The chosen rows, counted from the group's first row.
    pub(super) ranges: Vec<Range<usize>>,
}

impl ParquetFile {
    /// Opens a task's data file, and fetches all of it if `is_whole`. An adopted file must still be the
    /// version that was adopted.
    pub(super) async fn open_task(
        context: &Context,
        adoptions: &Adoptions,
        task: &FileTask,
        is_whole: bool,
    ) -> Result<Self> {
        let Some(version) =
            adoptions.expected(context, task.file(), task.sequence_number()).await?
        else {
            let tail_bytes = if is_whole { task.file().content_bytes() } else { 0 };
            let opening = Self::open_with_tail(context, task.file(), tail_bytes.max(TAIL_BYTES));
            return opening.await?.with_rows_of(task.file());
        };
        let opened = Self::open_stamped(context, task.file(), &version.stamp).await?;
        version.check_checksum(opened.checksum())?;
        Ok(opened)
    }

    /// Opens an adopted file. Opening, and every later fetch, fails if the file's stamp is no
    /// longer `stamp`.
    pub(crate) async fn open_stamped(
        context: &Context,
        file: &DataFile,
        stamp: &str,
    ) -> Result<Self> {
        let opened = Self::open_listed(context, file).await;
        check_stamp(context, &file.path, stamp).await?;
        let mut opened = opened?;
        opened.bytes.stamp = Some(stamp.to_owned());
        Ok(opened)
    }

    /// The CRC-32 of the file's last [`CHECKSUMMED_BYTES`].
    pub(crate) fn checksum(&self) -> u32 {
        let tail = &self.bytes.tail;
        crc32fast::hash(&tail[tail.len().saturating_sub(CHECKSUMMED_BYTES as usize)..])
    }

    /// Opens a file of the table, and fails if its row count differs from its manifest entry's.
    pub(super) async fn open_listed(context: &Context, file: &DataFile) -> Result<Self> {
        Self::open(context, file).await?.with_rows_of(file)
    }

    fn with_rows_of(self, file: &DataFile) -> Result<Self> {
        let groups = self.parquet().row_groups().iter();
        let found: i128 = groups.map(|group| i128::from(group.num_rows())).sum();
        check_row_count(found, file.record_count).map(|()| self)
    }

    pub(crate) async fn open(context: &Context, file: &DataFile) -> Result<Self> {
        Self::open_with_tail(context, file, TAIL_BYTES).await
    }

    /// Opens a file with a request for its last `tail_bytes`, which are kept for later reads.
    async fn open_with_tail(context: &Context, file: &DataFile, tail_bytes: u64) -> Result<Self> {
        check_is_not_encrypted(file)?;
        let recorded = file.file_size.max(0) as u64;
        match Self::open_sized(context, &file.path, recorded, tail_bytes).await {
            // Some writers record a wrong file size in the manifest, and the footer is then looked
            // for in the wrong place. If the real size differs, try again with the real size.
            Err(error) => match context.storage().stat(&file.path).await {
                Ok(Some(actual)) if actual.size != recorded => {
                    Self::open_sized(context, &file.path, actual.size, tail_bytes).await
                }
                _ => Err(error),
            },
            opened => opened,
        }
    }

    async fn open_sized(context: &Context, path: &str, size: u64, tail_bytes: u64) -> Result<Self> {
        let decoder = ParquetMetaDataPushDecoder::try_new(size).or_corrupt()?;
        let tail_range = size.saturating_sub(tail_bytes)..size;
        let tail = context.storage().read_ranges_on(path, &[tail_range], context.runtime()).await?;
        let tail = tail.into_iter().next().unwrap_or_default();
        let path = path.to_owned();
        let bytes = FileBytes { context: context.clone(), path, size, tail, stamp: None };
        check_footer_length(&bytes.tail, size)?;
        let metadata =
            bytes.decode_metadata(decoder.with_page_index_policy(PageIndexPolicy::Skip)).await?;
        Ok(Self { bytes, metadata, has_looked_for_page_index: false })
    }

    pub(super) async fn load_page_index(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_looked_for_page_index, true) {
            return Ok(());
        }
        let footer = self.parquet().clone();
        let decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(self.bytes.size, footer);
        let decoder = decoder.or_corrupt()?.with_page_index_policy(PageIndexPolicy::Optional);
        self.metadata = self.bytes.decode_metadata(decoder).await?;
        Ok(())
    }

    /// Makes the top-level text columns among `leaves` decode as dictionaries.
    pub(super) fn keep_dictionaries(&mut self, leaves: &[usize]) {
        if let Ok(metadata) = with_text_dictionaries(&self.metadata, leaves) {
            self.metadata = metadata;
        }
    }

    pub(super) fn parquet(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    pub(super) async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.bytes.fetch(ranges).await
    }

    /// Estimates the ratio of the decoded size of the file's rows to the size of the file.
    pub(crate) fn inflation(&self) -> u64 {
        let chunks = self.parquet().row_groups().iter().flat_map(|group| group.columns());
        chunks.map(decoded_bytes).fold(0, u64::saturating_add) / self.bytes.size.max(1)
    }

    /// All the rows of each row group.
    pub(crate) fn row_groups(&self) -> Vec<RowGroupRows> {
        let mut next_row = 0_u64;
        let groups = self.parquet().row_groups().iter().enumerate().map(|(index, group)| {
            let first_row = next_row;
            let rows = group.num_rows().max(0) as usize;
            next_row = next_row.saturating_add(rows as u64);
            RowGroupRows { index, first_row, ranges: std::iter::once(0..rows).collect() }
        });
        groups.collect()
    }

    /// Fetches the pages of one column chunk.
    pub(crate) async fn fetch_pages(
        &self,
        group: usize,
        leaf: usize,
    ) -> Result<Box<dyn PageReader>> {
        let ranges = page_ranges(self.parquet(), group, &[leaf], None);
        let mut fetched = FetchedPages::default();
        let parts = self.fetch(&ranges).await?;
        fetched.add(ranges, parts);
        column_pages(Arc::new(fetched), self.parquet(), group, leaf).or_corrupt()
    }
}

pub(super) fn check_is_not_encrypted(file: &DataFile) -> Result<()> {
    match file.key_metadata {
        Some(_) => {
            Err(Error::unsupported("the file is encrypted, and encryption is not supported"))
        }
        None => Ok(()),
    }
}

/// Fails if the row count `found` in a file differs from the one `listed` in its manifest entry. A
/// negative `listed` is accepted: it means that the writer did not know the count.
pub(super) fn check_row_count(found: i128, listed: i64) -> Result<()> {
    match listed >= 0 && found != listed.into() {
        true => Err(Error::corrupt(format!(
            "the file has {found} rows, but its manifest says {listed}"
        ))),
        false => Ok(()),
    }
}

impl RowGroupRows {
    /// Narrows the chosen rows to those at `positions` in the file.
    pub(super) fn keep_only(&mut self, positions: &roaring::RoaringTreemap) {
        for range in std::mem::take(&mut self.ranges) {
            let mut positions = positions.iter();
            positions.advance_to(self.first_row + range.start as u64);
            let rows = positions.map(|position| (position - self.first_row) as usize);
            for row in rows.take_while(|row| *row < range.end) {
                match self.ranges.last_mut() {
                    Some(last) if last.end == row => last.end += 1,
                    _ => self.ranges.push(row..row + 1),
                }
            }
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.ranges.iter().map(|range| range.len() as u64).sum()
    }
}

impl FileBytes {
    fn tail_start(&self) -> u64 {
        self.size - self.tail.len() as u64
    }

    /// Whether all of `ranges` came with the footer.
    pub(super) fn holds(&self, ranges: &[Range<u64>]) -> bool {
        ranges.iter().all(|range| range.start >= self.tail_start())
    }

    async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::corrupt("its footer points outside the file"));
        }
        if !self.holds(ranges) {
            let parts = self
                .context
                .storage()
                .read_ranges_on(&self.path, ranges, self.context.runtime())
                .await;
            return self.check_is_unchanged().await.and(parts);
        }
        let in_tail = |offset: u64| (offset - self.tail_start()) as usize;
        let slice = |range: &Range<u64>| self.tail.slice(in_tail(range.start)..in_tail(range.end));
        Ok(ranges.iter().map(slice).collect())
    }

    /// Fails if the file is an adopted one, and has changed since it was opened.
    pub(super) async fn check_is_unchanged(&self) -> Result<()> {
        let Some(stamp) = &self.stamp else { return Ok(()) };
        check_stamp(&self.context, &self.path, stamp).await
    }

    async fn decode_metadata(
        &self,
        mut decoder: ParquetMetaDataPushDecoder,
    ) -> Result<ArrowReaderMetadata> {
        let size = self.size;
        decoder.push_range(self.tail_start()..size, self.tail.clone()).or_corrupt()?;
        loop {
            let step = self.context.runtime().compute(move || {
                Ok(match decoder.try_decode().or_corrupt()? {
                    DecodeResult::Data(metadata) => {
                        let metadata = without_zero_offsets(metadata)?;
                        check_footer(&metadata, size)?;
                        Ok(arrow_metadata(metadata)?)
                    }
                    DecodeResult::NeedsData(ranges) => Err((decoder, ranges)),
                    DecodeResult::Finished => {
                        return Err(Error::corrupt("the file has no Parquet footer"));
                    }
                })
            });
            match step.await? {
                Ok(metadata) => return Ok(metadata),
                Err((waiting, ranges)) => {
                    let parts = self.fetch(&ranges).await?;
                    decoder = waiting;
                    decoder.push_ranges(ranges, parts).or_corrupt()?;
                }
            }
        }
    }
}

/// Derives Arrow types from the Parquet schema alone, and ignores any Arrow schema in the footer.
fn arrow_metadata(parquet: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::try_new(Arc::new(parquet), options.clone()).or_corrupt()?;
    with_int96_units(metadata, options, |_| Ok(TimeUnit::Microsecond)).or_corrupt()
}
