//! Prefiltering a Parquet row group: decoding the filter's columns first, so that the scan's other
//! columns are decoded only for the rows that match.

use std::ops::Range;
use std::sync::Arc;

use growler_format::Result;

use super::TaskReader;
use crate::read::decoder::RowDecoder;
use crate::read::fetched::FetchedPages;
use crate::read::file::RowGroupRows;

/// Prefiltering costs a second storage request, which is not worthwhile for fewer rows than this.
const FEWEST_ROWS: u64 = 8192;
/// Prefiltering is worthwhile only if the scan reads at least this many columns for each column in
/// the filter.
const COLUMNS_PER_FILTER_COLUMN: usize = 3;
/// Skipping to a matching row takes about as long as decoding this many rows. So prefiltering gives
/// up when the share of rows that match exceeds `1 / ROWS_PER_SKIP`.
const ROWS_PER_SKIP: u64 = 64;

impl TaskReader {
    /// Decodes only the filter's columns, and narrows `rows` to the matches if there are few.
    pub(super) async fn prefilter(
        self: &Arc<Self>,
        rows: &mut RowGroupRows,
        fetched: &mut FetchedPages,
    ) -> Result<()> {
        let leaves = self.rows.file_columns.leaves(&self.rows.filter_columns);
        let total = rows.count();
        if total < FEWEST_ROWS
            || leaves.is_empty()
            || self.leaves.len() < COLUMNS_PER_FILTER_COLUMN * leaves.len()
        {
            return Ok(());
        }
        let decoder = self.file.fetch_more_rows(rows, &leaves, self.options(), fetched).await?;
        let reader = self.clone();
        if let (Some(matches), _) = decoder.run(move |it| reader.few_matches(it)).await? {
            let in_group = |position: u64| (position - rows.first_row) as usize;
            rows.ranges =
                matches.into_iter().map(|span| in_group(span.start)..in_group(span.end)).collect();
            self.rows.state.metrics.update(|metrics| metrics.rows_read += total - rows.count());
        }
        Ok(())
    }

    /// Returns the positions of the matching rows, or `None` as soon as too many rows match.
    fn few_matches(&self, decoder: &mut RowDecoder) -> Result<Option<Vec<Range<u64>>>> {
        let mut matches: Vec<Range<u64>> = Vec::new();
        let mut found = 0;
        let mut seen = 0;
        while let Some((stored, positions)) = decoder.next_batch()? {
            let matching = self.rows.matching(&stored, &positions)?;
            found += matching.count_set_bits() as u64;
            seen += stored.num_rows() as u64;
            if found * ROWS_PER_SKIP > seen {
                return Ok(None);
            }
            let mut positions = positions.into_iter().flatten();
            let mut next_row = 0;
            for row in matching.set_indices() {
                let position = positions.nth(row - std::mem::replace(&mut next_row, row + 1));
                match (matches.last_mut(), position) {
                    (Some(last), Some(position)) if last.end == position => last.end += 1,
                    _ => matches.extend(position.map(|position| position..position + 1)),
                }
            }
        }
        Ok(Some(matches))
    }
}
