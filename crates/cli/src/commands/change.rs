//! `growler overwrite`, `delete` and `update`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use growler::{Options, Result, Table};
use growler_files::{Input, ReadOptions};

use super::report::Report;
use crate::args::{Rows, Writing};
use crate::input::InputOptions;
use crate::output::Console;
use crate::units::{column_lists, count};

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
    /// Like --dynamic, as if the table were partitioned by these terms, such as 'day(ts)'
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
        let (load, progress) = self.rows.writing.load(&input).await?;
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

/// Delete the rows that match a filter, or whose keys are listed in a file
#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["filter", "keys"]).required(true))]
#[command(after_help = "Examples:
  growler delete orders --where \"order_ts < '2025-01-01'\" --dry-run
  growler delete orders --where 'customer_id = 4242'
  growler delete orders --keys cancelled.csv --on id")]
pub(crate) struct Delete {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Delete the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["on", "InputOptions"])]
    filter: Option<String>,
    /// Delete the rows whose keys are listed in this file, folder or pattern
    #[arg(long, value_name = "FILE")]
    keys: Vec<PathBuf>,
    /// The key columns [default: the table's identifier fields, or else the file's columns]
    #[arg(long, value_name = "A,B")]
    on: Vec<String>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    reading: InputOptions,
}

impl Delete {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options.clone()).await?;
        let commit = match self.filter {
            Some(filter) => self.writing.run(table.delete(filter)).await?,
            None => {
                let options =
                    ReadOptions { memory: self.writing.memory, ..self.reading.with(&options) };
                let input = Input::open(&self.keys, options).await?;
                let (load, _progress) = self.writing.load(&input).await?;
                load.delete_keys(&table, column_lists(&self.on)).await?.commit
            }
        };
        let rows = count(commit.deleted_rows(), "row");
        report.commit(&commit, &format!("deleted {rows}"))
    }
}

/// Set columns in the rows that match a filter
#[derive(Args)]
#[command(after_help = "Examples:
  growler update orders --where 'id = 7' --set 'status = upper(status)' --set 'total = 0'
  growler update orders --where true --set 'total = round(total * 1.25, 2)' --dry-run")]
pub(crate) struct Update {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Update the rows that match this SQL condition; `true` matches all
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: String,
    /// A column and its new value, which is worked out from the row's old values
    #[arg(long, value_name = "COLUMN = VALUE", required = true)]
    set: Vec<String>,
    #[command(flatten)]
    writing: Writing,
}

impl Update {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options).await?;
        let commit = self.writing.run(table.update(self.filter, self.set)).await?;
        report.commit(&commit, &format!("updated {}", count(commit.updated_rows(), "row")))
    }
}
