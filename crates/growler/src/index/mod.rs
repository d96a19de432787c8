//! The plan index: a columnar copy of a table's manifest entries. With it, scan planning reads only
//! the statistics of the columns in the filter. `spec/plan-index.md` gives the format.
//!
//! The index consists of a few *parts*. Each is a Parquet file that holds the live entries of some
//! data manifests. A part is never changed. If a part cannot be read, planning reads the manifests
//! instead.
//!
//! ```text
//! write   upkeep → groups (which manifests) → build → rows (by column) → writer → envelope
//! read    plan (which part) → job → pages → summaries (pruning) → files (the survivors)
//! ```

mod build;
mod columns;
mod envelope;
mod files;
mod groups;
mod job;
mod pages;
mod part;
mod plan;
mod rows;
mod summaries;
mod upkeep;
mod writer;

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use futures::{StreamExt, stream};
use growler_format::manifest::{ManifestContent, ManifestFile};
use growler_format::properties::INDEX_MIN_MANIFEST_BYTES;
use growler_format::{PrimitiveType, Result, Snapshot, TableMetadata};

pub(crate) use envelope::PartName;
pub(crate) use groups::Effort;
use part::Part;
pub(crate) use plan::Planned;
pub use upkeep::Indexed;
pub(crate) use upkeep::{Occasion, log_failure};

use crate::io::Context;

/// The index's folder within the table. Every engine's orphan file removal skips a folder whose
/// name starts with `_`, as `_growler` does.
const FOLDER: &str = "metadata/_growler/index";
/// How many requests for parts run at once.
const PARTS_AT_ONCE: usize = 64;
/// A snapshot with fewer data files than this is unlikely to have an index.
const FEWEST_FILES: u64 = 5000;

/// The parts that an open table has already opened, so that later scans need not read their
/// footers.
#[derive(Default)]
pub(crate) struct OpenParts(Mutex<HashMap<PartName, Arc<Part>>>);

/// The plan index, as one version of a table sees it.
#[derive(Clone)]
pub(crate) struct PlanIndex {
    context: Context,
    metadata: Arc<TableMetadata>,
    open_parts: Arc<OpenParts>,
}

/// Parts that are ready to be read.
#[derive(Default)]
pub(crate) struct Parts {
    /// Largest first. If several parts hold a manifest, the first of them is used.
    parts: Vec<Arc<Part>>,
    /// The number of bytes that were read to open the parts.
    pub(crate) bytes_read: u64,
}

/// Where one manifest's entries are stored in the index.
#[derive(Clone, Copy)]
struct Holder {
    /// The position in [`Parts::parts`].
    part: usize,
    /// The position among that part's manifests.
    manifest: usize,
}

impl PlanIndex {
    pub(crate) fn new(
        context: &Context,
        metadata: Arc<TableMetadata>,
        open_parts: &Arc<OpenParts>,
    ) -> Self {
        Self { context: context.clone(), metadata, open_parts: open_parts.clone() }
    }

    fn folder(&self) -> String {
        format!("{}/{FOLDER}", self.metadata.location())
    }

    fn location(&self, name: &impl std::fmt::Display) -> String {
        format!("{}/{name}", self.folder())
    }

    fn is_local(&self) -> bool {
        self.context.storage().is_local(self.metadata.location())
    }

    /// The total size of data manifests at which the index starts to be worth its cost.
    pub(crate) fn min_bytes(&self) -> u64 {
        self.metadata.get(INDEX_MIN_MANIFEST_BYTES).unwrap_or(INDEX_MIN_MANIFEST_BYTES.default)
    }

    pub(crate) fn may_be_worthwhile(&self, data_files: u64) -> bool {
        self.is_enabled() && data_files >= FEWEST_FILES
    }

    /// Whether to list the parts while the manifest list of `snapshot` is still being read. That
    /// saves a round trip if the index is used, and wastes a request if it is not.
    pub(crate) fn is_worth_listing_early(&self, snapshot: &Snapshot) -> bool {
        let files = snapshot.count("total-data-files");
        !self.is_local() && files.is_none_or(|files| files >= FEWEST_FILES)
    }

    /// Whether a scan should look for the index. `all` is the total size of the snapshot's data
    /// manifests, and `to_read` is the size of those that the scan needs. Reading a few manifests
    /// is quicker than opening the index.
    pub(crate) fn is_worth_using(&self, to_read: u64, all: u64) -> bool {
        // Opening a local index takes no round trips, so the threshold is lower. Even a small table
        // uses its index if the plan needs half of the manifests' bytes.
        let is_enough = match self.is_local() {
            true => to_read >= self.min_bytes() / 4 || to_read >= all / 2,
            false => to_read >= self.min_bytes(),
        };
        is_enough && to_read > 0
    }

    /// Lists the parts in storage, leaving out any written in another version of the index format.
    pub(crate) async fn list(&self) -> Result<Vec<PartName>> {
        let names = self.context.storage().list_names(&self.folder()).await?;
        Ok(names.iter().filter_map(|name| PartName::parse(name)).collect())
    }

    /// Opens the parts for a scan that would otherwise read `to_read` bytes of manifests.
    ///
    /// Opening a part reads its tail (checksums and footer). No part is opened if the tails are
    /// large compared with `to_read`, as when a partition filter leaves few manifests of a huge
    /// table.
    pub(crate) async fn open_for_plan(&self, names: Vec<PartName>, to_read: u64) -> Parts {
        const CHEAP_TAIL_BYTES: u64 = 1 << 20;
        let tails = names.iter().map(PartName::tail_bytes).fold(0, u64::saturating_add);
        let pays = tails <= CHEAP_TAIL_BYTES.max(to_read / 2);
        if pays { self.open(names).await } else { Parts::default() }
    }

    /// Opens the parts that can be read, and skips the others.
    async fn open(&self, names: Vec<PartName>) -> Parts {
        let (parts, failures) = self.try_open(names).await;
        for (_, error) in failures {
            tracing::debug!(%error, "passed over a part of the plan index");
        }
        parts
    }

    async fn try_open(
        &self,
        names: Vec<PartName>,
    ) -> (Parts, Vec<(PartName, growler_format::Error)>) {
        let lock = || self.open_parts.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = lock().clone();
        let opening = stream::iter(names).map(|name| {
            let known = earlier.get(&name).cloned();
            let index = self.clone();
            async move {
                let bytes = if known.is_some() { 0 } else { name.tail_bytes() };
                let part = match known {
                    Some(part) => Ok(part),
                    None => Part::open(&index.context, index.location(&name), name).await,
                };
                (name, bytes, part.and_then(|part| part.check_fits(&index.metadata).map(|()| part)))
            }
        });
        let opened: Vec<_> = opening.buffered(PARTS_AT_ONCE).boxed().collect().await;
        let mut found = Parts::default();
        let mut failures = Vec::new();
        for (name, bytes, part) in opened {
            found.bytes_read += bytes;
            match part {
                Ok(part) => found.parts.push(part),
                Err(error) => failures.push((name, error)),
            }
        }
        found.parts.sort_by_key(|part| std::cmp::Reverse(part.name));
        *lock() = found.parts.iter().map(|part| (part.name, part.clone())).collect();
        (found, failures)
    }

    /// Whether the index can hold `manifest`: an unencrypted data manifest that may have live
    /// files, and whose spec is one of `known_specs`.
    fn can_hold(&self, manifest: &ManifestFile, known_specs: &[i32]) -> bool {
        manifest.content == ManifestContent::Data
            && manifest.key_metadata.is_none()
            && manifest.files.live() != Some(0)
            && known_specs.contains(&manifest.spec_id)
    }

    /// The ids of the specs whose partition values all have a known type.
    fn known_specs(&self) -> Vec<i32> {
        let specs = self.metadata.specs().iter();
        let known = specs
            .filter(|spec| !self.metadata.partition_types(spec).contains(&PrimitiveType::Unknown));
        known.map(|spec| spec.spec_id).collect()
    }

    /// The total size of the `manifests` that could be indexed but are not.
    pub(crate) async fn missing_bytes(&self, manifests: &[ManifestFile]) -> u64 {
        let parts = self.open(self.list().await.unwrap_or_default()).await;
        let known_specs = self.known_specs();
        let missing = manifests
            .iter()
            .zip(parts.find(manifests))
            .filter(|(manifest, holder)| holder.is_none() && self.can_hold(manifest, &known_specs));
        data_bytes(missing.map(|(manifest, _)| manifest))
    }
}

impl Parts {
    pub(crate) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Finds where each of `manifests` is stored in the parts. A manifest never changes, so its
    /// path and length identify it.
    fn find(&self, manifests: &[ManifestFile]) -> Vec<Option<Holder>> {
        let mut holders = HashMap::default();
        for (part, opened) in self.parts.iter().enumerate() {
            for (manifest, held) in opened.directory.manifests.iter().enumerate() {
                let key = (held.path.as_str(), held.length, held.spec_id);
                holders.entry(key).or_insert(Holder { part, manifest });
            }
        }
        let find = |it: &ManifestFile| holders.get(&(&*it.path, it.length, it.spec_id)).copied();
        manifests.iter().map(find).collect()
    }
}

/// The total size of the data manifests among `manifests` that list a live file.
pub(crate) fn data_bytes<'a>(manifests: impl IntoIterator<Item = &'a ManifestFile>) -> u64 {
    let data = manifests
        .into_iter()
        .filter(|it| it.content == ManifestContent::Data && it.files.live() != Some(0));
    data.fold(0, |sum, manifest| sum.saturating_add(manifest.length.max(0) as u64))
}

/// Whether `path`, relative to the table's folder, is a half-written part. A process that is killed
/// while writing a part can leave one on a local disk.
pub(crate) fn is_unfinished_part(path: &str) -> bool {
    path.strip_prefix(FOLDER).is_some_and(|name| name.contains(".parquet#"))
}
