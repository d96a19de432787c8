//! Finding the tables in the namespaces and folders that maintenance is given.

use std::collections::BTreeMap;
use std::path::PathBuf;

use growler_format::{Error, ErrorKind, Result};

use crate::catalog::{
    Namespace, Options, TableCatalog, holds_a_table, is_location, is_metadata_file,
};
use crate::commit::TableOperations;
use crate::io::storage::Storage;
use crate::maintain::adopt::is_hidden;

/// The deepest level of folders that is searched, since symbolic links can form a loop.
const MOST_DEPTH: usize = 16;

/// The results of a search, by name or location: `Ok` for a table, and an error for a namespace or
/// folder that could not be searched.
type Found = BTreeMap<String, Result<()>>;

pub(super) async fn find(
    targets: &[PathBuf],
    options: &Options,
) -> Result<Vec<(String, Result<()>)>> {
    let context = options.context()?;
    let mut found = Found::new();
    match &options.catalog {
        None if targets.is_empty() => {
            return Err(Error::invalid("name a table, a folder of tables, or a catalog"));
        }
        Some(catalog) if targets.is_empty() => {
            let top = catalog.list_namespaces(&Namespace::default()).await?;
            found = in_namespaces(catalog.as_ref(), top).await;
        }
        _ => {}
    }
    for target in targets {
        let text =
            target.to_str().ok_or_else(|| Error::invalid("a location must be valid UTF-8"))?;
        let mut own = match options.catalog.as_deref().filter(|_| !is_location(text)) {
            Some(catalog) => named(catalog, text, options).await,
            None => in_folder(context.storage(), text).await,
        };
        if own.is_empty() {
            own.insert(text.to_owned(), Err(Error::new(ErrorKind::NotFound, "no table is there")));
        }
        found.extend(own);
    }
    Ok(found.into_iter().collect())
}

/// Finds the tables that `name` stands for. It can name a table, a namespace, or both.
async fn named(catalog: &dyn TableCatalog, name: &str, options: &Options) -> Found {
    let mut found = in_namespaces(catalog, Vec::from_iter(Namespace::parse(name).ok())).await;
    let opened = TableOperations::open_named(name, options).await.map(drop);
    if !opened.as_ref().is_err_and(is_absence) {
        found.insert(name.to_owned(), opened);
    }
    found
}

async fn in_namespaces(catalog: &dyn TableCatalog, mut namespaces: Vec<Namespace>) -> Found {
    let mut found = Found::new();
    while let Some(namespace) = namespaces.pop() {
        let listing = async {
            found.extend(
                catalog
                    .list_tables(&namespace)
                    .await?
                    .iter()
                    .map(|name| (name.to_string(), Ok(()))),
            );
            catalog.list_namespaces(&namespace).await
        };
        match listing.await {
            Ok(children) => namespaces.extend(children),
            Err(error) if is_absence(&error) => {}
            Err(error) => _ = found.insert(namespace.to_string(), Err(error)),
        }
    }
    found
}

/// Whether `error` means that there is no such table or namespace. A catalog without nested
/// namespaces reports a nested one as invalid or unsupported.
fn is_absence(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput | ErrorKind::Unsupported)
}

async fn in_folder(storage: &Storage, root: &str) -> Found {
    let mut found = Found::new();
    let mut folders =
        vec![(root.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(root).to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        let listing = async {
            storage.check_served(&folder)?;
            match is_metadata_file(&folder) || holds_a_table(storage, &folder).await? {
                true => Ok(None),
                false => storage.list_folders(&folder).await.map(Some),
            }
        };
        match listing.await {
            Ok(Some(names)) => {
                let names = names
                    .iter()
                    .filter(|name| depth < MOST_DEPTH && !is_hidden(name) && !name.contains('='));
                folders.extend(names.map(|name| (format!("{folder}/{name}"), depth + 1)));
            }
            outcome => _ = found.insert(folder, outcome.map(drop)),
        }
    }
    found
}
