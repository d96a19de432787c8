//! `growler append`

use std::path::PathBuf;
use std::time::Instant;

use clap::{ArgGroup, Args};
use growler::{Commit, ErrorKind, Options, Result, Table};
use serde_json::json;

use super::create::Definition;
use crate::args::Writing;
use crate::input::{Input, InputOptions};
use crate::output::{Console, WriteProgress};
use crate::units::{count, size};

/// Add the rows of Parquet or CSV files to a table, in one commit
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("new").multiple(true).requires("create")
    .args(["like", "schema", "partition_by", "sort_by", "format_version", "set"]))]
pub(crate) struct Append {
    /// The table's folder
    table: PathBuf,
    /// The files to add; columns match by name
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Create the table if it is missing, by default with the files' columns
    #[arg(long)]
    create: bool,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    definition: Definition,
}

const EXAMPLES: &str = "Examples:
  growler append orders march.parquet april.csv
  growler append trips trips.parquet --create --partition-by 'day(pickup_ts)' --memory 256MiB";

impl Append {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let started = Instant::now();
        let input = Input::open(&self.files, &self.input)?;
        let commit = match self.append(&input, options.clone(), console).await {
            // Another process created the table while this one was writing.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.append(&input, options, console).await?
            }
            result => result?,
        };
        let snapshot_id = commit.snapshot().map(|snapshot| snapshot.snapshot_id);
        let report = json!({
            "snapshot-id": snapshot_id,
            "added-records": commit.added_rows(),
            "added-data-files": commit.added_files(),
            "added-files-size": commit.added_bytes(),
        });
        console.result(&report, || match snapshot_id {
            Some(id) => format!(
                "appended {} in {} ({}) as snapshot {id}, in {:.2} s",
                count(commit.added_rows(), "row"),
                count(commit.added_files(), "file"),
                size(commit.added_bytes()),
                started.elapsed().as_secs_f64(),
            ),
            None => "the input has no rows, so nothing was appended".to_owned(),
        })
    }

    async fn append(&self, input: &Input, options: Options, console: Console) -> Result<Commit> {
        let table = match Table::open_with(&self.table, options.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound && self.create => {
                let schema = self
                    .definition
                    .schema(&self.input)?
                    .map_or_else(|| input.schema().map(Into::into), Ok)?;
                self.definition
                    .apply(Table::create(&self.table, schema).options(options))?
                    .stage()
                    .await?
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let missing = growler::Error::new(
                    error.kind(),
                    format!("{}; `--create` makes one", error.message()),
                );
                return Err(missing.in_file(self.table.display()));
            }
            opened => opened.inspect(|table| self.definition.warn_if_unlike(table, console))?,
        };
        let progress = WriteProgress::start(input.row_count());
        let batches = input.batches(&table, &self.writing)?;
        table
            .append(batches)
            .options(progress.watch(self.writing.options()))
            .await
            .map_err(|error| input.blame(error))
    }
}
