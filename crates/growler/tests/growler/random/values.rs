//! Random types and values, as Arrow arrays and as SQL literals.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{Datelike, NaiveDate, NaiveTime};
use fastrand::Rng;
use growler::{PrimitiveType as T, Transform, Value};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The types of v2, then the two that v3 adds.
pub(super) fn all_types() -> Vec<T> {
    let names = "boolean int long float double decimal(4,2) decimal(15,0) decimal(22,3) \
                 decimal(38,10) date time timestamp timestamptz string uuid fixed[3] binary \
                 timestamp_ns timestamptz_ns";
    names.split(' ').map(|name| name.parse().unwrap()).collect()
}

/// The transforms that the spec allows on `ty`.
pub(super) fn transforms(rng: &mut Rng, ty: &T) -> Vec<Transform> {
    let mut all = vec![Transform::Identity, Transform::Void];
    if !matches!(ty, T::Boolean | T::Float | T::Double) {
        all.push(Transform::Bucket(pick(rng, &[1, 2, 5, 16, i32::MAX as u32])));
    }
    if matches!(ty, T::Int | T::Long | T::Decimal { .. } | T::String | T::Binary) {
        all.push(Transform::Truncate(pick(rng, &[1, 2, 3, 10, 1000])));
    }
    if *ty == T::Date || ticks_per_day(ty).is_some() {
        all.extend([Transform::Year, Transform::Month, Transform::Day]);
    }
    all.extend(ticks_per_day(ty).map(|_| Transform::Hour));
    all
}

pub(super) fn pick<V: Clone>(rng: &mut Rng, values: &[V]) -> V {
    values[rng.usize(..values.len())].clone()
}

fn ticks_per_day(ty: &T) -> Option<i64> {
    match ty {
        T::Timestamp | T::Timestamptz => Some(MICROS_PER_DAY),
        T::TimestampNs | T::TimestamptzNs => Some(MICROS_PER_DAY * 1000),
        _ => None,
    }
}

/// A value on or beside an edge: of a partition, of a cut bound or, if `extreme`, of its type.
pub(super) fn value(rng: &mut Rng, ty: &T, extreme: bool) -> Value {
    let whole = |rng: &mut Rng, low: i128, high: i128, usual: i128| match rng.u8(..8) {
        0 if extreme => low,
        1 if extreme => high,
        2 if extreme => rng.i128(low..=high),
        _ => usual,
    };
    let small = i128::from(pick(rng, &[0, 10, -10, 128, -128, 1000]) + rng.i32(-2..=2));
    let day: i64 = pick(rng, &[0, 0, 1, -1, 31, -31, 365, -365, -25_508, 11_016, 19_723]);
    let integer = |rng: &mut Rng, bits: u32, usual: i128| {
        Value::Integer(whole(rng, -(1 << (bits - 1)), (1 << (bits - 1)) - 1, usual) as i64)
    };
    let bytes = |rng: &mut Rng, length| {
        Value::Bytes((0..length).map(|_| pick(rng, &[0, 1, 0x7f, 0x80, 0xff, 0xff])).collect())
    };
    match ty {
        T::Boolean => Value::Boolean(rng.bool()),
        T::Int => integer(rng, 32, small),
        T::Long => integer(rng, 64, small),
        T::Date => {
            let usual = day + rng.i64(-1..=1);
            integer(rng, 32, usual.into())
        }
        T::Float | T::Double => {
            let largest = if *ty == T::Float { f32::MAX.into() } else { f64::MAX };
            let tenth = if *ty == T::Float { 0.1_f32.into() } else { 0.1 };
            let size = pick(rng, &[0.0, 0.0, f64::NAN, 1.0, 2.5, tenth, largest, f64::INFINITY]);
            Value::Float(if rng.bool() { size } else { -size })
        }
        T::Decimal { precision, .. } => {
            let largest = 10_i128.pow((*precision).into()) - 1;
            Value::Decimal(whole(rng, -largest, largest, small))
        }
        T::Time => Value::Integer(pick(rng, &[0, 1, 999, 3_600_000_000, MICROS_PER_DAY - 1])),
        T::String => {
            let start =
                pick(rng, &["", "", "", "fifteen letters", "2024-02-29", "1969-12-31"]).to_owned();
            let ends = ["a", "b", "'", "é", "€", "💰", "\u{D7FF}", "\u{10FFFF}", "/"];
            let text = (0..rng.u8(..4)).fold(start, |text, _| text + pick(rng, &ends));
            Value::Bytes(text.into_bytes())
        }
        T::Uuid => bytes(rng, 16),
        T::Fixed(length) => bytes(rng, *length),
        T::Binary => {
            let length = pick(rng, &[0, 1, 2, 3, 17, 80]);
            bytes(rng, length)
        }
        _ => {
            let ticks = ticks_per_day(ty).unwrap();
            let usual = day * ticks + rng.i64(-1..=1) * (ticks / 24) + rng.i64(-1..=1);
            integer(rng, 64, usual.into())
        }
    }
}

pub(super) fn array(ty: &T, values: &[Option<Value>]) -> ArrayRef {
    macro_rules! each {
        ($variant:ident($inner:ident) => $native:expr) => {
            values.iter().map(|value| match value.as_ref()? {
                Value::$variant($inner) => Some($native),
                other => panic!("{other:?} is no {ty}"),
            })
        };
    }
    let ints = || Int32Array::from_iter(each!(Integer(it) => *it as i32));
    let longs = |to| cast(&Int64Array::from_iter(each!(Integer(it) => *it)), &to).unwrap();
    let times = |unit, zone: Option<&str>| longs(DataType::Timestamp(unit, zone.map(Into::into)));
    let fixed = |length| {
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(each!(Bytes(it) => it), length)
            .unwrap()
    };
    match ty {
        T::Boolean => Arc::new(BooleanArray::from_iter(each!(Boolean(it) => *it))),
        T::Int => Arc::new(ints()),
        T::Long => longs(DataType::Int64),
        T::Float => Arc::new(Float32Array::from_iter(each!(Float(it) => *it as f32))),
        T::Double => Arc::new(Float64Array::from_iter(each!(Float(it) => *it))),
        T::Decimal { precision, scale } => {
            let unscaled = Decimal128Array::from_iter(each!(Decimal(it) => *it));
            Arc::new(unscaled.with_precision_and_scale(*precision, *scale as i8).unwrap())
        }
        T::Date => cast(&ints(), &DataType::Date32).unwrap(),
        T::Time => longs(DataType::Time64(TimeUnit::Microsecond)),
        T::Timestamp => times(TimeUnit::Microsecond, None),
        T::Timestamptz => times(TimeUnit::Microsecond, Some("UTC")),
        T::TimestampNs => times(TimeUnit::Nanosecond, None),
        T::TimestamptzNs => times(TimeUnit::Nanosecond, Some("UTC")),
        T::String => {
            Arc::new(StringArray::from_iter(each!(Bytes(it) => str::from_utf8(it).unwrap())))
        }
        T::Uuid => Arc::new(fixed(16)),
        T::Fixed(length) => Arc::new(fixed(*length as i32)),
        _ => Arc::new(BinaryArray::from_iter(each!(Bytes(it) => it))),
    }
}

pub(super) fn literal(ty: &T, value: &Value) -> String {
    match (value, ty) {
        (Value::Boolean(it), _) => it.to_string(),
        (Value::Integer(it), T::Int | T::Long) => it.to_string(),
        (Value::Integer(day), T::Date) => format!("'{}'", date(*day)),
        (Value::Integer(micros), T::Time) => format!("'{}'", clock(micros * 1000)),
        (Value::Integer(ticks), _) => {
            let per_day = ticks_per_day(ty).unwrap();
            let nanos = ticks.rem_euclid(per_day) * (MICROS_PER_DAY * 1000 / per_day);
            format!("'{}T{}'", date(ticks.div_euclid(per_day)), clock(nanos))
        }
        (Value::Float(it), _) if it.is_finite() => format!("{it:?}"),
        (Value::Float(it), _) => format!("'{}Infinity'", if *it < 0.0 { "-" } else { "" }),
        (Value::Decimal(unscaled), T::Decimal { scale, .. }) => format!("{unscaled}e-{scale}"),
        (Value::Bytes(it), T::String) => quoted(str::from_utf8(it).unwrap()),
        (Value::Bytes(it), T::Uuid) => format!("'{}'", uuid::Uuid::from_slice(it).unwrap()),
        (Value::Bytes(it), _) => {
            format!("X'{}'", String::from_iter(it.iter().map(|byte| format!("{byte:02x}"))))
        }
        _ => panic!("{value:?} is no {ty}"),
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The calendar repeats every 400 years, which reaches the dates that `chrono` cannot.
fn date(day: i64) -> String {
    const CYCLE: i64 = 146_097;
    let date = NaiveDate::from_epoch_days(day.rem_euclid(CYCLE) as i32).unwrap();
    let year = i64::from(date.year()) + 400 * day.div_euclid(CYCLE);
    format!("{year:+05}-{:02}-{:02}", date.month(), date.day())
}

fn clock(nanos: i64) -> NaiveTime {
    NaiveTime::MIN + chrono::TimeDelta::nanoseconds(nanos)
}
