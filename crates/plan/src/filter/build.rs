//! Building a filter in code.

use super::inside::INTERSECTS_BOX;
use super::{Filter, Literal, Node, Term, UnboundTest};
use crate::condition::Comparison;
use crate::formula::Interval;

/// The limit on nested calls in a term. Cloning, binding and dropping a term are recursive, so
/// unlimited nesting could overflow the stack.
pub(super) const MAX_CALLS: usize = 32;

/// Starts a [`Filter`] on a column, or on a field of a struct such as `address.zip`.
pub fn col(name: impl Into<String>) -> ColumnFilter {
    ColumnFilter { term: Term::Name(name.into()), calls: 0 }
}

/// A column, or a function of one, that a test such as [`eq`](Self::eq) turns into a [`Filter`].
///
/// Each method is equivalent to the SQL in its description. A wrong name, unit or type is reported
/// when the filter is bound.
///
/// ```
/// use growler_plan::{Filter, col};
///
/// let typed = col("at").at_time_zone("Europe/Oslo").date_part("hour").ge(9);
/// let text = Filter::from("hour(at AT TIME ZONE 'Europe/Oslo') >= 9");
///
/// let schema = "at timestamptz".parse()?;
/// let limits = Default::default();
/// assert_eq!(typed.bind(&schema, &limits)?, text.bind(&schema, &limits)?);
/// # Ok::<(), growler_format::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ColumnFilter {
    term: Term,
    calls: usize,
}

/// Functions of the column.
impl ColumnFilter {
    /// Like [`col`], but takes each level of the path as a separate name, so none needs quoting.
    pub fn from_path(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { term: Term::Path(names.into_iter().map(Into::into).collect(), None), calls: 0 }
    }

    /// `CAST(column AS DOUBLE)`
    #[must_use]
    pub fn to_double(self) -> Self {
        self.call("CAST AS DOUBLE", |column| vec![column])
    }

    /// `CAST(column AS TIMESTAMP)`
    #[must_use]
    pub fn to_timestamp(self) -> Self {
        self.call("CAST AS TIMESTAMP", |column| vec![column])
    }

    /// `CAST(column AS DATE)`
    #[must_use]
    pub fn to_date(self) -> Self {
        self.call("date", |column| vec![column])
    }

    /// `date_trunc(unit, column)`, with a unit such as `month`.
    #[must_use]
    pub fn date_trunc(self, unit: &str) -> Self {
        self.call("date_trunc", |column| vec![Term::Literal(unit.into()), column])
    }

    /// `date_part(part, column)`, with a part such as `year`, `doy` or `hour`.
    #[must_use]
    pub fn date_part(self, part: &str) -> Self {
        self.call("date_part", |column| vec![Term::Literal(part.into()), column])
    }

    /// `column + INTERVAL 'n seconds'`. A negative number moves the time back.
    #[must_use]
    pub fn plus_seconds(self, seconds: i64) -> Self {
        self.call("+", |column| vec![column, Term::Interval(Interval::from_seconds(seconds))])
    }

    /// `column AT TIME ZONE zone`, with a zone such as `Europe/Oslo` or `+05:30`.
    #[must_use]
    pub fn at_time_zone(self, zone: &str) -> Self {
        self.call("AT TIME ZONE", |column| vec![column, Term::Literal(zone.into())])
    }

    fn call(self, function: &str, arguments: impl FnOnce(Term) -> Vec<Term>) -> Self {
        if self.calls == MAX_CALLS {
            return Self { term: Term::TooManyCalls, ..self };
        }
        let term = Term::Call(function.to_owned(), arguments(self.term), None);
        Self { term, calls: self.calls + 1 }
    }
}

/// Tests of the column.
impl ColumnFilter {
    fn test(self, test: UnboundTest) -> Filter {
        Filter(Node::Test(self.term, test))
    }

    fn compare(self, comparison: Comparison, value: Literal) -> Filter {
        self.test(UnboundTest::Compare(comparison, Term::Literal(value)))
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
        self.test(UnboundTest::In(values.into_iter().map(|it| Term::Literal(it.into())).collect()))
    }

    /// `column IS NOT DISTINCT FROM value`: equality under which null equals null.
    pub fn is_not_distinct_from(self, value: impl Into<Literal>) -> Filter {
        Filter(Node::not_distinct(self.term, Term::Literal(value.into())))
    }

    /// `column IS NULL`
    pub fn is_null(self) -> Filter {
        self.test(UnboundTest::IsNull)
    }

    /// `column IS NOT NULL`
    pub fn is_not_null(self) -> Filter {
        !self.is_null()
    }

    /// `intersects_box(column, xmin, ymin, xmax, ymax)`: a geometry or geography has a point in the box.
    pub fn intersects_box(self, corners: [f64; 4]) -> Filter {
        let corners = corners.map(|it| Term::Literal(it.into()));
        self.call(INTERSECTS_BOX, |column| [column].into_iter().chain(corners).collect()).eq(true)
    }

    /// `isnan(column)`
    pub fn is_nan(self) -> Filter {
        self.test(UnboundTest::IsNan)
    }

    /// `column LIKE pattern`, where a backslash escapes `%` and `_`.
    pub fn like(self, pattern: impl Into<String>) -> Filter {
        self.test(UnboundTest::Like(pattern.into(), Some('\\')))
    }

    /// The column's text starts with `prefix`, in which no character is special.
    pub fn starts_with(self, prefix: impl Into<String>) -> Filter {
        self.test(UnboundTest::StartsWith(prefix.into()))
    }
}
