//! The rows of a CSV file below its header, checked against that header.

use std::collections::VecDeque;
use std::sync::Arc;

use growler::{Error, Result};
use growler_format::words::count;

use super::footer::Tail;
use super::layout::Layout;
use super::lines::{Block, Lines, MAX_ROW_BYTES, on_line};
use super::records::{Dialect, Records};
use super::row::{Fault, Form, Row};
use crate::options::ReadOptions;
use crate::source::Source;

/// Cuts a CSV file into blocks, so that the last block has every row that could be in the footer.
pub(super) struct CsvBlocks {
    lines: Lines,
    dialect: Dialect,
    block_bytes: usize,
    footer_rows: usize,
    /// The blocks held back because they may include footer rows, each with its number of non-empty
    /// rows. Counting stops once that number exceeds `footer_rows`.
    held: VecDeque<(Block, usize)>,
}

impl CsvBlocks {
    pub(super) fn new(lines: Lines, dialect: Dialect, source: &Source) -> Self {
        let block_bytes = source.context.block_bytes();
        let footer_rows = Tail::length(&source.context.options);
        Self { lines, dialect, block_bytes, footer_rows, held: VecDeque::new() }
    }

    pub(super) fn next(&mut self) -> Result<Option<Block>> {
        while self.held.iter().skip(1).map(|(_, rows)| rows).sum::<usize>() <= self.footer_rows {
            let Some(block) =
                self.lines.take(self.block_bytes, |it| self.dialect.last_row_end(it))?
            else {
                let last = self.held.drain(..).map(|(block, _)| block).reduce(|mut all, block| {
                    all.text.push_str(&block.text);
                    all
                });
                return Ok(last.map(|block| Block { has_footer: true, ..block }));
            };
            match (self.filled_rows(&block), self.held.back_mut()) {
                (0, Some((last, _))) if last.text.len() > 2 * MAX_ROW_BYTES => {
                    return Err(on_line(
                        block.first_line,
                        Error::invalid("over 512 MiB of rows are empty"),
                    ));
                }
                (0, Some((last, _))) => last.text.push_str(&block.text),
                (rows, _) => self.held.push_back((block, rows)),
            }
        }
        Ok(self.held.pop_front().map(|(block, _)| block))
    }

    fn filled_rows(&self, block: &Block) -> usize {
        let mut records = Records::new(&block.text, block.first_line, self.dialect);
        let mut row = Row::default();
        let mut filled = 0;
        while filled <= self.footer_rows {
            match records.read(&block.text, &mut row) {
                Ok(true) => filled += usize::from(!row.is_empty()),
                Ok(false) => break,
                Err(Fault::BadRow(_)) => filled += 1,
                // This error will fail the whole file, so the footer does not matter.
                Err(_) => return self.footer_rows.saturating_add(1),
            }
        }
        filled
    }
}

/// The rows of one block.
pub(super) struct CsvRows {
    source: Arc<Source>,
    layout: Arc<Layout>,
    records: Records,
    tail: Tail,
    /// The line at which the skipped footer starts, or `u64::MAX` if the block has no such footer.
    footer_line: u64,
    /// The fewest fields that a row may have, which is enough to reach the last named column.
    fewest_fields: usize,
    keeps_empty_rows: bool,
    pub(super) empty_rows: u64,
}

impl CsvRows {
    pub(super) fn new(
        source: &Arc<Source>,
        layout: &Arc<Layout>,
        block: &Block,
        keeps_empty_rows: bool,
    ) -> Result<Self> {
        let options = &source.context.options;
        let tail = if block.has_footer {
            Tail::of(block, layout.dialect, options)?
        } else {
            Tail::default()
        };
        let last_named = layout.names.iter().rposition(|name| !name.trim().is_empty());
        Ok(Self {
            source: source.clone(),
            layout: layout.clone(),
            records: Records::new(&block.text, block.first_line, layout.dialect),
            footer_line: tail.footer_line(source)?.unwrap_or(u64::MAX),
            tail,
            fewest_fields: last_named.map_or(0, |index| index + 1),
            keeps_empty_rows,
            empty_rows: 0,
        })
    }

    pub(super) fn read(&mut self, text: &str, row: &mut Row) -> Result<bool, Fault> {
        let columns = self.layout.names.len();
        loop {
            if self.records.next_line() >= self.footer_line || !self.records.read(text, row)? {
                return Ok(false);
            } else if !row.is_empty() {
                break;
            }
            // An empty row can be data only if it has a field for every column. So in a file of
            // several columns, a blank line is always skipped.
            self.empty_rows += u64::from(row.spans.len() == columns);
            if row.spans.len() == columns && self.keeps_empty_rows {
                break;
            }
        }
        let options = &self.source.context.options;
        let fields = row.spans.len();
        if fields < self.fewest_fields || (columns..fields).any(|it| !row.cell(it).is_blank()) {
            return Err(self.wrong_width(row, options).into());
        }
        if self.repeats_header(row, options) {
            let [header, no_header] = ["header", "no_header"].map(|it| options.wording.of(it));
            return Err(Fault::BadRow(Error::invalid(format!(
                "it repeats the header; give joined files one by one, {header} to store it as a row, \
                 or {no_header} if both are rows"
            ))));
        }
        row.spans.truncate(columns);
        for (form, span) in row.spans.iter_mut().filter(|_| !options.null.is_empty()) {
            let is_null = |word: &String| *word == row.text[span.clone()].trim();
            if *form == Form::Bare && options.null.iter().any(is_null) {
                *form = Form::Null;
            }
        }
        Ok(true)
    }

    /// Whether `row` repeats the header, as happens in files that were joined with `cat`.
    fn repeats_header(&self, row: &Row, options: &ReadOptions) -> bool {
        let names = &self.layout.names;
        let is_name = |(index, name): (usize, &String)| {
            row.cell(index).text.trim_start_matches('\u{feff}') == name
        };
        !(options.header || options.no_header)
            && names.len() > 1
            && names.iter().enumerate().all(is_name)
    }

    fn wrong_width(&self, row: &Row, options: &ReadOptions) -> Error {
        let (fields, columns) = (row.spans.len(), self.layout.names.len());
        let hint = match self.tail.short_rows_from(row.line, self.fewest_fields) {
            _ if fields > columns => format!(
                "; put quotes around a value that holds the separator, or give {}",
                options.wording.of("separator")
            ),
            Some(rows) if options.skip_footer.is_none() => format!(
                "; the file may be cut short, but if it ends in notes, {} leaves them out",
                options.wording.set("skip_footer", rows)
            ),
            _ => String::new(),
        };
        let first = if options.no_header { "the first row" } else { "the header" };
        let fields = count(fields as u64, "field");
        Error::invalid(format!("it has {fields}, but {first} has {columns}{hint}"))
    }
}
