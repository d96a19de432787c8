//! Loading and committing tables in a metastore: a catalog that stores only the location of each
//! table's metadata file. A commit writes a new metadata file, and then swaps the stored location.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::BackoffBuilder;
use growler_format::{Error, ErrorKind, MetadataLogEntry, Result, TableMetadata};

use super::layout::{catalog_file, metadata_folder};
use super::ownership::NameRecords;
use super::table_catalog::{TableCatalog, explain_missing};
use super::version::{TableVersion, has_snapshots_of};
use super::{FullName, TableCommit, TableContext, TableName};
use crate::io::failure::{change_unknown, commit_unknown};
use crate::io::storage::is_same_folder;

/// How many times to check whether a swap took effect, when its outcome is unknown. The waits
/// before the checks add up to 13 s.
const LOOKUPS: usize = 7;
const FIRST_WAIT: Duration = Duration::from_millis(100);

/// The known outcome of [`Metastore::swap`].
#[derive(Debug)]
pub enum Swap {
    /// The table now has the new metadata file.
    Done,
    /// Nothing changed, because the table's metadata file was not the expected one.
    Stale,
    /// Nothing changed or will change, for another reason, such as a missing permission.
    Refused(Error),
}

/// A catalog that stores the location of each table's metadata file, and can compare and swap it.
///
/// An implementation supplies `current_file` and `swap`. From those, this trait provides what
/// [`TableCatalog`] needs: it writes each metadata file, finds out the outcome of a swap whose
/// reply was lost, and deletes old metadata files.
///
/// The manual's page "Bring your own catalog" has an example.
#[async_trait]
pub trait Metastore: TableCatalog {
    /// Returns the location of the table's metadata file, or `None` if there is no such table.
    async fn current_file(&self, name: &TableName) -> Result<Option<String>>;

    /// Atomically changes the table's metadata location from `expected` to `file`. `metadata` is
    /// the content of `file`.
    ///
    /// If `expected` is `None`, the table is new. Add it if its name is free, and create its
    /// namespace if that is missing.
    ///
    /// An `Err` means that the outcome is unknown. Growler then looks the outcome up, and may call
    /// this method again.
    async fn swap(
        &self,
        name: &TableName,
        expected: Option<&str>,
        file: &str,
        metadata: &TableMetadata,
    ) -> Result<Swap>;

    /// Like [`swap`](Self::swap), which it calls by default, but is given the whole expected
    /// version, `base`. Override this method if the metastore needs to know what a commit changed.
    async fn swap_from(
        &self,
        name: &TableName,
        base: &TableVersion,
        file: &str,
        metadata: &TableMetadata,
    ) -> Result<Swap> {
        self.swap(name, base.file.as_deref(), file, metadata).await
    }

    /// Whether the given file is the current metadata file of any table. Growler asks before it
    /// deletes an old metadata file, and keeps the file if the answer is true.
    ///
    /// Override this method if the metastore can search by file. That protects tables which other
    /// programs have registered under a second name.
    async fn is_in_use(&self, _file: &str) -> Result<bool> {
        Ok(false)
    }

    /// Does the work of [`TableCatalog::load`].
    async fn load_current_file(
        &self,
        table: &TableContext,
        known: Option<&TableVersion>,
    ) -> Result<TableVersion> {
        let name = table.name();
        let mut missing = None;
        loop {
            let Some(file) = self.current_file(name).await? else {
                return Err(explain_missing(self, name.not_found()).await);
            };
            if missing.as_ref() == Some(&file) {
                let message = format!(
                    "the catalog has this for {name}, but it does not exist; if the catalog is a copy \
                     or a backup, drop the name and register the table's newest metadata file"
                );
                return Err(Error::corrupt(message).in_file(file));
            }
            if let Some(known) = known.filter(|known| known.file.as_ref() == Some(&file)) {
                return Ok(known.clone());
            }
            match table.read_version(&file).await {
                // Later commits may have deleted the file since the metastore returned its
                // location, so ask the metastore again.
                Err(error) if error.kind() == ErrorKind::NotFound => missing = Some(file),
                read => return read,
            }
        }
    }

    /// Does the work of [`TableCatalog::commit`].
    async fn write_and_swap(
        &self,
        table: &TableContext,
        commit: &TableCommit,
    ) -> Result<TableVersion> {
        let (metadata, outdated) = commit.metadata_with_log()?;
        let file =
            catalog_file(&metadata, commit.base().file.as_deref(), table.io.runtime().uuid());
        let encoding = metadata.clone();
        let bytes = table.io.runtime().compute(move || encoding.to_bytes()).await?;
        let swapped = async {
            table.io.storage().write(&file, bytes).await?;
            swap_and_settle(self, table, commit.base(), &file, &metadata).await
        };
        if let Err(error) = swapped.await {
            if error.kind() != ErrorKind::CommitUnknown {
                let _ = table.io.storage().delete(&file).await;
            }
            return Err(error);
        }
        let version = TableVersion::new(metadata, Some(file));
        if version.deletes_old_versions() && !outdated.is_empty() {
            // Ignore errors: the commit has landed, and old versions that remain do no harm.
            let _ = delete_versions(self, table, outdated, &version.metadata).await;
        }
        Ok(version)
    }

    /// Does the work of [`TableCatalog::register`].
    async fn register_file(&self, table: &TableContext, file: &str) -> Result<()> {
        let version = table.read_version(file).await?;
        if self.refuses_second_names()
            && let Some(other) = self.names_of(table, &version, &[]).await?.first()
        {
            let message = format!("the table already has a name, {other}; rename or drop that");
            return Err(Error::invalid(message).in_file(file));
        }
        match self.swap(table.name(), None, file, &version.metadata).await {
            Ok(Swap::Done) => Ok(()),
            Ok(Swap::Stale) => Err(table.name().already_exists()),
            Ok(Swap::Refused(error)) => Err(error),
            Err(cause) => Err(change_unknown(&cause)),
        }
    }
}

/// Swaps the table's metadata file from that of `base` to `file`, whose content is `next`. If the
/// outcome is unknown, polls the metastore to find out whether the swap took effect.
async fn swap_and_settle(
    metastore: &(impl Metastore + ?Sized),
    table: &TableContext,
    base: &TableVersion,
    file: &str,
    next: &Arc<TableMetadata>,
) -> Result<()> {
    let name = table.name();
    let swap = || metastore.swap_from(name, base, file, next);
    let cause = match swap().await {
        Ok(Swap::Done) => return Ok(()),
        Ok(Swap::Stale) => return Err(name.lost_race()),
        Ok(Swap::Refused(error)) => return Err(error),
        Err(cause) => cause,
    };
    tracing::warn!(%cause, "the commit's outcome is unclear; looking it up");
    let runtime = table.io.runtime();
    for wait in runtime.backoff(FIRST_WAIT).with_max_times(LOOKUPS).build() {
        runtime.sleep(wait).await;
        let Ok(current) = metastore.current_file(name).await else { continue };
        if current.as_deref() == Some(file) {
            return Ok(());
        }
        if current == base.file {
            // The swap has not landed, but may still be in flight. Sending it again is safe: both
            // requests expect the same base, so at most one can succeed.
            if let Ok(Swap::Done) = swap().await {
                return Ok(());
            }
        } else if let Ok(latest) = metastore.load_current_file(table, None).await {
            match has_landed(&latest, file, next, base) {
                Some(true) => return Ok(()),
                Some(false) => return Err(name.lost_race()),
                None => break,
            }
        }
    }
    Err(commit_unknown(&cause))
}

/// Whether the commit that wrote `next` to `file` is in the history of `latest`. Returns `None` if
/// too little history is left to tell.
fn has_landed(
    latest: &TableVersion,
    file: &str,
    next: &TableMetadata,
    base: &TableVersion,
) -> Option<bool> {
    let log = latest.metadata.metadata_log();
    match &base.file {
        _ if latest.is_or_follows(file) => Some(true),
        None => Some(latest.metadata.table_uuid() == next.table_uuid()),
        Some(previous) if log.iter().any(|entry| entry.metadata_file == *previous) => Some(false),
        Some(_) => has_snapshots_of(&latest.metadata, next, &base.metadata),
    }
}

/// Deletes the metadata files that have dropped out of the metadata log. Deletes nothing if the
/// table is also registered under another name, since that name may still point to one of the
/// files.
async fn delete_versions(
    metastore: &(impl Metastore + ?Sized),
    table: &TableContext,
    outdated: Vec<MetadataLogEntry>,
    current: &TableMetadata,
) -> Result<()> {
    let records = NameRecords::read(table.io.storage(), current).await?;
    let own = FullName::new(metastore.identity().await?, table.name());
    if !records.names_besides(&own, &[]).is_empty() {
        return Ok(());
    }
    let folder = metadata_folder(current);
    for MetadataLogEntry { metadata_file: file, .. } in outdated {
        let Some((parent, _)) = file.rsplit_once('/') else { continue };
        if is_same_folder(parent, &folder) && !metastore.is_in_use(&file).await? {
            table.io.storage().delete(&file).await?;
        }
    }
    Ok(())
}
