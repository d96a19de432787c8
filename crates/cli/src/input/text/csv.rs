//! The header and rows of a CSV file.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use growler::{Error, Result};

use super::layout::Layout;
use super::lines::{Lines, on_line};
use super::records::Records;
use super::row::{Form, Row, Rows};
use super::spelling;
use crate::input::options::InputOptions;
use crate::input::source::Source;
use crate::units::count;

pub(super) struct CsvRows {
    source: Arc<Source>,
    options: Arc<InputOptions>,
    records: Records,
    names: Vec<String>,
    /// The fields up to the last that has a name.
    fewest_fields: usize,
    /// `None` for a pass that neither returns empty rows nor speaks of them.
    keep_empty_rows: Option<bool>,
    empty_rows: u64,
    /// The latest rows, which may turn out to be the footer.
    held: VecDeque<Row>,
    /// The line of the latest row, if it is labelled as a total.
    total_line: Option<u64>,
}

impl CsvRows {
    pub(super) fn open(
        source: &Arc<Source>,
        options: &Arc<InputOptions>,
        layout: Layout,
        keep_empty_rows: Option<bool>,
    ) -> Result<Self> {
        let mut lines = Lines::open(source, options.encoding)?;
        lines.skip(layout.lines_above_header)?;
        let (mut records, mut header) = (Records::new(lines, layout.dialect), Row::default());
        if !records.read(&mut header)? || header.is_empty() {
            return Err(Error::invalid("it is empty, with not even a header"));
        }
        let names: Vec<String> = header.cells().map(|cell| cell.text.to_owned()).collect();
        let mut seen = HashSet::new();
        let mut named = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        if let Some(name) = named.find(|name| !seen.insert(*name)) {
            let cause = "the header has it twice; `--skip-lines` says where the header is";
            return Err(on_line(header.line, cause).in_column(name));
        }
        if names.first().is_some_and(|name| spelling::is_value(name)) {
            source
                .note(&format!("line {} is taken as the header, but looks like data", header.line));
        }
        Ok(Self {
            source: source.clone(),
            options: options.clone(),
            records,
            fewest_fields: names
                .iter()
                .rposition(|it| !it.trim().is_empty())
                .map_or(0, |it| it + 1),
            names,
            keep_empty_rows,
            empty_rows: 0,
            held: VecDeque::new(),
            total_line: None,
        })
    }

    fn read_above_footer(&mut self, row: &mut Row) -> Result<bool> {
        while self.records.read(row)? {
            if row.is_empty() && !self.keeps(row) {
                continue;
            }
            self.held.push_back(std::mem::take(row));
            if self.held.len() > self.options.skip_footer {
                *row = self.held.pop_front().unwrap_or_default();
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn keeps(&mut self, empty: &Row) -> bool {
        // A blank line cannot be a row of several columns.
        let could_be_row = empty.spans.len() == self.names.len();
        self.empty_rows += u64::from(could_be_row);
        could_be_row && self.keep_empty_rows == Some(true)
    }

    fn announce_end(&self) {
        if let Some(line) = self.total_line {
            let fix = "`--skip-footer 1` leaves it out";
            self.source
                .note(&format!("line {line} looks like a total, but is read as a row; {fix}"));
        }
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
            let hint = match fields > columns {
                true => "put quotes around a value that holds the separator, or give `--separator`",
                false => "`--skip-footer` leaves out lines below the data",
            };
            let fields = count(fields as u64, "field");
            let cause = format!("it has {fields}, but the header has {columns}; {hint}");
            return Err(on_line(row.line, cause));
        }
        row.spans.truncate(columns);
        for (form, span) in &mut row.spans {
            let is_null = |word: &String| *word == row.text[span.clone()].trim();
            if *form == Form::Bare && self.options.null.iter().any(is_null) {
                *form = Form::Null;
            }
        }
        self.total_line = row.is_labelled_as_total().then_some(row.line);
        Ok(true)
    }

    fn names(&self) -> &[String] {
        &self.names
    }
}
