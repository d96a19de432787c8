//! Why a condition rules out too little.

use growler_format::words::{count, grouped};
use growler_format::{PrimitiveType, Transform, Value};

use super::evidence::Evidence;
use super::{Counts, Judged};
use crate::formula::{Function, Node, Unit};
use crate::{BoundColumn, Computed, Finding, Predicate, Test};

/// The length that writers cut string bounds to, unless told otherwise.
const USUAL_BOUND_LENGTH: usize = 16;
const BUCKETS: u32 = 16;

impl Evidence<'_> {
    pub(super) fn findings(&self, judged: &Judged, counts: &Counts) -> Vec<Finding> {
        let open: u64 = counts.open_by_spec.values().sum();
        let rules_out_none = self.tally.is_hardly_pruned_by(counts);
        if rules_out_none && open == 0 {
            return vec![Finding::new(
                "matches-all",
                "Every row of the files that it keeps matches it",
            )];
        }
        if !judged.parts.is_empty() {
            return Vec::from_iter(self.of_sides(judged).filter(|_| rules_out_none));
        }
        let older = self.older_specs(judged, counts);
        let is_partitioned = judged.grain(self.metadata().spec()).is_some();
        let unmeasured = self.missing_bounds(judged, counts).filter(|_| !is_partitioned);
        let is_settled =
            older.is_some() || counts.open_without_bounds == open && unmeasured.is_some();
        let mut findings = Vec::from_iter(self.of_bucket(judged).filter(|_| open > 0));
        if rules_out_none {
            findings.extend(self.of_form(judged).or_else(|| {
                judged
                    .columns
                    .first()
                    .filter(|_| !is_settled)
                    .map(|it| self.of_layout(judged, counts, it))
            }));
        }
        findings.into_iter().chain(older).chain(unmeasured).collect()
    }

    fn of_sides(&self, judged: &Judged) -> Option<Finding> {
        let Predicate::Or(_) = judged.written else { return None };
        let everywhere = judged
            .parts
            .iter()
            .find(|it| self.tally.is_hardly_pruned_by(&self.tally.conditions[**it]));
        Some(match everywhere.map(|side| &self.explainer.conditions[*side].written) {
            Some(side) => Finding::new(
                "or-side-matches-everywhere",
                format!("One side of the OR may match everywhere, so the rest cannot help: {side}"),
            )
            .remedy(
                "Make that side prune, or join the whole OR by AND to a condition that does",
                [],
            ),
            None => Finding::new("or-sides-cover-all", "Each file may match one side or another"),
        })
    }

    fn older_specs(&self, judged: &Judged, counts: &Counts) -> Option<Finding> {
        let wanted = judged.grain(self.metadata().spec())?;
        let coarser = counts.open_by_spec.iter().filter_map(|(id, files)| {
            let spec = self.metadata().spec_by_id(*id).ok()?;
            judged.grain(spec).is_none_or(|grain| grain > wanted).then_some((spec, *files))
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
                .remedy("Move them to the current spec", [self.commands.run("compact", &[])])
        })
    }

    fn missing_bounds(&self, judged: &Judged, counts: &Counts) -> Option<Finding> {
        let fewest = |column: &&BoundColumn| self.tally.bounds.get(&column.id).map_or(0, Vec::len);
        let column = judged.columns.iter().min_by_key(fewest)?;
        let evidence = format!(
            "{} has no statistics in {} of {}",
            column.name,
            grouped(counts.open_without_bounds),
            count(self.tally.files, "file")
        );
        (counts.open_without_bounds > 0 && column.ty != PrimitiveType::Unknown).then(|| {
            Finding::new("no-statistics", evidence)
                .remedy("Record its bounds", self.set_metrics(column, "truncate(16)"))
        })
    }

    fn of_bucket(&self, judged: &Judged) -> Option<Finding> {
        let field = judged.fields(self.metadata().spec()).find(|field| {
            matches!(field.transform, Transform::Bucket(_)) && judged.under(field).is_none()
        })?;
        let is_range =
            judged.plain.conditions().iter().any(|it| matches!(it.test, Test::Compare(..)));
        let evidence = format!(
            "{} cannot use a bucket: {} scatters values by their hash, so it serves only = and IN",
            if is_range { "A range" } else { "This test" },
            field.describe(self.schema())
        );
        Some(Finding::new("range-on-bucket", evidence))
    }

    /// What is wrong with the condition itself, whatever the table's layout.
    fn of_form(&self, judged: &Judged) -> Option<Finding> {
        let tests = judged.plain.tests();
        if let Some(Predicate::Computed(it)) =
            tests.iter().find(|it| matches!(it, Predicate::Computed(_)))
        {
            return self.of_function(it, judged);
        }
        let condition = judged.plain.conditions().into_iter().next()?;
        Some(match &condition.test {
            Test::NotIn(_) | Test::NotLike(_) => Finding::new(
                "negation",
                "A negation rules out only a file that holds nothing but what it excludes",
            )
            .remedy("List the values that you want instead, if they are few", []),
            Test::Like(pattern) if pattern.prefix().is_empty() => Finding::new(
                "leading-wildcard",
                "A pattern that starts with a wildcard may match between any two bounds",
            )
            .remedy("Start it with fixed text, or store the part that you seek as a column", []),
            Test::IsNull | Test::NotNull | Test::IsNan | Test::NotNan if tests.len() == 1 => {
                let evidence =
                    format!("Every file may have such a row in {}", condition.column.name);
                Finding::new("matches-everywhere", evidence)
            }
            _ => return None,
        })
    }

    fn of_function(&self, computed: &Computed, judged: &Judged) -> Option<Finding> {
        let [column] = judged.columns.as_slice() else {
            let evidence =
                "It depends on several columns of each row, which bounds tell nothing of";
            return Some(Finding::new("several-columns", evidence).remedy(
                "Add a condition on one column alone, or store the result as a column",
                [],
            ));
        };
        let name = &column.name;
        computed.formula.parts().into_iter().rev().find_map(|part| match &part.node {
            Node::Call(Function::Extract(extracted), _) => {
                let (step, evidence) = (
                    extracted.cyclic_step()?,
                    format!("{part} comes round again, and every file spans a time that matches"),
                );
                let finding = Finding::new("cycle-within-files", evidence);
                let grain = match step {
                    Unit::Hour => Transform::Hour,
                    Unit::Day => Transform::Day,
                    Unit::Month | Unit::Quarter => Transform::Month,
                    _ => return Some(finding.remedy(format!("Add a range of {name}"), [])),
                };
                let remedy = format!(
                    "Add a range of {name}, or partition by {} if the table is large enough",
                    grain.applied_to(name)
                );
                Some(finding.remedy(remedy, Vec::from_iter(self.repartition(column, &grain))))
            }
            Node::Call(function, _) if function.hides_order() => {
                let evidence = format!("The bounds of {name} tell nothing of {part}");
                let remedy = format!(
                    "Test {name} itself; or, if it has few values, partition by it, \
                        so that the function is worked out on each"
                );
                Some(Finding::new("opaque-function", evidence).remedy(remedy, []))
            }
            _ => None,
        })
    }

    /// What is wrong with where the column's values lie.
    fn of_layout(&self, judged: &Judged, counts: &Counts, column: &BoundColumn) -> Finding {
        let (name, files) = (&column.name, self.tally.files);
        if files == 1 {
            let evidence =
                "The table is one file, in which row groups and pages may still be skipped";
            return Finding::new("one-file", evidence);
        }
        let bounds = self.tally.bounds.get(&column.id).map_or(&[][..], Vec::as_slice);
        if let Some(finding) = self.of_cut_bounds(column, bounds) {
            return finding;
        }
        let open: u64 = counts.open_by_spec.values().sum();
        if counts.skipped() + open < files {
            let evidence = format!("It spans so many values of {name} that any file may hold one");
            return Finding::new("matches-everywhere", evidence)
                .remedy("Narrow it, if you can", []);
        }
        let spec = self.metadata().spec();
        if let Some(field) = judged.fields(spec).find(|field| judged.under(field).is_some()) {
            let field = field.describe(self.schema());
            let evidence = format!(
                "{field} is too coarse for it: its partitions hold {}",
                count(open, "file")
            );
            return self.with_order(Finding::new("coarse-partitions", evidence), column, None);
        }
        let shares = shares(bounds);
        let typical = shares.get(shares.len() / 2).copied().unwrap_or(0.0);
        let evidence = format!(
            "{} cover {:.0}% of its range in {} of {}",
            match judged.fields(spec).next() {
                Some(_) => format!("The bounds of {name}"),
                None => format!("{name} is not a partition source, and its bounds"),
            },
            (typical * 100.0).floor(),
            grouped(shares.iter().filter(|share| **share >= typical / 2.0).count() as u64),
            count(files, "file")
        );
        let is_lookup = judged.plain.conditions().iter().all(|it| matches!(it.test, Test::In(_)));
        let splits =
            [Transform::Month].into_iter().chain(is_lookup.then_some(Transform::Bucket(BUCKETS)));
        let mut splits = splits.filter(|split| split.result_type(&column.ty).is_ok());
        let split = splits.next().filter(|_| judged.fields(spec).next().is_none());
        self.with_order(Finding::new("wide-bounds", evidence), column, split)
    }

    fn of_cut_bounds(&self, column: &BoundColumn, bounds: &[[Value; 2]]) -> Option<Finding> {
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
                .remedy("Keep longer bounds", self.set_metrics(column, "truncate(128)"))
        })
    }
}

/// For each file, how much of the column's whole range its bounds cover; rising.
fn shares(bounds: &[[Value; 2]]) -> Vec<f64> {
    let lowest = bounds.iter().map(|[lower, _]| lower.as_ref()).min();
    let Some((lowest, highest)) = lowest.zip(bounds.iter().map(|[_, it]| it.as_ref()).max()) else {
        return Vec::new();
    };
    let place = |bound: &Value| bound.as_ref().place_between(lowest, highest);
    let mut shares: Vec<f64> =
        bounds.iter().map(|[lower, upper]| place(upper) - place(lower)).collect();
    shares.sort_by(f64::total_cmp);
    shares
}
