//! Tables that need no catalog: version N is the file `metadata/vN.metadata.json`.

mod commit;
mod handover;
mod hint;
mod names;

use async_trait::async_trait;
use futures::future::{try_join_all, try_join4};
use growler_format::{Error, ErrorKind, Result, TableMetadata, Update};
use tokio::sync::OnceCell;

pub(crate) use self::handover::Handover;
use self::handover::is_handed_over;
use self::hint::HINT;
pub(crate) use self::hint::{may_have_hint, retire_hint};
pub(super) use self::names::catalog_number;
use self::names::{SUFFIXES, number_of, stem};
pub(crate) use self::names::{number_in_name, version_number};
use super::{DELETE_OLD_VERSIONS, Pointer, Version, metadata_folder};
use crate::catalog::Access;
use crate::io::storage::{Location, Storage, if_found};

/// The property with which a folder's last version says that a catalog has taken the table over.
pub(crate) const OWNER: &str = "growler.registered-as";
/// How many names of a listing are searched for a catalog's metadata files. They start with zeros,
/// and so come first.
const FIRST_PAGE: usize = 1000;

/// A table given by its folder, or one version of it given by its metadata file.
pub(crate) struct Folder {
    root: String,
    pinned: Option<String>,
    access: Access,
    /// Taken once, before the first write.
    survey: OnceCell<Survey>,
    /// Set once the store has shown that it can create a file only if it is absent.
    is_store_proven: OnceCell<()>,
}

/// What a listing of the folder showed.
#[derive(Debug)]
struct Survey {
    catalog_file: Option<String>,
    /// Probing from the hint stops short of this if a version in between is missing.
    highest_version: Option<u64>,
}

impl Folder {
    pub(crate) fn new(location: String, access: &Access) -> Self {
        let (root, pinned) = match location.rsplit_once('/') {
            Some((folder, name)) if stem(name).is_some() || name.ends_with(".json") => {
                (folder.strip_suffix("/metadata").unwrap_or(folder).to_owned(), Some(location))
            }
            _ => (location, None),
        };
        let (survey, is_store_proven) = Default::default();
        Self { root, pinned, access: access.clone(), survey, is_store_proven }
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    /// Whether the folder holds any version of any table.
    pub(crate) async fn holds_a_table(&self) -> Result<bool> {
        Ok(self.pinned.is_some() || holds_a_table(&self.access.storage, &self.root).await?)
    }

    fn file(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.root)
    }

    async fn names(&self) -> Result<Vec<String>> {
        self.access.storage.list_names(&format!("{}/metadata", self.root)).await
    }

    /// The file of version `number`, under whichever name it has.
    async fn find(&self, number: u64) -> Result<Option<String>> {
        let files = SUFFIXES.map(|suffix| self.file(&format!("v{number}{suffix}")));
        let found = try_join_all(files.iter().map(|file| self.access.storage.stat(file))).await?;
        Ok(files.into_iter().zip(found).find_map(|(file, found)| found.map(|_| file)))
    }

    /// The number and file of the last version after `number`, if there is one.
    async fn latest_after(&self, number: u64) -> Result<Option<(u64, String)>> {
        let (mut latest, mut next) = (None, number.saturating_add(1));
        while let Some(file) = self.find(next).await?.filter(|_| next < u64::MAX) {
            (latest, next) = (Some((next, file)), next + 1);
        }
        Ok(latest)
    }

    async fn load_current(&self, known: Option<&Version>) -> Result<Version> {
        if let Some(file) = &self.pinned {
            return self.access.read_version(file.clone()).await;
        }
        let hint = self.read_hint().await.map_err(|error| self.not_a_folder(error))?;
        if let Ok(number) = hint.parse::<u64>() {
            // The hint is nearly always right, so its version is read while the next is looked for.
            let file = self.file(&format!("v{number}{}", SUFFIXES[0]));
            let hinted = async {
                match known
                    .filter(|known| known.file.as_ref() == Some(&file) && known.tag.is_some())
                {
                    Some(known) if self.is_stored(known).await? => Ok(Some(known.clone())),
                    _ => if_found(self.access.read_version(file.clone()).await),
                }
            };
            // Probing stops at a missing version, so a first load looks for signs of one.
            let beyond = async {
                let file = self.file(&format!("v{}{}", number.saturating_add(2), SUFFIXES[0]));
                Ok(known.is_none() && self.access.storage.stat(&file).await?.is_some())
            };
            // Another program may have registered the table, which leaves no mark in its versions.
            let ownership = async {
                Ok(match known {
                    None => self.check_no_catalog_in(&format!("{}/metadata", self.root)).await,
                    Some(_) => Ok(()),
                })
            };
            let (hinted, later, is_any_beyond, ownership) =
                try_join4(hinted, self.latest_after(number), beyond, ownership).await?;
            let is_hint_stale = is_any_beyond || (known.is_none() && later.is_some());
            let found = match (hinted, later) {
                (_, Some((_, later))) => if_found(self.access.read_version(later).await)?,
                (hinted, None) => hinted,
            };
            // Where old versions are deleted, a late hint can name one that was made a second time.
            if let Some(version) = found
                && !self.is_overtaken(&version)
                && !((is_hint_stale || deletes_old_versions(&version.metadata))
                    && if_listable(self.highest_listed().await)? > number_of(&version))
            {
                return ownership.map(|()| version);
            }
        }
        let mut file = self.file(&self.latest_listed(&hint).await?);
        loop {
            let read = self.access.read_version(file.clone()).await;
            match &read {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                _ => return read,
            }
            // Later commits may have deleted it since it was listed.
            if std::mem::replace(&mut file, self.file(&self.latest_listed(&hint).await?)) == file {
                return read;
            }
        }
    }

    /// Whether the file of `version` is still there, and is not another of the same name.
    async fn is_stored(&self, version: &Version) -> Result<bool> {
        let Some(file) = &version.file else { return Ok(true) };
        Ok(self
            .access
            .storage
            .stat(file)
            .await?
            .is_some_and(|found| version.tag.is_none() || found.e_tag == version.tag))
    }

    fn is_overtaken(&self, version: &Version) -> bool {
        self.survey.get().is_some_and(|survey| survey.highest_version > number_of(version))
    }

    async fn highest_listed(&self) -> Result<Option<u64>> {
        // The manifests, which are most of the folder, sort before the versions.
        let folder = format!("{}/metadata", self.root);
        let names = self.access.storage.list_names_after(&folder, "v", usize::MAX).await?;
        Ok(names.iter().filter_map(|name| version_number(name)).max())
    }

    /// Fails if a catalog has written a metadata file in `folder`.
    async fn check_no_catalog_in(&self, folder: &str) -> Result<()> {
        let names = self.access.storage.list_names_after(folder, "", FIRST_PAGE).await;
        match newest_of_catalog(&if_listable(names)?) {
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

    async fn latest_listed(&self, hint: &str) -> Result<String> {
        let names = self.names().await?;
        let numbered = names.iter().filter_map(|name| Some((version_number(name)?, name))).max();
        let of_catalog = || names.iter().filter_map(|name| catalog_number(name)).max();
        let wanted = match (stem(hint), hint.parse::<u64>()) {
            (Some(_), _) => hint.to_owned(),
            (None, Ok(number)) => format!("v{number}{}", SUFFIXES[0]),
            (None, Err(_)) => format!("{hint}{}", SUFFIXES[0]),
        };
        let (hinted, highest) = match version_number(&wanted) {
            Some(hinted) => {
                (Some(hinted), numbered.map(|(highest, _)| highest).or_else(of_catalog))
            }
            None => (catalog_number(&wanted), of_catalog()),
        };
        if highest.is_some() && highest < hinted {
            return Err(Error::corrupt(format!("it names {wanted}, which is missing"))
                .in_file(self.file(HINT)));
        }
        let named = names.iter().find(|name| *name == hint || stem(name) == Some(hint));
        let found = numbered.map(|(_, name)| name).or(named);
        match (found, newest_of_catalog(&names)) {
            (Some(name), None) => Ok(name.clone()),
            // Whoever wrote the hint has published that version as the current one.
            (Some(name), Some(newest)) if catalog_number(name) == catalog_number(newest) => {
                Ok(name.clone())
            }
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

    fn not_a_folder(&self, error: Error) -> Error {
        match Location::parse(&self.root).local_path() {
            Ok(path) if self.access.storage.is_local(&self.root) && path.is_file() => {
                Error::invalid("a table is a folder or a *.metadata.json file, and this is neither")
                    .in_file(&self.root)
            }
            _ => error,
        }
    }

    async fn check_owner(&self, current: &Version) -> Result<()> {
        let survey = async || {
            let names = self.names().await?;
            let highest_version = names.iter().filter_map(|name| version_number(name)).max();
            Ok::<_, Error>(Survey {
                highest_version,
                catalog_file: names.into_iter().find(|name| catalog_number(name).is_some()),
            })
        };
        let location = current.metadata.location();
        let reason = if self.pinned.is_some() {
            "it was opened by one of its metadata files; give its folder".to_owned()
        } else if let Some(name) = current.metadata.properties().get(OWNER) {
            format!("it was registered in a catalog as {name}, so changes must go through that")
        } else if !Location::parse(location).is_same_folder(&Location::parse(&self.root)) {
            format!("its metadata places it at {location}")
        } else if let Some(name) = &self.survey.get_or_try_init(survey).await?.catalog_file {
            format!(
                "metadata/{name} shows that a catalog owns it, so \
                    changes must go through that catalog"
            )
        } else if current.file.is_some() && number_of(current).is_none() {
            "its metadata files are not numbered v1, v2 and so on".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::ReadOnly, format!("the table is read-only here: {reason}"))
            .in_file(&self.root))
    }
}

#[async_trait]
impl Pointer for Folder {
    async fn load(&self, known: Option<&Version>) -> Result<Version> {
        let version = self.load_current(known).await?;
        if self.pinned.is_none() && is_handed_over(&version) {
            let folder = match version.metadata.properties().contains_key("write.metadata.path") {
                true => metadata_folder(&version.metadata),
                false => format!("{}/metadata", self.root),
            };
            self.check_no_catalog_in(&folder).await?;
        }
        Ok(version)
    }

    async fn check_writable(&self, current: &Version) -> Result<()> {
        self.check_owner(current).await
    }

    async fn reclaim(&self, current: &Version) -> Result<()> {
        let is_here = Location::parse(current.metadata.location())
            .is_same_folder(&Location::parse(&self.root));
        if self.pinned.is_none() && is_here { self.take_back(current).await } else { Ok(()) }
    }

    async fn swap(&self, base: &Version, next: TableMetadata, _: &[Update]) -> Result<Version> {
        // A catalog may have taken the table over since the write began.
        self.check_owner(base).await?;
        self.commit(base, next).await
    }
}

pub(crate) fn deletes_old_versions(metadata: &TableMetadata) -> bool {
    metadata.property(DELETE_OLD_VERSIONS).is_ok_and(|it| it == Some(true))
}

fn newest_of_catalog(names: &[String]) -> Option<&String> {
    let numbered = names.iter().filter_map(|name| Some((catalog_number(name)?, name)));
    numbered.max().map(|(_, name)| name)
}

/// A reader may be allowed to fetch files but not to list them, and then has only the hint to go by.
fn if_listable<T: Default>(listing: Result<T>) -> Result<T> {
    match listing {
        Err(error) if matches!(error.kind(), ErrorKind::AccessDenied | ErrorKind::Unsupported) => {
            Ok(T::default())
        }
        listing => listing,
    }
}

/// Whether `folder` is the folder of an Iceberg table, in a catalog or not. It costs one listing.
pub(crate) async fn holds_a_table(storage: &Storage, folder: &str) -> Result<bool> {
    let names = storage.list_names(&format!("{folder}/metadata")).await?;
    Ok(names.iter().any(|name| is_metadata_file(name)))
}

pub(crate) fn is_metadata_file(name: &str) -> bool {
    stem(name).is_some()
}
