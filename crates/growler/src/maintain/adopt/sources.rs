//! Which of the folder's files are new, changed or gone, and what the table does about each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::DataFile;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use growler_plan::FileTask;

use super::hive::is_hidden;
use super::ledger::{Ledger, Taken};
use super::surroundings::{canonical, check_ancestors, check_is_plain, check_writes_elsewhere};
use super::{ADOPTED_FOLDER, Adopt};
use crate::Table;
use crate::storage::{Listed, Location, absolute};

const PARQUET_SUFFIXES: [&str; 3] = [".parquet", ".parq", ".pq"];
const SIDE_SUFFIXES: [&str; 5] = [".crc", ".tmp", ".inprogress", "._copying_", "$folder$"];

/// A file that the table is out of step with.
pub(super) enum Source {
    New(Listed),
    Changed(Listed),
    WithoutBounds(Listed),
    Gone(String),
}

/// A file to read, and the table's entries that it replaces.
pub(super) struct Take {
    pub(super) source: Source,
    pub(super) replaced: Vec<DataFile>,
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
}

impl Source {
    pub(super) fn listed(&self) -> Option<&Listed> {
        match self {
            Self::New(file) | Self::Changed(file) | Self::WithoutBounds(file) => Some(file),
            Self::Gone(_) => None,
        }
    }

    /// What accepting it does, if it is a change, once the table has touched the file's rows.
    fn if_accepted(&self, is_live: bool) -> Option<&'static str> {
        Some(match (self, is_live) {
            (Self::New(_) | Self::WithoutBounds(_), _) => return None,
            (Self::Changed(_), true) => "taken again whole, so deleted rows may be back",
            (Self::Changed(_), false) => "not taken again, so the table lacks the new contents",
            (Self::Gone(_), true) => "gone, and dropped from the table",
            (Self::Gone(_), false) => "gone, but rows that the table has rewritten stay in it",
        })
    }

    pub(super) fn path(&self) -> &str {
        match self {
            Self::New(file) | Self::Changed(file) | Self::WithoutBounds(file) => &file.path,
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
        let (notes, accepted) = Default::default();
        Ok(Self { location, ledger, is_ledger_changed: false, ignored: 0, notes, accepted })
    }

    pub(super) fn into_notes(self) -> Vec<String> {
        let accepted = self.accepted.iter().filter_map(|(outcome, paths)| {
            Some(format!("accepted the change to {}: {outcome}", some_of(paths)?))
        });
        accepted.chain(self.notes).collect()
    }

    pub(super) fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.location)
    }

    /// Lists the folder, and compares it with the ledger.
    pub(super) async fn survey(&mut self, adopt: &Adopt, table: &Table) -> Result<Vec<Source>> {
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
        if files.is_empty() && (self.ledger.0.is_empty() || !adopt.accept_changes) {
            let mut message = "there is no folder here with a Parquet file in it".to_owned();
            if self.ledger.0.values().any(|it| it.stamp.is_some()) {
                message += "; if its files are gone for good, `--accept-changes` drops them";
            }
            return Err(Error::new(ErrorKind::NotFound, message).in_file(&self.location));
        }

        let is_listed = |path: &String| files.binary_search_by(|it| it.path.cmp(path)).is_ok();
        let gone = self.ledger.0.iter().filter(|(path, it)| it.stamp.is_some() && !is_listed(path));
        let mut sources: Vec<Source> = gone.map(|(path, _)| Source::Gone(path.clone())).collect();
        sources.extend(files.into_iter().filter_map(|file| {
            match self.ledger.0.get(&file.path) {
                None => Some(Source::New(file)),
                Some(taken) if taken.stamp.as_ref() != Some(&file.stamp) => {
                    Some(Source::Changed(file))
                }
                Some(taken) => (adopt.reading.compute_bounds && !taken.has_bounds)
                    .then_some(Source::WithoutBounds(file)),
            }
        }));
        Ok(sources)
    }

    /// Symbolic links give a file several names. It keeps the one by which it was taken, or else
    /// its real one, or else the first.
    fn drop_second_names(&mut self, files: &mut Vec<Listed>) -> Result<()> {
        let (root, mut names) = (canonical(&self.location)?, Vec::new());
        for Listed { path, .. } in files.iter() {
            let location = format!("{root}/{path}");
            let real = canonical(&location)?;
            let rank = (!self.ledger.0.contains_key(path), real != location);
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
    async fn only_parquet(&mut self, table: &Table, files: Vec<Listed>) -> Result<Vec<Listed>> {
        let (mut parquet, doubtful): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| {
            self.ledger.0.contains_key(&it.path)
                || (it.size > 0 && has_suffix(&it.path, &PARQUET_SUFFIXES))
        });
        let (storage, folder) = (table.storage().clone(), self.location.clone());
        let probes = stream::iter(doubtful).map(move |file| {
            let (storage, location) = (storage.clone(), format!("{folder}/{}", file.path));
            async move {
                let is_parquet = file.size >= 4
                    && storage
                        .read_ranges(&location, std::slice::from_ref(&(0..4)))
                        .await?
                        .concat()
                        == b"PAR1";
                Ok::<_, Error>((file, is_parquet))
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
        table: &Table,
        metadata: &Arc<TableMetadata>,
        sources: Vec<Source>,
    ) -> Result<(Vec<Take>, Vec<Vec<DataFile>>)> {
        let mut live = self.live(table, metadata, &sources).await?;
        let (mut takes, mut drops, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for source in sources {
            let (path, task) = (source.path().to_owned(), live.remove(source.path()));
            let taken = self.ledger.0.get(&path);
            let is_untouched = match &task {
                Some(task) => task.deletes().is_empty(),
                None => taken.is_none_or(|taken| !taken.has_rows),
            };
            let replaced = task.as_ref().map(entries).unwrap_or_default();
            let stamp = source.listed().map(|file| file.stamp.clone());
            let mut record = Some(Taken { stamp, has_rows: true, has_bounds: true });
            if !is_untouched && let Some(outcome) = source.if_accepted(task.is_some()) {
                if !adopt.accept_changes {
                    refused.push(source);
                    continue;
                }
                self.accepted.entry(outcome).or_default().insert(path.clone());
            }
            match (&source, task.is_some()) {
                // Another program put it in the table.
                (Source::New(_), true) => {}
                (Source::WithoutBounds(_), true) if !is_untouched => {
                    let note =
                        "files with deleted rows get no bounds until `compact` rewrites them";
                    self.notes.insert(note.to_owned());
                    continue;
                }
                (Source::WithoutBounds(_), false) => continue,
                (Source::Gone(_), is_live) => {
                    drops.extend(is_live.then_some(replaced));
                    // If none of its rows is left or was deleted, it is new should it return.
                    record = record.filter(|_| !is_untouched);
                }
                (_, false) if !is_untouched => {}
                _ => {
                    takes.push(Take { source, replaced });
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
            Some(taken) => self.ledger.0.insert(path, taken),
            None => self.ledger.0.remove(&path),
        };
    }

    /// Those of `sources` that the table reads, by path.
    async fn live(
        &self,
        table: &Table,
        metadata: &Arc<TableMetadata>,
        sources: &[Source],
    ) -> Result<HashMap<String, FileTask>> {
        let wanted: HashSet<&str> = sources.iter().map(Source::path).collect();
        let (mut tasks, mut live) = (table.scan_of(metadata.clone()).tasks(), HashMap::default());
        while let Some(task) = tasks.try_next().await? {
            let path = Location::parse(&task.file().path).within(&Location::parse(&self.location));
            if let Some(path) = path.filter(|path| wanted.contains(path)) {
                live.insert(path.to_owned(), task);
            }
        }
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

/// A data file, and the deletes that concern no other.
fn entries(task: &FileTask) -> Vec<DataFile> {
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
