//! Checking a change against the snapshots that other writers have committed since it was planned.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use growler_format::manifest::{Content, DataFile, ManifestEntry, Status};
use growler_format::{Error, ErrorKind, Operation, Partition, Result, Snapshot, TableMetadata};
use growler_plan::Planner;

use super::{Attempt, FileChanges, TableOperations};

/// Whether `error` is a conflict only with compactions. A compaction moves rows without changing
/// them, so the same change can be planned again on the new version.
///
/// Growler replans its own changes automatically. It cannot replan a [`RowDelta`](crate::RowDelta),
/// because only the caller can find the rows' new positions.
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

/// The rows that a change read, and so depends on.
pub(crate) struct Scope {
    /// A scan planner whose filter matches every row that the change read.
    pub(crate) planner: Arc<Planner>,
    /// Set if the change read whole partitions: the id of their spec, and the partitions.
    pub(crate) partitions: Option<(i32, HashSet<Partition>)>,
}

/// What other writers must not have done since a change was planned. The `forbids_` fields add to a
/// basic rule: another writer must not have removed a file that this change also removes, or
/// deletes rows from. `allows_dropped_files` makes an exception to that rule.
pub(crate) struct ConflictRules {
    pub(crate) scope: Scope,
    /// Whether a data file added within the scope is a conflict.
    pub(crate) forbids_added_rows: bool,
    /// Whether a delete file added within the scope is a conflict.
    pub(crate) forbids_added_deletes: bool,
    /// Whether a data file removed within the scope is a conflict.
    pub(crate) forbids_removed_files: bool,
    /// Whether another writer's delete may drop a data file for which this change writes position
    /// deletes. If that happens, this change commits without the position deletes for that file.
    pub(crate) allows_dropped_files: bool,
}

impl ConflictRules {
    /// Conflicts only with commits that touch the files which the change removes.
    pub(crate) fn for_removed_files(planner: Planner) -> Self {
        Self {
            scope: Scope { planner: Arc::new(planner), partitions: None },
            forbids_added_rows: false,
            forbids_added_deletes: false,
            forbids_removed_files: false,
            allows_dropped_files: false,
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
    /// Turns one check off, so that a test can prove that the commit simulation detects the bug
    /// that results.
    pub(crate) static DISABLED_CHECK: std::cell::Cell<Option<Check>> = const { std::cell::Cell::new(None) };
}

impl Check {
    fn is_enabled(&self) -> bool {
        #[cfg(test)]
        return DISABLED_CHECK.get() != Some(*self);
        #[cfg(not(test))]
        true
    }

    fn description(self) -> &'static str {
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

impl ConflictRules {
    /// Fails if a snapshot committed since the change was planned conflicts with the change.
    /// Otherwise returns the paths of the data files that the change deletes rows from, but that
    /// another writer has since dropped whole.
    pub(super) async fn check(
        &self,
        attempt: &Attempt,
        branch: &str,
        files: &FileChanges,
    ) -> Result<HashSet<String>> {
        let Attempt { table, origin, base, .. } = attempt;
        let concurrent = snapshots_between(origin, &base.metadata, branch)?;
        let with_ids = first_with_row_ids(origin, branch, &concurrent, files);
        self.check_against(table, &base.metadata, &concurrent, with_ids, files).await
    }

    /// Fails if one of `snapshots` did something within the scope that these rules forbid.
    pub(crate) async fn check_scope(
        &self,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        snapshots: &[&Arc<Snapshot>],
    ) -> Result<()> {
        self.check_against(table, metadata, snapshots, None, &FileChanges::default())
            .await
            .map(drop)
    }

    /// Checks `files` against the `concurrent` snapshots, and returns the same as `check`.
    /// `with_ids` is the snapshot, if any, that first gave row ids to the rows that `files`
    /// rewrites.
    async fn check_against(
        &self,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        concurrent: &[&Arc<Snapshot>],
        with_ids: Option<&Arc<Snapshot>>,
        files: &FileChanges,
    ) -> Result<HashSet<String>> {
        let ours = TouchedFiles::new(files);
        let mut dropped = HashSet::default();
        // A conflict with a compaction can be solved by replanning, so hold it back and check the
        // remaining snapshots. Any other conflict is final, and is returned at once.
        let mut compaction = None;
        let mut lose_to = |theirs: &Snapshot, message: String| {
            let error = Error::new(ErrorKind::Conflict, message).with_value(theirs.snapshot_id);
            if theirs.operation() != Some(Operation::Replace)
                || files.moved_at_sequence_number.is_some()
            {
                return Err(error);
            }
            compaction.get_or_insert(error.with_source(RowsMoved));
            Ok(())
        };
        let mut rows_moved = false;
        if let Some(theirs) = with_ids {
            let id = theirs.snapshot_id;
            let message = format!("snapshot {id} gave ids to the rows that this change rewrites");
            lose_to(theirs, message)?;
        }
        for theirs in concurrent {
            if !self.forbids_added_rows && theirs.operation() == Some(Operation::Append) {
                continue;
            }
            let (mut manifests, _) = table.context().manifest_list(metadata, theirs).await?;
            manifests.retain(|manifest| manifest.added_snapshot_id == theirs.snapshot_id);
            let mut manifests = table.context().manifest_entries(metadata, manifests);
            while let Some(entries) = manifests.try_next().await? {
                for entry in
                    entries.iter().filter(|entry| entry.snapshot_id == Some(theirs.snapshot_id))
                {
                    let file = &entry.file;
                    if self.allows_dropped_files
                        && (entry.status, theirs.operation())
                            == (Status::Deleted, Some(Operation::Delete))
                        && ours.deleted_from.contains_key(file.path.as_str())
                    {
                        dropped.insert(file.path.clone());
                    } else if let Some(check) = self
                        .failed_checks(metadata, theirs, entry, &ours, rows_moved)
                        .find(Check::is_enabled)
                    {
                        let operation = theirs.operation().map_or("change", Operation::name);
                        let message = format!(
                            "another writer's {operation}, snapshot {}, {}: {}",
                            theirs.snapshot_id,
                            check.description(),
                            file.path
                        );
                        lose_to(theirs, message)?;
                        rows_moved = true;
                    }
                }
            }
        }
        compaction.map_or(Ok(dropped), Err)
    }

    /// Returns the checks that fail for one manifest entry in another writer's snapshot.
    ///
    /// `rows_moved` means that a compaction has moved this change's rows to other files. The rows
    /// could now be in any file within the scope, so it is then a conflict to add a delete file or
    /// remove a data file anywhere in the scope.
    fn failed_checks(
        &self,
        metadata: &TableMetadata,
        theirs: &Snapshot,
        entry: &ManifestEntry,
        ours: &TouchedFiles<'_>,
        rows_moved: bool,
    ) -> impl Iterator<Item = Check> {
        let file = &entry.file;
        let changes_rows = theirs.operation() != Some(Operation::Replace);
        let is_data = file.content == Content::Data;
        let added_data = entry.status == Status::Added && is_data;
        let added_deletes = entry.status == Status::Added && !is_data;
        let removed_data = entry.status == Status::Deleted && is_data;
        let removed_deletes = entry.status == Status::Deleted && !is_data;
        let target = file.deleted_data_file().and_then(|path| std::str::from_utf8(path).ok());
        let is_global = metadata.spec_by_id(file.spec_id).is_ok_and(|spec| spec.is_unpartitioned());
        let applies_to = |files: &HashMap<&str, &DataFile>| match target {
            Some(path) => files.contains_key(path),
            None => files.values().any(|it| {
                is_global || (it.spec_id, &it.partition) == (file.spec_id, &file.partition)
            }),
        };
        // If this change only moves rows, they keep their sequence number. Another writer's
        // equality delete then still applies to them in their new files.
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
                removed_deletes && !changes_rows && ours.removed_deletes.contains(path),
            ),
            (
                Check::DeletedFromOurFile,
                added_deletes && changes_rows && !follows_rows && applies_to(&ours.removed),
            ),
            // An equality delete applies to one partition of one spec. If this change moves rows to
            // another spec, the delete could miss rows that leave that partition, or hit rows that
            // enter it.
            (
                Check::DeletedAcrossSpecs,
                added_deletes
                    && follows_rows
                    && ours.changes_spec
                    && !is_global
                    && (applies_to(&ours.removed)
                        || ours.moved_to.as_ref().is_some_and(applies_to)),
            ),
            // A deletion vector supersedes all other position deletes for its data file. If both
            // writers delete from one file and either uses a vector, some deletes would be lost.
            (
                Check::SecondVector,
                added_deletes
                    && file.content == Content::PositionDeletes
                    && (ours.writes_vectors || file.is_deletion_vector())
                    && applies_to(&ours.deleted_from),
            ),
            (
                Check::AddedRows,
                self.forbids_added_rows && added_data && changes_rows && self.scope.may_hold(file),
            ),
            (
                Check::AddedDeletes,
                (self.forbids_added_deletes || rows_moved)
                    && added_deletes
                    && changes_rows
                    && self.scope.may_hold(file),
            ),
            (
                Check::RemovedRows,
                (self.forbids_removed_files || rows_moved)
                    && removed_data
                    && self.scope.may_hold(file),
            ),
        ];
        checks.into_iter().filter_map(|(check, failed)| failed.then_some(check))
    }
}

/// The files that a change touches, by path.
struct TouchedFiles<'a> {
    removed: HashMap<&'a str, &'a DataFile>,
    removed_deletes: HashSet<&'a str>,
    /// Maps the path of each data file that gets position deletes to its new delete file. The two
    /// files have the same partition.
    deleted_from: HashMap<&'a str, &'a DataFile>,
    writes_vectors: bool,
    /// The new files, if the change only moves rows between files, as a compaction does.
    moved_to: Option<HashMap<&'a str, &'a DataFile>>,
    changes_spec: bool,
}

impl<'a> TouchedFiles<'a> {
    fn new(files: &'a FileChanges) -> Self {
        let removed = files.removed.iter().filter(|file| file.content == Content::Data);
        let added = files.added.iter().map(|file| (file.path.as_str(), file));
        let new_spec = files.added.first().map(|file| file.spec_id);
        Self {
            moved_to: files.moved_at_sequence_number.map(|_| added.collect()),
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

/// If this change rewrites rows that had no row ids when it read them, finds the first concurrent
/// snapshot that assigned row ids. That can happen after an upgrade to v3. It is a conflict,
/// because committing the rewritten files would give the same rows different ids.
fn first_with_row_ids<'a>(
    origin: &TableMetadata,
    branch: &str,
    concurrent: &[&'a Arc<Snapshot>],
    files: &FileChanges,
) -> Option<&'a Arc<Snapshot>> {
    let head = origin.refs().get(branch).and_then(|head| origin.snapshot(head.snapshot_id).ok());
    let moves_rows = (files.deleted_rows > 0 || files.moved_at_sequence_number.is_some())
        && files.added.iter().any(|file| file.content == Content::Data);
    let lack_ids = moves_rows && head.is_some_and(|head| head.first_row_id.is_none());
    concurrent.iter().copied().find(|theirs| lack_ids && theirs.first_row_id.is_some())
}

/// The snapshots that `branch` has gained between `then` and `now`, oldest first.
fn snapshots_between<'a>(
    then: &TableMetadata,
    now: &'a TableMetadata,
    branch: &str,
) -> Result<Vec<&'a Arc<Snapshot>>> {
    let [start, end] =
        [then, now].map(|metadata| metadata.refs().get(branch).map(|head| head.snapshot_id));
    let head = end.map(|id| now.snapshot(id)).transpose()?;
    let ancestry = head.into_iter().flat_map(|head| now.ancestry(head));
    let mut concurrent: Vec<_> =
        ancestry.take_while(|snapshot| Some(snapshot.snapshot_id) != start).collect();
    if concurrent.last().map_or(end, |oldest| oldest.parent_snapshot_id) != start {
        let at = end.map_or("gone".to_owned(), |id| format!("at snapshot {id}"));
        let message = format!(
            "`{branch}` is now {at}, and its history does not show what has changed since this change \
             was planned; it was rolled back, or lost snapshots"
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    concurrent.reverse();
    Ok(concurrent)
}
