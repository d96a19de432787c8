//! Printing or saving the rows that `growler scan` and `growler changes` read.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use growler::arrow::datatypes::SchemaRef;
use growler::{Batches, Options, ReadMetrics, Result, Scan, TryStreamExt};
use growler_files::{Format, OutputOptions};

use crate::input::FLAGS;
use crate::interrupt::{self, Stage};
use crate::output::{Console, RowSink, read_progress};
use crate::units::column_lists;

#[derive(Args)]
pub(crate) struct RowOutput {
    /// Return only these columns, which may include struct fields (a.b), _file, _pos and _row_id
    #[arg(long, value_name = "A,B")]
    select: Option<Vec<String>>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    pub(super) limit: Option<usize>,
    /// Print only the number of rows
    #[arg(long, conflicts_with_all = ["select", "output"])]
    pub(super) count: bool,
    /// Save the rows at this path or URL, as .parquet, .csv, .jsonl or .arrow, perhaps with .gz or .zst;
    /// - is stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The output format, regardless of the file's extension
    #[arg(long, value_name = "FORMAT", conflicts_with = "count", value_parser = written_format())]
    output_format: Option<Format>,
    /// Escape CSV text such as =1+1, so that a spreadsheet does not run it as a formula
    #[arg(long, conflicts_with = "count")]
    for_spreadsheet: bool,
    /// Say on stderr which row groups, bytes and rows were read and skipped
    #[arg(long, conflicts_with = "count")]
    metrics: bool,
}

impl RowOutput {
    /// Applies `--select` and `--limit` to `scan`.
    pub(super) fn narrow(&self, scan: Scan) -> Scan {
        let scan = self.select.iter().fold(scan, |scan, names| scan.select(column_lists(names)));
        self.limit.into_iter().fold(scan, Scan::limit)
    }

    /// The file that the rows go to, or `None` for stdout.
    pub(super) fn location(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub(super) async fn write(
        &self,
        mut batches: Batches,
        schema: SchemaRef,
        storage: Options,
        console: Console,
    ) -> Result<ReadMetrics> {
        // Fetch the first batch now, so that an invalid read fails before any output.
        let mut next = batches.try_next().await?;
        let location = self.location();
        let Self { output_format, for_spreadsheet, .. } = *self;
        let saving = OutputOptions { output_format, for_spreadsheet, storage, wording: FLAGS };
        let mut sink = RowSink::open(location, schema, saving, console)?;
        // Treat an upload as a write, so that a signal cancels the unfinished upload in the store.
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
        if self.metrics {
            console.aside(&batches.metrics().to_string());
        }
        Ok(batches.metrics())
    }
}

fn written_format() -> impl TypedValueParser<Value = Format> {
    let written =
        Format::value_variants().iter().filter(|it| !matches!(it, Format::Orc | Format::Avro));
    PossibleValuesParser::new(written.filter_map(Format::to_possible_value))
        .try_map(|name| Format::from_str(&name, false))
}
