//! Splitting the lines of a JSON Lines file into cells.

use std::ops::Range;

use foldhash::HashMap;
use growler::{Error, Result};
use jiter::Jiter;

use super::json::{Text, malformed, value};
use super::lines::line_ends;
use super::row::{Fault, Form, Row};

const MAX_COLUMNS: usize = 10_000;

/// The rows of one block.
pub(super) struct JsonRows {
    offset: usize,
    line: u64,
    /// The keys seen so far, in the order of each row's cells.
    pub(super) names: Vec<String>,
    positions: HashMap<String, usize>,
    frame: Frame,
}

/// A template made from a valid line: the text around its values, as ranges of the block.
///
/// Nearly every line differs from the one before it only in its values. Comparing the bytes between
/// the values takes a third of the time that parsing the keys again would.
#[derive(Default)]
struct Frame {
    /// The text before each value, such as `, "id": `, and the position of that value's cell.
    leads: Vec<(Range<usize>, usize)>,
    /// The text after the last value. An empty range means that there is no template to match.
    end: Range<usize>,
}

impl JsonRows {
    /// Starts to read a block. `names` are keys known in advance, whose cells come first in each
    /// row.
    pub(super) fn new(first_line: u64, names: Vec<String>) -> Self {
        let positions = names.iter().cloned().zip(0..).collect();
        Self { offset: 0, line: first_line, names, positions, frame: Frame::default() }
    }

    pub(super) fn read(&mut self, block: &str, row: &mut Row) -> Result<bool, Fault> {
        while let Some(length) = line_ends(&block[self.offset..]).next() {
            let start = self.offset;
            let line = block[start..start + length].trim_end_matches(['\r', '\n']);
            row.start(self.line);
            row.source = start..start + line.len();
            self.offset += length;
            self.line += 1;
            let unindented = line.trim_start();
            if unindented.is_empty() {
                continue;
            }
            let object = unindented.trim_end();
            row.text.push_str(object);
            row.spans.resize(self.names.len(), (Form::Absent, 0..0));
            if self.frame.split(block, object, row).is_some() {
                return Ok(true);
            }
            let known = self.names.len();
            let outcome = self.parse(object, row.source.end - unindented.len(), row);
            // Forget the keys that only a bad row has.
            return outcome.map(|()| true).inspect_err(|_| {
                self.names.drain(known..).for_each(|name| _ = self.positions.remove(&name));
            });
        }
        Ok(false)
    }

    /// Parses a line in full, and keeps it in `frame` as the template for the next line. `object`
    /// is the line's text, which starts at `offset` in the block.
    fn parse(&mut self, object: &str, offset: usize, row: &mut Row) -> Result<(), Fault> {
        if !object.starts_with('{') || object == "{" {
            let cause = "JSON Lines has one whole object on each line; `jq -c '.[]'` makes that of an array";
            let is_document = object.starts_with("[{") || ["[", "{"].contains(&object);
            let fault = if is_document { Fault::BadFile } else { Fault::BadRow };
            return Err(fault(Error::invalid(cause)));
        }
        self.frame.leads.clear();
        self.frame.end = 0..0;
        row.spans.fill((Form::Absent, 0..0));
        let mut json = Jiter::new(object.as_bytes()).with_allow_inf_nan();
        let mut next = json.next_object().map_err(malformed)?;
        let mut value_end = 0;
        while let Some(key) = next {
            let position = self.position_of(key)?;
            row.spans.resize(self.names.len(), (Form::Absent, 0..0));
            if row.spans[position].0 != Form::Absent {
                return Err(Error::invalid(format!("the key `{key}` is there twice")).into());
            }
            let first = json.peek().map_err(malformed)?;
            self.frame.leads.push((offset + value_end..offset + json.current_index(), position));
            let (form, text) = value(&mut json, first, object).map_err(malformed)?;
            set_cell(row, position, form, text, 0);
            value_end = json.current_index();
            next = json.next_key().map_err(malformed)?;
        }
        json.finish().map_err(malformed)?;
        self.frame.end = offset + value_end..offset + object.len();
        Ok(())
    }

    fn position_of(&mut self, key: &str) -> Result<usize, Fault> {
        if let Some(position) = self.positions.get(key) {
            return Ok(*position);
        }
        check_key_count(self.names.len() + 1).map_err(Fault::BadFile)?;
        self.positions.insert(key.to_owned(), self.names.len());
        self.names.push(key.to_owned());
        Ok(self.names.len() - 1)
    }
}

impl Frame {
    /// Splits `object` into the cells of `row`, if it matches this frame with a valid value in each
    /// gap. Otherwise returns `None`.
    #[inline]
    fn split(&self, block: &str, object: &str, row: &mut Row) -> Option<()> {
        let (block, bytes) = (block.as_bytes(), object.as_bytes());
        if self.end.is_empty() {
            return None;
        }
        let mut rest = bytes;
        for (lead, position) in &self.leads {
            rest = rest.strip_prefix(&block[lead.clone()])?;
            let start = bytes.len() - rest.len();
            if let Some(length) = plain_number_length(rest) {
                row.spans[*position] = (Form::Json, start..start + length);
                rest = &rest[length..];
                continue;
            }
            let mut json = Jiter::new(rest).with_allow_inf_nan();
            let first = json.peek().ok()?;
            let (form, text) = value(&mut json, first, object.get(start..)?).ok()?;
            set_cell(row, *position, form, text, start);
            rest = &rest[json.current_index()..];
        }
        (rest == &block[self.end.clone()]).then_some(())
    }
}

/// Returns the length of the JSON number at the start of `text`, unless it has an exponent.
#[inline]
fn plain_number_length(text: &[u8]) -> Option<usize> {
    // Leave a number of 40 bytes or more to the parser, so that the parser's limits on numbers
    // apply to every line.
    let text = &text[..text.len().min(40)];
    let digits_from = |start: usize| text[start..].iter().position(|byte| !byte.is_ascii_digit());
    let sign = usize::from(*text.first()? == b'-');
    let whole =
        digits_from(sign).filter(|digits| *digits == 1 || (*digits > 1 && text[sign] != b'0'))?;
    let mut length = sign + whole;
    if text[length] == b'.' {
        length += 1 + digits_from(length + 1).filter(|digits| *digits > 0)?;
    }
    (!matches!(text[length], b'e' | b'E')).then_some(length)
}

/// Sets a cell to a value that was parsed from the row's text, starting at `offset`.
#[inline]
fn set_cell(row: &mut Row, position: usize, form: Form, text: Text, offset: usize) {
    let span = match text {
        Text::InSource(range) => offset + range.start..offset + range.end,
        Text::Unescaped(text) => {
            row.text.push_str(&text);
            row.text.len() - text.len()..row.text.len()
        }
    };
    row.spans[position] = (form, span);
}

pub(super) fn check_key_count(keys: usize) -> Result<()> {
    match keys > MAX_COLUMNS {
        true => Err(Error::invalid("the objects have over 10,000 different keys")),
        false => Ok(()),
    }
}
