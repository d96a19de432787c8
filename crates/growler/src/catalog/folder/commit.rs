//! Creating the next version, and making sure that it is the next.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::try_join3;
use growler_format::{Error, ErrorKind, MetadataLogEntry, Result, TableMetadata};

use super::names::{SUFFIXES, number_of, version_number};
use super::{Folder, HINT, deletes_old_versions};
use crate::catalog::Version;
use crate::catalog::pointer::has_snapshots_of;
use crate::failure::commit_unknown as unknown;
use crate::storage::{Location, Tag, if_found};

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
        let tag = self.create_version(&file, bytes.into()).await?.ok_or_else(lost_race)?;
        let version = Version { metadata, file: Some(file), tag };
        if self.undo_if_reused(base, &version).await? {
            return Err(lost_race());
        }
        // The commit has landed. Growler finds it without the hint, and old versions do no harm.
        let _ = self.advance_hint(number).await;
        if deletes_old_versions(&version.metadata) {
            let _ = self.delete_versions(outdated.unwrap_or_default()).await;
        }
        Ok(version)
    }

    /// A writer that stalls can create a version that was committed and deleted meanwhile, and that
    /// nobody will ever read. True if that happened to `created`, which is then gone again.
    async fn undo_if_reused(&self, base: &Version, created: &Version) -> Result<bool> {
        let (Some(_), Some(file)) = (&base.file, &created.file) else { return Ok(false) };
        let verdict = async {
            // Versions are deleted oldest first, so while the base exists its successor was not.
            // But where they are deleted at all, the base may be another stalled writer's work.
            if self.is_stored(base).await?
                && !(deletes_old_versions(&base.metadata)
                    && self.highest_listed().await? > number_of(created))
            {
                return Ok(Some(true));
            }
            let latest = self.load_current(None).await?;
            Ok(if latest.file == created.file {
                Some(true)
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

    /// `None` if another writer created the file first.
    ///
    /// A store can report failure, even "already exists", for a write of ours that landed. So after
    /// any error the file is read back.
    async fn create_version(&self, file: &str, bytes: Bytes) -> Result<Option<Tag>> {
        let failure = match self.access.storage.create(file, bytes.clone()).await {
            Ok(tag) => return Ok(Some(tag)),
            Err(failure) => failure,
        };
        if failure.kind() == ErrorKind::Unsupported {
            return Err(no_conditional_put(file));
        }
        let is_final =
            self.access.storage.is_local(file) || failure.kind() == ErrorKind::AccessDenied;
        let mut waits_ms = [100, 500, 2000].into_iter();
        loop {
            match if_found(self.access.storage.read_tagged(file).await) {
                Ok(Some((stored, tag))) => return Ok((stored == bytes).then_some(tag)),
                Ok(None) if is_final => return Err(failure),
                // S3 refuses a write also while a rival's is still under way.
                Ok(None) if failure.kind() == ErrorKind::AlreadyExists => {
                    let wait = waits_ms.next().ok_or_else(|| unknown(&failure))?;
                    self.access.runtime.sleep(Duration::from_millis(wait)).await;
                }
                _ => return Err(unknown(&failure)),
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

    /// DuckDB and pyiceberg trust the hint, so it must not stay behind when a slow writer's hint
    /// lands on top of a faster one's.
    async fn advance_hint(&self, mut number: u64) -> Result<()> {
        loop {
            self.access.storage.write(&self.file(HINT), number.to_string()).await?;
            match self.latest_after(number).await? {
                Some((later, _)) => number = later,
                None => return Ok(()),
            }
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
