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
    #[command(flatten)]
    query: Query,
}

const EXAMPLES: &str = "Examples:
  growler plan orders --where \"order_ts BETWEEN '2026-03-01' AND '2026-03-08'\"
  growler plan orders --where 'customer_id IN (7, 4242)' --files --json";

impl Plan {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let (table, scan) = self.query.open(options).await?;
        if !self.files {
            let mut tasks = scan.tasks();
            while tasks.try_next().await?.is_some() {}
            return console
                .result(&json!({"metrics": tasks.metrics()}), || tasks.metrics().to_string());
        }
        let (plan, metadata) = (scan.plan().await?, table.metadata());
        match console.json {
            true => console.print_json(
                &json!({"metrics": plan.metrics(), "files": files::json(&plan, &metadata)}),
            ),
            false => {
                console.print(&format!("{}\n\n{}", files::grid(&plan, &metadata), plan.metrics()))
            }
        }
    }
}
