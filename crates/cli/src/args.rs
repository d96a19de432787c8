//! The arguments that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use growler::{Commit, Options, Result, Scan, Table, Write, WriteOptions};
use growler_files::{Input, Load, NewOnly, ReadOptions};
use growler_shell::parse;

use crate::input::InputOptions;
use crate::output::Progress;

/// A table, and which of its versions to read.
#[derive(Args)]
pub(crate) struct TableVersion {
    /// The table's folder or URL, one of its *.metadata.json files, or its name in --catalog
    pub(crate) table: PathBuf,
    /// Read a copied or moved table's files from the table's new location
    #[arg(long, help_heading = "Version")]
    moved: bool,
    /// Read this snapshot
    #[arg(
        long,
        value_name = "ID",
        group = "version",
        allow_negative_numbers = true,
        help_heading = "Version"
    )]
    snapshot: Option<i64>,
    /// Read this branch or tag
    #[arg(long = "ref", value_name = "NAME", group = "version", help_heading = "Version")]
    reference: Option<String>,
    /// Read the table as of this time: 2026-03-14T09:30:00Z, or milliseconds since 1970
    #[arg(long, value_name = "TIME", group = "version", value_parser = parse::time, help_heading = "Version")]
    as_of: Option<i64>,
}

impl TableVersion {
    pub(crate) async fn open(&self, options: Options) -> Result<(Table, Scan)> {
        let table = Table::open_with(&self.table, options.moved(self.moved)).await?;
        let scan = match (self.snapshot, &self.reference, self.as_of) {
            (Some(id), ..) => table.scan().snapshot(id),
            (_, Some(name), _) => table.scan().reference(name),
            (.., Some(timestamp_ms)) => table.scan().as_of(timestamp_ms),
            _ => table.scan(),
        };
        Ok((table, scan))
    }
}

/// Some rows of one version of a table.
#[derive(Args)]
pub(crate) struct Query {
    /// Keep the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    #[command(flatten)]
    version: TableVersion,
    /// Read only the rows appended after this snapshot
    #[arg(long, value_name = "ID", allow_negative_numbers = true, help_heading = "Version")]
    since: Option<i64>,
    /// With --since, skip deletes, overwrites and upserts, including the rows that they added
    #[arg(long, requires = "since", help_heading = "Version")]
    appends_only: bool,
}

impl Query {
    pub(crate) fn table(&self) -> &Path {
        &self.version.table
    }

    pub(crate) async fn open(&self, options: Options) -> Result<(Table, Scan)> {
        let (table, scan) = self.version.open(options).await?;
        let scan = self.filter.iter().fold(scan, |scan, filter| scan.filter(filter));
        let scan = if self.appends_only { scan.appends_only() } else { scan };
        Ok((table, self.since.into_iter().fold(scan, Scan::appended_since)))
    }
}

/// How rows are written.
#[derive(Args)]
pub(crate) struct Writing {
    /// Memory that the write may use; further rows wait in the temporary folder [default: 1GiB, or
    /// 128MiB for each core if that is more]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    pub(crate) memory: Option<usize>,
    /// Change this branch, in place of main
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Set this checkpoint in the same commit; fail unless its current value matches --expect
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse::setting)]
    checkpoint: Option<(String, String)>,
    /// The checkpoint's present value [default: unset]
    #[arg(long, value_name = "VALUE", requires = "checkpoint")]
    expect: Option<String>,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

impl Writing {
    pub(crate) async fn run(&self, mut write: Write<'static>) -> Result<Commit> {
        let progress = Progress::of_write(None);
        let options = self.memory.into_iter().fold(WriteOptions::new(), WriteOptions::memory);
        write = self.branch.iter().fold(write.options(progress.watch(options)), Write::branch);
        if let Some((name, value)) = &self.checkpoint {
            write = write.checkpoint(name, self.expect.as_deref(), value);
        }
        if self.dry_run { write.dry_run().await } else { write.await }
    }

    /// Prepares a load of `input` with these options, and starts its progress bar. The bar shows
    /// until the returned `Progress` is dropped.
    pub(crate) async fn load<'a>(&self, input: &'a Input) -> Result<(Load<'a>, Progress)> {
        let Self { branch, checkpoint, expect, dry_run, .. } = self;
        let progress = Progress::of_write(input.row_count().await?);
        let mut load = input.load().options(progress.watch(WriteOptions::new())).dry_run(*dry_run);
        if let Some((name, value)) = checkpoint {
            load = load.checkpoint(name, expect.as_deref(), value);
        }
        Ok((branch.iter().fold(load, Load::branch), progress))
    }
}

/// Files of rows to write.
#[derive(Args)]
pub(crate) struct Rows {
    /// Files, folders or patterns such as 'logs/**/*.csv', as paths or URLs, or - for stdin
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Add any input columns that the table lacks
    #[arg(long)]
    add_columns: bool,
    /// Floor times that are finer than microseconds, rather than refusing them
    #[arg(long)]
    truncate_nanos: bool,
    /// Add the bad rows to this .csv or .jsonl file, and load the others
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Load nothing if there are more bad rows than this
    #[arg(long, value_name = "N", requires = "rejects")]
    max_rejects: Option<u64>,
    #[command(flatten)]
    pub(crate) writing: Writing,
    #[command(flatten)]
    pub(crate) reading: InputOptions,
}

impl Rows {
    pub(crate) async fn open(&self, options: &Options, new_only: Option<NewOnly>) -> Result<Input> {
        let options = ReadOptions {
            add_columns: self.add_columns,
            truncate_nanos: self.truncate_nanos,
            rejects: self.rejects.clone(),
            max_rejects: self.max_rejects,
            memory: self.writing.memory,
            new_only,
            ..self.reading.with(options)
        };
        Input::open(&self.files, options).await
    }
}
