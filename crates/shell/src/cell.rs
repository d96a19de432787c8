//! Formatting one value of an Arrow array as JSON or text. `growler append` and filters can parse
//! the output back to the same value.
//!
//! A SQL query can also return types that Iceberg lacks. Their values get Arrow's own formatting.

use growler::arrow::array::{Array, AsArray};
use growler::arrow::datatypes::{
    DataType as A, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use growler::arrow::util::display::{ArrayFormatter, FormatOptions};
use growler::{Error, Result};
use growler_format::{PrimitiveType as T, ValueRef};
use serde_json::Value as Json;

/// Whether the value at `row` is null. Unlike `Array::is_null`, this also finds the nulls that
/// null, dictionary, run-end and union arrays do not record in their own bitmap.
pub fn is_null(array: &dyn Array, row: usize) -> bool {
    match array.data_type() {
        A::Null => true,
        A::Dictionary(..) | A::RunEndEncoded(..) | A::Union(..) => {
            array.slice(row, 1).logical_null_count() > 0
        }
        _ => array.is_null(row),
    }
}

/// The value as text, or `None` for null. A struct, list or map is JSON text.
pub fn text(field: &Field, array: &dyn Array, row: usize) -> Result<Option<String>> {
    if is_null(array, row) {
        return Ok(None);
    }
    Ok(Some(match primitive(field, array, row) {
        Some((ty, value)) => value.to_text(&ty),
        None => match json(field, array, row)? {
            Json::String(text) => text,
            nested => nested.to_string(),
        },
    }))
}

/// The value as JSON.
pub fn json(field: &Field, array: &dyn Array, row: usize) -> Result<Json> {
    if is_null(array, row) {
        return Ok(Json::Null);
    }
    match field.data_type() {
        A::Struct(fields) => {
            let children = fields.iter().zip(array.as_struct().columns());
            children.map(|(child, values)| Ok((child.name(), json(child, values, row)?))).collect()
        }
        A::List(element) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| json(element, &items, item)).collect()
        }
        A::Map(..) => {
            let pairs = array.as_map().value(row);
            let entry = |pair| {
                let key = text(&pairs.fields()[0], pairs.column(0), pair)?.unwrap_or_default();
                Ok((key, json(&pairs.fields()[1], pairs.column(1), pair)?))
            };
            (0..pairs.len()).map(entry).collect()
        }
        _ => match primitive(field, array, row) {
            Some((ty, value)) => Ok(value.to_json(&ty)),
            None => ArrayFormatter::try_new(array, &FormatOptions::new())
                .and_then(|formatter| formatter.value(row).try_to_string())
                .map(Json::String)
                .map_err(|error| Error::invalid(error).in_column(field.name())),
        },
    }
}

/// Returns the value at `row` with its Iceberg type, or `None` if the array is not of a primitive
/// Iceberg type. The value must not be null.
pub fn primitive<'a>(field: &Field, array: &'a dyn Array, row: usize) -> Option<(T, ValueRef<'a>)> {
    use ValueRef::{Boolean, Bytes, Decimal, Float, Integer};

    let is_utc = |zone: Option<&str>| matches!(zone, None | Some("UTC" | "+00:00"));
    Some(match field.data_type() {
        A::Boolean => (T::Boolean, Boolean(array.as_boolean().value(row))),
        A::Int32 => (T::Int, Integer(array.as_primitive::<Int32Type>().value(row).into())),
        A::Int64 => (T::Long, Integer(array.as_primitive::<Int64Type>().value(row))),
        A::Float32 => (T::Float, Float(array.as_primitive::<Float32Type>().value(row).into())),
        A::Float64 => (T::Double, Float(array.as_primitive::<Float64Type>().value(row))),
        A::Decimal128(precision, scale) => {
            let ty = T::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? };
            (ty, Decimal(array.as_primitive::<Decimal128Type>().value(row)))
        }
        A::Date32 => (T::Date, Integer(array.as_primitive::<Date32Type>().value(row).into())),
        A::Time64(TimeUnit::Microsecond) => {
            (T::Time, Integer(array.as_primitive::<Time64MicrosecondType>().value(row)))
        }
        A::Timestamp(TimeUnit::Nanosecond, zone) if is_utc(zone.as_deref()) => {
            let ty = if zone.is_some() { T::TimestamptzNs } else { T::TimestampNs };
            (ty, Integer(array.as_primitive::<TimestampNanosecondType>().value(row)))
        }
        A::Timestamp(TimeUnit::Microsecond, zone) if is_utc(zone.as_deref()) => {
            let ty = if zone.is_some() { T::Timestamptz } else { T::Timestamp };
            (ty, Integer(array.as_primitive::<TimestampMicrosecondType>().value(row)))
        }
        A::Utf8 => (T::String, Bytes(array.as_string::<i32>().value(row).as_bytes())),
        A::Utf8View => (T::String, Bytes(array.as_string_view().value(row).as_bytes())),
        A::Binary => (T::Binary, Bytes(array.as_binary::<i32>().value(row))),
        A::FixedSizeBinary(_) => {
            let is_uuid = field.extension_type_name() == Some("arrow.uuid");
            let ty = if is_uuid { T::Uuid } else { T::Binary };
            (ty, Bytes(array.as_fixed_size_binary().value(row)))
        }
        _ => return None,
    })
}
