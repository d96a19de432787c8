//! Converting a Parquet file's dates and times from Java's legacy calendar, which is Julian before
//! 15 October 1582.
//!
//! Spark 2 and Hive store dates in this calendar, and later versions of Spark do so on request.
//! Iceberg's calendar is Gregorian throughout, so an early day number means another date there.

use arrow::array::{ArrayData, ArrayRef, Date32Array, Int64Array, RecordBatch, make_array};
use arrow::datatypes::{DataType as A, TimeUnit};
use growler_format::calendar::day_of;
use growler_format::{Error, Result};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit as ParquetUnit, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use crate::io::failure::WithKind;
use crate::parquet_file::decode::footer_value;

/// 1582-10-15, the day from which the two calendars agree.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01. For earlier times, `java.util` and `java.time` disagree on the offsets of time
/// zones.
const FIRST_DAY_OF_STANDARD_ZONES: i64 = -25_567;
const SECONDS_PER_DAY: i64 = 86_400;
const NAMES_OF_UTC: [&str; 6] = ["UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"];

/// Which of a file's columns may hold values in the legacy calendar.
#[derive(Clone, Debug)]
pub(crate) struct LegacyCalendar {
    /// The positions, in order, of the Parquet columns with values that may need converting.
    pub(crate) leaves: Vec<usize>,
    is_utc: bool,
}

impl LegacyCalendar {
    pub(super) fn of(parquet: &ParquetMetaData) -> Self {
        let value = |key| footer_value(parquet, key);
        let spark = value("org.apache.spark.version").and_then(major_and_minor);
        let is_legacy = |key, since| value(key).is_some() || spark.is_some_and(|it| it < since);
        let times = is_legacy("org.apache.spark.legacyDateTime", (3, 0));
        let int96 = is_legacy("org.apache.spark.legacyINT96", (3, 1));
        let dates = times || value("writer.date.proleptic") == Some("false");

        let columns = parquet.file_metadata().schema_descr().columns().iter().enumerate();
        let affected = columns.filter(|(leaf, column)| match instant_ticks_per_second(column) {
            Some(ticks) => {
                let first_safe = FIRST_DAY_OF_STANDARD_ZONES * SECONDS_PER_DAY * ticks;
                times && may_be_below(parquet, *leaf, first_safe)
            }
            None if column.converted_type() == ConvertedType::DATE => {
                dates && may_be_below(parquet, *leaf, FIRST_GREGORIAN_DAY)
            }
            None => int96 && column.physical_type() == Physical::INT96,
        });
        let zone = value("org.apache.spark.timeZone");
        Self {
            leaves: affected.map(|(leaf, _)| leaf).collect(),
            is_utc: zone.is_some_and(|zone| NAMES_OF_UTC.contains(&zone)),
        }
    }

    /// Converts a batch to Iceberg's calendar. `leaves` gives the position in the file of each
    /// Parquet column that the batch holds.
    pub(crate) fn rebase(
        &self,
        stored: &RecordBatch,
        leaves: &mut dyn Iterator<Item = usize>,
    ) -> Result<Vec<ArrayRef>> {
        if self.leaves.is_empty() {
            return Ok(stored.columns().to_vec());
        }
        let columns = stored.schema_ref().fields().iter().zip(stored.columns());
        let rebased = columns.map(|(field, array)| {
            let data = self.rebase_within(array.to_data(), leaves);
            data.map(make_array).map_err(|error| error.in_column(field.name()))
        });
        rebased.collect()
    }

    fn rebase_within(
        &self,
        data: ArrayData,
        leaves: &mut dyn Iterator<Item = usize>,
    ) -> Result<ArrayData> {
        if data.child_data().is_empty() {
            return match leaves.next().is_some_and(|leaf| self.leaves.contains(&leaf)) {
                true => self.rebase_leaf(data),
                false => Ok(data),
            };
        }
        let children = data.child_data().iter().map(|it| self.rebase_within(it.clone(), leaves));
        let children = children.collect::<Result<_>>()?;
        data.into_builder().child_data(children).build().or_invalid()
    }

    fn rebase_leaf(&self, data: ArrayData) -> Result<ArrayData> {
        let data_type = data.data_type().clone();
        let ticks_per_second = match &data_type {
            A::Date32 => {
                let rebase = |day: i32| gregorian_day(day.into()).and_then(|it| it.try_into().ok());
                let days = Date32Array::from(data).try_unary(|day| rebase(day).ok_or_else(too_far));
                return days.map(|days: Date32Array| days.into());
            }
            A::Timestamp(TimeUnit::Second, _) => 1,
            A::Timestamp(TimeUnit::Millisecond, _) | A::Date64 => 1000,
            A::Timestamp(TimeUnit::Microsecond, _) => 1_000_000,
            A::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000_000,
            _ => return Ok(data),
        };
        let per_day = ticks_per_second * SECONDS_PER_DAY;
        let is_zoneless = self.is_utc || data_type == A::Date64;
        let rebase = |ticks: i64| match ticks.div_euclid(per_day) {
            FIRST_DAY_OF_STANDARD_ZONES.. => Ok(ticks),
            day if is_zoneless => gregorian_day(day)
                .and_then(|rebased| ticks.checked_add((rebased - day) * per_day))
                .ok_or_else(too_far),
            _ => Err(Error::invalid(
                "it has times before 1900 in Spark's legacy calendar, whose meaning depends on the \
                 time zone rules of the JVM that wrote them; have Spark 3.1 or later write the file \
                 again with `datetimeRebaseModeInWrite` and `int96RebaseModeInWrite` as CORRECTED",
            )),
        };
        let retyped = |data: ArrayData, to| data.into_builder().data_type(to).build().or_invalid();
        let ticks: Int64Array = Int64Array::from(retyped(data, A::Int64)?).try_unary(rebase)?;
        retyped(ticks.into(), data_type)
    }
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// Returns the ticks per second of a timestamp column, or `None` if the column's type is not a
/// timestamp that can be in the legacy calendar.
///
/// Spark has never used that calendar for a time without a zone, or for INT64 nanoseconds.
fn instant_ticks_per_second(column: &ColumnDescriptor) -> Option<i64> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time)), _) if time.is_adjusted_to_u_t_c => match time.unit {
            ParquetUnit::MILLIS => Some(1000),
            ParquetUnit::MICROS => Some(1_000_000),
            ParquetUnit::NANOS => None,
        },
        (None, ConvertedType::TIMESTAMP_MILLIS) => Some(1000),
        (None, ConvertedType::TIMESTAMP_MICROS) => Some(1_000_000),
        _ => None,
    }
}

/// Whether the statistics of a column of integers allow a value below `limit`.
fn may_be_below(parquet: &ParquetMetaData, leaf: usize, limit: i64) -> bool {
    parquet.row_groups().iter().any(|group| {
        let lowest = match group.column(leaf).statistics() {
            Some(Statistics::Int32(it)) => it.min_opt().map(|lowest| i64::from(*lowest)),
            Some(Statistics::Int64(it)) => it.min_opt().copied(),
            _ => None,
        };
        lowest.is_none_or(|lowest| lowest < limit)
    })
}

/// Converts a day number of the legacy calendar to the Gregorian day number of the same year, month
/// and day. As in Spark, a leap day that only the Julian calendar has becomes 1 March.
fn gregorian_day(day: i64) -> Option<i64> {
    /// The day number of 1 March of Julian year 0. Starting each year in March puts the leap day at
    /// the year's end, where it shifts no other date.
    const JULIAN_MARCH_OF_YEAR_0: i64 = -719_470;
    const DAYS_PER_4_YEARS: i64 = 1461;
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    let days = day - JULIAN_MARCH_OF_YEAR_0;
    let year = (4 * days + 3).div_euclid(DAYS_PER_4_YEARS);
    let days_into_year = days - (year * DAYS_PER_4_YEARS).div_euclid(4);
    Some(day_of(year, 3, 1)? + days_into_year)
}

fn too_far() -> Error {
    Error::invalid("it has a value in a legacy calendar that is too far off to be converted")
}
