//! The requirements sent with a commit to a REST catalog. The catalog checks them against its
//! latest version of the table before it applies the commit's updates.

use serde::Serialize;
use uuid::Uuid;

use super::{MAIN_BRANCH, TableMetadata, Update};

/// A fact about a table on which a commit depends. It serialises to the REST protocol's JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Requirement(Assertion);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all_fields = "kebab-case")]
enum Assertion {
    #[serde(rename = "assert-table-uuid")]
    Uuid { uuid: Uuid },
    #[serde(rename = "assert-ref-snapshot-id")]
    Ref { r#ref: String, snapshot_id: Option<i64> },
    #[serde(rename = "assert-last-assigned-field-id")]
    LastField { last_assigned_field_id: i32 },
    #[serde(rename = "assert-current-schema-id")]
    Schema { current_schema_id: i32 },
    #[serde(rename = "assert-last-assigned-partition-id")]
    LastPartitionField { last_assigned_partition_id: i32 },
    #[serde(rename = "assert-default-spec-id")]
    Spec { default_spec_id: i32 },
    #[serde(rename = "assert-default-sort-order-id")]
    SortOrder { default_sort_order_id: i32 },
}

impl Requirement {
    /// Whether the fact is true of `table`.
    pub fn holds(&self, table: &TableMetadata) -> bool {
        match &self.0 {
            Assertion::Uuid { uuid } => table.table_uuid == Some(*uuid),
            Assertion::Ref { r#ref, .. } => table.ref_assertion(r#ref) == self.0,
            other => table.layout_assertions().contains(other),
        }
    }
}

impl TableMetadata {
    /// Returns the requirements that a catalog must check before it applies `updates`, which were
    /// prepared against this version of the table.
    ///
    /// The requirements detect the same conflicts as [`Update::check_unchanged`], as far as the
    /// REST protocol allows. They are stricter than Iceberg Java's.
    pub fn requirements(&self, updates: &[Update]) -> Vec<Requirement> {
        let mut all = Vec::from_iter(self.table_uuid.map(|uuid| Assertion::Uuid { uuid }));
        for update in updates {
            let [field, schema, partition_field, spec, order] = self.layout_assertions();
            let needed = match update {
                Update::AddSchema { .. } | Update::SetCurrentSchema { .. } => {
                    vec![field, schema, partition_field, spec, order]
                }
                Update::AddSpec { .. } | Update::SetDefaultSpec { .. } => {
                    vec![field, schema, partition_field, spec]
                }
                Update::AddSortOrder { .. } | Update::SetDefaultSortOrder { .. } => {
                    vec![field, schema, order]
                }
                Update::SetSnapshotRef { ref_name, .. }
                | Update::RemoveSnapshotRef { ref_name } => {
                    vec![self.ref_assertion(ref_name)]
                }
                Update::AddSnapshot { .. }
                | Update::UpgradeFormatVersion { .. }
                | Update::SetLocation { .. }
                | Update::SetProperties { .. }
                | Update::RemoveProperties { .. } => Vec::new(),
                // The snapshots or specs were chosen for removal because no ref needed them. That
                // could change if a ref moves, so require that none has moved.
                Update::RemoveSnapshots { .. } | Update::RemovePartitionSpecs { .. } => {
                    let names = self.refs.keys().map(String::as_str).chain([MAIN_BRANCH]);
                    names.map(|name| self.ref_assertion(name)).collect()
                }
            };
            let refs = self.refs.keys().map(String::as_str).chain([MAIN_BRANCH]);
            let depends_on_rows = update.depends_on_rows(self);
            let refs = refs.filter(|_| depends_on_rows).map(|name| self.ref_assertion(name));
            for assertion in needed.into_iter().chain(refs) {
                if !all.contains(&assertion) {
                    all.push(assertion);
                }
            }
        }
        all.into_iter().map(Requirement).collect()
    }

    fn ref_assertion(&self, name: &str) -> Assertion {
        let snapshot_id = self.refs.get(name).map(|reference| reference.snapshot_id);
        Assertion::Ref { r#ref: name.to_owned(), snapshot_id }
    }

    fn layout_assertions(&self) -> [Assertion; 5] {
        [
            Assertion::LastField { last_assigned_field_id: self.last_column_id },
            Assertion::Schema { current_schema_id: self.schema.id() },
            Assertion::LastPartitionField { last_assigned_partition_id: self.last_partition_id },
            Assertion::Spec { default_spec_id: self.spec.spec_id },
            Assertion::SortOrder { default_sort_order_id: self.sort_order.order_id },
        ]
    }
}
