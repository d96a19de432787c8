//! The files that may have to go, as many at a time as the memory budget has room for.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::path::Path;

/// What an entry takes besides its location, here and on its way to deletion.
const ENTRY_BYTES: usize = 160;
/// However small the budget, a share holds this much.
const FEWEST_BYTES: usize = 16 << 10;
/// No system follows a longer chain of symbolic links.
const MOST_LINKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Data,
    Deletes,
    Metadata,
    /// A `*.metadata.json` file.
    Version,
}

/// The kinds and sizes of files, by canonical location. It holds only those whose hash is in its
/// share, which narrows whenever they outgrow the budget.
pub(crate) struct Candidates {
    files: BTreeMap<String, (Kind, u64)>,
    share: RangeInclusive<u64>,
    bytes: usize,
    budget: usize,
}

impl Candidates {
    pub(crate) fn new(memory: usize) -> Self {
        let budget = (memory / 2).max(FEWEST_BYTES);
        Self { files: BTreeMap::new(), share: 0..=u64::MAX, bytes: 0, budget }
    }

    pub(crate) fn insert(&mut self, location: String, kind: Kind, size: u64) {
        let bytes = location.len() + ENTRY_BYTES;
        if self.share.contains(&hash(&location))
            && self.files.insert(location, (kind, size)).is_none()
        {
            self.bytes += bytes;
        }
        while self.bytes > self.budget && self.share.start() < self.share.end() {
            let (start, end) = (*self.share.start(), *self.share.end());
            self.share = start..=start.midpoint(end);
            self.files.retain(|location, _| self.share.contains(&hash(location)));
            self.bytes = self.files.keys().map(|location| location.len() + ENTRY_BYTES).sum();
        }
    }

    pub(crate) fn remove(&mut self, location: &str) {
        self.files.remove(location);
    }

    /// Removes a file that is needed and, if it is a symbolic link, all that it leads to.
    pub(crate) fn keep(&mut self, location: &str) {
        self.remove(location);
        if !self.files.is_empty() {
            let targets = std::iter::successors(link_target(location), |it| link_target(it));
            targets.take(MOST_LINKS).for_each(|target| self.remove(&target));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.files.len()
    }

    pub(crate) fn contains(&self, location: &str) -> bool {
        self.files.contains_key(location)
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &String> {
        self.files.iter().filter(move |(_, file)| file.0 == kind).map(|(location, _)| location)
    }

    pub(super) fn take(&mut self) -> BTreeMap<String, (Kind, u64)> {
        std::mem::take(&mut self.files)
    }

    /// An empty set for the files that this one had no room for, if there may be any.
    pub(crate) fn rest(&self) -> Option<Self> {
        let share = self.share.end().checked_add(1)?..=u64::MAX;
        Some(Self { files: BTreeMap::new(), share, bytes: 0, budget: self.budget })
    }
}

/// Versions must be deleted in order, so they are all in the first share.
fn hash(location: &str) -> u64 {
    match crate::catalog::is_metadata_file(location) {
        true => 0,
        false => foldhash::quality::FixedState::default().hash_one(location),
    }
}

fn link_target(location: &str) -> Option<String> {
    let link = Path::new(location.strip_prefix("file://")?);
    let target = link.parent()?.join(link.read_link().ok()?);
    let target = target.parent()?.canonicalize().ok()?.join(target.file_name()?);
    Some(format!("file://{}", target.display()))
}
