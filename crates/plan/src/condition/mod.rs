//! Conditions: tests of one column against literals, such as `id < 5`. A bound filter joins them
//! with AND and OR.

mod like;
mod path;
mod spatial;
mod sql;

use std::cmp::Ordering;
use std::fmt;

use growler_format::variant::Variant;
use growler_format::{Column, PartitionField, PrimitiveType, Value, ValueRef};
use serde::{Deserialize, Serialize};

pub use like::Pattern;
pub use path::PathTest;
pub(crate) use path::{Question, Sought};
pub use spatial::BoxTest;
pub(crate) use sql::sql_literal;

/// A test of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Condition {
    /// The column, or the partition field.
    pub column: BoundColumn,
    /// The test.
    pub test: Test,
}

/// A column or partition field that a [`Condition`] tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoundColumn {
    /// The field id.
    pub id: i32,
    /// The name, quoted where a filter would have to quote it.
    pub name: String,
    /// The type. It is [`PrimitiveType::Unknown`] for a struct, list or map, since a filter can
    /// only test those for null.
    #[serde(rename = "type")]
    pub ty: PrimitiveType,
    /// Whether the column can be null.
    pub nullable: bool,
}

/// What a [`Condition`] asks of a value.
///
/// Null passes only `IsNull`, or an `AtPath` that asks `IS NULL`. NaN passes only `NotNull`,
/// `IsNan` and `NotIn`. 0.0 equals -0.0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Test {
    /// `IS NULL`
    IsNull,
    /// `IS NOT NULL`
    NotNull,
    /// `isnan(…)`
    IsNan,
    /// `NOT isnan(…)`
    NotNan,
    /// `<`, `<=`, `>` or `>=`
    Compare(Comparison, Value),
    /// `=` or `IN`. The values are sorted and distinct.
    In(Vec<Value>),
    /// `!=` or `NOT IN`. The values are sorted and distinct.
    NotIn(Vec<Value>),
    /// `LIKE`
    Like(Pattern),
    /// `NOT LIKE`
    NotLike(Pattern),
    /// A test of the value at a path inside a variant.
    AtPath(Box<PathTest>),
    /// `intersects_box(…)`, or its negation.
    InBox(Box<BoxTest>),
}

/// An operator that compares a column's value with a literal by their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Comparison {
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BoundColumn { name, ty, .. } = &self.column;
        f.write_str(&self.test.to_sql(name, |value| sql_literal(ty, value)))
    }
}

impl BoundColumn {
    pub(crate) fn new(column: &Column<'_>) -> Self {
        let ty = column.field.ty.as_primitive().cloned().unwrap_or(PrimitiveType::Unknown);
        let name = sql::sql_name(column);
        Self { id: column.field.id, name, ty, nullable: column.is_nullable() }
    }

    /// Describes `field`, a partition field whose source is this column. Returns `None` if the
    /// field's transform does not accept this column's type.
    pub(crate) fn as_partition_field(&self, field: &PartitionField) -> Option<Self> {
        let ty = field.transform.result_type(&self.ty).ok()?;
        Some(Self { id: field.field_id, name: field.name.clone(), ty, nullable: self.nullable })
    }
}

impl Comparison {
    /// Whether a value passes, given its `ordering` relative to the literal.
    #[inline]
    pub fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }

    /// The comparison with its sides swapped.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    pub(crate) fn is_upper_limit(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual)
    }

    /// Returns the inclusive range of integers that pass this comparison with `literal`. The open
    /// end of the range is `lowest` or `highest`.
    pub(crate) fn passing_range(
        self,
        literal: i128,
        (lowest, highest): (i128, i128),
    ) -> (i128, i128) {
        match self {
            Self::Less => (lowest, literal.saturating_sub(1)),
            Self::LessOrEqual => (lowest, literal),
            Self::Greater => (literal.saturating_add(1), highest),
            Self::GreaterOrEqual => (literal, highest),
        }
    }
}

impl Test {
    /// Whether `value`, or null, passes.
    #[inline]
    pub fn passes(&self, value: Option<ValueRef<'_>>) -> bool {
        let Some(value) = value else {
            return matches!(self, Self::IsNull)
                || matches!(self, Self::AtPath(test) if test.question == Question::IsNull);
        };
        let is_like =
            |pattern: &Pattern| matches!(value, ValueRef::Bytes(text) if pattern.matches(text));
        let order = |listed: &Value| listed.as_ref().compare(value).unwrap_or(Ordering::Less);
        let is_among = |values: &[Value]| values.binary_search_by(order).is_ok();
        match self {
            Self::IsNull => false,
            Self::NotNull => true,
            Self::IsNan => value.is_nan(),
            Self::NotNan => !value.is_nan(),
            Self::Compare(comparison, literal) => {
                value.compare(literal.as_ref()).is_some_and(|it| comparison.accepts(it))
            }
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Like(pattern) => is_like(pattern),
            Self::NotLike(pattern) => !is_like(pattern),
            Self::AtPath(_) | Self::InBox(_) => self.passes_inside(value),
        }
    }

    #[cold]
    fn passes_inside(&self, value: ValueRef<'_>) -> bool {
        let outcome = match (self, value) {
            (Self::AtPath(test), ValueRef::Bytes(bytes)) => {
                Variant::from_joined(bytes).and_then(|it| test.passes(Some(it)))
            }
            (Self::InBox(test), ValueRef::Bytes(wkb)) => test.passes(wkb),
            _ => Ok(false),
        };
        outcome.unwrap_or(false)
    }

    /// Returns the test that SQL's NOT makes of this one. The two are not exact complements: null
    /// fails both `=` and `!=`, for example, and NaN fails both `<` and `>=`.
    pub(crate) fn negated(self) -> Self {
        match self {
            Self::IsNull => Self::NotNull,
            Self::NotNull => Self::IsNull,
            Self::IsNan => Self::NotNan,
            Self::NotNan => Self::IsNan,
            Self::Compare(comparison, literal) => Self::Compare(comparison.negated(), literal),
            Self::In(values) => Self::NotIn(values),
            Self::NotIn(values) => Self::In(values),
            Self::Like(pattern) => Self::NotLike(pattern),
            Self::NotLike(pattern) => Self::Like(pattern),
            Self::AtPath(test) => Self::AtPath(Box::new(test.negated())),
            Self::InBox(test) => {
                Self::InBox(Box::new(BoxTest { is_negated: !test.is_negated, ..*test }))
            }
        }
    }

    /// Makes an `In` test from values in any order.
    pub(crate) fn among(values: impl IntoIterator<Item = Value>) -> Self {
        // Adding zero turns -0.0 into 0.0, so that the two zeros become one value in the list.
        let one_zero =
            |value| if let Value::Float(float) = value { Value::Float(float + 0.0) } else { value };
        let mut values: Vec<Value> = values.into_iter().map(one_zero).collect();
        values.sort_unstable();
        values.dedup();
        Self::In(values)
    }
}
