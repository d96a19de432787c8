//! What a manifest list records about one manifest.

use serde::{Deserialize, Serialize};

use super::{Content, ManifestEntry, Status};
use crate::types::PrimitiveType;
use crate::value::Value;
use crate::{Error, Result};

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

/// A count of files or rows for each [`Status`]. A v1 manifest list may omit any of the counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The number for added entries.
    pub added: Option<i64>,
    /// The number for existing entries.
    pub existing: Option<i64>,
    /// The number for deleted entries.
    pub deleted: Option<i64>,
}

impl Counts {
    /// The sum for added and existing entries.
    pub fn live(&self) -> Option<i64> {
        self.added?.checked_add(self.existing?)
    }

    /// The sum for all entries.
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
    /// The lowest value that is neither null nor NaN, if any, in the spec's binary form.
    pub lower_bound: Option<Vec<u8>>,
    /// The highest value that is neither null nor NaN, if any.
    pub upper_bound: Option<Vec<u8>>,
}

/// A manifest, as its manifest list describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ManifestFile {
    /// The manifest's location.
    pub path: String,
    /// The manifest's size in bytes.
    pub length: i64,
    /// The partition spec of all of the manifest's files.
    pub spec_id: i32,
    /// Whether the manifest lists data files or deletes.
    pub content: ManifestContent,
    /// The sequence number of the snapshot that added the manifest.
    pub sequence_number: i64,
    /// The lowest sequence number of the manifest's live files.
    pub min_sequence_number: i64,
    /// The snapshot that added the manifest.
    pub added_snapshot_id: i64,
    /// The number of the manifest's entries.
    pub files: Counts,
    /// The number of rows in the manifest's files.
    pub rows: Counts,
    /// The range of each partition field.
    pub partitions: Option<Vec<FieldSummary>>,
    /// Present if the manifest is encrypted.
    pub key_metadata: Option<Vec<u8>>,
    /// The first row id that the manifest's files inherit (v3).
    pub first_row_id: Option<i64>,
}

impl ManifestFile {
    /// Returns the data sequence number of a live entry of this manifest. `stored` is the number
    /// written in the entry. An entry without one inherits the manifest's, if the spec allows that.
    #[inline]
    pub fn sequence_number_of(&self, status: Status, stored: Option<i64>) -> Result<i64> {
        let message = "an existing entry has no sequence number, so its deletes cannot be told";
        stored.or(self.inherited_sequence_number(status)).ok_or_else(|| Error::corrupt(message))
    }

    #[inline]
    pub(super) fn inherited_sequence_number(&self, status: Status) -> Option<i64> {
        // Normally only added entries inherit a sequence number. A v1 manifest is the exception:
        // its sequence number is 0 and its entries store none, so every entry inherits 0.
        (status == Status::Added || self.sequence_number == 0).then_some(self.sequence_number)
    }

    /// Returns the first row id of a live data file of this manifest. `stored` is the id written in
    /// the file's entry, if any. `rows_before` is the total number of rows in the manifest's
    /// earlier live files that have no stored id.
    #[inline]
    pub fn first_row_id_of(&self, stored: Option<i64>, rows_before: i64) -> Option<i64> {
        self.first_row_id.map(|first| stored.unwrap_or(first.saturating_add(rows_before)))
    }

    /// Computes the file counts, row counts and partition summaries from `entries`. `types` holds
    /// the type of each partition field.
    pub fn summarize(&mut self, entries: &[ManifestEntry], types: &[PrimitiveType]) {
        let count = |amount: fn(&ManifestEntry) -> i64| {
            let of = |status| {
                let matching = entries.iter().filter(|entry| entry.status == status);
                Some(matching.map(amount).fold(0, i64::saturating_add))
            };
            Counts {
                added: of(Status::Added),
                existing: of(Status::Existing),
                deleted: of(Status::Deleted),
            }
        };
        self.files = count(|_| 1);
        self.rows = count(|entry| entry.file.record_count);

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

    /// Sets a new manifest's sequence number to that of the current commit attempt.
    pub fn assign_sequence_number(&mut self, sequence_number: i64) {
        self.sequence_number = sequence_number;
        self.min_sequence_number = self.min_sequence_number.min(sequence_number);
    }
}
