//! Checkups, explanations and advice, with their remedies as Python statements.

use growler::{ExplainedCondition, Finding};
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use serde_json::{Value as Json, json};

use crate::call::{Call, run};
use crate::errors::json;
use crate::scan::Scan;
use crate::settings::{Age, Settings, Size};
use crate::streams::batches_of;
use crate::table::Table;
use crate::wording;

/// Returns the checkup as JSON, as text and as a web page.
#[pyfunction]
pub(crate) fn doctor(py: Python<'_>, table: &Table) -> PyResult<(String, String, String)> {
    let checkup = run(py, table.get()?.doctor())?;
    let mut report = json!(checkup);
    report["findings"] = worded(&checkup.findings);
    Ok((json(report)?, checkup.to_string_with(wording::action), checkup.to_html(wording::action)))
}

/// Returns the explanation as JSON and as text.
#[pyfunction]
pub(crate) fn explain(py: Python<'_>, scan: &Scan) -> PyResult<(String, String)> {
    let explanation = run(py, scan.get()?.explain())?;
    let mut report = json!(explanation);
    word_conditions(&mut report["conditions"], &explanation.conditions);
    Ok((json(report)?, explanation.to_string_with(wording::action)))
}

#[pyfunction]
pub(crate) fn advise(
    table: &Table,
    filters: Vec<String>,
    settings: Settings<'_>,
) -> PyResult<String> {
    let call = Call::default();
    let advise = settings
        .on(table.get()?.advise(filters))
        .set("size", |it, Size(bytes)| it.size(bytes))
        .set("span", |it, Age(span)| it.span(span))
        .set("readers", |it, readers: Py<PyIterator>| it.rows(batches_of(readers, &call)))
        .done()?;
    json(call.run(settings.py(), advise)?)
}

fn worded(findings: &[Finding]) -> Json {
    let each = findings.iter().map(|Finding { kind, evidence, remedy, actions, .. }| {
        let commands = Vec::from_iter(actions.iter().map(wording::action));
        json!({"kind": kind, "evidence": evidence, "remedy": remedy, "commands": commands})
    });
    each.collect()
}

fn word_conditions(report: &mut Json, conditions: &[ExplainedCondition]) {
    for (position, condition) in conditions.iter().enumerate() {
        report[position]["findings"] = worded(&condition.findings);
        word_conditions(&mut report[position]["parts"], &condition.parts);
    }
}
