//! Finding which snapshots descend from which, even if the snapshots in between have expired.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use growler_format::properties::KEPT_ANCESTORS;
use growler_format::{Error, Result, Snapshot, TableMetadata, Update};
use serde::{Deserialize, Serialize};

use crate::commit::TableOperations;

/// A snapshot's sequence number and time, which order snapshots from old to new. The time decides
/// in v1, where every sequence number is 0.
pub(crate) type Age = (i64, i64);

pub(crate) fn age(snapshot: &Snapshot) -> Age {
    (snapshot.sequence_number, snapshot.timestamp_ms)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Ancestor {
    snapshot_id: i64,
    /// The number of commits from this ancestor to its descendant.
    commits: u64,
}

/// How a target snapshot is related to a branch's head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// The target is the head, or a descendant of the head.
    Ahead,
    /// The target is an ancestor of the head. Holds the number of commits from the target to the
    /// head, if known.
    Behind(Option<u64>),
    /// The head and the target each have commits that the other lacks. Holds the number of commits
    /// that only the head has.
    Diverged(u64),
    /// Too much history has expired to tell.
    Unknown,
}

pub(crate) async fn relation(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    head: &Snapshot,
    target: &Snapshot,
) -> Result<Relation> {
    let ancestry = Ancestry::new(metadata)?;
    let of_target: HashMap<i64, u64> =
        ancestry.of(target.snapshot_id).map(|it| (it.snapshot_id, it.commits)).collect();
    let shared = ancestry
        .of(head.snapshot_id)
        .find_map(|it| Some((it.commits, of_target.get(&it.snapshot_id)?)));
    Ok(match shared {
        Some((0, _)) => Relation::Ahead,
        Some((commits, 0)) => Relation::Behind(Some(commits)),
        Some((commits, _)) => Relation::Diverged(commits),
        None if has_manifest_of(table, metadata, target, head.snapshot_id).await? => {
            Relation::Ahead
        }
        None if has_manifest_of(table, metadata, head, target.snapshot_id).await? => {
            Relation::Behind(None)
        }
        None => Relation::Unknown,
    })
}

/// Whether `snapshot` has a manifest that the snapshot `author` wrote. Manifests pass only from
/// parent to child, so such a manifest proves that `author` is an ancestor.
pub(super) async fn has_manifest_of(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    snapshot: &Snapshot,
    author: i64,
) -> Result<bool> {
    let (manifests, _) = table.context().manifest_list(metadata, snapshot).await?;
    Ok(manifests.iter().any(|manifest| manifest.added_snapshot_id == author))
}

/// Returns the update, if one is needed, that keeps ancestry known after the `expiring` snapshots
/// are gone. For each surviving snapshot without a surviving parent, a table property records the
/// nearest ancestor that does survive.
pub(super) fn before_expiry(metadata: &TableMetadata, expiring: &[i64]) -> Result<Option<Update>> {
    let ancestry = Ancestry::new(metadata)?;
    let expiring: HashSet<i64> = expiring.iter().copied().collect();
    let is_kept = |id: i64| !expiring.contains(&id) && metadata.snapshot(id).is_ok();
    let orphans = (metadata.snapshots().iter())
        .filter(|it| is_kept(it.snapshot_id) && !it.parent_snapshot_id.is_some_and(is_kept));
    let ancestors: BTreeMap<i64, Ancestor> = orphans
        .filter_map(|orphan| {
            let ancestor =
                ancestry.of(orphan.snapshot_id).skip(1).find(|it| is_kept(it.snapshot_id));
            Some((orphan.snapshot_id, ancestor?))
        })
        .collect();
    let key = KEPT_ANCESTORS.key.to_owned();
    Ok(if ancestors == ancestry.kept_ancestors {
        None
    } else if ancestors.is_empty() {
        Some(Update::RemoveProperties { removals: vec![key] })
    } else {
        let json = serde_json::to_string(&ancestors).map_err(Error::invalid)?;
        Some(Update::SetProperties { updates: [(key, json)].into() })
    })
}

/// Returns the update that keeps the ancestry of the refs' snapshots known, when some of them are
/// replaced by snapshots without parents. `successors` pairs the id of each replaced snapshot with
/// the id of its replacement.
pub(super) fn before_replacement(
    metadata: &TableMetadata,
    successors: &[(i64, i64)],
) -> Result<Update> {
    let ancestry = Ancestry::new(metadata)?;
    let mut heads: HashMap<i64, i64> =
        metadata.refs().values().map(|it| (it.snapshot_id, it.snapshot_id)).collect();
    heads.extend(successors.iter().copied());
    let mut kept = ancestry.kept_ancestors.clone();
    for (old, new) in successors {
        let mut heads_before = (ancestry.of(*old).skip(1))
            .filter_map(|it| Some(Ancestor { snapshot_id: *heads.get(&it.snapshot_id)?, ..it }));
        kept.extend(heads_before.next().map(|ancestor| (*new, ancestor)));
    }
    let json = serde_json::to_string(&kept).map_err(Error::invalid)?;
    Ok(match kept.is_empty() {
        true => Update::RemoveProperties { removals: vec![KEPT_ANCESTORS.key.to_owned()] },
        false => Update::SetProperties { updates: [(KEPT_ANCESTORS.key.to_owned(), json)].into() },
    })
}

struct Ancestry<'a> {
    metadata: &'a TableMetadata,
    kept_ancestors: BTreeMap<i64, Ancestor>,
}

impl<'a> Ancestry<'a> {
    fn new(metadata: &'a TableMetadata) -> Result<Self> {
        let json = metadata.properties().get(KEPT_ANCESTORS.key).map_or("{}", String::as_str);
        let kept_ancestors = serde_json::from_str(json).map_err(|error| {
            Error::corrupt(format!("table property {}: {error}", KEPT_ANCESTORS.key))
        })?;
        Ok(Self { metadata, kept_ancestors })
    }

    /// Yields the snapshot itself, and then its known ancestors, nearest first.
    fn of(&self, snapshot_id: i64) -> impl Iterator<Item = Ancestor> {
        let step = |from: &Ancestor| {
            let next = self.kept_ancestors.get(&from.snapshot_id).copied().or_else(|| {
                let snapshot_id =
                    self.metadata.snapshot(from.snapshot_id).ok()?.parent_snapshot_id?;
                Some(Ancestor { snapshot_id, commits: 1 })
            })?;
            Some(Ancestor { commits: from.commits.saturating_add(next.commits), ..next })
        };
        // Damaged metadata can have a cycle of parents, so the walk is bounded.
        let most = self.metadata.snapshots().len() + self.kept_ancestors.len() + 1;
        std::iter::successors(Some(Ancestor { snapshot_id, commits: 0 }), step).take(most)
    }
}
