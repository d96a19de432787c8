//! `growler changes`

use std::path::PathBuf;

use clap::Args;
use growler::{Options, Result, Table, TryStreamExt, WriteOptions};
use growler_shell::parse;
use serde_json::json;

use super::rows::RowOutput;
use crate::output::Console;
use crate::units::{column_lists, count};

/// Print or save the rows that were inserted and deleted since a snapshot
///
/// Each row also has _change_type, _change_ordinal and _commit_snapshot_id. With --output, the
/// command reports the snapshot to pass to --since next time.
#[derive(Args)]
#[command(after_help = "Examples:
  growler changes orders --since 4358109269873137 --on id
  growler changes orders --since 4358109269873137 --on id --net --output changes.parquet --json")]
pub(crate) struct Changes {
    /// The table's folder or URL, one of its *.metadata.json files, or its name in --catalog
    table: PathBuf,
    /// Start after this snapshot [default: every row is an insert]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    since: Option<i64>,
    /// End with this snapshot [default: the latest]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    until: Option<i64>,
    /// End with this branch or tag
    #[arg(long = "ref", value_name = "NAME", conflicts_with = "until")]
    reference: Option<String>,
    /// Read a copied or moved table's files from the table's new location
    #[arg(long)]
    moved: bool,
    /// Follow only the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// The key columns; a delete and an insert with the same key become an update [default: the
    /// identifier fields, or v3's row ids]
    #[arg(long, value_name = "A,B")]
    on: Vec<String>,
    /// Give only the net effect of all the commits
    #[arg(long)]
    net: bool,
    /// Leave out the UPDATE_BEFORE rows
    #[arg(long)]
    no_before: bool,
    /// Memory for comparing rows; the rest waits in the temporary folder [default: as for a write]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
    #[command(flatten)]
    output: RowOutput,
}

impl Changes {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let changes = self.open(options.clone()).await?;
        if self.output.count {
            let rows = changes.read().try_fold(0, async |rows, batch| Ok(rows + batch.num_rows()));
            return console.print(&rows.await?.to_string());
        }
        let metrics =
            self.output.write(changes.read(), changes.arrow_schema()?, options, console).await?;
        let Some(path) = self.output.location() else { return Ok(()) };
        // If `--limit` may have cut the output short, report no snapshot to resume from. A reader
        // that resumed there would miss the remaining changes.
        let is_cut = self.output.limit.is_some_and(|limit| metrics.rows_returned >= limit as u64);
        let until = changes.until()?.filter(|_| !is_cut);
        let report =
            json!({"rows": metrics.rows_returned, "snapshot-id": until, "metrics": metrics});
        console.result(&report, || {
            let next = until.map_or(String::new(), |id| format!("; go on with `--since {id}`"));
            format!("wrote {} to {}{next}", count(metrics.rows_returned, "row"), path.display())
        })
    }

    async fn open(&self, options: Options) -> Result<growler::Changes> {
        let mut scan = Table::open_with(&self.table, options.moved(self.moved)).await?.scan();
        scan = self.until.into_iter().fold(scan, growler::Scan::snapshot);
        scan = self.reference.iter().fold(scan, growler::Scan::reference);
        scan = self.filter.iter().fold(scan, growler::Scan::filter);
        scan = if self.output.count { scan.select([""; 0]) } else { scan };
        let budget = self.memory.into_iter().fold(WriteOptions::new(), WriteOptions::memory);
        let changes =
            self.output.narrow(scan).changes(self.since).on(column_lists(&self.on)).options(budget);
        let changes = if self.net { changes.net() } else { changes };
        Ok(if self.no_before { changes.without_update_before() } else { changes })
    }
}
