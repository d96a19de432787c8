//! Handing a folder table, which is a table with no catalog, over to a catalog.
//!
//! The folder and the catalog must never both accept commits. So the last commit through the folder
//! sets the *mark*: the table property `growler.registered-as`, which makes the folder read-only.

use growler_format::properties::REGISTERED_AS;
use growler_format::{Error, ErrorKind, Remedy, Result};

use super::{Folder, number_of};
use crate::catalog::layout::{catalog_number, version_number};
use crate::catalog::ownership::{NameRecords, State};
use crate::catalog::{TableCatalog, TableCommit, TableVersion};
use crate::io::storage::file_name;

/// The result of a handover: the table version that a catalog may now register.
pub(crate) struct Handover {
    folder: Folder,
    pub(crate) version: TableVersion,
    /// True if this handover took the table from the folder, and committed `version` to mark it as
    /// registered. False if a catalog owns or owned the table already.
    pub(crate) is_new: bool,
}

impl Folder {
    /// Whether the table may be a folder table. Returns false only if the caller opened it by a
    /// metadata file whose name is not of the form `vN.metadata.json`.
    pub(crate) fn may_own_table(&self) -> bool {
        self.pinned.as_ref().is_none_or(|file| version_number(file_name(file)).is_some())
    }

    /// If the folder still owns the table, commits a last version that marks it as registered under
    /// `name`. Any other writer must build on that version, and so sees the mark.
    pub(crate) async fn hand_over(mut self, name: &str) -> Result<Handover> {
        let mut version = self.load_current(None).await?;
        let given = self.pinned.take();
        let is_of_catalog = self.names().await?.iter().any(|name| catalog_number(name).is_some());
        if is_of_catalog || is_handed_over(&version) || number_of(&version).is_none() {
            let message = "a catalog owns or owned the table, and only it knows the current \
                version; drop the table there, and give that metadata file";
            return match given {
                Some(_) => Ok(Handover { folder: self, version, is_new: false }),
                None => Err(Error::invalid(message).in_file(&self.root)),
            };
        }
        loop {
            version = self.load_current(None).await?;
            if let Some(given) = given.as_ref().filter(|_| version.file != given) {
                let message = "the table has later versions; give its folder";
                return Err(Error::invalid(message).in_file(given));
            }
            self.check_writable(&version).await?;
            match self.set_mark(&version, Some(name)).await {
                Err(lost_race) if lost_race.kind() == ErrorKind::Conflict => {}
                marked => return Ok(Handover { version: marked?, folder: self, is_new: true }),
            }
        }
    }

    /// Makes the table writable through its folder again, by removing the mark. Fails if the table
    /// is still registered in a catalog, or if a catalog has committed to it. Does nothing if the
    /// folder is a copy of the table, or if the table was opened by a metadata file.
    pub(crate) async fn reclaim(&self, marked: &TableVersion) -> Result<()> {
        if self.pinned.is_some() || !self.is_location_of(marked) {
            return Ok(());
        }
        self.take_back(marked).await
    }

    async fn take_back(&self, marked: &TableVersion) -> Result<()> {
        if let Some(name) = self.names().await?.iter().find(|name| catalog_number(name).is_some()) {
            let message =
                format!("its catalog has committed metadata/{name}, so it must stay in one");
            return Err(Error::new(ErrorKind::ReadOnly, message).in_file(&self.root));
        }
        let records = NameRecords::read(self.io.storage(), &marked.metadata).await?;
        let mut named = records.stored.iter().filter(|record| record.state == State::Registered);
        if let Some(name) = named.find_map(|record| record.name.as_ref()) {
            let message = format!("the table is registered as {name}; drop that first");
            return Err(Error::new(ErrorKind::ReadOnly, message).in_file(&self.root));
        }
        if !records.stored.is_empty() {
            records.drop_where(|_| true).await?;
        }
        self.set_mark(marked, None).await.map(drop)
    }

    /// Commits a version in which the mark is set to `name`, or is removed if `name` is `None`.
    async fn set_mark(&self, base: &TableVersion, name: Option<&str>) -> Result<TableVersion> {
        let now_ms = self.io.runtime().now_ms();
        self.write_next_version(&TableCommit::setting(base, REGISTERED_AS.key, name, now_ms)?).await
    }
}

impl Handover {
    /// Removes the mark that this handover set, after the catalog refused to register the table.
    /// Returns `refusal`, extended with a remedy if the mark could not be removed.
    pub(crate) async fn undo(self, refusal: Error) -> Error {
        match self.is_new && self.folder.take_back(&self.version).await.is_err() {
            true => self.left_marked(refusal),
            false => refusal,
        }
    }

    /// Extends `error` to say that the folder is still marked as registered, and how to fix that.
    pub(crate) fn left_marked(&self, error: Error) -> Error {
        if !self.is_new {
            return error;
        }
        let message =
            format!("{error}; the folder stays marked as the catalog's, and is read-only");
        Error::new(error.kind(), message).with_remedy(Remedy::FinishRegistration {
            metadata_file: self.version.file.clone().unwrap_or_default(),
            folder: self.folder.root.clone(),
        })
    }
}

pub(super) fn is_handed_over(version: &TableVersion) -> bool {
    version.metadata.properties().contains_key(REGISTERED_AS.key)
}
