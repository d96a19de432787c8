//! Storing a table's snapshots in a new place, with every path in them rewritten.
//!
//! Each file is stored before any file that refers to it. A file that is already in the new place
//! is not stored again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream, try_join};
use growler_format::manifest::{
    Content, DataFile, FileFormat, ManifestEntry, ManifestFile, ManifestReader, Status,
    write_manifest, write_manifest_list,
};
use growler_format::{Error, ErrorKind, Result, Snapshot, TableMetadata, puffin, reserved};
use serde::Serialize;
use twox_hash::XxHash3_128;

use super::paths::Paths;
use crate::commit::TableOperations;
use crate::io::Context;
use crate::io::storage::{PART_BYTES, Upload, if_found};
use crate::ledger::{Adoptions, CHECKSUMMED_BYTES, check_stamp, ledgers_named_in};
use crate::maintain::progress::Reporter;
use crate::read::read_positions;
use crate::write::deletes::{
    PositionsByFile, delete_compression, describe_positions, encode_positions,
};

const MANIFESTS_AT_ONCE: usize = 16;
const MOST_FILES_AT_ONCE: usize = 32;

/// The files that a copy or a relocation has stored, or, in a dry run, would store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Stored {
    /// The number of snapshots.
    pub snapshots: u64,
    /// The number of files that were copied as they are, such as data files.
    pub copied_files: u64,
    /// The number of files that were written with new paths in them, such as manifests.
    pub rewritten_files: u64,
    /// The total size of the copied and rewritten files.
    pub bytes: u64,
}

pub(super) struct Transfer<'a> {
    source: &'a TableOperations,
    metadata: &'a Arc<TableMetadata>,
    adoptions: Adoptions,
    target: &'a Context,
    paths: &'a Paths,
    settings: Settings<'a>,
    stored: Mutex<Stored>,
    /// The data files and equality delete files that are already handled, each as a hash of its
    /// sequence number and path.
    seen: HashSet<u128>,
    /// The rewritten position delete files and Puffin files, by their old paths.
    deletes: HashMap<String, RewrittenDeletes>,
    /// The rewritten manifests, by their new paths.
    manifests: HashMap<String, ManifestFile>,
}

#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    pub(super) memory: usize,
    pub(super) reporter: &'a Reporter,
    pub(super) is_dry_run: bool,
}

struct RewrittenDeletes {
    /// The new file's manifest entry. For a Puffin file, only the size is filled in.
    file: DataFile,
    /// The new blob of each deletion vector, by its old offset.
    vectors: HashMap<i64, puffin::Blob>,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        source: &'a TableOperations,
        metadata: &'a Arc<TableMetadata>,
        target: &'a Context,
        paths: &'a Paths,
        settings: Settings<'a>,
    ) -> Self {
        Self {
            source,
            metadata,
            adoptions: source.adoptions(),
            target,
            paths,
            settings,
            stored: Mutex::default(),
            seen: HashSet::default(),
            deletes: HashMap::default(),
            manifests: HashMap::default(),
        }
    }

    /// Stores `snapshots` and the files that they need. The manifests in `present` are skipped,
    /// since the new place already has them and their files.
    pub(super) async fn run(
        mut self,
        snapshots: &[Arc<Snapshot>],
        present: Vec<ManifestFile>,
    ) -> Result<Stored> {
        self.manifests.extend(present.into_iter().map(|it| (it.path.clone(), it)));
        let mut new = Vec::new();
        let mut paths = HashSet::default();
        let mut step =
            self.settings.reporter.stage("reading manifest lists", Some(snapshots.len()));
        for some in snapshots.chunks(MANIFESTS_AT_ONCE) {
            for list in try_join_all(some.iter().map(|it| self.list_of(it))).await? {
                let is_new = |it: &ManifestFile| {
                    !self.manifests.contains_key(&self.paths.of_manifest(&it.path))
                };
                new.extend(
                    list.into_iter().filter(|it| is_new(it) && paths.insert(it.path.clone())),
                );
                step();
            }
        }
        let files = new.iter().filter_map(|it| it.files.live()).sum::<i64>().max(0) as usize;
        let stage = if self.paths.copies_files { "copying files" } else { "checking files" };
        let mut step = self.settings.reporter.stage(stage, Some(files));
        for some in new.chunks(MANIFESTS_AT_ONCE) {
            self.store_manifests(some, &mut step).await?;
        }
        let mut step =
            self.settings.reporter.stage("writing manifest lists", Some(snapshots.len()));
        for some in snapshots.chunks(MANIFESTS_AT_ONCE) {
            try_join_all(some.iter().map(|it| self.store_list(it)))
                .await?
                .into_iter()
                .for_each(|()| step());
        }
        if self.paths.copies_files {
            self.copy_side_files().await?;
        }
        let stored = self.stored.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Stored { snapshots: snapshots.len() as u64, ..stored })
    }

    async fn list_of(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        Ok(self.source.context().manifest_list(self.metadata, snapshot).await?.0)
    }

    async fn store_list(&self, snapshot: &Snapshot) -> Result<()> {
        let mut manifests = self.list_of(snapshot).await?;
        for manifest in &mut manifests {
            let new = &self.manifests[&self.paths.of_manifest(&manifest.path)];
            manifest.path.clone_from(&new.path);
            manifest.length = new.length;
            manifest.files = new.files;
            manifest.rows = new.rows;
        }
        let location = self.paths.of_list(snapshot);
        let mut snapshot = snapshot.clone();
        snapshot.manifest_list = Some(location.clone());
        self.store(&location, write_manifest_list(self.metadata, &snapshot, &manifests)?)
            .await
            .map(drop)
    }

    async fn store_manifests(
        &mut self,
        manifests: &[ManifestFile],
        step: &mut (impl FnMut() + Send),
    ) -> Result<()> {
        let (metadata, limits) = (self.metadata.clone(), self.source.limits());
        // Read the entries as written, without filling in inherited values such as sequence
        // numbers. Those depend on the manifest list, so the new manifests must inherit them too.
        let decoded =
            self.source.context().decode_manifests(manifests.to_vec(), move |manifest, bytes| {
                ManifestReader::new(&metadata, &limits).as_written().entries(manifest, &bytes)
            });
        let mut entries: Vec<Vec<ManifestEntry>> = decoded.try_collect().await?;
        let mut unchanged = Vec::new();
        let mut with_paths = HashMap::default();
        for (manifest, entries) in manifests.iter().zip(&entries) {
            for ManifestEntry { status, sequence_number, file, .. } in
                entries.iter().filter(|it| it.status != Status::Deleted)
            {
                let sequence_number = manifest.sequence_number_of(*status, *sequence_number)?;
                if file.content == Content::PositionDeletes {
                    with_paths.extend(
                        (!self.deletes.contains_key(&file.path)).then_some((&file.path, file)),
                    );
                } else if self.seen.insert(XxHash3_128::oneshot(
                    format!("{sequence_number} {}", file.path).as_bytes(),
                )) {
                    unchanged.push((file, sequence_number));
                    continue;
                }
                step();
            }
        }
        let at_once = (self.settings.memory / (4 * PART_BYTES)).clamp(1, MOST_FILES_AT_ONCE);
        let copies = Vec::from_iter(
            unchanged.into_iter().map(|(file, number)| self.store_data(file, number)),
        );
        let mut copies = stream::iter(copies).buffer_unordered(at_once);
        while copies.try_next().await?.is_some() {
            step();
        }
        drop(copies);
        let rewrites =
            Vec::from_iter(with_paths.into_values().map(|file| self.store_deletes(file)));
        let rewritten: Vec<_> =
            stream::iter(rewrites).buffer_unordered(at_once).try_collect().await?;
        self.deletes.extend(rewritten);

        entries.iter_mut().flatten().try_for_each(|entry| self.relocate(&mut entry.file))?;
        let written = try_join_all(
            manifests.iter().zip(entries).map(|(it, entries)| self.store_manifest(it, entries)),
        );
        let written = written.await?;
        self.manifests.extend(written.into_iter().map(|it| (it.path.clone(), it)));
        Ok(())
    }

    async fn store_manifest(
        &self,
        old: &ManifestFile,
        entries: Vec<ManifestEntry>,
    ) -> Result<ManifestFile> {
        let (metadata, path, id) =
            (self.metadata.clone(), self.paths.of_manifest(&old.path), old.added_snapshot_id);
        let encoding = move || write_manifest(&metadata, path, id, &entries);
        let (mut manifest, bytes) = self.target.runtime().compute(encoding).await?;
        manifest.length = self.store(&manifest.path, bytes).await? as i64;
        Ok(manifest)
    }

    /// Gives a manifest entry's file its new path. For position deletes, also updates the path of
    /// the data file that they apply to, and the new file's size, offsets and metrics.
    fn relocate(&self, file: &mut DataFile) -> Result<()> {
        if file.content != Content::PositionDeletes {
            file.path = self.paths.of_data(&file.path);
            return Ok(());
        }
        let named =
            file.deleted_data_file().map(|path| self.paths.of_data(&String::from_utf8_lossy(path)));
        file.columns.retain(|column| column.field_id != reserved::DELETE_FILE_PATH);
        file.referenced_data_file = named.map(Into::into);
        // The lookup can fail for an entry with the status `Deleted`, since only live files are
        // rewritten.
        if let Some(RewrittenDeletes { file: new, vectors }) = self.deletes.get(&file.path) {
            file.file_size = new.file_size;
            if let Some(offset) = file.content_offset.filter(|_| file.is_deletion_vector()) {
                let missing =
                    || Error::corrupt("a deletion vector is not in its footer").in_file(&file.path);
                let blob = vectors.get(&offset).ok_or_else(missing)?;
                file.content_offset = Some(blob.offset as i64);
                file.content_size = Some(blob.length as i64);
            } else {
                file.format = FileFormat::Parquet;
                file.columns.clone_from(&new.columns);
                file.record_count = new.record_count;
                file.split_offsets.clear();
            }
        }
        file.path = self.paths.of_deletes(&file.path);
        Ok(())
    }

    async fn store_deletes(&self, old: &DataFile) -> Result<(String, RewrittenDeletes)> {
        let location = self.paths.of_deletes(&old.path);
        let mut file = DataFile::default();
        let mut vectors = HashMap::default();
        let bytes = match old.is_deletion_vector() {
            true => self
                .rewrite_puffin(&old.path, &location, &mut vectors)
                .await
                .map_err(|it| it.in_file(&old.path))?,
            false => {
                let positions = read_positions(self.source.context(), old).await?.into_iter();
                let positions: PositionsByFile =
                    positions.map(|(path, it)| (self.paths.of_data(&path), it)).collect();
                describe_positions(&mut file, &positions);
                let compression = delete_compression(self.metadata)?;
                self.target
                    .runtime()
                    .compute(move || encode_positions(&positions, compression))
                    .await?
            }
        };
        file.file_size = self.store(&location, bytes).await? as i64;
        Ok((old.path.clone(), RewrittenDeletes { file, vectors }))
    }

    /// Returns the bytes of the new Puffin file, and fills `vectors` with its blobs. If an earlier
    /// run has already stored the file, the blobs are taken from the stored file's footer.
    async fn rewrite_puffin(
        &self,
        path: &str,
        location: &str,
        vectors: &mut HashMap<i64, puffin::Blob>,
    ) -> Result<Vec<u8>> {
        let limits = self.source.limits();
        let old = self.source.storage().read(path).await?;
        let blobs = puffin::Footer::read(&old, &limits)?.blobs;
        let mut offsets = Vec::new();
        let mut contents = Vec::new();
        for (blob, data_file) in blobs.iter().filter_map(|blob| Some((blob, blob.data_file()?))) {
            offsets.push(blob.offset as i64);
            contents.push((
                self.paths.of_data(data_file),
                puffin::read_deletion_vector(&blob.read(&old, &limits)?)?,
            ));
        }
        let (bytes, mut footer) =
            puffin::write_deletion_vectors(contents.iter().map(|(path, it)| (path.as_str(), it)))?;
        if let Some(stored) = if_found(self.target.storage().read(location).await)? {
            footer = puffin::Footer::read(&stored, &limits)?;
        }
        vectors.extend(offsets.into_iter().zip(footer.blobs));
        Ok(bytes)
    }

    /// Stores a rewritten file, unless `location` already has a file. Returns the size of whichever
    /// file ends up there.
    async fn store(&self, location: &str, bytes: Vec<u8>) -> Result<u64> {
        if let Some(file) = self.target.storage().stat(location).await? {
            return Ok(file.size);
        }
        let size = bytes.len() as u64;
        if !self.settings.is_dry_run {
            self.target.storage().write(location, bytes).await?;
        }
        self.count(size, |stored| &mut stored.rewritten_files);
        Ok(size)
    }

    async fn store_data(&self, file: &DataFile, sequence_number: i64) -> Result<()> {
        let location = self.paths.of_data(&file.path);
        if !self.paths.copies_files {
            let missing = || {
                Error::new(ErrorKind::NotFound, "the table needs it, and it has not moved along")
            };
            return self
                .target
                .storage()
                .stat(&location)
                .await?
                .map(drop)
                .ok_or_else(|| missing().in_file(&location));
        }
        let context = self.source.context();
        let Some(version) = self
            .adoptions
            .expected(context, file, sequence_number)
            .await
            .map_err(|it| it.in_file(&file.path))?
        else {
            return self.copy(&file.path, &location).await;
        };
        // Check before and after copying that the adopted file is the version that this entry
        // describes. A user can replace the file, and the copy has only one location for it.
        let check = || async {
            check_stamp(context, &file.path, &version.stamp)
                .await
                .map_err(|it| it.in_file(&file.path))
        };
        check().await?;
        self.refuse_other_version(&file.path, &location).await?;
        self.copy(&file.path, &location).await?;
        check().await
    }

    /// Fails if an earlier run stored another version of the adopted file `from` at `to`, where the
    /// copy's snapshots may still need it.
    async fn refuse_other_version(&self, from: &str, to: &str) -> Result<()> {
        let (source, target) = (self.source.storage(), self.target.storage());
        let (Some(file), Some(copy)) = try_join!(source.stat(from), target.stat(to))? else {
            return Ok(());
        };
        // If the file has not been written since it was copied, comparing the footers is enough.
        let is_older = file.last_modified < copy.last_modified;
        let mut start = if is_older { file.size.saturating_sub(CHECKSUMMED_BYTES) } else { 0 };
        let mut is_same = file.size == copy.size;
        while is_same && start < file.size {
            let end = file.size.min(start + PART_BYTES as u64);
            let (own, copied) =
                try_join!(source.read_range(from, start..end), target.read_range(to, start..end))?;
            is_same = own.0 == copied.0;
            start = end;
        }
        let cause = "this adopted file has been replaced since an earlier run copied it; copy the \
            table to a new place";
        match is_same {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::PreconditionFailed, cause).in_file(from)),
        }
    }

    /// Copies the statistics files, and the records of loaded and adopted files.
    async fn copy_side_files(&self) -> Result<()> {
        for file in self.metadata.statistics_files()? {
            if_found(
                self.copy(&file.statistics_path, &self.paths.of_metadata(&file.statistics_path))
                    .await,
            )?;
        }
        let summaries = self.metadata.snapshots().iter().flat_map(|it| it.summary.values());
        let texts = summaries.chain(self.metadata.properties().values());
        for name in BTreeSet::from_iter(texts.flat_map(|text| ledgers_named_in(text))) {
            if_found(
                self.copy(
                    &format!("{}/{name}", self.paths.from),
                    &format!("{}/{name}", self.paths.to),
                )
                .await,
            )?;
        }
        Ok(())
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let source = self.source.storage();
        let (old, new) = try_join!(source.stat(from), self.target.storage().stat(to))?;
        let size = old
            .ok_or_else(|| {
                Error::new(ErrorKind::NotFound, "the file does not exist").in_file(from)
            })?
            .size;
        if new.is_some_and(|it| it.size == size) {
            return Ok(());
        }
        if !self.settings.is_dry_run {
            let mut upload = Upload::new(self.target.storage().clone(), to.to_owned());
            for start in (0..size).step_by(PART_BYTES) {
                let range = start..size.min(start + PART_BYTES as u64);
                for part in source.read_ranges(from, &[range]).await? {
                    upload.write(part).await?;
                }
            }
            upload.finish().await?;
        }
        self.count(size, |stored| &mut stored.copied_files);
        Ok(())
    }

    fn count(&self, bytes: u64, counter: fn(&mut Stored) -> &mut u64) {
        let mut stored = self.stored.lock().unwrap_or_else(PoisonError::into_inner);
        stored.bytes += bytes;
        *counter(&mut stored) += 1;
    }
}
