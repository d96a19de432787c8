//! Deciding which steps of maintenance are worthwhile for one table, and how much each gains.
//!
//! A step's gain is the number of files, manifests or snapshots that it removes.

use growler_format::properties::{CLUSTER_BY, CLUSTER_CURVE, MAINTAIN_ENABLED, TARGET_FILE_SIZE};
use growler_format::{ErrorKind, Operation, Result, TableMetadata};

use super::MaintainedTable;
use super::memo::Memo;
use crate::commit::TableOperations;
use crate::maintain::compact::Economy;
use crate::maintain::copy::CopyRecord;
use crate::maintain::progress::Reporter;
use crate::maintain::retention::Retention;
use crate::maintain::sweep::Sweep;
use crate::maintain::{Compact, Compacted, on_latest};

/// A partition counts as still being written for this long after it last got rows.
const BUSY_MS: i64 = 3_600_000;
/// The least time between two searches for orphan files, since each lists the table's whole folder.
const CLEANING_INTERVAL_MS: i64 = 24 * 3_600_000;

/// A step of maintenance. Steps of equal gain run in the order of these variants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Compact,
    Expire,
    Index,
    Clean,
}

pub(super) struct Survey {
    pub(super) table: TableOperations,
    pub(super) steps: Vec<(u64, Step)>,
    /// The lowest sequence number among main's commits in the last `BUSY_MS`, not counting
    /// compactions. `None` if there are no such commits.
    pub(super) busy_since: Option<i64>,
    memo: Memo,
    /// The value to store in `Memo::settled` once the plan index is up to date.
    settled: Option<String>,
}

impl Survey {
    pub(super) async fn of(
        table: TableOperations,
        memory: usize,
        is_dry_run: bool,
        report: &mut MaintainedTable,
    ) -> Result<Self> {
        let metadata = table.metadata();
        let now_ms = table.runtime().now_ms();
        let busy_since = busy_since(&metadata, now_ms);
        let mut survey =
            Self { table, steps: Vec::new(), busy_since, memo: Memo::default(), settled: None };
        report.describe(&metadata);
        if !metadata.get(MAINTAIN_ENABLED)? {
            report.skipped = Some(format!("{} is false", MAINTAIN_ENABLED.key));
            return Ok(survey);
        }
        let table = &survey.table;
        if table.catalog().deletes_own_files() {
            report.skipped = Some("its catalog maintains it".to_owned());
            return Ok(survey);
        }
        survey.memo = Memo::read(table).await;
        // Do not commit to an unchanged copy of another table, since `copy_to` refuses to update a
        // copy that has commits of its own.
        let may_commit = CopyRecord::of_untouched(&metadata).is_none();
        let state = state_of(&metadata, busy_since);
        if survey.memo.settled.as_ref() != Some(&state) {
            let economy = Economy { busy_since, deadline_ms: None };
            let estimate = || {
                Compact::new(table)
                    .unattended(economy.clone(), &Reporter::default())
                    .memory(memory)
                    .dry_run()
            };
            let estimate = on_latest(table, estimate).await?;
            let is_large =
                table.index(metadata.clone()).may_be_worthwhile(estimate.before.data_files);
            match gain_of(&estimate).filter(|_| may_commit) {
                Some(gain) => survey.steps.push((gain, Step::Compact)),
                None if is_dry_run => {}
                None => survey
                    .steps
                    .push((if is_large { estimate.before.manifests } else { 0 }, Step::Index)),
            }
            survey.settled = Some(state);
        }

        let expirable = Retention::new(&metadata, now_ms, None, None)?.expirable(&metadata)?;
        let expiring =
            if may_commit { (expirable.snapshots.len() + expirable.refs.len()) as u64 } else { 0 };
        let needs_cleaning = survey
            .memo
            .cleaned_ms
            .is_none_or(|it| now_ms.abs_diff(it) >= CLEANING_INTERVAL_MS as u64);
        if expiring > 0 || needs_cleaning {
            table.check_writable().await?;
            match Sweep::new(table, &Reporter::default(), true).await {
                Err(refusal) if refusal.kind() == ErrorKind::ReadOnly => {
                    report.notes.push(refusal.message().to_owned())
                }
                Err(error) => return Err(error),
                Ok(_) => {
                    survey.steps.extend((expiring > 0).then_some((expiring, Step::Expire)));
                    survey.steps.extend(needs_cleaning.then_some((0, Step::Clean)));
                }
            }
        }
        Ok(survey)
    }

    pub(super) async fn note_settled(&mut self) {
        self.memo.settled = self.settled.take();
        self.memo.write(&self.table).await;
    }

    pub(super) async fn note_cleaned(&mut self) {
        self.memo.cleaned_ms = Some(self.table.runtime().now_ms());
        self.memo.write(&self.table).await;
    }
}

/// Returns the number of files and manifests that a compaction saves, or `None` if it has nothing
/// to do.
pub(super) fn gain_of(compaction: &Compacted) -> Option<u64> {
    let Compacted {
        before,
        after,
        rewritten_files,
        added_files,
        removed_delete_files,
        rewritten_manifests,
        ..
    } = compaction;
    let gain = rewritten_files.saturating_sub(*added_files)
        + removed_delete_files
        + before.manifests.saturating_sub(after.manifests);
    (rewritten_files + removed_delete_files + rewritten_manifests > 0).then_some(gain)
}

fn busy_since(metadata: &TableMetadata, now_ms: i64) -> Option<i64> {
    let line = metadata.current_snapshot().into_iter().flat_map(|head| metadata.ancestry(head));
    let recent = line.take_while(|it| now_ms.saturating_sub(it.timestamp_ms) < BUSY_MS);
    recent
        .filter(|it| it.operation() != Some(Operation::Replace))
        .map(|it| it.sequence_number)
        .min()
}

/// Returns a text that changes whenever compaction may have become worthwhile. It covers the head
/// of main, the recent writes and the settings for the files' layout.
fn state_of(metadata: &TableMetadata, busy_since: Option<i64>) -> String {
    let settings = [TARGET_FILE_SIZE.key, CLUSTER_BY.key, CLUSTER_CURVE.key]
        .map(|key| metadata.properties().get(key));
    let head = metadata.current_snapshot().map(|it| it.snapshot_id);
    serde_json::json!([
        head,
        busy_since,
        metadata.spec().spec_id,
        metadata.sort_order().order_id,
        settings
    ])
    .to_string()
}
