//! Filters as users write them, on columns given by name.

mod bind;
mod build;
mod call;
mod convert;
mod literal;
mod locate;
mod nested;
mod parse;
mod term;

use std::ops::{BitAnd, BitOr, Not};

use growler_format::{Limits, Result, Schema};

pub use build::{ColumnFilter, col};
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
    /// A column, by the names that lead to it. Only a term from SQL text has a position.
    Path(Vec<String>, Option<locate::At>),
    Literal(Literal),
    Interval(Interval),
    /// A function, an operator or a cast.
    Call(String, Vec<Term>, Option<locate::At>),
    /// Stands for more nested calls than a builder keeps, and fails to bind.
    TooManyCalls,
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

    /// Equality that is never unknown: null is the same as null, and differs from any value.
    fn not_distinct(left: Term, right: Term) -> Self {
        let is_null = |term: &Term| Self::Test(term.clone(), Question::IsNull);
        let both_null = is_null(&left).and(is_null(&right));
        let neither_null = is_null(&left).negated_if(true).and(is_null(&right).negated_if(true));
        both_null.or(neither_null.and(Self::Test(left, Question::In(vec![right]))))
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

/// `None` is SQL's `NULL`: it matches no row, and neither does its negation.
impl From<Option<bool>> for Filter {
    fn from(constant: Option<bool>) -> Self {
        Self(Node::Constant(constant))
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
