//! One value of a batch as JSON or text, in the forms that `append` and filters read back.

use growler::arrow::array::{Array, AsArray};
use growler::arrow::datatypes::{
    DataType as A, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use growler_format::{PrimitiveType as T, ValueRef};
use serde_json::Value as Json;

/// A column of type `unknown` has no bitmap to say so.
pub(super) fn is_null(array: &dyn Array, row: usize) -> bool {
    array.is_null(row) || array.data_type() == &A::Null
}

/// `None` for null.
pub(super) fn text(field: &Field, array: &dyn Array, row: usize) -> Option<String> {
    match primitive(field, array, row) {
        Some((ty, value)) => array.is_valid(row).then(|| value.to_text(&ty)),
        None => Some(json(field, array, row))
            .filter(|json| !json.is_null())
            .map(|json| json.to_string()),
    }
}

pub(super) fn json(field: &Field, array: &dyn Array, row: usize) -> Json {
    if array.is_null(row) {
        return Json::Null;
    }
    match field.data_type() {
        A::Struct(fields) => fields
            .iter()
            .zip(array.as_struct().columns())
            .map(|(it, values)| (it.name(), json(it, values, row)))
            .collect(),
        A::List(element) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| json(element, &items, item)).collect()
        }
        A::Map(..) => {
            let pairs = array.as_map().value(row);
            let (fields, keys, values) = (pairs.fields(), pairs.column(0), pairs.column(1));
            (0..pairs.len())
                .map(|pair| {
                    (
                        text(&fields[0], keys, pair).unwrap_or_default(),
                        json(&fields[1], values, pair),
                    )
                })
                .collect()
        }
        _ => primitive(field, array, row).map_or(Json::Null, |(ty, value)| value.to_json(&ty)),
    }
}

fn primitive<'a>(field: &Field, array: &'a dyn Array, row: usize) -> Option<(T, ValueRef<'a>)> {
    let is_uuid = field.extension_type_name() == Some("arrow.uuid");
    Some(match field.data_type() {
        A::Boolean => (T::Boolean, ValueRef::Boolean(array.as_boolean().value(row))),
        A::Int32 => {
            (T::Int, ValueRef::Integer(array.as_primitive::<Int32Type>().value(row).into()))
        }
        A::Int64 => (T::Long, ValueRef::Integer(array.as_primitive::<Int64Type>().value(row))),
        A::Float32 => {
            (T::Float, ValueRef::Float(array.as_primitive::<Float32Type>().value(row).into()))
        }
        A::Float64 => (T::Double, ValueRef::Float(array.as_primitive::<Float64Type>().value(row))),
        A::Decimal128(precision, scale) => {
            let ty = T::Decimal { precision: *precision, scale: scale.unsigned_abs() };
            (ty, ValueRef::Decimal(array.as_primitive::<Decimal128Type>().value(row)))
        }
        A::Date32 => {
            (T::Date, ValueRef::Integer(array.as_primitive::<Date32Type>().value(row).into()))
        }
        A::Time64(_) => {
            (T::Time, ValueRef::Integer(array.as_primitive::<Time64MicrosecondType>().value(row)))
        }
        A::Timestamp(TimeUnit::Nanosecond, zone) => {
            let ty = if zone.is_some() { T::TimestamptzNs } else { T::TimestampNs };
            (ty, ValueRef::Integer(array.as_primitive::<TimestampNanosecondType>().value(row)))
        }
        A::Timestamp(_, zone) => {
            let ty = if zone.is_some() { T::Timestamptz } else { T::Timestamp };
            (ty, ValueRef::Integer(array.as_primitive::<TimestampMicrosecondType>().value(row)))
        }
        A::Utf8 => (T::String, ValueRef::Bytes(array.as_string::<i32>().value(row).as_bytes())),
        A::Binary => (T::Binary, ValueRef::Bytes(array.as_binary::<i32>().value(row))),
        A::FixedSizeBinary(_) => (
            if is_uuid { T::Uuid } else { T::Binary },
            ValueRef::Bytes(array.as_fixed_size_binary().value(row)),
        ),
        _ => return None,
    })
}
