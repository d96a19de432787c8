//! Comparing an input's files with a table's record of the files that it has loaded.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use growler::{Error, ErrorKind, LoadedFile, Loads, Result, SourceFile};
use growler_format::words::count;

use crate::file::InputFile;
use crate::options::{Changed, NewOnly};
use crate::source::{Compression, Source};

const CHECKSUMS_AT_ONCE: usize = 4;

/// The files that a commit records.
#[derive(Default)]
pub(super) struct Choice {
    /// The files whose rows it loads, each with its record.
    pub(super) read: Vec<(Arc<InputFile>, SourceFile)>,
    /// The files whose rows the table already has, though not under this name or stamp.
    pub(super) skipped: Vec<SourceFile>,
    /// The number of files that have gone since they were listed.
    pub(super) vanished: usize,
}

/// Decides what to do with each file. One that is as it was when it was loaded is not opened.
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
    let with_checksums = stream::iter(others).map(|file| {
        file.source.context.io.clone().run_blocking(move || match file.source.stored.checksum() {
            Ok(checksum) => {
                Ok(Some((SourceFile { checksum, ..file.source.stored.version.clone() }, file)))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.in_file(&file.source.name)),
        })
    });
    let mut with_checksums = with_checksums.buffered(CHECKSUMS_AT_ONCE).boxed();
    let mut history = History { loads, by_contents: None };
    let mut choice = Choice::default();
    while let Some(found) = with_checksums.try_next().await? {
        let Some((version, file)) = found else {
            choice.vanished += 1;
            continue;
        };
        match !settings.mark_loaded
            && history.is_wanted(&file.source, &version, settings.changed)?
        {
            true => choice.read.push((file, version)),
            false => choice.skipped.push(version),
        }
    }
    Ok(choice)
}

struct History<'a> {
    loads: &'a Loads,
    /// The loaded local files by stamp and checksum, once a new local file has needed them.
    by_contents: Option<HashMap<(&'a str, u32), &'a LoadedFile>>,
}

impl<'a> History<'a> {
    /// Whether to read the rows of a file that is not recorded as `version`. Fails if they could be
    /// doubled, unless `changed` says what to do.
    fn is_wanted(
        &mut self,
        source: &Source,
        version: &SourceFile,
        changed: Option<Changed>,
    ) -> Result<bool> {
        let wording = source.context.options.wording;
        let (earlier, doubt) = match (
            self.loads.get(&version.location),
            self.loads.unrecorded(version),
        ) {
            (Some(earlier), _) if has_same_contents(&earlier.source, version) => return Ok(false),
            (_, Some(load)) if load.knows_all => return Ok(false),
            (_, Some(load)) => {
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
            (Some(earlier), None) => (earlier, "it has changed since it was loaded".to_owned()),
            (None, None) => match self.under_another_name(version) {
                Some(earlier) => (
                    earlier,
                    format!("it seems to be {}, which was loaded", earlier.source.location),
                ),
                None => return Ok(true),
            },
        };
        let [skip, load] = ["skip", "load"].map(|choice| wording.set("changed", choice));
        let refusal = format!(
            "{doubt} in snapshot {}; put it back as it was, or remove it, or give {skip} to keep the \
             rows that were loaded, or {load} to load it again whole",
            earlier.snapshot_id
        );
        changed
            .map(|it| it == Changed::Load)
            .ok_or_else(|| Error::invalid(refusal).in_file(&source.name))
    }

    /// Finds the loaded file that a new one was made from, by compressing, unpacking or moving it.
    fn under_another_name(&mut self, file: &SourceFile) -> Option<&'a LoadedFile> {
        let loads = self.loads;
        let (_, stem) = Compression::by_name(&file.location);
        let repacked =
            ["", ".gz", ".zst"].iter().find_map(|ending| loads.get(&format!("{stem}{ending}")));
        repacked.or_else(|| {
            let key = (&*file.stamp, file.checksum?);
            let by_contents = self.by_contents.get_or_insert_with(|| {
                let files = loads.files().iter();
                files
                    .filter_map(|it| Some(((&*it.source.stamp, it.source.checksum?), it)))
                    .collect()
            });
            let earlier = *by_contents.get(&key)?;
            // A file that is still in its place has been copied, and a copy is a file of its own.
            let path = earlier.source.location.strip_prefix("file://")?;
            (!Path::new(path).exists()).then_some(earlier)
        })
    }
}

/// Whether a local file has only been touched, or written again with the same bytes.
fn has_same_contents(earlier: &SourceFile, now: &SourceFile) -> bool {
    now.checksum.is_some() && (earlier.size, earlier.checksum) == (now.size, now.checksum)
}
