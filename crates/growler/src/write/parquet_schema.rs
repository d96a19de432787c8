//! Converting Iceberg types to Parquet types.

use std::sync::Arc;

use growler_format::{Error, Field, PrimitiveType as T, Result, Schema, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use crate::io::failure::WithKind;

pub(super) fn parquet_schema(schema: &Schema) -> Result<SchemaDescriptor> {
    let root =
        ParquetType::group_type_builder("table").with_fields(parquet_fields(schema.fields())?);
    Ok(SchemaDescriptor::new(Arc::new(root.build().or_invalid()?)))
}

fn parquet_fields(fields: &[Field]) -> Result<Vec<TypePtr>> {
    let convert =
        |field: &Field| parquet_field(field).map_err(|error| error.in_column(&field.name));
    fields.iter().map(|field| convert(field).map(Arc::new)).collect()
}

/// Converts a field as the Iceberg spec prescribes. Arrow's converter cannot be used, because it
/// differs for UUIDs, small decimals and the names of the groups inside lists and maps.
fn parquet_field(field: &Field) -> Result<ParquetType> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let children = parquet_fields(field.ty.children())?;
    let repeated = |name: &str, children| {
        let group = ParquetType::group_type_builder(name)
            .with_repetition(Repetition::REPEATED)
            .with_fields(children);
        Ok::<_, Error>(vec![Arc::new(group.build().or_invalid()?)])
    };
    let (logical, children) = match &field.ty {
        Type::Primitive(ty) => return parquet_leaf(field, ty, repetition),
        Type::Struct(_) => (None, children),
        Type::List(_) => (Some(LogicalType::List), repeated("list", children)?),
        Type::Map(_) => (Some(LogicalType::Map), repeated("key_value", children)?),
    };
    let group = ParquetType::group_type_builder(&field.name)
        .with_repetition(repetition)
        .with_id(Some(field.id));
    group.with_logical_type(logical).with_fields(children).build().or_invalid()
}

fn parquet_leaf(field: &Field, ty: &T, repetition: Repetition) -> Result<ParquetType> {
    let (precision, scale) = match ty {
        T::Decimal { precision, scale } => ((*precision).into(), (*scale).into()),
        _ => (-1, -1),
    };
    let decimal = || Some(LogicalType::decimal(scale, precision));
    let timestamp = |is_utc, unit| (Physical::INT64, Some(LogicalType::timestamp(is_utc, unit)));
    let (physical, logical) = match ty {
        T::Boolean => (Physical::BOOLEAN, None),
        T::Int => (Physical::INT32, None),
        T::Long => (Physical::INT64, None),
        T::Float => (Physical::FLOAT, None),
        T::Double => (Physical::DOUBLE, None),
        T::Decimal { precision: ..=9, .. } => (Physical::INT32, decimal()),
        T::Decimal { precision: ..=18, .. } => (Physical::INT64, decimal()),
        T::Decimal { .. } => (Physical::FIXED_LEN_BYTE_ARRAY, decimal()),
        T::Date => (Physical::INT32, Some(LogicalType::Date)),
        T::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        T::Timestamp | T::Timestamptz => timestamp(*ty == T::Timestamptz, TimeUnit::MICROS),
        T::TimestampNs | T::TimestamptzNs => timestamp(*ty == T::TimestamptzNs, TimeUnit::NANOS),
        T::String => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        T::Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)),
        T::Fixed(_) => (Physical::FIXED_LEN_BYTE_ARRAY, None),
        T::Binary => (Physical::BYTE_ARRAY, None),
        T::Unknown => (Physical::INT32, Some(LogicalType::Unknown)),
        other => return Err(Error::unsupported(format!("{other} columns are not supported"))),
    };
    let length = ty.fixed_length().filter(|_| physical == Physical::FIXED_LEN_BYTE_ARRAY);
    let leaf = ParquetType::primitive_type_builder(&field.name, physical)
        .with_repetition(repetition)
        .with_id(Some(field.id));
    let leaf =
        leaf.with_logical_type(logical).with_length(length.map_or(-1, |length| length as i32));
    leaf.with_precision(precision).with_scale(scale).build().or_invalid()
}
