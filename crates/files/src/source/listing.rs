//! Listing the files that a pattern selects below a folder, on a disk or in a store.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use glob::MatchOptions;
use growler::{Error, FileIo, Result};

use super::Stored;
use super::names::{is_hidden, not_a_data_file};
use crate::context::Context;

/// The folders in which Delta Lake and Hudi record which files belong to a table.
const LOG_FOLDERS: [&str; 2] = ["_delta_log", ".hoodie"];

pub(super) const REACHED_TWICE: &str = "skipped, as it was already reached by another name";

/// A pattern for the paths below a folder, with an entry for each level. It selects the files that
/// match, and all files below a folder that matches. So the empty pattern selects every file.
#[derive(Clone, Default)]
pub(super) struct Pattern {
    /// `None` stands for `**`, which matches any number of levels.
    levels: Vec<Option<glob::Pattern>>,
}

impl Pattern {
    /// Splits `text` into a folder and the pattern below it, which starts at the first level that
    /// has a wildcard. Returns `None` if there is no wildcard.
    pub(super) fn split(text: &str) -> Result<Option<(&str, Self)>> {
        let Some(wildcard) = text.find(['*', '?', '[']) else { return Ok(None) };
        if text
            .split('{')
            .skip(1)
            .any(|rest| rest.split_once('}').is_some_and(|it| it.0.contains(',')))
        {
            return Err(Error::invalid("a pattern cannot have `{a,b}`; give one pattern for each"));
        }
        let start = text[..wildcard].rfind(std::path::is_separator).map_or(0, |at| at + 1);
        let levels = text[start..].split(std::path::is_separator).filter(|it| !it.is_empty());
        let levels = levels.map(|it| (it != "**").then(|| glob::Pattern::new(it)).transpose());
        let invalid = |it: glob::PatternError| format!("it is not a valid pattern: {}", it.msg);
        let levels = levels.collect::<Result<_, _>>().map_err(invalid).map_err(Error::invalid)?;
        Ok(Some((&text[..start], Self { levels })))
    }

    pub(super) fn selects_all(&self) -> bool {
        self.levels.is_empty()
    }

    /// Whether the pattern spells out the ending of the file `name`, as `*.txt` does.
    pub(super) fn gives_ending_of(&self, name: &str) -> bool {
        let last = self.levels.last().and_then(Option::as_ref);
        last.is_some_and(|last| !last.as_str().ends_with('*') && last.matches(name))
    }

    /// Whether the pattern selects `path`. For a folder, whether it may select anything in it.
    pub(super) fn selects(&self, path: &str, is_folder: bool) -> bool {
        // `matched[n]` says whether the pattern's first `n` levels can match the path so far.
        let mut matched = vec![false; self.levels.len() + 1];
        matched[0] = true;
        for name in path.split('/') {
            let mut next = vec![false; matched.len()];
            for (at, level) in self.levels.iter().enumerate() {
                match level {
                    _ if !matched[at] => {}
                    Some(level) => next[at + 1] |= level.matches_with(name, MatchOptions::new()),
                    None => (next[at], matched[at + 1]) = (true, true),
                }
            }
            if matched[self.levels.len()] || next[self.levels.len()] {
                return true;
            }
            matched = next;
        }
        is_folder && matched.contains(&true)
    }
}

/// A file, and its path below the folder that was listed.
pub(super) struct Listed {
    pub(super) path: String,
    pub(super) stored: Stored,
}

/// Lists the selected files below a local folder, in order of name.
pub(super) fn list_local(
    context: &Context,
    folder: &Path,
    pattern: &Pattern,
) -> Result<Vec<Listed>> {
    let real = fs::canonicalize(Path::new(".").join(folder))?;
    let is_in_table = real.ancestors().any(belongs_to_a_table);
    let seen = HashSet::from([real.clone()]);
    let mut walk = Walk { context, pattern, seen, files: Vec::new() };
    walk.visit(folder, &real, "", is_in_table)?;
    Ok(walk.files)
}

struct Walk<'a> {
    context: &'a Context,
    pattern: &'a Pattern,
    /// The real paths of the folders visited so far, so that a symbolic link cannot cause a loop.
    seen: HashSet<PathBuf>,
    files: Vec<Listed>,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &Path, real: &Path, prefix: &str, is_in_table: bool) -> Result<()> {
        let entries = fs::read_dir(real).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.map_err(|error| Error::from(error).in_file(folder.display()))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let own_name = entry.file_name();
            let name = own_name.to_string_lossy();
            let below = format!("{prefix}{name}");
            let path = folder.join(&own_name);
            let in_file = |error: std::io::Error| Error::from(error).in_file(path.display());
            if name.starts_with('.') || !self.pattern.selects(&below, true) {
                continue;
            }
            let is_link = entry.file_type().map_err(in_file)?.is_symlink();
            let file = match fs::metadata(&path) {
                // Skip a file that was renamed or removed after the folder was listed.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound && !is_link => continue,
                Err(_) if is_hidden(&name) || !self.pattern.selects(&below, false) => continue,
                file => file.map_err(in_file)?,
            };
            if if file.is_dir() { is_hidden(&name) } else { !self.pattern.selects(&below, false) } {
                continue;
            }
            let real = if is_link { fs::canonicalize(&path)? } else { real.join(&own_name) };
            if file.is_dir() && !self.seen.insert(real.clone()) {
                self.context.note(path.display(), REACHED_TWICE);
            } else if file.is_dir() {
                let is_in_table = is_in_table || belongs_to_a_table(&real);
                self.visit(&path, &real, &format!("{below}/"), is_in_table)?;
            } else if is_in_table || name.ends_with(".metadata.json") {
                return Err(holds_a_table());
            } else if file.is_file() {
                self.files.push(Listed { path: below, stored: Stored::local(path, &real, &file)? });
            } else {
                return Err(not_a_data_file().in_file(path.display()));
            }
        }
        Ok(())
    }
}

/// Whether `folder` is the `data` folder of an Iceberg table, or the root of a Delta Lake or Hudi
/// table.
fn belongs_to_a_table(folder: &Path) -> bool {
    let has_versions = |metadata: PathBuf| {
        let mut files = fs::read_dir(metadata).into_iter().flatten().flatten();
        files.any(|file| file.file_name().to_string_lossy().contains(".metadata.json"))
    };
    LOG_FOLDERS.iter().any(|log| folder.join(log).is_dir())
        || (folder.ends_with("data") && has_versions(folder.with_file_name("metadata")))
}

/// Lists the selected files below a prefix in a store, in order of name.
pub(super) async fn list_remote(
    context: &Context,
    folder: &str,
    pattern: &Pattern,
) -> Result<Vec<Listed>> {
    let mut listing = context.io.list(folder).await?;
    let mut files = Vec::new();
    let mut tables = HashSet::new();
    while let Some(file) = listing.try_next().await? {
        let path = file.location[folder.len()..].trim_start_matches('/').to_owned();
        tables.extend(table_shown_by(&path));
        if !path.split('/').rev().skip(1).any(is_hidden) && pattern.selects(&path, false) {
            files.push(Listed { path, stored: Stored::remote(context, file)? });
        }
    }
    let is_in_table = |file: &Listed| {
        let ends = file.path.match_indices('/').map(|(at, _)| at + 1);
        file.path.ends_with(".metadata.json")
            || ends.chain([0]).any(|end| tables.contains(&file.path[..end]))
    };
    if files.iter().any(is_in_table)
        || (!files.is_empty() && lies_in_table(&context.io, folder).await)
    {
        return Err(holds_a_table());
    }
    files.sort_unstable_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
    Ok(files)
}

/// If the file at `path` is metadata of an Iceberg, Delta Lake or Hudi table, returns the folder of
/// that table's data files. For example, `t/metadata/v1.metadata.json` gives `t/data/`.
fn table_shown_by(path: &str) -> Option<String> {
    let above = |name: &str| {
        let at = format!("/{path}").find(&format!("/{name}/"))?;
        Some(&path[..at])
    };
    match path.contains(".metadata.json") {
        true => Some(format!("{}data/", above("metadata")?)),
        false => LOG_FOLDERS.into_iter().find_map(above).map(str::to_owned),
    }
}

/// Whether `folder` is at or below a table's data folder, judging by the table metadata found near
/// each of its ancestors. The credentials may not cover those ancestors, so a failed listing counts
/// as finding nothing.
async fn lies_in_table(io: &FileIo, folder: &str) -> bool {
    let folder = format!("{folder}/");
    let mut logs = Vec::new();
    // The first two slashes are those of `s3://`.
    for (at, _) in folder.match_indices('/').skip(2) {
        let above = &folder[..at];
        logs.extend(LOG_FOLDERS.map(|log| (format!("{above}/{log}"), [""].as_slice())));
        let iceberg = [".metadata.json", ".avro"].as_slice();
        logs.extend(above.strip_suffix("/data").map(|it| (format!("{it}/metadata"), iceberg)));
    }
    let shows_table = async |(log, endings): (String, &[&str])| {
        let Ok(files) = io.list(&log).await else { return false };
        let files: Vec<_> = files.take(100).try_collect().await.unwrap_or_default();
        files.iter().any(|file| endings.iter().any(|ending| file.location.ends_with(ending)))
    };
    join_all(logs.into_iter().map(shows_table)).await.contains(&true)
}

fn holds_a_table() -> Error {
    Error::invalid(
        "it holds a table, whose data files may have deleted rows; scan the table into a file, and \
         load that",
    )
}
