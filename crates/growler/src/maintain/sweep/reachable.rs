//! Finding the files that snapshots refer to, through their manifest lists and manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use growler_format::manifest::{Content, ManifestFile, ManifestReader, Status};
use growler_format::{Error, ErrorKind, Result, Snapshot, TableMetadata};

use super::{Candidates, FileKind, OwnedFolders, Sweep};
use crate::ledger::ledgers_named_in;

const LISTS_AT_ONCE: usize = 16;

/// What to do about a manifest or manifest list that cannot be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// Stop the run, since the unreadable file may refer to a file that would otherwise be deleted.
    Stops,
    /// Go on. The files that the unreadable file refers to are left behind as orphan files.
    IsSkipped,
    /// Go on if the file is missing, since an earlier run has deleted it. Stop on any other
    /// failure.
    IsGone,
}

/// The manifests and other metadata files that a set of snapshots refers to, by canonical location.
#[derive(Default)]
pub(crate) struct Reachable {
    manifests: BTreeMap<String, ManifestFile>,
    /// The sizes of manifest lists, statistics files and ledgers. A ledger here is a file that
    /// records which files the table has adopted or loaded.
    others: BTreeMap<String, u64>,
}

impl Reachable {
    pub(crate) fn subtract(&mut self, other: &Self) {
        self.manifests.retain(|location, _| !other.manifests.contains_key(location));
        self.others.retain(|location, _| !other.others.contains_key(location));
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.manifests.extend(other.manifests);
        self.others.extend(other.others);
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&String, u64)> {
        let manifests =
            self.manifests.iter().map(|(location, file)| (location, file.length.max(0) as u64));
        manifests.chain(self.others.iter().map(|(location, size)| (location, *size)))
    }
}

impl Sweep {
    /// Reads the manifest lists of the snapshots whose ids `is_wanted` picks.
    pub(crate) async fn reachable(
        &mut self,
        metadata: &Arc<TableMetadata>,
        is_wanted: impl Fn(i64) -> bool,
        unreadable: Unreadable,
    ) -> Result<Reachable> {
        let mut reachable = Reachable::default();
        for file in metadata.statistics_files()?.iter().filter(|it| is_wanted(it.snapshot_id)) {
            let location = self.owned.canonical(&file.statistics_path)?;
            reachable.others.insert(location, file.file_size_in_bytes);
        }
        let snapshots: Vec<Arc<Snapshot>> =
            metadata.snapshots().iter().filter(|it| is_wanted(it.snapshot_id)).cloned().collect();
        // A snapshot's summary can name a ledger. So can a table property, and the ledger is then
        // needed even after its snapshot has expired. So search the properties too when looking for
        // files to keep, which is when `unreadable` is `Stops`.
        let copies = metadata.properties().values().filter(|_| unreadable == Unreadable::Stops);
        let texts = snapshots.iter().flat_map(|it| it.summary.values()).chain(copies);
        let ledgers: BTreeSet<&str> = texts.flat_map(|text| ledgers_named_in(text)).collect();
        let locate = |name| self.owned.canonical(&format!("{}/{name}", metadata.location()));
        let locations = ledgers.into_iter().map(locate).collect::<Result<Vec<_>>>()?;
        let storage = self.table.storage().clone();
        let sizes = stream::iter(locations).map(move |location| {
            let storage = storage.clone();
            async move { storage.stat(&location).await.map(|it| Some((location, it?.size))) }
        });
        let mut sizes = sizes.buffered(LISTS_AT_ONCE).boxed();
        while let Some(found) = sizes.next().await {
            reachable.others.extend(found?);
        }
        let mut step = self.reporter.stage("reading manifest lists", Some(snapshots.len()));
        let table = self.table.clone();
        let metadata = metadata.clone();
        let lists = stream::iter(snapshots).map(move |snapshot| {
            let table = table.clone();
            let metadata = metadata.clone();
            async move { (table.context().manifest_list(&metadata, &snapshot).await, snapshot) }
        });
        let mut lists = lists.buffered(LISTS_AT_ONCE).boxed();
        while let Some((list, snapshot)) = lists.next().await {
            step();
            let Some((manifests, size)) = self.tolerate(list, unreadable)? else { continue };
            if let Some(list) = &snapshot.manifest_list {
                reachable.others.insert(self.owned.canonical(list)?, size);
            }
            for manifest in manifests {
                reachable.manifests.insert(self.owned.canonical(&manifest.path)?, manifest);
            }
        }
        Ok(reachable)
    }

    /// Calls `visit` with the canonical location, kind and size of each live data file and delete
    /// file in the manifests of `reachable`.
    pub(crate) async fn for_each_file(
        &mut self,
        metadata: &Arc<TableMetadata>,
        reachable: &Reachable,
        unreadable: Unreadable,
        mut visit: impl FnMut(&OwnedFolders, String, FileKind, u64) -> Result<()>,
    ) -> Result<()> {
        let mut step = self.reporter.stage("reading manifests", Some(reachable.manifests.len()));
        let metadata = metadata.clone();
        let limits = self.table.limits();
        let manifests = reachable.manifests.values().cloned().collect();
        let mut decoded =
            self.table.context().decode_manifests(manifests, move |manifest, bytes| {
                let mut files = Vec::new();
                ManifestReader::new(&metadata, &limits).for_each(manifest, &bytes, |entry| {
                    if entry.status != Status::Deleted {
                        let path = str::from_utf8(entry.path).map_err(Error::corrupt)?.to_owned();
                        let is_data = entry.content == Content::Data;
                        let kind = if is_data { FileKind::Data } else { FileKind::Deletes };
                        files.push((path, kind, entry.file_size.max(0) as u64));
                    }
                    Ok(())
                })?;
                Ok(files)
            });
        while let Some(files) = decoded.next().await {
            step();
            for (path, kind, size) in self.tolerate(files, unreadable)?.unwrap_or_default() {
                let location = self.owned.canonical(&path)?;
                visit(&self.owned, location, kind, size)?;
            }
        }
        Ok(())
    }

    /// Removes from `candidates` each live data file and delete file in `reachable`.
    pub(crate) async fn keep_files(
        &mut self,
        metadata: &Arc<TableMetadata>,
        reachable: &Reachable,
        candidates: &mut Candidates,
    ) -> Result<()> {
        let keep = |_: &_, location: String, _, _| {
            candidates.keep(&location);
            Ok(())
        };
        self.for_each_file(metadata, reachable, Unreadable::Stops, keep).await
    }

    /// Turns a failed read into a warning and `None`, if `unreadable` allows that.
    fn tolerate<T>(&mut self, read: Result<T>, unreadable: Unreadable) -> Result<Option<T>> {
        let error = match read {
            Ok(read) => return Ok(Some(read)),
            Err(error) => error,
        };
        if unreadable == Unreadable::IsGone && error.kind() == ErrorKind::NotFound {
            return Ok(None);
        }
        if unreadable == Unreadable::IsSkipped {
            self.warn(format!("left the files of an expired snapshot for `clean`: {error}"));
            return Ok(None);
        }
        Err(error.map_message(|cause| {
            format!("{cause}; without it, there is no telling which files are in use")
        }))
    }
}
