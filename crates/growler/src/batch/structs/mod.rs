//! Converting between Arrow batches and a program's own `Serialize` and `Deserialize` types.
//!
//! The column's type decides how a value is stored:
//!
//! - Times, UUIDs and decimals pass through serde as text.
//! - In a `string` column, a struct, list, map or data-carrying enum is stored as JSON text.
//! - In a `string` column, a struct's field of type `serde_json::Value` is always stored as JSON
//!   text, so that `1` and `"1"` stay distinct. If the whole row is a `Value`, its strings are
//!   stored without JSON's quotes.
//! - In a `struct` column, an externally tagged enum fills the field that has the variant's name.

mod access;
mod buffered;
mod builder;
mod deserializer;
mod misfit;
mod push;
mod reader;
mod rust_types;
mod schema;
mod serializer;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::Schema as ArrowSchema;
use growler_format::{Result, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::builder::ColumnBuilder;
use self::deserializer::Cell;
use self::misfit::Misfit;
use self::push::Role;
use self::reader::{Attempt, ColumnReader, Place};
pub(crate) use self::schema::{schema_of, schema_of_rows};
use crate::io::failure::WithKind;

/// Builds a batch from `rows`. The batch has only the columns that occur in `rows`, and `schema`
/// gives their types.
///
/// A column that `schema` lacks gets the type of its first value. The caller can then add that
/// column to the table, or refuse it. Errors number the rows from `rows_before + 1`.
pub(crate) fn to_batch<R: Serialize>(
    rows: &[R],
    schema: &Schema,
    truncate_nanos: bool,
    rows_before: u64,
) -> Result<RecordBatch> {
    let mut builder = ColumnBuilder::for_rows(schema, truncate_nanos);
    for (row, number) in rows.iter().zip(rows_before + 1..) {
        builder.push(row, Role::Item).map_err(|error| error.in_row(number))?;
    }
    let (fields, columns) = builder.finish_children()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(ArrowSchema::new(fields).into(), columns, &options)
        .or_invalid()
}

/// Reads each row of `batch` as an `R`. Errors number the rows from `rows_before + 1`.
pub(crate) fn from_batch<R: DeserializeOwned>(
    batch: RecordBatch,
    rows_before: u64,
) -> Result<Vec<R>> {
    let array: ArrayRef = Arc::new(StructArray::from(batch));
    let column = ColumnReader::for_rows(&array)?;
    let mut rows = Vec::with_capacity(array.len());
    for (index, number) in (0..array.len()).zip(rows_before + 1..) {
        let row = read_row(Place { column: &column, index });
        rows.push(row.map_err(|misfit| misfit.into_error().in_row(number))?);
    }
    Ok(rows)
}

fn read_row<'a, R: DeserializeOwned>(row: Place<'a>) -> Result<R, Misfit> {
    let read = |attempt: &Attempt<'a>| R::deserialize(Cell::of_row(row, attempt));
    let first = Attempt::default();
    match read(&first) {
        Ok(value) if !buffered::is_in_doubt(&first) => Ok(value),
        _ => read(&buffered::settle(row, &|attempt| read(attempt).map(drop))?),
    }
}
