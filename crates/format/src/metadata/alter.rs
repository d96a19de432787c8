//! Building the metadata updates that change a table's schema, partition spec, sort order or format
//! version.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{SpecUsage, TableMetadata, Update};
use crate::partition::{PartitionField, PartitionSpec, PartitionTerm};
use crate::properties::COLUMN_PREFIXES;
use crate::schema::{ColumnChange, Schema, reserved};
use crate::sort::SortOrder;
use crate::transform::Transform;
use crate::types::{Field, PrimitiveType};
use crate::version::FormatVersion;
use crate::{Error, Result};

impl TableMetadata {
    /// Returns the updates that apply `changes`, in order, to the current schema. If `usage` is
    /// `None`, every earlier partition spec is assumed to have live files.
    pub fn change_columns(
        &self,
        changes: &[ColumnChange],
        usage: Option<&SpecUsage>,
    ) -> Result<Vec<Update>> {
        let mut schema = Schema::clone(&self.schema);
        let mut last_id = self.last_column_id;
        for change in changes {
            schema.change(change, &mut last_id, self.format_version)?;
        }
        self.check_layout_survives(&schema)?;
        let removal = self.make_room_in_specs(&schema, usage)?;
        // Check only new names, so that a table which already has a column with a reserved name can
        // still be altered.
        let is_new = |field: &&Field| self.schema.fields().iter().all(|old| old.name != field.name);
        reserved::check_names(schema.fields().iter().filter(is_new))?;

        let existing = self.schemas.iter().find(|known| known.has_same_columns(&schema));
        let unused_id = next_id(self.schemas.iter().map(|known| known.id()));
        let schema_id = existing.map_or(unused_id, |known| known.id());
        let schema = Arc::new(schema.with_id(schema_id));
        let add = existing.is_none().then(|| Update::AddSchema { schema: schema.clone() });
        let set = (schema_id != self.schema.id()).then_some(Update::SetCurrentSchema { schema_id });
        Ok([removal, add, set]
            .into_iter()
            .flatten()
            .chain(self.follow_column_names(&schema))
            .collect())
    }

    /// Fails if the schema `next` would break the sort order, or change the values of a partition
    /// field.
    fn check_layout_survives(&self, next: &Schema) -> Result<()> {
        let partitioned = self.specs.iter().flat_map(|spec| &spec.fields);
        let partitioned = partitioned.map(|it| (it.source_id, &it.transform, true));
        let sorted = self.sort_order.fields.iter().map(|it| (it.source_id, &it.transform, false));
        for (source_id, transform, is_partition) in partitioned.chain(sorted) {
            let Some(before) = source_id.and_then(|id| self.schema.column_by_id(id)) else {
                continue;
            };
            let fault = match next.column_by_id(before.field.id) {
                None if is_partition => continue,
                None => "the table is sorted by it; change the sort order first",
                Some(after)
                    if is_partition
                        && before.field.ty == PrimitiveType::Date.into()
                        && after.field.ty != before.field.ty
                        && !transform.is_temporal() =>
                {
                    "the table is or was partitioned by it, and widening \
                        it would change its partition values"
                }
                Some(_) => continue,
            };
            return Err(Error::invalid(fault).in_column(before.name()));
        }
        Ok(())
    }

    /// Returns the updates that keep per-column table properties in step with the schema `next`. A
    /// renamed column's properties are renamed, and a dropped column's are removed. Iceberg Java
    /// refuses to commit to a table whose properties name a missing column.
    fn follow_column_names(&self, next: &Schema) -> Vec<Update> {
        let mut removals = Vec::new();
        let mut updates = BTreeMap::new();
        for column in self.schema.columns() {
            let before = column.name();
            let after = next.column_by_id(column.field.id).map(|it| it.name());
            for prefix in COLUMN_PREFIXES.iter().filter(|_| after.as_ref() != Some(&before)) {
                let key = format!("{prefix}{before}");
                let Some(value) = self.properties.get(&key) else { continue };
                updates
                    .extend(after.iter().map(|after| (format!("{prefix}{after}"), value.clone())));
                removals.push(key);
            }
        }
        if removals.is_empty() {
            return Vec::new();
        }
        vec![Update::RemoveProperties { removals }, Update::SetProperties { updates }]
    }

    /// Returns the updates that partition new files by `terms`. Old files keep their spec.
    pub fn change_partitioning(&self, terms: &[PartitionTerm]) -> Result<Vec<Update>> {
        let mut fields = PartitionSpec::new(terms, &self.schema)?.fields;
        let is_v1 = self.format_version == FormatVersion::V1;
        // A partition field that an earlier spec also had gets its old id back. In v1, search only
        // the current spec: a field that was dropped is still there as `void`, and keeps its id.
        let specs = if is_v1 { std::slice::from_ref(&self.spec) } else { &self.specs };
        let earlier: Vec<&PartitionField> =
            specs.iter().rev().flat_map(|spec| &spec.fields).collect();
        let mut last_id = self.last_partition_id;
        for (field, term) in fields.iter_mut().zip(terms) {
            let is_same = |old: &&&PartitionField| {
                old.source_id == field.source_id && old.transform == field.transform
            };
            match earlier.iter().find(is_same) {
                Some(same) if term.is_named() => field.field_id = same.field_id,
                Some(same) => *field = (*same).clone(),
                None => {
                    last_id = last_id.saturating_add(1);
                    field.field_id = last_id;
                    // Engines combine the fields of all specs into one struct, where names must be
                    // unique. So if any spec already uses this name, append the field id.
                    let others = || self.specs.iter().flat_map(|spec| &spec.fields);
                    if others().any(|other| other.name == field.name) {
                        field.name = format!("{}_{}", field.name, field.field_id);
                    }
                }
            }
        }
        if is_v1 {
            fields = keep_v1_positions(&self.spec.fields, fields);
        }

        let existing =
            self.specs.iter().find(|spec| spec.fields == fields).map(|spec| spec.spec_id);
        let spec_id = existing.unwrap_or_else(|| next_id(self.specs.iter().map(|it| it.spec_id)));
        let add = existing
            .is_none()
            .then(|| Update::AddSpec { spec: Arc::new(PartitionSpec { spec_id, fields }) });
        let set = (spec_id != self.spec.spec_id).then_some(Update::SetDefaultSpec { spec_id });
        Ok(add.into_iter().chain(set).collect())
    }

    /// Returns the updates that sort new files by `order`, in the syntax of [`SortOrder::parse`].
    pub fn change_sort_order(&self, order: &str) -> Result<Vec<Update>> {
        let mut order = SortOrder::parse(order, &self.schema)?;
        let existing = self.sort_orders.iter().find(|known| known.fields == order.fields);
        if !order.fields.is_empty() {
            order.order_id = next_id(self.sort_orders.iter().map(|it| it.order_id));
        }
        let sort_order_id = existing.unwrap_or(&order).order_id;
        let set = (sort_order_id != self.sort_order.order_id)
            .then_some(Update::SetDefaultSortOrder { sort_order_id });
        let add = existing.is_none().then_some(Update::AddSortOrder { sort_order: order });
        Ok(add.into_iter().chain(set).collect())
    }

    /// Returns the updates that raise the format version.
    pub fn change_format_version(&self, format_version: FormatVersion) -> Result<Vec<Update>> {
        let now = u8::from(self.format_version);
        let wanted = u8::from(format_version);
        if wanted < now {
            let message =
                format!("the table has format version {now}, and cannot go back to {wanted}");
            return Err(Error::invalid(message));
        }
        if wanted > now && format_version >= FormatVersion::V3 {
            reserved::check_lineage_names(self.schema.fields())?;
        }
        let upgrade = Update::UpgradeFormatVersion { format_version };
        Ok(Vec::from_iter((wanted > now).then_some(upgrade)))
    }
}

fn next_id(used: impl Iterator<Item = i32>) -> i32 {
    used.max().unwrap_or(0).saturating_add(1)
}

/// Keeps each dropped partition field in place as `void`, since v1 numbers fields by position.
fn keep_v1_positions(
    current: &[PartitionField],
    mut wanted: Vec<PartitionField>,
) -> Vec<PartitionField> {
    let mut fields = current.to_vec();
    for field in &mut fields {
        match wanted.iter().position(|it| it.field_id == field.field_id) {
            Some(position) => *field = wanted.remove(position),
            None => field.transform = Transform::Void,
        }
    }
    fields.extend(wanted);
    fields
}
