//! The one loop through which every change reaches a table.

mod arrange;
mod retry;
mod snapshot;
mod summary;

use std::sync::Arc;

use growler_format::{ErrorKind, Result, Snapshot, TableMetadata, Update};

use retry::Backoff;
use snapshot::NewSnapshot;

use crate::Table;
use crate::catalog::Version;
use crate::storage::NewFiles;
use crate::table::Turn;
use crate::write::Written;

/// A change that has landed.
#[derive(Clone, Debug)]
pub struct Commit {
    snapshot: Option<Arc<Snapshot>>,
    attempts: u32,
}

impl Commit {
    /// The snapshot that it made; none if no row changed.
    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref()
    }

    /// The data files that it added.
    pub fn added_files(&self) -> u64 {
        self.count("added-data-files")
    }

    /// The rows in those files.
    pub fn added_rows(&self) -> u64 {
        self.count("added-records")
    }

    /// The bytes in the files that it added.
    pub fn added_bytes(&self) -> u64 {
        self.count("added-files-size")
    }

    /// How many tries it took. More than one means that other writers came first.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    fn count(&self, key: &str) -> u64 {
        self.snapshot.as_ref().and_then(|snapshot| snapshot.count(key)).unwrap_or(0)
    }
}

/// One attempt at a commit: the table as it would be, and the files that only this attempt needs.
struct Draft<'a> {
    table: &'a Table,
    metadata: Arc<TableMetadata>,
    updates: Vec<Update>,
    new_files: NewFiles,
    attempt: u32,
}

impl Draft<'_> {
    fn apply(&mut self, update: Update) -> Result<()> {
        Arc::make_mut(&mut self.metadata).apply(&update, self.table.runtime().now_ms())?;
        self.updates.push(update);
        Ok(())
    }

    fn last_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.updates.iter().rev().find_map(|update| match update {
            Update::AddSnapshot { snapshot } => Some(snapshot.clone()),
            _ => None,
        })
    }
}

/// Refuses a table's commit properties if they cannot be read.
pub(crate) fn check_properties(metadata: &TableMetadata) -> Result<()> {
    Backoff::new(metadata)?;
    arrange::Policy::new(metadata)?;
    metadata.property::<growler_format::manifest::Codec>("write.manifest.compression-codec")?;
    metadata.property::<u64>("read.split.target-size")?;
    metadata.property::<usize>("write.metadata.previous-versions-max").map(drop)
}

pub(crate) async fn append(table: &Table, written: Written) -> Result<Commit> {
    let change = (!written.files.is_empty()).then(|| NewSnapshot::append(table, written));
    commit(table, change.into_iter().collect()).await
}

/// Commits `changes` as one. Their files are removed if, and only if, that is known to have failed.
pub(crate) async fn commit(table: &Table, mut changes: Vec<NewSnapshot>) -> Result<Commit> {
    let new_files = NewFiles::new(table.storage());
    let result = retry(table, &mut changes, &new_files).await;
    changes.iter().for_each(|change| new_files.add(change.new_files.release()));
    new_files.remove().await;
    result
}

async fn retry(table: &Table, changes: &mut [NewSnapshot], new_files: &NewFiles) -> Result<Commit> {
    table.check_writable().await?;
    let turn = table.take_turn().await;
    let mut base = table.version();
    let mut backoff = Backoff::new(&base.metadata)?;
    loop {
        let new_files_of_draft = NewFiles::new(table.storage());
        let mut draft = Draft {
            table,
            metadata: base.metadata.clone(),
            updates: Vec::new(),
            new_files: new_files_of_draft,
            attempt: backoff.attempt(),
        };
        let result = attempt(&turn, &base, &mut draft, changes, new_files).await;
        draft.new_files.remove().await;
        match result? {
            Ok(commit) => return Ok(commit),
            Err(lost_race) => backoff.wait(table.runtime(), lost_race).await?,
        }
        base = turn.reload().await?;
    }
}

/// The inner error is a lost race, which is worth another try. The outer one is final.
async fn attempt(
    turn: &Turn<'_>,
    base: &Version,
    draft: &mut Draft<'_>,
    changes: &mut [NewSnapshot],
    new_files: &NewFiles,
) -> Result<Result<Commit>> {
    for change in changes.iter_mut() {
        change.stage(draft).await?;
    }
    let commit = Commit { snapshot: draft.last_snapshot(), attempts: draft.attempt };
    if draft.updates.is_empty() && base.file.is_some() {
        return Ok(Ok(commit));
    }
    // From here the commit may land even if this future is dropped, so nothing may remove its files.
    changes.iter().for_each(|change| new_files.add(change.new_files.release()));
    let (shared, own) = (new_files.release(), draft.new_files.release());
    match turn.swap(base, TableMetadata::clone(&draft.metadata)).await {
        Ok(_) => Ok(Ok(commit)),
        Err(error) if error.kind() == ErrorKind::CommitUnknown => Err(error),
        Err(error) => {
            new_files.add(shared);
            draft.new_files.add(own);
            if error.kind() == ErrorKind::Conflict { Ok(Err(error)) } else { Err(error) }
        }
    }
}
