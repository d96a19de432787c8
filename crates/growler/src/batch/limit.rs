//! Choosing how many rows of a file to decode at a time.

use super::FEWEST_BYTES_PER_COLUMN;

/// A batch may be this many times its usual size if all its rows have a column's longest value.
const OUTLIER_FACTOR: u64 = 4;

/// The most rows in a decoded batch, and about its most bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimit {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

/// What a file tells of one column of a row group or stripe, before it is decoded.
pub(crate) struct ColumnSize {
    pub(crate) values: u64,
    /// About the memory of all the values, once decoded.
    pub(crate) bytes: u64,
    /// About the most bytes of text that a batch can have, if the file shows that.
    pub(crate) most_text: Option<u64>,
    /// The length of the longest text or byte string that is known.
    pub(crate) longest: u64,
}

impl BatchLimit {
    /// The number of rows for a batch of `columns`, which have `rows` rows in all.
    pub(crate) fn rows_of(self, columns: &[ColumnSize], rows: u64) -> usize {
        let rows = rows.max(1);
        let bytes = self.bytes.max(FEWEST_BYTES_PER_COLUMN * columns.len()) as u64;
        let outlier_bytes = bytes.saturating_mul(OUTLIER_FACTOR);
        let mut total = 0_u64;
        let mut most_rows = rows.min(self.rows as u64);
        for column in columns {
            total = total.saturating_add(column.bytes);
            if column.most_text.is_none_or(|text| text > outlier_bytes) {
                let widest_row = column.longest.saturating_mul(column.values.div_ceil(rows));
                most_rows = most_rows.min(outlier_bytes / widest_row.max(1));
            }
        }
        most_rows.min(bytes / (total / rows).max(1)).max(1) as usize
    }
}
