//! `growler erase`

use std::path::PathBuf;

use clap::Args;
use growler::{Erased, Error, Options, Result, Table, TableMetadata};
use growler_shell::parse;
use serde_json::json;

use crate::output::{Console, Grid, Progress, Stdout};
use crate::units::{count, size, time};

/// Remove rows for good: from every snapshot, branch, tag and file of a table
///
/// The snapshots that held the rows are lost. Branches and tags stay, without the rows. The command
/// ends by checking that the rows are gone, and is safe to run again.
#[derive(Args)]
#[command(after_help = "Examples:
  growler erase orders --where 'customer_id = 4711' --dry-run
  growler erase orders --where 'customer_id = 4711' --yes")]
pub(crate) struct Erase {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Erase the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: String,
    /// Go ahead; this cannot be undone
    #[arg(long)]
    yes: bool,
    /// Memory that the run may use; further rows wait in the temporary folder [default: 1GiB, or
    /// 128MiB for each core if that is more]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Say which snapshots would be lost, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Erase {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let table = Table::open_with(&self.table, options).await?;
        let before = table.metadata();
        let is_preview = self.dry_run || !self.yes;
        let progress = Progress::of_maintenance();
        let erase = table.erase(&self.filter);
        let erase = self.memory.into_iter().fold(erase, growler::Erase::memory);
        let erase =
            erase.on_progress(progress.watcher("files may still hold the rows; run this again"));
        let erased = if is_preview { erase.dry_run().await } else { erase.await }?;
        drop(progress);

        erased.notes.iter().for_each(|note| console.note(note));
        for file in &erased.undeletable {
            console.warn(&format!("the rows would remain in {file}"));
        }
        let printed = console.result(&json!(erased), || describe(&erased, &before, is_preview));
        let outcome = match self.dry_run || self.yes {
            true => Ok(()),
            false => {
                Err(Error::invalid("nothing was erased; this cannot be undone, so it needs --yes"))
            }
        };
        Stdout::after_report(printed, outcome)
    }
}

fn describe(erased: &Erased, before: &TableMetadata, is_preview: bool) -> String {
    let [erase, lose] = if is_preview { ["would erase", "lose"] } else { ["erased", "lost"] };
    let mut lines = vec![format!(
        "{erase} {} of main, and the matching rows of {}, and {lose} {}",
        count(erased.rows, "row"),
        count(erased.data_files, "data file"),
        count(erased.lost_snapshots.len() as u64, "snapshot")
    )];
    if !erased.lost_snapshots.is_empty() {
        let rows = erased.lost_snapshots.iter().map(|id| {
            let committed = before.snapshot(*id).map(|it| time(it.timestamp_ms));
            [id.to_string(), committed.unwrap_or_default()]
        });
        lines.push(Grid::new(["snapshot", "committed"], rows).to_string());
    }
    if !erased.refs.is_empty() {
        lines.push(format!("kept without the rows: `{}`", erased.refs.join("`, `")));
    }
    if !is_preview {
        let files = count(erased.deleted.files(), "file");
        let bytes = size(erased.deleted.bytes);
        lines.push(format!("deleted {files} ({bytes}), and found no trace in those that are left"));
    }
    lines.join("\n")
}
