//! Time zones for a filter's `AT TIME ZONE`. A "jump" is a change in a zone's offset from UTC, as
//! when daylight saving time starts or ends. Instants and offsets are in nanoseconds, unless they
//! are named as seconds.

use std::fmt;
use std::ops::RangeInclusive;

use chrono::{DateTime, FixedOffset, Offset, TimeZone as _};
use chrono_tz::{TZ_VARIANTS, Tz};
use growler_format::calendar::{date_of, first_day_of_month};
use growler_format::{Error, Result};
use serde::{Deserialize, Serialize};

use super::time::NANOS_PER_SECOND;
use super::{NANOS_PER_DAY, first_where};

/// An upper limit on any zone's offset from UTC, and on the size of any jump.
pub(crate) const MAX_OFFSET: i128 = 2 * NANOS_PER_DAY;
/// No zone has changed its clocks and changed them back within this time.
const MIN_TIME_BETWEEN_JUMPS: i128 = NANOS_PER_DAY / 2;
/// About 3,000 years before 1970, which is earlier than any zone's rules begin.
const EARLIEST_SECOND: i128 = -100_000_000_000;
/// The start of 2100, in seconds from 1970. The tables of `chrono-tz` list no jumps after it.
const TABLES_END: i64 = 4_102_444_800;
/// The years whose clock changes are reused for the years after 2099. They were chosen for three
/// reasons. `chrono-tz` covers each of them from March to the next March. Every zone already
/// follows its final rule in them. And 1 March falls on every day of the week at least once.
const MODEL_YEARS: RangeInclusive<i64> = 2088..=2098;
const SECONDS_PER_DAY: i64 = 86_400;
/// The seconds in 400 years, after which dates fall on the same days of the week again.
const CALENDAR_CYCLE: i128 = 146_097 * SECONDS_PER_DAY as i128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

/// A range of instants, both ends included, in which a zone's offset does not change.
pub(crate) struct OffsetPeriod {
    pub(crate) from: i128,
    pub(crate) to: i128,
    pub(crate) offset: i128,
}

impl Zone {
    pub(crate) fn is_utc(self) -> bool {
        match self {
            Self::Named(zone) => matches!(zone, Tz::UTC | Tz::Etc__UTC | Tz::GMT),
            Self::Fixed(offset) => offset.local_minus_utc() == 0,
        }
    }

    pub(super) fn offset_at(self, instant: i128) -> i128 {
        let offset = match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => {
                let second = within_tables(instant.div_euclid(NANOS_PER_SECOND));
                let utc = DateTime::from_timestamp(second, 0).unwrap_or_default();
                zone.offset_from_utc_datetime(&utc.naive_utc()).fix()
            }
        };
        i128::from(offset.local_minus_utc()) * NANOS_PER_SECOND
    }

    /// Splits a range of instants into periods with one offset each. A period ends at a clock
    /// change, or else after `MIN_TIME_BETWEEN_JUMPS`, so the cost grows with the range's length.
    pub(crate) fn periods(self, mut from: i128, to: i128) -> Vec<OffsetPeriod> {
        let mut periods = Vec::new();
        while from <= to {
            let offset = self.offset_at(from);
            let mut end = to.min(from + MIN_TIME_BETWEEN_JUMPS);
            if self.offset_at(end) != offset {
                end = first_where(from, end, |instant| self.offset_at(instant) != offset) - 1;
            }
            periods.push(OffsetPeriod { from, to: end, offset });
            from = end + 1;
        }
        periods
    }

    /// Converts a local time to an instant. As in PostgreSQL and DuckDB, a time that occurs twice
    /// gives the later instant, and a time that the clocks skipped gets the offset from before the
    /// jump.
    pub(crate) fn instant_of(self, local: i128) -> i128 {
        let periods = self.periods(local - MAX_OFFSET, local + MAX_OFFSET);
        let latest = periods.iter().rfind(|period| period.from + period.offset <= local);
        local - latest.map_or(0, |period| period.offset)
    }
}

/// A time zone, by its name such as `Europe/Oslo` or its offset such as `+05:30`. Times are in
/// nanoseconds since 1970, and may lie in any year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeZone(Zone);

impl TimeZone {
    /// Returns what the zone's clocks show at `instant`.
    pub fn local_time(self, instant: i128) -> i128 {
        instant + self.0.offset_at(instant)
    }

    /// Returns the first and the last instant at which the zone's clocks show `local`. They differ
    /// if the clocks were put back. Returns `None` if the clocks skipped that time.
    pub fn instants(self, local: i128) -> Option<[i128; 2]> {
        let mut offsets =
            [-2, -1, 0, 1, 2].map(|step| self.0.offset_at(local + step * MIN_TIME_BETWEEN_JUMPS));
        offsets.sort_unstable();
        let instants = offsets.chunk_by(|a, b| a == b).map(|offsets| local - offsets[0]);
        let mut instants = instants.filter(|instant| self.local_time(*instant) == local);
        let last = instants.next()?;
        Some([instants.next_back().unwrap_or(last), last])
    }
}

impl std::str::FromStr for TimeZone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Zone::try_from(name.to_owned()).map(Self)
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A time zone that changes its clocks every year.
///
/// `chrono-tz` lists no changes after 2099, so an engine that relies on it gets later local times
/// wrong. This type tells the engine which times those are.
#[derive(Clone, Copy, Debug)]
pub struct DaylightSaving(Zone);

impl DaylightSaving {
    /// Looks a zone up by name. Returns `None` if it is unknown or its offset no longer changes.
    pub fn of(name: &str) -> Option<Self> {
        let zone = Self(Zone::Named(name.parse().ok()?));
        zone.is_unlisted_near(TABLES_END + 182 * SECONDS_PER_DAY).then_some(zone)
    }

    /// Whether `chrono-tz` may have the wrong offset at `second`, counted from 1970. To cover times
    /// next to a clock change, this checks two hours before and two hours after `second`. No yearly
    /// clock change is larger than that.
    pub fn is_unlisted_near(self, second: i64) -> bool {
        const LONGEST_JUMP: i128 = 2 * 3600;
        let offset = |second: i128| self.0.offset_at(second * NANOS_PER_SECOND);
        second >= TABLES_END
            && [-LONGEST_JUMP, LONGEST_JUMP]
                .iter()
                .any(|jump| offset(i128::from(second) + jump) != offset(TABLES_END.into()))
    }
}

/// Maps `second` to an equivalent time that `chrono-tz` covers. Each zone has the same offset at
/// that time as it has at `second`.
///
/// A zone's final rule is the one that applies to all future years. Every such rule changes the
/// clocks on a given weekday, in March or a later month. So two years whose 1 March falls on the
/// same weekday have their clock changes on the same dates, until the next March. A time after 2099
/// is moved to the matching year in `MODEL_YEARS`.
fn within_tables(second: i128) -> i64 {
    let past_end = second - i128::from(TABLES_END);
    if past_end < 0 {
        return second.max(EARLIEST_SECOND) as i64;
    }
    let second = TABLES_END + (past_end % CALENDAR_CYCLE) as i64;
    let first_of_march = |year: i64| first_day_of_month((year - 1970) * 12 + 2);
    let (year, month, _) = date_of(second / SECONDS_PER_DAY);
    let start = first_of_march(year - i64::from(month < 3));
    let mut shifts = MODEL_YEARS.filter_map(|model| Some(start? - first_of_march(model)?));
    second - shifts.find(|days| days % 7 == 0).unwrap_or(0) * SECONDS_PER_DAY
}

impl TryFrom<String> for Zone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let named = TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(&name));
        let fixed = || name.parse().ok().filter(|offset: &FixedOffset| offset.to_string() == name);
        named.copied().map(Self::Named).or_else(|| fixed().map(Self::Fixed)).ok_or_else(|| {
            let message = format!("`{name}` is not a time zone, such as 'Europe/Oslo' or '+05:30'");
            Error::invalid(message).with_value(&name)
        })
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(zone) => f.write_str(zone.name()),
            Self::Fixed(offset) => offset.fmt(f),
        }
    }
}
