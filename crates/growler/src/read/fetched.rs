//! Working out which bytes of a Parquet row group a read needs, and holding those bytes once they
//! are fetched.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::parquet_file::decode::page_locations;

/// A row selection alternates between rows to read and rows to skip. If these stretches average
/// fewer rows than this, the `parquet` crate decodes both kinds and filters afterwards.
const FEWEST_ROWS_SKIPPED: usize = 32;

/// The parts of a file that have been fetched for one row group, by their offsets.
#[derive(Clone, Default)]
pub(super) struct FetchedPages {
    parts: BTreeMap<u64, Bytes>,
    /// The start and end of each part that is not kept here, because it is read as it is decoded.
    streamed: BTreeMap<u64, u64>,
}

/// Returns the byte ranges that hold the selected rows of the Parquet columns at positions
/// `leaves`. If there is no selection or no page index, the ranges are whole column chunks.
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

/// The rows that the `parquet` crate decodes when it is asked for `selection`.
pub(super) fn decoded_rows(selection: &RowSelection) -> RowSelection {
    let total = selection.row_count() + selection.skipped_row_count();
    if total >= FEWEST_ROWS_SKIPPED * selection.iter().count() {
        return selection.clone();
    }
    let [before, after] = [selection.iter().next(), selection.iter().last()]
        .map(|edge| edge.filter(|it| it.skip).map_or(0, |it| it.row_count));
    RowSelection::from_consecutive_ranges(std::iter::once(before..total - after), total)
}

impl FetchedPages {
    pub(super) fn bytes(&self) -> u64 {
        let streamed = self.streamed.iter().map(|(start, end)| end - start);
        self.parts.values().map(|part| part.len() as u64).chain(streamed).sum()
    }

    /// Counts `ranges` as read. A range within one that is counted already adds nothing.
    pub(super) fn count_streamed(&mut self, ranges: Vec<Range<u64>>) {
        for Range { start, end } in ranges {
            if self.streamed.range(..=start).next_back().is_none_or(|(_, known)| *known < end) {
                self.streamed.insert(start, end);
            }
        }
    }

    /// The ranges in `wanted` that have not been fetched yet.
    pub(super) fn lacking(&self, wanted: &[Range<u64>]) -> Vec<Range<u64>> {
        let is_held = |range: &Range<u64>| {
            self.get_bytes(range.start, (range.end - range.start) as usize).is_ok()
        };
        wanted.iter().filter(|range| !is_held(range)).cloned().collect()
    }

    pub(super) fn add(&mut self, ranges: Vec<Range<u64>>, parts: Vec<Bytes>) {
        self.parts.extend(ranges.into_iter().map(|range| range.start).zip(parts));
    }

    /// Returns the bytes from offset `start` to the end of the fetched part that holds that offset.
    /// Fails if there are fewer than `length`.
    pub(super) fn starting_at(&self, start: u64, length: usize) -> Result<Bytes> {
        let found = self.parts.range(..=start).next_back().and_then(|(offset, part)| {
            let skipped = (start - offset) as usize;
            (part.len().checked_sub(skipped)? >= length).then(|| part.slice(skipped..))
        });
        found.ok_or_else(|| ParquetError::General("a page is not where the file says".to_owned()))
    }
}

impl Length for FetchedPages {
    fn len(&self) -> u64 {
        self.parts.last_key_value().map_or(0, |(offset, part)| offset + part.len() as u64)
    }
}

impl ChunkReader for FetchedPages {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.starting_at(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.starting_at(start, length)?.slice(..length))
    }
}
