//! `growler plan`, which plans a scan and reports which files the scan would read and skip.

use clap::Args;
use growler::{ExplainedCondition, Options, Result, TryStreamExt};
use growler_shell::Connection;
use serde_json::{Value as Json, json};

use super::files;
use super::findings::Commands;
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
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        let (table, scan) = self.query.open(options).await?;
        let mut report = json!({});
        let mut text = String::new();
        if self.files {
            let plan = scan.plan().await?;
            report["metrics"] = json!(plan.metrics());
            let metadata = table.metadata();
            match console.json {
                true => report["files"] = files::json(&plan, &metadata),
                false => text = format!("{}\n\n{}", files::grid(&plan, &metadata), plan.metrics()),
            }
        } else {
            let mut tasks = scan.tasks();
            while tasks.try_next().await?.is_some() {}
            report["metrics"] = json!(tasks.metrics());
            text = tasks.metrics().to_string();
        }
        if self.explain {
            let explanation = scan.explain().await?;
            report["explanation"] = json!(explanation);
            let commands = Commands::new(self.query.table(), connection.catalog_arguments());
            let conditions = &mut report["explanation"]["conditions"];
            word_findings(conditions, &explanation.conditions, &commands);
            text += "\n\n";
            text += &explanation.to_string_with(|action| commands.word(action));
        }
        console.result(&report, || text)
    }
}

/// Edits `json`, the serialised form of `conditions`. For each problem found with a condition,
/// replaces the recommended actions with the command lines that carry them out.
fn word_findings(json: &mut Json, conditions: &[ExplainedCondition], commands: &Commands) {
    for (position, condition) in conditions.iter().enumerate() {
        json[position]["findings"] = commands.to_json(&condition.findings);
        word_findings(&mut json[position]["parts"], &condition.parts, commands);
    }
}
