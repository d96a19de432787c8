//! Parsing partition keys and values from Hive-style paths such as `year=2026/month=3/a.parquet`.

use growler_format::{Error, PrimitiveType as T, Result};

use crate::parquet_file::conventions::hive::{is_plain, key_and_value, means_null};

/// Whether `level`, the name of one file or folder, marks it as hidden from Hive and Spark.
pub(crate) fn is_hidden(level: &str) -> bool {
    level.starts_with('.') || (level.starts_with('_') && !level.contains('='))
}

/// The key and value of each `key=value` folder in a file's `path`. A null value is `None`.
pub(super) fn pairs(path: &str) -> impl Iterator<Item = (String, Option<String>)> {
    let folders = path.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/'));
    folders.filter_map(key_and_value)
}

/// A partition column, with the narrowest type that keeps the spelling of all its values in the
/// paths. For example, `501` can be an int, but `00501` must stay a string.
pub(super) struct Key {
    pub(super) name: String,
    pub(super) inferred: T,
}

/// Finds the partition keys in `paths`, and infers their types. Fails unless all paths have the
/// same keys.
pub(super) fn keys(paths: impl Iterator<Item = String>) -> Result<Vec<Key>> {
    let mut paths = paths.peekable();
    let Some(first) = paths.peek().cloned() else { return Ok(Vec::new()) };
    let names: Vec<String> = pairs(&first).map(|(name, _)| name).collect();
    let mut possible_types: Vec<Option<Vec<T>>> = vec![None; names.len()];
    let mut last_folder = None;
    for path in paths {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if last_folder.replace(folder.to_owned()).is_some_and(|last| last == folder) {
            continue;
        }
        let (own_names, values): (Vec<_>, Vec<_>) = pairs(&path).unzip();
        let lower = |names: &[String]| Vec::from_iter(names.iter().map(|it| it.to_lowercase()));
        if lower(&own_names) != lower(&names) {
            return Err(Error::invalid(format!(
                "{path} lies under the partition keys ({}), but {first} under ({})",
                own_names.join(", "),
                names.join(", ")
            )));
        }
        for (types, text) in possible_types.iter_mut().zip(values) {
            let Some(text) = text.filter(|text| !means_null(&T::Int, text)) else { continue };
            let all = || vec![T::Int, T::Long, T::Date, T::Timestamp, T::Boolean];
            types.get_or_insert_with(all).retain(|ty| is_plain(ty, &text));
        }
    }
    let keys = names.into_iter().zip(possible_types).map(|(name, types)| Key {
        name,
        inferred: types.into_iter().flatten().next().unwrap_or(T::String),
    });
    Ok(keys.collect())
}
