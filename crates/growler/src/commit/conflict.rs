//! Checking a change against the snapshots that other writers have committed since it was planned.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use growler_format::manifest::{Content, DataFile, ManifestEntry, Status};
use growler_format::{Error, ErrorKind, Operation, Partition, Result, Snapshot, TableMetadata};
use growler_plan::Planner;

use super::{Draft, FileChanges};

/// Whether `error` is a conflict with compactions alone. Those change no row, so the change that
/// failed can be worked out again as it is.
///
/// Growler does that by itself, except after [`delete_positions`](crate::Transaction::delete_positions),
/// whose positions only the caller can find again.
pub fn lost_to_compaction(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<RowsMoved>())
}

#[derive(Debug)]
struct RowsMoved;

impl std::fmt::Display for RowsMoved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a compaction has moved the rows to other files")
    }
}

impl std::error::Error for RowsMoved {}

/// The rows whose presence or absence a change depended on.
pub(crate) struct Scope {
    /// Holds a filter that those rows match.
    pub(crate) planner: Arc<Planner>,
    /// Under this spec, they are exactly those of these partitions.
    pub(crate) partitions: Option<(i32, HashSet<Partition>)>,
}

/// What must not have happened to the table for a change to be still right.
pub(crate) struct Guard {
    pub(crate) scope: Scope,
    /// No row may have been added within the scope.
    pub(crate) serializable: bool,
    /// No row may have been deleted within the scope by a delete file.
    pub(crate) no_new_deletes: bool,
    /// No data file may have been removed within the scope.
    pub(crate) no_removals: bool,
    /// The data files that get position deletes may have been dropped whole by another delete.
    pub(crate) tolerates_drops: bool,
}

impl Guard {
    /// For a change that only what others do to the very files that it removes can rule out.
    pub(crate) fn of_own_files(planner: Planner) -> Self {
        Self {
            scope: Scope { planner: Arc::new(planner), partitions: None },
            serializable: false,
            no_new_deletes: false,
            no_removals: false,
            tolerates_drops: false,
        }
    }
}

/// One way in which another writer's snapshot can rule a change out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    AddedRows,
    AddedDeletes,
    RemovedRows,
    RemovedOurFile,
    DeletedFromOurFile,
    SecondVector,
    DeletedAcrossSpecs,
}

#[cfg(test)]
thread_local! {
    /// Lets the simulation show that it notices when a check is missing.
    pub(crate) static DISABLED_CHECK: std::cell::Cell<Option<Check>> = const { std::cell::Cell::new(None) };
}

impl Check {
    fn is_enabled(&self) -> bool {
        #[cfg(test)]
        return DISABLED_CHECK.get() != Some(*self);
        #[cfg(not(test))]
        true
    }

    fn deed(self) -> &'static str {
        match self {
            Self::AddedRows => "added rows that this change may concern",
            Self::AddedDeletes => "deleted rows that this change may concern",
            Self::RemovedRows => "removed a file that this change may concern",
            Self::RemovedOurFile => "removed a file that this change works on",
            Self::DeletedFromOurFile => "deleted rows from a file that this change replaces",
            Self::SecondVector => "deleted rows from a file that this change deletes from",
            Self::DeletedAcrossSpecs => {
                "deleted by key where this change moves rows to another spec"
            }
        }
    }
}

impl Scope {
    pub(crate) fn may_hold(&self, file: &DataFile) -> bool {
        match &self.partitions {
            Some((spec_id, partitions)) if *spec_id == file.spec_id => {
                partitions.contains(&file.partition)
            }
            _ => self.planner.may_match(file),
        }
    }
}

impl Guard {
    /// Returns the data files that have been dropped since, and so need no position deletes.
    pub(super) async fn check(
        &self,
        draft: &Draft,
        branch: &str,
        files: &FileChanges,
    ) -> Result<HashSet<String>> {
        let (metadata, ours) = (&draft.base.metadata, Footprint::new(files));
        let mut dropped = HashSet::default();
        let rivals = rivals(&draft.origin, metadata, branch)?;
        // A conflict with a compaction is told only if no other rival rules the change out.
        let mut compaction = None;
        let mut lose_to = |rival: &Snapshot, message: String| {
            let error = Error::new(ErrorKind::Conflict, message).with_value(rival.snapshot_id);
            if rival.operation() != Some(Operation::Replace) || files.moved_from.is_some() {
                return Err(error);
            }
            compaction.get_or_insert(error.with_source(RowsMoved));
            Ok(())
        };
        let mut rows_moved = false;
        if let Some(rival) = giver_of_row_ids(&draft.origin, branch, &rivals, files) {
            let id = rival.snapshot_id;
            lose_to(
                rival,
                format!("snapshot {id} gave ids to the rows that this change rewrites"),
            )?;
        }
        for rival in rivals {
            if !self.serializable && rival.operation() == Some(Operation::Append) {
                continue;
            }
            let (mut manifests, _) = draft.table.context().manifest_list(metadata, rival).await?;
            manifests.retain(|manifest| manifest.added_snapshot_id == rival.snapshot_id);
            let mut manifests = draft.table.context().manifest_entries(metadata, manifests);
            while let Some(entries) = manifests.try_next().await? {
                for entry in
                    entries.iter().filter(|entry| entry.snapshot_id == Some(rival.snapshot_id))
                {
                    let file = &entry.file;
                    if self.tolerates_drops
                        && (entry.status, rival.operation())
                            == (Status::Deleted, Some(Operation::Delete))
                        && ours.deleted_from.contains_key(file.path.as_str())
                    {
                        dropped.insert(file.path.clone());
                    } else if let Some(check) = self
                        .failed(metadata, rival, entry, &ours, rows_moved)
                        .find(Check::is_enabled)
                    {
                        let operation = rival.operation().map_or("change", Operation::name);
                        let message = format!(
                            "another writer's {operation}, snapshot {}, {}: {}",
                            rival.snapshot_id,
                            check.deed(),
                            file.path
                        );
                        lose_to(rival, message)?;
                        rows_moved = true;
                    }
                }
            }
        }
        compaction.map_or(Ok(dropped), Err)
    }

    /// Once a compaction has moved the change's rows, their files are unknown, and so any removal
    /// within the scope may concern them.
    fn failed(
        &self,
        metadata: &TableMetadata,
        rival: &Snapshot,
        entry: &ManifestEntry,
        ours: &Footprint<'_>,
        rows_moved: bool,
    ) -> impl Iterator<Item = Check> {
        let (file, changes_rows) = (&entry.file, rival.operation() != Some(Operation::Replace));
        let is =
            |status, is_data| entry.status == status && (file.content == Content::Data) == is_data;
        let (added_data, added_deletes, removed_data) =
            (is(Status::Added, true), is(Status::Added, false), is(Status::Deleted, true));
        let target = file.deleted_data_file().and_then(|path| std::str::from_utf8(path).ok());
        let is_global = metadata.spec_by_id(file.spec_id).is_ok_and(|spec| spec.is_unpartitioned());
        let applies_to = |files: &HashMap<&str, &DataFile>| match target {
            Some(path) => files.contains_key(path),
            None => files.values().any(|it| {
                is_global || (it.spec_id, &it.partition) == (file.spec_id, &file.partition)
            }),
        };
        // Rows that only move keep their sequence number, so a later equality delete finds them.
        let follows_rows = ours.moved_to.is_some() && file.content == Content::EqualityDeletes;
        let path = file.path.as_str();
        let checks = [
            (
                Check::RemovedOurFile,
                removed_data
                    && (ours.removed.contains_key(path) || ours.deleted_from.contains_key(path)),
            ),
            (
                Check::RemovedOurFile,
                is(Status::Deleted, false) && !changes_rows && ours.removed_deletes.contains(path),
            ),
            (
                Check::DeletedFromOurFile,
                added_deletes && changes_rows && !follows_rows && applies_to(&ours.removed),
            ),
            // But it is confined to a partition of one spec, which rows may have left or entered.
            (
                Check::DeletedAcrossSpecs,
                added_deletes
                    && follows_rows
                    && ours.changes_spec
                    && !is_global
                    && (applies_to(&ours.removed)
                        || ours.moved_to.as_ref().is_some_and(applies_to)),
            ),
            // A vector stands for all of its file's position deletes, so it would hide the other's.
            (
                Check::SecondVector,
                added_deletes
                    && file.content == Content::PositionDeletes
                    && (ours.writes_vectors || file.is_deletion_vector())
                    && applies_to(&ours.deleted_from),
            ),
            (
                Check::AddedRows,
                self.serializable && added_data && changes_rows && self.scope.may_hold(file),
            ),
            (
                Check::AddedDeletes,
                (self.no_new_deletes || rows_moved)
                    && added_deletes
                    && changes_rows
                    && self.scope.may_hold(file),
            ),
            (
                Check::RemovedRows,
                (self.no_removals || rows_moved) && removed_data && self.scope.may_hold(file),
            ),
        ];
        checks.into_iter().filter_map(|(check, failed)| failed.then_some(check))
    }
}

/// The data files that a change touches, by path.
struct Footprint<'a> {
    removed: HashMap<&'a str, &'a DataFile>,
    removed_deletes: HashSet<&'a str>,
    /// Each with its new delete file, which has the same partition.
    deleted_from: HashMap<&'a str, &'a DataFile>,
    writes_vectors: bool,
    /// The new files, if rows only move.
    moved_to: Option<HashMap<&'a str, &'a DataFile>>,
    changes_spec: bool,
}

impl<'a> Footprint<'a> {
    fn new(files: &'a FileChanges) -> Self {
        let removed = files.removed.iter().filter(|file| file.content == Content::Data);
        let added = files.added.iter().map(|file| (file.path.as_str(), file));
        let new_spec = files.added.first().map(|file| file.spec_id);
        Self {
            moved_to: files.moved_from.map(|_| added.collect()),
            changes_spec: new_spec.is_some_and(|id| removed.clone().any(|file| file.spec_id != id)),
            removed: removed.map(|file| (file.path.as_str(), file)).collect(),
            removed_deletes: (files.removed.iter())
                .filter(|file| file.content != Content::Data)
                .map(|file| file.path.as_str())
                .collect(),
            deleted_from: files
                .added
                .iter()
                .filter_map(|file| Some((file.referenced_data_file.as_deref()?, file)))
                .collect(),
            writes_vectors: files.added.iter().any(DataFile::is_deletion_vector),
        }
    }
}

/// The first snapshot after an upgrade to v3 gives old rows their ids. Files that were rewritten
/// before then lack those ids, and would give the rows new ones.
fn giver_of_row_ids<'a>(
    origin: &TableMetadata,
    branch: &str,
    rivals: &[&'a Arc<Snapshot>],
    files: &FileChanges,
) -> Option<&'a Arc<Snapshot>> {
    let head = origin.refs().get(branch).and_then(|head| origin.snapshot(head.snapshot_id).ok());
    let moves_rows = (files.deleted_rows > 0 || files.moved_from.is_some())
        && files.added.iter().any(|file| file.content == Content::Data);
    let lack_ids = moves_rows && head.is_some_and(|head| head.first_row_id.is_none());
    rivals.iter().copied().find(|rival| lack_ids && rival.first_row_id.is_some())
}

/// The snapshots that `branch` has gained between `then` and `now`, oldest first.
fn rivals<'a>(
    then: &TableMetadata,
    now: &'a TableMetadata,
    branch: &str,
) -> Result<Vec<&'a Arc<Snapshot>>> {
    let [start, end] =
        [then, now].map(|metadata| metadata.refs().get(branch).map(|head| head.snapshot_id));
    let head = end.map(|id| now.snapshot(id)).transpose()?;
    let ancestry = head.into_iter().flat_map(|head| now.ancestry(head));
    let mut rivals: Vec<_> =
        ancestry.take_while(|snapshot| Some(snapshot.snapshot_id) != start).collect();
    if rivals.last().map_or(end, |oldest| oldest.parent_snapshot_id) != start {
        let at = end.map_or("gone".to_owned(), |id| format!("at snapshot {id}"));
        let message = format!(
            "`{branch}` is now {at}, and was rolled back or lost \
                snapshots since this change was planned"
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    rivals.reverse();
    Ok(rivals)
}
