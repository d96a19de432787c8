//! How tables are reached: store options, limits, and perhaps a catalog.

use std::collections::BTreeMap;

use growler::{DetachedTable, Error, Limits, Options, TableSchema};
use pyo3::prelude::*;

use crate::call::{Call, run};
use crate::catalog::Catalog;
use crate::errors::{Raise, json};
use crate::process::Local;
use crate::settings::{Settings, Version};
use crate::streams::ArrowSchema;
use crate::table::Table;

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Connection(Local<(Options, Option<growler::Catalog>)>);

impl Connection {
    pub(crate) fn options(&self) -> PyResult<Options> {
        Ok(self.0.get().raise()?.0.clone())
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(settings: Settings<'_>) -> PyResult<Self> {
        let options = options_of(&settings)?;
        let Some(name) = settings.get::<String>("catalog")? else {
            return Ok(Self(Local::new((options, None))));
        };
        let catalog = run(settings.py(), growler::Catalog::connect(&name, options))?;
        Ok(Self(Local::new((catalog.options(), Some(catalog)))))
    }

    #[staticmethod]
    fn default_catalog() -> PyResult<Option<String>> {
        growler::Catalog::configured_default().raise()
    }

    fn catalog(&self) -> PyResult<Catalog> {
        let catalog = self.0.get().raise()?.1.clone();
        catalog.map(Catalog::new).ok_or_else(|| Error::invalid("this needs a catalog")).raise()
    }

    fn open(&self, py: Python<'_>, address: &str) -> PyResult<Table> {
        run(py, growler::Table::open_with(address, self.options()?)).map(Table::new)
    }

    /// Opens a table from the description that `Scan.detach` returned.
    fn attach(&self, py: Python<'_>, description: &str) -> PyResult<Table> {
        let detached: DetachedTable =
            serde_json::from_str(description).map_err(Error::invalid).raise()?;
        run(py, detached.open(self.options()?)).map(Table::new)
    }

    /// Creates a table. With the setting `is_staged`, the table exists only after its first commit.
    fn create(
        &self,
        address: &str,
        schema: Columns<'_>,
        settings: Settings<'_>,
    ) -> PyResult<Table> {
        let schema = match schema {
            Columns::Text(text) => TableSchema::from(text),
            Columns::Arrow(schema) => schema.0.clone().into(),
        };
        let create = settings
            .on(growler::Table::create(address, schema).options(self.options()?))
            .text("partition_by", |it, spec| it.partition_by(spec))
            .text("sort_by", |it, order| it.sort_by(order))
            .names("identifier_fields", |it, names| it.identifier_fields(names))
            .set("format_version", |it, Version(version)| it.format_version(version))
            .text("location", |it, folder| it.location(folder))
            .pairs("properties", |it, key, value| it.property(key, value))
            .done()?;
        let created = match settings.is("is_staged")? {
            true => run(settings.py(), create.stage()),
            false => Call::committing().run(settings.py(), create),
        };
        created.map(Table::new)
    }
}

#[derive(FromPyObject)]
enum Columns<'py> {
    Text(String),
    Arrow(PyRef<'py, ArrowSchema>),
}

fn options_of(settings: &Settings<'_>) -> PyResult<Options> {
    let mut limits = Limits::default();
    for (name, value) in settings.get::<BTreeMap<String, usize>>("limits")?.unwrap_or_default() {
        limits.set(&name, value).raise()?;
    }
    let options = settings
        .on(Options::new().limits(limits))
        .pairs("options", |it, key, value| it.property(key, value))
        .text("warehouse", |it, folder| it.property("warehouse", folder))
        .set("threads", Options::threads)
        .set("use_index", Options::use_index)
        .set("moved", Options::moved)
        .done()?;
    options.check().map(|()| options).raise()
}

#[pyfunction]
pub(crate) fn check(settings: Settings<'_>) -> PyResult<String> {
    let options = options_of(&settings)?;
    let catalog: Option<String> = settings.get("catalog")?;
    let place: Option<String> = settings.get("place")?;
    let checking =
        async { Ok(growler::check(catalog.as_deref(), place.as_deref(), options).await) };
    json(run(settings.py(), checking)?)
}
