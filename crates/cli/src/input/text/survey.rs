//! The survey: an extra pass over a whole CSV or JSON Lines file. It infers each column's type, its
//! decimal mark (point or comma) and its date order (day first or month first).

use growler::Result;

use super::evidence::{Evidence, Place, Votes};
use super::null_words::NullWords;
use super::row::Row;
use super::values::{COMMA, POINT};
use super::{TextFile, spelling};
use crate::input::lines::on_line;

pub(super) struct Survey {
    pub(super) names: Vec<String>,
    pub(super) columns: Vec<Evidence>,
    null_words: Vec<NullWords>,
    date_orders: Votes,
    separator: Option<u8>,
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
    pub(super) fn take(file: &TextFile) -> Result<Self> {
        let (mut rows, mut row) = (file.rows(None)?, Row::default());
        let mut columns = Vec::<Evidence>::new();
        let mut null_words = vec![NullWords::default(); rows.names().len()];
        while rows.read(&mut row)? {
            columns.resize_with(rows.names().len(), Evidence::default);
            let place = Place { options: &file.options, line: row.line, depth: 0 };
            for (column, cell) in columns.iter_mut().zip(row.cells()) {
                column.see(cell, place).map_err(|error| on_line(row.line, error))?;
            }
            NullWords::see(&mut null_words, &row, &columns);
        }
        columns.resize_with(rows.names().len(), Evidence::default);
        let mut survey = Self {
            names: rows.names().to_vec(),
            columns,
            null_words,
            date_orders: Votes::default(),
            separator: file.separator(),
        };
        for column in survey.columns.iter().filter(|column| column.typed_values > column.texts) {
            survey.date_orders.add(column.date_orders);
        }
        Ok(survey)
    }

    pub(super) fn words_mean_null(&self, column: usize) -> bool {
        self.null_words.get(column).is_some_and(NullWords::mean_null)
    }

    /// Returns 0 if the column's dates have the day first, or 1 if they have the month first. If
    /// the dates fit both orders, the file's other date columns decide. Returns `None` if the order
    /// stays unknown.
    pub(super) fn date_order(&self, column: usize) -> Option<usize> {
        self.columns.get(column)?.date_orders.or(self.date_orders).winner()
    }

    /// Collects the votes for a column's decimal mark. `texts` holds the indexes of the file's
    /// columns that are strings in the table.
    pub(super) fn decimal_marks(&self, column: usize, texts: &[usize]) -> Marks {
        let mut marks = Marks::default();
        for (index, it) in self.columns.iter().enumerate() {
            if index == column {
                marks.own = it.decimal_marks;
                if it.has_dotted_groups {
                    marks.own.add(Votes::only(COMMA));
                }
            }
            match texts.contains(&index) || it.is_text() {
                true if it.typed_values > it.texts => marks.among_texts.add(it.decimal_marks),
                true => {}
                false => marks.among_numbers.add(it.decimal_marks),
            }
        }
        marks
    }

    /// Returns the evidence from which to infer the type of a column that the table lacks.
    pub(super) fn evidence(&self, column: usize, file: &TextFile, texts: &[usize]) -> Evidence {
        let (mut evidence, name) = (self.columns[column].clone(), self.names[column].trim());
        let marks = self.decimal_marks(column, texts);
        // In a comma-separated file, "1,2" is as likely to be a list as a number. So assume a
        // decimal point there, unless `--decimal` is given.
        let could_be_lists = self.separator == Some(b',') && file.options.decimal.is_none();
        evidence.settle_decimal_mark(match could_be_lists {
            true => Some(POINT),
            false => marks.settle((self.separator != Some(b';')).then_some(POINT)),
        });
        let is_surprise = |(_, value): &&(u64, String)| {
            evidence.typed_values >= evidence.texts || spelling::is_amount(value)
        };
        if let Some((line, value)) = evidence.first_text.as_ref().filter(is_surprise) {
            file.source.note(&format!(
                "column `{name}` is text, because line {line} has `{value}` (--null, --schema)"
            ));
        }
        if evidence.is_whole_but_double() {
            file.source.note(&format!(
                "column `{name}` has whole numbers with a fraction of 0, so it is double (--schema)"
            ));
        }
        let has_lists = could_be_lists && evidence.decimal_marks.winner() == Some(COMMA);
        let has_codes = evidence.has_dotted_groups
            && (could_be_lists || marks.among_numbers.winner() != Some(COMMA));
        if !evidence.is_text() && (has_lists || has_codes) {
            let (sign, fix) = (
                if has_lists { "commas" } else { "dots" },
                "`--decimal comma` reads it as numbers",
            );
            file.source.note(&format!("column `{name}` is text with {sign}; {fix}"));
            evidence.texts += 1;
        }
        evidence
    }
}
