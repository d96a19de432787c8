//! Partition transforms over whole arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, Int32Array, new_null_array};
use growler_format::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR};
use growler_format::{FormatVersion, PrimitiveType as T, Result, Transform};

use super::scalars::{Scalars, Values, build};
use super::schema::iceberg_type;
use super::{arrow_type, convert};

/// Applies a partition transform to every value of an array, as the writer does.
///
/// ```
/// use growler::arrow::array::{AsArray, Int64Array};
/// use growler::arrow::datatypes::Int32Type;
/// use growler::{Transform, transform_array};
///
/// let buckets = transform_array(&Transform::Bucket(16), &Int64Array::from(vec![34, 2]))?;
/// assert_eq!(buckets.as_primitive::<Int32Type>().values(), &[3, 4]);
/// # Ok::<(), growler::Error>(())
/// ```
pub fn transform_array(transform: &Transform, array: &dyn Array) -> Result<ArrayRef> {
    let source = iceberg_type(array.data_type(), FormatVersion::V3)?;
    transform_column(transform, &source, &convert(&array.slice(0, array.len()), &source, false)?)
}

/// Applies a transform to `array`, whose Arrow type must be `arrow_type(source)`.
pub(crate) fn transform_column(
    transform: &Transform,
    source: &T,
    array: &ArrayRef,
) -> Result<ArrayRef> {
    let result_type = transform.result_type(source)?;
    let scalars = Scalars::new(array);
    let values = (0..array.len()).map(|row| scalars.get(row));
    let results: Option<Vec<i32>> = match (transform, &scalars.values) {
        (Transform::Identity, _) => return Ok(array.clone()),
        (Transform::Void, _) => return Ok(new_null_array(&arrow_type(&result_type)?, array.len())),
        (Transform::Bucket(count), _) => {
            let bucket = |value| Transform::bucket(*count, source, value);
            Some(values.clone().map(|value| value.map_or(0, bucket)).collect())
        }
        (Transform::Hour, Values::Long(times)) => {
            let hours = floor_all::<MICROS_PER_HOUR>(times, source);
            let all_fit = hours.clone().all(|hour| i32::try_from(hour).is_ok());
            all_fit.then(|| hours.map(|hour| hour as i32).collect())
        }
        (_, Values::Long(times)) if transform.is_temporal() => {
            Some(from_days(transform, floor_all::<MICROS_PER_DAY>(times, source)))
        }
        (_, Values::Int(days)) if transform.is_temporal() => {
            Some(from_days(transform, days.iter().map(|day| (*day).into())))
        }
        _ => None,
    };
    match results {
        Some(days) if result_type == T::Date => {
            Ok(Arc::new(Date32Array::new(days.into(), scalars.nulls)))
        }
        Some(results) => Ok(Arc::new(Int32Array::new(results.into(), scalars.nulls))),
        None => {
            let apply = |value| transform.apply(source, value);
            build(&result_type, values.map(|value| value.map_or(Ok(None), apply)))
        }
    }
}

/// Converts timestamps to whole units of `MICROS` microseconds, rounding down. `MICROS` is a
/// constant so that the compiler can replace the division with a faster multiplication.
fn floor_all<const MICROS: i64>(times: &[i64], source: &T) -> impl Iterator<Item = i64> + Clone {
    let in_nanos = source.ticks_per_microsecond() == Some(1000);
    times.iter().map(move |time| {
        if in_nanos { time.div_euclid(MICROS * 1000) } else { time.div_euclid(MICROS) }
    })
}

fn from_days(transform: &Transform, days: impl Iterator<Item = i64>) -> Vec<i32> {
    if *transform == Transform::Day {
        return days.map(|day| day as i32).collect();
    }
    // Neighbouring rows mostly share a day, so reuse the last result until the day changes.
    let mut last_day = 0;
    let mut last_result = 0;
    let results = days.map(|day| {
        if day != last_day {
            last_day = day;
            last_result = transform.apply_ordered(&T::Date, day.into()) as i32;
        }
        last_result
    });
    results.collect()
}
