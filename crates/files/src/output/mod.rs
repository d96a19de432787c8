//! Saving batches as a file, on a disk or in a store, or writing them to a pipe.

mod cells;
mod csv;
mod encoder;
mod json;
mod sink;

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::SchemaRef;
use growler::{Error, FileIo, Options, Result};

pub use cells::texts;
pub use csv::CsvEncoder;
pub(crate) use encoder::TextEncoder;
use encoder::{BinaryEncoder, compressed};
pub use json::json_lines;
use sink::Sink;
pub use sink::save;

use crate::options::{Format, Wording};
use crate::source::{Compression, format_by_name};

/// How batches are saved. End a struct literal with `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct OutputOptions {
    /// The format, whatever the file's name suggests. For a pipe, the default is CSV.
    pub output_format: Option<Format>,
    /// Escapes CSV text such as `=1+1`, so that a spreadsheet does not run it as a formula. The
    /// file then no longer loads back exactly.
    pub for_spreadsheet: bool,
    /// The stores, credentials and threads to use.
    pub storage: Options,
    /// How errors name these options.
    pub wording: Wording,
}

/// A file that is being written. It appears only when [`Output::finish`] succeeds, and dropping it
/// before then leaves nothing.
#[must_use = "the file appears only when it is finished"]
pub struct Output {
    io: FileIo,
    name: String,
    schema: SchemaRef,
    encoder: Encoder,
    compression: Option<Compression>,
    /// The parts of the file that are being encoded, in order.
    parts: VecDeque<BoxFuture<'static, Result<Vec<u8>>>>,
    sink: Sink,
}

enum Encoder {
    Text(TextEncoder),
    Binary(BinaryEncoder),
    /// A call has failed or was cancelled, so the file may lack rows.
    Broken,
}

/// What [`Output::finish`] reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Saved {
    /// The name of a column that has text which a spreadsheet would run as a formula, if any such
    /// text was written to CSV unescaped.
    pub formula_column: Option<String>,
}

impl Output {
    /// Starts a file at a path or URL. Its ending gives the format: `.parquet`, `.csv`, `.jsonl`,
    /// `.arrow`, or `.arrows` for an Arrow stream. A further `.gz` or `.zst` compresses it.
    pub fn create(
        location: impl AsRef<Path>,
        schema: SchemaRef,
        options: OutputOptions,
    ) -> Result<Self> {
        let io = options.storage.file_io()?;
        let name = location.as_ref().to_string_lossy().into_owned();
        let sink = Sink::create(&io, location.as_ref())?;
        let start = || {
            let format = options.output_format.or_else(|| format_by_name(&name)).ok_or_else(|| {
                Error::invalid(format!(
                    "the output's name must end in .parquet, .csv, .jsonl or .arrow, unless {} is given",
                    options.wording.of("output_format")
                ))
            })?;
            let (compression, stem) = Compression::by_name(&name);
            let encoder = Encoder::new(format, stem.ends_with(".arrows"), &schema, &options)?;
            Self::start(io.clone(), name.clone(), schema, encoder, compression, sink)
        };
        start().map_err(|error: Error| error.in_file(&name))
    }

    /// Starts to write to `writer`, such as stdout. Error messages refer to the writer as `name`.
    /// Arrow is written in its stream format.
    pub fn to_writer(
        writer: impl Write + Send + 'static,
        name: &str,
        schema: SchemaRef,
        options: OutputOptions,
    ) -> Result<Self> {
        let encoder =
            Encoder::new(options.output_format.unwrap_or(Format::Csv), true, &schema, &options)?;
        let sink = Sink::Writer(Box::new(writer), None);
        Self::start(options.storage.file_io()?, name.to_owned(), schema, encoder, None, sink)
    }

    fn start(
        io: FileIo,
        name: String,
        schema: SchemaRef,
        encoder: Encoder,
        compression: Option<Compression>,
        sink: Sink,
    ) -> Result<Self> {
        let header =
            if let Encoder::Text(text) = &encoder { text.header(&schema) } else { Vec::new() };
        let parts = [ready(compressed(header, compression)).boxed()].into();
        Ok(Self { io, name, schema, encoder, compression, parts, sink })
    }

    /// Adds rows, which must have the output's columns. CSV and JSON Lines are encoded in the
    /// background on all cores, so this may return before the rows are written.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        if !batch.columns().iter().map(|it| it.data_type()).eq(self
            .schema
            .fields()
            .iter()
            .map(|it| it.data_type()))
        {
            return Err(
                Error::invalid("a batch has other columns than the output").in_file(&self.name)
            );
        }
        self.encode(Some(batch), self.io.threads() + 1)
            .await
            .map_err(|error| error.in_file(&self.name))
    }

    /// Ends the file, and makes it appear in place of any file of that name.
    pub async fn finish(mut self) -> Result<Saved> {
        self.encode(None, 0).await.map_err(|error| error.in_file(&self.name))?;
        self.sink.finish().await.map_err(|error| error.in_file(&self.name))?;
        let formula_column = match &self.encoder {
            Encoder::Text(TextEncoder::Csv(csv)) => csv.formula_column().map(str::to_owned),
            _ => None,
        };
        Ok(Saved { formula_column })
    }

    /// Starts to encode `batch`, or the end of the file if `batch` is `None`. Then writes out the
    /// encoded parts that are ready, and waits until at most `unwritten` parts are left.
    async fn encode(&mut self, batch: Option<RecordBatch>, unwritten: usize) -> Result<()> {
        let compression = self.compression;
        let encoder = match (std::mem::replace(&mut self.encoder, Encoder::Broken), batch) {
            (Encoder::Broken, _) => return Err(Error::invalid("an earlier write to it failed")),
            (Encoder::Text(text), None) => Encoder::Text(text),
            (Encoder::Text(text), Some(batch)) => {
                let own = text.clone();
                self.parts.push_back(
                    self.io.compute(move || compressed(own.rows(&batch)?, compression)).boxed(),
                );
                Encoder::Text(text)
            }
            (Encoder::Binary(mut binary), batch) => {
                let (bytes, binary) =
                    self.io.compute(move || Ok((binary.encode(batch.as_ref())?, binary))).await?;
                if !bytes.is_empty() {
                    self.parts
                        .push_back(self.io.compute(move || compressed(bytes, compression)).boxed());
                }
                Encoder::Binary(binary)
            }
        };
        loop {
            let must_wait = self.parts.len() > unwritten;
            let Some(first) = self.parts.front_mut() else { break };
            let Some(bytes) = (if must_wait { Some(first.await) } else { first.now_or_never() })
            else {
                break;
            };
            self.parts.pop_front();
            self.sink.write(bytes?).await?;
        }
        self.encoder = encoder;
        Ok(())
    }
}

impl Encoder {
    fn new(
        format: Format,
        is_stream: bool,
        schema: &SchemaRef,
        options: &OutputOptions,
    ) -> Result<Self> {
        Ok(match format {
            Format::Csv => {
                Self::Text(TextEncoder::Csv(Arc::new(CsvEncoder::new(options.for_spreadsheet))))
            }
            _ if options.for_spreadsheet => {
                let option = options.wording.of("for_spreadsheet");
                return Err(Error::invalid(format!("{option} applies only to CSV output")));
            }
            Format::Orc | Format::Avro => {
                return Err(Error::invalid("Growler reads ORC and Avro, but does not write them"));
            }
            Format::Jsonl => Self::Text(TextEncoder::JsonLines),
            Format::Parquet => Self::Binary(BinaryEncoder::parquet(schema.clone())?),
            Format::Arrow => Self::Binary(BinaryEncoder::arrow(schema, is_stream)?),
        })
    }
}

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Output").field("name", &self.name).finish_non_exhaustive()
    }
}
