//! `growler compact`

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use growler::{Compacted, Curve, FileTotals, Options, Result, Table};
use growler_shell::parse;
use serde_json::json;

use crate::output::{Console, Progress, before_and_after};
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
    /// Rewrite every file, to sort rows across a partition's files or to apply changed properties
    #[arg(long)]
    all: bool,
    /// The share of a file's rows that deletes must be able to remove before the file is rewritten
    /// just to apply them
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
        use growler::Compact as Builder;
        let started = Instant::now();
        let table = Table::open_with(&self.table, options).await?;
        let bytes = |size: Option<usize>| size.map(|size| size as u64).into_iter();
        let mut builder = table.compact().min_deleted(self.min_deleted);
        builder = self.filter.iter().fold(builder, Builder::filter);
        builder = self.cluster_by.iter().fold(builder, |it, keys| it.cluster_by(column_list(keys)));
        builder = self.curve.into_iter().fold(builder, Builder::cluster_curve);
        builder = bytes(self.target_size).fold(builder, Builder::target_size);
        builder = bytes(self.max_bytes).fold(builder, Builder::max_bytes);
        builder = bytes(self.group_size).fold(builder, Builder::group_size);
        builder = self.memory.into_iter().fold(builder, Builder::memory);
        builder = if self.all { builder.all() } else { builder };
        builder = self.branch.iter().fold(builder, Builder::branch);

        let progress = Progress::of_maintenance();
        builder =
            builder.on_progress(progress.watcher("earlier commits stay, and no row has changed"));
        let outcome = if self.dry_run { builder.dry_run().await } else { builder.await }?;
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
        let deletes = outcome.removed_delete_files;
        let manifests = outcome.rewritten_manifests;
        let actions = [
            (outcome.rewritten_files, ["rewrote", "rewrite"], files),
            (deletes, ["dropped", "drop"], count(deletes, "delete file")),
            (manifests, ["regrouped", "regroup"], count(manifests, "manifest")),
        ];
        let actions = actions.iter().filter(|(number, ..)| *number > 0);
        let actions: Vec<String> = actions
            .map(|(_, verb, what)| format!("{} {what}", verb[usize::from(self.dry_run)]))
            .collect();
        let mut lines = match (actions.join(", "), self.dry_run) {
            (actions, _) if actions.is_empty() && outcome.remaining_files > 0 => Vec::new(),
            (actions, _) if actions.is_empty() => vec!["nothing to compact".to_owned()],
            (actions, true) => vec![format!("dry run: would {actions}"), totals(outcome)],
            (actions, false) => {
                let commits = count(outcome.snapshot_ids.len() as u64, "commit");
                let seconds = started.elapsed().as_secs_f64();
                vec![format!("{actions}, in {commits} and {seconds:.2} s"), totals(outcome)]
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
