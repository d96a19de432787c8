//! Converting Iceberg types to Parquet types.

use std::sync::Arc;

use growler_format::properties::Shredding;
use growler_format::{Error, Field, PrimitiveType as T, Result, Schema, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use super::shredding::ShreddedColumns;
use crate::batch::extension::{METADATA, TYPED_VALUE, VALUE};
use crate::io::failure::WithKind;

pub(super) fn parquet_schema(
    schema: &Schema,
    shredded: &ShreddedColumns,
) -> Result<SchemaDescriptor> {
    let root = ParquetType::group_type_builder("table")
        .with_fields(parquet_fields(schema.fields(), shredded)?);
    Ok(SchemaDescriptor::new(Arc::new(root.build().or_invalid()?)))
}

fn parquet_fields(fields: &[Field], shredded: &ShreddedColumns) -> Result<Vec<TypePtr>> {
    let convert = |field: &Field| {
        parquet_field(field, shredded).map_err(|error| error.in_column(&field.name))
    };
    fields.iter().map(|field| convert(field).map(Arc::new)).collect()
}

/// Converts a field as the Iceberg spec prescribes. Arrow's converter cannot be used, because it
/// differs for UUIDs, small decimals and the names of the groups inside lists and maps.
fn parquet_field(field: &Field, shredded: &ShreddedColumns) -> Result<ParquetType> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let children = parquet_fields(field.ty.children(), shredded)?;
    let repeated = |name: &str, children| {
        let group = ParquetType::group_type_builder(name)
            .with_repetition(Repetition::REPEATED)
            .with_fields(children);
        Ok::<_, Error>(vec![Arc::new(group.build().or_invalid()?)])
    };
    let (logical, children) = match &field.ty {
        Type::Primitive(T::Variant) => {
            (Some(LogicalType::variant(Some(1))), variant_parts(shredded.get(field.id))?)
        }
        Type::Primitive(ty) => return parquet_leaf(&field.name, Some(field.id), ty, repetition),
        Type::Struct(_) => (None, children),
        Type::List(_) => (Some(LogicalType::List), repeated("list", children)?),
        Type::Map(_) => (Some(LogicalType::Map), repeated("key_value", children)?),
    };
    let group = ParquetType::group_type_builder(&field.name)
        .with_repetition(repetition)
        .with_id(Some(field.id));
    group.with_logical_type(logical).with_fields(children).build().or_invalid()
}

/// The parts of a variant, which have no field ids.
fn variant_parts(shredding: Option<&Shredding>) -> Result<Vec<TypePtr>> {
    let bytes = |name| parquet_leaf(name, None, &T::Binary, Repetition::REQUIRED).map(Arc::new);
    let rest = shredding.map_or_else(|| Ok(vec![bytes(VALUE)?]), shredded_parts)?;
    Ok([vec![bytes(METADATA)?], rest].concat())
}

fn shredded_parts(shredding: &Shredding) -> Result<Vec<TypePtr>> {
    let group = |name: &str, repetition, fields| {
        let group = ParquetType::group_type_builder(name).with_repetition(repetition);
        group.with_fields(fields).build().or_invalid()
    };
    let typed = match shredding {
        Shredding::Scalar(ty) => parquet_leaf(TYPED_VALUE, None, ty, Repetition::OPTIONAL)?,
        Shredding::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| {
                group(key, Repetition::REQUIRED, shredded_parts(field)?).map(Arc::new)
            });
            group(TYPED_VALUE, Repetition::OPTIONAL, fields.collect::<Result<_>>()?)?
        }
    };
    Ok(vec![parquet_leaf(VALUE, None, &T::Binary, Repetition::OPTIONAL)?.into(), typed.into()])
}

fn parquet_leaf(
    name: &str,
    id: Option<i32>,
    ty: &T,
    repetition: Repetition,
) -> Result<ParquetType> {
    let (precision, scale) = match ty {
        T::Decimal { precision, scale } => ((*precision).into(), (*scale).into()),
        _ => (-1, -1),
    };
    let decimal = || Some(LogicalType::decimal(scale, precision));
    let timestamp = |is_utc, unit| (Physical::INT64, Some(LogicalType::timestamp(is_utc, unit)));
    let named = |crs: &str| (crs != T::DEFAULT_CRS).then(|| crs.to_owned());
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
        T::Geometry { crs } => (Physical::BYTE_ARRAY, Some(LogicalType::geometry(named(crs)))),
        T::Geography { crs, edges } => {
            let edges = edges.name().parse().or_invalid()?;
            (Physical::BYTE_ARRAY, Some(LogicalType::geography(named(crs), Some(edges))))
        }
        T::Unknown => (Physical::INT32, Some(LogicalType::Unknown)),
        other => return Err(Error::unsupported(format!("{other} columns are not supported"))),
    };
    let length = ty.fixed_length().filter(|_| physical == Physical::FIXED_LEN_BYTE_ARRAY);
    let leaf =
        ParquetType::primitive_type_builder(name, physical).with_repetition(repetition).with_id(id);
    let leaf =
        leaf.with_logical_type(logical).with_length(length.map_or(-1, |length| length as i32));
    leaf.with_precision(precision).with_scale(scale).build().or_invalid()
}
