//! Letting a commit that keeps losing races go next.
//!
//! The loser leaves a claim, which is a small file beside the table's metadata, and other Growler
//! writers wait while it is there. No guarantee rests on it: a claim that is lost or ignored only
//! costs another attempt.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::metadata_folder;
use crate::commit::TableOperations;
use crate::io::storage::NewFiles;

const FILE_NAME: &str = ".growler-claim";
/// One append in this many checks for a claim, so most appends avoid the extra request.
const APPENDS_PER_LOOK: i64 = 8;
const LONGEST_WAIT_OF_APPEND_MS: u64 = 30_000;
const LONGEST_WAIT_MS: u64 = 300_000;

/// The writers that a claim asks to wait.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ClaimScope {
    /// Only writers that remove files or rows. Appends go ahead, since they cannot force the
    /// claimant to replan.
    Removals,
    Everyone,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Request {
    /// Changes whenever the claim is renewed.
    id: Uuid,
    holds: ClaimScope,
    /// How long to wait. A duration, not a deadline, so that the writers' clocks need not agree.
    wait_ms: u64,
}

/// One writer's claim, if it has made any. Dropping it withdraws the claim.
pub(crate) struct Claim {
    table: TableOperations,
    id: Option<Uuid>,
    file: NewFiles,
}

impl Claim {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self { table: table.clone(), id: None, file: NewFiles::new(table.storage()) }
    }

    /// Asks other writers to wait three times as long as the lost attempt took. That attempt began
    /// at `lost_attempt_ms`.
    pub(crate) async fn make(&mut self, holds: ClaimScope, lost_attempt_ms: i64) {
        let runtime = self.table.runtime();
        let took_ms = u64::try_from(runtime.now_ms() - lost_attempt_ms).unwrap_or(0);
        let id = *self.id.insert(runtime.uuid());
        if let Ok(json) = serde_json::to_vec(&Request { id, holds, wait_ms: 3 * took_ms + 1000 }) {
            self.file.release();
            let _ = self.file.write(&self.location(), json).await;
        }
    }

    pub(crate) async fn withdraw(&self) {
        if !self.file.release().is_empty() {
            self.clear().await;
        }
    }

    /// Deletes the claim. Where files may not be deleted, an empty file means no claim.
    async fn clear(&self) {
        let storage = self.table.storage();
        let location = self.location();
        if storage.delete(&location).await.is_err() {
            let _ = storage.write(&location, Vec::new()).await;
        }
    }

    /// Waits while another writer has a claim that holds this one back.
    pub(super) async fn give_way(&self, removes_files: bool) {
        let metadata = self.table.metadata();
        let commits = metadata.next_sequence_number().max(metadata.snapshots().len() as i64 + 1);
        if !removes_files && commits % APPENDS_PER_LOOK != 0 {
            return;
        }
        let longest_ms = if removes_files { LONGEST_WAIT_MS } else { LONGEST_WAIT_OF_APPEND_MS };
        let mut waited_ms = 0;
        let mut ends_ms = 0;
        let mut seen = None;
        while let Some(request) = self.read().await
            && Some(request.id) != self.id
            && (removes_files || request.holds == ClaimScope::Everyone)
        {
            if seen.replace(request.id) != Some(request.id) {
                ends_ms = request.wait_ms.saturating_add(waited_ms).min(longest_ms);
            }
            if waited_ms >= ends_ms {
                // The wait is over but the claim is still there. Its writer has died or is too
                // slow, so delete the claim and go ahead.
                return self.clear().await;
            }
            let pause_ms = (waited_ms / 2).clamp(10, 1000);
            tracing::info!(waited_ms, "waiting for a writer that has claimed the next commit");
            self.table.runtime().sleep(Duration::from_millis(pause_ms)).await;
            waited_ms += pause_ms;
        }
    }

    async fn read(&self) -> Option<Request> {
        serde_json::from_slice(&self.table.storage().read(&self.location()).await.ok()?).ok()
    }

    fn location(&self) -> String {
        format!("{}/{FILE_NAME}", metadata_folder(&self.table.metadata()))
    }
}
