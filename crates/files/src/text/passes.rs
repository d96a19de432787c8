//! The two passes over a text file, each on all cores: the survey, which gathers evidence about the
//! columns' types, and the pass that makes batches.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use growler::{Error, Field, PrimitiveType as T, Result};
use growler_format::words::count;

use super::batches::{Batches, Step};
use super::evidence::Evidence;
use super::file::TextFile;
use super::lines::on_line;
use super::names::{find, names_among, text_columns, tidy};
use super::reader::FileReader;
use super::row::{Fault, Row};
use super::rows::Rows;
use super::survey::Survey;
use crate::context::Results;
use crate::merge::same_name;
use crate::target::{AbsentKeys, Piece, Target};

/// A file of at least this size keeps its survey for the next pass. Smaller files do not, since
/// many of them would together take too much memory, and each is quick to survey again.
const WORTH_KEEPING_BYTES: u64 = 1 << 20;

impl TextFile {
    /// Returns the file's survey. Reads the whole file, unless an earlier survey was kept.
    async fn survey(self: &Arc<Self>) -> Result<Arc<Survey>> {
        if let Some(survey) = self.known_survey() {
            return Ok(survey);
        }
        let context = &self.source().context;
        let file = self.clone();
        let surveys = self.blocks().map_ok(move |block| {
            let file = file.clone();
            file.source()
                .context
                .io
                .clone()
                .compute(move || survey_block(&file, Rows::new(&file, block, &[], false)?))
        });
        let mut surveys = surveys.try_buffered(context.blocks_at_once()).boxed();
        let mut whole =
            Survey::new(self.layout.as_ref().map_or(&[], |it| &it.names), self.separator());
        while let Some(survey) = surveys.try_next().await? {
            whole.add(survey)?;
        }
        whole.finish();
        let whole = Arc::new(whole);
        self.keep_survey(Some(whole.clone()).filter(|_| self.text_bytes() >= WORTH_KEEPING_BYTES));
        Ok(whole)
    }

    pub(crate) async fn has_column(self: &Arc<Self>, name: &str) -> Result<bool> {
        let is_among = |names: &[String]| names.iter().any(|it| same_name(it, name));
        Ok(match &self.layout {
            Some(layout) => is_among(&layout.names),
            None => is_among(&self.survey().await?.names),
        })
    }

    /// Returns the evidence for inferring the type of each column that `known` lacks, or has as a
    /// struct, list or map. Leaves out a column that has neither a name nor any values. Sends the
    /// user no notes about the columns in `typed`, since their types are given.
    pub(crate) async fn evidence(
        self: &Arc<Self>,
        known: &[Field],
        typed: &[Field],
    ) -> Result<Vec<(String, Evidence)>> {
        let mut survey = None;
        let names = match &self.layout {
            Some(layout) => names_among(layout, self.source(), known)?,
            None => survey.insert(self.survey().await?).names.clone(),
        };
        let texts = text_columns(known, &names);
        let mut marks = None;
        let mut columns = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let field = find(known, name, index)?;
            if field.is_some_and(|field| field.ty.as_primitive().is_some()) {
                continue;
            }
            let survey = match &survey {
                Some(survey) => survey,
                None => survey.insert(self.survey().await?),
            };
            let is_typed = find(typed, name, index)?.is_some();
            let evidence = match field {
                Some(_) => survey.columns[index].as_json().clone(),
                None => {
                    let marks = *marks.get_or_insert_with(|| survey.file_marks(&texts));
                    survey.evidence(index, marks, self.source(), !is_typed)
                }
            };
            if evidence.has_values() || !name.trim().is_empty() {
                columns.push((
                    field.map_or_else(|| tidy(name, index), |it| it.name.clone()),
                    evidence,
                ));
            }
        }
        Ok(columns)
    }

    /// Fails if the header of a CSV file does not fit `target`. A JSON file's keys are checked
    /// later, as its lines are read.
    pub(crate) fn check(&self, target: &Target) -> Result<()> {
        let Some(layout) = &self.layout else { return Ok(()) };
        for (index, name) in names_among(layout, self.source(), target.fields())?.iter().enumerate()
        {
            if !name.trim().is_empty()
                && !target.ignores(name)
                && find(target.fields(), name, index)?.is_none()
            {
                return Err(target.schema.unknown(name.trim()));
            }
        }
        Ok(())
    }

    /// Streams the rows, with each column parsed as its type in `target`.
    pub(crate) fn pieces(self: Arc<Self>, target: Target) -> Results<Piece> {
        let starting = async move { Ok::<_, Error>(pieces(self.reader(target).await?.into())) };
        stream::once(starting).try_flatten().boxed()
    }

    async fn reader(self: Arc<Self>, target: Target) -> Result<FileReader> {
        let names = match &self.layout {
            Some(layout) => names_among(layout, self.source(), target.fields())?,
            None if target.reading.absent_keys == AbsentKeys::FilledThroughout => {
                self.survey().await?.names.clone()
            }
            None => Vec::new(),
        };
        // By default, keep a row of empty fields only if every column is string or binary, since
        // Growler's CSV output then writes a row of nulls that way. If any column has another type,
        // the output writes `""` in it, so a row of nulls is never empty.
        let fields = names
            .iter()
            .enumerate()
            .filter_map(|(at, name)| find(target.fields(), name, at).ok()?);
        let is_all_text =
            { fields }.all(|it| matches!(it.ty.as_primitive(), Some(T::String | T::Binary)));
        // If rows are matched by key, skip empty rows by default, since a blank line would match
        // every row whose key is null.
        let may_be_data = is_all_text && target.reading.keys.is_empty();
        let keeps_empty_rows = self.source().context.options.keep_empty_rows.unwrap_or(may_be_data);
        Ok(FileReader { file: self, target, names, keeps_empty_rows, marks: Default::default() })
    }
}

fn survey_block(file: &TextFile, mut rows: Rows) -> Result<Survey> {
    let options = &file.source().context.options;
    let mut survey =
        Survey::new(file.layout.as_ref().map_or(&[], |it| &it.names), file.separator());
    let mut row = Row::default();
    loop {
        let outcome = rows.read(&mut row).and_then(|is_read| {
            survey.add_names(rows.keys().unwrap_or_default());
            Ok(is_read && survey.see(&row, options).map(|()| true)?)
        });
        match outcome {
            Ok(true) => {}
            Ok(false) => return Ok(survey),
            Err(Fault::BadRow(_)) if options.rejects.is_some() => {}
            Err(fault) => return Err(on_line(row.line, fault.into_error())),
        }
    }
}

fn pieces(reader: Arc<FileReader>) -> Results<Piece> {
    let context = reader.file.source().context.clone();
    let advance = {
        let io = context.io.clone();
        move |mut batches: Batches| io.compute(move || Ok((batches.advance()?, batches)))
    };
    let starting = reader.clone();
    let started = reader.file.blocks().map_ok(move |block| {
        let reader = starting.clone();
        reader.file.source().context.io.clone().compute(move || {
            let mut batches = Batches::new(reader, block)?;
            Ok((batches.advance()?, batches))
        })
    });
    // The first `advance` of each block runs in parallel with those of other blocks, and nearly
    // always finishes the block. Any later steps run here, in order, so that only one block at a
    // time can ask for the survey.
    let file = reader.file.clone();
    let pieces = started.try_buffered(context.blocks_at_once()).map_ok(move |first| {
        let (file, advance) = (file.clone(), advance.clone());
        let first = future::ok(first).left_future();
        stream::try_unfold(Some(first), move |next| {
            let (file, advance) = (file.clone(), advance.clone());
            async move {
                let Some(next) = next else { return Ok::<_, Error>(None) };
                let (piece, rest) = match next.await? {
                    (Step::Last(piece), _) => (piece, None),
                    (Step::More(piece), rest) => (piece, Some(rest)),
                    (Step::NeedsSurvey, rest) => {
                        file.keep_survey(Some(file.survey().await?));
                        (Piece::default(), Some(rest))
                    }
                };
                Ok(Some((piece, rest.map(|rest| advance(rest).right_future()))))
            }
        })
    });
    let ending =
        stream::try_unfold((pieces.try_flatten().boxed(), 0), move |(mut pieces, empty_rows)| {
            let reader = reader.clone();
            async move {
                let piece: Option<Piece> = pieces.try_next().await?;
                if piece.is_none() {
                    end_pass(&reader, empty_rows);
                }
                let empty_rows = empty_rows + piece.as_ref().map_or(0, |it| it.empty_rows);
                Ok(piece.map(|piece| (piece, (pieces, empty_rows))))
            }
        });
    ending.boxed()
}

fn end_pass(reader: &FileReader, empty_rows: u64) {
    let source = reader.file.source();
    let options = &source.context.options;
    if empty_rows > 0 && options.keep_empty_rows.is_none() {
        let done = if reader.keeps_empty_rows { "kept" } else { "skipped" };
        let see = options.wording.see(&["keep_empty_rows"]);
        source.note(&format!("{done} {} {see}", count(empty_rows, "empty row")));
    }
    reader.file.keep_survey(None);
}
