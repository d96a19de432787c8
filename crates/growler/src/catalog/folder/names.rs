//! What the names of metadata files say.

use crate::catalog::Version;

/// Growler writes only the first, so that two writers always collide on one name.
pub(super) const SUFFIXES: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

/// The name of a metadata file without its suffix.
pub(super) fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().rev().find_map(|suffix| name.strip_suffix(suffix))
}

/// The 7 of `v7.metadata.json`.
pub(crate) fn version_number(name: &str) -> Option<u64> {
    stem(name)?.strip_prefix('v')?.parse().ok()
}

/// The 7 of `00007-<uuid>.metadata.json`, but not of Java's temporary `<uuid>.metadata.json`.
pub(crate) fn catalog_number(name: &str) -> Option<u64> {
    let (number, _) =
        stem(name).filter(|stem| uuid::Uuid::try_parse(stem).is_err())?.split_once('-')?;
    number.parse().ok()
}

/// The number that either kind of name gives the metadata file at `location`.
pub(crate) fn number_in_name(location: &str) -> Option<u64> {
    let name = location.rsplit('/').next()?;
    version_number(name).or_else(|| catalog_number(name))
}

pub(super) fn number_of(version: &Version) -> Option<u64> {
    version_number(version.file.as_ref()?.rsplit('/').next()?)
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
