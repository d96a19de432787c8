//! From what was counted to an explanation.

use std::fmt;

use growler_format::{PartitionField, PartitionSpec, Schema, TableMetadata, Transform, Value};

use super::{ExplainedCondition, Explainer, Explanation, Judged, PartitionCondition, Tally};
use crate::{Commands, Predicate, Projection, Test};

pub(super) struct Evidence<'a> {
    pub(super) explainer: &'a Explainer,
    pub(super) tally: &'a Tally,
    pub(super) commands: &'a Commands,
}

impl Evidence<'_> {
    pub(super) fn explanation(&self) -> Explanation {
        Explanation {
            filter: self.explainer.filter.to_string(),
            data_manifests: self.tally.manifests,
            data_files: self.tally.files,
            conditions: self.explainer.outermost.iter().map(|it| self.condition(*it)).collect(),
        }
    }

    pub(super) fn metadata(&self) -> &TableMetadata {
        &self.explainer.planner.metadata
    }

    pub(super) fn schema(&self) -> &Schema {
        &self.explainer.planner.schema
    }

    fn condition(&self, position: usize) -> ExplainedCondition {
        let (judged, counts) =
            (&self.explainer.conditions[position], &self.tally.conditions[position]);
        let has_functions = |it: &Predicate| it.conditions().len() < it.tests().len();
        let is_restated = has_functions(&judged.written) && !has_functions(&judged.plain);
        let parts: Vec<_> = judged.parts.iter().map(|part| self.condition(*part)).collect();
        let by_functions = match parts.as_slice() {
            [] => has_functions(&judged.written),
            parts => parts.iter().any(|part| part.rewritten),
        };
        ExplainedCondition {
            condition: judged.written.to_string(),
            rewritten: by_functions && counts.skipped() > 0,
            plain: is_restated.then(|| judged.plain.to_string()),
            partition_fields: if parts.is_empty() { self.partition_fields(judged) } else { vec![] },
            skipped_manifests: counts.skipped_manifests,
            skipped_files_in_manifests: counts.in_skipped_manifests,
            skipped_files_by_partition: counts.by_partition,
            skipped_files_by_bounds: counts.by_bounds,
            findings: self.findings(judged, counts),
            parts,
        }
    }

    fn partition_fields(&self, judged: &Judged) -> Vec<PartitionCondition> {
        let (current, mut seen) = (self.metadata().spec(), Vec::<PartitionCondition>::new());
        for spec in [current].into_iter().chain(self.metadata().specs()) {
            for field in judged.fields(spec) {
                let name = field.describe(self.schema());
                if seen.iter().all(|other| other.field != name) {
                    let becomes = judged.under(field).map(|it| readable(&it, field));
                    seen.push(PartitionCondition {
                        field: name,
                        is_current: spec == current,
                        becomes,
                    });
                }
            }
        }
        seen
    }
}

impl Judged {
    pub(super) fn fields<'a>(
        &'a self,
        spec: &'a PartitionSpec,
    ) -> impl Iterator<Item = &'a PartitionField> {
        let fields = spec.fields.iter().filter(|field| field.transform != Transform::Void);
        fields.filter(|field| self.columns.iter().any(|column| field.source_id == Some(column.id)))
    }

    /// What it becomes under `field`, unless that tells no partition from another.
    pub(super) fn under(&self, field: &PartitionField) -> Option<Predicate> {
        let mut spec = PartitionSpec::default();
        spec.fields.push(field.clone());
        let asks_not_null = self.plain.conditions().iter().any(|it| it.test == Test::NotNull);
        let projected =
            Projection::new(&self.plain, &spec).inclusive().rewrite(&mut |test| match test {
                Predicate::Condition(it) if it.test == Test::NotNull && !asks_not_null => {
                    Predicate::True
                }
                _ => test.clone(),
            });
        (projected != Predicate::True).then_some(projected)
    }

    /// How coarsely `spec` serves it, if at all.
    pub(super) fn grain(&self, spec: &PartitionSpec) -> Option<u8> {
        let serving = self.fields(spec).filter(|field| self.under(field).is_some());
        let grains = serving.map(|field| match field.transform {
            Transform::Identity | Transform::Hour => 0,
            Transform::Month => 2,
            Transform::Year => 3,
            _ => 1,
        });
        grains.min()
    }
}

/// A test of `field`, with its values as its folders spell them: month 674 is 2026-03.
fn readable(predicate: &Predicate, field: &PartitionField) -> String {
    let joined = |parts: &[Predicate], word: &str| {
        let parts = parts.iter().map(|part| match part {
            Predicate::And(_) | Predicate::Or(_) => format!("({})", readable(part, field)),
            _ => readable(part, field),
        });
        parts.collect::<Vec<_>>().join(word)
    };
    match predicate {
        Predicate::And(parts) => joined(parts, " AND "),
        Predicate::Or(parts) => joined(parts, " OR "),
        Predicate::Condition(it) if field.transform.is_temporal() => {
            let spelled = |value: &Value| field.display(&it.column.ty, Some(value.as_ref()));
            fmt::from_fn(|f| it.test.write(f, &field.name, spelled)).to_string()
        }
        other => other.to_string(),
    }
}
