//! Committing to a REST catalog, and looking up the outcome of a commit after an error.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use growler_format::{Error, Result, Snapshot, TableMetadata, Update};
use serde_json::{Value as Json, json};

use super::http::{Failure, Request};
use super::table::{RestTable, read};
use crate::catalog::TableCommit;
use crate::catalog::layout::{catalog_number, metadata_folder};
use crate::catalog::version::{TableVersion, has_snapshots_of};
use crate::io::failure::commit_unknown;
use crate::io::storage::if_found;

/// The most metadata files that are searched, newest first, to find out whether a commit landed.
const MOST_VERSIONS: usize = 100;

/// A commit's outcome, as far as the table's metadata shows it.
enum CommitStatus {
    Landed(TableVersion),
    /// The commit has not landed, and the server would still accept it.
    Possible,
    /// The commit has not landed, and no longer can, because another commit conflicts with it.
    RuledOut,
    /// The commit may have landed and left no trace. That happens if it was later undone, if its
    /// snapshot has expired, or if the table was renamed.
    Unknown,
    /// The outcome cannot be told from the table's latest snapshot, and the server is Nessie, which
    /// shows no earlier ones.
    NoHistory,
}

impl RestTable {
    /// Sends a commit. After a conflict, or a failure that leaves the outcome unclear, this method
    /// first checks the table's metadata to see whether the commit landed. Only then does it send
    /// the commit again or report a lost race.
    pub(super) async fn commit(&self, commit: &TableCommit) -> Result<TableVersion> {
        let client = &self.catalog.client;
        let name = self.table.name();
        let request = Request::commit(self.commit_url(commit)?, &json!(commit));
        let mut waits = client.backoff();
        let mut retries = 0;
        let mut was_unclear = false;
        let mut may_lack_namespace = commit.creates_table();
        loop {
            let failure = match self.send(&request).await {
                Ok(reply) => match read(reply, &self.table.io).await {
                    Ok(loaded) if loaded.version.file.is_some() => return Ok(loaded.version),
                    Ok(_) => Failure::unclear(Error::corrupt("the reply names no file")),
                    Err(error) => Failure::unclear(error),
                },
                Err(failure) => failure,
            };
            // Some servers accept a staged create without checking that the namespace exists, so
            // the 404 comes only at the table's first commit. Create the namespace, once, and send
            // the commit again.
            if failure.status == Some(404) && std::mem::take(&mut may_lack_namespace) {
                match self.catalog.ensure_namespace(&name.namespace).await {
                    Err(error) if !was_unclear => return Err(error),
                    _ => continue,
                }
            }
            was_unclear |= failure.is_unclear;
            // Handle a refusal that is not a conflict. (A conflict is 409, or 400 on some servers.)
            // The refusal is final, but a proxy may have sent the request twice, and the first copy
            // may have landed. So look for the commit's snapshot before failing.
            if !was_unclear && !matches!(failure.status, Some(400 | 409)) {
                if failure.status.is_some()
                    && adds_snapshot(commit)
                    && let Ok(CommitStatus::Landed(version)) = self.look_up(commit, false).await
                {
                    return Ok(version);
                }
                return Err(failure.error);
            }
            if failure.is_unclear {
                tracing::warn!(cause = %failure.error, "the commit's outcome is unclear; looking it up");
                client.wait(waits.next(), failure.retry_after).await;
            }
            let is_conflict = failure.status == Some(409);
            match self.look_up(commit, was_unclear).await {
                Ok(CommitStatus::Landed(version)) => return Ok(version),
                Ok(CommitStatus::RuledOut) => return Err(name.lost_race()),
                Ok(CommitStatus::Unknown | CommitStatus::NoHistory)
                    if !was_unclear && !adds_snapshot(commit) =>
                {
                    return Err(name.lost_race());
                }
                Ok(CommitStatus::NoHistory) if !was_unclear && is_conflict => {
                    return Err(name.lost_race());
                }
                Ok(CommitStatus::Possible) if !was_unclear => return Err(failure.error),
                Ok(CommitStatus::Possible)
                    if (failure.is_unclear || is_conflict) && retries < client.most_retries =>
                {
                    retries += 1;
                }
                Err(_) if !was_unclear && !is_conflict => return Err(failure.error),
                _ => return Err(commit_unknown(&failure.error)),
            }
        }
    }

    async fn look_up(&self, commit: &TableCommit, was_unclear: bool) -> Result<CommitStatus> {
        let base = commit.base();
        let next = commit.metadata();
        let then = &*base.metadata;
        let shows_commit = |table: &TableMetadata| match &base.file {
            None => Some(
                table.table_uuid() == next.table_uuid()
                    || has_snapshots_of(table, next, then) == Some(true),
            ),
            Some(_) if adds_snapshot(commit) => has_snapshots_of(table, next, then),
            Some(_) => shows_changes(table, next, then).then_some(true),
        };
        let is_ours = |table: &TableMetadata| shows_commit(table) == Some(true);
        let Some(base_file) = &base.file else {
            return Ok(match if_found(self.fetch().await)? {
                Some(latest) if is_ours(&latest.version.metadata) => {
                    CommitStatus::Landed(latest.version)
                }
                _ if was_unclear && self.began_in(&metadata_folder(next), is_ours).await? => {
                    CommitStatus::Unknown
                }
                Some(_) => CommitStatus::RuledOut,
                None => CommitStatus::Possible,
            });
        };
        let latest = self.fetch().await?.version;
        let now = &*latest.metadata;
        let has_landed = match shows_commit(now) {
            None => self.any_since(base_file, &latest, is_ours).await,
            known => known,
        };
        let has_landed = match has_landed {
            None => self.by_manifests(&latest, commit).await,
            known => known,
        };
        let mut trial = now.clone();
        let is_possible = commit.requirements().iter().all(|requirement| requirement.holds(now))
            && commit.updates().iter().all(|update| trial.apply(update, 0).is_ok());
        Ok(match has_landed {
            Some(true) => CommitStatus::Landed(latest),
            Some(false) if is_possible => CommitStatus::Possible,
            Some(false) => CommitStatus::RuledOut,
            None if self.is_in_nessie() => CommitStatus::NoHistory,
            None => CommitStatus::Unknown,
        })
    }

    /// Whether the commit's snapshot has landed, judging by the current snapshot's manifests.
    /// Returns `None` if they do not tell. Each manifest records the id and sequence number of the
    /// snapshot that wrote it. If another snapshot has the commit's sequence number, the commit has
    /// not landed.
    async fn by_manifests(&self, latest: &TableVersion, commit: &TableCommit) -> Option<bool> {
        let is_new = |it: &&Arc<Snapshot>| commit.base().metadata.snapshot(it.snapshot_id).is_err();
        let ours = commit.metadata().snapshots().iter().find(is_new)?;
        let head = latest.metadata.current_snapshot()?;
        let (manifests, _) = self.table.io.manifest_list(&latest.metadata, head).await.ok()?;
        if head.parent_snapshot_id == Some(ours.snapshot_id)
            || manifests.iter().any(|manifest| manifest.added_snapshot_id == ours.snapshot_id)
        {
            return Some(true);
        }
        let is_taken = manifests.iter().any(|it| it.sequence_number == ours.sequence_number);
        (is_taken && ours.sequence_number > 0).then_some(false)
    }

    /// Whether any version after the metadata file `base`, up to `latest`, passes `test`. Returns
    /// `None` if those versions cannot all be read.
    async fn any_since(
        &self,
        base: &str,
        latest: &TableVersion,
        test: impl Fn(&TableMetadata) -> bool,
    ) -> Option<bool> {
        let mut version = latest.clone();
        let mut seen = HashSet::new();
        while version.file.as_deref() != Some(base) {
            if test(&version.metadata) {
                return Some(true);
            }
            let previous = version.metadata.metadata_log().last()?.metadata_file.clone();
            if previous == base {
                break;
            }
            if seen.len() == MOST_VERSIONS || !seen.insert(previous.clone()) {
                return None;
            }
            version = self.table.read_version(&previous).await.ok()?;
        }
        Some(false)
    }

    /// Whether one of the first two metadata files in `folder`, or the newest, passes `test`. The
    /// newest is included because later commits may have deleted the first two. Listing the folder,
    /// rather than asking the catalog, also finds a table that has been renamed.
    async fn began_in(&self, folder: &str, test: impl Fn(&TableMetadata) -> bool) -> Result<bool> {
        let names = self.table.io.storage().list_names(folder).await?;
        let newest = names.iter().filter_map(|name| catalog_number(name)).max();
        for name in names {
            if catalog_number(&name).is_some_and(|number| number <= 1 || Some(number) == newest)
                && test(&self.table.read_version(&format!("{folder}/{name}")).await?.metadata)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn adds_snapshot(commit: &TableCommit) -> bool {
    commit.updates().iter().any(|it| matches!(it, Update::AddSnapshot { .. }))
}

/// Whether `now` contains every change of the commit that turned `then` into `next`.
fn shows_changes(now: &TableMetadata, next: &TableMetadata, then: &TableMetadata) -> bool {
    let [now, next, then] = [now, next, then].map(facts);
    let mut keys = next.keys().chain(then.keys());
    keys.all(|key| next.get(key) == then.get(key) || next.get(key) == now.get(key))
}

/// Flattens what a commit can change into a map, so that versions can be compared key by key.
fn facts(table: &TableMetadata) -> BTreeMap<(&'static str, String), Json> {
    let layout = [
        ("uuid", json!(table.table_uuid())),
        ("format", json!(table.format_version())),
        ("schema", json!(table.schema())),
        ("spec", json!(table.spec())),
        ("order", json!(table.sort_order())),
    ];
    let properties =
        table.properties().iter().map(|(key, value)| (("property", key.clone()), json!(value)));
    let refs = table.refs().iter().map(|(name, head)| (("ref", name.clone()), json!(head)));
    let snapshots =
        table.snapshots().iter().map(|it| (("snapshot", it.snapshot_id.to_string()), Json::Null));
    let layout = layout.into_iter().map(|(what, value)| ((what, String::new()), value));
    layout.chain(properties).chain(refs).chain(snapshots).collect()
}
