//! What the fuzz targets share: a table with a column of each type, and their first inputs.

use std::sync::{Arc, LazyLock};

use growler_format::manifest::{ColumnMetrics, DataFile, ManifestEntry};
use growler_format::{
    FormatVersion, Limits, PartitionSpec, PrimitiveType, Schema, SortOrder, TableMetadata, Update,
    Value,
};

/// Each column's name and type, and a value of it.
pub const COLUMNS: [(&str, &str, &str); 16] = [
    ("b", "boolean", "true"),
    ("i", "int", "-7"),
    ("l", "long", "9000000000"),
    ("f", "float", "1.5"),
    ("d", "double", "-2e300"),
    ("m", "decimal(9,2)", "12.34"),
    ("w", "decimal(38,10)", "-1.5"),
    ("s", "string", "grüße"),
    ("dt", "date", "2026-03-01"),
    ("t", "time", "12:30:00"),
    ("ts", "timestamp", "2026-03-01 12:30:00"),
    ("tz", "timestamptz", "2026-03-01T12:30:00+02:00"),
    ("ns", "timestamp_ns", "2026-03-01 12:30:00.123456789"),
    ("u", "uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7"),
    ("x", "fixed[2]", "00ff"),
    ("y", "binary", "0102ff"),
];

pub const SPEC: &str = "b, truncate(10, i), bucket(4, l), f, truncate(50, m), truncate(2, s), \
    month(dt), hour(ts), day(tz), year(ns), u, x";

/// A v3 table of [`COLUMNS`] and [`SPEC`], whose manifests are not compressed.
pub static TABLE: LazyLock<Arc<TableMetadata>> = LazyLock::new(|| {
    let columns = COLUMNS.map(|(name, ty, _)| format!("{name} {ty}")).join(", ");
    let nested = "at struct<zip int, \"a b\" string>, tags list<string>, by map<string, int>";
    let schema: Schema = format!("{columns}, {nested}").parse().unwrap();
    let spec = PartitionSpec::parse(SPEC, &schema).unwrap();
    let order = SortOrder::parse("i desc, bucket(4, s)", &schema).unwrap();
    let (version, uuid) = (FormatVersion::V3, Default::default());
    let table = TableMetadata::new(version, uuid, "/t".into(), schema, spec, order, 0).unwrap();
    Arc::new(with_codec(table, "null"))
});

pub fn with_codec(mut table: TableMetadata, codec: &str) -> TableMetadata {
    let updates = [("write.manifest.compression-codec".to_owned(), codec.to_owned())].into();
    table.apply(&Update::SetProperties { updates }, 0).unwrap();
    table
}

/// Low enough that input within them is never taken for a leak.
pub fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.metadata_bytes, limits.avro_block_bytes) = (1 << 20, 1 << 20);
    limits
}

/// The type and value of each of [`COLUMNS`].
pub fn values() -> Vec<(PrimitiveType, Value)> {
    let typed = COLUMNS.iter().map(|(_, ty, text)| {
        let ty = ty.parse().unwrap();
        let value = Value::parse(&ty, text).unwrap();
        (ty, value)
    });
    typed.collect()
}

/// A file of [`TABLE`] whose one row is [`values`].
pub fn entry() -> ManifestEntry {
    let (values, mut file) = (values(), DataFile::default());
    (file.path, file.record_count, file.file_size) = ("/t/f.parquet".into(), 1, 900);
    file.split_offsets = vec![4, 400];
    for field in &TABLE.spec().fields {
        let (ty, value) = &values[field.source_id.unwrap() as usize - 1];
        file.partition.push(field.transform.apply(ty, value.as_ref()).unwrap());
    }
    for ((ty, value), id) in values.iter().zip(1..) {
        let (mut metrics, bound) = (ColumnMetrics::new(id), Some(value.as_ref().to_bytes(ty)));
        (metrics.value_count, metrics.null_count) = (Some(1), Some(0));
        (metrics.lower_bound, metrics.upper_bound) = (bound.clone(), bound);
        file.columns.push(metrics);
    }
    ManifestEntry::added(file)
}

/// Writes a target's first inputs to its corpus, which `run` names.
pub fn seed(inputs: impl IntoIterator<Item: AsRef<[u8]>>) {
    let Ok(folder) = std::env::var("FUZZ_SEED_FOLDER") else { return };
    for (number, input) in inputs.into_iter().enumerate() {
        std::fs::write(format!("{folder}/seed-{number}"), input).unwrap();
    }
}
