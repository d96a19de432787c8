//! Writing the rows of a scan to stdout or to a file.

use std::io::{BufWriter, IsTerminal};
use std::path::Path;

use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::SchemaRef;
use growler::{Error, Result};
use growler_files::{Format, Output, OutputOptions, texts};

use super::grid::Pages;
use super::{Console, Stdout};

pub(crate) enum RowSink {
    Encoded(Box<Output>),
    Grid(Pages<BufWriter<Stdout>>),
}

impl RowSink {
    /// Writes to the file at `location`, or else to stdout.
    pub(crate) fn open(
        location: Option<&Path>,
        schema: SchemaRef,
        mut options: OutputOptions,
        console: Console,
    ) -> Result<Self> {
        if let Some(location) = location {
            return Ok(Self::Encoded(Output::create(location, schema, options)?.into()));
        }
        options.output_format = options.output_format.or(console.json.then_some(Format::Jsonl));
        match options.output_format {
            _ if !std::io::stdout().is_terminal() => {}
            None if !options.for_spreadsheet => {
                let header = schema.fields().iter().map(|it| it.name().clone()).collect();
                return Ok(Self::Grid(Pages::new(BufWriter::new(Stdout), header)));
            }
            Some(Format::Parquet | Format::Arrow) => {
                return Err(Error::invalid(
                    "a terminal cannot show that format; send it to a pipe or a file",
                ));
            }
            _ => {}
        }
        Ok(Self::Encoded(Output::to_writer(Stdout, "stdout", schema, options)?.into()))
    }

    pub(crate) async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let pages = match self {
            Self::Encoded(output) => return output.write(batch).await,
            Self::Grid(pages) => pages,
        };
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let mut columns =
            columns.map(|(field, array)| texts(field, array)).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let cells =
                columns.iter_mut().map(|texts| texts[row].take().unwrap_or("null".to_owned()));
            pages.push(cells.collect())?;
        }
        Ok(())
    }

    pub(crate) async fn finish(self, console: Console) -> Result<()> {
        let saved = match self {
            Self::Encoded(output) => output.finish().await?,
            Self::Grid(pages) => return Ok(pages.finish()?),
        };
        if let Some(column) = saved.formula_column {
            console.note(&format!(
                "column `{column}` has text that a spreadsheet would run as a formula; \
                 `--for-spreadsheet` keeps it as text"
            ));
        }
        Ok(())
    }
}
