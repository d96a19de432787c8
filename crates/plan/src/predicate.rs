//! A filter once it is bound to a schema: columns are field ids, literals have their columns'
//! types, and NOT has been pushed into the conditions.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use growler_format::{PrimitiveType, Value, ValueRef};
use serde::{Deserialize, Serialize};

use crate::formula::Formula;
use crate::{Computed, Pattern};

/// A bound filter. A row matches it or does not: what SQL calls unknown does not match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Predicate {
    /// Matches every row.
    True,
    /// Matches no row.
    False,
    /// Matches where all of these do.
    And(Vec<Predicate>),
    /// Matches where any of these does.
    Or(Vec<Predicate>),
    /// A test of one column.
    Condition(Arc<Condition>),
    /// A test of a function of columns.
    Computed(Arc<Computed>),
}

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
    /// The name, as it would be typed.
    pub name: String,
    /// The type; [`PrimitiveType::Unknown`] for a struct, list or map, which is only tested for
    /// null.
    #[serde(rename = "type")]
    pub ty: PrimitiveType,
    /// Whether a row can lack a value.
    pub nullable: bool,
}

/// What a [`Condition`] asks of a value.
///
/// Null passes only `IsNull`. NaN passes only `NotNull`, `IsNan` and `NotIn`. 0.0 equals -0.0.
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
    /// `=` or `IN`. The values rise and are distinct.
    In(Vec<Value>),
    /// `!=` or `NOT IN`. The values rise and are distinct.
    NotIn(Vec<Value>),
    /// `LIKE`
    Like(Pattern),
    /// `NOT LIKE`
    NotLike(Pattern),
}

/// How a column's value must stand to a literal.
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

impl Comparison {
    /// Whether a value that stands so to the literal passes.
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

    /// The comparison with its sides swapped.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    pub(crate) fn wants_low_values(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual)
    }
}

impl Test {
    /// Whether `value`, or null, passes.
    #[inline]
    pub fn passes(&self, value: Option<ValueRef<'_>>) -> bool {
        let Some(value) = value else { return matches!(self, Self::IsNull) };
        let is_like =
            |pattern: &Pattern| matches!(value, ValueRef::Bytes(text) if pattern.matches(text));
        let is_among = |values: &[Value]| {
            values
                .binary_search_by(|it| it.as_ref().compare(value).unwrap_or(Ordering::Less))
                .is_ok()
        };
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
        }
    }

    /// The test that SQL's NOT makes of this one. Null, and NaN under a comparison, fail both.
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
        }
    }

    /// An `In` test of values in any order.
    pub(crate) fn among(values: impl IntoIterator<Item = Value>) -> Self {
        let one_zero =
            |value| if let Value::Float(float) = value { Value::Float(float + 0.0) } else { value };
        let mut values: Vec<Value> = values.into_iter().map(one_zero).collect();
        values.sort_unstable();
        values.dedup();
        Self::In(values)
    }
}

impl Predicate {
    /// `test` of `column`, or the constant that it comes to.
    pub(crate) fn condition(column: &BoundColumn, test: Test) -> Self {
        match test {
            Test::In(values) if values.is_empty() => Self::False,
            Test::NotIn(values) if values.is_empty() => Self::condition(column, Test::NotNull),
            Test::IsNull | Test::NotNull if !column.nullable => (test == Test::NotNull).into(),
            test => Self::Condition(Arc::new(Condition { column: column.clone(), test })),
        }
    }

    pub(crate) fn computed(formula: Formula, test: Test) -> Self {
        match test {
            Test::In(values) if values.is_empty() => Self::False,
            Test::NotIn(values) if values.is_empty() => Self::computed(formula, Test::NotNull),
            test => Self::Computed(Arc::new(Computed { formula, test })),
        }
    }

    /// The conjunction of `parts`, flat and without constants.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(true, parts)
    }

    /// The disjunction of `parts`, flat and without constants.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(false, parts)
    }

    pub(crate) fn join(conjunction: bool, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            match (part, conjunction) {
                (Self::True, true) | (Self::False, false) => {}
                (decisive @ (Self::True | Self::False), _) => return decisive,
                (Self::And(nested), true) | (Self::Or(nested), false) => kept.extend(nested),
                (part, _) => kept.push(part),
            }
        }
        match (kept.len(), conjunction) {
            (0 | 1, _) => kept.pop().unwrap_or(conjunction.into()),
            (_, true) => Self::And(kept),
            (_, false) => Self::Or(kept),
        }
    }

    /// The predicate with each of its [tests](Self::tests) replaced.
    pub(crate) fn rewrite(&self, replace: &mut impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::True | Self::False => self.clone(),
            Self::And(parts) => Self::all(parts.iter().map(|part| part.rewrite(replace))),
            Self::Or(parts) => Self::any(parts.iter().map(|part| part.rewrite(replace))),
            Self::Condition(_) | Self::Computed(_) => replace(self),
        }
    }

    /// The predicate with tests of functions restated as tests of their columns, where they can be.
    pub(crate) fn into_plain(self) -> Self {
        if !self.tests().iter().any(|test| matches!(test, Self::Computed(_))) {
            return self;
        }
        self.rewrite(&mut |test| match test {
            Self::Computed(computed) => computed.as_plain().unwrap_or_else(|| test.clone()),
            _ => test.clone(),
        })
    }

    /// The parts that are not made of others, from left to right.
    pub(crate) fn tests(&self) -> Vec<&Self> {
        match self {
            Self::True | Self::False => Vec::new(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::tests).collect(),
            Self::Condition(_) | Self::Computed(_) => vec![self],
        }
    }

    /// Every test of a plain column, from left to right.
    pub fn conditions(&self) -> Vec<&Arc<Condition>> {
        let plain = self.tests().into_iter().filter_map(|test| match test {
            Self::Condition(condition) => Some(condition),
            _ => None,
        });
        plain.collect()
    }

    /// The ids of the columns that are tested, rising.
    pub fn field_ids(&self) -> Vec<i32> {
        self.columns().iter().map(|column| column.id).collect()
    }

    /// The columns that are tested, by rising id.
    pub fn columns(&self) -> Vec<BoundColumn> {
        let mut columns: Vec<&BoundColumn> = Vec::new();
        for test in self.tests() {
            match test {
                Self::Condition(condition) => columns.push(&condition.column),
                Self::Computed(computed) => columns.extend(computed.columns()),
                _ => {}
            }
        }
        columns.sort_by_key(|column| column.id);
        columns.dedup_by_key(|column| column.id);
        columns.into_iter().cloned().collect()
    }
}

impl From<bool> for Predicate {
    fn from(constant: bool) -> Self {
        if constant { Self::True } else { Self::False }
    }
}

/// Writes SQL that binds to the same predicate.
impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, separator) = match self {
            Self::True => return f.write_str("true"),
            Self::False => return f.write_str("false"),
            Self::Condition(condition) => return condition.fmt(f),
            Self::Computed(computed) => return computed.fmt(f),
            Self::And(parts) => (parts, " AND "),
            Self::Or(parts) => (parts, " OR "),
        };
        let nested = |part: &Self| match part {
            Self::And(_) | Self::Or(_) => format!("({part})"),
            _ => part.to_string(),
        };
        f.write_str(&parts.iter().map(nested).collect::<Vec<_>>().join(separator))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.test.write(f, &self.column.name, |value| sql_literal(&self.column.ty, value))
    }
}

pub(crate) fn sql_literal(ty: &PrimitiveType, value: &Value) -> String {
    match (value.as_ref().to_text(ty), value, ty) {
        (hex, _, PrimitiveType::Binary | PrimitiveType::Fixed(_)) => format!("X'{hex}'"),
        (number, Value::Float(float), _) if float.is_finite() => number,
        (bare, Value::Boolean(_) | Value::Decimal(_), _)
        | (bare, _, PrimitiveType::Int | PrimitiveType::Long) => bare,
        (text, ..) => quoted(text),
    }
}

/// Some engines have no escape character unless it is named.
fn like(pattern: &Pattern) -> String {
    let text = quoted(pattern.to_string());
    if text.contains('\\') { format!(r"{text} ESCAPE '\'") } else { text }
}

fn quoted(text: String) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Test {
    /// Writes the test of `name` as SQL, in which `sql` spells a value.
    pub(crate) fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        name: &impl fmt::Display,
        sql: impl Fn(&Value) -> String,
    ) -> fmt::Result {
        let list = |values: &[Value]| values.iter().map(&sql).collect::<Vec<_>>().join(", ");
        match self {
            Test::IsNull => write!(f, "{name} IS NULL"),
            Test::NotNull => write!(f, "{name} IS NOT NULL"),
            Test::IsNan => write!(f, "isnan({name})"),
            Test::NotNan => write!(f, "NOT isnan({name})"),
            Test::Compare(Comparison::Less, value) => write!(f, "{name} < {}", sql(value)),
            Test::Compare(Comparison::LessOrEqual, value) => write!(f, "{name} <= {}", sql(value)),
            Test::Compare(Comparison::Greater, value) => write!(f, "{name} > {}", sql(value)),
            Test::Compare(Comparison::GreaterOrEqual, value) => {
                write!(f, "{name} >= {}", sql(value))
            }
            Test::In(values) if values.len() == 1 => write!(f, "{name} = {}", list(values)),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{name} != {}", list(values)),
            Test::In(values) => write!(f, "{name} IN ({})", list(values)),
            Test::NotIn(values) => write!(f, "{name} NOT IN ({})", list(values)),
            Test::Like(pattern) => write!(f, "{name} LIKE {}", like(pattern)),
            Test::NotLike(pattern) => write!(f, "{name} NOT LIKE {}", like(pattern)),
        }
    }
}
