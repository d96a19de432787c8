//! `growler copy` and `growler relocate`

use std::path::PathBuf;

use clap::Args;
use growler::{CopyTable, Options, Result, Stored, Table};
use growler_shell::{Connection, parse};
use serde_json::json;

use crate::output::{Console, Progress};
use crate::units::{count, size};

/// Copy a table with its history and refs to another folder, bucket or catalog
///
/// A later run copies only what is new, and fails if the copy has commits of its own.
#[derive(Args)]
#[command(after_help = "Examples:
  growler copy orders s3://backup/orders
  growler copy sales.orders sales.orders --catalog prod --to-catalog staging --current")]
pub(crate) struct Copy {
    /// The table's folder or URL, one of its *.metadata.json files, or its name in --catalog
    table: PathBuf,
    /// The copy's folder or URL, or its name in the catalog
    #[arg(value_name = "TARGET")]
    destination: PathBuf,
    /// Copy only the head of main
    #[arg(long)]
    current: bool,
    /// Register the copy in this catalog, in place of --catalog
    #[arg(long, value_name = "NAME|URI")]
    to_catalog: Option<String>,
    /// Set an option of the copy's catalog or store, such as warehouse=FOLDER. If this or
    /// --to-catalog is given, --option applies only to the original
    #[arg(long, value_name = "KEY=VALUE")]
    to_option: Vec<String>,
    /// The folder of a new copy in a catalog [default: the catalog's choice]
    #[arg(long, value_name = "URL")]
    location: Option<String>,
    /// If the original was moved, read its files from its new location
    #[arg(long)]
    moved: bool,
    /// Memory for the files in transit [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Say what would be copied, and store nothing
    #[arg(long)]
    dry_run: bool,
}

impl Copy {
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        let table = Table::open_with(&self.table, options.clone().moved(self.moved)).await?;
        let to = match (self.to_catalog, self.to_option) {
            (None, settings) if settings.is_empty() => options,
            (catalog, settings) => {
                connection.to(catalog, settings).connect(Options::new()).await?.0
            }
        };
        let progress = Progress::of_maintenance();
        let mut copy = table.copy_to(&self.destination).options(to);
        copy = self.location.into_iter().fold(copy, CopyTable::location);
        copy = self.memory.into_iter().fold(copy, CopyTable::memory);
        copy = if self.current { copy.current() } else { copy };
        copy = copy.on_progress(progress.watcher("the copy is complete"));
        let copied = if self.dry_run { copy.dry_run().await } else { copy.await }?;
        drop(progress);
        console.result(&json!(copied), || {
            let to = &copied.location;
            match (copied.was_current, self.dry_run) {
                (true, _) => format!("the copy at {to} is up to date"),
                (_, true) => format!("dry run: would copy {} to {to}", describe(copied.stored)),
                (_, false) => format!("copied {} to {to}", describe(copied.stored)),
            }
        })
    }
}

/// Make a table writable at its new location, after another tool has moved it
#[derive(Args)]
#[command(after_help = "Example:\n  mv orders archive/orders && growler relocate archive/orders")]
pub(crate) struct Relocate {
    /// The folder or URL where the table now is, or its current *.metadata.json file there
    location: PathBuf,
    /// Memory for the files that are being rewritten [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Check that every file is there, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Relocate {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let progress = Progress::of_maintenance();
        let relocate = Table::relocate(&self.location).options(options);
        let relocate = self.memory.into_iter().fold(relocate, growler::Relocate::memory);
        let relocate = relocate.on_progress(progress.watcher("the table is relocated"));
        let done = if self.dry_run { relocate.dry_run().await } else { relocate.await }?;
        drop(progress);
        if let Some(file) = done.metadata_location.as_ref()
            && done.needs_catalog
            && done.previous_location.is_some()
            && !self.dry_run
        {
            console.note(&format!(
                "the table was a catalog's; to change it, run `growler register NAME {file} --take-over`"
            ));
        }
        console.result(&json!(done), || {
            let to = &done.location;
            let Some(from) = &done.previous_location else {
                return format!("the table is where its metadata says, at {to}");
            };
            let verb = if self.dry_run { "dry run: would relocate" } else { "relocated" };
            format!("{verb} {} from {from} to {to}", describe(done.stored))
        })
    }
}

fn describe(stored: Stored) -> String {
    let files = count(stored.copied_files + stored.rewritten_files, "file");
    format!("{} ({files}, {})", count(stored.snapshots, "snapshot"), size(stored.bytes))
}
