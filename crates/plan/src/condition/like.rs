//! SQL `LIKE` patterns.

use std::fmt;

use growler_format::{Error, Result};
use serde::{Deserialize, Serialize};

/// A `LIKE` pattern: `%` stands for any text and `_` for any one character.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Part {
    Text(String),
    OneCharacter,
    AnyText,
}

impl Pattern {
    /// Parses a pattern in which the character after `escape` stands for itself.
    pub(crate) fn parse(text: &str, escape: Option<char>) -> Result<Self> {
        let mut parts = Vec::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            let literal = match character {
                _ if Some(character) == escape => characters.next().ok_or_else(|| {
                    Error::invalid(format!("the pattern `{text}` ends with its escape character"))
                })?,
                '%' if parts.last() == Some(&Part::AnyText) => continue,
                '%' | '_' => {
                    parts.push(if character == '%' { Part::AnyText } else { Part::OneCharacter });
                    continue;
                }
                _ => character,
            };
            match parts.last_mut() {
                Some(Part::Text(run)) => run.push(literal),
                _ => parts.push(Part::Text(literal.into())),
            }
        }
        Ok(Self(parts))
    }

    pub(crate) fn starting_with(prefix: &str) -> Self {
        let text = (!prefix.is_empty()).then(|| Part::Text(prefix.to_owned()));
        Self(text.into_iter().chain([Part::AnyText]).collect())
    }

    /// The text that every match starts with.
    pub fn prefix(&self) -> &str {
        match self.0.first() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }

    /// Whether every text that starts with [`Pattern::prefix`] matches.
    pub fn is_prefix_only(&self) -> bool {
        matches!(self.0.as_slice(), [Part::AnyText] | [Part::Text(_), Part::AnyText])
    }

    pub(crate) fn has_wildcards(&self) -> bool {
        !matches!(self.0.as_slice(), [] | [Part::Text(_)])
    }

    /// Whether the UTF-8 `text` matches.
    pub fn matches(&self, mut text: &[u8]) -> bool {
        fn after_one_character(text: &[u8]) -> Option<&[u8]> {
            let rest = text.get(1..)?;
            Some(&rest[rest.iter().take_while(|byte| **byte & 0xc0 == 0x80).count()..])
        }
        let mut parts = self.0.as_slice();
        // `retry` holds the pattern after the latest `%` and the text that it was last tried on. On
        // a mismatch, that `%` takes one more character and matching resumes from there. An earlier
        // `%` never needs a retry, because the latest one can absorb any extra text.
        let mut retry: Option<(&[Part], &[u8])> = None;
        loop {
            let advanced = match parts {
                [] if text.is_empty() => return true,
                [] => None,
                [Part::AnyText] => return true,
                [Part::AnyText, rest @ ..] => Some(*retry.insert((rest, text))),
                [Part::OneCharacter, rest @ ..] => {
                    after_one_character(text).map(|text| (rest, text))
                }
                [Part::Text(run), rest @ ..] => {
                    text.strip_prefix(run.as_bytes()).map(|text| (rest, text))
                }
            };
            let resumed = || {
                let (parts, text) = retry?;
                Some(*retry.insert((parts, after_one_character(text)?)))
            };
            let Some(next) = advanced.or_else(resumed) else { return false };
            (parts, text) = next;
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(run) => {
                f.write_str(&run.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
            }
            Part::OneCharacter => f.write_str("_"),
            Part::AnyText => f.write_str("%"),
        })
    }
}
