//! What `expire` and `clean` share: finding out that no snapshot needs a file, and deleting it.

mod candidates;
mod reach;
mod strays;
mod territory;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use growler_format::{Error, ErrorKind, Result};
use serde::Serialize;

pub(super) use candidates::{Candidates, Kind};
pub(super) use reach::{Reach, Unreadable};
pub(super) use territory::{Territory, check_gc};

use super::progress::Reporter;
use crate::catalog::number_in_name;
use crate::commit::TableOperations;

const DELETIONS_AT_ONCE: usize = 32;
/// How often a run starts again because another expiry deleted what it was reading.
const RESTARTS: usize = 10;

/// The files that a run deleted or, in a dry run, would delete.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Deletions {
    /// Data files. To `clean`, that is whatever lies in the data folder.
    pub data_files: u64,
    /// Delete files, and Puffin files of deletion vectors.
    pub delete_files: u64,
    /// Manifests, manifest lists, statistics and versions.
    pub metadata_files: u64,
    /// The size of them all.
    pub bytes: u64,
    /// Where they are; only after a dry run.
    pub locations: Vec<String>,
}

impl Deletions {
    /// The files of every kind.
    pub fn files(&self) -> u64 {
        self.data_files + self.delete_files + self.metadata_files
    }
}

/// One run that deletes files.
pub(super) struct Sweep {
    pub(super) table: TableOperations,
    pub(super) territory: Territory,
    pub(super) reporter: Reporter,
    pub(super) deleted: Deletions,
    is_dry_run: bool,
    /// The versions that another name of the table may be at, newest first.
    strays: Vec<String>,
    /// For each reason to leave files: how many, and one of them.
    spared: BTreeMap<String, (u64, String)>,
    warnings: BTreeSet<String>,
}

impl Sweep {
    /// Fails if nothing of this table may be deleted.
    pub(super) async fn new(
        table: &TableOperations,
        reporter: &Reporter,
        is_dry_run: bool,
    ) -> Result<Self> {
        table.check_writable().await?;
        let territory = Territory::new(table)?;
        check_only_name(table).await?;
        Ok(Self {
            territory,
            table: table.clone(),
            reporter: reporter.clone(),
            deleted: Deletions::default(),
            is_dry_run,
            strays: Vec::new(),
            spared: BTreeMap::new(),
            warnings: BTreeSet::new(),
        })
    }

    pub(super) fn spare(&mut self, reason: String, location: &str) {
        self.spared.entry(reason).or_insert_with(|| (0, location.to_owned())).0 += 1;
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }

    /// Deletes those of `candidates` that are the table's to delete.
    pub(super) async fn delete(&mut self, candidates: &mut Candidates) -> Result<()> {
        self.keep_for_strays(candidates).await?;
        let mut doomed = Vec::new();
        for (location, file) in candidates.take() {
            match self.territory.objection(self.table.storage(), &location).await? {
                Some(reason) => self.spare(reason, &location),
                None => doomed.push((location, file)),
            }
        }
        let mut step = self.reporter.stage("deleting files", Some(doomed.len()));
        // A folder table's commits rely on versions going oldest first.
        let (mut versions, others): (Vec<_>, Vec<_>) =
            doomed.into_iter().partition(|(_, (kind, _))| *kind == Kind::Version);
        versions.sort_by_cached_key(|(location, _)| number_in_name(location));
        let mut folders = BTreeSet::new();
        for (files, at_once) in [(others, DELETIONS_AT_ONCE), (versions, 1)] {
            let (storage, is_dry_run) = (self.table.storage().clone(), self.is_dry_run);
            let deleting = stream::iter(files).map(move |(location, file)| {
                let storage = storage.clone();
                async move {
                    let result = if is_dry_run { Ok(()) } else { storage.delete(&location).await };
                    (location, file, result)
                }
            });
            let mut deleting = deleting.buffered(at_once).boxed();
            while let Some((location, (kind, bytes), result)) = deleting.next().await {
                step();
                if let Err(error) = result {
                    let cause =
                        error.message().replace(location.trim_start_matches("file://"), "it");
                    self.spare(format!("that could not be deleted ({cause})"), &location);
                    if kind == Kind::Version {
                        break;
                    }
                    continue;
                }
                self.deleted.bytes += bytes;
                *match kind {
                    Kind::Data => &mut self.deleted.data_files,
                    Kind::Deletes => &mut self.deleted.delete_files,
                    Kind::Metadata | Kind::Version => &mut self.deleted.metadata_files,
                } += 1;
                match is_dry_run {
                    true => self.deleted.locations.push(location),
                    false => folders.extend(location.rsplit_once('/').map(|it| it.0.to_owned())),
                }
            }
        }
        for folder in folders {
            self.table.storage().remove_empty_folders(&folder, self.territory.root());
        }
        Ok(())
    }

    /// What was deleted, and why anything was not.
    pub(super) fn finish(self) -> (Deletions, Vec<String>) {
        let spared = self.spared.into_iter().map(|(reason, (count, example))| match count {
            1 => format!("left 1 file {reason}: {example}"),
            _ => format!("left {count} files {reason}, such as {example}"),
        });
        (self.deleted, self.warnings.into_iter().chain(spared).collect())
    }
}

/// Fails if the table has another name, which may need any of its files.
pub(super) async fn check_only_name(table: &TableOperations) -> Result<()> {
    let others = table.other_names().await?;
    if others.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the table has another name ({}), which may need its files, so nothing is deleted; drop \
         that name, or if it is gone, say so with `growler register NAME --take-over` or \
         `Catalog::take_over_table`",
        others.join("; ")
    );
    Err(Error::new(ErrorKind::ReadOnly, message).in_file(table.metadata().location()))
}

/// Runs `read` on the table's latest version, and again if a file went missing while the table
/// moved on, as happens beside another expiry.
pub(super) async fn on_latest<T, F: Future<Output = Result<T>>>(
    table: &TableOperations,
    read: impl Fn() -> F,
) -> Result<T> {
    table.catch_up().await?;
    for _ in 0..RESTARTS {
        let file = table.version().file;
        match read().await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                table.catch_up().await?;
                if table.version().file == file {
                    return Err(error);
                }
            }
            result => return result,
        }
    }
    read().await
}
