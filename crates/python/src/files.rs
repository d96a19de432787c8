//! Loading rows from a user's files, and saving rows to a file.

use std::path::PathBuf;

use clap::ValueEnum;
use futures::TryStreamExt;
use growler_files::{Input, Loaded, NewOnly, OnNote, Output, OutputOptions, ReadOptions};
use growler_shell::parse;
use pyo3::prelude::*;

use crate::call::{Call, run};
use crate::connection::Connection;
use crate::errors::{Raise, commit_report};
use crate::process::Local;
use crate::settings::{Age, Memory, Names, Settings};
use crate::step::Step;
use crate::streams::{ArrowSchema, Batches, counted};
use crate::table::Table;
use crate::{log, wording};

/// Input files that have been located. They can be read any number of times.
#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Files(pub(crate) Local<Input>);

#[pymethods]
impl Files {
    #[new]
    fn new(
        connection: &Connection,
        sources: Vec<PathBuf>,
        settings: Settings<'_>,
    ) -> PyResult<Self> {
        let options = ReadOptions { storage: connection.options()?, ..read_options(&settings)? };
        Ok(Self(Local::new(run(settings.py(), Input::open(sources, options))?)))
    }

    fn schema(&self, py: Python<'_>) -> PyResult<ArrowSchema> {
        run(py, self.0.get().raise()?.schema()).map(ArrowSchema)
    }

    /// Appends, overwrites or upserts the files' rows, as `settings` say, in a commit of its own.
    fn load(&self, table: &Table, settings: Settings<'_>) -> PyResult<String> {
        let call = Call::default();
        let table = table.get()?;
        let load = settings
            .on(self.0.get().raise()?.load().options(settings.write_options(&call)?))
            .text("branch", |it, name| it.branch(name))
            .set("dry_run", |it, is_on| it.dry_run(is_on))
            .set("checkpoint", |it, (name, expected, value): (String, Option<String>, String)| {
                it.checkpoint(name, expected.as_deref(), value)
            })
            .done()?;
        let step = Step::new(&settings)?;
        let missing = settings.missing()?;
        let loading = async {
            match step {
                Step::Append => load.append(table).await,
                Step::Overwrite(filter) => load.overwrite(table, filter).await,
                Step::OverwritePartitions(grain) => {
                    load.overwrite_partitions(table, grain.as_deref()).await
                }
                Step::Upsert(feed) => load.apply_feed(table, *feed, missing).await,
            }
        };
        let Loaded { commit, loaded_files, skipped_files, rejected_rows, .. } =
            call.run(settings.py(), loading)?;
        commit_report(&commit, [loaded_files, skipped_files, rejected_rows])
    }
}

/// Writes the rows to a file, and returns their number.
#[pyfunction]
pub(crate) fn save(
    batches: &Batches,
    connection: &Connection,
    settings: Settings<'_>,
) -> PyResult<usize> {
    let location: String = settings.required("location")?;
    let options = OutputOptions {
        output_format: settings.parsed("output_format", choice)?,
        for_spreadsheet: settings.is("for_spreadsheet")?,
        storage: connection.options()?,
        wording: wording::ARGUMENTS,
    };
    let call = Call::default();
    let mut stream = counted(batches.take()?, &call);
    call.run(settings.py(), async {
        let mut output = Output::create(location, batches.schema.clone(), options)?;
        let mut rows = 0;
        while let Some(batch) = stream.try_next().await? {
            rows += batch.num_rows();
            output.write(batch).await?;
        }
        output.finish().await.map(|_| rows)
    })
}

fn read_options(settings: &Settings<'_>) -> PyResult<ReadOptions> {
    let new_only = NewOnly {
        min_age: settings.get("min_age")?.map_or(NewOnly::default().min_age, |Age(age)| age),
        changed: settings.parsed("changed", choice)?,
        mark_loaded: settings.is("mark_loaded")?,
    };
    let header = settings.get("header")?;
    Ok(ReadOptions {
        input_format: settings.parsed("input_format", choice)?,
        encoding: settings.parsed("encoding", parse::encoding)?,
        separator: settings.parsed("separator", parse::separator)?,
        skip_lines: settings.get("skip_lines")?,
        header: header == Some(true),
        no_header: header == Some(false) || settings.is("no_header")?,
        skip_footer: settings.get("skip_footer")?,
        decimal: settings.parsed("decimal", choice)?,
        date_order: settings.parsed("date_order", choice)?,
        epoch: settings.parsed("epoch", choice)?,
        timezone: settings.parsed("timezone", str::parse)?,
        truncate_nanos: settings.is("truncate_nanos")?,
        null: settings.get("null")?.map_or(Vec::new(), |Names(words)| words),
        keep_null_words: settings.is("keep_null_words")?,
        trim: settings.get("trim")?,
        keep_empty_rows: settings.get("keep_empty_rows")?,
        no_quotes: settings.is("no_quotes")?,
        ignore_folder_names: settings.is("ignore_folder_names")?,
        types: settings.get("types")?,
        add_columns: settings.is("add_columns")?,
        new_only: settings.is("new_only")?.then_some(new_only),
        rejects: settings.get("rejects")?,
        max_rejects: settings.get("max_rejects")?,
        memory: settings.get("memory")?.map(|Memory(bytes)| bytes),
        on_note: OnNote::new(log::note),
        wording: wording::ARGUMENTS,
        ..ReadOptions::default()
    })
}

/// Parses an enum from the same words that the command-line flag accepts.
fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        format!(
            "expected one of {}",
            Vec::from_iter(values.map(|it| it.get_name().to_owned())).join(", ")
        )
    })
}
