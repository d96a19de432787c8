//! A table's entry in a Hive metastore, as Iceberg Java writes it. The numbers are the ids of the
//! fields in Hive's Thrift definition.

use growler_format::TableMetadata;
use growler_format::properties::GC_ENABLED;
use serde_json::json;

use super::value::Fields;
use crate::catalog::hive_style::{Key, NewVersion, Parameters, comment, hive_type};
use crate::catalog::hive_table::{HiveColumn, HiveFiles};

pub(super) const NAME: i16 = 1;
pub(super) const DATABASE: i16 = 2;
pub(super) const STORAGE: i16 = 7;
pub(super) const PARTITION_KEYS: i16 = 8;
pub(super) const PARAMETERS: i16 = 9;

/// The longest parameter value that fits in the databases behind Hive 2.3 and later.
const PARAMETER_CHARS: usize = 32_672;
const STORAGE_HANDLER: &str = "storage_handler";

pub(super) fn new_entry(key: &Key, owner: &str, now_ms: i64) -> Fields {
    let now = i32::try_from(now_ms / 1000).unwrap_or(i32::MAX);
    // Mark the table as external both by this parameter and by its table type. Without both, Hive
    // would delete or move the table's files when it is dropped or renamed.
    let parameters = Parameters::from([("EXTERNAL".into(), "TRUE".into())]);
    Fields::new()
        .with(NAME, &key.table)
        .with(DATABASE, &key.database)
        .with(3, owner)
        .with(4, now)
        .with(5, now)
        .with(6, i32::MAX)
        .with(PARTITION_KEYS, Vec::<Fields>::new())
        .with(PARAMETERS, &parameters)
        .with(12, "EXTERNAL_TABLE")
}

/// Changes a table's entry so that `version` is current.
pub(super) fn with_version(entry: Fields, version: &NewVersion<'_>) -> Fields {
    let mut parameters = entry.parameters(PARAMETERS);
    let metadata = version.metadata;
    let is_for_hive = match metadata.properties().get("engine.hive.enabled") {
        Some(flag) => flag.eq_ignore_ascii_case("true"),
        None => parameters.contains_key(STORAGE_HANDLER),
    };
    let earlier = version.base.into_iter().flat_map(|base| base.metadata.properties().keys());
    let removed = earlier.map(|key| (key.as_str(), None));
    let current = metadata.properties().iter().map(|(key, it)| (key.as_str(), Some(it.clone())));
    let handler = is_for_hive.then(|| hive_class("StorageHandler"));
    for (key, value) in
        removed.chain(current).chain(facts(metadata)).chain([(STORAGE_HANDLER, handler)])
    {
        let key = if key == GC_ENABLED.key { "external.table.purge" } else { key };
        match value.filter(|value| value.len() <= PARAMETER_CHARS && key.len() < 256) {
            _ if key == "EXTERNAL" => None,
            Some(value) => parameters.insert(key.to_owned(), value),
            None => parameters.remove(key),
        };
    }
    version.point(&mut parameters);
    entry.with(PARAMETERS, &parameters).with(STORAGE, storage(metadata, is_for_hive))
}

/// Returns the parameters that describe a table's state. A value of `None` removes the parameter.
fn facts(metadata: &TableMetadata) -> [(&'static str, Option<String>); 13] {
    let snapshot = metadata.current_snapshot();
    let total = |key| snapshot?.summary.get(key).cloned();
    let spec = Some(metadata.spec()).filter(|spec| !spec.is_unpartitioned());
    let order = Some(metadata.sort_order()).filter(|order| !order.fields.is_empty());
    [
        ("uuid", metadata.table_uuid().map(|uuid| uuid.to_string())),
        ("current-schema", Some(json!(metadata.schema()).to_string())),
        ("default-partition-spec", spec.map(|spec| json!(spec).to_string())),
        ("default-sort-order", order.map(|order| json!(order).to_string())),
        ("snapshot-count", Some(metadata.snapshots().len().to_string())),
        ("current-snapshot-id", snapshot.map(|it| it.snapshot_id.to_string())),
        ("current-snapshot-timestamp-ms", snapshot.map(|it| it.timestamp_ms.to_string())),
        ("current-snapshot-summary", snapshot.map(|it| json!(it.summary).to_string())),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
        ("COLUMN_STATS_ACCURATE", None),
        ("DO_NOT_UPDATE_STATS", Some("true".to_owned())),
    ]
}

fn storage(metadata: &TableMetadata, is_for_hive: bool) -> Fields {
    let columns = metadata.schema().fields().iter().map(|field| {
        let column = Fields::new().with(1, &field.name).with(2, &hive_type(&field.ty));
        comment(field).iter().fold(column, |column, text| column.with(3, text))
    });
    let [input, output, serde] = match is_for_hive {
        true => ["InputFormat", "OutputFormat", "SerDe"].map(hive_class),
        false => [
            "mapred.FileInputFormat",
            "mapred.FileOutputFormat",
            "hive.serde2.lazy.LazySimpleSerDe",
        ]
        .map(|class| format!("org.apache.hadoop.{class}")),
    };
    Fields::new()
        .with(1, Vec::from_iter(columns))
        .with(2, metadata.location())
        .with(3, &input)
        .with(4, &output)
        .with(5, false)
        .with(6, 0)
        .with(7, Fields::new().with(2, &serde).with(3, &Parameters::new()))
}

fn hive_class(role: &str) -> String {
    format!("org.apache.iceberg.mr.hive.HiveIceberg{role}")
}

pub(super) fn files(storage: &Fields) -> HiveFiles {
    HiveFiles { location: storage.text(2), input_format: storage.text(3) }
}

pub(super) fn columns(parent: &Fields, id: i16) -> Vec<HiveColumn> {
    parent.children(id).map(|it| HiveColumn { name: it.text(1), ty: it.text(2) }).collect()
}
