//! `growler scan`

use clap::Args;
use growler::{Options, Result};
use serde_json::json;

use super::rows::RowOutput;
use crate::args::Query;
use crate::output::Console;
use crate::units::count;

/// Print or save the rows that match a filter
///
/// Rows print as a table on a terminal, as CSV in a pipe, and as JSON Lines with --json.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Scan {
    #[command(flatten)]
    output: RowOutput,
    #[command(flatten)]
    query: Query,
}

const EXAMPLES: &str = "Examples:
  growler scan orders --where \"country = 'NO' AND total > 100\" --select id,total --limit 10
  growler scan orders --where \"order_ts >= '2026-03-01'\" --output march.parquet
  growler scan orders --as-of 2026-03-14T09:00Z --count";

impl Scan {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let scan = self.output.narrow(self.query.open(options.clone()).await?.1);
        if self.output.count {
            return console.print(&scan.count().await?.to_string());
        }
        let metrics =
            self.output.write(scan.read(), scan.arrow_schema()?, options, console).await?;
        let Some(path) = self.output.location() else { return Ok(()) };
        let report = json!({"rows": metrics.rows_returned, "metrics": metrics});
        console.result(&report, || {
            format!("wrote {} to {}", count(metrics.rows_returned, "row"), path.display())
        })
    }
}
