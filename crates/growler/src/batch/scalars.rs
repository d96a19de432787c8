//! Converting between single Iceberg values and Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray,
    FixedSizeBinaryArray, FixedSizeBinaryBuilder, ListArray, MapArray, PrimitiveArray, StringArray,
    StructArray, UInt32Array, make_array, new_empty_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType as A, Decimal128Type, Float32Type, Float64Type,
    Int32Type, Int64Type,
};
use growler_format::{Error, Field, PrimitiveType, Result, Type, Value, ValueRef};
use serde_json::Value as Json;

use super::{Variants, arrow_field, arrow_type};
use crate::io::failure::WithKind;

/// A view of an Arrow array that gives each row as an Iceberg value.
pub(crate) struct Scalars {
    pub(super) values: Values,
    pub(super) nulls: Option<NullBuffer>,
}

pub(super) enum Values {
    Boolean(BooleanBuffer),
    Int(ScalarBuffer<i32>),
    Long(ScalarBuffer<i64>),
    Float(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>),
    Bytes(BinaryArray),
    Fixed(FixedSizeBinaryArray),
    /// A nested or all-null column, of which only the nulls matter.
    Opaque,
}

impl Scalars {
    pub(crate) fn new(array: &dyn Array) -> Self {
        fn buffer<T: ArrowNativeType>(data: &ArrayData) -> ScalarBuffer<T> {
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        let values = match array.data_type() {
            A::Boolean => Values::Boolean(array.as_boolean().values().clone()),
            A::Int32 | A::Date32 | A::Time32(_) => Values::Int(buffer(&array.to_data())),
            A::Int64 | A::Date64 | A::Time64(_) | A::Timestamp(..) => {
                Values::Long(buffer(&array.to_data()))
            }
            A::Float32 => Values::Float(buffer(&array.to_data())),
            A::Float64 => Values::Double(buffer(&array.to_data())),
            A::Decimal128(..) => Values::Decimal(buffer(&array.to_data())),
            A::Utf8 => Values::Bytes(array.as_string::<i32>().clone().into()),
            A::Binary => Values::Bytes(array.as_binary().clone()),
            A::FixedSizeBinary(_) => Values::Fixed(array.as_fixed_size_binary().clone()),
            _ => Values::Opaque,
        };
        Self { values, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0) }
    }

    #[inline(always)]
    pub(crate) fn get(&self, row: usize) -> Option<ValueRef<'_>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        Some(match &self.values {
            Values::Boolean(values) => ValueRef::Boolean(values.value(row)),
            Values::Int(values) => ValueRef::Integer(values[row].into()),
            Values::Long(values) => ValueRef::Integer(values[row]),
            Values::Float(values) => ValueRef::Float(values[row].into()),
            Values::Double(values) => ValueRef::Float(values[row]),
            Values::Decimal(values) => ValueRef::Decimal(values[row]),
            Values::Bytes(values) => ValueRef::Bytes(values.value(row)),
            Values::Fixed(values) => ValueRef::Bytes(values.value(row)),
            Values::Opaque => ValueRef::Boolean(true),
        })
    }

    pub(crate) fn count_nans(&self) -> usize {
        match &self.values {
            Values::Float(values) => self.nans_among(values, f32::is_nan),
            Values::Double(values) => self.nans_among(values, f64::is_nan),
            _ => 0,
        }
    }

    fn nans_among<F: Copy>(&self, values: &[F], is_nan: impl Fn(F) -> bool) -> usize {
        // NaNs are rare, so first look for one in a quick loop without branches. The slower count,
        // which skips null rows, runs only if that loop finds a NaN.
        if !values.iter().fold(false, |any, value| any | is_nan(*value)) {
            return 0;
        }
        let is_valid = |row: usize| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        (0..values.len()).filter(|row| is_nan(values[*row]) && is_valid(*row)).count()
    }
}

/// Builds an array of type `ty` from values that already have that type.
pub(crate) fn build(
    ty: &PrimitiveType,
    values: impl Iterator<Item = Result<Option<Value>>>,
) -> Result<ArrayRef> {
    fn numbers<P: ArrowPrimitiveType>(
        data_type: A,
        values: impl Iterator<Item = Result<Option<Value>>>,
        native: impl Fn(Value) -> Option<P::Native>,
    ) -> Result<ArrayRef> {
        let values = values
            .map(|value| value?.map(|value| native(value).ok_or_else(wrong_type)).transpose());
        let array = values.collect::<Result<PrimitiveArray<P>>>()?;
        Ok(make_array(array.into_data().into_builder().data_type(data_type).build().or_invalid()?))
    }
    fn wrong_type() -> Error {
        Error::corrupt("a value does not have its column's type")
    }
    let integer = |value: Value| value.as_ref().as_integer();
    let float = |value: Value| if let Value::Float(float) = value { Some(float) } else { None };
    let bytes =
        |value: Value| if let Value::Bytes(bytes) = value { Ok(bytes) } else { Err(wrong_type()) };
    match arrow_type(ty)? {
        A::Null => Ok(new_null_array(&A::Null, values.count())),
        A::Struct(_) => Variants::from_joined(values.map(|value| value?.map(bytes).transpose()))
            .map(Variants::into_array),
        A::Boolean => {
            let values = values.map(|value| Ok(value?.map(|value| value == Value::Boolean(true))));
            Ok(Arc::new(values.collect::<Result<BooleanArray>>()?))
        }
        data_type @ (A::Int32 | A::Date32) => {
            numbers::<Int32Type>(data_type, values, |value| integer(value)?.try_into().ok())
        }
        data_type @ A::Decimal128(..) => numbers::<Decimal128Type>(data_type, values, integer),
        data_type @ A::Float32 => {
            numbers::<Float32Type>(data_type, values, |value| Some(float(value)? as f32))
        }
        data_type @ A::Float64 => numbers::<Float64Type>(data_type, values, float),
        A::FixedSizeBinary(length) => {
            let mut builder = FixedSizeBinaryBuilder::with_capacity(0, length);
            for value in values {
                match value? {
                    Some(value) => builder.append_value(bytes(value)?).or_invalid()?,
                    None => builder.append_null(),
                }
            }
            Ok(Arc::new(builder.finish()))
        }
        data_type @ (A::Utf8 | A::Binary) => {
            let mut builder = BinaryBuilder::new();
            for value in values {
                builder.append_option(value?.map(bytes).transpose()?);
            }
            Ok(match data_type {
                A::Utf8 => Arc::new(StringArray::try_from_binary(builder.finish()).or_invalid()?),
                _ => Arc::new(builder.finish()),
            })
        }
        data_type => {
            numbers::<Int64Type>(data_type, values, |value| integer(value)?.try_into().ok())
        }
    }
}

/// Returns an array of length `rows` that holds `value` in every row.
pub(crate) fn constant(ty: &PrimitiveType, value: Option<Value>, rows: usize) -> Result<ArrayRef> {
    repeat(&build(ty, [Ok(value)].into_iter())?, rows)
}

fn repeat(one: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    take(one, &UInt32Array::from(vec![0; rows]), None).or_invalid()
}

/// Returns an array that repeats the default of `field`. The array is all null if the field has no
/// default. `which` picks the initial default or the write default.
pub(crate) fn default_values(
    field: &Field,
    which: fn(&Field) -> Option<&Json>,
    rows: usize,
) -> Result<ArrayRef> {
    match which(field) {
        Some(json) => repeat(&from_json(field, json, which)?, rows),
        None => Ok(new_null_array(arrow_field(field)?.data_type(), rows)),
    }
}

/// Builds an array of one row from a default in the spec's JSON form.
fn from_json(field: &Field, json: &Json, which: fn(&Field) -> Option<&Json>) -> Result<ArrayRef> {
    let each = |field: &Field, items: &Json| {
        let not_a_list = || Error::corrupt(format!("the default {items} is not a list"));
        let items = items.as_array().ok_or_else(not_a_list)?;
        let mut arrays = vec![new_empty_array(arrow_field(field)?.data_type())];
        for item in items {
            arrays.push(from_json(field, item, which)?);
        }
        concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).or_corrupt()
    };
    Ok(match (&field.ty, arrow_field(field)?.data_type().clone()) {
        (_, data_type) if json.is_null() => new_null_array(&data_type, 1),
        (Type::Primitive(ty), _) => build(ty, [Value::from_json(ty, json).map(Some)].into_iter())?,
        (Type::Struct(fields), A::Struct(arrow)) => {
            let child = |child: &Field| {
                let given = json.get(child.id.to_string()).or(which(child));
                from_json(child, given.unwrap_or(&Json::Null), which)
            };
            let columns = fields.iter().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(arrow, columns, None).or_corrupt()?)
        }
        (Type::List(element), A::List(arrow)) => {
            let values = each(element, json)?;
            let offsets = OffsetBuffer::from_lengths([values.len()]);
            Arc::new(ListArray::try_new(arrow, offsets, values, None).or_corrupt()?)
        }
        (Type::Map(entry), A::Map(arrow, _)) => {
            let pairs = vec![each(&entry[0], &json["keys"])?, each(&entry[1], &json["values"])?];
            map_array(arrow, OffsetBuffer::from_lengths([pairs[0].len()]), pairs, None)?
        }
        (_, data_type) => new_null_array(&data_type, 1),
    })
}

/// Builds a map array from its keys and its values.
pub(crate) fn map_array(
    entries: arrow::datatypes::FieldRef,
    offsets: OffsetBuffer<i32>,
    keys_and_values: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let A::Struct(fields) = entries.data_type() else {
        return Err(Error::invalid("a map needs a key and a value"));
    };
    let pairs = StructArray::try_new(fields.clone(), keys_and_values, None).or_invalid()?;
    Ok(Arc::new(MapArray::try_new(entries, offsets, pairs, nulls, false).or_invalid()?))
}
