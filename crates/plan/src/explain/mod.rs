//! Explaining a filter: how many data files each of its conditions prunes, and why not more.

mod causes;
mod diagnosis;
mod remedies;
mod report;

use std::collections::BTreeMap;

use foldhash::HashMap;
use growler_format::manifest::ManifestFile;
use growler_format::{Result, Value};

pub use report::{ExplainedCondition, Explanation, PartitionCondition};

use crate::condition::{BoundColumn, Test};
use crate::evaluate::{Statistics, Verdict};
use crate::filter::Filter;
use crate::planner::Planner;
use crate::predicate::Predicate;
use crate::project::Projection;
use crate::statistics::{PartitionRanges, PartitionValues, with_metrics};

/// The most parts into which an AND or an OR is split for explanation. A longer one is explained as
/// a whole. The exception is the filter's outermost AND, which is always split: its last part holds
/// all the operands past the limit.
const MAX_PARTS: usize = 32;

/// Evaluates each condition of a filter alone, on every file of a snapshot.
///
/// Call [`Explainer::count`] for each data manifest, on any thread. Then pass all the results to
/// [`Explainer::explain`].
#[derive(Debug)]
pub struct Explainer {
    planner: Planner,
    filter: Predicate,
    columns: Vec<BoundColumn>,
    /// All clauses, including the nested ones. Each comes after the clauses that it contains.
    clauses: Vec<Clause>,
    /// The positions in `clauses` of the top-level clauses, which the filter joins by AND.
    outermost: Vec<usize>,
}

/// A part of the filter that gets its own explanation.
#[derive(Debug)]
struct Clause {
    written: Predicate,
    /// The clause with each test of a function rewritten as a range of the column, where possible.
    /// For example, `year(ts) = 2026` becomes a range of `ts`.
    plain: Predicate,
    columns: Vec<BoundColumn>,
    projections: HashMap<i32, Projection>,
    /// The positions in [`Explainer::clauses`] of the clauses that this one joins by AND or OR.
    parts: Vec<usize>,
}

/// What each condition of a filter rules out in one manifest. [`Explainer::count`] makes it.
#[derive(Clone, Debug, Default)]
pub struct PruningCounts {
    manifests: u64,
    files: u64,
    rows: u64,
    bytes: u64,
    clauses: Vec<ClauseCounts>,
    /// For each field id, the lower and upper bound of every file that has both.
    bounds: BTreeMap<i32, Vec<[Value; 2]>>,
}

/// What one clause rules out. The counts are of files, unless their names say otherwise.
#[derive(Clone, Debug, Default)]
struct ClauseCounts {
    skipped_manifests: u64,
    in_skipped_manifests: u64,
    by_partition: u64,
    by_bounds: u64,
    skipped_rows: u64,
    /// For each spec id, the number of undecided files: metadata neither rules them out nor proves
    /// that all their rows match.
    undecided_by_spec: BTreeMap<i32, u64>,
    /// How many of the undecided files lack bounds for a column of the clause.
    undecided_without_bounds: u64,
}

impl ClauseCounts {
    fn skipped(&self) -> u64 {
        self.in_skipped_manifests + self.by_partition + self.by_bounds
    }
}

impl PruningCounts {
    /// Whether the clause with these `counts` rules out at most 1% of the rows. The margin covers a
    /// clause that skips only a few tiny partitions.
    fn is_hardly_pruned_by(&self, counts: &ClauseCounts) -> bool {
        self.files > 0 && counts.skipped_rows <= self.rows / 100
    }

    fn add(mut self, other: Self) -> Self {
        self.manifests += other.manifests;
        self.files += other.files;
        self.rows = self.rows.saturating_add(other.rows);
        self.bytes = self.bytes.saturating_add(other.bytes);
        for (sum, counts) in self.clauses.iter_mut().zip(other.clauses) {
            sum.skipped_manifests += counts.skipped_manifests;
            sum.in_skipped_manifests += counts.in_skipped_manifests;
            sum.by_partition += counts.by_partition;
            sum.by_bounds += counts.by_bounds;
            sum.skipped_rows = sum.skipped_rows.saturating_add(counts.skipped_rows);
            sum.undecided_without_bounds += counts.undecided_without_bounds;
            for (spec_id, files) in counts.undecided_by_spec {
                *sum.undecided_by_spec.entry(spec_id).or_default() += files;
            }
        }
        for (id, bounds) in other.bounds {
            self.bounds.entry(id).or_default().extend(bounds);
        }
        self
    }
}

impl Explainer {
    /// Binds `filter`. `planner` supplies the table and its schema. The planner's own filter is
    /// ignored.
    pub fn new(planner: Planner, filter: &Filter) -> Result<Self> {
        let filter = filter.bind_as_written(&planner.schema, &planner.limits)?;
        let columns = filter.columns();
        let parts = conjuncts(&filter);
        let mut explainer =
            Self { planner, filter, columns, clauses: Vec::new(), outermost: Vec::new() };
        explainer.outermost = parts.into_iter().map(|part| explainer.add_clause(part)).collect();
        Ok(explainer)
    }

    /// Adds a clause and its parts to `self.clauses`, and returns the clause's position there.
    fn add_clause(&mut self, written: Predicate) -> usize {
        let columns = written.columns();
        let parts = match &written {
            _ if columns.len() == 1 && !written.has_functions() => Vec::new(),
            Predicate::Or(sides) => sides.clone(),
            Predicate::And(operands) if operands.len() <= MAX_PARTS => conjuncts(&written),
            _ => Vec::new(),
        };
        let parts = if (2..=MAX_PARTS).contains(&parts.len()) { parts } else { Vec::new() };
        let parts = parts.into_iter().map(|part| self.add_clause(part)).collect();
        let plain = written.clone().invert_functions();
        let specs = self.planner.metadata.specs().iter();
        let projections = specs.map(|spec| (spec.spec_id, Projection::new(&plain, spec))).collect();
        self.clauses.push(Clause { written, plain, columns, projections, parts });
        self.clauses.len() - 1
    }

    fn no_counts(&self) -> PruningCounts {
        let clauses = vec![ClauseCounts::default(); self.clauses.len()];
        PruningCounts { clauses, ..PruningCounts::default() }
    }

    /// Counts the files of a data manifest that each condition rules out.
    pub fn count(&self, manifest: &ManifestFile, bytes: &[u8]) -> Result<PruningCounts> {
        let (spec, _) = self.planner.projection(manifest)?;
        let ranges = PartitionRanges::of(manifest, spec);
        let field_ids: Vec<i32> = self.columns.iter().map(|column| column.id).collect();
        let mut totals = PruningCounts { manifests: 1, ..self.no_counts() };
        for (clause, counts) in self.clauses.iter().zip(&mut totals.clauses) {
            let verdict = clause.projections[&spec.spec_id].inclusive().evaluate(&ranges);
            counts.skipped_manifests = (verdict == Verdict::None).into();
        }
        self.planner.for_each_live(manifest, bytes, |entry| {
            let rows = entry.record_count.max(1) as u64;
            totals.files += 1;
            totals.rows = totals.rows.saturating_add(rows);
            totals.bytes = totals.bytes.saturating_add(entry.file_size.max(0) as u64);
            let partition = PartitionValues { spec, values: &entry.partition };
            with_metrics(entry, &field_ids, |metrics| {
                for column in &self.columns {
                    let summary = metrics.summary(column);
                    let bounds = summary.lower.zip(summary.upper);
                    let bounds = bounds.map(|(lower, upper)| [lower.to_value(), upper.to_value()]);
                    totals.bounds.entry(column.id).or_default().extend(bounds);
                }
                for (clause, counts) in self.clauses.iter().zip(&mut totals.clauses) {
                    let before = counts.skipped();
                    clause.count(spec.spec_id, &partition, metrics, counts);
                    let skipped = rows * (counts.skipped() - before);
                    counts.skipped_rows = counts.skipped_rows.saturating_add(skipped);
                }
            });
            Ok(())
        })?;
        Ok(totals)
    }

    /// Adds up the counts of all data manifests, and explains them.
    pub fn explain(&self, counts: Vec<PruningCounts>) -> Explanation {
        let totals = counts.into_iter().fold(self.no_counts(), PruningCounts::add);
        diagnosis::Diagnosis { explainer: self, totals: &totals }.explanation()
    }
}

impl Clause {
    fn count(
        &self,
        spec_id: i32,
        partition: &impl Statistics,
        metrics: &impl Statistics,
        counts: &mut ClauseCounts,
    ) {
        let projection = &self.projections[&spec_id];
        if counts.skipped_manifests > 0 {
            counts.in_skipped_manifests += 1;
        } else if projection.inclusive().evaluate(partition) == Verdict::None {
            counts.by_partition += 1;
        } else if self.plain.evaluate(metrics) == Verdict::None {
            counts.by_bounds += 1;
        } else if projection.residual(partition, metrics) != Predicate::True {
            *counts.undecided_by_spec.entry(spec_id).or_default() += 1;
            let mut summaries = self.columns.iter().map(|column| metrics.summary(column));
            let lacks_bounds =
                summaries.any(|summary| summary.may_have_value && summary.lower.is_none());
            counts.undecided_without_bounds += u64::from(lacks_bounds);
        }
    }
}

/// The parts that `predicate` joins by AND. The two ends of a range stay together as one part.
fn conjuncts(predicate: &Predicate) -> Vec<Predicate> {
    let parts = match predicate {
        Predicate::True | Predicate::False => return Vec::new(),
        Predicate::And(parts) => parts.as_slice(),
        only => std::slice::from_ref(only),
    };
    let are_ends = |a: &Predicate, b: &Predicate| {
        let is_end = |test: &Test| matches!(test, Test::Compare(..));
        match (a, b) {
            (Predicate::Condition(a), Predicate::Condition(b)) => {
                a.column == b.column && is_end(&a.test) && is_end(&b.test)
            }
            (Predicate::Computed(a), Predicate::Computed(b)) => {
                a.formula == b.formula && is_end(&a.test) && is_end(&b.test)
            }
            _ => false,
        }
    };
    let mut groups: Vec<Vec<Predicate>> = Vec::new();
    for part in parts {
        let last = (groups.len() == MAX_PARTS).then_some(MAX_PARTS - 1);
        match groups.iter().position(|group| are_ends(&group[0], part)).or(last) {
            Some(group) => groups[group].push(part.clone()),
            None => groups.push(vec![part.clone()]),
        }
    }
    groups.into_iter().map(Predicate::all).collect()
}
