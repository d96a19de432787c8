//! `Table::adopt`: making a table from a folder of Parquet or ORC files, without moving or changing
//! them.
//!
//! The table keeps a ledger, which records the files adopted so far. A later run compares the
//! folder with the ledger to find the files that are new, changed or gone.
//!
//! ```text
//! list → compare with the ledger → read footers → merge schemas → copy what would be misread
//!      → commit files and ledger
//! ```

mod copy;
mod declared;
mod entries;
mod folder;
mod footers;
mod format;
mod hive;
mod listing;
mod orc;
mod overlap;
mod quirks;
mod renamed;
mod run;
mod schema_merge;
mod unmarked_text;

use std::path::{Path, PathBuf};

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{ErrorKind, FormatVersion, Result};
use serde::Serialize;

pub(super) use hive::is_hidden;

use super::MaintenanceProgress;
use super::progress::Reporter;
use crate::catalog::Options;
use crate::change::{CreateTable, PartitionBy};
use crate::commit::TableOperations;
use crate::write::WriteOptions;

/// How many times a run may start again after a conflict with another writer.
const RESTARTS: usize = 5;

/// An adoption of a folder, from [`Table::adopt`](crate::Table::adopt). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is adopted until this is awaited"]
pub struct Adopt {
    folder: PathBuf,
    create: CreateTable,
    partition_types: Option<String>,
    partition_by: Option<PartitionBy>,
    reading: footers::FooterOptions,
    accept_changes: bool,
    memory: usize,
    reporter: Reporter,
}

/// What an adoption did, or, after a dry run, would do.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Adopted {
    #[serde(skip)]
    pub(crate) table: Option<TableOperations>,
    /// Whether the table is new.
    pub created: bool,
    /// The id of the last snapshot that the run committed.
    pub snapshot_id: Option<i64>,
    /// The number of files that are new to the table.
    pub added_files: u64,
    /// The number of files that were adopted again, because they had changed or lacked bounds.
    pub replaced_files: u64,
    /// How many of the added and replaced files were copied into the table's own folder.
    pub copied_files: u64,
    /// The number of files that were removed from the table, because they are gone from the folder.
    pub dropped_files: u64,
    /// The number of files that were ignored, such as hidden files, temporary files, and files that
    /// are neither Parquet nor ORC.
    pub ignored_files: u64,
    /// The number of data files in the table before the run.
    pub files_before: u64,
    /// The number of data files in the table after the run.
    pub files_after: u64,
    /// The number of rows in the data files before the run, including rows that delete files hide.
    pub records_before: u64,
    /// The number of rows in the data files after the run, including rows that delete files hide.
    pub records_after: u64,
    /// The columns that were added or widened, as `name type`.
    pub new_columns: Vec<String>,
    /// The columns whose values come from `key=value` folder names.
    pub partition_columns: Vec<String>,
    /// The columns that lack bounds in some adopted files, so that filters cannot skip those files.
    pub columns_without_bounds: Vec<String>,
    /// Warnings and remarks for the user.
    pub notes: Vec<String>,
}

impl Adopt {
    pub(crate) fn new(folder: &Path, table: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            // The real schema comes from the files' footers, but reading them needs the table's
            // storage. So a new table starts with this placeholder schema, which is never
            // committed.
            create: CreateTable::new(table, "unknown int".into()).or_open(),
            partition_types: None,
            partition_by: None,
            reading: footers::FooterOptions::default(),
            accept_changes: false,
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Sets the types of partition columns, as in `"zip string, month int"`, instead of inferring
    /// them from the folder names. Later runs need not give the types again.
    ///
    /// This method can also declare that a column of bytes is a `string`, at any depth, as in
    /// `"name string, address struct<city: string>"`. Impala and old versions of Hive write text
    /// without marking it as such.
    pub fn partition_types(self, columns: impl Into<String>) -> Self {
        Self { partition_types: Some(columns.into()), ..self }
    }

    /// Sets the partition spec, such as `"day(ts)"`, for the rows that are written from now on. The
    /// spec is committed with the adopted files. Those files stay partitioned by their `key=value`
    /// folders until a compaction rewrites them.
    pub fn partition_by(self, terms: impl Into<PartitionBy>) -> Self {
        Self { partition_by: Some(terms.into()), ..self }
    }

    /// Reads a column's values to compute its bounds if the file's footer has none, as with Spark's
    /// INT96 timestamps. This also applies to files that earlier runs adopted without bounds.
    pub fn compute_bounds(mut self, compute_bounds: bool) -> Self {
        self.reading.compute_bounds = compute_bounds;
        self
    }

    /// Adopts nanosecond columns as microseconds. Files with such columns are copied, with the
    /// times rounded down. Without this option, nanosecond timestamps need format version 3.
    pub fn truncate_nanos(mut self, truncate_nanos: bool) -> Self {
        self.reading.truncate_nanos = truncate_nanos;
        self
    }

    /// Allows two cases that otherwise fail the run. In the first, the folder has no files left. In
    /// the second, an adopted file has changed or gone after the table deleted or rewrote some of
    /// its rows.
    ///
    /// Rows that the table has rewritten stay as they are. A changed file that the table still
    /// reads is adopted again in full, so its deleted rows may come back.
    pub fn accept_changes(self, accept_changes: bool) -> Self {
        Self { accept_changes, ..self }
    }

    /// Sets the format version of a new table. The default is 2.
    pub fn format_version(self, format_version: FormatVersion) -> Self {
        Self { create: self.create.format_version(format_version), ..self }
    }

    /// Sets the location of a new table that is created in a catalog. See
    /// [`CreateTable::location`].
    pub fn location(self, location: impl Into<String>) -> Self {
        Self { create: self.create.location(location), ..self }
    }

    /// Sets a property of a new table.
    pub fn property(self, key: impl Into<String>, value: impl ToString) -> Self {
        Self { create: self.create.property(key, value), ..self }
    }

    /// Sets the storage and catalog options for the table and the folder.
    pub fn options(self, options: Options) -> Self {
        Self { create: self.create.options(options), ..self }
    }

    /// Sets the memory budget, in bytes, for holding the files' statistics, as in
    /// [`WriteOptions::memory`]. If the statistics do not fit, the files are adopted in several
    /// commits.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Reads the files as a run would, says what would change, and changes nothing.
    pub async fn dry_run(self) -> Result<Adopted> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Adopted> {
        for _ in 0..RESTARTS {
            match run::adopt(&self, is_dry_run).await {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists) => {}
                result => return result,
            }
        }
        run::adopt(&self, is_dry_run).await
    }
}

impl IntoFuture for Adopt {
    type Output = Result<Adopted>;
    type IntoFuture = BoxFuture<'static, Result<Adopted>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}
