//! Giving a column's default to the rows that lack it, when other rows of their batch have it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use growler_format::{Field, Result, Schema, Type};
use serde::Serialize;
use serde_json::Value as Json;

use super::{Conformer, default_values, map_array, with_optional_fields};
use crate::io::failure::Blame;

/// `batch` was made of `rows`, and has null both where a row has it and where a row has nothing.
pub(super) fn fill_defaults<R: Serialize>(
    batch: RecordBatch,
    rows: &[R],
    schema: &Schema,
    truncate_nanos: bool,
    rows_before: u64,
) -> Result<RecordBatch> {
    let may_lack_values =
        |column: &ArrayRef| column.is_nullable() || column.data_type().is_nested();
    if !schema.fields().iter().any(has_default) || !batch.columns().iter().any(may_lack_values) {
        return Ok(batch);
    }
    let schema = Arc::new(with_optional_fields(schema));
    let batch = Conformer::new(schema.clone(), truncate_nanos)?.conform(&batch, rows_before)?;
    // Only the keys of these are used, since JSON cannot hold every value.
    let shapes =
        rows.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>().or_invalid()?;
    let columns = fill_fields(schema.fields(), batch.columns(), &Vec::from_iter(&shapes))?;
    RecordBatch::try_new(batch.schema(), columns).or_invalid()
}

fn has_default(field: &Field) -> bool {
    field.write_default.is_some() || field.ty.children().iter().any(has_default)
}

fn fill_fields(fields: &[Field], columns: &[ArrayRef], shapes: &[&Json]) -> Result<Vec<ArrayRef>> {
    let fill = |(position, (field, column)): (usize, (&Field, &ArrayRef))| {
        if !has_default(field) {
            return Ok(column.clone());
        }
        let names_it =
            |key: &str| matches!(Schema::position(fields, key), Ok(Some(at)) if at == position);
        let given = shapes.iter().map(|shape| {
            let found = shape.get(&field.name);
            found.or_else(|| Some(shape.as_object()?.iter().find(|(key, _)| names_it(key))?.1))
        });
        let given: Vec<Option<&Json>> = given.collect();
        let inner: Vec<&Json> = given.iter().map(|it| it.unwrap_or(&Json::Null)).collect();
        let column = fill_nested(field, column, &inner)?;
        let default = default_values(field, |field| field.write_default.as_ref(), 1)?;
        let source = |row: usize| {
            if given[row].is_none() && shapes[row].is_object() { (1, 0) } else { (0, row) }
        };
        interleave(&[&column, &default], &Vec::from_iter((0..shapes.len()).map(source)))
            .or_invalid()
    };
    fields.iter().zip(columns).enumerate().map(fill).collect()
}

fn fill_nested(field: &Field, column: &ArrayRef, shapes: &[&Json]) -> Result<ArrayRef> {
    Ok(match (&field.ty, column.data_type()) {
        (Type::Struct(fields), DataType::Struct(arrow)) => {
            let children = fill_fields(fields, column.as_struct().columns(), shapes)?;
            Arc::new(
                StructArray::try_new(arrow.clone(), children, column.nulls().cloned())
                    .or_invalid()?,
            )
        }
        (Type::List(element), DataType::List(arrow)) => {
            let (_, offsets, values, nulls) = column.as_list::<i32>().clone().into_parts();
            let values = fill_nested(element, &values, &items(shapes, offsets.lengths()))?;
            Arc::new(ListArray::try_new(arrow.clone(), offsets, values, nulls).or_invalid()?)
        }
        (Type::Map(entry), DataType::Map(arrow, _)) => {
            let (map, offsets) = (column.as_map(), column.as_map().offsets().clone());
            let values = fill_nested(&entry[1], map.values(), &items(shapes, offsets.lengths()))?;
            map_array(
                arrow.clone(),
                offsets,
                vec![map.keys().clone(), values],
                map.nulls().cloned(),
            )?
        }
        _ => column.clone(),
    })
}

/// The shapes of all the elements of some lists, or of all the values of some maps.
fn items<'a>(shapes: &[&'a Json], lengths: impl Iterator<Item = usize>) -> Vec<&'a Json> {
    let items = shapes.iter().zip(lengths).flat_map(|(shape, length)| {
        let elements = shape.as_array().into_iter().flatten();
        let values = shape.as_object().into_iter().flat_map(|map| map.values());
        elements.chain(values).chain(std::iter::repeat(&Json::Null)).take(length)
    });
    items.collect()
}
