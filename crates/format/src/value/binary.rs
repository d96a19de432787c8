//! The spec's binary form of single values, in which bounds are stored.

use super::{Value, ValueRef};
use crate::calendar::MICROS_PER_DAY;
use crate::types::PrimitiveType as T;

impl<'a> ValueRef<'a> {
    /// Decodes a value of `ty`, or of a type promoted to `ty`. Returns `None` for invalid bytes.
    #[inline]
    pub fn from_bytes(ty: &T, bytes: &'a [u8]) -> Option<Self> {
        let narrow = || Some(i64::from(i32::from_le_bytes(bytes.try_into().ok()?)));
        let wide = || Some(i64::from_le_bytes(bytes.try_into().ok()?));
        match ty {
            T::Int | T::Date | T::Long => wide().or_else(narrow).map(Self::Integer),
            T::Time | T::Timestamptz | T::TimestamptzNs => wide().map(Self::Integer),
            T::Timestamp | T::TimestampNs => wide()
                .or_else(|| narrow()?.checked_mul(MICROS_PER_DAY * ty.ticks_per_microsecond()?))
                .map(Self::Integer),
            T::Float | T::Double => match bytes.try_into() {
                Ok(double) => Some(Self::Float(f64::from_le_bytes(double))),
                Err(_) => Some(Self::Float(f32::from_le_bytes(bytes.try_into().ok()?).into())),
            },
            T::Boolean => (bytes.len() == 1).then(|| Self::Boolean(bytes[0] != 0)),
            T::Decimal { .. } => {
                let mut unscaled = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
                unscaled[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
                Some(Self::Decimal(i128::from_be_bytes(unscaled)))
            }
            T::String => std::str::from_utf8(bytes).is_ok().then_some(Self::Bytes(bytes)),
            T::Uuid => (bytes.len() == 16).then_some(Self::Bytes(bytes)),
            T::Fixed(_) | T::Binary => Some(Self::Bytes(bytes)),
            // The bounds of these types are not values of the column. A geospatial bound is a
            // corner of a box, and a variant bound is an object that holds a bound for each path.
            T::Variant | T::Geometry { .. } | T::Geography { .. } => None,
            T::Unknown | T::Unsupported(_) => None,
        }
    }

    /// Encodes the value in the spec's binary form for `ty`.
    pub fn to_bytes(self, ty: &T) -> Vec<u8> {
        match (self, ty) {
            (Self::Boolean(value), _) => vec![value.into()],
            (Self::Integer(value), T::Int | T::Date) => (value as i32).to_le_bytes().into(),
            (Self::Integer(value), _) => value.to_le_bytes().into(),
            (Self::Float(value), T::Float) => (value as f32).to_le_bytes().into(),
            (Self::Float(value), _) => value.to_le_bytes().into(),
            (Self::Decimal(value), _) => value.to_be_bytes()[Self::sign_padding(value)..].into(),
            (Self::Bytes(value), _) => value.into(),
        }
    }

    /// Counts the leading bytes of `unscaled`, in big-endian order, that only repeat its sign bit.
    /// The spec's binary form of a decimal leaves those bytes out.
    #[inline]
    pub(crate) fn sign_padding(unscaled: i128) -> usize {
        let sign_bits =
            if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
        (sign_bits as usize - 1) / 8
    }

    /// Returns the first `width` characters of a string, or `width` bytes of a binary value.
    #[inline]
    pub fn prefix(ty: &T, bytes: &'a [u8], width: usize) -> &'a [u8] {
        if bytes.len() <= width || *ty != T::String {
            return &bytes[..width.min(bytes.len())];
        }
        let mut starts = bytes.iter().enumerate().filter(|(_, byte)| **byte & 0xc0 != 0x80);
        starts.nth(width).map_or(bytes, |(end, _)| &bytes[..end])
    }

    /// Returns a lower bound of this value in at most `width` characters or bytes. Only strings and
    /// binary values are shortened.
    pub fn shortened_lower_bound(self, ty: &T, width: usize) -> Value {
        match (self, ty) {
            (Self::Bytes(bytes), T::String | T::Binary) => {
                Value::Bytes(Self::prefix(ty, bytes, width).into())
            }
            _ => self.to_value(),
        }
    }

    /// Returns an upper bound of this value in at most `width` characters or bytes, if one exists.
    pub fn shortened_upper_bound(self, ty: &T, width: usize) -> Option<Value> {
        let (Self::Bytes(bytes), T::String | T::Binary) = (self, ty) else {
            return Some(self.to_value());
        };
        let prefix = Self::prefix(ty, bytes, width);
        if prefix.len() == bytes.len() {
            return Some(self.to_value());
        }
        if *ty == T::Binary {
            let last = prefix.iter().rposition(|byte| *byte != 0xff)?;
            return Some(Value::Bytes([&prefix[..last], &[prefix[last] + 1]].concat()));
        }
        let text = std::str::from_utf8(prefix).ok()?;
        // Increment the last character that can be incremented, and drop the ones after it.
        // Stepping through a range of `char` skips the surrogates, which are invalid in UTF-8.
        let (end, next) =
            text.char_indices().rev().find_map(|(at, c)| Some((at, (c..=char::MAX).nth(1)?)))?;
        Some(Value::Bytes(format!("{}{next}", &text[..end]).into()))
    }
}
