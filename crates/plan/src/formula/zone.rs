//! Time zones, whose clocks jump forward and back.

use std::fmt;

use chrono::{DateTime, FixedOffset, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use growler_format::{Error, Result};
use serde::{Deserialize, Serialize};

use super::NANOS_PER_DAY;
use super::invert::first_where;
use super::time::NANOS_PER_SECOND;

/// No zone's clocks have been further than this from UTC, or jumped by more.
pub(super) const REACH: i128 = 2 * NANOS_PER_DAY;
/// No zone has changed its clocks and changed them back within this time.
const STEADY: i128 = NANOS_PER_DAY / 2;
/// About 3,000 years, which is further from 1970 than any zone's rules go.
const RULED_SECONDS: i128 = 100_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

/// Instants, both ends included, through which a zone keeps one offset.
pub(super) struct Stretch {
    pub(super) from: i128,
    pub(super) to: i128,
    pub(super) offset: i128,
}

impl Zone {
    pub(crate) fn is_utc(self) -> bool {
        match self {
            Self::Named(zone) => matches!(zone, Tz::UTC | Tz::Etc__UTC | Tz::GMT),
            Self::Fixed(offset) => offset.local_minus_utc() == 0,
        }
    }

    pub(super) fn offset_at(self, instant: i128) -> i128 {
        let seconds = instant.div_euclid(NANOS_PER_SECOND).clamp(-RULED_SECONDS, RULED_SECONDS);
        let offset = match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => {
                let utc = DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default();
                zone.offset_from_utc_datetime(&utc.naive_utc()).fix()
            }
        };
        i128::from(offset.local_minus_utc()) * NANOS_PER_SECOND
    }

    /// The instants from `from` to `to`, which must be near, cut where the clocks jump.
    pub(super) fn stretches(self, mut from: i128, to: i128) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        while from <= to {
            let (offset, mut end) = (self.offset_at(from), to.min(from + STEADY));
            if self.offset_at(end) != offset {
                end = first_where(from, end, |instant| self.offset_at(instant) != offset) - 1;
            }
            stretches.push(Stretch { from, to: end, offset });
            from = end + 1;
        }
        stretches
    }

    /// When the clocks show `local`. As in PostgreSQL and DuckDB, a time that comes twice is the
    /// later, and one that was skipped is read by the clocks before the jump.
    pub(crate) fn instant_of(self, local: i128) -> i128 {
        let stretches = self.stretches(local - REACH, local + REACH);
        local - stretches.iter().rfind(|it| it.from + it.offset <= local).map_or(0, |it| it.offset)
    }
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
