//! Deciding whether a null word, such as `NA` or `NULL`, means null in a text column of a CSV file.
//! R writes `NA` for null, but `NA` is also the country code of Namibia.

use growler_shell::csv::is_null_word;

use super::evidence::Evidence;
use super::row::{Form, Row};

/// How one column uses words such as `NA`.
#[derive(Clone, Default)]
pub(super) struct NullWords {
    /// Bit N is set if the column has a null word of N bytes. No null word exceeds 4 bytes.
    word_lengths: u8,
    other_lengths: u8,
    /// Whether some row has a null word in this column, but does not have the same word in any
    /// typed (non-text) column.
    stands_alone: bool,
}

impl NullWords {
    pub(super) fn see(columns: &mut [Self], row: &Row, evidence: &[Evidence]) {
        let is_typed = |it: &Evidence| it.typed_values > 0 && it.texts == 0;
        for (column, cell) in columns.iter_mut().zip(row.cells()) {
            let length = 1 << cell.text.len().min(5);
            if cell.form != Form::Bare || !is_null_word(cell.text.trim()) {
                column.other_lengths |= length;
                continue;
            }
            column.word_lengths |= length;
            let mut cells = row.cells().zip(evidence);
            column.stands_alone |= !cells.any(|(it, seen)| it.text == cell.text && is_typed(seen));
        }
    }

    /// Whether the column's null words mean null. Two conditions must hold.
    ///
    /// First, every row with a null word in this column has the same word in a typed column too.
    /// That shows that the file uses the word for null. Second, no other value in this column has
    /// the same length as a null word. So `NA` among two-letter codes stays text.
    pub(super) fn mean_null(&self) -> bool {
        !self.stands_alone && self.word_lengths & self.other_lengths == 0
    }
}
