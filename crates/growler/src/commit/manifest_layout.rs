//! Deciding which entries a commit writes to the same manifest, and which manifests it merges. The
//! aim is a narrow partition range in each manifest, so that scans can skip whole manifests.

use std::collections::BTreeMap;

use growler_format::manifest::{ManifestContent, ManifestEntry, ManifestFile};
use growler_format::properties::{
    MANIFEST_MERGE, MANIFEST_MIN_COUNT_TO_MERGE, MANIFEST_TARGET_SIZE,
};
use growler_format::{PartitionSpec, PrimitiveType, Result, TableMetadata, Value};

/// The most entries in one manifest. A manifest of this size takes under a millisecond to plan, yet
/// is large enough to be worth the request that fetches it.
pub(super) const MOST_ENTRIES: usize = 1000;

pub(crate) fn fewest_manifests(entries: u64) -> u64 {
    entries.div_ceil(MOST_ENTRIES as u64)
}

pub(super) struct ManifestLayout {
    target_bytes: usize,
    /// The number of manifests at which small ones are merged; none if merging is off.
    merge_at: Option<usize>,
}

impl ManifestLayout {
    pub(super) fn new(metadata: &TableMetadata) -> Result<Self> {
        let merge_at = metadata.get(MANIFEST_MIN_COUNT_TO_MERGE)?;
        Ok(Self {
            target_bytes: metadata.get(MANIFEST_TARGET_SIZE)?,
            merge_at: metadata.get(MANIFEST_MERGE)?.then_some(merge_at),
        })
    }

    /// Groups entries into manifests. Each group has one spec and one kind of content (data or
    /// deletes), and is sorted by partition.
    ///
    /// A wide gap between time partitions also starts a new group, but only if `merging` is set or
    /// the entries need several manifests anyway.
    pub(super) fn group(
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
            // Sort by the time field first, wherever it is in the spec. Most filters are on time,
            // so a narrow time range lets scans skip the manifest.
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
            let mut rest = entries.into_iter();
            let mut start = 0;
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
        // Estimate an entry's compressed size: 40 bytes, plus 20 for each column with statistics.
        let entry_bytes = entries.first().map_or(1, |entry| 40 + 20 * entry.file.columns.len());
        (self.target_bytes / entry_bytes).clamp(1, MOST_ENTRIES)
    }

    pub(super) fn entries_if_small(&self, manifest: &ManifestFile) -> Option<usize> {
        let entries = usize::try_from(manifest.files.live()?).ok()?;
        (entries < MOST_ENTRIES / 2 && (manifest.length as usize) < self.target_bytes / 2)
            .then_some(entries)
    }

    /// Removes from `manifests` those that are due to be merged, and returns them. `new` is the
    /// number of manifests that the snapshot adds. That number counts towards the threshold for
    /// merging.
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
        // Do not merge the manifests of a spec that has a field of unknown type, since its
        // partition values could not be written back.
        let is_known = |id: i32| {
            metadata
                .spec_by_id(id)
                .is_ok_and(|it| !metadata.partition_types(it).contains(&PrimitiveType::Unknown))
        };
        sizes.retain(|(spec_id, _), sizes| {
            sizes.len() > 1 && sizes.len() + new >= merge_at && is_known(*spec_id)
        });
        sizes.values_mut().for_each(|sizes| sizes.sort_unstable());
        // Even among the small manifests, leave out any that has over four times their median
        // number of entries. Merging such a manifest would widen its partition range, and would
        // rewrite the same entries at every merge.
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

/// Returns the index of each value in the sorted `times` that follows a wide gap. A gap is wide if
/// it exceeds both an eighth of the whole span and eight partition units, such as days. So there
/// are at most seven wide gaps.
fn wide_gaps(times: &[Option<i64>]) -> Vec<usize> {
    let known = times.iter().flatten();
    let span =
        known.clone().next().zip(known.last()).map_or(0, |(first, last)| last.abs_diff(*first));
    let is_wide = |index: &usize| {
        times[index - 1].zip(times[*index]).is_some_and(|(a, b)| b.abs_diff(a) > (span / 8).max(8))
    };
    (1..times.len()).filter(is_wide).collect()
}
