//! What a manifest list records about one manifest.

use serde::{Deserialize, Serialize};

use super::{Content, ManifestEntry, Status};
use crate::{PrimitiveType, Value};

/// What a manifest lists.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum ManifestContent {
    /// Data files.
    #[default]
    Data = 0,
    /// Delete files and deletion vectors.
    Deletes = 1,
}

impl From<Content> for ManifestContent {
    fn from(content: Content) -> Self {
        if content == Content::Data { Self::Data } else { Self::Deletes }
    }
}

/// A number for each [`Status`]. A v1 list may leave any of them unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// For added entries.
    pub added: Option<i64>,
    /// For existing entries.
    pub existing: Option<i64>,
    /// For deleted entries.
    pub deleted: Option<i64>,
}

impl Counts {
    /// Added and existing together.
    pub fn live(&self) -> Option<i64> {
        self.added?.checked_add(self.existing?)
    }

    /// All three together.
    pub fn total(&self) -> Option<i64> {
        self.live()?.checked_add(self.deleted?)
    }
}

/// The range of one partition field over a manifest's files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct FieldSummary {
    /// Whether some file's value is null.
    pub contains_null: bool,
    /// Whether some file's value is NaN, if known.
    pub contains_nan: Option<bool>,
    /// The lowest other value, in the spec's binary form; none if there is no other value.
    pub lower_bound: Option<Vec<u8>>,
    /// The highest other value.
    pub upper_bound: Option<Vec<u8>>,
}

/// A manifest, as its manifest list describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ManifestFile {
    /// Its location.
    pub path: String,
    /// Its size in bytes.
    pub length: i64,
    /// The partition spec of all of its files.
    pub spec_id: i32,
    /// Data files or deletes.
    pub content: ManifestContent,
    /// The sequence number of the snapshot that added it.
    pub sequence_number: i64,
    /// The lowest sequence number of its live files.
    pub min_sequence_number: i64,
    /// The snapshot that added it.
    pub added_snapshot_id: i64,
    /// Its entries.
    pub files: Counts,
    /// The rows in its entries' files.
    pub rows: Counts,
    /// The range of each partition field.
    pub partitions: Option<Vec<FieldSummary>>,
    /// Present if it is encrypted.
    pub key_metadata: Option<Vec<u8>>,
    /// The first row id that its files inherit (v3).
    pub first_row_id: Option<i64>,
}

impl ManifestFile {
    /// Sets the counts and the partition ranges to those of `entries`, whose partition fields have
    /// the given types.
    #[doc(hidden)]
    pub fn summarize(&mut self, entries: &[ManifestEntry], types: &[PrimitiveType]) {
        let count = |amount: fn(&ManifestEntry) -> i64| {
            let of = |status| {
                Some(
                    entries
                        .iter()
                        .filter(|entry| entry.status == status)
                        .map(amount)
                        .fold(0, i64::saturating_add),
                )
            };
            Counts {
                added: of(Status::Added),
                existing: of(Status::Existing),
                deleted: of(Status::Deleted),
            }
        };
        (self.files, self.rows) = (count(|_| 1), count(|entry| entry.file.record_count));

        let summary = |(position, ty): (usize, &PrimitiveType)| {
            let values = entries
                .iter()
                .map(|entry| entry.file.partition.get(position)?.as_ref().map(Value::as_ref));
            let ordered = values.clone().flatten().filter(|value| !value.is_nan());
            FieldSummary {
                contains_null: values.clone().any(|value| value.is_none()),
                contains_nan: Some(values.clone().flatten().any(|value| value.is_nan())),
                lower_bound: ordered.clone().min().map(|value| value.to_bytes(ty)),
                upper_bound: ordered.max().map(|value| value.to_bytes(ty)),
            }
        };
        self.partitions = Some(types.iter().enumerate().map(summary).collect());
    }

    /// Stamps a new manifest with the sequence number of the attempt to commit it.
    pub fn assign_sequence_number(&mut self, sequence_number: i64) {
        self.sequence_number = sequence_number;
        self.min_sequence_number = self.min_sequence_number.min(sequence_number);
    }
}
