//! `growler append`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use growler::{Error, ErrorKind, Finding, Options, Result, Table};
use growler_files::{Input, Loaded};
use growler_shell::Connection;

use super::create::Definition;
use super::findings::Commands;
use super::report::Report;
use crate::args::Rows;
use crate::input::NewFiles;
use crate::output::Console;
use crate::units::count;

/// Add the rows of Parquet, CSV, JSON Lines, Arrow, ORC or Avro files to a table, in one commit
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("new").multiple(true).requires("create")
    .args(["like", "schema", "partition_by", "sort_by", "identifier_fields", "format_version", "location", "set"]))]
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
    #[command(flatten)]
    new_files: NewFiles,
}

const EXAMPLES: &str = "Examples:
  growler append orders march.parquet april.csv
  growler append orders s3://landing/orders/ --new-only --rejects bad.csv
  growler append trips trips.parquet --create --partition-by 'day(pickup_ts)' --memory 256MiB";

impl Append {
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        let report = Report::start(console);
        let input = self.rows.open(&options, self.new_files.settings()).await?;
        let commands = Commands::new(&self.table, connection.catalog_arguments());
        let loaded = match self.append(&input, options.clone(), &commands, console).await {
            // Another process created the table while this one was writing, so start again and
            // append to that table.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.append(&input, options, &commands, console).await?
            }
            result => result?,
        };
        let Some(loaded) = loaded else { return report.nothing_to_load() };
        let deed = format!("appended {}", count(loaded.commit.added_rows(), "row"));
        report.load(&loaded, &deed, self.new_files.settings().is_some())
    }

    /// Appends `input`, and creates a missing table if `--create` is given. Returns `None` if the
    /// new table would take its columns from the input, but the input has no files.
    async fn append(
        &self,
        input: &Input,
        options: Options,
        commands: &Commands,
        console: Console,
    ) -> Result<Option<Loaded>> {
        let table = match Table::open_with(&self.table, options.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound && self.create => {
                let schema = match self.definition.schema(&self.rows.reading, &options).await? {
                    Some(given) => given,
                    None if input.files().len() == 0 => return Ok(None),
                    None => input.schema().await?.into(),
                };
                let create = Table::create(&self.table, schema).options(options.clone());
                let create = self.definition.apply(create)?;
                match self.rows.writing.dry_run {
                    true => create.stage_for_dry_run().await?,
                    false => create.stage().await?,
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let message = format!("{}; `--create` makes one", error.message());
                return Err(Error::new(error.kind(), message).in_file(self.table.display()));
            }
            opened => opened.inspect(|table| self.definition.warn_if_unlike(table, console))?,
        };
        let (load, progress) = self.rows.writing.load(input).await?;
        let loaded = match load.append(&table).await {
            // If another process has created the table meanwhile, a catalog that signs storage
            // requests stops signing them for our staged table. Report that as `AlreadyExists`, so
            // that the caller starts again.
            Err(error)
                if error.kind() == ErrorKind::AccessDenied
                    && table.metadata_location().is_none()
                    && Table::open_with(&self.table, options).await.is_ok() =>
            {
                return Err(Error::new(ErrorKind::AlreadyExists, "the table exists"));
            }
            outcome => outcome?,
        };
        drop(progress);
        // `review` checks the append for problems such as many tiny files. The rows are already
        // committed, so an error in that check must not fail the command.
        warn(&table.review(&loaded.commit).await.unwrap_or_default(), commands, console);
        Ok(Some(loaded))
    }
}

fn warn(findings: &[Finding], commands: &Commands, console: Console) {
    if let Some(action) = findings.first().and_then(|finding| finding.actions.first()) {
        let command = commands.word(action);
        let evidence: Vec<&str> = findings.iter().map(|it| it.evidence.as_str()).collect();
        console.warn(&format!("this append made {}; see `{command}`", evidence.join("; and ")));
    }
}
