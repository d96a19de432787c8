//! Tables that need no catalog: version N is the file `metadata/vN.metadata.json`.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join, try_join_all, try_join3};
use growler_format::{Error, ErrorKind, Limits, MetadataLogEntry, Result, Snapshot, TableMetadata};
use tokio::sync::OnceCell;

use super::{Catalog, Version};
use crate::runtime::Runtime;
use crate::storage::{Location, Storage, Tag, if_found};

const HINT: &str = "version-hint.text";
/// Growler writes only the first, so that two writers always collide on one name.
const SUFFIXES: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

/// A table given by its folder, or one version of it given by its metadata file.
#[derive(Debug)]
pub(crate) struct Folder {
    root: String,
    pinned: Option<String>,
    storage: Storage,
    runtime: Runtime,
    limits: Limits,
    /// Taken once, before the first write.
    survey: OnceCell<Survey>,
}

/// What a listing of the folder showed.
#[derive(Debug)]
struct Survey {
    catalog_file: Option<String>,
    /// Probing from the hint stops short of this if a version in between is missing.
    highest_version: Option<u64>,
}

impl Folder {
    pub(crate) fn new(
        location: String,
        storage: Storage,
        runtime: Runtime,
        limits: Limits,
    ) -> Self {
        let (root, pinned) = match location.rsplit_once('/') {
            Some((folder, name)) if stem(name).is_some() || name.ends_with(".json") => {
                (folder.strip_suffix("/metadata").unwrap_or(folder).to_owned(), Some(location))
            }
            _ => (location, None),
        };
        Self { root, pinned, storage, runtime, limits, survey: OnceCell::new() }
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    /// Whether the folder holds any version of any table.
    pub(crate) async fn holds_a_table(&self) -> Result<bool> {
        Ok(self.pinned.is_some() || self.names().await?.iter().any(|name| stem(name).is_some()))
    }

    fn file(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.root)
    }

    async fn names(&self) -> Result<Vec<String>> {
        self.storage.list_names(&format!("{}/metadata", self.root)).await
    }

    async fn read(&self, file: String) -> Result<Version> {
        let ((bytes, tag), limits) = (self.storage.read_tagged(&file).await?, self.limits);
        let metadata =
            self.runtime.compute(move || TableMetadata::from_bytes(&bytes, &limits)).await;
        Ok(Version {
            metadata: Arc::new(metadata.map_err(|error| error.in_file(&file))?),
            file: Some(file),
            tag,
        })
    }

    /// The file of version `number`, under whichever name it has.
    async fn find(&self, number: u64) -> Result<Option<String>> {
        let files = SUFFIXES.map(|suffix| self.file(&format!("v{number}{suffix}")));
        let found = try_join_all(files.iter().map(|file| self.storage.stat(file))).await?;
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
            return self.read(file.clone()).await;
        }
        let hint = if_found(self.storage.read(&self.file(HINT)).await)
            .map_err(|error| self.not_a_folder(error))?;
        let hint =
            hint.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()).unwrap_or_default();
        if let Ok(number) = hint.parse() {
            // The hint is nearly always right, so its version is read while the next is looked for.
            let file = self.file(&format!("v{number}{}", SUFFIXES[0]));
            let hinted = async {
                match known
                    .filter(|known| known.file.as_ref() == Some(&file) && known.tag.is_some())
                {
                    Some(known) if self.is_stored(known).await? => Ok(Some(known.clone())),
                    _ => if_found(self.read(file.clone()).await),
                }
            };
            let found = match try_join(hinted, self.latest_after(number)).await? {
                (_, Some((_, later))) => if_found(self.read(later).await)?,
                (hinted, None) => hinted,
            };
            // Where old versions are deleted, a late hint can name one that was made a second time.
            if let Some(version) = found
                && !self.is_overtaken(&version)
                && !(deletes_old_versions(&version.metadata)
                    && self.highest_listed().await? > number_of(&version))
            {
                return Ok(version);
            }
        }
        let mut file = self.file(&self.latest_listed(&hint).await?);
        loop {
            let read = self.read(file.clone()).await;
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
            .storage
            .stat(file)
            .await?
            .is_some_and(|found| version.tag.is_none() || found.e_tag == version.tag))
    }

    fn is_overtaken(&self, version: &Version) -> bool {
        self.survey.get().is_some_and(|survey| survey.highest_version > number_of(version))
    }

    async fn highest_listed(&self) -> Result<Option<u64>> {
        Ok(self.names().await?.iter().filter_map(|name| version_number(name)).max())
    }

    async fn latest_listed(&self, hint: &str) -> Result<String> {
        let names = self.names().await?;
        let numbered = names.iter().filter_map(|name| Some((version_number(name)?, name))).max();
        if let (Some((highest, _)), Ok(hinted)) = (numbered, hint.parse::<u64>())
            && highest < hinted
        {
            return Err(Error::corrupt(format!("it names version {hinted}, which is missing"))
                .in_file(self.file(HINT)));
        }
        let named = names.iter().find(|name| *name == hint || stem(name) == Some(hint));
        if let Some(name) = numbered.map(|(_, name)| name).or(named) {
            return Ok(name.clone());
        }
        let mut from_catalog: Vec<_> =
            names.iter().filter_map(|name| Some((catalog_number(name)?, name))).collect();
        from_catalog.sort();
        match from_catalog.as_slice() {
            [.., (before, rival), (last, name)] if before == last => Err(Error::invalid(format!(
                "only the table's catalog knows whether {rival} or {name} is current; give the metadata file itself"
            ))),
            [.., (_, name)] => Ok((*name).clone()),
            [] if names.iter().any(|name| stem(name).is_some()) => {
                Err(Error::invalid("none of its metadata files is numbered; give the metadata file itself"))
            }
            [] => Err(Error::new(ErrorKind::NotFound, "no Iceberg table is here: there is no metadata/*.metadata.json")),
        }
        .map_err(|error| error.in_file(&self.root))
    }

    fn not_a_folder(&self, error: Error) -> Error {
        match Location::parse(&self.root).local_path() {
            Ok(path) if self.storage.is_local(&self.root) && path.is_file() => {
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
        } else if !Location::parse(location).is_same_folder(&Location::parse(&self.root)) {
            format!("its metadata places it at {location}")
        } else if let Some(name) = &self.survey.get_or_try_init(survey).await?.catalog_file {
            format!(
                "metadata/{name} shows that a catalog owns it, so changes must go through that catalog"
            )
        } else if current.file.is_some() && number_of(current).is_none() {
            "its metadata files are not numbered v1, v2 and so on".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::ReadOnly, format!("the table is read-only here: {reason}"))
            .in_file(&self.root))
    }

    async fn commit(&self, base: &Version, mut next: TableMetadata) -> Result<Version> {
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

impl Catalog for Folder {
    fn load<'a>(&'a self, known: Option<&'a Version>) -> BoxFuture<'a, Result<Version>> {
        self.load_current(known).boxed()
    }

    fn check_writable<'a>(&'a self, current: &'a Version) -> BoxFuture<'a, Result<()>> {
        self.check_owner(current).boxed()
    }

    fn swap<'a>(
        &'a self,
        base: &'a Version,
        next: TableMetadata,
    ) -> BoxFuture<'a, Result<Version>> {
        self.commit(base, next).boxed()
    }
}

fn unknown(cause: &dyn std::fmt::Display) -> Error {
    let advice = "the commit may or may not have landed; look at the table before repeating it";
    Error::new(ErrorKind::CommitUnknown, format!("{advice} ({cause})"))
}

fn deletes_old_versions(metadata: &TableMetadata) -> bool {
    metadata.property("write.metadata.delete-after-commit.enabled").is_ok_and(|it| it == Some(true))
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

/// The name of a metadata file without its suffix.
fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().rev().find_map(|suffix| name.strip_suffix(suffix))
}

/// The 7 of `v7.metadata.json`.
fn version_number(name: &str) -> Option<u64> {
    stem(name)?.strip_prefix('v')?.parse().ok()
}

/// The 7 of `00007-<uuid>.metadata.json`, but not of Java's temporary `<uuid>.metadata.json`.
fn catalog_number(name: &str) -> Option<u64> {
    let (number, _) =
        stem(name).filter(|stem| uuid::Uuid::try_parse(stem).is_err())?.split_once('-')?;
    number.parse().ok()
}

fn number_of(version: &Version) -> Option<u64> {
    version_number(version.file.as_ref()?.rsplit('/').next()?)
}
