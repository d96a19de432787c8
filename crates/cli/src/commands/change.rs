//! `growler overwrite`, `delete` and `upsert`

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};
use growler::{Missing, Options, Result, Table};

use super::report::Report;
use crate::args::{Rows, Writing};
use crate::input::NewFiles;
use crate::output::Console;
use crate::units::{column_list, count};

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
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options.clone()).await?;
        let input = self.rows.open(&options, None).await?;
        let (load, progress) = self.rows.load(&input).await?;
        let loaded = match self.filter {
            Some(filter) => load.overwrite(&table, filter).await?,
            None => load.overwrite_partitions(&table, self.dynamic_by.as_deref()).await?,
        };
        drop(progress);
        let old = count(loaded.commit.deleted_rows(), "row");
        let new = count(loaded.commit.added_rows(), "row");
        report.load(&loaded, &format!("replaced {old} with {new}"), false)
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
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options).await?;
        let commit = self.writing.run(table.delete(self.filter)).await?;
        let rows = count(commit.deleted_rows(), "row");
        report.commit(&commit, &format!("deleted {rows}"))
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
    #[arg(long, value_name = "A,B", required = true)]
    on: Vec<String>,
    /// What replaced rows get in the columns that the input lacks
    #[arg(long, value_name = "WHAT")]
    missing: Option<MissingChoice>,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    new_files: NewFiles,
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
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options.clone()).await?;
        let new_only = self.new_files.settings();
        let input = self.rows.open(&options, new_only).await?;
        let missing = self.missing.map(|choice| match choice {
            MissingChoice::Keep => Missing::Keep,
            MissingChoice::Null => Missing::Null,
        });
        let (load, progress) = self.rows.load(&input).await?;
        let loaded =
            load.upsert(&table, self.on.iter().flat_map(|keys| column_list(keys)), missing).await?;
        drop(progress);
        let new = count(loaded.commit.added_rows(), "row");
        let old = count(loaded.commit.deleted_rows(), "row");
        report.load(&loaded, &format!("upserted {new} in place of {old}"), new_only.is_some())
    }
}
