//! Parsing partition keys and values from the paths in a Hive-style folder.

use growler_format::{Error, PrimitiveType as T, Result};

use crate::parquet_file::conventions::hive::{is_plain, key_and_value};

/// Whether a file or folder is one that Hive and Spark do not read.
pub(crate) fn is_hidden(level: &str) -> bool {
    level.starts_with('.') || (level.starts_with('_') && !level.contains('='))
}

/// The key and value of each `key=value` folder on the way to a file. A null value is `None`.
pub(super) fn pairs(path: &str) -> impl Iterator<Item = (String, Option<String>)> {
    let folders = path.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/'));
    folders.filter_map(key_and_value)
}

/// A partition column, and the narrowest type that preserves the spelling of all its values.
pub(super) struct Key {
    pub(super) name: String,
    pub(super) inferred: T,
}

/// The partition keys that the folders in `paths` give. Fails unless all paths have the same keys.
pub(super) fn keys<'a>(paths: impl Iterator<Item = &'a str>) -> Result<Vec<Key>> {
    let mut paths = paths.peekable();
    let Some(&first) = paths.peek() else { return Ok(Vec::new()) };
    let names: Vec<String> = pairs(first).map(|(name, _)| name).collect();
    let mut possible_types: Vec<Option<Vec<T>>> = vec![None; names.len()];
    let mut last_folder = None;
    for path in paths {
        let folder = Some(path.rsplit_once('/').map_or("", |(folder, _)| folder));
        if std::mem::replace(&mut last_folder, folder) == folder {
            continue;
        }
        let (own_names, values): (Vec<_>, Vec<_>) = pairs(path).unzip();
        let lower = |names: &[String]| Vec::from_iter(names.iter().map(|it| it.to_lowercase()));
        if lower(&own_names) != lower(&names) {
            return Err(Error::invalid(format!(
                "{path} lies under the partition keys ({}), but {first} under ({})",
                own_names.join(", "),
                names.join(", ")
            )));
        }
        for (types, text) in possible_types.iter_mut().zip(values) {
            let Some(text) = text else { continue };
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
