//! Rewriting files and manifests without changing a row.
//!
//! ```text
//! survey (files, deletes) → select (jobs) → rewrite → commit, and again until nothing is left
//! ```

mod bounds;
mod names;
mod outcome;
mod rewrite;
mod run;
mod select;
mod survey;

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{Error, MAIN_BRANCH, Result, Snapshot, TableMetadata};
use growler_plan::Filter;

pub use outcome::{Compacted, FileTotals};
use run::Run;
pub(crate) use select::usual_group_bytes;

use super::progress::Reporter;
use crate::commit::{NewSnapshot, TableOperations};
use crate::curves::Curve;
use crate::maintain::MaintenanceProgress;
use crate::write::WriteOptions;

/// A compaction that is about to happen. Awaiting it tells what it did.
#[must_use = "nothing is compacted until this is awaited"]
pub struct Compact {
    table: TableOperations,
    branch: String,
    filter: Option<Filter>,
    target_bytes: Option<u64>,
    most_bytes: Option<u64>,
    group_bytes: Option<u64>,
    deleted_share: f64,
    rewrites_all: bool,
    cluster_by: Option<Vec<String>>,
    curve: Option<Curve>,
    options: WriteOptions,
    progress: Reporter,
}

impl Compact {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            branch: MAIN_BRANCH.to_owned(),
            filter: None,
            target_bytes: None,
            most_bytes: None,
            group_bytes: None,
            deleted_share: 0.0,
            rewrites_all: false,
            cluster_by: None,
            curve: None,
            options: WriteOptions::new(),
            progress: Reporter::default(),
        }
    }

    /// Rewrites only files that may hold a row that matches. Their other rows move with them.
    /// Several filters must all match.
    pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
        let filter = filter.into().at(self.table.runtime().now_ms());
        self.filter = Some(self.filter.unwrap_or_default().and(filter));
        self
    }

    /// Compacts this branch, in place of main.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: name.into(), ..self }
    }

    /// Aims for files of this size in this run, in place of `write.target-file-size-bytes`.
    pub fn target_size(self, bytes: u64) -> Self {
        Self { target_bytes: Some(bytes), ..self }
    }

    /// Rewrites at most this many bytes of files, and leaves the rest to a later run.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { most_bytes: Some(bytes), ..self }
    }

    /// Commits after about this many bytes of files. The default is 1 GiB, or 100 GiB with
    /// cluster keys, and at least eight times the target size.
    pub fn group_size(self, bytes: u64) -> Self {
        Self { group_bytes: Some(bytes), ..self }
    }

    /// Rewrites a file for its deletes alone only if they may remove this share of its rows, from
    /// 0 to 1. The default is 0: any delete will do.
    pub fn min_deleted(self, share: f64) -> Self {
        Self { deleted_share: share, ..self }
    }

    /// Rewrites every file, which orders a partition's files as one and gives them the statistics
    /// and encoding that the table's properties now ask for. It does not go with
    /// [`Compact::max_bytes`].
    pub fn all(self) -> Self {
        Self { rewrites_all: true, ..self }
    }

    /// First stores these cluster keys in the table, as [`Alter::cluster_by`](crate::Alter::cluster_by)
    /// does.
    pub fn cluster_by(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { cluster_by: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// First stores this curve in the table.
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

    /// Calls `report` as the run advances, from any thread. Rewriting is counted in rows.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { progress: Reporter::new(report), ..self }
    }

    /// Tells from metadata alone which files would be rewritten, and estimates the result.
    pub async fn dry_run(mut self) -> Result<Compacted> {
        self.options.discard = true;
        Run::start(&self).await?.rehearse().await
    }

    fn head<'a>(&self, metadata: &'a TableMetadata) -> Result<Option<&'a Arc<Snapshot>>> {
        let head = NewSnapshot::head(metadata, &self.branch)?;
        head.map(|head| metadata.snapshot(head.snapshot_id)).transpose()
    }

    fn check(&self) -> Result<()> {
        if self.target_bytes == Some(0) || self.group_bytes == Some(0) {
            return Err(Error::invalid("the target size and the group size must be above 0"));
        }
        if self.rewrites_all && self.most_bytes.is_some() {
            return Err(Error::invalid(
                "`--all` with `--max-bytes` would rewrite the same files in every run; \
                 divide the work with `--where`",
            ));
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
        async move { Run::start(&self).await?.perform().await }.boxed()
    }
}
