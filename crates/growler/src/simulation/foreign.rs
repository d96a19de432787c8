//! The commit simulation's stand-in for another engine, such as Spark. It commits to the table
//! without writing Growler's own keys in snapshot summaries.

use std::sync::Arc;

use growler_format::{MAIN_BRANCH, RefKind, Snapshot, SnapshotRef, TableMetadata, Update};

use super::model::{Foreign, Row, to_batch};
use crate::catalog::TableCommit;
use crate::commit::{Change, NewSnapshot, PendingCommit, TableOperations};
use crate::write::FileWriter;
use crate::{IntoBatches, Result, Table, WriteOptions};

/// Tries once to commit `change`. Returns the id of the snapshot that the commit added, if any.
pub(super) async fn commit(table: &Table, change: &Foreign) -> Result<Option<i64>> {
    let table = &table.0;
    table.refresh().await?;
    let base = table.version();
    let move_main = |snapshot_id| Update::SetSnapshotRef {
        ref_name: MAIN_BRANCH.to_owned(),
        reference: SnapshotRef::new(RefKind::Branch, snapshot_id),
    };
    let mut added = None;
    let updates = match change {
        Foreign::Append(rows) => {
            let snapshot = new_snapshot(table, &base.metadata, rows).await?;
            let id = *added.insert(snapshot.snapshot_id);
            vec![Update::AddSnapshot { snapshot: Arc::new(snapshot) }, move_main(id)]
        }
        Foreign::Rollback(snapshot_id) => vec![move_main(*snapshot_id)],
        Foreign::Expire { keep, .. } => {
            let ancestry = base.metadata.ancestry(base.metadata.current_snapshot().unwrap());
            let kept: Vec<_> = ancestry.take(*keep).collect();
            let others = base.metadata.snapshots().iter().filter(|it| !kept.contains(it));
            vec![Update::RemoveSnapshots {
                snapshot_ids: others.map(|it| it.snapshot_id).collect(),
            }]
        }
    };
    let mut next = TableMetadata::clone(&base.metadata);
    updates.iter().try_for_each(|update| next.apply(update, table.runtime().now_ms()))?;
    if let Foreign::Expire { clears_parents: true, .. } = change {
        next = without_expired_parents(&next)?;
    }
    table.lock_version().await.commit(&TableCommit::new(base, next.into(), updates)).await?;
    Ok(added)
}

/// Builds another engine's snapshot: writes it with Growler, then strips Growler's summary keys.
async fn new_snapshot(
    table: &TableOperations,
    base: &TableMetadata,
    rows: &[Row],
) -> Result<Snapshot> {
    let writer = FileWriter::new(table.context(), base, base.schema(), WriteOptions::new())?;
    let mut staged = NewSnapshot::new(table, MAIN_BRANCH);
    writer.write_all(to_batch(rows).into_batches()).await?.add_to(&mut staged);
    let mut pending = PendingCommit::new(table);
    pending.changes.push(Change::Snapshot(Box::new(staged)));
    let mut snapshot = Snapshot::clone(pending.preview().await?.current_snapshot().unwrap());
    snapshot.summary.retain(|key, _| !key.starts_with("growler.") && !key.starts_with("engine-"));
    Ok(snapshot)
}

/// Removes the parent ids that refer to expired snapshots, as pyiceberg's expiry does.
fn without_expired_parents(metadata: &TableMetadata) -> Result<TableMetadata> {
    let mut json: serde_json::Value = serde_json::from_slice(&metadata.to_bytes()?).unwrap();
    for snapshot in json["snapshots"].as_array_mut().unwrap() {
        if snapshot["parent-snapshot-id"].as_i64().is_some_and(|id| metadata.snapshot(id).is_err())
        {
            snapshot.as_object_mut().unwrap().remove("parent-snapshot-id");
        }
    }
    TableMetadata::from_bytes(json.to_string().as_bytes(), &Default::default())
}
