//! Deciding which manifests share a *part*: one Parquet file of the plan index. The plan index is a
//! columnar copy of manifest entries that speeds up scan planning.
//!
//! Unless a comment says otherwise, a size here is the total size of some manifest files. A part's
//! size is that of the manifests it holds, not of its own file. This measures both the work of
//! indexing the manifests and the reading that the index saves.

use growler_format::manifest::ManifestFile;

use super::build::most_decoded_bytes;
use super::envelope::PartName;
use super::{Parts, data_bytes};

/// The size of a full part. It is enough for about 200,000 data files with metrics on 16 columns.
const PART_BYTES: u64 = 64 << 20;
/// Parts up to this size are merged even if one is over twice the size of the other.
const TINY_BYTES: u64 = 1 << 20;

/// How much work an update of the index may do.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    /// The most bytes of manifests to add to the index. The last manifest added may overshoot this.
    pub(super) new_bytes: u64,
    /// The most bytes of already indexed manifests to index again. That is needed to merge parts,
    /// and to rid a part of manifests that no branch uses any more.
    pub(super) rewritten_bytes: u64,
    pub(super) memory: usize,
    /// Whether to read each part whole, to find and replace any that is damaged.
    pub(super) verifies: bool,
}

/// Manifests that share one part after an update.
#[derive(Default)]
pub(super) struct Group {
    /// The manifests' positions in the list of all manifests to index.
    pub(super) manifests: Vec<usize>,
    bytes: u64,
    /// The memory that the decoded rows of `parts` took when the parts were written.
    decoded_bytes: u64,
    /// The existing parts that hold some of these manifests.
    pub(super) parts: Vec<PartName>,
    pub(super) needs_writing: bool,
}

/// Decides which manifests share a part. Also returns the number of manifests that are new to the
/// index.
///
/// Two parts are merged if the smaller is at least half the size of the larger. So the parts that
/// are not full differ in size by a factor of two or more, and each manifest is written only a few
/// times.
pub(super) fn group(
    parts: &Parts,
    manifests: &[ManifestFile],
    effort: Effort,
) -> (Vec<Group>, usize) {
    let part_bytes = PART_BYTES.min(effort.memory as u64 / 8);
    let of_part = |name| Group { parts: vec![name], ..Group::default() };
    let mut held: Vec<Group> = parts.parts.iter().map(|part| of_part(part.name)).collect();
    let mut new: Vec<Group> = Vec::new();
    let mut new_bytes_left = effort.new_bytes;
    for (position, holder) in parts.find(manifests).into_iter().enumerate() {
        let bytes = data_bytes([&manifests[position]]);
        let group = match holder {
            Some(holder) => &mut held[holder.part],
            None if new_bytes_left == 0 => continue,
            None => {
                new_bytes_left = new_bytes_left.saturating_sub(bytes);
                if new.last().is_none_or(|last| last.bytes.saturating_add(bytes) > part_bytes) {
                    new.push(Group { needs_writing: true, ..Group::default() });
                }
                let last = new.len() - 1;
                &mut new[last]
            }
        };
        group.manifests.push(position);
        group.bytes = group.bytes.saturating_add(bytes);
    }
    let added = new.iter().map(|group| group.manifests.len()).sum();

    let mut bytes_left = effort.rewritten_bytes;
    let mut spend =
        |bytes: u64| bytes_left.checked_sub(bytes).map(|left| bytes_left = left).is_some();
    for (group, part) in held.iter_mut().zip(&parts.parts) {
        let lengths = part.directory.manifests.iter().map(|it| it.length.max(0) as u64);
        let is_mostly_dead = group.bytes < lengths.fold(0, u64::saturating_add) / 2;
        group.decoded_bytes = part.directory.decoded_bytes;
        group.needs_writing = is_mostly_dead && spend(group.bytes);
    }
    let mut all: Vec<Group> = held.into_iter().chain(new).collect();
    all.retain(|group| !group.manifests.is_empty());
    all.sort_by_key(|group| group.bytes);

    let mut merged: Vec<Group> = Vec::new();
    for group in all {
        let cost = |group: &Group| if group.needs_writing { 0 } else { group.bytes };
        match merged.last_mut() {
            Some(last)
                if (group.bytes / 2 <= last.bytes || group.bytes <= TINY_BYTES)
                    && last.bytes.saturating_add(group.bytes) <= part_bytes
                    && last.decoded_bytes + group.decoded_bytes
                        <= most_decoded_bytes(effort.memory)
                    && spend(cost(last) + cost(&group)) =>
            {
                last.manifests.extend(group.manifests);
                last.parts.extend(group.parts);
                last.bytes += group.bytes;
                last.decoded_bytes += group.decoded_bytes;
                last.needs_writing = true;
            }
            _ => merged.push(group),
        }
    }
    (merged, added)
}
