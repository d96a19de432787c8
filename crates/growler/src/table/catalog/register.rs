//! Giving a table that exists a name, and taking a name away, so that no name loses its files.

use growler_format::{Error, ErrorKind, Result};

use super::Catalog;
use crate::catalog::{
    Access, DELETE_OLD_VERSIONS, Entry, Folder, Handover, Record, Records, State, TableName,
    Version, check_in_place, deletes_old_versions, retire_hint,
};
use crate::change::Alter;
use crate::io::storage::{Location, absolute, if_found};
use crate::table::Table;

/// What a registration does about the names that the table had before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EarlierNames {
    Stay,
    AreGone,
}

/// Why a table did not get its name.
struct Failure {
    error: Error,
    /// Whether the catalog may have the name all the same, or may yet add it.
    may_be_named: bool,
}

impl Catalog {
    /// Gives a name to a table that exists, by its metadata file or its folder.
    ///
    /// A folder table becomes the catalog's, and is read-only by path from then on, also for handles
    /// that are already open. Until the catalog has committed to it, dropping the name and then a
    /// [`Table::alter`] by path that only unsets `growler.registered-as` gives it back.
    ///
    /// A table from another catalog keeps its name there until [`Catalog::drop_table`] removes it,
    /// before or after this call. While it has [two names](Table::other_names), [`Table::expire`] and
    /// [`Table::clean`] refuse to run. A copy of a table's folder is refused, since its metadata
    /// leads to the original's files.
    pub async fn register_table(&self, name: &str, location: &str) -> Result<Table> {
        self.register(name, location, EarlierNames::Stay).await
    }

    /// Makes `name` the table's only name, for when another program has dropped the others or their
    /// catalogs are gone. With a `location`, it first registers the table.
    ///
    /// From then on, expiry and the removal of orphans delete files that only those names need.
    pub async fn take_over_table(&self, name: &str, location: Option<&str>) -> Result<Table> {
        let table = match location {
            Some(location) => self.register(name, location, EarlierNames::AreGone).await?,
            None => self.open_table(name).await?,
        };
        if let Some(entry) = table.0.entry() {
            entry.record_take_over(&table.0.version()).await?;
        }
        Ok(table)
    }

    /// Removes a table's name. Its files stay, so its [`Table::metadata_location`] can be
    /// registered again, in this catalog or another.
    pub async fn drop_table(&self, name: &str) -> Result<()> {
        // A table that cannot be read can still be dropped.
        let table = self.open_table(name).await.ok();
        self.backend.drop_table(&TableName::parse(name)?).await?;
        // Without the record, the table's next name only keeps more files than it needs to.
        if let Some(table) = table
            && let Some(entry) = table.0.entry()
            && let Err(error) = entry.record_drop(&table.0.version()).await
        {
            tracing::warn!(%error, "the table's folder does not record that the name was dropped");
        }
        Ok(())
    }

    async fn register(&self, name: &str, location: &str, earlier: EarlierNames) -> Result<Table> {
        let table_name = TableName::parse(name)?;
        let access = Access::new(&self.options)?;
        if if_found(self.backend.open(&table_name, &access).await)?.is_some() {
            return Err(table_name.taken());
        }
        let location = absolute(location)?;
        let folder = Folder::new(location.clone(), &access);
        // Such a catalog may give out the credentials for the files only once it has the table.
        let is_out_of_reach = self.backend.checks_files()
            && !folder.may_own_table()
            && !access.storage.is_local(&location);
        let mut registration = Registration {
            catalog: self,
            entry: Entry { catalog: &*self.backend, name: &table_name, access: &access },
            handover: if is_out_of_reach { None } else { Some(folder.hand_over(name).await?) },
            request: None,
        };
        match registration.run(name, &location, earlier).await {
            Ok(table) => Ok(table),
            Err(failure) => Err(registration.undo(failure).await),
        }
    }
}

/// A registration under way, with what it must undo if it fails.
struct Registration<'a> {
    catalog: &'a Catalog,
    entry: Entry<'a>,
    handover: Option<Handover>,
    request: Option<Request>,
}

impl Registration<'_> {
    async fn run(
        &mut self,
        name: &str,
        location: &str,
        earlier: EarlierNames,
    ) -> Result<Table, Failure> {
        if let Some(handover) = &self.handover {
            let request = Request::new(self.entry, handover.version(), handover.is_new()).await;
            self.request = Some(request.map_err(|error| Failure { error, may_be_named: false })?);
        }
        let table = self.add_name(name, location).await?;
        match self.settle(&table, earlier).await {
            Ok(()) => Ok(table),
            Err(error) => Err(match self.entry.catalog.drop_table(self.entry.name).await {
                Ok(()) => Failure { error, may_be_named: false },
                Err(_) => {
                    let message =
                        format!("{error}; the catalog has {name} all the same, so drop it");
                    Failure { error: Error::new(error.kind(), message), may_be_named: true }
                }
            }),
        }
    }

    async fn add_name(&self, name: &str, location: &str) -> Result<Table, Failure> {
        let version = self.handover.as_ref().map(Handover::version);
        let file = version.and_then(|it| it.file.as_deref()).unwrap_or(location);
        let Entry { catalog, name: table_name, access } = self.entry;
        let registered = catalog.register(table_name, file, access).await;
        let opened = self.catalog.open_table(name).await;
        let Err(error) = registered else {
            return opened.map_err(|error| Failure { error, may_be_named: true });
        };
        // Even a refusal may answer a second copy of a request that took effect.
        let uuid = version.and_then(|it| it.metadata.table_uuid());
        let is_ours = |table: &Table| {
            let metadata = table.metadata();
            table.metadata_location().as_deref() == Some(file)
                || metadata.metadata_log().iter().any(|it| it.metadata_file == file)
                || (uuid.is_some() && metadata.table_uuid() == uuid)
        };
        let may_be_named = match if_found(opened) {
            Ok(Some(table)) if is_ours(&table) => return Ok(table),
            Err(_) if error.kind() == ErrorKind::AlreadyExists => true,
            _ => error.kind() == ErrorKind::CommitUnknown,
        };
        Err(Failure { error, may_be_named })
    }

    /// Does what is left once the catalog has the name.
    async fn settle(&mut self, table: &Table, earlier: EarlierNames) -> Result<()> {
        let entry = table.0.entry().unwrap_or(self.entry);
        let version = table.0.version();
        let request = match self.request.take() {
            Some(request) => request,
            None => Request::new(entry, &version, false).await?,
        };
        self.request.insert(request).confirm(entry).await?;
        retire_hint(table.0.storage(), &version.metadata).await?;
        // Commits under either name would soon delete the metadata file that both now point to.
        // This gives the new name a file of its own, and has it leave the other's.
        if earlier == EarlierNames::Stay
            && deletes_old_versions(&version.metadata)
            && !table.other_names().await?.is_empty()
        {
            table.alter(Alter::new().set_property(DELETE_OLD_VERSIONS, false)).await?;
        }
        Ok(())
    }

    async fn undo(self, Failure { error, may_be_named }: Failure) -> Error {
        if let Some(request) = self.request.filter(|_| !may_be_named) {
            // A record that stays only makes the table keep its files.
            let _ = request.set(State::Dropped { last_version: None }).await;
        }
        match self.handover {
            Some(handover) if may_be_named => handover.left_marked(error),
            Some(handover) => handover.undo(error).await,
            None => error,
        }
    }
}

/// The record of a new name. It is written before the catalog is asked, so that the table's other
/// names know of the new one whatever becomes of this program.
struct Request {
    /// As they were before this one.
    records: Records,
    record: Record,
}

impl Request {
    async fn new(entry: Entry<'_>, version: &Version, is_from_folder: bool) -> Result<Self> {
        check_in_place(version)?;
        check_not_expired(entry.access, version).await?;
        let records = Records::read(&entry.access.storage, &version.metadata).await?;
        if !is_from_folder {
            record_earlier_name(&records, version, entry.access).await?;
        }
        let name = Some(entry.full_name().await?);
        let earlier_try = records.live().find(|it| it.state == State::Requested && it.name == name);
        let id =
            earlier_try.map_or_else(|| entry.access.runtime.uuid().to_string(), |it| it.id.clone());
        let record = Record::new(id, name, State::Requested);
        records.write(&record).await?;
        Ok(Self { records, record })
    }

    async fn confirm(&self, entry: Entry<'_>) -> Result<()> {
        self.set(State::Registered).await?;
        if !entry.catalog.refuses_second_names() {
            return Ok(());
        }
        // So any earlier name in this catalog was dropped by another program.
        let catalog = entry.catalog.identity().await?;
        let is_here =
            |record: &Record| record.name.as_ref().is_some_and(|it| it.catalog == catalog);
        self.records.drop_where(|record| record.id != self.record.id && is_here(record)).await
    }

    async fn set(&self, state: State) -> Result<()> {
        self.records.write(&Record { state, ..self.record.clone() }).await
    }
}

/// Makes sure that the name which `version` comes from has a record, unless it is known to be dropped.
async fn record_earlier_name(records: &Records, version: &Version, access: &Access) -> Result<()> {
    if records.stored.is_empty() {
        return records.write(&Record::first(&version.metadata)).await;
    }
    let file = Location::parse(version.file.as_deref().unwrap_or_default()).canonical()?;
    let is_file = |last: &String| Location::parse(last).canonical().is_ok_and(|last| last == file);
    if records.live().next().is_some() || records.last_versions().iter().any(is_file) {
        return Ok(());
    }
    records.write(&Record::new(access.runtime.uuid(), None, State::Registered)).await
}

/// An old metadata file can outlive the files of its snapshots.
async fn check_not_expired(access: &Access, version: &Version) -> Result<()> {
    let current = version.metadata.current_snapshot();
    match current.and_then(|snapshot| snapshot.manifest_list.as_ref()) {
        Some(list) if access.storage.stat(list).await?.is_none() => {
            let message = "the files of this version's current snapshot are gone; give the table's \
                latest metadata file";
            Err(Error::invalid(message).in_file(version.file.as_ref().unwrap_or(list)))
        }
        _ => Ok(()),
    }
}
