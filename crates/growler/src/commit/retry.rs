//! How long a commit waits before it retries after another writer came first, and when it gives up.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff};
use growler_format::properties::{
    COMMIT_MAX_WAIT_MS, COMMIT_MIN_WAIT_MS, COMMIT_RETRIES, COMMIT_TIMEOUT_MS,
};
use growler_format::{Error, Result, TableMetadata};

use crate::io::runtime::Runtime;

pub(super) struct Backoff {
    waits: ExponentialBackoff,
    /// Shorter waits, used once this writer has made a claim, which asks other writers to wait for
    /// it.
    waits_with_claim: ExponentialBackoff,
    timeout: Duration,
    /// Unlimited by default. Java's default of 4 retries loses commits on a busy table.
    most_retries: Option<u32>,
    retries: u32,
    started: Instant,
}

impl Backoff {
    pub(super) fn new(metadata: &TableMetadata, runtime: &Runtime) -> Result<Self> {
        // Jitter can double a wait, so halve the configured limits to stay within them.
        let longest = Duration::from_millis(metadata.get(COMMIT_MAX_WAIT_MS)?) / 2;
        let first = longest.min(Duration::from_millis(metadata.get(COMMIT_MIN_WAIT_MS)?) / 2);
        let waits = runtime.backoff(first).with_jitter();
        Ok(Self {
            waits: waits.with_max_delay(longest).build(),
            waits_with_claim: waits.with_max_delay(first).build(),
            timeout: Duration::from_millis(metadata.get(COMMIT_TIMEOUT_MS)?),
            most_retries: metadata.get(COMMIT_RETRIES)?,
            retries: 0,
            started: Instant::now(),
        })
    }

    /// The number of the attempt under way, from 1.
    pub(super) fn attempt(&self) -> u32 {
        self.retries + 1
    }

    /// Waits until the next attempt is due. Fails with the error `lost_race` if the time or the
    /// retries have run out.
    pub(super) async fn wait(
        &mut self,
        runtime: &Runtime,
        lost_race: Error,
        has_claim: bool,
    ) -> Result<()> {
        let left = self.timeout.saturating_sub(self.started.elapsed());
        if left.is_zero() || self.most_retries.is_some_and(|most| self.retries >= most) {
            let attempts = self.attempt();
            return Err(lost_race.map_message(|cause| {
                format!(
                    "{cause}; gave up after {attempts} attempts (see the commit.retry properties)"
                )
            }));
        }
        // Wait only from the second retry on. A first failure usually means that the loaded
        // metadata was out of date, not that the table is busy.
        if self.retries > 0 {
            let waits = if has_claim { &mut self.waits_with_claim } else { &mut self.waits };
            runtime.sleep(waits.next().unwrap_or(left).min(left)).await;
        }
        self.retries += 1;
        Ok(())
    }
}
