//! Conversions between Iceberg's single values and DataFusion's.

use datafusion::scalar::ScalarValue as S;
use growler::{Literal, PrimitiveType as T};
use growler_format::ValueRef;

/// Converts a value of the Iceberg type `ty` to a DataFusion scalar, with `None` becoming null. The
/// scalar has the same Arrow type as a scanned column of type `ty`.
pub(crate) fn scalar(ty: &T, value: Option<ValueRef<'_>>) -> S {
    let whole = value.and_then(ValueRef::as_integer);
    let long = whole.and_then(|it| i64::try_from(it).ok());
    let int = whole.and_then(|it| i32::try_from(it).ok());
    let float = if let Some(ValueRef::Float(float)) = value { Some(float) } else { None };
    let bytes = if let Some(ValueRef::Bytes(bytes)) = value { Some(bytes.to_vec()) } else { None };
    let utc = Some("UTC".into());
    match ty {
        T::Boolean => S::Boolean(value.map(|it| matches!(it, ValueRef::Boolean(true)))),
        T::Int => S::Int32(int),
        T::Long => S::Int64(long),
        T::Float => S::Float32(float.map(|it| it as f32)),
        T::Double => S::Float64(float),
        T::Decimal { precision, scale } => S::Decimal128(whole, *precision, *scale as i8),
        T::Date => S::Date32(int),
        T::Time => S::Time64Microsecond(long),
        T::Timestamp => S::TimestampMicrosecond(long, None),
        T::Timestamptz => S::TimestampMicrosecond(long, utc),
        T::TimestampNs => S::TimestampNanosecond(long, None),
        T::TimestamptzNs => S::TimestampNanosecond(long, utc),
        T::String => S::Utf8(bytes.map(|it| String::from_utf8_lossy(&it).into_owned())),
        T::Uuid => S::FixedSizeBinary(16, bytes),
        T::Fixed(length) => S::FixedSizeBinary(*length as i32, bytes),
        T::Binary => S::Binary(bytes),
        _ => S::Null,
    }
}

/// Converts `value` to a filter's literal. Returns `None` if no Iceberg type holds it exactly.
pub(crate) fn literal(value: &S) -> Option<Literal> {
    let stored = |ty: T, number: i64| Literal::stored(&ty, ValueRef::Integer(number));
    let double = |float: f64| Literal::stored(&T::Double, ValueRef::Float(float));
    Some(match value {
        _ if value.is_null() => Literal::NULL,
        S::Boolean(value) => (*value).into(),
        S::Int8(number) => (*number).into(),
        S::Int16(number) => (*number).into(),
        S::Int32(number) => (*number).into(),
        S::Int64(number) => (*number).into(),
        S::UInt8(number) => (*number).into(),
        S::UInt16(number) => (*number).into(),
        S::UInt32(number) => (*number).into(),
        S::UInt64(number) => (*number).into(),
        S::Float32(Some(float)) => double((*float).into()),
        S::Float64(Some(float)) => double(*float),
        S::Decimal128(Some(unscaled), _, scale) => Literal::decimal(*unscaled, (*scale).into()),
        S::Date32(Some(day)) => stored(T::Date, (*day).into()),
        S::Time64Microsecond(Some(time)) => stored(T::Time, *time),
        S::TimestampSecond(Some(time), _) => stored(T::Timestamp, time.checked_mul(1_000_000)?),
        S::TimestampMillisecond(Some(time), _) => stored(T::Timestamp, time.checked_mul(1000)?),
        S::TimestampMicrosecond(Some(time), _) => stored(T::Timestamp, *time),
        S::TimestampNanosecond(Some(time), _) => stored(T::TimestampNs, *time),
        S::Utf8(text) | S::LargeUtf8(text) | S::Utf8View(text) => text.as_deref().into(),
        S::Binary(bytes)
        | S::LargeBinary(bytes)
        | S::BinaryView(bytes)
        | S::FixedSizeBinary(_, bytes) => bytes.as_deref().into(),
        _ => return None,
    })
}

/// Quotes a name, so that Growler's parsers accept any character in it.
pub(crate) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
