//! A pass over a whole file, which finds its columns' types and settles ambiguous spellings.

use growler::{PrimitiveType, Result};

use super::TextFile;
use super::evidence::{Evidence, Place, Votes};
use super::lines::on_line;
use super::null_words::NullWords;
use super::row::Row;
use super::spelling;
use super::values::{COMMA, POINT};

pub(super) struct Survey {
    pub(super) names: Vec<String>,
    pub(super) columns: Vec<Evidence>,
    null_words: Vec<NullWords>,
    decimal_marks: Votes,
    date_orders: Votes,
    separator: Option<u8>,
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
            decimal_marks: Votes::default(),
            date_orders: Votes::default(),
            separator: file.separator(),
        };
        for column in survey.columns.iter().filter(|column| column.typed_values > column.texts) {
            survey.decimal_marks.add(column.decimal_marks);
            survey.date_orders.add(column.date_orders);
        }
        Ok(survey)
    }

    pub(super) fn words_mean_null(&self, column: usize) -> bool {
        self.null_words.get(column).is_some_and(NullWords::mean_null)
    }

    /// By the column's own values if they tell, else by those of the others.
    pub(super) fn date_order(&self, column: usize) -> Option<usize> {
        self.columns.get(column)?.date_orders.or(self.date_orders).winner()
    }

    /// `usual` holds if no number in the file tells.
    pub(super) fn decimal_mark(&self, column: usize, usual: Option<usize>) -> Option<usize> {
        let votes = self.columns.get(column)?.decimal_marks.or(self.decimal_marks);
        if votes.is_empty() { usual } else { votes.winner() }
    }

    /// What a column contributes to the type of a new one.
    pub(super) fn evidence(&self, column: usize, file: &TextFile) -> Evidence {
        let (mut evidence, name) = (self.columns[column].clone(), self.names[column].trim());
        let mark = self.decimal_mark(column, (self.separator != Some(b';')).then_some(POINT));
        evidence.settle_decimal_mark(mark);
        let is_text = evidence.ty() == PrimitiveType::String.into();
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
        // Among commas, "1,2" is as likely to be a list.
        let could_be_lists = self.separator == Some(b',') && file.options.decimal.is_none();
        if !is_text && could_be_lists && evidence.decimal_marks.winner() == Some(COMMA) {
            let fix = "`--decimal comma` reads it as numbers";
            file.source.note(&format!("column `{name}` is text with commas; {fix}"));
            evidence.texts += 1;
        }
        evidence
    }
}
