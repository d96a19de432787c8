//! How checkpoints are stored. A checkpoint is a named value, such as a queue offset, that is
//! committed with a branch's rows. To "move" one is to give it a new value.
//!
//! The values are stored in snapshot summaries. Table properties hold copies of the values, which
//! survive when the snapshots expire.

use std::collections::BTreeMap;

use growler_format::properties::CHECKPOINT_COPIES;
use growler_format::{Error, Result, Snapshot, TableMetadata, Update};
use serde::{Deserialize, Serialize};

use crate::commit::ancestry::{Age, age};
use crate::commit::summary::{SOURCE_SNAPSHOT, is_growlers};

const VALUE_PREFIX: &str = "growler.checkpoint.";
const PREVIOUS_KEY: &str = "growler.checkpoints-before";
const PARTIAL_KEY: &str = "growler.checkpoints-partial";

/// If a branch has more checkpoints than this, a snapshot's summary holds only the checkpoints that
/// the snapshot moved. The branch also stops keeping a copy for each of its recent snapshots.
pub(super) const FEW_CHECKPOINTS: usize = 8;

pub(super) type Values = BTreeMap<String, String>;

/// Maps each checkpoint that a snapshot moved or removed to its previous value. The value is `None`
/// if the checkpoint was not set.
pub(super) type Previous = BTreeMap<String, Option<String>>;

/// What a snapshot's summary says about checkpoints.
#[derive(Default)]
pub(super) struct Record {
    pub(super) values: Values,
    /// Whether `values` has every checkpoint, and not only those that moved.
    pub(super) is_complete: bool,
    /// The previous values of the checkpoints that the snapshot changed. `None` if the summary does
    /// not say what changed.
    pub(super) previous: Option<Previous>,
}

impl Record {
    /// The record of a snapshot that leaves every checkpoint as its parent has it.
    pub(super) fn unchanged() -> Self {
        Self { previous: Some(Previous::new()), ..Self::default() }
    }

    pub(super) fn read(metadata: &TableMetadata, snapshot: &Snapshot) -> Result<Self> {
        if is_growlers(snapshot) {
            return Self::from_summary(snapshot);
        }
        let Some(source) = snapshot.summary.get(SOURCE_SNAPSHOT) else {
            return Ok(Self::unchanged());
        };
        // This snapshot is a cherry-pick, which copies the source snapshot's rows but not its
        // checkpoint moves. If the source moved a checkpoint, or may have, the checkpoints no
        // longer match the rows. Their values then count as unknown.
        let moved_nothing = match source.parse().ok().and_then(|id| metadata.snapshot(id).ok()) {
            Some(source) if is_growlers(source) => {
                Self::from_summary(source)?.previous.is_some_and(|moved| moved.is_empty())
            }
            Some(_) => true,
            None => !has_copies(metadata),
        };
        Ok(if moved_nothing { Self::unchanged() } else { Self::default() })
    }

    fn from_summary(snapshot: &Snapshot) -> Result<Self> {
        let values = snapshot.summary.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(VALUE_PREFIX)?.to_owned(), value.clone()))
        });
        let values: Values = values.collect();
        let previous = match snapshot.summary.get(PREVIOUS_KEY) {
            Some(json) => Some(serde_json::from_str(json).map_err(|error| {
                Error::corrupt(format!(
                    "{PREVIOUS_KEY} of snapshot {}: {error}",
                    snapshot.snapshot_id
                ))
            })?),
            None => values.is_empty().then(Previous::new),
        };
        Ok(Self { values, is_complete: !snapshot.summary.contains_key(PARTIAL_KEY), previous })
    }

    /// Returns the entries that store this record in a snapshot's summary. There are no entries if
    /// the table has no checkpoints.
    pub(super) fn into_summary(self) -> Result<BTreeMap<String, String>> {
        let mut summary = BTreeMap::new();
        let previous = self.previous.filter(|moved| !moved.is_empty() || !self.values.is_empty());
        if let Some(previous) = previous {
            let json = serde_json::to_string(&previous).map_err(Error::invalid)?;
            summary.insert(PREVIOUS_KEY.to_owned(), json);
        }
        if !self.is_complete {
            summary.insert(PARTIAL_KEY.to_owned(), "true".to_owned());
        }
        let values = self.values.into_iter();
        summary.extend(values.map(|(name, value)| (format!("{VALUE_PREFIX}{name}"), value)));
        Ok(summary)
    }

    /// Given the checkpoint values of the snapshot's parent, returns the snapshot's own values.
    /// Returns `None` if it is unknown what the snapshot changed.
    pub(super) fn redo(&self, mut values: Values) -> Option<Values> {
        self.previous.as_ref()?.keys().for_each(|name| _ = values.remove(name));
        values.extend(self.values.clone());
        Some(values)
    }

    /// Given the snapshot's checkpoint values, returns the values of its parent. Returns `None` if
    /// it is unknown what the snapshot changed.
    pub(super) fn undo(self, mut values: Values) -> Option<Values> {
        for (name, value) in self.previous? {
            match value {
                Some(value) => values.insert(name, value),
                None => values.remove(&name),
            };
        }
        Some(values)
    }
}

/// Whether a snapshot's summary mentions any checkpoint.
pub(super) fn mentions_checkpoints(snapshot: &Snapshot) -> bool {
    snapshot.summary.keys().any(|key| key.starts_with(VALUE_PREFIX) || key == PREVIOUS_KEY)
}

/// A copy of every checkpoint's value at one snapshot. It is kept in a table property, so that it
/// outlives the snapshot.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SavedCopy {
    pub(super) snapshot_id: i64,
    pub(super) age: Age,
    pub(super) values: Values,
}

impl SavedCopy {
    pub(super) fn new(snapshot: &Snapshot, values: Values) -> Self {
        Self { snapshot_id: snapshot.snapshot_id, age: age(snapshot), values }
    }
}

/// The branches and tags that have copies.
pub(super) fn refs_with_copies(metadata: &TableMetadata) -> impl Iterator<Item = &str> {
    metadata.properties().keys().filter_map(|key| key.strip_prefix(CHECKPOINT_COPIES.prefix))
}

pub(super) fn has_copies(metadata: &TableMetadata) -> bool {
    refs_with_copies(metadata).next().is_some()
}

/// Returns the copies for the branch or tag `name`. The first copy is for the snapshot that the ref
/// pointed to when the copies were saved.
pub(super) fn copies_of(metadata: &TableMetadata, name: &str) -> Result<Vec<SavedCopy>> {
    let key = CHECKPOINT_COPIES.of(name).key;
    let Some(json) = metadata.properties().get(&key) else { return Ok(Vec::new()) };
    serde_json::from_str(json)
        .map_err(|error| Error::corrupt(format!("table property {key}: {error}")))
}

pub(super) fn all_copies(metadata: &TableMetadata) -> Result<Vec<SavedCopy>> {
    let mut copies = Vec::new();
    for name in refs_with_copies(metadata) {
        copies.extend(copies_of(metadata, name)?);
    }
    Ok(copies)
}

/// Returns the update that stores `copies` for the branch or tag `name`. Returns `None` if exactly
/// those copies are already stored.
pub(super) fn store_copies(
    metadata: &TableMetadata,
    name: &str,
    copies: &[SavedCopy],
) -> Result<Option<Update>> {
    let key = CHECKPOINT_COPIES.of(name).key;
    let json = serde_json::to_string(copies).map_err(Error::invalid)?;
    let is_new = metadata.properties().get(&key) != Some(&json);
    Ok(is_new.then(|| Update::SetProperties { updates: [(key, json)].into() }))
}

pub(super) fn remove_copies<'a>(names: impl IntoIterator<Item = &'a str>) -> Update {
    let removals = names.into_iter().map(|name| CHECKPOINT_COPIES.of(name).key).collect();
    Update::RemoveProperties { removals }
}
