//! Table maintenance: compaction, snapshot expiry and related operations.

use growler::{Adopt, Compact, CopyTable, Expire, Maintain};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::Call;
use crate::connection::Connection;
use crate::errors::json;
use crate::settings::{Age, Curve, Memory, Settings, Size, Time, Version};
use crate::table::Table;

/// Gives a builder its memory budget and its progress callback, and runs it or its dry run.
macro_rules! run {
    ($builder:expr, $settings:ident) => {{
        let call = Call::default();
        let builder = $builder.set("memory", |it, Memory(bytes)| it.memory(bytes)).done()?;
        let builder = builder.on_progress(call.watcher());
        match $settings.is("dry_run")? {
            true => call.run($settings.py(), builder.dry_run())?,
            false => call.run($settings.py(), builder)?,
        }
    }};
}

#[pyfunction]
pub(crate) fn compact(table: &Table, settings: Settings<'_>) -> PyResult<String> {
    let compact = settings
        .on(table.get()?.compact())
        .text("where", Compact::filter)
        .text("branch", Compact::branch)
        .names("cluster_by", Compact::cluster_by)
        .set("curve", |it, Curve(curve)| it.cluster_curve(curve))
        .set("target_size", |it, Size(bytes)| it.target_size(bytes))
        .set("max_bytes", |it, Size(bytes)| it.max_bytes(bytes))
        .set("group_size", |it, Size(bytes)| it.group_size(bytes))
        .set("min_deleted", Compact::min_deleted)
        .flag("all", Compact::all);
    json(run!(compact, settings))
}

#[pyfunction]
pub(crate) fn expire(table: &Table, settings: Settings<'_>) -> PyResult<String> {
    let expire = settings
        .on(table.get()?.expire())
        .set("older_than", |it, Age(age)| it.older_than(age))
        .set("before", |it, Time(time)| it.before(time))
        .set("keep", Expire::keep);
    json(run!(expire, settings))
}

#[pyfunction]
pub(crate) fn clean(table: &Table, settings: Settings<'_>) -> PyResult<String> {
    let clean = settings
        .on(table.get()?.clean())
        .set("older_than", |it, Age(age)| it.older_than(age))
        .set("before", |it, Time(time)| it.before(time));
    json(run!(clean, settings))
}

#[pyfunction]
pub(crate) fn index(table: &Table, settings: Settings<'_>) -> PyResult<String> {
    let call = Call::default();
    let index = table.get()?.index().on_progress(call.watcher());
    let index = settings.on(index).set("memory", |it, Memory(bytes)| it.memory(bytes)).done()?;
    match settings.is("drop")? {
        true => json(json!({"deleted-parts": call.run(settings.py(), index.remove())?})),
        false => json(call.run(settings.py(), index)?),
    }
}

#[pyfunction]
pub(crate) fn erase(table: &Table, filter: String, settings: Settings<'_>) -> PyResult<String> {
    let erase = table.get()?.erase(filter);
    json(run!(settings.on(erase), settings))
}

#[pyfunction]
pub(crate) fn copy(
    table: &Table,
    to: &Connection,
    target: &str,
    settings: Settings<'_>,
) -> PyResult<String> {
    let copy = settings
        .on(table.get()?.copy_to(target).options(to.options()?))
        .text("location", CopyTable::location)
        .flag("current", CopyTable::current);
    json(run!(copy, settings))
}

#[pyfunction]
pub(crate) fn relocate(
    connection: &Connection,
    location: &str,
    settings: Settings<'_>,
) -> PyResult<String> {
    let relocate = growler::Table::relocate(location).options(connection.options()?);
    json(run!(settings.on(relocate), settings))
}

#[pyfunction]
pub(crate) fn adopt(
    connection: &Connection,
    source: &str,
    table: &str,
    settings: Settings<'_>,
) -> PyResult<String> {
    let adopt = settings
        .on(growler::Table::adopt(source, table).options(connection.options()?))
        .text("types", Adopt::partition_types)
        .text("partition_by", Adopt::partition_by)
        .text("location", Adopt::location)
        .set("format_version", |it, Version(version)| it.format_version(version))
        .pairs("properties", Adopt::property)
        .set("compute_bounds", Adopt::compute_bounds)
        .set("truncate_nanos", Adopt::truncate_nanos)
        .set("accept_changes", Adopt::accept_changes);
    json(run!(adopt, settings))
}

/// Maintains `table` if it is given, or else `targets`. Returns the report as JSON and in
/// Prometheus's text format.
#[pyfunction]
pub(crate) fn maintain(
    connection: &Connection,
    table: Option<&Table>,
    targets: Vec<String>,
    settings: Settings<'_>,
) -> PyResult<(String, String)> {
    let maintain = match table {
        Some(table) => table.get()?.maintain(),
        None => Maintain::new(targets).options(connection.options()?),
    };
    let maintain = settings
        .on(maintain)
        .set("max_time", |it, Age(time)| it.max_time(time))
        .set("max_bytes", |it, Size(bytes)| it.max_bytes(bytes));
    let outcome = run!(maintain, settings);
    Ok((json(&outcome)?, outcome.to_prometheus()))
}
