//! Finding the few rows that match before decoding the other columns.

use std::ops::Range;
use std::sync::Arc;

use growler_format::Result;

use super::TaskReader;
use crate::read::fetched::Fetched;
use crate::read::file::{RowDecoder, RowGroupRows};

/// With less to gain than this, a second request for the row group costs more.
const FEWEST_ROWS: u64 = 8192;
const COLUMNS_PER_FILTER_COLUMN: usize = 3;
/// Skipping to a match takes about as long as decoding this many rows.
const ROWS_PER_SKIP: u64 = 128;

impl TaskReader {
    /// Narrows `rows` to the matches, if a look at the filter's columns finds them few.
    pub(super) async fn narrow(
        self: &Arc<Self>,
        rows: &mut RowGroupRows,
        fetched: &mut Fetched,
    ) -> Result<()> {
        let (leaves, total) = (self.layout.leaves(self.filter_columns.iter()), rows.count());
        if total < FEWEST_ROWS
            || leaves.is_empty()
            || self.leaves.len() < COLUMNS_PER_FILTER_COLUMN * leaves.len()
        {
            return Ok(());
        }
        let (decoder, reader) =
            (self.file.fetch_more_rows(rows, &leaves, fetched).await?, self.clone());
        let looking = self.reading.context.runtime().compute(move || reader.few_matches(decoder));
        if let Some(matches) = looking.await? {
            let in_group = |position: u64| (position - rows.first_row) as usize;
            rows.ranges =
                matches.into_iter().map(|it| in_group(it.start)..in_group(it.end)).collect();
            self.reading.metrics.update(|metrics| metrics.rows_read += total - rows.count());
        }
        Ok(())
    }

    /// The positions of the matches; none as soon as they prove to be many.
    fn few_matches(&self, mut decoder: RowDecoder) -> Result<Option<Vec<Range<u64>>>> {
        let (mut matches, mut found, mut seen) = (Vec::<Range<u64>>::new(), 0, 0);
        while let Some((stored, positions)) = decoder.next_batch()? {
            let matching = self.matching(&stored, &positions)?;
            found += matching.count_set_bits() as u64;
            seen += stored.num_rows() as u64;
            if found * ROWS_PER_SKIP > seen {
                return Ok(None);
            }
            let (mut positions, mut next_row) = (positions.into_iter().flatten(), 0);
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
