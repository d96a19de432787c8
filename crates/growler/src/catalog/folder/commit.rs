//! Creating the next version, and making sure that it is the next.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join3;
use growler_format::{Error, ErrorKind, MetadataLogEntry, Result, Snapshot, TableMetadata};

use super::names::{SUFFIXES, number_of, version_number};
use super::{Folder, HINT, deletes_old_versions};
use crate::catalog::Version;
use crate::storage::{Location, Tag, if_found};

impl Folder {
    pub(super) async fn commit(&self, base: &Version, mut next: TableMetadata) -> Result<Version> {
        let number = number_of(base).unwrap_or(0).saturating_add(1);
        let outdated = base
            .file
            .as_ref()
            .map(|previous| next.log_previous(previous, &base.metadata))
            .transpose()?;
        let metadata = Arc::new(next);
        let encoding = metadata.clone();
        let encoding = self.runtime.compute(move || encoding.to_bytes());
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
                let _ = self.storage.delete(file).await;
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
            self.storage.delete(&self.file(name)).await?;
        }
        Ok(())
    }

    /// `None` if another writer created the file first.
    ///
    /// A store can report failure, even "already exists", for a write of ours that landed. So after
    /// any error the file is read back.
    async fn create_version(&self, file: &str, bytes: Bytes) -> Result<Option<Tag>> {
        let failure = match self.storage.create(file, bytes.clone()).await {
            Ok(tag) => return Ok(Some(tag)),
            Err(failure) => failure,
        };
        if failure.kind() == ErrorKind::Unsupported {
            return Err(Error::unsupported(
                "the store cannot create a file only if it is absent; use a catalog",
            )
            .in_file(file));
        }
        match if_found(self.storage.read_tagged(file).await) {
            Ok(Some((stored, tag))) => Ok((stored == bytes).then_some(tag)),
            Ok(None) if self.storage.is_local(file) => Err(failure),
            _ => Err(unknown(&failure)),
        }
    }

    /// DuckDB and pyiceberg trust the hint, so it must not stay behind when a slow writer's hint
    /// lands on top of a faster one's.
    async fn advance_hint(&self, mut number: u64) -> Result<()> {
        loop {
            self.storage.write(&self.file(HINT), number.to_string()).await?;
            match self.latest_after(number).await? {
                Some((later, _)) => number = later,
                None => return Ok(()),
            }
        }
    }
}

fn unknown(cause: &dyn std::fmt::Display) -> Error {
    let advice = "the commit may or may not have landed; look at the table before repeating it";
    Error::new(ErrorKind::CommitUnknown, format!("{advice} ({cause})"))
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
    let has = |metadata: &TableMetadata, snapshot: &Snapshot| {
        metadata.snapshot(snapshot.snapshot_id).is_ok()
    };
    let ours = created.metadata.snapshots().iter().find(|snapshot| !has(base, snapshot))?;
    if has(latest, ours) {
        return Some(true);
    }
    // Ours is missing, which proves something only if it cannot have expired.
    let mut later = latest.snapshots().iter().filter(|snapshot| !has(base, snapshot));
    let is_rival = |it: &Arc<Snapshot>| match ours.sequence_number {
        0 => {
            it.parent_snapshot_id == ours.parent_snapshot_id
                && base.snapshots().iter().all(|it| has(latest, it))
        }
        number => it.sequence_number == number,
    };
    let number_unused =
        ours.sequence_number > 0 && latest.next_sequence_number() <= ours.sequence_number;
    (number_unused || later.any(is_rival)).then_some(false)
}
