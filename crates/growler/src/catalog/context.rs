//! The name and storage of a table, which a catalog receives with each call about that table.

use std::fmt;
use std::sync::Arc;

use growler_format::{Error, Result, TableMetadata, Update};

use super::layout::{folder_taken, holds_a_table};
use super::{ServerPlanner, TableName, TableVersion};
use crate::io::Context;
use crate::io::connection::ConnectionOptions;
use crate::io::storage::absolute;

/// Identifies the table in a call to a [`TableCatalog`](crate::TableCatalog), and holds the storage
/// for the table's files. Each table handle has its own context.
#[derive(Clone)]
pub struct TableContext {
    name: TableName,
    pub(super) io: Context,
    pub(super) options: ConnectionOptions,
    /// Set if the catalog requires the table's scans to be planned on the server.
    pub(super) planner: Option<Arc<dyn ServerPlanner>>,
    /// The bearer token that a REST catalog issued for this table alone.
    #[cfg(feature = "rest")]
    pub(super) token: Arc<std::sync::Mutex<Option<String>>>,
}

impl TableContext {
    pub(super) fn new(name: TableName, io: Context, options: ConnectionOptions) -> Self {
        Self {
            name,
            io,
            options,
            planner: None,
            #[cfg(feature = "rest")]
            token: Default::default(),
        }
    }

    /// The table's name.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// Reads a metadata file.
    pub async fn read_version(&self, file: &str) -> Result<TableVersion> {
        TableVersion::read(&self.io, file).await
    }

    /// Sets storage options for this table only, overriding the options that the user passed. The
    /// keys are those of [`Options::property`](crate::Options::property), such as
    /// `s3.access-key-id`.
    pub fn set_storage_options(
        &mut self,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) {
        self.options = self.options.clone().overridden_by(&options.into_iter().collect());
        self.io = self.io.with_storage(self.io.storage().clone().with_options(&self.options));
    }

    /// Returns the context for another name in the same catalog.
    pub(super) fn with_name(&self, name: TableName) -> Self {
        Self::new(name, self.io.clone(), self.options.clone())
    }

    /// Chooses or checks a new table's location. If `metadata` has no location, picks an unused
    /// folder under `namespace_folder` or the warehouse. If `metadata` has a location, fails if
    /// another table is already there.
    pub(super) async fn place(
        &self,
        mut metadata: TableMetadata,
        namespace_folder: Option<&str>,
    ) -> Result<TableVersion> {
        if metadata.location().is_empty() {
            let mut location = self.default_location(namespace_folder)?;
            // The default folder may still hold the files of a renamed or dropped table. If so, add
            // a random suffix to get a fresh folder.
            if holds_a_table(self.io.storage(), &location).await? {
                location = format!("{location}-{}", self.io.runtime().uuid().simple());
            }
            metadata.apply(&Update::SetLocation { location }, 0)?;
        } else if holds_a_table(self.io.storage(), metadata.location()).await? {
            return Err(folder_taken(metadata.location()));
        }
        Ok(TableVersion::new(metadata, None))
    }

    pub(super) fn default_location(&self, namespace_folder: Option<&str>) -> Result<String> {
        let (root, levels) = match (namespace_folder, self.options.get("warehouse")) {
            (Some(folder), _) => (folder, [].as_slice()),
            (None, Some(warehouse)) => (warehouse, self.name.namespace.levels.as_slice()),
            (None, None) => {
                let advice = "give the catalog the option `warehouse`, or the table a location";
                let message = format!("nothing says where to put {}; {advice}", self.name);
                return Err(Error::invalid(message));
            }
        };
        let is_unsafe = |c: char| !c.is_alphanumeric() && c != '-';
        let folders = levels.iter().chain([&self.name.name]).map(|it| it.replace(is_unsafe, "_"));
        Ok(format!("{}/{}", absolute(root)?, Vec::from_iter(folders).join("/")))
    }
}

impl fmt::Debug for TableContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableContext").field("name", &self.name).finish_non_exhaustive()
    }
}
