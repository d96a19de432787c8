//! Printing the results and errors of SQL statements.

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::json;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::display::FormatOptions;
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use growler_files::{CsvEncoder, texts};
use growler_format::Remedy;
use growler_shell::remedy;

use crate::json_values::{JsonValues, has_own_text};

/// Once this many rows are buffered, they are printed as one aligned grid and a new grid begins.
/// This bounds memory, since a grid must hold all its rows to find the column widths.
const MAX_GRID_ROWS: usize = 10_000;

/// The remedies (suggested fixes) that can appear in the error of a write on a cluster's executor.
/// An executor's error reaches the client only as text, so [`report`] searches the text for each of
/// these remedies.
const EXECUTOR_REMEDIES: [Remedy; 3] =
    [Remedy::RaiseLimit { name: "partitions" }, Remedy::MakeRoomToSpill, Remedy::TruncateNanos];

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Grid,
    Json,
    Csv,
}

/// Runs the statement and prints its rows. The inner error is a failure to write to stdout.
pub(crate) async fn print(frame: DataFrame, format: Format) -> Result<io::Result<()>> {
    let mut rows = frame.execute_stream().await?;
    if rows.schema().fields().is_empty() {
        return rows.try_for_each(async |_| Ok(())).await.map(Ok);
    }
    let mut held = vec![RecordBatch::new_empty(rows.schema())];
    let mut is_first = true;
    loop {
        let next = rows.try_next().await?;
        let is_last = next.is_none();
        held.extend(next);
        let count: usize = held.iter().map(RecordBatch::num_rows).sum();
        let is_due = is_last || !matches!(format, Format::Grid) || count >= MAX_GRID_ROWS;
        if is_due && (count > 0 || (is_last && is_first)) {
            if let Err(error) = write(&render(&std::mem::take(&mut held), format, is_first)?) {
                return Ok(Err(error));
            }
            is_first = false;
        }
        if is_last {
            return Ok(Ok(()));
        }
    }
}

fn render(batches: &[RecordBatch], format: Format, is_first: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match format {
        Format::Grid => {
            let options = FormatOptions::new().with_null("null");
            let batches = batches.iter().map(with_own_texts).collect::<Result<Vec<_>>>()?;
            let grid = pretty_format_batches_with_options(&batches, &options)?;
            bytes = format!("{}\n", without_controls(&grid.to_string())).into_bytes();
        }
        Format::Json => {
            let writer = json::WriterBuilder::new()
                .with_explicit_nulls(true)
                .with_encoder_factory(Arc::new(JsonValues));
            let mut writer = writer.build::<_, LineDelimited>(&mut bytes);
            batches.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish()?;
        }
        Format::Csv => {
            let csv = CsvEncoder::new(false);
            if let Some(first) = batches.first().filter(|_| is_first) {
                bytes = csv.header(first.schema_ref());
            }
            for batch in batches {
                bytes.extend(csv.rows(batch).map_err(external)?);
            }
        }
    }
    Ok(bytes)
}

/// Replaces each column that is or holds a uuid, a variant or a geospatial value with its text.
fn with_own_texts(batch: &RecordBatch) -> Result<RecordBatch> {
    fn holds_own_text(field: &FieldRef) -> bool {
        match field.data_type() {
            _ if has_own_text(field) => true,
            DataType::Struct(fields) => fields.iter().any(holds_own_text),
            DataType::List(item) | DataType::Map(item, _) => holds_own_text(item),
            _ => false,
        }
    }
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let column = match holds_own_text(field) {
            true => Arc::new(StringArray::from(texts(field, column).map_err(external)?)),
            false => column.clone(),
        };
        columns.push((field.name(), column, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn write(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.is_terminal() {
        true => stdout.write_all(without_controls(&String::from_utf8_lossy(bytes)).as_bytes())?,
        false => stdout.write_all(bytes)?,
    }
    stdout.flush()
}

pub(crate) fn external(error: impl Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(error.into())
}

pub(crate) fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "warning: {text}");
}

pub(crate) fn report(error: &DataFusionError) {
    let mut text = error.strip_backtrace();
    for kind in ["External error: ", "Execution error: ", "IO error: "] {
        text = text.replace(kind, "");
    }
    // An error can suggest a fix, called a remedy, which `text` describes in terms of the Rust API.
    // Replace that description with the one for SQL users.
    let causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    let remedies = causes.filter_map(|cause| cause.downcast_ref::<growler::Error>()?.remedy());
    for remedy in remedies.chain(&EXECUTOR_REMEDIES) {
        text = text.replace(&remedy.to_string(), &remedy::for_sql(remedy));
    }
    let _ = writeln!(io::stderr(), "error: {}", without_controls(&text));
}

/// Replaces control characters other than newline, so that printed data cannot move the terminal's
/// cursor or retitle its window.
fn without_controls(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}")
}
