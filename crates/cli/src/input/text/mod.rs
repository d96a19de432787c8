//! CSV and JSON Lines input.
//!
//! Bytes become [`Lines`], lines become rows of cells, and cells become values of the table's
//! types. An extra pass over the file, the [`survey`], runs only when needed: to list the keys of a
//! JSON file, to infer the type of a column that the table lacks, or to resolve an ambiguous value
//! such as 03/04/2025.

mod batches;
mod column;
mod csv;
mod digits;
mod evidence;
mod footer;
mod json;
mod layout;
mod null_words;
mod records;
mod row;
mod shape;
mod spelling;
mod survey;
mod values;

use std::sync::{Arc, OnceLock};

use futures::stream::BoxStream;
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::DataType;
use growler::{Error, Field, PrimitiveType, Result, Schema, arrow_field};

use self::batches::Batches;
pub(super) use self::column::single_value;
use self::csv::CsvRows;
use self::evidence::Evidence;
pub(super) use self::footer::SkippedFooters;
use self::json::JsonRows;
use self::layout::{HeaderDoubt, Layout};
use self::row::{Row, Rows};
use self::survey::Survey;
use super::in_background;
use super::lines::{Lines, on_line};
use super::merge::merge_by_name;
use super::options::{Format, InputOptions};
use super::source::Source;
use crate::units::count;

pub(super) struct TextFile {
    source: Arc<Source>,
    options: Arc<InputOptions>,
    /// The layout of a CSV file, or `None` for JSON Lines.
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
        let mut lines = Lines::new(self.source.bytes()?, self.options.encoding);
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

    /// Returns the column names exactly as the file spells them.
    pub(super) fn names(&self) -> Result<Vec<String>> {
        match self.layout {
            Some(_) => {
                Ok(self.rows(None).map_err(|it| it.in_file(self.source.name()))?.names().to_vec())
            }
            None => Ok(self.survey()?.names.clone()),
        }
    }

    /// Returns a name for each of the file's columns, to be looked up in `known`. The names come
    /// from the file itself. With `--no-header`, they come from `known`, by position.
    fn names_among(&self, known: &[Field]) -> Result<Vec<String>> {
        let names = self.names()?;
        let checked = match self.layout {
            Some(_) if self.options.no_header => self.names_by_position(names, known),
            Some(layout) if !self.options.header => refuse_doubtful_header(layout, names, known),
            _ => Ok(names),
        };
        checked.map_err(|error| error.in_file(self.source.name()))
    }

    /// Names a headerless file's columns after the `known` columns, in order. If the file has fewer
    /// columns than `known`, first leaves out the names that `name=value` folders supply.
    fn names_by_position(&self, unnamed: Vec<String>, known: &[Field]) -> Result<Vec<String>> {
        if known.is_empty() {
            return Ok(unnamed);
        }
        let mut names: Vec<String> = known.iter().map(|field| field.name.clone()).collect();
        if names.len() > unnamed.len() {
            names.retain(|name| !self.source.folder_columns.iter().any(|it| it.is_named(name)));
        }
        if names.len() > unnamed.len() {
            return Err(Error::invalid(format!(
                "it has no header and {}, which does not tell which of the {} columns it lacks",
                count(unnamed.len() as u64, "field"),
                names.len()
            )));
        }
        names.resize(unnamed.len(), String::new());
        Ok(names)
    }

    /// Whether this is a JSON Lines file without rows. Always false for a CSV file, because a
    /// completely empty CSV file already fails when it is read.
    pub(super) fn is_blank(&self) -> Result<bool> {
        Ok(self.layout.is_none() && !self.rows(None)?.read(&mut Row::default())?)
    }

    /// Returns the file's columns that are not in `known`. Leaves out a column that has neither a
    /// name nor any values.
    fn new_columns(&self, known: &[Field]) -> Result<Vec<(String, Evidence)>> {
        let names = self.names_among(known)?;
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

    /// Streams the rows as batches, parsing each column as its type in `fields`.
    pub(super) fn batches(
        self: Arc<Self>,
        fields: Arc<[Field]>,
        truncate_nanos: bool,
        fills_absent_keys: bool,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        in_background(2, move || Batches::new(&self, &fields, truncate_nanos, fills_absent_keys))
    }
}

/// Returns the columns of `files` that `known` lacks, each with a type that holds all its values.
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

/// Returns `names`, the cells of the header. Fails if `layout` records a doubt that this row is the
/// real header. The doubt is ignored if any of the names is a column in `known`.
fn refuse_doubtful_header(
    layout: Layout,
    names: Vec<String>,
    known: &[Field],
) -> Result<Vec<String>> {
    let is_known = |name: &String| !matches!(Schema::position(known, name.trim()), Ok(None));
    match layout.doubt.filter(|_| !names.iter().any(is_known)) {
        None => Ok(names),
        Some(HeaderDoubt::LooksLikeData { column }) => {
            let value = match names.get(column).map_or("", |name| name.trim()) {
                "" => format!("the empty field {}", column + 1),
                name => format!("`{}`", shortened(name)),
            };
            let above = layout.lines_above_header;
            let skip = match above > layout.lines_skipped {
                true => format!(" with `--skip-lines {above}`"),
                false => String::new(),
            };
            let cause = format!(
                "{value} looks like a value and not a column's name; \
                 give `--no-header`{skip} if this line is a row, or `--header` if it names the columns"
            );
            Err(on_line(above + 1, cause))
        }
        Some(HeaderDoubt::SecondHeader { line }) => {
            let cause = format!(
                "it looks like a second line of the header; give `--skip-lines {}` if it names the \
                 columns, `--skip-lines {line} --no-header` to leave it out, or `--header` to store it",
                line - 1
            );
            Err(on_line(line, cause))
        }
    }
}

fn find<'a>(fields: &'a [Field], name: &str, index: usize) -> Result<Option<&'a Field>> {
    let position = match Schema::position(fields, name)? {
        None => Schema::position(fields, &tidy(name, index))?,
        found => found,
    };
    Ok(position.map(|position| &fields[position]))
}

/// Returns the indexes in `names` of the columns whose type in `fields` is `string`.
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
        "" => unnamed_column(index),
        trimmed => trimmed.to_owned(),
    }
}

fn unnamed_column(index: usize) -> String {
    format!("column_{}", index + 1)
}

fn starts_as_json(source: &Arc<Source>, options: &InputOptions) -> Result<bool> {
    let mut lines = Lines::new(source.bytes()?, options.encoding);
    let mut line = String::new();
    lines.skip(options.skip_lines.unwrap_or(0))?;
    while lines.read(&mut line)? && line.trim().is_empty() {}
    let line = line.trim();
    Ok(line.starts_with('{') || line.starts_with("[{") || line == "[")
}

/// Cuts a long value short for a message.
fn shortened(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
