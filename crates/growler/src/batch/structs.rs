//! Between batches and a program's own `Serialize` and `Deserialize` structs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{DataType as A, Field as ArrowField, FieldRef};
use growler_format::{Result, Schema, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use uuid::Uuid;

use super::map_array;
use super::schema::is_uuid;
use crate::failure::Blame;

/// The rows with the types that serde shows, in which times, UUIDs and decimals are text. Fitting
/// them to `schema` is left to the one place that does so for all input, and refuses any loss.
pub(crate) fn to_batch<T: Serialize>(rows: &[T], schema: &Schema) -> Result<RecordBatch> {
    // A flattened struct serialises as a map, and so does a JSON object.
    let has_maps = schema.columns().iter().any(|column| matches!(column.field.ty, Type::Map(_)));
    let options = TracingOptions::default()
        .allow_null_fields(true)
        .enums_without_data_as_strings(true)
        .coerce_numbers(true)
        .map_as_struct(!has_maps);
    let fields = Vec::<FieldRef>::from_samples(rows, options).or_invalid()?;
    serde_arrow::to_record_batch(&fields, &rows).or_invalid()
}

pub(crate) fn from_batch<T: DeserializeOwned>(batch: RecordBatch) -> Result<Vec<T>> {
    let rows = uuids_as_text(&batch.into())?;
    serde_arrow::from_arrow(rows.fields(), rows.columns()).or_invalid()
}

/// `Uuid` deserialises from text.
fn uuids_as_text(parent: &StructArray) -> Result<StructArray> {
    let children =
        parent.fields().iter().zip(parent.columns()).map(|(field, array)| rewrite(field, array));
    let (fields, columns): (Vec<_>, _) = children.collect::<Result<_>>()?;
    StructArray::try_new_with_length(fields.into(), columns, parent.nulls().cloned(), parent.len())
        .or_invalid()
}

fn rewrite(field: &ArrowField, array: &ArrayRef) -> Result<(FieldRef, ArrayRef)> {
    let nulls = array.nulls().cloned();
    let array: ArrayRef = match field.data_type() {
        _ if is_uuid(field) => {
            let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
            Arc::new(array.as_fixed_size_binary().iter().map(text).collect::<StringArray>())
        }
        A::Struct(_) => Arc::new(uuids_as_text(array.as_struct())?),
        A::List(element) => {
            let list = array.as_list::<i32>();
            let (element, values) = rewrite(element, list.values())?;
            Arc::new(
                ListArray::try_new(element, list.offsets().clone(), values, nulls).or_invalid()?,
            )
        }
        A::Map(entries, _) => {
            let pairs = uuids_as_text(array.as_map().entries())?;
            let entries = ArrowField::new(entries.name(), pairs.data_type().clone(), false);
            map_array(
                entries.into(),
                array.as_map().offsets().clone(),
                pairs.columns().to_vec(),
                nulls,
            )?
        }
        _ => array.clone(),
    };
    Ok((
        ArrowField::new(field.name(), array.data_type().clone(), field.is_nullable()).into(),
        array,
    ))
}
