//! `growler adopt`, which makes an Iceberg table out of a folder of existing Parquet files.

use std::path::PathBuf;

use clap::Args;
use growler::{Adopted, Options, Result, Table};
use growler_shell::parse;
use serde_json::json;

use crate::output::{Console, Progress, before_and_after};
use crate::units::count;

/// Create a table from a folder of Parquet or ORC files, without changing that folder
///
/// Folders named KEY=VALUE become partition columns. Run the command again to add new files and
/// drop those that are gone. Files stay where they are; a file is copied only if other engines
/// would misread it.
#[derive(Args)]
#[command(after_help = "Examples:
  growler adopt lake/trips trips --dry-run
  growler adopt lake/trips trips --types 'month int, zip string'
  growler adopt lake/spark-output events --compute-bounds
  growler adopt taxi.trips taxi.trips_iceberg --catalog glue: --partition-by 'day(pickup_ts)'")]
pub(crate) struct Adopt {
    /// The folder or URL of the files (Hive-style or flat), or the name of a Hive-style table in
    /// Glue or a Hive metastore
    folder: PathBuf,
    /// The table's folder or URL, or its name in --catalog; it is created if it is missing
    table: PathBuf,
    /// The types of partition columns, as 'month int, zip string'. Also give `string` for any
    /// column whose text the files store as bytes [default: inferred]
    #[arg(long, value_name = "COLUMNS")]
    types: Option<String>,
    /// Partition the rows that are written from now on by this spec, as 'day(ts)'. Adopted files keep
    /// their partitions until `compact` rewrites them
    #[arg(long, value_name = "SPEC")]
    partition_by: Option<String>,
    /// Compute the bounds that file footers lack, as for INT96 times, by reading those columns
    #[arg(long)]
    compute_bounds: bool,
    /// Before format version 3, copy files that have nanosecond times and floor the times to
    /// microseconds, rather than refusing the files
    #[arg(long)]
    truncate_nanos: bool,
    /// Continue even if an adopted file has changed or disappeared since the table rewrote or
    /// deleted some of that file's rows
    #[arg(long)]
    accept_changes: bool,
    /// Memory for the files' statistics; if they need more, the files are adopted in several
    /// commits [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The Iceberg format version [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=3), help_heading = "New table")]
    format_version: Option<u8>,
    /// Where the files of a table in --catalog go [default: as the catalog chooses]
    #[arg(long, value_name = "URL", help_heading = "New table")]
    location: Option<String>,
    /// Set a table property
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse::setting, help_heading = "New table")]
    set: Vec<(String, String)>,
}

impl Adopt {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let progress = Progress::of_maintenance();
        let mut adopt = Table::adopt(&self.folder, &self.table)
            .options(options)
            .compute_bounds(self.compute_bounds)
            .truncate_nanos(self.truncate_nanos)
            .accept_changes(self.accept_changes)
            .on_progress(progress.watcher("the files of earlier commits stay adopted"));
        adopt = self.types.iter().fold(adopt, |it, types| it.partition_types(types));
        adopt = self.location.iter().fold(adopt, |it, location| it.location(location));
        adopt = self.memory.iter().fold(adopt, |it, bytes| it.memory(*bytes));
        adopt = self.set.iter().fold(adopt, |it, (key, value)| it.property(key, value));
        adopt = self.partition_by.iter().fold(adopt, |it, spec| it.partition_by(spec.as_str()));
        if let Some(number) = self.format_version {
            adopt = adopt.format_version(number.try_into()?);
        }
        let adopted = if self.dry_run { adopt.dry_run().await } else { adopt.await }?;
        drop(progress);

        adopted.notes.iter().for_each(|note| console.note(note));
        if !adopted.columns_without_bounds.is_empty() {
            console.note(&format!(
                "filters on {} cannot skip some files, whose footers have no usable bounds; \
                 run this again with `--compute-bounds` to read the values",
                adopted.columns_without_bounds.join(", ")
            ));
        }
        if !adopted.created && (self.format_version.is_some() || !self.set.is_empty()) {
            console.note("the table exists, so it keeps its version and properties; see `alter`");
        }
        console.result(&json!(adopted), || describe(&adopted, self.dry_run))
    }
}

fn describe(adopted: &Adopted, is_dry_run: bool) -> String {
    let others = [
        (adopted.replaced_files, "replaced"),
        (adopted.copied_files, "copied"),
        (adopted.dropped_files, "dropped"),
        (adopted.ignored_files, "ignored"),
    ];
    let others = others.iter().filter(|(files, _)| *files > 0);
    let mut text = format!(
        "{}adopted {}{}{}{}\n",
        if is_dry_run { "dry run: would have " } else { "" },
        count(adopted.added_files, "file"),
        if adopted.created { " into a new table" } else { "" },
        others.map(|(files, verb)| format!(", {verb} {files}")).collect::<String>(),
        adopted.snapshot_id.map_or(String::new(), |id| format!(", as snapshot {id}")),
    );
    if !adopted.new_columns.is_empty() {
        text += &format!("new columns: {}\n", adopted.new_columns.join(", "));
    }
    if adopted.created && !adopted.partition_columns.is_empty() {
        text += &format!("partitioned by: {}\n", adopted.partition_columns.join(", "));
    }
    let totals = [
        ("data files", adopted.files_before, adopted.files_after),
        ("records", adopted.records_before, adopted.records_after),
    ];
    let totals =
        totals.map(|(name, before, after)| [name.into(), before.to_string(), after.to_string()]);
    format!("{text}{}", before_and_after(totals))
}
