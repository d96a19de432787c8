//! Comparing an input's files with a table's record of the files that it has loaded.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use futures::{StreamExt, TryStreamExt, stream};
use growler::{Error, ErrorKind, LoadedFile, Loads, Result, SourceFile};
use growler_format::words::count;

use crate::file::InputFile;
use crate::options::{Changed, NewOnly};
use crate::source::{Contents, Source, inode, is_still_on_disk, size_and_checksum, written_at};

const CHECKSUMS_AT_ONCE: usize = 4;

/// The files that a commit will record as loaded.
#[derive(Default)]
pub(super) struct Choice {
    /// The files whose rows the commit loads, each with the record to store for it.
    pub(super) read: Vec<(Arc<InputFile>, SourceFile)>,
    /// The files to record without reading, since the table has their rows under another name or
    /// stamp, or the options say to skip them.
    pub(super) skipped: Vec<SourceFile>,
    /// The number of files that have disappeared since they were listed.
    pub(super) vanished: usize,
}

/// Decides whether to read or skip each file. A file that is unchanged since it was loaded is left
/// out without being opened.
pub(super) async fn choose(
    files: &[Arc<InputFile>],
    loads: &Loads,
    settings: NewOnly,
) -> Result<Choice> {
    let is_loaded = |file: &SourceFile| {
        loads.get(&file.location).is_some_and(|it| it.source.stamp == file.stamp)
    };
    let others: Vec<_> =
        files.iter().filter(|file| !is_loaded(&file.source.stored.version)).cloned().collect();
    let mut choice = Choice::default();
    if others.is_empty() {
        return Ok(choice);
    }
    let history = History::new(loads, files);
    let is_plain = |it: &LoadedFile| it.source.checksum.is_some() && !is_compressed(&it.source);
    let unpacks = loads.files().iter().any(is_plain);
    let examining = Vec::from_iter(others.into_iter().map(|file| {
        let on_same_inode = history.on_inode_of(&file.source.stored.version).cloned();
        (file, on_same_inode)
    }));
    let examining = stream::iter(examining).map(|(file, on_same_inode)| {
        let io = file.source.context.io.clone();
        io.run_blocking(move || match Examined::new(&file.source, on_same_inode, unpacks) {
            Ok(examined) => Ok(Some((examined, file))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.in_file(&file.source.name)),
        })
    });
    let mut examining = examining.buffered(CHECKSUMS_AT_ONCE).boxed();
    while let Some(found) = examining.try_next().await? {
        let Some((examined, file)) = found else {
            choice.vanished += 1;
            continue;
        };
        let is_wanted = !settings.mark_loaded
            && history.is_wanted(&file.source, &examined, settings.changed)?;
        let version = examined.version;
        match is_wanted {
            true => choice.read.push((file, version)),
            false => choice.skipped.push(version),
        }
    }
    Ok(choice)
}

/// What the bytes of a file show.
struct Examined {
    /// The file's version, with its checksum.
    version: SourceFile,
    /// The table's record of this same file on disk, perhaps under an earlier name. It is set only
    /// if the file has the recorded inode and still starts with the recorded bytes.
    former: Option<LoadedFile>,
    /// Like `version`, but with the size and checksum that a compressed file has once unpacked.
    unpacked: SourceFile,
}

impl Examined {
    /// `unpacks` says whether the table has loaded any file of which this could be a compressed copy.
    fn new(source: &Arc<Source>, on_same_inode: Option<LoadedFile>, unpacks: bool) -> Result<Self> {
        let stored = &source.stored;
        let version = SourceFile { checksum: stored.checksum()?, ..stored.version.clone() };
        let former = match on_same_inode {
            Some(earlier) if stored.continues(&earlier.source)? => Some(earlier),
            _ => None,
        };
        let mut unpacked = version.clone();
        // A file that cannot be unpacked is reported when it is read, if it is.
        let unpack = || size_and_checksum(Contents::open(source.clone())?.bytes()?);
        if unpacks
            && version.checksum.is_some()
            && is_compressed(&version)
            && let Ok((size, checksum)) = unpack()
        {
            unpacked = SourceFile { size, checksum: Some(checksum), ..unpacked };
        }
        Ok(Self { version, former, unpacked })
    }
}

struct History<'a> {
    loads: &'a Loads,
    /// All the files of the input.
    files: &'a [Arc<InputFile>],
    /// Maps each hash from [`likenesses`] and [`repackings`] to the latest record that has it.
    by_likeness: HashMap<u64, &'a LoadedFile>,
    /// The latest record of a local file for each inode.
    by_inode: HashMap<&'a str, &'a LoadedFile>,
}

impl<'a> History<'a> {
    fn new(loads: &'a Loads, files: &'a [Arc<InputFile>]) -> Self {
        let keyed = |it: &'a LoadedFile| {
            let hashes = likenesses(&it.source).into_iter().chain(repackings(&it.source));
            hashes.flatten().map(move |hash| (hash, it))
        };
        let by_likeness = loads.files().iter().flat_map(keyed).collect();
        let by_inode = loads.files().iter().filter_map(|it| Some((inode(&it.source)?, it)));
        Self { loads, files, by_likeness, by_inode: by_inode.collect() }
    }

    fn on_inode_of(&self, file: &SourceFile) -> Option<&'a LoadedFile> {
        self.by_inode.get(inode(file)?).copied()
    }

    /// Whether to read the rows of a file whose current `version` the table has not recorded. Fails
    /// if reading could duplicate rows, unless `changed` says what to do.
    fn is_wanted(
        &self,
        source: &Source,
        Examined { version, former, unpacked }: &Examined,
        changed: Option<Changed>,
    ) -> Result<bool> {
        let wording = source.context.options.wording;
        let [renamed, look_alikes @ ..] =
            likenesses(version).map(|key| self.by_likeness.get(&key?).copied());
        let has_same_rows = |earlier: &SourceFile| {
            has_same_contents(earlier, version)
                && folder_columns(earlier) == folder_columns(version)
        };
        let is_only_renamed =
            renamed.into_iter().chain(former).any(|earlier| has_same_rows(&earlier.source));
        let doubt = match (self.loads.get(&version.location), self.loads.unrecorded(version)) {
            (Some(earlier), _) if has_same_contents(&earlier.source, version) => return Ok(false),
            _ if is_only_renamed => return Ok(false),
            (_, Some(load)) if load.is_same_version && load.knows_all => return Ok(false),
            (None, Some(load)) if !load.knows_all => {
                let [new_only, mark_loaded] =
                    ["new_only", "mark_loaded"].map(|name| wording.of(name));
                let cause = format!(
                    "snapshot {} loaded it among {} without {new_only}, so the table has no record of \
                     which they were; run this once on those files with {mark_loaded}",
                    load.snapshot_id,
                    count(load.files as u64, "file")
                );
                return Err(Error::invalid(cause).in_file(&source.name));
            }
            _ if let Some(LoadedFile { source, snapshot_id, .. }) = former
                && source.size < version.size
                && source.location != version.location =>
            {
                format!(
                    "it is {}, and has grown since snapshot {snapshot_id} recorded it",
                    source.location
                )
            }
            (Some(earlier), _) => {
                format!("it has changed since snapshot {} recorded it", earlier.snapshot_id)
            }
            (None, Some(load)) => {
                format!(
                    "it seems to have changed or moved since snapshot {} loaded it",
                    load.snapshot_id
                )
            }
            (None, None) => match self.original(unpacked, look_alikes).or(former.as_ref()) {
                Some(LoadedFile { source, snapshot_id, .. }) => {
                    format!(
                        "it seems to be {}, which snapshot {snapshot_id} recorded",
                        source.location
                    )
                }
                None => return Ok(true),
            },
        };
        let [skip, load] = ["skip", "load"].map(|choice| wording.set("changed", choice));
        let refusal = format!(
            "{doubt}; put it back as it was, or remove it, or give {skip} to keep the rows that were \
             loaded, or {load} to load it again whole"
        );
        changed
            .map(|it| it == Changed::Load)
            .ok_or_else(|| Error::invalid(refusal).in_file(&source.name))
    }

    /// Picks the loaded file that `file` was probably made from, by compressing or moving it.
    fn original(
        &self,
        file: &SourceFile,
        [same_place, same_time, same_bytes, same_name]: [Option<&'a LoadedFile>; 4],
    ) -> Option<&'a LoadedFile> {
        let is_repacked = |it: &&LoadedFile| is_compressed(&it.source) != is_compressed(file);
        let renamed_too =
            repackings(file).map(|key| self.by_likeness.get(&key?).copied().filter(is_repacked));
        // A match counts as a move only if the loaded file has gone. If that file is still in its
        // place, `file` is a copy, and a copy counts as a new file.
        let has_gone = |LoadedFile { source, .. }: &&LoadedFile| {
            let listed = self.files.iter().map(|it| &it.source.stored.version);
            !is_still_on_disk(source) && !{ listed }.any(|it| it == source)
        };
        let mut moved = [same_bytes, same_name].into_iter().chain(renamed_too).flatten();
        same_place.or(same_time.filter(is_repacked)).or_else(|| moved.find(has_gone))
    }
}

/// Returns five hashes by which to recognize a file after its location changes. Each hash survives
/// one kind of change. In order: renaming a local file; compressing a file in place; compressing
/// and moving a local file; moving a local file to another disk; and moving a file by copying it,
/// as an object store does.
fn likenesses(file: &SourceFile) -> [Option<u64>; 5] {
    let hasher = FixedState::default();
    let plain = file.plain_location();
    let name = plain.rsplit('/').next();
    let bytes = (file.size, file.checksum, file.checksum.is_none().then_some(&file.stamp));
    [
        file.identity().map(|identity| hasher.hash_one((0, identity, bytes))),
        Some(hasher.hash_one((1, plain))),
        written_at(file).map(|time| hasher.hash_one((2, name, time))),
        written_at(file).map(|time| hasher.hash_one((3, bytes, time))),
        Some(hasher.hash_one((4, bytes, name, folder_columns(file)))),
    ]
}

/// Returns two hashes by which to recognize a local file that was both renamed and compressed or
/// unpacked. One is of its time, which `gzip` keeps. The other is of its bytes, once unpacked.
fn repackings(file: &SourceFile) -> [Option<u64>; 2] {
    let hasher = FixedState::default();
    [
        written_at(file).map(|time| hasher.hash_one((5, time))),
        file.checksum.map(|sum| hasher.hash_one((6, file.size, sum, folder_columns(file)))),
    ]
}

fn is_compressed(file: &SourceFile) -> bool {
    file.plain_location() != file.location
}

/// The `name=value` folders in a file's path. They add values to its rows, so identical files in
/// `day=1` and `day=2` hold different rows.
fn folder_columns(file: &SourceFile) -> Vec<&str> {
    let folders = file.location.rsplit('/').skip(1);
    folders.filter(|folder| folder.contains('=')).collect()
}

/// Whether two versions have the same size and checksum. Only local files have a checksum, so this
/// is false for a file in a store.
fn has_same_contents(earlier: &SourceFile, now: &SourceFile) -> bool {
    now.checksum.is_some() && (earlier.size, earlier.checksum) == (now.size, now.checksum)
}
