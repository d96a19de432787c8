//! The Avro schemas that manifests and manifest lists are written with.
//!
//! Avro encodes fields by position, so `writer.rs` must write the values in the order used here.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::{Value as Json, json};

use crate::partition::PartitionSpec;
use crate::types::PrimitiveType as T;
use crate::version::FormatVersion;
use crate::{Error, Result};

pub(super) fn entry(version: FormatVersion, spec: &PartitionSpec, types: &[T]) -> Result<String> {
    let v1 = version == FormatVersion::V1;
    let v2 = version >= FormatVersion::V2;
    let v3 = version >= FormatVersion::V3;
    let mut names = HashSet::new();
    let partition = spec.fields.iter().zip(types).map(|(field, ty)| {
        // Sanitizing can make two names equal, such as `1x` and `_1x`. Avro forbids duplicate
        // names, so append `_` until the name is unique.
        let mut name = sanitize(&field.name);
        while !names.insert(name.clone()) {
            name.push('_');
        }
        let mut avro = optional(field.field_id, &name, partition_type(field.field_id, ty)?);
        if name != field.name {
            avro["iceberg-field-name"] = field.name.as_str().into();
        }
        Ok((true, avro))
    });
    let file = [
        (v2, required(134, "content", "int")),
        (true, required(100, "file_path", "string")),
        (true, required(101, "file_format", "string")),
        (true, required(102, "partition", record("r102", partition.collect::<Result<Vec<_>>>()?))),
        (true, required(103, "record_count", "long")),
        (true, required(104, "file_size_in_bytes", "long")),
        (v1, required(105, "block_size_in_bytes", "long")),
        (true, optional(108, "column_sizes", by_field_id(117, "long"))),
        (true, optional(109, "value_counts", by_field_id(119, "long"))),
        (true, optional(110, "null_value_counts", by_field_id(121, "long"))),
        (true, optional(137, "nan_value_counts", by_field_id(138, "long"))),
        (true, optional(125, "lower_bounds", by_field_id(126, "bytes"))),
        (true, optional(128, "upper_bounds", by_field_id(129, "bytes"))),
        (true, optional(131, "key_metadata", "bytes")),
        (true, optional(132, "split_offsets", array(133, "long"))),
        (v2, optional(135, "equality_ids", array(136, "int"))),
        (true, optional(140, "sort_order_id", "int")),
        (v3, optional(142, "first_row_id", "long")),
        (v2, optional(143, "referenced_data_file", "string")),
        (v3, optional(144, "content_offset", "long")),
        (v3, optional(145, "content_size_in_bytes", "long")),
    ];
    let entry = [
        (true, required(0, "status", "int")),
        (v1, required(1, "snapshot_id", "long")),
        (v2, optional(1, "snapshot_id", "long")),
        (v2, optional(3, "sequence_number", "long")),
        (v2, optional(4, "file_sequence_number", "long")),
        (true, required(2, "data_file", record("r2", file))),
    ];
    Ok(record("manifest_entry", entry).to_string())
}

pub(super) fn manifest_file(version: FormatVersion) -> String {
    let v2 = version >= FormatVersion::V2;
    let v3 = version >= FormatVersion::V3;
    let count =
        |id, name, ty| (true, if v2 { required(id, name, ty) } else { optional(id, name, ty) });
    let summary = [
        (true, required(509, "contains_null", "boolean")),
        (true, optional(518, "contains_nan", "boolean")),
        (true, optional(510, "lower_bound", "bytes")),
        (true, optional(511, "upper_bound", "bytes")),
    ];
    let manifest = [
        (true, required(500, "manifest_path", "string")),
        (true, required(501, "manifest_length", "long")),
        (true, required(502, "partition_spec_id", "int")),
        (v2, required(517, "content", "int")),
        (v2, required(515, "sequence_number", "long")),
        (v2, required(516, "min_sequence_number", "long")),
        (true, required(503, "added_snapshot_id", "long")),
        count(504, "added_files_count", "int"),
        count(505, "existing_files_count", "int"),
        count(506, "deleted_files_count", "int"),
        count(512, "added_rows_count", "long"),
        count(513, "existing_rows_count", "long"),
        count(514, "deleted_rows_count", "long"),
        (true, optional(507, "partitions", array(508, record("r508", summary)))),
        (true, optional(519, "key_metadata", "bytes")),
        (v3, optional(520, "first_row_id", "long")),
    ];
    record("manifest_file", manifest).to_string()
}

fn partition_type(field_id: i32, ty: &T) -> Result<Json> {
    let name = format!("fixed_{field_id}");
    let size = ty.fixed_length();
    let timestamp =
        |unit: &str, utc: bool| json!({"type": "long", "logicalType": unit, "adjust-to-utc": utc});
    Ok(match ty {
        T::Boolean | T::Int | T::Long | T::Float | T::Double | T::String => ty.to_string().into(),
        T::Binary => "bytes".into(),
        T::Date => json!({"type": "int", "logicalType": "date"}),
        T::Time => json!({"type": "long", "logicalType": "time-micros"}),
        T::Timestamp | T::Timestamptz => timestamp("timestamp-micros", *ty == T::Timestamptz),
        T::TimestampNs | T::TimestamptzNs => timestamp("timestamp-nanos", *ty == T::TimestamptzNs),
        T::Fixed(_) => json!({"type": "fixed", "name": name, "size": size}),
        T::Uuid => json!({"type": "fixed", "name": name, "size": size, "logicalType": "uuid"}),
        T::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": size,
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        // A field of unknown type holds only nulls, so any Avro type will do.
        T::Unknown => "int".into(),
        T::Variant | T::Geometry { .. } | T::Geography { .. } | T::Unsupported(_) => {
            return Err(Error::unsupported(format!("{ty} partitions are not supported")));
        }
    })
}

/// Converts `name` to a valid Avro name: ASCII letters, digits and `_`, with no leading digit.
fn sanitize(name: &str) -> String {
    let mut safe =
        String::from(if name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" });
    for c in name.chars() {
        if c.is_ascii_alphanumeric() || c == '_' {
            safe.push(c);
        } else {
            let _ = write!(safe, "_x{:X}", u32::from(c));
        }
    }
    safe
}

/// Builds an Avro record. Each field is paired with a flag that says whether the format version
/// being written has that field. Fields whose flag is false are left out.
fn record(name: &str, fields: impl IntoIterator<Item = (bool, Json)>) -> Json {
    let fields: Vec<Json> =
        fields.into_iter().filter_map(|(present, field)| present.then_some(field)).collect();
    object([("type", "record".into()), ("name", name.into()), ("fields", fields.into())])
}

fn required(id: i32, name: &str, ty: impl Into<Json>) -> Json {
    object([("name", name.into()), ("type", ty.into()), ("field-id", id.into())])
}

fn optional(id: i32, name: &str, ty: impl Into<Json>) -> Json {
    let union = vec!["null".into(), ty.into()];
    object([
        ("name", name.into()),
        ("type", union.into()),
        ("default", Json::Null),
        ("field-id", id.into()),
    ])
}

fn array(element_id: i32, items: impl Into<Json>) -> Json {
    object([("type", "array".into()), ("items", items.into()), ("element-id", element_id.into())])
}

fn by_field_id(key_id: i32, value: &str) -> Json {
    let pair =
        [(true, required(key_id, "key", "int")), (true, required(key_id + 1, "value", value))];
    let items = record(&format!("k{key_id}_v{}", key_id + 1), pair);
    object([("type", "array".into()), ("items", items), ("logicalType", "map".into())])
}

/// Builds a JSON object. Unlike `json!`, this moves the values in without copying them.
fn object<const N: usize>(entries: [(&str, Json); N]) -> Json {
    entries.into_iter().collect()
}
