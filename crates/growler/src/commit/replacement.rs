//! The commit that erasure makes: it points branches and tags at *replacements*, new snapshots that
//! keep no trace of the removed files.
//!
//! An ordinary snapshot lists the files that it removed, with their column bounds. A replacement
//! does not, so a concurrent writer's conflict check could not see those removals. A replacement
//! therefore has no parent: a writer that planned on the old snapshot finds its history gone, and
//! fails.

use std::sync::Arc;

use growler_format::manifest::{
    DataFile, ManifestEntry, ManifestFile, Status, write_manifest, write_manifest_list,
};
use growler_format::{
    Error, ErrorKind, Operation, Result, Snapshot, SnapshotRef, TableMetadata, Update,
};

use super::manifest_layout::ManifestLayout;
use super::snapshot::{ID_LIMIT, assign_row_ids};
use super::summary::summarize;
use super::{Change, Claim, PendingCommit, TableOperations, ancestry};
use crate::catalog::metadata_folder;
use crate::io::storage::NewFiles;

/// New snapshots for some of a table's refs. They are valid only for the version `planned_on`.
pub(crate) struct Replacements {
    table: TableOperations,
    planned_on: Arc<TableMetadata>,
    /// The table's metadata with the new snapshots so far, for assigning sequence numbers and row
    /// ids.
    staged: Arc<TableMetadata>,
    updates: Vec<Update>,
    successors: Vec<(i64, i64)>,
    new_files: NewFiles,
    next: Snapshot,
    manifests: Vec<ManifestFile>,
}

impl Replacements {
    pub(crate) fn new(table: &TableOperations, metadata: &Arc<TableMetadata>) -> Self {
        Self {
            table: table.clone(),
            planned_on: metadata.clone(),
            staged: metadata.clone(),
            updates: Vec::new(),
            successors: Vec::new(),
            new_files: NewFiles::new(table.storage()),
            next: empty_snapshot(table),
            manifests: Vec::new(),
        }
    }

    /// Adds an existing manifest, unchanged, to the snapshot that is being built.
    pub(crate) fn keep(&mut self, manifest: ManifestFile) {
        self.manifests.push(manifest);
    }

    /// Writes `entries` to new manifests of the snapshot that is being built. The entries must
    /// already have their sequence numbers.
    pub(crate) async fn list(&mut self, mut entries: Vec<ManifestEntry>) -> Result<()> {
        // Mark every entry as existing, not added. When Iceberg Java expires a snapshot outside
        // main's history, it may delete the files which that snapshot added, even if another
        // snapshot shares them.
        entries.iter_mut().for_each(|entry| entry.status = Status::Existing);
        let runtime = self.table.runtime();
        for entries in ManifestLayout::new(&self.staged)?.group(&self.staged, entries, false)? {
            let metadata = self.staged.clone();
            let path = format!("{}/{}-m0.avro", metadata_folder(&metadata), runtime.uuid());
            let id = self.next.snapshot_id;
            let encoding = move || write_manifest(&metadata, path, id, &entries);
            let (mut manifest, bytes) = runtime.compute(encoding).await?;
            manifest.assign_sequence_number(self.staged.next_sequence_number());
            self.new_files.write(&manifest.path, bytes).await?;
            self.manifests.push(manifest);
        }
        Ok(())
    }

    /// Finishes the snapshot that is being built, which replaces `old` as the head of `refs`.
    /// `added` and `removed` are the files by which the two snapshots differ.
    pub(crate) async fn finish_snapshot(
        &mut self,
        old: &Arc<Snapshot>,
        schema_id: i32,
        refs: &[String],
        [added, removed]: [&[DataFile]; 2],
    ) -> Result<()> {
        let runtime = self.table.runtime();
        let mut snapshot = std::mem::replace(&mut self.next, empty_snapshot(&self.table));
        let mut manifests = std::mem::take(&mut self.manifests);
        let id = snapshot.snapshot_id;
        snapshot.sequence_number = self.staged.next_sequence_number();
        snapshot.timestamp_ms = runtime.now_ms().max(self.staged.last_updated_ms());
        snapshot.schema_id = Some(schema_id);
        snapshot.summary = summarize(Operation::Overwrite, Some(old), added.iter(), removed.iter());
        snapshot.summary.extend(self.table.inherited_checkpoints(&self.planned_on, old)?);
        assign_row_ids(&self.staged, &mut snapshot, &mut manifests);
        let list = format!("{}/snap-{id}-0-{}.avro", metadata_folder(&self.staged), runtime.uuid());
        snapshot.manifest_list = Some(list.clone());
        self.new_files
            .write(&list, write_manifest_list(&self.staged, &snapshot, &manifests)?)
            .await?;

        let time = snapshot.timestamp_ms;
        let adding = Update::AddSnapshot { snapshot: Arc::new(snapshot) };
        Arc::make_mut(&mut self.staged).apply(&adding, time)?;
        self.updates.push(adding);
        for name in refs {
            let mut reference: SnapshotRef = self.planned_on.reference(name)?.clone();
            reference.snapshot_id = id;
            self.updates.push(Update::SetSnapshotRef { ref_name: name.clone(), reference });
        }
        self.successors.push((old.snapshot_id, id));
        Ok(())
    }

    /// Moves the refs and removes the snapshots `expiring`, in one commit. Fails with a conflict if
    /// another writer has changed any ref or snapshot since the replacements were planned.
    pub(crate) async fn commit(mut self, expiring: Vec<i64>, claim: Claim) -> Result<()> {
        self.updates.push(ancestry::before_replacement(&self.planned_on, &self.successors)?);
        self.updates.push(Update::RemoveSnapshots { snapshot_ids: expiring });
        let Self { table, planned_on, updates, new_files, .. } = self;
        let mut pending = PendingCommit::planned_on(&table, planned_on.clone());
        pending.claim = claim;
        pending.changes.push(Change::Derived(Box::new(move |now| {
            let then = &*planned_on;
            let is_same = (then.refs(), then.snapshots(), then.schema(), then.format_version())
                == (now.refs(), now.snapshots(), now.schema(), now.format_version());
            let overtaken = || Error::new(ErrorKind::Conflict, "another writer committed first");
            is_same.then(|| updates.clone()).ok_or_else(overtaken)
        })));
        // Release the files so that dropping this future does not delete them. Once sent, the
        // commit may land even if the future is dropped.
        let written = new_files.release();
        let outcome = pending.commit().await;
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            new_files.add(written);
            new_files.remove().await;
        }
        outcome.map(drop)
    }
}

fn empty_snapshot(table: &TableOperations) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.snapshot_id = (table.runtime().random_id() % ID_LIMIT).max(1);
    snapshot
}
