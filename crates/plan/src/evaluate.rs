//! Deciding from statistics whether none, some or all of a set of rows pass a test. The same code
//! prunes manifests, files, row groups and pages.

use std::cmp::Ordering;

use growler_format::{PrimitiveType, Value, ValueRef};

use crate::condition::{BoundColumn, Comparison, Condition, Pattern, Test};

/// How many rows of a set match a predicate, as far as statistics can prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Provably none.
    None,
    /// Nothing can be proved.
    Some,
    /// Provably all.
    All,
}

/// A source of statistics on a set of rows: a manifest, a file, a row group or a page.
pub trait Statistics {
    /// Returns what the statistics say about one column.
    fn summary(&self, column: &BoundColumn) -> Summary<'_>;

    /// Whether a row may have the given value in the column. An implementation must return false
    /// only if it can prove that no row does, for example with a bloom filter.
    fn may_contain(&self, _column: &BoundColumn, _value: ValueRef<'_>) -> bool {
        true
    }

    /// Returns the lower and upper bound of a variant or geospatial column, as a manifest has them.
    fn stored_bounds(&self, _column: &BoundColumn) -> Option<[&[u8]; 2]> {
        None
    }
}

/// What a set of rows may hold in one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// Whether a row may be null.
    pub may_have_null: bool,
    /// Whether a row may be NaN.
    pub may_have_nan: bool,
    /// Whether a row may have a value that is neither null nor NaN.
    pub may_have_value: bool,
    /// A lower bound of the values that are neither null nor NaN. [`Summary::with_bounds`] checks
    /// bounds before it sets them.
    pub lower: Option<ValueRef<'a>>,
    /// An upper bound of the values that are neither null nor NaN.
    pub upper: Option<ValueRef<'a>>,
}

impl<'a> Summary<'a> {
    /// The summary of rows about which nothing is known.
    pub const UNKNOWN: Self = Self {
        may_have_null: true,
        may_have_nan: true,
        may_have_value: true,
        lower: None,
        upper: None,
    };

    /// Summarises rows that all hold `value`, or are all null.
    #[inline]
    pub fn constant(value: Option<ValueRef<'a>>) -> Self {
        let ordered = value.filter(|value| !value.is_nan());
        Self {
            may_have_null: value.is_none(),
            may_have_nan: value.is_some_and(ValueRef::is_nan),
            may_have_value: ordered.is_some(),
            lower: ordered,
            upper: ordered,
        }
    }

    /// Summarises a column by its value, null and NaN counts, each `None` if it is unknown. The
    /// count `values` includes nulls and NaNs.
    #[inline]
    pub fn from_counts(
        ty: &PrimitiveType,
        values: Option<i64>,
        nulls: Option<i64>,
        nans: Option<i64>,
    ) -> Self {
        let known = |count: Option<i64>| count.and_then(|count| u64::try_from(count).ok());
        let [values, nulls, nans] = [values, nulls, nans].map(known);
        let all_are = |count: u64| values == Some(count) && count > 0;
        Self {
            may_have_null: nulls != Some(0),
            may_have_nan: ty.is_floating() && nans != Some(0) && !all_are(nulls.unwrap_or(0)),
            may_have_value: !all_are(nulls.unwrap_or(0) + nans.unwrap_or(0)),
            lower: None,
            upper: None,
        }
    }

    /// Adds bounds on the values that are not NaN. A bound that is NaN is ignored. Both bounds are
    /// ignored if `lower` is above `upper`, or if the two cannot be compared.
    #[inline]
    #[must_use]
    pub fn with_bounds(self, lower: Option<ValueRef<'a>>, upper: Option<ValueRef<'a>>) -> Self {
        let lower = lower.filter(|bound| !bound.is_nan());
        let upper = upper.filter(|bound| !bound.is_nan());
        match (lower, upper) {
            (Some(low), Some(high)) if low.compare(high).is_none_or(Ordering::is_gt) => self,
            _ => Self { lower, upper, ..self },
        }
    }

    /// Rules out null if the column is required, and NaN if the column is not floating point.
    #[inline]
    pub(crate) fn narrowed_by_type(self, column: &BoundColumn) -> Self {
        Self {
            may_have_null: self.may_have_null && column.nullable,
            may_have_nan: self.may_have_nan && column.ty.is_floating(),
            ..self
        }
    }

    /// Whether the two sets of rows may have a value in common, taking null and NaN as values.
    pub(crate) fn may_overlap(&self, other: &Summary<'_>) -> bool {
        let ends_before = |first: &Summary<'_>, second: &Summary<'_>| {
            let ends = first.upper.zip(second.lower);
            ends.is_some_and(|(end, start)| end.compare(start) == Some(Ordering::Less))
        };
        (self.may_have_null && other.may_have_null)
            || (self.may_have_nan && other.may_have_nan)
            || (self.may_have_value
                && other.may_have_value
                && !ends_before(self, other)
                && !ends_before(other, self))
    }

    #[inline(always)]
    fn may_compare(&self, comparison: Comparison, literal: ValueRef<'_>) -> bool {
        let nearest = if comparison.is_upper_limit() { self.lower } else { self.upper };
        let ordering = nearest.and_then(|bound| bound.compare(literal));
        ordering.is_none_or(|ordering| comparison.accepts(ordering))
    }

    /// Returns the part of the sorted `values` that lies within the bounds.
    #[inline]
    fn within<'v>(&self, values: &'v [Value]) -> &'v [Value] {
        let is_below = |value: &Value| !self.may_compare(Comparison::LessOrEqual, value.as_ref());
        let is_not_above =
            |value: &Value| self.may_compare(Comparison::GreaterOrEqual, value.as_ref());
        let values = &values[values.partition_point(is_below)..];
        &values[..values.partition_point(is_not_above)]
    }

    /// Returns the only possible value, if the lower and upper bounds are equal.
    #[inline]
    fn only_value(&self) -> Option<ValueRef<'a>> {
        let lower = self.lower?;
        lower.compare(self.upper?)?.is_eq().then_some(lower)
    }

    fn like_outcomes(&self, pattern: &Pattern) -> Outcomes {
        let prefix = pattern.prefix().as_bytes();
        let against_prefix = |bound: Option<ValueRef<'_>>| match bound? {
            ValueRef::Bytes(text) => Some(text[..text.len().min(prefix.len())].cmp(prefix)),
            _ => None,
        };
        let lower = against_prefix(self.lower);
        let upper = against_prefix(self.upper);
        let all_have_prefix =
            prefix.is_empty() || (lower == Some(Ordering::Equal) && upper == lower);
        Outcomes {
            may_pass: lower != Some(Ordering::Greater) && upper != Some(Ordering::Less),
            may_fail: !(all_have_prefix && pattern.is_prefix_only()),
        }
    }
}

/// Whether some row of a set may pass a test, and whether some row may fail it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcomes {
    may_pass: bool,
    may_fail: bool,
}

impl Outcomes {
    #[inline]
    fn certain(passes: bool) -> Self {
        Self { may_pass: passes, may_fail: !passes }
    }

    #[inline]
    fn negated(self) -> Self {
        Self { may_pass: self.may_fail, may_fail: self.may_pass }
    }

    /// The outcomes for two sets of rows taken together.
    #[inline]
    pub(crate) fn union(self, other: Self) -> Self {
        Self { may_pass: self.may_pass | other.may_pass, may_fail: self.may_fail | other.may_fail }
    }

    #[inline]
    pub(crate) fn verdict(self) -> Verdict {
        match (self.may_pass, self.may_fail) {
            (false, _) => Verdict::None,
            (true, true) => Verdict::Some,
            (true, false) => Verdict::All,
        }
    }
}

impl Condition {
    /// Decides from `statistics` whether no rows, all rows or possibly some rows pass the test.
    #[inline(always)]
    pub fn evaluate(&self, statistics: &impl Statistics) -> Verdict {
        let mut summary = statistics.summary(&self.column).narrowed_by_type(&self.column);
        // Path and box tests prune by the column's stored bounds. If those show that no value can
        // pass, only the null rows are left, and they fail too. Null does pass `path IS NULL`, but
        // `may_pass` is always true for that test.
        let bounds = || statistics.stored_bounds(&self.column);
        match &self.test {
            Test::AtPath(test) => {
                summary.may_have_value &= bounds().is_none_or(|it| test.may_pass(it))
            }
            Test::InBox(test) => {
                summary.may_have_value &= bounds().is_none_or(|it| test.may_pass(it))
            }
            _ => {}
        }
        self.test.outcomes(&summary, |value| statistics.may_contain(&self.column, value)).verdict()
    }
}

impl Test {
    #[inline(always)]
    pub(crate) fn outcomes(
        &self,
        summary: &Summary<'_>,
        may_contain: impl Fn(ValueRef<'_>) -> bool,
    ) -> Outcomes {
        let mut outcomes = Outcomes::default();
        if summary.may_have_value {
            outcomes = self.outcomes_for_values(summary, may_contain);
        }
        if summary.may_have_null {
            outcomes = outcomes.union(Outcomes::certain(self.passes(None)));
        }
        if summary.may_have_nan {
            let nan = Some(ValueRef::Float(f64::NAN));
            outcomes = outcomes.union(Outcomes::certain(self.passes(nan)));
        }
        outcomes
    }

    /// The outcomes for the rows whose value is neither null nor NaN.
    #[inline(always)]
    fn outcomes_for_values(
        &self,
        summary: &Summary<'_>,
        may_contain: impl Fn(ValueRef<'_>) -> bool,
    ) -> Outcomes {
        if let Some(only) = summary.only_value() {
            return Outcomes::certain(self.passes(Some(only)));
        }
        let may_be_among = |values: &[Value]| {
            summary.within(values).iter().any(|value| may_contain(value.as_ref()))
        };
        match self {
            Self::IsNull | Self::IsNan => Outcomes::certain(false),
            Self::NotNull | Self::NotNan => Outcomes::certain(true),
            Self::Compare(comparison, literal) => Outcomes {
                may_pass: summary.may_compare(*comparison, literal.as_ref()),
                may_fail: summary.may_compare(comparison.negated(), literal.as_ref()),
            },
            // A list of one value is an `=` test, the commonest kind. It needs no binary search.
            Self::In(values) if values.len() == 1 => {
                let value = values[0].as_ref();
                let is_within = summary.may_compare(Comparison::LessOrEqual, value)
                    && summary.may_compare(Comparison::GreaterOrEqual, value);
                Outcomes { may_pass: is_within && may_contain(value), may_fail: true }
            }
            Self::In(values) => Outcomes { may_pass: may_be_among(values), may_fail: true },
            Self::NotIn(values) => Outcomes { may_pass: true, may_fail: may_be_among(values) },
            Self::Like(pattern) => summary.like_outcomes(pattern),
            Self::NotLike(pattern) => summary.like_outcomes(pattern).negated(),
            Self::AtPath(_) | Self::InBox(_) => Outcomes { may_pass: true, may_fail: true },
        }
    }
}
