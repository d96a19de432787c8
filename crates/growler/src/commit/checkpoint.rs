//! Named values, such as queue offsets, that change atomically with a branch's rows.
//!
//! Every snapshot that Growler writes has all of its branch's checkpoints in its summary, so they
//! follow rollbacks and survive expiry. Another engine's snapshot has none, and means those of the
//! nearest Growler snapshot before it. In case that one expires, a table property keeps a copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use growler_format::{
    Error, ErrorKind, MAIN_BRANCH, RefKind, Result, Snapshot, TableMetadata, Update,
};
use serde::{Deserialize, Serialize};

use super::summary::is_growlers;
use crate::Table;

const SUMMARY_PREFIX: &str = "growler.checkpoint.";
const PROPERTY_PREFIX: &str = "growler.checkpoints.";

type Values = BTreeMap<String, String>;

/// The values of one snapshot. The property has a list of these, newest first.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Saved {
    snapshot_id: i64,
    /// The sequence number and, since that is always 0 in v1, the time.
    age: (i64, i64),
    values: Values,
}

/// Another engine may roll back to one of this many recent snapshots, and then expire it.
const RECENT: usize = 10;

/// A move of one checkpoint.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    pub(crate) name: String,
    pub(crate) expected: Option<String>,
    pub(crate) value: String,
}

impl Checkpoint {
    pub(crate) fn check_all(moves: &[Self], metadata: &TableMetadata, branch: &str) -> Result<()> {
        advance(metadata, branch, moves).map(drop)
    }
}

impl Table {
    /// The value that the checkpoint called `name` has on the main branch, in the version that this
    /// handle shows. See [`Write::checkpoint`](crate::Write::checkpoint).
    pub fn checkpoint(&self, name: &str) -> Result<Option<String>> {
        Ok(self.checkpoints(MAIN_BRANCH)?.remove(name))
    }

    /// Every checkpoint of a branch, by name.
    pub fn checkpoints(&self, branch: &str) -> Result<BTreeMap<String, String>> {
        current(&self.metadata(), branch)
    }
}

/// The summary entries for the next snapshot on `branch`, once each of `moves` is seen to start
/// from where its writer thought.
pub(super) fn advance(
    metadata: &TableMetadata,
    branch: &str,
    moves: &[Checkpoint],
) -> Result<Values> {
    let mut values = current(metadata, branch)?;
    for Checkpoint { name, expected, value } in moves {
        let found = values.insert(name.clone(), value.clone());
        if found != *expected {
            let show = |value: &Option<String>| {
                value.as_ref().map_or("unset".to_owned(), |value| format!("`{value}`"))
            };
            let at = ancestry(metadata, branch)
                .next()
                .map_or(String::new(), |it| format!(" in snapshot {}", it.snapshot_id));
            let message = format!(
                "checkpoint `{name}` is {}{at}, not {} as this writer expected",
                show(&found),
                show(expected)
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
    }
    Ok(values.into_iter().map(|(name, value)| (format!("{SUMMARY_PREFIX}{name}"), value)).collect())
}

/// The update, if one is needed, that keeps the copy for `branch` true after the branch has moved.
pub(super) fn backup(metadata: &TableMetadata, branch: &str) -> Result<Option<Update>> {
    let key = format!("{PROPERTY_PREFIX}{branch}");
    let is_branch = metadata.refs().get(branch).is_some_and(|it| it.kind == RefKind::Branch);
    let in_use = metadata.properties().keys().any(|key| key.starts_with(PROPERTY_PREFIX));
    if !in_use && (!is_branch || current(metadata, branch)?.is_empty()) {
        return Ok(None);
    }
    // A copy is needed of the latest snapshots, and of each that another engine has built on.
    let (mut entries, mut needs_copy, mut oldest) = (Vec::new(), true, None);
    for snapshot in ancestry(metadata, branch).filter(|_| is_branch) {
        if (needs_copy || entries.len() < RECENT) && is_growlers(snapshot) {
            entries.push(Saved {
                snapshot_id: snapshot.snapshot_id,
                age: age(snapshot),
                values: in_summary(snapshot),
            });
        }
        (needs_copy, oldest) = (!is_growlers(snapshot), Some(snapshot));
    }
    if let Some(oldest) = oldest.filter(|_| needs_copy) {
        entries.extend(before(metadata, branch, oldest)?);
    }
    let text = (entries
        .iter()
        .any(|saved| !saved.values.is_empty())
        .then(|| serde_json::to_string(&entries)))
    .transpose()
    .map_err(Error::invalid)?;
    Ok((text.as_ref() != metadata.properties().get(&key)).then(|| match text {
        Some(text) => Update::SetProperties { updates: [(key, text)].into() },
        None => Update::RemoveProperties { removals: vec![key] },
    }))
}

fn current(metadata: &TableMetadata, branch: &str) -> Result<Values> {
    if let Some(ours) = ancestry(metadata, branch).find(|snapshot| is_growlers(snapshot)) {
        return Ok(in_summary(ours));
    }
    let copy = ancestry(metadata, branch).last().map(|oldest| before(metadata, branch, oldest));
    Ok(copy.transpose()?.flatten().map(|saved| saved.values).unwrap_or_default())
}

/// The copy of the last Growler snapshot that expired ahead of `oldest`. A branch with no copies of
/// its own was made from main.
fn before(metadata: &TableMetadata, branch: &str, oldest: &Snapshot) -> Result<Option<Saved>> {
    let stored =
        |branch: &str| metadata.properties().get_key_value(&format!("{PROPERTY_PREFIX}{branch}"));
    let Some((key, text)) =
        stored(branch).or(stored(MAIN_BRANCH)).filter(|_| oldest.parent_snapshot_id.is_some())
    else {
        return Ok(None);
    };
    let mut entries: Vec<Saved> = serde_json::from_str(text)
        .map_err(|error| Error::corrupt(format!("table property {key}: {error}")))?;
    let parent =
        entries.iter().position(|saved| Some(saved.snapshot_id) == oldest.parent_snapshot_id);
    let found = parent.or_else(|| entries.iter().position(|saved| saved.age <= age(oldest)));
    Ok(found.map(|position| entries.swap_remove(position)))
}

fn age(snapshot: &Snapshot) -> (i64, i64) {
    (snapshot.sequence_number, snapshot.timestamp_ms)
}

fn ancestry<'a>(
    metadata: &'a TableMetadata,
    branch: &str,
) -> impl Iterator<Item = &'a Arc<Snapshot>> + use<'a> {
    let head =
        metadata.refs().get(branch).and_then(|head| metadata.snapshot(head.snapshot_id).ok());
    head.into_iter().flat_map(|head| metadata.ancestry(head))
}

fn in_summary(snapshot: &Snapshot) -> Values {
    let named = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(SUMMARY_PREFIX)?.to_owned(), value.clone()))
    };
    snapshot.summary.iter().filter_map(named).collect()
}
