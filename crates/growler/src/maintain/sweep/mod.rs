//! Deleting files safely, for snapshot expiry, orphan file removal, erasure and purging.
//!
//! An operation collects [`Candidates`] for deletion, and then removes from that set the files that
//! the table still needs. [`Sweep::delete`] deletes the rest, with two exceptions. It keeps files
//! that may belong to another table. It also keeps files that may be needed if this table is
//! registered under a second name in some catalog.

mod candidates;
mod folders;
mod reachable;
mod strays;
mod unreferenced;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use growler_format::{Error, ErrorKind, Remedy, Result};
use serde::Serialize;

pub(super) use candidates::{Candidate, Candidates, FileKind};
pub(super) use folders::{OwnedFolders, check_gc};
pub(super) use reachable::{Reachable, Unreadable};
pub(super) use unreferenced::{keep_needed, keep_users_files, list};

use super::progress::Reporter;
use crate::catalog::number_in_name;
use crate::commit::TableOperations;

const DELETIONS_AT_ONCE: usize = 32;

/// The files that a run deleted or, in a dry run, would delete.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Deletions {
    /// The number of data files. `clean` counts every file in the data folder as a data file.
    pub data_files: u64,
    /// The number of delete files, including Puffin files of deletion vectors.
    pub delete_files: u64,
    /// The number of manifests, manifest lists, statistics files and `*.metadata.json` files.
    pub metadata_files: u64,
    /// The total size of all the files.
    pub bytes: u64,
    /// The files' locations. Only a dry run lists them.
    pub locations: Vec<String>,
}

impl Deletions {
    /// The number of files of every kind.
    pub fn files(&self) -> u64 {
        self.data_files + self.delete_files + self.metadata_files
    }

    pub(super) fn add(&mut self, other: Self) {
        self.data_files += other.data_files;
        self.delete_files += other.delete_files;
        self.metadata_files += other.metadata_files;
        self.bytes += other.bytes;
        self.locations.extend(other.locations);
    }
}

/// One run that deletes files.
pub(super) struct Sweep {
    pub(super) table: TableOperations,
    pub(super) owned: OwnedFolders,
    pub(super) reporter: Reporter,
    deleted: Deletions,
    is_dry_run: bool,
    /// The `*.metadata.json` files of this table that are not in its history, newest first. Each
    /// may be the current version under another catalog name, so the files that it needs are kept.
    strays: Vec<String>,
    /// For each reason not to delete a file, the number of such files and one example.
    spared: BTreeMap<String, Spared>,
    warnings: BTreeSet<String>,
}

struct Spared {
    count: u64,
    example: String,
}

impl Sweep {
    /// Starts a run. Fails if deleting this table's files is not allowed.
    pub(super) async fn new(
        table: &TableOperations,
        reporter: &Reporter,
        is_dry_run: bool,
    ) -> Result<Self> {
        table.check_writable().await?;
        if table.catalog().deletes_own_files() {
            let message = "the catalog maintains this table's files, and lets nobody else list or delete them";
            return Err(Error::new(ErrorKind::ReadOnly, message));
        }
        let owned = OwnedFolders::new(table)?;
        check_only_name(table).await?;
        Ok(Self {
            owned,
            table: table.clone(),
            reporter: reporter.clone(),
            deleted: Deletions::default(),
            is_dry_run,
            strays: Vec::new(),
            spared: BTreeMap::new(),
            warnings: BTreeSet::new(),
        })
    }

    /// Records for the report that `location` was not deleted, and why.
    pub(super) fn spare(&mut self, reason: String, location: &str) {
        let first = || Spared { count: 0, example: location.to_owned() };
        self.spared.entry(reason).or_insert_with(first).count += 1;
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }

    /// Deletes `candidates`, except the files that the table does not own, and the files that a
    /// version in `self.strays` needs.
    pub(super) async fn delete(&mut self, candidates: &mut Candidates) -> Result<()> {
        self.keep_for_strays(candidates).await?;
        let mut deletable = Vec::new();
        for (location, file) in candidates.take() {
            match self.owned.reason_to_keep(self.table.storage(), &location).await? {
                Some(reason) => self.spare(reason, &location),
                None => deletable.push((location, file)),
            }
        }
        let mut step = self.reporter.stage("deleting files", Some(deletable.len()));
        // Delete `*.metadata.json` files one at a time, oldest first. A commit to a table without a
        // catalog assumes that while one version exists, no later version has been deleted.
        let (mut versions, others): (Vec<_>, Vec<_>) =
            deletable.into_iter().partition(|(_, file)| file.kind == FileKind::TableVersion);
        versions.sort_by_cached_key(|(location, _)| number_in_name(location));
        let mut folders = BTreeSet::new();
        for (files, at_once) in [(others, DELETIONS_AT_ONCE), (versions, 1)] {
            let storage = self.table.storage().clone();
            let is_dry_run = self.is_dry_run;
            let deleting = stream::iter(files).map(move |(location, file)| {
                let storage = storage.clone();
                async move {
                    let result = if is_dry_run { Ok(()) } else { storage.delete(&location).await };
                    (location, file, result)
                }
            });
            let mut deleting = deleting.buffered(at_once).boxed();
            while let Some((location, Candidate { kind, size }, result)) = deleting.next().await {
                step();
                if let Err(error) = result {
                    let cause =
                        error.message().replace(location.trim_start_matches("file://"), "it");
                    self.spare(format!("that could not be deleted ({cause})"), &location);
                    if kind == FileKind::TableVersion {
                        break;
                    }
                    continue;
                }
                self.deleted.bytes += size;
                *match kind {
                    FileKind::Data => &mut self.deleted.data_files,
                    FileKind::Deletes => &mut self.deleted.delete_files,
                    FileKind::Metadata | FileKind::TableVersion => &mut self.deleted.metadata_files,
                } += 1;
                match is_dry_run {
                    true => self.deleted.locations.push(location),
                    false => folders
                        .extend(location.rsplit_once('/').map(|(folder, _)| folder.to_owned())),
                }
            }
        }
        for folder in folders {
            self.table.storage().remove_empty_folders(&folder, &self.owned.root);
        }
        Ok(())
    }

    /// Returns what was deleted, and notes on why any file was not.
    pub(super) fn finish(self) -> (Deletions, Vec<String>) {
        let spared =
            self.spared.into_iter().map(|(reason, Spared { count, example })| match count {
                1 => format!("left 1 file {reason}: {example}"),
                _ => format!("left {count} files {reason}, such as {example}"),
            });
        (self.deleted, self.warnings.into_iter().chain(spared).collect())
    }
}

/// Fails if the table is also registered under another catalog name. The version under that name
/// may need any of the table's files.
pub(super) async fn check_only_name(table: &TableOperations) -> Result<()> {
    let others = table.other_names().await?;
    if others.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the table has another name ({}), which may need its files, so nothing is deleted",
        others.join("; ")
    );
    let error = Error::new(ErrorKind::ReadOnly, message).with_remedy(Remedy::TakeOver);
    Err(error.in_file(table.metadata().location()))
}
