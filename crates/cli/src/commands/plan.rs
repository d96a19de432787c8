//! `growler plan`

use clap::Args;
use growler::{Options, Result, TryStreamExt};
use serde_json::json;

use super::files;
use crate::args::Query;
use crate::output::Console;

/// Show which files a filter reads, and what it skips
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Plan {
    /// List the files too
    #[arg(long)]
    files: bool,
    /// Say what each condition rules out, and if nothing, why and what would help
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    query: Query,
}

const EXAMPLES: &str = "Examples:
  growler plan orders --where \"order_ts BETWEEN '2026-03-01' AND '2026-03-08'\"
  growler plan orders --where 'customer_id IN (7, 4242)' --files --json
  growler plan orders --where 'year(order_ts) = 2026 AND customer_id = 4242' --explain";

impl Plan {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let (table, scan) = self.query.open(options).await?;
        let (mut report, mut text) = match self.files {
            false => {
                let mut tasks = scan.tasks();
                while tasks.try_next().await?.is_some() {}
                (json!({"metrics": tasks.metrics()}), tasks.metrics().to_string())
            }
            true => {
                let (plan, metadata) = (scan.plan().await?, table.metadata());
                let mut report = json!({"metrics": plan.metrics()});
                let mut text = plan.metrics().to_string();
                match console.json {
                    true => report["files"] = json!(files::json(&plan, &metadata)),
                    false => text = format!("{}\n\n{text}", files::grid(&plan, &metadata)),
                }
                (report, text)
            }
        };
        if self.explain {
            let explanation = scan.explain().await?;
            report["explanation"] = json!(explanation);
            text = format!("{text}\n\n{explanation}");
        }
        console.result(&report, || text)
    }
}
