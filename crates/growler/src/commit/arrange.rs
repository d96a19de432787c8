//! Which entries share a manifest. Narrow partition ranges let a scan skip whole manifests.

use std::collections::BTreeMap;

use growler_format::manifest::{ManifestContent, ManifestEntry, ManifestFile};
use growler_format::{PartitionSpec, PrimitiveType, Result, TableMetadata, Value};

/// A manifest of this many entries plans in under a millisecond, and is still worth a request.
pub(super) const MOST_ENTRIES: usize = 1000;

pub(crate) fn fewest_manifests(entries: u64) -> u64 {
    entries.div_ceil(MOST_ENTRIES as u64)
}

pub(super) struct Policy {
    target_bytes: usize,
    merge_at: Option<usize>,
}

impl Policy {
    pub(super) fn new(metadata: &TableMetadata) -> Result<Self> {
        let enabled = metadata.property("commit.manifest-merge.enabled")?.unwrap_or(true);
        let count = metadata.property("commit.manifest.min-count-to-merge")?.unwrap_or(100);
        let target_bytes =
            metadata.property("commit.manifest.target-size-bytes")?.unwrap_or(8 << 20);
        Ok(Self { target_bytes, merge_at: enabled.then_some(count) })
    }

    /// Cuts entries into manifests, each of one spec and content, and ordered by partition.
    /// With `merging`, even a few entries are kept apart if their times are far apart.
    pub(super) fn cut(
        &self,
        metadata: &TableMetadata,
        entries: Vec<ManifestEntry>,
        merging: bool,
    ) -> Result<Vec<Vec<ManifestEntry>>> {
        let mut kinds: BTreeMap<(i32, ManifestContent), Vec<ManifestEntry>> = BTreeMap::new();
        for entry in entries {
            kinds.entry((entry.file.spec_id, entry.file.content.into())).or_default().push(entry);
        }
        let mut manifests = Vec::new();
        for ((spec_id, _), mut entries) in kinds {
            let capacity = self.capacity(&entries);
            // Most filters are on time, so time decides the cuts even where it is not the first
            // field.
            let time = time_field(metadata, metadata.spec_by_id(spec_id)?);
            let time_of = |entry: &ManifestEntry| match entry.file.partition.get(time?)? {
                Some(Value::Integer(time)) => Some(*time),
                _ => None,
            };
            entries.sort_by(|a, b| {
                (time_of(a), &a.file.partition).cmp(&(time_of(b), &b.file.partition))
            });

            let times: Vec<Option<i64>> = entries.iter().map(time_of).collect();
            let mut edges =
                if merging || entries.len() > capacity { wide_gaps(&times) } else { Vec::new() };
            edges.push(entries.len());
            let (mut rest, mut start) = (entries.into_iter(), 0);
            for end in edges {
                for pieces_left in (1..=(end - start).div_ceil(capacity)).rev() {
                    let mut manifest: Vec<_> =
                        rest.by_ref().take((end - start).div_ceil(pieces_left)).collect();
                    start += manifest.len();
                    manifest.sort_by(|a, b| a.file.partition.cmp(&b.file.partition));
                    manifests.push(manifest);
                }
            }
        }
        Ok(manifests)
    }

    fn capacity(&self, entries: &[ManifestEntry]) -> usize {
        // Compressed, an entry takes about this much.
        let entry_bytes = entries.first().map_or(1, |entry| 40 + 20 * entry.file.columns.len());
        (self.target_bytes / entry_bytes).clamp(1, MOST_ENTRIES)
    }

    pub(super) fn entries_if_small(&self, manifest: &ManifestFile) -> Option<usize> {
        let entries = usize::try_from(manifest.files.live()?).ok()?;
        (entries < MOST_ENTRIES / 2 && (manifest.length as usize) < self.target_bytes / 2)
            .then_some(entries)
    }

    /// Takes from `manifests` those that are due to be merged, now that `new` ones join them.
    pub(super) fn take_mergeable(
        &self,
        metadata: &TableMetadata,
        manifests: &mut Vec<ManifestFile>,
        new: usize,
    ) -> Vec<ManifestFile> {
        let Some(merge_at) = self.merge_at.filter(|count| manifests.len() + new >= *count) else {
            return Vec::new();
        };
        let mut sizes: BTreeMap<(i32, ManifestContent), Vec<usize>> = BTreeMap::new();
        for manifest in manifests.iter() {
            sizes
                .entry((manifest.spec_id, manifest.content))
                .or_default()
                .extend(self.entries_if_small(manifest));
        }
        // Partition values of unknown type could not be written again.
        let is_known = |id: i32| {
            metadata
                .spec_by_id(id)
                .is_ok_and(|it| !metadata.partition_types(it).contains(&PrimitiveType::Unknown))
        };
        sizes.retain(|(spec_id, _), sizes| {
            sizes.len() > 1 && sizes.len() + new >= merge_at && is_known(*spec_id)
        });
        sizes.values_mut().for_each(|sizes| sizes.sort_unstable());
        // What was merged before is left alone until most manifests are like it. That keeps its
        // range narrow, and saves writing the same entries over and over.
        let due = manifests.extract_if(.., |manifest| {
            let peers = sizes.get(&(manifest.spec_id, manifest.content));
            peers
                .zip(self.entries_if_small(manifest))
                .is_some_and(|(peers, entries)| entries <= 4 * peers[peers.len() / 2])
        });
        due.collect()
    }
}

pub(super) fn time_field(metadata: &TableMetadata, spec: &PartitionSpec) -> Option<usize> {
    let mut fields = spec.fields.iter().zip(metadata.partition_types(spec));
    fields.position(|(field, ty)| field.transform.is_temporal() || ty == PrimitiveType::Date)
}

/// The positions in rising `times` that follow a gap of more than eight units and more than an
/// eighth of their whole span. So there are at most seven.
fn wide_gaps(times: &[Option<i64>]) -> Vec<usize> {
    let known = times.iter().flatten();
    let span =
        known.clone().next().zip(known.last()).map_or(0, |(first, last)| last.abs_diff(*first));
    let is_wide = |index: &usize| {
        times[index - 1].zip(times[*index]).is_some_and(|(a, b)| b.abs_diff(a) > (span / 8).max(8))
    };
    (1..times.len()).filter(is_wide).collect()
}
