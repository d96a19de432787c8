//! Building the Arrow columns of a metadata table, such as `snapshots` or `files`. Each helper
//! takes the rows, and a function that gives one row's value.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Int32Array, Int64Array, ListArray, MapArray, RecordBatch,
    StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field;

use crate::Result;
use crate::io::failure::WithKind;

/// A batch of named columns, all nullable so that its schema does not depend on its rows.
pub(super) fn batch(
    columns: impl IntoIterator<Item = (impl AsRef<str>, ArrayRef)>,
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

pub(super) fn binaries<'a, T>(
    rows: &'a [T],
    value: impl Fn(&'a T) -> Option<&'a [u8]>,
) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<BinaryArray>())
}

pub(super) fn times<T, V: Into<Option<i64>>>(
    rows: &[T],
    timestamp_ms: impl Fn(&T) -> V,
) -> ArrayRef {
    let micros = rows.iter().map(|row| Some(timestamp_ms(row).into()?.saturating_mul(1000)));
    Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone("UTC"))
}

pub(super) fn structs(
    fields: impl IntoIterator<Item = (impl AsRef<str>, ArrayRef)>,
) -> Result<ArrayRef> {
    Ok(Arc::new(StructArray::from(batch(fields)?)))
}

/// A column of lists, in which an empty list is null. `elements` builds the array of all items.
pub(super) fn lists<'a, T, I: Copy + 'a>(
    rows: &'a [T],
    items: impl Fn(&'a T) -> &'a [I],
    elements: impl Fn(&[I]) -> ArrayRef,
) -> Result<ArrayRef> {
    let (offsets, nulls) = extents(&Vec::from_iter(rows.iter().map(|row| items(row).len())));
    let elements = elements(&Vec::from_iter(rows.iter().flat_map(&items).copied()));
    let element = Field::new("element", elements.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(element.into(), offsets, elements, nulls).or_corrupt()?))
}

/// A column of maps with these `lengths`, in which an empty map is null.
pub(super) fn maps(lengths: &[usize], keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    let (offsets, nulls) = extents(lengths);
    let pairs = [("key", keys, false), ("value", values, true)];
    let pairs = StructArray::from(RecordBatch::try_from_iter_with_nullable(pairs).or_corrupt()?);
    let entries = Field::new_struct("key_value", pairs.fields().clone(), false);
    Ok(Arc::new(MapArray::try_new(entries.into(), offsets, pairs, nulls, false).or_corrupt()?))
}

fn extents(lengths: &[usize]) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
    let nulls = NullBuffer::from_iter(lengths.iter().map(|length| *length > 0));
    (OffsetBuffer::from_lengths(lengths.iter().copied()), Some(nulls))
}
