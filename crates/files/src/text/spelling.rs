//! Rewriting numbers and dates from input files, such as `1.234,5` and `3/4/2025`, in the standard
//! forms that `Value::parse` accepts.

use std::borrow::Cow;

use growler::{PrimitiveType, Value};

use crate::options::{DateOrder, DecimalMark};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The two readings of a value under rival formats, such as day first and month first. Each is
/// rewritten in standard form, or is `None` if the value does not fit that format.
pub(super) type Readings<'a> = [Option<Cow<'a, str>>; 2];

/// `POINT` and `COMMA` are indexes into a number's [`Readings`]: the number as read with a decimal
/// point, and as read with a decimal comma.
pub(super) const POINT: usize = 0;
pub(super) const COMMA: usize = 1;

pub(super) fn is_non_finite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|word| word.eq_ignore_ascii_case(unsigned))
}

/// Whether the text is a number or a date, and so is unlikely to be a column name.
pub(super) fn is_value(text: &str) -> bool {
    numbers(text.trim(), None).iter().chain(&instants(text.trim(), None)).any(Option::is_some)
}

/// Whether the text is a number with a currency or percent sign.
pub(super) fn is_amount(text: &str) -> bool {
    let number = text.trim_matches(['$', '€', '£', '¥', '%']);
    number.len() < text.len() && is_value(number)
}

/// Whether the text is a number, amount, date, time, boolean or UUID.
pub(super) fn is_datum(text: &str) -> bool {
    let text = text.trim();
    let types = [PrimitiveType::Time, PrimitiveType::Boolean, PrimitiveType::Uuid];
    is_value(text) || is_amount(text) || types.iter().any(|ty| Value::parse(ty, text).is_ok())
}

/// Returns two readings of a number in standard form: one that assumes a decimal point, and one
/// that assumes a decimal comma. If the user has `given` a decimal mark, the reading for the other
/// mark is `None`. A plain integer always has both readings.
pub(super) fn numbers(text: &str, given: Option<DecimalMark>) -> Readings<'_> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if is_digits(digits) {
        return [Some(text.into()), Some(text.into())];
    }
    [(DecimalMark::Point, '.', ','), (DecimalMark::Comma, ',', '.')].map(|(it, mark, thousands)| {
        given.is_none_or(|given| given == it).then(|| number(text, mark, thousands)).flatten()
    })
}

fn number(text: &str, mark: char, thousands: char) -> Option<Cow<'_, str>> {
    let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let is_valid = (exponent.is_empty() || exponent[1..].parse::<i32>().is_ok())
        && (is_digits(fraction) || (fraction.is_empty() && !whole.is_empty()));
    if !is_valid {
        return None;
    }
    let group_mark = whole.chars().find(|c| !c.is_ascii_digit());
    if let Some(group_mark) = group_mark {
        let mut groups = whole.split(group_mark);
        let is_grouped = [thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’'].contains(&group_mark)
            && groups
                .next()
                .is_some_and(|it| is_digits(it) && it.len() <= 3 && !it.starts_with('0'))
            && groups.all(|group| is_digits(group) && group.len() == 3);
        if !is_grouped {
            return None;
        }
    } else if !text.contains([',', '−']) {
        return Some(text.into());
    }
    let kept = text.chars().filter(|c| Some(*c) != group_mark);
    Some(
        kept.map(|c| {
            if c == mark {
                '.'
            } else if c == '−' {
                '-'
            } else {
                c
            }
        })
        .collect(),
    )
}

/// Rewrites a date or timestamp as ISO 8601 in two ways: assuming that the day is first, and
/// assuming that the month is first. If the user has `given` an order, a date such as 03/04/2025
/// has only the reading for that order.
pub(super) fn instants(text: &str, given: Option<DateOrder>) -> Readings<'_> {
    if is_iso(text) {
        return [Some(text.into()), Some(text.into())];
    }
    let Some(([a, b, c], clock)) = date_parts(text) else { return [None, None] };
    [DateOrder::Dmy, DateOrder::Mdy].map(|order| {
        let usual = has_day_before_dot(text).then_some(DateOrder::Dmy);
        let (year, month, day) = match (month_named(a), month_named(b)) {
            (Some(month), _) => (c, month, b),
            (_, Some(month)) if a.len() == 4 => (a, month, c),
            (_, Some(month)) => (c, month, a),
            _ if a.len() == 4 => (a, b.parse().ok()?, c),
            _ if given.is_some_and(|given| given != order) => return None,
            _ if given.or(usual).unwrap_or(order) == DateOrder::Dmy => (c, b.parse().ok()?, a),
            _ => (c, a.parse().ok()?, b),
        };
        let iso = match clock {
            "" => format!("{year}-{month:02}-{day:0>2}"),
            _ => format!("{year}-{month:02}-{day:0>2}T{}", clock_of_24_hours(clock)?),
        };
        (year.len() == 4 && is_iso(&iso)).then_some(iso.into())
    })
}

/// Whether the date starts like 03.04.2025, a form that by convention has the day first.
pub(super) fn has_day_before_dot(date: &str) -> bool {
    date.split_once('.').is_some_and(|(day, _)| day.len() <= 2 && is_digits(day))
}

pub(super) fn has_short_year(date: &str) -> bool {
    date_parts(date).is_some_and(|(parts, _)| parts[2].len() == 2 && parts[0].len() != 4)
}

pub(super) fn is_iso(text: &str) -> bool {
    // Require a four-digit year or a sign, as ISO 8601 does. Otherwise a part number such as
    // 123456-01-02 would be read as a date.
    (text.as_bytes().get(4) == Some(&b'-') || text.starts_with(['+', '-']))
        && Value::parse_floor(&PrimitiveType::Timestamp, text).is_ok()
}

/// Splits a date into its three words or numbers. Also returns the text that follows them, such as
/// a time of day.
fn date_parts(text: &str) -> Option<([&str; 3], &str)> {
    let (mut parts, mut rest) = ([""; 3], text);
    for (index, part) in parts.iter_mut().enumerate() {
        let is_last = index == 2;
        let ends = |c: char| if is_last { !c.is_ascii_digit() } else { !c.is_ascii_alphanumeric() };
        (*part, rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
        let gap: &[char] = if is_last { &[' ', ',', 'T'] } else { &[' ', ',', '/', '.', '-'] };
        rest = rest.trim_start_matches(gap);
        if part.is_empty() {
            return None;
        }
    }
    // If all three parts are numbers, the two separators must be the same character: `/`, `.` or
    // `-`. This rules out text such as 1,2,2025 and 1.5-2025.
    let after = |length: usize| text.as_bytes().get(length).copied();
    let (first, second) = (after(parts[0].len()), after(parts[0].len() + 1 + parts[1].len()));
    let is_joined = first == second && first.is_some_and(|it| b"/.-".contains(&it));
    (is_joined || !parts.iter().all(|part| is_digits(part))).then_some((parts, rest))
}

fn month_named(word: &str) -> Option<usize> {
    let abbreviates =
        |name: &&str| name.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    MONTHS.iter().position(abbreviates).filter(|_| word.len() >= 3).map(|index| index + 1)
}

pub(super) fn clock_of_24_hours(clock: &str) -> Option<Cow<'_, str>> {
    let offset = match clock.get(clock.len().saturating_sub(2)..) {
        Some("AM" | "am") => 0,
        Some("PM" | "pm") => 12,
        _ => return Some(clock.into()),
    };
    let (hour, rest) = clock[..clock.len() - 2].trim_end().split_once(':')?;
    let hour = hour.parse::<u8>().ok().filter(|hour| (1..=12).contains(hour))?;
    Some(format!("{}:{rest}", hour % 12 + offset).into())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
