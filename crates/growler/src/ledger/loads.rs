//! The record of the source files that a table has loaded, which lets a job load each file once. A
//! source file is a user's file whose rows are copied into the table.
//!
//! The record is a list of Parquet files, called segments, oldest first. The list is stored in a
//! checkpoint, which is a named value that is committed with a snapshot, so it changes atomically
//! with the rows. A commit adds one segment, and merges the smallest earlier segments into it. So
//! the list stays short, and few commits rewrite much.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::future::try_join_all;
use growler_format::{Error, ErrorKind, Result, Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};

use super::rows::{decode_rows, encode_rows};
use crate::io::Context;
use crate::io::storage::NewFiles;

/// The name of the checkpoint that lists a branch's segments, separated by spaces.
pub(crate) const LOADS_CHECKPOINT: &str = "growler.loaded";
/// The start of a segment's path. The segment's number of rows, `-`, a UUID and `.parquet` follow.
pub(super) const PREFIX: &str = "metadata/_loaded-";
const COLUMNS: &str = "source struct<location: string, size: long, stamp: string, checksum: long>, \
    is_read boolean, snapshot_id long, loaded_at_ms long";
/// Each segment has at least this many times the rows of the next.
const GROWTH: usize = 4;

/// The summary key of a snapshot that loaded files without recording them. Its value is the number
/// of files, followed by three hashes (fingerprints) for each of up to `MOST_FINGERPRINTS` files.
pub(crate) const FINGERPRINTS_KEY: &str = "growler.source-files";
const MOST_FINGERPRINTS: usize = 16;

/// One version of a file whose rows are loaded into a table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The file's [canonical](crate::FileIo::canonical) location, under which it is recorded.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// Text that changes when the file is written again, such as an ETag. If it has a `;`, the text
    /// before that must identify the file even after it is renamed.
    pub stamp: String,
    /// The CRC-32 of the file's bytes, if it was computed.
    pub checksum: Option<u32>,
}

impl SourceFile {
    /// The location without a compression suffix such as `.gz`. It stays the same when the file is
    /// compressed.
    pub fn plain_location(&self) -> &str {
        let is_compression =
            |ending: &str| ["gz", "gzip", "zst", "zstd"].contains(&&*ending.to_ascii_lowercase());
        match self.location.rsplit_once('.') {
            Some((plain, ending)) if is_compression(ending) => plain,
            _ => &self.location,
        }
    }

    /// The part of the stamp that identifies the file under any name, if it has one.
    pub fn identity(&self) -> Option<&str> {
        Some(self.stamp.split_once(';')?.0)
    }

    /// Returns three hashes: of the file's location and stamp together, of its plain location, and
    /// of its identity.
    fn fingerprints(&self) -> [String; 3] {
        let version = format!("{} {}", self.location, self.stamp);
        [&version, self.plain_location(), self.identity().unwrap_or(&version)].map(|text| {
            let hash = murmur3::murmur3_x64_128(&mut text.as_bytes(), 0).unwrap_or_default();
            format!("{:012x}", hash as u64 >> 16)
        })
    }
}

/// What a table has recorded of one source file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoadedFile {
    /// The file, as it was when it was recorded.
    pub source: SourceFile,
    /// Whether the file's rows were read. If not, the commit only recorded the file as loaded.
    pub is_read: bool,
    /// The snapshot that recorded it, which may have expired since.
    pub snapshot_id: i64,
    /// When it was recorded, in milliseconds since 1970.
    pub loaded_at_ms: i64,
}

/// A commit that loaded source files without recording them. Its snapshot's summary has hashes that
/// identify up to 16 of the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnrecordedLoad {
    /// The commit's snapshot.
    pub snapshot_id: i64,
    /// How many files it loaded.
    pub files: usize,
    /// Whether [`Loads::unrecorded`] recognises every file that the commit loaded.
    pub knows_all: bool,
    /// Whether the commit loaded exactly the version of the file that was looked up. If not, the
    /// file seems to have been changed, compressed or moved since.
    pub is_same_version: bool,
}

/// The source files that one version of a branch has loaded, as
/// [`Table::loads`](crate::Table::loads) returns them.
#[derive(Clone, Debug, Default)]
pub struct Loads {
    head: Option<i64>,
    segments: Vec<String>,
    files: Vec<LoadedFile>,
    /// For each location, the position of its latest entry in `files`.
    latest: HashMap<String, usize>,
    by_fingerprint: HashMap<String, UnrecordedLoad>,
}

impl Loads {
    /// Reads the record of loaded files. `checkpoint` is the value of [`LOADS_CHECKPOINT`] at
    /// `head`, which lists the record's segments.
    pub(crate) async fn read(
        context: &Context,
        metadata: &TableMetadata,
        head: &Arc<Snapshot>,
        checkpoint: Option<&str>,
    ) -> Result<Self> {
        let segments = segments_in(checkpoint);
        let files = read_segments(context, metadata, &segments).await?;
        let locations = files.iter().map(|file| file.source.location.clone());
        let latest = locations.zip(0..).collect();
        let mut loads =
            Self { head: Some(head.snapshot_id), latest, files, segments, ..Self::default() };
        for snapshot in metadata.ancestry(head) {
            let Some(text) = snapshot.summary.get(FINGERPRINTS_KEY) else { continue };
            let mut words = text.split(' ');
            let files = words.next().and_then(|count| count.parse().ok()).unwrap_or(usize::MAX);
            let load = UnrecordedLoad {
                snapshot_id: snapshot.snapshot_id,
                files,
                knows_all: words.clone().count() / 3 == files,
                is_same_version: false,
            };
            loads.by_fingerprint.extend(words.map(|it| (it.to_owned(), load)));
        }
        Ok(loads)
    }

    /// Every record, oldest first. A file that was loaded again has several.
    pub fn files(&self) -> &[LoadedFile] {
        &self.files
    }

    /// The latest record of the file at a canonical location.
    pub fn get(&self, location: &str) -> Option<&LoadedFile> {
        self.latest.get(location).map(|position| &self.files[*position])
    }

    /// Returns a commit that loaded `file`, or a likely earlier form of the file, without recording
    /// it. A commit is found only if it [named its sources](crate::Write::sources) and its snapshot
    /// has not expired.
    pub fn unrecorded(&self, file: &SourceFile) -> Option<UnrecordedLoad> {
        let [version, place, identity] =
            file.fingerprints().map(|it| self.by_fingerprint.get(&it).copied());
        version.map(|load| UnrecordedLoad { is_same_version: true, ..load }).or(place).or(identity)
    }

    /// Returns the new entries that a commit should add to this record. `read` has the files whose
    /// rows the commit loads. `skipped` has the files that it records as loaded without reading
    /// them.
    pub fn adding(&self, read: Vec<SourceFile>, skipped: Vec<SourceFile>) -> NewLoads {
        let files = [(read, true), (skipped, false)].into_iter();
        let files =
            files.flat_map(|(files, is_read)| files.into_iter().map(move |it| (it, is_read)));
        let seen = Seen {
            head: self.head,
            segments: self.segments.clone(),
            records: self.files.len(),
            last_recorded_in: self.files.last().map(|it| it.snapshot_id),
        };
        NewLoads {
            seen,
            files: files.map(|(source, is_read)| NewLoad { source, is_read }).collect(),
        }
    }
}

/// Source files for a commit to [record as loaded](crate::Write::record_loads).
#[derive(Clone, Debug, Default)]
pub struct NewLoads {
    seen: Seen,
    files: Vec<NewLoad>,
}

/// The version of the record of loaded files that the caller saw when it chose what to load.
#[derive(Clone, Debug, Default)]
struct Seen {
    head: Option<i64>,
    segments: Vec<String>,
    records: usize,
    last_recorded_in: Option<i64>,
}

#[derive(Clone, Debug)]
struct NewLoad {
    source: SourceFile,
    is_read: bool,
}

impl NewLoads {
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Adds the files of `other`. The commit then checks all the files for conflicts since the
    /// older of the two `Seen` versions.
    pub(crate) fn extend(&mut self, other: Self) {
        if self.is_empty() || other.seen.records < self.seen.records {
            self.seen = other.seen;
        }
        self.files.extend(other.files);
    }

    /// Writes the segment for one attempt at a commit, and returns the checkpoint's new value.
    /// `checkpoint` is the old value, at the snapshot `parent` that the attempt builds on.
    ///
    /// Loads of other files do not conflict with this one, so that jobs with different sources can
    /// share a table.
    pub(crate) async fn write(
        &self,
        context: &Context,
        metadata: &TableMetadata,
        parent: Option<&Arc<Snapshot>>,
        checkpoint: Option<&str>,
        snapshot_id: i64,
        new_files: &NewFiles,
    ) -> Result<String> {
        let mut segments = segments_in(checkpoint);
        self.check_history(metadata, parent)?;
        let kept = segments.iter().zip(&self.seen.segments).take_while(|(a, b)| a == b).count();
        let recent = read_segments(context, metadata, &segments[kept..]).await?;
        self.check_records(segments[..kept].iter().map(|it| rows_of(it)).sum(), &recent)?;

        let mut rows = self.files.len();
        let mut merged = Vec::new();
        while let Some(last) = segments.pop_if(|last| rows_of(last) < GROWTH * rows) {
            rows += rows_of(&last);
            merged.insert(0, last);
        }
        let mut files = read_segments(context, metadata, &merged).await?;
        let loaded_at_ms = context.runtime().now_ms();
        files.extend(self.files.iter().cloned().map(|NewLoad { source, is_read }| LoadedFile {
            source,
            is_read,
            snapshot_id,
            loaded_at_ms,
        }));
        let name = format!("{PREFIX}{}-{}.parquet", files.len(), context.runtime().uuid());
        let bytes = context.runtime().compute(move || encode_rows(COLUMNS, files)).await?;
        new_files.write(&format!("{}/{name}", metadata.location()), bytes).await?;
        segments.push(name);
        Ok(segments.join(" "))
    }

    /// Fails if a file is to be recorded without being read, and the head that the caller saw is no
    /// longer in the branch's history. The commit that loaded that file's rows may have been rolled
    /// back.
    fn check_history(
        &self,
        metadata: &TableMetadata,
        parent: Option<&Arc<Snapshot>>,
    ) -> Result<()> {
        let mut ancestors = parent.into_iter().flat_map(|parent| metadata.ancestry(parent));
        let is_kept = |head| ancestors.any(|it| it.snapshot_id == head);
        match self.files.iter().find(|it| !it.is_read) {
            Some(file) if !self.seen.head.is_none_or(is_kept) => Err(file.rolled_back()),
            _ => Ok(()),
        }
    }

    /// Fails if another commit has recorded one of the files, under any name, since the caller read
    /// the record of loaded files. `recent` holds that record's current entries, except that the
    /// oldest `before` entries are left out.
    fn check_records(&self, before: usize, recent: &[LoadedFile]) -> Result<()> {
        let unseen = recent.split_at_checked(self.seen.records.saturating_sub(before));
        let is_seen = |last: &LoadedFile| Some(last.snapshot_id) == self.seen.last_recorded_in;
        let Some((_, unseen)) = unseen.filter(|(seen, _)| seen.last().is_none_or(is_seen)) else {
            return self.files.first().map_or(Ok(()), |file| Err(file.rolled_back()));
        };
        fn names(file: &SourceFile) -> impl Iterator<Item = &str> {
            [file.plain_location()].into_iter().chain(file.identity())
        }
        let taken: HashSet<&str> = unseen.iter().flat_map(|it| names(&it.source)).collect();
        match self.files.iter().find(|it| names(&it.source).any(|name| taken.contains(name))) {
            Some(file) => Err(file.conflict("another writer has loaded it meanwhile")),
            None => Ok(()),
        }
    }
}

impl NewLoad {
    fn conflict(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Conflict, cause).in_file(&self.source.location)
    }

    fn rolled_back(&self) -> Error {
        self.conflict("the branch has been rolled back since its loaded files were looked up")
    }
}

/// Returns the summary entry by which a later job recognises `files`, which a commit loads without
/// recording them.
pub(crate) fn fingerprints(files: &[SourceFile]) -> Option<(String, String)> {
    let step = files.len().div_ceil(MOST_FINGERPRINTS).max(1);
    let some = files.iter().step_by(step).flat_map(SourceFile::fingerprints);
    let words: Vec<String> = [files.len().to_string()].into_iter().chain(some).collect();
    (!files.is_empty()).then(|| (FINGERPRINTS_KEY.to_owned(), words.join(" ")))
}

fn segments_in(checkpoint: Option<&str>) -> Vec<String> {
    checkpoint.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

fn rows_of(segment: &str) -> usize {
    let rows = segment.strip_prefix(PREFIX).and_then(|rest| rest.split('-').next()?.parse().ok());
    rows.map_or(0, |rows: u32| rows as usize)
}

async fn read_segments(
    context: &Context,
    metadata: &TableMetadata,
    segments: &[String],
) -> Result<Vec<LoadedFile>> {
    let read = async |name: &String| {
        let location = format!("{}/{name}", metadata.location());
        let expected = rows_of(name);
        let decode = move |bytes| {
            let mut files = Vec::new();
            decode_rows(bytes, &["source"], |file| files.push(file))?;
            match files.len() == expected {
                true => Ok(files),
                false => Err(Error::corrupt("it does not have the rows that its name says")),
            }
        };
        let reading = context.storage().read_and_decode(&location, context.runtime(), decode);
        let explain = |cause: &str| format!("{cause}; it records which files the table has loaded");
        reading.await.map_err(|error| error.map_message(explain))
    };
    Ok(try_join_all(segments.iter().map(read)).await?.into_iter().flatten().collect())
}
