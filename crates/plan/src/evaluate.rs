//! The one evaluator that prunes manifests, files, row groups and pages.

use std::cmp::Ordering;

use growler_format::{PrimitiveType, Value, ValueRef};

use crate::{BoundColumn, Comparison, Condition, Pattern, Predicate, Test};

/// How many of some rows match a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Provably none.
    None,
    /// Nothing can be proved.
    Some,
    /// Provably all.
    All,
}

/// What is known of some rows: a manifest, a file, a row group or a page.
pub trait Statistics {
    /// What is known of one column.
    fn summary(&self, column: &BoundColumn) -> Summary<'_>;

    /// False only if no row has this value, as a bloom filter can tell.
    fn may_contain(&self, _column: &BoundColumn, _value: ValueRef<'_>) -> bool {
        true
    }
}

/// What some rows may hold in one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary<'a> {
    pub(crate) may_have_null: bool,
    pub(crate) may_have_nan: bool,
    /// A value that is neither null nor NaN.
    pub(crate) may_have_value: bool,
    pub(crate) lower: Option<ValueRef<'a>>,
    pub(crate) upper: Option<ValueRef<'a>>,
}

impl<'a> Summary<'a> {
    /// Rows of which nothing is known.
    pub const UNKNOWN: Self = Self {
        may_have_null: true,
        may_have_nan: true,
        may_have_value: true,
        lower: None,
        upper: None,
    };

    /// Rows that all hold `value`, or are all null.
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

    /// Rows with these counts of values (nulls and NaNs included), nulls and NaNs, where known.
    #[inline]
    pub fn from_counts(
        ty: &PrimitiveType,
        values: Option<i64>,
        nulls: Option<i64>,
        nans: Option<i64>,
    ) -> Self {
        let known = |count: Option<i64>| count.and_then(|count| u64::try_from(count).ok());
        let (values, nulls, nans) = (known(values), known(nulls), known(nans));
        let all_are = |count: u64| values == Some(count) && count > 0;
        Self {
            may_have_null: nulls != Some(0),
            may_have_nan: ty.is_floating() && nans != Some(0) && !all_are(nulls.unwrap_or(0)),
            may_have_value: !all_are(nulls.unwrap_or(0) + nans.unwrap_or(0)),
            lower: None,
            upper: None,
        }
    }

    /// Adds bounds on the values that are not NaN. Bounds that cannot be right are ignored.
    #[inline]
    #[must_use]
    pub fn with_bounds(self, lower: Option<ValueRef<'a>>, upper: Option<ValueRef<'a>>) -> Self {
        let (lower, upper) = (lower.filter(|it| !it.is_nan()), upper.filter(|it| !it.is_nan()));
        match (lower, upper) {
            (Some(low), Some(high)) if low.compare(high).is_none_or(Ordering::is_gt) => self,
            _ => Self { lower, upper, ..self },
        }
    }

    /// Without what the type of `column` rules out.
    #[inline]
    pub(crate) fn of(self, column: &BoundColumn) -> Self {
        Self {
            may_have_null: self.may_have_null && column.nullable,
            may_have_nan: self.may_have_nan && column.ty.is_floating(),
            ..self
        }
    }

    /// Whether the two sets of rows may have a value in common, taking null and NaN as values.
    pub(crate) fn may_overlap(&self, other: &Summary<'_>) -> bool {
        let ends_before = |first: &Summary<'_>, second: &Summary<'_>| {
            first
                .upper
                .zip(second.lower)
                .is_some_and(|(end, start)| end.compare(start) == Some(Ordering::Less))
        };
        (self.may_have_null && other.may_have_null)
            || (self.may_have_nan && other.may_have_nan)
            || (self.may_have_value
                && other.may_have_value
                && !ends_before(self, other)
                && !ends_before(other, self))
    }

    #[inline]
    fn may_compare(&self, comparison: Comparison, literal: ValueRef<'_>) -> bool {
        let nearest = if comparison.wants_low_values() { self.lower } else { self.upper };
        nearest
            .and_then(|bound| bound.compare(literal))
            .is_none_or(|ordering| comparison.accepts(ordering))
    }

    /// Those of the rising `values` that lie within the bounds.
    #[inline]
    fn within<'v>(&self, values: &'v [Value]) -> &'v [Value] {
        let values = &values[values
            .partition_point(|it| !self.may_compare(Comparison::LessOrEqual, it.as_ref()))..];
        &values[..values
            .partition_point(|it| self.may_compare(Comparison::GreaterOrEqual, it.as_ref()))]
    }

    /// The one value that the bounds leave, if they are equal.
    #[inline]
    fn only_value(&self) -> Option<ValueRef<'a>> {
        self.lower.filter(|lower| {
            self.upper.is_some_and(|upper| lower.compare(upper) == Some(Ordering::Equal))
        })
    }

    /// Whether a value may match `pattern`, and whether one may fail to.
    fn may_be_like(&self, pattern: &Pattern) -> (bool, bool) {
        let prefix = pattern.prefix().as_bytes();
        let against_prefix = |bound: Option<ValueRef<'_>>| match bound? {
            ValueRef::Bytes(text) => Some(text[..text.len().min(prefix.len())].cmp(prefix)),
            _ => None,
        };
        let (lower, upper) = (against_prefix(self.lower), against_prefix(self.upper));
        let all_start_so = prefix.is_empty() || (lower == Some(Ordering::Equal) && upper == lower);
        (
            lower != Some(Ordering::Greater) && upper != Some(Ordering::Less),
            !(all_start_so && pattern.is_prefix_only()),
        )
    }
}

impl Verdict {
    /// From whether a row may pass, and whether one may fail.
    #[inline]
    pub(crate) fn of(outcomes: (bool, bool)) -> Self {
        match outcomes {
            (false, _) => Self::None,
            (true, true) => Self::Some,
            (true, false) => Self::All,
        }
    }
}

impl Condition {
    /// How many of the rows that `statistics` describes pass.
    #[inline]
    pub fn evaluate(&self, statistics: &impl Statistics) -> Verdict {
        let summary = statistics.summary(&self.column).of(&self.column);
        Verdict::of(self.test.outcomes(&summary, |it| statistics.may_contain(&self.column, it)))
    }
}

impl Test {
    /// Whether one of the rows may pass, and whether one may fail.
    #[inline]
    pub(crate) fn outcomes(
        &self,
        summary: &Summary<'_>,
        may_contain: impl Fn(ValueRef<'_>) -> bool,
    ) -> (bool, bool) {
        let (mut may_pass, mut may_fail) = match summary.may_have_value {
            true => self.outcomes_for_values(summary, may_contain),
            false => (false, false),
        };
        let others = [
            (summary.may_have_null, None),
            (summary.may_have_nan, Some(ValueRef::Float(f64::NAN))),
        ];
        for (_, other) in others.into_iter().filter(|(possible, _)| *possible) {
            *(if self.passes(other) { &mut may_pass } else { &mut may_fail }) = true;
        }
        (may_pass, may_fail)
    }

    /// The same for the values that are neither null nor NaN.
    #[inline]
    fn outcomes_for_values(
        &self,
        summary: &Summary<'_>,
        may_contain: impl Fn(ValueRef<'_>) -> bool,
    ) -> (bool, bool) {
        if let Some(only) = summary.only_value() {
            let passes = self.passes(Some(only));
            return (passes, !passes);
        }
        let may_be_among =
            |values: &[Value]| summary.within(values).iter().any(|it| may_contain(it.as_ref()));
        match self {
            Self::IsNull | Self::IsNan => (false, true),
            Self::NotNull | Self::NotNan => (true, false),
            Self::Compare(comparison, literal) => (
                summary.may_compare(*comparison, literal.as_ref()),
                summary.may_compare(comparison.negated(), literal.as_ref()),
            ),
            Self::In(values) => (may_be_among(values), true),
            Self::NotIn(values) => (true, may_be_among(values)),
            Self::Like(pattern) => summary.may_be_like(pattern),
            Self::NotLike(pattern) => {
                let (may_match, may_differ) = summary.may_be_like(pattern);
                (may_differ, may_match)
            }
        }
    }
}

impl Predicate {
    /// How many of the rows that `statistics` describes match.
    pub fn evaluate(&self, statistics: &impl Statistics) -> Verdict {
        let fold = |parts: &[Self], neutral: Verdict, decisive: Verdict| {
            let mut result = neutral;
            for part in parts {
                match part.evaluate(statistics) {
                    Verdict::Some => result = Verdict::Some,
                    verdict if verdict == decisive => return decisive,
                    _ => {}
                }
            }
            result
        };
        match self {
            Self::True => Verdict::All,
            Self::False => Verdict::None,
            Self::And(parts) => fold(parts, Verdict::All, Verdict::None),
            Self::Or(parts) => fold(parts, Verdict::None, Verdict::All),
            Self::Condition(condition) => condition.evaluate(statistics),
            Self::Computed(computed) => computed.evaluate(statistics),
        }
    }

    /// What is left to check row by row, once `decide` has settled the tests that it can.
    pub(crate) fn simplify(&self, mut decide: impl FnMut(&Self) -> Verdict) -> Self {
        self.rewrite(&mut |test| match decide(test) {
            Verdict::Some => test.clone(),
            settled => (settled == Verdict::All).into(),
        })
    }
}
