//! The command line, and the arguments that several commands share.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use growler::{Limits, Options, Result, Scan, Table, WriteOptions};

use crate::commands::{append, create, inspect, plan, scan};
use crate::units::{parse_setting, parse_size, parse_time};

/// Apache Iceberg tables with hidden partitioning, with no JVM.
#[derive(Parser)]
#[command(name = "growler", version, max_term_width = 100, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "General")]
    pub(crate) json: bool,
    /// Use this many threads [default: all cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    threads: Option<std::num::NonZeroUsize>,
    /// Raise a limit: filter-bytes, filter-depth, metadata-bytes, avro-block-bytes or partitions
    #[arg(long, global = true, value_name = "LIMIT=N", value_parser = parse_limit, help_heading = "General")]
    max: Vec<(String, usize)>,
}

const EXAMPLES: &str = "Examples:
  growler append orders orders.parquet --create --partition-by 'month(order_ts)'
  growler plan orders --where \"order_ts >= '2026-03-01'\"
  growler scan orders --where 'total > 100' --select id,total --limit 10
  growler inspect orders partitions";

#[derive(Subcommand)]
pub(crate) enum Command {
    Create(create::Create),
    Append(append::Append),
    Plan(plan::Plan),
    Scan(scan::Scan),
    Inspect(inspect::Inspect),
}

impl Cli {
    pub(crate) fn options(&self) -> Result<Options> {
        let mut limits = Limits::default();
        self.max.iter().try_for_each(|(name, value)| limits.set(name, *value))?;
        let options = Options::new().limits(limits);
        Ok(match self.threads {
            Some(threads) => options.threads(threads.get()),
            None => options,
        })
    }
}

fn parse_limit(text: &str) -> Result<(String, usize), String> {
    let (name, value) = parse_setting(text)?;
    Limits::default().set(&name, 0).map_err(|error| error.to_string())?;
    Ok((name, parse_size(&value)?))
}

/// One version of a table, to read.
#[derive(Args)]
pub(crate) struct Source {
    /// The table's folder, or one of its *.metadata.json files
    table: PathBuf,
    /// Read a copied or moved table's files from where it now is
    #[arg(long, help_heading = "Version")]
    moved: bool,
    /// Read this snapshot
    #[arg(
        long,
        value_name = "ID",
        group = "version",
        allow_negative_numbers = true,
        help_heading = "Version"
    )]
    snapshot: Option<i64>,
    /// Read this branch or tag
    #[arg(long = "ref", value_name = "NAME", group = "version", help_heading = "Version")]
    reference: Option<String>,
    /// Read the table as it was then: 2026-03-14T09:30:00Z, or milliseconds from 1970
    #[arg(long, value_name = "TIME", group = "version", value_parser = parse_time, help_heading = "Version")]
    as_of: Option<i64>,
}

impl Source {
    pub(crate) async fn open(&self, options: Options) -> Result<(Table, Scan)> {
        let table = Table::open_with(&self.table, options.moved(self.moved)).await?;
        let scan = match (self.snapshot, &self.reference, self.as_of) {
            (Some(id), ..) => table.scan().snapshot(id),
            (_, Some(name), _) => table.scan().reference(name),
            (.., Some(timestamp_ms)) => table.scan().as_of(timestamp_ms),
            _ => table.scan(),
        };
        Ok((table, scan))
    }
}

/// Some rows of one version of a table.
#[derive(Args)]
pub(crate) struct Query {
    /// Keep the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    #[command(flatten)]
    source: Source,
    /// Read only the rows appended after this snapshot
    #[arg(long, value_name = "ID", allow_negative_numbers = true, help_heading = "Version")]
    since: Option<i64>,
}

impl Query {
    pub(crate) async fn open(&self, options: Options) -> Result<(Table, Scan)> {
        let (table, scan) = self.source.open(options).await?;
        let scan = self.filter.iter().fold(scan, |scan, filter| scan.filter(filter));
        Ok((table, self.since.into_iter().fold(scan, Scan::appended_since)))
    }
}

/// How rows are written.
#[derive(Args)]
pub(crate) struct Writing {
    /// Memory that the write may use; further rows wait in the temporary folder
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = parse_size)]
    pub(crate) memory: usize,
    /// Floor times that are finer than microseconds, rather than refusing them
    #[arg(long)]
    pub(crate) truncate_nanos: bool,
}

impl Writing {
    pub(crate) fn options(&self) -> WriteOptions {
        WriteOptions::new().memory(self.memory).truncate_nanos(self.truncate_nanos)
    }
}
