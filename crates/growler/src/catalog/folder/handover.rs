//! Passing a folder table to a catalog, so that it never has two owners.

use growler_format::{Error, ErrorKind, Result, Update};

use super::names::{catalog_number, number_of, version_number};
use super::{Folder, OWNER};
use crate::catalog::Version;
use crate::catalog::records::{Records, State};

/// A metadata file that a catalog may now take.
pub(crate) struct Handover {
    folder: Folder,
    version: Version,
    /// Whether `version` was made to mark the folder as a catalog's.
    is_new: bool,
}

impl Folder {
    /// False if it was given a metadata file that is not named as a folder's versions are.
    pub(crate) fn may_own_table(&self) -> bool {
        let name = self.pinned.as_ref().and_then(|file| file.rsplit('/').next());
        name.is_none_or(|name| version_number(name).is_some())
    }

    /// If the folder still owns the table, commits a last version that says otherwise. Any other
    /// writer must build on that version, and so sees the mark.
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
            if let Some(given) = given.as_ref().filter(|given| version.file.as_ref() != Some(given))
            {
                let message = "the table has later versions; give its folder";
                return Err(Error::invalid(message).in_file(given));
            }
            self.check_owner(&version).await?;
            let mark = Update::SetProperties { updates: [(OWNER.into(), name.into())].into() };
            match self.commit_update(&version, &mark).await {
                Err(lost_race) if lost_race.kind() == ErrorKind::Conflict => {}
                marked => return Ok(Handover { version: marked?, folder: self, is_new: true }),
            }
        }
    }

    /// Removes the mark, unless a catalog still names the table or has committed to it.
    pub(super) async fn take_back(&self, marked: &Version) -> Result<()> {
        if let Some(name) = self.names().await?.iter().find(|name| catalog_number(name).is_some()) {
            let message =
                format!("its catalog has committed metadata/{name}, so it must stay in one");
            return Err(Error::new(ErrorKind::ReadOnly, message).in_file(&self.root));
        }
        let records = Records::read(&self.access.storage, &marked.metadata).await?;
        let mut named =
            records.stored.iter().filter(|it| it.is_live() && it.state != State::Requested);
        if let Some(name) = named.find_map(|record| record.name.as_ref()) {
            let message = format!("the table is registered as {name}; drop that first");
            return Err(Error::new(ErrorKind::ReadOnly, message).in_file(&self.root));
        }
        if !records.stored.is_empty() {
            records.drop_where(|_| true).await?;
        }
        let unmark = Update::RemoveProperties { removals: vec![OWNER.to_owned()] };
        self.commit_update(marked, &unmark).await.map(drop)
    }

    async fn commit_update(&self, base: &Version, update: &Update) -> Result<Version> {
        let mut next = (*base.metadata).clone();
        next.apply(update, self.access.runtime.now_ms())?;
        self.commit(base, next).await
    }
}

impl Handover {
    pub(crate) fn version(&self) -> &Version {
        &self.version
    }

    /// Whether the table was its folder's until now.
    pub(crate) fn is_new(&self) -> bool {
        self.is_new
    }

    /// Gives the table back to its folder, because the catalog has refused it.
    pub(crate) async fn undo(self, refusal: Error) -> Error {
        match self.is_new && self.folder.take_back(&self.version).await.is_err() {
            true => self.left_marked(refusal),
            false => refusal,
        }
    }

    /// Adds to `error` what state the folder is in, and the ways out of it.
    pub(crate) fn left_marked(&self, error: Error) -> Error {
        if !self.is_new {
            return error;
        }
        let message = format!(
            "{error}; the folder stays marked as the catalog's, and is read-only. If the name does \
             not appear there, register {}, or give the table back with `growler alter {} --unset \
             {OWNER}`",
            self.version.file.as_deref().unwrap_or_default(),
            self.folder.root
        );
        Error::new(error.kind(), message)
    }
}

pub(super) fn is_handed_over(version: &Version) -> bool {
    version.metadata.properties().contains_key(OWNER)
}
