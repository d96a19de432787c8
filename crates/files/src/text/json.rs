//! Splitting JSON arrays and objects into their parts, with `jiter`.
//!
//! Parts are kept as text, so that no number is rounded before its column's type is known. Bare
//! `NaN` and `Infinity`, which Python writes, are read as if they were quoted.

use std::borrow::Cow;
use std::ops::Range;

use growler::{Error, Result};
use jiter::{Jiter, JiterError, Peek};

use super::row::{Cell, Form};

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

/// Where the text of a value is.
pub(super) enum Text {
    InSource(Range<usize>),
    /// A string that had escapes.
    Unescaped(String),
}

impl Text {
    /// Locates a string that the parser returned. The string is a slice of `source` unless it had
    /// escapes.
    #[inline]
    fn of_string(text: &str, source: &str) -> Self {
        match text.as_ptr().addr().wrapping_sub(source.as_ptr().addr()) {
            start if start < source.len() => Self::InSource(start..start + text.len()),
            _ => Self::Unescaped(text.to_owned()),
        }
    }

    fn into_part(self, form: Form, source: &str) -> Part<'_> {
        match self {
            Self::InSource(range) => Part { form, text: source[range].into() },
            Self::Unescaped(text) => Part { form, text: text.into() },
        }
    }
}

/// Reads the value that starts with `first`.
#[inline]
pub(super) fn value(
    json: &mut Jiter,
    first: Peek,
    source: &str,
) -> Result<(Form, Text), JiterError> {
    let start = json.current_index();
    let form = match first {
        Peek::String => return Ok((Form::JsonString, Text::of_string(json.known_str()?, source))),
        Peek::Null => json.known_null().map(|()| Form::Null)?,
        Peek::True | Peek::False | Peek::Array | Peek::Object => {
            skip(json, first).map(|()| Form::Json)?
        }
        _ => match json.known_number_bytes(first)?.last() {
            Some(b'0'..=b'9') => Form::Json,
            _ => Form::JsonString,
        },
    };
    Ok((form, Text::InSource(start..if form == Form::Null { start } else { json.current_index() })))
}

/// Validates and skips the value that starts with `first`. The parser's own method for skipping
/// fails beyond 200 levels of nesting.
fn skip(json: &mut Jiter, first: Peek) -> Result<(), JiterError> {
    let mut open = Vec::new();
    let mut next = Some(first);
    loop {
        let inside = match next {
            Some(Peek::Array) => json.known_array()?,
            Some(Peek::Object) => {
                json.known_object()?.is_some().then(|| json.peek()).transpose()?
            }
            Some(other) => json.known_skip(other).map(|()| None)?,
            None => open.pop().and(None),
        };
        open.extend(inside.and(next));
        next = match (inside, open.last()) {
            (Some(_), _) => inside,
            (None, None) => return Ok(()),
            (None, Some(&Peek::Array)) => json.array_step()?,
            (None, Some(_)) => json.next_key()?.is_some().then(|| json.peek()).transpose()?,
        };
    }
}

/// Splits an array into its items, or an object into its alternating keys and values.
pub(super) fn parts(container: &str) -> Result<Vec<Part<'_>>> {
    let mut json = Jiter::new(container.as_bytes()).with_allow_inf_nan();
    let mut parts = Vec::new();
    let mut add = |(form, text): (Form, Text)| parts.push(text.into_part(form, container));
    let mut split = || {
        if container.starts_with('[') {
            let mut next = json.next_array()?;
            while let Some(first) = next {
                add(value(&mut json, first, container)?);
                next = json.array_step()?;
            }
        } else {
            let mut next = json.next_object()?;
            while let Some(key) = next {
                add((Form::JsonString, Text::of_string(key, container)));
                let first = json.peek()?;
                add(value(&mut json, first, container)?);
                next = json.next_key()?;
            }
        }
        json.finish()
    };
    split().map_err(malformed)?;
    Ok(parts)
}

pub(super) fn malformed(error: JiterError) -> Error {
    let JiterError { error_type, index } = error;
    Error::invalid(format!("it is not valid JSON: {error_type} at character {}", index + 1))
}
