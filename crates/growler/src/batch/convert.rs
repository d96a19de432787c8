//! Converting an Arrow array to a primitive Iceberg type. A conversion that would lose data fails.

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, make_array, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType as A, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions, array_value_to_string};
use growler_format::calendar::MICROS_PER_DAY;
use growler_format::{Error, PrimitiveType as T, Remedy, Result, Value, ValueRef, geometry};

use super::arrow_type;
use super::scalars::build;
use super::variant::to_variants;
use crate::io::failure::WithKind;

/// Converts `array` to `ty`. With `truncate_nanos`, nanoseconds that `ty` cannot hold are rounded
/// down to microseconds instead of causing an error.
pub(crate) fn convert(array: &ArrayRef, ty: &T, truncate_nanos: bool) -> Result<ArrayRef> {
    let source = array.data_type();
    let target = arrow_type(ty)?;
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let strictly = |to: &A| cast_with_options(array, to, &strict).or_invalid();
    let is_bytes = matches!(ty, T::Binary | T::Fixed(_) | T::Uuid);
    match source {
        _ if *ty == T::Variant => to_variants(array),
        A::Binary | A::LargeBinary | A::BinaryView if ty.is_geospatial() => {
            let binary = strictly(&A::Binary)?;
            let check = |wkb| {
                geometry::check(wkb)
                    .map_err(|error| error.with_value(ValueRef::Bytes(wkb).to_text(&T::Binary)))
            };
            binary.as_binary::<i32>().iter().flatten().try_for_each(check)?;
            Ok(binary)
        }
        A::Decimal128(precision, _) if *source == target => {
            match first_too_long(array.as_primitive(), *precision) {
                Some(row) => Err(does_not_fit(array, row, ty)),
                None => Ok(array.clone()),
            }
        }
        _ if *source == target && *ty != T::Time => Ok(array.clone()),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(&target, array.len())),
        A::Dictionary(_, values) => convert(&strictly(values)?, ty, truncate_nanos),
        A::RunEndEncoded(_, values) => convert(&strictly(values.data_type())?, ty, truncate_nanos),
        A::LargeUtf8 | A::Utf8View => convert(&strictly(&A::Utf8)?, ty, truncate_nanos),
        A::Utf8 => {
            let parse = |text| parse(ty, text, truncate_nanos);
            build(ty, array.as_string::<i32>().iter().map(|text| text.map(parse).transpose()))
        }
        A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_)
            if is_bytes || *ty == T::String =>
        {
            let binary = strictly(&A::Binary)?;
            let converted = cast(&binary, &target).or_invalid()?;
            match first_lost(array, &converted) {
                Some(row) => Err(does_not_fit(array, row, ty)),
                None => Ok(converted),
            }
        }
        _ if source.is_numeric() && target.is_numeric() => convert_number(array, ty, &target),
        _ => match (time_unit(source), time_unit(&target)) {
            (Some(from), Some(to))
                if matches!(source, A::Time32(_) | A::Time64(_)) == (*ty == T::Time) =>
            {
                convert_time(array, ty, from, to, truncate_nanos)
            }
            _ => Err(Error::invalid(format!(
                "it is {ty} in the table, and a value of Arrow's {source} cannot be stored in that"
            ))),
        },
    }
}

/// Finds the first decimal with too many digits, several times faster than Arrow's own check.
fn first_too_long(decimals: &Decimal128Array, precision: u8) -> Option<usize> {
    let bound = 10_u128.saturating_pow(precision.into());
    let mut values = decimals.values().iter().enumerate();
    values.position(|(row, value)| value.unsigned_abs() >= bound && decimals.is_valid(row))
}

pub(super) fn parse(ty: &T, text: &str, truncate_nanos: bool) -> Result<Value> {
    Value::parse(ty, text).or_else(|error| match Value::parse_floor(ty, text) {
        Ok((floor, false)) if matches!(ty, T::Time | T::Timestamp | T::Timestamptz) => {
            match truncate_nanos {
                true => Value::from_integer(ty, floor).ok_or(error),
                false => Err(error.with_remedy(Remedy::TruncateNanos)),
            }
        }
        _ => Err(error),
    })
}

/// Casts numbers to `target`. Fails unless casting each one back returns the same number.
fn convert_number(array: &ArrayRef, ty: &T, target: &A) -> Result<ArrayRef> {
    let converted = cast(array, target).or_invalid()?;
    let changed =
        distinct(array, &cast(&converted, array.data_type()).or_invalid()?).or_invalid()?;
    // `distinct` compares floats bit by bit, but the round trip may change a NaN's bits or turn
    // -0.0 into 0.0. Neither change counts as a loss.
    let is_same_number = |row: usize| {
        let [before, after] = [array, &converted]
            .map(|side| array_value_to_string(side, row).ok()?.parse::<f64>().ok());
        before.zip(after).is_some_and(|(a, b)| (a.is_nan() && b.is_nan()) || (a == 0.0 && b == 0.0))
    };
    match changed.values().set_indices().find(|row| !is_same_number(*row)) {
        Some(row) => Err(does_not_fit(array, row, ty)),
        None => Ok(converted),
    }
}

/// Returns the nanoseconds in one unit of a date or time type, or `None` for any other type.
fn time_unit(data_type: &A) -> Option<i64> {
    match data_type {
        A::Date32 => Some(MICROS_PER_DAY * 1000),
        A::Date64 => Some(1_000_000),
        A::Timestamp(unit, _) | A::Time32(unit) | A::Time64(unit) => Some(match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }),
        _ => None,
    }
}

/// Converts dates or times from one unit to another. `from` and `to` are the lengths of the two
/// units in nanoseconds. Time zones need no conversion: Arrow stores a zoned time as UTC, and a
/// time without a zone is taken as UTC.
fn convert_time(
    array: &ArrayRef,
    ty: &T,
    from: i64,
    to: i64,
    truncate_nanos: bool,
) -> Result<ArrayRef> {
    let retyped = |array: &dyn Array, data_type: A| {
        array.to_data().into_builder().data_type(data_type).build().map(make_array).or_invalid()
    };
    let stored =
        |data_type: &A| if data_type.primitive_width() == Some(4) { A::Int32 } else { A::Int64 };
    let target = arrow_type(ty)?;
    if from == to && *ty != T::Time {
        return retyped(array, target);
    }
    let counts = cast(&retyped(array, stored(array.data_type()))?, &A::Int64).or_invalid()?;
    let (lowest, highest) = ty.integer_range().unwrap_or_default();
    let is_finer = from == 1 && to == 1000;
    let rescale = |count: i64| {
        let count = match from >= to {
            true => count.checked_mul(from / to)?,
            false if count % (to / from) == 0 || (truncate_nanos && is_finer) => {
                count.div_euclid(to / from)
            }
            false => return None,
        };
        (lowest..=highest).contains(&count.into()).then_some(count)
    };
    let converted = counts.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(rescale);
    if converted.null_count() > array.null_count() {
        let error = does_not_fit(array, first_lost(array, &converted).unwrap_or(0), ty);
        return Err(if is_finer { error.with_remedy(Remedy::TruncateNanos) } else { error });
    }
    retyped(&cast(&converted, &stored(&target)).or_invalid()?, target)
}

/// Finds the first value that a conversion turned into null.
fn first_lost(array: &dyn Array, converted: &impl Array) -> Option<usize> {
    (0..array.len()).find(|row| converted.is_null(*row) && array.is_valid(*row))
}

fn does_not_fit(array: &ArrayRef, row: usize, ty: &T) -> Error {
    // Arrow cannot format a time outside its calendar's range, so fall back to the stored integer.
    let show = |array: &dyn Array| {
        ArrayFormatter::try_new(array, &FormatOptions::new())?.value(0).try_to_string()
    };
    let cell = array.slice(row, 1);
    let value = show(&cell).or_else(|_| show(&cast(&cell, &A::Int64)?));
    let value = value.unwrap_or_else(|_| "a value".to_owned());
    Error::invalid(format!("{value} cannot be stored as {ty} without loss")).with_value(value)
}
