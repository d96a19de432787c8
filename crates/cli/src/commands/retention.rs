//! `growler expire`, which expires snapshots, and `growler clean`, which deletes orphan files.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use growler::{Deletions, Options, Result, Table};
use growler_shell::parse;
use serde_json::json;

use crate::output::{Console, Progress, before_and_after};
use crate::units::{count, size};

/// Remove old snapshots, and delete the files that only they need
///
/// A branch's or tag's own retention rules come first, then these options, then the table's
/// history.expire properties.
#[derive(Args)]
#[command(after_help = "Examples:
  growler expire orders --dry-run
  growler expire orders --older-than 12h --keep 10
  growler expire orders --older-than 0s      # all but the heads of branches and tags")]
pub(crate) struct Expire {
    /// Expire snapshots of this age, such as 5d or 90m, or from before this time [default: the
    /// table's rule, or 5d]
    #[arg(long, value_name = "AGE|TIME", value_parser = parse_cutoff)]
    older_than: Option<Cutoff>,
    /// Keep this many snapshots of each branch, however old [default: the table's rule, or 1]
    #[arg(long, value_name = "N", value_parser = parse_keep)]
    keep: Option<NonZeroUsize>,
    #[command(flatten)]
    deleting: Deleting,
}

/// Delete orphans: old files in the table's data and metadata folders that nothing refers to
#[derive(Args)]
#[command(after_help = "Examples:
  growler clean orders --dry-run
  growler clean orders --older-than 24h")]
pub(crate) struct Clean {
    /// Delete orphans older than this age, or from before this time. The age must be longer than
    /// any write takes
    #[arg(long, value_name = "AGE|TIME", value_parser = parse_cutoff, default_value = "3d")]
    older_than: Cutoff,
    #[command(flatten)]
    deleting: Deleting,
}

#[derive(Args)]
struct Deleting {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Memory for the list of files; past it, the work is done in several passes [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// List what would be deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy)]
enum Cutoff {
    Age(Duration),
    Before(i64),
}

fn parse_cutoff(text: &str) -> Result<Cutoff, &'static str> {
    let age = parse::duration(text).map(Cutoff::Age);
    age.or_else(|_| parse::time(text).map(Cutoff::Before))
        .or(Err("expected an age such as 5d, 12h or 30m, or a time such as 2026-03-14T09:30Z"))
}

fn parse_keep(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected 1 or more, since a branch always keeps its latest snapshot")
}

impl Expire {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let Deleting { table, memory, dry_run } = &self.deleting;
        let table = Table::open_with(table, options).await?;
        let progress = Progress::of_maintenance();
        let outcome = "the snapshots have expired, and `clean` deletes the files that are left";
        let mut expire = table.expire().on_progress(progress.watcher(outcome));
        expire = memory.iter().fold(expire, |it, bytes| it.memory(*bytes));
        expire = self.keep.iter().fold(expire, |it, count| it.keep(count.get()));
        expire = match self.older_than {
            Some(Cutoff::Age(age)) => expire.older_than(age),
            Some(Cutoff::Before(timestamp_ms)) => expire.before(timestamp_ms),
            None => expire,
        };
        let expired = if *dry_run { expire.dry_run().await } else { expire.await }?;
        drop(progress);

        expired.notes.iter().for_each(|note| console.note(note));
        if expired.snapshot_ids.is_empty() && self.keep.is_some() && self.older_than.is_none() {
            console.note("`--keep` is a minimum; add `--older-than 0s` to keep no more than that");
        }
        console.result(&json!(expired), || {
            let snapshots = count(expired.snapshot_ids.len() as u64, "snapshot");
            let summary = match expired.refs.as_slice() {
                [] => format!("expired {snapshots}"),
                [name] => format!("expired {snapshots} and the ref `{name}`,"),
                names => format!("expired {snapshots} and the refs `{}`,", names.join("`, `")),
            };
            let before = expired.snapshots_before.to_string();
            let after = expired.snapshots_after.to_string();
            let deleted =
                describe_deletions(&format!("{summary} and "), &expired.deleted, *dry_run);
            format!("{deleted}\n{}", before_and_after([["snapshots".into(), before, after]]))
        })
    }
}

impl Clean {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let Deleting { table, memory, dry_run } = &self.deleting;
        let table = Table::open_with(table, options).await?;
        let progress = Progress::of_maintenance();
        let clean = memory.iter().fold(table.clean(), |it, bytes| it.memory(*bytes));
        let (clean, age) = match self.older_than {
            Cutoff::Age(age) => (clean.older_than(age), age),
            Cutoff::Before(ms) => {
                let then = SystemTime::UNIX_EPOCH + Duration::from_millis(ms.max(0) as u64);
                (clean.before(ms), then.elapsed().unwrap_or_default())
            }
        };
        let clean = clean.on_progress(progress.watcher("some orphans are left"));
        let cleaned = if *dry_run { clean.dry_run().await } else { clean.await }?;
        drop(progress);

        if age < Duration::from_secs(3600) {
            console.note("a cut-off this recent is safe only while nothing writes to the table");
        }
        cleaned.notes.iter().for_each(|note| console.note(note));
        console.result(&json!(cleaned), || {
            let totals = before_and_after([
                ["files".into(), cleaned.files_before.to_string(), cleaned.files_after.to_string()],
                ["size".into(), size(cleaned.bytes_before), size(cleaned.bytes_after)],
            ]);
            format!("{}\n{totals}", describe_deletions("", &cleaned.deleted, *dry_run))
        })
    }
}

pub(super) fn describe_deletions(prefix: &str, deleted: &Deletions, is_dry_run: bool) -> String {
    let kinds = [
        (deleted.data_files, "data file"),
        (deleted.delete_files, "delete file"),
        (deleted.metadata_files, "metadata file"),
    ];
    let kinds: Vec<String> =
        kinds.iter().filter(|(files, _)| *files > 0).map(|(files, it)| count(*files, it)).collect();
    let files = match kinds.is_empty() {
        true => "no file".to_owned(),
        false => format!("{} ({})", size(deleted.bytes), kinds.join(", ")),
    };
    let listed: String = deleted.locations.iter().map(|location| format!("{location}\n")).collect();
    let dry_run_prefix = if is_dry_run { "dry run: would have " } else { "" };
    format!("{listed}{dry_run_prefix}{prefix}deleted {files}")
}
