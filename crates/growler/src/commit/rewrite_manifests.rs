//! Rewriting a snapshot's manifests, so that they are few and their partition ranges do not
//! overlap.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use growler_format::manifest::{ManifestEntry, ManifestFile};
use growler_format::{
    Error, ErrorKind, FormatVersion, PrimitiveType, Result, TableMetadata, Value, ValueRef,
};
use growler_plan::{Planner, ScanMetrics};

use super::manifest_layout::{MOST_ENTRIES, ManifestLayout, time_field};
use super::manifests::{as_existing, live_manifests};
use super::{Attempt, Change, NewSnapshot, PendingCommit};
use crate::write::WriteOptions;

/// Old manifests, and the new ones that list the same files in their place.
pub(super) struct RewrittenManifests {
    version: FormatVersion,
    old: Vec<ManifestFile>,
    new: Vec<ManifestFile>,
}

impl RewrittenManifests {
    /// Takes the old manifests out of `manifests`, and returns the new ones.
    pub(super) fn replace(
        &self,
        metadata: &TableMetadata,
        manifests: &mut Vec<ManifestFile>,
    ) -> Result<Vec<ManifestFile>> {
        // The new manifests store row ids that were derived from each old manifest's
        // `first_row_id`. They are valid only if every old manifest is still there with the same
        // `first_row_id`.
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

impl PendingCommit {
    /// Adds a snapshot that regroups manifests, where that makes them fewer or easier to prune. It
    /// considers the manifests that `planner` would read, and their `Neighbours`. Returns the
    /// number of manifests replaced, and the number that replace them.
    pub(crate) async fn rewrite_manifests(
        &mut self,
        branch: &str,
        planner: &Planner,
        options: &WriteOptions,
    ) -> Result<(usize, usize)> {
        let attempt = &self.attempt;
        let metadata = &attempt.metadata;
        let Some(head) = NewSnapshot::head(metadata, branch)? else { return Ok((0, 0)) };
        let head = metadata.snapshot(head.snapshot_id)?;
        let layout = ManifestLayout::new(metadata)?;
        let manifests = live_manifests(&attempt.table, metadata, Some(head)).await?;
        let wanted = planner.manifests(head, manifests.clone(), &mut ScanMetrics::default())?;
        let wanted: HashSet<_> =
            wanted.data.iter().chain(&wanted.deletes).map(|it| it.path.as_str()).collect();

        let mut snapshot = NewSnapshot::new(&attempt.table, branch);
        let mut old = Vec::new();
        let mut new = Vec::new();
        let mut count = 0;
        for neighbours in find_neighbours(metadata, &layout, manifests)? {
            if !(neighbours.prunes_badly || neighbours.manifests.len() > 1)
                || !neighbours.manifests.iter().any(|it| wanted.contains(it.path.as_str()))
            {
                continue;
            }
            let passes = Passes::new(attempt, &neighbours, options.memory).await?;
            for pass in 0..passes.count {
                let groups =
                    layout.group(metadata, passes.read(attempt, &neighbours, pass).await?, true)?;
                if passes.count == 1
                    && !neighbours.prunes_badly
                    && groups.len() >= neighbours.manifests.len()
                {
                    break;
                }
                old.extend(neighbours.manifests.iter().filter(|_| pass == 0).cloned());
                count += groups.len();
                if !options.discard {
                    new.extend(snapshot.writer.write(attempt, groups, &snapshot.new_files).await?);
                }
            }
        }
        let counts = (old.len(), count);
        if !old.is_empty() && !options.discard {
            let entries: i64 = old.iter().filter_map(|it| it.files.live()).sum();
            snapshot.extra_summary.insert("entries-processed".to_owned(), entries.to_string());
            snapshot.rewritten_manifests =
                Some(RewrittenManifests { version: metadata.format_version(), old, new });
            self.changes.push(Change::Snapshot(Box::new(snapshot)));
        }
        Ok(counts)
    }
}

/// Manifests that are regrouped together, because their partition ranges overlap or because they
/// are small and adjacent in partition order. All have the same spec and kind of content.
struct Neighbours {
    manifests: Vec<ManifestFile>,
    /// The position of the partition field by which entries are grouped.
    field: usize,
    /// Whether some of the partition ranges overlap, or a large manifest spans several partitions.
    prunes_badly: bool,
}

fn find_neighbours(
    metadata: &TableMetadata,
    layout: &ManifestLayout,
    manifests: Vec<ManifestFile>,
) -> Result<Vec<Neighbours>> {
    let mut kinds: BTreeMap<_, Vec<ManifestFile>> = BTreeMap::new();
    for manifest in manifests {
        kinds.entry((manifest.spec_id, manifest.content)).or_default().push(manifest);
    }
    let mut all: Vec<Neighbours> = Vec::new();
    for ((spec_id, _), mut manifests) in kinds {
        let spec = metadata.spec_by_id(spec_id)?;
        let types = metadata.partition_types(spec);
        let field = time_field(metadata, spec).unwrap_or(0);
        // Skip a spec that has a field of unknown type, since its partition values could not be
        // written back.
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
        let is_small = |manifest: &ManifestFile| layout.entries_if_small(manifest).is_some();
        manifests.sort_by_cached_key(|manifest| (range(manifest), !is_small(manifest)));

        let mut end: Option<Value> = None;
        let mut last_is_small = false;
        for manifest in manifests {
            let [low, high] = range(&manifest);
            let overlaps = low < end;
            let is_small = is_small(&manifest);
            let is_wide = low < high && manifest.files.live() > Some(2 * MOST_ENTRIES as i64);
            match all.last_mut().filter(|_| overlaps || (is_small && last_is_small)) {
                Some(neighbours) => {
                    neighbours.prunes_badly |= overlaps || is_wide;
                    neighbours.manifests.push(manifest);
                }
                None => {
                    all.push(Neighbours { manifests: vec![manifest], field, prunes_badly: is_wide })
                }
            }
            end = end.max(high);
            last_is_small = is_small;
        }
    }
    Ok(all)
}

/// Divides the entries of one set of `Neighbours`, in partition order, into passes. The entries of
/// each pass fit in memory.
struct Passes {
    count: usize,
    /// `of_entries[m][e]` is the pass that handles live entry `e` of manifest `m`. `of_entries` is
    /// empty if all the entries fit in one pass.
    of_entries: Vec<Vec<usize>>,
}

impl Passes {
    async fn new(attempt: &Attempt, neighbours: &Neighbours, memory: usize) -> Result<Self> {
        let entry_bytes = 512 + 192 * attempt.metadata.schema().columns().len();
        let room = (memory / 2 / entry_bytes).max(4 * MOST_ENTRIES);
        let entries: i64 = neighbours.manifests.iter().filter_map(|it| it.files.live()).sum();
        if entries <= room as i64 {
            return Ok(Self { count: 1, of_entries: Vec::new() });
        }
        let mut keys = Vec::new();
        let mut of_entries = Vec::new();
        let mut listed = attempt
            .table
            .context()
            .manifest_entries(&attempt.metadata, neighbours.manifests.clone());
        while let Some(entries) = listed.try_next().await?.map(as_existing) {
            let manifest = of_entries.len();
            of_entries.push(vec![0; entries.len()]);
            keys.extend(entries.into_iter().enumerate().map(|(position, entry)| {
                let partition = entry.file.partition;
                (partition.get(neighbours.field).cloned(), partition, manifest, position)
            }));
        }
        keys.sort_unstable();
        let count = keys.len().div_ceil(room).max(1);
        for (rank, (.., manifest, position)) in keys.iter().enumerate() {
            of_entries[*manifest][*position] = rank * count / keys.len();
        }
        Ok(Self { count, of_entries })
    }

    async fn read(
        &self,
        attempt: &Attempt,
        neighbours: &Neighbours,
        pass: usize,
    ) -> Result<Vec<ManifestEntry>> {
        let numbers: Vec<usize> = (0..neighbours.manifests.len())
            .filter(|number| self.of_entries.get(*number).is_none_or(|it| it.contains(&pass)))
            .collect();
        let manifests =
            numbers.iter().map(|number| neighbours.manifests[*number].clone()).collect();
        let mut listed = attempt.table.context().manifest_entries(&attempt.metadata, manifests);
        let mut all = Vec::new();
        for number in numbers {
            let entries = as_existing(listed.try_next().await?.unwrap_or_default());
            let passes = self.of_entries.get(number);
            let own = entries.into_iter().enumerate().filter(|(position, _)| {
                passes.is_none_or(|passes| passes.get(*position) == Some(&pass))
            });
            all.extend(own.map(|(_, entry)| entry));
        }
        Ok(all)
    }
}
