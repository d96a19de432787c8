//! Building the explanation of a filter from the number of files that each of its clauses prunes. A
//! clause is a part of the filter that is explained on its own.

use growler_format::{PartitionField, PartitionSpec, Schema, TableMetadata, Transform, Value};

use super::{
    Clause, ExplainedCondition, Explainer, Explanation, PartitionCondition, PruningCounts,
};
use crate::condition::Test;
use crate::predicate::Predicate;
use crate::project::Projection;

pub(super) struct Diagnosis<'a> {
    pub(super) explainer: &'a Explainer,
    pub(super) totals: &'a PruningCounts,
}

impl Diagnosis<'_> {
    pub(super) fn explanation(&self) -> Explanation {
        Explanation {
            filter: self.explainer.filter.to_string(),
            data_manifests: self.totals.manifests,
            data_files: self.totals.files,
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
        let clause = &self.explainer.clauses[position];
        let counts = &self.totals.clauses[position];
        let is_restated = clause.written.has_functions() && !clause.plain.has_functions();
        let parts: Vec<_> = clause.parts.iter().map(|part| self.condition(*part)).collect();
        let by_functions = match parts.as_slice() {
            [] => clause.written.has_functions(),
            parts => parts.iter().any(|part| part.rewritten),
        };
        ExplainedCondition {
            condition: clause.written.to_string(),
            rewritten: by_functions && counts.skipped() > 0,
            plain: is_restated.then(|| clause.plain.to_string()),
            partition_fields: if parts.is_empty() { self.partition_fields(clause) } else { vec![] },
            skipped_manifests: counts.skipped_manifests,
            skipped_files_in_manifests: counts.in_skipped_manifests,
            skipped_files_by_partition: counts.by_partition,
            skipped_files_by_bounds: counts.by_bounds,
            findings: self.findings(clause, counts),
            parts,
        }
    }

    fn partition_fields(&self, clause: &Clause) -> Vec<PartitionCondition> {
        let current = self.metadata().spec();
        let mut seen = Vec::<PartitionCondition>::new();
        for spec in [current].into_iter().chain(self.metadata().specs()) {
            for field in clause.fields(spec) {
                let name = field.describe(self.schema());
                if seen.iter().all(|other| other.field != name) {
                    let becomes =
                        clause.projected_onto(field).map(|projected| readable(&projected, field));
                    let is_current = spec == current;
                    seen.push(PartitionCondition { field: name, is_current, becomes });
                }
            }
        }
        seen
    }
}

impl Clause {
    /// The fields of `spec` whose source is one of the clause's columns.
    pub(super) fn fields<'a>(
        &'a self,
        spec: &'a PartitionSpec,
    ) -> impl Iterator<Item = &'a PartitionField> {
        let fields = spec.fields.iter().filter(|field| field.transform != Transform::Void);
        fields.filter(|field| self.columns.iter().any(|column| field.source_id == Some(column.id)))
    }

    /// Projects the clause onto the partition field `field`. Returns `None` if the projection
    /// prunes nothing. A projection that prunes only the null partition also gives `None`, unless
    /// the clause itself has an `IS NOT NULL` test.
    pub(super) fn projected_onto(&self, field: &PartitionField) -> Option<Predicate> {
        let mut spec = PartitionSpec::default();
        spec.fields.push(field.clone());
        let asks_not_null = self.plain.conditions().iter().any(|it| it.test == Test::NotNull);
        let projected = Projection::new(&self.plain, &spec).inclusive().rewrite(&mut |leaf| {
            let is_not_null = matches!(leaf, Predicate::Condition(it) if it.test == Test::NotNull);
            if is_not_null && !asks_not_null { Predicate::True } else { leaf.clone() }
        });
        (projected != Predicate::True).then_some(projected)
    }

    /// Ranks how coarsely `spec` partitions for this clause. Each field that can prune for the
    /// clause gets a rank: 0 for identity or hour, 2 for month, 3 for year, and 1 for any other
    /// transform. Returns the lowest rank, or `None` if no field can prune.
    pub(super) fn grain(&self, spec: &PartitionSpec) -> Option<u8> {
        let serving = self.fields(spec).filter(|field| self.projected_onto(field).is_some());
        let grains = serving.map(|field| match field.transform {
            Transform::Identity | Transform::Hour => 0,
            Transform::Month => 2,
            Transform::Year => 3,
            _ => 1,
        });
        grains.min()
    }
}

/// Formats a test of `field` as SQL, with dates and times as they appear in partition folder names.
/// For example, month 674 is shown as 2026-03.
fn readable(predicate: &Predicate, field: &PartitionField) -> String {
    predicate.to_sql(&|condition| {
        let spell = |value: &Value| field.display(&condition.column.ty, Some(value.as_ref()));
        match field.transform.is_temporal() {
            true => condition.test.to_sql(&field.name, spell),
            false => condition.to_string(),
        }
    })
}
