//! Splitting lines into CSV fields.
//!
//! This does not use a CSV library, because those do not tell `""` from an empty field, and let an
//! unclosed quote swallow the rest of the file.

use growler::Result;

use super::row::{Form, Row};
use crate::input::lines::{Lines, MAX_ROW_BYTES, on_line, stray_nul};

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) has_quotes: bool,
    /// Whether to drop the spaces around a field.
    pub(super) trim: bool,
}

pub(super) struct Records {
    lines: Lines,
    dialect: Dialect,
    line: String,
    max_bytes: usize,
}

impl Records {
    pub(super) fn new(lines: Lines, dialect: Dialect) -> Self {
        Self { lines, dialect, line: String::new(), max_bytes: MAX_ROW_BYTES }
    }

    /// Limits a quoted field to 1 MiB, so that trying a wrong separator fails quickly.
    pub(super) fn on_trial(self) -> Self {
        Self { max_bytes: 1 << 20, ..self }
    }

    pub(super) fn read(&mut self, row: &mut Row) -> Result<bool> {
        if !self.lines.read(&mut self.line)? {
            return Ok(false);
        }
        row.start(self.lines.number());
        let Dialect { separator, has_quotes, trim } = self.dialect;
        let ends_field = |byte: u8| byte == separator || matches!(byte, b'\n' | b'\r');
        let has_nul = self.line.contains('\0');
        let mut at = 0;
        loop {
            let start = row.text.len();
            let opening = if trim { self.after_spaces(at) } else { at };
            let form = if has_quotes && self.line.as_bytes().get(opening) == Some(&b'"') {
                let closed = self.read_quoted(opening + 1, row)?;
                at = self.after_spaces(closed);
                if self.line.as_bytes().get(at).is_some_and(|byte| !ends_field(*byte)) {
                    return Err(bad_quotes(row, "text follows a closing quotation mark"));
                }
                Form::Quoted
            } else {
                let rest = &self.line[at..];
                let field = &rest[..rest.bytes().position(ends_field).unwrap_or(rest.len())];
                if has_nul && is_binary(field, at) {
                    return Err(stray_nul(row.line));
                }
                at += field.len();
                row.text.push_str(if trim { field.trim() } else { field });
                if row.text.len() == start { Form::Null } else { Form::Bare }
            };
            row.spans.push((form, start..row.text.len()));
            if self.line.as_bytes().get(at) != Some(&separator) {
                return Ok(true);
            }
            at += 1;
        }
    }

    fn after_spaces(&self, at: usize) -> usize {
        let is_padding = |byte: &u8| *byte == b' ' && *byte != self.dialect.separator;
        at + self.line[at..].bytes().take_while(is_padding).count()
    }

    /// Reads a quoted field, which may span lines. Returns the offset after its closing quote.
    fn read_quoted(&mut self, mut at: usize, row: &mut Row) -> Result<usize> {
        loop {
            let rest = &self.line[at..];
            let Some(quote) = rest.find('"') else {
                row.text.push_str(rest);
                if row.text.len() > self.max_bytes || !self.lines.read(&mut self.line)? {
                    return Err(bad_quotes(row, "a quotation mark is never closed"));
                }
                at = 0;
                continue;
            };
            row.text.push_str(&rest[..quote]);
            if !rest[quote + 1..].starts_with('"') {
                return Ok(at + quote + 1);
            }
            row.text.push('"');
            at += quote + 2;
        }
    }
}

/// Whether a field's NUL characters suggest a binary file. They do if a NUL starts the line, or if
/// the field also has other control characters. Any other NUL is accepted, since some exports pad
/// text with NULs.
fn is_binary(field: &str, place_in_line: usize) -> bool {
    let is_code = |byte: u8| byte.is_ascii_control() && !matches!(byte, 0 | b'\t');
    (place_in_line == 0 && field.starts_with('\0'))
        || (field.contains('\0') && field.bytes().any(is_code))
}

fn bad_quotes(row: &Row, cause: &str) -> growler::Error {
    let field = row.spans.len() + 1;
    let hint = "within quotes write it twice, or use `--no-quotes` if the file quotes nothing";
    on_line(row.line, format!("in field {field}, {cause}; {hint}"))
}
