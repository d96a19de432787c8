//! Keeping the backup copies of checkpoints current as refs move and snapshots expire.
//!
//! A checkpoint is a named value, such as a queue offset, that is stored in snapshot summaries. A
//! copy holds the value of every checkpoint at one snapshot. Each ref keeps its copies in a table
//! property, so that the values survive when snapshots expire.

use std::cmp::Reverse;

use foldhash::HashSet;
use growler_format::{MAIN_BRANCH, RefKind, Result, TableMetadata, Update};

use super::resolve::{ProvenAncestors, values_at};
use super::stored::{
    FEW_CHECKPOINTS, Record, SavedCopy, all_copies, copies_of, has_copies, mentions_checkpoints,
    refs_with_copies, remove_copies, store_copies,
};

/// How many of a ref's recent snapshots get a copy. Another engine may roll back to one of those
/// snapshots and later expire it. The copy then still gives that snapshot's checkpoint values.
const RECENT_COPIES: usize = 10;

/// Returns the updates that bring the copies up to date after the branch or tag `name` has been
/// moved or removed.
pub(in crate::commit) fn after_ref_change(
    metadata: &TableMetadata,
    name: &str,
    proven: &ProvenAncestors,
) -> Result<Vec<Update>> {
    let (name, removal, inherited) = match metadata.refs().contains_key(name) {
        true => (name, None, Vec::new()),
        // The ref was removed, so the main branch inherits its copies. One of them may be the
        // table's newest copy, which `values_at` relies on.
        false => (MAIN_BRANCH, Some(remove_copies([name])), copies_of(metadata, name)?),
    };
    if removal.is_some() && inherited.is_empty() {
        return Ok(Vec::new());
    }
    let Some(copies) = renewed_copies(metadata, name, inherited, proven)? else {
        return Ok(Vec::new());
    };
    let is_empty = |copies: &[SavedCopy]| copies.iter().all(|copy| copy.values.is_empty());
    if is_empty(&copies)
        && is_empty(&all_copies(metadata)?)
        && !metadata.snapshots().iter().any(|snapshot| mentions_checkpoints(snapshot))
    {
        return Ok(vec![remove_copies(refs_with_copies(metadata))]);
    }
    let mut updates = copies_for_other_refs(metadata, name, proven)?;
    updates.extend(store_copies(metadata, name, &copies)?.into_iter().chain(removal));
    Ok(updates)
}

/// While a table has no copies, that alone proves that its expired snapshots set no checkpoint. The
/// first copy, which the ref `name` is about to get, ends that proof. So this returns the updates
/// that save the values of the other refs, where their heads' summaries do not have them.
fn copies_for_other_refs(
    metadata: &TableMetadata,
    name: &str,
    proven: &ProvenAncestors,
) -> Result<Vec<Update>> {
    let mut updates = Vec::new();
    if has_copies(metadata) {
        return Ok(updates);
    }
    for (other, reference) in metadata.refs().iter().filter(|(other, _)| *other != name) {
        let head = metadata.snapshot(reference.snapshot_id)?;
        if !Record::read(metadata, head)?.is_complete
            && let Some(values) = values_at(metadata, head, proven)?
        {
            updates.extend(store_copies(metadata, other, &[SavedCopy::new(head, values)])?);
        }
    }
    Ok(updates)
}

/// Returns the updates that save the copies which each ref needs in order to keep its checkpoints
/// once the `expiring` snapshots are gone.
pub(in crate::commit) fn before_expiry(
    metadata: &TableMetadata,
    expiring: &[i64],
    proven: &ProvenAncestors,
) -> Result<Vec<Update>> {
    let mut updates = Vec::new();
    for name in metadata.refs().keys().filter(|_| has_copies(metadata)) {
        if let Some(mut copies) = renewed_copies(metadata, name, Vec::new(), proven)? {
            if name == MAIN_BRANCH {
                add_copies_of_orphans(&mut copies, metadata, expiring, proven)?;
            }
            updates.extend(store_copies(metadata, name, &copies)?);
        }
    }
    Ok(updates)
}

/// Adds a copy for each surviving snapshot that needs its parent to work out its checkpoints, if
/// the parent is about to expire. This includes snapshots that no ref points to, since a rollback
/// may return to one of them.
fn add_copies_of_orphans(
    copies: &mut Vec<SavedCopy>,
    metadata: &TableMetadata,
    expiring: &[i64],
    proven: &ProvenAncestors,
) -> Result<()> {
    let expiring: HashSet<i64> = expiring.iter().copied().collect();
    for snapshot in metadata.snapshots() {
        let id = snapshot.snapshot_id;
        if !expiring.contains(&id)
            && snapshot.parent_snapshot_id.is_some_and(|parent| expiring.contains(&parent))
            && !copies.iter().any(|copy| copy.snapshot_id == id)
            && !Record::read(metadata, snapshot)?.is_complete
            && let Some(values) = values_at(metadata, snapshot, proven)?
        {
            copies.push(SavedCopy::new(snapshot, values));
        }
    }
    Ok(())
}

/// Returns the copies that the ref `name` should now have. Returns `None` if the ref needs no
/// copies, or if its checkpoints are unknown.
fn renewed_copies(
    metadata: &TableMetadata,
    name: &str,
    inherited: Vec<SavedCopy>,
    proven: &ProvenAncestors,
) -> Result<Option<Vec<SavedCopy>>> {
    let Some(reference) = metadata.refs().get(name) else { return Ok(None) };
    let head = metadata.snapshot(reference.snapshot_id)?;
    let record = Record::read(metadata, head)?;
    // A tag never moves, so it needs no copy if its snapshot's summary has every checkpoint. A
    // table that has no checkpoints needs no copies either.
    if (reference.kind == RefKind::Tag && record.is_complete)
        || (record.values.is_empty() && !has_copies(metadata))
    {
        return Ok(None);
    }
    let Some(values) = values_at(metadata, head, proven)? else { return Ok(None) };
    let has_removed = record.previous.iter().flatten().any(|(name, _)| !values.contains_key(name));
    let keeps_recent = values.len() <= FEW_CHECKPOINTS && !has_removed;
    let own = SavedCopy::new(head, values);

    let mut others = copies_of(metadata, name)?;
    others.extend(inherited);
    others.retain(|copy| copy.snapshot_id != own.snapshot_id);
    others.sort_by_key(|copy| Reverse(copy.age));
    others.dedup_by_key(|copy| copy.snapshot_id);
    // After a rollback, a copy can be of a newer snapshot than the head. Always keep the newest
    // copy, since `values_at` assumes that no checkpoint has changed since that copy was saved.
    let newer = others.first().is_some_and(|copy| copy.age > own.age);
    let newest_id = others.first().filter(|_| newer).map(|copy| copy.snapshot_id);
    others.retain(|copy| Some(copy.snapshot_id) == newest_id || is_within_reach(metadata, copy));
    let room = if keeps_recent { RECENT_COPIES - 1 } else { usize::from(newer) };
    let older = others.split_off(room.min(others.len()));
    others.extend(older.into_iter().filter(|copy| is_of_orphan(metadata, copy)));
    others.insert(0, own);
    Ok(Some(others))
}

/// Whether the table still has the snapshot that `copy` is for, or a child of that snapshot.
fn is_within_reach(metadata: &TableMetadata, copy: &SavedCopy) -> bool {
    let id = copy.snapshot_id;
    metadata.snapshot(id).is_ok()
        || metadata.snapshots().iter().any(|it| it.parent_snapshot_id == Some(id))
}

/// Whether the snapshot that `copy` is for cannot do without the copy. That is so if the snapshot's
/// summary has only some of the checkpoints, and its parent has expired.
fn is_of_orphan(metadata: &TableMetadata, copy: &SavedCopy) -> bool {
    metadata.snapshot(copy.snapshot_id).is_ok_and(|snapshot| {
        snapshot.parent_snapshot_id.is_some_and(|parent| metadata.snapshot(parent).is_err())
            && Record::read(metadata, snapshot).is_ok_and(|record| !record.is_complete)
    })
}
