//! The files and deletes of one snapshot, and which deletes are still needed.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use growler_format::manifest::{DataFile, ManifestContent, Status};
use growler_format::{Result, Snapshot, TableMetadata};
use growler_plan::{DeleteFile, FileTask, Filter, Planner};

use super::names::is_compacted;
use crate::Table;

/// Deletion vectors share a file, and are told apart by where in it they start.
type Identity = (String, Option<i64>);

pub(super) async fn planner(
    table: &Table,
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

/// The data files of `snapshot` that may match `filter`, and its deletes. With `bounds`, the files
/// have their columns' metrics.
pub(super) async fn survey(
    table: &Table,
    metadata: &Arc<TableMetadata>,
    snapshot: &Snapshot,
    filter: Option<&Filter>,
    bounds: bool,
) -> Result<(Vec<FileTask>, Deletes)> {
    let (mut manifests, _) = table.manifest_list(metadata, snapshot).await?;
    manifests.retain(|manifest| manifest.files.live() != Some(0));
    // The bounds of a file from an earlier spec tell the partition that its rows go to.
    let bounds = bounds || manifests.iter().any(|it| it.spec_id != metadata.spec().spec_id);
    let mut matching = planner(table, metadata, filter).await?;
    if bounds {
        matching = matching.with_column_metrics();
    }
    let (scan, matching) =
        (table.scan_of(metadata.clone()).snapshot(snapshot.snapshot_id), Arc::new(matching));
    let files = scan.plan_with(matching.clone()).await?;

    manifests.retain(|manifest| manifest.content == ManifestContent::Deletes);
    let (mut listed, mut deletes) =
        (table.manifest_entries(metadata, manifests), Deletes::default());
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
    Ok((files, deletes))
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
