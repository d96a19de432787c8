//! Exact decimal numbers of any size, as they are written in text.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// An exact decimal number, not yet limited to a column's precision and scale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    negative: bool,
    /// The significant digits, without leading or trailing zeros. Empty if the number is zero.
    digits: String,
    /// The number is `digits` times ten to this power.
    exponent: i64,
}

impl Decimal {
    /// Returns `unscaled` divided by ten to the power `scale`.
    pub fn new(unscaled: i128, scale: i32) -> Self {
        Self::normalized(unscaled < 0, &unscaled.unsigned_abs().to_string(), -i64::from(scale))
    }

    fn normalized(negative: bool, digits: &str, exponent: i64) -> Self {
        let significant = digits.trim_matches('0');
        let zeros = digits.len() - digits.trim_end_matches('0').len();
        let exponent = if significant.is_empty() { 0 } else { exponent + zeros as i64 };
        let negative = negative && !significant.is_empty();
        Self { negative, digits: significant.to_owned(), exponent }
    }

    pub(super) fn significant_digits(&self) -> usize {
        self.digits.len()
    }

    /// Multiplies by ten to the power `scale`, rounds down and clamps to the range of `i128`.
    /// Returns the result, and whether it is exact.
    pub fn floor_at_scale(&self, scale: u8) -> (i128, bool) {
        let shift = self.exponent + i64::from(scale);
        let kept = (self.digits.len() as i64 + shift.min(0)).max(0) as usize;
        let exact = kept == self.digits.len();
        let magnitude = match &self.digits[..kept] {
            "" => Some(0),
            whole => whole.parse::<i128>().ok().and_then(|whole| {
                whole.checked_mul(10_i128.checked_pow(u32::try_from(shift.max(0)).ok()?)?)
            }),
        };
        match (magnitude, self.negative) {
            (Some(magnitude), false) => (magnitude, exact),
            (Some(magnitude), true) => (-magnitude - i128::from(!exact), exact),
            (None, false) => (i128::MAX, false),
            (None, true) => (i128::MIN, false),
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let order =
            |it: &Self| (!it.digits.is_empty()).then(|| it.digits.len() as i64 + it.exponent);
        let by_size = order(self).cmp(&order(other)).then_with(|| self.digits.cmp(&other.digits));
        other.negative.cmp(&self.negative).then(if self.negative {
            by_size.reverse()
        } else {
            by_size
        })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
            let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let digits = [whole, fraction].concat();
            let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
            (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
                .then(|| Self::normalized(text.starts_with('-'), &digits, exponent))
        };
        parse().ok_or_else(|| Error::invalid(format!("`{text}` is not a number")).with_value(text))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        let digits = &self.digits;
        let places = self.exponent.unsigned_abs() as usize;
        match self.exponent {
            _ if digits.is_empty() => f.write_str("0"),
            0..=40 => write!(f, "{sign}{digits}{}", "0".repeat(places)),
            -40..0 => {
                let mut text = Vec::new();
                write_with_point(digits, places, &mut text);
                write!(f, "{sign}{}", String::from_utf8_lossy(&text))
            }
            exponent => write!(f, "{sign}{digits}e{exponent}"),
        }
    }
}

/// Writes `digits` with a decimal point before the last `places`, padded with zeros if necessary.
pub(super) fn write_with_point(digits: &str, places: usize, out: &mut Vec<u8>) {
    out.extend(std::iter::repeat_n(b'0', (places + 1).saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
    if places > 0 {
        out.insert(out.len() - places, b'.');
    }
}
