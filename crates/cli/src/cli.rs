//! Parsing the command line and running the chosen command.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use growler::{Options, Result};
use growler_shell::Connection;

use crate::commands::{
    adopt, advise, alter, append, catalog, change, changes, checkpoint, compact, completions,
    create, doctor, index, inspect, plan, refs, retention, scan, sql, upsert,
};
use crate::output::Console;

/// Apache Iceberg tables with hidden partitioning, with no JVM.
#[derive(Parser)]
#[command(name = "growler", version, max_term_width = 100, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "General")]
    pub(crate) json: bool,
    /// Use this many threads [default: all cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    threads: Option<std::num::NonZeroUsize>,
    /// Log commits and retries; twice, also catalog requests; three times, also storage requests
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "General")]
    pub(crate) verbose: u8,
    #[command(flatten)]
    connection: Connection,
}

const EXAMPLES: &str = "Examples:
  growler append orders orders.parquet --create --partition-by 'month(order_ts)'
  growler plan orders --where \"order_ts >= '2026-03-01'\"
  growler scan orders --where 'total > 100' --select id,total --limit 10
  growler inspect orders partitions";

#[derive(Subcommand)]
enum Command {
    Create(create::Create),
    Append(append::Append),
    Plan(plan::Plan),
    Scan(scan::Scan),
    Inspect(inspect::Inspect),
    Overwrite(change::Overwrite),
    Delete(change::Delete),
    Update(change::Update),
    Upsert(upsert::Upsert),
    Changes(changes::Changes),
    Alter(alter::Alter),
    Branch(refs::Branch),
    Tag(refs::Tag),
    Rollback(refs::Rollback),
    Checkpoint(checkpoint::Checkpoint),
    Compact(compact::Compact),
    Index(index::Index),
    Doctor(doctor::Doctor),
    Advise(advise::Advise),
    Expire(retention::Expire),
    Clean(retention::Clean),
    Adopt(adopt::Adopt),
    #[command(flatten)]
    Catalog(catalog::CatalogCommand),
    Sql(sql::Sql),
    Completions(completions::Completions),
}

impl Cli {
    /// Parses the process's arguments. Exits after wrong usage, `--help` or `--version`.
    pub(crate) fn from_arguments() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        // `growler sql` passes all its arguments on to `growler-sql`. Move them behind a `--`, so
        // that clap does not parse them as this program's options.
        if let Some(at) = command_position(&words).filter(|at| words[*at] == "sql") {
            words.remove(at);
            words.splice(1..1, ["sql", "--"].map(OsString::from));
        }
        let cli = Self::parse_from(words);
        let needs_catalog =
            matches!(cli.command, Command::Catalog(_)) || cli.connection.warehouse.is_some();
        if needs_catalog && cli.connection.catalog.is_none() {
            let cause = "this command needs --catalog <NAME|URI>";
            Self::command().error(ErrorKind::MissingRequiredArgument, cause).exit();
        }
        cli
    }

    pub(crate) async fn run(self, console: Console) -> Result<()> {
        // Turn off the manifest cache. A command plans its scan only once, so it would never reuse
        // a cached manifest.
        let mut options = Options::new().cache_size(0);
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        let (options, catalog) = self.connection.connect(options).await?;
        match self.command {
            Command::Catalog(command) => command.run(catalog, console).await,
            Command::Doctor(command) => command.run(options, &self.connection, console).await,
            Command::Advise(command) => command.run(options, &self.connection, console).await,
            Command::Create(command) => command.run(options, console).await,
            Command::Append(command) => command.run(options, &self.connection, console).await,
            Command::Plan(command) => command.run(options, &self.connection, console).await,
            Command::Scan(command) => command.run(options, console).await,
            Command::Inspect(command) => command.run(options, console).await,
            Command::Overwrite(command) => command.run(options, console).await,
            Command::Delete(command) => command.run(options, console).await,
            Command::Update(command) => command.run(options, console).await,
            Command::Changes(command) => command.run(options, console).await,
            Command::Upsert(command) => command.run(options, console).await,
            Command::Alter(command) => command.run(options, console).await,
            Command::Branch(command) => command.run(options, console).await,
            Command::Tag(command) => command.run(options, console).await,
            Command::Rollback(command) => command.run(options, console).await,
            Command::Checkpoint(command) => command.run(options, console).await,
            Command::Compact(command) => command.run(options, console).await,
            Command::Index(command) => command.run(options, console).await,
            Command::Expire(command) => command.run(options, console).await,
            Command::Clean(command) => command.run(options, console).await,
            Command::Adopt(command) => command.run(options, console).await,
            Command::Sql(command) => command.run(),
            Command::Completions(command) => command.run(Self::command()),
        }
    }
}

/// Returns the index of the subcommand in `words`. The search skips the program's name, and any
/// options and their values that come before the subcommand.
fn command_position(words: &[OsString]) -> Option<usize> {
    let definition = Cli::command();
    let mut at = 1;
    while let Some(option) = words.get(at)?.to_string_lossy().strip_prefix('-') {
        let known = definition.get_arguments().find(|it| it.get_long() == option.strip_prefix('-'));
        at += 1 + usize::from(known.is_some_and(|it| it.get_action().takes_values()));
    }
    Some(at)
}
