//! `growler scan`

use std::path::{Path, PathBuf};

use clap::Args;
use growler::{Options, Result, TryStreamExt};
use growler_files::{Format, OutputOptions};
use serde_json::json;

use crate::args::Query;
use crate::input::FLAGS;
use crate::interrupt::{self, Stage};
use crate::output::{Console, RowSink, read_progress};
use crate::units::{column_list, count};

/// Print or save the rows that match a filter
///
/// Rows print as a table on a terminal, as CSV in a pipe, and as JSON Lines with --json.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Scan {
    /// Return only these columns; also struct fields (a.b), _file, _pos and _row_id
    #[arg(long, value_name = "A,B")]
    select: Option<Vec<String>>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print only the number of rows
    #[arg(long, conflicts_with_all = ["select", "output"])]
    count: bool,
    /// Save the rows at this path or URL, as .parquet, .csv, .jsonl or .arrow, perhaps with .gz or .zst;
    /// - is stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The format of the output, whatever its name
    #[arg(long, value_name = "FORMAT", conflicts_with = "count")]
    output_format: Option<Format>,
    /// Write CSV in which a spreadsheet keeps text such as =1+1 as text
    #[arg(long, conflicts_with = "count")]
    for_spreadsheet: bool,
    /// Say on stderr which row groups, bytes and rows were read and skipped
    #[arg(long, conflicts_with = "count")]
    metrics: bool,
    #[command(flatten)]
    query: Query,
}

const EXAMPLES: &str = "Examples:
  growler scan orders --where \"country = 'NO' AND total > 100\" --select id,total --limit 10
  growler scan orders --where \"order_ts >= '2026-03-01'\" --output march.parquet
  growler scan orders --as-of 2026-03-14T09:00Z --count";

impl Scan {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let (_, mut scan) = self.query.open(options.clone()).await?;
        if let Some(columns) = &self.select {
            scan = scan.select(columns.iter().flat_map(|names| column_list(names)));
        }
        scan = self.limit.into_iter().fold(scan, growler::Scan::limit);
        if self.count {
            return console.print(&scan.count().await?.to_string());
        }

        let mut batches = scan.read();
        // Fetch the first batch now, so that an invalid scan fails before any output.
        let mut next = batches.try_next().await?;
        let location = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let Self { output_format, for_spreadsheet, .. } = self;
        let saving =
            OutputOptions { output_format, for_spreadsheet, storage: options, wording: FLAGS };
        let mut sink = RowSink::open(location, scan.arrow_schema()?, saving, console)?;
        // An upload that a signal stops must be cancelled in the store.
        if location.is_some_and(|it| it.to_string_lossy().contains("://")) {
            interrupt::enter(Stage::Writing);
        }
        let progress = location.is_some().then(read_progress);
        while let Some(batch) = next {
            progress.iter().for_each(|bar| bar.inc(batch.num_rows() as u64));
            sink.write(batch).await?;
            next = batches.try_next().await?;
        }
        drop(progress);
        sink.finish(console).await?;

        let metrics = batches.metrics();
        if self.metrics {
            console.aside(&metrics.to_string());
        }
        let Some(path) = location else { return Ok(()) };
        let report = json!({"rows": metrics.rows_returned, "metrics": metrics});
        console.result(&report, || {
            format!("wrote {} to {}", count(metrics.rows_returned, "row"), path.display())
        })
    }
}
