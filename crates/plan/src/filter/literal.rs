//! The literals in a filter, and their conversion to a column's type.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use growler_format::{Decimal, Error, PrimitiveType as T, Result, Value, ValueRef};
use uuid::Uuid;

/// A value in a filter that is built in code.
///
/// It converts from numbers, booleans, strings, bytes, UUIDs and `chrono` dates and times. A string
/// is read as the column's type, so `"2026-03-14"` and `"19.99"` suit a date and a decimal.
#[derive(Clone, Debug)]
pub struct Literal(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Null,
    Boolean(bool),
    /// The digits as they were written, so that none is lost before the column's type is known.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

/// Where a literal falls among the values of a type. A literal is never rounded to fit the type:
/// for an `int` column, 2.5 is `JustAbove(2)` and 1e30 is `AboveAll`.
pub(super) enum Place {
    Null,
    At(Value),
    /// The literal is greater than the given value, and less than any higher value of the type.
    JustAbove(Value),
    BelowAll,
    AboveAll,
}

impl Literal {
    /// SQL's `NULL`. A comparison with it matches no row.
    pub const NULL: Self = Self(Kind::Null);

    /// `unscaled` divided by ten to the power `scale`.
    pub fn decimal(unscaled: i128, scale: i32) -> Self {
        Self(Kind::Number(Decimal::new(unscaled, scale).to_string()))
    }

    /// Makes a literal from a value in Iceberg's stored form for `ty`. For example, a date is given
    /// as a number of days from 1970.
    pub fn stored(ty: &T, value: ValueRef<'_>) -> Self {
        match (value, ty) {
            (ValueRef::Bytes(bytes), T::Binary | T::Fixed(_) | T::Uuid) => bytes.into(),
            _ => value.to_text(ty).into(),
        }
    }

    pub(super) fn place(&self, ty: &T) -> Result<Place> {
        self.place_by(ty, |whole| Value::from_integer(ty, whole))
    }

    /// Like [`Self::place`], but for comparison with a computed value, such as `a + 1`. Computed
    /// integers have 128 bits, so they are not limited to the range of `ty`.
    pub(super) fn place_in_formula(&self, ty: &T) -> Result<Place> {
        self.place_by(ty, |whole| Some(Value::Decimal(whole)))
    }

    fn place_by(&self, ty: &T, stored: impl Fn(i128) -> Option<Value>) -> Result<Place> {
        let is_number = ty.is_floating() || matches!(ty, T::Int | T::Long | T::Decimal { .. });
        let text = match (&self.0, ty) {
            (Kind::Null, _) | (_, T::Unknown) => return Ok(Place::Null),
            (Kind::Boolean(value), T::Boolean) => return Ok(Place::At(Value::Boolean(*value))),
            (Kind::Bytes(bytes), T::Binary | T::Fixed(_) | T::Uuid) => {
                return Ok(Place::At(Value::Bytes(bytes.clone())));
            }
            (Kind::Text(text), T::Binary | T::Fixed(_)) => {
                // Text is refused for a binary column because it could mean two things: Growler's
                // writes parse it as hex, while Spark takes its UTF-8 bytes.
                let utf8 = ValueRef::Bytes(text.as_bytes()).to_text(&T::Binary);
                let message = format!(
                    "a {ty} cannot be compared with text; write bytes in hexadecimal after an X, \
                        as in X'{utf8}' for this text in UTF-8"
                );
                return Err(Error::invalid(message).with_value(text));
            }
            (Kind::Text(text), _) => text,
            (Kind::Number(text), _) if is_number => text,
            (Kind::Number(text), _) => {
                let message = format!(
                    "a {ty} cannot be compared with the number {text}; \
                        write the value in single quotes"
                );
                return Err(Error::invalid(message).with_value(text));
            }
            (Kind::Boolean(value), _) => {
                return Err(Error::invalid(format!("a {ty} cannot be compared with {value}")));
            }
            (Kind::Bytes(_), _) => {
                return Err(Error::invalid(format!("a {ty} cannot be compared with bytes")));
            }
        };
        if is_number && text.eq_ignore_ascii_case("nan") {
            return Err(Error::invalid("no value compares with NaN; use isnan(…)").with_value(text));
        }
        if ty.integer_range().is_some() {
            let (floor, exact) = Value::parse_floor(ty, text)?;
            return Ok(match stored(floor) {
                Some(value) if exact => Place::At(value),
                Some(value) => Place::JustAbove(value),
                None if floor < 0 => Place::BelowAll,
                None => Place::AboveAll,
            });
        }
        match Value::parse(ty, text) {
            // The number is valid but overflows the float type. Place it between the last finite
            // value and the infinity of its sign, so that comparisons still work.
            Err(_) if ty.is_floating() && text.parse::<Decimal>().is_ok() => {
                let largest = if *ty == T::Float { f32::MAX.into() } else { f64::MAX };
                let below = if text.starts_with('-') { f64::NEG_INFINITY } else { largest };
                Ok(Place::JustAbove(Value::Float(below)))
            }
            parsed => parsed.map(Place::At),
        }
    }
}

macro_rules! literal_from {
    ($($source:ty),* => |$value:ident| $kind:expr) => {
        $(impl From<$source> for Literal {
            fn from($value: $source) -> Self {
                Self($kind)
            }
        })*
    };
}

literal_from!(bool => |value| Kind::Boolean(value));
literal_from!(i8, i16, i32, i64, i128, u8, u16, u32, u64, usize, f64 => |value| Kind::Number(value.to_string()));
literal_from!(f32 => |value| Kind::Number(f64::from(value).to_string()));
literal_from!(&str, &String, Uuid, NaiveDate, NaiveTime, NaiveDateTime => |value| Kind::Text(value.to_string()));
literal_from!(String => |value| Kind::Text(value));
literal_from!(&[u8] => |value| Kind::Bytes(value.to_vec()));
literal_from!(Vec<u8> => |value| Kind::Bytes(value));

impl<Zone: TimeZone> From<DateTime<Zone>> for Literal {
    fn from(instant: DateTime<Zone>) -> Self {
        instant.naive_utc().into()
    }
}

impl<V: Into<Self>> From<Option<V>> for Literal {
    fn from(value: Option<V>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}
