//! Which bytes of a row group a read needs, and those that it has fetched.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::parquet_file::decode::page_locations;

/// When the stretches that it takes and skips average fewer rows than this, the `parquet` crate
/// decodes them all and filters afterwards.
const FEWEST_ROWS_SKIPPED: usize = 32;

/// The parts of a file that have been fetched for one row group, by their offsets.
#[derive(Clone, Default)]
pub(super) struct Fetched(BTreeMap<u64, Bytes>);

/// The byte ranges that it takes to decode `selection`, or else all rows, of the columns `leaves`.
pub(super) fn page_ranges(
    parquet: &ParquetMetaData,
    group: usize,
    leaves: &[usize],
    selection: Option<&RowSelection>,
) -> Vec<Range<u64>> {
    let decoded = selection.map(decoded_rows);
    let mut ranges = Vec::new();
    for leaf in leaves {
        let (start, length) = parquet.row_group(group).column(*leaf).byte_range();
        match decoded.as_ref().zip(page_locations(parquet, group, *leaf)) {
            Some((rows, pages)) => {
                let dictionary = start..pages[0].offset as u64;
                ranges.extend(Some(dictionary).filter(|it| !it.is_empty()));
                ranges.extend(rows.scan_ranges(pages));
            }
            None => ranges.push(start..start + length),
        }
    }
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup();
    ranges
}

/// The rows that are decoded to get those of `selection`.
fn decoded_rows(selection: &RowSelection) -> RowSelection {
    let total = selection.row_count() + selection.skipped_row_count();
    if total >= FEWEST_ROWS_SKIPPED * selection.iter().count() {
        return selection.clone();
    }
    let [before, after] = [selection.iter().next(), selection.iter().last()]
        .map(|edge| edge.filter(|it| it.skip).map_or(0, |it| it.row_count));
    RowSelection::from_consecutive_ranges(std::iter::once(before..total - after), total)
}

impl Fetched {
    pub(super) fn bytes(&self) -> u64 {
        self.0.values().map(|part| part.len() as u64).sum()
    }

    /// Those of `wanted` that have yet to be fetched.
    pub(super) fn lacking(&self, wanted: &[Range<u64>]) -> Vec<Range<u64>> {
        let is_held =
            |it: &Range<u64>| self.get_bytes(it.start, (it.end - it.start) as usize).is_ok();
        wanted.iter().filter(|range| !is_held(range)).cloned().collect()
    }

    pub(super) fn add(&mut self, ranges: Vec<Range<u64>>, parts: Vec<Bytes>) {
        self.0.extend(ranges.into_iter().map(|range| range.start).zip(parts));
    }

    /// The bytes from `start` to the end of its part, if there are at least `length` of them.
    fn starting_at(&self, start: u64, length: usize) -> Result<Bytes> {
        let found = self.0.range(..=start).next_back().and_then(|(offset, part)| {
            let skipped = (start - offset) as usize;
            (part.len().checked_sub(skipped)? >= length).then(|| part.slice(skipped..))
        });
        found.ok_or_else(|| ParquetError::General("a page is not where the file says".to_owned()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(offset, part)| offset + part.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.starting_at(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.starting_at(start, length)?.slice(..length))
    }
}
