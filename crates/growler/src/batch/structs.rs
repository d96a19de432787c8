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

use super::absent::fill_defaults;
use super::field_names::{Descent, FieldNames, field_names};
use super::map_array;
use super::schema::is_uuid;
use crate::io::failure::Blame;

/// The rows with the types that serde shows, in which times, UUIDs and decimals are text. Fitting
/// them to `schema` is left to the one place that does so for all input, and refuses any loss.
/// `rows_before` of the caller's rows came before these.
pub(crate) fn to_batch<R: Serialize>(
    rows: &[R],
    schema: &Schema,
    truncate_nanos: bool,
    rows_before: u64,
) -> Result<RecordBatch> {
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
    let batch = serde_arrow::to_record_batch(&fields.or_invalid()?, &rows).or_invalid()?;
    fill_defaults(batch, rows, schema, truncate_nanos, rows_before)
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
    let rows =
        for_serde(&batch.into(), &Place { path: Vec::new(), field_names: field_names::<R> })?;
    serde_arrow::from_arrow(rows.fields(), rows.columns()).or_invalid()
}

/// A place within the type that rows are read into.
struct Place {
    path: Vec<Descent>,
    field_names: fn(&[Descent]) -> FieldNames,
}

impl Place {
    fn then(&self, step: Descent) -> Self {
        Self { path: self.path.iter().cloned().chain([step]).collect(), ..*self }
    }
}

/// Gives each column the spelling of the field that matches it, which as in a write may differ in
/// letter case.
fn for_serde(parent: &StructArray, place: &Place) -> Result<StructArray> {
    let names = (place.field_names)(&place.path);
    let unmatched = names.iter().filter(|name| parent.column_by_name(name).is_none());
    let unmatched: Vec<(String, &str)> =
        unmatched.map(|name| (name.to_lowercase(), *name)).collect();
    let children = parent.fields().iter().zip(parent.columns()).map(|(field, array)| {
        let (own, lower) = (field.name().as_str(), field.name().to_lowercase());
        let alike = unmatched.iter().find(|(it, _)| *it == lower && !names.contains(&own));
        let name = alike.map_or(own, |(_, name)| name);
        let (field, array) = rewrite(field, array, &place.then(Descent::Field(name.to_owned())))?;
        Ok((Arc::unwrap_or_clone(field).with_name(name), array))
    });
    let (fields, columns): (Vec<_>, _) = children.collect::<Result<_>>()?;
    StructArray::try_new_with_length(fields.into(), columns, parent.nulls().cloned(), parent.len())
        .or_invalid()
}

/// `Uuid` deserialises only from text, and `[u8; N]` only from a list.
fn rewrite(field: &ArrowField, array: &ArrayRef, place: &Place) -> Result<(FieldRef, ArrayRef)> {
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
        A::Struct(_) => Arc::new(for_serde(array.as_struct(), place)?),
        A::List(element) => {
            let list = array.as_list::<i32>();
            let (element, values) = rewrite(element, list.values(), &place.then(Descent::Element))?;
            Arc::new(
                ListArray::try_new(element, list.offsets().clone(), values, nulls).or_invalid()?,
            )
        }
        A::Map(entries, _) => {
            let map = array.as_map();
            let (key, value) = map.entries_fields();
            let place =
                place.then(Descent::MapValue { has_text_keys: key.data_type() == &A::Utf8 });
            let (key, keys) = rewrite(key, map.keys(), &place)?;
            let (value, values) = rewrite(value, map.values(), &place)?;
            let entries = ArrowField::new_struct(entries.name(), vec![key, value], false);
            map_array(entries.into(), map.offsets().clone(), vec![keys, values], nulls)?
        }
        _ => array.clone(),
    };
    Ok((
        ArrowField::new(field.name(), array.data_type().clone(), field.is_nullable()).into(),
        array,
    ))
}
