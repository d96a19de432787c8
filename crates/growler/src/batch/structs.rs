//! Between batches and a program's own `Serialize` and `Deserialize` structs.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, ListArray, RecordBatch, StringArray, StructArray,
    UInt8Array,
};
use arrow::datatypes::{DataType as A, Field as ArrowField, FieldRef};
use growler_format::{Field, PrimitiveType as T, Result, Schema, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use uuid::Uuid;

use super::map_array;
use super::schema::is_uuid;
use crate::failure::Blame;

/// The rows with the types that serde shows, in which times, UUIDs and decimals are text. Fitting
/// them to `schema` is left to the one place that does so for all input, and refuses any loss.
pub(crate) fn to_batch<R: Serialize>(rows: &[R], schema: &Schema) -> Result<RecordBatch> {
    // A flattened struct serialises as a map, and so does a JSON object.
    let has_maps = schema.columns().iter().any(|column| matches!(column.field.ty, Type::Map(_)));
    let trace = |mixed_numbers: bool, map_as_struct: bool| {
        let options = TracingOptions::default()
            .allow_null_fields(true)
            .enums_without_data_as_strings(true)
            .coerce_numbers(mixed_numbers)
            .map_as_struct(map_as_struct);
        let traced = Vec::<FieldRef>::from_samples(rows, options)?;
        Ok(steer_fields(&traced, schema.fields(), mixed_numbers))
    };
    // Only rows without a fixed type, such as JSON, need a later try.
    let fields: Result<_, serde_arrow::Error> =
        trace(false, !has_maps).or_else(|_| trace(true, !has_maps)).or_else(|_| trace(true, true));
    serde_arrow::to_record_batch(&fields.or_invalid()?, &rows).or_invalid()
}

fn steer_fields(traced: &[FieldRef], fields: &[Field], mixed_numbers: bool) -> Vec<FieldRef> {
    let steered = traced.iter().map(|traced| match Schema::position(fields, traced.name()) {
        Ok(Some(position)) => steer(traced, &fields[position].ty, mixed_numbers),
        _ => traced.clone(),
    });
    steered.collect()
}

/// Corrects the type that some rows suggest for a column of type `ty`, where they cannot show it.
fn steer(traced: &FieldRef, ty: &Type, mixed_numbers: bool) -> FieldRef {
    let inner = |traced: &FieldRef, field: &Field| steer(traced, &field.ty, mixed_numbers);
    let map = |key: A, value: A| {
        let pair = vec![ArrowField::new("key", key, false), ArrowField::new("value", value, true)];
        A::Map(ArrowField::new_struct("entries", pair, false).into(), false)
    };
    let data_type = match (traced.data_type(), ty) {
        // An enum of which the rows lack a variant. As a union, its values would pass for nulls.
        (A::Union(..), _) => A::Utf8,
        // `Vec<u8>` and `[u8; N]`.
        (
            A::List(_) | A::LargeList(_) | A::Struct(_),
            Type::Primitive(T::Binary | T::Fixed(_) | T::Uuid),
        ) => A::Binary,
        // A double would round the large integers among them.
        (A::Float64, Type::Primitive(T::Long | T::Decimal { .. })) if mixed_numbers => A::Utf8,
        (A::Struct(children), Type::Struct(fields)) => {
            A::Struct(steer_fields(children, fields, mixed_numbers).into())
        }
        (A::List(item) | A::LargeList(item), Type::List(element)) => A::List(inner(item, element)),
        (A::Map(entries, _), Type::Map(entry)) => match entries.data_type() {
            A::Struct(pair) if pair.len() == 2 => {
                let [key, value] =
                    [0, 1].map(|it| inner(&pair[it], &entry[it]).data_type().clone());
                // Maps that are all empty show no type for their keys.
                map(if key == A::Null { A::Utf8 } else { key }, value)
            }
            _ => return traced.clone(),
        },
        (A::Struct(_), Type::Map(entry)) if entry[1].ty.as_primitive().is_some() => {
            map(A::Utf8, A::Utf8)
        }
        _ => return traced.clone(),
    };
    ArrowField::new(traced.name(), data_type, true).into()
}

pub(crate) fn from_batch<R: DeserializeOwned>(batch: RecordBatch) -> Result<Vec<R>> {
    let rows = for_serde(&batch.into())?;
    serde_arrow::from_arrow(rows.fields(), rows.columns()).or_invalid()
}

/// `Uuid` deserialises only from text, and `[u8; N]` only from a list.
fn for_serde(parent: &StructArray) -> Result<StructArray> {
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
        A::FixedSizeBinary(length) => {
            let bytes = array.as_fixed_size_binary().values().clone();
            let bytes = Arc::new(UInt8Array::new(bytes.into(), None));
            let item = ArrowField::new_list_field(A::UInt8, false).into();
            Arc::new(FixedSizeListArray::try_new(item, *length, bytes, nulls).or_invalid()?)
        }
        A::Struct(_) => Arc::new(for_serde(array.as_struct())?),
        A::List(element) => {
            let list = array.as_list::<i32>();
            let (element, values) = rewrite(element, list.values())?;
            Arc::new(
                ListArray::try_new(element, list.offsets().clone(), values, nulls).or_invalid()?,
            )
        }
        A::Map(entries, _) => {
            let pairs = for_serde(array.as_map().entries())?;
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
