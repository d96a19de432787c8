//! Changing a table. A single change is a transaction of one step.

use std::sync::Mutex;

use futures::TryStreamExt;
use growler::{Alter, Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::call::Call;
use crate::dicts::rows_of;
use crate::errors::{Raise, commit_report, json};
use crate::files::Files;
use crate::process::{Local, locked};
use crate::settings::{Curve, Settings, Version};
use crate::step::Step;
use crate::streams::batches_of;
use crate::table::Table;

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Transaction {
    table: Py<Table>,
    /// `None` during a step, and once the transaction has ended.
    pending: Local<Mutex<Option<growler::Transaction>>>,
}

impl Transaction {
    fn take(&self) -> PyResult<growler::Transaction> {
        let pending = locked(self.pending.get().raise()?).take();
        pending
            .ok_or_else(|| {
                Error::invalid("the transaction has ended, or another thread is using it")
            })
            .raise()
    }

    /// Lends the transaction to one step.
    fn step(
        &self,
        settings: &Settings<'_>,
        step: impl FnOnce(&mut growler::Transaction, &Call) -> PyResult<()>,
    ) -> PyResult<()> {
        let call = Call::default();
        let options = settings.write_options(&call)?;
        let mut transaction = self.take()?.options(options);
        let outcome = step(&mut transaction, &call);
        *locked(self.pending.get().raise()?) = Some(transaction);
        outcome
    }
}

#[pymethods]
impl Transaction {
    #[new]
    fn new(table: Py<Table>, settings: Settings<'_>) -> PyResult<Self> {
        let transaction = settings
            .on(table.get().get()?.transaction())
            .text("branch", |it, name| it.branch(name))
            .pairs("snapshot_properties", |mut it, key, value| {
                it.snapshot_property(key, value);
                it
            })
            .done()?;
        Ok(Self { table, pending: Local::new(Mutex::new(Some(transaction))) })
    }

    /// The path of each column and nested field after the steps so far, and whether it is a struct.
    fn fields(&self, py: Python<'_>) -> PyResult<Vec<(Vec<String>, bool)>> {
        let mut transaction = self.take()?;
        let schema = crate::call::run(py, transaction.schema());
        *locked(self.pending.get().raise()?) = Some(transaction);
        let describe = |it: &growler_format::Column<'_>| {
            let path = it.path().map(|field| field.name.clone()).collect();
            (path, matches!(it.field.ty, growler::Type::Struct(_)))
        };
        Ok(schema?.columns().iter().map(describe).collect())
    }

    fn take_readers(&self, readers: Py<PyIterator>, settings: Settings<'_>) -> PyResult<()> {
        let step = Step::new(&settings)?;
        self.step(&settings, |it, call| {
            call.run(settings.py(), step.take(it, batches_of(readers, call)))
        })
    }

    fn take_dicts(&self, dicts: Py<PyIterator>, settings: Settings<'_>) -> PyResult<()> {
        let step = Step::new(&settings)?;
        let schema = self.table.get().get()?.schema();
        self.step(&settings, |it, call| {
            call.run(settings.py(), step.take(it, rows_of(dicts, schema, call)))
        })
    }

    fn take_files(&self, files: &Files, settings: Settings<'_>) -> PyResult<()> {
        let step = Step::new(&settings)?;
        let reading = files.0.get().raise()?.batches(self.table.get().get()?);
        let batches = crate::call::run(settings.py(), reading)?;
        self.step(&settings, |it, call| call.run(settings.py(), step.take(it, batches)))
    }

    fn take_written(&self, files: Vec<String>, settings: Settings<'_>) -> PyResult<()> {
        let step = Step::new(&settings)?;
        let files = files.iter().map(|it| serde_json::from_str(it).map_err(Error::invalid));
        let files = files.collect::<Result<_>>().raise()?;
        self.step(&settings, |it, call| call.run(settings.py(), step.take_written(it, files)))
    }

    fn delete(&self, filter: String, settings: Settings<'_>) -> PyResult<()> {
        self.step(&settings, |it, call| call.run(settings.py(), it.delete(filter)))
    }

    fn update(
        &self,
        filter: String,
        assignments: Vec<String>,
        settings: Settings<'_>,
    ) -> PyResult<()> {
        self.step(&settings, |it, call| call.run(settings.py(), it.update(filter, assignments)))
    }

    fn alter(&self, settings: Settings<'_>) -> PyResult<()> {
        type Optional = Vec<(String, Option<String>)>;
        let alter = settings
            .on(Alter::new())
            .set("format_version", |it, Version(version)| it.format_version(version))
            .each("drop", |it, name| it.drop_column(name))
            .pairs("rename", |it, name, new_name| it.rename_column(name, new_name))
            .each("add", |it, definition| it.add_column(definition))
            .pairs("widen", |it, name, ty| it.widen_column(name, ty))
            .each("optional", |it, name| it.make_optional(name))
            .set("defaults", |it, all: Optional| {
                all.into_iter().fold(it, |it, (name, value)| it.set_default(name, value.as_deref()))
            })
            .set("move_after", |it, all: Optional| {
                all.into_iter().fold(it, |it, (name, after)| it.move_column(name, after.as_deref()))
            })
            .names("identifier_fields", |it, names| it.identifier_fields(names))
            .text("partition_by", |it, spec| it.partition_by(spec))
            .text("sort_by", |it, order| it.sort_by(order))
            .names("cluster_by", |it, names| it.cluster_by(names))
            .set("curve", |it, Curve(curve)| it.cluster_curve(curve))
            .pairs("properties", |it, key, value| it.set_property(key, value))
            .each("unset", |it, key| it.unset_property(key))
            .done()?;
        self.step(&settings, |it, call| call.run(settings.py(), it.alter(alter)))
    }

    /// Sets a checkpoint to `value`, or removes the checkpoint if `value` is `None`.
    fn checkpoint(&self, name: &str, expected: Option<&str>, value: Option<&str>) -> PyResult<()> {
        let mut transaction = self.take()?;
        match value {
            Some(value) => transaction.checkpoint(name, expected, value),
            None => transaction.remove_checkpoint(name),
        }
        *locked(self.pending.get().raise()?) = Some(transaction);
        Ok(())
    }

    fn confirm_checkpoints(&self, settings: Settings<'_>) -> PyResult<()> {
        self.step(&settings, |it, _| {
            it.confirm_checkpoints();
            Ok(())
        })
    }

    fn commit(&self, py: Python<'_>, is_dry_run: bool) -> PyResult<String> {
        let transaction = self.take()?;
        let commit = match is_dry_run {
            true => crate::call::run(py, transaction.dry_run()),
            false => Call::committing().run(py, transaction.commit()),
        };
        commit_report(&commit?, [0; 3])
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        let Ok(transaction) = self.take() else { return Ok(()) };
        crate::call::run(py, async {
            transaction.abort().await;
            Ok(())
        })
    }
}

/// Writes data files without committing them. Returns the number of rows, and the files'
/// description as JSON.
#[pyfunction]
pub(crate) fn write_files(
    table: &Table,
    rows: Py<PyIterator>,
    are_dicts: bool,
    settings: Settings<'_>,
) -> PyResult<(u64, String)> {
    const DICTS_AT_ONCE: usize = 2048;
    let call = Call::default();
    let writer = table.get()?.writer_with(settings.write_options(&call)?);
    let schema = table.get()?.schema();
    let writing = async {
        // Move the writer into the future, so that it is dropped within the runtime. Dropping an
        // unfinished writer needs the runtime to remove its files.
        let mut writer = writer;
        if are_dicts {
            let mut rows = rows_of(rows, schema, &call).peekable();
            while rows.peek().is_some() {
                writer.write_rows(&Vec::from_iter(rows.by_ref().take(DICTS_AT_ONCE))).await?;
            }
        } else {
            let mut batches = batches_of(rows, &call);
            while let Some(batch) = batches.try_next().await? {
                writer.write(batch).await?;
            }
        }
        writer.finish().await
    };
    let files = call.run(settings.py(), writing)?;
    Ok((files.row_count(), json(files)?))
}
