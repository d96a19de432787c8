//! `growler create`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use growler::{CreateTable, FormatVersion, Options, PartitionSpec, Result, Table, TableSchema};
use growler_files::Input;
use growler_shell::parse;

use super::inspect;
use crate::input::InputOptions;
use crate::interrupt::{self, Stage};
use crate::output::Console;
use crate::units::column_list;

/// Create an empty table
#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("columns").args(["like", "schema"]).required(true))]
pub(crate) struct Create {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    #[command(flatten)]
    definition: Definition,
    #[command(flatten)]
    input: InputOptions,
}

const EXAMPLES: &str = "Examples:
  growler create orders --like orders.parquet --partition-by 'month(order_ts)'
  growler create events --schema 'id long not null, ts timestamptz, tags list<string>' \\
      --partition-by 'day(ts), bucket(16, id)' --sort-by ts";

/// The columns, layout and properties of a new table.
#[derive(Args)]
#[command(next_help_heading = "New table")]
pub(crate) struct Definition {
    /// Take the columns from this file
    #[arg(long, value_name = "FILE", conflicts_with = "schema")]
    like: Option<PathBuf>,
    /// The columns, as 'id long not null, price decimal(9,2), at struct<x double, y double>'
    #[arg(long, value_name = "COLUMNS")]
    schema: Option<String>,
    /// Partition by columns, or by their year, month, day, hour, bucket(N, …) or truncate(N, …)
    #[arg(long, value_name = "TERMS")]
    partition_by: Option<String>,
    /// The order of rows in each file, as 'country, total desc nulls last'
    #[arg(long, value_name = "KEYS")]
    sort_by: Option<String>,
    /// The columns that identify a row; they become required, and are the default key for upserts
    #[arg(long, value_name = "A,B")]
    identifier_fields: Option<String>,
    /// The Iceberg format version [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=3))]
    format_version: Option<u8>,
    /// Where the files of a table in --catalog go [default: as the catalog chooses]
    #[arg(long, value_name = "URL")]
    location: Option<String>,
    /// Set a table property
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse::setting)]
    set: Vec<(String, String)>,
}

impl Definition {
    /// Returns the schema from `--schema` or `--like`, or `None` if neither option is given.
    pub(crate) async fn schema(
        &self,
        input: &InputOptions,
        options: &Options,
    ) -> Result<Option<TableSchema>> {
        Ok(match (&self.schema, &self.like) {
            (Some(text), _) => Some(text.as_str().into()),
            (_, Some(file)) => {
                Some(Input::open([file], input.with(options)).await?.schema().await?.into())
            }
            _ => None,
        })
    }

    pub(crate) fn apply(&self, create: CreateTable) -> Result<CreateTable> {
        let version =
            self.format_version.map_or(Ok(FormatVersion::default()), TryInto::try_into)?;
        let create = create
            .partition_by(self.partition_by.as_deref().unwrap_or(""))
            .sort_by(self.sort_by.as_deref().unwrap_or(""))
            .format_version(version);
        let create = self
            .identifier_fields
            .iter()
            .fold(create, |it, keys| it.identifier_fields(column_list(keys)));
        let create = self.location.iter().fold(create, CreateTable::location);
        Ok(self.set.iter().fold(create, |create, (key, value)| create.property(key, value)))
    }

    /// Prints a note if an existing table's partitioning differs from `--partition-by`.
    pub(crate) fn warn_if_unlike(&self, table: &Table, console: Console) {
        let Some(asked) = &self.partition_by else { return };
        let schema = table.schema();
        let actual = table.metadata().spec().describe(&schema);
        if PartitionSpec::parse(asked, &schema).is_ok_and(|it| it.describe(&schema) == actual) {
            return;
        }
        match actual.as_str() {
            "" => console.note("the table exists, and stays unpartitioned"),
            _ => console.note(&format!("the table exists, and stays partitioned by {actual}")),
        }
    }
}

impl Create {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let schema = self.definition.schema(&self.input, &options).await?.unwrap_or("".into());
        let create = self.definition.apply(Table::create(&self.table, schema).options(options))?;
        interrupt::enter(Stage::Committing);
        let table = create.await?;
        inspect::summary(&table, &table.scan(), console)
    }
}
