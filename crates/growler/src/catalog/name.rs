//! The names of namespaces and tables: levels joined by dots, in backticks where they hold one.

use std::fmt;

use growler_format::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// With no levels, the top of the catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Namespace(pub(crate) Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TableName {
    pub(crate) namespace: Namespace,
    pub(crate) name: String,
}

impl Namespace {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (mut levels, mut level, mut is_quoted) = (Vec::new(), String::new(), false);
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '`' if is_quoted && characters.next_if_eq(&'`').is_some() => level.push('`'),
                '`' => is_quoted = !is_quoted,
                '.' if !is_quoted => levels.push(std::mem::take(&mut level)),
                other => level.push(other),
            }
        }
        levels.push(level);
        // In a URL, `.` and `..` would be steps in the path.
        let is_odd = |level: &String| {
            matches!(level.as_str(), "" | "." | "..") || level.contains(char::is_control)
        };
        if is_quoted || levels.iter().any(is_odd) {
            return Err(Error::invalid(format!("`{text}` is not a name such as sales.orders")));
        }
        Ok(Self(levels))
    }

    pub(crate) fn missing(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("the catalog has no namespace {self}"))
    }

    pub(crate) fn taken(&self) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("the catalog already has a namespace {self}"))
    }

    pub(crate) fn not_empty(&self) -> Error {
        Error::invalid(format!("namespace {self} is not empty"))
    }
}

impl TableName {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let Namespace(mut levels) = Namespace::parse(text)?;
        match levels.pop() {
            Some(name) if !levels.is_empty() => Ok(Self { namespace: Namespace(levels), name }),
            _ => Err(Error::invalid(format!(
                "a table in a catalog is named with its namespace, such as sales.{text}"
            ))),
        }
    }

    pub(crate) fn missing(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("the catalog has no table {self}"))
    }

    pub(crate) fn taken(&self) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("the catalog already has a table {self}"))
    }
}

fn quoted(level: &str) -> String {
    match level.contains(['.', '`']) {
        true => format!("`{}`", level.replace('`', "``")),
        false => level.to_owned(),
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|level| quoted(level)).collect::<Vec<_>>().join("."))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, quoted(&self.name))
    }
}
