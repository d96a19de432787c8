//! [`TableCommit`]: the request that asks a catalog to change one table.

use std::fmt;
use std::sync::Arc;

use growler_format::{MetadataLogEntry, Requirement, Result, TableMetadata, Update};
use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::TableVersion;

/// The REST protocol's placeholder id for the schema, spec or sort order that the same request
/// added last. A placeholder is needed because the server may assign a different id than the client
/// did.
const LAST_ADDED: i32 = -1;

/// The changes of one commit to one table, and the requirements under which they may be applied.
///
/// A catalog can apply the commit in either of two ways. If the table is still at
/// [`base`](Self::base), the catalog can make [`metadata`](Self::metadata) current. Or the catalog
/// can check the [`requirements`](Self::requirements) against the table's latest version, and apply
/// the [`updates`](Self::updates) to that version.
///
/// A commit serialises as the REST protocol's `CommitTableRequest`.
#[derive(Clone)]
pub struct TableCommit {
    base: TableVersion,
    metadata: Arc<TableMetadata>,
    updates: Vec<Update>,
}

impl TableCommit {
    /// Builds a commit. `metadata` must be the result of applying `updates` to `base`.
    pub(crate) fn new(
        base: TableVersion,
        metadata: Arc<TableMetadata>,
        updates: Vec<Update>,
    ) -> Self {
        Self { base, metadata, updates }
    }

    /// Builds a commit that sets the property `key`, or removes the property if `value` is `None`.
    pub(super) fn setting(
        base: &TableVersion,
        key: &str,
        value: Option<&str>,
        now_ms: i64,
    ) -> Result<Self> {
        let update = match value {
            Some(value) => Update::SetProperties { updates: [(key.into(), value.into())].into() },
            None => Update::RemoveProperties { removals: vec![key.into()] },
        };
        let mut metadata = TableMetadata::clone(&base.metadata);
        metadata.apply(&update, now_ms)?;
        Ok(Self::new(base.clone(), Arc::new(metadata), vec![update]))
    }

    /// The table version on which the commit was built.
    pub fn base(&self) -> &TableVersion {
        &self.base
    }

    /// The table's metadata after the commit, if it is applied to [`base`](Self::base).
    pub fn metadata(&self) -> &Arc<TableMetadata> {
        &self.metadata
    }

    /// Whether this is a table's first commit, which requires that the table does not exist.
    pub fn creates_table(&self) -> bool {
        self.base.file.is_none()
    }

    /// Returns the conditions that the table must still meet. The list is empty if the commit
    /// creates the table.
    pub fn requirements(&self) -> Vec<Requirement> {
        match self.creates_table() {
            true => Vec::new(),
            false => self.base.metadata.requirements(&self.updates),
        }
    }

    /// The changes to [`base`](Self::base), in order.
    pub fn updates(&self) -> &[Update] {
        &self.updates
    }

    /// Returns the new metadata, with the base version's file added to its metadata log. Also
    /// returns the old entries that were dropped from the log to make room.
    pub(super) fn metadata_with_log(&self) -> Result<(Arc<TableMetadata>, Vec<MetadataLogEntry>)> {
        let mut metadata = TableMetadata::clone(&self.metadata);
        let outdated = match &self.base.file {
            Some(previous) => metadata.log_previous(previous, &self.base.metadata)?,
            None => Vec::new(),
        };
        Ok((Arc::new(metadata), outdated))
    }

    /// Serialises updates, and adds the deprecated `last-column-id` to each `add-schema`, since
    /// older servers require it.
    fn to_json(&self, updates: &[Update]) -> Vec<Json> {
        let mut updates = to_json(updates);
        for update in updates.iter_mut().filter(|update| update["action"] == "add-schema") {
            update["last-column-id"] = self.metadata.last_column_id().into();
        }
        updates
    }

    fn to_request(&self) -> Json {
        if !self.creates_table() {
            return json!({"requirements": self.requirements(), "updates": self.to_json(&self.updates)});
        }
        // The server has no table yet, so the request starts with updates that build `self.base`.
        let table = &self.base.metadata;
        let initial = [
            Update::UpgradeFormatVersion { format_version: table.format_version() },
            Update::AddSchema { schema: table.schema().clone() },
            Update::SetCurrentSchema { schema_id: table.schema().id() },
            Update::AddSpec { spec: table.spec().clone() },
            Update::SetDefaultSpec { spec_id: table.spec().spec_id },
            Update::AddSortOrder { sort_order: table.sort_order().clone() },
            Update::SetDefaultSortOrder { sort_order_id: table.sort_order().order_id },
            Update::SetLocation { location: table.location().to_owned() },
            Update::SetProperties { updates: table.properties().clone() },
        ];
        let uuid = table.table_uuid().map(|uuid| json!({"action": "assign-uuid", "uuid": uuid}));
        let updates =
            uuid.into_iter().chain(self.to_json(&initial)).chain(self.to_json(&self.updates));
        json!({"requirements": [{"type": "assert-create"}], "updates": Vec::from_iter(updates)})
    }
}

/// Serialises updates. If one update adds a schema, spec or sort order and the next selects it, the
/// second update refers to it by the id [`LAST_ADDED`]. Each snapshot is removed by an update of
/// its own, since servers on Iceberg Java 1.8 or earlier accept only one snapshot id in an update.
fn to_json(updates: &[Update]) -> Vec<Json> {
    let previous = [None].into_iter().chain(updates.iter().map(Some));
    let translated = previous.zip(updates).flat_map(|pair| match pair {
        (_, Update::RemoveSnapshots { snapshot_ids }) => snapshot_ids
            .iter()
            .map(|id| json!(Update::RemoveSnapshots { snapshot_ids: vec![*id] }))
            .collect(),
        (Some(Update::AddSchema { schema }), Update::SetCurrentSchema { schema_id })
            if schema.id() == *schema_id =>
        {
            vec![json!(Update::SetCurrentSchema { schema_id: LAST_ADDED })]
        }
        (Some(Update::AddSpec { spec }), Update::SetDefaultSpec { spec_id })
            if spec.spec_id == *spec_id =>
        {
            vec![json!(Update::SetDefaultSpec { spec_id: LAST_ADDED })]
        }
        (
            Some(Update::AddSortOrder { sort_order }),
            Update::SetDefaultSortOrder { sort_order_id },
        ) if sort_order.order_id == *sort_order_id => {
            vec![json!(Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED })]
        }
        (_, update) => vec![json!(update)],
    });
    translated.collect()
}

impl Serialize for TableCommit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_request().serialize(serializer)
    }
}

// Only the kind of each update is shown, since a property's value may be a secret.
impl fmt::Debug for TableCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let updates = to_json(&self.updates);
        let actions = updates.iter().filter_map(|update| update["action"].as_str());
        f.debug_struct("TableCommit")
            .field("base", &self.base.file)
            .field("requirements", &self.requirements())
            .field("updates", &Vec::from_iter(actions))
            .finish()
    }
}
