//! Making a table of a folder of Parquet files, which stay where and as they are.
//!
//! ```text
//! list → compare with the ledger → read footers → merge schemas → copy what would be misread
//!      → commit files and ledger
//! ```

mod copy;
mod entries;
mod folder;
mod footers;
mod hive;
mod listing;
mod overlap;
mod quirks;
mod run;
mod schema_merge;

use std::path::{Path, PathBuf};

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{ErrorKind, FormatVersion, Result};
use serde::Serialize;

pub(super) use hive::is_hidden;

use super::MaintenanceProgress;
use super::progress::Reporter;
use crate::catalog::Options;
use crate::change::CreateTable;
use crate::commit::TableOperations;
use crate::write::WriteOptions;

/// The most times that a run starts again because another writer changed what it was working on.
const RESTARTS: usize = 5;

/// An adoption of a folder, from [`Table::adopt`](crate::Table::adopt). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is adopted until this is awaited"]
pub struct Adopt {
    folder: PathBuf,
    create: CreateTable,
    partition_types: Option<String>,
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
    /// The last snapshot that the run made.
    pub snapshot_id: Option<i64>,
    /// The files that are new to the table.
    pub added_files: u64,
    /// The files that were adopted again, since they had changed or lacked bounds.
    pub replaced_files: u64,
    /// How many of the added and replaced files were copied into the table's own folder.
    pub copied_files: u64,
    /// The files that left the table, since they had left the folder.
    pub dropped_files: u64,
    /// The folder's hidden and temporary files, and other files that are not Parquet.
    pub ignored_files: u64,
    /// The table's data files before the run.
    pub files_before: u64,
    /// The table's data files after the run.
    pub files_after: u64,
    /// The rows in the data files before the run, counting any that delete files hide.
    pub records_before: u64,
    /// The rows in the data files after the run, counted the same way.
    pub records_after: u64,
    /// The columns that were added or widened, as `name type`.
    pub new_columns: Vec<String>,
    /// The columns whose values the folders' names give.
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
            // The real schema comes from the footers, but reading those needs the table's stores.
            // So a new table is first staged with this placeholder schema.
            create: CreateTable::new(table, "unknown int".into()).or_open(),
            partition_types: None,
            reading: footers::FooterOptions::default(),
            accept_changes: false,
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Gives partition columns these types in place of the inferred ones: `"zip string, month
    /// int"`. Later runs need not give them again.
    pub fn partition_types(self, columns: impl Into<String>) -> Self {
        Self { partition_types: Some(columns.into()), ..self }
    }

    /// Computes bounds from the values of columns whose footers have none, such as Spark's INT96
    /// times. This also applies to files that earlier runs adopted without bounds.
    pub fn compute_bounds(mut self, compute_bounds: bool) -> Self {
        self.reading.compute_bounds = compute_bounds;
        self
    }

    /// Adopts nanosecond columns as microseconds, by copying their files with the times floored.
    /// Otherwise such columns need format version 3.
    pub fn truncate_nanos(mut self, truncate_nanos: bool) -> Self {
        self.reading.truncate_nanos = truncate_nanos;
        self
    }

    /// Allows two cases that otherwise fail the run: an adopted file has changed or gone after the
    /// table deleted or rewrote its rows, or the folder has no file left. Rows that the table has
    /// rewritten stay as they are. A changed file that the table still reads is adopted again in
    /// full.
    pub fn accept_changes(self, accept_changes: bool) -> Self {
        Self { accept_changes, ..self }
    }

    /// Chooses the format version of a new table, in place of 2.
    pub fn format_version(self, format_version: FormatVersion) -> Self {
        Self { create: self.create.format_version(format_version), ..self }
    }

    /// Puts a new table of a catalog in this folder. See [`CreateTable::location`].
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

    /// Sets the bytes of memory for the files' statistics, as in [`WriteOptions::memory`]. Past
    /// that limit, the files are adopted in several commits.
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
