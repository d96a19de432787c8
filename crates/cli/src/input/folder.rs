//! Finding the Parquet, CSV and JSON Lines files in a folder that is given to a command as input.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use growler::{Error, Result};

use super::options::{Format, InputOptions};
use super::source::{Source, format_by_name, note, suffix};

/// The folders in which Delta Lake and Hudi record which files belong to a table.
const LOG_FOLDERS: [&str; 2] = ["_delta_log", ".hoodie"];
/// The suffixes of files that accompany data but hold no rows, such as checksums.
const COMPANION_SUFFIXES: [&str; 9] =
    ["crc", "md5", "sha1", "sha256", "sha512", "md", "png", "jpg", "pdf"];
const COMPANION_NAMES: [&str; 7] =
    ["readme", "readme.txt", "license", "license.txt", "notice", "thumbs.db", "desktop.ini"];
/// Suffixes that imply no format. A file in a folder that has one of these suffixes can be read
/// with `--input-format`. A file with an unknown suffix, such as `a.csv.bak`, is always refused.
const NEUTRAL_SUFFIXES: [&str; 5] = ["txt", "dat", "data", "log", "psv"];

/// Opens the data files at any depth of `folder`, in order of name.
pub(super) fn data_files(folder: &Path, options: &InputOptions) -> Result<Vec<Source>> {
    let real = fs::canonicalize(folder)?;
    if real.ancestors().any(belongs_to_a_table) {
        return Err(holds_a_table());
    }
    let mut paths = Vec::new();
    list_files(folder, &mut HashSet::from([real]), &mut paths)?;
    let open = |path: &PathBuf| open(path, options).map_err(|it| it.in_file(path.display()));
    let sources = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
    match sources.is_empty() {
        true => Err(Error::invalid("the folder has no Parquet, CSV, TSV or JSON Lines file")),
        false => Ok(sources),
    }
}

/// Adds to `files` the files below `folder` that may hold rows. `seen` holds the canonical paths
/// visited so far, so that a symbolic link cannot add a file twice or cause a loop.
fn list_files(folder: &Path, seen: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".metadata.json") || LOG_FOLDERS.contains(&&*name) {
            return Err(holds_a_table());
        } else if is_hidden(&path, &name) {
            continue;
        } else if !path.is_dir() && holds_no_rows(&path, &name) {
            note(&path, "skipped, as it is not a data file");
        } else if fs::canonicalize(&path).is_ok_and(|real| !seen.insert(real)) {
            note(&path, "skipped, as it was already reached by another name");
        } else if path.is_dir() {
            list_files(&path, seen, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}

/// Whether to skip a file or folder silently. Every name that starts with `.` is skipped. So is a
/// name that starts with `_`, like Hadoop's `_SUCCESS`, unless it looks like data, as `_march.csv`
/// and `_day=1` do.
fn is_hidden(path: &Path, name: &str) -> bool {
    let may_be_data = format_by_name(path).is_some() && !name.ends_with(".json") && path.is_file();
    name.starts_with('.') || (is_reserved(name) && !may_be_data)
}

fn is_reserved(name: &str) -> bool {
    name.starts_with('_') && !name.contains('=')
}

fn holds_no_rows(path: &Path, name: &str) -> bool {
    // An empty file whose name implies no format is a marker, such as `DONE`, and is skipped. An
    // empty `march.csv` is more likely a failed export, so it is kept for the reader to refuse.
    let is_marker = format_by_name(path).is_none()
        && fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0);
    is_marker
        || COMPANION_NAMES.contains(&&*name.to_lowercase())
        || suffix(path).is_some_and(|suffix| COMPANION_SUFFIXES.contains(&&*suffix))
}

/// Opens a file found in a folder. Fails if it is unclear whether the file should be loaded, or in
/// which format.
fn open(path: &Path, options: &InputOptions) -> Result<Source> {
    if is_reserved(&path.file_name().unwrap_or_default().to_string_lossy()) {
        return Err(Error::invalid(
            "it may hold rows, but Spark and Hive leave out a name that starts with `_`; \
             rename it, or move it out of the folder",
        ));
    }
    if format_by_name(path).is_some() {
        return Source::of_file(path);
    }
    let suffix = suffix(path);
    if !path.is_file() || suffix.as_ref().is_some_and(|it| !NEUTRAL_SUFFIXES.contains(&&**it)) {
        return Err(Error::invalid(
            "it may hold rows, but its name is not that of a Parquet, CSV, TSV or JSON Lines file; \
             move it out of the folder, or name the files to read",
        ));
    }
    let source = Source::of_file(path)?;
    if options.input_format.is_none() && source.format()? != Some(Format::Parquet) {
        return Err(Error::invalid(
            "it may hold rows, but its name does not tell their format; \
             give `--input-format` to read it, or move it out of the folder",
        ));
    }
    Ok(source)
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

fn holds_a_table() -> Error {
    Error::invalid(
        "it holds a table, whose data files may have deleted rows; \
         export the rows first, as with `growler scan --output`",
    )
}
