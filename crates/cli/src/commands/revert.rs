//! `growler revert`

use std::path::PathBuf;

use clap::Args;
use growler::{Options, Result, Table, WriteOptions};
use growler_shell::parse;

use super::report::Report;
use crate::output::{Console, Progress};
use crate::units::count;

/// Undo one commit, and keep the later commits
#[derive(Args)]
#[command(after_help = "Examples:
  growler inspect orders snapshots
  growler revert orders 5312064127331975208 --dry-run")]
pub(crate) struct Revert {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// The id of the commit's snapshot
    #[arg(allow_negative_numbers = true)]
    snapshot: i64,
    /// Change this branch, in place of main
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Memory that the write may use; further rows wait in the temporary folder [default: 1GiB, or
    /// 128MiB for each core if that is more]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Revert {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options).await?;
        let progress = Progress::of_write(None);
        let options = self.memory.into_iter().fold(WriteOptions::new(), WriteOptions::memory);
        let revert = table.revert(self.snapshot).options(progress.watch(options));
        let revert = self.branch.iter().fold(revert, growler::Revert::branch);
        let commit = if self.dry_run { revert.dry_run().await } else { revert.await }?;
        drop(progress);
        let [removed, restored] =
            [commit.deleted_rows(), commit.added_rows()].map(|rows| count(rows, "row"));
        report.commit(&commit, &format!("removed {removed} and restored {restored}"))
    }
}
