//! Finding the rows that entered and left a table's files between a snapshot and its parent.
//!
//! Only the manifests that the two snapshots do not share are read, plus, if there are deletes, the
//! manifests of the partitions that changed. So the cost grows with the commit and with those
//! partitions, and not with the rest of the table.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::{Content, DataFile, ManifestFile};
use growler_format::{Partition, Result, Snapshot};
use growler_plan::{DeleteFile, DeleteIndex, FileTask, Manifests, Planner, ScanMetrics};

use super::{Label, Part, Step};
use crate::commit::may_hold;
use crate::read::{ChosenRows, RowReader};
use crate::scan::Scan;

/// A pair of values: one for the snapshot before a commit, and one for the snapshot after it.
type Sides<T> = [T; 2];

/// Returns the rows that the commit removed from files and added to files. A row that it moved to
/// another file counts as both removed and added.
pub(super) async fn changed_parts(
    scan: &Scan,
    reader: &RowReader,
    step: &Step,
) -> Result<Vec<Part>> {
    let files = Files { scan, planner: Arc::new(scan.planner()?.for_rewriting()) };
    let (before, after) = futures::try_join!(
        files.manifests(step.before.as_deref()),
        files.manifests(Some(&step.after))
    )?;
    let [old, new] = unshared([&before.data, &after.data], |it| it.path.clone());
    let (old, new) = futures::try_join!(files.tasks(old), files.tasks(new))?;
    let [removed, added] = unshared([&old, &new], task_identity);
    let [old, new] = unshared([&before.deletes, &after.deletes], |it| it.path.clone());
    let (old, new) = futures::try_join!(files.deletes(old), files.deletes(new))?;
    let changed_deletes = unshared([&old, &new], delete_identity).concat();

    let with_deletes = Partitions::of(changed_deletes.iter().map(DeleteFile::file));
    let whole_files = removed.iter().chain(&added).map(FileTask::file);
    let touched = Partitions::of(whole_files.chain(changed_deletes.iter().map(DeleteFile::file)));
    let indexes =
        futures::try_join!(files.index(&before, &touched), files.index(&after, &touched))?;
    let indexes: Sides<DeleteIndex> = indexes.into();

    let new_files: HashSet<_> = added.iter().map(task_identity).collect();
    let key_ids = changed_deletes.iter().flat_map(|it| it.file().equality_ids.iter().copied());
    let key_ids = Vec::from_iter(HashSet::from_iter(key_ids));
    let files =
        Files { scan, planner: Arc::new(scan.planner()?.for_rewriting().with_metrics_of(key_ids)) };
    let mut kept = files.tasks(with_deletes.among(scan, &after.data)).await?;
    // Keep only the files that existed before the commit and that a changed delete may apply to.
    // The manifests also have files of unaffected partitions, whose deletes `indexes` may lack.
    kept.retain(|task| {
        with_deletes.concern(task.file()) && !new_files.contains(&task_identity(task))
    });
    let kept =
        kept.into_iter().map(|task| indexes.each_ref().map(|it| task.clone().with_deletes_in(it)));
    let kept = Vec::from_iter(kept.filter(|[before, after]| before.deletes() != after.deletes()));
    let kept = stream::iter(kept).map(|tasks| changed_rows(reader, tasks));
    let kept: Vec<Sides<Option<ChosenRows>>> = kept.buffered(8).boxed().try_collect().await?;

    let mut parts = Vec::new();
    for (side, tasks) in [removed, added].into_iter().enumerate() {
        let label = Label {
            is_added: side == 1,
            ordinal: step.ordinal,
            snapshot_id: step.after.snapshot_id,
            is_update: false,
        };
        let whole =
            tasks.into_iter().map(|task| ChosenRows::all(task.with_deletes_in(&indexes[side])));
        let rows = whole.chain(kept.iter().filter_map(|it| it[side].clone()));
        parts.extend(rows.map(|rows| Part { rows, label }));
    }
    Ok(parts)
}

/// Compares two tasks for the same file: one with the deletes that applied before a commit, and one
/// with those that apply after it. Returns the rows that the commit deleted, and the rows that it
/// brought back by dropping a delete.
async fn changed_rows(
    reader: &RowReader,
    [before, after]: Sides<FileTask>,
) -> Result<Sides<Option<ChosenRows>>> {
    let changed = unshared([before.deletes(), after.deletes()], |it| delete_identity(it)).concat();
    let (gone, back) = match changed.iter().any(|it| it.file().content == Content::EqualityDeletes)
    {
        true => {
            let (old, new) = futures::try_join!(
                reader.positions(ChosenRows::all(before.clone())),
                reader.positions(ChosenRows::all(after.clone()))
            )?;
            (&old - &new, new - old)
        }
        false => {
            let (old, new) = futures::try_join!(
                reader.deleted_positions(&before),
                reader.deleted_positions(&after)
            )?;
            (&new - &old, old - new)
        }
    };
    Ok([ChosenRows::at(before, gone), ChosenRows::at(after, back)])
}

/// Returns the items of each side that the other lacks.
fn unshared<T: Clone, K: std::hash::Hash + Eq>(
    sides: Sides<&[T]>,
    identity: impl Fn(&T) -> K,
) -> Sides<Vec<T>> {
    [0, 1].map(|side| {
        let others: HashSet<K> = sides[1 - side].iter().map(&identity).collect();
        sides[side].iter().filter(|it| !others.contains(&identity(it))).cloned().collect()
    })
}

/// Identifies a data file by its path and sequence number. A file that is added again gets a new
/// sequence number, so different deletes apply to it.
fn task_identity(task: &FileTask) -> (String, i64) {
    (task.file().path.clone(), task.sequence_number())
}

fn delete_identity(delete: &DeleteFile) -> (String, Option<i64>, i64) {
    (delete.file().path.clone(), delete.file().content_offset, delete.sequence_number())
}

/// A set of partitions, grouped by the id of their spec.
struct Partitions<'a>(HashMap<i32, HashSet<&'a Partition>>);

impl<'a> Partitions<'a> {
    fn of(files: impl Iterator<Item = &'a DataFile>) -> Self {
        let mut by_spec = HashMap::<i32, HashSet<_>>::default();
        files.for_each(|file| _ = by_spec.entry(file.spec_id).or_default().insert(&file.partition));
        Self(by_spec)
    }

    /// Whether a delete file in one of these partitions may apply to `file`. That is so if `file`
    /// is in the same partition, or was written under a different spec.
    fn concern(&self, file: &DataFile) -> bool {
        self.0
            .iter()
            .any(|(id, partitions)| *id != file.spec_id || partitions.contains(&file.partition))
    }

    /// Picks the manifests that may list data files or deletes for these partitions. Every manifest
    /// of another spec is picked, since an unpartitioned delete applies everywhere.
    fn among(&self, scan: &Scan, manifests: &[ManifestFile]) -> Vec<ManifestFile> {
        let is_concerned = |manifest: &&ManifestFile| {
            self.0.iter().any(|(spec_id, partitions)| {
                *spec_id != manifest.spec_id || may_hold(&scan.metadata, manifest, partitions)
            })
        };
        manifests.iter().filter(is_concerned).cloned().collect()
    }
}

/// Lists the manifests, data files and delete files that the scan's filter does not rule out.
struct Files<'a> {
    scan: &'a Scan,
    planner: Arc<Planner>,
}

impl Files<'_> {
    async fn manifests(&self, snapshot: Option<&Snapshot>) -> Result<Manifests> {
        let Some(snapshot) = snapshot else { return Ok(Manifests::default()) };
        let (list, _) =
            self.scan.table.context().manifest_list(&self.scan.metadata, snapshot).await?;
        self.planner.manifests(snapshot, list, &mut ScanMetrics::default())
    }

    /// Returns a task without deletes for each file.
    async fn tasks(&self, manifests: Vec<ManifestFile>) -> Result<Vec<FileTask>> {
        let planner = self.planner.clone();
        let decoded =
            self.scan.table.context().decode_manifests(manifests, move |manifest, bytes| {
                planner.tasks(
                    manifest,
                    &bytes,
                    &DeleteIndex::default(),
                    &mut ScanMetrics::default(),
                )
            });
        decoded.try_concat().await
    }

    async fn deletes(&self, manifests: Vec<ManifestFile>) -> Result<Vec<DeleteFile>> {
        let planner = self.planner.clone();
        let decoded =
            self.scan.table.context().decode_manifests(manifests, move |manifest, bytes| {
                planner.deletes(manifest, &bytes, &mut ScanMetrics::default())
            });
        decoded.try_concat().await
    }

    async fn index(
        &self,
        manifests: &Manifests,
        partitions: &Partitions<'_>,
    ) -> Result<DeleteIndex> {
        DeleteIndex::new(
            &self.scan.metadata,
            self.deletes(partitions.among(self.scan, &manifests.deletes)).await?,
        )
    }
}
