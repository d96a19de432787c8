//! Unbound filters: row conditions as users write them, which refer to columns by name.

mod assignment;
mod bind;
mod build;
mod call;
mod children;
mod convert;
mod inside;
mod literal;
mod locate;
mod parse;
mod term;

use std::ops::{BitAnd, BitOr, Not};

use growler_format::{Limits, Result, Schema};

pub use assignment::{Assignment, BoundAssignment, Calculation, NewValue};
pub use build::{ColumnFilter, col};
pub use literal::Literal;

use crate::condition::Comparison;
use crate::formula::Interval;
use crate::predicate::Predicate;
use children::Children;
use locate::Position;

/// A condition on rows: SQL `WHERE` text, or an expression built from [`col`].
///
/// ```
/// use growler_plan::{Filter, col};
///
/// let text = Filter::from("total > 100 AND country IN ('NO', 'SE')");
/// let typed = col("total").gt(100) & col("country").is_in(["NO", "SE"]);
///
/// let schema = "total double, country string".parse()?;
/// let limits = Default::default();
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
    And(Children),
    Or(Children),
    Test(Term, UnboundTest),
    /// Fixes the value of `now()`, in milliseconds from 1970, within the child. There is always
    /// exactly one child.
    WithNow(i64, Children),
}

/// An operand of a test, before it is bound.
#[derive(Clone, Debug)]
enum Term {
    Name(String),
    /// A column, given as one name for each level of nesting. The position in the SQL text is
    /// `None` if the term was built in code.
    Path(Vec<String>, Option<Position>),
    Literal(Literal),
    Interval(Interval),
    /// A function, an operator or a cast. The string is the name that `call.rs` looks up, such as
    /// `lower`, `+` or `CAST AS DOUBLE`.
    Call(String, Vec<Term>, Option<Position>),
    /// Replaces a term whose calls nest deeper than `MAX_CALLS`. Binding it is an error.
    TooManyCalls,
}

/// A test and its right-hand operands, before they are bound.
#[derive(Clone, Debug)]
enum UnboundTest {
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

    /// Fixes `now()` and `current_date` at `now_ms`, in milliseconds from 1970. A second call has
    /// no effect. Without this call, both use the time at which a table receives the filter.
    #[must_use]
    pub fn at(self, now_ms: i64) -> Self {
        match self.0 {
            Node::WithNow(..) => self,
            node => Self(Node::WithNow(now_ms, Children::one(node))),
        }
    }

    /// Resolves names and converts literals, so that every mistake shows before a row is read. A
    /// test of a function, such as `year(ts) = 2026`, is rewritten as a range of the column if an
    /// equivalent range exists.
    pub fn bind(&self, schema: &Schema, limits: &Limits) -> Result<Predicate> {
        Ok(self.bind_as_written(schema, limits)?.invert_functions())
    }

    /// Returns the path of each column that the filter names, with one name for each level of
    /// nesting. A column may come more than once.
    pub fn column_paths(&self, limits: &Limits) -> Result<Vec<Vec<String>>> {
        let mut paths = Vec::new();
        let mut nodes = vec![&self.0];
        let mut terms = Vec::new();
        while let Some(node) = nodes.pop() {
            match node {
                Node::Sql(text) => {
                    paths.extend(Self(parse::parse(text, limits)?).column_paths(limits)?)
                }
                Node::Constant(_) => {}
                Node::Not(inner) => nodes.push(inner),
                Node::And(parts) | Node::Or(parts) | Node::WithNow(_, parts) => {
                    nodes.extend(&parts.nodes)
                }
                Node::Test(subject, UnboundTest::Compare(_, other)) => {
                    terms.extend([subject, other])
                }
                Node::Test(subject, UnboundTest::In(list)) => {
                    terms.extend(list.iter().chain([subject]))
                }
                Node::Test(subject, _) => terms.push(subject),
            }
        }
        while let Some(term) = terms.pop() {
            match term {
                Term::Name(name) => paths.push(Schema::path_of(name)),
                Term::Path(path, _) => paths.push(path.clone()),
                Term::Call(_, arguments, _) => terms.extend(arguments),
                Term::Literal(_) | Term::Interval(_) | Term::TooManyCalls => {}
            }
        }
        Ok(paths)
    }

    pub(crate) fn bind_as_written(&self, schema: &Schema, limits: &Limits) -> Result<Predicate> {
        bind::Binder { schema, limits, now_ms: None, levels: limits.filter_depth }
            .bind(&self.0, false)
    }
}

// `and` and `or` extend an existing list of operands instead of nesting it, so that a long chain
// does not cause deep recursion.
impl Node {
    fn and(self, other: Self) -> Self {
        let parts = |node| if let Self::And(parts) = node { parts } else { Children::one(node) };
        Self::And(parts(self).followed_by(parts(other)))
    }

    fn or(self, other: Self) -> Self {
        let parts = |node| if let Self::Or(parts) = node { parts } else { Children::one(node) };
        Self::Or(parts(self).followed_by(parts(other)))
    }

    /// Builds `left IS NOT DISTINCT FROM right`, under which null equals null and differs from
    /// every other value.
    fn not_distinct(left: Term, right: Term) -> Self {
        let is_null = |term: &Term| Self::Test(term.clone(), UnboundTest::IsNull);
        let both_null = is_null(&left).and(is_null(&right));
        let neither_null = is_null(&left).negated_if(true).and(is_null(&right).negated_if(true));
        both_null.or(neither_null.and(Self::Test(left, UnboundTest::In(vec![right]))))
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
