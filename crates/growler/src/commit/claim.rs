//! Claims, which let a writer commit next when it keeps losing races to other writers.
//!
//! The losing writer leaves a claim, which is a small file beside the table's metadata. Other
//! Growler writers wait while the file is there. Correctness does not depend on claims: a claim
//! that is lost or ignored only costs another attempt.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::metadata_folder;
use crate::commit::TableOperations;
use crate::io::storage::NewFiles;

const FILE_NAME: &str = ".growler-claim";
/// An append looks for a claim only on every Nth commit, so that most avoid the extra request.
const APPENDS_PER_LOOK: i64 = 8;
const LONGEST_WAIT_OF_APPEND_MS: u64 = 30_000;
const LONGEST_WAIT_MS: u64 = 300_000;

/// The writers that a claim asks to wait.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ClaimScope {
    /// Only writers that remove files or rows. Appends go ahead, since an append cannot force the
    /// claim's owner to plan its change again.
    Removals,
    Everyone,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Request {
    /// Changes whenever the claim is renewed.
    id: Uuid,
    holds: ClaimScope,
    /// How long other writers should wait. It is a duration rather than a deadline, so that the
    /// writers' clocks need not agree.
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

    /// Writes a claim after a commit attempt has lost a race. The claim asks other writers to wait
    /// three times as long as that attempt took, plus one second. `lost_attempt_ms` is the time at
    /// which the attempt began.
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

    /// Deletes the claim file. If the deletion fails, empties the file instead, since an empty file
    /// counts as no claim.
    async fn clear(&self) {
        let storage = self.table.storage();
        let location = self.location();
        if storage.delete(&location).await.is_err() {
            let _ = storage.write(&location, Vec::new()).await;
        }
    }

    /// Waits while another writer has a claim that applies to this writer. `removes_files` says
    /// whether this writer's commit removes files or rows.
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
                // The wait is over but the claim is still there. The claim's owner has died or is
                // too slow, so delete the claim and go ahead.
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
