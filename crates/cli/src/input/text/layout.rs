//! Detecting a CSV file's separator and the place of its header.

use std::sync::Arc;

use growler::{Error, Result};

use super::lines::Lines;
use super::records::{Dialect, Records};
use super::row::{Form, Row};
use super::spelling;
use crate::input::options::InputOptions;
use crate::input::source::Source;
use crate::units::count;

const SAMPLE_ROWS: usize = 100;
/// Of two that fit equally well, the later is taken.
const SEPARATORS: [u8; 4] = *b"|,;\t";

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) dialect: Dialect,
    pub(super) lines_above_header: u64,
}

impl Layout {
    pub(super) fn detect(source: &Arc<Source>, options: &InputOptions) -> Result<Self> {
        let mut first_line = String::new();
        Lines::open(source, options.encoding)?.read(&mut first_line)?;
        if first_line.contains('\0') {
            return Err(Error::invalid(
                "it is neither Parquet nor text in a known encoding; `--encoding` names one",
            ));
        }
        // How Excel is told the separator.
        let declared = match first_line.trim_end_matches(['\r', '\n']).as_bytes() {
            [b's', b'e', b'p', b'=', separator] => Some(*separator),
            _ => None,
        };
        let skipped = options.skip_lines.unwrap_or(declared.is_some().into());
        let sample = |separator| Sample::read(source, options, separator, skipped);
        let best = match options.separator.or(declared) {
            Some(separator) => sample(separator)?,
            None => {
                let samples = SEPARATORS.into_iter().map(sample).collect::<Result<Vec<_>>>()?;
                let splitting = samples.into_iter().filter(Sample::splits_header);
                splitting.max_by_key(Sample::fit).map_or_else(|| sample(b','), Ok)?
            }
        };
        let header = best.rows.get(best.header);
        let is_padded = header.is_some_and(|header| {
            let mut later = header.cells().skip(1);
            header.spans.len() > 1
                && later.all(|it| it.form == Form::Bare && it.text.starts_with(' '))
        });
        let layout = Self {
            dialect: Dialect { trim: options.trim.unwrap_or(is_padded), ..best.dialect },
            lines_above_header: header.map_or(skipped, |header| header.line - 1),
        };
        layout.announce(source, options);
        Ok(layout)
    }

    fn announce(self, source: &Source, options: &InputOptions) {
        match self.dialect.separator {
            _ if options.separator.is_some() => {}
            b',' => {}
            b'\t' => source.note("fields are separated by tabs (--separator)"),
            other => {
                let other = char::from(other);
                source.note(&format!("fields are separated by `{other}` (--separator)"));
            }
        }
        if options.skip_lines.is_none() && self.lines_above_header > 0 {
            let lines = count(self.lines_above_header, "line");
            source.note(&format!("skipped {lines} above the header (--skip-lines)"));
        }
        if options.trim.is_none() && self.dialect.trim {
            source.note("dropped the spaces around fields, as the header has them too (--trim)");
        }
    }
}

/// The first rows that are not empty, as one separator splits them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    /// The rows that have an empty row right above them.
    after_gaps: Vec<usize>,
    header: usize,
}

impl Sample {
    fn read(
        source: &Arc<Source>,
        options: &InputOptions,
        separator: u8,
        skip: u64,
    ) -> Result<Self> {
        let dialect = Dialect { separator, has_quotes: !options.no_quotes, trim: false };
        let mut lines = Lines::open(source, options.encoding)?;
        lines.skip(skip)?;
        let mut records = Records::new(lines, dialect).on_trial();
        let mut sample = Self { dialect, rows: Vec::new(), after_gaps: Vec::new(), header: 0 };
        let mut row = Row::default();
        // A fault only ends the sample; reading the file reports it.
        while sample.rows.len() < SAMPLE_ROWS && records.read(&mut row).unwrap_or(false) {
            if !row.is_empty() {
                sample.rows.push(std::mem::take(&mut row));
            } else if sample.after_gaps.last() != Some(&sample.rows.len()) {
                sample.after_gaps.push(sample.rows.len());
            }
        }
        if options.skip_lines.is_none() {
            sample.header = sample.header_below_title().unwrap_or(0);
        }
        Ok(sample)
    }

    /// The first row that fills the table's width, if it has names and those above have little.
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
        (is_title && !has_value(&self.rows[index])).then_some(index)
    }

    fn splits_header(&self) -> bool {
        self.fit().1 > 1
    }

    /// How many rows have as many fields as the header, and how many that is.
    fn fit(&self) -> (usize, usize) {
        let width = self.rows.get(self.header).map_or(0, |header| header.spans.len());
        (self.rows.iter().filter(|row| row.spans.len() == width).count(), width)
    }
}
