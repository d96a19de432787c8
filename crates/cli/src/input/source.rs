//! Finding and opening the input files that the arguments name.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::read::MultiGzDecoder;
use growler::{Error, Result};

use super::folder;
use super::folder_columns::FolderColumn;
use super::options::{Format, InputOptions};
use crate::local::Temporary;
use crate::output::Console;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const PARQUET_MAGIC: &[u8] = b"PAR1";
const ORC_MAGIC: &[u8] = b"ORC";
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
    /// A temporary file to read instead of `name`. It holds either a copy of piped input or the
    /// decompressed bytes of a gzipped Parquet file.
    copy: Option<Temporary>,
    is_gzip: bool,
    pub(super) folder_columns: Vec<FolderColumn>,
    notes: Mutex<HashSet<String>>,
}

impl Source {
    /// Opens the input that `argument` names: one file, the data files in a folder, or stdin for
    /// `-`.
    pub(super) fn find(argument: &Path, options: &InputOptions) -> Result<Vec<Self>> {
        if argument == Path::new("-") {
            return Ok(vec![Self::new(Path::new("stdin"), Some(copy_of(io::stdin())?))?]);
        }
        let kind = fs::metadata(argument)?;
        let mut sources = if kind.is_dir() {
            folder::data_files(argument, options)?
        } else if kind.is_file() {
            vec![Self::of_file(argument)?]
        } else {
            vec![Self::new(argument, Some(copy_of(File::open(argument)?)?))?]
        };
        if !options.ignore_folder_names {
            for source in &mut sources {
                source.folder_columns = FolderColumn::above(&source.name, argument)?;
            }
        }
        Ok(sources)
    }

    pub(super) fn of_file(path: &Path) -> Result<Self> {
        Self::new(path, None)
    }

    fn new(name: &Path, copy: Option<Temporary>) -> Result<Self> {
        let name = name.to_owned();
        let notes = Mutex::default();
        let mut source = Self { name, copy, is_gzip: false, folder_columns: Vec::new(), notes };
        source.is_gzip = source.magic()?.starts_with(GZIP_MAGIC);
        if source.is_gzip && source.magic()?.starts_with(PARQUET_MAGIC) {
            source.copy = Some(copy_of(source.bytes()?)?);
            source.is_gzip = false;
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
        match self.is_gzip {
            true => Ok(Box::new(Inflated(MultiGzDecoder::new(file)))),
            false => Ok(Box::new(file)),
        }
    }

    fn magic(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::new();
        self.bytes()?.take(8).read_to_end(&mut magic)?;
        Ok(magic)
    }

    /// Detects the file's format. Returns `None` for text whose file name implies no format.
    pub(super) fn format(&self) -> Result<Option<Format>> {
        let magic = self.magic()?;
        if let Some((_, what)) = FOREIGN_MAGICS.iter().find(|(it, _)| magic.starts_with(it)) {
            return Err(Error::invalid(format!("it is {what}")));
        }
        // A CSV header can also start with `ORC` or `PAR1`, so trust those magic bytes only if the
        // file's first bytes include a control character.
        let is_binary = magic.iter().any(|it| it.is_ascii_control() && !it.is_ascii_whitespace());
        if is_binary && magic.starts_with(ORC_MAGIC) {
            return Err(Error::invalid("it is an ORC file; save it as Parquet"));
        }
        let is_parquet = is_binary && magic.starts_with(PARQUET_MAGIC);
        Ok(if is_parquet { Some(Format::Parquet) } else { format_by_name(&self.name) })
    }

    /// Prints a note about the file. Each note is printed only once, however often the file is
    /// read.
    pub(super) fn note(&self, text: &str) {
        if self.notes.lock().is_ok_and(|mut said| said.insert(text.to_owned())) {
            note(&self.name, text);
        }
    }
}

pub(super) fn note(path: &Path, text: &str) {
    Console { json: false }.note(&format!("{}: {text}", path.display()));
}

/// Returns a file's extension in lower case, ignoring a final `.gz`.
pub(super) fn suffix(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    Some(name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1.to_owned())
}

pub(super) fn format_by_name(path: &Path) -> Option<Format> {
    match suffix(path)?.as_str() {
        "parquet" | "parq" | "pq" => Some(Format::Parquet),
        "csv" | "tsv" | "tab" => Some(Format::Csv),
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        _ => None,
    }
}

fn copy_of(mut bytes: impl Read) -> Result<Temporary> {
    let (mut file, copy) = Temporary::create()?;
    io::copy(&mut bytes, &mut file)?;
    Ok(copy)
}

/// A gzip reader whose error messages say that the gzip data is damaged.
struct Inflated(MultiGzDecoder<File>);

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            io::Error::new(error.kind(), format!("its gzip data is damaged or cut short: {error}"))
        })
    }
}
