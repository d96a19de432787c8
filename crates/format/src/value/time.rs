//! Dates and times as ISO 8601 text.

use crate::calendar::{date_of, day_of};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// Parses `2026-03-14`, `2026-03-14 09:30` or `2026-03-14T09:30:00.25+01:00` into nanoseconds since
/// the Unix epoch. A time without a zone is taken as UTC.
pub(super) fn parse_instant(text: &str) -> Option<i128> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let year = number(&mut rest, 4, 8)? * if text.starts_with('-') { -1 } else { 1 };
    let month = after('-', &mut rest)?;
    let day = after('-', &mut rest)?;
    let midnight = i128::from(day_of(year, month, day)?) * NANOS_PER_DAY;
    if rest.is_empty() {
        return Some(midnight);
    }
    rest = rest.strip_prefix(['T', 't', ' '])?;
    let clock = clock(&mut rest)?;
    Some(midnight + clock - zone_offset(rest.trim_start())?)
}

/// Parses `09:30` or `09:30:00.25` into nanoseconds since midnight.
pub(super) fn parse_time(mut text: &str) -> Option<i128> {
    clock(&mut text).filter(|_| text.is_empty())
}

fn clock(rest: &mut &str) -> Option<i128> {
    let hour = number(rest, 1, 2)?;
    let minute = after(':', rest)?;
    let second = if rest.starts_with(':') { after(':', rest)? } else { 0 };
    let mut nanos = 0;
    if let Some(fraction) = rest.strip_prefix('.') {
        *rest = fraction;
        nanos = number(rest, 1, 9)? * 10_i64.pow(9 - (fraction.len() - rest.len()) as u32);
    }
    (hour < 24 && minute < 60 && second < 60).then(|| {
        i128::from(hour * 3600 + minute * 60 + second) * NANOS_PER_SECOND + i128::from(nanos)
    })
}

fn zone_offset(zone: &str) -> Option<i128> {
    if matches!(zone, "" | "Z" | "z" | "UTC") {
        return Some(0);
    }
    let mut rest = zone.strip_prefix(['+', '-'])?;
    let hours = number(&mut rest, 2, 2)?;
    rest = rest.strip_prefix(':').unwrap_or(rest);
    let minutes = if rest.is_empty() { 0 } else { number(&mut rest, 2, 2)? };
    let seconds = (hours * 3600 + minutes * 60) * if zone.starts_with('-') { -1 } else { 1 };
    (rest.is_empty() && hours <= 18 && minutes < 60).then(|| i128::from(seconds) * NANOS_PER_SECOND)
}

fn after(separator: char, rest: &mut &str) -> Option<i64> {
    *rest = rest.strip_prefix(separator)?;
    number(rest, 1, 2)
}

fn number(rest: &mut &str, fewest_digits: usize, most_digits: usize) -> Option<i64> {
    let length = rest.bytes().take(most_digits).take_while(u8::is_ascii_digit).count();
    let (digits, after) = rest.split_at(length);
    *rest = after;
    (length >= fewest_digits)
        .then(|| digits.bytes().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

pub(super) fn format_date(day: i64) -> String {
    match date_of(day) {
        (year @ 0..=9999, month, day) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day) => format!("{year:+05}-{month:02}-{day:02}"),
    }
}

pub(super) fn format_time(nanos: i128) -> String {
    let seconds = nanos / NANOS_PER_SECOND;
    let fraction = nanos % NANOS_PER_SECOND;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match fraction {
        0 => clock,
        _ if fraction % 1000 == 0 => format!("{clock}.{:06}", fraction / 1000),
        _ => format!("{clock}.{fraction:09}"),
    }
}

pub(super) fn format_instant(nanos: i128) -> String {
    let day = nanos.div_euclid(NANOS_PER_DAY) as i64;
    format!("{}T{}", format_date(day), format_time(nanos.rem_euclid(NANOS_PER_DAY)))
}
