//! Compaction: rewriting a table's data files and manifests without changing its rows.
//!
//! A job is a set of files that are rewritten together. A group is the jobs of one commit.
//!
//! ```text
//! list files and deletes → select jobs → rewrite → commit, and again until nothing is left
//! ```

mod bounds;
mod economy;
mod names;
mod outcome;
mod rewrite;
mod run;
mod select;
mod snapshot_files;

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{Error, MAIN_BRANCH, Remedy, Result, Snapshot, TableMetadata};
use growler_plan::Filter;

pub(super) use economy::Economy;
pub use outcome::{Compacted, FileTotals};
use run::Compaction;
pub(crate) use select::usual_group_bytes;

use super::MaintenanceProgress;
use super::progress::Reporter;
use crate::commit::{NewSnapshot, TableOperations};
use crate::curves::Curve;
use crate::write::WriteOptions;

/// A compaction, from [`Table::compact`](crate::Table::compact). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is compacted until this is awaited"]
pub struct Compact {
    table: TableOperations,
    branch: String,
    filter: Option<Filter>,
    target_bytes: Option<u64>,
    max_bytes: Option<u64>,
    group_bytes: Option<u64>,
    deleted_share: f64,
    rewrites_all: bool,
    cluster_by: Option<Vec<String>>,
    curve: Option<Curve>,
    options: WriteOptions,
    progress: Reporter,
    /// The limits on an unattended run. `None` if a user asked for the compaction.
    economy: Option<Economy>,
}

impl Compact {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            branch: MAIN_BRANCH.to_owned(),
            filter: None,
            target_bytes: None,
            max_bytes: None,
            group_bytes: None,
            deleted_share: 0.0,
            rewrites_all: false,
            cluster_by: None,
            curve: None,
            options: WriteOptions::new(),
            progress: Reporter::default(),
            economy: None,
        }
    }

    /// Makes this an unattended compaction, which skips the rewrites that gain little.
    pub(super) fn unattended(self, economy: Economy, progress: &Reporter) -> Self {
        Self {
            economy: Some(economy),
            deleted_share: economy::DELETED_SHARE,
            progress: progress.clone(),
            ..self
        }
    }

    /// Rewrites only the files that may hold a matching row. Such a file is rewritten whole,
    /// including its other rows. If this is called several times, a row must match every filter.
    pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
        let filter = filter.into().at(self.table.runtime().now_ms());
        self.filter = Some(self.filter.unwrap_or_default().and(filter));
        self
    }

    /// Compacts this branch instead of `main`.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: name.into(), ..self }
    }

    /// Sets the target file size for this run only. The default is `write.target-file-size-bytes`.
    pub fn target_size(self, bytes: u64) -> Self {
        Self { target_bytes: Some(bytes), ..self }
    }

    /// Rewrites at most this many bytes of files, and leaves the rest to a later run.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Commits each time that about this many bytes of files have been rewritten. The default is 1
    /// GiB (100 GiB for a table with cluster keys) or eight times the target file size, whichever
    /// is larger.
    pub fn group_size(self, bytes: u64) -> Self {
        Self { group_bytes: Some(bytes), ..self }
    }

    /// Rewrites a file to apply its deletes only if they remove at least this share of its rows,
    /// from 0 to 1. The default is 0, so any delete is enough. The file may still be rewritten for
    /// another reason.
    pub fn min_deleted(self, share: f64) -> Self {
        Self { deleted_share: share, ..self }
    }

    /// Rewrites every file, even those that need no compacting. This sorts rows across files, and
    /// applies the table's current properties for statistics and encoding. It cannot be combined
    /// with [`Compact::max_bytes`].
    pub fn all(self) -> Self {
        Self { rewrites_all: true, ..self }
    }

    /// Sets the table's cluster keys before compacting, as
    /// [`Alter::cluster_by`](crate::Alter::cluster_by) does. Compaction keeps rows that are close
    /// in all of these columns in the same files.
    pub fn cluster_by(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { cluster_by: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the table's clustering curve (Hilbert or Z-order) before compacting.
    pub fn cluster_curve(self, curve: Curve) -> Self {
        Self { curve: Some(curve), ..self }
    }

    /// See [`WriteOptions::memory`].
    pub fn memory(self, bytes: usize) -> Self {
        Self { options: self.options.memory(bytes), ..self }
    }

    /// See [`WriteOptions::spill_folder`].
    pub fn spill_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { options: self.options.spill_folder(folder), ..self }
    }

    /// Calls `report` as the run advances, from any thread. Progress in rewriting is counted in
    /// rows.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { progress: Reporter::new(report), ..self }
    }

    /// Reports which files would be rewritten, and estimates the result, from metadata alone.
    pub async fn dry_run(mut self) -> Result<Compacted> {
        self.options.discard = true;
        Compaction::start(&self).await?.estimate().await
    }

    fn head<'a>(&self, metadata: &'a TableMetadata) -> Result<Option<&'a Arc<Snapshot>>> {
        let head = NewSnapshot::head(metadata, &self.branch)?;
        head.map(|head| metadata.snapshot(head.snapshot_id)).transpose()
    }

    fn check(&self) -> Result<()> {
        if self.target_bytes == Some(0) || self.group_bytes == Some(0) {
            return Err(Error::invalid("the target size and the group size must be above 0"));
        }
        if self.rewrites_all && self.max_bytes.is_some() {
            let message = "with a limit on bytes, `all` would rewrite the same files in every run";
            return Err(Error::invalid(message).with_remedy(Remedy::DivideCompaction));
        }
        if !(0.0..=1.0).contains(&self.deleted_share) {
            return Err(Error::invalid("the share of deleted rows must lie between 0 and 1")
                .with_value(self.deleted_share));
        }
        Ok(())
    }
}

impl IntoFuture for Compact {
    type Output = Result<Compacted>;
    type IntoFuture = BoxFuture<'static, Result<Compacted>>;

    fn into_future(self) -> Self::IntoFuture {
        async move { Compaction::start(&self).await?.execute().await }.boxed()
    }
}
