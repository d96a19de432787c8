//! Projection: turning a filter on columns into a filter on partition values.

mod field;
mod formula;

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::PartitionSpec;

use crate::condition::Condition;
use crate::evaluate::{Statistics, Verdict};
use crate::predicate::Predicate;
use field::FieldProjector;

/// A filter, projected onto the fields of one partition spec.
#[derive(Debug)]
pub struct Projection {
    /// The filter. Its leaves are the individual tests that it joins by AND and OR. `by_leaf` is
    /// keyed by their addresses, so this field must keep them allocated.
    filter: Predicate,
    inclusive: Predicate,
    by_leaf: HashMap<usize, ProjectedLeaf>,
}

/// Two projections of one test of the filter. `may_pass` matches the partitions in which a row may
/// pass the test, and `may_fail` matches the partitions in which a row may fail it.
#[derive(Debug)]
struct ProjectedLeaf {
    may_pass: Predicate,
    /// `None` for a test of a function. There `may_pass` is enough: if it evaluates to
    /// [`Verdict::All`], no row fails.
    may_fail: Option<Predicate>,
}

impl Projection {
    /// Projects `filter` onto `spec`.
    pub fn new(filter: &Predicate, spec: &PartitionSpec) -> Self {
        let projected = filter.leaves().into_iter().filter_map(|leaf| {
            let projected = match leaf {
                Predicate::Condition(condition) => ProjectedLeaf::new(condition, spec)?,
                Predicate::Computed(computed) => {
                    ProjectedLeaf { may_pass: formula::project(computed, spec)?, may_fail: None }
                }
                _ => return None,
            };
            Some((address(leaf), projected))
        });
        let by_leaf: HashMap<usize, ProjectedLeaf> = projected.collect();
        let inclusive = filter.rewrite(&mut |leaf| {
            by_leaf.get(&address(leaf)).map_or(Predicate::True, |found| found.may_pass.clone())
        });
        Self { filter: filter.clone(), inclusive, by_leaf }
    }

    /// A predicate on partition fields that holds for every partition in which a row may match.
    pub fn inclusive(&self) -> &Predicate {
        &self.inclusive
    }

    /// The part of the filter that must still be applied to a file's rows, given its partition
    /// values and the statistics of its columns.
    pub fn residual(&self, partition: &impl Statistics, columns: &impl Statistics) -> Predicate {
        self.filter.rewrite(&mut |leaf| {
            let verdict = match self.by_leaf.get(&address(leaf)).map(|it| it.evaluate(partition)) {
                None | Some(Verdict::Some) => leaf.evaluate(columns),
                Some(proven) => proven,
            };
            if verdict == Verdict::Some { leaf.clone() } else { (verdict == Verdict::All).into() }
        })
    }
}

impl ProjectedLeaf {
    fn new(condition: &Condition, spec: &PartitionSpec) -> Option<Self> {
        let fields =
            spec.fields.iter().filter_map(|field| FieldProjector::new(field, &condition.column));
        let fields: Vec<FieldProjector<'_>> = fields.collect();
        let may_pass = Predicate::all(fields.iter().map(|field| field.may_pass(&condition.test)));
        let may_fail = Predicate::all(fields.iter().map(|field| field.may_fail(&condition.test)));
        (!fields.is_empty()).then_some(Self { may_pass, may_fail: Some(may_fail) })
    }

    #[inline]
    fn evaluate(&self, partition: &impl Statistics) -> Verdict {
        match (self.may_pass.evaluate(partition), &self.may_fail) {
            (verdict @ Verdict::None, _) | (verdict, None) => verdict,
            (_, Some(may_fail)) if may_fail.evaluate(partition) == Verdict::None => Verdict::All,
            _ => Verdict::Some,
        }
    }
}

fn address(leaf: &Predicate) -> usize {
    match leaf {
        Predicate::Condition(condition) => Arc::as_ptr(condition).addr(),
        Predicate::Computed(computed) => Arc::as_ptr(computed).addr(),
        _ => 0,
    }
}
