//! Explaining a filter: finding the reasons why one of its conditions prunes few files or none.

use growler_format::words::{count, grouped};
use growler_format::{PrimitiveType, Transform, Value};

use super::diagnosis::Diagnosis;
use super::{Clause, ClauseCounts};
use crate::condition::{BoundColumn, Test};
use crate::finding::{Action, Finding};
use crate::formula::{Computed, Function, Node, Unit};
use crate::predicate::Predicate;

/// The length to which writers truncate string bounds by default.
const USUAL_BOUND_LENGTH: usize = 16;
const BUCKETS: u32 = 16;

impl Diagnosis<'_> {
    pub(super) fn findings(&self, clause: &Clause, counts: &ClauseCounts) -> Vec<Finding> {
        let undecided: u64 = counts.undecided_by_spec.values().sum();
        let rules_out_none = self.totals.is_hardly_pruned_by(counts);
        if rules_out_none && undecided == 0 {
            let evidence = "Every row of the files that it keeps matches it";
            return vec![Finding::new("matches-all", evidence)];
        }
        if !clause.parts.is_empty() {
            return Vec::from_iter(self.cause_in_or(clause).filter(|_| rules_out_none));
        }
        let older = self.older_specs(clause, counts);
        let is_partitioned = clause.grain(self.metadata().spec()).is_some();
        let unmeasured = self.missing_bounds(clause, counts).filter(|_| !is_partitioned);
        let is_explained =
            older.is_some() || counts.undecided_without_bounds == undecided && unmeasured.is_some();
        let mut findings = Vec::from_iter(self.cause_in_bucket(clause).filter(|_| undecided > 0));
        if rules_out_none {
            let column = clause.columns.first().filter(|_| !is_explained);
            let layout_cause = || column.map(|column| self.cause_in_layout(clause, counts, column));
            findings.extend(self.cause_in_condition(clause).or_else(layout_cause));
        }
        findings.into_iter().chain(older).chain(unmeasured).collect()
    }

    fn cause_in_or(&self, clause: &Clause) -> Option<Finding> {
        let Predicate::Or(_) = clause.written else { return None };
        let matches_everywhere =
            |side: &&usize| self.totals.is_hardly_pruned_by(&self.totals.clauses[**side]);
        let Some(side) = clause.parts.iter().find(matches_everywhere) else {
            return Some(Finding::new(
                "or-sides-cover-all",
                "Each file may match one side or another",
            ));
        };
        let side = &self.explainer.clauses[*side].written;
        let evidence =
            format!("One side of the OR may match everywhere, so the rest cannot help: {side}");
        let remedy = "Make that side prune, or join the whole OR by AND to a condition that does";
        Some(Finding::new("or-side-matches-everywhere", evidence).with_remedy(remedy, []))
    }

    fn older_specs(&self, clause: &Clause, counts: &ClauseCounts) -> Option<Finding> {
        let wanted = clause.grain(self.metadata().spec())?;
        let coarser = counts.undecided_by_spec.iter().filter_map(|(id, files)| {
            let spec = self.metadata().spec_by_id(*id).ok()?;
            clause.grain(spec).is_none_or(|grain| grain > wanted).then_some((spec, *files))
        });
        let (specs, files): (Vec<_>, Vec<u64>) = coarser.unzip();
        let described = specs.iter().map(|spec| match spec.is_unpartitioned() {
            true => "no partitioning".to_owned(),
            false => spec.describe(self.schema()),
        });
        let evidence = format!(
            "It keeps {} under an older spec that suits it less: {}",
            count(files.iter().sum(), "file"),
            described.collect::<Vec<_>>().join("; ")
        );
        (!specs.is_empty()).then(|| {
            Finding::new("older-spec", evidence)
                .with_remedy("Move them to the current spec", [Action::Compact])
        })
    }

    fn missing_bounds(&self, clause: &Clause, counts: &ClauseCounts) -> Option<Finding> {
        let fewest = |column: &&BoundColumn| self.totals.bounds.get(&column.id).map_or(0, Vec::len);
        let column = clause.columns.iter().min_by_key(fewest)?;
        let evidence = format!(
            "{} has no statistics in {} of {}",
            column.name,
            grouped(counts.undecided_without_bounds),
            count(self.totals.files, "file")
        );
        (counts.undecided_without_bounds > 0 && column.ty != PrimitiveType::Unknown).then(|| {
            Finding::new("no-statistics", evidence)
                .with_remedy("Record its bounds", self.set_metrics(column, "truncate(16)"))
        })
    }

    fn cause_in_bucket(&self, clause: &Clause) -> Option<Finding> {
        let field = clause.fields(self.metadata().spec()).find(|field| {
            matches!(field.transform, Transform::Bucket(_))
                && clause.projected_onto(field).is_none()
        })?;
        let is_range =
            clause.plain.conditions().iter().any(|it| matches!(it.test, Test::Compare(..)));
        let evidence = format!(
            "{} cannot use a bucket: {} scatters values by their hash, so it serves only = and IN",
            if is_range { "A range" } else { "This test" },
            field.describe(self.schema())
        );
        Some(Finding::new("range-on-bucket", evidence))
    }

    /// Finds a cause in the form of the condition, such as a negation, a leading wildcard or a
    /// function like `lower`.
    fn cause_in_condition(&self, clause: &Clause) -> Option<Finding> {
        let leaves = clause.plain.leaves();
        for leaf in &leaves {
            if let Predicate::Computed(computed) = leaf {
                return self.cause_in_function(computed, clause);
            }
        }
        let condition = clause.plain.conditions().into_iter().next()?;
        Some(match &condition.test {
            Test::NotIn(_) | Test::NotLike(_) => Finding::new(
                "negation",
                "A negation rules out only a file that holds nothing but what it excludes",
            )
            .with_remedy("List the values that you want instead, if they are few", []),
            Test::Like(pattern) if pattern.prefix().is_empty() => {
                let evidence =
                    "A pattern that starts with a wildcard may match between any two bounds";
                let remedy =
                    "Start it with fixed text, or store the part that you seek as a column";
                Finding::new("leading-wildcard", evidence).with_remedy(remedy, [])
            }
            Test::IsNull | Test::NotNull | Test::IsNan | Test::NotNan if leaves.len() == 1 => {
                let evidence =
                    format!("Every file may have such a row in {}", condition.column.name);
                Finding::new("matches-everywhere", evidence)
            }
            _ => return None,
        })
    }

    fn cause_in_function(&self, computed: &Computed, clause: &Clause) -> Option<Finding> {
        let [column] = clause.columns.as_slice() else {
            let evidence =
                "It depends on several columns of each row, which bounds tell nothing of";
            let remedy = "Add a condition on one column alone, or store the result as a column";
            return Some(Finding::new("several-columns", evidence).with_remedy(remedy, []));
        };
        let name = &column.name;
        computed.formula.parts().into_iter().rev().find_map(|part| match &part.node {
            Node::Call(Function::Extract(extracted), _) => {
                let step = extracted.cyclic_step()?;
                let evidence =
                    format!("{part} comes round again, and every file spans a time that matches");
                let finding = Finding::new("cycle-within-files", evidence);
                let grain = match step {
                    Unit::Hour => Transform::Hour,
                    Unit::Day => Transform::Day,
                    Unit::Month | Unit::Quarter => Transform::Month,
                    _ => return Some(finding.with_remedy(format!("Add a range of {name}"), [])),
                };
                let remedy = format!(
                    "Add a range of {name}, or partition by {} if the table is large enough",
                    grain.applied_to(name)
                );
                Some(finding.with_remedy(remedy, self.repartition(column, &grain)))
            }
            Node::Call(function, _) if function.hides_order() => {
                let evidence = format!("The bounds of {name} tell nothing of {part}");
                let remedy = format!(
                    "Test {name} itself; or, if it has few values, partition by it, \
                        so that the function is worked out on each"
                );
                Some(Finding::new("opaque-function", evidence).with_remedy(remedy, []))
            }
            _ => None,
        })
    }

    /// Finds a cause in how the values of `column` are spread over the files.
    fn cause_in_layout(
        &self,
        clause: &Clause,
        counts: &ClauseCounts,
        column: &BoundColumn,
    ) -> Finding {
        let name = &column.name;
        let files = self.totals.files;
        if files == 1 {
            let evidence =
                "The table is one file, in which row groups and pages may still be skipped";
            return Finding::new("one-file", evidence);
        }
        let bounds = self.totals.bounds.get(&column.id).map_or(&[][..], Vec::as_slice);
        if let Some(finding) = self.cause_in_cut_bounds(column, bounds) {
            return finding;
        }
        let undecided: u64 = counts.undecided_by_spec.values().sum();
        if counts.skipped() + undecided < files {
            let evidence = format!("It spans so many values of {name} that any file may hold one");
            return Finding::new("matches-everywhere", evidence)
                .with_remedy("Narrow it, if you can", []);
        }
        let spec = self.metadata().spec();
        let prunes = |field: &&_| clause.projected_onto(field).is_some();
        if let Some(field) = clause.fields(spec).find(prunes) {
            let field = field.describe(self.schema());
            let kept = count(undecided, "file");
            let evidence = format!("{field} is too coarse for it: its partitions hold {kept}");
            return self.suggest_order(Finding::new("coarse-partitions", evidence), column, None);
        }
        let shares = shares(bounds);
        let typical = shares.get(shares.len() / 2).copied().unwrap_or(0.0);
        let evidence = format!(
            "{} cover {:.0}% of its range in {} of {}",
            match clause.fields(spec).next() {
                Some(_) => format!("The bounds of {name}"),
                None => format!("{name} is not a partition source, and its bounds"),
            },
            (typical * 100.0).floor(),
            grouped(shares.iter().filter(|share| **share >= typical / 2.0).count() as u64),
            count(files, "file")
        );
        let is_lookup = clause.plain.conditions().iter().all(|it| matches!(it.test, Test::In(_)));
        let splits =
            [Transform::Month].into_iter().chain(is_lookup.then_some(Transform::Bucket(BUCKETS)));
        let mut splits = splits.filter(|split| split.result_type(&column.ty).is_ok());
        let split = splits.next().filter(|_| clause.fields(spec).next().is_none());
        self.suggest_order(Finding::new("wide-bounds", evidence), column, split)
    }

    fn cause_in_cut_bounds(&self, column: &BoundColumn, bounds: &[[Value; 2]]) -> Option<Finding> {
        let [first, last] = bounds.first().filter(|_| column.ty == PrimitiveType::String)?;
        let [lower, upper] = [first, last].map(|bound| bound.as_ref().to_text(&column.ty));
        let shared = lower.chars().zip(upper.chars()).take_while(|(a, b)| a == b).count();
        let is_cut =
            lower.chars().count() == USUAL_BOUND_LENGTH && shared == USUAL_BOUND_LENGTH - 1;
        (is_cut && bounds.iter().all(|[other, _]| other == first)).then(|| {
            let evidence = format!(
                "The bounds of {} are cut to {USUAL_BOUND_LENGTH} characters, and every value \
                    starts with '{lower}'",
                column.name
            );
            Finding::new("cut-bounds", evidence)
                .with_remedy("Keep longer bounds", self.set_metrics(column, "truncate(128)"))
        })
    }
}

/// Given each file's lower and upper bound for one column, returns the fraction of the column's
/// overall range that each file spans. The fractions are sorted in ascending order.
fn shares(bounds: &[[Value; 2]]) -> Vec<f64> {
    let lowest = bounds.iter().map(|[lower, _]| lower.as_ref()).min();
    let highest = bounds.iter().map(|[_, upper]| upper.as_ref()).max();
    let Some((lowest, highest)) = lowest.zip(highest) else { return Vec::new() };
    let place = |bound: &Value| bound.as_ref().place_between(lowest, highest);
    let mut shares: Vec<f64> =
        bounds.iter().map(|[lower, upper]| place(upper) - place(lower)).collect();
    shares.sort_by(f64::total_cmp);
    shares
}
