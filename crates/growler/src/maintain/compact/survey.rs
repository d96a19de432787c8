//! The files and deletes of one snapshot, and which deletes are still needed.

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

/// Deletion vectors share a file, and are told apart by where in it they start.
type Identity = (String, Option<i64>);

pub(super) async fn planner(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    filter: Option<&Filter>,
) -> Result<Planner> {
    let (metadata, limits) = (metadata.clone(), table.limits());
    let filter = filter.cloned().unwrap_or_default();
    let binding =
        move || Planner::new(metadata.clone(), metadata.schema().clone(), &filter, limits);
    Ok(table.runtime().compute(binding).await?.for_rewriting())
}

/// A snapshot's delete files, each with the number of data files that it may apply to.
#[derive(Default)]
pub(super) struct Deletes(HashMap<Identity, (DataFile, usize)>);

pub(super) struct Survey {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) head: Arc<Snapshot>,
    /// The data files that may match the filter.
    pub(super) files: Vec<FileTask>,
    pub(super) deletes: Deletes,
}

/// None if the branch has no snapshot.
pub(super) async fn survey(
    request: &Compact,
    metadata: Arc<TableMetadata>,
) -> Result<Option<Survey>> {
    let (table, filter, metadata) = (&request.table, request.filter.as_ref(), &metadata);
    let Some(snapshot) = request.head(metadata)? else { return Ok(None) };
    _ = request.progress.stage("planning", None);
    let (mut manifests, _) = table.context().manifest_list(metadata, snapshot).await?;
    manifests.retain(|manifest| manifest.files.live() != Some(0));
    // Bounds tell what a new file overlaps, and where the rows of an earlier spec go.
    let bounds = !cluster_keys(metadata)?.is_empty()
        || manifests.iter().any(|it| it.spec_id != metadata.spec().spec_id);
    let mut matching = planner(table, metadata, filter).await?;
    if bounds {
        matching = matching.with_column_metrics();
    }
    let (scan, matching) =
        (Scan::new(table, metadata.clone()).snapshot(snapshot.snapshot_id), Arc::new(matching));
    let files = scan.plan_with(matching.clone()).await?;

    manifests.retain(|manifest| manifest.content == ManifestContent::Deletes);
    let (mut listed, mut deletes) =
        (table.context().manifest_entries(metadata, manifests), Deletes::default());
    while let Some(entries) = listed.try_next().await? {
        let live = entries.into_iter().filter(|entry| entry.status != Status::Deleted);
        deletes.0.extend(live.map(|entry| (identity(&entry.file), (entry.file, 0))));
    }
    // A delete may also apply to files that the filter leaves out.
    if filter.is_some() && !deletes.0.is_empty() {
        let all = scan.plan_with(Arc::new(planner(table, metadata, None).await?)).await?;
        deletes.count(&all, |users| *users += 1);
    } else {
        deletes.count(&files, |users| *users += 1);
    }
    deletes.0.retain(|_, (file, users)| *users > 0 || matching.may_match(file));
    Ok(Some(Survey { metadata: metadata.clone(), head: snapshot.clone(), files, deletes }))
}

impl Deletes {
    /// Those that apply to nothing once `rewritten` are gone.
    pub(super) fn unneeded_without<'a>(
        mut self,
        rewritten: impl IntoIterator<Item = &'a FileTask>,
    ) -> Vec<DataFile> {
        self.count(rewritten, |users| *users -= 1);
        let unused = self.0.into_values().filter(|(_, users)| *users == 0);
        let mut files: Vec<DataFile> = unused.map(|(file, _)| file).collect();
        files.sort_by_cached_key(identity);
        files
    }

    fn count<'a>(&mut self, tasks: impl IntoIterator<Item = &'a FileTask>, step: fn(&mut usize)) {
        for delete in tasks.into_iter().flat_map(deletes_of) {
            self.0.entry(identity(delete.file())).and_modify(|(_, users)| step(users));
        }
    }
}

/// The deletes that may remove rows of the task's file. A compacted file has the sequence number of
/// the snapshot that it was read from, whose position deletes cannot name it.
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
