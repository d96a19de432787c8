//! Choosing a type for a column of numbers in a CSV or JSON Lines file, so that no number loses a
//! digit.

use growler::PrimitiveType as T;
use growler_format::Decimal;

use super::plain::Plain;

const DECIMAL_DIGITS: i64 = 38;
/// Any number with at most this many digits converts to a `double` and back unchanged.
const DOUBLE_DIGITS: usize = 15;

#[derive(Clone, Copy, Default)]
pub(super) struct Digits {
    before_point: i64,
    after_point: i64,
    has_fraction: bool,
    /// Whether any number has a non-zero exponent or a non-zero fraction. `3.0` has neither, and is
    /// how pandas writes an integer in a column that has nulls.
    needs_fraction: bool,
    exceeds_long: bool,
    exceeds_double: bool,
    has_non_finite: bool,
}

impl Digits {
    pub(super) fn non_finite() -> Self {
        Self { has_fraction: true, needs_fraction: true, has_non_finite: true, ..Self::default() }
    }

    /// Counts the digits of a plain number. Returns `None` if a `double` might not hold them all.
    #[inline]
    pub(super) fn of_plain(number: Plain) -> Option<Self> {
        let Plain { before_point, after_point, .. } = number;
        (usize::from(before_point + after_point) <= DOUBLE_DIGITS).then(|| Self {
            before_point: i64::from(before_point) - i64::from(number.starts_with_zero()),
            after_point: after_point.into(),
            has_fraction: after_point > 0,
            needs_fraction: number.has_fraction(),
            ..Self::default()
        })
    }

    /// Returns the digit counts of the same number, with its point read as a thousands separator.
    #[inline]
    pub(super) fn as_grouped(self) -> Self {
        Self { before_point: self.before_point + self.after_point, ..Self::default() }
    }

    /// Counts the digits of `number`, which must have no thousands separators or decimal comma.
    pub(super) fn of(number: &str) -> Self {
        let unsigned = number.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        // If the exponent is too large to parse, use `i32::MAX`, which no numeric type can hold
        // either.
        let exponent = i64::from(exponent.parse().unwrap_or(i32::MAX));
        let is_short = whole.len() + fraction.len() <= DOUBLE_DIGITS && exponent.abs() < 200;
        Self {
            before_point: whole.trim_start_matches('0').len() as i64 + exponent,
            after_point: fraction.len() as i64 - exponent,
            has_fraction: whole.len() < unsigned.len(),
            needs_fraction: exponent != 0 || fraction.bytes().any(|digit| digit != b'0'),
            exceeds_long: number.parse::<i64>().is_err(),
            exceeds_double: !is_short && !survives_as_double(number),
            has_non_finite: false,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.before_point = self.before_point.max(other.before_point);
        self.after_point = self.after_point.max(other.after_point);
        self.has_fraction |= other.has_fraction;
        self.needs_fraction |= other.needs_fraction;
        self.exceeds_long |= other.exceeds_long;
        self.exceeds_double |= other.exceeds_double;
        self.has_non_finite |= other.has_non_finite;
    }

    pub(super) fn are_whole(self) -> bool {
        !self.needs_fraction
    }

    pub(super) fn ty(self) -> T {
        if !self.has_fraction && !self.exceeds_long {
            T::Long
        } else if self.has_fraction && !self.exceeds_double {
            T::Double
        } else if !self.has_non_finite && self.before_point + self.after_point <= DECIMAL_DIGITS {
            T::Decimal { precision: DECIMAL_DIGITS as u8, scale: self.after_point as u8 }
        } else {
            T::String
        }
    }
}

fn survives_as_double(number: &str) -> bool {
    let exact = |text: &str| text.parse::<Decimal>().ok();
    let printed = number.parse::<f64>().ok().and_then(|double| exact(&format!("{double:e}")));
    printed.is_some() && printed == exact(number)
}
