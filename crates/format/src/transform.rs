//! Partition transforms on single values.
//!
//! # Adding a transform
//!
//! 1. In this file, add a [`Transform`] variant, with arms in `result_type`, `preserves_order`,
//!    `Display` and `named`. Compute it in `apply_ordered` if it preserves the order of integers,
//!    or else in `apply`. Pruning needs no further code.
//! 2. In `partition.rs`, add the transform's name to `known` in `PartitionTerm::scan`.
//! 3. If the transform has a parameter, add arms to `scan` and `default_name` in `partition.rs`.
//!    In this file, add an arm to `applied_to` and extend the parameter check in `result_type`.
//! 4. If its result can overflow, handle it like `Truncate` in `plan/src/project/field.rs`.
//! 5. If it is a unit of time, add it to `is_temporal`. In `growler/src`, also add it to
//!    `start_of` in `change/dynamic/grain.rs` and to `layout/doctor/strays.rs`, or they will treat
//!    it as a day. Add it to `BY_LENGTH` in `grain.rs` only if it nests with the other units, which
//!    a week does not. A unit shorter than a day also needs an arm in `batch/transform.rs`.
//! 6. Add cases to `spec/vectors/transforms.json`. Describe the transform in `docs/planning.md` and
//!    in the help in `cli/src/commands/create.rs`. Then run `api/list`.
//!
//! Further changes are optional. They are listed here by what they improve:
//!
//! - Speed: add an Arrow kernel in `growler/src/batch/transform.rs`. In `plan/src/project`,
//!   `field.rs` prunes by string comparisons, and `formula.rs` prunes by a filter's functions.
//! - Listings and folder names: `PartitionField::display`.
//! - Advice on partitioning: `causes.rs`, `diagnosis.rs` and `remedies.rs` in `plan/src/explain`;
//!   `advise/candidates.rs` and `doctor/partitions.rs` in `growler/src/layout`.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR, date_of};
use crate::types::PrimitiveType as T;
use crate::value::{Value, ValueRef};
use crate::{Error, Result};

/// A function from a column's value to a partition value or a sort key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transform {
    /// The value itself.
    Identity,
    /// Years from 1970.
    Year,
    /// Months from January 1970.
    Month,
    /// The date.
    Day,
    /// Hours from 1970-01-01T00:00.
    Hour,
    /// The value's hash modulo this many buckets.
    Bucket(u32),
    /// A number rounded down to a multiple of this width, or a prefix of this length.
    Truncate(u32),
    /// Always null.
    Void,
    /// A transform from a later version of the spec. It prunes nothing, and Growler cannot write
    /// data that is partitioned by it.
    Unknown(Arc<str>),
}

impl Transform {
    /// Returns the result type for a `source` column, or an error if the transform does not apply.
    pub fn result_type(&self, source: &T) -> Result<T> {
        let is_timestamp = source.ticks_per_microsecond().is_some();
        let has_date = is_timestamp || *source == T::Date;
        let is_supported = source.is_ordered();
        let is_hashable =
            is_supported && !matches!(source, T::Boolean | T::Float | T::Double | T::Unknown);
        let (fits, result, needs) = match self {
            Self::Identity | Self::Void => (is_supported, source, "a primitive"),
            Self::Year | Self::Month => (has_date, &T::Int, "a date or timestamp"),
            Self::Day => (has_date, &T::Date, "a date or timestamp"),
            Self::Hour => (is_timestamp, &T::Int, "a timestamp"),
            Self::Bucket(_) => (
                is_hashable,
                &T::Int,
                "an integer, decimal, date, time, timestamp, string, uuid or binary",
            ),
            Self::Truncate(_) => (
                matches!(source, T::Int | T::Long | T::Decimal { .. } | T::String | T::Binary),
                source,
                "an int, long, decimal, string or binary",
            ),
            Self::Unknown(name) => {
                return Err(Error::unsupported(format!("the transform `{name}` is not supported")));
            }
        };
        if matches!(self, Self::Bucket(n) | Self::Truncate(n) if !is_valid_parameter(*n)) {
            return Err(Error::invalid(format!("{self} needs a number from 1 to {}", i32::MAX)));
        }
        if !fits {
            let message = format!("{self} needs {needs} column, but this one is {source}");
            return Err(Error::invalid(message));
        }
        Ok(result.clone())
    }

    /// Transforms a value of type `source`. The result is null only under [`Transform::Void`].
    ///
    /// Fails if the result overflows its type, as when `truncate` rounds the lowest `int` down.
    pub fn apply(&self, source: &T, value: ValueRef<'_>) -> Result<Option<Value>> {
        let result_type = self.result_type(source)?;
        let stored = match (self, value, value.as_integer()) {
            (Self::Void, ..) => return Ok(None),
            (Self::Identity, ..) => return Ok(Some(value.to_value())),
            (Self::Truncate(width), ValueRef::Bytes(bytes), _) => {
                let prefix = ValueRef::prefix(source, bytes, *width as usize);
                return Ok(Some(Value::Bytes(prefix.into())));
            }
            (Self::Bucket(count), ..) => Self::bucket(*count, source, value).into(),
            (_, _, Some(stored)) => self.apply_ordered(source, stored),
            _ => return Err(Error::invalid(format!("{value:?} is not a value of type {source}"))),
        };
        Value::from_integer(&result_type, stored).map(Some).ok_or_else(|| {
            let text = value.to_text(source);
            Error::invalid(format!("{self} of {text} is outside the range of {result_type}"))
                .with_value(text)
        })
    }

    /// Applies `year`, `month`, `day`, `hour` or `truncate` to a value that is [stored as an
    /// integer](T::integer_range). Does not check that the result fits its type. Any other
    /// transform returns `stored` unchanged.
    #[inline]
    pub fn apply_ordered(&self, source: &T, stored: i128) -> i128 {
        let micros = || match source.ticks_per_microsecond() {
            Some(1000) => (stored as i64).div_euclid(1000),
            _ => stored as i64,
        };
        let day =
            || if *source == T::Date { stored as i64 } else { micros().div_euclid(MICROS_PER_DAY) };
        match self {
            Self::Year => {
                let (year, ..) = date_of(day());
                (year - 1970).into()
            }
            Self::Month => {
                let (year, month, _) = date_of(day());
                ((year - 1970) * 12 + month - 1).into()
            }
            Self::Day => day().into(),
            Self::Hour => micros().div_euclid(MICROS_PER_HOUR).into(),
            Self::Truncate(width) => {
                stored.saturating_sub(stored.rem_euclid((*width).max(1).into()))
            }
            _ => stored,
        }
    }

    /// Returns the bucket, from 0 to `count - 1`, of a value of type `source`.
    #[inline]
    pub fn bucket(count: u32, source: &T, value: ValueRef<'_>) -> i32 {
        ((Self::hash(source, value) & i32::MAX) as u32 % count.max(1)) as i32
    }

    /// The spec's 32-bit hash of a value of type `source`.
    #[inline]
    pub fn hash(source: &T, value: ValueRef<'_>) -> i32 {
        let murmur = |bytes: &[u8]| murmur3::murmur3_32_of_slice(bytes, 0) as i32;
        match value {
            ValueRef::Integer(nanos) if source.ticks_per_microsecond() == Some(1000) => {
                murmur(&nanos.div_euclid(1000).to_le_bytes())
            }
            ValueRef::Integer(value) => murmur(&value.to_le_bytes()),
            ValueRef::Decimal(value) => {
                murmur(&value.to_be_bytes()[ValueRef::sign_padding(value)..])
            }
            ValueRef::Bytes(bytes) => murmur(bytes),
            ValueRef::Boolean(value) => murmur(&i64::from(value).to_le_bytes()),
            ValueRef::Float(value) if value.is_nan() => murmur(&f64::NAN.to_le_bytes()),
            // -0.0 and 0.0 must have the same hash, and adding zero turns -0.0 into 0.0.
            ValueRef::Float(value) => murmur(&(value + 0.0).to_le_bytes()),
        }
    }

    /// Parses a transform's name in the spec, such as `bucket[16]`. Any other name is `Unknown`.
    pub fn named(text: &str) -> Self {
        let name = text.to_ascii_lowercase();
        let parameter = |open: &str| {
            let digits = name.strip_prefix(open)?.strip_suffix(']')?;
            digits.trim().parse().ok().filter(|number| is_valid_parameter(*number))
        };
        match name.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => (parameter("bucket[").map(Self::Bucket))
                .or_else(|| parameter("truncate[").map(Self::Truncate))
                .unwrap_or_else(|| Self::Unknown(text.into())),
        }
    }

    /// Formats the transform as a call on `column`, such as `bucket(16, id)`.
    pub fn applied_to(&self, column: &str) -> String {
        match self {
            Self::Identity => column.to_owned(),
            Self::Bucket(count) => format!("bucket({count}, {column})"),
            Self::Truncate(width) => format!("truncate({width}, {column})"),
            _ => format!("{self}({column})"),
        }
    }

    /// Whether a greater value never gives a lesser result, so that a range maps to a range.
    pub fn preserves_order(&self) -> bool {
        match self {
            Self::Identity | Self::Truncate(_) | Self::Void => true,
            Self::Year | Self::Month | Self::Day | Self::Hour => true,
            Self::Bucket(_) | Self::Unknown(_) => false,
        }
    }

    /// Whether this is `year`, `month`, `day` or `hour`.
    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }
}

fn is_valid_parameter(parameter: u32) -> bool {
    (1..=i32::MAX as u32).contains(&parameter)
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("identity"),
            Self::Year => f.write_str("year"),
            Self::Month => f.write_str("month"),
            Self::Day => f.write_str("day"),
            Self::Hour => f.write_str("hour"),
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            Self::Void => f.write_str("void"),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}

impl Serialize for Transform {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Transform {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::named(&String::deserialize(deserializer)?))
    }
}
