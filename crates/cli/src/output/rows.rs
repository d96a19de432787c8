//! Writing the rows of a scan to stdout or to a file.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::Path;

use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::SchemaRef;
use growler::{Error, ErrorKind, Result};
use growler_shell::cell;
use growler_shell::csv::CsvWriter;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::Value as Json;

use super::grid::Pages;
use super::{Console, Stdout, escape_controls};
use crate::local::{PendingFile, require_local};

const ONLY_CSV: &str = "`--for-spreadsheet` applies only to CSV output";
const UNKNOWN_SUFFIX: &str = "the output's name must end in .parquet, .csv or .jsonl";

type Text = BufWriter<Box<dyn Write>>;

pub(crate) struct RowSink {
    format: Format,
    pending: Option<PendingFile>,
    /// The file's path, or `stdout`, for error messages.
    name: String,
}

enum Format {
    Parquet(Box<ArrowWriter<File>>),
    Csv(CsvWriter<Text>),
    JsonLines(Text),
    Grid(Pages<Text>),
}

impl RowSink {
    pub(crate) fn open(
        path: Option<&Path>,
        schema: &SchemaRef,
        for_spreadsheet: bool,
        console: Console,
    ) -> Result<Self> {
        if let Some(path) = path {
            require_local(path)?;
            return Self::for_file(path, schema, for_spreadsheet)
                .map_err(|error| error.in_file(path.display()));
        }
        let stdout: Text = BufWriter::new(Box::new(Stdout));
        let format = match (console.json, std::io::stdout().is_terminal()) {
            (true, _) if for_spreadsheet => return Err(Error::invalid(ONLY_CSV)),
            (true, _) => Format::JsonLines(stdout),
            (_, true) if !for_spreadsheet => {
                let header = schema.fields().iter().map(|it| it.name().clone()).collect();
                Format::Grid(Pages::new(stdout, header))
            }
            _ => Format::csv(stdout, schema, for_spreadsheet)?,
        };
        Ok(Self { format, pending: None, name: "stdout".to_owned() })
    }

    fn for_file(path: &Path, schema: &SchemaRef, for_spreadsheet: bool) -> Result<Self> {
        let (file, pending) = PendingFile::create(path)?;
        let suffix = path.extension().map(|it| it.to_string_lossy().to_lowercase());
        let format = match suffix.as_deref() {
            Some("csv") => Format::csv(BufWriter::new(Box::new(file)), schema, for_spreadsheet)?,
            _ if for_spreadsheet => return Err(Error::invalid(ONLY_CSV)),
            Some("jsonl" | "ndjson") => Format::JsonLines(BufWriter::new(Box::new(file))),
            Some("parquet") => {
                let zstd = Compression::ZSTD(Default::default());
                let properties = WriterProperties::builder().set_compression(zstd).build();
                let writer = ArrowWriter::try_new(file, schema.clone(), Some(properties));
                Format::Parquet(Box::new(writer.map_err(failed)?))
            }
            _ => return Err(Error::invalid(UNKNOWN_SUFFIX)),
        };
        Ok(Self { format, pending: Some(pending), name: path.display().to_string() })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.format.write(batch).map_err(|error| error.in_file(&self.name))
    }

    pub(crate) fn finish(self, console: Console) -> Result<()> {
        let named = |error: Error| error.in_file(&self.name);
        self.format.finish(console).map_err(named)?;
        self.pending.map_or(Ok(()), PendingFile::finish).map_err(named)
    }
}

impl Format {
    fn csv(out: Text, schema: &SchemaRef, for_spreadsheet: bool) -> Result<Self> {
        let mut writer = CsvWriter::new(out, for_spreadsheet);
        writer.write_header(schema)?;
        Ok(Self::Csv(writer))
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut rows = 0..batch.num_rows();
        match self {
            Format::Parquet(writer) => writer.write(batch).map_err(failed),
            Format::Csv(writer) => writer.write(batch),
            Format::JsonLines(out) => rows.try_for_each(|row| {
                Ok(writeln!(out, "{}", escape_controls(json_row(batch, row)?.to_string()))?)
            }),
            Format::Grid(pages) => rows.try_for_each(|row| {
                let columns = batch.schema_ref().fields().iter().zip(batch.columns());
                let texts = columns.map(|(field, array)| {
                    Ok(cell::text(field, array, row)?.unwrap_or("null".to_owned()))
                });
                Ok(pages.push(texts.collect::<Result<_>>()?)?)
            }),
        }
    }

    fn finish(self, console: Console) -> Result<()> {
        match self {
            Format::Parquet(writer) => drop(writer.close().map_err(failed)?),
            Format::Csv(writer) => {
                if let Some(column) = writer.finish()? {
                    console.note(&format!(
                        "column `{column}` has text that a spreadsheet would run as a formula; \
                         `--for-spreadsheet` keeps it as text"
                    ));
                }
            }
            Format::JsonLines(mut out) => out.flush()?,
            Format::Grid(pages) => pages.finish()?,
        }
        Ok(())
    }
}

pub(crate) fn json_row(batch: &RecordBatch, row: usize) -> Result<Json> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns.map(|(field, array)| Ok((field.name(), cell::json(field, array, row)?))).collect()
}

fn failed(error: parquet::errors::ParquetError) -> Error {
    Error::new(ErrorKind::Io, error)
}
