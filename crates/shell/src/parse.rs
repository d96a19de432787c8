//! Parsers for the values of command-line arguments. Each error says what was expected.

use std::time::Duration;

use bytesize::ByteSize;
use encoding_rs::Encoding;
use growler::{PrimitiveType, Value};

/// Parses `256MiB`, `1.5GB` or a number of bytes.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let size: ByteSize = text.trim().parse().or(Err("expected a size such as 256MiB or 2GB"))?;
    Ok(usize::try_from(size.as_u64()).unwrap_or(usize::MAX))
}

/// Parses a memory budget. A size below 1 MB is refused, since its unit was probably left out.
pub fn memory(text: &str) -> Result<usize, &'static str> {
    match size(text)? {
        ..1_000_000 => Err("expected at least 1MB, with its unit, such as 256MiB"),
        bytes => Ok(bytes),
    }
}

/// Parses `5d`, `1.5h` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    // Refuse two ambiguous forms that `humantime` accepts. It reads `1M` as a month, though the
    // user may mean a minute. And it reads `1 2h` as 12 hours.
    let words: Vec<&str> = text.split_whitespace().collect();
    let is_in_number = |c: char| c.is_ascii_digit() || c == '.';
    let splits_a_number = words
        .windows(2)
        .any(|pair| pair[0].ends_with(is_in_number) && pair[1].starts_with(is_in_number));
    let is_ambiguous = text.contains('M') || splits_a_number;
    let duration = humantime::parse_duration(text).ok().filter(|_| !is_ambiguous);
    duration.ok_or("expected a length of time such as 90d, 18months or 3y")
}

/// Parses an ISO 8601 time or a 13-digit number, and returns milliseconds from 1970.
pub fn time(text: &str) -> Result<i64, String> {
    match text.parse::<i64>() {
        Ok(milliseconds @ 1_000_000_000_000..10_000_000_000_000) => Ok(milliseconds),
        // A number without 13 digits is refused, since it is probably not milliseconds. It is more
        // likely a year, a date without dashes, or seconds.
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

/// Parses `KEY=VALUE`.
pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// Parses the character between the fields of a CSV file.
pub fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

/// Parses the name of a text encoding, such as `windows-1252`.
pub fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected an encoding such as utf-8, utf-16le or windows-1252")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_in_powers_of_1000_or_1024() {
        for (text, bytes) in
            [("256MiB", 256 << 20), ("1.5 gb", 1_500_000_000), ("1M", 1_000_000), ("17", 17)]
        {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "-1MB", "MB", "1,5GB", "1 2MB", "1e3", "2 bags"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_with_two_meanings_is_refused() {
        for (text, seconds) in
            [("0", 0), ("1m", 60), ("1.5h", 5400), ("1h 30m", 5400), ("2 days", 172_800)]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "5", "-1d", "1M", "1h30M", "1 2h", "1. 5h", "1D"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
