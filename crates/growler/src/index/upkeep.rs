//! Bringing the index in line with a table's manifests: which parts to write, and which to delete.
//!
//! Indexers need no lock. Two that race index the same manifests twice, and the next update deletes
//! the duplicate part. A part that is deleted too soon only makes plans read manifests.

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

/// The bytes that a commit may index of manifests that earlier commits or other engines left out.
const BACKLOG_BYTES_PER_COMMIT: u64 = 4 << 20;
/// The bytes of indexed manifests that a commit may index again, to merge parts or drop dead rows.
const REWRITTEN_BYTES_PER_COMMIT: u64 = 16 << 20;
/// A commit whose manifests have this many entries updates the index at once.
const LARGE_COMMIT_ENTRIES: i64 = 500;
/// Of the smaller commits, one in this many updates it. The number is prime, so that writers which
/// take turns with another engine still reach it.
const SMALL_COMMITS_PER_UPDATE: i64 = 31;
const COMMIT_MEMORY: usize = 256 << 20;
/// How long a commit that has landed waits for its update. The rest runs in the background.
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);

/// The plan index after a run of [`Table::index`](crate::Table::index), and what the run did.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Indexed {
    /// The data manifests of the table's branches that the index has.
    pub manifests: u64,
    /// How many of those the run added.
    pub added_manifests: u64,
    /// The number of the index's files, which are called parts.
    pub parts: u64,
    /// The size of all parts.
    pub bytes: u64,
    /// The parts that the run wrote.
    pub written_parts: u64,
    /// The parts that the run deleted, because they were merged, out of use or damaged.
    pub deleted_parts: u64,
    /// Whether the table is large enough for plans to gain from an index.
    pub is_worthwhile: bool,
}

/// Who asks for an update of the whole index, which decides what the update does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// The user has asked for an index. It is built whatever the table's size and properties.
    Request,
    /// A compaction or an expiry has run.
    Maintenance,
    /// Orphan files have been removed. Like a request, it also checks every byte of the index.
    Cleaning,
}

impl PlanIndex {
    pub(crate) fn is_enabled(&self) -> bool {
        self.metadata.get(INDEX_ENABLED).unwrap_or(false)
    }

    /// Decides whether the commit of `snapshot` should update the index, and how far. It makes no
    /// request, so that most small commits cost no more than without an index.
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
        // The sequence number picks which small commits update the index. A v1 table has none, so
        // the snapshot's random id does.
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

    /// Updates the index after a commit. Since the commit has landed, a failure is only logged, and
    /// a slow store does not keep the caller from learning the outcome.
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

    /// Updates the whole index, whose parts are `names`. List those before loading the table's
    /// version, or the parts for later commits would seem to be out of use.
    ///
    /// Maintenance adds manifests only if the table has an index or would gain from one, and does
    /// not turn it off. It merges and deletes parts in any case.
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

    /// Deletes every part, of any version of the format and even if half-written. Returns their
    /// number.
    pub(crate) async fn remove(&self) -> Result<u64> {
        let mut names = self.context.storage().list_names(&self.folder()).await?;
        names.retain(|name| PartName::is_of_any_version(name));
        for name in &names {
            self.context.storage().delete(&self.location(name)).await?;
        }
        Ok(names.len() as u64)
    }

    /// Lists the manifests that the index can hold, from the head of every branch. The current
    /// snapshot's come first, newest first, so a limited update indexes those before the others.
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

        // Where parts cannot be deleted, merging would only add more. So there is no merging, and
        // commits write no part until there is enough for one of a fair size.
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

    /// Deletes parts, and counts them. Returns false if the store does not allow it.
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

    /// Opens the parts. Also returns those that are damaged or belong to another table.
    async fn open_sound_parts(
        &self,
        names: Vec<PartName>,
        verifies: bool,
    ) -> Result<(Parts, Vec<PartName>)> {
        if verifies {
            // The tails of the parts that are already open must be read again too.
            self.open_parts.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        let (mut parts, mut failures) = self.try_open(names).await;
        for part in parts.parts.iter().filter(|_| verifies) {
            failures.extend(part.body.verify(&self.context).await.err().map(|it| (part.name, it)));
        }
        parts.parts.retain(|part| failures.iter().all(|(name, _)| *name != part.name));
        let mut damaged = Vec::new();
        for (name, error) in failures {
            // Tell a damaged part from a failed request. Stores report a truncated file with
            // different errors, so check its size. A part of the right size that merely could not
            // be read may be sound, so fail the update and do not replace it.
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
