//! Detecting a CSV file's separator, and which of its lines is the header.

use std::collections::HashSet;
use std::sync::Arc;

use growler::{Error, Result};
use growler_format::words::count;

use super::lines::{Lines, count_lines, on_line};
use super::null_words::is_null_word;
use super::records::{Dialect, Records};
use super::row::{Form, Row};
use super::spelling;
use crate::options::ReadOptions;
use crate::source::Source;

const SAMPLE_ROWS: usize = 100;
/// The separators to try. If two fit equally well, the later one wins.
const SEPARATORS: [u8; 4] = *b"|,;\t";

pub(super) struct Layout {
    pub(super) dialect: Dialect,
    /// The number of leading lines to skip before looking for the header. This is the option
    /// `skip_lines` if given. Otherwise it is 1 if the file starts with a `sep=` line, and 0 if
    /// not.
    pub(super) lines_skipped: u64,
    pub(super) lines_above_header: u64,
    pub(super) lines_above_rows: u64,
    /// The names of the columns, exactly as the header spells them.
    pub(super) names: Arc<[String]>,
    pub(super) doubt: Option<HeaderDoubt>,
}

/// A reason to suspect that the row chosen as the header does not hold the column names.
#[derive(Clone, Copy)]
pub(super) enum HeaderDoubt {
    /// The header may be a row of data. The column at index `column` holds values such as numbers
    /// or dates, and its header cell is also such a value, or a null.
    LooksLikeData { column: usize },
    /// The row below the header may be the real header, or the header's second line. That row is on
    /// line `line`, and has a word in a column that otherwise holds numbers or dates.
    SecondHeader { line: u64 },
    /// The lines that were taken for a title may be the real header and some rows. Nothing sets
    /// them apart from the text below, except that they have fewer fields.
    UnmarkedTitle,
}

impl Layout {
    pub(super) fn detect(mut lines: Lines, source: &Source) -> Result<Self> {
        let options = &source.context.options;
        // A first line such as `sep=;` tells Excel the separator.
        let declared = match lines.first_line()?.as_bytes() {
            [b's', b'e', b'p', b'=', separator] => Some(*separator),
            _ => None,
        };
        let skipped = options.skip_lines.unwrap_or(declared.is_some().into());
        lines.skip(skipped)?;
        let text = enough_rows(&mut lines)?;
        let sample = |separator| Sample::read(text, options, separator, skipped);
        let best = options.separator.or(declared).map(sample).unwrap_or_else(|| {
            let splitting = SEPARATORS.into_iter().map(sample).filter(Sample::splits_header);
            splitting.max_by_key(Sample::fit).unwrap_or_else(|| sample(b','))
        });
        let header = best.rows.get(best.header);
        let is_padded = header.is_some_and(|header| {
            let mut later = header.cells().skip(1);
            header.spans.len() > 1
                && later.all(|it| it.form == Form::Bare && it.text.starts_with(' '))
        });
        let dialect = Dialect { trim: options.trim.unwrap_or(is_padded), ..best.dialect };
        let lines_above_header = header.map_or(skipped, |header| header.line - 1);
        lines.skip(lines_above_header)?;
        let (header, line_below) = first_row(&mut lines, dialect)?;
        let names = match options.no_header {
            true => (1..=header.spans.len()).map(|number| format!("column_{number}")).collect(),
            false => names_in(&header, options)?,
        };
        let layout = Self {
            dialect,
            lines_skipped: skipped,
            lines_above_header,
            lines_above_rows: if options.no_header { skipped } else { line_below - 1 },
            names: source.context.last_header.share(names.into()),
            doubt: best.header_doubt(&options.null),
        };
        layout.announce(source, options);
        Ok(layout)
    }

    fn announce(&self, source: &Source, options: &ReadOptions) {
        let note =
            |text: &str, option| source.note(&format!("{text} {}", options.wording.see(&[option])));
        match self.dialect.separator {
            _ if options.separator.is_some() => {}
            b',' => {}
            b'\t' => note("fields are separated by tabs", "separator"),
            other => note(&format!("fields are separated by `{}`", char::from(other)), "separator"),
        }
        if options.skip_lines.is_none() && !options.no_header && self.lines_above_header > 0 {
            let lines = count(self.lines_above_header, "line");
            note(&format!("skipped {lines} above the header"), "skip_lines");
        }
        if options.trim.is_none() && self.dialect.trim {
            note("dropped the spaces around fields, as the header has them too", "trim");
        }
    }
}

/// Returns the start of the file, with enough lines that are not blank for a sample.
fn enough_rows(lines: &mut Lines) -> Result<&str> {
    let mut wanted = 2 * SAMPLE_ROWS as u64;
    let mut length = 0;
    loop {
        let text = lines.peek(wanted)?;
        let filled = text.split(['\n', '\r']).filter(|it| it.contains(char::is_alphanumeric));
        if text.len() == length || filled.count() >= 2 * SAMPLE_ROWS {
            return lines.peek(wanted);
        }
        length = text.len();
        wanted = 2 * count_lines(text);
    }
}

/// Reads the header, or the first row of a file without one. Also returns the number of the line
/// that follows that row.
fn first_row(lines: &mut Lines, dialect: Dialect) -> Result<(Row, u64)> {
    let block = lines.take(1, |text| dialect.last_row_end(text))?.unwrap_or_default();
    let mut records = Records::new(&block.text, block.first_line, dialect);
    let mut row = Row::default();
    match records.read(&block.text, &mut row) {
        Ok(true) if !row.is_empty() => Ok((row, records.next_line())),
        Ok(_) => Err(Error::invalid("it is empty, with not even a header")),
        Err(fault) => Err(on_line(row.line, fault.into_error())),
    }
}

fn names_in(header: &Row, options: &ReadOptions) -> Result<Vec<String>> {
    let mut seen = HashSet::new();
    let mut named = header.cells().map(|cell| cell.text.trim()).filter(|name| !name.is_empty());
    if let Some(name) = named.find(|name| !seen.insert(*name)) {
        let [skip_lines, no_header] = ["skip_lines", "no_header"].map(|it| options.wording.of(it));
        let cause = format!(
            "the header has it twice; {skip_lines} says where the header is, and {no_header} that \
             there is none"
        );
        return Err(on_line(header.line, Error::invalid(cause)).in_column(name));
    }
    Ok(header.cells().map(|cell| cell.text.to_owned()).collect())
}

/// A file's first non-empty rows, split with one candidate separator.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    /// The indexes in `rows` of the rows that directly follow an empty row.
    after_gaps: Vec<usize>,
    header: usize,
}

impl Sample {
    fn read(text: &str, options: &ReadOptions, separator: u8, skipped: u64) -> Self {
        let ReadOptions { no_quotes, wording, .. } = *options;
        let dialect = Dialect { separator, has_quotes: !no_quotes, trim: false, wording };
        let mut records = Records::new(text, skipped.saturating_add(1), dialect);
        let mut sample = Self { dialect, rows: Vec::new(), after_gaps: Vec::new(), header: 0 };
        let mut row = Row::default();
        // A parse error only ends the sample. The full read reports the error later.
        while sample.rows.len() < SAMPLE_ROWS && records.read(text, &mut row).unwrap_or(false) {
            if !row.is_empty() {
                sample.rows.push(std::mem::take(&mut row));
            } else if sample.after_gaps.last() != Some(&sample.rows.len()) {
                sample.after_gaps.push(sample.rows.len());
            }
        }
        // Look for title rows above the header. With `skip_lines`, do not look, since the user
        // has said where the header is. With `no_header`, do not look either, since a short first
        // row may be data.
        if options.skip_lines.is_none() && !options.no_header {
            sample.header = sample.header_below_title().unwrap_or(0);
        }
        sample
    }

    /// Returns the index of the header, if the rows above it look like a title. The candidate is
    /// the first row that fills more than half of the file's columns. It must also look like a row
    /// of column names.
    fn header_below_title(&self) -> Option<usize> {
        let filled = |row: &Row| row.cells().filter(|cell| !cell.is_blank()).count();
        let has_value = |row: &Row| row.cells().any(|cell| spelling::is_value(cell.text));
        let widths: Vec<usize> = self.rows.iter().map(filled).collect();
        let frequency = |width: usize| widths.iter().filter(|it| **it == width).count();
        let width = widths.iter().copied().max_by_key(|width| (frequency(*width), *width))?;
        let is_wide = |row: &Row| filled(row) * 2 > width;
        let index = self.rows.iter().position(|row| is_wide(row) && row.spans.len() >= width)?;
        let (above, below) = (&self.rows[..index], &self.rows[index + 1..]);
        let is_title = self.after_gaps.contains(&index)
            || (!above.iter().any(is_wide) && below.iter().any(|it| width > 2 || has_value(it)));
        // A row with numbers or dates is usually data, but columns can have names such as 2024.
        // Accept such a row as the header only if every row above it is a short caption.
        let is_caption = |row: &Row| !row.cell(0).is_blank() && filled(row) * 2 < width;
        let has_names = !has_value(&self.rows[index]) || above.iter().all(is_caption);
        (is_title && has_names).then_some(index)
    }

    fn header_doubt(&self, nulls: &[String]) -> Option<HeaderDoubt> {
        let (header, below) = self.rows.get(self.header..)?.split_first()?;
        let is_padded_caption = |row: &Row| {
            row.spans.len() > 1 && row.cells().filter(|cell| !cell.is_blank()).count() == 1
        };
        let is_title_marked = self.after_gaps.contains(&self.header)
            || self.rows[..self.header].iter().all(is_padded_caption)
            || below.iter().flat_map(Row::cells).any(|cell| spelling::is_value(cell.text));
        if !is_title_marked {
            return Some(HeaderDoubt::UnmarkedTitle);
        }
        let mut columns = 0..header.spans.len();
        let is_headed_by_value = |column: &usize| {
            let (values, words) = values_and_words(below, *column, nulls);
            let top = header.cell(*column).text.trim();
            // An empty header cell suggests that the row is data with a null. The first column is
            // an exception, because pandas and R write their index there without a name.
            let is_missing_value = if top.is_empty() { *column > 0 } else { is_null_word(top) };
            (spelling::is_datum(top) && values >= words) || (is_missing_value && values > words)
        };
        if let Some(column) = columns.clone().find(is_headed_by_value) {
            return Some(HeaderDoubt::LooksLikeData { column });
        }
        let (second, rest) = below.split_first()?;
        let is_headed_by_word = |column: usize| {
            values_and_words(&below[..1], column, nulls) == (0, 1)
                && matches!(values_and_words(rest, column, nulls), (2.., 0))
        };
        let has_value = second.cells().any(|cell| spelling::is_datum(cell.text));
        (!has_value && columns.any(is_headed_by_word))
            .then_some(HeaderDoubt::SecondHeader { line: second.line })
    }

    fn splits_header(&self) -> bool {
        self.fit().1 > 1
    }

    /// Returns the number of rows that are as wide as the header, and the header's width.
    fn fit(&self) -> (usize, usize) {
        let width = self.rows.get(self.header).map_or(0, |header| header.spans.len());
        (self.rows.iter().filter(|row| row.spans.len() == width).count(), width)
    }
}

/// Returns two counts of the cells in `column`: those with a value such as a number or a date, and
/// those with other text. Blanks and nulls count as neither.
fn values_and_words(rows: &[Row], column: usize, nulls: &[String]) -> (usize, usize) {
    let texts = rows.iter().map(|row| row.cell(column).text.trim());
    let is_null = |text: &str| is_null_word(text) || nulls.iter().any(|it| it == text);
    let texts = texts.filter(|text| !text.is_empty() && !is_null(text));
    let values = texts.clone().filter(|text| spelling::is_datum(text)).count();
    (values, texts.count() - values)
}
