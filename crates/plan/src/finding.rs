//! A problem with a table's layout, and the actions that fix it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// Something that keeps queries from skipping files, or makes a table slow or large.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Finding {
    /// A fixed name to match on, such as `wide-bounds`.
    pub kind: &'static str,
    /// A sentence that says what was found, with its figures.
    pub evidence: String,
    /// A sentence that says what to do, unless nothing would help.
    pub remedy: Option<String>,
    /// The table operations that carry out `remedy`, in the order in which it mentions them.
    pub actions: Vec<Action>,
}

/// An operation that a [`Finding`] recommends. Partition specs, filters and column names are given
/// as text, in the syntax that Growler parses.
///
/// The enum is exhaustive on purpose. When an action is added, every program that formats actions
/// fails to compile until it handles the new one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Action {
    /// Set table properties.
    SetProperties(BTreeMap<String, String>),
    /// Change how new files are laid out.
    SetLayout {
        /// The partition spec, which is empty for no partitioning.
        partition_by: String,
        /// The new sort order, or `None` to keep the current one.
        sort_by: Option<String>,
    },
    /// Change the partition spec to this one, and then compact to move the existing files.
    Repartition(String),
    /// Compact the files that need it.
    Compact,
    /// Compact every file.
    CompactAll,
    /// Compact, and cluster the rows by this column.
    ClusterBy(String),
    /// Expire the snapshots that the table's retention rules allow to expire.
    Expire,
    /// Expire all but this many of the latest snapshots, whatever their age.
    ExpireAllBut(usize),
    /// Build or extend the plan index, a columnar copy of the manifests that speeds up planning.
    Index,
    /// Delete orphan files.
    Clean,
    /// Save a copy of the rows that this filter matches. They are in stray partitions: tiny
    /// partitions whose times lie far from the rest of the data.
    ExportStrays(String),
    /// Delete the rows that this filter matches.
    Delete(String),
    /// Run the doctor, which checks a table for all known layout problems.
    RunDoctor,
}

impl Finding {
    /// Makes a finding that has no remedy yet.
    pub fn new(kind: &'static str, evidence: impl Into<String>) -> Self {
        Self { kind, evidence: evidence.into(), remedy: None, actions: Vec::new() }
    }

    /// Adds a remedy and its actions.
    #[must_use]
    pub fn with_remedy(
        self,
        remedy: impl Into<String>,
        actions: impl IntoIterator<Item = Action>,
    ) -> Self {
        Self { remedy: Some(remedy.into()), actions: actions.into_iter().collect(), ..self }
    }

    /// Formats the finding as `Display` does, but calls `word_action` for the text of each action.
    /// A command-line tool can use this to show its own commands.
    pub fn to_string_with(&self, word_action: impl Fn(&Action) -> String) -> String {
        let sentences =
            [&self.evidence].into_iter().chain(&self.remedy).map(|text| format!("{text}."));
        let actions = self.actions.iter().map(|action| format!("  {}", word_action(action)));
        sentences.chain(actions).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_string_with(Action::to_string))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetProperties(properties) => {
                let settings = properties.iter().map(|(key, value)| format!("{key}={value}"));
                write!(f, "set {}", settings.collect::<Vec<_>>().join(" and "))
            }
            Self::SetLayout { partition_by, sort_by } => {
                write!(f, "set the partition spec to `{partition_by}`")?;
                sort_by.iter().try_for_each(|order| write!(f, " and the sort order to `{order}`"))
            }
            Self::Repartition(spec) => write!(f, "set the partition spec to `{spec}`, and compact"),
            Self::Compact => f.write_str("compact"),
            Self::CompactAll => f.write_str("compact all files"),
            Self::ClusterBy(column) => write!(f, "compact, clustering by {column}"),
            Self::Expire => f.write_str("expire snapshots"),
            Self::ExpireAllBut(count) => write!(f, "expire all but the latest {count} snapshots"),
            Self::Index => f.write_str("build the plan index"),
            Self::Clean => f.write_str("delete orphan files"),
            Self::ExportStrays(filter) => write!(f, "save the rows where {filter}"),
            Self::Delete(filter) => write!(f, "delete the rows where {filter}"),
            Self::RunDoctor => f.write_str("run the doctor"),
        }
    }
}
