//! `growler doctor`, which reads a table's metadata and reports what makes the table slow or large.

use std::path::PathBuf;

use clap::Args;
use growler::{Options, Result, Table};
use growler_shell::Connection;
use serde_json::json;

use super::findings::Commands;
use crate::output::Console;

/// Find what makes a table slow or large, from its metadata alone
///
/// Each finding comes with its evidence and the commands that mend it, worst first. The exit status
/// is 0 with or without findings.
#[derive(Args)]
#[command(after_help = "Examples:
  growler doctor trips
  growler doctor trips --html trips.html")]
pub(crate) struct Doctor {
    /// The table's folder, URL or name
    table: PathBuf,
    /// Also write a web page, with charts of partitions, file sizes and bounds
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Read a copied or moved table's files from where it now is
    #[arg(long)]
    moved: bool,
}

impl Doctor {
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        let table = Table::open_with(&self.table, options.clone().moved(self.moved)).await?;
        let checkup = table.doctor().await?;
        let commands = Commands::new(&self.table, connection.catalog_arguments());
        if let Some(path) = &self.html {
            let page = checkup.to_html(|action| commands.word(action));
            growler_files::save(path, page.into(), &options).await?;
        }
        let mut report = json!(checkup);
        report["findings"] = commands.to_json(&checkup.findings);
        console.result(&report, || checkup.to_string_with(|action| commands.word(action)))
    }
}
