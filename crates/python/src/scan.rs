//! Scans, their plans, and their changes.

use growler::{Error, FileTask, Filter, Limits};
use pyo3::prelude::*;

use crate::call::{Call, run};
use crate::errors::{Raise, json};
use crate::process::Local;
use crate::settings::{Settings, Size, Time};
use crate::streams::{ArrowSchema, Batches};

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Scan(Local<(growler::Table, growler::Scan)>);

impl Scan {
    pub(crate) fn new(table: growler::Table, scan: growler::Scan) -> Self {
        Self(Local::new((table, scan)))
    }

    pub(crate) fn get(&self) -> PyResult<&growler::Scan> {
        Ok(&self.0.get().raise()?.1)
    }
}

#[pymethods]
impl Scan {
    /// Returns a copy of this scan with `settings` applied, such as a filter, columns or a
    /// snapshot.
    fn narrowed(&self, settings: Settings<'_>) -> PyResult<Self> {
        let (table, scan) = self.0.get().raise()?.clone();
        let scan = settings
            .on(scan)
            .text("where", |it, filter| it.filter(filter))
            .names("columns", |it, names| it.select(names))
            .set("limit", growler::Scan::limit)
            .set("snapshot", growler::Scan::snapshot)
            .text("ref", |it, name| it.reference(name))
            .set("as_of", |it, Time(time)| it.as_of(time))
            .set("since", growler::Scan::appended_since)
            .flag("appends_only", growler::Scan::appends_only)
            .set("split_size", |it, Size(bytes)| it.split_size(bytes))
            .done()?;
        Ok(Self::new(table, scan))
    }

    /// Describes the scanned version of the table to another process, or to this one after a fork.
    fn detach(&self) -> PyResult<String> {
        let (table, scan) = self.0.inherited().raise()?;
        json(table.detach_with_snapshots(scan).raise()?)
    }

    fn snapshot_id(&self) -> PyResult<Option<i64>> {
        Ok(self.get()?.scanned_snapshot().raise()?.map(|snapshot| snapshot.snapshot_id))
    }

    /// The name and the type of each column of the scanned version, and whether it is required.
    fn columns(&self) -> PyResult<Vec<(String, String, bool)>> {
        let fields = self.get()?.table_schema().raise()?.fields().iter();
        Ok(fields.map(|field| (field.name.clone(), field.ty.to_string(), field.required)).collect())
    }

    fn schema_text(&self) -> PyResult<String> {
        Ok(self.get()?.table_schema().raise()?.to_string())
    }

    /// Whether `filter` parses and binds to the scanned schema.
    fn takes(&self, filter: &str) -> PyResult<bool> {
        let schema = self.get()?.table_schema().raise()?;
        Ok(Filter::from(filter).bind(schema, &Limits::default()).is_ok())
    }

    fn schema(&self) -> PyResult<ArrowSchema> {
        self.get()?.arrow_schema().map(ArrowSchema).raise()
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        run(py, self.get()?.count())
    }

    fn plan(&self, py: Python<'_>) -> PyResult<Plan> {
        Ok(Plan(Local::new(run(py, self.get()?.plan())?)))
    }

    /// Reads all the rows, or those of some serialised tasks.
    fn read(&self, tasks: Option<Vec<String>>) -> PyResult<Batches> {
        let scan = self.get()?;
        let parse = |task: &String| serde_json::from_str::<FileTask>(task).map_err(Error::invalid);
        let batches = match tasks {
            Some(tasks) => {
                scan.read_tasks(tasks.iter().map(parse).collect::<Result<_, _>>().raise()?)
            }
            None => scan.read(),
        };
        Ok(Batches::new(scan.arrow_schema().raise()?, batches))
    }

    fn changes(&self, since: Option<i64>, settings: Settings<'_>) -> PyResult<Batches> {
        let changes =
            self.get()?.clone().changes(since).options(settings.write_options(&Call::default())?);
        let changes = settings
            .on(changes)
            .names("on", |it, keys| it.on(keys))
            .flag("net", growler::Changes::net)
            .flag("no_before", growler::Changes::without_update_before)
            .done()?;
        Ok(Batches::new(changes.arrow_schema().raise()?, changes.read()))
    }
}

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Plan(Local<growler::Plan>);

#[pymethods]
impl Plan {
    /// The scan metrics as JSON, and as text for people.
    fn metrics(&self) -> PyResult<(String, String)> {
        let metrics = self.0.inherited().raise()?.metrics();
        Ok((json(metrics)?, metrics.to_string()))
    }

    /// The path of each task's file, that file's number of rows, and the serialised task.
    fn tasks(&self) -> PyResult<Vec<(String, i64, String)>> {
        let tasks = self.0.inherited().raise()?.tasks().iter();
        tasks
            .map(|task| Ok((task.file().path.clone(), task.file().record_count, json(task)?)))
            .collect()
    }
}
