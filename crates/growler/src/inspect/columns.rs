//! Building the Arrow columns of a metadata table, such as `snapshots` or `files`. Each helper
//! takes the rows, and a function that gives one row's value.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};

use crate::Result;
use crate::io::failure::WithKind;

/// A batch of named columns, all nullable so that its schema does not depend on its rows.
pub(super) fn batch(
    columns: impl IntoIterator<Item = (&'static str, ArrayRef)>,
) -> Result<RecordBatch> {
    let nullable = columns.into_iter().map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(nullable).or_corrupt()
}

pub(super) fn booleans<T>(rows: &[T], value: impl Fn(&T) -> Option<bool>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<BooleanArray>())
}

pub(super) fn ints<T, V: Into<Option<i32>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| value(row).into()).collect::<Int32Array>())
}

pub(super) fn longs<T, V: Into<Option<i64>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| value(row).into()).collect::<Int64Array>())
}

pub(super) fn texts<'a, T, V: AsRef<str>>(
    rows: &'a [T],
    value: impl Fn(&'a T) -> Option<V>,
) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<StringArray>())
}

pub(super) fn times<T>(rows: &[T], timestamp_ms: impl Fn(&T) -> i64) -> ArrayRef {
    let micros = rows.iter().map(|row| timestamp_ms(row).saturating_mul(1000));
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC"))
}
