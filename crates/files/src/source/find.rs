//! Turning a user's arguments into files. An argument is a file, a folder or a pattern, on the local
//! disk or in a store, or `-` for stdin.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use growler::{Error, Result};

use super::listing::{Listed, Pattern, REACHED_TWICE, list_local, list_remote};
use super::names::{Verdict, is_hidden, is_unfinished, judge};
use super::settle::settled;
use super::{FolderColumn, Source, Stored};
use crate::context::Context;

/// A user's argument that is a folder or a pattern, and so can select many files.
#[derive(Clone)]
pub(crate) struct Argument {
    /// The folder, as the user wrote it. It is empty for the working folder.
    folder: PathBuf,
    pattern: Pattern,
}

impl Argument {
    /// Whether the argument would select a file at the canonical location `file`.
    pub(crate) fn would_select(&self, context: &Context, file: &str) -> bool {
        let folder = context.io.canonical(&self.folder.to_string_lossy()).unwrap_or_default();
        let below = file.strip_prefix(&folder).and_then(|rest| rest.strip_prefix('/'));
        let is_listed = |path: &str| !path.split('/').rev().skip(1).any(is_hidden);
        below.is_some_and(|path| is_listed(path) && self.pattern.selects(path, false))
    }
}

enum Found {
    File(PathBuf, Stored),
    Folder(Argument, Vec<Listed>),
}

/// Finds the files that `arguments` name, and opens none of them. Also returns the arguments that
/// are folders or patterns.
pub(crate) async fn find(
    context: &Arc<Context>,
    arguments: Vec<PathBuf>,
) -> Result<(Vec<Source>, Vec<Argument>)> {
    let mut sources = Vec::new();
    let mut folders = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        let text = argument.to_string_lossy();
        let found = match context.io.local_path(argument)? {
            Some(path) => {
                let path = path.to_owned();
                let context = context.clone();
                context.io.clone().run_blocking(move || find_local(&context, path)).await
            }
            // Leave the URL's query out of the message, since it may hold a signature.
            None if let Some((url, query)) = text.split_once('?')
                && query.split('/').next().is_some_and(|it| it.contains('=')) =>
            {
                let cause = "a URL with a query is not read; give the credentials as options";
                return Err(Error::invalid(cause).in_file(url));
            }
            None => find_remote(context, &text).await,
        };
        let found = found.map_err(|error| error.in_file(&text))?;
        if let Found::Folder(folder, _) = &found {
            folders.push(folder.clone());
        }
        let shared = context.clone();
        let own = context.io.run_blocking(move || choose(&shared, index, found));
        sources.extend(own.await.map_err(|error| error.in_file(&text))?);
    }
    if let Some(new_only) = context.options.new_only {
        sources = context.io.run_blocking(move || Ok(settled(sources, new_only.min_age))).await?;
    }
    refuse_doubles(&mut sources, &arguments)?;
    Ok((sources, folders))
}

fn find_local(context: &Context, path: PathBuf) -> Result<Found> {
    if path == Path::new("-") {
        refuse_pipe(context)?;
        return Ok(Found::File("stdin".into(), Stored::copy_of(std::io::stdin())?));
    }
    let (folder, pattern) = match fs::metadata(&path) {
        Ok(file) if file.is_dir() => (path, Pattern::default()),
        Ok(file) if file.is_file() => {
            let stored = Stored::local(path.clone(), &fs::canonicalize(&path)?, &file)?;
            return Ok(Found::File(path, stored));
        }
        Ok(_) => {
            refuse_pipe(context)?;
            return Ok(Found::File(path.clone(), Stored::copy_of(File::open(path)?)?));
        }
        Err(error) => {
            let text = path.to_string_lossy();
            let (folder, pattern) = Pattern::split(&text)?.ok_or(error)?;
            (folder.into(), pattern)
        }
    };
    let files = list_local(context, &folder, &pattern)?;
    let folder = if folder.as_os_str().is_empty() { ".".into() } else { folder };
    Ok(Found::Folder(Argument { folder, pattern }, files))
}

fn refuse_pipe(context: &Context) -> Result<()> {
    let option = context.options.wording.of("new_only");
    match context.options.new_only {
        Some(_) => {
            Err(Error::invalid(format!("{option} knows a file by its name, and a pipe has none")))
        }
        None => Ok(()),
    }
}

async fn find_remote(context: &Context, url: &str) -> Result<Found> {
    let is_bucket = url.trim_end_matches('/').matches('/').count() < 3;
    if !is_bucket && !url.ends_with('/') && !url.contains('*') {
        // Some stores show a folder as an empty file.
        if let Some(file) = context.io.stat(url).await?.filter(|file| file.size > 0) {
            return Ok(Found::File(url.into(), Stored::remote(context, file)?));
        }
    }
    let (folder, pattern) = Pattern::split(url)?.unwrap_or((url, Pattern::default()));
    let folder = folder.trim_end_matches('/');
    if !folder.contains("://") {
        return Err(Error::invalid("the name of a bucket cannot be a pattern"));
    }
    let files = list_remote(context, folder, &pattern).await?;
    Ok(Found::Folder(Argument { folder: folder.into(), pattern }, files))
}

/// Picks the files that hold rows, among those that the argument at position `index` led to.
fn choose(context: &Arc<Context>, index: usize, found: Found) -> Result<Vec<Source>> {
    let options = &context.options;
    let source = |name: &Path, argument: &Path, stored: Stored, is_doubtful| {
        let folder_columns = match options.ignore_folder_names {
            true => Vec::new(),
            false => FolderColumn::above(name, argument, &stored)?,
        };
        Ok::<_, Error>(Source {
            context: context.clone(),
            name: name.display().to_string(),
            argument: index,
            folder_columns,
            is_doubtful,
            stored,
            notes: Default::default(),
        })
    };
    let is_left = |name: &Path| {
        let is_left = options.new_only.is_some() && is_unfinished(&name.to_string_lossy());
        is_left
            .then(|| context.note(name.display(), "left for a later run, as it is unfinished"))
            .is_some()
    };
    let mut sources = Vec::new();
    match found {
        Found::File(name, _) if is_left(&name) => {}
        Found::File(name, stored) => sources.push(source(&name, &name, stored, false)?),
        Found::Folder(Argument { folder, pattern }, files) => {
            let is_unmatched = files.is_empty() && !pattern.selects_all();
            let mut seen = HashSet::new();
            for Listed { path, stored } in files {
                let name = stored
                    .local_path()
                    .map_or_else(|| format!("{}/{path}", folder.display()).into(), Path::to_owned);
                if is_left(&name) {
                    continue;
                }
                let is_ending_given =
                    pattern.gives_ending_of(path.rsplit('/').next().unwrap_or(&path));
                let verdict = judge(&path, stored.version.size, is_ending_given);
                match verdict.map_err(|error| error.in_file(name.display()))? {
                    Verdict::SkipSilently => {}
                    // A store may list each folder as an empty file.
                    Verdict::SkipWithNote
                        if stored.version.size == 0 && stored.local_path().is_none() => {}
                    Verdict::SkipWithNote => {
                        context.note(name.display(), "skipped, as it is not a data file")
                    }
                    _ if !seen.insert(stored.version.location.clone()) => {
                        context.note(name.display(), REACHED_TWICE)
                    }
                    verdict => {
                        sources.push(source(&name, &folder, stored, verdict == Verdict::Doubtful)?)
                    }
                }
            }
            // With `new_only`, finding no file is not an error, since a job that polls for new
            // files finds none on most runs.
            if sources.is_empty() && options.new_only.is_none() {
                let message =
                    "there is no Parquet, CSV, TSV, JSON Lines, Arrow, ORC or Avro file there";
                return Err(Error::invalid(message));
            } else if is_unmatched {
                context.note(folder.display(), "the pattern matches no file there yet");
            }
        }
    }
    Ok(sources)
}

/// Refuses input whose rows would be loaded twice: two arguments that lead to one file, or both
/// `a.csv` and `a.csv.gz`, as `gzip --keep` leaves them. The same argument given twice is refused
/// too, since a shell repeats a name that two patterns match. With `new_only`, such a repeat is
/// dropped instead.
fn refuse_doubles(sources: &mut Vec<Source>, arguments: &[PathBuf]) -> Result<()> {
    let mut by_location = HashMap::new();
    let mut by_stem = HashMap::new();
    for source in sources.iter().filter(|it| !it.stored.is_piped()) {
        let location = source.stored.version.location.as_str();
        let own = &arguments[source.argument];
        let cause = match by_location.insert(location, own) {
            Some(other) if other.as_os_str() != own.as_os_str() => {
                Some(format!("both {} and {} lead to it", other.display(), own.display()))
            }
            Some(_) if source.context.options.new_only.is_none() => {
                Some(format!("{} is given twice", own.display()))
            }
            _ => None,
        };
        if let Some(cause) = cause {
            let message = format!("{cause}, so its rows would be doubled");
            return Err(Error::invalid(message).in_file(&source.name));
        }
        let other = by_stem.insert(source.stored.version.plain_location(), source);
        if let Some(other) = other.filter(|it| it.stored.version.location != location) {
            let [plain, copy] = if other.name.len() < source.name.len() {
                [other, source]
            } else {
                [source, other]
            };
            let cause = format!(
                "the input also has {}, so its rows would be doubled; leave one out, or rename one \
                 if their rows differ",
                plain.name
            );
            return Err(Error::invalid(cause).in_file(&copy.name));
        }
    }
    let mut seen = HashSet::new();
    sources.retain(|it| it.stored.is_piped() || seen.insert(it.stored.version.location.clone()));
    Ok(())
}
