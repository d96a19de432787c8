//! Tests of the value at a path inside a variant, such as `payload.user.id = 7`.

use std::cmp::Ordering;
use std::fmt;

use growler_format::variant::{Contents, Variant, normalized_path};
use growler_format::{Decimal, Error, PrimitiveType as T, Result, Value, ValueRef, calendar};
use serde::{Deserialize, Serialize};

use super::sql::{sql_literal, sql_pattern, sql_step};
use super::{Comparison, Pattern};

/// A test of the value at a path inside a variant.
///
/// A value is compared only with literals of its own kind, so the text `"7"` is not the number 7. A
/// value of another kind behaves like NaN: it passes only `!=`, `NOT IN` and `IS NOT NULL`. JSON's
/// `null` and a missing path pass only `IS NULL`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathTest {
    pub(crate) path: Vec<String>,
    pub(crate) question: Question,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Question {
    IsNull,
    NotNull,
    Compare(Comparison, Sought),
    /// The literals are sorted.
    In(Vec<Sought>),
    NotIn(Vec<Sought>),
    Like(Pattern),
    NotLike(Pattern),
}

/// A literal in a path test. It carries its own kind, since a path has no declared type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Sought {
    Boolean(bool),
    Number(Number),
    Text(String),
    Bytes(Vec<u8>),
    /// A date or timestamp, as seconds from 1970 and nanoseconds.
    Instant(i64, u32),
}

/// A numeric literal, in the forms needed to compare it with an integer, decimal, float or double.
/// Each comparison works as it does for a column of that type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Number {
    exact: Decimal,
    /// The number rounded down to an integer, and whether that integer is exact.
    floor: (i128, bool),
    double_bits: u64,
    float_bits: u32,
}

impl TryFrom<String> for Number {
    type Error = Error;

    fn try_from(digits: String) -> Result<Self> {
        let exact: Decimal = digits.parse()?;
        Ok(Self {
            floor: exact.floor_at_scale(0),
            double_bits: digits.parse().map(f64::to_bits).map_err(Error::invalid)?,
            float_bits: digits.parse().map(f32::to_bits).map_err(Error::invalid)?,
            exact,
        })
    }
}

impl From<Number> for String {
    fn from(number: Number) -> Self {
        number.exact.to_string()
    }
}

impl Sought {
    pub(crate) fn instant(nanos: i128) -> Self {
        let seconds = nanos.div_euclid(1_000_000_000).clamp(i64::MIN.into(), i64::MAX.into());
        Self::Instant(seconds as i64, nanos.rem_euclid(1_000_000_000) as u32)
    }

    /// The rank of the literal's kind. A sorted list of literals is ordered by kind first.
    fn rank(&self) -> u8 {
        match self {
            Self::Boolean(_) => 0,
            Self::Number(_) => 1,
            Self::Text(_) => 2,
            Self::Bytes(_) => 3,
            Self::Instant(..) => 4,
        }
    }

    /// Returns how a value compares with the literal, or `None` if it is NaN or of another kind.
    fn order_of(&self, ty: &T, value: ValueRef<'_>) -> Option<Ordering> {
        if rank(ty) != self.rank() {
            return None;
        }
        match (self, ty, value) {
            (Self::Number(number), T::Float, ValueRef::Float(value)) => {
                value.partial_cmp(&f32::from_bits(number.float_bits).into())
            }
            (Self::Number(number), _, ValueRef::Float(value)) => {
                value.partial_cmp(&f64::from_bits(number.double_bits))
            }
            (Self::Number(number), ..) => {
                let (floor, is_exact) = match ty {
                    T::Decimal { scale, .. } => number.exact.floor_at_scale(*scale),
                    _ => number.floor,
                };
                Some(value.as_integer()?.cmp(&floor).then(if is_exact {
                    Ordering::Equal
                } else {
                    Ordering::Less
                }))
            }
            (Self::Instant(..), ..) => {
                let unit = ty
                    .ticks_per_microsecond()
                    .map_or(calendar::MICROS_PER_DAY * 1000, |it| 1000 / it);
                Some(Self::instant(value.as_integer()? * i128::from(unit)).cmp(self))
            }
            (Self::Boolean(sought), ..) => value.compare(ValueRef::Boolean(*sought)),
            (Self::Text(sought), ..) => value.compare(ValueRef::Bytes(sought.as_bytes())),
            (Self::Bytes(sought), ..) => value.compare(ValueRef::Bytes(sought)),
        }
    }
}

/// The [`Sought::rank`] of the literals that a value of type `ty` can be compared with.
fn rank(ty: &T) -> u8 {
    match ty {
        T::Boolean => 0,
        T::Int | T::Long | T::Float | T::Double | T::Decimal { .. } => 1,
        T::String => 2,
        T::Binary => 3,
        T::Date | T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs => 4,
        _ => 5,
    }
}

impl PathTest {
    /// Whether a variant, or null, passes. Fails if the variant is damaged along the path.
    pub fn passes(&self, variant: Option<Variant<'_>>) -> Result<bool> {
        let found = variant.map(|it| it.at(&self.path)).transpose()?.flatten();
        Ok(match (found.map(Variant::contents).transpose()?, &self.question) {
            (None | Some(Contents::Null), question) => *question == Question::IsNull,
            (_, Question::IsNull) => false,
            (_, Question::NotNull) => true,
            (Some(Contents::Scalar(ty, value)), Question::NotIn(list)) => {
                !has_within(list, &ty, value, &ty, value)
            }
            (Some(Contents::Scalar(T::String, ValueRef::Bytes(text))), Question::Like(it)) => {
                it.matches(text)
            }
            (Some(Contents::Scalar(T::String, ValueRef::Bytes(text))), Question::NotLike(it)) => {
                !it.matches(text)
            }
            (Some(Contents::Scalar(ty, value)), Question::In(list)) => {
                has_within(list, &ty, value, &ty, value)
            }
            (Some(Contents::Scalar(ty, value)), Question::Compare(comparison, sought)) => {
                sought.order_of(&ty, value).is_some_and(|order| comparison.accepts(order))
            }
            (_, question) => matches!(question, Question::NotIn(_)),
        })
    }

    /// Whether a row may pass in a file whose column has these `bounds`. A path has bounds only if all
    /// its values, or all the elements of its arrays, are of one type.
    pub(crate) fn may_pass(&self, bounds: [&[u8]; 2]) -> bool {
        // Bounds cannot rule out `IS NULL`, or a path with a numeric step. Such a step may be an
        // array index, and the bounds for an object's field do not cover that.
        if self.question == Question::IsNull
            || self.path.iter().any(|step| step.parse::<usize>().is_ok())
        {
            return true;
        }
        let key = [normalized_path(&self.path)];
        let bounds =
            bounds.map(|it| Variant::from_joined(it).ok()?.at(&key).ok()??.contents().ok());
        let (low_type, low, high_type, high) = match bounds {
            // Null bounds mean that the path has no values, so no row passes.
            [Some(Contents::Null), Some(Contents::Null)] => return false,
            [Some(Contents::Scalar(low_type, low)), Some(Contents::Scalar(high_type, high))]
                if rank(&low_type) == rank(&high_type) && !low.is_nan() && !high.is_nan() =>
            {
                (low_type, low, high_type, high)
            }
            _ => return true,
        };
        match (&self.question, low, high) {
            (Question::In(list), ..) => has_within(list, &low_type, low, &high_type, high),
            (Question::Compare(comparison, sought), ..) => {
                let (ty, nearest) =
                    if comparison.is_upper_limit() { (low_type, low) } else { (high_type, high) };
                sought.order_of(&ty, nearest).is_some_and(|order| comparison.accepts(order))
            }
            (Question::Like(pattern), ValueRef::Bytes(low), ValueRef::Bytes(high))
                if low_type == T::String =>
            {
                let prefix = pattern.prefix().as_bytes();
                (&low[..low.len().min(prefix.len())]..=high).contains(&prefix)
            }
            (Question::Like(_), ..) => false,
            _ => true,
        }
    }

    pub(crate) fn negated(self) -> Self {
        let question = match self.question {
            Question::IsNull => Question::NotNull,
            Question::NotNull => Question::IsNull,
            Question::Compare(comparison, sought) => {
                Question::Compare(comparison.negated(), sought)
            }
            Question::In(list) => Question::NotIn(list),
            Question::NotIn(list) => Question::In(list),
            Question::Like(pattern) => Question::NotLike(pattern),
            Question::NotLike(pattern) => Question::Like(pattern),
        };
        Self { question, ..self }
    }

    pub(super) fn to_sql(&self, column: &str) -> String {
        let name = self
            .path
            .iter()
            .fold(column.to_owned(), |name, step| format!("{name}.{}", sql_step(step)));
        let list = |list: &[Sought]| Vec::from_iter(list.iter().map(Sought::to_string)).join(", ");
        match &self.question {
            Question::IsNull => format!("{name} IS NULL"),
            Question::NotNull => format!("{name} IS NOT NULL"),
            Question::Compare(comparison, sought) => {
                format!("{name} {} {sought}", comparison.symbol())
            }
            Question::In(only) if only.len() == 1 => format!("{name} = {}", list(only)),
            Question::NotIn(only) if only.len() == 1 => format!("{name} != {}", list(only)),
            Question::In(all) => format!("{name} IN ({})", list(all)),
            Question::NotIn(all) => format!("{name} NOT IN ({})", list(all)),
            Question::Like(pattern) => format!("{name} LIKE {}", sql_pattern(pattern)),
            Question::NotLike(pattern) => format!("{name} NOT LIKE {}", sql_pattern(pattern)),
        }
    }
}

/// Whether the sorted `list` has a literal between `low` and `high`, both included. The two bounds
/// must be of the same kind.
fn has_within(
    list: &[Sought],
    low_type: &T,
    low: ValueRef<'_>,
    high_type: &T,
    high: ValueRef<'_>,
) -> bool {
    let is_below = |it: &Sought| {
        it.rank() < rank(low_type) || it.order_of(low_type, low) == Some(Ordering::Greater)
    };
    let first = list.get(list.partition_point(is_below));
    first.and_then(|it| it.order_of(high_type, high)).is_some_and(Ordering::is_ge)
}

impl fmt::Display for Sought {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::Number(number) => number.exact.fmt(f),
            Self::Text(text) => f.write_str(&sql_literal(&T::String, &text.as_str().into())),
            Self::Bytes(bytes) => {
                f.write_str(&sql_literal(&T::Binary, &Value::Bytes(bytes.clone())))
            }
            Self::Instant(seconds, nanos) => {
                let whole =
                    ValueRef::Integer(seconds.saturating_mul(1_000_000)).to_text(&T::Timestamp);
                write!(
                    f,
                    "TIMESTAMP '{whole}{}'",
                    if *nanos > 0 { format!(".{nanos:09}") } else { String::new() }
                )
            }
        }
    }
}
