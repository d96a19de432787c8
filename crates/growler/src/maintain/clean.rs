//! Removing orphan files: files in a table's folder that its metadata does not refer to.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{Error, Result};
use serde::Serialize;

use super::adopt::is_hidden;
use super::progress::Reporter;
use super::retention::Cutoff;
use super::sweep::{
    Candidates, Sweep, check_gc, check_only_name, keep_needed, keep_users_files, list,
};
use super::{Deletions, MaintenanceProgress, index, on_latest};
use crate::commit::TableOperations;
use crate::index::{Occasion, is_unfinished_part};
use crate::io::storage::{ListedFile, file_name};
use crate::ledger::is_ledger;
use crate::write::WriteOptions;

const DEFAULT_AGE: Duration = Duration::from_secs(3 * 24 * 3600);

/// A removal of orphan files, from [`Table::clean`](crate::Table::clean). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Clean {
    table: TableOperations,
    cutoff: Cutoff,
    memory: usize,
    reporter: Reporter,
}

/// What a removal of orphan files did, or, after a dry run, would do.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Cleaned {
    /// The number of files in the table's folder before the run.
    pub files_before: u64,
    /// The total size of the files in the table's folder before the run.
    pub bytes_before: u64,
    /// The number of files that are left after the run.
    pub files_after: u64,
    /// The size of the files that are left.
    pub bytes_after: u64,
    /// The orphan files that were deleted.
    pub deleted: Deletions,
    /// Notes that explain why some unreferenced files were not deleted.
    pub notes: Vec<String>,
}

impl Clean {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            cutoff: Cutoff::Age(DEFAULT_AGE),
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Deletes orphans that are at least this old. The default is 3 days. The files of a write that
    /// has not yet committed look like orphans, so this must be longer than any write takes.
    pub fn older_than(self, age: Duration) -> Self {
        Self { cutoff: Cutoff::Age(age), ..self }
    }

    /// Deletes orphans that were last modified before this time, in milliseconds since 1970. A time
    /// in the future is refused. See also [`Clean::older_than`].
    pub fn before(self, timestamp_ms: i64) -> Self {
        Self { cutoff: Cutoff::Before(timestamp_ms), ..self }
    }

    /// Sets the memory budget, in bytes, for holding file locations, as in
    /// [`WriteOptions::memory`]. If the locations do not fit, the run makes several passes over the
    /// folder and the manifests.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    pub(super) fn reporting_to(self, reporter: &Reporter) -> Self {
        Self { reporter: reporter.clone(), ..self }
    }

    /// Says what would be deleted, and changes nothing.
    pub async fn dry_run(self) -> Result<Cleaned> {
        self.run(true).await
    }

    pub(super) async fn run(self, is_dry_run: bool) -> Result<Cleaned> {
        // Compute the cut-off once, at the start. Otherwise a file written during a long run could
        // become old enough to be deleted.
        let now_ms = self.table.runtime().now_ms();
        let last_old_ms = self.cutoff.last_old_ms(now_ms);
        if last_old_ms > now_ms {
            return Err(Error::invalid(
                "the cut-off is in the future, so files that are being written would be deleted",
            ));
        }
        let cleaned = on_latest(&self.table, || self.attempt(last_old_ms, is_dry_run)).await?;
        if !is_dry_run {
            index::tidy(&self.table, Occasion::Cleaning, self.memory, &self.reporter).await;
        }
        Ok(cleaned)
    }

    async fn attempt(&self, last_old_ms: i64, is_dry_run: bool) -> Result<Cleaned> {
        let mut sweep = Sweep::new(&self.table, &self.reporter, is_dry_run).await?;
        let mut next_pass = Some(Candidates::new(self.memory));
        let mut before = None;
        while let Some(mut candidates) = next_pass {
            let mut versions = BTreeSet::new();
            let is_old =
                |file: &ListedFile| file.modified_ms <= last_old_ms && may_be_orphan(&file.path);
            let listed = list(&mut sweep, &mut candidates, &mut versions, is_old).await?;
            before.get_or_insert(listed);
            // Reload the table after the listing, so that files which were committed during the
            // listing are not taken for orphans.
            self.table.catch_up().await?;
            let unknown = sweep.find_strays(versions, &self.table.metadata()).await?;
            sweep.check_unknown_versions(unknown, &mut candidates).await?;
            check_only_name(&self.table).await?;
            let metadata = self.table.metadata();
            check_gc(&metadata)?;
            keep_needed(&mut sweep, &metadata, &mut candidates).await?;
            keep_users_files(&mut sweep, &mut candidates);
            sweep.delete(&mut candidates).await?;
            next_pass = candidates.rest();
        }
        let (files_before, bytes_before) = before.unwrap_or_default();
        let (deleted, notes) = sweep.finish();
        Ok(Cleaned {
            files_before,
            bytes_before,
            files_after: files_before.saturating_sub(deleted.files()),
            bytes_after: bytes_before.saturating_sub(deleted.bytes),
            deleted,
            notes,
        })
    }
}

impl IntoFuture for Clean {
    type Output = Result<Cleaned>;
    type IntoFuture = BoxFuture<'static, Result<Cleaned>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}

fn may_be_orphan(path: &str) -> bool {
    file_name(path) != "version-hint.text"
        && (is_ledger(path) || is_unfinished_part(path) || !path.split('/').any(is_hidden))
}
