//! Finding stray versions, so that snapshot expiry and orphan file removal keep the files they
//! need.
//!
//! A version is a `*.metadata.json` file. It is stray if it is in the table's folder but not in the
//! table's history. A stray comes from a failed commit, or from a commit under a second catalog
//! name of the same table. The two cases often look alike, so a stray's files are kept in both.

use std::collections::BTreeSet;
use std::sync::Arc;

use growler_format::{Error, ErrorKind, Result, TableMetadata};

use super::{Candidates, Sweep};
use crate::catalog::{NameRecords, is_metadata_file, number_in_name, version_number};
use crate::io::storage::{file_name, if_found};

/// A version's place in the history of a table. Locations are canonical.
struct History {
    file: Option<String>,
    updated_ms: i64,
    /// The earlier versions and their times, oldest first.
    log: Vec<(String, i64)>,
}

impl History {
    fn files(&self) -> BTreeSet<&String> {
        self.log.iter().map(|(file, _)| file).chain(&self.file).collect()
    }

    /// Whether this stray version seems to be in use under another name. `ours` is the table's own
    /// history.
    ///
    /// Two signs show that a stray is not just a failed commit. One is that its parent is a stray
    /// too, since nothing is committed on top of a failed commit. The other is that the table has
    /// made no commit since the stray was written.
    fn is_active_beside(&self, ours: &Self) -> bool {
        let known = ours.files();
        if self.file.as_ref().is_some_and(|file| known.contains(file)) {
            return false;
        }
        let oldest_ms = ours.log.first().map_or(ours.updated_ms, |(_, ms)| *ms);
        self.updated_ms > ours.updated_ms
            || self.log.last().is_some_and(|(parent, parent_ms)| match known.contains(parent) {
                true => ours.file.as_ref() == Some(parent),
                false => {
                    *parent_ms > oldest_ms || self.log.iter().any(|(file, _)| known.contains(file))
                }
            })
    }
}

/// The versions outside the table's history which suggest that another writer uses its folder.
#[derive(Default)]
pub(crate) struct UnknownVersions {
    /// The versions of this table that seem to be in use under another name.
    active: Vec<History>,
    /// The locations of other tables' versions, each with whether it has any snapshots.
    foreign: Vec<(String, bool)>,
}

impl Sweep {
    /// The canonical locations of the versions in the table's metadata folders.
    pub(crate) async fn list_versions(&self) -> Result<BTreeSet<String>> {
        let mut versions = BTreeSet::new();
        for folder in &self.owned.metadata_folders {
            let names = self.table.storage().list_names(folder).await?;
            let names = names.iter().filter(|name| is_metadata_file(name));
            versions.extend(names.map(|name| format!("{folder}/{name}")));
        }
        Ok(versions)
    }

    /// Finds the strays among `versions`, and stores them so that [`Sweep::delete`] keeps their
    /// files. `metadata` must still include the snapshots that this run has expired.
    pub(crate) async fn find_strays(
        &mut self,
        mut versions: BTreeSet<String>,
        metadata: &TableMetadata,
    ) -> Result<UnknownVersions> {
        let ours = self.own_history()?;
        let mut unknown = UnknownVersions::default();
        self.strays.clear();
        // A table without a catalog has only one `vN.metadata.json` for each N. So every file
        // numbered up to the current version is in the table's history, and cannot be a stray.
        if let Some(current) = ours.file.as_deref().and_then(|it| version_number(file_name(it))) {
            versions.retain(|file| {
                version_number(file_name(file)).is_none_or(|number| number > current)
            });
        }
        let elsewhere = self.remove_history(&ours, &mut versions).await?;
        if versions.is_empty() {
            return Ok(unknown);
        }
        let records = NameRecords::read(self.table.storage(), metadata).await?;
        for file in records.last_versions() {
            let file = self.owned.canonical(&file)?;
            if versions.contains(&file)
                && let Some(dropped) = self.read_version(&file).await?
            {
                let dropped = self.history_of(Some(&file), &dropped)?;
                self.remove_history(&dropped, &mut versions).await?;
            }
        }

        let mut newest_first: Vec<String> = versions.iter().cloned().collect();
        newest_first.sort_by_cached_key(|file| std::cmp::Reverse(number_in_name(file)));
        let mut step = self.reporter.stage("reading versions", Some(newest_first.len()));
        for file in newest_first {
            step();
            if !versions.remove(&file) {
                continue;
            }
            let Some(other) = self.read_version(&file).await? else { continue };
            if other.table_uuid().is_some_and(|uuid| Some(uuid) != metadata.table_uuid()) {
                unknown.foreign.push((file, !other.snapshots().is_empty()));
                continue;
            }
            let theirs = self.history_of(Some(&file), &other)?;
            if records.taken_over_ms().is_some_and(|since| theirs.updated_ms <= since) {
                continue;
            }
            if let Some(copy) = elsewhere.iter().find(|it| file_name(it) == file_name(&file)) {
                return Err(registered_from_copy(copy, &file));
            }
            if has_landed(&other, metadata) {
                self.remove_history(&theirs, &mut versions).await?;
                continue;
            }
            // Catalogs put a number in each version's file name. A file without one is left from a
            // failed commit to a Java Hadoop table, so no catalog uses it and it protects no files.
            if number_in_name(&file).is_some() {
                self.strays.push(file);
            }
            if theirs.is_active_beside(&ours) {
                unknown.active.push(theirs);
            }
        }
        Ok(unknown)
    }

    /// Fails if another table, or this table under another name, is writing in the folder. That
    /// writer's files would look like orphans and be deleted.
    pub(crate) async fn check_unknown_versions(
        &mut self,
        unknown: UnknownVersions,
        candidates: &mut Candidates,
    ) -> Result<()> {
        for (file, has_snapshots) in unknown.foreign {
            if has_snapshots {
                let message =
                    "it belongs to another table, which shares the folder, so the run stopped";
                return Err(Error::invalid(message).in_file(file));
            }
            // A version without snapshots may be left from a failed attempt to create a table. It
            // refers to no data, so the run goes on and only spares the file itself.
            if candidates.contains(&file) {
                candidates.remove(&file);
                self.spare("of another, empty table".to_owned(), &file);
            }
        }
        if unknown.active.is_empty() {
            return Ok(());
        }
        // A version that seems active may be this table's own commit, made while the folder was
        // being listed. So load the latest history and compare again.
        self.table.catch_up().await?;
        let ours = self.own_history()?;
        let active = unknown.active.into_iter().filter(|it| it.is_active_beside(&ours));
        let Some(file) = active.max_by_key(|it| it.updated_ms).and_then(|it| it.file) else {
            return Ok(());
        };
        Err(Error::invalid(
            "it is a later version of this table that is not in its history, so the table may be \
             in use under another name or catalog, and the run stopped; if it is not, delete this \
             file",
        )
        .in_file(file))
    }

    /// Removes `start` and its ancestors from `versions`. Returns the ancestors that lie outside
    /// the table's metadata folders.
    ///
    /// A metadata log lists only a limited number of ancestors. To find earlier ones, this reads
    /// the log of the oldest version that it has removed, and repeats.
    async fn remove_history(
        &mut self,
        start: &History,
        versions: &mut BTreeSet<String>,
    ) -> Result<Vec<String>> {
        if let Some(file) = &start.file {
            versions.remove(file);
        }
        let mut log = start.log.clone();
        let mut elsewhere = Vec::new();
        loop {
            let mut oldest = None;
            for (file, _) in log {
                let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
                if versions.remove(&file) {
                    oldest.get_or_insert(file);
                } else if !self.owned.metadata_folders.iter().any(|own| own == folder) {
                    elsewhere.push(file);
                }
            }
            let Some(oldest) = oldest.filter(|_| !versions.is_empty()) else {
                return Ok(elsewhere);
            };
            let Some(metadata) = self.read_version(&oldest).await? else { return Ok(elsewhere) };
            log = self.history_of(None, &metadata)?.log;
        }
    }

    /// Reads a metadata file. Returns `None` if the file is gone or cannot be parsed.
    pub(crate) async fn read_version(&self, file: &str) -> Result<Option<Arc<TableMetadata>>> {
        let Some(bytes) = if_found(self.table.storage().read(file).await)? else { return Ok(None) };
        let limits = self.table.limits();
        let parse = move || TableMetadata::from_bytes(&bytes, &limits);
        Ok(self.table.runtime().compute(parse).await.ok().map(Arc::new))
    }

    fn own_history(&mut self) -> Result<History> {
        let version = self.table.version();
        self.history_of(version.file.as_deref(), &version.metadata)
    }

    fn history_of(&mut self, file: Option<&str>, metadata: &TableMetadata) -> Result<History> {
        let file = file.map(|file| self.owned.canonical(file)).transpose()?;
        let log = (metadata.metadata_log().iter())
            .map(|entry| Ok((self.owned.canonical(&entry.metadata_file)?, entry.timestamp_ms)));
        let log = log.collect::<Result<_>>()?;
        Ok(History { file, updated_ms: metadata.last_updated_ms(), log })
    }
}

/// Whether `ours` includes the commit that wrote `version`. If so, `version` is not a stray. Either
/// it is too old for the metadata logs to list, or it is left from a failed attempt at a commit
/// that succeeded on a retry.
fn has_landed(version: &TableMetadata, ours: &TableMetadata) -> bool {
    let Some(parent) = version.metadata_log().last() else {
        // A version with an empty metadata log is taken for the table's creation, unless one of its
        // snapshots has a parent, which shows that there were earlier commits.
        return version.snapshots().iter().all(|snapshot| snapshot.parent_snapshot_id.is_none());
    };
    version.current_snapshot().is_some_and(|snapshot| {
        snapshot.timestamp_ms > parent.timestamp_ms && ours.snapshot(snapshot.snapshot_id).is_ok()
    })
}

fn registered_from_copy(copy: &str, original: &str) -> Error {
    let message = format!(
        "the table was registered from this copy of {original}, so its files are the original's, \
         and nothing is deleted"
    );
    Error::new(ErrorKind::ReadOnly, message).in_file(copy)
}
