//! Listing the half-written files that a killed writer leaves on a local disk.
//!
//! `object_store` writes a local file `NAME` as `NAME#1` and then renames it. It neither lists nor
//! deletes a file with a name like `NAME#1`, so `Storage` uses this module to find such files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use growler_format::{Error, Result};

use super::{ListedFile, Location, Storage, file_name, if_found};
use crate::io::runtime::Runtime;

impl Storage {
    /// The half-written files at any depth of `folder`, which [`Storage::list`] leaves out.
    pub(crate) async fn list_unfinished(
        &self,
        folder: &str,
        runtime: &Runtime,
    ) -> Result<Vec<ListedFile>> {
        let Some(root) = self.local_path(folder) else { return Ok(Vec::new()) };
        runtime.compute(move || walk(&root)).await
    }

    /// Whether there is no file at `location`. This also works for a half-written file.
    pub(crate) async fn is_gone(&self, location: &str) -> Result<bool> {
        match self.unfinished_path(location) {
            Some(path) => Ok(!path.exists()),
            None => Ok(self.stat(location).await?.is_none()),
        }
    }

    /// Returns the local path of `location` if it names a half-written file, and otherwise `None`.
    pub(super) fn unfinished_path(&self, location: &str) -> Option<PathBuf> {
        is_unfinished(file_name(Location::parse(location).path))
            .then(|| self.local_path(location))?
    }
}

fn is_unfinished(name: &str) -> bool {
    name.split_once('#').is_some_and(|(_, number)| {
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

fn walk(root: &Path) -> Result<Vec<ListedFile>> {
    let mut found = Vec::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in unless_gone(fs::read_dir(&folder), &folder)?.into_iter().flatten() {
            let entry = entry.map_err(|error| Error::from(error).in_file(folder.display()))?;
            let path = entry.path();
            if unless_gone(entry.file_type(), &path)?.is_some_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if entry.file_name().to_str().is_some_and(is_unfinished)
                && let Some(within) = path.strip_prefix(root).ok().and_then(Path::to_str)
                && let Some(file) = unless_gone(entry.metadata(), &path)?
            {
                let age = file.modified()?.duration_since(SystemTime::UNIX_EPOCH);
                found.push(ListedFile {
                    path: within.replace(std::path::MAIN_SEPARATOR, "/"),
                    size: file.len(),
                    modified_ms: age.map_or(0, |age| age.as_millis() as i64),
                    stamp: String::new(),
                });
            }
        }
    }
    Ok(found)
}

/// Turns a "not found" error into `None`. During the listing, a writer may rename a file, and
/// snapshot expiry may remove a file or folder.
fn unless_gone<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    if_found(result.map_err(|error| Error::from(error).in_file(path.display())))
}
