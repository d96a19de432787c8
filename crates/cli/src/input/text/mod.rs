//! CSV and JSON Lines input.
//!
//! Bytes become [`lines`], lines become rows of cells, and cells become values of the table's
//! types. A file is read a second time, as a [`survey`], only to find the type of a column that
//! the table lacks or to settle a spelling such as 03/04/2025.

mod column;
mod csv;
mod digits;
mod evidence;
mod json;
mod layout;
mod lines;
mod null_words;
mod records;
mod row;
mod spelling;
mod survey;
mod values;

use std::sync::{Arc, OnceLock};

use futures::stream::BoxStream;
use growler::arrow::array::{RecordBatch, RecordBatchOptions};
use growler::arrow::datatypes::{DataType, Schema as ArrowSchema};
use growler::{Error, Field, PrimitiveType, Result, Schema, arrow_field};

use self::column::ColumnBuilder;
use self::csv::CsvRows;
use self::evidence::Evidence;
use self::json::JsonRows;
use self::layout::Layout;
use self::lines::{Lines, on_line};
use self::row::{Row, Rows};
pub(crate) use self::spelling::is_null_word;
use self::survey::Survey;
use self::values::ValueReader;
use super::in_background;
use super::merge::merge_by_name;
use super::options::{Format, InputOptions};
use super::source::Source;

const BATCH_BYTES: usize = 4 << 20;

pub(super) struct TextFile {
    source: Arc<Source>,
    options: Arc<InputOptions>,
    /// `None` for JSON Lines.
    layout: Option<Layout>,
    survey: OnceLock<Survey>,
}

impl TextFile {
    pub(super) fn open(
        source: Arc<Source>,
        options: Arc<InputOptions>,
        format: Option<Format>,
    ) -> Result<Self> {
        let is_json = match format {
            Some(format) => format == Format::Jsonl,
            None => starts_as_json(&source, &options)?,
        };
        let layout = if is_json { None } else { Some(Layout::detect(&source, &options)?) };
        Ok(Self { source, options, layout, survey: OnceLock::new() })
    }

    fn separator(&self) -> Option<u8> {
        self.layout.map(|layout| layout.dialect.separator)
    }

    fn rows(&self, keep_empty_rows: Option<bool>) -> Result<Box<dyn Rows>> {
        if let Some(layout) = self.layout {
            let rows = CsvRows::open(&self.source, &self.options, layout, keep_empty_rows)?;
            return Ok(Box::new(rows));
        }
        let mut lines = Lines::open(&self.source, self.options.encoding)?;
        lines.skip(self.options.skip_lines.unwrap_or(0))?;
        Ok(Box::new(JsonRows::new(lines)))
    }

    fn survey(&self) -> Result<&Survey> {
        if let Some(survey) = self.survey.get() {
            return Ok(survey);
        }
        let survey = Survey::take(self).map_err(|error| error.in_file(self.source.name()))?;
        Ok(self.survey.get_or_init(|| survey))
    }

    /// The columns as the file spells them.
    pub(super) fn names(&self) -> Result<Vec<String>> {
        match self.layout {
            Some(_) => {
                Ok(self.rows(None).map_err(|it| it.in_file(self.source.name()))?.names().to_vec())
            }
            None => Ok(self.survey()?.names.clone()),
        }
    }

    /// Whether it has not even a header.
    pub(super) fn is_blank(&self) -> Result<bool> {
        Ok(self.layout.is_none() && !self.rows(None)?.read(&mut Row::default())?)
    }

    /// The columns that `known` lacks. One with neither name nor values is a stray separator.
    fn new_columns(&self, known: &[Field]) -> Result<Vec<(String, Evidence)>> {
        let names = self.names()?;
        let (mut columns, texts) = (Vec::new(), text_columns(known, &names)?);
        for (index, name) in names.iter().enumerate() {
            if find(known, name, index)?.is_none() {
                let evidence = self.survey()?.evidence(index, self, &texts);
                if evidence.has_values() || !name.trim().is_empty() {
                    columns.push((tidy(name, index), evidence));
                }
            }
        }
        Ok(columns)
    }

    /// The rows, with the types that `fields` give their columns.
    pub(super) fn batches(
        self: Arc<Self>,
        fields: Arc<[Field]>,
        truncate_nanos: bool,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        in_background(2, move || {
            let (mut columns, mut schema, mut is_all_text) = (Vec::new(), Vec::new(), true);
            let names = self.names()?;
            let texts = text_columns(&fields, &names)?;
            for (index, name) in names.iter().enumerate() {
                let Some(field) = find(&fields, name, index)? else { continue };
                let reader = ValueReader::new(
                    self.clone(),
                    index,
                    &field.name,
                    texts.clone(),
                    truncate_nanos,
                );
                columns.push((index, ColumnBuilder::new(field), reader));
                schema.push(arrow_field(field)?);
                is_all_text &= matches!(
                    field.ty.as_primitive(),
                    Some(PrimitiveType::String | PrimitiveType::Binary)
                );
            }
            // With any other column, `scan` can mark a row of nulls by a `""` there.
            let rows = self.rows(Some(self.options.keep_empty_rows.unwrap_or(is_all_text)))?;
            let mut batches = Batches { rows, columns, schema: Arc::new(ArrowSchema::new(schema)) };
            let mut is_first = true;
            // A file without rows gives one empty batch, so that its columns are still checked.
            Ok(std::iter::from_fn(move || match batches.next() {
                Ok(batch) if !std::mem::take(&mut is_first) && batch.num_rows() == 0 => None,
                result => Some(result),
            }))
        })
    }
}

struct Batches {
    rows: Box<dyn Rows>,
    columns: Vec<(usize, ColumnBuilder, ValueReader)>,
    schema: Arc<ArrowSchema>,
}

impl Batches {
    fn next(&mut self) -> Result<RecordBatch> {
        let (mut row, mut count, mut bytes) = (Row::default(), 0, 0);
        while bytes < BATCH_BYTES && self.rows.read(&mut row)? {
            for (index, builder, reader) in &mut self.columns {
                builder.push(row.cell(*index), reader).map_err(|error| placed(error, &row))?;
            }
            count += 1;
            bytes += row.text.len() + 8 * (self.columns.len() + 1);
        }
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let arrays = columns.map(|((_, builder, _), field)| builder.finish(field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        arrays
            .collect::<Result<_, _>>()
            .and_then(|it| RecordBatch::try_new_with_options(self.schema.clone(), it, &options))
            .map_err(Error::invalid)
    }
}

/// The columns of `files` that `known` lacks, with types that hold all their values.
pub(super) fn infer<'a>(
    files: impl Iterator<Item = &'a Arc<TextFile>>,
    known: &[Field],
) -> Result<Vec<(Field, DataType)>> {
    let mut columns = Vec::new();
    for file in files {
        merge_by_name(&mut columns, file.new_columns(known)?, |merged, it| merged.merge(&it));
    }
    let typed = columns.into_iter().map(|(name, evidence)| {
        let field = Field::new(0, name, evidence.ty(), false);
        let arrow = match evidence.has_values() {
            true => arrow_field(&field)?.data_type().clone(),
            false => DataType::Null,
        };
        Ok((field, arrow))
    });
    typed.collect()
}

fn find<'a>(fields: &'a [Field], name: &str, index: usize) -> Result<Option<&'a Field>> {
    let position = match Schema::position(fields, name)? {
        None => Schema::position(fields, &tidy(name, index))?,
        found => found,
    };
    Ok(position.map(|position| &fields[position]))
}

/// The places among `names` of the columns that `fields` have as text.
fn text_columns(fields: &[Field], names: &[String]) -> Result<Arc<[usize]>> {
    let mut texts = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let ty = find(fields, name, index)?.and_then(|field| field.ty.as_primitive());
        texts.extend((ty == Some(&PrimitiveType::String)).then_some(index));
    }
    Ok(texts.into())
}

fn tidy(name: &str, index: usize) -> String {
    match name.trim() {
        "" => format!("column_{}", index + 1),
        trimmed => trimmed.to_owned(),
    }
}

fn starts_as_json(source: &Arc<Source>, options: &InputOptions) -> Result<bool> {
    let (mut lines, mut line) = (Lines::open(source, options.encoding)?, String::new());
    lines.skip(options.skip_lines.unwrap_or(0))?;
    while lines.read(&mut line)? && line.trim().is_empty() {}
    let line = line.trim();
    Ok(line.starts_with('{') || line.starts_with("[{") || line == "[")
}

/// Adds the line to the error of a cell. One that names a file is a survey's, about another line.
fn placed(error: Error, row: &Row) -> Error {
    let hint = if row.is_labelled_as_total() {
        "; `--skip-footer 1` leaves out a last row of totals"
    } else {
        ""
    };
    match (error.file(), error.column(), error.value()) {
        (Some(_), ..) => Error::new(error.kind(), error.message()),
        (_, Some(column), Some(value)) => {
            on_line(row.line, error.message().to_owned() + hint).in_column(column).with_value(value)
        }
        _ => on_line(row.line, error),
    }
}

/// Enough of a value to know it by in a message.
fn shortened(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
