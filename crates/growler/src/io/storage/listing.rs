//! Listing the files in a folder of a disk or an object store, and removing empty folders.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use growler_format::{Error, Result};
use object_store::ObjectMeta;

use super::location::EMPTY_LEVEL;
use super::{Location, Storage, describe, if_found};

#[derive(Clone, Debug)]
pub(crate) struct ListedFile {
    /// The file's path within the listed folder.
    pub(crate) path: String,
    pub(crate) size: u64,
    pub(crate) modified_ms: i64,
    /// A fingerprint that changes when the file is rewritten: its size, and its ETag or
    /// modification time.
    pub(crate) stamp: String,
}

/// Computes [`ListedFile::stamp`]. The format must not change, because tables store the stamps of
/// the existing files that they have imported.
pub(crate) fn stamp_of(file: &ObjectMeta, is_local: bool) -> String {
    match &file.e_tag {
        // Use the ETag only for a remote file. A local file's ETag includes its inode, so a file
        // restored from backup would seem to have changed.
        Some(tag) if !is_local => format!("{} {tag}", file.size),
        _ => format!("{} {}", file.size, file.last_modified.timestamp_micros()),
    }
}

impl Storage {
    /// Lists the files at any depth of `folder`, in no order. A missing folder counts as empty. An
    /// object whose key ends in a slash only marks a folder, and is left out.
    pub(crate) async fn list(
        &self,
        folder: &str,
    ) -> Result<BoxStream<'static, Result<ListedFile>>> {
        let (prefix, files) = self
            .request(folder, async |store, path| Ok((path.to_string(), store.list(Some(&path)))))
            .await?;
        let is_local = self.is_local(folder);
        let folder = folder.to_owned();
        let files = files.map_err(move |error| describe(error).in_file(&folder));
        let listed = files.try_filter_map(move |file| {
            let path = file.location.as_ref().strip_prefix(&prefix);
            let path = path.map(|it| it.trim_start_matches('/')).filter(|it| is_file(it));
            std::future::ready(Ok::<_, Error>(path.map(|path| ListedFile {
                path: path.replace(EMPTY_LEVEL, ""),
                size: file.size,
                modified_ms: file.last_modified.timestamp_millis(),
                stamp: stamp_of(&file, is_local),
            })))
        });
        Ok(listed.boxed())
    }

    /// The names of the files directly in `folder`. On a local disk, it may also name subfolders.
    pub(crate) async fn list_names(&self, folder: &str) -> Result<Vec<String>> {
        if self.is_local(folder) && !self.has_moved_files() {
            // Read the directory directly. `object_store` would also look up each file's size and
            // times, which takes ten times as long.
            let entries = std::fs::read_dir(Location::parse(folder).local_path()?);
            let names = entries.and_then(|entries| {
                entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
            });
            let names = names.map_err(|error| Error::from(error).in_file(folder));
            return Ok(if_found(names)?.unwrap_or_default());
        }
        let listing =
            self.request(folder, async |store, path| store.list_with_delimiter(Some(&path)).await);
        let files = listing.await?.objects;
        Ok(files.iter().filter_map(name_of).collect())
    }

    /// Lists the names of the files directly in `folder` that sort after `start`. In an object
    /// store, the listing stops after `most` files, counting those in subfolders.
    pub(crate) async fn list_names_after(
        &self,
        folder: &str,
        start: &str,
        most: usize,
    ) -> Result<Vec<String>> {
        if self.is_local(folder) {
            let mut names = self.list_names(folder).await?;
            names.retain(|name| name.as_str() > start);
            return Ok(names);
        }
        self.request(folder, async |store, path| {
            let files = match start {
                "" => store.list(Some(&path)),
                _ => store.list_with_offset(Some(&path), &path.clone().join(start)),
            };
            let files: Vec<_> = files.take(most).try_collect().await?;
            let depth = path.parts().count() + 1;
            let direct = files.iter().filter(|file| file.location.parts().count() == depth);
            Ok(direct.filter_map(name_of).collect())
        })
        .await
    }

    /// Whether `folder` is in a store that the caller supplied.
    pub(crate) fn is_supplied(&self, folder: &str) -> bool {
        self.supplied_for(&Location::parse(folder)).is_some()
    }

    /// Removes `folder` and then its parents, for as long as they are empty. `root` and the folders
    /// directly in it are kept. Does nothing in an object store, which has no folders.
    pub(crate) fn remove_empty_folders(&self, folder: &str, root: &str) {
        let [folder, root] = [folder, root]
            .map(|it| Location::parse(it).local_path().ok().filter(|_| self.is_local(it)));
        let Some((folder, root)) = folder.zip(root) else { return };
        let is_deep = |folder: &&std::path::Path| {
            folder.parent().is_some_and(|parent| parent.starts_with(&root) && parent != root)
        };
        let _ = folder.ancestors().take_while(is_deep).try_for_each(std::fs::remove_dir);
    }

    /// Removes the empty folders at any depth of a local `folder`, and then `folder` itself if it
    /// is empty.
    pub(crate) fn remove_empty_tree(&self, folder: &str) {
        fn remove(folder: &std::path::Path) {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            entries
                .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
                .for_each(|it| remove(&it.path()));
            let _ = std::fs::remove_dir(folder);
        }
        self.local_path(folder).iter().for_each(|path| remove(path));
    }

    /// The names of the folders directly in `folder`.
    pub(crate) async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        let listing =
            self.request(folder, async |store, path| store.list_with_delimiter(Some(&path)).await);
        Ok(listing
            .await?
            .common_prefixes
            .iter()
            .filter_map(|it| it.filename().map(str::to_owned))
            .collect())
    }
}

fn is_file(path: &str) -> bool {
    !path.is_empty() && !path.ends_with(EMPTY_LEVEL)
}

fn name_of(file: &ObjectMeta) -> Option<String> {
    file.location.filename().filter(|name| is_file(name)).map(str::to_owned)
}
