//! Finding out from the versions in a table's folder that another table lives there too.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result, TableMetadata};

use super::{Candidates, Sweep};
use crate::Table;
use crate::storage::if_found;

const VERSIONS_AT_ONCE: usize = 16;
/// How far the times that a store gives its files may be out of order.
const SLACK_MS: i64 = 60_000;

/// A version's place in the history of a table. Locations are canonical.
struct Lineage {
    file: Option<String>,
    updated_ms: i64,
    /// The versions before it and their times, oldest first.
    log: Vec<(String, i64)>,
}

impl Lineage {
    fn files(&self) -> BTreeSet<&String> {
        self.log.iter().map(|(file, _)| file).chain(&self.file).collect()
    }

    /// Whether another name of the table may have committed this version. A commit that failed
    /// leaves one too, but nothing builds on that, and the table's next commit overtakes it.
    fn may_be_live_beside(&self, ours: &Self) -> bool {
        let known = ours.files();
        if self.file.as_ref().is_some_and(|file| known.contains(file)) {
            return false;
        }
        let oldest_ms = ours.log.first().map_or(ours.updated_ms, |(_, ms)| *ms);
        self.updated_ms > ours.updated_ms
            || self.log.last().is_some_and(|(parent, parent_ms)| match known.contains(parent) {
                true => ours.file.as_ref() == Some(parent),
                false => *parent_ms > oldest_ms || self.log.iter().any(|it| known.contains(&it.0)),
            })
    }
}

impl Sweep {
    /// Two tables of a catalog can be given one folder, or one table two names, and each would take
    /// the other's files for orphans. `versions` are locations, and when each file was written.
    pub(crate) async fn check_versions(
        &mut self,
        mut versions: Vec<(String, i64)>,
        candidates: &mut Candidates,
    ) -> Result<()> {
        let (table, ours) = (self.table.clone(), self.own_lineage()?);
        let (uuid, known) = (table.metadata().table_uuid(), ours.files());
        let logged = versions.extract_if(.., |(file, _)| known.contains(file));
        let log_start_ms = logged.map(|(_, ms)| ms).min().unwrap_or(i64::MIN);
        let mut step = self.reporter.stage("reading versions", Some(versions.len()));
        let reads = stream::iter(versions).map(move |(file, modified_ms)| {
            let is_before_log = modified_ms.saturating_add(SLACK_MS) < log_start_ms;
            read(table.clone(), file, is_before_log)
        });
        let (mut reads, mut suspects) = (reads.buffered(VERSIONS_AT_ONCE).boxed(), Vec::new());
        while let Some(found) = reads.try_next().await? {
            step();
            let Some((file, other)) = found else { continue };
            if other.table_uuid().is_none() || other.table_uuid() == uuid {
                let theirs = self.lineage(Some(&file), &other)?;
                suspects.extend(Some(theirs).filter(|it| it.may_be_live_beside(&ours)));
            } else if !other.snapshots().is_empty() {
                let message =
                    "it belongs to another table, which shares the folder, so the run stopped";
                return Err(Error::invalid(message).in_file(file));
            } else if candidates.contains(&file) {
                // A creation that failed leaves such a version.
                candidates.remove(&file);
                self.spare("of another, empty table".to_owned(), &file);
            }
        }
        if suspects.is_empty() {
            return Ok(());
        }
        // A commit of this table may have been under way.
        self.table.catch_up().await?;
        let ours = self.own_lineage()?;
        let live = suspects.into_iter().filter(|it| it.may_be_live_beside(&ours));
        let Some(file) = live.max_by_key(|it| it.updated_ms).and_then(|it| it.file) else {
            return Ok(());
        };
        Err(Error::invalid(
            "it is a later version of this table that is not in its history, so the table may be \
             in use under another name or catalog, and the run stopped; if it is not, delete this \
             file",
        )
        .in_file(file))
    }

    fn own_lineage(&mut self) -> Result<Lineage> {
        let version = self.table.version();
        self.lineage(version.file.as_deref(), &version.metadata)
    }

    fn lineage(&mut self, file: Option<&str>, metadata: &TableMetadata) -> Result<Lineage> {
        let file = file.map(|file| self.territory.canonical(file)).transpose()?;
        let log = (metadata.metadata_log().iter())
            .map(|it| Ok((self.territory.canonical(&it.metadata_file)?, it.timestamp_ms)));
        Ok(Lineage {
            file,
            updated_ms: metadata.last_updated_ms(),
            log: log.collect::<Result<_>>()?,
        })
    }
}

/// None if the file is gone, is no version, or plainly is one that the table's log has outgrown.
async fn read(
    table: Table,
    file: String,
    is_before_log: bool,
) -> Result<Option<(String, TableMetadata)>> {
    if let Some(uuid) = table.metadata().table_uuid().filter(|_| is_before_log) {
        let start = table.storage().read_ranges(&file, std::slice::from_ref(&(0..128))).await;
        if start.is_ok_and(|it| String::from_utf8_lossy(&it.concat()).contains(&uuid.to_string())) {
            return Ok(None);
        }
    }
    let bytes = if_found(table.storage().read(&file).await)?.unwrap_or_default();
    let limits = table.limits();
    let metadata = table.runtime().compute(move || TableMetadata::from_bytes(&bytes, &limits));
    Ok(metadata.await.ok().map(|metadata| (file, metadata)))
}
