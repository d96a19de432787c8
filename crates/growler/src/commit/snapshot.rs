//! Building a snapshot: its manifests, its manifest list and its entry in the table's metadata.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use futures::TryStreamExt;
use growler_format::manifest::{
    Content, DataFile, ManifestContent, ManifestEntry, ManifestFile, write_manifest_list,
};
use growler_format::properties::ENCRYPTION_KEY_ID;
use growler_format::{
    Error, ErrorKind, FormatVersion, MAIN_BRANCH, Operation, PartitionField, RefKind, Result,
    Snapshot, SnapshotRef, TableMetadata, Transform, Update,
};

use super::manifest_layout::ManifestLayout;
use super::manifests::{ManifestWriter, as_existing, live_manifests};
use super::rewrite_manifests::RewrittenManifests;
use super::summary::{REPLACE_PARTITIONS, summarize};
use super::written_elsewhere::{FilesWrittenElsewhere, check_stored};
use super::{Attempt, Checkpoint, CheckpointChanges, ConflictRules};
use crate::commit::TableOperations;
use crate::io::storage::NewFiles;
use crate::ledger::{LOADS_CHECKPOINT, NewLoads};
use crate::write::Written;

/// Snapshot ids stay below 2^53, above which jq and JavaScript round whole numbers.
pub(super) const ID_LIMIT: i64 = 1 << 53;

/// If a change has been running this long, its commit first checks that orphan removal has not
/// deleted its files.
const LONG_WRITE_MS: i64 = 3_600_000;

/// The data files and delete files that a snapshot adds and removes.
#[derive(Default)]
pub(crate) struct FileChanges {
    pub(crate) added: Vec<DataFile>,
    pub(crate) removed: Vec<DataFile>,
    /// The rows that are new to the table. Rows that only move to another file do not count.
    pub(crate) added_rows: u64,
    pub(crate) deleted_rows: u64,
    /// The added rows that are new versions of deleted ones.
    pub(crate) updated_rows: u64,
    /// The rows of a change feed that were skipped, being no newer than the stored rows.
    pub(crate) skipped_rows: u64,
    pub(crate) storage_wait: std::time::Duration,
    /// Set if the change only moves rows between files, as a compaction does. It is the sequence
    /// number of the snapshot that the rows were read from. The new files get this sequence number,
    /// so that equality deletes committed since then still apply to their rows.
    pub(crate) moved_at_sequence_number: Option<i64>,
}

/// A change to a branch's files. Each attempt to commit it builds a snapshot on the table's latest
/// version.
pub(crate) struct NewSnapshot {
    pub(crate) branch: String,
    pub(crate) files: FileChanges,
    /// What other writers must not have done since the change was planned. `None` if the change
    /// does not depend on existing rows, as with an append or a rewrite of manifests.
    pub(crate) conflict_rules: Option<ConflictRules>,
    pub(crate) checkpoints: CheckpointChanges,
    /// The source files that the snapshot records as loaded.
    pub(crate) loads: NewLoads,
    /// The added files that the caller wrote earlier, perhaps in another process.
    pub(crate) written_elsewhere: FilesWrittenElsewhere,
    /// Extra keys and values for the snapshot's summary, besides the computed ones.
    pub(crate) extra_summary: BTreeMap<String, String>,
    /// The new files that all commit attempts share. They are removed if the commit fails.
    pub(crate) new_files: NewFiles,
    /// Set if the snapshot is the empty first one of a new branch.
    pub(crate) starts_branch: bool,
    /// When the change began to write its first file.
    started_ms: i64,
    pub(super) writer: ManifestWriter,
    pub(super) rewritten_manifests: Option<RewrittenManifests>,
    /// The manifests that list the added files, kept so that a retry need not write them again.
    added_manifests: Option<(FormatVersion, Vec<ManifestFile>)>,
}

impl Written {
    /// Gives the files to `snapshot`, and returns the number of their rows.
    pub(crate) fn add_to(self, snapshot: &mut NewSnapshot) -> u64 {
        let rows = self.files.iter().map(|file| file.record_count as u64).sum();
        snapshot.new_files.add(self.new_files.release());
        snapshot.files.added.extend(self.files);
        snapshot.started_ms = snapshot.started_ms.min(self.started_ms);
        snapshot.files.storage_wait += self.storage_wait;
        rows
    }
}

impl NewSnapshot {
    pub(crate) fn new(table: &TableOperations, branch: &str) -> Self {
        let snapshot_id = (table.runtime().random_id() % ID_LIMIT).max(1);
        Self {
            branch: branch.to_owned(),
            files: FileChanges::default(),
            conflict_rules: None,
            checkpoints: CheckpointChanges::default(),
            loads: NewLoads::default(),
            written_elsewhere: FilesWrittenElsewhere::default(),
            extra_summary: BTreeMap::new(),
            new_files: NewFiles::new(table.storage()),
            starts_branch: false,
            writer: ManifestWriter::new(snapshot_id, table.runtime().uuid()),
            started_ms: table.runtime().now_ms(),
            rewritten_manifests: None,
            added_manifests: None,
        }
    }

    /// The ref that a commit to `branch` moves; none before the first commit to main.
    pub(crate) fn head<'a>(
        metadata: &'a TableMetadata,
        branch: &str,
    ) -> Result<Option<&'a SnapshotRef>> {
        match metadata.reference(branch) {
            Err(_) if branch == MAIN_BRANCH => Ok(None),
            Ok(head) if head.kind == RefKind::Tag => {
                Err(Error::invalid(format!("`{branch}` is a tag, and only a branch can move")))
            }
            head => head.map(Some),
        }
    }

    pub(super) fn is_append(&self) -> bool {
        self.conflict_rules.is_none() && self.rewritten_manifests.is_none()
    }

    pub(super) async fn check_files_survive(&self, table: &TableOperations) -> Result<()> {
        if table.runtime().now_ms() - self.started_ms < LONG_WRITE_MS {
            return Ok(());
        }
        check_stored(table, self.files.added.iter().map(|it| (&it.path, &it.file_size)).collect())
            .await
    }

    /// Resets the change so that it can be planned again. Keeps only the first `kept` added files,
    /// deletes the other new files from storage, and forgets which files were to be removed.
    pub(crate) async fn truncate(&mut self, kept: usize, table: &TableOperations) {
        self.files.added.truncate(kept);
        self.files.removed.clear();
        self.files.deleted_rows = 0;
        self.added_manifests = None;
        let paths: HashSet<&String> = self.files.added.iter().map(|file| &file.path).collect();
        let (needed, others): (Vec<_>, _) =
            self.new_files.release().into_iter().partition(|path| paths.contains(path));
        self.new_files.add(needed);
        let unneeded = NewFiles::new(table.storage());
        unneeded.add(others);
        unneeded.remove().await;
    }

    /// Fails if a concurrent commit conflicts with this change. Otherwise returns the paths of the
    /// data files that this change deletes rows from, but that another writer has since dropped.
    pub(super) async fn check_conflicts(&self, attempt: &Attempt) -> Result<HashSet<String>> {
        match &self.conflict_rules {
            Some(rules) => rules.check(attempt, &self.branch, &self.files).await,
            None => Ok(HashSet::default()),
        }
    }

    pub(super) async fn stage(&mut self, attempt: &mut Attempt) -> Result<()> {
        let metadata = attempt.metadata.clone();
        let head = match self.starts_branch {
            true if metadata.refs().contains_key(&self.branch) => {
                return Err(ref_exists(&self.branch));
            }
            true => None,
            false => Self::head(&metadata, &self.branch)?,
        };
        let parent = head.map(|head| metadata.snapshot(head.snapshot_id)).transpose()?;
        let proven = attempt.table.proven_ancestors();
        let moves = self.checkpoints_with_loads(attempt, parent).await?;
        let checkpoints = moves.summary(&metadata, &self.branch, &proven)?;
        self.check_format(&metadata)?;
        check_files_fit(&metadata, &self.files.added)?;
        self.written_elsewhere.check(&attempt.table, &metadata, parent).await?;
        let dropped = self.check_conflicts(attempt).await?;
        let still_needed = |file: &&DataFile| {
            file.deleted_data_file()
                .is_none_or(|it| !dropped.contains(&*String::from_utf8_lossy(it)))
        };
        let [added, removed] = [&self.files.added, &self.files.removed]
            .map(|files| files.iter().filter(still_needed).collect::<Vec<_>>());
        let changes_files = !added.is_empty() || !removed.is_empty() || self.starts_branch;
        if !changes_files && moves.is_empty() && self.rewritten_manifests.is_none() {
            return Ok(());
        }

        let layout = ManifestLayout::new(&metadata)?;
        let (new, kept) = futures::join!(
            self.added_manifests(attempt, &layout, &added),
            live_manifests(&attempt.table, &metadata, parent)
        );
        let mut manifests = new?;
        let mut kept = kept?;
        if added.len() == self.files.added.len() {
            self.added_manifests = Some((metadata.format_version(), manifests.clone()));
        }
        let inherited = kept.len();
        manifests.extend(self.writer.remove(attempt, &mut kept, &removed).await?);
        let small = match &self.rewritten_manifests {
            Some(regrouped) => {
                manifests.extend(regrouped.replace(&metadata, &mut kept)?);
                Vec::new()
            }
            None => layout.take_mergeable(&metadata, &mut kept, manifests.len()),
        };
        let entries =
            attempt.table.context().manifest_entries(&metadata, small).try_concat().await?;
        let merged = layout.group(&metadata, as_existing(entries), true)?;
        manifests.extend(self.writer.write(attempt, merged, &attempt.new_files).await?);

        let mut snapshot = Snapshot::default();
        snapshot.snapshot_id = self.writer.snapshot_id;
        snapshot.parent_snapshot_id = parent.map(|parent| parent.snapshot_id);
        snapshot.sequence_number = metadata.next_sequence_number();
        snapshot.schema_id = Some(metadata.schema().id());
        let parent = parent.map(Arc::as_ref);
        snapshot.summary =
            summarize(self.operation(), parent, added.into_iter(), removed.into_iter());
        let replaced = inherited - kept.len();
        for (what, count) in
            [("created", manifests.len()), ("kept", kept.len()), ("replaced", replaced)]
        {
            snapshot.summary.insert(format!("manifests-{what}"), count.to_string());
        }
        snapshot.summary.extend(checkpoints.into_iter().chain(self.extra_summary.clone()));
        if self.branch != MAIN_BRANCH && self.operation() != Operation::Replace {
            snapshot.summary.extend(self.conflict_rules.as_ref().map(ConflictRules::summary_entry));
        }
        for manifest in &mut manifests {
            manifest.assign_sequence_number(snapshot.sequence_number);
        }
        manifests.extend(kept);
        let effort = attempt.table.index(metadata.clone()).effort_after(&snapshot, &manifests);
        attempt.index_effort = effort.or(attempt.index_effort);

        let mut reference = head.cloned().unwrap_or(SnapshotRef::new(RefKind::Branch, 0));
        reference.snapshot_id = snapshot.snapshot_id;
        let snapshot = Arc::new(self.write_list(attempt, snapshot, manifests).await?);
        // Give the snapshot log's entry the snapshot's own timestamp. If the entry were later, time
        // travel to the snapshot's timestamp would find its parent instead.
        let time = snapshot.timestamp_ms;
        attempt.apply_at(Update::AddSnapshot { snapshot }, time)?;
        attempt.apply_at(Update::SetSnapshotRef { ref_name: self.branch.clone(), reference }, time)
    }

    /// Returns the snapshot's checkpoint changes. If the snapshot loads source files, this first
    /// stores a record of them, and adds a change that points the loads checkpoint to that record.
    async fn checkpoints_with_loads(
        &self,
        attempt: &Attempt,
        parent: Option<&Arc<Snapshot>>,
    ) -> Result<CheckpointChanges> {
        let Attempt { table, metadata, new_files, .. } = attempt;
        let mut changes = self.checkpoints.clone();
        if !self.loads.is_empty() {
            let expected = table.checkpoints_in(metadata, &self.branch)?.remove(LOADS_CHECKPOINT);
            let id = self.writer.snapshot_id;
            let writing = self.loads.write(
                table.context(),
                metadata,
                parent,
                expected.as_deref(),
                id,
                new_files,
            );
            let value = writing.await?;
            changes.push(Checkpoint { name: LOADS_CHECKPOINT.into(), expected, value });
        }
        Ok(changes)
    }

    fn check_format(&self, metadata: &TableMetadata) -> Result<()> {
        if metadata.properties().contains_key(ENCRYPTION_KEY_ID.key) {
            return Err(Error::unsupported(
                "the table is encrypted, and encryption is not supported",
            ));
        }
        let is_outdated = |file: &DataFile| {
            file.content == Content::PositionDeletes && !file.is_deletion_vector()
        };
        if metadata.format_version() >= FormatVersion::V3
            && self.files.added.iter().any(is_outdated)
        {
            let message = "another writer has upgraded the table to format version \
                3, which takes no position delete files";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(())
    }

    fn operation(&self) -> Operation {
        let FileChanges { added, removed, .. } = &self.files;
        let is_data = |file: &DataFile| file.content == Content::Data;
        match (added.iter().any(is_data), removed.is_empty() && added.iter().all(is_data)) {
            _ if self.files.moved_at_sequence_number.is_some()
                || self.rewritten_manifests.is_some() =>
            {
                Operation::Replace
            }
            (_, true) if !self.extra_summary.contains_key(REPLACE_PARTITIONS) => Operation::Append,
            (true, _) => Operation::Overwrite,
            (false, _) => Operation::Delete,
        }
    }

    async fn added_manifests(
        &self,
        attempt: &Attempt,
        layout: &ManifestLayout,
        added: &[&DataFile],
    ) -> Result<Vec<ManifestFile>> {
        let is_whole = added.len() == self.files.added.len();
        match &self.added_manifests {
            Some((version, manifests))
                if is_whole && *version == attempt.metadata.format_version() =>
            {
                Ok(manifests.clone())
            }
            _ => {
                let entry = |file: &&DataFile| {
                    let mut entry = ManifestEntry::added((*file).clone());
                    entry.sequence_number = self.files.moved_at_sequence_number;
                    entry
                };
                let entries = added.iter().map(entry).collect();
                self.writer
                    .write(
                        attempt,
                        layout.group(&attempt.metadata, entries, false)?,
                        &self.new_files,
                    )
                    .await
            }
        }
    }

    async fn write_list(
        &self,
        attempt: &Attempt,
        mut snapshot: Snapshot,
        mut manifests: Vec<ManifestFile>,
    ) -> Result<Snapshot> {
        let table = &attempt.table;
        let metadata = attempt.metadata.clone();
        assign_row_ids(&metadata, &mut snapshot, &mut manifests);
        let list = self.writer.list_location(&metadata);
        snapshot.manifest_list = Some(list.clone());
        let encoding =
            move || Ok((write_manifest_list(&metadata, &snapshot, &manifests)?, snapshot));
        let (bytes, mut snapshot) = table.runtime().compute(encoding).await?;
        attempt.new_files.write(&list, bytes).await?;
        snapshot.timestamp_ms = table.runtime().now_ms().max(attempt.metadata.last_updated_ms());
        Ok(snapshot)
    }
}

pub(crate) fn ref_exists(name: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("the table has a branch or tag `{name}` already"))
}

/// Fails if the schema has changed so that a new data file no longer fits: a column that the file
/// is partitioned by was dropped, or a column in which it has nulls became an identifier field.
fn check_files_fit(metadata: &TableMetadata, files: &[DataFile]) -> Result<()> {
    let columns = metadata.schema().columns();
    let ids: HashSet<i32> = columns.iter().map(|it| it.field.id).collect();
    let identifiers = metadata.schema().identifier_field_ids();
    for file in files.iter().filter(|file| file.content == Content::Data) {
        let fields = &metadata.spec_by_id(file.spec_id)?.fields;
        let is_lost = |it: &PartitionField| {
            it.transform != Transform::Void && it.source_id.is_some_and(|id| !ids.contains(&id))
        };
        let change = match fields.iter().any(is_lost) {
            true => "dropped a column that these rows are partitioned by",
            false if identifiers.iter().any(|id| file.metrics(*id).null_count > Some(0)) => {
                "made an identifier field of a column in which these rows have nulls"
            }
            false => continue,
        };
        return Err(Error::new(ErrorKind::Conflict, format!("another writer has {change}")));
    }
    Ok(())
}

/// In v3, gives a range of row ids to each data manifest that has none.
pub(super) fn assign_row_ids(
    metadata: &TableMetadata,
    snapshot: &mut Snapshot,
    manifests: &mut [ManifestFile],
) {
    let Some(first) = metadata.next_row_id() else { return };
    let mut next = first;
    let of_data = manifests.iter_mut().filter(|it| it.content == ManifestContent::Data);
    for manifest in of_data.filter(|it| it.first_row_id.is_none()) {
        manifest.first_row_id = Some(next);
        next = next.saturating_add(manifest.rows.live().unwrap_or(0).max(0));
    }
    snapshot.first_row_id = Some(first);
    snapshot.added_rows = Some(next - first);
}
