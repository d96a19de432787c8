//! Reading and writing the JSON of table metadata files.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    HistoryEntry, MAIN_BRANCH, MetadataLogEntry, OtherKeys, RefKind, Snapshot, SnapshotRef,
    TableMetadata, highest_partition_id,
};
use crate::inflate::inflate_within;
use crate::limits::Limits;
use crate::partition::{PartitionField, PartitionSpec};
use crate::schema::{MAX_DEPTH, Schema, too_deep};
use crate::sort::SortOrder;
use crate::version::FormatVersion;
use crate::{Error, Result};

/// A metadata file's JSON, with the keys of all format versions. After parsing,
/// `check_required_keys` verifies that the file has every key that its version requires.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MetadataJson {
    format_version: FormatVersion,
    #[serde(skip_serializing_if = "Option::is_none")]
    table_uuid: Option<Uuid>,
    location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_sequence_number: Option<i64>,
    last_updated_ms: i64,
    last_column_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<Arc<Schema>>,
    current_schema_id: Option<i32>,
    schemas: Option<Vec<Arc<Schema>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_spec: Option<Vec<PartitionField>>,
    default_spec_id: Option<i32>,
    partition_specs: Option<Vec<Arc<PartitionSpec>>>,
    last_partition_id: Option<i32>,
    default_sort_order_id: Option<i32>,
    sort_orders: Option<Vec<SortOrder>>,
    properties: Option<BTreeMap<String, String>>,
    #[serde(default, deserialize_with = "super::snapshot::optional_id")]
    current_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_row_id: Option<i64>,
    refs: Option<BTreeMap<String, SnapshotRef>>,
    snapshots: Option<Vec<Arc<Snapshot>>>,
    snapshot_log: Option<Vec<HistoryEntry>>,
    metadata_log: Option<Vec<MetadataLogEntry>>,
    #[serde(flatten)]
    other: OtherKeys,
}

impl TableMetadata {
    /// Reads the contents of a metadata file, which may be gzipped.
    pub fn from_bytes(bytes: &[u8], limits: &Limits) -> Result<Self> {
        let metadata = Self::from_json(parse(&read_json(bytes, limits)?)?)?;
        metadata.schemas.iter().try_for_each(|schema| schema.check_depth(limits))?;
        Ok(metadata)
    }

    /// Encodes this metadata as the contents of a metadata file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let v1 = self.format_version == FormatVersion::V1;
        // Some readers need `current-snapshot-id` even if the table has no snapshot. So before v3,
        // write -1 for "none", as Java does.
        let no_snapshot = (self.format_version < FormatVersion::V3).then_some(-1);
        let json = MetadataJson {
            format_version: self.format_version,
            table_uuid: self.table_uuid,
            location: self.location.clone(),
            last_sequence_number: (!v1).then_some(self.last_sequence_number),
            last_updated_ms: self.last_updated_ms,
            last_column_id: self.last_column_id,
            schema: v1.then(|| self.schema.clone()),
            current_schema_id: Some(self.schema.id()),
            schemas: Some(self.schemas.clone()),
            partition_spec: v1.then(|| self.spec.fields.clone()),
            default_spec_id: Some(self.spec.spec_id),
            partition_specs: Some(self.specs.clone()),
            last_partition_id: Some(self.last_partition_id),
            default_sort_order_id: Some(self.sort_order.order_id),
            sort_orders: Some(self.sort_orders.clone()),
            properties: Some(self.properties.clone()),
            current_snapshot_id: self.current_snapshot().map(|it| it.snapshot_id).or(no_snapshot),
            next_row_id: self.next_row_id(),
            refs: Some(self.refs.clone()),
            snapshots: Some(self.snapshots.clone()),
            snapshot_log: Some(self.history.clone()),
            metadata_log: Some(self.metadata_log.clone()),
            other: self.other.clone(),
        };
        serde_json::to_vec(&json).map_err(Error::invalid)
    }

    fn from_json(json: MetadataJson) -> Result<Self> {
        json.check_required_keys()?;
        let absent = |what: &str, id: i32| {
            Error::corrupt(format!("the current {what}, {id}, is not listed"))
        };

        let schema_id =
            json.current_schema_id.or(json.schema.as_ref().map(|schema| schema.id())).unwrap_or(0);
        let schemas = json.schemas.unwrap_or_else(|| json.schema.into_iter().collect());
        let schema = schemas.iter().find(|schema| schema.id() == schema_id);
        let schema = schema.ok_or_else(|| absent("schema", schema_id))?;

        let spec_id = json.default_spec_id.unwrap_or(0);
        let only_spec =
            json.partition_spec.map(|fields| Arc::new(PartitionSpec { spec_id, fields }));
        let mut specs = json.partition_specs.unwrap_or_else(|| only_spec.into_iter().collect());
        specs.iter_mut().for_each(|spec| Arc::make_mut(spec).normalize());
        let spec = specs.iter().find(|spec| spec.spec_id == spec_id);
        let spec = spec.ok_or_else(|| absent("partition spec", spec_id))?;

        let order_id = json.default_sort_order_id.unwrap_or(0);
        let mut sort_orders = json.sort_orders.unwrap_or_default();
        if order_id == 0 && sort_orders.iter().all(|order| order.order_id != 0) {
            sort_orders.push(SortOrder::default());
        }
        let sort_order = sort_orders.iter().find(|it| it.order_id == order_id);

        let mut refs = json.refs.unwrap_or_default();
        if let Some(current) = json.current_snapshot_id.filter(|id| *id != -1) {
            let branch = SnapshotRef::new(RefKind::Branch, current);
            if refs.entry(MAIN_BRANCH.to_owned()).or_insert(branch).snapshot_id != current {
                let message = "current-snapshot-id and the main branch name different snapshots";
                return Err(Error::corrupt(message));
            }
        }
        let snapshots = json.snapshots.unwrap_or_default();
        let snapshot_positions: BTreeMap<_, _> =
            snapshots.iter().map(|it| it.snapshot_id).zip(0..).collect();
        for (name, SnapshotRef { snapshot_id: id, .. }) in &refs {
            if !snapshot_positions.contains_key(id) {
                let message = format!("`{name}` points to snapshot {id}, which is not listed");
                return Err(Error::corrupt(message));
            }
        }

        Ok(Self {
            format_version: json.format_version,
            table_uuid: json.table_uuid,
            location: json.location,
            // DuckDB omits `last-sequence-number`, so fall back to the highest in any snapshot.
            last_sequence_number: (json.last_sequence_number)
                .or(snapshots.iter().map(|it| it.sequence_number).max())
                .unwrap_or(0),
            last_updated_ms: json.last_updated_ms,
            last_column_id: json.last_column_id,
            last_partition_id: json.last_partition_id.unwrap_or(highest_partition_id(&specs)),
            next_row_id: json.next_row_id.unwrap_or(0),
            schema: schema.clone(),
            schemas,
            spec: spec.clone(),
            specs,
            sort_order: sort_order.ok_or_else(|| absent("sort order", order_id))?.clone(),
            sort_orders,
            properties: json.properties.unwrap_or_default(),
            snapshots,
            snapshot_positions,
            refs,
            history: json.snapshot_log.unwrap_or_default(),
            metadata_log: json.metadata_log.unwrap_or_default(),
            other: json.other,
        })
    }
}

impl MetadataJson {
    fn check_required_keys(&self) -> Result<()> {
        use FormatVersion::{V1, V2, V3};
        let keys = [
            ("schema", V1, self.schema.is_some() || self.schemas.is_some()),
            ("partition-spec", V1, self.partition_spec.is_some() || self.partition_specs.is_some()),
            ("table-uuid", V2, self.table_uuid.is_some()),
            ("schemas", V2, self.schemas.is_some()),
            ("current-schema-id", V2, self.current_schema_id.is_some()),
            ("partition-specs", V2, self.partition_specs.is_some()),
            ("default-spec-id", V2, self.default_spec_id.is_some()),
            ("last-partition-id", V2, self.last_partition_id.is_some()),
            ("sort-orders", V2, self.sort_orders.is_some()),
            ("default-sort-order-id", V2, self.default_sort_order_id.is_some()),
            ("next-row-id", V3, self.next_row_id.is_some()),
        ];
        match keys.iter().find(|(_, since, present)| self.format_version >= *since && !present) {
            Some((key, ..)) => Err(Error::corrupt(format!(
                "format version {} needs the key `{key}`",
                self.format_version as u8
            ))),
            None => Ok(()),
        }
    }
}

fn parse(json: &[u8]) -> Result<MetadataJson> {
    if let Ok(parsed) = serde_json::from_slice(json) {
        return Ok(parsed);
    }
    // The file may be valid but too deeply nested for serde_json, which stops at 128 levels. Each
    // level of a schema takes three JSON levels. So check that the depth is safe for the stack, and
    // then parse again without serde_json's limit.
    if nesting(json) > 3 * MAX_DEPTH + 8 {
        return Err(too_deep());
    }
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.disable_recursion_limit();
    let parsed =
        MetadataJson::deserialize(&mut parser).and_then(|parsed| parser.end().map(|()| parsed));
    parsed.map_err(|error| explain(json, &error))
}

/// The deepest nesting of arrays and objects in `json`, found without recursion.
fn nesting(json: &[u8]) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Converts a parse error. If the file's format version is unknown, reports that as the cause.
fn explain(json: &[u8], error: &serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct VersionOnly {
        #[serde(rename = "format-version")]
        number: u8,
    }
    let version = serde_json::from_slice::<VersionOnly>(json).ok();
    (version.and_then(|version| FormatVersion::try_from(version.number).err()))
        .unwrap_or_else(|| Error::corrupt(format!("not valid Iceberg table metadata: {error}")))
}

/// Returns the JSON of a metadata file, which may be compressed with gzip.
pub(crate) fn read_json<'a>(
    bytes: &'a [u8],
    limits: &Limits,
) -> Result<std::borrow::Cow<'a, [u8]>> {
    let (is_within, json) = if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut inflated = Vec::new();
        let open = || Ok(flate2::read::MultiGzDecoder::new(bytes));
        let is_within = inflate_within(limits.metadata_bytes, &mut inflated, open)
            .map_err(|error| Error::corrupt(format!("damaged gzip data: {error}")))?;
        (is_within, inflated.into())
    } else {
        (bytes.len() <= limits.metadata_bytes, bytes.into())
    };
    let what = "the size of the table's metadata";
    if is_within {
        Ok(json)
    } else {
        Err(Limits::exceeded(what, "metadata-bytes", limits.metadata_bytes))
    }
}
