//! Which of the folder's files are new, changed or gone, and what the table does about each.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::DataFile;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use growler_plan::FileTask;

use super::Adopt;
use super::hive::is_hidden;
use super::ledger::{Ledger, Taken};
use crate::Table;
use crate::catalog::is_metadata_file;
use crate::maintain::sweep::{ADOPTED_FOLDER, is_in};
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
}

impl Source {
    pub(super) fn listed(&self) -> Option<&Listed> {
        match self {
            Self::New(file) | Self::Changed(file) | Self::WithoutBounds(file) => Some(file),
            Self::Gone(_) => None,
        }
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
        let canonical = |folder: &str| Location::parse(folder).canonical();
        let (folder, properties) = (canonical(&given)?, metadata.properties());
        let location = properties.get(ADOPTED_FOLDER).unwrap_or(&given).clone();
        if canonical(&location)? != folder {
            let message = format!("the table has adopted {location}, and can have only one folder");
            return Err(Error::invalid(message).in_file(given));
        }
        for name in ["data", "metadata"] {
            let usual = format!("{}/{name}", metadata.location());
            for own in [&usual].into_iter().chain(properties.get(&format!("write.{name}.path"))) {
                if is_in(&(canonical(own)? + "/"), &folder) {
                    let message = format!(
                        "the table would write in {own}, where the folder's present readers would \
                         find its files; put the table somewhere else"
                    );
                    return Err(Error::invalid(message).in_file(given));
                }
            }
        }
        Ok(Self { location, ledger, is_ledger_changed: false, ignored: 0, notes: BTreeSet::new() })
    }

    pub(super) fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.location)
    }

    /// Lists the folder, and compares it with the ledger.
    pub(super) async fn survey(&mut self, adopt: &Adopt, table: &Table) -> Result<Vec<Source>> {
        let mut step = adopt.reporter.stage("listing files", None);
        let (mut listing, mut files) = (table.storage().list(&self.location).await?, Vec::new());
        while let Some(file) = listing.try_next().await? {
            step();
            self.check_is_plain(&file.path)?;
            if file.path.split('/').any(is_hidden) || has_suffix(&file.path, &SIDE_SUFFIXES) {
                self.ignored += 1;
            } else {
                files.push(file);
            }
        }
        let files = self.only_parquet(table, files).await?;
        if files.is_empty() {
            let message = "there is no folder here with a Parquet file in it";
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

    /// In a table's folder, the files that exist are not the rows that count.
    fn check_is_plain(&self, path: &str) -> Result<()> {
        let in_folder = |name: &str| path.split('/').any(|level| level == name);
        let format = match path {
            _ if is_metadata_file(path) && in_folder("metadata") => "an Iceberg",
            _ if in_folder("_delta_log") => "a Delta Lake",
            _ if in_folder(".hoodie") => "a Hudi",
            _ => return Ok(()),
        };
        let message = format!(
            "it belongs to {format} table, whose files may hold rows that are deleted or outdated"
        );
        Err(Error::invalid(message).in_file(self.locate(path)))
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
        let (mut takes, mut drops) = (Vec::new(), Vec::new());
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
                _ if !is_untouched && !adopt.accept_changes => return Err(self.refusal(&source)),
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
        Ok((takes, drops))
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

    fn refusal(&self, source: &Source) -> Error {
        let what = if source.listed().is_some() { "has changed" } else { "is gone" };
        Error::invalid(format!(
            "the file {what}, but the table has rewritten or deleted rows from it since adopting \
             it, so rows could come back or count twice; restore it, or go on with \
             `--accept-changes` or `Adopt::accept_changes`"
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
