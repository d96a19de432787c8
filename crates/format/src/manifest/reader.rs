//! Reading a manifest.

use super::program::Program;
use super::{Content, EntryView, ManifestContent, ManifestEntry, ManifestFile, Status};
use crate::avro::Container;
use crate::limits::Limits;
use crate::metadata::TableMetadata;
use crate::partition::PartitionSpec;
use crate::value::ValueRef;
use crate::{Error, Result};

/// Reads the manifests of one table. Its errors name the manifest.
#[derive(Clone, Copy, Debug)]
pub struct ManifestReader<'a> {
    metadata: &'a TableMetadata,
    limits: &'a Limits,
    inherits: bool,
}

impl<'a> ManifestReader<'a> {
    /// A reader for the table that `metadata` describes.
    pub fn new(metadata: &'a TableMetadata, limits: &'a Limits) -> Self {
        Self { metadata, limits, inherits: true }
    }

    /// Turns off inheritance: entries get only the snapshot ids, sequence numbers and row ids that
    /// the manifest itself stores. They are then the same whichever manifest list names the
    /// manifest.
    #[must_use]
    pub fn as_written(self) -> Self {
        Self { inherits: false, ..self }
    }

    /// Calls `visit` with each entry of `manifest`, whose contents are `bytes`.
    pub fn for_each(
        &self,
        manifest: &ManifestFile,
        bytes: &[u8],
        visit: impl FnMut(&EntryView<'_>) -> Result<()>,
    ) -> Result<()> {
        self.decode(manifest, bytes, visit).map_err(|error| error.in_file(&manifest.path))
    }

    /// Every entry of `manifest`, whose contents are `bytes`.
    pub fn entries(&self, manifest: &ManifestFile, bytes: &[u8]) -> Result<Vec<ManifestEntry>> {
        let mut entries = Vec::new();
        self.for_each(manifest, bytes, |entry| {
            entry.to_entry(true).map(|entry| entries.push(entry))
        })?;
        Ok(entries)
    }

    /// Builds the manifest list entry for the manifest at `path`, whose contents are `bytes`. This
    /// is for v1 snapshots that name their manifests directly and have no manifest list.
    pub fn describe(&self, path: &str, snapshot_id: i64, bytes: &[u8]) -> Result<ManifestFile> {
        let file = Container::open(bytes).map_err(|error| error.in_file(path))?;
        let mut manifest = ManifestFile {
            path: path.to_owned(),
            length: bytes.len() as i64,
            spec_id: file.header("partition-spec-id").and_then(|id| id.parse().ok()).unwrap_or(0),
            added_snapshot_id: snapshot_id,
            ..ManifestFile::default()
        };
        let entries = self.entries(&manifest, bytes)?;
        let changed = entries.iter().find(|entry| entry.status != Status::Existing);
        manifest.added_snapshot_id =
            changed.and_then(|entry| entry.snapshot_id).unwrap_or(snapshot_id);
        let spec = self.metadata.spec_by_id(manifest.spec_id)?;
        manifest.summarize(&entries, &self.metadata.partition_types(spec));
        Ok(manifest)
    }

    /// Compiles the decoder for the entries of `file`.
    ///
    /// Iceberg Java 1.12 declares a `fixed` partition value as Avro's `fixed`, but wrongly writes a
    /// length before the value. Nothing in the file says which encoding it uses, and either may
    /// decode without an error. So for a manifest with `fixed` partition values, this tries the
    /// standard encoding and then Java's. It picks the first whose row count agrees with the
    /// manifest list.
    fn compile(
        &self,
        file: &Container<'_>,
        manifest: &ManifestFile,
        spec: &PartitionSpec,
    ) -> Result<Program> {
        let program = Program::compile(&file.schema, spec, &self.metadata.partition_types(spec))?;
        let fits = |program: &Program| {
            let mut rows: i64 = 0;
            let decoded = file.for_each_block(self.limits, |block, records| {
                for _ in 0..records {
                    let partition = vec![None; spec.fields.len()];
                    let mut entry = EntryView { partition, ..EntryView::default() };
                    program.run(block, &mut entry, &mut Vec::new())?;
                    rows = rows.saturating_add(entry.record_count);
                }
                Ok(())
            });
            decoded.is_ok() && manifest.rows.total().is_none_or(|listed| listed == rows)
        };
        Ok(match program.with_lengths_before_fixed() {
            Some(as_java) if !fits(&program) && fits(&as_java) => as_java,
            _ => program,
        })
    }

    fn decode(
        &self,
        manifest: &ManifestFile,
        bytes: &[u8],
        mut visit: impl FnMut(&EntryView<'_>) -> Result<()>,
    ) -> Result<()> {
        if manifest.key_metadata.is_some() {
            let message = "the manifest is encrypted, and encryption is not supported";
            return Err(Error::unsupported(message));
        }
        let file = Container::open(bytes)?;
        let spec = self.metadata.spec_by_id(manifest.spec_id)?;
        let program = self.compile(&file, manifest, spec)?;
        let mut rows_before = 0;

        let found = file.for_each_block(self.limits, |block, records| {
            let mut partition = vec![None; spec.fields.len()];
            let mut uuids = Vec::new();
            for _ in 0..records {
                partition.fill(None);
                let mut entry =
                    EntryView { partition, spec_id: manifest.spec_id, ..EntryView::default() };
                program.run(block, &mut entry, &mut uuids)?;
                if ManifestContent::from(entry.content) != manifest.content {
                    return Err(Error::corrupt("the manifest mixes data files and deletes"));
                }
                if self.inherits {
                    inherit(&mut entry, manifest, &mut rows_before)?;
                }
                if uuids.is_empty() {
                    visit(&entry)?;
                    partition = entry.partition;
                } else {
                    partition = entry.partition.clone();
                    let mut entry = entry;
                    for (position, uuid) in &uuids {
                        entry.partition[*position] = Some(ValueRef::Bytes(uuid));
                    }
                    visit(&entry)?;
                    uuids.clear();
                }
            }
            Ok(())
        })?;
        check_complete(manifest, found, bytes.len())
    }
}

/// Fills in the snapshot id, sequence numbers and row id that `entry` inherits from its manifest.
#[inline]
fn inherit(
    entry: &mut EntryView<'_>,
    manifest: &ManifestFile,
    rows_before: &mut i64,
) -> Result<()> {
    entry.snapshot_id.get_or_insert(manifest.added_snapshot_id);
    let inherited = manifest.inherited_sequence_number(entry.status);
    entry.file_sequence_number = entry.file_sequence_number.or(inherited);
    if entry.status == Status::Deleted {
        entry.sequence_number = entry.sequence_number.or(inherited);
        return Ok(());
    }
    entry.sequence_number = Some(manifest.sequence_number_of(entry.status, entry.sequence_number)?);
    let stored = entry.first_row_id;
    let is_data = entry.content == Content::Data;
    entry.first_row_id = manifest.first_row_id_of(stored, *rows_before).filter(|_| is_data);
    if stored.is_none() {
        *rows_before = rows_before.saturating_add(entry.record_count.max(0));
    }
    Ok(())
}

/// Fails if the manifest has fewer bytes than its manifest list says, unless the number of
/// `entries` read shows that none is missing.
fn check_complete(manifest: &ManifestFile, entries: usize, length: usize) -> Result<()> {
    let is_short = (length as i64) < manifest.length;
    if is_short && manifest.files.total().is_none_or(|listed| (entries as i64) < listed) {
        let listed = manifest.length;
        let message = format!("the manifest is cut short: it has {length} of its {listed} bytes");
        return Err(Error::corrupt(message));
    }
    Ok(())
}
