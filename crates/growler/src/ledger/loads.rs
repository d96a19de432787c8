//! The record of the source files that a table has loaded, which lets a job load each file once. A
//! source file is a user's file whose rows are copied into the table.
//!
//! The record is a list of Parquet files, called segments, oldest first. The list is the value of a
//! checkpoint, so it changes atomically with the rows. A commit adds one segment, and merges the
//! smallest ones into it. So the list stays short, and few commits rewrite much.

use std::sync::Arc;

use foldhash::HashMap;
use futures::future::try_join_all;
use growler_format::{Error, ErrorKind, Result, Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};

use super::rows::{decode_rows, encode_rows};
use crate::io::Context;
use crate::io::storage::NewFiles;

/// The name of the checkpoint that lists a branch's segments, separated by spaces.
pub(crate) const LOADS_CHECKPOINT: &str = "growler.loaded";
/// A segment's path is this, its number of rows, `-`, a UUID and `.parquet`.
pub(super) const PREFIX: &str = "metadata/_loaded-";
const COLUMNS: &str = "source struct<location: string, size: long, stamp: string, checksum: long>, \
    is_read boolean, snapshot_id long, loaded_at_ms long";
/// Each segment has at least this many times the rows of the next.
const GROWTH: usize = 4;

/// The summary key of a snapshot that loaded files without recording them. Its value is the number
/// of files, and then the fingerprints of up to `MOST_FINGERPRINTS` of them.
const FINGERPRINTS_KEY: &str = "growler.source-files";
const MOST_FINGERPRINTS: usize = 16;

/// One version of a file whose rows are loaded into a table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The file's [canonical](crate::FileIo::canonical) location, by which it is known.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// Text that changes when the file is written again, such as an ETag.
    pub stamp: String,
    /// The CRC-32 of its bytes, if that was worked out.
    pub checksum: Option<u32>,
}

impl SourceFile {
    fn fingerprint(&self) -> String {
        let text = format!("{} {}", self.location, self.stamp);
        let hash = murmur3::murmur3_x64_128(&mut text.as_bytes(), 0).unwrap_or_default();
        format!("{:016x}", hash as u64)
    }
}

/// What a table has recorded of one source file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoadedFile {
    /// The file, as it was then.
    pub source: SourceFile,
    /// Whether its rows were read. If not, the commit only recorded it as loaded.
    pub is_read: bool,
    /// The snapshot that recorded it, which may have expired since.
    pub snapshot_id: i64,
    /// When it was recorded, in milliseconds since 1970.
    pub loaded_at_ms: i64,
}

/// A commit that loaded source files without recording them. Its snapshot knows a few of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnrecordedLoad {
    /// The commit's snapshot.
    pub snapshot_id: i64,
    /// How many files it loaded.
    pub files: usize,
    /// Whether [`Loads::unrecorded`] recognises every one of them.
    pub knows_all: bool,
}

/// The source files that one version of a branch has loaded, as
/// [`Table::loads`](crate::Table::loads) returns them.
#[derive(Clone, Debug, Default)]
pub struct Loads {
    segments: Vec<String>,
    files: Vec<LoadedFile>,
    /// For each location, the position in `files` of its latest record.
    latest: HashMap<String, usize>,
    by_fingerprint: HashMap<String, UnrecordedLoad>,
}

impl Loads {
    /// Reads the record that `checkpoint`, the value of [`LOADS_CHECKPOINT`] at `head`, names.
    pub(crate) async fn read(
        context: &Context,
        metadata: &TableMetadata,
        head: &Arc<Snapshot>,
        checkpoint: Option<&str>,
    ) -> Result<Self> {
        let segments = segments_in(checkpoint);
        let files = read_segments(context, metadata, &segments).await?;
        let locations = files.iter().map(|file| file.source.location.clone());
        let mut loads =
            Self { latest: locations.zip(0..).collect(), files, segments, ..Self::default() };
        for snapshot in metadata.ancestry(head) {
            let Some(text) = snapshot.summary.get(FINGERPRINTS_KEY) else { continue };
            let mut words = text.split(' ');
            let files = words.next().and_then(|count| count.parse().ok()).unwrap_or(usize::MAX);
            let knows_all = words.clone().count() == files;
            let load = UnrecordedLoad { snapshot_id: snapshot.snapshot_id, files, knows_all };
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

    /// Returns the commit that loaded this very version of `file` without recording it, if the
    /// commit [named its sources](crate::Write::sources) and its snapshot has not expired.
    pub fn unrecorded(&self, file: &SourceFile) -> Option<UnrecordedLoad> {
        self.by_fingerprint.get(&file.fingerprint()).copied()
    }

    /// Starts the addition that a commit makes to this record: the files whose rows it `read`, and
    /// those that it `skipped` but wants recorded as loaded.
    pub fn adding(&self, read: Vec<SourceFile>, skipped: Vec<SourceFile>) -> NewLoads {
        let files = [(read, true), (skipped, false)].into_iter();
        let files =
            files.flat_map(|(files, is_read)| files.into_iter().map(move |it| (it, is_read)));
        let files = files.map(|(source, is_read)| NewLoad {
            seen_in: self.get(&source.location).map(|it| it.snapshot_id),
            source,
            is_read,
        });
        NewLoads { seen_segments: self.segments.clone(), files: files.collect() }
    }
}

/// Source files for a commit to [record as loaded](crate::Write::record_loads).
#[derive(Clone, Debug, Default)]
pub struct NewLoads {
    seen_segments: Vec<String>,
    files: Vec<NewLoad>,
}

#[derive(Clone, Debug)]
struct NewLoad {
    source: SourceFile,
    is_read: bool,
    /// The snapshot of the file's latest record, when the caller looked.
    seen_in: Option<i64>,
}

impl NewLoads {
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Writes the segment for one attempt at a commit, and returns the checkpoint's new value.
    /// `checkpoint` is its value on the version that the attempt builds on.
    ///
    /// Loads of other files do not conflict with this one, so that jobs with different sources can
    /// share a table.
    pub(crate) async fn write(
        &self,
        context: &Context,
        metadata: &TableMetadata,
        checkpoint: Option<&str>,
        snapshot_id: i64,
        new_files: &NewFiles,
    ) -> Result<String> {
        let mut segments = segments_in(checkpoint);
        let unseen = segments.iter().filter(|it| !self.seen_segments.contains(it));
        self.check(&read_segments(context, metadata, &Vec::from_iter(unseen.cloned())).await?)?;

        let mut rows = self.files.len();
        let mut merged = Vec::new();
        while let Some(last) = segments.pop_if(|last| rows_of(last) < GROWTH * rows) {
            rows += rows_of(&last);
            merged.insert(0, last);
        }
        let mut files = read_segments(context, metadata, &merged).await?;
        let loaded_at_ms = context.runtime().now_ms();
        files.extend(self.files.iter().cloned().map(|NewLoad { source, is_read, .. }| {
            LoadedFile { source, is_read, snapshot_id, loaded_at_ms }
        }));
        let name = format!("{PREFIX}{}-{}.parquet", files.len(), context.runtime().uuid());
        let bytes = context.runtime().compute(move || encode_rows(COLUMNS, files)).await?;
        new_files.write(&format!("{}/{name}", metadata.location()), bytes).await?;
        segments.push(name);
        Ok(segments.join(" "))
    }

    /// Fails if another commit has recorded one of the files since the caller looked. `recent` holds
    /// the newest records, oldest first.
    fn check(&self, recent: &[LoadedFile]) -> Result<()> {
        let latest: HashMap<&str, i64> =
            recent.iter().map(|it| (it.source.location.as_str(), it.snapshot_id)).collect();
        for NewLoad { source, seen_in, .. } in &self.files {
            if let Some(id) = latest.get(&*source.location).filter(|id| Some(**id) != *seen_in) {
                let message = format!("another writer has loaded it meanwhile, in snapshot {id}");
                return Err(Error::new(ErrorKind::Conflict, message).in_file(&source.location));
            }
        }
        Ok(())
    }
}

/// Returns the summary entry by which a later job recognises `files`, which a commit loads without
/// recording them.
pub(crate) fn fingerprints(files: &[SourceFile]) -> Option<(String, String)> {
    let step = files.len().div_ceil(MOST_FINGERPRINTS).max(1);
    let some = files.iter().step_by(step).map(SourceFile::fingerprint);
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
