//! Choosing how many rows of a file to decode at a time.

use super::FEWEST_BYTES_PER_COLUMN;

/// In the worst case, where every row holds a column's longest value, that column may take this
/// many times the batch's byte limit.
const OUTLIER_FACTOR: u64 = 4;

/// The limits on a decoded batch. The limit on bytes is approximate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimit {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

/// The size of one column of a row group or stripe, as far as the file shows it before decoding.
pub(crate) struct ColumnSize {
    pub(crate) values: u64,
    /// The estimated memory that all the values take once decoded.
    pub(crate) bytes: u64,
    /// An estimate of the most bytes of this column's text in any one batch, if the file gives one.
    pub(crate) most_text: Option<u64>,
    /// The length of the longest known string or binary value.
    pub(crate) longest: u64,
}

impl BatchLimit {
    /// Returns how many rows to decode in each batch of `columns`, which have `rows` rows in all.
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
