//! Single values, such as bounds and partition values. A value does not carry its Iceberg type: a
//! date and an `int` are both just integers, and a separate [`PrimitiveType`] says which is meant.

mod binary;
mod decimal;
pub mod geometry;
mod text;
mod time;
pub mod variant;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

pub use decimal::Decimal;

use crate::types::PrimitiveType;

/// A non-null value of a primitive type.
///
/// An `int` and a `long` are both an `Integer`, and a `float` and a `double` are both a `Float`. So
/// a value stays the same when its column is promoted from one to the other.
///
/// Values compare as partition values do: -0.0 is less than 0.0, and all NaNs are equal to each
/// other and greater than every number.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    /// A `boolean`.
    Boolean(bool),
    /// An `int` or `long`, or a date, time or timestamp as a count of its units.
    Integer(i64),
    /// A `float` or `double`.
    Float(#[serde(with = "as_text")] f64),
    /// The unscaled value of a `decimal`.
    Decimal(#[serde(with = "as_text")] i128),
    /// A `string` as UTF-8, a `uuid`, a `fixed` or `binary` value, a geospatial value as WKB, or a
    /// `variant` as its metadata followed by its value.
    Bytes(Vec<u8>),
}

/// A [`Value`] that borrows its bytes.
#[derive(Clone, Copy, Debug)]
pub enum ValueRef<'a> {
    /// See [`Value::Boolean`].
    Boolean(bool),
    /// See [`Value::Integer`].
    Integer(i64),
    /// See [`Value::Float`].
    Float(f64),
    /// See [`Value::Decimal`].
    Decimal(i128),
    /// See [`Value::Bytes`].
    Bytes(&'a [u8]),
}

impl Value {
    /// Borrows the value.
    #[inline]
    pub fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Boolean(value) => ValueRef::Boolean(*value),
            Self::Integer(value) => ValueRef::Integer(*value),
            Self::Float(value) => ValueRef::Float(*value),
            Self::Decimal(value) => ValueRef::Decimal(*value),
            Self::Bytes(value) => ValueRef::Bytes(value),
        }
    }

    /// Returns the value of `ty` that is stored as the integer `stored`, if the type can hold it.
    pub fn from_integer(ty: &PrimitiveType, stored: i128) -> Option<Self> {
        let (lowest, highest) = ty.integer_range()?;
        (lowest..=highest).contains(&stored).then_some(match ty {
            PrimitiveType::Decimal { .. } => Self::Decimal(stored),
            _ => Self::Integer(stored as i64),
        })
    }
}

impl ValueRef<'_> {
    /// Copies the value.
    #[inline]
    pub fn to_value(self) -> Value {
        match self {
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Bytes(value) => Value::Bytes(value.to_vec()),
        }
    }

    /// Whether the value is a floating-point NaN.
    #[inline]
    pub fn is_nan(self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// Returns an integer's value or a decimal's unscaled value, and `None` for anything else.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value.into()),
            Self::Decimal(value) => Some(value),
            _ => None,
        }
    }

    /// Compares two values as filters do, so -0.0 equals 0.0. Returns `None` if either value is
    /// NaN, or if the two are of different kinds, such as an `Integer` and a `Float`.
    #[inline]
    pub fn compare(self, other: ValueRef<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), ValueRef::Integer(b)) => Some(a.cmp(&b)),
            (Self::Bytes(a), ValueRef::Bytes(b)) => Some(a.cmp(b)),
            (Self::Float(a), ValueRef::Float(b)) => a.partial_cmp(&b),
            (Self::Decimal(a), ValueRef::Decimal(b)) => Some(a.cmp(&b)),
            (Self::Boolean(a), ValueRef::Boolean(b)) => Some(a.cmp(&b)),
            _ => None,
        }
    }

    /// Returns the value's position on a scale from 0 at `lowest` to 1 at `highest`. Strings and
    /// bytes are placed by the six bytes that follow the common prefix of `lowest` and `highest`.
    pub fn place_between(self, lowest: ValueRef<'_>, highest: ValueRef<'_>) -> f64 {
        let shared = match (lowest, highest) {
            (ValueRef::Bytes(a), ValueRef::Bytes(b)) => {
                a.iter().zip(b).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        };
        // Floats are halved so that subtracting one from another cannot overflow to infinity.
        let number = |value: ValueRef<'_>| match value {
            ValueRef::Boolean(value) => f64::from(u8::from(value)),
            ValueRef::Integer(value) => value as f64,
            ValueRef::Float(value) => value.clamp(f64::MIN, f64::MAX) / 2.0,
            ValueRef::Decimal(value) => value as f64,
            ValueRef::Bytes(bytes) => (shared..shared + 6).fold(0.0, |sum, index| {
                sum * 256.0 + f64::from(bytes.get(index).copied().unwrap_or(0))
            }),
        };
        let place = (number(self) - number(lowest)) / (number(highest) - number(lowest));
        if place.is_nan() { 0.0 } else { place.clamp(0.0, 1.0) }
    }

    fn rank(self) -> u8 {
        match self {
            Self::Boolean(_) => 0,
            Self::Integer(_) => 1,
            Self::Float(_) => 2,
            Self::Decimal(_) => 3,
            Self::Bytes(_) => 4,
        }
    }
}

fn canonical_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

impl Ord for ValueRef<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (*self, *other) {
            (Self::Float(a), Self::Float(b)) => canonical_nan(a).total_cmp(&canonical_nan(b)),
            (a, b) => a.compare(b).unwrap_or_else(|| a.rank().cmp(&b.rank())),
        }
    }
}

impl PartialOrd for ValueRef<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ValueRef<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ValueRef<'_> {}

impl Hash for ValueRef<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match *self {
            Self::Boolean(value) => value.hash(state),
            Self::Integer(value) => value.hash(state),
            Self::Float(value) => canonical_nan(value).to_bits().hash(state),
            Self::Decimal(value) => value.hash(state),
            Self::Bytes(value) => value.hash(state),
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_ref().cmp(&other.as_ref())
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_ref().hash(state);
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

/// Serialises a number as a string, since JSON numbers hold neither NaN nor 128 bits.
mod as_text {
    use std::{fmt::Display, str::FromStr};

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(
        value: &impl Display,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
