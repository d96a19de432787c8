//! Checking a schema change against the table's partition specs, including earlier ones.
//!
//! Iceberg Java binds every stored spec to the current schema. So it cannot load a table in which a
//! partition field has the name of a column other than its source. Nor can it plan a scan of a file
//! whose spec uses a dropped column.

use std::collections::BTreeSet;

use super::{TableMetadata, Update};
use crate::error::Remedy;
use crate::partition::{PartitionField, PartitionSpec};
use crate::schema::Schema;
use crate::transform::Transform;
use crate::{Error, Result};

/// The ids of the partition specs that a table's snapshots use.
#[derive(Clone, Debug, Default)]
pub struct SpecUsage {
    /// The specs that have live files at the head of any branch or tag.
    pub live: BTreeSet<i32>,
    /// The specs that have a manifest in any snapshot.
    pub listed: BTreeSet<i32>,
}

impl TableMetadata {
    /// Checks the partition specs against the schema `next`. Fails if a spec that is in use
    /// conflicts with `next`. Otherwise returns an update that removes the conflicting specs that
    /// no snapshot uses, if there are any.
    pub(super) fn make_room_in_specs(
        &self,
        next: &Schema,
        usage: Option<&SpecUsage>,
    ) -> Result<Option<Update>> {
        let mut spec_ids = Vec::new();
        for spec in &self.specs {
            let is_current = spec.spec_id == self.spec.spec_id;
            let is_live = is_current || usage.is_none_or(|it| it.live.contains(&spec.spec_id));
            let is_listed = is_live || usage.is_none_or(|it| it.listed.contains(&spec.spec_id));
            let lost = self.lost_source(spec, next);
            let clash = self.name_clash(spec, next);
            if let Some((field, name)) = lost.as_ref().filter(|_| is_live) {
                let cause = match is_current {
                    true if field.transform == Transform::Void => {
                        "a table of format version 1 keeps its old partition fields; upgrade it and \
                         set its partitioning again first"
                    }
                    true => "the table is partitioned by it; change the partitioning first",
                    false => "a branch or tag has files that are partitioned by it",
                };
                let error = Error::invalid(cause).in_column(name);
                return Err(if is_current {
                    error
                } else {
                    error.with_remedy(Remedy::RewriteOldFiles)
                });
            } else if let Some(field) = clash.filter(|_| is_listed) {
                let cause = format!(
                    "{} partition spec has that name for {}, and Spark cannot open a table in which \
                     another column has it too",
                    if is_current { "the" } else { "an earlier" },
                    field.describe(next)
                );
                let renamed = is_current.then(|| self.spec_without_name(&field.name));
                return Err(Error::invalid(cause)
                    .in_column(&field.name)
                    .with_remedy(Remedy::RetireSpec { renamed }));
            } else if !is_listed && (lost.is_some() || clash.is_some()) {
                spec_ids.push(spec.spec_id);
            }
        }
        Ok((!spec_ids.is_empty()).then_some(Update::RemovePartitionSpecs { spec_ids }))
    }

    /// Finds a field of `spec` whose source column is dropped in the schema `next`. Returns the
    /// field and the column's name.
    pub(super) fn lost_source<'a>(
        &self,
        spec: &'a PartitionSpec,
        next: &Schema,
    ) -> Option<(&'a PartitionField, String)> {
        spec.fields.iter().find_map(|field| {
            let source = self.schema.column_by_id(field.source_id?)?;
            next.column_by_id(source.field.id).is_none().then(|| (field, source.name()))
        })
    }

    /// Finds a field of `spec` that has the same name as a column which is added or renamed in the
    /// schema `next`. An identity field may share the name of its own source column, so that case
    /// is no clash.
    fn name_clash<'a>(&self, spec: &'a PartitionSpec, next: &Schema) -> Option<&'a PartitionField> {
        let columns = next.columns();
        spec.fields.iter().find(|field| {
            columns.iter().filter(|column| column.name() == field.name).any(|column| {
                let id = column.field.id;
                let is_source =
                    Some(id) == field.source_id && field.transform == Transform::Identity;
                !is_source && self.schema.column_by_id(id).is_none_or(|it| it.name() != field.name)
            })
        })
    }

    /// Returns the current spec as text, with its field `name` renamed to `partition_<field id>`.
    fn spec_without_name(&self, name: &str) -> String {
        let terms = self.spec.fields.iter().filter(|field| field.transform != Transform::Void);
        let terms = terms.map(|field| match field.describe(&self.schema) {
            term if field.name == name => format!("{term} as partition_{}", field.field_id),
            term => term,
        });
        terms.collect::<Vec<_>>().join(", ")
    }
}
