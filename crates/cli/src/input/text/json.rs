//! Splitting JSON arrays and objects into their parts, and reading JSON Lines files.
//!
//! Parts are kept as text, because `serde_json::Value` would round numbers with many digits.

use std::borrow::Cow;
use std::collections::HashMap;

use growler::{Error, Result};
use serde::de::IgnoredAny;

use super::row::{Cell, Form, Row, Rows};
use crate::input::lines::{Lines, on_line};

const MAX_COLUMNS: usize = 10_000;

/// An item of an array, or a key or value of an object.
pub(super) struct Part<'a> {
    form: Form,
    pub(super) text: Cow<'a, str>,
}

impl Part<'_> {
    pub(super) fn cell(&self) -> Cell<'_> {
        Cell { form: self.form, text: &self.text }
    }
}

pub(super) fn check(text: &str) -> Result<()> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(malformed)
}

/// Splits valid JSON into an array's items, or into an object's alternating keys and values.
pub(super) fn parts(container: &str) -> Result<Vec<Part<'_>>> {
    let (mut rest, mut parts) = (container.get(1..).unwrap_or(""), Vec::new());
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        if rest.is_empty() || rest.starts_with([']', '}']) {
            return Ok(parts);
        }
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next().transpose().map_err(malformed)?;
        let (value, after) = rest.split_at(values.byte_offset());
        let (form, text) = match value.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            Some(text) if !text.contains('\\') => (Form::JsonString, text.into()),
            Some(_) => {
                (Form::JsonString, Cow::Owned(serde_json::from_str(value).map_err(malformed)?))
            }
            None if value == "null" => (Form::Null, "".into()),
            None => (Form::Json, value.into()),
        };
        parts.push(Part { form, text });
        rest = after;
    }
}

/// Puts quotes around bare `NaN` and `Infinity`, which Python writes but JSON does not allow.
fn quote_non_finite(mut rest: &str) -> String {
    let (mut quoted, mut in_string, mut is_escaped) = (String::new(), false, false);
    while let Some(next) = rest.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"].into_iter().find(|it| rest.starts_with(it));
        if let Some(word) = word.filter(|_| !in_string) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        quoted.push(next);
        rest = &rest[next.len_utf8()..];
    }
    quoted
}

fn malformed(error: serde_json::Error) -> Error {
    let cause = error.to_string().replace("at line 1 column", "at character");
    Error::invalid(format!("it is not valid JSON: {cause}"))
}

pub(super) struct JsonRows {
    lines: Lines,
    line: String,
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl JsonRows {
    pub(super) fn new(lines: Lines) -> Self {
        Self { lines, line: String::new(), names: Vec::new(), positions: HashMap::new() }
    }

    fn split(&mut self, row: &mut Row) -> Result<()> {
        let object = self.line.trim();
        if !object.starts_with('{') || object == "{" {
            return Err(Error::invalid(
                "JSON Lines has one whole object on each line; `jq \
                    -c '.[]'` makes that of an array",
            ));
        }
        let mut object = Cow::Borrowed(object);
        if check(&object).is_err() {
            object = quote_non_finite(&object).into();
            check(&object)?;
        }
        let mut is_given = Vec::new();
        for [key, value] in parts(&object)?.as_chunks().0 {
            let position = match self.positions.get(&*key.text) {
                Some(position) => *position,
                None if self.names.len() == MAX_COLUMNS => {
                    return Err(Error::invalid("the objects have over 10,000 different keys"));
                }
                None => {
                    self.positions.insert(key.text.to_string(), self.names.len());
                    self.names.push(key.text.to_string());
                    self.names.len() - 1
                }
            };
            is_given.resize(self.names.len(), false);
            if std::mem::replace(&mut is_given[position], true) {
                return Err(Error::invalid(format!("the key `{}` is there twice", key.text)));
            }
            row.spans.resize(self.names.len(), (Form::Absent, 0..0));
            row.spans[position] = (value.form, row.text.len()..row.text.len() + value.text.len());
            row.text.push_str(&value.text);
        }
        Ok(())
    }
}

impl Rows for JsonRows {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        while self.lines.read(&mut self.line)? {
            if !self.line.trim().is_empty() {
                row.start(self.lines.number());
                self.split(row).map_err(|error| on_line(row.line, error))?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn names(&self) -> &[String] {
        &self.names
    }
}
