//! Splitting CSV into rows of cells, with `csv-core`.
//!
//! That crate accepts any quoting, and reports neither blank lines nor which fields had quotes.
//! This module needs to know more: `""` is not null, and a stray quote must be an error before it
//! swallows rows. So it also looks at the bytes that each field came from.

use csv_core::{ReadFieldResult, ReadRecordResult, Reader, ReaderBuilder};
use growler::Error;
use memchr::{memchr, memchr_iter};

use super::lines::{count_lines, last_line_end, stray_nul};
use super::row::{Fault, Form, Row};
use crate::options::Wording;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) has_quotes: bool,
    /// Whether to drop the spaces around a field.
    pub(super) trim: bool,
    pub(super) wording: Wording,
}

impl Dialect {
    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && byte != self.separator
    }

    /// Returns the length of the whole rows at the start of `text`: the offset after its last line
    /// break that is not within quotes. Only the quotes are visited, which is far faster than
    /// splitting the rows.
    pub(super) fn last_row_end(self, text: &str) -> usize {
        let bytes = text.as_bytes();
        let opens_field = |quote: &usize| {
            let mut before = bytes[..*quote].iter().rev();
            let before = before.find(|byte| !(self.trim && self.is_padding(**byte)));
            before.is_none_or(|byte| [self.separator, b'\n', b'\r'].contains(byte))
        };
        let mut quotes = memchr_iter(b'"', if self.has_quotes { bytes } else { &[] }).peekable();
        let (mut end, mut unquoted_from) = (0, 0);
        loop {
            let opening = quotes.find(opens_field).unwrap_or(text.len());
            end = match last_line_end(&text[unquoted_from..opening]) {
                0 => end,
                length => unquoted_from + length,
            };
            unquoted_from = loop {
                let Some(quote) = quotes.next() else { return end };
                if quotes.next_if_eq(&(quote + 1)).is_none() {
                    break quote + 1;
                }
            };
        }
    }
}

/// A cursor over a text that consists of whole rows. Every call must be given that same text.
pub(super) struct Records {
    reader: Reader,
    dialect: Dialect,
    offset: usize,
    line: u64,
    /// True if the text has no quoted fields and trimming is off.
    is_plain: bool,
    has_nul: bool,
    output: Vec<u8>,
    ends: Vec<usize>,
}

impl Records {
    pub(super) fn new(text: &str, first_line: u64, dialect: Dialect) -> Self {
        let Dialect { separator, has_quotes, trim, .. } = dialect;
        let mut reader = ReaderBuilder::new().delimiter(separator).quoting(has_quotes).build();
        // `csv-core` drops a byte-order mark at the start of its first input, but at the start of
        // `text` such a mark is data. So feed it a blank line first.
        reader.read_field(b"\n", &mut [0]);
        Self {
            reader,
            dialect,
            offset: 0,
            line: first_line,
            is_plain: !(trim || (has_quotes && text.contains('"'))),
            has_nul: memchr(0, text.as_bytes()).is_some(),
            output: vec![0; 1024],
            ends: vec![0; 64],
        }
    }

    /// The number of the line on which the next row starts.
    pub(super) fn next_line(&self) -> u64 {
        self.line
    }

    /// Reads the next row into `row`. Returns false at the end of the text.
    pub(super) fn read(&mut self, text: &str, row: &mut Row) -> Result<bool, Fault> {
        let input = &text.as_bytes()[self.offset..];
        if input.is_empty() {
            return Ok(false);
        }
        row.start(self.line);
        let padding = self.padding(input);
        let Split { mut read, written, stray_quote } = match input.get(padding) {
            Some(b'\n' | b'\r') => {
                row.spans.push((Form::Null, 0..0));
                Split { read: padding + 1, ..Split::default() }
            }
            _ if self.is_plain => self.split_plain(input, row),
            _ => self.split(input, row)?,
        };
        row.source = self.offset..self.offset + read - 1;
        read += usize::from(input[read - 1..].starts_with(b"\r\n"));
        let lines = if self.is_plain { 1 } else { count_lines(&text[self.offset..][..read]) };
        self.offset += read;
        self.line += lines;
        row.text.push_str(std::str::from_utf8(&self.output[..written]).map_err(Error::invalid)?);
        if self.dialect.trim {
            row.trim_bare_cells();
        }
        if self.has_nul && is_binary(row) {
            return Err(Fault::BadFile(stray_nul(self.dialect.wording)));
        }
        let Some(field) = stray_quote else { return Ok(true) };
        let cause = "text follows a closing quotation mark";
        Err(match lines {
            1 => Fault::BadRow(self.bad_quotes(field, cause)),
            _ => {
                let cause =
                    format!("{cause}, and the quotes span {lines} lines, which may be rows");
                Fault::BadFile(self.bad_quotes(field, &cause))
            }
        })
    }

    fn padding(&self, input: &[u8]) -> usize {
        input.iter().take_while(|byte| self.dialect.trim && self.dialect.is_padding(**byte)).count()
    }

    /// Splits a row that has no quotes. Reading the row in one call is twice as fast as reading it
    /// field by field.
    fn split_plain(&mut self, input: &[u8], row: &mut Row) -> Split {
        let mut split = Split::default();
        let mut fields = 0;
        loop {
            let (output, ends) = (&mut self.output[split.written..], &mut self.ends[fields..]);
            let (outcome, read, written, ended) =
                self.reader.read_record(&input[split.read..], output, ends);
            split.read += read;
            split.written += written;
            fields += ended;
            match outcome {
                ReadRecordResult::OutputFull => self.output.resize(2 * self.output.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                _ => break,
            }
        }
        let mut start = 0;
        row.spans.extend(self.ends[..fields].iter().map(|&end| {
            let form = if start == end { Form::Null } else { Form::Bare };
            (form, std::mem::replace(&mut start, end)..end)
        }));
        split
    }

    fn split(&mut self, input: &[u8], row: &mut Row) -> Result<Split, Fault> {
        let mut split = Split::default();
        loop {
            split.read += self.padding(&input[split.read..]);
            let (source_start, start) = (split.read, split.written);
            let is_last = loop {
                let (outcome, read, written) =
                    self.reader.read_field(&input[split.read..], &mut self.output[split.written..]);
                split.read += read;
                split.written += written;
                match outcome {
                    ReadFieldResult::Field { record_end } => break record_end,
                    ReadFieldResult::OutputFull => self.output.resize(2 * self.output.len(), 0),
                    _ => {
                        let cause = "a quotation mark is never closed";
                        return Err(Fault::BadFile(self.bad_quotes(row.spans.len(), cause)));
                    }
                }
            };
            let source = &input[source_start..split.read - 1];
            let mut form = if start == split.written { Form::Null } else { Form::Bare };
            if self.dialect.has_quotes && source.starts_with(b"\"") {
                form = Form::Quoted;
                let spaces =
                    source.iter().rev().take_while(|it| self.dialect.is_padding(**it)).count();
                split.written -= spaces;
                let value = &self.output[start..split.written];
                let quotes = value.iter().filter(|byte| **byte == b'"').count();
                // A correctly quoted field is its value with each quote doubled, between two more
                // quotes.
                let source = &source[..source.len() - spaces];
                if !source.ends_with(b"\"") || source.len() != value.len() + quotes + 2 {
                    split.stray_quote.get_or_insert(row.spans.len());
                }
            }
            row.spans.push((form, start..split.written));
            if is_last {
                return Ok(split);
            }
        }
    }

    fn bad_quotes(&self, index: usize, cause: &str) -> Error {
        Error::invalid(format!(
            "in field {}, {cause}; within quotes write it twice, or use {} if the file quotes nothing",
            index + 1,
            self.dialect.wording.of("no_quotes")
        ))
    }
}

/// The result of splitting one row: how many bytes of input were read and of output written.
#[derive(Default)]
struct Split {
    read: usize,
    written: usize,
    /// The index of the first field that has text after its closing quote.
    stray_quote: Option<usize>,
}

/// Whether a row's NUL characters suggest a binary file. They do if a NUL starts the row, or if an
/// unquoted field has other control characters too. Any other NUL is accepted, since some exports
/// pad text with NULs.
fn is_binary(row: &Row) -> bool {
    let is_code = |byte: u8| byte.is_ascii_control() && !matches!(byte, 0 | b'\t');
    row.cells().enumerate().filter(|(_, cell)| cell.form == Form::Bare).any(|(index, cell)| {
        (index == 0 && cell.text.starts_with('\0'))
            || (cell.text.contains('\0') && cell.text.bytes().any(is_code))
    })
}
