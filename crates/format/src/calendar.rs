//! The proleptic Gregorian calendar over every day that Iceberg can store.
//!
//! An Iceberg `date` can lie 5.8 million years from 1970, far beyond the range of date libraries,
//! and partition transforms must work on every such date.

/// Microseconds in an hour.
pub const MICROS_PER_HOUR: i64 = 3_600_000_000;
/// Microseconds in a day.
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

// The arithmetic counts years from March, which puts each leap day at the end of its year.
const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;
const DAYS_PER_400_YEARS: i64 = 146_097;

/// Converts days since 1970-01-01 to the year, the month (1 to 12) and the day of the month.
#[inline]
pub fn date_of(day: i64) -> (i64, i64, i64) {
    let day = day.saturating_add(DAYS_FROM_MARCH_OF_YEAR_0);
    let cycle = day.div_euclid(DAYS_PER_400_YEARS);
    let in_cycle = day.rem_euclid(DAYS_PER_400_YEARS);
    let year = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / 146_096) / 365;
    let in_year = in_cycle - (365 * year + year / 4 - year / 100);
    let from_march = (5 * in_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    (cycle * 400 + year + i64::from(month <= 2), month, in_year - (153 * from_march + 2) / 5 + 1)
}

/// Converts a date to days since 1970-01-01. Returns `None` if there is no such date.
#[inline]
pub fn day_of(year: i64, month: i64, day_of_month: i64) -> Option<i64> {
    if year.unsigned_abs() > 100_000_000
        || !(1..=12).contains(&month)
        || !(1..=31).contains(&day_of_month)
    {
        return None;
    }
    let march_year = year - i64::from(month <= 2);
    let cycle = march_year.div_euclid(400);
    let in_cycle = march_year.rem_euclid(400);
    let in_year = (153 * ((month + 9) % 12) + 2) / 5 + day_of_month - 1;
    let day = cycle * DAYS_PER_400_YEARS + in_cycle * 365 + in_cycle / 4 - in_cycle / 100 + in_year
        - DAYS_FROM_MARCH_OF_YEAR_0;
    (day_of_month <= 28 || date_of(day) == (year, month, day_of_month)).then_some(day)
}

/// Returns the first day of `month`, in days since 1970-01-01. `month` is counted from January
/// 1970, which is month 0. Returns `None` if the month is out of range.
pub fn first_day_of_month(month: i64) -> Option<i64> {
    day_of(1970 + month.div_euclid(12), month.rem_euclid(12) + 1, 1)
}
