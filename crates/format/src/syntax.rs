//! The tokenizer for schemas, partition specs and sort orders that are given as text.

use std::borrow::Cow;

use crate::{Error, Result};

/// A cursor over text, which skips white space before each token.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, rest: text.trim_start() }
    }

    /// Parses all of `text` as items separated by commas. Blank text gives an empty list.
    pub(crate) fn parse_list<T>(
        text: &'a str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut scanner = Self::new(text);
        let items = if scanner.rest.is_empty() { Vec::new() } else { scanner.list(item)? };
        if scanner.is_done() { Ok(items) } else { Err(scanner.expected("a comma or the end")) }
    }

    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    pub(crate) fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// If the words of `phrase` come next, in any letter case, consumes them and returns true.
    pub(crate) fn eat_words(&mut self, phrase: &str) -> bool {
        let start = self.rest;
        let found = phrase.split(' ').all(|word| self.word().eq_ignore_ascii_case(word));
        if !found {
            self.rest = start;
        }
        found
    }

    /// Consumes and returns the next run of letters, digits and underscores, which may be empty.
    pub(crate) fn word(&mut self) -> &'a str {
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    /// Consumes the text up to and including the next `end`. Returns the text before `end`.
    pub(crate) fn until(&mut self, end: char) -> Result<&'a str> {
        let (text, rest) =
            self.rest.split_once(end).ok_or_else(|| self.expected(&format!("`{end}`")))?;
        self.rest = rest.trim_start();
        Ok(text)
    }

    pub(crate) fn number(&mut self) -> Option<u32> {
        let start = self.rest;
        self.word().parse().inspect_err(|_| self.rest = start).ok()
    }

    pub(crate) fn expect_number(&mut self) -> Result<u32> {
        self.number().ok_or_else(|| self.expected("a whole number"))
    }

    /// Parses a name that is bare, in double quotes or in backticks. To put the quote character in
    /// a quoted name, double it: `"a""b"` is the name `a"b`.
    pub(crate) fn name(&mut self) -> Result<String> {
        for quote in ['"', '`'] {
            if let Some(name) = self.quoted(quote)? {
                return Ok(name);
            }
        }
        match self.word() {
            "" => Err(self.expected("a name")),
            word => Ok(word.to_owned()),
        }
    }

    pub(crate) fn quoted(&mut self, quote: char) -> Result<Option<String>> {
        let Some(mut rest) = self.rest.strip_prefix(quote) else { return Ok(None) };
        let mut text = String::new();
        loop {
            let (part, after) =
                rest.split_once(quote).ok_or_else(|| self.expected("a closed quote"))?;
            text.push_str(part);
            let Some(escaped) = after.strip_prefix(quote) else {
                self.rest = after.trim_start();
                return Ok(Some(text));
            };
            text.push(quote);
            rest = escaped;
        }
    }

    /// Parses names joined by dots, such as `address.city`.
    pub(crate) fn path(&mut self) -> Result<Vec<String>> {
        let mut path = vec![self.name()?];
        while self.eat('.') {
            path.push(self.name()?);
        }
        Ok(path)
    }

    pub(crate) fn expected(&self, what: &str) -> Error {
        let place = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        Error::invalid(match self.rest.chars().take(20).collect::<String>().as_str() {
            "" => format!("expected {what} at the end of `{}`", self.text),
            found => format!(
                "expected {what} at character {place} of `{}`, but found `{found}`",
                self.text
            ),
        })
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Returns `name`, in double quotes unless it is a plain identifier.
pub(crate) fn quoted(name: &str) -> Cow<'_, str> {
    if name.chars().all(is_word) && name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        name.into()
    } else {
        format!("\"{}\"", name.replace('"', "\"\"")).into()
    }
}

/// Returns a "did you mean" suffix with the candidate nearest to `name`, or "" if none is near.
pub(crate) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    match scored.max_by(|(a, _), (b, _)| a.total_cmp(b)) {
        Some((likeness, nearest)) if likeness > 0.75 => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}
