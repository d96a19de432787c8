//! Building the plan index on request, and keeping it current after other maintenance. The plan
//! index is a columnar copy of the manifests' entries, which speeds up scan planning. It is stored
//! as a few Parquet files, called parts.

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::Result;

use super::progress::Reporter;
use super::{MaintenanceProgress, on_latest};
use crate::commit::TableOperations;
use crate::index::{Indexed, Occasion, log_failure};
use crate::write::WriteOptions;

/// A build of the plan index, from [`Table::index`](crate::Table::index). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is indexed until this is awaited"]
pub struct Index {
    table: TableOperations,
    memory: usize,
    reporter: Reporter,
}

impl Index {
    pub(crate) fn new(table: &TableOperations) -> Self {
        Self {
            table: table.clone(),
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Sets the memory budget for the build, in bytes, as in [`WriteOptions::memory`]. With a
    /// budget under 1 GiB, the index is written as more and smaller files.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Deletes the index instead of building it, and returns the number of files deleted.
    pub async fn remove(self) -> Result<u64> {
        self.table.check_writable().await?;
        self.table.index(self.table.metadata()).remove().await
    }

    async fn run(self) -> Result<Indexed> {
        self.table.check_writable().await?;
        update(&self.table, Occasion::Request, self.memory, &self.reporter).await
    }
}

impl IntoFuture for Index {
    type Output = Result<Indexed>;
    type IntoFuture = BoxFuture<'static, Result<Indexed>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// Updates the index after other maintenance: adds the manifests that it lacks, merges small parts,
/// and drops the manifests that no branch uses. A failure is only logged.
pub(super) async fn tidy(
    table: &TableOperations,
    occasion: Occasion,
    memory: usize,
    reporter: &Reporter,
) {
    log_failure(update(table, occasion, memory, reporter).boxed().await);
}

pub(super) async fn update(
    table: &TableOperations,
    occasion: Occasion,
    memory: usize,
    reporter: &Reporter,
) -> Result<Indexed> {
    let names = table.index(table.metadata()).list().await?;
    let attempt = || async {
        let index = table.index(table.metadata());
        index.update(names.clone(), occasion, memory, &mut stage(reporter)).await
    };
    on_latest(table, attempt).await
}

fn stage(reporter: &Reporter) -> impl FnMut(usize) -> Box<dyn FnMut() + Send> + Send {
    move |manifests| match manifests {
        0 => Box::new(|| ()),
        _ => Box::new(reporter.stage("indexing manifests", Some(manifests))),
    }
}
