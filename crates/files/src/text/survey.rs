//! The survey: an extra pass over a whole CSV or JSON Lines file. It infers each column's type, its
//! decimal mark (point or comma) and its date order (day first or month first).

use foldhash::HashMap;
use growler::Result;

use super::evidence::{Evidence, Place, Votes};
use super::json_lines::check_key_count;
use super::null_words::NullWords;
use super::row::Row;
use super::spelling::{self, COMMA, POINT};
use crate::options::ReadOptions;
use crate::source::Source;

/// What the survey has learnt about the columns of a file, or of one block of it.
pub(super) struct Survey {
    pub(super) names: Vec<String>,
    pub(super) columns: Vec<Evidence>,
    pub(super) null_words: NullWords,
    /// The separator of a CSV file, or `None` for JSON Lines.
    separator: Option<u8>,
    /// The votes of all the file's date columns.
    date_orders: Votes,
    /// The position of each JSON key in `names`.
    positions: HashMap<String, usize>,
    /// The indexes of the current row's cells that hold a null word, such as `NA`. The vector is
    /// reused from row to row to save allocations.
    words: Vec<usize>,
}

/// The evidence for a column's decimal mark. A number that fits only one mark is a vote for that
/// mark. Votes are kept separately for the column itself, the file's non-text columns, and the
/// file's text columns.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    own: Votes,
    among_numbers: Votes,
    among_texts: Votes,
}

impl Marks {
    /// Chooses the decimal mark, `POINT` or `COMMA`. The column's own votes decide. If it has none,
    /// the votes of the non-text columns decide. Returns `None` if the deciding votes conflict.
    ///
    /// If neither has votes, returns the default mark `usual`. But if a number in a text column,
    /// such as `1,2`, contradicts `usual`, returns `None`.
    pub(super) fn settle(self, usual: Option<usize>) -> Option<usize> {
        match self.own.or(self.among_numbers) {
            votes if votes.is_empty() => {
                usual.filter(|_| self.among_texts.is_empty() || self.among_texts.winner() == usual)
            }
            votes => votes.winner(),
        }
    }
}

impl Survey {
    /// Starts a survey of the columns `names`, from a CSV file's header. For JSON, `names` is
    /// empty.
    pub(super) fn new(names: &[String], separator: Option<u8>) -> Self {
        Self {
            names: names.to_vec(),
            columns: vec![Evidence::default(); names.len()],
            null_words: NullWords::new(names.len()),
            separator,
            date_orders: Votes::default(),
            positions: HashMap::default(),
            words: Vec::new(),
        }
    }

    /// Adds a column for each new key. `keys` lists every key seen so far in this block of JSON.
    #[inline]
    pub(super) fn add_names(&mut self, keys: &[String]) {
        if keys.len() > self.names.len() {
            self.names.extend_from_slice(&keys[self.names.len()..]);
            self.columns.resize_with(keys.len(), Evidence::default);
        }
    }

    #[inline]
    pub(super) fn see(&mut self, row: &Row, options: &ReadOptions) -> Result<()> {
        let place = Place { options, line: row.line, depth: 0 };
        self.words.clear();
        for (index, column) in self.columns.iter_mut().enumerate() {
            if column.see(row.cell(index), place)? {
                self.words.push(index);
            }
        }
        self.null_words.see(row, &mut self.words);
        Ok(())
    }

    /// Merges the survey of the file's next block into this one.
    pub(super) fn add(&mut self, block: Self) -> Result<()> {
        for (index, (name, evidence)) in block.names.into_iter().zip(block.columns).enumerate() {
            let position = match self.separator {
                Some(_) => index,
                None => *self.positions.entry(name.clone()).or_insert(self.names.len()),
            };
            if position == self.names.len() {
                check_key_count(position + 1)?;
                self.names.push(name);
                self.columns.push(Evidence::default());
            }
            self.columns[position].merge(&evidence);
        }
        self.null_words.add(block.null_words, |at| self.columns[at].is_typed());
        Ok(())
    }

    /// Judges how the columns use null words, and totals the votes for a date order. Both need the
    /// whole file.
    pub(super) fn finish(&mut self) {
        self.null_words.judge(|at| self.columns[at].is_typed());
        let dates = self.columns.iter().filter(|column| column.typed_values > column.texts);
        dates.for_each(|column| self.date_orders.add(column.date_orders));
    }

    /// Returns a column's position in this survey, given its `index` and `name` in one block.
    pub(super) fn position(&self, index: usize, name: &str) -> Option<usize> {
        if self.separator.is_some() { Some(index) } else { self.positions.get(name).copied() }
    }

    /// Returns 0 if the column's dates have the day first, or 1 if they have the month first. If
    /// the dates fit both orders, the file's other date columns decide. Returns `None` if the order
    /// stays unknown.
    pub(super) fn date_order(&self, column: usize) -> Option<usize> {
        self.columns.get(column)?.date_orders.or(self.date_orders).winner()
    }

    /// Collects the whole file's votes for a decimal mark. `texts` holds the indexes, in order, of
    /// the columns that are strings in the table.
    pub(super) fn file_marks(&self, texts: &[usize]) -> Marks {
        let mut marks = Marks::default();
        for (index, it) in self.columns.iter().enumerate() {
            match texts.binary_search(&index).is_ok() || it.is_text() {
                true if it.typed_values > it.texts => marks.among_texts.add(it.decimal_marks),
                true => {}
                false => marks.among_numbers.add(it.decimal_marks),
            }
        }
        marks
    }

    /// Adds a column's own votes for a decimal mark to those of the file.
    pub(super) fn decimal_marks(&self, column: usize, of_file: Marks) -> Marks {
        let mut own = self.columns[column].decimal_marks;
        if self.columns[column].has_dotted_groups {
            own.add(Votes::only(COMMA));
        }
        Marks { own, ..of_file }
    }

    /// Returns the evidence from which to infer the type of a column that the table lacks. If
    /// `takes_notes` is set, also sends the user a note when that type may be a surprise.
    pub(super) fn evidence(
        &self,
        column: usize,
        file_marks: Marks,
        source: &Source,
        takes_notes: bool,
    ) -> Evidence {
        let options = &source.context.options;
        let note = |text: String| takes_notes.then(|| source.note(&text));
        let (mut evidence, name) = (self.columns[column].clone(), self.names[column].trim());
        let marks = match evidence.has_numbers() {
            true => self.decimal_marks(column, file_marks),
            false => Marks::default(),
        };
        // In a comma-separated file, "1,2" is as likely to be a list as a number. So assume a
        // decimal point there, unless the mark is given.
        let could_be_lists = self.separator == Some(b',') && options.decimal.is_none();
        evidence.settle_decimal_mark(match could_be_lists {
            true => Some(POINT),
            false => marks.settle((self.separator != Some(b';')).then_some(POINT)),
        });
        let is_surprise = |(_, value): &&(u64, String)| {
            evidence.typed_values >= evidence.texts || spelling::is_amount(value)
        };
        if let Some((line, value)) = evidence.first_text.as_ref().filter(is_surprise) {
            let see = options.wording.see(&["null", "types"]);
            note(format!("column `{name}` is text, because line {line} has `{value}` {see}"));
        }
        if evidence.is_whole_but_double() {
            let see = options.wording.see(&["types"]);
            note(format!(
                "column `{name}` has whole numbers with a fraction of 0, so it is double {see}"
            ));
        }
        let has_lists = could_be_lists && evidence.decimal_marks.winner() == Some(COMMA);
        let has_codes = evidence.has_dotted_groups
            && (could_be_lists || marks.among_numbers.winner() != Some(COMMA));
        if !evidence.is_text() && (has_lists || has_codes) {
            let sign = if has_lists { "commas" } else { "dots" };
            let option = options.wording.set("decimal", "comma");
            note(format!("column `{name}` is text with {sign}; {option} reads it as numbers"));
            evidence.texts += 1;
        }
        evidence
    }
}
