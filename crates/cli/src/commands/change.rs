//! `growler overwrite`, `delete` and `upsert`

use std::path::PathBuf;
use std::time::Instant;

use clap::{ArgGroup, Args, ValueEnum};
use growler::{Commit, Missing, Options, Result, Table, WriteOptions};
use serde_json::json;

use crate::args::{Rows, Writing};
use crate::output::Console;
use crate::units::{count, size};

/// Replace the rows that match a filter, or the partitions that the input has rows in
#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["filter", "dynamic", "dynamic_by"]).required(true))]
#[command(after_help = "Examples:
  growler overwrite orders march.parquet --dynamic
  growler overwrite orders today.csv --dynamic-by 'day(order_ts)'
  growler overwrite orders norway.csv --where \"country = 'NO'\" --dry-run")]
pub(crate) struct Overwrite {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Replace the rows that match this SQL condition, which every new row must match
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Replace each partition that the input has a row in
    #[arg(long)]
    dynamic: bool,
    /// Replace each day, or other grain, that the input has a row in, whatever the table's layout
    #[arg(long, value_name = "TERMS")]
    dynamic_by: Option<String>,
    #[command(flatten)]
    rows: Rows,
}

impl Overwrite {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let started = Instant::now();
        let table = Table::open_with(&self.table, options).await?;
        let input = self.rows.open()?.filling_absent_keys();
        input.refuse_blank()?;
        let start = |batches| match (self.filter, self.dynamic_by) {
            (Some(filter), _) => table.overwrite(filter, batches),
            (_, Some(grain)) => table.overwrite_by(grain, batches),
            (None, None) => table.overwrite_partitions(batches),
        };
        let commit = self.rows.write(None, &table, &input, start).await?;
        let old = count(commit.deleted_rows(), "row");
        let new = count(commit.added_rows(), "row");
        report(&commit, &format!("replaced {old} with {new}"), started, console)
    }
}

/// Delete the rows that match a filter
#[derive(Args)]
#[command(after_help = "Examples:
  growler delete orders --where \"order_ts < '2025-01-01'\" --dry-run
  growler delete orders --where 'customer_id = 4242'")]
pub(crate) struct Delete {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Delete the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: String,
    #[command(flatten)]
    writing: Writing,
}

impl Delete {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let started = Instant::now();
        let table = Table::open_with(&self.table, options).await?;
        let commit = self.writing.run(table.delete(self.filter), WriteOptions::new(), None).await?;
        let rows = count(commit.deleted_rows(), "row");
        report(&commit, &format!("deleted {rows}"), started, console)
    }
}

/// Add rows, each in place of any row with the same key
///
/// If a replaced row has a value in a column that the input lacks, --missing must say what becomes
/// of it.
#[derive(Args)]
#[command(after_help = "Examples:
  growler upsert orders corrections.csv --on id
  growler upsert prices today.parquet --on shop,sku --missing keep")]
pub(crate) struct Upsert {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// The key columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    on: Vec<String>,
    /// What replaced rows get in the columns that the input lacks
    #[arg(long, value_name = "WHAT")]
    missing: Option<MissingChoice>,
    #[command(flatten)]
    rows: Rows,
}

#[derive(Clone, Copy, ValueEnum)]
enum MissingChoice {
    /// The value that they had
    Keep,
    /// Null, or the column's default if it has one
    Null,
}

impl Upsert {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let started = Instant::now();
        let table = Table::open_with(&self.table, options).await?;
        let input = self.rows.open()?;
        let (missing, input) = match self.missing {
            Some(MissingChoice::Keep) => (Some(Missing::Keep), input),
            Some(MissingChoice::Null) => (Some(Missing::Null), input.filling_absent_keys()),
            None => (None, input),
        };
        let start = |batches| table.upsert(self.on.iter().map(|key| key.trim()), batches);
        let commit = self.rows.write(missing, &table, &input, start).await?;
        let new = count(commit.added_rows(), "row");
        let old = count(commit.deleted_rows(), "row");
        report(&commit, &format!("upserted {new} in place of {old}"), started, console)
    }
}

/// Prints `summary`, such as `deleted 3 rows`, and then what the commit did to the table's files.
pub(super) fn report(
    commit: &Commit,
    summary: &str,
    started: Instant,
    console: Console,
) -> Result<()> {
    console.result(&json!(commit), || {
        let files = [
            (commit.added_files(), "file", "written"),
            (commit.added_delete_files(), "delete file", "written"),
            (commit.deleted_files(), "file", "removed"),
        ];
        let files = files.iter().filter(|(number, ..)| *number > 0);
        let files = files.map(|(number, thing, verb)| format!("{} {verb}", count(*number, thing)));
        let bytes = commit.added_bytes();
        let added = (bytes > 0).then(|| format!("{} added", size(bytes)));
        let details: Vec<String> = files.chain(added).collect();
        let details =
            if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
        let seconds = started.elapsed().as_secs_f64();
        match commit.snapshot().map(|snapshot| snapshot.snapshot_id) {
            Some(id) => format!("{summary}{details} as snapshot {id}, in {seconds:.2} s"),
            None if commit.attempts() == 0 => format!("dry run: would have {summary}{details}"),
            None => format!("{summary}, so no snapshot was made"),
        }
    })
}
