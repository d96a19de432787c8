//! Converting the arrays that a decoder gives to the types that a Parquet file would have.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, StructArray,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as A, Field as ArrowField, FieldRef, SchemaRef};
use growler_format::{Error, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::batch::map_array;
use crate::io::failure::WithKind;

/// A function that converts an array of a primitive type to the given type.
pub(super) type Leaf<'a> = &'a dyn Fn(&ArrayRef, &A) -> Result<ArrayRef>;

/// Returns a nullable field. It carries the Iceberg field id `id`, if there is one.
pub(super) fn field(name: &str, data_type: A, id: Option<impl ToString>) -> ArrowField {
    let metadata = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    ArrowField::new(name, data_type, true).with_metadata(metadata.into_iter().collect())
}

pub(super) fn map_type(key: ArrowField, value: ArrowField) -> A {
    let pair = vec![key.with_name("key").with_nullable(false), value.with_name("value")];
    A::Map(ArrowField::new_struct("key_value", pair, false).into(), false)
}

/// Gives `batch` the types of `schema`, which has the same columns in the same order.
pub(super) fn retyped(
    batch: &RecordBatch,
    schema: &SchemaRef,
    leaf: Leaf<'_>,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let columns = columns(batch.columns(), schema.fields(), leaf)?;
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).or_corrupt()
}

pub(super) fn cast_strictly(array: &ArrayRef, target: &A) -> Result<ArrayRef> {
    cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })
        .or_corrupt()
}

fn columns(arrays: &[ArrayRef], fields: &[FieldRef], leaf: Leaf<'_>) -> Result<Vec<ArrayRef>> {
    let each = arrays.iter().zip(fields);
    each.map(|(array, field)| {
        column(array, field.data_type(), leaf).map_err(|it| it.in_column(field.name()))
    })
    .collect()
}

fn column(array: &ArrayRef, target: &A, leaf: Leaf<'_>) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), target) {
        (A::Struct(_), A::Struct(fields)) => {
            let columns = columns(array.as_struct().columns(), fields, leaf)?;
            Arc::new(
                StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())
                    .or_corrupt()?,
            )
        }
        (A::List(_), A::List(element)) => {
            let list = array.as_list::<i32>();
            let values = column(list.values(), element.data_type(), leaf)?;
            Arc::new(
                ListArray::try_new(element.clone(), list.offsets().clone(), values, nulls)
                    .or_corrupt()?,
            )
        }
        (stored, A::Map(entry, _)) if let A::Struct(pair) = entry.data_type() => {
            // Avro has a list of pairs for a map whose keys are not strings.
            let (offsets, pairs) = match stored {
                A::Map(..) => (array.as_map().offsets(), array.as_map().entries()),
                _ => array
                    .as_list_opt()
                    .and_then(|it| Some((it.offsets(), it.values().as_struct_opt()?)))
                    .ok_or_else(|| Error::corrupt("a map has no pairs"))?,
            };
            map_array(entry.clone(), offsets.clone(), columns(pairs.columns(), pair, leaf)?, nulls)?
        }
        _ => leaf(array, target)?,
    })
}
