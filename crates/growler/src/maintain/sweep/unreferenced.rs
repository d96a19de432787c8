//! Finding the files in a table's folder that its metadata does not refer to.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result, TableMetadata};

use super::{Candidates, FileKind, OwnedFolders, Sweep, Unreadable};
use crate::catalog::is_metadata_file;
use crate::io::storage::{ListedFile, Location, is_in};

/// Lists the table's folder, and returns the number and total size of its files.
///
/// The files that `is_wanted` picks go in `candidates`, the files that may be deleted. The
/// table's `*.metadata.json` files go in `versions`. The folders of any nested tables are recorded
/// in `sweep`, so that nothing in them is deleted.
pub(crate) async fn list(
    sweep: &mut Sweep,
    candidates: &mut Candidates,
    versions: &mut BTreeSet<String>,
    is_wanted: impl Fn(&ListedFile) -> bool,
) -> Result<(u64, u64)> {
    let mut step = sweep.reporter.stage("listing files", None);
    let root = sweep.owned.root.clone();
    let owned = &mut sweep.owned;
    let storage = sweep.table.storage();
    let unfinished = storage.list_unfinished(&root, sweep.table.runtime()).await?;
    let mut listing = storage.list(&root).await?.chain(stream::iter(unfinished).map(Ok));
    let mut files = 0;
    let mut bytes = 0;
    while let Some(file) = listing.try_next().await? {
        let ListedFile { path, size, .. } = &file;
        step();
        files += 1;
        bytes += size;
        let location = owned.canonical(&format!("{root}/{path}"))?;
        let (folder, name) = location.rsplit_once('/').unwrap_or_default();
        let is_metadata = owned.metadata_folders.iter().any(|it| it == folder);
        if is_metadata_file(name) && is_metadata {
            versions.insert(location.clone());
        } else if is_metadata_file(name) {
            owned.add_table(folder.strip_suffix("/metadata").unwrap_or(folder));
        } else if let Some((table, _)) = location.split_once("/_delta_log/") {
            owned.add_table(table);
        }
        if is_wanted(&file) && !owned.is_adopted(&location) {
            let kind = match is_metadata || path.starts_with("metadata/") {
                true if is_metadata_file(name) => FileKind::TableVersion,
                true => FileKind::Metadata,
                false => FileKind::Data,
            };
            candidates.insert(location, kind, *size);
        }
    }
    Ok((files, bytes))
}

/// Removes from `candidates` every file that `metadata` refers to.
pub(crate) async fn keep_needed(
    sweep: &mut Sweep,
    metadata: &Arc<TableMetadata>,
    candidates: &mut Candidates,
) -> Result<()> {
    let reachable = sweep.reachable(metadata, |_| true, Unreadable::Stops).await?;
    let logged = metadata.metadata_log().iter().map(|entry| entry.metadata_file.clone());
    let versions = logged.chain(sweep.table.version().file);
    for location in versions.chain(reachable.files().map(|(location, _)| location.clone())) {
        let location = sweep.owned.canonical(&location)?;
        keep(&sweep.owned, candidates, &location)?;
    }
    let visit = |owned: &_, location: String, _, _| keep(owned, candidates, &location);
    sweep.for_each_file(metadata, &reachable, Unreadable::Stops, visit).await
}

/// Removes `location` from `candidates`. Fails if a candidate differs from `location` only in its
/// URL scheme or bucket, since the two locations may be the same file.
fn keep(owned: &OwnedFolders, candidates: &mut Candidates, location: &str) -> Result<()> {
    candidates.keep(location);
    let root = Location::parse(&owned.root);
    let file = Location::parse(location);
    if let Some(path) = (Location { remote: root.remote, ..file }).within(&root)
        && let twin = format!("{}/{path}", owned.root)
        && candidates.contains(&twin)
    {
        let message = format!(
            "the table refers to {location}, and there is no telling whether that is this file, \
             so the run stopped"
        );
        return Err(Error::invalid(message).in_file(twin));
    }
    Ok(())
}

/// Removes from `candidates` the files outside the table's data and metadata folders. People store
/// other things in a table's folder, such as the files that they loaded it from.
pub(crate) fn keep_users_files(sweep: &mut Sweep, candidates: &mut Candidates) {
    let owned = &sweep.owned;
    let outside = (candidates.of_kind(FileKind::Data))
        .filter(|file| is_in(file, &owned.root) && !owned.is_own_folder(file));
    for location in outside.cloned().collect::<Vec<_>>() {
        candidates.remove(&location);
        sweep.spare("outside the table's data and metadata folders".to_owned(), &location);
    }
}
