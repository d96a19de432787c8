//! What a file's name says: its format, its compression, and whether it holds rows at all.

use growler::{Error, Result};

use crate::options::Format;

/// The suffixes of files that accompany data but hold no rows, such as checksums.
const COMPANION_SUFFIXES: [&str; 9] =
    ["crc", "md5", "sha1", "sha256", "sha512", "md", "png", "jpg", "pdf"];
const COMPANION_NAMES: [&str; 7] =
    ["readme", "readme.txt", "license", "license.txt", "notice", "thumbs.db", "desktop.ini"];
/// Suffixes that imply no format. A file in a folder that has one of these suffixes can be read if
/// its format is given. A file with an unknown suffix, such as `a.csv.bak`, is always refused.
const NEUTRAL_SUFFIXES: [&str; 5] = ["txt", "dat", "data", "log", "psv"];
/// The suffixes that programs give a file until they have finished writing it.
const UNFINISHED_SUFFIXES: [&str; 8] =
    ["part", "tmp", "partial", "filepart", "crdownload", "inprogress", "_copying_", "temp"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// Returns the compression that the ending of `name` implies, and the name without that ending.
    pub(crate) fn by_name(name: &str) -> (Option<Self>, &str) {
        let Some((stem, suffix)) = name.rsplit_once('.') else { return (None, name) };
        match &*suffix.to_ascii_lowercase() {
            "gz" | "gzip" => (Some(Self::Gzip), stem),
            "zst" | "zstd" => (Some(Self::Zstd), stem),
            _ => (None, name),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or(path)
}

/// Returns a file's extension in lower case, ignoring one that names its compression.
fn suffix(path: &str) -> Option<String> {
    Some(Compression::by_name(file_name(path)).1.rsplit_once('.')?.1.to_lowercase())
}

pub(crate) fn format_by_name(path: &str) -> Option<Format> {
    match suffix(path)?.as_str() {
        "parquet" | "parq" | "pq" => Some(Format::Parquet),
        "csv" | "tsv" | "tab" => Some(Format::Csv),
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        "arrow" | "arrows" | "feather" | "ipc" => Some(Format::Arrow),
        "orc" => Some(Format::Orc),
        "avro" => Some(Format::Avro),
        _ => None,
    }
}

pub(super) fn is_unfinished(path: &str) -> bool {
    suffix(path).is_some_and(|suffix| UNFINISHED_SUFFIXES.contains(&&*suffix))
}

/// Whether Spark and Hive ignore a file or folder of this name, such as `_SUCCESS`.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// What to do with a file that was found in a folder.
#[derive(PartialEq)]
pub(super) enum Verdict {
    Read,
    /// Read the file if its first bytes or the options tell its format, and otherwise refuse it.
    Doubtful,
    SkipSilently,
    SkipWithNote,
}

/// Decides from its name and `size` what to do with a file found in a folder. Fails if it is
/// unclear whether the file should be loaded. `is_ending_given` means that the user's pattern
/// spells out the name's ending, as `*.txt` does, so an ending that implies no format is accepted.
pub(super) fn judge(path: &str, size: u64, is_ending_given: bool) -> Result<Verdict> {
    let name = file_name(path);
    let format = format_by_name(name);
    let suffix = suffix(name);
    // Office's lock files start with `~$`, and Windows marks a download with `:Zone.Identifier`.
    if name.starts_with("~$") || name.ends_with(":Zone.Identifier") {
        return Ok(Verdict::SkipSilently);
    }
    if is_hidden(name) {
        let may_be_data = format.is_some() && !name.ends_with(".json") && !name.starts_with('.');
        return match may_be_data {
            true => Err(Error::invalid(
                "it may hold rows, but Spark and Hive leave out a name that starts with `_`; \
                 rename it, or move it out of the folder",
            )),
            false => Ok(Verdict::SkipSilently),
        };
    }
    // An empty file whose name implies no format is a marker, such as `DONE`, and is skipped. An
    // empty `march.csv` is more likely a failed export, so it is kept for the reader to refuse.
    if (format.is_none() && size == 0)
        || COMPANION_NAMES.contains(&&*name.to_lowercase())
        || suffix.as_ref().is_some_and(|it| COMPANION_SUFFIXES.contains(&&**it))
    {
        return Ok(Verdict::SkipWithNote);
    }
    match suffix {
        _ if format.is_some() || is_ending_given => Ok(Verdict::Read),
        Some(suffix) if !NEUTRAL_SUFFIXES.contains(&&*suffix) => Err(not_a_data_file()),
        _ => Ok(Verdict::Doubtful),
    }
}

pub(super) fn not_a_data_file() -> Error {
    Error::invalid(
        "it may hold rows, but its name is not that of a Parquet, CSV, TSV, JSON Lines, Arrow, \
         ORC or Avro file; move it out of the folder, or name the files to read",
    )
}
