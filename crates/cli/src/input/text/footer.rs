//! Detecting and skipping a CSV file's footer: the rows below the data, such as totals.

use std::collections::VecDeque;
use std::sync::OnceLock;

use growler::{Error, Result};

use super::row::Row;
use super::{shortened, spelling};
use crate::input::lines::on_line;

/// How many of the last rows are searched for a total.
const SEARCHED_ROWS: usize = 8;

/// What spreadsheets and reports call a row of totals, in lower case.
const TOTAL_LABELS: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "subtotal",
    "subtotals",
    "sub total",
    "sub-total",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "insgesamt",
    "total général",
    "somme",
    "total general",
    "total geral",
    "suma",
    "totale",
    "totale complessivo",
    "totaal",
    "eindtotaal",
    "totalt",
    "summa",
    "razem",
    "итого",
    "всего",
    "общий итог",
    "合計",
    "総計",
    "合计",
    "总计",
    "합계",
];
/// Words that can label a summary row, but are too common in data to mark a footer on their own.
const SUMMARY_WORDS: &[&str] =
    &["all", "overall", "average", "avg", "mean", "median", "count", "min", "max"];

/// Records whether the rows that `--skip-footer` dropped from each file looked like a footer. The
/// option applies to every input file, so a file without a footer would lose rows of data. The load
/// is therefore refused if some files have a footer and others do not.
#[derive(Debug, Default)]
pub(crate) struct SkippedFooters {
    /// The name of a file that ended in totals or footnotes.
    with_footer: OnceLock<String>,
    /// The name of a file that ended in rows that look like data.
    without_footer: OnceLock<String>,
}

impl SkippedFooters {
    fn record(&self, file: String, has_footer: bool) -> Result<()> {
        let kind = if has_footer { &self.with_footer } else { &self.without_footer };
        kind.get_or_init(|| file);
        match (self.with_footer.get(), self.without_footer.get()) {
            (Some(with), Some(without)) => Err(Error::invalid(format!(
                "`--skip-footer` applies to every file, but {without} seems to have fewer rows of \
                 footer than {with}, and would lose data; load them separately"
            ))),
            _ => Ok(()),
        }
    }
}

/// Buffers the last rows read from a file, until it is known that they are not its footer.
pub(super) struct Footer {
    /// The value of `--skip-footer`.
    skipped: Option<usize>,
    held: VecDeque<Held>,
    /// The number of non-empty rows in `held`. Empty rows do not count as part of a footer.
    filled: usize,
    is_complete: bool,
}

struct Held {
    row: Row,
    /// How many times the row occurs in succession. Identical empty rows are stored once, since a
    /// spreadsheet can end in a million of them.
    copies: u64,
}

impl Footer {
    pub(super) fn new(skipped: Option<usize>) -> Self {
        Self { skipped, held: VecDeque::new(), filled: 0, is_complete: false }
    }

    /// Whether another row must be read before [`Footer::release`] can safely return one.
    pub(super) fn needs_row(&self) -> bool {
        !self.is_complete
            && self.filled <= self.skipped.unwrap_or(SEARCHED_ROWS)
            && self.held.front().is_none_or(|first| !first.row.is_empty())
    }

    pub(super) fn hold(&mut self, row: Row) {
        let is_empty = row.is_empty();
        self.filled += usize::from(!is_empty);
        match self.held.back_mut() {
            Some(last) if is_empty && last.row.has_cells_of(&row) => last.copies += 1,
            _ => self.held.push_back(Held { row, copies: 1 }),
        }
    }

    /// Handles the end of the file. With `--skip-footer`, drops the buffered rows. Without that
    /// option, fails if the last rows seem to include a total.
    pub(super) fn complete(&mut self, file: String, others: &SkippedFooters) -> Result<()> {
        self.is_complete = true;
        let rows = self.filled_rows();
        if self.skipped.is_some() {
            if let Some(first) = rows.first() {
                let is_total = total_label(first, &[]).is_some() || is_summary(first);
                others.record(file, is_total || is_footnote(first))?;
            }
            self.held.clear();
            return Ok(());
        }
        let Some((index, label)) = first_total(&rows) else { return Ok(()) };
        let cause = format!(
            "the row labelled `{}` looks like a total; \
             give `--skip-footer {}` to leave it out, or `--skip-footer 0` to store it",
            shortened(label),
            rows.len() - index
        );
        Err(on_line(rows[index].line, cause))
    }

    /// Returns the number of non-empty rows still buffered, provided that the file has ended and
    /// each of them has fewer than `fields` fields.
    pub(super) fn short_rows_left(&self, fields: usize) -> Option<usize> {
        let rows = self.filled_rows();
        (self.is_complete && rows.iter().all(|row| row.spans.len() < fields)).then_some(rows.len())
    }

    fn filled_rows(&self) -> Vec<&Row> {
        self.held.iter().map(|held| &held.row).filter(|row| !row.is_empty()).collect()
    }

    /// Removes and returns the oldest buffered row. Call this only when [`Footer::needs_row`] is
    /// false. Until then, the row could still be part of the footer.
    pub(super) fn release(&mut self) -> Option<Row> {
        let first = self.held.front_mut()?;
        if first.copies > 1 {
            let copy = first.row.clone();
            first.copies -= 1;
            first.row.line += 1;
            return Some(copy);
        }
        self.filled -= usize::from(!first.row.is_empty());
        self.held.pop_front().map(|held| held.row)
    }
}

/// Returns the index and label of the row of totals that starts the footer. This is the topmost
/// total that has only other totals, summary rows and footnotes below it.
fn first_total<'a>(rows: &[&'a Row]) -> Option<(usize, &'a str)> {
    let mut first = None;
    let mut totals = 0;
    for (index, row) in rows.iter().enumerate().rev() {
        match total_label(row, &rows[..index]) {
            Some(label) => {
                first = Some((index, label));
                totals += 1;
            }
            None if is_footnote(row) || is_summary(row) => {}
            None => break,
        }
    }
    // If all `SEARCHED_ROWS` rows look like totals, they are not a footer. `Total` is then an
    // ordinary value of the column, as in census data.
    first.filter(|_| totals < SEARCHED_ROWS)
}

fn is_summary(row: &Row) -> bool {
    let label = row.cells().find(|cell| !cell.is_blank()).map_or("", |cell| cell.text);
    SUMMARY_WORDS.contains(&label.to_lowercase().trim_matches(|c: char| !c.is_alphabetic()))
}

fn is_footnote(row: &Row) -> bool {
    row.cells().skip(1).all(|cell| cell.is_blank())
}

/// If `row` looks like a total, returns its label, which is its first text cell.
fn total_label<'a>(row: &'a Row, above: &[&Row]) -> Option<&'a str> {
    let is_text = |text: &str| text.contains(char::is_alphabetic) && !spelling::is_value(text);
    let place = row.cells().position(|cell| is_text(cell.text))?;
    let label = row.cell(place).text.trim();
    let filled = || row.cells().filter(|cell| !cell.is_blank());
    // A total must contain a digit. The exception is a row that holds only its label, in a file
    // that has several columns.
    let has_figure = filled().any(|cell| cell.text.contains(|c: char| c.is_ascii_digit()));
    let is_in_table = above.iter().chain([&row]).any(|row| row.spans.len() > 1);
    if !(has_figure || (filled().count() == 1 && is_in_table)) {
        return None;
    }

    let lower = label.to_lowercase();
    let words = lower.trim_matches(|c: char| !c.is_alphabetic());
    let name = words.split([':', '(']).next().unwrap_or(words).trim();
    let is_plain = TOTAL_LABELS.contains(&name);
    if is_plain && row.cells().take(place).all(|cell| cell.is_blank()) {
        return Some(label);
    }
    // Other labels, such as `Total Energies` or `Average`, may be ordinary data. Count the row as a
    // total only if it also leaves blank a column that every data row above it fills.
    let is_total_word = |word: &str| TOTAL_LABELS.contains(&word);
    let is_possible =
        is_plain || SUMMARY_WORDS.contains(&name) || name.split_whitespace().any(is_total_word);
    let data = || above.iter().filter(|row| !row.cell(place).text.to_lowercase().contains("total"));
    let is_gap = |column: usize| {
        row.cell(column).is_blank()
            && data().next().is_some()
            && data().all(|row| !row.cell(column).is_blank())
    };
    (is_possible && (0..row.spans.len()).any(is_gap)).then_some(label)
}
