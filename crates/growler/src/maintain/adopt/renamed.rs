//! Noticing that a file which `Table::adopt` is about to take is an adopted file under a new name.
//!
//! That matters only if the table has rewritten or deleted rows of the file. Taking it again would
//! then double those rows, or bring them back.

use foldhash::{HashMap, HashSet};
use growler_format::{Error, Remedy, Result};

use super::folder::{Difference, FileToAdopt, Folder};
use super::{Adopt, hive};
use crate::io::storage::{ListedFile, Storage};
use crate::ledger::{AdoptedFile, FileVersion, read_checksum};

impl Folder {
    /// Removes the renamed files from `to_adopt`, and records them as files whose rows the table
    /// has. `dropped` are the paths that this run is about to drop from the table.
    pub(super) async fn without_renamed(
        &mut self,
        adopt: &Adopt,
        storage: &Storage,
        to_adopt: Vec<FileToAdopt>,
        dropped: &HashSet<String>,
    ) -> Result<Vec<FileToAdopt>> {
        let mut by_size: HashMap<String, Vec<(String, FileVersion)>> = HashMap::default();
        for (path, version) in self.ledger.departed() {
            let same_size = by_size.entry(version.size().to_owned()).or_default();
            same_size.push((path.clone(), version.clone()));
        }
        let mut others = Vec::new();
        for file in to_adopt {
            let original = match &file.difference {
                Difference::New(listed) | Difference::Changed(listed)
                    if let Some(departed) = by_size.get(&listed.size.to_string()) =>
                {
                    self.original_of(storage, listed, departed).await?
                }
                _ => None,
            };
            let Some(original) = original else {
                others.push(file);
                continue;
            };
            let location = self.locate(file.difference.path());
            let cause = format!(
                "it seems to be {original} under a new name, and the table has rewritten or deleted \
                 rows from that file, so rows would come back or count twice"
            );
            match file.difference {
                Difference::New(listed) if !dropped.contains(original) => {
                    if !adopt.accept_changes {
                        let error = Error::invalid(cause).with_remedy(Remedy::AcceptChanges);
                        return Err(error.in_file(location));
                    }
                    self.accept(
                        &listed.path,
                        "a renamed file whose rows the table has, so not taken",
                    );
                    self.record(listed.path, Some(AdoptedFile::in_place(Some(listed.stamp))));
                }
                // Leaving the file out would lose the rows that the table still reads from it, or
                // keep those of the file that it has replaced.
                _ => {
                    let remedy =
                        "give it its old name again; after `compact`, it can take an unused one";
                    return Err(Error::invalid(format!("{cause}; {remedy}")).in_file(location));
                }
            }
        }
        Ok(others)
    }

    /// Finds `file` among the `departed` files of its size, and returns its earlier path.
    async fn original_of<'a>(
        &self,
        storage: &Storage,
        file: &ListedFile,
        departed: &'a [(String, FileVersion)],
    ) -> Result<Option<&'a String>> {
        let location = self.locate(&file.path);
        let checksum = read_checksum(storage, &location, file.size).await?;
        let partition = |path: &str| Vec::from_iter(hive::pairs(&self.hive_path(path)));
        let is_original = |(path, version): &&(String, FileVersion)| {
            let has_same_stamp = version.stamp == file.stamp;
            // In another partition the same bytes are other rows, as in daily copies of a small
            // table. Only a local file's time can show that it was moved there.
            version.checksum.map_or(has_same_stamp, |it| it == checksum)
                && (partition(path) == partition(&file.path)
                    || (has_same_stamp && storage.is_local(&location)))
        };
        Ok(departed.iter().find(is_original).map(|(path, _)| path))
    }
}
