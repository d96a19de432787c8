//! Registering an existing table in a catalog.
//!
//! The table may already have names in other catalogs. So each name gets a record, a small file in
//! the table's folder, which stops Growler from deleting files that another name needs.
//!
//! The table may instead be a folder table, which has no catalog. It then needs a handover: a last
//! commit that stops further commits through the folder.

use std::time::Duration;

use backon::BackoffBuilder;
use growler_format::properties::DELETE_OLD_VERSIONS;
use growler_format::{Error, ErrorKind, Result};

use super::records::{NameRecords, Record, State};
use crate::catalog::folder::{Folder, Handover, retire_hint};
use crate::catalog::layout::check_in_place;
use crate::catalog::{CatalogTable, TableCommit, TableVersion};
use crate::io::Context;
use crate::io::storage::{absolute, canonical, if_found};

/// How many times a registration's final commit is retried after a lost race.
const RETRIES: usize = 10;

/// Whether the names that the table already has will stay in use. The caller who registers the
/// table says which.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EarlierNames {
    Stay,
    AreGone,
}

/// Why a registration failed.
struct Failure {
    error: Error,
    /// Whether the catalog may have registered the name despite the error, or may yet do so.
    may_be_named: bool,
}

impl CatalogTable {
    /// Registers the table at `location` under the name in `self`, and opens it. `location` is the
    /// table's folder or one of its metadata files.
    pub(crate) async fn register(
        &mut self,
        location: &str,
        earlier: EarlierNames,
    ) -> Result<TableVersion> {
        if if_found(self.open().await)?.is_some() {
            return Err(self.table.name().already_exists());
        }
        let location = absolute(location)?;
        let folder = Folder::new(location.clone(), self.context());
        // A handover has to read the table's metadata. A catalog whose server reads that file
        // itself may vend credentials only after the registration, so a remote file may be
        // unreadable now. Skip the handover in that case, unless the table may be a folder table.
        let is_out_of_reach = self.catalog.reads_registered_files()
            && !folder.may_own_table()
            && !self.context().storage().is_local(&location);
        let handover = match is_out_of_reach {
            true => None,
            false => Some(folder.hand_over(&self.table.name().to_string()).await?),
        };
        let mut registration = Registration { table: self, handover, pending: None };
        match registration.run(&location, earlier).await {
            Ok(version) => Ok(version),
            Err(failure) => Err(registration.undo(failure).await),
        }
    }

    /// Commits a table property that turns off the deletion of old metadata files under this name.
    async fn keep_old_versions(&self, mut base: TableVersion) -> Result<TableVersion> {
        let runtime = self.context().runtime();
        let schedule = runtime.backoff(Duration::from_millis(20)).with_jitter();
        let mut waits = schedule.with_max_times(RETRIES).build();
        loop {
            let key = DELETE_OLD_VERSIONS.key;
            let commit = TableCommit::setting(&base, key, Some("false"), runtime.now_ms())?;
            match (self.commit(&commit).await, waits.next()) {
                (Err(error), Some(wait)) if error.kind() == ErrorKind::Conflict => {
                    runtime.sleep(wait).await;
                    base = self.reload(&base).await?;
                }
                (result, _) => return result,
            }
        }
    }
}

/// A registration in progress. It holds the steps that must be undone if it fails.
struct Registration<'a> {
    table: &'a mut CatalogTable,
    handover: Option<Handover>,
    pending: Option<PendingName>,
}

impl Registration<'_> {
    async fn run(
        &mut self,
        location: &str,
        earlier: EarlierNames,
    ) -> Result<TableVersion, Failure> {
        if let Some(handover) = &self.handover {
            let pending = PendingName::record(self.table, &handover.version, handover.is_new).await;
            self.pending = Some(pending.map_err(|error| Failure { error, may_be_named: false })?);
        }
        let version = self.add_name(location).await?;
        let error = match self.finish(version, earlier).await {
            Ok(version) => return Ok(version),
            Err(error) => error,
        };
        let name = self.table.table.name();
        Err(match self.table.catalog.drop_table(name).await {
            Ok(()) => Failure { error, may_be_named: false },
            Err(_) => {
                let message = format!("{error}; the catalog has {name} all the same, so drop it");
                Failure { error: Error::new(error.kind(), message), may_be_named: true }
            }
        })
    }

    async fn add_name(&mut self, location: &str) -> Result<TableVersion, Failure> {
        let given = self.handover.as_ref().map(|handover| &handover.version);
        let file = given.and_then(|version| version.file.as_deref()).unwrap_or(location);
        let registered = self.table.catalog.register(&self.table.table, file).await;
        let opened = self.table.open().await;
        let Err(error) = registered else {
            return opened.map_err(|error| Failure { error, may_be_named: true });
        };
        // The request may have been sent twice, with the first copy succeeding and the second
        // refused. So despite the error, check whether the name now leads to this table.
        let uuid = given.and_then(|version| version.metadata.table_uuid());
        let is_ours = |found: &TableVersion| {
            found.is_or_follows(file) || (uuid.is_some() && found.metadata.table_uuid() == uuid)
        };
        let may_be_named = match if_found(opened) {
            Ok(Some(found)) if is_ours(&found) => return Ok(found),
            Err(_) if error.kind() == ErrorKind::AlreadyExists => true,
            _ => error.kind() == ErrorKind::CommitUnknown,
        };
        Err(Failure { error, may_be_named })
    }

    /// Completes the registration after the catalog has accepted the name.
    async fn finish(
        &mut self,
        version: TableVersion,
        earlier: EarlierNames,
    ) -> Result<TableVersion> {
        let pending = match self.pending.take() {
            Some(pending) => pending,
            None => PendingName::record(self.table, &version, false).await?,
        };
        self.pending.insert(pending).confirm(self.table).await?;
        retire_hint(self.table.context().storage(), &version.metadata).await?;
        // The old and the new name now point to the same metadata file. Commits under either name
        // would soon delete that file as an old version. So make one commit under the new name that
        // turns such deletion off. The new name then has a metadata file of its own, and never
        // deletes the shared file.
        if earlier == EarlierNames::Stay
            && version.deletes_old_versions()
            && !self.table.other_names(&version).await?.is_empty()
        {
            return self.table.keep_old_versions(version).await;
        }
        Ok(version)
    }

    async fn undo(self, Failure { error, may_be_named }: Failure) -> Error {
        if let Some(pending) = self.pending.filter(|_| !may_be_named) {
            // Ignore errors: a leftover record only stops Growler from deleting the table's files.
            let _ = pending.set(State::Dropped { last_version: None }).await;
        }
        match self.handover {
            Some(handover) if may_be_named => handover.left_marked(error),
            Some(handover) => handover.undo(error).await,
            None => error,
        }
    }
}

/// The record of a new name. It is written before the catalog is asked to register the name, so
/// that the name is on record even if this process dies straight afterwards.
struct PendingName {
    /// The table's name records, as they were before `record` was written.
    earlier: NameRecords,
    record: Record,
}

impl PendingName {
    async fn record(
        table: &CatalogTable,
        version: &TableVersion,
        is_from_folder: bool,
    ) -> Result<Self> {
        let io = table.context();
        check_in_place(version)?;
        check_not_expired(io, version).await?;
        let earlier = NameRecords::read(io.storage(), &version.metadata).await?;
        if !is_from_folder {
            record_earlier_name(&earlier, version, io).await?;
        }
        let name = Some(table.full_name().await?);
        let is_earlier_try =
            |record: &&Record| record.state == State::Requested && record.name == name;
        let id = match earlier.live().find(is_earlier_try) {
            Some(record) => record.id.clone(),
            None => io.runtime().uuid().to_string(),
        };
        let record = Record::new(id, name, State::Requested);
        earlier.write(&record).await?;
        Ok(Self { earlier, record })
    }

    async fn confirm(&self, table: &CatalogTable) -> Result<()> {
        self.set(State::Registered).await?;
        if !table.catalog.refuses_second_names() {
            return Ok(());
        }
        // This catalog allows one name per table, and has accepted the new name. So another program
        // must have dropped any earlier name that the table had in this catalog. Mark the records
        // of those names as dropped.
        let catalog = table.catalog.identity().await?;
        let is_here =
            |record: &Record| record.name.as_ref().is_some_and(|name| name.catalog == catalog);
        self.earlier.drop_where(|record| record.id != self.record.id && is_here(record)).await
    }

    async fn set(&self, state: State) -> Result<()> {
        self.earlier.write(&Record { state, ..self.record.clone() }).await
    }
}

/// Writes a record for the table's earlier name: the one under which `version` was committed.
/// Writes nothing if a live record is already stored. Also writes nothing if a dropped name last
/// pointed to the file of `version`, since that name is the earlier one and has a record already.
async fn record_earlier_name(
    records: &NameRecords,
    version: &TableVersion,
    io: &Context,
) -> Result<()> {
    if records.stored.is_empty() {
        return records.write(&Record::first(&version.metadata)).await;
    }
    let file = canonical(version.file.as_deref().unwrap_or_default())?;
    let is_file = |last: &String| canonical(last).is_ok_and(|last| last == file);
    if records.live().next().is_some() || records.last_versions().iter().any(is_file) {
        return Ok(());
    }
    records.write(&Record::new(io.runtime().uuid(), None, State::Registered)).await
}

/// Fails if the manifest list of the current snapshot is gone, as happens when `version` is an old
/// metadata file whose snapshot has since expired.
async fn check_not_expired(io: &Context, version: &TableVersion) -> Result<()> {
    let current = version.metadata.current_snapshot();
    match current.and_then(|snapshot| snapshot.manifest_list.as_ref()) {
        Some(list) if io.storage().stat(list).await?.is_none() => {
            let message = "the files of this version's current snapshot are gone; give the table's \
                latest metadata file";
            Err(Error::invalid(message).in_file(version.file.as_ref().unwrap_or(list)))
        }
        _ => Ok(()),
    }
}
