//! Committing to a REST catalog, and finding out what became of a commit that did not plainly land.

use std::collections::{BTreeMap, HashSet};

use growler_format::{Error, ErrorKind, Result, TableMetadata, Update};
use serde_json::{Value as Json, json};

use super::http::{Failure, Request};
use super::table::{Remote, read};
use crate::catalog::folder::catalog_number;
use crate::catalog::pointer::has_snapshots_of;
use crate::catalog::{Version, metadata_folder};
use crate::io::failure::commit_unknown;
use crate::io::storage::if_found;

/// How far back a commit is looked for.
const MOST_VERSIONS: usize = 100;

/// What the table shows of a commit.
enum Verdict {
    Landed(Version),
    /// It is not there, and the server would still accept it.
    Open,
    /// It is not there, and never can be.
    Beaten,
    /// It may have landed, and been undone, expired or renamed since.
    Hidden,
}

impl Remote {
    /// A request is sent again, or given up as a lost race, only once it is shown not to have landed.
    pub(super) async fn commit(
        &self,
        base: &Version,
        next: &TableMetadata,
        updates: &[Update],
    ) -> Result<Version> {
        let client = &self.catalog.0.client;
        let commit =
            crate::catalog::TableCommit::new(base.clone(), next.clone().into(), updates.to_vec());
        let request = Request::commit(self.url.clone(), &json!(commit));
        let (mut was_unclear, mut retries) = (false, 0);
        let mut may_lack_namespace = base.file.is_none();
        loop {
            let failure = match self.send(&request).await {
                Ok(reply) => match read(reply, &self.access).await {
                    Ok(loaded) if loaded.version.file.is_some() => return Ok(loaded.version),
                    other => {
                        let error =
                            other.err().unwrap_or(Error::corrupt("the reply names no file"));
                        Failure::unclear(error)
                    }
                },
                Err(failure) => failure,
            };
            // Some servers stage a table without looking for its namespace.
            if failure.status == Some(404) && std::mem::take(&mut may_lack_namespace) {
                match self.catalog.ensure_namespace(&self.name.namespace).await {
                    Err(error) if !was_unclear => return Err(error),
                    _ => continue,
                }
            }
            was_unclear |= failure.is_unclear;
            // Any refusal may answer a proxy's second copy. Some servers give 400 for a stale snapshot.
            if !was_unclear && !matches!(failure.status, Some(400 | 409)) {
                if failure.status.is_some()
                    && adds_snapshot(updates)
                    && let Ok(Verdict::Landed(it)) = self.look_up(base, next, updates, false).await
                {
                    return Ok(it);
                }
                return Err(failure.error);
            }
            if failure.is_unclear {
                tracing::warn!(cause = %failure.error, "the commit's outcome is unclear; looking it up");
                client.back_off(retries, failure.retry_after).await;
            }
            let lost_race = || {
                let message = format!("another writer committed to {} first", self.name);
                Error::new(ErrorKind::Conflict, message)
            };
            let is_conflict = failure.status == Some(409);
            match self.look_up(base, next, updates, was_unclear).await {
                Ok(Verdict::Landed(version)) => return Ok(version),
                Ok(Verdict::Beaten) => return Err(lost_race()),
                Ok(Verdict::Hidden) if !was_unclear && !adds_snapshot(updates) => {
                    return Err(lost_race());
                }
                Ok(Verdict::Open) if !was_unclear => return Err(failure.error),
                Ok(Verdict::Open)
                    if (failure.is_unclear || is_conflict) && retries < client.most_retries =>
                {
                    retries += 1;
                }
                Err(_) if !was_unclear && !is_conflict => return Err(failure.error),
                _ => return Err(commit_unknown(&failure.error)),
            }
        }
    }

    async fn look_up(
        &self,
        base: &Version,
        next: &TableMetadata,
        updates: &[Update],
        was_unclear: bool,
    ) -> Result<Verdict> {
        let then = &*base.metadata;
        let shows_commit = |table: &TableMetadata| match &base.file {
            None => Some(
                table.table_uuid() == next.table_uuid()
                    || has_snapshots_of(table, next, then) == Some(true),
            ),
            Some(_) if adds_snapshot(updates) => has_snapshots_of(table, next, then),
            Some(_) => shows_changes(table, next, then).then_some(true),
        };
        let is_ours = |table: &TableMetadata| shows_commit(table) == Some(true);
        let Some(base_file) = &base.file else {
            return Ok(match if_found(self.fetch().await)? {
                Some(latest) if is_ours(&latest.version.metadata) => {
                    Verdict::Landed(latest.version)
                }
                _ if was_unclear && self.began_in(&metadata_folder(next), is_ours).await? => {
                    Verdict::Hidden
                }
                Some(_) => Verdict::Beaten,
                None => Verdict::Open,
            });
        };
        let latest = self.fetch().await?.version;
        let now = &*latest.metadata;
        let has_landed = match shows_commit(now) {
            None => self.any_since(base_file, &latest, is_ours).await,
            known => known,
        };
        let mut trial = now.clone();
        let is_open = then.requirements(updates).iter().all(|requirement| requirement.holds(now))
            && updates.iter().all(|update| trial.apply(update, 0).is_ok());
        Ok(match has_landed {
            Some(true) => Verdict::Landed(latest),
            Some(false) if is_open => Verdict::Open,
            Some(false) => Verdict::Beaten,
            None => Verdict::Hidden,
        })
    }

    /// Whether any version after the file `base` passes `test`; none if some cannot be read.
    async fn any_since(
        &self,
        base: &str,
        latest: &Version,
        test: impl Fn(&TableMetadata) -> bool,
    ) -> Option<bool> {
        let (mut version, mut seen) = (latest.clone(), HashSet::new());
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
            version = self.access.read_version(previous).await.ok()?;
        }
        Some(false)
    }

    /// Whether the first version of some table in `folder` passes `test`, whatever its name now is.
    /// Later commits may have deleted that, so the newest version is tried too.
    async fn began_in(&self, folder: &str, test: impl Fn(&TableMetadata) -> bool) -> Result<bool> {
        let names = self.access.storage.list_names(folder).await?;
        let newest = names.iter().filter_map(|name| catalog_number(name)).max();
        for name in names {
            if catalog_number(&name).is_some_and(|number| number <= 1 || Some(number) == newest)
                && test(&self.access.read_version(format!("{folder}/{name}")).await?.metadata)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn adds_snapshot(updates: &[Update]) -> bool {
    updates.iter().any(|it| matches!(it, Update::AddSnapshot { .. }))
}

/// Whether `now` is like `next` in all that `next` changed in `then`.
fn shows_changes(now: &TableMetadata, next: &TableMetadata, then: &TableMetadata) -> bool {
    let [now, next, then] = [now, next, then].map(facts);
    next.keys()
        .chain(then.keys())
        .all(|key| next.get(key) == then.get(key) || next.get(key) == now.get(key))
}

fn facts(table: &TableMetadata) -> BTreeMap<(&'static str, String), Json> {
    let layout = [
        ("uuid", json!(table.table_uuid())),
        ("format", json!(table.format_version())),
        ("schema", json!(table.schema())),
        ("spec", json!(table.spec())),
        ("order", json!(table.sort_order())),
    ];
    let properties =
        table.properties().iter().map(|(key, it)| (("property", key.clone()), json!(it)));
    let refs = table.refs().iter().map(|(name, it)| (("ref", name.clone()), json!(it)));
    let snapshots =
        table.snapshots().iter().map(|it| (("snapshot", it.snapshot_id.to_string()), Json::Null));
    let layout = layout.into_iter().map(|(what, value)| ((what, String::new()), value));
    layout.chain(properties).chain(refs).chain(snapshots).collect()
}
