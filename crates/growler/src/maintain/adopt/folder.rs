//! Finding which files in an adopted folder are new, changed or gone, and deciding what to do about
//! each.
//!
//! An adopted folder is a folder of Parquet files that `Table::adopt` adds to a table in place.
//! Each run compares the folder with the ledger, which is the table's record of the files adopted
//! so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use growler_format::manifest::DataFile;
use growler_format::properties::ADOPTED_FOLDER;
use growler_format::{Error, ErrorKind, Remedy, Result, TableMetadata, Transform, Value};
use growler_plan::FileTask;

use super::copy::CopyReason;
use super::declared::DeclaredTable;
use super::{Adopt, hive};
use crate::catalog::check_writes_elsewhere;
use crate::commit::TableOperations;
use crate::io::storage::{ListedFile, absolute, canonical, is_in, path_within};
use crate::ledger::{AdoptedFile, FileVersion, Ledger};
use crate::parquet_file::conventions::hive::means_null;
use crate::scan::Scan;

/// A file that differs between the folder and the ledger, or that must be read again.
pub(super) enum Difference {
    New(ListedFile),
    Changed(ListedFile),
    /// The file lacks bounds, and this run was asked to compute them.
    WithoutBounds(ListedFile),
    /// An earlier run adopted the file without checking whether other engines would misread it.
    Unexamined(ListedFile),
    Gone(String),
}

/// A file to be adopted, or adopted again.
pub(super) struct FileToAdopt {
    pub(super) difference: Difference,
    /// The scan tasks of the table's files that this file replaces.
    pub(super) replaced: Vec<FileTask>,
}

/// The adopted folder, and what has been found out about it.
#[derive(Default)]
pub(super) struct Folder {
    pub(super) location: String,
    /// The catalog's description of the Hive-style table, if one was given by name instead of a
    /// folder.
    pub(super) declared: Option<DeclaredTable>,
    pub(super) ledger: Ledger,
    pub(super) is_ledger_changed: bool,
    pub(super) ignored: u64,
    pub(super) notes: BTreeSet<String>,
    /// The paths of the changed or missing files that would have failed the run without
    /// `Adopt::accept_changes`, grouped by their outcome.
    accepted: BTreeMap<&'static str, BTreeSet<String>>,
    pub(super) copied: BTreeMap<CopyReason, BTreeSet<String>>,
}

impl Difference {
    pub(super) fn listed(&self) -> Option<&ListedFile> {
        match self {
            Self::New(file)
            | Self::Changed(file)
            | Self::WithoutBounds(file)
            | Self::Unexamined(file) => Some(file),
            Self::Gone(_) => None,
        }
    }

    /// Describes the effect of `Adopt::accept_changes` on a file whose rows the table has deleted
    /// or rewritten. Returns `None` if this kind of difference does not need that option. `is_live`
    /// is whether the table still reads the file.
    fn if_accepted(&self, is_live: bool) -> Option<&'static str> {
        Some(match (self, is_live) {
            (Self::New(_) | Self::WithoutBounds(_) | Self::Unexamined(_), _) => return None,
            (Self::Changed(_), true) => "taken again whole, so deleted rows may be back",
            (Self::Changed(_), false) => "not taken again, so the table lacks the new contents",
            (Self::Gone(_), true) => "gone, and dropped from the table",
            (Self::Gone(_), false) => "gone, but rows that the table has rewritten stay in it",
        })
    }

    pub(super) fn path(&self) -> &str {
        match self {
            Self::New(file)
            | Self::Changed(file)
            | Self::WithoutBounds(file)
            | Self::Unexamined(file) => &file.path,
            Self::Gone(path) => path,
        }
    }
}

impl Folder {
    /// Resolves the folder's location. Fails if the table has already adopted another folder. Also
    /// fails if the table would write its own files inside the adopted folder.
    pub(super) async fn new(
        adopt: &Adopt,
        metadata: &TableMetadata,
        ledger: Ledger,
    ) -> Result<Self> {
        let given = adopt.folder.to_str().filter(|text| !text.is_empty());
        let given = given.ok_or_else(|| Error::invalid("the folder has no valid name"))?;
        let declared = DeclaredTable::find(given, adopt.create.given_options()).await?;
        let given = absolute(declared.as_ref().map_or(given, |table| &table.location))?;
        let folder = canonical(&given)?;
        let location = metadata.get(ADOPTED_FOLDER)?.unwrap_or_else(|| given.clone());
        if canonical(&location)? != folder {
            let message = format!("the table has adopted {location}, and can have only one folder");
            return Err(Error::invalid(message).in_file(given));
        }
        check_writes_elsewhere(metadata, &given)?;
        for folder in declared.iter().flat_map(DeclaredTable::folders_elsewhere) {
            check_writes_elsewhere(metadata, folder)?;
            if is_in(folder, &canonical(metadata.location())?) {
                let message =
                    "this partition lies in the table's own folder; put the table elsewhere";
                return Err(Error::invalid(message).in_file(folder));
            }
        }
        Ok(Self { location, declared, ledger, ..Self::default() })
    }

    pub(super) fn into_notes(self) -> Vec<String> {
        let accepted = self.accepted.iter().filter_map(|(outcome, paths)| {
            Some(format!("accepted the change to {}: {outcome}", some_of(paths)?))
        });
        let copied = self.copied.iter().filter_map(|(copy_reason, paths)| {
            let paths = some_of(paths)?;
            let why = copy_reason.explanation();
            Some(format!("copied {paths} into the table's folder, since {why}"))
        });
        accepted.chain(copied).chain(self.notes).collect()
    }

    /// Returns the full location of a file. `path` is relative to the folder, or is already a URL
    /// if the file's partition lies elsewhere.
    pub(super) fn locate(&self, path: &str) -> String {
        if path.contains("://") { path.to_owned() } else { format!("{}/{path}", self.location) }
    }

    /// Returns a path whose `key=value` folders give the partition of the file at `path`.
    pub(super) fn hive_path(&self, path: &str) -> String {
        self.declared.as_ref().and_then(|it| it.hive_path(path)).unwrap_or_else(|| path.to_owned())
    }

    /// Lists the folder, and compares it with the ledger.
    pub(super) async fn differences(
        &mut self,
        adopt: &Adopt,
        table: &TableOperations,
    ) -> Result<Vec<Difference>> {
        let files = self.list_data_files(adopt, table).await?;
        // An unmounted folder looks the same as an emptied one. So an empty listing is an error,
        // unless the caller has agreed to drop the adopted files.
        if files.is_empty() && (self.ledger.files.is_empty() || !adopt.accept_changes) {
            let message = "there is no folder here with a Parquet or ORC file in it";
            let error = Error::new(ErrorKind::NotFound, message).in_file(&self.location);
            let had_files = self.ledger.files.values().any(|file| file.stamp.is_some());
            let error = if had_files { error.with_remedy(Remedy::DropMissingFiles) } else { error };
            return Err(error);
        }

        let moved = self.in_other_partitions(table).await?;
        let is_listed = |path: &String| files.binary_search_by(|it| it.path.cmp(path)).is_ok();
        let recorded = self.ledger.files.iter();
        let gone = recorded.filter(|(path, file)| file.stamp.is_some() && !is_listed(path));
        let mut differences: Vec<Difference> =
            gone.map(|(path, _)| Difference::Gone(path.clone())).collect();
        differences.extend(files.into_iter().filter_map(|file| {
            match self.ledger.files.get(&file.path) {
                None => Some(Difference::New(file)),
                Some(adopted)
                    if adopted.stamp.as_ref() != Some(&file.stamp)
                        || moved.contains(&file.path) =>
                {
                    Some(Difference::Changed(file))
                }
                Some(adopted) if adopt.reading.compute_bounds && !adopted.has_bounds => {
                    Some(Difference::WithoutBounds(file))
                }
                Some(adopted) => (!adopted.is_examined).then_some(Difference::Unexamined(file)),
            }
        }));
        Ok(differences)
    }

    /// Finds the adopted files whose partition values in the table differ from those that the Hive
    /// catalog now declares, as happens when a partition is renamed.
    async fn in_other_partitions(&self, table: &TableOperations) -> Result<HashSet<String>> {
        let mut moved = HashSet::default();
        let Some(declared) = &self.declared else { return Ok(moved) };
        let metadata = table.metadata();
        let mut tasks = Scan::new(table, metadata.clone()).split_size(u64::MAX).tasks();
        let files = self.ledger.files.iter();
        let originals: HashMap<&String, &str> = files
            .flat_map(|(path, it)| it.copies.iter().map(move |copy| (copy, &**path)))
            .collect();
        while let Some(task) = tasks.try_next().await? {
            let DataFile { path: location, partition, .. } = task.file();
            let path = originals.get(location).copied().or(path_within(location, &self.location));
            let path = path.unwrap_or(location);
            let Some(hive_path) = declared.hive_path(path) else { continue };
            let types = metadata.partition_types(task.spec());
            let texts = hive::pairs(&hive_path).map(|(_, text)| text);
            let differs = texts.zip(partition.iter().zip(&types)).any(|(text, (value, ty))| {
                text.filter(|it| !means_null(ty, it)).and_then(|it| Value::parse(ty, &it).ok())
                    != *value
            });
            // A copied file has the partition spec that was current when it was written. So compare
            // values only if that spec looks like the declared keys: it has as many fields, and all
            // are identity fields.
            let is_by_keys =
                task.spec().fields.iter().all(|it| it.transform == Transform::Identity);
            if differs && is_by_keys && partition.len() == declared.keys.len() {
                moved.insert(path.to_owned());
            }
        }
        Ok(moved)
    }

    /// Decides what to do about each difference. Returns two lists: the files to adopt, and the
    /// data and delete files to remove from the table for each file that has left the folder.
    ///
    /// This also updates the ledger. The files to adopt are not recorded yet: that happens once
    /// their footers have been read.
    pub(super) async fn decide(
        &mut self,
        adopt: &Adopt,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        differences: Vec<Difference>,
    ) -> Result<(Vec<FileToAdopt>, Vec<Vec<DataFile>>)> {
        let mut live = self.live(table, metadata, &differences).await?;
        let mut to_adopt = Vec::new();
        let mut drops = Vec::new();
        let mut dropped = HashSet::default();
        let mut refused = Vec::new();
        for difference in differences {
            let path = difference.path().to_owned();
            let tasks = live.remove(&path).unwrap_or_default();
            let adopted = self.ledger.files.get(&path);
            let is_live = !tasks.is_empty();
            let is_untouched = match is_live {
                true => tasks.iter().all(|task| task.deletes().is_empty()),
                false => adopted.is_none_or(|adopted| !adopted.has_rows),
            };
            let mut record =
                Some(AdoptedFile::in_place(difference.listed().map(|file| file.stamp.clone())));
            if !is_untouched && let Some(outcome) = difference.if_accepted(is_live) {
                if !adopt.accept_changes {
                    refused.push(difference);
                    continue;
                }
                self.accept(&path, outcome);
            }
            match (&difference, tasks.first()) {
                // Another program has already added the file to the table, so only the ledger needs
                // to record it.
                (Difference::New(file), Some(task)) => {
                    let since = task.sequence_number();
                    let stamp = file.stamp.clone();
                    let version = FileVersion { since, stamp, checksum: None };
                    self.ledger.versions.add(path.clone(), version);
                }
                (Difference::WithoutBounds(_), Some(_)) if !is_untouched => {
                    let note =
                        "files with deleted rows get no bounds until `compact` rewrites them";
                    self.notes.insert(note.to_owned());
                    continue;
                }
                (Difference::WithoutBounds(_), None) => continue,
                (Difference::Unexamined(_), None) => {
                    self.mark_examined(&path);
                    continue;
                }
                (Difference::Gone(_), _) => {
                    drops.extend(is_live.then(|| tasks.iter().flat_map(files_of).collect()));
                    dropped.extend(is_live.then(|| path.clone()));
                    // If the table never deleted or rewrote the file's rows, remove the file from
                    // the ledger. It then counts as new if it comes back.
                    record = record.filter(|_| !is_untouched);
                }
                (_, None) if !is_untouched => {}
                _ => {
                    to_adopt.push(FileToAdopt { difference, replaced: tasks });
                    continue;
                }
            }
            self.record(path, record);
        }
        if let Some(first) = refused.first() {
            return Err(self.refusal(first, refused.len()));
        }
        Ok((self.without_renamed(adopt, table.storage(), to_adopt, &dropped).await?, drops))
    }

    pub(super) fn accept(&mut self, path: &str, outcome: &'static str) {
        self.accepted.entry(outcome).or_default().insert(path.to_owned());
    }

    pub(super) fn record(&mut self, path: String, adopted: Option<AdoptedFile>) {
        self.is_ledger_changed = true;
        match adopted {
            Some(adopted) => self.ledger.files.insert(path, adopted),
            None => self.ledger.files.remove(&path),
        };
    }

    pub(super) fn mark_examined(&mut self, path: &str) {
        self.is_ledger_changed = true;
        self.ledger.files.get_mut(path).into_iter().for_each(|adopted| adopted.is_examined = true);
    }

    /// Maps each path in `differences` to the scan tasks that read the file's rows, from the file
    /// itself or from its copies in the table's folder. A path is left out if the table has
    /// rewritten the file or any of its copies.
    async fn live(
        &self,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        differences: &[Difference],
    ) -> Result<HashMap<String, Vec<FileTask>>> {
        let copies = |path: &str| self.ledger.files.get(path).map_or(&[][..], |it| &it.copies);
        let paths: HashSet<&str> = differences.iter().map(Difference::path).collect();
        let originals: HashMap<&String, &str> =
            paths.iter().flat_map(|path| copies(path).iter().map(|copy| (copy, *path))).collect();
        let mut tasks = Scan::new(table, metadata.clone()).split_size(u64::MAX).tasks();
        let mut live: HashMap<String, Vec<FileTask>> = HashMap::default();
        while let Some(task) = tasks.try_next().await? {
            let location = &task.file().path;
            let in_place = Some(path_within(location, &self.location).unwrap_or(location))
                .filter(|path| paths.contains(path));
            if let Some(path) = in_place.or(originals.get(location).copied()) {
                live.entry(path.to_owned()).or_default().push(task);
            }
        }
        live.retain(|path, tasks| tasks.len() >= copies(path).len());
        Ok(live)
    }

    fn refusal(&self, difference: &Difference, count: usize) -> Error {
        let what = if difference.listed().is_some() { "has changed" } else { "is gone" };
        let all =
            if count > 1 { format!(" ({count} files are in this state)") } else { String::new() };
        Error::invalid(format!(
            "the file {what}, but the table has rewritten or deleted rows from it since adopting \
             it, so rows could come back or count twice{all}"
        ))
        .with_remedy(Remedy::AcceptChanges)
        .in_file(self.locate(difference.path()))
    }
}

/// The task's data file, and the delete files that apply to no other file.
pub(super) fn files_of(task: &FileTask) -> Vec<DataFile> {
    let deletes = task.deletes().iter().map(|delete| delete.file());
    let own = deletes.filter(|delete| delete.deleted_data_file().is_some());
    [task.file()].into_iter().chain(own).cloned().collect()
}

/// Formats `paths` for a message, as in `a.parquet and 3 more`.
pub(super) fn some_of(paths: &BTreeSet<String>) -> Option<String> {
    paths.first().map(|first| match paths.len() - 1 {
        0 => first.clone(),
        more => format!("{first} and {more} more"),
    })
}
