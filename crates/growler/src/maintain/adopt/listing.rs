//! Finding the Parquet and ORC files in the folder that `Table::adopt` turns into a table.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result};

use super::Adopt;
use super::declared::DeclaredTable;
use super::folder::{Folder, some_of};
use super::format::{self, has_suffix};
use super::hive::{self, is_hidden};
use super::overlap::{check_ancestors, check_is_plain};
use crate::commit::TableOperations;
use crate::io::storage::{ListedFile, canonical, path_within};

const TEMPORARY_SUFFIXES: [&str; 5] = [".crc", ".tmp", ".inprogress", "._copying_", "$folder$"];
/// The first bytes of Avro, and of Parquet with an encrypted footer.
const OTHER_DATA_MAGICS: [&[u8]; 2] = [b"Obj\x01", b"PARE"];
const OTHER_DATA_SUFFIXES: [&str; 6] = [".csv", ".tsv", ".json", ".jsonl", ".gz", ".zst"];

impl Folder {
    /// The folder's Parquet and ORC files, sorted by path. All other files are counted as ignored.
    pub(super) async fn list_data_files(
        &mut self,
        adopt: &Adopt,
        table: &TableOperations,
    ) -> Result<Vec<ListedFile>> {
        let mut step = adopt.reporter.stage("listing files", None);
        let mut files = Vec::new();
        let mut in_no_partition = BTreeSet::new();
        let mut hidden_data = BTreeSet::new();
        let elsewhere = self.declared.iter().flat_map(DeclaredTable::folders_elsewhere);
        let elsewhere =
            Vec::from_iter(elsewhere.map(|folder| (folder.to_owned(), format!("{folder}/"))));
        for (folder, prefix) in
            [(self.location.clone(), String::new())].into_iter().chain(elsewhere)
        {
            check_ancestors(table, &folder).await?;
            let mut listing = table.storage().list(&folder).await?;
            while let Some(mut file) = listing.try_next().await? {
                step();
                check_is_plain(&file.path)
                    .map_err(|it| it.in_file(format!("{folder}/{}", file.path)))?;
                let is_ignored = file.path.split('/').any(is_hidden)
                    || has_suffix(&file.path, &TEMPORARY_SUFFIXES);
                file.path.insert_str(0, &prefix);
                // A partition that is declared outside the adopted folder can be a parent of that
                // folder. Skip the adopted folder's files here, since they are already listed.
                if !prefix.is_empty() && path_within(&file.path, &self.location).is_some() {
                    continue;
                }
                if is_ignored {
                    self.ignored += 1;
                    let name = file.path.rsplit('/').next().unwrap_or_default();
                    if name.starts_with('_') && format::by_name(name).is_some() {
                        hidden_data.insert(file.path);
                    }
                } else if self
                    .declared
                    .as_ref()
                    .is_some_and(|it| it.hive_path(&file.path).is_none())
                {
                    in_no_partition.insert(file.path);
                } else {
                    files.push(file);
                }
            }
        }
        self.ignored += in_no_partition.len() as u64;
        self.notes.extend(
            some_of(&in_no_partition)
                .map(|paths| format!("ignored {paths}: the catalog declares no partition there")),
        );
        self.notes.extend(some_of(&hidden_data).map(|paths| {
            format!("ignored {paths}: Spark and Hive leave out a name that starts with `_`")
        }));
        let mut files = self.only_data(table, files).await?;
        if table.storage().is_local(&self.location) {
            self.drop_second_names(&mut files)?;
        }
        Ok(files)
    }

    /// Keeps just one path for each file that symbolic links give several paths. The first choice
    /// is a path that an earlier run adopted, the second is the file's real path, and the third is
    /// the first path in sort order.
    fn drop_second_names(&mut self, files: &mut Vec<ListedFile>) -> Result<()> {
        let root = canonical(&self.location)?;
        let mut names = Vec::new();
        for ListedFile { path, .. } in files.iter() {
            let location =
                if path.contains("://") { path.clone() } else { format!("{root}/{path}") };
            let real = canonical(&location)?;
            let rank = (!self.ledger.files.contains_key(path), real != location);
            names.push((real, rank, path));
        }
        names.sort_unstable();
        let by_file = names.chunk_by(|(a, ..), (b, ..)| a == b);
        let seconds = by_file.flat_map(|names| &names[1..]).map(|(.., path)| (*path).clone());
        let seconds: BTreeSet<String> = seconds.collect();
        files.retain(|file| !seconds.contains(&file.path));
        self.ignored += seconds.len() as u64;
        self.notes.extend(some_of(&seconds).map(|paths| {
            format!("ignored {paths}: a symbolic link gives the same file another name")
        }));
        Ok(())
    }

    /// Keeps only the Parquet and ORC files. Hive gives its files no suffix, so a file without a
    /// known suffix is recognised by its first bytes.
    async fn only_data(
        &mut self,
        table: &TableOperations,
        files: Vec<ListedFile>,
    ) -> Result<Vec<ListedFile>> {
        let (mut data, doubtful): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| {
            self.ledger.files.contains_key(&file.path)
                || (file.size > 0 && format::by_name(&file.path).is_some())
        });
        let storage = table.storage().clone();
        let doubtful =
            Vec::from_iter(doubtful.into_iter().map(|file| (self.locate(&file.path), file)));
        let probes = stream::iter(doubtful).map(move |(location, file)| {
            let storage = storage.clone();
            async move {
                let magic = format::magic(&storage, &location, file.size).await?;
                // Never take a README for data, since its text can start with ORC's magic bytes.
                let name = file.path.rsplit('/').next().unwrap_or_default().to_lowercase();
                let is_data = !name.starts_with("readme") && format::by_magic(&magic).is_some();
                if !is_data && holds_rows(&file.path, &magic) {
                    let message = "it holds rows but is not plain Parquet or ORC, so the table \
                        would lack them; convert it, or start its name with `_` to leave it out";
                    return Err(Error::invalid(message).in_file(location));
                }
                Ok((file, is_data))
            }
        });
        let mut probes = probes.buffered(32).boxed();
        let mut others = BTreeSet::new();
        while let Some((file, is_data)) = probes.try_next().await? {
            match is_data {
                true => data.push(file),
                // Some writers create an empty object to mark a folder in an object store. Ignore
                // such objects without a note to the user.
                false if file.size == 0 && format::by_name(&file.path).is_none() => {
                    self.ignored += 1
                }
                false => _ = others.insert(file.path),
            }
        }
        self.ignored += others.len() as u64;
        self.notes.extend(others.first().map(|example| match others.len() - 1 {
            0 => format!("ignored {example}, which is not Parquet or ORC"),
            more => format!("ignored {example} and {more} more that are not Parquet or ORC"),
        }));
        data.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        // Drop duplicates: a partition's folder is listed twice if it lies in another partition's.
        data.dedup_by(|a, b| a.path == b.path);
        Ok(data)
    }
}

/// Whether a file that is neither Parquet nor ORC seems to hold rows, judging by its path and its
/// first bytes, `magic`.
fn holds_rows(path: &str, magic: &[u8]) -> bool {
    let is_in_partition = hive::pairs(path).next().is_some();
    OTHER_DATA_MAGICS.iter().any(|it| magic.starts_with(it))
        || (is_in_partition && !magic.is_empty() && has_suffix(path, &OTHER_DATA_SUFFIXES))
}
