//! `growler branch`, `tag` and `rollback`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use growler::{Error, Options, RefKind, Result, Table};
use growler_shell::parse;
use serde_json::json;

use crate::interrupt::{self, Stage};
use crate::output::Console;
use crate::units::count;

/// A snapshot, chosen in one of three ways.
#[derive(Args)]
#[group(id = "target", multiple = false)]
struct Target {
    /// At this snapshot
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    snapshot: Option<i64>,
    /// At the snapshot of this branch or tag
    #[arg(long = "ref", value_name = "NAME")]
    reference: Option<String>,
    /// At the snapshot that was current then
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    as_of: Option<i64>,
}

impl Target {
    fn snapshot_id(&self, table: &Table) -> Result<Option<i64>> {
        let metadata = table.metadata();
        Ok(match (self.snapshot, &self.reference, self.as_of) {
            (_, Some(name), _) => Some(metadata.reference(name)?.snapshot_id),
            (.., Some(timestamp_ms)) => Some(metadata.snapshot_as_of(timestamp_ms)?.snapshot_id),
            (id, ..) => id,
        })
    }
}

/// What `branch` and `tag` have in common.
#[derive(Args)]
struct Ref {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// The name of the branch or tag
    name: String,
    /// Remove it; its snapshots stay until they expire
    #[arg(long, conflicts_with = "target")]
    drop: bool,
    #[command(flatten)]
    target: Target,
}

impl Ref {
    async fn run(self, kind: RefKind, options: Options, console: Console) -> Result<()> {
        let table = Table::open_with(&self.table, options).await?;
        let name = self.name.as_str();
        interrupt::enter(Stage::Committing);
        match (self.drop, kind) {
            (true, _) if table.metadata().reference(name)?.kind != kind => {
                let actual = if kind == RefKind::Tag { "branch" } else { "tag" };
                let cause = format!("`{name}` is a {actual}; drop it with `growler {actual}`");
                return Err(Error::invalid(cause));
            }
            (true, _) => table.drop_ref(name).await?,
            (_, RefKind::Branch) => {
                table.create_branch(name, self.target.snapshot_id(&table)?).await?
            }
            (_, RefKind::Tag) => table.create_tag(name, self.target.snapshot_id(&table)?).await?,
        }
        report(&table, name, console)
    }
}

/// Create, fast-forward or drop a branch, by default at the head of main
#[derive(Args)]
#[command(after_help = "Examples:
  growler branch orders audit
  growler append orders april.parquet --branch audit
  growler branch orders main --fast-forward audit
  growler branch orders audit --drop")]
pub(crate) struct Branch {
    #[command(flatten)]
    reference: Ref,
    /// Move the branch up to this one, which must have all of its snapshots
    #[arg(long, value_name = "TO", conflicts_with_all = ["drop", "target"])]
    fast_forward: Option<String>,
}

impl Branch {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let Some(to) = &self.fast_forward else {
            return self.reference.run(RefKind::Branch, options, console).await;
        };
        let table = Table::open_with(&self.reference.table, options).await?;
        interrupt::enter(Stage::Committing);
        table.fast_forward(&self.reference.name, to).await?;
        report(&table, &self.reference.name, console)
    }
}

/// Create or drop a tag, by default at the head of main
#[derive(Args)]
#[command(after_help = "Examples:
  growler tag orders year-end --as-of 2026-01-01
  growler scan orders --ref year-end --count")]
pub(crate) struct Tag {
    #[command(flatten)]
    reference: Ref,
}

impl Tag {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        self.reference.run(RefKind::Tag, options, console).await
    }
}

/// Put a table's rows back as they were at an earlier snapshot
#[derive(Args)]
#[command(group = ArgGroup::new("where").args(["snapshot", "reference", "as_of"]).required(true))]
#[command(after_help = "Examples:
  growler rollback orders --as-of 2026-03-14T09:00Z --dry-run
  growler rollback orders --ref year-end")]
pub(crate) struct Rollback {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    #[command(flatten)]
    target: Target,
    /// Roll this branch back
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
    /// Go there even if it is on a branch that has diverged, and so drop this branch's newer
    /// commits
    #[arg(long)]
    force: bool,
    /// Say where the branch would be, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Rollback {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let table = Table::open_with(&self.table, options).await?;
        let snapshot_id = self.target.snapshot_id(&table)?.unwrap_or_default();
        let mut transaction = table.transaction().branch(&self.branch);
        match self.force {
            true => transaction.reset_to(snapshot_id).await?,
            false => transaction.rollback_to(snapshot_id).await?,
        }
        let undone = table.undone_commits(&self.branch, snapshot_id).await?;
        if !self.dry_run {
            interrupt::enter(Stage::Committing);
            transaction.commit().await?;
        }
        let report = json!({
            "ref": self.branch,
            "snapshot-id": snapshot_id,
            "undone-commits": undone.count,
            "undone-commits-exact": undone.is_exact,
        });
        console.result(&report, || {
            let (start, verb) = if self.dry_run { ("dry run: ", "would be") } else { ("", "is") };
            let least = if undone.is_exact { "" } else { "at least " };
            let branch = &self.branch;
            let commits = count(undone.count, "commit");
            format!(
                "{start}`{branch}` {verb} at snapshot {snapshot_id}, with {least}{commits} undone"
            )
        })
    }
}

fn report(table: &Table, name: &str, console: Console) -> Result<()> {
    let snapshot_id = table.metadata().refs().get(name).map(|reference| reference.snapshot_id);
    console.result(&json!({"ref": name, "snapshot-id": snapshot_id}), || match snapshot_id {
        Some(id) => format!("`{name}` is at snapshot {id}"),
        None => format!("`{name}` is gone"),
    })
}
