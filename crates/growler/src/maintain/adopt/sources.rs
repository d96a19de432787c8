//! Which of the folder's files are new, changed or gone, and what the table does about each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::DataFile;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use growler_plan::FileTask;

use super::copy::Hazard;
use super::hive::{self, is_hidden};
use super::surroundings::{canonical, check_ancestors, check_is_plain, check_writes_elsewhere};
use super::{ADOPTED_FOLDER, Adopt};
use crate::commit::TableOperations;
use crate::io::storage::{Listed, Location, absolute};
use crate::ledger::{FileVersion, Ledger, Taken};
use crate::scan::Scan;

const PARQUET_SUFFIXES: [&str; 3] = [".parquet", ".parq", ".pq"];
const SIDE_SUFFIXES: [&str; 5] = [".crc", ".tmp", ".inprogress", "._copying_", "$folder$"];
/// ORC, Avro, and Parquet with an encrypted footer.
const OTHER_DATA_MAGICS: [&[u8]; 3] = [b"ORC", b"Obj\x01", b"PARE"];
const OTHER_DATA_SUFFIXES: [&str; 6] = [".csv", ".tsv", ".json", ".jsonl", ".gz", ".zst"];

/// A file that the table is out of step with.
pub(super) enum Source {
    New(Listed),
    Changed(Listed),
    WithoutBounds(Listed),
    /// It was taken in place without a look at whether other engines would misread it.
    Unexamined(Listed),
    Gone(String),
}

/// A file to read.
pub(super) struct Take {
    pub(super) source: Source,
    /// The table's tasks for the rows that it replaces.
    pub(super) replaced: Vec<FileTask>,
}

/// The adopted folder, and what has been found out about it.
pub(super) struct Folder {
    pub(super) location: String,
    pub(super) ledger: Ledger,
    pub(super) is_ledger_changed: bool,
    pub(super) ignored: u64,
    pub(super) notes: BTreeSet<String>,
    /// The files whose changes were accepted, by what became of them.
    accepted: BTreeMap<&'static str, BTreeSet<String>>,
    pub(super) copied: BTreeMap<Hazard, BTreeSet<String>>,
}

impl Source {
    pub(super) fn listed(&self) -> Option<&Listed> {
        match self {
            Self::New(file)
            | Self::Changed(file)
            | Self::WithoutBounds(file)
            | Self::Unexamined(file) => Some(file),
            Self::Gone(_) => None,
        }
    }

    /// What accepting it does, if it is a change, once the table has touched the file's rows.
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
    /// Fails unless the table can adopt the folder and never write in it.
    pub(super) fn new(adopt: &Adopt, metadata: &TableMetadata, ledger: Ledger) -> Result<Self> {
        let given = adopt.folder.to_str().filter(|text| !text.is_empty());
        let given = absolute(given.ok_or_else(|| Error::invalid("the folder has no valid name"))?)?;
        let (folder, properties) = (canonical(&given)?, metadata.properties());
        let location = properties.get(ADOPTED_FOLDER).unwrap_or(&given).clone();
        if canonical(&location)? != folder {
            let message = format!("the table has adopted {location}, and can have only one folder");
            return Err(Error::invalid(message).in_file(given));
        }
        check_writes_elsewhere(metadata, &given)?;
        let (notes, accepted, copied) = Default::default();
        Ok(Self { location, ledger, is_ledger_changed: false, ignored: 0, notes, accepted, copied })
    }

    pub(super) fn into_notes(self) -> Vec<String> {
        let accepted = self.accepted.iter().filter_map(|(outcome, paths)| {
            Some(format!("accepted the change to {}: {outcome}", some_of(paths)?))
        });
        let copied = self.copied.iter().filter_map(|(hazard, paths)| {
            let (paths, why) = (some_of(paths)?, hazard.explanation());
            Some(format!("copied {paths} into the table's folder, since {why}"))
        });
        accepted.chain(copied).chain(self.notes).collect()
    }

    pub(super) fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.location)
    }

    /// Lists the folder, and compares it with the ledger.
    pub(super) async fn survey(
        &mut self,
        adopt: &Adopt,
        table: &TableOperations,
    ) -> Result<Vec<Source>> {
        check_ancestors(table, &self.location).await?;
        let mut step = adopt.reporter.stage("listing files", None);
        let (mut listing, mut files) = (table.storage().list(&self.location).await?, Vec::new());
        while let Some(file) = listing.try_next().await? {
            step();
            check_is_plain(&file.path).map_err(|it| it.in_file(self.locate(&file.path)))?;
            if file.path.split('/').any(is_hidden) || has_suffix(&file.path, &SIDE_SUFFIXES) {
                self.ignored += 1;
            } else {
                files.push(file);
            }
        }
        let mut files = self.only_parquet(table, files).await?;
        if table.storage().is_local(&self.location) {
            self.drop_second_names(&mut files)?;
        }
        // A folder that is not mounted looks the same as one that has been emptied.
        if files.is_empty() && (self.ledger.files.is_empty() || !adopt.accept_changes) {
            let mut message = "there is no folder here with a Parquet file in it".to_owned();
            if self.ledger.files.values().any(|it| it.stamp.is_some()) {
                message += "; if its files are gone for good, `--accept-changes` drops them";
            }
            return Err(Error::new(ErrorKind::NotFound, message).in_file(&self.location));
        }

        let is_listed = |path: &String| files.binary_search_by(|it| it.path.cmp(path)).is_ok();
        let gone =
            self.ledger.files.iter().filter(|(path, it)| it.stamp.is_some() && !is_listed(path));
        let mut sources: Vec<Source> = gone.map(|(path, _)| Source::Gone(path.clone())).collect();
        sources.extend(files.into_iter().filter_map(
            |file| match self.ledger.files.get(&file.path) {
                None => Some(Source::New(file)),
                Some(taken) if taken.stamp.as_ref() != Some(&file.stamp) => {
                    Some(Source::Changed(file))
                }
                Some(taken) if adopt.reading.compute_bounds && !taken.has_bounds => {
                    Some(Source::WithoutBounds(file))
                }
                Some(taken) => (!taken.is_examined).then_some(Source::Unexamined(file)),
            },
        ));
        Ok(sources)
    }

    /// Symbolic links give a file several names. It keeps the one by which it was taken, or else
    /// its real one, or else the first.
    fn drop_second_names(&mut self, files: &mut Vec<Listed>) -> Result<()> {
        let (root, mut names) = (canonical(&self.location)?, Vec::new());
        for Listed { path, .. } in files.iter() {
            let location = format!("{root}/{path}");
            let real = canonical(&location)?;
            let rank = (!self.ledger.files.contains_key(path), real != location);
            names.push((real, rank, path));
        }
        names.sort_unstable();
        let pairs = names.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let seconds: BTreeSet<String> = pairs.map(|pair| pair[1].2.clone()).collect();
        files.retain(|file| !seconds.contains(&file.path));
        self.ignored += seconds.len() as u64;
        self.notes.extend(some_of(&seconds).map(|paths| {
            format!("ignored {paths}: a symbolic link gives the same file another name")
        }));
        Ok(())
    }

    /// Hive gives its files no suffix, so those without one are told by their first bytes.
    async fn only_parquet(
        &mut self,
        table: &TableOperations,
        files: Vec<Listed>,
    ) -> Result<Vec<Listed>> {
        let (mut parquet, doubtful): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| {
            self.ledger.files.contains_key(&it.path)
                || (it.size > 0 && has_suffix(&it.path, &PARQUET_SUFFIXES))
        });
        let (storage, folder) = (table.storage().clone(), self.location.clone());
        let probes = stream::iter(doubtful).map(move |file| {
            let (storage, location) = (storage.clone(), format!("{folder}/{}", file.path));
            async move {
                let magic = match file.size {
                    0..4 => Vec::new(),
                    _ => storage
                        .read_ranges(&location, std::slice::from_ref(&(0..4)))
                        .await?
                        .concat(),
                };
                if magic != b"PAR1" && holds_rows(&file.path, &magic) {
                    let message = "it holds rows but is not plain Parquet, so the table would lack \
                        them; convert it, or start its name with `_` to leave it out";
                    return Err(Error::invalid(message).in_file(location));
                }
                Ok((file, magic == b"PAR1"))
            }
        });
        let (mut probes, mut others) = (probes.buffered(32).boxed(), BTreeSet::new());
        while let Some((file, is_parquet)) = probes.try_next().await? {
            match is_parquet {
                true => parquet.push(file),
                // Some writers mark a folder in a store with an empty object.
                false if file.size == 0 && !has_suffix(&file.path, &PARQUET_SUFFIXES) => {
                    self.ignored += 1
                }
                false => _ = others.insert(file.path),
            }
        }
        self.ignored += others.len() as u64;
        self.notes.extend(others.first().map(|example| match others.len() - 1 {
            0 => format!("ignored {example}, which is not Parquet"),
            more => format!("ignored {example} and {more} more that are not Parquet"),
        }));
        parquet.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(parquet)
    }

    /// Returns the files to read, and the entries to drop for each file that is gone. The ledger
    /// gets all but the former.
    pub(super) async fn decide(
        &mut self,
        adopt: &Adopt,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        sources: Vec<Source>,
    ) -> Result<(Vec<Take>, Vec<Vec<DataFile>>)> {
        let mut live = self.live(table, metadata, &sources).await?;
        let (mut takes, mut drops, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for source in sources {
            let path = source.path().to_owned();
            let (tasks, taken) =
                (live.remove(&path).unwrap_or_default(), self.ledger.files.get(&path));
            let is_live = !tasks.is_empty();
            let is_untouched = match is_live {
                true => tasks.iter().all(|task| task.deletes().is_empty()),
                false => taken.is_none_or(|taken| !taken.has_rows),
            };
            let stamp = source.listed().map(|file| file.stamp.clone());
            let copies = Vec::new();
            let mut record =
                Some(Taken { stamp, has_rows: true, has_bounds: true, is_examined: true, copies });
            if !is_untouched && let Some(outcome) = source.if_accepted(is_live) {
                if !adopt.accept_changes {
                    refused.push(source);
                    continue;
                }
                self.accepted.entry(outcome).or_default().insert(path.clone());
            }
            match (&source, tasks.first()) {
                // Another program put it in the table.
                (Source::New(file), Some(task)) => {
                    let (since, stamp) = (task.sequence_number(), file.stamp.clone());
                    let version = FileVersion { since, stamp, checksum: None };
                    self.ledger.versions.add(path.clone(), version);
                }
                (Source::WithoutBounds(_), Some(_)) if !is_untouched => {
                    let note =
                        "files with deleted rows get no bounds until `compact` rewrites them";
                    self.notes.insert(note.to_owned());
                    continue;
                }
                (Source::WithoutBounds(_), None) => continue,
                (Source::Unexamined(_), None) => {
                    self.mark_examined(&path);
                    continue;
                }
                (Source::Gone(_), _) => {
                    drops.extend(is_live.then(|| tasks.iter().flat_map(entries).collect()));
                    // If none of its rows is left or was deleted, it is new should it return.
                    record = record.filter(|_| !is_untouched);
                }
                (_, None) if !is_untouched => {}
                _ => {
                    takes.push(Take { source, replaced: tasks });
                    continue;
                }
            }
            self.record(path, record);
        }
        refused.first().map_or(Ok((takes, drops)), |first| Err(self.refusal(first, refused.len())))
    }

    pub(super) fn record(&mut self, path: String, taken: Option<Taken>) {
        self.is_ledger_changed = true;
        match taken {
            Some(taken) => self.ledger.files.insert(path, taken),
            None => self.ledger.files.remove(&path),
        };
    }

    pub(super) fn mark_examined(&mut self, path: &str) {
        self.is_ledger_changed = true;
        self.ledger.files.get_mut(path).into_iter().for_each(|taken| taken.is_examined = true);
    }

    /// The tasks by which the table reads each of `sources`, in place or as copies. A source counts
    /// as rewritten, and has none, once any of its copies is.
    async fn live(
        &self,
        table: &TableOperations,
        metadata: &Arc<TableMetadata>,
        sources: &[Source],
    ) -> Result<HashMap<String, Vec<FileTask>>> {
        let copies = |path: &str| self.ledger.files.get(path).map_or(&[][..], |it| &it.copies);
        let paths: HashSet<&str> = sources.iter().map(Source::path).collect();
        let originals: HashMap<&String, &str> =
            paths.iter().flat_map(|path| copies(path).iter().map(|copy| (copy, *path))).collect();
        let mut tasks = Scan::new(table, metadata.clone()).split_size(u64::MAX).tasks();
        let mut live: HashMap<String, Vec<FileTask>> = HashMap::default();
        while let Some(task) = tasks.try_next().await? {
            let location = &task.file().path;
            let in_place = Location::parse(location).within(&Location::parse(&self.location));
            let in_place = in_place.filter(|path| paths.contains(path));
            if let Some(path) = in_place.or(originals.get(location).copied()) {
                live.entry(path.to_owned()).or_default().push(task);
            }
        }
        live.retain(|path, tasks| tasks.len() >= copies(path).len());
        Ok(live)
    }

    fn refusal(&self, source: &Source, count: usize) -> Error {
        let what = if source.listed().is_some() { "has changed" } else { "is gone" };
        let all =
            if count > 1 { format!(" ({count} files are in this state)") } else { String::new() };
        Error::invalid(format!(
            "the file {what}, but the table has rewritten or deleted rows from it since adopting \
             it, so rows could come back or count twice{all}; restore it, or go on with \
             `--accept-changes`"
        ))
        .in_file(self.locate(source.path()))
    }
}

/// Whether a file that starts with `magic`, and is not Parquet, has rows that the table would lack.
fn holds_rows(path: &str, magic: &[u8]) -> bool {
    let is_in_partition = hive::pairs(path).next().is_some();
    OTHER_DATA_MAGICS.iter().any(|it| magic.starts_with(it))
        || (is_in_partition && !magic.is_empty() && has_suffix(path, &OTHER_DATA_SUFFIXES))
}

/// A data file, and the deletes that concern no other.
pub(super) fn entries(task: &FileTask) -> Vec<DataFile> {
    let deletes = task.deletes().iter().map(|delete| delete.file());
    let own = deletes.filter(|delete| delete.deleted_data_file().is_some());
    [task.file()].into_iter().chain(own).cloned().collect()
}

fn has_suffix(path: &str, suffixes: &[&str]) -> bool {
    let path = path.to_ascii_lowercase();
    suffixes.iter().any(|suffix| path.ends_with(suffix))
}

/// The first of `paths`, and how many others there are.
fn some_of(paths: &BTreeSet<String>) -> Option<String> {
    paths.first().map(|first| match paths.len() - 1 {
        0 => first.clone(),
        more => format!("{first} and {more} more"),
    })
}
