//! Checking that an adopted file has not changed since its manifest entry was written. An adopted
//! file is one that `Table::adopt` added to the table from a user's folder, without copying it.
//!
//! The user can overwrite such a file, and a manifest entry cannot say which version of the file it
//! describes. The versions are therefore kept in the ledger, a Parquet file that records what the
//! table has adopted. Each adoption commit writes a new ledger, and the newest lists every version
//! that any snapshot has adopted. A manifest entry's sequence number and file size select one
//! version.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use growler_format::manifest::DataFile;
use growler_format::properties::{ADOPTED_FOLDER, ADOPTED_VERSIONS};
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::{CHECKPOINT, Ledger, PREFIX, ledgers_named_in};
use crate::io::Context;
use crate::io::storage::{Storage, if_found, path_within, stamp_of};

/// How many bytes at a file's end [`FileVersion::checksum`] covers. Existing ledgers store these
/// checksums, so the number must not change.
pub(crate) const CHECKSUMMED_BYTES: u64 = 64 << 10;

/// A cache of the file versions from recently read ledgers. A delete or upsert starts a separate
/// read for each data file, and each would otherwise load the ledger again. The key is the table's
/// UUID and the name of an immutable ledger or metadata file, so entries never go stale.
static RECENT: LazyLock<Cache<String, Arc<Versions>>> = LazyLock::new(|| Cache::new(8));

/// Every version of every file that was adopted. A file that was copied may be missing.
#[derive(Default)]
pub(crate) struct Versions {
    /// Maps a path within the adopted folder to that file's versions, oldest first.
    pub(super) by_path: BTreeMap<String, Vec<FileVersion>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileVersion {
    /// The lowest sequence number that a manifest entry for this version can have. It is 0 in
    /// format version 1.
    pub(crate) since: i64,
    /// The file's size, a space, and its modification time or ETag, as a listing gives them.
    pub(crate) stamp: String,
    /// The CRC-32 of the file's last bytes, where its footer is. `None` if it was not recorded.
    pub(crate) checksum: Option<u32>,
}

/// Looks up the versions of adopted files, in the ledgers that a table's metadata refers to.
pub(crate) struct Adoptions {
    metadata: Arc<TableMetadata>,
    metadata_file: Option<String>,
    /// The path of the main branch's ledger. It is set only if the property `ADOPTED_VERSIONS`,
    /// which normally names the newest ledger, is missing.
    main_ledger: Option<String>,
}

impl Adoptions {
    /// Finds the ledgers that `metadata` refers to. `checkpoint` returns the value of one of the
    /// main branch's checkpoints, which are named values that are committed with snapshots.
    pub(crate) fn new(
        metadata: Arc<TableMetadata>,
        metadata_file: Option<String>,
        checkpoint: impl FnOnce(&str) -> Option<String>,
    ) -> Self {
        let has = |key| metadata.properties().contains_key(key);
        let is_needed = has(ADOPTED_FOLDER.key) && !has(ADOPTED_VERSIONS.key);
        let main_ledger = is_needed.then(|| checkpoint(CHECKPOINT)).flatten();
        Self { metadata, metadata_file, main_ledger }
    }

    /// Returns the version of `file` that its manifest entry describes, or `None` if the
    /// file was not adopted.
    pub(crate) async fn expected(
        &self,
        context: &Context,
        file: &DataFile,
        sequence_number: i64,
    ) -> Result<Option<FileVersion>> {
        let metadata = &self.metadata;
        let Some(folder) = metadata.properties().get(ADOPTED_FOLDER.key) else { return Ok(None) };
        // The ledger lists a file by its path within the adopted folder, or by its full location if
        // its partition lies outside that folder.
        let location = &*file.path;
        let elsewhere = path_within(location, metadata.location()).is_none().then_some(location);
        let Some(path) = path_within(location, folder).or(elsewhere) else { return Ok(None) };
        let source =
            metadata.properties().get(ADOPTED_VERSIONS.key).or(self.metadata_file.as_ref());
        let key = format!("{:?} {source:?}", metadata.table_uuid());
        let loading = async { self.versions(context).await.map(Arc::new) };
        let all = RECENT.get_or_insert_async(&key, loading).await?;

        // A file that the ledger does not list was added by another program, so there is no version
        // to check it against.
        let Some(versions) = all.by_path.get(path) else { return Ok(None) };
        let size = file.file_size.to_string();
        let is_meant =
            |version: &&FileVersion| version.since <= sequence_number && version.size() == size;
        versions.iter().rfind(is_meant).cloned().map(Some).ok_or_else(changed)
    }

    /// Reads the file versions from the newest ledger. Ledgers from early releases of Growler store
    /// no versions. If the table has only those, this derives the versions from each ledger's list
    /// of files.
    pub(crate) async fn versions(&self, context: &Context) -> Result<Versions> {
        let metadata = &self.metadata;
        if let Some(name) = metadata.properties().get(ADOPTED_VERSIONS.key) {
            return Ok(Ledger::read(context, metadata, name).await?.versions);
        }
        let mut versions = Versions::default();
        for (name, since) in ledgers_by_age(metadata, self.main_ledger.clone()) {
            let ledger =
                if_found(Ledger::read(context, metadata, &name).await)?.unwrap_or_default();
            for (path, adopted) in ledger.files {
                let Some(stamp) = adopted.stamp else { continue };
                // Give a file's first known version the sequence number 0. The snapshot that
                // adopted it may have expired, and been older than this ledger.
                let since = if versions.by_path.contains_key(&path) { since } else { 0 };
                versions.add(path, FileVersion { since, stamp, checksum: None });
            }
        }
        Ok(versions)
    }
}

impl Versions {
    pub(crate) fn add(&mut self, path: String, new: FileVersion) {
        let versions = self.by_path.entry(path).or_default();
        match versions.last_mut() {
            Some(last) if last.is_same_file(&new) => last.checksum = last.checksum.or(new.checksum),
            _ => versions.push(new),
        }
    }

    /// Copies the checksum of `found` to each recorded version of `path` that has the same stamp
    /// and no checksum yet.
    pub(crate) fn add_checksum(&mut self, path: &str, found: &FileVersion) {
        let versions = self.by_path.get_mut(path).into_iter().flatten();
        versions.filter(|it| it.is_same_file(found)).for_each(|it| it.checksum = found.checksum);
    }

    /// Removes `found` from the versions of `path`. Call this when `would_confuse` is true for
    /// `found`. If `found` stayed, the other version's manifest entries could be matched to it.
    pub(crate) fn forget(&mut self, path: &str, found: &FileVersion) {
        let versions = self.by_path.get_mut(path).into_iter();
        versions.for_each(|versions| versions.retain(|it| !it.is_same_file(found)));
    }

    /// Whether `path` already has a different version with the same sequence number and size as
    /// `new`. If so, a manifest entry could not show which of the two versions it describes.
    pub(crate) fn would_confuse(&self, path: &str, new: &FileVersion) -> bool {
        let mut versions = self.by_path.get(path).into_iter().flatten();
        versions.any(|it| (it.since, it.size()) == (new.since, new.size()) && !it.is_same_file(new))
    }
}

impl FileVersion {
    pub(crate) fn size(&self) -> &str {
        self.stamp.split(' ').next().unwrap_or_default()
    }

    fn is_same_file(&self, other: &Self) -> bool {
        self.stamp == other.stamp && self.checksum.zip(other.checksum).is_none_or(|(a, b)| a == b)
    }

    /// Fails if `found` differs from the recorded checksum. This catches a program that rewrites a
    /// file and then restores its modification time.
    pub(crate) fn check_checksum(&self, found: u32) -> Result<()> {
        if self.checksum.is_none_or(|checksum| checksum == found) {
            return Ok(());
        }
        Err(Error::corrupt(
            "the file has changed since it was adopted, although its size and time have not; \
             restore it, or `touch` it and run `adopt` to take its new rows",
        ))
    }
}

/// Fails unless the file still has `stamp`: its size and its modification time or ETag. Success
/// shows that reads made before this call also saw that version of the file.
pub(crate) async fn check_stamp(context: &Context, location: &str, stamp: &str) -> Result<()> {
    let Some(file) = context.storage().stat(location).await? else {
        let message = "the adopted file does not exist any more; restore it, or run `adopt`";
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    let found = stamp_of(&file, context.storage().is_local(location));
    // Ignore quotes: Azure puts them around the ETag in a HEAD reply, but not in a listing.
    if found.replace('"', "") == stamp.replace('"', "") { Ok(()) } else { Err(changed()) }
}

/// Reads the last [`CHECKSUMMED_BYTES`] of a file of `size` bytes, and returns their CRC-32.
pub(crate) async fn read_checksum(storage: &Storage, location: &str, size: u64) -> Result<u32> {
    let tail = size.saturating_sub(CHECKSUMMED_BYTES)..size;
    Ok(crc32fast::hash(&storage.read_ranges(location, &[tail]).await?.concat()))
}

fn changed() -> Error {
    Error::corrupt(
        "the file has changed since this snapshot adopted it; restore it with its time, or run \
         `adopt` to take its new rows into a new snapshot",
    )
}

/// Lists the ledgers that the table refers to, oldest first. Each comes with the first sequence
/// number to which it applies.
fn ledgers_by_age(metadata: &TableMetadata, main_ledger: Option<String>) -> Vec<(String, i64)> {
    let mut snapshots: Vec<_> = metadata.snapshots().iter().collect();
    snapshots.sort_by_key(|it| (it.sequence_number, it.timestamp_ms));
    let mut ledgers = Vec::new();
    for snapshot in snapshots {
        let names = snapshot.summary.values().flat_map(|text| ledgers_named_in(text));
        let names = names.filter(|name| name.starts_with(PREFIX));
        ledgers.extend(names.map(|name| (name.to_owned(), snapshot.sequence_number)));
    }
    // All the snapshots that named the main branch's ledger may have expired. So add that ledger
    // too, as the newest.
    let after_snapshots = ledgers.last().map_or(0, |(_, since)| since + 1);
    ledgers.extend(main_ledger.map(|name| (name, after_snapshots)));
    let mut seen = foldhash::HashSet::default();
    ledgers.retain(|(name, _)| seen.insert(name.clone()));
    ledgers
}
