//! Which snapshots and refs a table's retention rules allow to expire.

use std::collections::BTreeSet;
use std::time::Duration;

use growler_format::properties::{MAX_REF_AGE_MS, MAX_SNAPSHOT_AGE_MS, MIN_SNAPSHOTS_TO_KEEP};
use growler_format::{MAIN_BRANCH, RefKind, Result, TableMetadata};

/// The age or time that divides old snapshots and files from recent ones.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cutoff {
    Age(Duration),
    Before(i64),
}

impl Cutoff {
    /// The latest time that counts as old.
    pub(super) fn last_old_ms(self, now_ms: i64) -> i64 {
        match self {
            Self::Age(age) => now_ms.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)),
            Self::Before(timestamp_ms) => timestamp_ms.saturating_sub(1),
        }
    }
}

/// The retention rules for the refs that set none of their own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retention {
    now_ms: i64,
    last_old_ms: i64,
    min_snapshots: usize,
    ref_age_ms: i64,
}

/// The refs and snapshots that may expire.
#[derive(Clone, Debug)]
pub(super) struct Expirable {
    pub(super) refs: Vec<String>,
    pub(super) snapshots: BTreeSet<i64>,
}

impl Retention {
    /// Reads the retention rules from the table's properties. If given, `cutoff` overrides the
    /// maximum snapshot age, and `keep` overrides the minimum number of snapshots to keep.
    pub(super) fn new(
        metadata: &TableMetadata,
        now_ms: i64,
        cutoff: Option<Cutoff>,
        keep: Option<usize>,
    ) -> Result<Self> {
        let max_age = Cutoff::Age(Duration::from_millis(metadata.get(MAX_SNAPSHOT_AGE_MS)?));
        Ok(Self {
            now_ms,
            last_old_ms: cutoff.unwrap_or(max_age).last_old_ms(now_ms),
            min_snapshots: keep.unwrap_or(metadata.get(MIN_SNAPSHOTS_TO_KEEP)?),
            ref_age_ms: metadata.get(MAX_REF_AGE_MS)?.try_into().unwrap_or(i64::MAX),
        })
    }

    /// Returns the refs and snapshots that may expire, by the Iceberg spec's retention procedure.
    ///
    /// As in Iceberg Java, a recent snapshot is kept even if no ref leads to it. Such a snapshot
    /// may be staged for publishing, or may have been undone by a rollback.
    pub(super) fn expirable(&self, metadata: &TableMetadata) -> Result<Expirable> {
        let mut refs = Vec::new();
        let mut kept = BTreeSet::new();
        let mut in_a_branch = BTreeSet::new();
        for (name, reference) in metadata.refs() {
            let head = metadata.snapshot(reference.snapshot_id)?;
            let age_ms = self.now_ms.saturating_sub(head.timestamp_ms);
            if name != MAIN_BRANCH && age_ms > reference.max_ref_age_ms.unwrap_or(self.ref_age_ms) {
                refs.push(name.clone());
                continue;
            }
            kept.insert(head.snapshot_id);
            if reference.kind == RefKind::Branch {
                let last_old_ms = (reference.max_snapshot_age_ms)
                    .map_or(self.last_old_ms, |age_ms| self.now_ms.saturating_sub(age_ms));
                let own_minimum = reference.min_snapshots_to_keep.map(|it| it.max(1) as usize);
                let min_snapshots = own_minimum.unwrap_or(self.min_snapshots);
                let recent = metadata.ancestry(head).enumerate().take_while(|(depth, snapshot)| {
                    *depth < min_snapshots || snapshot.timestamp_ms > last_old_ms
                });
                kept.extend(recent.map(|(_, it)| it.snapshot_id));
                in_a_branch.extend(metadata.ancestry(head).map(|it| it.snapshot_id));
            }
        }
        let snapshots = metadata.snapshots().iter().filter(|snapshot| {
            !kept.contains(&snapshot.snapshot_id)
                && (in_a_branch.contains(&snapshot.snapshot_id)
                    || snapshot.timestamp_ms <= self.last_old_ms)
        });
        Ok(Expirable { refs, snapshots: snapshots.map(|it| it.snapshot_id).collect() })
    }
}
