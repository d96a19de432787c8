//! Folder tables, which need no catalog service: version N is the file `metadata/vN.metadata.json`.

mod commit;
mod handover;
mod hint;
mod load;

use async_trait::async_trait;
use growler_format::properties::{METADATA_PATH, REGISTERED_AS};
use growler_format::{Error, ErrorKind, Remedy, Result, TableMetadata};
use tokio::sync::OnceCell;

pub(super) use self::handover::Handover;
use self::handover::is_handed_over;
pub(super) use self::hint::{may_have_hint, retire_hint};
use super::layout::{
    SUFFIXES, catalog_file, catalog_number, holds_a_table, is_metadata_file, metadata_folder,
    version_number,
};
use super::{TableCatalog, TableCommit, TableContext, TableVersion};
use crate::io::Context;
use crate::io::storage::{MovedTable, file_name, is_same_folder};

/// A catalog that consists of one folder with one table. It ignores table names.
pub(super) struct Folder {
    pub(super) root: String,
    /// Set if the caller opened the table by one metadata file instead of by its folder. The table
    /// is then read-only.
    pinned: Option<String>,
    /// Whether the caller said that the whole table was moved to `root`, including its data files.
    is_moved: bool,
    io: Context,
    first_listing: OnceCell<FirstListing>,
    /// Set once the store is known to support conditional puts (create only if absent).
    is_store_proven: OnceCell<()>,
}

/// What a listing of the metadata folder showed, just before this `Folder` first wrote to it.
struct FirstListing {
    /// The name of a metadata file that a catalog wrote, if there is one.
    catalog_file: Option<String>,
    /// The highest version number in the listing. Loading may miss this version, because it counts
    /// up from the number in `version-hint.text` and stops at the first missing file.
    highest_version: Option<u64>,
}

impl Folder {
    /// Returns the catalog for `location`, which is a table's folder or one of its metadata files.
    pub(super) fn new(location: String, io: &Context) -> Self {
        let (root, pinned) = match location.rsplit_once('/') {
            Some((folder, name)) if is_metadata_file(name) || name.ends_with(".json") => {
                (folder.strip_suffix("/metadata").unwrap_or(folder).to_owned(), Some(location))
            }
            _ => (location, None),
        };
        Self {
            root,
            pinned,
            is_moved: false,
            io: io.clone(),
            first_listing: OnceCell::new(),
            is_store_proven: OnceCell::new(),
        }
    }

    pub(super) fn moved(self, is_moved: bool) -> Self {
        Self { is_moved, ..self }
    }

    fn metadata_folder(&self) -> String {
        format!("{}/metadata", self.root)
    }

    fn file(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.root)
    }

    /// The file that Growler writes for version `number`.
    fn version_file(&self, number: u64) -> String {
        self.file(&format!("v{number}{}", SUFFIXES[0]))
    }

    async fn names(&self) -> Result<Vec<String>> {
        self.io.storage().list_names(&self.metadata_folder()).await
    }

    /// Whether the table location in the metadata of `version` is this folder.
    fn is_location_of(&self, version: &TableVersion) -> bool {
        is_same_folder(version.metadata.location(), &self.root)
    }

    /// Stores `commit`, which sets a moved table's location to this folder. If the table came from
    /// a catalog, this only writes a metadata file, which can then be registered in a catalog.
    pub(super) async fn commit_relocation(&self, commit: &TableCommit) -> Result<TableVersion> {
        let base = commit.base();
        match (number_of(base), &self.pinned) {
            (Some(_), None) => self.write_next_version(commit).await,
            (Some(_), Some(file)) => Err(Error::invalid("give the table's folder").in_file(file)),
            (None, _) => {
                let (metadata, _) = commit.metadata_with_log()?;
                let file = catalog_file(&metadata, base.file.as_deref(), self.io.runtime().uuid());
                self.io.storage().write(&file, metadata.to_bytes()?).await?;
                Ok(TableVersion::new(metadata, Some(file)))
            }
        }
    }

    async fn first_listing(&self) -> Result<&FirstListing> {
        let list = async || {
            let names = self.names().await?;
            Ok(FirstListing {
                highest_version: names.iter().filter_map(|name| version_number(name)).max(),
                catalog_file: names.into_iter().find(|name| catalog_number(name).is_some()),
            })
        };
        self.first_listing.get_or_try_init(list).await
    }
}

#[async_trait]
impl TableCatalog for Folder {
    async fn identity(&self) -> Result<String> {
        Ok(format!("the folder {}", self.root))
    }

    async fn load(&self, _: &TableContext, known: Option<&TableVersion>) -> Result<TableVersion> {
        let version = self.load_current(known).await?;
        if self.pinned.is_none() && is_handed_over(&version) {
            let folder = match version.metadata.properties().contains_key(METADATA_PATH.key) {
                true => metadata_folder(&version.metadata),
                false => self.metadata_folder(),
            };
            self.check_no_catalog_in(&folder).await?;
        }
        Ok(version)
    }

    async fn commit(&self, _: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        // Check on every commit, since the table may have been registered in a catalog after the
        // write began.
        self.check_writable(commit.base()).await?;
        self.write_next_version(commit).await
    }

    async fn open(&self, table: &mut TableContext) -> Result<TableVersion> {
        let version = self.load(table, None).await?;
        if !self.is_location_of(&version) {
            let moved = MovedTable {
                recorded: version.metadata.location().to_owned(),
                actual: self.root.clone(),
                files_moved: self.is_moved,
            };
            table.io = table.io.with_storage(table.io.storage().clone().for_moved_table(moved));
        }
        Ok(version)
    }

    async fn create(
        &self,
        _: &mut TableContext,
        metadata: TableMetadata,
        _staged: bool,
    ) -> Result<TableVersion> {
        if self.pinned.is_some() || holds_a_table(self.io.storage(), &self.root).await? {
            return Err(already_exists().in_file(&self.root));
        }
        Ok(TableVersion::new(metadata, None))
    }

    async fn check_writable(&self, current: &TableVersion) -> Result<()> {
        let reason = if self.pinned.is_some() {
            "it was opened by one of its metadata files; give its folder, or its name and catalog"
                .to_owned()
        } else if let Some(name) = current.metadata.properties().get(REGISTERED_AS.key) {
            format!("it was registered in a catalog as {name}, so changes must go through that")
        } else if !self.is_location_of(current) {
            format!("its metadata places it at {}", current.metadata.location())
        } else if let Some(name) = &self.first_listing().await?.catalog_file {
            format!(
                "metadata/{name} shows that a catalog owns it, so changes must go through that \
                 catalog"
            )
        } else if current.file.is_some() && number_of(current).is_none() {
            "its metadata files are not numbered v1, v2 and so on".to_owned()
        } else {
            return Ok(());
        };
        let message = format!("the table is read-only here: {reason}");
        let error = Error::new(ErrorKind::ReadOnly, message).in_file(&self.root);
        let is_moved = self.pinned.is_none() && !self.is_location_of(current);
        Err(if is_moved { error.with_remedy(Remedy::Relocate) } else { error })
    }
}

/// Returns N if the version's file is named `vN.metadata.json`.
fn number_of(version: &TableVersion) -> Option<u64> {
    version_number(file_name(version.file.as_ref()?))
}

pub(super) fn already_exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "a table already exists here")
}
