//! Small tables and files for the other modules.

use growler_format::manifest::{
    DataFile, ManifestEntry, ManifestFile, ManifestReader, write_manifest,
};
use growler_format::{
    FormatVersion, Limits, Partition, PartitionSpec, PrimitiveType, Result, Schema, SortOrder,
    TableMetadata, Update, Value,
};
use serde_json::Value as Json;

pub(crate) const VERSIONS: [FormatVersion; 3] =
    [FormatVersion::V1, FormatVersion::V2, FormatVersion::V3];
pub(crate) const CODECS: [&str; 4] = ["null", "deflate", "snappy", "zstandard"];
pub(crate) const SNAPSHOT_ID: i64 = 77;

pub(crate) fn ty(name: &str) -> PrimitiveType {
    name.parse().unwrap()
}

pub(crate) fn value(type_name: &str, text: &str) -> Value {
    Value::parse(&ty(type_name), text).unwrap()
}

pub(crate) fn table(version: FormatVersion, schema: &str, spec: &str) -> TableMetadata {
    let schema: Schema = schema.parse().unwrap();
    let spec = PartitionSpec::parse(spec, &schema).unwrap();
    TableMetadata::new(
        version,
        uuid::Uuid::nil(),
        "/t".into(),
        schema,
        spec,
        SortOrder::default(),
        0,
    )
    .unwrap()
}

pub(crate) fn with_codec(mut table: TableMetadata, codec: &str) -> TableMetadata {
    let updates = [("write.manifest.compression-codec".to_owned(), codec.to_owned())].into();
    table.apply(&Update::SetProperties { updates }, 0).unwrap();
    table
}

pub(crate) fn load(json: &Json) -> Result<TableMetadata> {
    TableMetadata::from_bytes(json.to_string().as_bytes(), &Limits::default())
}

pub(crate) fn json_of(table: &TableMetadata) -> Json {
    serde_json::from_slice(&table.to_bytes().unwrap()).unwrap()
}

pub(crate) fn added(partition: Partition, rows: i64) -> ManifestEntry {
    let mut file = DataFile::default();
    (file.path, file.partition, file.record_count) = ("/t/data/f.parquet".into(), partition, rows);
    ManifestEntry::added(file)
}

pub(crate) fn write(table: &TableMetadata, entries: &[ManifestEntry]) -> (ManifestFile, Vec<u8>) {
    write_manifest(table, "/t/m.avro".into(), SNAPSHOT_ID, entries).unwrap()
}

pub(crate) fn read(
    table: &TableMetadata,
    manifest: &ManifestFile,
    bytes: &[u8],
) -> Result<Vec<ManifestEntry>> {
    ManifestReader::new(table, &Limits::default()).entries(manifest, bytes)
}

/// A `deletion-vector-v1` blob, laid out as the Puffin spec says.
pub(crate) fn vector_blob(positions: &[u64]) -> Vec<u8> {
    let mut body = vec![0xd1, 0xd3, 0x39, 0x64];
    roaring::RoaringTreemap::from_iter(positions).serialize_into(&mut body).unwrap();
    [&(body.len() as u32).to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat()
}

/// A Puffin file with one deletion vector for each list of positions.
pub(crate) fn puffin(vectors: &[&[u64]], compress_footer: bool) -> Vec<u8> {
    let mut file = b"PFA1".to_vec();
    let mut blobs = Vec::new();
    for blob in vectors.iter().map(|positions| vector_blob(positions)) {
        blobs.push(serde_json::json!({
            "type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1,
            "offset": file.len(), "length": blob.len(),
        }));
        file.extend(blob);
    }
    let mut footer = serde_json::json!({"blobs": blobs}).to_string().into_bytes();
    if compress_footer {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        std::io::Write::write_all(&mut encoder, &footer).unwrap();
        footer = encoder.finish().unwrap();
    }
    let length = (footer.len() as u32).to_le_bytes();
    let flags = [compress_footer.into(), 0, 0, 0];
    [&file[..], b"PFA1", &footer, &length, &flags, b"PFA1"].concat()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
