//! Working out a snapshot's checkpoints, even if other engines have expired its ancestors.
//!
//! A checkpoint is a named value, such as a queue offset, that is committed with a branch's rows. A
//! snapshot's summary has either every checkpoint, or only those that the snapshot changed. Table
//! properties also hold copies, each with the value of every checkpoint at one snapshot.
//!
//! The values are either proven or reported as unknown, never guessed. A writer that resumed from
//! too early a value would duplicate rows. One that resumed from too late a value would skip rows.

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::{RefKind, Result, Snapshot, TableMetadata};

use super::stored::{Record, SavedCopy, Values, all_copies, has_copies};
use crate::commit::TableOperations;
use crate::commit::ancestry::has_manifest_of;

/// Maps the id of a branch's head to the id of an expired ancestor. The proof of ancestry is that
/// the head has a manifest which the ancestor wrote.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProvenAncestors(Arc<HashMap<i64, i64>>);

impl ProvenAncestors {
    /// Reads the manifest list of each branch whose checkpoints cannot be found from metadata
    /// alone. If a list is unreadable, that branch's checkpoints stay unknown.
    pub(crate) async fn find(table: &TableOperations, metadata: &Arc<TableMetadata>) -> Self {
        let mut proven = HashMap::default();
        let copies = all_copies(metadata).unwrap_or_default();
        let Some(newest) = newest_copy(&copies) else { return Self::default() };
        for branch in metadata.refs().values().filter(|it| it.kind == RefKind::Branch) {
            if let Ok(head) = metadata.snapshot(branch.snapshot_id)
                && let Ok(None) = values_at(metadata, head, &Self::default())
                && let Ok(true) = has_manifest_of(table, metadata, head, newest.snapshot_id).await
            {
                proven.insert(head.snapshot_id, newest.snapshot_id);
            }
        }
        Self(Arc::new(proven))
    }
}

/// Returns the checkpoint values at `head`, or `None` if they are unknown.
pub(super) fn values_at(
    metadata: &TableMetadata,
    head: &Arc<Snapshot>,
    proven: &ProvenAncestors,
) -> Result<Option<Values>> {
    let own = Record::read(metadata, head)?;
    if own.is_complete {
        return Ok(Some(own.values));
    }
    let copies = all_copies(metadata)?;
    let copy_of = |id: i64| Some(copies.iter().find(|it| it.snapshot_id == id)?.values.clone());

    // Walk back from `head` to a snapshot whose values are all known, and put those values in
    // `start`. `later` collects the snapshots passed on the way, newest first. Their checkpoint
    // changes are applied to `start` at the end.
    let mut later: Vec<(&Snapshot, Record)> = Vec::new();
    let mut start = None;
    for snapshot in metadata.ancestry(head) {
        let record = Record::read(metadata, snapshot)?;
        if record.is_complete {
            start = Some(record.values);
            break;
        }
        start = copy_of(snapshot.snapshot_id);
        if start.is_some() {
            break;
        }
        later.push((snapshot, record));
    }
    start = start.or_else(|| copy_of(later.last()?.0.parent_snapshot_id?));
    if start.is_none()
        && let Some((position, values)) = undo_to_one_of(metadata, &copies, &later)?
    {
        later.truncate(position);
        start = Some(values);
    }
    start = start.or_else(|| {
        // Every commit that changes a checkpoint saves a copy, so no checkpoint has changed since
        // the newest copy. Use that copy if its snapshot is proven to be an ancestor of `head`.
        let ancestor = later.iter().find_map(|(snapshot, _)| proven.0.get(&snapshot.snapshot_id));
        let newest = newest_copy(&copies).filter(|it| Some(&it.snapshot_id) == ancestor);
        newest.map(|it| it.values.clone())
    });
    start = start.or_else(|| (!has_copies(metadata)).then(Values::new));
    Ok(start.and_then(|start| {
        later.iter().rev().try_fold(start, |values, (_, record)| record.redo(values))
    }))
}

/// Works out the checkpoint values of one of `targets` from the copy of a descendant. Starting at
/// each copy's snapshot, it walks back through the ancestors and undoes their checkpoint changes.
/// Returns the index of the first target that it reaches, and that target's values.
fn undo_to_one_of(
    metadata: &TableMetadata,
    copies: &[SavedCopy],
    targets: &[(&Snapshot, Record)],
) -> Result<Option<(usize, Values)>> {
    let positions: HashMap<i64, usize> =
        targets.iter().map(|(snapshot, _)| snapshot.snapshot_id).zip(0..).collect();
    for copy in copies {
        let Ok(descendant) = metadata.snapshot(copy.snapshot_id) else { continue };
        let mut values = copy.values.clone();
        for snapshot in metadata.ancestry(descendant) {
            if let Some(position) = positions.get(&snapshot.snapshot_id) {
                return Ok(Some((*position, values)));
            }
            match Record::read(metadata, snapshot)?.undo(values) {
                Some(earlier) => values = earlier,
                None => break,
            }
        }
    }
    Ok(None)
}

/// Returns the copy whose snapshot is newest. Returns `None` if two snapshots tie for newest, as
/// they can in v1, which has no sequence numbers.
fn newest_copy(copies: &[SavedCopy]) -> Option<&SavedCopy> {
    let newest = copies.iter().max_by_key(|copy| copy.age)?;
    let is_tied = |it: &SavedCopy| it.age == newest.age && it.snapshot_id != newest.snapshot_id;
    (!copies.iter().any(is_tied)).then_some(newest)
}
