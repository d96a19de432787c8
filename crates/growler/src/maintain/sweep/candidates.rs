//! The set of files that snapshot expiry or orphan file removal may delete. If their locations do
//! not fit in the memory budget, the files are handled in several passes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The memory that one candidate takes, not counting the text of its location.
const ENTRY_BYTES: usize = 160;
/// The least memory for one pass, however small the budget.
const FEWEST_BYTES: usize = 16 << 10;
/// The longest chain of symbolic links to follow. Operating systems give up before this length.
const MOST_LINKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FileKind {
    Data,
    Deletes,
    Metadata,
    /// A `*.metadata.json` file.
    TableVersion,
}

pub(crate) struct Candidate {
    pub(crate) kind: FileKind,
    pub(crate) size: u64,
}

/// The candidates for deletion in one pass, by canonical location.
///
/// A pass takes only the files whose location has a hash in the range `hashes`. The range is halved
/// whenever the files outgrow the budget. [`Candidates::rest`] starts the next pass, for the hashes
/// above the range.
pub(crate) struct Candidates {
    files: BTreeMap<String, Candidate>,
    hashes: RangeInclusive<u64>,
    bytes: usize,
    budget: usize,
}

impl Candidates {
    pub(crate) fn new(memory: usize) -> Self {
        let budget = (memory / 2).max(FEWEST_BYTES);
        Self { files: BTreeMap::new(), hashes: 0..=u64::MAX, bytes: 0, budget }
    }

    pub(crate) fn insert(&mut self, location: String, kind: FileKind, size: u64) {
        let bytes = location.len() + ENTRY_BYTES;
        if self.hashes.contains(&hash(&location))
            && self.files.insert(location, Candidate { kind, size }).is_none()
        {
            self.bytes += bytes;
        }
        while self.bytes > self.budget && self.hashes.start() < self.hashes.end() {
            let start = *self.hashes.start();
            let end = *self.hashes.end();
            self.hashes = start..=start.midpoint(end);
            self.files.retain(|location, _| self.hashes.contains(&hash(location)));
            self.bytes = self.files.keys().map(|location| location.len() + ENTRY_BYTES).sum();
        }
    }

    pub(crate) fn remove(&mut self, location: &str) {
        self.files.remove(location);
    }

    /// Takes a file that is still needed out of the set. If the file is a symbolic link, the files
    /// that it leads to are taken out too.
    pub(crate) fn keep(&mut self, location: &str) {
        self.remove(location);
        // Also keep the location with each `//` reduced to `/`, since Hadoop and some stores put
        // the file under that key.
        if let Some((scheme, rest)) = location.split_once("://").filter(|it| it.1.contains("//")) {
            let levels: Vec<&str> = rest.split('/').filter(|level| !level.is_empty()).collect();
            self.remove(&format!("{scheme}://{}", levels.join("/")));
        }
        if !self.files.is_empty() {
            let targets = std::iter::successors(link_target(location), |link| link_target(link));
            targets.take(MOST_LINKS).for_each(|target| self.remove(&target));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.files.len()
    }

    pub(crate) fn contains(&self, location: &str) -> bool {
        self.files.contains_key(location)
    }

    pub(crate) fn of_kind(&self, kind: FileKind) -> impl Iterator<Item = &String> {
        self.files.iter().filter(move |(_, file)| file.kind == kind).map(|(location, _)| location)
    }

    pub(crate) fn take(&mut self) -> BTreeMap<String, Candidate> {
        std::mem::take(&mut self.files)
    }

    /// Returns an empty set for the next pass, or `None` if this pass covered all remaining hashes.
    pub(crate) fn rest(&self) -> Option<Self> {
        let hashes = self.hashes.end().checked_add(1)?..=u64::MAX;
        Some(Self { files: BTreeMap::new(), hashes, bytes: 0, budget: self.budget })
    }
}

/// Hashes a location. Every `*.metadata.json` file gets 0, which puts them all in the first pass,
/// so that they can be deleted oldest first.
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
