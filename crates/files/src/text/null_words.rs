//! Deciding whether a null word, such as `NA` or `NULL`, means null in a text column of a CSV file.
//! R writes `NA` for null, but `NA` is also the country code of Namibia.

use foldhash::HashSet;

use super::row::{Form, Row};

const NULL_WORDS: [&str; 8] = ["NA", "N/A", "#N/A", "<NA>", "NULL", "None", "NaT", "\\N"];
/// The most column sets that `together` holds. Beyond this number, the sets are judged early
/// instead of at the end of the file.
const MOST_SETS: usize = 1 << 16;

/// Whether `text` is a word that some programs write for null, such as `NA`.
#[inline]
pub(crate) fn is_null_word(text: &str) -> bool {
    matches!(text.len(), 2..=4) && NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// How the columns of a file use null words.
#[derive(Default)]
pub(super) struct NullWords {
    columns: Vec<Usage>,
    /// Sets of column indexes. Each set holds the columns that have the same null word in some row.
    together: HashSet<Vec<usize>>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// Bit N is set if the column has a null word of N bytes. No null word exceeds 4 bytes.
    word_lengths: u8,
    other_lengths: u8,
    /// Whether some row has a null word in this column, but does not have the same word in any
    /// typed (non-text) column.
    stands_alone: bool,
}

impl NullWords {
    pub(super) fn new(columns: usize) -> Self {
        Self { columns: vec![Usage::default(); columns], together: HashSet::default() }
    }

    /// Records how a row uses null words. `words` holds the indexes of the cells that are null
    /// words, in order.
    #[inline]
    pub(super) fn see(&mut self, row: &Row, words: &mut Vec<usize>) {
        words.retain(|index| row.cell(*index).form == Form::Bare);
        let mut next_words = words.iter().peekable();
        for (index, (usage, (_, span))) in self.columns.iter_mut().zip(&row.spans).enumerate() {
            let length = 1 << span.len().min(5);
            match next_words.next_if_eq(&&index) {
                Some(_) => usage.word_lengths |= length,
                None => usage.other_lengths |= length,
            }
        }
        words.sort_by_key(|index| row.cell(*index).text);
        for same in words.chunk_by(|a, b| row.cell(*a).text == row.cell(*b).text) {
            if !self.together.contains(same) {
                self.together.insert(same.to_vec());
            }
        }
    }

    /// Merges in the findings from the file's next block. `is_typed` is as in [`NullWords::judge`].
    pub(super) fn add(&mut self, block: Self, is_typed: impl Fn(usize) -> bool) {
        for (usage, other) in self.columns.iter_mut().zip(block.columns) {
            usage.word_lengths |= other.word_lengths;
            usage.other_lengths |= other.other_lengths;
        }
        self.together.extend(block.together);
        if self.together.len() > MOST_SETS {
            self.judge(is_typed);
        }
    }

    /// Sets `stands_alone` on the columns of each set in `together` that has no typed column, and
    /// empties `together`. `is_typed` says whether a column's values are all numbers, dates or the
    /// like.
    pub(super) fn judge(&mut self, is_typed: impl Fn(usize) -> bool) {
        let untyped = self.together.drain().filter(|same| !same.iter().any(|it| is_typed(*it)));
        untyped.flatten().for_each(|column| self.columns[column].stands_alone = true);
    }

    /// Whether a column's null words mean null. Two conditions must hold.
    ///
    /// First, every row with a null word in this column has the same word in a typed column too.
    /// That shows that the file uses the word for null. Second, no other value in this column has
    /// the same length as a null word. So `NA` among two-letter codes stays text.
    pub(super) fn mean_null(&self, column: usize) -> bool {
        let means_null = |it: &Usage| !it.stands_alone && it.word_lengths & it.other_lengths == 0;
        self.columns.get(column).is_some_and(means_null)
    }
}
