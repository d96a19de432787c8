//! Dates and times as ISO 8601 text.

use crate::calendar::{date_of, day_of};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// Parses `2026-03-14`, `2026-03-14 09:30` or `2026-03-14T09:30:00.25+01:00` into nanoseconds since
/// the Unix epoch. A time without a zone is taken as UTC.
pub(super) fn parse_instant(text: &str) -> Option<i128> {
    if let Some(second) = whole_second(text.as_bytes()) {
        let mut rest = &text[19..];
        let nanos = i128::from(second) * NANOS_PER_SECOND + i128::from(fraction(&mut rest)?);
        return Some(if rest.is_empty() { nanos } else { nanos - zone_offset(rest.trim_start())? });
    }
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

/// Parses the start of a text such as `2026-03-14T09:30:00` into seconds since the Unix epoch. This
/// is a fast path: nearly all timestamps start in that form, and digits at fixed positions are read
/// several times faster.
#[inline]
fn whole_second(text: &[u8]) -> Option<i64> {
    let text: &[u8; 19] = text.first_chunk()?;
    let marks = [text[4], text[7], text[10], text[13], text[16]];
    let pair = |at: usize| {
        let (tens, ones) = (text[at].wrapping_sub(b'0'), text[at + 1].wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
    };
    if !matches!(marks, [b'-', b'-', b'T' | b' ', b':', b':']) {
        return None;
    }
    let day = day_of(pair(0)? * 100 + pair(2)?, pair(5)?, pair(8)?)?;
    let (hour, minute, second) = (pair(11)?, pair(14)?, pair(17)?);
    (hour < 24 && minute < 60 && second < 60)
        .then(|| day * 86_400 + hour * 3600 + minute * 60 + second)
}

/// Parses `09:30` or `09:30:00.25` into nanoseconds since midnight.
pub(super) fn parse_time(mut text: &str) -> Option<i128> {
    clock(&mut text).filter(|_| text.is_empty())
}

fn clock(rest: &mut &str) -> Option<i128> {
    let hour = number(rest, 1, 2)?;
    let minute = after(':', rest)?;
    // Only seconds take a fraction here. In ISO 8601, `09:30.5` is half a minute past 09:30.
    let (second, nanos) =
        if rest.starts_with(':') { (after(':', rest)?, fraction(rest)?) } else { (0, 0) };
    (hour < 24 && minute < 60 && second < 60).then(|| {
        i128::from(hour * 3600 + minute * 60 + second) * NANOS_PER_SECOND + i128::from(nanos)
    })
}

/// Parses the fraction of a second, if there is one, into nanoseconds.
fn fraction(rest: &mut &str) -> Option<i64> {
    let Some(digits) = rest.strip_prefix('.') else { return Some(0) };
    *rest = digits;
    Some(number(rest, 1, 9)? * 10_i64.pow(9 - (digits.len() - rest.len()) as u32))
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

pub(super) fn write_date(day: i64, out: &mut Vec<u8>) {
    let (year, month, day) = date_of(day);
    match year {
        0..=9999 => out.extend_from_slice([pair(year / 100), pair(year % 100)].as_flattened()),
        _ => out.extend_from_slice(format!("{year:+05}").as_bytes()),
    }
    let ([m1, m2], [d1, d2]) = (pair(month), pair(day));
    out.extend_from_slice(&[b'-', m1, m2, b'-', d1, d2]);
}

/// Writes the time of day that is `seconds` and `nanos` after midnight.
pub(super) fn write_time(seconds: i64, nanos: i64, out: &mut Vec<u8>) {
    match seconds / 3600 {
        hour @ 0..=99 => out.extend_from_slice(&pair(hour)),
        // Only an invalid time, such as one from a damaged file, has an hour outside that range.
        hour => out.extend_from_slice(hour.to_string().as_bytes()),
    }
    let ([m1, m2], [s1, s2]) = (pair(seconds / 60 % 60), pair(seconds % 60));
    out.extend_from_slice(&[b':', m1, m2, b':', s1, s2]);
    if nanos != 0 {
        // Put a 1 before the nine digits to keep the fraction's leading zeros, and then skip the 1.
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(1_000_000_000 + nanos).as_bytes();
        out.push(b'.');
        out.extend_from_slice(&digits[1..if nanos % 1000 == 0 { 7 } else { 10 }]);
    }
}

pub(super) fn write_instant(seconds: i64, nanos: i64, out: &mut Vec<u8>) {
    write_date(seconds.div_euclid(86_400), out);
    out.push(b'T');
    write_time(seconds.rem_euclid(86_400), nanos, out);
}

/// The two digits of a number below 100.
fn pair(number: i64) -> [u8; 2] {
    let number = number.unsigned_abs() as u8;
    [b'0' + number / 10, b'0' + number % 10]
}
