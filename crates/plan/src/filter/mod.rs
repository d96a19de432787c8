//! Filters as users write them, on columns given by name.

mod bind;
mod literal;
mod parse;

use std::ops::{BitAnd, BitOr, Not};

use growler_format::{Limits, Result, Schema};

pub use literal::Literal;

use crate::{Comparison, Predicate};

/// A condition on rows: SQL `WHERE` text, or an expression built from [`col`].
///
/// ```
/// use growler_plan::{Filter, col};
///
/// let text = Filter::from("total > 100 AND country IN ('NO', 'SE')");
/// let typed = col("total").gt(100) & col("country").is_in(["NO", "SE"]);
///
/// let (schema, limits) = ("total double, country string".parse()?, Default::default());
/// assert_eq!(text.bind(&schema, &limits)?, typed.bind(&schema, &limits)?);
/// # Ok::<(), growler_format::Error>(())
/// ```
///
/// Null follows SQL's rules. NaN matches only `!=`, `NOT IN` and `isnan`, and 0.0 equals -0.0.
#[derive(Clone, Debug)]
pub struct Filter(Node);

#[derive(Clone, Debug)]
enum Node {
    Sql(String),
    /// True, false or null.
    Constant(Option<bool>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Test(Subject, Question),
}

/// The column that a test is about.
#[derive(Clone, Debug)]
enum Subject {
    Name(String),
    /// From SQL text, with the line and column at which it stands.
    Path(Vec<String>, (u64, u64)),
}

#[derive(Clone, Debug)]
enum Question {
    IsNull,
    IsNan,
    Compare(Comparison, Literal),
    In(Vec<Literal>),
    Like(String, Option<char>),
    StartsWith(String),
}

impl Filter {
    /// Matches where this filter and `other` both do.
    #[must_use]
    pub fn and(self, other: impl Into<Self>) -> Self {
        Self(self.0.and(other.into().0))
    }

    /// Matches where this filter or `other` does.
    #[must_use]
    pub fn or(self, other: impl Into<Self>) -> Self {
        Self(self.0.or(other.into().0))
    }

    /// Resolves names and converts literals, so that every mistake shows before a row is read.
    pub fn bind(&self, schema: &Schema, limits: &Limits) -> Result<Predicate> {
        bind::Binder { schema, limits }.bind(&self.0, false)
    }
}

// Chains stay flat, so that one of any length takes no stack.
impl Node {
    fn and(self, other: Self) -> Self {
        let mut parts = if let Self::And(parts) = self { parts } else { vec![self] };
        parts.push(other);
        Self::And(parts)
    }

    fn or(self, other: Self) -> Self {
        let mut parts = if let Self::Or(parts) = self { parts } else { vec![self] };
        parts.push(other);
        Self::Or(parts)
    }

    fn negated_if(self, negated: bool) -> Self {
        match (self, negated) {
            (node, false) => node,
            (Self::Not(node), true) => *node,
            (node, true) => Self::Not(Box::new(node)),
        }
    }
}

/// Matches every row.
impl Default for Filter {
    fn default() -> Self {
        true.into()
    }
}

impl From<bool> for Filter {
    fn from(constant: bool) -> Self {
        Self(Node::Constant(Some(constant)))
    }
}

impl From<String> for Filter {
    fn from(sql: String) -> Self {
        Self(Node::Sql(sql))
    }
}

impl From<&str> for Filter {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<&String> for Filter {
    fn from(sql: &String) -> Self {
        sql.clone().into()
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.negated_if(true))
    }
}

impl BitAnd for Filter {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.and(other)
    }
}

impl BitOr for Filter {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.or(other)
    }
}

/// Starts a [`Filter`] on a column, or on a field of a struct such as `address.zip`.
pub fn col(name: impl Into<String>) -> ColumnFilter {
    ColumnFilter(name.into())
}

/// A column that waits for its test. See [`col`].
#[derive(Clone, Debug)]
pub struct ColumnFilter(String);

impl ColumnFilter {
    fn ask(self, question: Question) -> Filter {
        Filter(Node::Test(Subject::Name(self.0), question))
    }

    /// `column = value`
    pub fn eq(self, value: impl Into<Literal>) -> Filter {
        self.is_in([value])
    }

    /// `column != value`
    pub fn ne(self, value: impl Into<Literal>) -> Filter {
        !self.eq(value)
    }

    /// `column < value`
    pub fn lt(self, value: impl Into<Literal>) -> Filter {
        self.ask(Question::Compare(Comparison::Less, value.into()))
    }

    /// `column <= value`
    pub fn le(self, value: impl Into<Literal>) -> Filter {
        self.ask(Question::Compare(Comparison::LessOrEqual, value.into()))
    }

    /// `column > value`
    pub fn gt(self, value: impl Into<Literal>) -> Filter {
        self.ask(Question::Compare(Comparison::Greater, value.into()))
    }

    /// `column >= value`
    pub fn ge(self, value: impl Into<Literal>) -> Filter {
        self.ask(Question::Compare(Comparison::GreaterOrEqual, value.into()))
    }

    /// `column BETWEEN low AND high`, both included.
    pub fn between(self, low: impl Into<Literal>, high: impl Into<Literal>) -> Filter {
        self.clone().ge(low) & self.le(high)
    }

    /// `column IN (values)`
    pub fn is_in(self, values: impl IntoIterator<Item: Into<Literal>>) -> Filter {
        self.ask(Question::In(values.into_iter().map(Into::into).collect()))
    }

    /// `column IS NULL`
    pub fn is_null(self) -> Filter {
        self.ask(Question::IsNull)
    }

    /// `column IS NOT NULL`
    pub fn is_not_null(self) -> Filter {
        !self.is_null()
    }

    /// `isnan(column)`
    pub fn is_nan(self) -> Filter {
        self.ask(Question::IsNan)
    }

    /// `column LIKE pattern`, where a backslash escapes `%` and `_`.
    pub fn like(self, pattern: impl Into<String>) -> Filter {
        self.ask(Question::Like(pattern.into(), Some('\\')))
    }

    /// The column's text starts with `prefix`, in which no character is special.
    pub fn starts_with(self, prefix: impl Into<String>) -> Filter {
        self.ask(Question::StartsWith(prefix.into()))
    }
}
