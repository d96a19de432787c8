//! The `growler-sql` command, which `growler sql` runs.

mod args;
mod json_values;
mod output;
mod prompt;
mod script;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use growler::Options;
use growler_datafusion::{Executor, IcebergCatalog, Scheduler, Session};
use growler_shell::signals::Signal;

use args::{Cli, Server, cluster_secret};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    // A scheduler or executor gets one extra level of verbosity, so that it logs even without `-v`.
    growler_shell::start_log(cli.verbose.saturating_add(cli.server.is_some().into()));
    let result = run(cli).await;
    growler::finish_background_work().await;
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(DataFusionError::IoError(error)) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::report(&error);
            match script::is_interruption(&error) {
                true => ExitCode::from(Signal::Interrupt.exit_status() as u8),
                false => ExitCode::FAILURE,
            }
        }
    }
}

async fn run(mut cli: Cli) -> Result<()> {
    // `--warehouse` without `--catalog` names a folder of tables, so it rules out the default
    // catalog.
    if cli.connection.warehouse.is_none() && !matches!(cli.server, Some(Server::Scheduler { .. })) {
        cli.connection.use_default_catalog().map_err(output::external)?;
    }
    let format = cli.format();
    let (options, catalog) =
        cli.connection.connect(Options::new()).await.map_err(output::external)?;
    match cli.server {
        Some(Server::Scheduler { listen, host, executor_timeout }) => {
            let timeout = Duration::from_secs(executor_timeout);
            let mut scheduler = Scheduler::new(listen).executor_timeout(timeout);
            scheduler = cluster_secret()?.into_iter().fold(scheduler, Scheduler::secret);
            return host.into_iter().fold(scheduler, Scheduler::host).run().await;
        }
        Some(Server::Executor { listen, scheduler, host, cores, work_folder }) => {
            let mut executor = Executor::new(listen, scheduler).options(options);
            executor = cluster_secret()?.into_iter().fold(executor, Executor::secret);
            executor = host.into_iter().fold(executor, Executor::host);
            executor = cores.into_iter().fold(executor, Executor::cores);
            return work_folder.into_iter().fold(executor, Executor::work_folder).run().await;
        }
        None => {}
    }

    let warehouse = cli.connection.warehouse.unwrap_or_else(|| ".".to_owned());
    let catalog =
        catalog.map_or_else(|| IcebergCatalog::folder(warehouse, options), IcebergCatalog::new);
    let session = match cli.cluster {
        Some(scheduler) => match cluster_secret()? {
            Some(secret) => Session::on_cluster_with_secret(catalog, &scheduler, &secret),
            None => Session::on_cluster(catalog, &scheduler),
        },
        None => Session::new(catalog),
    };
    let text = match (cli.statements, cli.file) {
        (Some(text), _) => text,
        (_, Some(file)) => std::fs::read(&file)
            .and_then(|bytes| script::decode(&bytes, cli.encoding))
            .map_err(|error| exec_datafusion_err!("{}: {error}", file.display()))?,
        _ if std::io::stdin().is_terminal() => return prompt::run(&session, format).await,
        _ => script::read_stdin(cli.encoding)?,
    };
    script::run(&session, &text, format).await
}
