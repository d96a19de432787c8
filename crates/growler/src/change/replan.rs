//! Replanning a transaction that conflicts only with a compaction.
//!
//! A compaction moves rows to new files. So each step of the transaction that removes rows, such as
//! a delete or an upsert, has to find its rows again in the table's new version.

use std::collections::BTreeMap;

use growler_format::{ErrorKind, Result};

use super::Transaction;
use super::row_change::{Removal, RowChange};
use crate::commit::{Change, ClaimScope, Commit, lost_to_compaction};
use crate::write::WriteOptions;

/// The most times that a transaction is planned. After repeated conflicts it leaves a claim, a file
/// that asks other Growler writers to wait. So only writers that ignore claims can cause this many
/// conflicts.
const MOST_PLANS: u32 = 20;

/// Whether to commit a transaction or only prepare it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Prepare,
    Commit,
}

/// The state needed to replan one step.
pub(super) struct Replay {
    pub(super) removal: Removal,
    pub(super) options: WriteOptions,
    /// The number of data files that hold only the step's input rows. They come first among the
    /// snapshot's added files. Replanning keeps them, and discards the added files after them.
    pub(super) input_files: usize,
}

/// A `Replay` for each step that removes rows, keyed by the step's index in the transaction's list
/// of changes.
#[derive(Default)]
pub(super) struct Replays {
    steps: BTreeMap<usize, Replay>,
    /// Whether some step cannot be replanned.
    is_incomplete: bool,
}

impl Replays {
    /// Turns replanning off for this transaction. Its caller must plan again after a conflict.
    pub(super) fn give_up(&mut self) {
        self.is_incomplete = true;
    }

    pub(super) fn add(&mut self, position: usize, replay: Replay) {
        // Give up on replanning if this step removes rows by position, since those rows cannot be
        // found again. An upsert must keep its input rows to be replanned, so also give up if the
        // inputs of several upserts would together take more than a quarter of the memory budget.
        let held: usize = self.steps.values().map(|it| it.removal.input_bytes()).sum();
        let own = replay.removal.input_bytes();
        self.is_incomplete |= matches!(replay.removal, Removal::Named(_))
            || (held > 0 && own > 0 && held + own > replay.options.memory / 4);
        self.steps.insert(position, replay);
        if self.is_incomplete {
            self.steps.clear();
        }
    }
}

impl Transaction {
    /// Commits or prepares. If the only conflict is with a compaction, replans the steps on the new
    /// version and tries again.
    pub(super) async fn finish_or_replan(&mut self, goal: Goal) -> Result<Commit> {
        let mut started_ms = self.table.runtime().now_ms();
        let mut plans = 1;
        loop {
            let outcome = match goal {
                Goal::Commit => self.pending.try_commit().await,
                Goal::Prepare => self.pending.prepare().await,
            };
            let conflict = match outcome {
                Err(error) if lost_to_compaction(&error) => error,
                outcome => return outcome,
            };
            if self.replays.is_incomplete || plans == MOST_PLANS || !self.pending.has_same_layout()
            {
                return Err(conflict);
            }
            tracing::info!("{conflict}; planning again");
            if plans > 1 {
                self.pending.claim.make(ClaimScope::Removals, started_ms).await;
            }
            started_ms = self.table.runtime().now_ms();
            plans += 1;
            self.pending.rebase().await?;
            self.replan().await.map_err(|error| match error.kind() {
                // A file of the new version is already gone, for example after another compaction
                // and a snapshot expiry. Report the conflict, which tells the user more than "not
                // found" would.
                ErrorKind::NotFound => conflict,
                _ => error,
            })?;
        }
    }

    async fn replan(&mut self) -> Result<()> {
        for (position, change) in std::mem::take(&mut self.pending.changes).into_iter().enumerate()
        {
            let change = match (change, self.replays.steps.get(&position)) {
                (Change::Snapshot(mut snapshot), Some(replay)) => {
                    snapshot.truncate(replay.input_files, &self.table).await;
                    let metadata = self.pending.preview().await?;
                    let mut change = RowChange::new(self, metadata);
                    // Reuse the snapshot so that its id stays the same, since a later step may have
                    // pointed a tag at that id.
                    change.snapshot = *snapshot;
                    change.options = replay.options.clone();
                    change.remove_rows(&replay.removal).await?;
                    Change::Snapshot(Box::new(change.snapshot))
                }
                (change, _) => change,
            };
            self.pending.changes.push(change);
        }
        Ok(())
    }
}
