//! Finding the files that arguments name, and getting at their bytes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::read::MultiGzDecoder;
use growler::{Error, Result};

use super::options::Format;
use crate::local::Temporary;
use crate::output::Console;

/// Where Delta Lake and Hudi say which files count.
const LOG_FOLDERS: [&str; 2] = ["_delta_log", ".hoodie"];
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const PARQUET_MAGIC: &[u8] = b"PAR1";
const FOREIGN_MAGICS: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it into a pipe, and give `-` as the file"),
    (b"\xfd7zXZ", "compressed with xz; unpack it into a pipe, and give `-` as the file"),
    (b"BZh91AY", "compressed with bzip2; unpack it into a pipe, and give `-` as the file"),
    (b"ARROW1\0", "an Arrow file; save it as Parquet"),
    (b"Obj\x01", "an Avro file; save it as Parquet"),
];

/// One input file, which can be read any number of times.
pub(super) struct Source {
    name: PathBuf,
    /// Holds what came through a pipe, and Parquet that came gzipped.
    copy: Option<Temporary>,
    is_gzip: bool,
    /// The columns that `name=value` folders above the file stand for.
    pub(super) folder_columns: Vec<String>,
    notes: Mutex<HashSet<String>>,
}

impl Source {
    /// The file at `path`, the data files in the folder there, or stdin for `-`.
    pub(super) fn find(path: &Path) -> Result<Vec<Self>> {
        if path == Path::new("-") {
            return Ok(vec![Self::new(Path::new("stdin"), Some(copy_of(io::stdin())?))?]);
        }
        let kind = fs::metadata(path)?;
        if !kind.is_dir() {
            let copy = if kind.is_file() { None } else { Some(copy_of(File::open(path)?)?) };
            return Ok(vec![Self::new(path, copy)?]);
        }
        let (real, mut sources) = (fs::canonicalize(path)?, Vec::new());
        if real.ancestors().any(belongs_to_a_table) {
            return Err(holds_a_table());
        }
        Self::walk(path, &[], &mut HashSet::from([real]), &mut sources)?;
        match sources.is_empty() {
            true => Err(Error::invalid("the folder has no Parquet, CSV, TSV or JSON Lines file")),
            false => Ok(sources),
        }
    }

    /// `seen` has the real paths of what was taken, as links can lead to it again.
    fn walk(
        folder: &Path,
        columns: &[String],
        seen: &mut HashSet<PathBuf>,
        sources: &mut Vec<Self>,
    ) -> Result<()> {
        let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<Result<Vec<_>>>()?;
        paths.sort();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".metadata.json") || LOG_FOLDERS.contains(&&*name) {
                return Err(holds_a_table());
            } else if name.starts_with(['.', '_']) && !name.contains('=') {
                continue;
            } else if !path.is_dir() && format_by_name(&path).is_none() {
                note(&path, "skipped, as its name is not that of a data file");
            } else if fs::canonicalize(&path).is_ok_and(|real| !seen.insert(real)) {
                note(&path, "skipped, as it was already reached by another name");
            } else if path.is_dir() {
                let column = name.split_once('=').map(|(column, _)| column.to_owned());
                Self::walk(&path, &[columns, column.as_slice()].concat(), seen, sources)?;
            } else {
                let source = Self::new(&path, None).map_err(|it| it.in_file(path.display()))?;
                sources.push(Self { folder_columns: columns.to_vec(), ..source });
            }
        }
        Ok(())
    }

    fn new(name: &Path, copy: Option<Temporary>) -> Result<Self> {
        let (name, notes) = (name.to_owned(), Mutex::default());
        let mut source = Self { name, copy, is_gzip: false, folder_columns: Vec::new(), notes };
        source.is_gzip = source.magic()?.starts_with(GZIP_MAGIC);
        if source.is_gzip && source.magic()?.starts_with(PARQUET_MAGIC) {
            (source.copy, source.is_gzip) = (Some(copy_of(source.bytes()?)?), false);
        }
        Ok(source)
    }

    pub(super) fn name(&self) -> std::path::Display<'_> {
        self.name.display()
    }

    pub(super) fn path(&self) -> &Path {
        self.copy.as_ref().map_or(&self.name, Temporary::path)
    }

    pub(super) fn bytes(&self) -> Result<Box<dyn Read>> {
        let file = File::open(self.path())?;
        Ok(if self.is_gzip {
            Box::new(Inflated(MultiGzDecoder::new(file)))
        } else {
            Box::new(file)
        })
    }

    fn magic(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::new();
        self.bytes()?.take(8).read_to_end(&mut magic)?;
        Ok(magic)
    }

    /// `None` for text whose name does not tell its format.
    pub(super) fn format(&self) -> Result<Option<Format>> {
        let magic = self.magic()?;
        if let Some((_, what)) = FOREIGN_MAGICS.iter().find(|(it, _)| magic.starts_with(it)) {
            return Err(Error::invalid(format!("it is {what}")));
        }
        // A header can start with the same letters, but goes on as text.
        let is_parquet = magic.starts_with(PARQUET_MAGIC)
            && magic.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        Ok(if is_parquet { Some(Format::Parquet) } else { format_by_name(&self.name) })
    }

    /// Says what was detected, once, however often the file is read.
    pub(super) fn note(&self, text: &str) {
        if self.notes.lock().is_ok_and(|mut said| said.insert(text.to_owned())) {
            note(&self.name, text);
        }
    }
}

fn note(path: &Path, text: &str) {
    Console { json: false }.note(&format!("{}: {text}", path.display()));
}

fn format_by_name(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
        "parquet" | "parq" | "pq" => Some(Format::Parquet),
        "csv" | "tsv" | "tab" => Some(Format::Csv),
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        _ => None,
    }
}

/// Whether `folder` is the `data` of an Iceberg table, or the top of a table of another kind.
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

fn copy_of(mut bytes: impl Read) -> Result<Temporary> {
    let (mut file, copy) = Temporary::create()?;
    io::copy(&mut bytes, &mut file)?;
    Ok(copy)
}

/// Names gzip as the cause of its errors.
struct Inflated(MultiGzDecoder<File>);

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            io::Error::new(error.kind(), format!("its gzip data is damaged or cut short: {error}"))
        })
    }
}
