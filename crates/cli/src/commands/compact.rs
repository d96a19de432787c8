//! `growler compact`

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use growler::{Compacted, Curve, FileTotals, Options, Result, Table};
use growler_shell::parse;
use serde_json::json;

use crate::output::{Console, StageProgress, before_and_after};
use crate::units::{column_list, count, size};

/// Pack small files, apply deletes, and bring files into the table's present layout
///
/// Rewrites only the files that are worth it, commits in groups, and changes no row. Old files stay
/// on disk until `expire` removes their snapshots.
#[derive(Args)]
#[command(after_help = "Examples:
  growler compact orders --dry-run
  growler compact orders --where \"order_ts >= '2026-03-01'\" --max-bytes 20GB
  growler compact trips --cluster-by pickup_zone,fare_amount")]
pub(crate) struct Compact {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Rewrite only files that may hold a row that matches this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Store these cluster keys in the table, and cluster by them; '' for none
    #[arg(long, value_name = "A,B")]
    cluster_by: Option<String>,
    /// Store this curve in the table: hilbert or z-order [default: the table's, or hilbert]
    #[arg(long, value_name = "CURVE")]
    curve: Option<Curve>,
    /// Aim for files of this size in this run [default: write.target-file-size-bytes, or 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    target_size: Option<usize>,
    /// Rewrite at most this much, and leave the rest to a later run
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    max_bytes: Option<usize>,
    /// Commit after about this much [default: 1GiB, or 100GiB with cluster keys]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    group_size: Option<usize>,
    /// Rewrite every file, to order a partition's files as one or to apply changed properties
    #[arg(long)]
    all: bool,
    /// Rewrite a file for its deletes alone only if they may remove this share of its rows
    #[arg(long, value_name = "0..1", default_value_t = 0.0)]
    min_deleted: f64,
    /// Memory that the run may use; further rows wait in the temporary folder [default: 1GiB, or
    /// 128MiB for each core if that is more]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Compact this branch, in place of main
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Say what would be rewritten, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Compact {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        use growler::Compact as Run;
        let (started, table) = (Instant::now(), Table::open_with(&self.table, options).await?);
        let bytes = |size: Option<usize>| size.map(|size| size as u64).into_iter();
        let mut run = table.compact().min_deleted(self.min_deleted);
        run = self.filter.iter().fold(run, Run::filter);
        run = self.cluster_by.as_deref().map(column_list).into_iter().fold(run, Run::cluster_by);
        run = self.curve.into_iter().fold(run, Run::cluster_curve);
        run = bytes(self.target_size).fold(run, Run::target_size);
        run = bytes(self.max_bytes).fold(run, Run::max_bytes);
        run = bytes(self.group_size).fold(run, Run::group_size);
        run = self.memory.into_iter().fold(run, Run::memory);
        run = if self.all { run.all() } else { run };
        run = self.branch.iter().fold(run, Run::branch);

        let progress = StageProgress::start();
        run = run.on_progress(progress.watcher("earlier commits stay, and no row has changed"));
        let outcome = if self.dry_run { run.dry_run().await } else { run.await }?;
        drop(progress);
        console.result(&json!(outcome), || self.describe(&outcome, started))
    }

    fn describe(&self, outcome: &Compacted, started: Instant) -> String {
        let about = if self.dry_run { "about " } else { "" };
        let files = format!(
            "{} ({}) as {about}{}",
            count(outcome.rewritten_files, "file"),
            size(outcome.rewritten_bytes),
            count(outcome.added_files, "file")
        );
        let (deletes, manifests) = (outcome.removed_delete_files, outcome.rewritten_manifests);
        let deeds = [
            (outcome.rewritten_files, ["rewrote", "rewrite"], files),
            (deletes, ["dropped", "drop"], count(deletes, "delete file")),
            (manifests, ["regrouped", "regroup"], count(manifests, "manifest")),
        ];
        let deeds = deeds.iter().filter(|(number, ..)| *number > 0);
        let deeds: Vec<String> = deeds
            .map(|(_, verb, what)| format!("{} {what}", verb[usize::from(self.dry_run)]))
            .collect();
        let mut lines = match (deeds.join(", "), self.dry_run) {
            (deeds, _) if deeds.is_empty() && outcome.remaining_files > 0 => Vec::new(),
            (deeds, _) if deeds.is_empty() => vec!["nothing to compact".to_owned()],
            (deeds, true) => vec![format!("dry run: would {deeds}"), totals(outcome)],
            (deeds, false) => {
                let commits = count(outcome.snapshot_ids.len() as u64, "commit");
                let seconds = started.elapsed().as_secs_f64();
                vec![format!("{deeds}, in {commits} and {seconds:.2} s"), totals(outcome)]
            }
        };
        if outcome.conflicts > 0 {
            let groups = count(outcome.conflicts, "group");
            lines.push(format!("{groups} lost to another writer, and had to be planned again"));
        }
        if outcome.remaining_files > 0 {
            let files = count(outcome.remaining_files, "file");
            lines.push(match outcome.rewritten_files {
                0 => format!(
                    "--max-bytes is below the smallest piece of work; raise it to compact {files}"
                ),
                _ => format!("--max-bytes leaves {files} for a later run"),
            });
        }
        lines.join("\n")
    }
}

fn totals(outcome: &Compacted) -> String {
    let row = |label: &str, cell: fn(&FileTotals) -> String| {
        [label.to_owned(), cell(&outcome.before), cell(&outcome.after)]
    };
    let rows = [
        row("data files", |it| it.data_files.to_string()),
        row("delete files", |it| it.delete_files.to_string()),
        row("manifests", |it| it.manifests.to_string()),
        row("size", |it| it.bytes.map(size).unwrap_or_default()),
    ];
    before_and_after(rows).to_string()
}
