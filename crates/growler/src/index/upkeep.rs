//! Keeping the plan index up to date. The plan index is a columnar copy of manifest entries, stored
//! in Parquet files called *parts*. This module decides which parts to write and which to delete.
//!
//! Updates need no lock. If two updates race, they index the same manifests twice, and the next
//! update deletes the duplicate part. If a part is deleted too soon, scans just read the manifests.

use std::sync::PoisonError;
use std::time::Duration;

use foldhash::HashSet;
use futures::channel::oneshot;
use futures::future::{select, try_join};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::ManifestFile;
use growler_format::properties::INDEX_ENABLED;
use growler_format::{ErrorKind, RefKind, Result, Snapshot};
use serde::Serialize;

use super::envelope::PartName;
use super::groups::{Effort, group};
use super::{Parts, PlanIndex, data_bytes};
use crate::io::background;

/// How many bytes of older, unindexed manifests a commit may index, in addition to its own.
const BACKLOG_BYTES_PER_COMMIT: u64 = 4 << 20;
/// How many bytes of already indexed manifests a commit may index again, in order to merge parts or
/// to drop the rows of manifests that are no longer used.
const REWRITTEN_BYTES_PER_COMMIT: u64 = 16 << 20;
/// A commit whose new manifests have at least this many entries always updates the index.
const LARGE_COMMIT_ENTRIES: i64 = 500;
/// A smaller commit updates the index if its sequence number is a multiple of this. It is a prime,
/// so that Growler still gets some of the multiples if it takes turns with another engine.
const SMALL_COMMITS_PER_UPDATE: i64 = 31;
const COMMIT_MEMORY: usize = 256 << 20;
/// How long a successful commit waits for its index update. After that, the update continues in the
/// background.
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);

/// The plan index after a run of [`Table::index`](crate::Table::index), and what the run did.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Indexed {
    /// The number of indexed data manifests, across all of the table's branches.
    pub manifests: u64,
    /// The number of manifests that the run added to the index.
    pub added_manifests: u64,
    /// The number of the index's files, which are called parts.
    pub parts: u64,
    /// The total size of the parts.
    pub bytes: u64,
    /// The number of parts that the run wrote.
    pub written_parts: u64,
    /// The number of parts that the run deleted, because they were merged, unused or damaged.
    pub deleted_parts: u64,
    /// Whether the table is large enough for an index to speed up scan planning.
    pub is_worthwhile: bool,
}

/// The reason for an update of the whole index, which decides what the update does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// The user has asked for an index. It is built whatever the table's size and properties.
    Request,
    /// A compaction or an expiry has run.
    Maintenance,
    /// Orphan files have been removed. As for `Request`, the update checks every byte of the index.
    Cleaning,
}

impl PlanIndex {
    pub(crate) fn is_enabled(&self) -> bool {
        self.metadata.get(INDEX_ENABLED).unwrap_or(false)
    }

    /// Decides whether the commit of `snapshot` should update the index, and how much work the
    /// update may do. Deciding takes no storage request, so the index adds no cost to most small
    /// commits.
    pub(crate) fn effort_after(
        &self,
        snapshot: &Snapshot,
        manifests: &[ManifestFile],
    ) -> Option<Effort> {
        if !self.is_enabled() || data_bytes(manifests) < self.min_bytes() {
            return None;
        }
        let written = || manifests.iter().filter(|it| it.added_snapshot_id == snapshot.snapshot_id);
        let entries = written().filter_map(|it| it.files.live()).fold(0, i64::saturating_add);
        // The sequence number picks which small commits update the index. A v1 table has no
        // sequence numbers, so use the snapshot's random id there.
        let number = match snapshot.sequence_number {
            0 => snapshot.snapshot_id,
            number => number,
        };
        let is_due = entries >= LARGE_COMMIT_ENTRIES || number % SMALL_COMMITS_PER_UPDATE == 0;
        is_due.then(|| Effort {
            new_bytes: data_bytes(written()).saturating_add(BACKLOG_BYTES_PER_COMMIT),
            rewritten_bytes: REWRITTEN_BYTES_PER_COMMIT,
            memory: COMMIT_MEMORY,
            verifies: false,
        })
    }

    /// Updates the index after a successful commit. A failure is only logged. This waits for at
    /// most `COMMIT_PATIENCE`, so that a slow store does not delay the commit's result for long.
    pub(crate) async fn update_after_commit(self, effort: Effort) {
        let patience = self.context.runtime().sleep(COMMIT_PATIENCE);
        let (done, has_ended) = oneshot::channel::<()>();
        background::spawn(async move {
            let updating = async {
                let (names, manifests) = try_join(self.list(), self.manifests_to_index()).await?;
                self.update_parts(names, &manifests, effort, &mut |_| Box::new(|| ())).await
            };
            log_failure(updating.await);
            drop(done);
        });
        select(has_ended, patience).await;
    }

    /// Updates the whole index. `names` holds the existing parts. The caller must list them before
    /// it loads the table's metadata. Otherwise a part written for a newer commit would look
    /// unused, and be deleted.
    ///
    /// `Occasion::Request` always adds the missing manifests. Other occasions add them only if the
    /// index is enabled, and either exists already or would be worthwhile. Every occasion merges
    /// and deletes parts.
    pub(crate) async fn update(
        &self,
        names: Vec<PartName>,
        occasion: Occasion,
        memory: usize,
        start: StartStage<'_>,
    ) -> Result<Indexed> {
        let manifests = self.manifests_to_index().await?;
        let is_wanted = !names.is_empty() || data_bytes(&manifests) >= self.min_bytes();
        let adds = occasion == Occasion::Request || (is_wanted && self.is_enabled());
        let effort = Effort {
            new_bytes: if adds { u64::MAX } else { 0 },
            rewritten_bytes: u64::MAX,
            memory,
            verifies: occasion != Occasion::Maintenance,
        };
        self.update_parts(names, &manifests, effort, start).await
    }

    /// Deletes every part, including half-written ones and those in other versions of the index
    /// format. Returns the number deleted.
    pub(crate) async fn remove(&self) -> Result<u64> {
        let mut names = self.context.storage().list_names(&self.folder()).await?;
        names.retain(|name| PartName::is_of_any_version(name));
        for name in &names {
            self.context.storage().delete(&self.location(name)).await?;
        }
        Ok(names.len() as u64)
    }

    /// Lists the manifests that the index can hold, from the head of every branch. The current
    /// snapshot's manifests come first, from newest to oldest, so that an update with a limited
    /// budget indexes them before the others.
    async fn manifests_to_index(&self) -> Result<Vec<ManifestFile>> {
        let branches = self.metadata.refs().values().filter(|it| it.kind == RefKind::Branch);
        let current = self.metadata.current_snapshot().map(|snapshot| snapshot.snapshot_id);
        let mut heads = HashSet::default();
        let ids = current.into_iter().chain(branches.map(|branch| branch.snapshot_id));
        let ids: Vec<i64> = ids.filter(|id| heads.insert(*id)).collect();
        let lists = stream::iter(ids).map(|id| async move {
            self.context.manifest_list(&self.metadata, self.metadata.snapshot(id)?).await
        });
        let mut lists = lists.buffered(8).boxed();
        let known_specs = self.known_specs();
        let mut seen = HashSet::default();
        let mut manifests = Vec::new();
        while let Some((mut list, _)) = lists.try_next().await? {
            list.retain(|it| self.can_hold(it, &known_specs) && seen.insert(it.path.clone()));
            manifests.extend(list);
        }
        Ok(manifests)
    }

    async fn update_parts(
        &self,
        names: Vec<PartName>,
        manifests: &[ManifestFile],
        mut effort: Effort,
        start: StartStage<'_>,
    ) -> Result<Indexed> {
        let (parts, mut unused) = self.open_sound_parts(names, effort.verifies).await?;
        let holders = parts.find(manifests);
        let used: HashSet<usize> = holders.iter().flatten().map(|holder| holder.part).collect();
        let dead = parts.parts.iter().enumerate().filter(|(position, _)| !used.contains(position));
        unused.extend(dead.map(|(_, part)| part.name));
        let mut report = Indexed {
            is_worthwhile: data_bytes(manifests) >= self.min_bytes(),
            ..Indexed::default()
        };

        // If parts cannot be deleted, a merge would only add another part, so do not merge. Tiny
        // parts would then pile up, so a commit indexes nothing until the unindexed manifests total
        // `BACKLOG_BYTES_PER_COMMIT`.
        let may_delete = self.context.storage().may_delete(&self.folder())
            && self.delete(&unused, &mut report).await?;
        if !may_delete {
            let missing = manifests.iter().zip(&holders).filter(|(_, holder)| holder.is_none());
            let is_little = data_bytes(missing.map(|(it, _)| it)) < BACKLOG_BYTES_PER_COMMIT;
            effort.rewritten_bytes = 0;
            if is_little && effort.new_bytes < u64::MAX {
                effort.new_bytes = 0;
            }
        }

        let (groups, added) = group(&parts, manifests, effort);
        report.added_manifests = added as u64;
        let to_write = groups.iter().filter(|group| group.needs_writing);
        let mut advance = start(to_write.map(|group| group.manifests.len()).sum());
        for mut group in groups {
            if group.needs_writing {
                group.manifests.sort_unstable();
                let own = Vec::from_iter(group.manifests.iter().map(|at| manifests[*at].clone()));
                let written = self.write_parts(&own, effort.memory, &mut advance).await?;
                report.written_parts += written.len() as u64;
                let replaced = std::mem::replace(&mut group.parts, written);
                self.delete(&replaced, &mut report).await?;
            }
            report.manifests += group.manifests.len() as u64;
            report.parts += group.parts.len() as u64;
            report.bytes += group.parts.iter().map(PartName::file_bytes).sum::<u64>();
        }
        Ok(report)
    }

    /// Deletes parts, and counts them in `report`. Returns false if the store denies a deletion.
    async fn delete(&self, names: &[PartName], report: &mut Indexed) -> Result<bool> {
        for name in names {
            match self.context.storage().delete(&self.location(name)).await {
                Err(error) if error.kind() == ErrorKind::AccessDenied => return Ok(false),
                deleted => deleted?,
            }
            report.deleted_parts += 1;
        }
        Ok(true)
    }

    /// Opens the sound parts. Also returns the names of the parts that are damaged or belong to
    /// another table.
    async fn open_sound_parts(
        &self,
        names: Vec<PartName>,
        verifies: bool,
    ) -> Result<(Parts, Vec<PartName>)> {
        if verifies {
            // Forget the parts that are already open, so that their footers are checked again too.
            self.open_parts.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        let (mut parts, mut failures) = self.try_open(names).await;
        for part in parts.parts.iter().filter(|_| verifies) {
            failures.extend(part.body.verify(&self.context).await.err().map(|it| (part.name, it)));
        }
        parts.parts.retain(|part| failures.iter().all(|(name, _)| *name != part.name));
        let mut damaged = Vec::new();
        for (name, error) in failures {
            // Tell a damaged part from a failed request. Stores differ in how they report a
            // truncated file, so check the size. If the size is right and the error is not
            // `Corrupt`, the part may be sound. In that case fail the update rather than replace
            // the part.
            match self.context.storage().stat(&self.location(&name)).await? {
                None => {}
                Some(file) if file.size != name.file_bytes() => damaged.push(name),
                Some(_) if error.kind() == ErrorKind::Corrupt => damaged.push(name),
                Some(_) => return Err(error),
            }
        }
        Ok((parts, damaged))
    }
}

/// A progress callback. It takes the number of manifests that an update will read, and returns a
/// function to call after each of them.
pub(crate) type StartStage<'a> = &'a mut (dyn FnMut(usize) -> Box<dyn FnMut() + Send> + Send);

pub(crate) fn log_failure(result: Result<Indexed>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not update the plan index");
    }
}
