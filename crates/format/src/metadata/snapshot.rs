//! Snapshots, and the refs and history that point to them.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::OtherKeys;

/// The branch whose head is the table's current snapshot.
pub const MAIN_BRANCH: &str = "main";

/// The table's files at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Snapshot {
    /// The snapshot's position in the order of commits. It is 0 for a snapshot written in v1.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub sequence_number: i64,
    /// The snapshot's id.
    #[serde(deserialize_with = "id")]
    pub snapshot_id: i64,
    /// The parent snapshot, on which this one is based.
    #[serde(default, deserialize_with = "optional_id", skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    /// When the snapshot was committed, in milliseconds from 1970.
    pub timestamp_ms: i64,
    /// The operation, and counts such as `added-records` and `total-records`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub summary: BTreeMap<String, String>,
    /// The location of the manifest list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest_list: Option<String>,
    /// The locations of the manifests. A v1 snapshot may have these in place of a manifest list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Vec<String>>,
    /// The id of the schema that was current at the commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_id: Option<i32>,
    /// The first row id that this snapshot assigned (v3).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    /// How many row ids this snapshot assigned (v3).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
    /// The id of the key that encrypts the manifest list (v3).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    #[serde(flatten)]
    other: OtherKeys,
}

/// Reads a snapshot id. Some writers store an id as an unsigned number too large for an `i64`. Such
/// an id is read as the negative number with the same bits.
pub(super) fn optional_id<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<i64>, D::Error> {
    let read = |number: serde_json::Number| {
        let id = number.as_i64().or(number.as_u64().map(u64::cast_signed));
        id.ok_or_else(|| D::Error::custom(format!("{number} is no snapshot id")))
    };
    Option::deserialize(deserializer)?.map(read).transpose()
}

fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    optional_id(deserializer)?.ok_or_else(|| D::Error::custom("a snapshot id is null"))
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

impl Snapshot {
    /// The kind of change, or `None` if the summary names no known operation.
    pub fn operation(&self) -> Option<Operation> {
        let name = self.summary.get("operation")?;
        let all = [Operation::Append, Operation::Replace, Operation::Overwrite, Operation::Delete];
        all.into_iter().find(|operation| operation.name() == name)
    }

    /// Returns a count from the summary, such as `total-records`. Returns `None` if it is missing
    /// or is not a non-negative integer.
    pub fn count(&self, key: &str) -> Option<u64> {
        self.summary.get(key)?.parse().ok()
    }
}

/// The kind of change that a snapshot made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Added data files only.
    Append,
    /// Rewrote files without changing the table's rows, as compaction does.
    Replace,
    /// Removed rows and added rows.
    Overwrite,
    /// Removed rows only.
    Delete,
}

impl Operation {
    /// The name in a snapshot's summary.
    pub fn name(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Replace => "replace",
            Self::Overwrite => "overwrite",
            Self::Delete => "delete",
        }
    }
}

/// Whether a ref moves with commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RefKind {
    /// A ref that advances with each commit to it.
    Branch,
    /// A ref that stays on one snapshot.
    Tag,
}

/// A branch or a tag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SnapshotRef {
    /// The snapshot that the ref points to.
    #[serde(deserialize_with = "id")]
    pub snapshot_id: i64,
    /// Branch or tag.
    #[serde(rename = "type")]
    pub kind: RefKind,
    /// The minimum number of the branch's snapshots that snapshot expiry keeps, however old.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_snapshots_to_keep: Option<i32>,
    /// The age at which a branch's snapshots expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_snapshot_age_ms: Option<i64>,
    /// The age at which the ref itself expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ref_age_ms: Option<i64>,
}

impl SnapshotRef {
    /// Creates a ref with no retention settings of its own, so that the table's properties apply.
    pub fn new(kind: RefKind, snapshot_id: i64) -> Self {
        Self {
            snapshot_id,
            kind,
            min_snapshots_to_keep: None,
            max_snapshot_age_ms: None,
            max_ref_age_ms: None,
        }
    }
}

/// A moment at which a snapshot became current.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct HistoryEntry {
    /// Milliseconds from 1970.
    pub timestamp_ms: i64,
    /// The snapshot that became current.
    #[serde(deserialize_with = "id")]
    pub snapshot_id: i64,
}
