//! Plain numbers, such as `-12.5`: at most 18 digits, with no grouping and no exponent. Nearly every
//! number in a file is plain, and one pass over it gives both its value and its form.

#[derive(Clone, Copy)]
pub(super) struct Plain {
    is_negative: bool,
    /// All the digits, as a whole number.
    digits: u64,
    pub(super) before_point: u8,
    pub(super) after_point: u8,
    starts_with_zero: bool,
    has_fraction: bool,
}

const MOST_DIGITS: usize = 18;
const POWERS_OF_TEN: [u64; MOST_DIGITS + 1] = {
    let mut powers = [1; MOST_DIGITS + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

impl Plain {
    #[inline(always)]
    pub(super) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
        let length = unsigned.len();
        if length > MOST_DIGITS {
            return None;
        }
        let mut digits = 0;
        let mut point = length;
        for (index, byte) in unsigned.iter().enumerate() {
            match byte.wrapping_sub(b'0') {
                digit @ 0..=9 => digits = digits * 10 + u64::from(digit),
                _ if *byte == b'.' && point == length && index + 1 < length => point = index,
                _ => return None,
            }
        }
        (point > 0).then(|| Self {
            is_negative: length < text.len(),
            digits,
            before_point: point as u8,
            after_point: length.saturating_sub(point + 1) as u8,
            starts_with_zero: unsigned[0] == b'0',
            has_fraction: unsigned[point..].iter().any(|byte| *byte > b'0'),
        })
    }

    /// Whether the point could also separate thousands, as in `1.234`.
    #[inline]
    pub(super) fn could_be_grouped(self) -> bool {
        self.after_point == 3 && self.before_point <= 3 && !self.starts_with_zero
    }

    /// Whether the number starts like `007`.
    #[inline]
    pub(super) fn is_padded(self) -> bool {
        self.starts_with_zero && self.before_point > 1
    }

    #[inline]
    pub(super) fn starts_with_zero(self) -> bool {
        self.starts_with_zero
    }

    /// Whether a digit after the point is not 0.
    #[inline]
    pub(super) fn has_fraction(self) -> bool {
        self.has_fraction
    }

    /// Returns the number times ten to the power `scale`, if that is whole.
    #[inline(always)]
    pub(super) fn at_scale(self, scale: u8) -> Option<i128> {
        let magnitude = match scale.checked_sub(self.after_point) {
            Some(zeros) => {
                i128::from(self.digits) * i128::from(*POWERS_OF_TEN.get(usize::from(zeros))?)
            }
            None => {
                let divisor = POWERS_OF_TEN[usize::from(self.after_point - scale)];
                self.digits.is_multiple_of(divisor).then(|| self.digits / divisor)?.into()
            }
        };
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// Returns the nearest `double`, or `None` if one division might not give it. Division rounds
    /// correctly, so one is enough when the digits and the power of ten are both exact as doubles.
    #[inline]
    pub(super) fn to_double(self) -> Option<f64> {
        let power = POWERS_OF_TEN[usize::from(self.after_point)];
        let magnitude = self.digits as i64 as f64 / power as i64 as f64;
        (self.digits < 1 << 53).then_some(if self.is_negative { -magnitude } else { magnitude })
    }
}
