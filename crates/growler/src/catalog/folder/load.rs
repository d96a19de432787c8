//! Finding the current version of a folder table, which is a table with no catalog.
//!
//! Version N is the file `metadata/vN.metadata.json`. The *hint* is `version-hint.text`, which
//! names the current version but may be stale or missing. A table in a catalog names its metadata
//! files like `00007-<uuid>.metadata.json`, so such a file shows that a catalog owns the table.

use futures::future::{try_join_all, try_join4};
use growler_format::properties::PREVIOUS_VERSIONS_MAX;
use growler_format::{Error, ErrorKind, Result};

use super::hint::HINT;
use super::{Folder, number_of};
use crate::catalog::TableVersion;
use crate::catalog::layout::{SUFFIXES, catalog_number, stem, version_number};
use crate::io::storage::{Location, if_found};

/// How many names of a listing are searched for a catalog's metadata files. One page is enough,
/// because those files' names start with zeros and so sort first.
const FIRST_PAGE: usize = 1000;

impl Folder {
    /// Finds the file of version `number`, with any of the metadata suffixes.
    pub(super) async fn find(&self, number: u64) -> Result<Option<String>> {
        let files = SUFFIXES.map(|suffix| self.file(&format!("v{number}{suffix}")));
        let found = try_join_all(files.iter().map(|file| self.io.storage().stat(file))).await?;
        Ok(files.into_iter().zip(found).find_map(|(file, found)| found.map(|_| file)))
    }

    /// Probes the versions after `number` until one is missing, and returns the last file found.
    async fn latest_after(&self, number: u64) -> Result<Option<String>> {
        let mut latest = None;
        for next in number.saturating_add(1)..u64::MAX {
            let Some(file) = self.find(next).await? else { break };
            latest = Some(file);
        }
        Ok(latest)
    }

    pub(super) async fn load_current(&self, known: Option<&TableVersion>) -> Result<TableVersion> {
        if let Some(file) = &self.pinned {
            return self.read(file).await;
        }
        let hint = self.read_hint().await.map_err(|error| self.not_a_folder(error))?;
        if let Ok(number) = hint.parse()
            && let Some(version) = self.load_from_hint(number, known).await?
        {
            return Ok(version);
        }
        let mut file = self.file(&self.latest_listed(&hint).await?);
        loop {
            let read = self.read(&file).await;
            match &read {
                Ok(version) if self.may_be_reused(version).await? => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                _ => return read,
            }
            // Later commits may have deleted the file since it was listed, so list again. If the
            // listing gives the same file, there is nothing newer to try.
            if std::mem::replace(&mut file, self.file(&self.latest_listed(&hint).await?)) == file {
                return read;
            }
        }
    }

    /// Finds the current version by probing upwards from the hinted `number`. Returns `None` if the
    /// result cannot be trusted, and the caller must then list the folder.
    async fn load_from_hint(
        &self,
        number: u64,
        known: Option<&TableVersion>,
    ) -> Result<Option<TableVersion>> {
        // The hint is nearly always right, so read the hinted version while searching for later
        // ones.
        let file = self.version_file(number);
        let hinted = async {
            match known.filter(|known| known.file.as_ref() == Some(&file) && known.e_tag.is_some())
            {
                Some(known) if self.is_stored(known).await? => Ok(Some(known.clone())),
                _ => if_found(self.read(&file).await),
            }
        };
        // Probing stops at the first missing version, so it cannot see past a gap. So the first
        // load of a table also looks for version `number + 2`. If that version exists, the hint is
        // stale.
        let beyond = async {
            let file = self.version_file(number.saturating_add(2));
            Ok(known.is_none() && self.io.storage().stat(&file).await?.is_some())
        };
        // Another program may have registered the table in a catalog without recording that in the
        // table's properties. So the first load also looks for metadata files that a catalog wrote.
        let first_page = async {
            Ok(match known {
                None => self.first_page_of(&self.metadata_folder()).await,
                Some(_) => Ok(Vec::new()),
            })
        };
        let (hinted, later, is_any_beyond, first_page) =
            try_join4(hinted, self.latest_after(number), beyond, first_page).await?;
        let is_hint_stale = is_any_beyond || (known.is_none() && later.is_some());
        let found = match later {
            Some(later) => if_found(self.read(&later).await)?,
            None => hinted,
        };
        let Some(version) = found.filter(|version| !self.is_overtaken(version)) else {
            return Ok(None);
        };
        let names = first_page?;
        self.refuse_catalog_files(&self.metadata_folder(), &names)?;

        // Confirm that no higher version exists. Two cases need a new listing. If the hint is stale,
        // probing may have stopped at a gap in the numbers. If the table deletes old versions, the
        // hint may name a file that a stalled writer created under a deleted version's number.
        let listed = if is_hint_stale || version.deletes_old_versions() {
            if_listable(self.highest_listed().await)?
        } else {
            // The hint's name sorts after the versions', so a page that has it has them all.
            let is_complete = names.iter().any(|name| name == HINT);
            names.iter().filter_map(|name| version_number(name)).max().filter(|_| is_complete)
        };
        // Even otherwise, others may have committed while a probe was under way, and `clean` may
        // have deleted the probed version. The hint would then have moved.
        let highest = match listed {
            Some(highest) => Some(highest),
            None => self.read_hint().await?.parse().ok(),
        };
        Ok((highest <= number_of(&version)).then_some(version))
    }

    /// Whether so many commits have followed `version` that the file first written under its number
    /// may have been deleted. A stalled writer may then have created another file with the same
    /// name, which is not part of the table's history.
    async fn may_be_reused(&self, version: &TableVersion) -> Result<bool> {
        let Some(number) = number_of(version).filter(|_| version.deletes_old_versions()) else {
            return Ok(false);
        };
        let kept = version.metadata.get(PREVIOUS_VERSIONS_MAX).unwrap_or(1).max(1);
        Ok(self.highest_listed().await? > Some(number.saturating_add(kept as u64)))
    }

    async fn read(&self, file: &str) -> Result<TableVersion> {
        TableVersion::read(&self.io, file).await
    }

    /// Whether the file of `version` still exists, and has not been replaced under the same name.
    pub(super) async fn is_stored(&self, version: &TableVersion) -> Result<bool> {
        let Some(file) = &version.file else { return Ok(true) };
        let found = self.io.storage().stat(file).await?;
        Ok(found.is_some_and(|found| version.e_tag.is_none() || found.e_tag == version.e_tag))
    }

    /// Whether the folder's listing, taken before the first write, had a version after `version`.
    pub(super) fn is_overtaken(&self, version: &TableVersion) -> bool {
        self.first_listing.get().is_some_and(|listing| listing.highest_version > number_of(version))
    }

    pub(super) async fn highest_listed(&self) -> Result<Option<u64>> {
        // List only the names after "v". That skips the manifests, which are most of the folder.
        let folder = self.metadata_folder();
        let names = self.io.storage().list_names_after(&folder, "v", usize::MAX).await?;
        Ok(names.iter().filter_map(|name| version_number(name)).max())
    }

    /// Fails if a catalog has written a metadata file in `folder`.
    pub(super) async fn check_no_catalog_in(&self, folder: &str) -> Result<()> {
        self.refuse_catalog_files(folder, &self.first_page_of(folder).await?)
    }

    async fn first_page_of(&self, folder: &str) -> Result<Vec<String>> {
        if_listable(self.io.storage().list_names_after(folder, "", FIRST_PAGE).await)
    }

    fn refuse_catalog_files(&self, folder: &str, names: &[String]) -> Result<()> {
        match newest_of_catalog(names) {
            Some(name) => Err(self.owned_by_catalog(&format!("{folder}/{name}"))),
            None => Ok(()),
        }
    }

    fn owned_by_catalog(&self, newest: &str) -> Error {
        let message = format!(
            "the table is a catalog's, and its folder does not show which versions its catalog has \
             committed; give its name and catalog, or a metadata file such as {newest}"
        );
        Error::invalid(message).in_file(&self.root)
    }

    /// Lists the folder, and returns the name of the current metadata file.
    async fn latest_listed(&self, hint: &str) -> Result<String> {
        let names = self.names().await?;
        let numbered = names.iter().filter_map(|name| Some((version_number(name)?, name))).max();
        let newest = newest_of_catalog(&names);
        let of_catalog = newest.and_then(|name| catalog_number(name));
        let wanted = match (stem(hint), hint.parse::<u64>()) {
            (Some(_), _) => hint.to_owned(),
            (None, Ok(number)) => format!("v{number}{}", SUFFIXES[0]),
            (None, Err(_)) => format!("{hint}{}", SUFFIXES[0]),
        };
        let (hinted, highest) = match version_number(&wanted) {
            Some(hinted) => (Some(hinted), numbered.map(|(number, _)| number).or(of_catalog)),
            None => (catalog_number(&wanted), of_catalog),
        };
        if highest.is_some() && highest < hinted {
            return Err(Error::corrupt(format!("it names {wanted}, which is missing"))
                .in_file(self.file(HINT)));
        }
        let named = names.iter().find(|name| *name == hint || stem(name) == Some(hint));
        let found = numbered.map(|(_, name)| name).or(named);
        match (found, newest) {
            (Some(name), None) => Ok(name.clone()),
            // The folder has metadata files that a catalog wrote, and the hint names the newest of
            // them. Whoever wrote the hint has declared that version current, so it is safe to
            // read.
            (Some(name), Some(_)) if catalog_number(name) == of_catalog => Ok(name.clone()),
            (_, Some(newest)) => Err(self.owned_by_catalog(&self.file(newest))),
            (None, None) if names.iter().any(|name| stem(name).is_some()) => {
                let message =
                    "none of its metadata files is numbered; give the metadata file itself";
                Err(Error::invalid(message).in_file(&self.root))
            }
            (None, None) => {
                let message = "no Iceberg table is here: there is no metadata/*.metadata.json";
                Err(Error::new(ErrorKind::NotFound, message).in_file(&self.root))
            }
        }
    }

    /// Replaces `error` with a clearer one if the table's location is a plain file.
    fn not_a_folder(&self, error: Error) -> Error {
        match Location::parse(&self.root).local_path() {
            Ok(path) if self.io.storage().is_local(&self.root) && path.is_file() => {
                Error::invalid("a table is a folder or a *.metadata.json file, and this is neither")
                    .in_file(&self.root)
            }
            _ => error,
        }
    }
}

fn newest_of_catalog(names: &[String]) -> Option<&String> {
    let numbered = names.iter().filter_map(|name| Some((catalog_number(name)?, name)));
    numbered.max().map(|(_, name)| name)
}

/// Treats a denied or unsupported listing as empty, so that a reader who cannot list files can
/// still use the hint.
fn if_listable<T: Default>(listing: Result<T>) -> Result<T> {
    match listing {
        Err(error) if matches!(error.kind(), ErrorKind::AccessDenied | ErrorKind::Unsupported) => {
            Ok(T::default())
        }
        listing => listing,
    }
}
