//! Listing the data files and delete files of the snapshot that a compaction works on, and finding
//! the delete files that the compaction makes unnecessary.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use growler_format::manifest::{DataFile, ManifestContent, Status};
use growler_format::{Result, Snapshot, TableMetadata};
use growler_plan::{DeleteFile, FileTask, Filter, Planner};

use super::Compact;
use super::names::is_compacted;
use crate::commit::TableOperations;
use crate::curves::cluster_keys;
use crate::scan::Scan;

/// Identifies a delete file by its path and offset. The offset is needed because several deletion
/// vectors can share one Puffin file.
type Identity = (String, Option<i64>);

pub(super) async fn planner(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    filter: Option<&Filter>,
) -> Result<Planner> {
    let metadata = metadata.clone();
    let limits = table.limits();
    let filter = filter.cloned().unwrap_or_default();
    let binding =
        move || Planner::new(metadata.clone(), metadata.schema().clone(), &filter, limits);
    Ok(table.runtime().compute(binding).await?.for_rewriting())
}

/// A snapshot's delete files, each with the number of data files that it may apply to.
#[derive(Default)]
pub(super) struct DeleteUsage {
    by_identity: HashMap<Identity, (DataFile, usize)>,
}

/// What a compaction finds in the snapshot that it works on.
pub(super) struct SnapshotFiles {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) head: Arc<Snapshot>,
    /// The data files that may match the filter.
    pub(super) files: Vec<FileTask>,
    pub(super) deletes: DeleteUsage,
}

impl SnapshotFiles {
    /// Lists the files of the branch's head. Returns `None` if the branch has no snapshot.
    pub(super) async fn read(
        request: &Compact,
        metadata: Arc<TableMetadata>,
    ) -> Result<Option<Self>> {
        let table = &request.table;
        let filter = request.filter.as_ref();
        let metadata = &metadata;
        let Some(snapshot) = request.head(metadata)? else { return Ok(None) };
        _ = request.progress.stage("planning", None);
        let (mut manifests, _) = table.context().manifest_list(metadata, snapshot).await?;
        manifests.retain(|manifest| manifest.files.live() != Some(0));
        // Keep the column bounds only if they will be used. Clustering uses them to find
        // overlapping files. For a file under an older spec, they show its partition under the
        // current spec.
        let needs_bounds = !cluster_keys(metadata)?.is_empty()
            || manifests.iter().any(|it| it.spec_id != metadata.spec().spec_id);
        let mut matching = planner(table, metadata, filter).await?;
        if needs_bounds {
            matching = matching.with_column_metrics();
        }
        let scan = Scan::new(table, metadata.clone()).snapshot(snapshot.snapshot_id);
        let matching = Arc::new(matching);
        let files = scan.plan_with(matching.clone()).await?;

        manifests.retain(|manifest| manifest.content == ManifestContent::Deletes);
        let mut listed = table.context().manifest_entries(metadata, manifests);
        let mut deletes = DeleteUsage::default();
        while let Some(entries) = listed.try_next().await? {
            let live = entries.into_iter().filter(|entry| entry.status != Status::Deleted);
            deletes.by_identity.extend(live.map(|entry| (identity(&entry.file), (entry.file, 0))));
        }
        // A delete file is still needed if it applies to a data file outside the filter, so count
        // its uses over all of the snapshot's data files.
        if filter.is_some() && !deletes.by_identity.is_empty() {
            let all = scan.plan_with(Arc::new(planner(table, metadata, None).await?)).await?;
            deletes.count(&all, |users| *users += 1);
        } else {
            deletes.count(&files, |users| *users += 1);
        }
        deletes.by_identity.retain(|_, (file, users)| *users > 0 || matching.may_match(file));
        Ok(Some(Self { metadata: metadata.clone(), head: snapshot.clone(), files, deletes }))
    }
}

impl DeleteUsage {
    /// The delete files that apply to no data file once `rewritten` are gone.
    pub(super) fn unneeded_without<'a>(
        mut self,
        rewritten: impl IntoIterator<Item = &'a FileTask>,
    ) -> Vec<DataFile> {
        self.count(rewritten, |users| *users -= 1);
        let unused = self.by_identity.into_values().filter(|(_, users)| *users == 0);
        let mut files: Vec<DataFile> = unused.map(|(file, _)| file).collect();
        files.sort_by_cached_key(identity);
        files
    }

    fn count<'a>(&mut self, tasks: impl IntoIterator<Item = &'a FileTask>, step: fn(&mut usize)) {
        for delete in tasks.into_iter().flat_map(deletes_of) {
            self.by_identity.entry(identity(delete.file())).and_modify(|(_, users)| step(users));
        }
    }
}

/// Returns the deletes that may remove rows of the task's file.
///
/// A file written by compaction gets the sequence number of the snapshot that its rows were read
/// from. Scan planning therefore attaches that snapshot's position deletes to the file. This
/// function leaves those deletes out, because they were written before the file existed.
pub(super) fn deletes_of(task: &FileTask) -> impl Iterator<Item = &DeleteFile> {
    task.deletes().iter().map(Arc::as_ref).filter(|delete| {
        delete.sequence_number() > task.sequence_number()
            || delete.file().deleted_data_file().is_some()
            || !is_compacted(&task.file().path)
    })
}

fn identity(file: &DataFile) -> Identity {
    (file.path.clone(), file.content_offset)
}
