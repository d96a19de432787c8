//! Converting between Iceberg schemas and Arrow schemas.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{
    DataType as A, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef, TimeUnit,
};
use growler_format::{
    Error, ErrorKind, Field, FormatVersion, PrimitiveType as T, Result, Schema, Type,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::extension::{geospatial_type, is_uuid, is_variant, marked, variant_fields};

pub(crate) fn arrow_schema(fields: &[Field]) -> Result<SchemaRef> {
    Ok(Arc::new(ArrowSchema::new(arrow_fields(fields)?)))
}

fn arrow_fields(fields: &[Field]) -> Result<Fields> {
    fields.iter().map(arrow_field).collect()
}

/// Converts `field` to the Arrow field that a scan returns, with the field id in its metadata.
///
/// ```
/// use growler::arrow::datatypes::DataType;
///
/// let schema: growler::Schema = "day date not null".parse()?;
/// let day = growler::arrow_field(&schema.fields()[0])?;
/// assert_eq!((day.data_type(), day.is_nullable()), (&DataType::Date32, false));
/// # Ok::<(), growler::Error>(())
/// ```
pub fn arrow_field(field: &Field) -> Result<ArrowField> {
    let data_type = match &field.ty {
        Type::Primitive(primitive) => arrow_type(primitive),
        Type::Struct(fields) => arrow_fields(fields).map(A::Struct),
        Type::List(element) => arrow_field(element).map(|element| A::List(element.into())),
        Type::Map(entry) => arrow_fields(entry.as_slice()).map(|entry| {
            A::Map(ArrowField::new("key_value", A::Struct(entry), false).into(), false)
        }),
    };
    let metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]);
    let data_type = data_type.map_err(|error| error.in_column(&field.name))?;
    let arrow = ArrowField::new(&field.name, data_type, !field.required).with_metadata(metadata);
    Ok(field.ty.as_primitive().into_iter().fold(arrow, marked))
}

pub(crate) fn arrow_type(ty: &T) -> Result<A> {
    Ok(match ty {
        T::Boolean => A::Boolean,
        T::Int => A::Int32,
        T::Long => A::Int64,
        T::Float => A::Float32,
        T::Double => A::Float64,
        T::Decimal { precision, scale } => A::Decimal128(*precision, *scale as i8),
        T::Date => A::Date32,
        T::Time => A::Time64(TimeUnit::Microsecond),
        T::Timestamp => A::Timestamp(TimeUnit::Microsecond, None),
        T::Timestamptz => A::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        T::TimestampNs => A::Timestamp(TimeUnit::Nanosecond, None),
        T::TimestamptzNs => A::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        T::String => A::Utf8,
        T::Uuid => A::FixedSizeBinary(16),
        T::Fixed(length) => A::FixedSizeBinary(*length as i32),
        T::Binary | T::Geometry { .. } | T::Geography { .. } => A::Binary,
        T::Variant => A::Struct(variant_fields()),
        T::Unknown => A::Null,
        other => {
            let cause = format!("{other} columns are not supported; select the other columns");
            return Err(Error::unsupported(cause));
        }
    })
}

/// The Iceberg field id that Parquet or Growler gave an Arrow field.
pub(crate) fn field_id(field: &ArrowField) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// Converts an Arrow schema to the schema of a new table that can hold its rows.
///
/// If `version` is below 3, a type that needs version 3 is replaced by an older type. But if the
/// column has the metadata key `growler.declared`, the conversion fails instead.
pub fn iceberg_schema(schema: &ArrowSchema, version: FormatVersion) -> Result<Schema> {
    let fields = schema.fields().iter().map(|field| {
        let converted = iceberg_field(field, version, 0)?;
        if field.metadata().contains_key("growler.declared")
            && let declared = iceberg_field(field, FormatVersion::V3, 0)?.ty
            && declared != converted.ty
        {
            return Err(Error::invalid(format!("type {declared} needs format version 3"))
                .in_column(field.name()));
        }
        Ok(converted)
    });
    Schema::numbered(fields.collect::<Result<_>>()?)
}

fn iceberg_field(field: &ArrowField, version: FormatVersion, depth: usize) -> Result<Field> {
    if depth > 128 {
        return Err(Error::new(ErrorKind::LimitExceeded, "the schema nests too deep"));
    }
    let child = |child: &ArrowField| iceberg_field(child, version, depth + 1);
    let ty = match field.data_type() {
        _ if is_uuid(field) => Ok(T::Uuid.into()),
        _ if version >= FormatVersion::V3 && is_variant(field) => Ok(T::Variant.into()),
        _ if version >= FormatVersion::V3
            && let Some(ty) = geospatial_type(field).transpose() =>
        {
            ty.map(Type::from)
        }
        A::Struct(fields) => {
            fields.iter().map(|field| child(field)).collect::<Result<_>>().map(Type::Struct)
        }
        A::List(element)
        | A::LargeList(element)
        | A::ListView(element)
        | A::LargeListView(element)
        | A::FixedSizeList(element, _) => {
            child(element).map(|element| Type::list(0, element.ty, element.required))
        }
        A::Map(entries, _) => child(entries).and_then(|entries| match entries.ty.children() {
            [key, value] => {
                Ok(Type::map((0, key.ty.clone()), (0, value.ty.clone()), value.required))
            }
            _ => Err(Error::invalid("a map needs a key and a value")),
        }),
        A::Dictionary(_, values) if values.is_nested() => {
            child(&ArrowField::new("values", (**values).clone(), true)).map(|values| values.ty)
        }
        primitive => iceberg_type(primitive, version).map(Type::from),
    };
    let ty = ty.map_err(|error| error.in_column(field.name()))?;
    Ok(Field::new(0, field.name(), ty, !field.is_nullable() && field.data_type() != &A::Null))
}

pub(crate) fn iceberg_type(data_type: &A, version: FormatVersion) -> Result<T> {
    let v3 = version >= FormatVersion::V3;
    Ok(match data_type {
        A::Boolean => T::Boolean,
        A::Int8 | A::Int16 | A::Int32 | A::UInt8 | A::UInt16 => T::Int,
        A::Int64 | A::UInt32 | A::UInt64 => T::Long,
        A::Float16 | A::Float32 => T::Float,
        A::Float64 => T::Double,
        A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s) | A::Decimal256(p, s) => {
            let whole_digits = i32::from(*p) - i32::from(*s);
            T::decimal((whole_digits.max(0) + i32::from(*s).max(0)) as u32, (*s).max(0) as u32)?
        }
        A::Date32 | A::Date64 => T::Date,
        A::Time32(_) | A::Time64(_) => T::Time,
        A::Timestamp(TimeUnit::Nanosecond, None) if v3 => T::TimestampNs,
        A::Timestamp(TimeUnit::Nanosecond, Some(_)) if v3 => T::TimestamptzNs,
        A::Timestamp(_, None) => T::Timestamp,
        A::Timestamp(_, Some(_)) => T::Timestamptz,
        // Arrow's `Null` becomes `string`, because a column with no values yet is most likely to
        // get text, and few engines support Iceberg's `unknown` type.
        A::Utf8 | A::LargeUtf8 | A::Utf8View | A::Null => T::String,
        A::Binary | A::LargeBinary | A::BinaryView => T::Binary,
        A::FixedSizeBinary(length @ 1..) => T::Fixed(length.unsigned_abs()),
        A::Dictionary(_, values) => iceberg_type(values, version)?,
        A::RunEndEncoded(_, values) => iceberg_type(values.data_type(), version)?,
        other => return Err(Error::invalid(format!("Iceberg has no type for Arrow's {other}"))),
    })
}
