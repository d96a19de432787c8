//! The ledger: the record of every file that a table has adopted. To adopt a folder of Parquet
//! files is to add them to a table where they are, as `Table::adopt` does.
//!
//! The ledger is a Parquet file. Its name is stored in a checkpoint, which is a named value that is
//! committed with a snapshot. So the ledger changes atomically with the rows, follows rollbacks and
//! outlives snapshot expiry. The file's name starts with `_`, so that Iceberg Java's orphan file
//! removal skips it.

mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use growler_format::{Result, Schema, TableMetadata};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

pub(crate) use versions::{Adoptions, CHECKSUMMED_BYTES, FileVersion, Versions, check_stamp};

use crate::batch::{Conformer, from_batch, to_batch};
use crate::io::Context;
use crate::io::failure::WithKind;
use crate::parquet_file::decode::{check_footer, decode_row_group};

/// The name of the checkpoint that holds the path of a branch's ledger.
pub(crate) const CHECKPOINT: &str = "growler.adopted";
const PREFIX: &str = "metadata/_adopted-";
const COLUMNS: &str = "path string, stamp string, has_rows boolean, has_bounds boolean, \
    is_examined boolean, copies list<string>, \
    versions list<struct<since: long, stamp: string, checksum: long>>";
const ROWS_AT_ONCE: usize = 8192;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The files that the branch has adopted, by path within the adopted folder.
    pub(crate) files: BTreeMap<String, AdoptedFile>,
    pub(crate) versions: Versions,
}

/// What the ledger records about one file of the adopted folder.
#[derive(Clone)]
pub(crate) struct AdoptedFile {
    /// The file's size and its modification time or ETag. `None` once the file is known to be gone.
    pub(crate) stamp: Option<String>,
    pub(crate) has_rows: bool,
    pub(crate) has_bounds: bool,
    /// Whether the file has been checked for anything that other engines would misread, such as
    /// dates in Spark's legacy calendar.
    pub(crate) is_examined: bool,
    /// The locations of the file's copies in the table's own folder. Empty if it was not copied.
    pub(crate) copies: Vec<String>,
}

impl AdoptedFile {
    /// The record of a file that the table reads in place, without a copy. All its flags are true.
    pub(crate) fn in_place(stamp: Option<String>) -> Self {
        Self { stamp, has_rows: true, has_bounds: true, is_examined: true, copies: Vec::new() }
    }
}

/// One row of a ledger's Parquet file. Ledgers from early versions of Growler have only the first
/// four columns.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Row {
    path: String,
    stamp: Option<String>,
    /// `None` if this branch has not adopted the file. The row then exists only to hold `versions`,
    /// which other snapshots need.
    has_rows: Option<bool>,
    has_bounds: bool,
    is_examined: bool,
    copies: Vec<String>,
    versions: Vec<FileVersion>,
}

impl Ledger {
    /// Returns a unique path for a new ledger, relative to the table's folder.
    pub(crate) fn new_name(context: &Context) -> String {
        format!("{PREFIX}{}.parquet", context.runtime().uuid())
    }

    pub(crate) async fn read(
        context: &Context,
        metadata: &TableMetadata,
        name: &str,
    ) -> Result<Self> {
        let location = format!("{}/{name}", metadata.location());
        let reading =
            context.storage().read_and_decode(&location, context.runtime(), Self::from_bytes);
        let explain =
            |cause: &str| format!("{cause}; it records which files the table has adopted");
        reading.await.map_err(|error| error.map_message(explain).in_file(&location))
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        let metadata = ArrowReaderMetadata::load(&bytes, Default::default()).or_corrupt()?;
        check_footer(metadata.metadata(), bytes.len() as u64)?;
        for name in ["path", "stamp", "has_rows", "has_bounds"] {
            metadata.schema().index_of(name).or_corrupt()?;
        }
        let mut ledger = Self::default();
        let file = Arc::new(bytes);
        for group in 0..metadata.metadata().num_row_groups() {
            let all = ProjectionMask::all();
            for batch in decode_row_group(file.clone(), &metadata, group, all, None, ROWS_AT_ONCE)?
            {
                let rows: Vec<Row> = from_batch(batch?, 0).or_corrupt()?;
                rows.into_iter().for_each(|row| ledger.add(row));
            }
        }
        Ok(ledger)
    }

    fn add(&mut self, row: Row) {
        let Row { path, stamp, has_rows, has_bounds, is_examined, copies, versions } = row;
        if !versions.is_empty() {
            self.versions.by_path.insert(path.clone(), versions);
        }
        if let Some(has_rows) = has_rows {
            self.files
                .insert(path, AdoptedFile { stamp, has_rows, has_bounds, is_examined, copies });
        }
    }

    fn row(&self, path: &str) -> Row {
        let versions = self.versions.by_path.get(path).cloned().unwrap_or_default();
        let row = Row { path: path.to_owned(), versions, ..Row::default() };
        match self.files.get(path).cloned() {
            Some(AdoptedFile { stamp, has_rows, has_bounds, is_examined, copies }) => {
                Row { stamp, has_rows: Some(has_rows), has_bounds, is_examined, copies, ..row }
            }
            None => row,
        }
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let schema: Arc<Schema> = Arc::new(COLUMNS.parse()?);
        let conformer = Conformer::new(schema.clone(), false)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_dictionary_enabled(false);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let arrow_schema = conformer.arrow_schema().clone();
        let mut writer =
            ArrowWriter::try_new_with_options(Vec::new(), arrow_schema, options).or_invalid()?;
        let paths: BTreeSet<&String> =
            self.files.keys().chain(self.versions.by_path.keys()).collect();
        for paths in Vec::from_iter(paths).chunks(ROWS_AT_ONCE) {
            let rows: Vec<Row> = paths.iter().map(|path| self.row(path)).collect();
            let batch = conformer.conform(&to_batch(&rows, &schema, false, 0)?, 0)?;
            writer.write(&batch).or_invalid()?;
        }
        writer.into_inner().or_invalid()
    }
}

/// Whether `path`, which is relative to the table's folder, is a ledger.
pub(crate) fn is_ledger(path: &str) -> bool {
    path.starts_with(PREFIX)
}

/// Finds the ledger paths in `text`. The text may be a single path, or JSON that has paths among
/// its strings.
pub(crate) fn ledgers_named_in(text: &str) -> impl Iterator<Item = &str> {
    text.split('"').filter(|part| is_ledger(part))
}
