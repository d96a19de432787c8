//! `growler append`

use std::path::PathBuf;
use std::time::Instant;

use clap::{ArgGroup, Args};
use growler::{Commit, Error, ErrorKind, Finding, Options, Result, Table};
use growler_shell::Connection;

use super::change::report;
use super::create::Definition;
use super::findings::Commands;
use crate::args::Rows;
use crate::input::Input;
use crate::output::Console;
use crate::units::count;

/// Add the rows of Parquet, CSV or JSON Lines files to a table, in one commit
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("new").multiple(true).requires("create")
    .args(["like", "schema", "partition_by", "sort_by", "format_version", "location", "set"]))]
pub(crate) struct Append {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    #[command(flatten)]
    rows: Rows,
    /// Create the table if it is missing, by default with the files' columns
    #[arg(long)]
    create: bool,
    #[command(flatten)]
    definition: Definition,
}

const EXAMPLES: &str = "Examples:
  growler append orders march.parquet april.csv
  growler append trips trips.parquet --create --partition-by 'day(pickup_ts)' --memory 256MiB";

impl Append {
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        let started = Instant::now();
        let input = self.rows.open()?.filling_absent_keys();
        let commands = Commands::new(&self.table, connection.catalog_arguments());
        let commit = match self.append(&input, options.clone(), &commands, console).await {
            // Another process created the table while this one was writing, so start again and
            // append to that table.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.append(&input, options, &commands, console).await?
            }
            result => result?,
        };
        let deed = format!("appended {}", count(commit.added_rows(), "row"));
        report(&commit, &deed, started, console)
    }

    async fn append(
        &self,
        input: &Input,
        options: Options,
        commands: &Commands,
        console: Console,
    ) -> Result<Commit> {
        let table = match Table::open_with(&self.table, options.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound && self.create => {
                let given = self.definition.schema(&self.rows.reading)?;
                let schema = given.map_or_else(|| input.schema().map(Into::into), Ok)?;
                let create = Table::create(&self.table, schema).options(options);
                self.definition.apply(create)?.stage().await?
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let message = format!("{}; `--create` makes one", error.message());
                return Err(Error::new(error.kind(), message).in_file(self.table.display()));
            }
            opened => opened.inspect(|table| self.definition.warn_if_unlike(table, console))?,
        };
        let commit = self.rows.write(None, &table, input, |batches| table.append(batches)).await?;
        // `review` checks the append for problems such as many tiny files. The rows are already
        // committed, so an error in that check must not fail the command.
        warn(&table.review(&commit).await.unwrap_or_default(), commands, console);
        Ok(commit)
    }
}

fn warn(findings: &[Finding], commands: &Commands, console: Console) {
    if let Some(action) = findings.first().and_then(|finding| finding.actions.first()) {
        let command = commands.word(action);
        let evidence: Vec<&str> = findings.iter().map(|it| it.evidence.as_str()).collect();
        console.warn(&format!("this append made {}; see `{command}`", evidence.join("; and ")));
    }
}
