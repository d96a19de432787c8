//! Where a table's files are stored, and how its metadata files are named.
//!
//! A folder table, which is a table with no catalog, stores version 7 as `v7.metadata.json`. A
//! table in a catalog stores version 7 as `00007-<uuid>.metadata.json`.

use growler_format::properties::{DATA_PATH, METADATA_PATH, Property};
use growler_format::{Error, ErrorKind, Remedy, Result, TableMetadata};

use super::TableVersion;
use crate::io::storage::{Storage, canonical, file_name, is_in};

/// The suffixes of metadata files. Growler writes only the first, so two writers that race for a
/// version try to create the same file, and only one succeeds.
pub(super) const SUFFIXES: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

/// The name of a metadata file without its suffix.
pub(super) fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().rev().find_map(|suffix| name.strip_suffix(suffix))
}

pub(crate) fn is_metadata_file(name: &str) -> bool {
    stem(name).is_some()
}

/// Parses a folder table's version number: 7 for `v7.metadata.json`.
pub(crate) fn version_number(name: &str) -> Option<u64> {
    stem(name)?.strip_prefix('v')?.parse().ok()
}

/// Parses the version number of a table in a catalog: 7 for `00007-<uuid>.metadata.json`. Returns
/// `None` for Java's temporary `<uuid>.metadata.json`, even if the UUID starts with digits.
pub(super) fn catalog_number(name: &str) -> Option<u64> {
    let (number, _) =
        stem(name).filter(|stem| uuid::Uuid::try_parse(stem).is_err())?.split_once('-')?;
    number.parse().ok()
}

/// Parses the version number of the metadata file at `location`, in either naming style.
pub(crate) fn number_in_name(location: &str) -> Option<u64> {
    let name = file_name(location);
    version_number(name).or_else(|| catalog_number(name))
}

/// Names the metadata file that follows `previous` in a catalog.
pub(super) fn catalog_file(
    metadata: &TableMetadata,
    previous: Option<&str>,
    uuid: uuid::Uuid,
) -> String {
    let number = previous.and_then(|file| catalog_number(file_name(file)));
    let number = number.map_or(0, |number| number.saturating_add(1));
    format!("{}/{number:05}-{uuid}.metadata.json", metadata_folder(metadata))
}

/// Returns the folder for a table's manifests. A catalog writes the metadata files there too.
pub(crate) fn metadata_folder(metadata: &TableMetadata) -> String {
    match metadata.properties().get(METADATA_PATH.key) {
        Some(folder) => folder.trim_end_matches('/').to_owned(),
        None => format!("{}/metadata", metadata.location()),
    }
}

/// Whether `folder` holds an Iceberg table, with or without a catalog. The check costs one listing.
pub(crate) async fn holds_a_table(storage: &Storage, folder: &str) -> Result<bool> {
    let names = storage.list_names(&format!("{folder}/metadata")).await?;
    Ok(names.iter().any(|name| is_metadata_file(name)))
}

pub(super) fn folder_taken(folder: &str) -> Error {
    Error::invalid("another table is here; register it, or choose an empty folder").in_file(folder)
}

/// Fails if a metadata file lies outside the table that it describes. The file is then a copy, and
/// still refers to the original table's manifests and data files.
pub(crate) fn check_in_place(version: &TableVersion) -> Result<()> {
    let Some(file) = &version.file else { return Ok(()) };
    let location = version.metadata.location();
    let folder = canonical(file.rsplit_once('/').map_or(".", |(folder, _)| folder))? + "/";
    let usual = format!("{location}/metadata");
    for own in [location, &usual, &metadata_folder(&version.metadata)] {
        if is_in(&folder, &canonical(own)?) {
            return Ok(());
        }
    }
    let message = format!(
        "the table's metadata places it at {location}, so it was moved or copied, and its files \
         may be another table's"
    );
    Err(Error::new(ErrorKind::ReadOnly, message).with_remedy(Remedy::Relocate).in_file(file))
}

/// Returns the folders in which the table may write one kind of file, data or metadata. For data,
/// `name` is `data` and `path` is `write.data.path`. The folders are then `<location>/data` and, if
/// the table sets that property, the property's value.
pub(crate) fn write_folders(
    metadata: &TableMetadata,
    name: &str,
    path: Property<Option<String>>,
) -> Result<Vec<String>> {
    let usual = format!("{}/{name}", metadata.location());
    Ok([usual].into_iter().chain(metadata.get(path)?).collect())
}

/// Fails if the table would write its own files inside `folder`. `folder` holds the existing files
/// that the table is adopting, that is, adding without copying them.
pub(crate) fn check_writes_elsewhere(metadata: &TableMetadata, folder: &str) -> Result<()> {
    let real = canonical(folder)?;
    for (name, path) in [("data", DATA_PATH), ("metadata", METADATA_PATH)] {
        for own in &write_folders(metadata, name, path)? {
            if is_in(&(canonical(own)? + "/"), &real) {
                let message = format!(
                    "the table would write in {own}, where `adopt` and the folder's present \
                     readers would find its files; put the table somewhere else"
                );
                return Err(Error::invalid(message).in_file(folder));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_versions_sort_among_the_others() {
        let names = ["m/v9.gz.metadata.json", "m/v10.metadata.json", "m/00011-a.metadata.json"];
        assert_eq!(names.map(number_in_name), [Some(9), Some(10), Some(11)]);
    }
}
