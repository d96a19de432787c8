//! Iceberg's types, values, transforms and filters on Arrow arrays.

mod conform;
mod convert;
pub(crate) mod extension;
mod filter;
mod limit;
mod scalars;
mod schema;
mod size;
mod structs;
mod transform;
mod variant;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use growler_format::{Error, Field, Result};

pub use conform::conform;
pub(crate) use conform::{Conformer, with_optional_fields};
pub(crate) use convert::convert;
pub(crate) use extension::is_uuid;
pub(crate) use filter::matching_rows;
pub(crate) use limit::{BatchLimit, ColumnSize};
pub(crate) use scalars::{Scalars, build, constant, default_values, map_array};
pub use schema::{arrow_field, iceberg_schema};
pub(crate) use schema::{arrow_schema, arrow_type, field_id, iceberg_type};
pub(crate) use size::{FEWEST_BYTES_PER_COLUMN, array_bytes, in_blocks, row_bytes};
pub(crate) use structs::{from_batch, schema_of, schema_of_rows, to_batch};
pub use transform::transform_array;
pub(crate) use transform::transform_column;
pub use variant::Variants;
pub(crate) use variant::{shred, with_canonical_variants};

use crate::io::failure::WithKind;

/// Returns the slice of a list's or map's child array that `offsets` cover.
fn spanned_items(values: &dyn Array, offsets: &[i32]) -> ArrayRef {
    let start = offsets[0] as usize;
    values.slice(start, offsets[offsets.len() - 1] as usize - start)
}

/// Makes `array` null in each row where its enclosing struct is null. `outer` is that struct's null
/// buffer.
pub(crate) fn masked(array: &ArrayRef, outer: Option<&NullBuffer>) -> Result<ArrayRef> {
    if outer.is_none_or(|outer| outer.null_count() == 0) || array.data_type() == &DataType::Null {
        return Ok(array.clone());
    }
    let nulls = NullBuffer::union(outer, array.nulls());
    Ok(match array.data_type() {
        // Arrow's validation rejects new nulls on a sliced boolean array, so the bits are copied.
        DataType::Boolean => {
            let bits = BooleanBuffer::new(array.as_boolean().values().sliced(), 0, array.len());
            Arc::new(BooleanArray::new(bits, nulls))
        }
        // A run-end encoded array has no null buffer, so it is expanded first.
        DataType::RunEndEncoded(_, values) => {
            masked(&cast(array, values.data_type()).or_invalid()?, outer)?
        }
        _ => make_array(array.to_data().into_builder().nulls(nulls).build().or_invalid()?),
    })
}

/// Finds the array for the field `id`, which may be nested in structs. `fields` is the schema of
/// `columns`.
pub(crate) fn column_by_id(fields: &[Field], columns: &[ArrayRef], id: i32) -> Result<ArrayRef> {
    fn search(fields: &[Field], columns: &[ArrayRef], id: i32) -> Option<Result<ArrayRef>> {
        fields.iter().zip(columns).find_map(|(field, column)| {
            if field.id == id {
                return Some(Ok(column.clone()));
            }
            let found = search(field.ty.children(), column.as_struct_opt()?.columns(), id)?;
            Some(found.and_then(|found| masked(&found, column.nulls())))
        })
    }
    search(fields, columns, id)
        .unwrap_or_else(|| Err(Error::corrupt(format!("the schema has no field {id}"))))
}

/// Replaces the column at `path` with `new`. `columns` has one array for each of `fields`. `path`
/// starts at one of `fields`, and may descend through structs. If `fills_structs` is set, each null
/// struct on the path becomes a non-null struct whose other fields are null.
pub(crate) fn replace_column(
    fields: &[Field],
    columns: &mut [ArrayRef],
    path: &[&Field],
    new: ArrayRef,
    fills_structs: bool,
) -> Result<()> {
    let [outermost, rest @ ..] = path else { return Ok(()) };
    let Some((field, column)) = fields.iter().zip(columns).find(|(it, _)| it.id == outermost.id)
    else {
        return Err(Error::corrupt(format!("the schema has no field {}", outermost.id)));
    };
    *column = match column.as_struct_opt().filter(|_| !rest.is_empty()) {
        Some(parent) => {
            let (arrow_fields, mut children, mut nulls) = parent.clone().into_parts();
            if let Some(nulls) = nulls.take_if(|_| fills_structs) {
                children =
                    children.iter().map(|it| masked(it, Some(&nulls))).collect::<Result<_>>()?;
            }
            replace_column(field.ty.children(), &mut children, rest, new, fills_structs)?;
            let parent = StructArray::try_new(arrow_fields, children, nulls).or_invalid();
            Arc::new(parent.map_err(|error| error.in_column(&field.name))?)
        }
        None => new,
    };
    Ok(())
}
