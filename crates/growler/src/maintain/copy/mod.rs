//! Copying a table to another place with its history, and rewriting the paths in a table that was
//! moved.

mod paths;
mod record;
mod relocate;
mod transfer;
mod updates;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::properties::{self, COPIED_FROM};
use growler_format::{
    Error, ErrorKind, MAIN_BRANCH, PartitionSpec, Remedy, Result, Schema, SortOrder, TableMetadata,
    Update,
};
use serde::Serialize;

use self::paths::Paths;
pub(super) use self::record::CopyRecord;
pub use self::relocate::{Relocate, Relocated};
pub use self::transfer::Stored;
use self::transfer::{Settings, Transfer};
use super::progress::Reporter;
use super::{MaintenanceProgress, on_latest};
use crate::catalog::{CatalogTable, Options, TableVersion};
use crate::commit::{Change, PendingCommit, TableOperations};
use crate::index::Occasion;
use crate::io::storage::{canonical, if_found, is_in};
use crate::write::WriteOptions;

/// The properties that say where a table's files are and who owns them. A copy does not inherit
/// these from its source.
const OF_THE_PLACE: [&str; 13] = [
    properties::ADOPTED_FOLDER.key,
    properties::ADOPTED_TYPED_KEYS.key,
    properties::ADOPTED_VERSIONS.key,
    properties::COPIED_FROM.key,
    properties::CREATED_AS.key,
    properties::CREATED_IN.key,
    properties::DATA_PATH.key,
    properties::GC_DISABLED_BY.key,
    properties::GC_ENABLED.key,
    properties::METADATA_PATH.key,
    properties::REGISTERED_AS.key,
    "write.folder-storage.path",
    "write.object-storage.path",
];

/// An operation that copies a table, from [`Table::copy_to`](crate::Table::copy_to). Await it to
/// run it.
#[derive(Debug)]
#[must_use = "nothing is copied until this is awaited"]
pub struct CopyTable {
    source: TableOperations,
    target: PathBuf,
    options: Options,
    location: Option<String>,
    is_current_only: bool,
    memory: usize,
    reporter: Reporter,
}

/// What copying a table did, or, after a dry run, would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Copied {
    /// The copy's folder.
    pub location: String,
    /// The copy's current metadata file. It is `None` after a dry run, if there is no copy yet.
    pub metadata_location: Option<String>,
    /// Whether the copy was up to date already.
    pub was_current: bool,
    /// The snapshots and files that this run added to the copy.
    #[serde(flatten)]
    pub stored: Stored,
}

impl CopyTable {
    pub(crate) fn new(source: &TableOperations, target: &Path) -> Self {
        Self {
            source: source.clone(),
            target: target.to_owned(),
            options: Options::new(),
            location: None,
            is_current_only: false,
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Sets the storage and catalog options for the target. With a
    /// [catalog's options](crate::Catalog::options), the target can be a table name.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets the folder of a new copy in a catalog. By default, the catalog chooses it.
    pub fn location(self, folder: impl Into<String>) -> Self {
        Self { location: Some(folder.into()), ..self }
    }

    /// Copies only the head of main, without the history and the other refs.
    pub fn current(self) -> Self {
        Self { is_current_only: true, ..self }
    }

    /// Sets the memory budget, which limits how many files are copied at once.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Says what would be copied, and stores nothing.
    pub async fn dry_run(self) -> Result<Copied> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Copied> {
        let mut target =
            CatalogTable::locate(&self.target, &self.options, self.options.context()?)?;
        let base = self.open_or_start(&mut target).await?;
        if !target.keeps_history() && (base.file.is_some() || !self.is_current_only) {
            let error = Error::unsupported(
                "the catalog keeps no history, so it takes a new copy of one snapshot",
            );
            return Err(if self.is_current_only {
                error
            } else {
                error.with_remedy(Remedy::CopyCurrent)
            });
        }
        let copying =
            on_latest(&self.source, || self.attempt(target.clone(), &base, is_dry_run)).await;
        let has_history = !self.is_current_only && self.source.metadata().snapshots().len() > 1;
        copying.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::Corrupt if has_history && error.remedy().is_none() => {
                error.with_remedy(Remedy::CopyCurrent)
            }
            _ => error,
        })
    }

    /// Returns the target table's current version. If the table does not exist, returns an empty
    /// version that has no metadata file yet.
    async fn open_or_start(&self, target: &mut CatalogTable) -> Result<TableVersion> {
        if let Some(version) = if_found(target.open().await)? {
            target.check_writable(&version).await?;
            return Ok(version);
        }
        let runtime = self.source.runtime();
        let schema: Schema = "placeholder int".parse()?;
        let empty = TableMetadata::new(
            self.source.metadata().format_version(),
            runtime.uuid(),
            target.new_location(self.location.as_deref())?,
            schema.clone(),
            PartitionSpec::new(&[], &schema)?,
            SortOrder::default(),
            runtime.now_ms(),
        )?;
        let version = target.create(empty, true).await.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.map_message(|it| {
                format!(
                    "the catalog cannot take a table with its files, so load the rows instead: {it}"
                )
            }),
            _ => error,
        })?;
        let [from, to] =
            [&self.source.metadata(), &version.metadata].map(|it| canonical(it.location()));
        let (from, to) = (from?, to?);
        if from == to || is_in(&to, &from) || is_in(&from, &to) {
            let message =
                "a copy needs a folder of its own, which neither holds the table nor lies in it";
            return Err(Error::invalid(message).in_file(to));
        }
        Ok(version)
    }

    async fn attempt(
        &self,
        mut target: CatalogTable,
        base: &TableVersion,
        is_dry_run: bool,
    ) -> Result<Copied> {
        let source = self.chosen_version().await?;
        let old = &base.metadata;
        let record = base.file.as_ref().map(|_| CopyRecord::check(&source, old)).transpose()?;
        let paths = Paths {
            from: source.location().to_owned(),
            to: old.location().to_owned(),
            copies_files: true,
        };
        let (new, new_record) = self.next_version(&source, old, record.as_ref(), &paths)?;
        let mut copied = Copied {
            location: paths.to.clone(),
            metadata_location: base.file.clone(),
            was_current: record == Some(new_record),
            stored: Stored::default(),
        };
        if copied.was_current {
            return Ok(copied);
        }
        if base.file.is_some() && target.assigns_ids() {
            updates::check_ids_follow(old, &new)?;
        }
        let mut present = Vec::new();
        for reference in old.refs().values() {
            present.extend(
                target.context().manifest_list(old, old.snapshot(reference.snapshot_id)?).await?.0,
            );
        }
        let mut snapshots = source.snapshots().to_vec();
        snapshots.retain(|it| old.snapshot(it.snapshot_id).is_err());
        let settings = Settings { memory: self.memory, reporter: &self.reporter, is_dry_run };
        let transfer = Transfer::new(&self.source, &source, target.context(), &paths, settings);
        copied.stored = transfer.run(&snapshots, present).await?;
        if !is_dry_run {
            self.reporter.committing();
            let updates = updates::between(old, &new);
            let version = target.replace_metadata(base, new, updates).await?;
            copied.metadata_location.clone_from(&version.file);
            let copy = TableOperations::new(&self.target, &self.options, target, version).await;
            super::index::tidy(&copy, Occasion::Maintenance, self.memory, &self.reporter).await;
        }
        Ok(copied)
    }

    /// Returns the source's metadata, cut down to the head of main if only that is to be copied.
    async fn chosen_version(&self) -> Result<Arc<TableMetadata>> {
        // Remove the other snapshots by previewing a commit, because a commit preserves the
        // checkpoints of the snapshots that it removes.
        let mut pending = PendingCommit::new(&self.source);
        let metadata = pending.origin().clone();
        if self.is_current_only {
            let head = metadata.current_snapshot().map(|it| it.snapshot_id);
            let others =
                metadata.snapshots().iter().map(|it| it.snapshot_id).filter(|id| Some(*id) != head);
            let refs = metadata.refs().keys().filter(|name| *name != MAIN_BRANCH);
            let mut updates = Vec::from_iter(
                refs.map(|name| Update::RemoveSnapshotRef { ref_name: name.clone() }),
            );
            updates.push(Update::RemoveSnapshots { snapshot_ids: others.collect() });
            pending.changes.push(Change::Metadata(updates));
        }
        pending.preview().await
    }

    /// Returns the copy's next metadata, and the record of its source. The metadata has the
    /// source's properties, and keeps any that were set only on the copy.
    fn next_version(
        &self,
        source: &TableMetadata,
        old: &TableMetadata,
        record: Option<&CopyRecord>,
        paths: &Paths,
    ) -> Result<(TableMetadata, CopyRecord)> {
        let list = |snapshot: &growler_format::Snapshot| {
            let stored =
                old.snapshot(snapshot.snapshot_id).ok().and_then(|it| it.manifest_list.clone());
            stored.unwrap_or_else(|| paths.of_list(snapshot))
        };
        let mut new = source
            .clone()
            .relocated(&paths.to, list, |path| paths.of_metadata(path))
            .as_successor_of(old);
        let mut copied = source.properties().clone();
        copied
            .retain(|key, _| !OF_THE_PLACE.contains(&key.as_str()) && !key.starts_with("nessie."));
        let keys = copied.keys().cloned().collect();
        let mut updates: BTreeMap<_, _> = old.properties().clone();
        updates.retain(|key, _| record.is_none_or(|it| !it.keys.contains(key)));
        updates.extend(copied);
        let now_ms = self.source.runtime().now_ms();
        new.apply(
            &Update::RemoveProperties { removals: source.properties().keys().cloned().collect() },
            now_ms,
        )?;
        new.apply(&Update::SetProperties { updates }, now_ms)?;
        let record = CopyRecord::new(source, &new, keys);
        let updates = [(COPIED_FROM.key.to_owned(), serde_json::json!(record).to_string())].into();
        new.apply(&Update::SetProperties { updates }, now_ms).map(|()| (new, record))
    }
}

impl IntoFuture for CopyTable {
    type Output = Result<Copied>;
    type IntoFuture = BoxFuture<'static, Result<Copied>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}
