//! `growler doctor`

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use growler::{Options, Result, Table};
use serde_json::json;

use crate::local::{PendingFile, require_local};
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
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        self.html.as_deref().map(require_local).transpose()?;
        let table = Table::open_with(&self.table, options.moved(self.moved)).await?;
        let checkup = table.doctor().await?;
        if let Some(path) = &self.html {
            save(path, &checkup.to_html()).map_err(|error| error.in_file(path.display()))?;
        }
        console.result(&json!(checkup), || checkup.to_string())
    }
}

fn save(path: &Path, page: &str) -> Result<()> {
    let (mut file, pending) = PendingFile::create(path)?;
    file.write_all(page.as_bytes())?;
    pending.finish()
}
