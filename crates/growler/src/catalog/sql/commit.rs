//! One table's row: a commit writes a metadata file, and points the row at it if it has not moved.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::BackoffBuilder;
use growler_format::{Error, ErrorKind, MetadataLogEntry, Result, TableMetadata, Update};

use super::database::{Failure, Outcome};
use super::{KEY, Sql};
use crate::catalog::folder::{catalog_number, deletes_old_versions};
use crate::catalog::pointer::has_snapshots_of;
use crate::catalog::{Access, Entry, Pointer, TableName, Version, check_in_place, metadata_folder};
use crate::io::failure::commit_unknown;
use crate::io::storage::Location;

/// How often an unclear swap is looked up. The waits double from 100 ms, to 13 s in all.
const LOOKUPS: usize = 7;

pub(super) struct Row {
    pub(super) catalog: Sql,
    pub(super) name: TableName,
    pub(super) access: Access,
}

#[async_trait]
impl Pointer for Row {
    async fn load(&self, known: Option<&Version>) -> Result<Version> {
        let mut file = self.current_file().await?;
        if let Some(known) = known.filter(|known| known.file.as_ref() == Some(&file)) {
            return Ok(known.clone());
        }
        loop {
            let read = self.access.read_version(file.clone()).await;
            // Later commits may have deleted it since the row was read.
            if !read.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                return read;
            }
            if std::mem::replace(&mut file, self.current_file().await?) == file {
                let message =
                    format!("the catalog has this for {}, but it does not exist", self.name);
                return Err(Error::corrupt(message).in_file(file));
            }
        }
    }

    /// A commit to a copy would write in the original's folder.
    async fn check_writable(&self, current: &Version) -> Result<()> {
        check_in_place(current)
    }

    fn entry(&self) -> Option<Entry<'_>> {
        Some(self.as_entry())
    }

    async fn swap(&self, base: &Version, mut next: TableMetadata, _: &[Update]) -> Result<Version> {
        let Access { storage, runtime, .. } = &self.access;
        let previous = base.file.as_deref();
        let outdated = previous.map(|it| next.log_previous(it, &base.metadata)).transpose()?;
        let number = previous.and_then(|file| catalog_number(file.rsplit('/').next()?));
        let folder = metadata_folder(&next);
        let file = format!(
            "{folder}/{:05}-{}.metadata.json",
            number.map_or(0, |number| number.saturating_add(1)),
            runtime.uuid()
        );

        let metadata = Arc::new(next);
        let encoding = metadata.clone();
        let bytes = runtime.compute(move || encoding.to_bytes()).await?;
        let swapped = async {
            storage.write(&file, bytes).await?;
            self.point_to(&file, base, &metadata).await
        };
        if let Err(error) = swapped.await {
            if error.kind() != ErrorKind::CommitUnknown {
                let _ = storage.delete(&file).await;
            }
            return Err(error);
        }
        let version = Version { metadata, file: Some(file), tag: None };
        if deletes_old_versions(&version.metadata) {
            // The commit has landed, and old versions do no harm.
            let _ = self.delete_versions(outdated.unwrap_or_default(), &version).await;
        }
        Ok(version)
    }
}

impl Row {
    fn as_entry(&self) -> Entry<'_> {
        Entry { catalog: &self.catalog, name: &self.name, access: &self.access }
    }

    /// Deletes the versions that have left the log, unless another name may point to one.
    async fn delete_versions(
        &self,
        outdated: Vec<MetadataLogEntry>,
        current: &Version,
    ) -> Result<()> {
        if outdated.is_empty() || !self.as_entry().is_only_recorded_name(current).await? {
            return Ok(());
        }
        let folder = metadata_folder(&current.metadata);
        for MetadataLogEntry { metadata_file: file, .. } in outdated {
            let Some((parent, name)) = file.rsplit_once('/') else { continue };
            let is_in_folder =
                |parent: &str| Location::parse(parent).is_same_folder(&Location::parse(&folder));
            let sql =
                "SELECT metadata_location FROM iceberg_tables WHERE metadata_location LIKE $1";
            let rows = self.catalog.database.query(sql, &[&format!("%/{name}")]).await?;
            let is_named = rows
                .iter()
                .filter_map(|it| it.rsplit_once('/'))
                .any(|(parent, _)| is_in_folder(parent));
            if is_in_folder(parent) && !is_named {
                self.access.storage.delete(&file).await?;
            }
        }
        Ok(())
    }

    async fn current_file(&self) -> Result<String> {
        match self.catalog.current_file(&self.name).await? {
            Some(file) => Ok(file),
            None => Err(self.catalog.with_hint(self.name.missing()).await),
        }
    }

    async fn compare_and_set(&self, file: &str, base: &Version) -> Outcome<u64> {
        let Some(previous) = &base.file else { return self.catalog.insert(&self.name, file).await };
        let sql = format!(
            "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 \
             WHERE {KEY} AND metadata_location = $5 AND {}",
            self.catalog.is_table()
        );
        self.catalog.change(&sql, &self.name, &[file, previous]).await
    }

    async fn point_to(&self, file: &str, base: &Version, next: &TableMetadata) -> Result<()> {
        let lost_race = || {
            Error::new(
                ErrorKind::Conflict,
                format!("another writer committed to {} first", self.name),
            )
        };
        let cause = match self.compare_and_set(file, base).await {
            Ok(0) => return Err(lost_race()),
            Ok(_) => return Ok(()),
            Err(Failure::Refused(error)) => return Err(error),
            Err(Failure::Unclear(error)) => error,
        };
        tracing::warn!(%cause, "the commit's outcome is unclear; looking it up");
        for wait in self.access.runtime.backoff(Duration::from_millis(100)).build().take(LOOKUPS) {
            self.access.runtime.sleep(wait).await;
            let Ok(current) = self.catalog.current_file(&self.name).await else { continue };
            if current.as_deref() == Some(file) {
                return Ok(());
            }
            if current == base.file {
                // The first statement may still be on its way, but only one of the two can match.
                if let Ok(1..) = self.compare_and_set(file, base).await {
                    return Ok(());
                }
            } else if let Ok(latest) = self.load(None).await {
                match descends_from(&latest, file, next, base) {
                    Some(true) => return Ok(()),
                    Some(false) => return Err(lost_race()),
                    None => break,
                }
            }
        }
        Err(commit_unknown(&cause))
    }
}

/// Whether `latest` was built on `file`, which holds `next`, if that can still be told.
fn descends_from(
    latest: &Version,
    file: &str,
    next: &TableMetadata,
    base: &Version,
) -> Option<bool> {
    let log = latest.metadata.metadata_log();
    let is_logged = |file: &str| log.iter().any(|entry| entry.metadata_file == file);
    match &base.file {
        _ if is_logged(file) => Some(true),
        None => Some(latest.metadata.table_uuid() == next.table_uuid()),
        Some(previous) if is_logged(previous) => Some(false),
        Some(_) => has_snapshots_of(&latest.metadata, next, &base.metadata),
    }
}
