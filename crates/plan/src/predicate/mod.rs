//! A filter once it is bound to a schema: columns are field ids, literals have their columns'
//! types, and NOT has been pushed into the conditions.

mod invert;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::condition::{BoundColumn, Comparison, Condition, Test};
use crate::evaluate::{Statistics, Verdict};
use crate::formula::{Computed, Formula};

/// A bound filter. It has only two outcomes: a row for which SQL gives "unknown" does not match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Predicate {
    /// Matches every row.
    True,
    /// Matches no row.
    False,
    /// Matches where all of its parts match.
    And(Vec<Predicate>),
    /// Matches where any of its parts matches.
    Or(Vec<Predicate>),
    /// A test of one column.
    Condition(Arc<Condition>),
    /// A test of a function of columns.
    Computed(Arc<Computed>),
}

impl Predicate {
    /// Makes a condition, or a constant if `test` has the same result for every row.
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

    /// Joins `parts` with AND, flattening nested ANDs and simplifying constants away.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(true, parts)
    }

    /// Joins `parts` with OR, flattening nested ORs and simplifying constants away.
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

    /// Decides from `statistics` whether no rows, all rows or possibly some rows match.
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

    /// Replaces each of the predicate's [leaves](Self::leaves), and simplifies the result.
    pub(crate) fn rewrite(&self, replace: &mut impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::True | Self::False => self.clone(),
            Self::And(parts) => Self::all(parts.iter().map(|part| part.rewrite(replace))),
            Self::Or(parts) => Self::any(parts.iter().map(|part| part.rewrite(replace))),
            Self::Condition(_) | Self::Computed(_) => replace(self),
        }
    }

    /// Rewrites each test of a function as tests of its column, if that matches the same rows. For
    /// example, `year(ts) = 2026` becomes a range of `ts`.
    pub(crate) fn invert_functions(self) -> Self {
        if !self.has_functions() {
            return self;
        }
        self.rewrite(&mut |leaf| match leaf {
            Self::Computed(computed) => invert::invert(computed).unwrap_or_else(|| leaf.clone()),
            _ => leaf.clone(),
        })
    }

    /// Replaces each `IN` list of more than `most_listed` values by the range from its lowest value
    /// to its highest. The result matches at least the rows that this predicate does.
    #[must_use]
    pub fn with_ranges_for_lists(&self, most_listed: usize) -> Self {
        self.rewrite(&mut |leaf| {
            let Self::Condition(condition) = leaf else { return leaf.clone() };
            let Test::In(values) = &condition.test else { return leaf.clone() };
            let [low, .., high] = &values[..] else { return leaf.clone() };
            let bound = |comparison, value: &growler_format::Value| {
                Self::condition(&condition.column, Test::Compare(comparison, value.clone()))
            };
            match values.len() > most_listed {
                true => Self::all([
                    bound(Comparison::GreaterOrEqual, low),
                    bound(Comparison::LessOrEqual, high),
                ]),
                false => leaf.clone(),
            }
        })
    }

    pub(crate) fn has_functions(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Computed(_)))
    }

    /// The [`Predicate::Condition`]s and [`Predicate::Computed`]s, from left to right.
    pub(crate) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::True | Self::False => Vec::new(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Condition(_) | Self::Computed(_) => vec![self],
        }
    }

    /// Every test of a column, from left to right. Tests of functions are left out.
    pub fn conditions(&self) -> Vec<&Arc<Condition>> {
        let plain = self.leaves().into_iter().filter_map(|leaf| match leaf {
            Self::Condition(condition) => Some(condition),
            _ => None,
        });
        plain.collect()
    }

    /// The ids of the columns that are tested, in ascending order.
    pub fn field_ids(&self) -> Vec<i32> {
        self.columns().iter().map(|column| column.id).collect()
    }

    /// The columns that are tested, ordered by id.
    pub fn columns(&self) -> Vec<BoundColumn> {
        let mut columns: Vec<&BoundColumn> = Vec::new();
        for leaf in self.leaves() {
            match leaf {
                Self::Condition(condition) => columns.push(&condition.column),
                Self::Computed(computed) => columns.extend(computed.columns()),
                _ => {}
            }
        }
        columns.sort_by_key(|column| column.id);
        columns.dedup_by_key(|column| column.id);
        columns.into_iter().cloned().collect()
    }

    /// Formats the predicate as SQL, using `spell` to format each condition.
    pub(crate) fn to_sql(&self, spell: &dyn Fn(&Condition) -> String) -> String {
        let (parts, separator) = match self {
            Self::True => return "true".to_owned(),
            Self::False => return "false".to_owned(),
            Self::Condition(condition) => return spell(condition),
            Self::Computed(computed) => return computed.to_string(),
            Self::And(parts) => (parts, " AND "),
            Self::Or(parts) => (parts, " OR "),
        };
        let nested = |part: &Self| match part {
            Self::And(_) | Self::Or(_) => format!("({})", part.to_sql(spell)),
            _ => part.to_sql(spell),
        };
        parts.iter().map(nested).collect::<Vec<_>>().join(separator)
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
        f.write_str(&self.to_sql(&Condition::to_string))
    }
}
