//! `Misfit`: the error from deserialising an Arrow row into a Rust type. It may carry a clue about
//! the Rust type's fields, which helps the next attempt to read the row.

use std::fmt::{self, Display};

use growler_format::Error;
use serde::de::{self, Expected, Unexpected};

/// Bytes that replace a value to find out which Rust type receives it. They are not UTF-8, so
/// nearly every type rejects them with an error that says what it expected.
pub(super) const PROBE: &[u8] = b"\xff probe";
/// The value of a made-up field, which is added to find out whether the Rust type is a struct or a
/// map. A struct ignores the field, but a map tries to read it.
pub(super) const DECOY: &[u8] = b"\xff decoy";

#[derive(Debug)]
pub(super) struct Misfit {
    error: Error,
    pub(super) clue: Option<Box<Clue>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Clue {
    /// A field was missing or had an unknown name. These are names that the Rust type expects.
    Fields(Vec<&'static str>),
    /// A `serde_json::Value` refused the [`PROBE`].
    ProbeReachedJson,
    /// A string refused the [`PROBE`].
    ProbeReachedString,
    /// A type that accepts any field name, such as a map, tried to read the [`DECOY`] and failed.
    DecoyWasTaken,
}

impl Misfit {
    fn with_clue(message: impl Display, clue: Option<Clue>) -> Self {
        Self { error: Error::invalid(message), clue: clue.map(Box::new) }
    }

    pub(super) fn is_located(&self) -> bool {
        self.error.column().is_some()
    }

    /// Adds the column and value at fault, unless the error already names a column.
    #[cold]
    pub(super) fn locate(self, column: &str, value: impl FnOnce() -> String) -> Self {
        if self.is_located() || column.is_empty() {
            return self;
        }
        Self { error: self.error.in_column(column).with_value(value()), ..self }
    }

    pub(super) fn into_error(self) -> Error {
        match self.clue.as_deref() {
            Some(Clue::Fields(names)) if names.len() == 1 && !self.is_located() => {
                self.error.in_column(names[0])
            }
            _ => self.error,
        }
    }
}

impl de::Error for Misfit {
    fn custom<M: Display>(message: M) -> Self {
        Self::with_clue(message, None)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let clue = match found {
            Unexpected::Bytes(DECOY) => Some(Clue::DecoyWasTaken),
            Unexpected::Bytes(PROBE) if expected.contains("JSON value") => {
                Some(Clue::ProbeReachedJson)
            }
            _ => None,
        };
        let found = if found == Unexpected::Unit { Unexpected::Other("null") } else { found };
        Self::with_clue(format!("{found} cannot be read as {expected}"), clue)
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let clue = (found == Unexpected::Bytes(PROBE)).then_some(Clue::ProbeReachedString);
        Self::with_clue(format!("{found} cannot be read as {expected}"), clue)
    }

    fn missing_field(name: &'static str) -> Self {
        let message = format!("the type needs a field `{name}`, which the rows lack");
        Self::with_clue(message, Some(Clue::Fields(vec![name])))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        let error = Error::invalid("the type has no such field").in_column(name);
        Self { error, clue: Some(Box::new(Clue::Fields(known.to_vec()))) }
    }
}

impl Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Misfit {}
