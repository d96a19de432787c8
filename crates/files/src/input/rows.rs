//! Reading the rows of several files as one stream, for one table.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, stream};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{Fields, Schema as ArrowSchema};
use growler::{Error, ErrorKind, PrimitiveType, Result, Schema, arrow_field};

use super::Input;
use crate::context::Results;
use crate::file::{InputFile, Opened, open_all};
use crate::options::{Format, ReadOptions};
use crate::source::{Origin, Source, format_by_name, infer_folder_fields};
use crate::target::{Piece, Reading, Target};
use crate::times::{has_dates, has_instants};

pub(crate) struct Rows {
    /// The rows, each piece with its file.
    pub(crate) pieces: Results<(Arc<Source>, Piece)>,
    pub(crate) positions: Positions,
    /// Whether every file is JSON Lines without rows.
    pub(crate) is_blank: bool,
}

/// The number of rows read so far from each file, for tracing a write's error back to its file.
#[derive(Clone)]
pub(crate) struct Positions(Arc<[(Arc<Source>, AtomicU64)]>);

impl Positions {
    /// If a write's `error` is about the input's rows, adds the file's name and makes the row
    /// number relative to that file.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let is_about_rows = error.column().is_some() || error.value().is_some();
        // Leave an unknown-column error as it is. If it names no file yet, the column came from a
        // filter or a key, and not from the input.
        if error.file().is_some() || !is_about_rows || error.is_unknown_column() {
            return error;
        }
        let mut row = error.row().unwrap_or(u64::MAX);
        for (source, rows) in self.0.iter() {
            match rows.load(Ordering::Relaxed) {
                rows if row > rows => row -= rows,
                _ => return error.in_file(&source.name).in_row(row),
            }
        }
        match &self.0[..] {
            [(only, _)] if error.kind() == ErrorKind::InvalidInput => error.in_file(&only.name),
            _ => error,
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.0.iter().map(|(_, rows)| rows.load(Ordering::Relaxed)).sum()
    }
}

impl Input {
    /// Starts to read `files`, a subset of this input's files. Fails before yielding any rows if a
    /// file's columns are known not to fit `schema`.
    pub(crate) async fn rows(
        &self,
        files: &[Arc<InputFile>],
        schema: Arc<Schema>,
        reading: Reading,
    ) -> Result<Rows> {
        let options = &self.context.options;
        let files = open_all(files).await?;
        self.require_same_folder_columns(&files).await?;
        if !files.is_empty() {
            note_unused_options(options, &schema);
        }
        let positions = Positions(
            files.iter().map(|file| (file.source().clone(), AtomicU64::new(0))).collect(),
        );
        let is_blank = files.iter().all(|file| matches!(file, Opened::Text(text) if text.is_blank));
        // Start with an empty batch that has every column, since a write looks for new columns only
        // in its first batch.
        let mut first = None;
        if let Some(file) = files.first().filter(|_| options.add_columns) {
            let fields = schema.fields().iter().map(arrow_field).collect::<Result<Fields>>()?;
            let batches = vec![RecordBatch::new_empty(ArrowSchema::new(fields).into())];
            first = Some(Ok((file.source().clone(), Piece { batches, ..Piece::default() })));
        }

        let mut streams = Vec::new();
        for (index, file) in files.into_iter().enumerate() {
            let source = file.source().clone();
            let constants = file
                .constants(&schema, &reading.envelope)
                .await
                .map_err(|error| explain(error, &source, &reading))?;
            let target = Target { schema: schema.clone(), constants, reading: reading.clone() };
            file.check(&target).map_err(|error| explain(error, &source, &reading))?;
            let positions = positions.clone();
            let reading = reading.clone();
            streams.push((file.bytes(), move || {
                let pieces = file.pieces(target).map(move |piece| {
                    let piece = piece.map_err(|error| explain(error, &source, &reading))?;
                    let rows = piece.batches.iter().map(|batch| batch.num_rows() as u64).sum();
                    positions.0[index].1.fetch_add(rows, Ordering::Relaxed);
                    Ok((source.clone(), piece))
                });
                pieces.boxed()
            }));
        }
        let pieces = stream::iter(first).chain(self.context.in_turn(streams)).boxed();
        Ok(Rows { pieces, positions, is_blank })
    }

    /// If a `name=value` folder below an argument gives a column to one file, then every file of that
    /// argument must have the column, in its path or in its contents.
    async fn require_same_folder_columns(&self, files: &[Opened]) -> Result<()> {
        for all in self.files.chunk_by(|a, b| a.source.argument == b.source.argument) {
            let columns = all.iter().flat_map(|file| &file.source.folder_columns);
            for field in
                infer_folder_fields(columns.filter(|it| it.origin == Origin::BelowArgument))
            {
                for file in
                    files.iter().filter(|file| file.source().argument == all[0].source.argument)
                {
                    let source = file.source();
                    if source.folder_columns.iter().any(|it| it.is_named(&field.name))
                        || file
                            .has_column(&field.name)
                            .await
                            .map_err(|it| it.in_file(&source.name))?
                    {
                        continue;
                    }
                    let cause = "other files have it in the name of a folder, but this one has no value \
                                 for it; name the folders and files one by one to store null";
                    return Err(Error::invalid(cause).in_column(&field.name).in_file(&source.name));
                }
            }
        }
        Ok(())
    }
}

/// Adds the file's name to an error from reading that file. If the error is about a column that the
/// table lacks, also suggests options that would help.
fn explain(error: Error, source: &Source, reading: &Reading) -> Error {
    let options = &source.context.options;
    let error = error.in_file(&source.name);
    if !error.is_unknown_column() || options.add_columns {
        return error;
    }
    let [add, no_header] = ["add_columns", "no_header"].map(|name| options.wording.of(name));
    let header = match format_by_name(&source.name) {
        None | Some(Format::Csv) => format!(", and {no_header} takes its first line as a row"),
        Some(_) => String::new(),
    };
    let ignore = match reading.keys.is_empty() {
        true => String::new(),
        false => format!(", {} leaves them out", options.wording.of("ignore_columns")),
    };
    error.map_message(|cause| {
        format!("{cause} ({add} adds the input's new columns{ignore}{header})")
    })
}

/// Emits a note if `epoch` or `timezone` is set but applies to no column.
fn note_unused_options(options: &ReadOptions, schema: &Schema) {
    let has = |is_kind: fn(&PrimitiveType) -> bool| {
        schema.columns().iter().any(|column| column.field.ty.as_primitive().is_some_and(is_kind))
    };
    let [epoch, timezone, types] =
        ["epoch", "timezone", "types"].map(|name| options.wording.of(name));
    if options.epoch.is_some() && !has(has_dates) {
        options.on_note.0(&format!(
            "{epoch} changes nothing, as no column holds dates or times; {types} gives a new column its type"
        ));
    }
    if options.timezone.is_some() && !has(has_instants) {
        options.on_note.0(&format!(
            "no column is a timestamptz, so times without a zone are stored as written, despite {timezone}"
        ));
    }
}
