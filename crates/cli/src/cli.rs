//! Parsing the command line and running the chosen command.

use std::ffi::OsString;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use growler::{Error, Options, Result};
use growler_shell::Connection;

use crate::commands::{
    adopt, advise, alter, append, catalog, change, changes, check, checkpoint, compact,
    completions, copy, create, doctor, erase, index, inspect, maintain, plan, refs, retention,
    revert, scan, sql, upsert,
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
    /// Log commits and retries; -vv adds catalog requests, and -vvv adds storage requests
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "General")]
    pub(crate) verbose: u8,
    #[command(flatten)]
    connection: Connection,
    /// The command's arguments that name tables.
    #[arg(skip)]
    tables: Vec<String>,
    #[arg(skip)]
    pub(crate) is_dry_run: bool,
    /// The command's `--memory`, in bytes.
    #[arg(skip)]
    pub(crate) memory: Option<usize>,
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
    Revert(revert::Revert),
    Checkpoint(checkpoint::Checkpoint),
    Maintain(maintain::Maintain),
    Compact(compact::Compact),
    Index(index::Index),
    Doctor(doctor::Doctor),
    Advise(advise::Advise),
    Expire(retention::Expire),
    Clean(retention::Clean),
    Erase(erase::Erase),
    Copy(copy::Copy),
    Relocate(copy::Relocate),
    Adopt(adopt::Adopt),
    #[command(flatten)]
    Catalog(catalog::CatalogCommand),
    Check(check::Check),
    Sql(sql::Sql),
    Completions(completions::Completions),
}

impl Cli {
    /// Parses the process's arguments. Exits after wrong usage, `--help` or `--version`.
    pub(crate) fn from_arguments(mut words: Vec<OsString>) -> Self {
        // `growler sql` passes all its arguments on to `growler-sql`. Move them behind a `--`, so
        // that clap does not parse them as this program's options.
        if let Some(at) = command_position(&words).filter(|at| words[*at] == "sql") {
            words.remove(at);
            words.splice(1..1, ["sql", "--"].map(OsString::from));
        }
        let matches = Self::command().get_matches_from(words);
        let cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let tables = matches.subcommand().into_iter().flat_map(|(_, own)| {
            let given = |id| own.try_get_raw(id).ok().flatten();
            let first = ["table", "data"].into_iter().find_map(|id| given(id)?.next());
            // Without `--to-catalog`, the destination of `copy` may be a name in `--catalog` too.
            let target = given("destination").filter(|_| given("to_catalog").is_none());
            first.into_iter().chain(target.into_iter().chain(given("targets")).flatten())
        });
        let tables = tables.map(|it| it.to_string_lossy().into_owned()).collect();
        let dry_run = matches.subcommand().and_then(|(_, own)| own.try_get_one("dry_run").ok()?);
        let memory = matches.subcommand().and_then(|(_, own)| own.try_get_one("memory").ok()?);
        Self { tables, is_dry_run: dry_run == Some(&true), memory: memory.copied(), ..cli }
    }

    /// Selects the default catalog if none is given and the command works on a catalog, or on a
    /// table named as `namespace.name`. Other commands never contact the default catalog.
    fn choose_catalog(&mut self) -> Result<()> {
        let takes_namespaces = matches!(self.command, Command::Maintain(_));
        let name = self.tables.iter().find(|text| {
            let is_location =
                text.contains('/') || text.starts_with('.') || text.contains(".metadata.json");
            (text.contains('.') || takes_namespaces) && !is_location
        });
        let needs_catalog = matches!(self.command, Command::Catalog(_))
            || self.connection.warehouse.is_some()
            || (takes_namespaces && self.tables.is_empty());
        let checks_catalog = matches!(self.command, Command::Check(_)) && self.tables.is_empty();
        if self.connection.catalog.is_none() && (needs_catalog || checks_catalog || name.is_some())
        {
            let existing = name.map(Path::new).filter(|_| !needs_catalog);
            // The name may be a local file and not a table, since `advise` also takes files.
            if existing.is_some_and(Path::is_file) {
                return Ok(());
            }
            self.connection.use_default_catalog()?;
            if let Some(name) =
                existing.filter(|it| it.is_dir() && self.connection.catalog.is_some())
            {
                let name = name.display();
                return Err(Error::invalid(format!(
                    "`{name}` is a folder here, and may be a table in the default catalog; write \
                     ./{name} or give --catalog"
                )));
            }
        }
        if needs_catalog && self.connection.catalog.is_none() {
            let cause = match takes_namespaces && self.tables.is_empty() {
                true => "name tables or folders to maintain, or give --catalog <NAME|URI>",
                false => "this command needs --catalog <NAME|URI>",
            };
            Self::command().error(ErrorKind::MissingRequiredArgument, cause).exit();
        }
        Ok(())
    }

    pub(crate) async fn run(mut self, console: Console) -> Result<()> {
        self.choose_catalog()?;
        // Turn off the manifest cache. A command plans its scan only once, so it would never reuse
        // a cached manifest.
        let mut options = Options::new().cache_size(0);
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        // `check` makes its own connection, so that it can report which step fails.
        let (options, catalog) = match self.command {
            Command::Check(_) => (options, None),
            _ => self.connection.connect(options).await?,
        };
        match self.command {
            Command::Check(command) => command.run(options, &self.connection, console).await,
            Command::Catalog(command) => command.run(catalog, console).await,
            Command::Doctor(command) => command.run(options, &self.connection, console).await,
            Command::Advise(command) => command.run(options, &self.connection, console).await,
            Command::Create(command) => command.run(options, console).await,
            Command::Append(command) => command.run(options, &self.connection, console).await,
            Command::Plan(command) => command.run(options, &self.connection, console).await,
            Command::Scan(command) => command.run(options, console).await,
            Command::Inspect(command) => command.run(options, catalog, console).await,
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
            Command::Revert(command) => command.run(options, console).await,
            Command::Maintain(command) => command.run(options, console).await,
            Command::Erase(command) => command.run(options, console).await,
            Command::Copy(command) => command.run(options, &self.connection, console).await,
            Command::Relocate(command) => command.run(options, console).await,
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
