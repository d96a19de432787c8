//! The manifests that a new snapshot keeps, rewrites and adds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::{HashMap, HashSet};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::{
    DataFile, ManifestContent, ManifestEntry, ManifestFile, Status, write_manifest,
};
use growler_format::{
    Error, ErrorKind, Partition, PrimitiveType, Result, Snapshot, TableMetadata, ValueRef,
};
use uuid::Uuid;

use super::Attempt;
use crate::catalog::metadata_folder;
use crate::commit::TableOperations;
use crate::io::storage::NewFiles;

/// Names and writes the manifests of one new snapshot. Every attempt to commit that snapshot uses
/// the same writer.
pub(super) struct ManifestWriter {
    pub(super) snapshot_id: i64,
    name: Uuid,
    files_started: AtomicUsize,
}

impl ManifestWriter {
    pub(super) fn new(snapshot_id: i64, name: Uuid) -> Self {
        Self { snapshot_id, name, files_started: AtomicUsize::new(0) }
    }

    pub(super) fn list_location(&self, metadata: &TableMetadata) -> String {
        let Self { snapshot_id, name, .. } = self;
        format!(
            "{}/snap-{snapshot_id}-{}-{name}.avro",
            metadata_folder(metadata),
            self.next_number()
        )
    }

    fn next_number(&self) -> usize {
        self.files_started.fetch_add(1, Ordering::Relaxed)
    }

    /// Writes a manifest for each group of entries. `owner` tracks the new files, so that they can
    /// be removed if the commit fails.
    pub(super) async fn write(
        &self,
        attempt: &Attempt,
        groups: Vec<Vec<ManifestEntry>>,
        owner: &NewFiles,
    ) -> Result<Vec<ManifestFile>> {
        let writes = groups.into_iter().map(|entries| async move {
            let folder = metadata_folder(&attempt.metadata);
            let path = format!("{folder}/{}-m{}.avro", self.name, self.next_number());
            let metadata = attempt.metadata.clone();
            let id = self.snapshot_id;
            let encode = move || write_manifest(&metadata, path, id, &entries);
            let (manifest, bytes) = attempt.table.runtime().compute(encode).await?;
            owner.write(&manifest.path, bytes).await.map(|()| manifest)
        });
        // Wait for every write even if one fails. A write that was still running could create its
        // file after the clean-up, and leave an orphan.
        let results: Vec<Result<ManifestFile>> =
            stream::iter(writes.collect::<Vec<_>>()).buffered(16).collect().await;
        results.into_iter().collect()
    }

    /// Takes out of `manifests` each manifest that lists a file in `removed`. Writes and returns
    /// their replacements, in which the removed files are marked deleted.
    pub(super) async fn remove(
        &self,
        attempt: &Attempt,
        manifests: &mut Vec<ManifestFile>,
        removed: &[&DataFile],
    ) -> Result<Vec<ManifestFile>> {
        let mut found: HashMap<(String, Option<i64>), bool> =
            removed.iter().map(|file| (identity(file), false)).collect();
        let mut partitions: HashMap<(i32, ManifestContent), HashSet<&Partition>> =
            HashMap::default();
        for file in removed {
            partitions
                .entry((file.spec_id, file.content.into()))
                .or_default()
                .insert(&file.partition);
        }
        let may_list = |manifest: &&ManifestFile| {
            partitions
                .get(&(manifest.spec_id, manifest.content))
                .is_some_and(|it| may_hold(&attempt.metadata, manifest, it))
        };
        let candidates: Vec<ManifestFile> = manifests.iter().filter(may_list).cloned().collect();

        let mut replacements = Vec::new();
        let mut replaced = HashSet::default();
        let listed =
            attempt.table.context().manifest_entries(&attempt.metadata, candidates.clone());
        let mut listed = listed.zip(stream::iter(candidates));
        while let Some((entries, manifest)) = listed.next().await {
            let mut entries = as_existing(entries?);
            for entry in &mut entries {
                if let Some(is_found) = found.get_mut(&identity(&entry.file)) {
                    *is_found = true;
                    entry.status = Status::Deleted;
                    entry.snapshot_id = Some(self.snapshot_id);
                }
            }
            if entries.iter().any(|entry| entry.status == Status::Deleted) {
                replacements.extend(self.write(attempt, vec![entries], &attempt.new_files).await?);
                replaced.insert(manifest.path);
            }
        }
        if let Some(((path, _), _)) = found.into_iter().filter(|(_, is_found)| !is_found).min() {
            let message = "another writer has removed it from the table";
            return Err(Error::new(ErrorKind::Conflict, message).in_file(path));
        }
        manifests.retain(|manifest| !replaced.contains(&manifest.path));
        Ok(replacements)
    }
}

/// Identifies a file by its path and offset, since several deletion vectors can share one path.
fn identity(file: &DataFile) -> (String, Option<i64>) {
    (file.path.clone(), file.content_offset)
}

/// Keeps only the live entries, and gives them the status `Existing` for use in a new manifest.
pub(super) fn as_existing(mut entries: Vec<ManifestEntry>) -> Vec<ManifestEntry> {
    entries.retain(|entry| entry.status != Status::Deleted);
    entries.iter_mut().for_each(|entry| entry.status = Status::Existing);
    entries
}

/// Whether the manifest's partition ranges may include any of `partitions`. Only integers and
/// strings are compared, since they are the common case and every writer orders them alike. Any
/// other value counts as a match.
pub(crate) fn may_hold(
    metadata: &TableMetadata,
    manifest: &ManifestFile,
    partitions: &HashSet<&Partition>,
) -> bool {
    fn bound<'a>(ty: &PrimitiveType, bytes: &'a Option<Vec<u8>>) -> Option<ValueRef<'a>> {
        let value = ValueRef::from_bytes(ty, bytes.as_ref()?)?;
        (*ty == PrimitiveType::String || value.as_integer().is_some()).then_some(value)
    }
    let types = metadata
        .spec_by_id(manifest.spec_id)
        .map(|spec| metadata.partition_types(spec))
        .unwrap_or_default();
    let ranges = manifest.partitions.iter().flatten().zip(&types);
    let ranges: Vec<_> = ranges
        .map(|(range, ty)| bound(ty, &range.lower_bound).zip(bound(ty, &range.upper_bound)))
        .collect();
    partitions.iter().any(|partition| {
        partition.iter().zip(&ranges).all(|(value, range)| {
            value
                .as_ref()
                .zip(*range)
                .is_none_or(|(value, (low, high))| (low..=high).contains(&value.as_ref()))
        })
    })
}

/// Returns the manifests of the snapshot `parent` that still list a live file. If a v1 manifest
/// list omits a manifest's file and row counts, this reads the manifest to fill them in.
pub(crate) async fn live_manifests(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    parent: Option<&Arc<Snapshot>>,
) -> Result<Vec<ManifestFile>> {
    let Some(parent) = parent else { return Ok(Vec::new()) };
    let (mut manifests, _) = table.context().manifest_list(metadata, parent).await?;
    let uncounted =
        manifests.iter_mut().filter(|it| it.files.total().and(it.rows.total()).is_none());
    let counting = uncounted.map(|manifest| async move {
        let entries =
            table.context().manifest_entries(metadata, vec![manifest.clone()]).try_concat().await?;
        let ranges = manifest.partitions.take();
        manifest.summarize(&entries, &[]);
        manifest.partitions = ranges;
        Ok(())
    });
    join_all(counting).await.into_iter().collect::<Result<()>>()?;
    manifests.retain(|manifest| manifest.files.live() != Some(0));
    Ok(manifests)
}
