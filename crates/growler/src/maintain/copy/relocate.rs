//! Rewriting the paths in a table whose folder another tool has moved, so that the table can be
//! written in its new place.

use std::path::{Path, PathBuf};

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::properties::{CREATED_AS, CREATED_IN, REGISTERED_AS};
use growler_format::{Error, Result, Update};
use serde::Serialize;

use super::paths::Paths;
use super::transfer::{Settings, Stored, Transfer};
use crate::catalog::{Options, version_number};
use crate::commit::TableOperations;
use crate::io::storage::{file_name, is_same_folder, path_within};
use crate::maintain::MaintenanceProgress;
use crate::maintain::progress::Reporter;
use crate::write::WriteOptions;

/// A relocation, from [`Table::relocate`](crate::Table::relocate). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing changes until this is awaited"]
pub struct Relocate {
    location: PathBuf,
    options: Options,
    memory: usize,
    reporter: Reporter,
}

/// What a relocation did, or, after a dry run, would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Relocated {
    /// The folder that the table's metadata named. It is `None` if the table had not moved.
    pub previous_location: Option<String>,
    /// The table's folder.
    pub location: String,
    /// The table's current metadata file.
    pub metadata_location: Option<String>,
    /// Whether the table belonged to a catalog. If so, its new metadata file must be registered in
    /// a catalog.
    pub needs_catalog: bool,
    /// What was rewritten.
    #[serde(flatten)]
    pub stored: Stored,
}

impl Relocate {
    pub(crate) fn new(location: &Path) -> Self {
        Self {
            location: location.to_owned(),
            options: Options::new(),
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Sets the options for opening the table, such as storage credentials.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets the memory budget, which limits how many files are worked on at once.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Checks that every file is there, says what would be rewritten, and stores nothing.
    pub async fn dry_run(self) -> Result<Relocated> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Relocated> {
        let table = TableOperations::open(&self.location, self.options.clone().moved(true)).await?;
        let base = table.version();
        let old = &base.metadata;
        let unnamed = || {
            Error::invalid("give the folder or the metadata file of the table, and not its name")
        };
        let to = table.catalog().folder().ok_or_else(unnamed)?.to_owned();
        let paths = Paths { from: old.location().to_owned(), to, copies_files: false };
        let mut relocated = Relocated {
            previous_location: None,
            location: paths.to.clone(),
            metadata_location: base.file.clone(),
            needs_catalog: base
                .file
                .as_deref()
                .and_then(|it| version_number(file_name(it)))
                .is_none(),
            stored: Stored::default(),
        };
        if is_same_folder(&paths.from, &paths.to) {
            return Ok(relocated);
        }
        relocated.previous_location = Some(paths.from.clone());
        let context = self.options.context()?;
        let settings = Settings { memory: self.memory, reporter: &self.reporter, is_dry_run };
        let transfer = Transfer::new(&table, old, &context, &paths, settings);
        relocated.stored = transfer.run(old.snapshots(), Vec::new()).await?;
        if is_dry_run {
            return Ok(relocated);
        }
        let mut new = (**old).clone().relocated(
            &paths.to,
            |it| paths.of_list(it),
            |it| paths.of_metadata(it),
        );
        let mut updates = old.properties().clone();
        updates.retain(|_, value| path_within(value, &paths.from).is_some());
        updates.values_mut().for_each(|folder| *folder = paths.of_data(folder));
        let removals = [CREATED_AS, CREATED_IN, REGISTERED_AS].map(|it| it.key.to_owned()).into();
        for update in [Update::SetProperties { updates }, Update::RemoveProperties { removals }] {
            new.apply(&update, table.runtime().now_ms())?;
        }
        self.reporter.committing();
        relocated.metadata_location = table.catalog().commit_relocation(&base, new).await?.file;
        Ok(relocated)
    }
}

impl IntoFuture for Relocate {
    type Output = Result<Relocated>;
    type IntoFuture = BoxFuture<'static, Result<Relocated>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}
