//! The header and rows of a CSV file.

use std::collections::HashSet;
use std::sync::Arc;

use growler::{Error, Result};

use super::footer::Footer;
use super::layout::Layout;
use super::records::Records;
use super::row::{Form, Row, Rows};
use super::unnamed_column;
use crate::input::lines::{Lines, on_line};
use crate::input::options::InputOptions;
use crate::input::source::Source;
use crate::units::count;

pub(super) struct CsvRows {
    source: Arc<Source>,
    options: Arc<InputOptions>,
    records: Records,
    /// The header, or the first row of a file without one.
    first: Row,
    names: Vec<String>,
    /// The fewest fields that a row may have, which is enough to reach the last named column.
    fewest_fields: usize,
    /// Whether to return rows whose fields are all empty. `None` and `Some(false)` both skip those
    /// rows, but `None` never prints a note about them.
    keep_empty_rows: Option<bool>,
    empty_rows: u64,
    footer: Footer,
}

impl CsvRows {
    pub(super) fn open(
        source: &Arc<Source>,
        options: &Arc<InputOptions>,
        layout: Layout,
        keep_empty_rows: Option<bool>,
    ) -> Result<Self> {
        let records_after = |skipped: u64| {
            let mut lines = Lines::new(source.bytes()?, options.encoding);
            lines.skip(skipped).map(|()| Records::new(lines, layout.dialect))
        };
        let mut records = records_after(layout.lines_above_header)?;
        let mut first = Row::default();
        if !records.read(&mut first)? || first.is_empty() {
            return Err(Error::invalid("it is empty, with not even a header"));
        }
        let names = if options.no_header {
            records = records_after(layout.lines_skipped)?;
            (0..first.spans.len()).map(unnamed_column).collect()
        } else {
            names_in(&first)?
        };
        let last_named = names.iter().rposition(|name| !name.trim().is_empty());
        Ok(Self {
            source: source.clone(),
            options: options.clone(),
            records,
            first,
            fewest_fields: last_named.map_or(0, |index| index + 1),
            names,
            keep_empty_rows,
            empty_rows: 0,
            footer: Footer::new(options.skip_footer),
        })
    }

    fn read_above_footer(&mut self, row: &mut Row) -> Result<bool> {
        while self.footer.needs_row() {
            if !self.records.read(row)? {
                self.footer
                    .complete(self.source.name().to_string(), &self.options.skipped_footers)?;
            } else if !row.is_empty() || self.keeps(row) {
                self.footer.hold(std::mem::take(row));
            }
        }
        Ok(self.footer.release().map(|released| *row = released).is_some())
    }

    /// Whether `row` repeats the header, as happens in files that were joined with `cat`.
    fn repeats_header(&self, row: &Row) -> bool {
        !(self.options.header || self.options.no_header)
            && self.names.len() > 1
            && row.text.trim_start_matches('\u{feff}') == self.first.text
    }

    fn keeps(&mut self, empty: &Row) -> bool {
        // An empty row can be data only if it has a field for every column. So in a file of several
        // columns, a blank line is always skipped.
        let could_be_row = empty.spans.len() == self.names.len();
        self.empty_rows += u64::from(could_be_row);
        could_be_row && self.keep_empty_rows == Some(true)
    }

    fn announce_end(&self) {
        if let (Some(kept), None, 1..) =
            (self.keep_empty_rows, self.options.keep_empty_rows, self.empty_rows)
        {
            let (done, rows) = (if kept { "kept" } else { "skipped" }, self.empty_rows);
            self.source.note(&format!("{done} {} (--keep-empty-rows)", count(rows, "empty row")));
        }
    }
}

impl Rows for CsvRows {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        if !self.read_above_footer(row)? {
            self.announce_end();
            return Ok(false);
        }
        let (fields, columns) = (row.spans.len(), self.names.len());
        if fields < self.fewest_fields || (columns..fields).any(|it| !row.cell(it).is_blank()) {
            let hint = match self.footer.short_rows_left(self.fewest_fields) {
                _ if fields > columns => {
                    "; put quotes around a value that holds the separator, or give `--separator`"
                        .to_owned()
                }
                Some(below) if self.options.skip_footer.is_none() => format!(
                    "; the file may be cut short, but if it ends in notes, `--skip-footer {}` leaves them out",
                    below + 1
                ),
                _ => String::new(),
            };
            let fields = count(fields as u64, "field");
            let first = if self.options.no_header { "the first row" } else { "the header" };
            let cause = format!("it has {fields}, but {first} has {columns}{hint}");
            return Err(on_line(row.line, cause));
        }
        if self.repeats_header(row) {
            let cause = "it repeats the header; give joined files one by one, \
                         `--header` to store it as a row, or `--no-header` if both are rows";
            return Err(on_line(row.line, cause));
        }
        row.spans.truncate(columns);
        for (form, span) in &mut row.spans {
            let is_null = |word: &String| *word == row.text[span.clone()].trim();
            if *form == Form::Bare && self.options.null.iter().any(is_null) {
                *form = Form::Null;
            }
        }
        Ok(true)
    }

    fn names(&self) -> &[String] {
        &self.names
    }
}

fn names_in(header: &Row) -> Result<Vec<String>> {
    let mut seen = HashSet::new();
    let mut named = header.cells().map(|cell| cell.text.trim()).filter(|name| !name.is_empty());
    if let Some(name) = named.find(|name| !seen.insert(*name)) {
        let cause = "the header has it twice; \
                     `--skip-lines` says where the header is, and `--no-header` that there is none";
        return Err(on_line(header.line, cause).in_column(name));
    }
    Ok(header.cells().map(|cell| cell.text.to_owned()).collect())
}
