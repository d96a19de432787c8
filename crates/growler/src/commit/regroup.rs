//! Writing a snapshot's manifests anew, so that they are few and their partition ranges lie apart.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use growler_format::manifest::{ManifestEntry, ManifestFile};
use growler_format::{
    Error, ErrorKind, FormatVersion, PrimitiveType, Result, TableMetadata, Value, ValueRef,
};
use growler_plan::{Planner, ScanMetrics};

use super::arrange::{MOST_ENTRIES, Policy, time_field};
use super::manifests::{as_existing, live_manifests};
use super::{Change, Draft, NewSnapshot, Pending};
use crate::write::WriteOptions;

/// Manifests, and others that list the same files.
pub(super) struct Regrouped {
    version: FormatVersion,
    old: Vec<ManifestFile>,
    new: Vec<ManifestFile>,
}

impl Regrouped {
    /// Takes the old manifests out of `manifests`, and returns the new ones.
    pub(super) fn replace(
        &self,
        metadata: &TableMetadata,
        manifests: &mut Vec<ManifestFile>,
    ) -> Result<Vec<ManifestFile>> {
        // The new manifests spell out the row ids that the old ones had.
        let mut old: HashMap<&str, _> =
            self.old.iter().map(|it| (it.path.as_str(), it.first_row_id)).collect();
        let mut is_same = metadata.format_version() == self.version;
        manifests.retain(|manifest| {
            let first_row_id = old.remove(manifest.path.as_str());
            is_same &= first_row_id.is_none_or(|id| id == manifest.first_row_id);
            first_row_id.is_none()
        });
        if !(is_same && old.is_empty()) {
            let message = "another writer has changed the manifests that were being regrouped";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(self.new.clone())
    }
}

impl Pending {
    /// Adds a snapshot that regroups the manifests of `branch` near those that `planner` would read,
    /// if that improves them. Returns how many manifests go, and how many come.
    pub(crate) async fn regroup_manifests(
        &mut self,
        branch: &str,
        planner: &Planner,
        options: &WriteOptions,
    ) -> Result<(usize, usize)> {
        let (draft, metadata) = (&self.draft, &self.draft.metadata);
        let Some(head) = NewSnapshot::head(metadata, branch)? else { return Ok((0, 0)) };
        let head = metadata.snapshot(head.snapshot_id)?;
        let (policy, manifests) =
            (Policy::new(metadata)?, live_manifests(&draft.table, metadata, Some(head)).await?);
        let wanted = planner.manifests(head, manifests.clone(), &mut ScanMetrics::default())?;
        let wanted: HashSet<_> =
            wanted.data.iter().chain(&wanted.deletes).map(|it| it.path.as_str()).collect();

        let mut snapshot = NewSnapshot::new(&draft.table, branch);
        let (mut old, mut new, mut count) = (Vec::new(), Vec::new(), 0);
        for run in runs(metadata, &policy, manifests)? {
            if !(run.is_tangled || run.manifests.len() > 1)
                || !run.manifests.iter().any(|it| wanted.contains(it.path.as_str()))
            {
                continue;
            }
            let slabs = Slabs::new(draft, &run, options.memory).await?;
            for slab in 0..slabs.count {
                let groups = policy.cut(metadata, slabs.read(draft, &run, slab).await?, true)?;
                if slabs.count == 1 && !run.is_tangled && groups.len() >= run.manifests.len() {
                    break;
                }
                old.extend(run.manifests.iter().filter(|_| slab == 0).cloned());
                count += groups.len();
                if !options.discard {
                    new.extend(snapshot.writer.write(draft, groups, &snapshot.new_files).await?);
                }
            }
        }
        let counts = (old.len(), count);
        if !old.is_empty() && !options.discard {
            let entries: i64 = old.iter().filter_map(|it| it.files.live()).sum();
            snapshot.notes.insert("entries-processed".to_owned(), entries.to_string());
            snapshot.regrouped = Some(Regrouped { version: metadata.format_version(), old, new });
            self.changes.push(Change::Snapshot(Box::new(snapshot)));
        }
        Ok(counts)
    }
}

/// Manifests of one spec and content that overlap, or are small and next to each other.
struct Run {
    manifests: Vec<ManifestFile>,
    /// The partition field that manifests are cut by.
    field: usize,
    /// Some overlap, or one is too wide.
    is_tangled: bool,
}

fn runs(
    metadata: &TableMetadata,
    policy: &Policy,
    manifests: Vec<ManifestFile>,
) -> Result<Vec<Run>> {
    let mut kinds: BTreeMap<_, Vec<ManifestFile>> = BTreeMap::new();
    for manifest in manifests {
        kinds.entry((manifest.spec_id, manifest.content)).or_default().push(manifest);
    }
    let mut runs: Vec<Run> = Vec::new();
    for ((spec_id, _), mut manifests) in kinds {
        let spec = metadata.spec_by_id(spec_id)?;
        let (types, field) =
            (metadata.partition_types(spec), time_field(metadata, spec).unwrap_or(0));
        // Partition values of unknown type could not be written again.
        if types.contains(&PrimitiveType::Unknown) {
            continue;
        }
        let range = |manifest: &ManifestFile| {
            let summary = manifest.partitions.as_ref().and_then(|it| it.get(field));
            let value = |bound: Option<&Vec<u8>>| {
                ValueRef::from_bytes(types.get(field)?, bound?).map(ValueRef::to_value)
            };
            let bounds = summary.map(|it| [it.lower_bound.as_ref(), it.upper_bound.as_ref()]);
            bounds.unwrap_or_default().map(value)
        };
        let is_small = |manifest: &ManifestFile| policy.entries_if_small(manifest).is_some();
        manifests.sort_by_cached_key(|manifest| (range(manifest), !is_small(manifest)));

        let (mut end, mut last_is_small): (Option<Value>, bool) = (None, false);
        for manifest in manifests {
            let [low, high] = range(&manifest);
            let (overlaps, is_small) = (low < end, is_small(&manifest));
            let is_wide = low < high && manifest.files.live() > Some(2 * MOST_ENTRIES as i64);
            match runs.last_mut().filter(|_| overlaps || (is_small && last_is_small)) {
                Some(run) => {
                    run.is_tangled |= overlaps || is_wide;
                    run.manifests.push(manifest);
                }
                None => runs.push(Run { manifests: vec![manifest], field, is_tangled: is_wide }),
            }
            (end, last_is_small) = (end.max(high), is_small);
        }
    }
    Ok(runs)
}

/// A run's entries, in partition order, cut into parts that fit in memory.
struct Slabs {
    count: usize,
    /// If there are several: for each manifest, the part of each of its live entries.
    of_entries: Vec<Vec<usize>>,
}

impl Slabs {
    async fn new(draft: &Draft, run: &Run, memory: usize) -> Result<Self> {
        let entry_bytes = 512 + 192 * draft.metadata.schema().columns().len();
        let room = (memory / 2 / entry_bytes).max(4 * MOST_ENTRIES);
        let entries: i64 = run.manifests.iter().filter_map(|it| it.files.live()).sum();
        if entries <= room as i64 {
            return Ok(Self { count: 1, of_entries: Vec::new() });
        }
        let (mut keys, mut of_entries) = (Vec::new(), Vec::new());
        let mut listed =
            draft.table.context().manifest_entries(&draft.metadata, run.manifests.clone());
        while let Some(entries) = listed.try_next().await?.map(as_existing) {
            let manifest = of_entries.len();
            of_entries.push(vec![0; entries.len()]);
            keys.extend(entries.into_iter().enumerate().map(|(position, entry)| {
                let partition = entry.file.partition;
                (partition.get(run.field).cloned(), partition, manifest, position)
            }));
        }
        keys.sort_unstable();
        let count = keys.len().div_ceil(room).max(1);
        for (rank, (.., manifest, position)) in keys.iter().enumerate() {
            of_entries[*manifest][*position] = rank * count / keys.len();
        }
        Ok(Self { count, of_entries })
    }

    async fn read(&self, draft: &Draft, run: &Run, slab: usize) -> Result<Vec<ManifestEntry>> {
        let numbers: Vec<usize> = (0..run.manifests.len())
            .filter(|number| self.of_entries.get(*number).is_none_or(|it| it.contains(&slab)))
            .collect();
        let manifests = numbers.iter().map(|number| run.manifests[*number].clone()).collect();
        let (mut listed, mut all) =
            (draft.table.context().manifest_entries(&draft.metadata, manifests), Vec::new());
        for number in numbers {
            let entries = as_existing(listed.try_next().await?.unwrap_or_default());
            let slabs = self.of_entries.get(number);
            let own = entries.into_iter().enumerate().filter(|(position, _)| {
                slabs.is_none_or(|slabs| slabs.get(*position) == Some(&slab))
            });
            all.extend(own.map(|(_, entry)| entry));
        }
        Ok(all)
    }
}
