//! One module for each command.

pub(crate) mod adopt;
pub(crate) mod advise;
pub(crate) mod alter;
pub(crate) mod append;
pub(crate) mod catalog;
pub(crate) mod change;
pub(crate) mod compact;
pub(crate) mod create;
pub(crate) mod doctor;
mod files;
pub(crate) mod inspect;
pub(crate) mod plan;
pub(crate) mod refs;
pub(crate) mod retention;
pub(crate) mod scan;

use growler::Result;

use crate::args::{Cli, Command};
use crate::output::Console;

pub(crate) async fn run(cli: Cli, console: Console) -> Result<()> {
    let (options, catalog) = cli.connection.connect(cli.options()?).await?;
    if matches!(
        cli.command,
        Command::Alter(_) | Command::Branch(_) | Command::Tag(_) | Command::Rollback(_)
    ) {
        crate::interrupt::commit_begins();
    }
    match cli.command {
        Command::Catalog(command) => command.run(catalog, console).await,
        Command::Doctor(command) => command.run(options, console).await,
        Command::Advise(command) => command.run(options, console).await,
        Command::Create(command) => command.run(options, console).await,
        Command::Append(command) => command.run(options, console).await,
        Command::Plan(command) => command.run(options, console).await,
        Command::Scan(command) => command.run(options, console).await,
        Command::Inspect(command) => command.run(options, console).await,
        Command::Overwrite(command) => command.run(options, console).await,
        Command::Delete(command) => command.run(options, console).await,
        Command::Upsert(command) => command.run(options, console).await,
        Command::Alter(command) => command.run(options, console).await,
        Command::Branch(command) => command.run(options, console).await,
        Command::Tag(command) => command.run(options, console).await,
        Command::Rollback(command) => command.run(options, console).await,
        Command::Compact(command) => command.run(options, console).await,
        Command::Expire(command) => command.run(options, console).await,
        Command::Clean(command) => command.run(options, console).await,
        Command::Adopt(command) => command.run(options, console).await,
    }
}
