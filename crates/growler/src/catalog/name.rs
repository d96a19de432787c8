//! The names of namespaces and tables.

use std::fmt;

use growler_format::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// The name of a namespace, such as `sales` or `sales.europe`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Namespace {
    /// The parts of the name, outermost first. Empty for the catalog's root.
    pub levels: Vec<String>,
}

/// The name of a table in a catalog, such as `sales.orders`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// The namespace that holds the table.
    pub namespace: Namespace,
    /// The table's name within the namespace.
    pub name: String,
}

/// A table's name together with the identity of its catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FullName {
    /// The catalog's [identity](crate::TableCatalog::identity).
    pub catalog: String,
    /// The [`TableName`], as text.
    pub table: String,
}

impl Namespace {
    /// Parses a name as `Display` writes it: levels joined by dots. A level that contains a dot is
    /// enclosed in backticks.
    pub fn parse(text: &str) -> Result<Self> {
        let mut levels = Vec::new();
        let mut level = String::new();
        let mut is_quoted = false;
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
        // Reject the levels `.` and `..` as well as empty ones. Levels become path segments in a
        // REST catalog's URLs, where `.` and `..` would change the path.
        let is_odd = |level: &String| {
            matches!(level.as_str(), "" | "." | "..") || level.contains(char::is_control)
        };
        if is_quoted || levels.iter().any(is_odd) {
            return Err(Error::invalid(format!("`{text}` is not a name such as sales.orders")));
        }
        Ok(Self { levels })
    }

    /// Returns the namespace that holds this one, or `None` for the catalog's root.
    pub fn parent(&self) -> Option<Self> {
        self.levels.split_last().map(|(_, above)| Self { levels: above.to_vec() })
    }

    /// Returns the namespaces that enclose this one, outermost first, without the catalog's root.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = Self> {
        (1..self.levels.len()).map(|depth| Self { levels: self.levels[..depth].to_vec() })
    }

    /// The error for a namespace that does not exist.
    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("the catalog has no namespace {self}"))
    }

    /// The error for creating a namespace that exists.
    pub fn already_exists(&self) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("the catalog already has a namespace {self}"))
    }

    /// The error for dropping a namespace that holds a table or another namespace.
    pub fn not_empty(&self) -> Error {
        Error::invalid(format!("namespace {self} is not empty"))
    }
}

impl TableName {
    /// Reads a name as `Display` writes it: a namespace, a dot and the table's own name.
    pub fn parse(text: &str) -> Result<Self> {
        let Namespace { mut levels } = Namespace::parse(text)?;
        match levels.pop() {
            Some(name) if !levels.is_empty() => Ok(Self { namespace: Namespace { levels }, name }),
            _ => Err(Error::invalid(format!(
                "a table in a catalog is named with its namespace, such as sales.{text}"
            ))),
        }
    }

    /// The error for a table that does not exist.
    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("the catalog has no table {self}"))
    }

    /// The error for a name that is taken.
    pub fn already_exists(&self) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("the catalog already has a table {self}"))
    }

    /// The error for a commit that lost a race to another commit. Growler retries after it.
    pub fn lost_race(&self) -> Error {
        Error::new(ErrorKind::Conflict, format!("another writer committed to {self} first"))
    }
}

impl FullName {
    pub(super) fn new(catalog: String, table: &TableName) -> Self {
        Self { catalog, table: table.to_string() }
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
        f.write_str(&self.levels.iter().map(|level| quoted(level)).collect::<Vec<_>>().join("."))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, quoted(&self.name))
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.table, self.catalog)
    }
}
