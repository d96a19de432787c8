//! Sizes, times and settings as people type and read them.

use std::time::Duration;

use growler::{PrimitiveType, Value};
pub(crate) use growler_format::words::{count, size};

/// `256MiB`, `1.5GB` or a number of bytes.
pub(crate) fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let (prefix, base) = match unit.strip_suffix("ib") {
        Some(prefix) => (prefix, 1024_f64),
        None => (unit.trim_end_matches('b'), 1000.0),
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => {
            Ok((number * base.powi(power as i32)) as usize)
        }
        _ => Err("expected a size such as 256MiB or 2GB".to_owned()),
    }
}

/// A size that is a budget. A bare number this small was hardly meant as bytes.
pub(crate) fn parse_memory(text: &str) -> Result<usize, String> {
    match parse_size(text)? {
        ..1_000_000 => Err("expected at least 1MB, with its unit, such as 256MiB".to_owned()),
        bytes => Ok(bytes),
    }
}

/// Milliseconds from 1970, given as such or as an ISO 8601 time.
pub(crate) fn parse_time(text: &str) -> Result<i64, String> {
    match text.parse::<i64>() {
        // Any other number is more likely a year, a date without dashes, or seconds.
        Ok(milliseconds @ 1_000_000_000_000..10_000_000_000_000) => Ok(milliseconds),
        Ok(_) => Err("expected a time such as 2026-03-14 or 2026-03-14T09:30Z, or milliseconds \
            from 1970, which have 13 digits"
            .to_owned()),
        Err(_) => {
            let (micros, _) = Value::parse_floor(&PrimitiveType::Timestamptz, text)
                .map_err(|error| error.to_string())?;
            i64::try_from(micros.div_euclid(1000)).map_err(|error| error.to_string())
        }
    }
}

/// `5d`, `1.5h` or `1h30m`.
pub(crate) fn parse_age(text: &str) -> Option<Duration> {
    let (mut rest, mut seconds) = (text.trim(), 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, tail) =
            tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let unit = match unit {
            "ms" => 0.001,
            "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            "mo" | "month" | "months" => 2_629_800.0,
            "y" | "year" | "years" => 31_557_600.0,
            _ => return None,
        };
        seconds += unit * number.trim().parse::<f64>().ok().filter(|it| *it >= 0.0)?;
        rest = tail;
        if rest.is_empty() {
            return Duration::try_from_secs_f64(seconds).ok();
        }
    }
}

pub(crate) fn parse_setting(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

pub(crate) fn time(timestamp_ms: i64) -> String {
    Value::Integer(timestamp_ms.saturating_mul(1000)).as_ref().to_text(&PrimitiveType::Timestamptz)
}

/// Names between commas, other than those in quotes. Blank text has none.
pub(crate) fn column_list(text: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let names = text.split(move |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    names.map(str::trim).filter(|name| !name.is_empty()).collect()
}
