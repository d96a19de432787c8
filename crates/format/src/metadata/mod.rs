//! Table metadata: the root of a table, which each commit replaces.

mod alter;
mod expiry;
mod json;
mod old_specs;
mod relocate;
mod requirement;
mod snapshot;
mod update;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use expiry::StatisticsFile;
pub(crate) use json::read_json;
pub use old_specs::SpecUsage;
pub use requirement::Requirement;
pub use snapshot::{HistoryEntry, MAIN_BRANCH, Operation, RefKind, Snapshot, SnapshotRef};
pub use update::Update;

use crate::name_mapping::NameMapping;
use crate::partition::{FIRST_FIELD_ID, PartitionField, PartitionSpec};
use crate::properties::{self, Property};
use crate::schema::{Column, Schema, reserved};
use crate::sort::SortOrder;
use crate::types::PrimitiveType;
use crate::value::ValueRef;
use crate::version::FormatVersion;
use crate::{Error, ErrorKind, Result};

/// JSON keys that have no struct field of their own. They are kept so that a commit writes them
/// back.
type OtherKeys = serde_json::Map<String, serde_json::Value>;

/// An earlier metadata file of the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MetadataLogEntry {
    /// When the file was written, in milliseconds from 1970.
    pub timestamp_ms: i64,
    /// The file's location.
    pub metadata_file: String,
}

/// One version of a table: its schemas, partition specs, sort orders, properties and snapshots.
#[derive(Clone, PartialEq)]
pub struct TableMetadata {
    format_version: FormatVersion,
    table_uuid: Option<Uuid>,
    location: String,
    last_sequence_number: i64,
    last_updated_ms: i64,
    last_column_id: i32,
    last_partition_id: i32,
    next_row_id: i64,
    schema: Arc<Schema>,
    schemas: Vec<Arc<Schema>>,
    spec: Arc<PartitionSpec>,
    specs: Vec<Arc<PartitionSpec>>,
    sort_order: SortOrder,
    sort_orders: Vec<SortOrder>,
    properties: BTreeMap<String, String>,
    snapshots: Vec<Arc<Snapshot>>,
    snapshot_positions: BTreeMap<i64, usize>,
    refs: BTreeMap<String, SnapshotRef>,
    history: Vec<HistoryEntry>,
    metadata_log: Vec<MetadataLogEntry>,
    other: OtherKeys,
}

// Shows only the keys of the properties, since a value may be a secret.
impl std::fmt::Debug for TableMetadata {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TableMetadata")
            .field("format_version", &self.format_version)
            .field("location", &self.location)
            .field("schema", &self.schema)
            .field("spec", &self.spec)
            .field("sort_order", &self.sort_order)
            .field("properties", &self.properties.keys())
            .field("refs", &self.refs)
            .finish_non_exhaustive()
    }
}

impl TableMetadata {
    /// The metadata of a new, empty table.
    pub fn new(
        format_version: FormatVersion,
        table_uuid: Uuid,
        location: String,
        schema: Schema,
        spec: PartitionSpec,
        sort_order: SortOrder,
        now_ms: i64,
    ) -> Result<Self> {
        schema.validate()?;
        schema.check_version(format_version)?;
        reserved::check_names(schema.fields())?;
        let schema = Arc::new(schema);
        let spec = Arc::new(spec);
        Ok(Self {
            format_version,
            table_uuid: Some(table_uuid),
            location,
            last_sequence_number: 0,
            last_updated_ms: now_ms,
            last_column_id: schema.highest_id(),
            last_partition_id: highest_partition_id(std::slice::from_ref(&spec)),
            next_row_id: 0,
            schemas: vec![schema.clone()],
            schema,
            specs: vec![spec.clone()],
            spec,
            sort_orders: vec![sort_order.clone()],
            sort_order,
            properties: BTreeMap::new(),
            snapshots: Vec::new(),
            snapshot_positions: BTreeMap::new(),
            refs: BTreeMap::new(),
            history: Vec::new(),
            metadata_log: Vec::new(),
            other: OtherKeys::new(),
        })
    }

    /// The version of the table format.
    pub fn format_version(&self) -> FormatVersion {
        self.format_version
    }

    /// The table's identity. A v1 table may have none.
    pub fn table_uuid(&self) -> Option<Uuid> {
        self.table_uuid
    }

    /// The folder under which new files are written.
    pub fn location(&self) -> &str {
        self.location.trim_end_matches('/')
    }

    /// When this version was written, in milliseconds from 1970.
    pub fn last_updated_ms(&self) -> i64 {
        self.last_updated_ms
    }

    /// The sequence number that the next snapshot takes; always 0 in v1.
    pub fn next_sequence_number(&self) -> i64 {
        let is_v1 = self.format_version == FormatVersion::V1;
        if is_v1 { 0 } else { self.last_sequence_number.saturating_add(1) }
    }

    /// The next row id to assign, or `None` before v3.
    pub fn next_row_id(&self) -> Option<i64> {
        (self.format_version >= FormatVersion::V3).then_some(self.next_row_id)
    }

    /// The highest field id that any of the table's schemas has had.
    pub fn last_column_id(&self) -> i32 {
        self.last_column_id
    }

    /// The current schema.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// The schema that was current when `snapshot` was committed. If that is not known, returns the
    /// table's current schema.
    pub fn schema_of(&self, snapshot: &Snapshot) -> &Arc<Schema> {
        let recorded = self.schemas.iter().find(|schema| Some(schema.id()) == snapshot.schema_id);
        recorded.unwrap_or(&self.schema)
    }

    /// Finds the column with this id in the newest schema that has it. This finds dropped columns
    /// too.
    pub fn column_by_id(&self, id: i32) -> Option<Column<'_>> {
        let mut latest_first = [&self.schema].into_iter().chain(self.schemas.iter().rev());
        latest_first.find_map(|schema| schema.column_by_id(id))
    }

    /// The partition spec for new files.
    pub fn spec(&self) -> &Arc<PartitionSpec> {
        &self.spec
    }

    /// Every partition spec that the table has had and still stores.
    pub fn specs(&self) -> &[Arc<PartitionSpec>] {
        &self.specs
    }

    /// Every schema that the table has had and still stores.
    pub fn schemas(&self) -> &[Arc<Schema>] {
        &self.schemas
    }

    /// The partition spec with this id.
    pub fn spec_by_id(&self, id: i32) -> Result<&Arc<PartitionSpec>> {
        let spec = self.specs.iter().find(|spec| spec.spec_id == id);
        let missing = || Error::corrupt(format!("the table's metadata has no partition spec {id}"));
        spec.ok_or_else(missing)
    }

    /// The type of each field of `spec`. A field's type is [`PrimitiveType::Unknown`] if its
    /// transform is unknown, or if no schema has its source column.
    pub fn partition_types(&self, spec: &PartitionSpec) -> Vec<PrimitiveType> {
        let result_type = |field: &PartitionField| {
            let source = self.column_by_id(field.source_id?)?;
            field.transform.result_type(source.field.ty.as_primitive()?).ok()
        };
        let types = spec.fields.iter().map(result_type);
        types.map(|ty| ty.unwrap_or(PrimitiveType::Unknown)).collect()
    }

    /// The sort order for new files.
    pub fn sort_order(&self) -> &SortOrder {
        &self.sort_order
    }

    /// Every sort order that the table has had.
    pub fn sort_orders(&self) -> &[SortOrder] {
        &self.sort_orders
    }

    /// The table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.properties
    }

    /// The value of one of the [`properties`], or its default if the table does not set it.
    pub fn get<T>(&self, property: Property<T, impl AsRef<str>>) -> Result<T> {
        property.read(&self.properties)
    }

    /// Fails if any table property has a value that is not valid for its key.
    pub fn check_properties(&self) -> Result<()> {
        self.properties.iter().try_for_each(|(key, value)| properties::check_value(key, value))
    }

    /// Returns the name mapping, which gives field ids to data files that were written without
    /// them.
    pub fn name_mapping(&self) -> Result<Option<NameMapping>> {
        self.get(properties::NAME_MAPPING)
    }

    /// Every snapshot that has not expired.
    pub fn snapshots(&self) -> &[Arc<Snapshot>] {
        &self.snapshots
    }

    /// The head of the main branch, or `None` if there is no such branch, as in a new table.
    pub fn current_snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.find_snapshot(self.refs.get(MAIN_BRANCH)?.snapshot_id)
    }

    fn find_snapshot(&self, id: i64) -> Option<&Arc<Snapshot>> {
        self.snapshots.get(*self.snapshot_positions.get(&id)?)
    }

    /// The snapshot with this id.
    pub fn snapshot(&self, id: i64) -> Result<&Arc<Snapshot>> {
        self.find_snapshot(id).ok_or_else(|| {
            let message = format!("the table has no snapshot {id}; it may have expired");
            Error::new(ErrorKind::NotFound, message)
        })
    }

    /// The snapshot that was current at a time, given in milliseconds from 1970.
    pub fn snapshot_as_of(&self, timestamp_ms: i64) -> Result<&Arc<Snapshot>> {
        let Some(entry) = self.history.iter().rfind(|entry| entry.timestamp_ms <= timestamp_ms)
        else {
            let text = |ms: i64| {
                ValueRef::Integer(ms.saturating_mul(1000)).to_text(&PrimitiveType::Timestamptz)
            };
            let start = self.history.first().map_or("is empty".to_owned(), |first| {
                format!("starts at {}", text(first.timestamp_ms))
            });
            let message =
                format!("the table had no snapshot at {}; its history {start}", text(timestamp_ms));
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        self.snapshot(entry.snapshot_id)
    }

    /// Returns `snapshot` and its ancestors, newest first. It stops where a parent has expired.
    pub fn ancestry<'a>(
        &'a self,
        snapshot: &'a Arc<Snapshot>,
    ) -> impl Iterator<Item = &'a Arc<Snapshot>> {
        // `take` prevents an endless loop if damaged metadata has a cycle of parents.
        std::iter::successors(Some(snapshot), |child| self.find_snapshot(child.parent_snapshot_id?))
            .take(self.snapshots.len())
    }

    /// The branches and tags, by name.
    pub fn refs(&self) -> &BTreeMap<String, SnapshotRef> {
        &self.refs
    }

    /// The branch or tag with this name.
    pub fn reference(&self, name: &str) -> Result<&SnapshotRef> {
        self.refs.get(name).ok_or_else(|| {
            let hint = crate::syntax::did_you_mean(name, self.refs.keys().map(String::as_str));
            let message = format!("the table has no branch or tag `{name}`{hint}");
            Error::new(ErrorKind::NotFound, message)
        })
    }

    /// The snapshot log, oldest first. It has an entry for each time that a snapshot became
    /// current.
    pub fn history(&self) -> &[HistoryEntry] {
        &self.history
    }

    /// The earlier metadata files, oldest first.
    pub fn metadata_log(&self) -> &[MetadataLogEntry] {
        &self.metadata_log
    }
}

fn highest_partition_id(specs: &[Arc<PartitionSpec>]) -> i32 {
    let fields = specs.iter().flat_map(|spec| &spec.fields);
    fields.map(|field| field.field_id).max().unwrap_or(FIRST_FIELD_ID - 1)
}
