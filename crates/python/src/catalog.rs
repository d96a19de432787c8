//! Listing and changing the namespaces, tables and views in a catalog.

use pyo3::prelude::*;

use crate::call::{Call, run};
use crate::errors::{Raise, json};
use crate::process::Local;
use crate::table::Table;

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Catalog(Local<growler::Catalog>);

impl Catalog {
    pub(crate) fn new(catalog: growler::Catalog) -> Self {
        Self(Local::new(catalog))
    }

    fn get(&self) -> PyResult<&growler::Catalog> {
        self.0.get().raise()
    }
}

#[pymethods]
impl Catalog {
    fn list_namespaces(&self, py: Python<'_>, parent: Option<&str>) -> PyResult<Vec<String>> {
        run(py, self.get()?.list_namespaces(parent))
    }

    fn list_tables(&self, py: Python<'_>, namespace: &str) -> PyResult<Vec<String>> {
        run(py, self.get()?.list_tables(namespace))
    }

    fn list_views(&self, py: Python<'_>, namespace: &str) -> PyResult<Vec<String>> {
        run(py, self.get()?.list_views(namespace))
    }

    fn view(&self, py: Python<'_>, name: &str) -> PyResult<Option<String>> {
        run(py, self.get()?.load_view(name))?.map(json).transpose()
    }

    fn create_namespace(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        Call::committing().run(py, self.get()?.create_namespace(name))
    }

    fn drop_namespace(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        Call::committing().run(py, self.get()?.drop_namespace(name))
    }

    fn rename(&self, py: Python<'_>, name: &str, new_name: &str) -> PyResult<()> {
        Call::committing().run(py, self.get()?.rename_table(name, new_name))
    }

    fn register(&self, py: Python<'_>, name: &str, location: &str) -> PyResult<Table> {
        Call::committing().run(py, self.get()?.register_table(name, location)).map(Table::new)
    }

    fn take_over(&self, py: Python<'_>, name: &str, location: Option<&str>) -> PyResult<Table> {
        Call::committing().run(py, self.get()?.take_over_table(name, location)).map(Table::new)
    }

    fn drop(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        Call::committing().run(py, self.get()?.drop_table(name))
    }

    fn purge(&self, py: Python<'_>, name: &str, is_dry_run: bool) -> PyResult<String> {
        let call = Call::default();
        let purge = self.get()?.purge_table(name).on_progress(call.watcher());
        json(if is_dry_run { call.run(py, purge.dry_run()) } else { call.run(py, purge) }?)
    }
}
