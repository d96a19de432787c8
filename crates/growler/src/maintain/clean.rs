//! Removing orphans: files in a table's folder that its metadata does not lead to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result, TableMetadata};
use serde::Serialize;

use super::adopt::{is_hidden, is_ledger};
use super::progress::Reporter;
use super::retention::Cutoff;
use super::sweep::{
    Candidates, Kind, Sweep, Territory, Unreadable, check_gc, check_only_name, on_latest,
};
use super::{Deletions, MaintenanceProgress};
use crate::catalog::is_metadata_file;
use crate::commit::TableOperations;
use crate::io::storage::{Listed, Location, is_in};
use crate::write::WriteOptions;

const DEFAULT_AGE: Duration = Duration::from_secs(3 * 24 * 3600);

/// A removal of orphans about to be run.
#[must_use = "nothing is deleted until this is awaited"]
pub struct Clean {
    table: TableOperations,
    cutoff: Cutoff,
    memory: usize,
    reporter: Reporter,
}

/// What a removal of orphans did, or, after a dry run, would do.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Cleaned {
    /// The files that were in the table's folder.
    pub files_before: u64,
    /// Their size.
    pub bytes_before: u64,
    /// The files that are left of them.
    pub files_after: u64,
    /// Their size.
    pub bytes_after: u64,
    /// The orphans.
    pub deleted: Deletions,
    /// Why any other files that nothing refers to were left.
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

    /// Deletes orphans of this age, in place of 3 days. The files of a write that has not yet
    /// committed look like orphans, so this must be longer than any write takes.
    pub fn older_than(self, age: Duration) -> Self {
        Self { cutoff: Cutoff::Age(age), ..self }
    }

    /// Like [`Clean::older_than`], with a time in milliseconds from 1970. One in the future is
    /// refused.
    pub fn before(self, timestamp_ms: i64) -> Self {
        Self { cutoff: Cutoff::Before(timestamp_ms), ..self }
    }

    /// The bytes of memory for the locations of files, as in [`WriteOptions::memory`]. Past that,
    /// the folder is listed and the manifests are read more than once.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Says what would be deleted, and changes nothing.
    pub async fn dry_run(self) -> Result<Cleaned> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Cleaned> {
        // Taken once: what is written after this is never old, however long the run takes.
        let now_ms = self.table.runtime().now_ms();
        let last_old_ms = self.cutoff.last_old_ms(now_ms);
        if last_old_ms > now_ms {
            return Err(Error::invalid(
                "the cut-off is in the future, so files that are being written would be deleted",
            ));
        }
        on_latest(&self.table, || self.attempt(last_old_ms, is_dry_run)).await
    }

    async fn attempt(&self, last_old_ms: i64, is_dry_run: bool) -> Result<Cleaned> {
        let mut sweep = Sweep::new(&self.table, &self.reporter, is_dry_run).await?;
        let (mut share, mut totals) = (Some(Candidates::new(self.memory)), None);
        while let Some(mut candidates) = share {
            let mut versions = BTreeSet::new();
            let listed = list(&mut sweep, &mut candidates, &mut versions, last_old_ms).await?;
            totals.get_or_insert(listed);
            // After the listing, so that whatever was committed during it counts.
            self.table.catch_up().await?;
            let outsiders = sweep.find_strays(versions, &self.table.metadata()).await?;
            sweep.check_outsiders(outsiders, &mut candidates).await?;
            check_only_name(&self.table).await?;
            let metadata = self.table.metadata();
            check_gc(&metadata)?;
            keep_needed(&mut sweep, &metadata, &mut candidates).await?;
            keep_strangers(&mut sweep, &mut candidates);
            sweep.delete(&mut candidates).await?;
            share = candidates.rest();
        }
        let ((files_before, bytes_before), (deleted, notes)) =
            (totals.unwrap_or_default(), sweep.finish());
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

/// Makes candidates of the old files, and notes all versions and where other tables are. Returns
/// the number and size of all files.
async fn list(
    sweep: &mut Sweep,
    candidates: &mut Candidates,
    versions: &mut BTreeSet<String>,
    last_old_ms: i64,
) -> Result<(u64, u64)> {
    let mut step = sweep.reporter.stage("listing files", None);
    let (root, territory) = (sweep.territory.root().to_owned(), &mut sweep.territory);
    let storage = sweep.table.storage();
    let unfinished = storage.list_unfinished(&root, sweep.table.runtime()).await?;
    let mut listing = storage.list(&root).await?.chain(stream::iter(unfinished).map(Ok));
    let mut totals = (0, 0);
    while let Some(Listed { path, size, modified_ms, .. }) = listing.try_next().await? {
        step();
        totals = (totals.0 + 1, totals.1 + size);
        let location = territory.canonical(&format!("{root}/{path}"))?;
        let (folder, name) = location.rsplit_once('/').unwrap_or_default();
        let is_metadata = territory.metadata_folders.iter().any(|it| it == folder);
        if is_metadata_file(name) && is_metadata {
            versions.insert(location.clone());
        } else if is_metadata_file(name) {
            territory.add_table(folder.strip_suffix("/metadata").unwrap_or(folder));
        } else if let Some((table, _)) = location.split_once("/_delta_log/") {
            territory.add_table(table);
        }
        if modified_ms <= last_old_ms
            && name != "version-hint.text"
            && (is_ledger(&path) || !path.split('/').any(is_hidden))
            && !territory.is_adopted(&location)
        {
            let kind = match is_metadata {
                true if is_metadata_file(name) => Kind::Version,
                true => Kind::Metadata,
                false => Kind::Data,
            };
            candidates.insert(location, kind, size);
        }
    }
    Ok(totals)
}

async fn keep_needed(
    sweep: &mut Sweep,
    metadata: &Arc<TableMetadata>,
    candidates: &mut Candidates,
) -> Result<()> {
    let reach = sweep.reach(metadata, |_| true, Unreadable::Stops).await?;
    let logged = metadata.metadata_log().iter().map(|entry| entry.metadata_file.clone());
    let versions = logged.chain(sweep.table.version().file);
    for location in versions.chain(reach.files().map(|(location, _)| location.clone())) {
        let location = sweep.territory.canonical(&location)?;
        keep(&sweep.territory, candidates, &location)?;
    }
    let visit = |territory: &_, location: String, _, _| keep(territory, candidates, &location);
    sweep.for_each_file(metadata, &reach, Unreadable::Stops, visit).await
}

fn keep(territory: &Territory, candidates: &mut Candidates, location: &str) -> Result<()> {
    candidates.keep(location);
    let (root, file) = (Location::parse(territory.root()), Location::parse(location));
    if let Some(path) = (Location { remote: root.remote, ..file }).within(&root)
        && let twin = format!("{}/{path}", territory.root())
        && candidates.contains(&twin)
    {
        let message = format!(
            "the table refers to {location}, and there is no telling whether that is this file, \
             so the run stopped"
        );
        return Err(Error::invalid(message).in_file(twin));
    }
    Ok(())
}

/// People keep other things beside a table, such as the files that they made it from.
fn keep_strangers(sweep: &mut Sweep, candidates: &mut Candidates) {
    let territory = &sweep.territory;
    let strangers = (candidates.of_kind(Kind::Data))
        .filter(|it| is_in(it, territory.root()) && !territory.is_own_folder(it));
    for location in strangers.cloned().collect::<Vec<_>>() {
        candidates.remove(&location);
        sweep.spare("outside the table's data and metadata folders".to_owned(), &location);
    }
}
