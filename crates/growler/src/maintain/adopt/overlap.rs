//! Keeping the adopted folder apart from the folders that tables write in.

use growler_format::{Error, Result};

use crate::catalog::{holds_a_table, is_metadata_file};
use crate::commit::TableOperations;
use crate::io::storage::canonical;

/// How many folders above the adopted one are searched for a table.
const LEVELS: usize = 6;
/// The folders in which other table formats keep their metadata.
const OTHER_FORMATS: [(&str, &str); 2] =
    [("_delta_log", "a Delta Lake table"), (".hoodie", "a Hudi table")];

/// Fails if `path`, within the adopted folder, belongs to a table. A table's folder cannot be
/// adopted, because it also holds files whose rows are deleted or outdated.
pub(super) fn check_is_plain(path: &str) -> Result<()> {
    let in_folder = |name: &str| path.split('/').any(|level| level == name);
    if is_metadata_file(path) && in_folder("metadata") {
        return Err(refusal("an Iceberg table"));
    }
    let other = OTHER_FORMATS.iter().find(|(log, _)| in_folder(log));
    other.map_or(Ok(()), |(_, table)| Err(refusal(table)))
}

/// Fails if `folder` holds the data of a table in one of its parent folders. A parent that cannot
/// be listed is skipped.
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
        // People also keep source files in an Iceberg table's folder, and may adopt those. So the
        // folder counts as that table's data only if it lies under `data` or a `key=value` folder.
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
