//! Reading a manifest list.

use super::{FieldSummary, ManifestContent, ManifestFile};
use crate::avro::{Container, Cursor, Decoded, Malformed, Node};
use crate::{Error, Limits, Result};

/// Reads the contents of a manifest list, of any format version.
pub fn read_manifest_list(bytes: &[u8], limits: &Limits) -> Result<Vec<ManifestFile>> {
    let file = Container::open(bytes)?;
    for (id, name) in [(500, "manifest_path"), (501, "manifest_length"), (502, "partition_spec_id")]
    {
        if !file.schema.fields().iter().any(|field| field.id == Some(id)) {
            return Err(Error::corrupt(format!(
                "not a manifest list: it lacks field {id}, {name}"
            )));
        }
    }
    let mut manifests = Vec::new();
    file.for_each_block(limits, |block, records| {
        (0..records)
            .try_for_each(|_| manifest(block, &file.schema).map(|it| manifests.push(it)))?;
        Ok(())
    })?;
    Ok(manifests)
}

fn manifest(cursor: &mut Cursor<'_>, record: &Node) -> Decoded<ManifestFile> {
    let mut manifest = ManifestFile::default();
    for field in record.fields() {
        match (field.id.unwrap_or(-1), cursor.branch(&field.node)?) {
            (_, Node::Null) => {}
            (500, Node::Bytes) => manifest.path = cursor.string()?.to_owned(),
            (501, Node::Integer) => manifest.length = cursor.long()?,
            (502, Node::Integer) => manifest.spec_id = cursor.int()?,
            (503, Node::Integer) => manifest.added_snapshot_id = cursor.long()?,
            (504, Node::Integer) => manifest.files.added = Some(cursor.long()?),
            (505, Node::Integer) => manifest.files.existing = Some(cursor.long()?),
            (506, Node::Integer) => manifest.files.deleted = Some(cursor.long()?),
            (507, Node::Array(item)) => {
                let summaries = manifest.partitions.insert(Vec::new());
                cursor.items(|cursor| summary(cursor, item).map(|it| summaries.push(it)))?;
            }
            (512, Node::Integer) => manifest.rows.added = Some(cursor.long()?),
            (513, Node::Integer) => manifest.rows.existing = Some(cursor.long()?),
            (514, Node::Integer) => manifest.rows.deleted = Some(cursor.long()?),
            (515, Node::Integer) => manifest.sequence_number = cursor.long()?,
            (516, Node::Integer) => manifest.min_sequence_number = cursor.long()?,
            (517, Node::Integer) => {
                manifest.content = *[ManifestContent::Data, ManifestContent::Deletes]
                    .get(cursor.length()?)
                    .ok_or(Malformed)?;
            }
            (519, Node::Bytes) => manifest.key_metadata = Some(cursor.bytes()?.to_vec()),
            (520, Node::Integer) => manifest.first_row_id = Some(cursor.long()?),
            (500..=507 | 512..=517, _) => return Err(Malformed),
            (_, other) => cursor.skip(other)?,
        }
    }
    Ok(manifest)
}

fn summary(cursor: &mut Cursor<'_>, item: &Node) -> Decoded<FieldSummary> {
    let mut summary = FieldSummary { contains_null: true, ..FieldSummary::default() };
    for field in cursor.branch(item)?.fields() {
        match (field.id.ok_or(Malformed)?, cursor.branch(&field.node)?) {
            (509, Node::Boolean) => summary.contains_null = cursor.array()? != [0],
            (518, Node::Boolean) => summary.contains_nan = Some(cursor.array()? != [0]),
            (510, Node::Bytes) => summary.lower_bound = Some(cursor.bytes()?.to_vec()),
            (511, Node::Bytes) => summary.upper_bound = Some(cursor.bytes()?.to_vec()),
            (_, other) => cursor.skip(other)?,
        }
    }
    Ok(summary)
}
