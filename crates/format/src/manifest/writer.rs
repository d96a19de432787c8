//! Writing manifests and manifest lists, in the table's format version.

use super::{
    ColumnMetrics, DataFile, ManifestContent, ManifestEntry, ManifestFile, Status, avro_schema,
};
use crate::avro::{ContainerWriter, Encoder};
use crate::metadata::{Snapshot, TableMetadata};
use crate::properties::MANIFEST_CODEC;
use crate::types::PrimitiveType;
use crate::value::Value;
use crate::version::FormatVersion;
use crate::{Error, Result};

/// The value for `block_size_in_bytes`, a field that v1 requires but no reader uses.
const V1_BLOCK_SIZE: i64 = 64 << 20;

/// Encodes a manifest to be stored at `path` and added by the snapshot `snapshot_id`.
///
/// The entries must share one partition spec, and be all data or all deletes. Returns the
/// manifest's entry for the manifest list, and the manifest's bytes. Call
/// [`ManifestFile::assign_sequence_number`] on that entry before writing the manifest list.
pub fn write_manifest(
    metadata: &TableMetadata,
    path: String,
    snapshot_id: i64,
    entries: &[ManifestEntry],
) -> Result<(ManifestFile, Vec<u8>)> {
    let kind =
        |entry: &ManifestEntry| (entry.file.spec_id, ManifestContent::from(entry.file.content));
    let (spec_id, content) =
        entries.first().map_or((metadata.spec().spec_id, ManifestContent::Data), kind);
    let version = metadata.format_version();
    let spec = metadata.spec_by_id(spec_id)?;
    let types = metadata.partition_types(spec);

    let mut file = ContainerWriter::new(metadata.get(MANIFEST_CODEC)?);
    for entry in entries {
        if kind(entry) != (spec_id, content) || entry.file.partition.len() != types.len() {
            return Err(Error::invalid("the file does not match its manifest's partition spec")
                .in_file(&entry.file.path));
        }
        file.record(|out| encode_entry(out, entry, snapshot_id, version, &types))?;
    }
    let header = [
        ("schema", serde_json::to_string(metadata.schema()).map_err(Error::invalid)?),
        ("schema-id", metadata.schema().id().to_string()),
        ("partition-spec", serde_json::to_string(&spec.fields).map_err(Error::invalid)?),
        ("partition-spec-id", spec_id.to_string()),
        ("format-version", u8::from(version).to_string()),
        ("content", if content == ManifestContent::Data { "data" } else { "deletes" }.to_owned()),
    ];
    let bytes = file.finish(&path, &avro_schema::entry(version, spec, &types)?, &header)?;

    let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
    let sequence_numbers = live.filter_map(|entry| entry.sequence_number);
    let mut manifest = ManifestFile {
        path,
        length: bytes.len() as i64,
        spec_id,
        content,
        min_sequence_number: sequence_numbers.min().unwrap_or(i64::MAX),
        added_snapshot_id: snapshot_id,
        ..ManifestFile::default()
    };
    manifest.summarize(entries, &types);
    Ok((manifest, bytes))
}

/// Encodes the manifest list of `snapshot`.
pub fn write_manifest_list(
    metadata: &TableMetadata,
    snapshot: &Snapshot,
    manifests: &[ManifestFile],
) -> Result<Vec<u8>> {
    let version = metadata.format_version();
    let mut file = ContainerWriter::new(metadata.get(MANIFEST_CODEC)?);
    for manifest in manifests {
        file.record(|out| encode_manifest(out, manifest, version))?;
    }
    let parent = snapshot.parent_snapshot_id.map_or("null".to_owned(), |id| id.to_string());
    let mut header = vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", parent),
        ("format-version", u8::from(version).to_string()),
    ];
    if version >= FormatVersion::V2 {
        header.push(("sequence-number", snapshot.sequence_number.to_string()));
    }
    header.extend(snapshot.first_row_id.map(|id| ("first-row-id", id.to_string())));
    let location = snapshot.manifest_list.as_deref().unwrap_or("");
    file.finish(location, &avro_schema::manifest_file(version), &header)
}

fn encode_entry(
    out: &mut Encoder,
    entry: &ManifestEntry,
    snapshot_id: i64,
    version: FormatVersion,
    types: &[PrimitiveType],
) -> Result<()> {
    let file = &entry.file;
    let v2 = version >= FormatVersion::V2;
    let v3 = version >= FormatVersion::V3;
    let snapshot_id = entry.snapshot_id.unwrap_or(snapshot_id);
    out.long(entry.status as i64);
    if v2 {
        out.optional(Some(snapshot_id), Encoder::long);
        out.optional(entry.sequence_number, Encoder::long);
        out.optional(entry.file_sequence_number, Encoder::long);
        out.long(file.content as i64);
    } else {
        out.long(snapshot_id);
    }
    out.bytes(&file.path);
    out.bytes(file.format.name());
    for (value, ty) in file.partition.iter().zip(types) {
        out.long(value.is_some());
        if let Some(value) = value {
            encode_partition_value(out, value, ty).map_err(|error| error.in_file(&file.path))?;
        }
    }
    out.long(file.record_count);
    out.long(file.file_size);
    if !v2 {
        out.long(V1_BLOCK_SIZE);
    }
    encode_metrics(out, file, |column| column.size, Encoder::long);
    encode_metrics(out, file, |column| column.value_count, Encoder::long);
    encode_metrics(out, file, |column| column.null_count, Encoder::long);
    encode_metrics(out, file, |column| column.nan_count, Encoder::long);
    encode_metrics(out, file, |column| column.lower_bound.as_deref(), Encoder::bytes);
    encode_metrics(out, file, |column| column.upper_bound.as_deref(), Encoder::bytes);
    out.optional(file.key_metadata.as_deref(), Encoder::bytes);
    out.items_or_null(file.split_offsets.iter().copied(), Encoder::long);
    if v2 {
        out.items_or_null(file.equality_ids.iter().copied(), Encoder::long);
    }
    out.optional(file.sort_order_id, Encoder::long);
    if v3 {
        out.optional(file.first_row_id, Encoder::long);
    }
    if v2 {
        out.optional(file.referenced_data_file.as_deref(), Encoder::bytes);
    }
    if v3 {
        out.optional(file.content_offset, Encoder::long);
        out.optional(file.content_size, Encoder::long);
    }
    Ok(())
}

fn encode_metrics<'a, T>(
    out: &mut Encoder,
    file: &'a DataFile,
    metric: impl Fn(&'a ColumnMetrics) -> Option<T> + Clone,
    write: impl Fn(&mut Encoder, T),
) {
    let known =
        file.columns.iter().filter_map(move |column| Some((column.field_id, metric(column)?)));
    out.items_or_null(known, |out, (field_id, value)| {
        out.long(field_id);
        write(out, value);
    });
}

fn encode_partition_value(out: &mut Encoder, value: &Value, ty: &PrimitiveType) -> Result<()> {
    use PrimitiveType as T;
    match (value, ty, ty.fixed_length()) {
        (Value::Boolean(value), T::Boolean, _) => out.boolean(*value),
        (Value::Integer(value), _, None) if ty.integer_range().is_some() => out.long(*value),
        (Value::Float(_), T::Float | T::Double, _) => out.fixed(&value.as_ref().to_bytes(ty)),
        (Value::Decimal(value), T::Decimal { .. }, Some(length)) => {
            out.fixed(&value.to_be_bytes()[16 - length..])
        }
        (Value::Bytes(bytes), T::String | T::Binary, _) => out.bytes(bytes),
        (Value::Bytes(bytes), T::Uuid | T::Fixed(_), Some(length)) if bytes.len() == length => {
            out.fixed(bytes)
        }
        _ => {
            let message = format!("its partition value {value:?} is not of type {ty}");
            return Err(Error::invalid(message));
        }
    }
    Ok(())
}

fn encode_manifest(
    out: &mut Encoder,
    manifest: &ManifestFile,
    version: FormatVersion,
) -> Result<()> {
    let v2 = version >= FormatVersion::V2;
    out.bytes(&manifest.path);
    out.long(manifest.length);
    out.long(manifest.spec_id);
    if v2 {
        out.long(manifest.content as i64);
        out.long(manifest.sequence_number);
        out.long(manifest.min_sequence_number);
    }
    out.long(manifest.added_snapshot_id);
    let counts = [manifest.files, manifest.rows];
    for count in counts.iter().flat_map(|it| [it.added, it.existing, it.deleted]) {
        match count {
            _ if !v2 => out.optional(count, Encoder::long),
            Some(count) => out.long(count),
            None => {
                return Err(Error::invalid("a manifest list needs its counts after v1")
                    .in_file(&manifest.path));
            }
        }
    }
    out.optional(manifest.partitions.as_ref(), |out, summaries| {
        out.items(summaries.iter(), |out, summary| {
            out.boolean(summary.contains_null);
            out.optional(summary.contains_nan, Encoder::boolean);
            out.optional(summary.lower_bound.as_ref(), Encoder::bytes);
            out.optional(summary.upper_bound.as_ref(), Encoder::bytes);
        });
    });
    out.optional(manifest.key_metadata.as_ref(), Encoder::bytes);
    if version >= FormatVersion::V3 {
        out.optional(manifest.first_row_id, Encoder::long);
    }
    Ok(())
}
