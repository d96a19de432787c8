//! How checkpoints are stored: in snapshot summaries, and as copies in table properties.

use std::collections::BTreeMap;

use growler_format::properties::CHECKPOINT_COPIES;
use growler_format::{Error, Result, Snapshot, TableMetadata, Update};
use serde::{Deserialize, Serialize};

use crate::commit::ancestry::{Age, age};
use crate::commit::summary::is_growlers;

const VALUE_PREFIX: &str = "growler.checkpoint.";
const PREVIOUS_KEY: &str = "growler.checkpoints-before";
const PARTIAL_KEY: &str = "growler.checkpoints-partial";
/// Names the snapshot that Iceberg Java has cherry-picked.
const SOURCE_KEY: &str = "source-snapshot-id";

/// With more checkpoints than this, a summary has only those that moved, and only one copy is kept.
pub(super) const FEW_CHECKPOINTS: usize = 8;

pub(super) type Values = BTreeMap<String, String>;

/// For each checkpoint that a snapshot moved or removed, the value that it had until then.
pub(super) type Previous = BTreeMap<String, Option<String>>;

/// What a snapshot's summary says about checkpoints.
#[derive(Default)]
pub(super) struct Record {
    pub(super) values: Values,
    /// Whether `values` has every checkpoint, and not only those that moved.
    pub(super) is_complete: bool,
    /// What the snapshot changed; none if its summary does not say.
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
        let Some(source) = snapshot.summary.get(SOURCE_KEY) else { return Ok(Self::unchanged()) };
        // This is a cherry-pick, which copies a snapshot's rows but not its checkpoint moves. If
        // the source moved a checkpoint, or may have, the values no longer match the rows and so
        // are unknown.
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

    /// The entries for a summary. A table that has no checkpoints gets none.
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

    /// Turns the parent's values into the snapshot's.
    pub(super) fn redo(&self, mut values: Values) -> Option<Values> {
        self.previous.as_ref()?.keys().for_each(|name| _ = values.remove(name));
        values.extend(self.values.clone());
        Some(values)
    }

    /// Turns the snapshot's values into its parent's.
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

/// The values at one snapshot, kept in a property for when that snapshot has expired.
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

/// Returns the copies for one branch or tag. The first is for the snapshot that the ref pointed to
/// when Growler last saved them.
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

/// The update that stores `copies` for a branch or tag, unless they are there already.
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
