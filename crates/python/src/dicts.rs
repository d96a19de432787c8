//! Python dictionaries as input rows. The library converts their values to the columns' types, as
//! it does for Rust structs.

use std::sync::Arc;

use growler::{Error, PrimitiveType, Result, Schema};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyIterator, PyList, PyString, PyTuple};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};

use crate::call::Call;
use crate::errors::exception;

/// Taking the GIL can mean a wait, so it is taken once for this many rows.
const ROWS_AT_ONCE: usize = 2048;
/// The limit on nesting, which is needed because a Python value may contain itself.
const MOST_LEVELS: usize = 100;

/// A copy of a Python value.
pub(crate) enum Cell {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Cell>),
    Map(Vec<(Cell, Cell)>),
    /// Replaces the remaining rows after an exception. Serialising it fails the write.
    Unreadable(Error),
}

pub(crate) fn rows_of(
    dicts: Py<PyIterator>,
    schema: Arc<Schema>,
    call: &Call,
) -> impl Iterator<Item = Cell> + Send + use<> {
    let call = call.clone();
    let has_variants = schema.columns().iter().any(|it| it.field.ty.to_string() == "variant");
    let chunks = std::iter::from_fn(move || {
        let rows: PyResult<Vec<Cell>> = Python::attach(|py| {
            py.check_signals()?;
            dicts
                .bind(py)
                .clone()
                .take(ROWS_AT_ONCE)
                .map(|row| match Cell::of(&row?, MOST_LEVELS)? {
                    row if has_variants && row.has_encoded_variant() => Err(exception(Error::invalid(
                        "a dictionary of the bytes `metadata` and `value` is an encoded variant, as \
                         `to_pylist` gives; write the scan or its Arrow table in its place",
                    ))),
                    row => Ok(row.with_nulls_for_nan(&schema)),
                })
                .collect()
        });
        let rows =
            rows.unwrap_or_else(|exception| vec![Cell::Unreadable(call.fail_with(exception))]);
        (!rows.is_empty()).then_some(rows)
    });
    let mut has_failed = false;
    chunks.flatten().take_while(move |row| {
        !std::mem::replace(&mut has_failed, matches!(row, Cell::Unreadable(_)))
    })
}

impl Cell {
    /// Replaces NaN with null in each top-level column that is not floating point. pandas marks a
    /// missing value with NaN whatever the column's type.
    fn with_nulls_for_nan(mut self, schema: &Schema) -> Self {
        let Self::Map(entries) = &mut self else { return self };
        for (key, value) in entries {
            if let (Self::Text(name), Self::Float(number)) = (key, &*value)
                && number.is_nan()
                && let Ok(Some(at)) = Schema::position(schema.fields(), name)
                && !schema.fields()[at].ty.as_primitive().is_some_and(PrimitiveType::is_floating)
            {
                *value = Self::Null;
            }
        }
        self
    }

    fn has_encoded_variant(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::has_encoded_variant),
            Self::Map(entries) => match &entries[..] {
                [(Self::Text(a), Self::Bytes(_)), (Self::Text(b), Self::Bytes(_))] => {
                    a == "metadata" && b == "value"
                }
                _ => entries.iter().any(|(_, value)| value.has_encoded_variant()),
            },
            _ => false,
        }
    }

    fn of(value: &Bound<'_, PyAny>, levels: usize) -> PyResult<Self> {
        let Some(levels) = levels.checked_sub(1) else {
            return Err(exception(Error::invalid(format!(
                "a value is nested over {MOST_LEVELS} deep"
            ))));
        };
        Ok(if value.is_none() {
            Self::Null
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            Self::Text(text.to_str()?.to_owned())
        } else if let Ok(flag) = value.cast::<PyBool>() {
            Self::Boolean(flag.is_true())
        } else if value.is_exact_instance_of::<PyInt>() {
            value.extract().map_or_else(|_| Self::Text(value.to_string()), Self::Integer)
        } else if let Ok(number) = value.cast::<PyFloat>() {
            Self::Float(number.value())
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            Self::Bytes(bytes.as_bytes().to_vec())
        } else if let Ok(dict) = value.cast::<PyDict>() {
            let entry = |(key, value)| Ok((Self::of(&key, levels)?, Self::of(&value, levels)?));
            Self::Map(dict.iter().map(entry).collect::<PyResult<_>>()?)
        } else if value.is_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() {
            Self::List(
                value.try_iter()?.map(|item| Self::of(&item?, levels)).collect::<PyResult<_>>()?,
            )
        } else {
            let values = value.py().import("growler._values")?;
            Self::of(&values.call_method1("to_cell", (value,))?, levels)?
        })
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Boolean(value) => serializer.serialize_bool(*value),
            Self::Integer(value) => serializer.serialize_i64(*value),
            Self::Float(value) => serializer.serialize_f64(*value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
            Self::Unreadable(error) => Err(S::Error::custom(error)),
        }
    }
}
