//! `growler advise`

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use growler::{Advice, Commands, Error, Filter, Layout, Options, Result, Table, TableSchema};
use growler_format::words::{count, grouped, size};
use serde_json::json;

use crate::input::{Input, InputOptions, read_filters};
use crate::local::require_local;
use crate::output::{Console, Grid};
use crate::units::{parse_age, parse_size};

/// Recommend a partitioning and an order, by trying candidates on a sample of the rows
#[derive(Args)]
#[command(after_help = "Examples:
  growler advise trips.parquet --queries filters.sql
  growler advise trips --queries filters.sql --size 1TB --span 3y")]
pub(crate) struct Advise {
    /// A table, or files of rows
    #[arg(required = true, value_name = "TABLE|FILE")]
    data: Vec<PathBuf>,
    /// A file with one typical filter on each line; -- and # start a comment line
    #[arg(long, value_name = "FILE")]
    queries: PathBuf,
    /// The size that the table will reach [default: that of the data, over --span]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    size: Option<usize>,
    /// The time that its rows will span, such as 90d or 3y [default: that of the data]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    span: Option<Duration>,
    /// For files, the table's target file size [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    target_size: Option<usize>,
    /// For files, the table's columns, as 'id long, ts timestamptz' [default: inferred]
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<String>,
    #[command(flatten)]
    reading: InputOptions,
}

fn parse_span(text: &str) -> Result<Duration, &'static str> {
    parse_age(text).ok_or("expected a length of time such as 90d, 18months or 3y")
}

impl Advise {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        require_local(&self.queries)?;
        let lines = read_filters(&self.queries, &self.reading)
            .map_err(|it| it.in_file(self.queries.display()))?;
        let limits = options.current_limits();
        let (table, input) = self.open(options).await?;
        for (number, filter) in &lines {
            Filter::from(filter).at(0).bind(&table.schema(), &limits).map_err(|error| {
                Error::new(error.kind(), format!("line {number}: {error}"))
                    .in_file(self.queries.display())
            })?;
        }
        let mut advising = table.advise(lines.iter().map(|(_, filter)| filter));
        advising = self.size.into_iter().fold(advising, |it, bytes| it.size(bytes as u64));
        advising = self.span.into_iter().fold(advising, growler::Advise::span);
        if let Some(input) = &input {
            advising = advising.rows(input.batches(&table, 1 << 30, true)?);
        }
        let advice = advising.await.map_err(|error| match &input {
            Some(input) if error.row().is_some() => input.blame(error),
            _ => error,
        })?;
        let commands = self.commands(&advice.layouts[0], &table, input.is_some())?;
        let mut report = json!(advice);
        report["commands"] = json!(commands);
        console.result(&report, || describe(&advice, lines.len(), &commands))
    }

    /// For files, the table that they would make, which is never stored.
    async fn open(&self, options: Options) -> Result<(Table, Option<Input>)> {
        if let [only] = self.data.as_slice()
            && is_table(only)
        {
            if self.target_size.is_some() || self.schema.is_some() {
                return Err(Error::invalid(format!(
                    "a table has its own columns, and its own target size in {TARGET_SIZE}"
                )));
            }
            return Ok((Table::open_with(only, options).await?, None));
        }
        let input = Input::open(&self.data, &self.reading)?.filling_absent_keys();
        let schema =
            self.schema.as_deref().map_or_else(|| columns_of(&input), |it| Ok(it.into()))?;
        let nowhere = std::env::temp_dir().join(format!("growler-advice-{}", std::process::id()));
        let mut creating = Table::create(nowhere, schema).options(options);
        if let Some(bytes) = self.target_size {
            creating = creating.property(TARGET_SIZE, bytes);
        }
        Ok((creating.stage().await?, Some(input)))
    }

    fn commands(&self, best: &Layout, table: &Table, is_new: bool) -> Result<Vec<String>> {
        let (metadata, keys) = (table.metadata(), best.cluster_by.join(","));
        let present = [
            metadata.spec().describe(metadata.schema()),
            metadata.sort_order().describe(metadata.schema()),
            table.cluster_keys()?.join(","),
        ];
        let wanted = [
            ("--partition-by", &best.partition_by),
            ("--sort-by", &best.sort_by),
            ("--cluster-by", &keys),
        ];
        let changes =
            wanted.into_iter().zip(present).filter(|((_, wanted), present)| *wanted != present);
        let changes: Vec<[&str; 2]> = changes.map(|((flag, wanted), _)| [flag, wanted]).collect();
        if !is_new {
            let on = table.commands();
            let alter = (!changes.is_empty()).then(|| on.run("alter", changes.as_flattened()));
            return Ok(alter.into_iter().chain([on.run("compact", &[])]).collect());
        }
        let stem = self.data[0].file_name().and_then(|name| name.to_str()?.split('.').next());
        let name = stem.filter(|stem| !["", "-"].contains(stem) && !Path::new(stem).exists());
        let on = Commands::new(&[name.unwrap_or("new_table")]);
        let files = self.data.iter().map(|path| path.display().to_string());
        let input: Vec<String> = files.chain(self.reading.arguments()).collect();
        let target = self.target_size.map(|bytes| format!("{TARGET_SIZE}={bytes}"));
        let (clustering, others): (Vec<[&str; 2]>, Vec<_>) =
            changes.into_iter().partition(|[flag, _]| *flag == "--cluster-by");
        let mut arguments: Vec<&str> =
            input.iter().map(String::as_str).chain(["--create"]).collect();
        arguments.extend(self.schema.iter().flat_map(|columns| ["--schema", columns]));
        arguments.extend(others.as_flattened());
        arguments.extend(target.iter().flat_map(|setting| ["--set", setting]));
        let compact = clustering.first().map(|arguments| on.run("compact", arguments));
        Ok([on.run("append", &arguments)].into_iter().chain(compact).collect())
    }
}

const TARGET_SIZE: &str = "write.target-file-size-bytes";

fn columns_of(input: &Input) -> Result<TableSchema> {
    let schema = input.schema()?;
    // Columns without values have no types, for which the filters would get the blame.
    match schema.fields().iter().all(|field| field.data_type().is_null()) {
        true => Err(input.blame(Error::invalid("there are no rows to base advice on"))),
        false => Ok(schema.into()),
    }
}

/// Whatever is not a local file, a folder of files or stdin.
fn is_table(path: &Path) -> bool {
    let name = path.to_string_lossy();
    let is_rows = [".parquet", ".csv", ".tsv", ".jsonl", ".gz"].iter().any(|it| name.ends_with(it));
    name.contains(".metadata.json")
        || path.join("metadata").is_dir()
        || !(path.exists() || is_rows || name == "-")
}

fn describe(advice: &Advice, filters: usize, commands: &[String]) -> String {
    let or_none = |text: &str| if text.is_empty() { "none".to_owned() } else { text.to_owned() };
    let percent = |share: f64| format!("{:.*} %", if share < 0.01 { 3 } else { 1 }, share * 100.0);
    let rows = advice.layouts.iter().map(|it| {
        let order = match it.cluster_by.as_slice() {
            [] if it.sort_by.is_empty() => "none".to_owned(),
            [] => format!("sort by {}", it.sort_by),
            keys => format!("cluster by {}", keys.join(", ")),
        };
        [
            or_none(&it.partition_by),
            order,
            it.files.to_string(),
            size(it.median_file_size_in_bytes),
            format!("{:.1}", it.files_opened),
            percent(it.share_scanned),
            size(it.cost_in_bytes),
            percent(it.share_of_rows_read),
        ]
    });
    let header =
        ["partition by", "order", "files", "median", "opened", "scanned", "cost", "rows read"];
    let verdict = match advice.is_too_small_to_partition {
        true => format!(
            "At {}, the table is too small to partition. ",
            size(advice.table_size_in_bytes)
        ),
        false => String::new(),
    };
    format!(
        "{} on a table of {}, simulated with {} of {}\n\n{}\n\n\
         A query's cost is the bytes of the files that it opens, plus {} for each. Rows read are those\n\
         left once pages are skipped too. The first layout is the coarsest that costs at most 10% or\n\
         128 MiB more than the cheapest.\n\n{verdict}To apply the first layout:\n  {}",
        count(filters as u64, "filter"),
        size(advice.table_size_in_bytes),
        grouped(advice.sampled_records),
        count(advice.records, "row"),
        Grid::new(header, rows),
        size(advice.open_file_cost_in_bytes),
        commands.join("\n  ")
    )
}
