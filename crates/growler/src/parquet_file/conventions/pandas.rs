//! Recovering the index of a pandas data frame from a file. For an index of evenly spaced
//! integers, pandas stores no column, but only the start, stop and step.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, Field};
use growler_format::{Error, Result};
use parquet::file::metadata::ParquetMetaData;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::parquet_file::decode::footer_value;

/// A named index of a pandas frame that a Parquet or Arrow file stores as a range, not as a column.
#[derive(Clone, Debug)]
pub struct RangeIndex {
    pub(crate) name: String,
    start: i64,
    step: i64,
    /// `None` if the range is malformed.
    length: Option<i128>,
}

/// Parses only the key `index_columns` of the JSON text `pandas`. Under other keys Python may write
/// a bare `NaN`, which is not valid JSON and would make parsing the whole text fail.
fn index_columns(pandas: &str) -> Option<Vec<Json>> {
    let (_, rest) = pandas.split_once("\"index_columns\"")?;
    let rest = rest.trim_start().strip_prefix(':')?;
    Vec::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
}

impl RangeIndex {
    /// Finds the index in the text that a file has under the metadata key `pandas`. Returns `None`
    /// if there is no range index, if the index is unnamed, or if one of the file's `columns`
    /// already has its name.
    pub fn parse<'a>(pandas: &str, mut columns: impl Iterator<Item = &'a str>) -> Option<Self> {
        let range = index_columns(pandas)?.into_iter().find(|it| it["kind"] == "range")?;
        let name = match &range["name"] {
            Json::Null => return None,
            Json::String(name) => name.clone(),
            number => number.to_string(),
        };
        let (start, step, length) = match ["start", "stop", "step"].map(|key| range[key].as_i64()) {
            [Some(start), Some(stop), Some(step)] => (start, step, length(start, stop, step)),
            _ => (0, 0, None),
        };
        (!columns.any(|it| it == name)).then_some(Self { name, start, step, length })
    }

    /// Returns the range index of a Parquet file that has `rows` rows.
    pub(super) fn of(parquet: &ParquetMetaData, rows: i64) -> Result<Option<Self>> {
        let file = parquet.file_metadata();
        let columns = file.schema().get_fields().iter().map(|it| it.name());
        let index = footer_value(parquet, "pandas").and_then(|text| Self::parse(text, columns));
        if let Some(index) = &index
            && (rows > 0 || file.schema_descr().num_columns() == 0)
        {
            index.check_length(rows as u64)?;
        }
        Ok(index)
    }

    /// Fails unless the range has exactly one value for each of the file's `rows`. A file that
    /// holds part of a frame still records the whole frame's range, and nothing says which part of
    /// the range belongs to that file.
    pub fn check_length(&self, rows: u64) -> Result<()> {
        if self.length == Some(rows.into()) {
            return Ok(());
        }
        let cause = format!(
            "it is a pandas index that the file keeps only as a range, which does not fit the \
             file's {rows} rows, so its values are lost; save the frame with `index=True`"
        );
        Err(Error::invalid(cause).in_column(&self.name))
    }

    /// The column that the index becomes.
    pub fn field(&self) -> Field {
        Field::new(&self.name, DataType::Int64, true)
    }

    /// Returns the index's values for `rows` rows, starting at position `first_row` in the file.
    pub fn values(&self, first_row: u64, rows: usize) -> ArrayRef {
        let at = |row: u64| self.start.wrapping_add(self.step.wrapping_mul(row as i64));
        Arc::new(Int64Array::from_iter_values((first_row..).take(rows).map(at)))
    }
}

/// The length of Python's `range(start, stop, step)`.
fn length(start: i64, stop: i64, step: i64) -> Option<i128> {
    let [start, stop, step] = [start, stop, step].map(i128::from);
    Some((stop - start + step - step.signum()).checked_div(step)?.max(0))
}
