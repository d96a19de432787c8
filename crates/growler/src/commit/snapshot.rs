//! Building a snapshot: its manifests, its manifest list and its entry in the table's metadata.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::{
    DataFile, ManifestContent, ManifestEntry, ManifestFile, Status, write_manifest,
    write_manifest_list,
};
use growler_format::{
    Error, FormatVersion, MAIN_BRANCH, Operation, RefKind, Result, Snapshot, SnapshotRef,
    TableMetadata, Update,
};
use uuid::Uuid;

use super::Draft;
use super::arrange::Policy;
use super::summary::summarize;
use crate::Table;
use crate::storage::NewFiles;
use crate::write::Written;

/// A change to a table's files, which can be staged on one version after another.
pub(crate) struct NewSnapshot {
    id: i64,
    added: Vec<DataFile>,
    /// Written on the first attempt and used by the later ones, with the format version they are in.
    added_manifests: Option<(FormatVersion, Vec<ManifestFile>)>,
    /// The files that every attempt needs.
    pub(super) new_files: NewFiles,
    name: Uuid,
    manifests_started: AtomicUsize,
}

impl NewSnapshot {
    pub(super) fn append(table: &Table, written: Written) -> Self {
        Self {
            id: table.runtime().random_id(),
            added: written.files,
            added_manifests: None,
            new_files: written.new_files,
            name: table.runtime().uuid(),
            manifests_started: AtomicUsize::new(0),
        }
    }

    pub(super) async fn stage(&mut self, draft: &mut Draft<'_>) -> Result<()> {
        let (table, metadata) = (draft.table, draft.metadata.clone());
        if metadata.properties().contains_key("encryption.key-id") {
            return Err(Error::unsupported(
                "the table is encrypted, and encryption is not supported",
            ));
        }
        let (parent, policy) = (metadata.current_snapshot(), Policy::new(&metadata)?);
        let (new, kept) = futures::join!(
            self.added_manifests(draft, &policy),
            live_manifests(table, &metadata, parent)
        );
        let (mut manifests, mut kept) = (new?, kept?);
        self.added_manifests = Some((metadata.format_version(), manifests.clone()));

        let replaced = policy.take_mergeable(&metadata, &mut kept, manifests.len());
        let manifest_counts =
            [("manifests-replaced", replaced.len()), ("manifests-kept", kept.len())];
        let mut entries: Vec<ManifestEntry> =
            table.manifest_entries(&metadata, replaced).try_concat().await?;
        entries.retain(|entry| entry.status != Status::Deleted);
        entries.iter_mut().for_each(|entry| entry.status = Status::Existing);
        manifests.extend(
            self.write_manifests(draft, policy.cut(&metadata, entries, true)?, &draft.new_files)
                .await?,
        );

        let mut snapshot = Snapshot::default();
        snapshot.snapshot_id = self.id;
        snapshot.parent_snapshot_id = parent.map(|parent| parent.snapshot_id);
        snapshot.sequence_number = metadata.next_sequence_number();
        snapshot.schema_id = Some(metadata.schema().id());
        snapshot.summary = summarize(
            Operation::Append,
            parent.map(Arc::as_ref),
            self.added.iter(),
            [].into_iter(),
        );
        for (key, count) in
            manifest_counts.into_iter().chain([("manifests-created", manifests.len())])
        {
            snapshot.summary.insert(key.to_owned(), count.to_string());
        }
        manifests
            .iter_mut()
            .for_each(|manifest| manifest.assign_sequence_number(snapshot.sequence_number));
        manifests.extend(kept);
        assign_row_ids(&metadata, &mut snapshot, &mut manifests);

        let list = format!(
            "{}/snap-{}-{}-{}.avro",
            metadata_folder(&metadata),
            self.id,
            draft.attempt,
            self.name
        );
        snapshot.manifest_list = Some(list.clone());
        let encoding = table.runtime().compute(move || {
            Ok((write_manifest_list(&metadata, &snapshot, &manifests)?, snapshot))
        });
        let (bytes, mut snapshot) = encoding.await?;
        draft.new_files.add([list.clone()]);
        table.storage().write(&list, bytes).await?;

        snapshot.timestamp_ms = table.runtime().now_ms().max(draft.metadata.last_updated_ms());
        let mut head = draft
            .metadata
            .refs()
            .get(MAIN_BRANCH)
            .cloned()
            .unwrap_or(SnapshotRef::new(RefKind::Branch, self.id));
        head.snapshot_id = self.id;
        draft.apply(Update::AddSnapshot { snapshot: Arc::new(snapshot) })?;
        draft.apply(Update::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference: head })
    }

    async fn added_manifests(
        &self,
        draft: &Draft<'_>,
        policy: &Policy,
    ) -> Result<Vec<ManifestFile>> {
        match &self.added_manifests {
            Some((version, manifests)) if *version == draft.metadata.format_version() => {
                Ok(manifests.clone())
            }
            _ => {
                let entries = self.added.iter().cloned().map(ManifestEntry::added).collect();
                self.write_manifests(
                    draft,
                    policy.cut(&draft.metadata, entries, false)?,
                    &self.new_files,
                )
                .await
            }
        }
    }

    async fn write_manifests(
        &self,
        draft: &Draft<'_>,
        groups: Vec<Vec<ManifestEntry>>,
        owner: &NewFiles,
    ) -> Result<Vec<ManifestFile>> {
        let writes = groups.into_iter().map(|entries| async move {
            let number = self.manifests_started.fetch_add(1, Ordering::Relaxed);
            let path = format!("{}/{}-m{number}.avro", metadata_folder(&draft.metadata), self.name);
            owner.add([path.clone()]);
            let (metadata, id) = (draft.metadata.clone(), self.id);
            let (manifest, bytes) = draft
                .table
                .runtime()
                .compute(move || write_manifest(&metadata, path, id, &entries))
                .await?;
            draft.table.storage().write(&manifest.path, bytes).await.map(|()| manifest)
        });
        // Every write is seen to its end, so that no file appears after a clean-up.
        let results: Vec<Result<ManifestFile>> =
            stream::iter(writes.collect::<Vec<_>>()).buffered(16).collect().await;
        results.into_iter().collect()
    }
}

fn metadata_folder(metadata: &TableMetadata) -> String {
    let folder = metadata.properties().get("write.metadata.path");
    folder.map_or_else(
        || format!("{}/metadata", metadata.location()),
        |it| it.trim_end_matches('/').to_owned(),
    )
}

/// The parent's manifests that still list a file, each with the counts that v1 may have left out.
async fn live_manifests(
    table: &Table,
    metadata: &Arc<TableMetadata>,
    parent: Option<&Arc<Snapshot>>,
) -> Result<Vec<ManifestFile>> {
    let Some(parent) = parent else { return Ok(Vec::new()) };
    let (mut manifests, _) = table.manifest_list(metadata, parent).await?;
    let uncounted =
        manifests.iter_mut().filter(|it| it.files.total().and(it.rows.total()).is_none());
    let counting = uncounted.map(|manifest| async move {
        let entries = table.manifest_entries(metadata, vec![manifest.clone()]).try_concat().await?;
        let ranges = manifest.partitions.take();
        manifest.summarize(&entries, &[]);
        manifest.partitions = ranges;
        Ok(())
    });
    join_all(counting).await.into_iter().collect::<Result<()>>()?;
    manifests.retain(|manifest| manifest.files.live() != Some(0));
    Ok(manifests)
}

/// In v3, gives a range of row ids to each data manifest that has none.
fn assign_row_ids(
    metadata: &TableMetadata,
    snapshot: &mut Snapshot,
    manifests: &mut [ManifestFile],
) {
    let Some(first) = metadata.next_row_id() else { return };
    let mut next = first;
    for manifest in manifests
        .iter_mut()
        .filter(|it| it.content == ManifestContent::Data && it.first_row_id.is_none())
    {
        manifest.first_row_id = Some(next);
        next = next.saturating_add(manifest.rows.live().unwrap_or(0).max(0));
    }
    (snapshot.first_row_id, snapshot.added_rows) = (Some(first), Some(next - first));
}
