//! Committing to a folder table, which is a table with no catalog. A commit creates the next
//! version's file, `metadata/vN.metadata.json`, and checks that no other commit used that number.
//!
//! The *base* is the version on which the commit was built. The *hint* is `version-hint.text`,
//! which names the current version but may be stale.

use std::time::Duration;

use backon::BackoffBuilder;
use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::{try_join, try_join3};
use growler_format::{Error, ErrorKind, MetadataLogEntry, Result, TableMetadata};

use super::{Folder, number_of};
use crate::catalog::TableCommit;
use crate::catalog::layout::version_number;
use crate::catalog::version::{TableVersion, has_snapshots_of};
use crate::io::failure::commit_unknown;
use crate::io::storage::{ETag, if_found, path_within};

/// What became of an attempt to create a version's file.
enum Creation {
    Created(ETag),
    /// Another writer has created the file.
    Beaten,
    /// The store reported a failure, and reading back found another writer's file or no file.
    Unclear {
        failure: Error,
        has_other_file: bool,
    },
}

impl Folder {
    pub(super) async fn write_next_version(&self, commit: &TableCommit) -> Result<TableVersion> {
        self.is_store_proven.get_or_try_init(|| self.prove_store()).await?;
        let base = commit.base();
        let number = number_of(base).unwrap_or(0).saturating_add(1);
        let (metadata, outdated) = commit.metadata_with_log()?;
        let encoding = metadata.clone();
        let encoding = self.io.runtime().compute(move || encoding.to_bytes());
        let (bytes, taken, has_base) =
            try_join3(encoding, self.find(number), self.is_stored(base)).await?;
        let file = self.version_file(number);
        let lost_race = || {
            let message = format!("another writer committed version {number} first");
            Error::new(ErrorKind::Conflict, message)
        };
        if taken.is_some() || !has_base || self.is_overtaken(base) {
            return Err(lost_race());
        }
        let mut version = TableVersion::new(metadata, Some(file.clone()));
        let has_landed = match self.create_version(&file, bytes.into()).await? {
            Creation::Created(tag) => {
                version.e_tag = tag;
                !self.undo_if_reused(base, &version).await?
            }
            Creation::Beaten => false,
            Creation::Unclear { failure, has_other_file } => {
                match self.landed_and_deleted(base, &version, has_other_file).await {
                    Ok(Some(has_landed)) => has_landed,
                    _ => return Err(commit_unknown(&failure)),
                }
            }
        };
        if !has_landed {
            return Err(lost_race());
        }
        // The commit has landed, so ignore errors from here on. Growler finds the new version even
        // with a stale hint, and old versions that are left behind do no harm.
        let _ = self.advance_hint(&version).await;
        if version.deletes_old_versions() {
            let _ = self.delete_versions(outdated).await;
        }
        Ok(version)
    }

    /// If the version number of `created` had been used before, deletes the file and returns true.
    ///
    /// While a writer stalls, others can commit its version number and later delete that file as an
    /// old version. The stalled writer's put then succeeds, but nobody will ever read its file.
    async fn undo_if_reused(&self, base: &TableVersion, created: &TableVersion) -> Result<bool> {
        let Some(file) = &created.file else { return Ok(false) };
        let has_landed = async {
            // Find the highest version, to see whether any commit is later than `created`. If the
            // table deletes old versions, only a listing is reliable. A new table needs a listing
            // too, since a rival table in the same folder may delete its old versions. Any other
            // table needs only the hint. It cannot skip the check, because a later commit may have
            // turned on the deletion of old versions.
            let highest = async {
                match base.file.is_none() || base.deletes_old_versions() {
                    true => self.highest_listed().await,
                    false => Ok(self.read_hint().await?.parse().ok()),
                }
            };
            let (has_base, highest) = try_join(self.is_stored(base), highest).await?;
            if has_base && highest <= number_of(created) {
                return Ok(Some(true));
            }
            let latest = self.load_current(None).await?;
            Ok(if latest.file == created.file {
                Some(true)
            } else if base.file.is_none() {
                Some(latest.is_same_table(created))
            } else {
                descends_from(&latest.metadata, created, &base.metadata)
            })
        };
        match has_landed.await.map_err(|failure: Error| commit_unknown(&failure))? {
            Some(true) => Ok(false),
            Some(false) => {
                let _ = self.io.storage().delete(file).await;
                Ok(true)
            }
            None => Err(commit_unknown(&"the versions after it have been deleted")),
        }
    }

    /// Decides whether `attempt` landed and was later deleted as an old version. The attempt's put
    /// reported a failure, and its file was not found. `has_other_file` says whether another
    /// writer's file was found under the same name. Returns `None` if the outcome is unknown.
    async fn landed_and_deleted(
        &self,
        base: &TableVersion,
        attempt: &TableVersion,
        has_other_file: bool,
    ) -> Result<Option<bool>> {
        // Versions are deleted oldest first. So while the base exists, the attempt's file cannot
        // have been deleted. If another writer's file has the attempt's name, the attempt has lost.
        // If no file has that name, the attempt's put may still be in flight.
        if base.file.is_some() && self.is_stored(base).await? {
            return Ok(has_other_file.then_some(false));
        }
        let Some(latest) = if_found(self.load_current(None).await)? else { return Ok(None) };
        if base.file.is_none() {
            return Ok(Some(latest.is_same_table(attempt)));
        }
        let is_kept = attempt.file.as_ref().is_some_and(|file| latest.is_or_follows(file));
        Ok(match has_other_file && is_kept {
            true => Some(false),
            false => has_snapshots_of(&latest.metadata, &attempt.metadata, &base.metadata),
        })
    }

    /// Deletes the `outdated` versions, oldest first. It starts with the version just before them,
    /// in case the earlier commit that should delete that version is slow. Other checks rely on a
    /// version never being deleted before its predecessor.
    async fn delete_versions(&self, outdated: Vec<MetadataLogEntry>) -> Result<()> {
        let folder = self.file("");
        let own = outdated.iter().filter_map(|entry| path_within(&entry.metadata_file, &folder));
        let names: Vec<&str> = own.filter(|name| version_number(name).is_some()).collect();
        let before = names.first().and_then(|name| version_number(name)?.checked_sub(1));
        let before = before.map(|number| self.version_file(number));
        for file in before.into_iter().chain(names.iter().map(|name| self.file(name))) {
            self.io.storage().delete(&file).await?;
        }
        Ok(())
    }

    /// Creates a version's file, and reads it back after an error. A store can report failure, even
    /// "already exists", for a write that landed.
    async fn create_version(&self, file: &str, bytes: Bytes) -> Result<Creation> {
        let storage = self.io.storage();
        let failure = match storage.create(file, bytes.clone()).await {
            Ok(tag) => return Ok(Creation::Created(tag)),
            Err(failure) => failure,
        };
        let is_local = storage.is_local(file);
        match failure.kind() {
            ErrorKind::Unsupported => return Err(no_conditional_put(file)),
            ErrorKind::AlreadyExists if is_local => return Ok(Creation::Beaten),
            _ => {}
        }
        let schedule = self.io.runtime().backoff(Duration::from_millis(100)).with_factor(5.0);
        let mut waits = schedule.with_max_delay(Duration::from_secs(2)).with_max_times(3).build();
        loop {
            let has_other_file = match if_found(storage.read_tagged(file).await) {
                // The file was written, so the failure came from syncing its folder. A power cut
                // could still lose the file, so the outcome is unknown.
                Ok(Some((stored, _))) if stored == bytes && is_local => {
                    return Err(commit_unknown(&failure));
                }
                Ok(Some((stored, tag))) if stored == bytes => return Ok(Creation::Created(tag)),
                Ok(Some(_)) => true,
                Ok(None) if is_local || failure.kind() == ErrorKind::AccessDenied => {
                    return Err(failure);
                }
                Ok(None) => false,
                Err(_) => return Err(commit_unknown(&failure)),
            };
            // S3 also reports "already exists" while another writer's put is still in flight. So if
            // no file is there yet, wait and read again.
            let may_appear = !has_other_file && failure.kind() == ErrorKind::AlreadyExists;
            match waits.next().filter(|_| may_appear) {
                Some(wait) => self.io.runtime().sleep(wait).await,
                None => return Ok(Creation::Unclear { failure, has_other_file }),
            }
        }
    }

    /// Tests the store's conditional put by creating a scratch file twice. Some stores that speak
    /// S3's protocol ignore the condition, and would let one commit overwrite another.
    async fn prove_store(&self) -> Result<()> {
        if !self.io.storage().may_ignore_conditions(&self.root).await {
            return Ok(());
        }
        let file = self.file(&format!("{}.probe", self.io.runtime().uuid()));
        let create = || self.io.storage().create(&file, Bytes::from_static(b"probe"));
        let twice = create().and_then(|_| create()).await;
        let _ = self.io.storage().delete(&file).await;
        match twice {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            _ => Err(no_conditional_put(&self.root)),
        }
    }
}

fn no_conditional_put(file: &str) -> Error {
    Error::unsupported("the store cannot create a file only if it is absent; use a catalog")
        .in_file(file)
}

/// Whether `latest` descends from `created`, which was built on `base`. Returns `None` if unknown.
fn descends_from(
    latest: &TableMetadata,
    created: &TableVersion,
    base: &TableMetadata,
) -> Option<bool> {
    let mut log = latest.metadata_log().iter();
    match log.find(|entry| Some(&entry.metadata_file) == created.file.as_ref()) {
        // Two files can have had this name, if one was deleted before the other was created. So the
        // log entry refers to `created` only if the timestamp matches too.
        Some(logged) => Some(logged.timestamp_ms == created.metadata.last_updated_ms()),
        None => has_snapshots_of(latest, &created.metadata, base),
    }
}
