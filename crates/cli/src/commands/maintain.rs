//! `growler maintain`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use growler::{Error, ErrorKind, Maintained, MaintainedTable, Options, Result};
use growler_shell::{parse, remedy};
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval};

use crate::interrupt::{self, Stage};
use crate::output::{Console, Progress, Stdout};
use crate::units::{count, size};

const ON_INTERRUPT: &str = "earlier commits stay, and no row has changed";

/// Compact, index, expire and clean many tables, doing only the work that is worthwhile
///
/// Snapshots expire according to each table's own retention settings. To exclude a table, set its
/// property growler.maintain.enabled=false.
#[derive(Args)]
#[command(after_help = "Examples:
  growler maintain s3://lake/warehouse --dry-run
  growler maintain sales archive.orders --catalog prod --max-time 30m --max-bytes 50GiB
  growler maintain --catalog prod --every 10m --metrics growler.prom")]
pub(crate) struct Maintain {
    /// Tables, folders of tables, or namespaces in --catalog [default: all of --catalog]
    #[arg(value_name = "TABLE|NAMESPACE|FOLDER")]
    targets: Vec<PathBuf>,
    /// Start no more work after this long, such as 30m
    #[arg(long, value_name = "AGE", value_parser = parse::duration)]
    max_time: Option<Duration>,
    /// Rewrite at most this much in a run, over all tables
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    max_bytes: Option<usize>,
    /// Keep running, and start a run this often. With --json, each run prints one line
    #[arg(long, value_name = "AGE", value_parser = parse_period, conflicts_with = "dry_run")]
    every: Option<Duration>,
    /// After each run, replace this file with gauges in Prometheus's text format
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    metrics: Option<PathBuf>,
    /// Memory that the run may use; further rows wait in the temporary folder [default: 1GiB, or
    /// 128MiB for each core if that is more]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse::duration(text).map_err(|cause| cause.to_string())?;
    match period.as_secs() {
        1..=31_622_400 => Ok(period),
        _ => Err("expected a time from 1s to 366d".to_owned()),
    }
}

impl Maintain {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let Some(period) = self.every else { return self.run_once(&options, console).await };
        let mut starts = interval(period);
        starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            starts.tick().await;
            if let Err(error) = self.run_once(&options, console).await {
                console.error(&error);
            }
            interrupt::enter(Stage::Continuing(ON_INTERRUPT));
        }
    }

    async fn run_once(&self, options: &Options, console: Console) -> Result<()> {
        use growler::Maintain as Builder;
        let progress = Progress::of_maintenance();
        let mut builder = Builder::new(&self.targets).options(options.clone());
        builder = self.max_time.into_iter().fold(builder, Builder::max_time);
        builder = self.max_bytes.into_iter().fold(builder, |it, bytes| it.max_bytes(bytes as u64));
        builder = self.memory.into_iter().fold(builder, Builder::memory);
        builder = builder.on_progress(progress.watcher(ON_INTERRUPT));
        let outcome = if self.dry_run { builder.dry_run().await } else { builder.await }?;
        drop(progress);

        Stdout::after_report(self.print(&outcome, console), self.conclude(&outcome))
    }

    /// Saves the metrics, and fails if any table did.
    fn conclude(&self, outcome: &Maintained) -> Result<()> {
        if let Some(file) = &self.metrics {
            replace(file, &outcome.to_prometheus()).map_err(|cause| {
                Error::new(ErrorKind::Io, cause.to_string()).in_file(file.display().to_string())
            })?;
        }
        let failed = Vec::from_iter(outcome.failures());
        let Some((name, first)) = failed.first() else { return Ok(()) };
        let message = match failed.len() as u64 - 1 {
            0 => format!("maintenance failed on {name}"),
            others => format!("maintenance failed on {name} and {}", count(others, "other")),
        };
        Err(Error::new(first.kind(), message))
    }

    fn print(&self, outcome: &Maintained, console: Console) -> Result<()> {
        if console.json {
            return match self.every {
                Some(_) => console.print_json_text(json!(outcome).to_string()),
                None => console.print_json(&json!(outcome)),
            };
        }
        let start = if self.dry_run { "dry run: " } else { "" };
        let mut healthy = 0;
        for table in &outcome.tables {
            table.notes.iter().for_each(|note| console.note(&format!("{}: {note}", table.table)));
            match self.deeds(table).join("; ") {
                deeds if deeds.is_empty() => healthy += 1,
                deeds => console.print(&format!("{start}{}: {deeds}", table.table))?,
            }
        }
        let tables = count(outcome.tables.len() as u64, "table");
        let seconds = outcome.duration_ms as f64 / 1000.0;
        console.print(&format!("looked at {tables} in {seconds:.2} s; {healthy} needed nothing"))
    }

    fn deeds(&self, table: &MaintainedTable) -> Vec<String> {
        let mut work = Vec::new();
        if let Some(done) = &table.compacted {
            let files = format!(
                "{} ({}) as {}",
                count(done.rewritten_files, "file"),
                size(done.rewritten_bytes),
                count(done.added_files, "file")
            );
            let deletes = done.removed_delete_files;
            let manifests = done.rewritten_manifests;
            work.push((done.rewritten_files, ["rewrote", "rewrite"], files));
            work.push((deletes, ["dropped", "drop"], count(deletes, "delete file")));
            work.push((manifests, ["regrouped", "regroup"], count(manifests, "manifest")));
        }
        if let Some(done) = &table.expired {
            let [snapshots, refs] = [done.snapshot_ids.len(), done.refs.len()].map(|it| it as u64);
            work.push((snapshots, ["expired", "expire"], count(snapshots, "snapshot")));
            work.push((refs, ["expired", "expire"], count(refs, "ref")));
        }
        work.push((table.indexed.is_some().into(), ["updated", "update"], "the plan index".into()));
        let orphans = table.cleaned.as_ref().map_or(0, |done| done.deleted.files());
        work.push((orphans, ["deleted", "delete"], count(orphans, "orphan file")));

        let work = work.into_iter().filter(|(number, ..)| *number > 0);
        let mut deeds = Vec::from_iter(work.map(|(_, [past, verb], what)| match self.dry_run {
            true => format!("would {verb} {what}"),
            false => format!("{past} {what}"),
        }));
        deeds.extend(table.skipped.iter().map(|why| format!("left alone, since {why}")));
        deeds.extend(table.is_unfinished.then(|| "a limit leaves work for a later run".to_owned()));
        deeds
            .extend(table.error.iter().map(|error| format!("failed: {}", remedy::describe(error))));
        deeds
    }
}

/// Replaces `file` atomically, so that a metrics collector never reads a half-written file.
fn replace(file: &Path, text: &str) -> std::io::Result<()> {
    let mut unfinished = file.as_os_str().to_owned();
    unfinished.push(format!(".{}.tmp", std::process::id()));
    std::fs::File::create(&unfinished)?.write_all(text.as_bytes())?;
    std::fs::rename(&unfinished, file).inspect_err(|_| _ = std::fs::remove_file(&unfinished))
}
