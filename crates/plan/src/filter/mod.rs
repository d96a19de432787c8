//! Filters as users write them, on columns given by name.

mod bind;
mod call;
mod convert;
mod literal;
mod locate;
mod nested;
mod parse;
mod term;

use std::ops::{BitAnd, BitOr, Not};

use growler_format::{Limits, Result, Schema};

pub use literal::Literal;

use self::nested::Nested;
use crate::formula::Interval;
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
    And(Nested),
    Or(Nested),
    Test(Term, Question),
    /// With the time, in milliseconds from 1970, that `now()` stands for in its one node.
    At(i64, Nested),
}

/// What a test is about, or compares with.
#[derive(Clone, Debug)]
enum Term {
    Name(String),
    /// A column in SQL text.
    Path(Vec<String>, locate::At),
    Literal(Literal),
    Interval(Interval),
    /// A function, an operator or a cast.
    Call(String, Vec<Term>, locate::At),
}

#[derive(Clone, Debug)]
enum Question {
    IsNull,
    IsNan,
    Compare(Comparison, Term),
    In(Vec<Term>),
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

    /// Makes `now()` and `current_date` stand for this time, in milliseconds from 1970, unless an
    /// earlier call has set one. Otherwise a table gives them the time at which it gets the filter.
    #[must_use]
    pub fn at(self, now_ms: i64) -> Self {
        match self.0 {
            Node::At(..) => self,
            node => Self(Node::At(now_ms, Nested::one(node))),
        }
    }

    /// Resolves names and converts literals, so that every mistake shows before a row is read. A
    /// test of a function becomes a range of its column, where that is the same.
    pub fn bind(&self, schema: &Schema, limits: &Limits) -> Result<Predicate> {
        Ok(self.bind_as_written(schema, limits)?.into_plain())
    }

    pub(crate) fn bind_as_written(&self, schema: &Schema, limits: &Limits) -> Result<Predicate> {
        bind::Binder { schema, limits, now_ms: None, levels: limits.filter_depth }
            .bind(&self.0, false)
    }
}

// Chains stay flat, so that one of any length takes no stack.
impl Node {
    fn and(self, other: Self) -> Self {
        let parts = |node| if let Self::And(parts) = node { parts } else { Nested::one(node) };
        Self::And(parts(self).followed_by(parts(other)))
    }

    fn or(self, other: Self) -> Self {
        let parts = |node| if let Self::Or(parts) = node { parts } else { Nested::one(node) };
        Self::Or(parts(self).followed_by(parts(other)))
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
        Filter(Node::Test(Term::Name(self.0), question))
    }

    fn compare(self, comparison: Comparison, value: Literal) -> Filter {
        self.ask(Question::Compare(comparison, Term::Literal(value)))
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
        self.compare(Comparison::Less, value.into())
    }

    /// `column <= value`
    pub fn le(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::LessOrEqual, value.into())
    }

    /// `column > value`
    pub fn gt(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::Greater, value.into())
    }

    /// `column >= value`
    pub fn ge(self, value: impl Into<Literal>) -> Filter {
        self.compare(Comparison::GreaterOrEqual, value.into())
    }

    /// `column BETWEEN low AND high`, both included.
    pub fn between(self, low: impl Into<Literal>, high: impl Into<Literal>) -> Filter {
        self.clone().ge(low) & self.le(high)
    }

    /// `column IN (values)`
    pub fn is_in(self, values: impl IntoIterator<Item: Into<Literal>>) -> Filter {
        self.ask(Question::In(values.into_iter().map(|it| Term::Literal(it.into())).collect()))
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
