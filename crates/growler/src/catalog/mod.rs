//! Catalogs: what gives tables names, and decides which of two commits came first.

mod access;
mod commit;
mod config;
mod entry;
mod folder;
mod name;
mod options;
mod pointer;
mod records;
#[cfg(feature = "rest")]
mod rest;
mod sql;
mod version;

use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata};

pub(crate) use access::{Access, Address};
pub use commit::TableCommit;
pub(crate) use entry::{Entry, check_in_place};
pub(crate) use folder::{
    Folder, Handover, OWNER, deletes_old_versions, holds_a_table, is_metadata_file, may_have_hint,
    number_in_name, retire_hint, version_number,
};
pub(crate) use name::{Namespace, TableName};
pub use options::Options;
pub(crate) use pointer::Pointer;
pub(crate) use records::{FullName, Record, Records, State};
pub use version::TableVersion;
pub(crate) use version::TableVersion as Version;

use crate::io::storage::Storage;

/// The table property that has each commit delete the metadata files that leave the log.
pub(crate) const DELETE_OLD_VERSIONS: &str = "write.metadata.delete-after-commit.enabled";

/// One kind of catalog.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>>;
    async fn create_namespace(&self, namespace: &Namespace) -> Result<()>;
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;
    async fn tables(&self, namespace: &Namespace) -> Result<Vec<TableName>>;
    async fn open(&self, name: &TableName, access: &Access) -> Result<Opened>;

    /// Starts a table like `metadata`, whose location is empty if the catalog is to choose one.
    /// The first swap creates it, but unless it is `staged` it may exist already.
    async fn create(
        &self,
        name: &TableName,
        metadata: TableMetadata,
        staged: bool,
        access: &Access,
    ) -> Result<Opened>;

    /// Why it may seem to have no tables.
    async fn hint(&self) -> Option<String> {
        None
    }

    /// Whether it reads a file before it registers it. Its clients then need not be able to.
    fn checks_files(&self) -> bool {
        false
    }

    /// Whether [`Backend::register`] refuses a table that the catalog has under another name.
    fn refuses_second_names(&self) -> bool {
        false
    }

    /// Text that tells this catalog from others, for a table's folder to record. It holds no secret,
    /// and as little as possible that depends on how the catalog is reached.
    async fn identity(&self) -> Result<String>;

    /// The names under which the catalog has the table of `version`. One that cannot search for a
    /// table looks only at those in `likely`.
    async fn names_of(
        &self,
        version: &Version,
        likely: &[FullName],
        access: &Access,
    ) -> Result<Vec<FullName>>;

    async fn register(&self, name: &TableName, file: &str, access: &Access) -> Result<()>;
    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()>;
    async fn drop_table(&self, name: &TableName) -> Result<()>;
}

/// A table as its catalog gives it.
pub(crate) struct Opened {
    pub(crate) pointer: Box<dyn Pointer>,
    pub(crate) storage: Storage,
    pub(crate) version: Version,
}

/// Where a table's manifests go, and in a catalog its metadata files too.
pub(crate) fn metadata_folder(metadata: &TableMetadata) -> String {
    metadata.properties().get("write.metadata.path").map_or_else(
        || format!("{}/metadata", metadata.location()),
        |it| it.trim_end_matches('/').to_owned(),
    )
}

/// Connects to `catalog`, a URI or a configured name, and adds its configuration to `options`.
pub(crate) async fn connect(catalog: &str, options: &mut Options) -> Result<Arc<dyn Backend>> {
    let mut properties = if catalog.contains([':', '=', '@']) {
        [("uri", catalog)].into_iter().collect()
    } else {
        config::named(catalog)?
    };
    if properties.get("uri") != Some(catalog) && properties.get("catalog-name").is_none() {
        properties.set("catalog-name", catalog);
    }
    (options.properties, options.catalog) = (properties.overridden_by(&options.properties), None);
    let uri = (options.properties.get("uri"))
        .ok_or_else(|| Error::invalid(format!("catalog `{catalog}` has no `uri`")))?;
    let uri = uri.strip_prefix("jdbc:").unwrap_or(uri);
    let backend: Arc<dyn Backend> = match uri.split([':', '+']).next() {
        #[cfg(feature = "rest")]
        Some("http" | "https") => Arc::new(rest::Rest::connect(&Access::new(options)?).await?),
        #[cfg(not(feature = "rest"))]
        Some("http" | "https") => {
            return Err(crate::io::failure::missing_feature("a REST catalog", "rest"));
        }
        _ => Arc::new(sql::Sql::connect(uri, &options.properties).await?),
    };
    Ok(backend)
}

pub(crate) fn already_exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "a table already exists here")
}

fn occupied(folder: &str) -> Error {
    Error::invalid("another table is here; register it, or choose an empty folder").in_file(folder)
}
