//! The library's errors as the exceptions of `growler.errors`, and its reports as Python values.

use growler::{Commit, Error, Result};
use pyo3::prelude::*;
use serde::Serialize;

use crate::wording;

pub(crate) trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

pub(crate) fn exception(error: Error) -> PyErr {
    let kind = format!("{:?}", error.kind());
    let message = error.to_string_with(wording::remedy);
    let details = (kind, message, error.file(), error.row(), error.column(), error.value());
    Python::attach(|py| {
        let made = py.import("growler.errors").and_then(|it| it.call_method1("_of_kind", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// Returns `value` as JSON text, which the package parses.
pub(crate) fn json(value: impl Serialize) -> PyResult<String> {
    serde_json::to_string(&value).map_err(Error::invalid).raise()
}

/// The report of a commit, with the numbers of loaded files, skipped files and rejected rows.
pub(crate) fn commit_report(commit: &Commit, counts: [u64; 3]) -> PyResult<String> {
    let mut report = serde_json::json!(commit);
    for (key, number) in ["loaded-files", "skipped-files", "rejected-rows"].into_iter().zip(counts)
    {
        report[key] = number.into();
    }
    json(report)
}
