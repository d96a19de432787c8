//! Calendar arithmetic for a filter's date and time functions. Times are nanoseconds from 1970. A
//! function returns `None` if its arithmetic overflows.

use std::fmt;

use growler_format::calendar::{date_of, first_day_of_month};
use growler_format::{Error, Result};
use serde::{Deserialize, Serialize};

use super::NANOS_PER_DAY;

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// 1970-01-01 was a Thursday, which is this many days after Monday.
const DAYS_FROM_MONDAY: i128 = 3;

/// A unit of time. The variants are ordered from shortest to longest. A week starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Unit {
    Nanosecond,
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

#[derive(Clone, Copy)]
enum Length {
    Nanos(i128),
    Months(i128),
}

const UNITS: [(Unit, &str, Length); 11] = [
    (Unit::Nanosecond, "nanosecond", Length::Nanos(1)),
    (Unit::Microsecond, "microsecond", Length::Nanos(1000)),
    (Unit::Millisecond, "millisecond", Length::Nanos(1_000_000)),
    (Unit::Second, "second", Length::Nanos(NANOS_PER_SECOND)),
    (Unit::Minute, "minute", Length::Nanos(60 * NANOS_PER_SECOND)),
    (Unit::Hour, "hour", Length::Nanos(3600 * NANOS_PER_SECOND)),
    (Unit::Day, "day", Length::Nanos(NANOS_PER_DAY)),
    (Unit::Week, "week", Length::Nanos(7 * NANOS_PER_DAY)),
    (Unit::Month, "month", Length::Months(1)),
    (Unit::Quarter, "quarter", Length::Months(3)),
    (Unit::Year, "year", Length::Months(12)),
];

impl Unit {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        let found = UNITS.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(singular));
        found.map(|(unit, ..)| *unit).ok_or_else(|| {
            let names = UNITS.map(|(_, name, _)| name).join(", ");
            Error::invalid(format!("`{name}` is not a unit of time; the units are {names}"))
        })
    }

    pub(super) fn name(self) -> &'static str {
        let (_, name, _) = UNITS[self as usize];
        name
    }

    fn length(self) -> Length {
        let (_, _, length) = UNITS[self as usize];
        length
    }

    fn origin(self) -> i128 {
        if self == Self::Week { -DAYS_FROM_MONDAY * NANOS_PER_DAY } else { 0 }
    }

    /// The number of whole units from 1970 to `time`, rounded down.
    pub(super) fn count(self, time: i128) -> Option<i128> {
        match self.length() {
            Length::Nanos(nanos) => Some(time.checked_sub(self.origin())?.div_euclid(nanos)),
            Length::Months(months) => {
                let (year, month, _) = date(time)?;
                Some((i128::from(year - 1970) * 12 + i128::from(month - 1)).div_euclid(months))
            }
        }
    }

    /// The time at which unit number `count` starts, where units are numbered as by
    /// [`count`](Self::count). For example, month 0 starts on 1970-01-01.
    pub(super) fn start(self, count: i128) -> Option<i128> {
        match self.length() {
            Length::Nanos(nanos) => count.checked_mul(nanos)?.checked_add(self.origin()),
            Length::Months(months) => {
                let months = i64::try_from(count.checked_mul(months)?).ok()?;
                Some(i128::from(first_day_of_month(months)?) * NANOS_PER_DAY)
            }
        }
    }
}

fn date(time: i128) -> Option<(i64, i64, i64)> {
    let day = i64::try_from(time.div_euclid(NANOS_PER_DAY)).ok();
    day.filter(|day| day.unsigned_abs() < 1 << 40).map(date_of)
}

/// What `EXTRACT` takes from a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DatePart {
    Year,
    Quarter,
    Month,
    Day,
    DayOfYear,
    /// Monday is 1 and Sunday 7.
    IsoDayOfWeek,
    Hour,
    Minute,
    Second,
    /// Seconds from 1970, with nine decimal places.
    Epoch,
}

/// Describes a date part that repeats. It counts units of `step` from `first` to at most `last`,
/// and restarts every `period`. For example, the hour counts from 0 to 23 and restarts every day.
pub(super) struct Cycle {
    step: Unit,
    pub(super) period: Unit,
    pub(super) first: i128,
    pub(super) last: i128,
}

const PARTS: [(DatePart, &[&str]); 10] = [
    (DatePart::Year, &["year"]),
    (DatePart::Quarter, &["quarter"]),
    (DatePart::Month, &["month"]),
    (DatePart::Day, &["day", "dayofmonth", "day_of_month"]),
    (DatePart::DayOfYear, &["dayofyear", "day_of_year", "doy"]),
    (DatePart::IsoDayOfWeek, &["isodow"]),
    (DatePart::Hour, &["hour"]),
    (DatePart::Minute, &["minute"]),
    (DatePart::Second, &["second"]),
    (DatePart::Epoch, &["epoch"]),
];

impl DatePart {
    pub(crate) fn named(name: &str) -> Option<Self> {
        PARTS.iter().find(|(_, names)| names.contains(&name)).map(|(part, _)| *part)
    }

    pub(super) fn name(self) -> &'static str {
        let (_, names) = PARTS[self as usize];
        names[0]
    }

    pub(super) fn cycle(self) -> Option<Cycle> {
        let (step, period, first, last) = match self {
            Self::Year | Self::Epoch => return None,
            Self::Quarter => (Unit::Quarter, Unit::Year, 1, 4),
            Self::Month => (Unit::Month, Unit::Year, 1, 12),
            Self::Day => (Unit::Day, Unit::Month, 1, 31),
            Self::DayOfYear => (Unit::Day, Unit::Year, 1, 366),
            Self::IsoDayOfWeek => (Unit::Day, Unit::Week, 1, 7),
            Self::Hour => (Unit::Hour, Unit::Day, 0, 23),
            Self::Minute => (Unit::Minute, Unit::Hour, 0, 59),
            Self::Second => (Unit::Second, Unit::Minute, 0, 59),
        };
        Some(Cycle { step, period, first, last })
    }

    /// The unit that the part counts, if the part repeats as hours and months do.
    pub(crate) fn cyclic_step(self) -> Option<Unit> {
        self.cycle().map(|cycle| cycle.step)
    }

    pub(super) fn of(self, time: i128) -> Option<i128> {
        match self.cycle() {
            Some(Cycle { step, period, first, .. }) => {
                Some(first + step.count(time)? - step.count(period.start(period.count(time)?)?)?)
            }
            None if self == Self::Year => Some(1970 + Unit::Year.count(time)?),
            None => Some(time),
        }
    }
}

/// SQL's `INTERVAL`. When it is added to a time, the months are added before the seconds. A day is
/// always 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub(super) months: i64,
    seconds: i64,
    nanos: i64,
}

impl Interval {
    /// Parses text such as `3 days` or `1 month -2 hours`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let unreadable = || {
            Error::invalid(format!(
                "`{text}` is not an interval; write whole numbers, as in INTERVAL '1 day 6 hours'"
            ))
        };
        let words: Vec<&str> = text.split_whitespace().collect();
        let (pairs @ [_, ..], []) = words.as_chunks() else { return Err(unreadable()) };
        let mut months = 0_i128;
        let mut nanos = 0_i128;
        for [count, unit] in pairs {
            let count = i128::from(count.parse::<i64>().map_err(|_| unreadable())?);
            match Unit::named(unit)?.length() {
                Length::Months(each) => months = months.saturating_add(count * each),
                Length::Nanos(each) => nanos = nanos.saturating_add(count * each),
            }
        }
        let fitted = |count: i128| i64::try_from(count).ok().filter(|count| *count != i64::MIN);
        let (months, seconds) = (fitted(months).zip(fitted(nanos / NANOS_PER_SECOND)))
            .ok_or_else(|| Error::invalid(format!("the interval `{text}` is too long")))?;
        Ok(Self { months, seconds, nanos: (nanos % NANOS_PER_SECOND) as i64 })
    }

    pub(crate) fn from_seconds(seconds: i64) -> Self {
        Self { seconds, ..Self::default() }
    }

    pub(crate) fn negated(self) -> Self {
        Self { months: -self.months, seconds: -self.seconds, nanos: -self.nanos }
    }

    /// Adds the interval to `time`. A month after 31 January is the last day of February.
    pub(super) fn after(self, mut time: i128) -> Option<i128> {
        if self.months != 0 {
            let month = Unit::Month.count(time)?;
            let into_month = time - Unit::Month.start(month)?;
            let target = month + i128::from(self.months);
            let last_day = Unit::Month.start(target + 1)? - NANOS_PER_DAY;
            time = (Unit::Month.start(target)? + into_month)
                .min(last_day + into_month % NANOS_PER_DAY);
        }
        time.checked_add(i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.nanos))
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { months, seconds, nanos } = *self;
        let counts = [
            (months, "months"),
            (seconds / 86_400, "days"),
            (seconds / 3600 % 24, "hours"),
            (seconds / 60 % 60, "minutes"),
            (seconds % 60, "seconds"),
            (nanos, "nanoseconds"),
        ];
        let terms = counts.iter().filter(|(count, _)| *count != 0);
        let terms: Vec<String> = terms.map(|(count, unit)| format!("{count} {unit}")).collect();
        write!(f, "INTERVAL '{}'", if terms.is_empty() { "0 days".into() } else { terms.join(" ") })
    }
}
