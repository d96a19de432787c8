//! The files that snapshots lead to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use growler_format::manifest::{Content, ManifestFile, ManifestReader, Status};
use growler_format::{Error, Result, Snapshot, TableMetadata};

use super::{Kind, Sweep, Territory};
use crate::maintain::adopt::ledgers_named_in;

const LISTS_AT_ONCE: usize = 16;

/// What becomes of a manifest or manifest list that cannot be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// It may name any file as needed.
    Stops,
    /// The files that it names stay, as orphans.
    IsSkipped,
}

/// The metadata files of some snapshots, by canonical location.
#[derive(Default)]
pub(crate) struct Reach {
    pub(crate) manifests: BTreeMap<String, ManifestFile>,
    /// Manifest lists, statistics and the ledgers of adoption, with their sizes.
    pub(crate) others: BTreeMap<String, u64>,
}

impl Reach {
    pub(crate) fn subtract(&mut self, other: &Self) {
        self.manifests.retain(|location, _| !other.manifests.contains_key(location));
        self.others.retain(|location, _| !other.others.contains_key(location));
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.manifests.extend(other.manifests);
        self.others.extend(other.others);
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&String, u64)> {
        let manifests = self.manifests.iter().map(|(at, it)| (at, it.length.max(0) as u64));
        manifests.chain(self.others.iter().map(|(at, size)| (at, *size)))
    }
}

impl Sweep {
    /// Reads the manifest lists of the snapshots whose ids `is_wanted` picks.
    pub(crate) async fn reach(
        &mut self,
        metadata: &Arc<TableMetadata>,
        is_wanted: impl Fn(i64) -> bool,
        unreadable: Unreadable,
    ) -> Result<Reach> {
        let mut reach = Reach::default();
        for file in metadata.statistics_files()?.iter().filter(|it| is_wanted(it.snapshot_id)) {
            let location = self.territory.canonical(&file.statistics_path)?;
            reach.others.insert(location, file.file_size_in_bytes);
        }
        let snapshots: Vec<Arc<Snapshot>> =
            metadata.snapshots().iter().filter(|it| is_wanted(it.snapshot_id)).cloned().collect();
        // The properties have copies of checkpoints, for when their snapshots are gone.
        let copies = metadata.properties().values().filter(|_| unreadable == Unreadable::Stops);
        let texts = snapshots.iter().flat_map(|it| it.summary.values()).chain(copies);
        let ledgers: BTreeSet<&str> = texts.flat_map(|text| ledgers_named_in(text)).collect();
        for name in ledgers {
            let location = self.territory.canonical(&format!("{}/{name}", metadata.location()))?;
            let found = self.table.storage().stat(&location).await?;
            reach.others.extend(found.map(|file| (location, file.size)));
        }
        let mut step = self.reporter.stage("reading manifest lists", Some(snapshots.len()));
        let (table, metadata) = (self.table.clone(), metadata.clone());
        let lists = stream::iter(snapshots).map(move |snapshot| {
            let (table, metadata) = (table.clone(), metadata.clone());
            async move { (table.context().manifest_list(&metadata, &snapshot).await, snapshot) }
        });
        let mut lists = lists.buffered(LISTS_AT_ONCE).boxed();
        while let Some((list, snapshot)) = lists.next().await {
            step();
            let Some((manifests, size)) = self.tolerate(list, unreadable)? else { continue };
            if let Some(list) = &snapshot.manifest_list {
                reach.others.insert(self.territory.canonical(list)?, size);
            }
            for manifest in manifests {
                reach.manifests.insert(self.territory.canonical(&manifest.path)?, manifest);
            }
        }
        Ok(reach)
    }

    /// Shows `visit` the canonical location, kind and size of each live file in `reach`.
    pub(crate) async fn for_each_file(
        &mut self,
        metadata: &Arc<TableMetadata>,
        reach: &Reach,
        unreadable: Unreadable,
        mut visit: impl FnMut(&Territory, String, Kind, u64) -> Result<()>,
    ) -> Result<()> {
        let mut step = self.reporter.stage("reading manifests", Some(reach.manifests.len()));
        let (metadata, limits) = (metadata.clone(), self.table.limits());
        let manifests = reach.manifests.values().cloned().collect();
        let mut decoded =
            self.table.context().decode_manifests(manifests, move |manifest, bytes| {
                let mut files = Vec::new();
                ManifestReader::new(&metadata, &limits).for_each(manifest, &bytes, |entry| {
                    if entry.status != Status::Deleted {
                        let path = str::from_utf8(entry.path).map_err(Error::corrupt)?.to_owned();
                        let is_data = entry.content == Content::Data;
                        let kind = if is_data { Kind::Data } else { Kind::Deletes };
                        files.push((path, kind, entry.file_size.max(0) as u64));
                    }
                    Ok(())
                })?;
                Ok(files)
            });
        while let Some(files) = decoded.next().await {
            step();
            for (path, kind, size) in self.tolerate(files, unreadable)?.unwrap_or_default() {
                let location = self.territory.canonical(&path)?;
                visit(&self.territory, location, kind, size)?;
            }
        }
        Ok(())
    }

    fn tolerate<T>(&mut self, read: Result<T>, unreadable: Unreadable) -> Result<Option<T>> {
        let error = match read {
            Ok(read) => return Ok(Some(read)),
            Err(error) => error,
        };
        if unreadable == Unreadable::IsSkipped {
            self.warn(format!("left the files of an expired snapshot for `clean`: {error}"));
            return Ok(None);
        }
        let message =
            format!("{}; without it, there is no telling which files are in use", error.message());
        Err(error.file().into_iter().fold(Error::new(error.kind(), message), Error::in_file))
    }
}
