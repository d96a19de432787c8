//! Parsing a table name such as `orders$files AT REF audit` into its parts: the table, an optional
//! metadata table, and the version to read.

use std::fmt;

use growler::{MetadataTable, Scan};

const BY_SNAPSHOT: &str = " AT SNAPSHOT ";
const BY_REF: &str = " AT REF ";
const BY_TIME: &str = " AT MILLISECOND ";

/// The version of a table that a query reads. DataFusion has no time travel, so the version
/// reaches the catalog as a suffix of the table's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Version {
    #[default]
    Current,
    Snapshot(i64),
    Ref(String),
    AsOf(i64),
}

impl Version {
    pub(super) fn apply(&self, scan: Scan) -> Scan {
        match self {
            Self::Current => scan,
            Self::Snapshot(id) => scan.snapshot(*id),
            Self::Ref(name) => scan.reference(name),
            Self::AsOf(timestamp_ms) => scan.as_of(*timestamp_ms),
        }
    }
}

/// Writes the suffix that carries the version in a table's name.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Current => Ok(()),
            Self::Snapshot(id) => write!(f, "{BY_SNAPSHOT}{id}"),
            Self::Ref(name) => write!(f, "{BY_REF}{name}"),
            Self::AsOf(timestamp_ms) => write!(f, "{BY_TIME}{timestamp_ms}"),
        }
    }
}

pub(super) struct Name<'a> {
    pub(super) table: &'a str,
    pub(super) part: Option<MetadataTable>,
    pub(super) version: Version,
}

impl<'a> Name<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let numbered = |mark, version: fn(i64) -> Version| {
            let (name, number) = text.split_once(mark)?;
            Some((name, version(number.parse().ok()?)))
        };
        let (name, version) = (text.split_once(BY_REF))
            .map(|(name, reference)| (name, Version::Ref(reference.to_owned())))
            .or_else(|| numbered(BY_SNAPSHOT, Version::Snapshot))
            .or_else(|| numbered(BY_TIME, Version::AsOf))
            .unwrap_or((text, Version::Current));
        let split = name.rsplit_once('$');
        match split.and_then(|(table, part)| Some((table, MetadataTable::named(part)?))) {
            Some((table, part)) => Self { table, part: Some(part), version },
            None => Self { table: name, part: None, version },
        }
    }
}
