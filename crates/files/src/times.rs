//! Times that need an option to be understood: numbers since 1970, and times without a zone.

use growler::{Error, PrimitiveType as T, Remedy, Result, Value};
use growler_format::Decimal;
use growler_plan::TimeZone;

use crate::options::{Epoch, ReadOptions, Wording};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;
/// The years 0 to 9999, as days since 1970. A number outside this range is probably in a finer unit
/// than the user said.
const PLAUSIBLE_DAYS: std::ops::Range<i128> = -719_528..2_932_897;

#[derive(Clone, Copy)]
pub(crate) struct TimeRules {
    epoch: Option<Epoch>,
    zone: Option<TimeZone>,
    truncate_nanos: bool,
    wording: Wording,
}

/// A time in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub(crate) enum Time {
    /// A moment, counted in UTC.
    Instant(i128),
    /// A wall-clock time, with no zone.
    Local(i128),
}

impl Time {
    /// Parses a date or a time in ISO 8601.
    pub(crate) fn of_iso(text: &str) -> Option<Self> {
        let (nanos, _) = Value::parse_floor(&T::TimestampNs, text).ok()?;
        Some(if has_zone(text) { Self::Instant(nanos) } else { Self::Local(nanos) })
    }
}

/// Parses a date such as `20260314`. Such a number is unlikely to count seconds since 1970, because
/// it would then be a time in 1970.
fn compact_date(text: &str) -> Option<Time> {
    let number = text.parse::<u32>().ok().filter(|it| (19_000_101..22_000_101).contains(it))?;
    Time::of_iso(&format!("{}-{:02}-{:02}", number / 10_000, number / 100 % 100, number % 100))
}

/// Whether `iso`, a valid ISO 8601 time, ends in a zone.
pub(crate) fn has_zone(iso: &str) -> bool {
    let clock = iso.bytes().skip_while(|byte| !matches!(byte, b'T' | b't' | b' '));
    clock.into_iter().any(|byte| matches!(byte, b'Z' | b'z' | b'U' | b'+' | b'-'))
}

/// Whether a column of type `ty` holds dates, with or without a time of day.
pub(crate) fn has_dates(ty: &T) -> bool {
    *ty == T::Date || ty.ticks_per_microsecond().is_some()
}

/// Whether a column of type `ty` holds instants in UTC, as opposed to wall-clock times.
pub(crate) fn has_instants(ty: &T) -> bool {
    matches!(ty, T::Timestamptz | T::TimestamptzNs)
}

impl TimeRules {
    pub(crate) fn new(options: &ReadOptions) -> Self {
        let ReadOptions { epoch, timezone, truncate_nanos, wording, .. } = *options;
        Self { epoch, zone: timezone, truncate_nanos, wording }
    }

    pub(crate) fn is_any_given(&self) -> bool {
        self.epoch.is_some() || self.has_zone()
    }

    pub(crate) fn has_zone(&self) -> bool {
        self.zone.is_some()
    }

    /// Reads the number `text` for a column of type `ty`: as a count since 1970 if the user gave a
    /// unit, and otherwise as a date such as `20260314`. Returns `None` if `text` is not a number.
    pub(crate) fn number(&self, ty: &T, text: &str) -> Option<Result<Value>> {
        let number: Decimal = text.parse().ok()?;
        let refuse = |cause: String| Some(Err(Error::invalid(cause).with_value(text)));
        let scale = match self.epoch {
            Some(Epoch::S) => 9,
            Some(Epoch::Ms) => 6,
            Some(Epoch::Us) => 3,
            Some(Epoch::Ns) => 0,
            None if let Some(day) = compact_date(text) => {
                return Some(self.store(ty, day, || text.to_owned()));
            }
            None => {
                let option = self.wording.set("epoch", "ms");
                return refuse(format!(
                    "`{text}` is not a valid {ty}; if it counts from 1970, give its unit, as {option}"
                ));
            }
        };
        match number.floor_at_scale(scale) {
            (nanos, _) if !PLAUSIBLE_DAYS.contains(&(nanos / NANOS_PER_DAY)) => refuse(format!(
                "`{text}` is outside the years 0 to 9999 in the unit that {} gives",
                self.wording.of("epoch")
            )),
            (_, false) => refuse(format!("`{text}` has more digits than fit {ty}")),
            (nanos, true) => Some(self.store(ty, Time::Instant(nanos), || text.to_owned())),
        }
    }

    /// Converts `time` to a value of type `ty`. `shown` returns the time as it is written in the
    /// file, for error messages.
    pub(crate) fn store(&self, ty: &T, time: Time, shown: impl Fn() -> String) -> Result<Value> {
        let refuse =
            |why: String| Error::invalid(format!("`{}` {why}", shown())).with_value(shown());
        let nanos = match (time, self.zone) {
            (Time::Local(local), Some(zone)) if has_instants(ty) => match zone.instants(local) {
                Some([first, last]) if first == last => first,
                Some(_) => {
                    let why =
                        format!("occurs twice in {zone}, as the clocks go back; add its offset");
                    return Err(refuse(why));
                }
                None => {
                    return Err(refuse(format!("does not occur in {zone}, whose clocks skip it")));
                }
            },
            (Time::Instant(instant), Some(zone)) if !has_instants(ty) => zone.local_time(instant),
            (Time::Instant(nanos) | Time::Local(nanos), _) => nanos,
        };
        let unit = ty.ticks_per_microsecond().map_or(NANOS_PER_DAY, |ticks| (1000 / ticks).into());
        if nanos % unit != 0 && *ty == T::Date {
            return Err(refuse("has a time of day, which a date cannot hold".into()));
        } else if nanos % unit != 0 && !(self.truncate_nanos && unit == 1000) {
            let error = refuse(format!("has more digits than fit {ty}"));
            return Err(if unit == 1000 {
                error.with_remedy(Remedy::TruncateNanos)
            } else {
                error
            });
        }
        Value::from_integer(ty, nanos.div_euclid(unit))
            .ok_or_else(|| refuse(format!("is outside the range of {ty}")))
    }
}
