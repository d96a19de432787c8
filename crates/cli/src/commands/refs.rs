//! `growler branch`, `tag` and `rollback`

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use growler::{Error, Options, RefKind, RefRetention, Result, Table, WriteOptions};
use growler_shell::parse;
use serde_json::json;

use crate::interrupt::{self, Stage};
use crate::output::{Console, Progress};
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
    /// At the snapshot that was current at this time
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
    /// Remove the branch or tag; its snapshots stay until they expire
    #[arg(long, conflicts_with = "target")]
    drop: bool,
    #[command(flatten)]
    target: Target,
    /// Let the branch or tag expire once its snapshot is this old. An existing branch or tag gets
    /// the new rule and stays at its snapshot
    #[arg(long, value_name = "AGE", value_parser = parse::duration, conflicts_with = "drop")]
    max_ref_age: Option<Duration>,
}

impl Ref {
    async fn run(
        self,
        kind: RefKind,
        retention: RefRetention,
        options: Options,
        console: Console,
    ) -> Result<()> {
        let table = Table::open_with(&self.table, options).await?;
        let name = self.name.as_str();
        let retention = self.max_ref_age.into_iter().fold(retention, RefRetention::max_ref_age);
        let snapshot_id = self.target.snapshot_id(&table)?;
        let existing = table.metadata().refs().get(name).map(|it| it.kind);
        let sets_rules = retention != RefRetention::new() && snapshot_id.is_none();
        interrupt::enter(Stage::Committing);
        match existing {
            Some(other) if other != kind && (self.drop || sets_rules) => {
                let actual = if kind == RefKind::Tag { "branch" } else { "tag" };
                let verb = if self.drop { "drop" } else { "change" };
                let cause = format!("`{name}` is a {actual}; {verb} it with `growler {actual}`");
                return Err(Error::invalid(cause));
            }
            _ if self.drop => table.drop_ref(name).await?,
            Some(_) if sets_rules => table.set_retention(name, retention).await?,
            _ => table.create_ref(name, kind, snapshot_id, retention).await?,
        }
        report(&table, name, console)
    }
}

/// Create, publish, fast-forward or drop a branch, by default at the head of main
#[derive(Args)]
#[command(group = ArgGroup::new("rules").args(["max_ref_age", "max_snapshot_age", "min_snapshots"]).multiple(true))]
#[command(after_help = "Examples:
  growler branch orders audit --max-ref-age 7d
  growler append orders april.parquet --branch audit
  growler branch orders audit --publish
  growler branch orders audit --drop")]
pub(crate) struct Branch {
    #[command(flatten)]
    reference: Ref,
    /// Let the branch's snapshots expire at this age
    #[arg(long, value_name = "AGE", value_parser = parse::duration, conflicts_with = "drop")]
    max_snapshot_age: Option<Duration>,
    /// Keep this many of the branch's snapshots, however old
    #[arg(long, value_name = "N", conflicts_with = "drop")]
    min_snapshots: Option<u32>,
    /// Fast-forward the branch to TO, a branch or tag that descends from its head
    #[arg(long, value_name = "TO", conflicts_with_all = ["drop", "target", "rules"])]
    fast_forward: Option<String>,
    /// Apply the branch's commits to main, all or none, even if main has newer commits
    #[arg(long, conflicts_with_all = ["drop", "target", "rules", "fast_forward"])]
    publish: bool,
    /// With --publish, apply the commits to this branch in place of main
    #[arg(long, value_name = "NAME", requires = "publish")]
    onto: Option<String>,
    /// With --publish, memory that the replay may use [default: 1GiB, or 128MiB for each core if
    /// that is more]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory, requires = "publish")]
    memory: Option<usize>,
    /// With --publish, say whether publishing would succeed, and change nothing
    #[arg(long, requires = "publish")]
    dry_run: bool,
}

impl Branch {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        if self.publish {
            return self.publish(options, console).await;
        }
        let Some(to) = &self.fast_forward else {
            let mut rules = RefRetention::new();
            rules = self.max_snapshot_age.into_iter().fold(rules, RefRetention::max_snapshot_age);
            rules = self.min_snapshots.into_iter().fold(rules, RefRetention::min_snapshots);
            return self.reference.run(RefKind::Branch, rules, options, console).await;
        };
        let table = Table::open_with(&self.reference.table, options).await?;
        interrupt::enter(Stage::Committing);
        table.fast_forward(&self.reference.name, to).await?;
        report(&table, &self.reference.name, console)
    }

    async fn publish(self, options: Options, console: Console) -> Result<()> {
        let table = Table::open_with(&self.reference.table, options).await?;
        let name = &self.reference.name;
        let onto = self.onto.as_deref().unwrap_or("main");
        let progress = Progress::of_write(None);
        let options = self.memory.into_iter().fold(WriteOptions::new(), WriteOptions::memory);
        let publish = table.publish(name).onto(onto).options(progress.watch(options));
        let published = if self.dry_run { publish.dry_run().await } else { publish.await }?;
        drop(progress);
        console.result(&json!(published), || {
            let commits = count(published.replayed.len() as u64, "commit");
            let ([past, verb], what) = match published.fast_forward {
                true => (["fast-forwarded", "fast-forward"], format!("`{onto}` to `{name}`")),
                false if published.replayed.is_empty() => {
                    return format!("`{onto}` has every commit of `{name}` already");
                }
                false => (["replayed", "replay"], format!("{commits} of `{name}` onto `{onto}`")),
            };
            match published.snapshot_id {
                Some(id) => format!("{past} {what}, which is at snapshot {id}"),
                None => format!("dry run: would {verb} {what}"),
            }
        })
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
        self.reference.run(RefKind::Tag, RefRetention::new(), options, console).await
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
    /// Allow a snapshot on a branch that has diverged; this branch's newer commits are dropped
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
