//! Why each condition of a filter rules files out, or does not.

mod causes;
mod evidence;
mod remedies;
mod report;

use std::collections::BTreeMap;

use foldhash::HashMap;
use growler_format::manifest::ManifestFile;
use growler_format::{Result, Value};

pub use report::{ExplainedCondition, Explanation, PartitionCondition};

use crate::statistics::{PartitionRanges, PartitionValues};
use crate::{
    BoundColumn, Commands, Filter, Planner, Predicate, Projection, Statistics, Test, Verdict,
};

/// Beyond this many, the parts of an AND or an OR are explained as one.
const MOST_PARTS: usize = 32;

/// Judges each condition of a filter alone, on every file of a snapshot.
///
/// Give [`Explainer::tally`] each data manifest, on any threads, and [`Explainer::explain`] the
/// results.
#[derive(Debug)]
pub struct Explainer {
    planner: Planner,
    filter: Predicate,
    columns: Vec<BoundColumn>,
    /// Each comes after its own parts.
    conditions: Vec<Judged>,
    /// The positions of those that the filter joins by AND.
    outermost: Vec<usize>,
}

#[derive(Debug)]
struct Judged {
    written: Predicate,
    plain: Predicate,
    columns: Vec<BoundColumn>,
    projections: HashMap<i32, Projection>,
    parts: Vec<usize>,
}

/// What [`Explainer::tally`] has counted.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    manifests: u64,
    files: u64,
    rows: u64,
    bytes: u64,
    conditions: Vec<Counts>,
    /// By field id, the bounds of each file that has both.
    bounds: BTreeMap<i32, Vec<[Value; 2]>>,
}

/// What one condition does to the files.
#[derive(Clone, Debug, Default)]
struct Counts {
    skipped_manifests: u64,
    in_skipped_manifests: u64,
    by_partition: u64,
    by_bounds: u64,
    skipped_rows: u64,
    /// Of the files that it leaves open, how many are under each spec, and how many lack bounds.
    open_by_spec: BTreeMap<i32, u64>,
    open_without_bounds: u64,
}

impl Counts {
    fn skipped(&self) -> u64 {
        self.in_skipped_manifests + self.by_partition + self.by_bounds
    }
}

impl Tally {
    /// Whether a condition rules out no files, or only such slivers as stray partitions are.
    fn is_hardly_pruned_by(&self, counts: &Counts) -> bool {
        self.files > 0 && counts.skipped_rows <= self.rows / 100
    }

    fn add(mut self, other: Self) -> Self {
        self.manifests += other.manifests;
        self.files += other.files;
        self.rows = self.rows.saturating_add(other.rows);
        self.bytes = self.bytes.saturating_add(other.bytes);
        for (sum, counts) in self.conditions.iter_mut().zip(other.conditions) {
            sum.skipped_manifests += counts.skipped_manifests;
            sum.in_skipped_manifests += counts.in_skipped_manifests;
            sum.by_partition += counts.by_partition;
            sum.by_bounds += counts.by_bounds;
            sum.skipped_rows = sum.skipped_rows.saturating_add(counts.skipped_rows);
            sum.open_without_bounds += counts.open_without_bounds;
            for (spec_id, files) in counts.open_by_spec {
                *sum.open_by_spec.entry(spec_id).or_default() += files;
            }
        }
        for (id, bounds) in other.bounds {
            self.bounds.entry(id).or_default().extend(bounds);
        }
        self
    }
}

impl Explainer {
    /// `planner` gives the table and its schema; its own filter plays no part.
    pub fn new(planner: Planner, filter: &Filter) -> Result<Self> {
        let filter = filter.bind_as_written(&planner.schema, &planner.limits)?;
        let (columns, parts) = (filter.columns(), conjuncts(&filter));
        let mut explainer =
            Self { planner, filter, columns, conditions: Vec::new(), outermost: Vec::new() };
        explainer.outermost = parts.into_iter().map(|part| explainer.judge(part)).collect();
        Ok(explainer)
    }

    fn judge(&mut self, written: Predicate) -> usize {
        let columns = written.columns();
        let parts = match &written {
            _ if columns.len() == 1 && written.conditions().len() == written.tests().len() => {
                vec![]
            }
            Predicate::Or(sides) => sides.clone(),
            Predicate::And(_) => conjuncts(&written),
            _ => Vec::new(),
        };
        let parts = if (2..=MOST_PARTS).contains(&parts.len()) { parts } else { Vec::new() };
        let parts = parts.into_iter().map(|part| self.judge(part)).collect();
        let plain = written.clone().into_plain();
        let specs = self.planner.metadata.specs().iter();
        let projections = specs.map(|spec| (spec.spec_id, Projection::new(&plain, spec))).collect();
        self.conditions.push(Judged { written, plain, columns, projections, parts });
        self.conditions.len() - 1
    }

    fn no_tally(&self) -> Tally {
        Tally { conditions: vec![Counts::default(); self.conditions.len()], ..Tally::default() }
    }

    /// Counts what each condition does to the files of a data manifest.
    pub fn tally(&self, manifest: &ManifestFile, bytes: &[u8]) -> Result<Tally> {
        let (spec, _) = self.planner.projection(manifest)?;
        let ranges = PartitionRanges::of(manifest, spec);
        let field_ids: Vec<i32> = self.columns.iter().map(|column| column.id).collect();
        let mut tally = Tally { manifests: 1, ..self.no_tally() };
        for (judged, counts) in self.conditions.iter().zip(&mut tally.conditions) {
            let verdict = judged.projections[&spec.spec_id].inclusive().evaluate(&ranges);
            counts.skipped_manifests = (verdict == Verdict::None).into();
        }
        self.planner.for_each_live(manifest, bytes, |entry| {
            let rows = entry.record_count.max(1) as u64;
            (tally.files, tally.rows) = (tally.files + 1, tally.rows.saturating_add(rows));
            tally.bytes = tally.bytes.saturating_add(entry.file_size.max(0) as u64);
            let partition = PartitionValues { spec, values: &entry.partition };
            self.planner.with_metrics(entry, &field_ids, |metrics| {
                for column in &self.columns {
                    let summary = metrics.summary(column);
                    let bounds = summary.lower.zip(summary.upper);
                    let bounds = bounds.map(|(lower, upper)| [lower.to_value(), upper.to_value()]);
                    tally.bounds.entry(column.id).or_default().extend(bounds);
                }
                for (judged, counts) in self.conditions.iter().zip(&mut tally.conditions) {
                    let before = counts.skipped();
                    judged.count(spec.spec_id, &partition, metrics, counts);
                    let skipped = rows * (counts.skipped() - before);
                    counts.skipped_rows = counts.skipped_rows.saturating_add(skipped);
                }
            });
            Ok(())
        })?;
        Ok(tally)
    }

    /// The explanation, whose remedies are written with `commands`.
    pub fn explain(&self, tallies: Vec<Tally>, commands: &Commands) -> Explanation {
        let tally = tallies.into_iter().fold(self.no_tally(), Tally::add);
        evidence::Evidence { explainer: self, tally: &tally, commands }.explanation()
    }
}

impl Judged {
    fn count(
        &self,
        spec_id: i32,
        partition: &impl Statistics,
        metrics: &impl Statistics,
        counts: &mut Counts,
    ) {
        let projection = &self.projections[&spec_id];
        if counts.skipped_manifests > 0 {
            counts.in_skipped_manifests += 1;
        } else if projection.inclusive().evaluate(partition) == Verdict::None {
            counts.by_partition += 1;
        } else if self.plain.evaluate(metrics) == Verdict::None {
            counts.by_bounds += 1;
        } else if projection.residual(partition, metrics) != Predicate::True {
            *counts.open_by_spec.entry(spec_id).or_default() += 1;
            let mut summaries = self.columns.iter().map(|column| metrics.summary(column));
            let lacks_bounds = summaries.any(|it| it.may_have_value && it.lower.is_none());
            counts.open_without_bounds += u64::from(lacks_bounds);
        }
    }
}

/// The parts that `predicate` joins by AND, with the two ends of a range as one.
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
        let last = (groups.len() == MOST_PARTS).then_some(MOST_PARTS - 1);
        match groups.iter().position(|group| are_ends(&group[0], part)).or(last) {
            Some(group) => groups[group].push(part.clone()),
            None => groups.push(vec![part.clone()]),
        }
    }
    groups.into_iter().map(Predicate::all).collect()
}
