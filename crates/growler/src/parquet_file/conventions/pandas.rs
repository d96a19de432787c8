//! Recovering the index of a pandas data frame from a Parquet file. For an index of evenly spaced
//! integers, pandas stores no column, but only the start, stop and step.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, Field};
use growler_format::{Error, Result};
use parquet::file::metadata::ParquetMetaData;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::parquet_file::decode::footer_value;

/// A named index that is not stored as a column, but as a range under the footer's `pandas` key.
#[derive(Clone, Debug)]
pub(crate) struct RangeIndex {
    pub(crate) name: String,
    start: i64,
    step: i64,
}

/// Parses only the key `index_columns` of the JSON text `pandas`. Under other keys Python may write
/// a bare `NaN`, which is not valid JSON and would make parsing the whole text fail.
fn index_columns(pandas: &str) -> Option<Vec<Json>> {
    let (_, rest) = pandas.split_once("\"index_columns\"")?;
    let rest = rest.trim_start().strip_prefix(':')?;
    Vec::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
}

impl RangeIndex {
    /// Returns the range index of a file that has `rows` rows. Returns `None` if the file has no
    /// range index, or if the index has no name or is also stored as a column.
    pub(super) fn of(parquet: &ParquetMetaData, rows: i64) -> Result<Option<Self>> {
        let indexes = footer_value(parquet, "pandas").and_then(index_columns).unwrap_or_default();
        let Some(range) = indexes.iter().find(|it| it["kind"] == "range") else { return Ok(None) };
        let name = match &range["name"] {
            Json::Null => return Ok(None),
            Json::String(name) => name.clone(),
            number => number.to_string(),
        };
        if parquet.file_metadata().schema().get_fields().iter().any(|it| it.name() == name) {
            return Ok(None);
        }
        let has_columns = parquet.file_metadata().schema_descr().num_columns() > 0;
        match ["start", "stop", "step"].map(|key| range[key].as_i64()) {
            [Some(start), Some(stop), Some(step)]
                if length(start, stop, step) == Some(rows.into()) || (rows == 0 && has_columns) =>
            {
                Ok(Some(Self { name, start, step }))
            }
            // A file that holds part of a frame, such as one partition, still records the whole
            // frame's range. Nothing says which of those values belong to this file's rows.
            _ => Err(Error::invalid(format!(
                "it is a pandas index that the file keeps only as a range, which does not fit the \
                 file's {rows} rows, so its values are lost; save the frame with `index=True`"
            ))
            .in_column(name)),
        }
    }

    pub(crate) fn field(&self) -> Field {
        Field::new(&self.name, DataType::Int64, true)
    }

    pub(super) fn values(&self, first_row: u64, rows: usize) -> ArrayRef {
        let at = |row: u64| self.start.wrapping_add(self.step.wrapping_mul(row as i64));
        Arc::new(Int64Array::from_iter_values((first_row..).take(rows).map(at)))
    }
}

/// The length of Python's `range(start, stop, step)`.
fn length(start: i64, stop: i64, step: i64) -> Option<i128> {
    let [start, stop, step] = [start, stop, step].map(i128::from);
    Some((stop - start + step - step.signum()).checked_div(step)?.max(0))
}
