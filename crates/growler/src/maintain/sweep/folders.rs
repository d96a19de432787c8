//! The folders in which snapshot expiry and orphan file removal may delete a table's files.
//!
//! Locations are compared in canonical form, so that one file is recognised under different URL
//! schemes and through symbolic links. Nothing is deleted in an adopted folder, which is a user's
//! folder of Parquet files that `Table::adopt` added to the table in place.

use foldhash::HashMap;
use growler_format::properties::{
    ADOPTED_FOLDER, DATA_PATH, GC_DISABLED_BY, GC_ENABLED, METADATA_PATH,
};
use growler_format::{Error, ErrorKind, Result, TableMetadata};

use crate::catalog::{check_in_place, holds_a_table, write_folders};
use crate::commit::TableOperations;
use crate::io::storage::{Location, Storage, canonical, file_name, is_in};

/// The folders in which a table may delete files. All locations here are canonical.
pub(crate) struct OwnedFolders {
    pub(crate) root: String,
    pub(crate) data_folders: Vec<String>,
    pub(crate) metadata_folders: Vec<String>,
    adopted: Option<String>,
    /// A cache of the canonical forms of local folders. Finding one takes several system calls.
    canonical_folders: HashMap<String, String>,
    /// Whether each folder that was looked at holds another table.
    tables: HashMap<String, bool>,
}

impl OwnedFolders {
    pub(super) fn new(table: &TableOperations) -> Result<Self> {
        let version = table.version();
        let metadata = &version.metadata;
        check_gc(metadata)?;
        check_in_place(&version)?;
        let folders = |name, path| -> Result<Vec<String>> {
            write_folders(metadata, name, path)?.iter().map(|folder| canonical(folder)).collect()
        };
        Ok(Self {
            root: canonical(metadata.location())?,
            data_folders: folders("data", DATA_PATH)?,
            metadata_folders: folders("metadata", METADATA_PATH)?,
            adopted: metadata.get(ADOPTED_FOLDER)?.as_deref().map(canonical).transpose()?,
            canonical_folders: HashMap::default(),
            tables: HashMap::default(),
        })
    }

    /// Returns the canonical location of `file`. The result does not depend on how the URL scheme
    /// is spelled, or on symbolic links among the file's folders.
    pub(crate) fn canonical(&mut self, file: &str) -> Result<String> {
        let (folder, name) = file.rsplit_once('/').unwrap_or((".", file));
        if Location::parse(folder).remote.is_some() {
            return canonical(file);
        }
        if !self.canonical_folders.contains_key(folder) {
            // Limit the cache's size. With hashed path prefixes nearly every file has a folder of
            // its own, so the cache would grow with the number of files.
            if self.canonical_folders.len() >= 1 << 14 {
                self.canonical_folders.clear();
            }
            self.canonical_folders.insert(folder.to_owned(), canonical(folder)?);
        }
        Ok(format!("{}/{name}", self.canonical_folders[folder]))
    }

    pub(crate) fn is_adopted(&self, file: &str) -> bool {
        self.adopted.as_ref().is_some_and(|folder| is_in(file, folder))
    }

    pub(crate) fn is_own_folder(&self, file: &str) -> bool {
        self.data_folders.iter().chain(&self.metadata_folders).any(|folder| is_in(file, folder))
    }

    /// Whether `file` lies in a folder that is already known to be another table's, from
    /// [`Self::reason_to_keep`] or `add_table`.
    pub(crate) fn is_in_other_table(&self, file: &str) -> bool {
        !self.is_adopted(file)
            && is_in(file, &self.root)
            && self.folders_above(file).any(|folder| self.tables.get(folder) == Some(&true))
    }

    /// The folders from the table's own down to the one that holds `file`.
    fn folders_above<'a>(&self, file: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let shortest = self.root.len();
        let folders = file.match_indices('/').map(|(end, _)| &file[..end]);
        folders.filter(move |folder| folder.len() >= shortest)
    }

    /// Records that another table lies in `folder`.
    pub(crate) fn add_table(&mut self, folder: &str) {
        self.tables.insert(folder.to_owned(), true);
    }

    /// The reason why `file` must not be deleted, if there is one.
    pub(crate) async fn reason_to_keep(
        &mut self,
        storage: &Storage,
        file: &str,
    ) -> Result<Option<String>> {
        if self.is_adopted(file) {
            return Ok(Some("in the adopted folder".to_owned()));
        }
        if !is_in(file, &self.root) {
            return Ok(Some("outside the table's folder".to_owned()));
        }
        if !storage.may_delete(file) {
            return Ok(Some("that s3.delete-enabled=false protects".to_owned()));
        }
        for folder in self.folders_above(file) {
            // Checking whether a folder holds another table costs a request. So skip partition
            // folders (`key=value`) and hashed prefixes (0s and 1s), which can be very many.
            let name = file_name(folder);
            let is_data_folder = name.contains('=') || name.chars().all(|c| c == '0' || c == '1');
            if !is_data_folder && folder != self.root && !self.tables.contains_key(folder) {
                self.tables.insert(folder.to_owned(), holds_a_table(storage, folder).await?);
            }
            if self.tables.get(folder) == Some(&true) {
                return Ok(Some(format!("in the folder of another table, {folder}")));
            }
        }
        Ok(None)
    }
}

/// Fails if a user has forbidden deleting the table's files.
///
/// `Table::adopt` sets `gc.enabled=false` to keep other engines from deleting in the adopted
/// folder. Growler never deletes there, so it ignores the property if `Table::adopt` set it.
pub(crate) fn check_gc(metadata: &TableMetadata) -> Result<()> {
    let is_set_by_adopt = metadata.get(GC_DISABLED_BY)?.is_some_and(|command| command == "adopt");
    if !metadata.get(GC_ENABLED)? && !is_set_by_adopt {
        let message = "the table has gc.enabled=false, which says that its files may be \
            another's, so nothing is expired or deleted";
        return Err(Error::new(ErrorKind::ReadOnly, message).in_file(metadata.location()));
    }
    Ok(())
}
