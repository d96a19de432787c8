//! Reading a manifest list.

use super::{Counts, FieldSummary, ManifestContent, ManifestFile};
use crate::avro::{Container, Cursor, Decoded, Malformed, Node};
use crate::limits::Limits;
use crate::metadata::Snapshot;
use crate::{Error, Result};

/// An Avro block of fewer than this many bytes is assumed to be the last one written to its file.
/// Avro libraries start a new block only after at least 16,000 bytes, or after 100 records.
const SMALLEST_FULL_BLOCK: usize = 8000;

/// Reads the contents of a manifest list, of any format version.
pub fn read_manifest_list(bytes: &[u8], limits: &Limits) -> Result<Vec<ManifestFile>> {
    Ok(ManifestList::read(bytes, limits)?.manifests)
}

/// A manifest list, with the facts needed to judge whether its file was truncated between blocks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ManifestList {
    /// The listed manifests.
    pub manifests: Vec<ManifestFile>,
    /// The size of the manifest list file, in bytes.
    pub bytes: u64,
    /// Whether the file's header records the number of manifests. If so, reading the file has
    /// already checked that none is missing.
    pub is_counted: bool,
    /// Whether later blocks may have been cut off. It is false if the file has a single small
    /// block, since a writer fills one block before it starts another.
    pub may_have_had_more_blocks: bool,
}

impl ManifestList {
    /// Reads the contents of a manifest list, of any format version.
    pub fn read(bytes: &[u8], limits: &Limits) -> Result<Self> {
        let file = Container::open(bytes)?;
        let needed = [(500, "manifest_path"), (501, "manifest_length"), (502, "partition_spec_id")];
        for (id, name) in needed {
            if !file.schema.fields().iter().any(|field| field.id == Some(id)) {
                let message = format!("not a manifest list: it lacks field {id}, {name}");
                return Err(Error::corrupt(message));
            }
        }
        let mut manifests = Vec::new();
        let mut block_sizes = Vec::new();
        file.for_each_block(limits, |block, records| {
            block_sizes.push(block.rest.len());
            for _ in 0..records {
                manifests.push(manifest(block, &file.schema)?);
            }
            Ok(())
        })?;
        Ok(Self {
            manifests,
            bytes: bytes.len() as u64,
            is_counted: file.is_counted(),
            may_have_had_more_blocks: !matches!(block_sizes[..], [..SMALLEST_FULL_BLOCK]),
        })
    }

    /// Returns a message if this list has fewer data files or delete files than the summary of
    /// `snapshot` says, unless the listed files still hold at least as many rows as the summary
    /// counts.
    pub fn shortfall(&self, snapshot: &Snapshot) -> Option<String> {
        let delete_keys = ["total-position-deletes", "total-equality-deletes"];
        let kinds = [
            (ManifestContent::Data, "data", &["total-records"][..]),
            (ManifestContent::Deletes, "delete", &delete_keys),
        ];
        kinds.into_iter().find_map(|(content, kind, row_keys)| {
            let listed = |counts: fn(&ManifestFile) -> Counts| {
                let mut of_kind = self.manifests.iter().filter(|it| it.content == content);
                of_kind.try_fold(0_u64, |sum, manifest| {
                    sum.checked_add(counts(manifest).live()?.try_into().ok()?)
                })
            };
            let files = listed(|it| it.files)?;
            let total = snapshot.count(&format!("total-{kind}-files"))?;
            let total_rows =
                row_keys.iter().try_fold(0_u64, |sum, key| sum.checked_add(snapshot.count(key)?));
            let has_all_rows =
                listed(|it| it.rows).zip(total_rows).is_some_and(|(rows, total)| rows >= total);
            (files < total && !has_all_rows).then(|| {
                format!("it has {files} of the {total} {kind} files in its snapshot's summary")
            })
        })
    }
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
                let contents = [ManifestContent::Data, ManifestContent::Deletes];
                manifest.content = *contents.get(cursor.length()?).ok_or(Malformed)?;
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
