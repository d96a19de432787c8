//! Evaluating a predicate on many files or pages at once, one column at a time.

use crate::condition::BoundColumn;
use crate::evaluate::{Statistics, Summary, Verdict};
use crate::predicate::Predicate;

/// The statistics of many sets of rows, such as files, stored by column.
///
/// ```
/// use growler_format::{Limits, ValueRef};
/// use growler_plan::{BoundColumn, Filter, StatisticsByColumn, Summary, Verdict};
///
/// /// The lowest and highest `id` of each file.
/// struct Ids(Vec<[i64; 2]>);
///
/// impl StatisticsByColumn for Ids {
///     fn count(&self) -> usize {
///         self.0.len()
///     }
///
///     fn for_each<'a>(&'a self, column: &BoundColumn, mut visit: impl FnMut(Summary<'a>)) {
///         for bounds in &self.0 {
///             let [low, high] = bounds.map(|id| (column.id == 1).then_some(ValueRef::Integer(id)));
///             visit(Summary::UNKNOWN.with_bounds(low, high));
///         }
///     }
/// }
///
/// let filter = Filter::from("id > 15").bind(&"id long not null".parse()?, &Limits::default())?;
/// let verdicts = filter.evaluate_each(&Ids(vec![[0, 9], [10, 19], [20, 29]]));
/// assert_eq!(verdicts, [Verdict::None, Verdict::Some, Verdict::All]);
/// # Ok::<(), growler_format::Error>(())
/// ```
pub trait StatisticsByColumn {
    /// The number of sets of rows.
    fn count(&self) -> usize;

    /// Calls `visit` with the summary of `column` in each set of rows, in order. An implementation
    /// may stop early, or never call `visit`. The remaining sets are then treated as having no
    /// statistics.
    fn for_each<'a>(&'a self, column: &BoundColumn, visit: impl FnMut(Summary<'a>));
}

impl Predicate {
    /// Returns what [`Predicate::evaluate`] would for each set of rows in `statistics`.
    pub fn evaluate_each(&self, statistics: &impl StatisticsByColumn) -> Vec<Verdict> {
        self.evaluate_where(statistics, &vec![true; statistics.count()])
    }

    /// Evaluates the predicate on the sets of rows that are marked in `wanted`. The result also has
    /// an entry for each unmarked set, which the caller must ignore.
    pub(crate) fn evaluate_where(
        &self,
        statistics: &impl StatisticsByColumn,
        wanted: &[bool],
    ) -> Vec<Verdict> {
        let fold = |parts: &[Self], neutral: Verdict, decisive: Verdict| {
            let mut verdicts = vec![neutral; wanted.len()];
            let mut undecided = wanted.to_vec();
            for part in parts {
                let of_part = part.evaluate_where(statistics, &undecided);
                for ((verdict, is_open), new) in
                    verdicts.iter_mut().zip(&mut undecided).zip(of_part)
                {
                    if *is_open && new != neutral {
                        *verdict = new;
                        *is_open = new != decisive;
                    }
                }
                if !undecided.contains(&true) {
                    break;
                }
            }
            verdicts
        };
        match self {
            Self::True => vec![Verdict::All; wanted.len()],
            Self::False => vec![Verdict::None; wanted.len()],
            Self::And(parts) => fold(parts, Verdict::All, Verdict::None),
            Self::Or(parts) => fold(parts, Verdict::None, Verdict::All),
            Self::Condition(condition) => {
                let mut verdicts = vec![Verdict::Some; wanted.len()];
                let mut sets = verdicts.iter_mut().zip(wanted);
                statistics.for_each(
                    &condition.column,
                    #[inline(always)]
                    |summary| {
                        if let Some((verdict, true)) = sets.next() {
                            *verdict = condition.evaluate(&summary);
                        }
                    },
                );
                verdicts
            }
            Self::Computed(computed) => {
                let columns = computed.columns().into_iter().map(|column| {
                    let mut summaries = Vec::with_capacity(wanted.len());
                    statistics.for_each(column, |summary| summaries.push(summary));
                    (column.id, summaries)
                });
                let columns: Vec<_> = columns.collect();
                let verdict = |(position, is_wanted): (usize, &bool)| match is_wanted {
                    true => computed.evaluate(&OneSet { columns: &columns, position }),
                    false => Verdict::Some,
                };
                wanted.iter().enumerate().map(verdict).collect()
            }
        }
    }
}

/// Returns this summary whichever column is asked for. So use it only to evaluate a test of the
/// column that it summarises.
impl Statistics for Summary<'_> {
    #[inline(always)]
    fn summary(&self, _: &BoundColumn) -> Summary<'_> {
        *self
    }
}

/// The statistics of the set of rows at `position`. `columns` has, for each field id, the summaries
/// of all sets.
struct OneSet<'a> {
    columns: &'a [(i32, Vec<Summary<'a>>)],
    position: usize,
}

impl Statistics for OneSet<'_> {
    fn summary(&self, column: &BoundColumn) -> Summary<'_> {
        let found = self.columns.iter().find(|(id, _)| *id == column.id);
        found.and_then(|(_, all)| all.get(self.position).copied()).unwrap_or(Summary::UNKNOWN)
    }
}
