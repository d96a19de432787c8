//! Decoding Parquet maps as lists of their entries, so that a damaged map gives an error.
//!
//! The `parquet` crate's map reader wraps its list reader, and panics when the list reader fails.
//! That happens if a map's key column is longer than its value column. Parquet stores a map just
//! like a list of entries, so Growler uses the list reader directly and converts the result.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, make_array};
use arrow::datatypes::{DataType as A, FieldRef, SchemaRef};
use arrow::error::ArrowError;
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use super::with_children;

/// Whether a field is or contains a map.
pub(super) fn has_maps(ty: &TypePtr) -> bool {
    ty.is_group() && (is_map(ty) || ty.get_fields().iter().any(has_maps))
}

/// Whether `group` is a map with both keys and values. A map with only keys does not count, since
/// the `parquet` crate already reads it as a list.
fn is_map(group: &Type) -> bool {
    let annotation = group.get_basic_info().converted_type();
    matches!(annotation, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE)
        && matches!(group.get_fields(), [entry] if entry.is_group() && entry.get_fields().len() == 2)
}

/// A Parquet schema or field with a list in place of each map.
pub(super) fn parquet_with_lists(ty: &TypePtr) -> Result<TypePtr> {
    if !has_maps(ty) {
        return Ok(ty.clone());
    }
    let children = |group: &Type| {
        group.get_fields().iter().map(parquet_with_lists).collect::<Result<Vec<_>>>()
    };
    if is_map(ty) {
        let entries = &ty.get_fields()[0];
        let entries = regrouped(entries, None, children(entries)?)?;
        return regrouped(ty, Some(LogicalType::List), vec![entries]);
    }
    let is_list = ty.get_basic_info().converted_type() == ConvertedType::LIST;
    regrouped(ty, is_list.then_some(LogicalType::List), children(ty)?)
}

fn regrouped(
    group: &Type,
    annotation: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    let mut builder =
        Type::group_type_builder(group.name()).with_logical_type(annotation).with_fields(fields);
    if group.get_basic_info().has_repetition() {
        builder = builder.with_repetition(group.get_basic_info().repetition());
    }
    builder.build().map(Arc::new)
}

/// An Arrow field with a list in place of each map.
pub(super) fn arrow_with_lists(field: &FieldRef) -> FieldRef {
    let data_type = match with_children(field.data_type(), arrow_with_lists) {
        Some(A::Map(entries, _)) => A::List(entries),
        Some(nested) => nested,
        None => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Turns the lists of `batch` back into the maps that `schema` has.
pub(super) fn with_maps(
    batch: &RecordBatch,
    schema: &SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(array, field)| retyped(array.to_data(), field.data_type()).map(make_array));
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
}

fn retyped(data: ArrayData, target: &A) -> Result<ArrayData, ArrowError> {
    let fields = match target {
        _ if data.data_type() == target => return Ok(data),
        A::Struct(fields) => &fields[..],
        A::Map(inner, _)
        | A::List(inner)
        | A::LargeList(inner)
        | A::ListView(inner)
        | A::LargeListView(inner)
        | A::FixedSizeList(inner, _) => std::slice::from_ref(inner),
        _ => return Ok(data),
    };
    let children = data.child_data().iter().zip(fields);
    let children = children.map(|(child, field)| retyped(child.clone(), field.data_type()));
    let children = children.collect::<Result<_, _>>()?;
    data.into_builder().data_type(target.clone()).child_data(children).build()
}
