//! Erasure: removing rows from every file of a table, for good.
//!
//! A *trace* of a row is the row itself, or something made from it, such as a bound in a manifest
//! or a partition value. A *holder* is a file with a trace.
//!
//! ```text
//! traces (find the holders) → replace (new snapshots for the refs) → journal → commit
//! → finish (delete the holders, and check what is left) → and again, until a round finds nothing
//! ```

mod finish;
mod journal;
mod replace;
mod summaries;
mod traces;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{
    Error, ErrorKind, MAIN_BRANCH, RefKind, Remedy, Result, TableMetadata, words,
};
use growler_plan::Filter;
use serde::Serialize;

use self::journal::Journal;
use self::replace::Rewrites;
use self::traces::{Findings, Traces};
use super::progress::Reporter;
use super::sweep::Sweep;
use super::{Deletions, MaintenanceProgress, on_latest};
use crate::commit::{Claim, ClaimScope, TableOperations};
use crate::scan::Scan;
use crate::write::WriteOptions;

/// The most rounds before a run gives up. Extra rounds are needed when another writer commits
/// first, or adds more matching rows.
const MOST_ROUNDS: usize = 50;
/// How many times a run looks for holders that no snapshot refers to. It fails if some are still
/// there the last time. It waits a second between looks, because their writer may yet commit them.
const MOST_LOOKS: usize = 3;
const MOST_FILES_NAMED: usize = 20;

/// An erasure, from [`Table::erase`](crate::Table::erase). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is erased until this is awaited"]
pub struct Erase {
    table: TableOperations,
    filter: Filter,
    options: WriteOptions,
    reporter: Reporter,
}

/// What an erasure did, or, after a dry run, would do.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Erased {
    /// The number of matching rows that the main branch had.
    pub rows: u64,
    /// The number of data files, of any snapshot, that held matching rows.
    pub data_files: u64,
    /// The ids of the snapshots that the erasure removed, oldest first.
    pub lost_snapshots: Vec<i64>,
    /// The branches and tags that were moved to a new snapshot without the rows.
    pub refs: Vec<String>,
    /// The files that were deleted. A dry run does not count them.
    pub deleted: Deletions,
    /// After a dry run, the files that hold the rows but that Growler may not delete, each with the
    /// reason.
    pub undeletable: Vec<String>,
    /// Notes on the files that were left or could not be checked.
    pub notes: Vec<String>,
}

impl Erase {
    pub(crate) fn new(table: &TableOperations, filter: Filter) -> Self {
        Self {
            table: table.clone(),
            filter: filter.at(table.runtime().now_ms()),
            options: WriteOptions::new(),
            reporter: Reporter::default(),
        }
    }

    /// See [`WriteOptions::memory`].
    pub fn memory(self, bytes: usize) -> Self {
        Self { options: self.options.memory(bytes), ..self }
    }

    /// See [`WriteOptions::spill_folder`].
    pub fn spill_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { options: self.options.spill_folder(folder), ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Says which snapshots would be lost, and changes nothing.
    pub async fn dry_run(self) -> Result<Erased> {
        let mut sweep = Sweep::new(&self.table, &self.reporter, true).await?;
        let traces = Traces::new(&self).await?;
        let findings = on_latest(&self.table, || traces.survey()).await?;
        let mut erased =
            Erased { notes: Vec::from_iter(traces.notes.clone()), ..Erased::default() };
        self.note(&findings, &mut erased).await?;
        for path in findings.holders.keys() {
            let location = sweep.owned.canonical(path)?;
            let reason = sweep.owned.reason_to_keep(self.table.storage(), &location).await?;
            erased.undeletable.extend(reason.map(|reason| format!("{path} ({reason})")));
        }
        erased.undeletable.extend(self.unreferenced_holders(&mut sweep, &traces, &[]).await?);
        erased.notes.extend(sweep.finish().1);
        Ok(erased)
    }

    async fn run(self) -> Result<Erased> {
        let table = &self.table;
        let mut sweep = Sweep::new(table, &self.reporter, false).await?;
        let traces = Traces::new(&self).await?;
        let mut rewrites = Rewrites::new(table);
        let mut claim = Claim::new(table);
        let mut erased =
            Erased { notes: Vec::from_iter(traces.notes.clone()), ..Erased::default() };
        let mut looks = 0;
        let mut is_finished = false;
        for _ in 0..MOST_ROUNDS {
            let started_ms = table.runtime().now_ms();
            let findings = on_latest(table, || traces.survey()).await?;
            if !findings.snapshots.is_empty() {
                is_finished = false;
                let turn = std::mem::replace(&mut claim, Claim::new(table));
                let mut noted = erased.clone();
                let committing = async {
                    self.note(&findings, &mut noted).await?;
                    self.commit(&findings, &traces, &mut rewrites, turn).await
                };
                match committing.await {
                    Ok(()) => erased = noted,
                    Err(error) if self.was_overtaken(&error, &findings.metadata).await? => {
                        claim.make(ClaimScope::Everyone, started_ms).await
                    }
                    Err(error) => return Err(error),
                }
            } else if is_finished {
                let (deleted, notes) = sweep.finish();
                erased.deleted.add(deleted);
                erased.notes.extend(notes);
                return Ok(erased);
            } else {
                claim.withdraw().await;
                let left = self.finish(&mut sweep, &traces, &mut erased).await?;
                looks += 1;
                is_finished = left.is_empty();
                if !is_finished && looks >= MOST_LOOKS {
                    return Err(still_held(&left));
                } else if !is_finished {
                    table.runtime().sleep(Duration::from_secs(1)).await;
                }
            }
        }
        let message =
            format!("other writers came first, or added more of the rows, {MOST_ROUNDS} times");
        Err(Error::new(ErrorKind::Conflict, message))
    }

    async fn commit(
        &self,
        findings: &Findings,
        traces: &Traces,
        rewrites: &mut Rewrites,
        claim: Claim,
    ) -> Result<()> {
        let replacements = rewrites.replace_heads(self, findings, traces).await?;
        let journal = Journal::write(&self.table, findings).await?;
        self.reporter.committing();
        let outcome = rewrites.commit(replacements, lost_snapshots(findings), claim).await;
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            self.table.storage().delete(&journal).await?;
        }
        outcome
    }

    /// Whether `error` was caused by another writer's commit since the version `planned_on`. A
    /// missing file counts if the table has changed, since that commit may have expired snapshots.
    async fn was_overtaken(&self, error: &Error, planned_on: &Arc<TableMetadata>) -> Result<bool> {
        self.table.catch_up().await?;
        Ok(error.kind() == ErrorKind::Conflict
            || (error.kind() == ErrorKind::NotFound && self.table.metadata() != *planned_on))
    }

    /// Adds to the report `erased` the refs, rows, data files and snapshots that erasing the
    /// holders in `findings` affects.
    async fn note(&self, findings: &Findings, erased: &mut Erased) -> Result<()> {
        let metadata = &findings.metadata;
        for (name, reference) in metadata.refs() {
            if findings.snapshots.contains(&reference.snapshot_id) && !erased.refs.contains(name) {
                erased.refs.push(name.clone());
            }
        }
        if erased.refs.iter().any(|name| name == MAIN_BRANCH) {
            erased.rows += Scan::new(&self.table, metadata.clone())
                .filter(self.filter.clone())
                .count()
                .await?;
        }
        erased.data_files += findings.data_files;
        erased.lost_snapshots.extend(lost_snapshots(findings));
        Ok(())
    }
}

impl IntoFuture for Erase {
    type Output = Result<Erased>;
    type IntoFuture = BoxFuture<'static, Result<Erased>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// Returns the snapshots to remove: those with a trace, and their ancestors that no ref needs. As
/// in snapshot expiry, the ancestors of a removed snapshot go too. Time travel could not reach
/// them, and Iceberg Java could take them for abandoned commits and delete their files.
fn lost_snapshots(Findings { metadata, snapshots: with_traces, .. }: &Findings) -> Vec<i64> {
    let mut lost = BTreeSet::new();
    for snapshot in metadata.snapshots().iter().filter(|it| with_traces.contains(&it.snapshot_id)) {
        metadata.ancestry(snapshot).take_while(|it| lost.insert(it.snapshot_id)).for_each(drop);
    }
    for reference in metadata.refs().values() {
        let depth = if reference.kind == RefKind::Branch { usize::MAX } else { 1 };
        let line = metadata
            .snapshot(reference.snapshot_id)
            .into_iter()
            .flat_map(|it| metadata.ancestry(it));
        for snapshot in line.take(depth).take_while(|it| !with_traces.contains(&it.snapshot_id)) {
            lost.remove(&snapshot.snapshot_id);
        }
    }
    metadata.snapshots().iter().map(|it| it.snapshot_id).filter(|id| lost.contains(id)).collect()
}

fn still_held(holders: &[String]) -> Error {
    let files = words::count(holders.len() as u64, "file");
    let mut named = holders[..holders.len().min(MOST_FILES_NAMED)].join(", ");
    named += if holders.len() > MOST_FILES_NAMED { ", …" } else { "" };
    let message = format!(
        "no snapshot has the rows any more, but they remain in {files} that Growler may not delete: {named}"
    );
    Error::new(ErrorKind::PreconditionFailed, message).with_remedy(Remedy::FinishErasure)
}
