//! `growler advise`, which recommends how to partition and order a table for the user's filters.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use growler::{Advice, Error, ErrorKind, Filter, Layout, Options, Result, Table, TableSchema};
use growler_files::{Input, ReadOptions};
use growler_format::properties::TARGET_FILE_SIZE;
use growler_format::words::{count, grouped, size};
use growler_shell::{Connection, parse, remedy};
use serde_json::json;

use super::findings::Commands;
use super::queries::read_filters;
use crate::input::InputOptions;
use crate::output::{Console, Grid};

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
    /// The size that the table will reach [default: the data's size, scaled to --span]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    size: Option<usize>,
    /// The time that the table's rows will span, such as 90d or 3y [default: that of the data]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    span: Option<Duration>,
    /// When advising on files, the new table's target file size [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    target_size: Option<usize>,
    /// When advising on files, the new table's columns, as 'id long, ts timestamptz' [default:
    /// inferred]
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<String>,
    #[command(flatten)]
    reading: InputOptions,
}

impl Advise {
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        if options.file_io()?.local_path(&self.queries)?.is_none() {
            return Err(Error::invalid("the file of filters must be a local file"));
        }
        let lines = read_filters(&self.queries, &self.reading.with(&options))
            .map_err(|error| error.in_file(self.queries.display()))?;
        let limits = connection.limits()?;
        let (table, input) = self.open(options).await?;
        for (number, filter) in &lines {
            Filter::from(filter).at(0).bind(&table.schema(), &limits).map_err(|error| {
                let cause = remedy::describe(&error);
                Error::new(error.kind(), format!("line {number}: {cause}"))
                    .in_file(self.queries.display())
            })?;
        }
        let mut advising = table.advise(lines.iter().map(|(_, filter)| filter));
        advising = self.size.iter().fold(advising, |it, bytes| it.size(*bytes as u64));
        advising = self.span.iter().fold(advising, |it, span| it.span(*span));
        if let Some(input) = &input {
            advising = advising.rows(input.batches(&table).await?);
        }
        let advice = advising.await?;
        let changes = layout_arguments(&advice.layouts[0], &table)?;
        let commands = match input {
            Some(_) => self.commands_to_create(changes),
            None => {
                let commands = Commands::new(&self.data[0], connection.catalog_arguments());
                let arguments = changes.iter().flat_map(|(flag, value)| [*flag, value]);
                let alter = (!changes.is_empty())
                    .then(|| commands.line("alter", &Vec::from_iter(arguments)));
                alter.into_iter().chain([commands.line("compact", &[])]).collect()
            }
        };
        let mut report = json!(advice);
        report["commands"] = json!(commands);
        console.result(&report, || describe(&advice, lines.len(), &commands))
    }

    /// Opens the table that the arguments name. If the arguments name input files instead, returns
    /// those files with a stand-in table that has their columns. The stand-in is never committed.
    async fn open(&self, options: Options) -> Result<(Table, Option<Input>)> {
        if let [only] = self.data.as_slice()
            && is_table(only)
        {
            match Table::open_with(only, options.clone()).await {
                // A URL may be a prefix of input files instead.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && only.to_string_lossy().contains("://") => {}
                Ok(_) if self.target_size.is_some() || self.schema.is_some() => {
                    return Err(Error::invalid(format!(
                        "a table has its own columns, and its own target size in {}",
                        TARGET_FILE_SIZE.key
                    )));
                }
                opened => return Ok((opened?, None)),
            }
        }
        let reading = ReadOptions { truncate_nanos: true, ..self.reading.with(&options) };
        let input = Input::open(&self.data, reading).await?;
        let schema = match &self.schema {
            Some(given) => given.as_str().into(),
            None => columns_of(&input).await?,
        };
        let nowhere = std::env::temp_dir().join(format!("growler-advice-{}", std::process::id()));
        let mut creating = Table::create(nowhere, schema).options(options);
        if let Some(bytes) = self.target_size {
            creating = creating.property(TARGET_FILE_SIZE.key, bytes);
        }
        Ok((creating.stage().await?, Some(input)))
    }

    /// Returns the command lines that load the input files into a new table. `layout` holds the
    /// flags and values that set the table's partitioning, sort order and clustering.
    fn commands_to_create(&self, layout: Vec<(&str, String)>) -> Vec<String> {
        let stem = self.data[0].file_name().and_then(|name| name.to_str()?.split('.').next());
        let name = stem.filter(|stem| !["", "-"].contains(stem) && !Path::new(stem).exists());
        let commands = Commands::new(Path::new(name.unwrap_or("new_table")), Vec::new());
        let files = self.data.iter().map(|path| path.display().to_string());
        let input: Vec<String> = files.chain(self.reading.arguments()).collect();
        let target = self.target_size.map(|bytes| format!("{}={bytes}", TARGET_FILE_SIZE.key));
        let (clustering, others): (Vec<_>, Vec<_>) =
            layout.into_iter().partition(|(flag, _)| *flag == "--cluster-by");
        let mut arguments: Vec<&str> =
            input.iter().map(String::as_str).chain(["--create"]).collect();
        arguments.extend(self.schema.iter().flat_map(|columns| ["--schema", columns]));
        arguments.extend(others.iter().flat_map(|(flag, value)| [*flag, value]));
        arguments.extend(target.iter().flat_map(|setting| ["--set", setting]));
        let compact =
            clustering.first().map(|(flag, keys)| commands.line("compact", &[flag, keys]));
        [commands.line("append", &arguments)].into_iter().chain(compact).collect()
    }
}

/// Compares the partitioning, sort order and cluster keys of `layout` with those of `table`. For
/// each that differs, returns its command-line flag and its value in `layout`.
fn layout_arguments(layout: &Layout, table: &Table) -> Result<Vec<(&'static str, String)>> {
    let metadata = table.metadata();
    let schema = metadata.schema();
    let parts = [
        ("--partition-by", layout.partition_by.clone(), metadata.spec().describe(schema)),
        ("--sort-by", layout.sort_by.clone(), metadata.sort_order().describe(schema)),
        ("--cluster-by", layout.cluster_by.join(","), table.cluster_keys()?.join(",")),
    ];
    let changed = parts.into_iter().filter(|(_, wanted, present)| wanted != present);
    Ok(changed.map(|(flag, wanted, _)| (flag, wanted)).collect())
}

async fn columns_of(input: &Input) -> Result<TableSchema> {
    let schema = input.schema().await?;
    // If the input has no values, every column gets the null type. Refuse that input here, or the
    // user would get a confusing type error about the filters.
    match schema.fields().iter().all(|field| field.data_type().is_null()) {
        true => {
            let error = Error::invalid("there are no rows to base advice on");
            Err(input.files().take(1).fold(error, Error::in_file))
        }
        false => Ok(schema.into()),
    }
}

/// Whether `path` names a table. False for a local data file, a folder of data files, or stdin.
fn is_table(path: &Path) -> bool {
    let name = path.to_string_lossy();
    let endings = [".parquet", ".csv", ".tsv", ".jsonl", ".arrow", ".gz", ".zst"];
    let is_rows = endings.iter().any(|it| name.ends_with(it)) || name.contains('*');
    name.contains(".metadata.json")
        || path.join("metadata").is_dir()
        || !(path.exists() || is_rows || name == "-")
}

fn describe(advice: &Advice, filters: usize, commands: &[String]) -> String {
    let percent = |share: f64| format!("{:.*} %", if share < 0.01 { 3 } else { 1 }, share * 100.0);
    let rows = advice.layouts.iter().map(|layout| {
        let order = match layout.cluster_by.as_slice() {
            [] if layout.sort_by.is_empty() => "none".to_owned(),
            [] => format!("sort by {}", layout.sort_by),
            keys => format!("cluster by {}", keys.join(", ")),
        };
        [
            if layout.partition_by.is_empty() { "none" } else { &layout.partition_by }.to_owned(),
            order,
            layout.files.to_string(),
            size(layout.median_file_size_in_bytes),
            format!("{:.1}", layout.files_opened),
            percent(layout.share_scanned),
            size(layout.cost_in_bytes),
            percent(layout.share_of_rows_read),
        ]
    });
    let header =
        ["partition by", "order", "files", "median", "opened", "scanned", "cost", "rows read"];
    let table_size = size(advice.table_size_in_bytes);
    let verdict = match advice.is_too_small_to_partition {
        true => format!("At {table_size}, the table is too small to partition. "),
        false => String::new(),
    };
    format!(
        "{} on a table of {table_size}, simulated with {} of {}\n\n{}\n\n\
         A query's cost is the bytes of the files that it opens, plus {} for each. Rows read are those\n\
         left once pages are skipped too. The first layout is the coarsest that costs at most 10% or\n\
         128 MiB more than the cheapest.\n\n{verdict}To apply the first layout:\n  {}",
        count(filters as u64, "filter"),
        grouped(advice.sampled_records),
        count(advice.records, "row"),
        Grid::new(header, rows),
        size(advice.open_file_cost_in_bytes),
        commands.join("\n  ")
    )
}
