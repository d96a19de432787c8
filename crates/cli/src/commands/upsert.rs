//! `growler upsert`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use growler::{ChangeFeed, Commit, Missing, Options, Result, Table};

use super::report::Report;
use crate::args::Rows;
use crate::input::NewFiles;
use crate::output::Console;
use crate::units::{column_lists, count};

/// Insert rows, replacing any with the same key, or apply a database's change feed
///
/// If a replaced row has a value in a column that the input lacks, --missing must say whether to
/// keep that value.
#[derive(Args)]
#[command(after_help = "Examples:
  growler upsert orders corrections.csv --on id
  growler upsert prices today.parquet --on shop,sku --missing keep
  growler upsert orders feed/ --new-only --on id --latest-by lsn --delete-when \"op = 'd'\"")]
pub(crate) struct Upsert {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// The key columns [default: the table's identifier fields]
    #[arg(long, value_name = "A,B")]
    on: Vec<String>,
    /// What replaced rows get in the columns that the input lacks
    #[arg(long, value_name = "WHAT")]
    missing: Option<MissingChoice>,
    /// Apply each key's rows in the order of this column, and skip any that are not newer than the
    /// table's row
    #[arg(long, value_name = "COLUMN")]
    latest_by: Option<String>,
    /// Treat input rows that match this SQL condition as deletes; the condition may name columns
    /// that the table lacks
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true)]
    delete_when: Option<String>,
    /// Keep each delete as a row with true in this boolean column, so that an older update that
    /// arrives late cannot bring the row back
    #[arg(long, value_name = "COLUMN", requires_all = ["latest_by", "delete_when"])]
    tombstone: Option<String>,
    /// Leave out these columns of the input
    #[arg(long, value_name = "A,B")]
    ignore_columns: Vec<String>,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    new_files: NewFiles,
}

#[derive(Clone, Copy, ValueEnum)]
enum MissingChoice {
    /// The replaced row's old value
    Keep,
    /// Null, or the column's default if it has one
    Null,
}

impl Upsert {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let report = Report::start(console);
        let table = Table::open_with(&self.table, options.clone()).await?;
        let new_only = self.new_files.settings();
        let input = self.rows.open(&options, new_only).await?;
        let missing = self.missing.map(|choice| match choice {
            MissingChoice::Keep => Missing::Keep,
            MissingChoice::Null => Missing::Null,
        });
        let (load, progress) = self.rows.writing.load(&input).await?;
        let loaded = load.apply_feed(&table, self.feed(), missing).await?;
        drop(progress);
        report.load(&loaded, &self.deed(&loaded.commit), new_only.is_some())
    }

    fn feed(&self) -> ChangeFeed {
        let feed = ChangeFeed::new().on(column_lists(&self.on));
        let feed = self.latest_by.iter().fold(feed, ChangeFeed::latest_by);
        let feed = self.delete_when.iter().fold(feed, ChangeFeed::delete_when);
        let feed = self.tombstone.iter().fold(feed, ChangeFeed::tombstone);
        feed.ignore_columns(column_lists(&self.ignore_columns))
    }

    fn deed(&self, commit: &Commit) -> String {
        let updated = commit.updated_rows();
        if self.latest_by.is_none() && self.delete_when.is_none() {
            let [new, old] =
                [commit.added_rows(), commit.deleted_rows()].map(|it| count(it, "row"));
            return format!("upserted {new} in place of {old}");
        }
        let [inserted, deleted] =
            [commit.added_rows(), commit.deleted_rows()].map(|it| it - updated);
        let [inserted, updated, deleted, skipped] =
            [inserted, updated, deleted, commit.skipped_rows()].map(|it| count(it, "row"));
        format!(
            "inserted {inserted}, updated {updated}, deleted {deleted} and skipped {skipped} as old"
        )
    }
}
