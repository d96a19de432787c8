//! Checking that the folder given to `Table::adopt`, which adds existing Parquet files to a table,
//! does not hold the files of an Iceberg, Delta Lake or Hudi table.

use growler_format::{Error, Result};

use crate::catalog::{holds_a_table, is_metadata_file};
use crate::commit::TableOperations;
use crate::io::storage::canonical;

/// How many levels of parent folders are searched for a table.
const LEVELS: usize = 6;
/// The folders in which other table formats keep their metadata.
const OTHER_FORMATS: [(&str, &str); 2] =
    [("_delta_log", "a Delta Lake table"), (".hoodie", "a Hudi table")];

/// Fails if `path`, which is relative to the folder being adopted, is part of a table's metadata. A
/// table's folder cannot be adopted, because some of its data files may hold deleted or outdated
/// rows.
pub(super) fn check_is_plain(path: &str) -> Result<()> {
    let in_folder = |name: &str| path.split('/').any(|level| level == name);
    if is_metadata_file(path) && in_folder("metadata") {
        return Err(refusal("an Iceberg table"));
    }
    let other = OTHER_FORMATS.iter().find(|(log, _)| in_folder(log));
    other.map_or(Ok(()), |(_, table)| Err(refusal(table)))
}

/// Fails if a parent of `folder` is a table's root, and `folder` holds that table's data. A parent
/// that cannot be listed is skipped.
pub(super) async fn check_ancestors(table: &TableOperations, folder: &str) -> Result<()> {
    let real = canonical(folder)?;
    let own = canonical(table.metadata().location())?;
    let mut above = real.as_str();
    for _ in 0..LEVELS {
        match above.rsplit_once('/') {
            Some((parent, _)) if !parent.ends_with('/') => above = parent,
            _ => break,
        }
        // Stop at the root of a caller-supplied store: paths above it belong to another store.
        if table.storage().is_supplied(folder) && !table.storage().is_supplied(above) {
            break;
        }
        // People also keep source files in an Iceberg table's folder, and may adopt those. So
        // `folder` counts as an Iceberg table's data only if it lies under `data` or under a
        // `key=value` folder. If that table is the one that is adopting `folder`, only
        // `data/key=value` counts.
        let below = &real[above.len() + 1..];
        let (first, rest) = below.split_once('/').unwrap_or((below, ""));
        let is_iceberg_data = match above == own {
            true => first == "data" && rest.split('/').next().is_some_and(|it| it.contains('=')),
            false => first == "data" || first.contains('='),
        };
        let refuse = |table: &str| Err(refusal(&format!("{table} at {above}")).in_file(folder));
        if is_iceberg_data && holds_a_table(table.storage(), above).await.unwrap_or(false) {
            return refuse("an Iceberg table");
        }
        for (log, other) in OTHER_FORMATS {
            let names = table.storage().list_names(&format!("{above}/{log}")).await;
            if names.is_ok_and(|names| !names.is_empty()) {
                return refuse(other);
            }
        }
    }
    Ok(())
}

fn refusal(table: &str) -> Error {
    Error::invalid(format!(
        "it belongs to {table}, whose files may hold rows that are deleted or outdated"
    ))
}
