//! Creating the next version, and making sure that it is the next.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::{try_join, try_join3};
use growler_format::{Error, ErrorKind, MetadataLogEntry, Result, TableMetadata};

use super::names::{SUFFIXES, number_of, version_number};
use super::{Folder, deletes_old_versions};
use crate::catalog::Version;
use crate::catalog::pointer::has_snapshots_of;
use crate::io::failure::commit_unknown as unknown;
use crate::io::storage::{Location, Tag, if_found};

/// What became of an attempt to create a version's file.
enum Creation {
    Ours(Tag),
    /// Another writer has created it.
    Beaten,
    /// The store reported this failure, and now has another writer's file or none.
    Unclear {
        failure: Error,
        has_rival: bool,
    },
}

impl Folder {
    pub(super) async fn commit(&self, base: &Version, mut next: TableMetadata) -> Result<Version> {
        self.is_store_proven.get_or_try_init(|| self.prove_store()).await?;
        let number = number_of(base).unwrap_or(0).saturating_add(1);
        let outdated = base
            .file
            .as_ref()
            .map(|previous| next.log_previous(previous, &base.metadata))
            .transpose()?;
        let metadata = Arc::new(next);
        let encoding = metadata.clone();
        let encoding = self.access.runtime.compute(move || encoding.to_bytes());
        let (bytes, taken, has_base) =
            try_join3(encoding, self.find(number), self.is_stored(base)).await?;
        let file = self.file(&format!("v{number}{}", SUFFIXES[0]));
        let lost_race = || {
            Error::new(
                ErrorKind::Conflict,
                format!("another writer committed version {number} first"),
            )
        };
        if taken.is_some() || !has_base || self.is_overtaken(base) {
            return Err(lost_race());
        }
        let mut version = Version { metadata, file: Some(file.clone()), tag: None };
        let has_landed = match self.create_version(&file, bytes.into()).await? {
            Creation::Ours(tag) => {
                version.tag = tag;
                !self.undo_if_reused(base, &version).await?
            }
            Creation::Beaten => false,
            Creation::Unclear { failure, has_rival } => {
                match self.landed_and_deleted(base, &version, has_rival).await {
                    Ok(Some(has_landed)) => has_landed,
                    _ => return Err(unknown(&failure)),
                }
            }
        };
        if !has_landed {
            return Err(lost_race());
        }
        // The commit has landed. Growler finds it without the hint, and old versions do no harm.
        let _ = self.advance_hint(&version).await;
        if deletes_old_versions(&version.metadata) {
            let _ = self.delete_versions(outdated.unwrap_or_default()).await;
        }
        Ok(version)
    }

    /// A writer that stalls can create a version that was committed and deleted meanwhile, and that
    /// nobody will ever read. True if that happened to `created`, which is then gone again.
    async fn undo_if_reused(&self, base: &Version, created: &Version) -> Result<bool> {
        let Some(file) = &created.file else { return Ok(false) };
        let verdict = async {
            // A new table has no base, and its rival may delete versions whatever it does itself.
            // Where the base keeps them, deleting may have begun since, which the hint shows.
            let highest = async {
                match base.file.is_none() || deletes_old_versions(&base.metadata) {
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
                Some(latest.metadata.table_uuid() == created.metadata.table_uuid())
            } else {
                descends_from(&latest.metadata, created, &base.metadata)
            })
        };
        match verdict.await.map_err(|failure: Error| unknown(&failure))? {
            Some(true) => Ok(false),
            Some(false) => {
                let _ = self.access.storage.delete(file).await;
                Ok(true)
            }
            None => Err(unknown(&"the versions after it have been deleted")),
        }
    }

    /// Whether `attempt`, whose file is not there, landed and has been deleted as an old version
    /// since; none if that cannot be told.
    async fn landed_and_deleted(
        &self,
        base: &Version,
        attempt: &Version,
        has_rival: bool,
    ) -> Result<Option<bool>> {
        // Versions are deleted oldest first, so while the base exists its successor was not.
        if base.file.is_some() && self.is_stored(base).await? {
            return Ok(has_rival.then_some(false));
        }
        let Some(latest) = if_found(self.load_current(None).await)? else { return Ok(None) };
        if base.file.is_none() {
            return Ok(Some(latest.metadata.table_uuid() == attempt.metadata.table_uuid()));
        }
        let mut logged = latest.metadata.metadata_log().iter().map(|it| &it.metadata_file);
        let is_kept =
            latest.file == attempt.file || logged.any(|file| Some(file) == attempt.file.as_ref());
        Ok(match has_rival && is_kept {
            true => Some(false),
            false => has_snapshots_of(&latest.metadata, &attempt.metadata, &base.metadata),
        })
    }

    /// Oldest first, starting one before `outdated` in case the writer that dropped that is slow.
    async fn delete_versions(&self, outdated: Vec<MetadataLogEntry>) -> Result<()> {
        let folder = self.file("");
        let own = outdated.iter().filter_map(|entry| {
            Location::parse(&entry.metadata_file).within(&Location::parse(&folder))
        });
        let names: Vec<&str> = own.filter(|name| version_number(name).is_some()).collect();
        let before = names.first().and_then(|name| version_number(name)?.checked_sub(1));
        for name in before
            .map(|number| format!("v{number}{}", SUFFIXES[0]))
            .as_deref()
            .into_iter()
            .chain(names)
        {
            self.access.storage.delete(&self.file(name)).await?;
        }
        Ok(())
    }

    /// A store can report failure, even "already exists", for a write of ours that landed. So after
    /// an error the file is read back.
    async fn create_version(&self, file: &str, bytes: Bytes) -> Result<Creation> {
        let storage = &self.access.storage;
        let failure = match storage.create(file, bytes.clone()).await {
            Ok(tag) => return Ok(Creation::Ours(tag)),
            Err(failure) => failure,
        };
        let is_local = storage.is_local(file);
        match failure.kind() {
            ErrorKind::Unsupported => return Err(no_conditional_put(file)),
            ErrorKind::AlreadyExists if is_local => return Ok(Creation::Beaten),
            _ => {}
        }
        let mut waits_ms = [100, 500, 2000].into_iter();
        loop {
            let has_rival = match if_found(storage.read_tagged(file).await) {
                // The file is in place but its folder was not synced, so a power cut may lose it.
                Ok(Some((stored, _))) if stored == bytes && is_local => {
                    return Err(unknown(&failure));
                }
                Ok(Some((stored, tag))) if stored == bytes => return Ok(Creation::Ours(tag)),
                Ok(Some(_)) => true,
                Ok(None) if is_local || failure.kind() == ErrorKind::AccessDenied => {
                    return Err(failure);
                }
                Ok(None) => false,
                Err(_) => return Err(unknown(&failure)),
            };
            // S3 refuses a write also while a rival's is still under way.
            let may_appear = !has_rival && failure.kind() == ErrorKind::AlreadyExists;
            match waits_ms.next().filter(|_| may_appear) {
                Some(wait) => self.access.runtime.sleep(Duration::from_millis(wait)).await,
                None => return Ok(Creation::Unclear { failure, has_rival }),
            }
        }
    }

    /// Some stores that speak S3's protocol take the condition and ignore it, and would let one
    /// commit overwrite another. So a scratch file is created twice.
    async fn prove_store(&self) -> Result<()> {
        if !self.access.storage.may_ignore_conditions(&self.root) {
            return Ok(());
        }
        let file = self.file(&format!("{}.probe", self.access.runtime.uuid()));
        let create = || self.access.storage.create(&file, Bytes::from_static(b"probe"));
        let twice = create().and_then(|_| create()).await;
        let _ = self.access.storage.delete(&file).await;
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

/// Whether `latest` was built on `created`, which was built on `base`, if that can still be told.
fn descends_from(latest: &TableMetadata, created: &Version, base: &TableMetadata) -> Option<bool> {
    // The log tells by its time which file of that name was built on.
    if let Some(logged) = latest
        .metadata_log()
        .iter()
        .find(|entry| Some(&entry.metadata_file) == created.file.as_ref())
    {
        return Some(logged.timestamp_ms == created.metadata.last_updated_ms());
    }
    has_snapshots_of(latest, &created.metadata, base)
}
