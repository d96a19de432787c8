//! How long to wait after a lost race, and when to give up.

use std::time::{Duration, Instant};

use growler_format::{Error, Result, TableMetadata};

use crate::io::runtime::Runtime;

pub(super) struct Backoff {
    min_wait_ms: u64,
    max_wait_ms: u64,
    timeout: Duration,
    /// Java gives up after 4 by default, which loses commits on a busy table. Here only time does.
    most_retries: Option<u32>,
    retries: u32,
    started: Instant,
}

impl Backoff {
    pub(super) fn new(metadata: &TableMetadata) -> Result<Self> {
        Ok(Self {
            min_wait_ms: metadata.property("commit.retry.min-wait-ms")?.unwrap_or(100),
            max_wait_ms: metadata.property("commit.retry.max-wait-ms")?.unwrap_or(5000),
            timeout: Duration::from_millis(
                metadata.property("commit.retry.total-timeout-ms")?.unwrap_or(1_800_000),
            ),
            most_retries: metadata.property("commit.retry.num-retries")?,
            retries: 0,
            started: Instant::now(),
        })
    }

    /// The number of the attempt under way, from 1.
    pub(super) fn attempt(&self) -> u32 {
        self.retries + 1
    }

    /// Waits a random time up to a limit that doubles. The first retry is at once: most often the
    /// handle was merely out of date. Others wait for a writer that has a claim, so its limit stays
    /// low.
    pub(super) async fn wait(
        &mut self,
        runtime: &Runtime,
        lost_race: Error,
        has_claim: bool,
    ) -> Result<()> {
        let left = self.timeout.saturating_sub(self.started.elapsed());
        if left.is_zero() || self.most_retries.is_some_and(|most| self.retries >= most) {
            let message = format!(
                "{lost_race}; gave up after {} attempts (see the commit.retry properties)",
                self.attempt()
            );
            return Err(Error::new(lost_race.kind(), message));
        }
        if let Some(doublings) = self.retries.checked_sub(1) {
            let limit_ms = self
                .min_wait_ms
                .saturating_mul(1 << doublings.min(if has_claim { 1 } else { 32 }))
                .min(self.max_wait_ms);
            runtime
                .sleep(
                    Duration::from_millis(runtime.random_id() as u64 % limit_ms.max(1)).min(left),
                )
                .await;
        }
        self.retries += 1;
        Ok(())
    }
}
