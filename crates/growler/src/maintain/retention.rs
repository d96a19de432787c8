//! Which snapshots and refs a table's retention rules let go.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use growler_format::{MAIN_BRANCH, RefKind, Result, TableMetadata};

const DEFAULT_AGE_MS: i64 = 5 * 24 * 3_600_000;

/// The last moment whose snapshots or files count as old.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cutoff {
    Age(Duration),
    Before(i64),
}

impl Cutoff {
    pub(super) fn last_old_ms(self, now_ms: i64) -> i64 {
        match self {
            Self::Age(age) => now_ms.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)),
            Self::Before(timestamp_ms) => timestamp_ms.saturating_sub(1),
        }
    }
}

/// The rules for refs that have none of their own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retention {
    now_ms: i64,
    last_old_ms: i64,
    fewest: usize,
    ref_age_ms: i64,
}

#[derive(Debug, Default)]
pub(super) struct Lapsed {
    pub(super) refs: Vec<String>,
    pub(super) snapshots: BTreeSet<i64>,
}

impl Retention {
    /// `cutoff` and `keep` stand in for the table's properties.
    pub(super) fn new(
        metadata: &TableMetadata,
        now_ms: i64,
        cutoff: Option<Cutoff>,
        keep: Option<usize>,
    ) -> Result<Self> {
        let age_ms = |key: &str| {
            let age = metadata.property::<u64>(&format!("history.expire.{key}"));
            age.map(|age| age.map(|age| i64::try_from(age).unwrap_or(i64::MAX)))
        };
        let snapshot_age_ms = age_ms("max-snapshot-age-ms")?.unwrap_or(DEFAULT_AGE_MS);
        let fewest = metadata.property::<NonZeroUsize>("history.expire.min-snapshots-to-keep")?;
        Ok(Self {
            now_ms,
            last_old_ms: cutoff
                .map_or(now_ms.saturating_sub(snapshot_age_ms), |it| it.last_old_ms(now_ms)),
            fewest: keep.or(fewest.map(usize::from)).unwrap_or(1),
            ref_age_ms: age_ms("max-ref-age-ms")?.unwrap_or(i64::MAX),
        })
    }

    /// The spec's procedure. Like Java, it also keeps a young snapshot that no ref leads to, which
    /// may be staged or rolled back.
    pub(super) fn lapsed(&self, metadata: &TableMetadata) -> Result<Lapsed> {
        let (mut refs, mut kept, mut led_to) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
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
                let fewest =
                    reference.min_snapshots_to_keep.map_or(self.fewest, |it| it.max(1) as usize);
                let recent = (metadata.ancestry(head).enumerate())
                    .take_while(|(newer, it)| *newer < fewest || it.timestamp_ms > last_old_ms);
                kept.extend(recent.map(|(_, it)| it.snapshot_id));
                led_to.extend(metadata.ancestry(head).map(|it| it.snapshot_id));
            }
        }
        let snapshots = metadata.snapshots().iter().filter(|it| {
            !kept.contains(&it.snapshot_id)
                && (led_to.contains(&it.snapshot_id) || it.timestamp_ms <= self.last_old_ms)
        });
        Ok(Lapsed { refs, snapshots: snapshots.map(|it| it.snapshot_id).collect() })
    }
}
