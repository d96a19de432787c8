//! Detecting and skipping a CSV file's footer: the rows below the data, such as totals.

use std::collections::VecDeque;

use growler::{Error, Result};

use super::lines::{Block, on_line};
use super::records::{Dialect, Records};
use super::row::{Fault, Row, shortened};
use super::spelling;
use crate::options::ReadOptions;
use crate::source::Source;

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

/// The last non-empty rows of a CSV file: as many as could be its footer.
#[derive(Default)]
pub(super) struct Tail {
    rows: VecDeque<Row>,
}

impl Tail {
    pub(super) fn length(options: &ReadOptions) -> usize {
        options.skip_footer.unwrap_or(SEARCHED_ROWS)
    }

    /// Reads the tail from the file's last block.
    pub(super) fn of(block: &Block, dialect: Dialect, options: &ReadOptions) -> Result<Self> {
        let mut records = Records::new(&block.text, block.first_line, dialect);
        let mut rows = VecDeque::new();
        let mut row = Row::default();
        loop {
            match records.read(&block.text, &mut row) {
                Ok(false) => return Ok(Self { rows }),
                Ok(true) if row.is_empty() => {}
                Ok(true) | Err(Fault::BadRow(_)) => {
                    rows.push_back(row);
                    let is_full = rows.len() > Self::length(options);
                    row = rows.pop_front_if(|_| is_full).unwrap_or_default();
                }
                Err(fault) => return Err(on_line(row.line, fault.into_error())),
            }
        }
    }

    /// Returns the line of the first row that `skip_footer` skips, if it skips any. If that option
    /// is not set, fails if the last rows seem to include a total.
    pub(super) fn footer_line(&self, source: &Source) -> Result<Option<u64>> {
        let options = &source.context.options;
        let rows: Vec<&Row> = self.rows.iter().collect();
        if let Some(first) = rows.first().filter(|_| options.skip_footer.is_some()) {
            let is_total = total_label(first, &[]).is_some() || is_summary(first);
            require_footers_alike(source, is_total || is_footnote(first))?;
            return Ok(Some(first.line));
        }
        let Some((index, label)) = first_total(&rows) else { return Ok(None) };
        let [skip, store] =
            [rows.len() - index, 0].map(|it| options.wording.set("skip_footer", it));
        let cause = format!(
            "the row labelled `{}` looks like a total; give {skip} to leave it out, or {store} to \
             store it",
            shortened(label)
        );
        Err(on_line(rows[index].line, Error::invalid(cause)))
    }

    /// Returns the number of rows from `line` to the end of the file, provided that they are all in
    /// the tail and each has fewer than `fields` fields.
    pub(super) fn short_rows_from(&self, line: u64, fields: usize) -> Option<usize> {
        let mut rows = self.rows.range(self.rows.iter().position(|row| row.line == line)?..);
        let count = rows.len();
        rows.all(|row| row.spans.len() < fields).then_some(count)
    }
}

/// Fails if the skipped last rows look like a footer in some files and like data in others. The same
/// number is skipped in every file, so a file without a footer would lose rows of data.
fn require_footers_alike(source: &Source, has_footer: bool) -> Result<()> {
    let files = &source.context.skipped_footers;
    files[usize::from(has_footer)].get_or_init(|| source.name.clone());
    let [Some(without), Some(with)] = files.each_ref().map(|file| file.get()) else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "{} applies to every file, but {without} seems to have fewer rows of footer than {with}, and \
         would lose data; load them separately",
        source.context.options.wording.of("skip_footer")
    )))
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
