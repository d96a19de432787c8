//! One run of `Table::adopt`, which adds a folder's Parquet files to a table in place.
//!
//! A run makes as many commits as its memory budget requires. Each commit writes a new ledger,
//! which is the table's record of the files adopted so far.

mod add_files;
mod late_columns;

use std::collections::BTreeSet;
use std::sync::Arc;

use growler_format::manifest::{Content, DataFile};
use growler_format::properties::{ADOPTED_FOLDER, ADOPTED_VERSIONS, GC_DISABLED_BY, GC_ENABLED};
use growler_format::{Column, Field, MAIN_BRANCH, Result, Schema, TableMetadata, Update};
use growler_plan::{Filter, Planner};

use super::folder::{Difference, Folder};
use super::hive::{self, Key};
use super::{Adopt, Adopted};
use crate::change::Creation;
use crate::commit::{
    Change, Checkpoint, ConflictRules, FileChanges, NewSnapshot, PendingCommit, TableOperations,
};
use crate::io::storage::NewFiles;
use crate::ledger::{CHECKPOINT, Ledger};

/// What one commit does.
#[derive(Default)]
struct Changes {
    updates: Vec<Update>,
    files: FileChanges,
    /// The added files that this run wrote, as copies of files that other engines would misread.
    /// They are deleted if the commit fails.
    copies: Vec<NewFiles>,
}

struct Adoption<'a> {
    adopt: &'a Adopt,
    is_dry_run: bool,
    table: TableOperations,
    /// The table's metadata with the run's changes so far. A dry run never commits those changes.
    metadata: Arc<TableMetadata>,
    /// False for a new table until its schema has been derived from the files' footers.
    has_columns: bool,
    folder: Folder,
    ledger_name: Option<String>,
    keys: Vec<Key>,
    given_types: Vec<Field>,
    without_bounds: BTreeSet<String>,
    report: Adopted,
}

pub(super) async fn adopt(adopt: &Adopt, is_dry_run: bool) -> Result<Adopted> {
    let table = adopt.create.start(Creation::Never).await?;
    table.check_writable().await?;
    let metadata = table.metadata();
    let exists = table.version().file.is_some();
    let ledger_name = table.checkpoint(CHECKPOINT)?;
    let mut ledger = match &ledger_name {
        Some(name) => Ledger::read(table.context(), &metadata, name).await?,
        None => Ledger::default(),
    };
    if metadata.properties().get(ADOPTED_VERSIONS.key) != ledger_name.as_ref() {
        ledger.versions = table.adoptions().versions(table.context()).await?;
    }
    let mut folder = Folder::new(adopt, &metadata, ledger).await?;
    let mut differences = folder.differences(adopt, &table).await?;
    let paths =
        differences.iter().filter_map(Difference::listed).map(|file| folder.hive_path(&file.path));
    let mut keys = hive::keys(paths).map_err(|error| error.in_file(&folder.location))?;
    if let Some(declared) = folder.declared.as_ref().filter(|_| keys.is_empty()) {
        let key = |it: &Field| {
            Some(Key { name: it.name.clone(), inferred: it.ty.as_primitive()?.clone() })
        };
        keys.extend(declared.keys.iter().filter_map(key));
    }
    let total = |key| metadata.current_snapshot().and_then(|it| it.count(key)).unwrap_or(0);
    let files = total("total-data-files");
    let records = total("total-records");
    let report = Adopted {
        created: !exists,
        files_before: files,
        files_after: files,
        records_before: records,
        records_after: records,
        partition_columns: keys.iter().map(|key| key.name.clone()).collect(),
        ..Adopted::default()
    };
    let mut given_types = given_types(adopt)?;
    for key in folder.declared.iter().flat_map(|table| &table.keys) {
        given_types
            .extend(Schema::position(&given_types, &key.name)?.is_none().then(|| key.clone()));
    }
    if exists {
        super::entries::check_given_against(&given_types, metadata.schema())?;
    }
    let mut run = Adoption {
        given_types,
        adopt,
        is_dry_run,
        table,
        metadata: metadata.clone(),
        has_columns: exists,
        folder,
        ledger_name,
        keys,
        without_bounds: BTreeSet::new(),
        report,
    };
    run.add_late_columns().await?;
    while !differences.is_empty() {
        differences = run.step(differences).await?;
    }
    let repartitioning = run.repartitioning()?;
    if !is_dry_run && (!disable_gc(&run.metadata).is_empty() || !repartitioning.is_empty()) {
        let mut pending = PendingCommit::new(&run.table);
        pending.changes.extend([Change::Metadata(repartitioning), disabling_gc()]);
        pending.commit().await?;
    }
    // Report the columns that were widened or added. The fields of a new struct are left out, since
    // the struct's type already shows them.
    let is_new = |column: &Column<'_>| {
        let is_old = |field: &&Field| exists && metadata.column_by_id(field.id).is_some();
        match metadata.schema().column_by_id(column.field.id).filter(|_| exists) {
            Some(old) => old.field.ty.as_primitive() != column.field.ty.as_primitive(),
            None => column.parents.last().is_none_or(is_old),
        }
    };
    let columns = run.metadata.schema().columns().into_iter().filter(is_new);
    Ok(Adopted {
        new_columns: columns.map(|new| format!("{} {}", new.quoted_name(), new.field.ty)).collect(),
        table: (!is_dry_run).then_some(run.table),
        ignored_files: run.folder.ignored,
        columns_without_bounds: run.without_bounds.into_iter().collect(),
        notes: run.folder.into_notes(),
        ..run.report
    })
}

/// Parses the types that the user gave for partition keys, and for byte columns that hold text.
fn given_types(adopt: &Adopt) -> Result<Vec<Field>> {
    let Some(text) = &adopt.partition_types else { return Ok(Vec::new()) };
    Ok(text.parse::<Schema>()?.fields().to_vec())
}

impl Adoption<'_> {
    /// Commits as many of the folder's new, changed and removed files (`differences`) as fit in the
    /// memory budget. Returns the rest.
    async fn step(&mut self, differences: Vec<Difference>) -> Result<Vec<Difference>> {
        let deciding = self.folder.decide(self.adopt, &self.table, &self.metadata, differences);
        let (to_adopt, drops) = deciding.await?;
        let mut to_adopt = to_adopt.into_iter();
        let (examined, files) = self.read_footers(&mut to_adopt).await?;
        let rest = to_adopt.map(|file| file.difference).collect();

        self.report.dropped_files += drops.len() as u64;
        let mut changes = Changes::default();
        changes.files.removed = drops.concat();
        if !examined.is_empty() {
            self.add_files(examined, files, &mut changes).await?;
        }
        let data = |files: &[DataFile]| {
            let data = files.iter().filter(|file| file.content == Content::Data);
            data.fold((0, 0), |(files, rows), file| {
                (files + 1, rows + file.record_count.max(0) as u64)
            })
        };
        let (added, added_rows) = data(&changes.files.added);
        let (removed, removed_rows) = data(&changes.files.removed);
        let Adopted { files_after, records_after, .. } = &mut self.report;
        *files_after = (*files_after + added).saturating_sub(removed);
        *records_after = (*records_after + added_rows).saturating_sub(removed_rows);

        if std::mem::take(&mut self.folder.is_ledger_changed) && !self.is_dry_run {
            self.commit(changes).await?;
        }
        Ok(rest)
    }

    async fn commit(&mut self, changes: Changes) -> Result<()> {
        let Changes { mut updates, files, copies } = changes;
        let table = &self.table;
        if !self.metadata.properties().contains_key(ADOPTED_FOLDER.key) {
            updates.push(set_property(ADOPTED_FOLDER.key, self.folder.location.clone()));
        }
        let mut snapshot = NewSnapshot::new(table, MAIN_BRANCH);
        if !files.removed.is_empty() {
            let metadata = self.metadata.clone();
            let all = Filter::default();
            let planner =
                Planner::new(metadata.clone(), metadata.schema().clone(), &all, table.limits());
            snapshot.conflict_rules = Some(ConflictRules::for_removed_files(planner?));
        }
        snapshot.files = files;
        snapshot.new_files.add(copies.iter().flat_map(NewFiles::release));

        let name = Ledger::new_name(table.context());
        let ledger = std::mem::take(&mut self.folder.ledger);
        let encoding = table.runtime().compute(move || Ok((ledger.to_bytes()?, ledger)));
        let (bytes, ledger) = encoding.await?;
        self.folder.ledger = ledger;
        let location = format!("{}/{name}", self.metadata.location());
        snapshot.new_files.write(&location, bytes).await?;
        updates.push(set_property(ADOPTED_VERSIONS.key, name.clone()));
        let expected = self.ledger_name.replace(name.clone());
        snapshot.checkpoints.push(Checkpoint { name: CHECKPOINT.into(), expected, value: name });

        let mut pending = PendingCommit::new(table);
        let snapshot = Change::Snapshot(Box::new(snapshot));
        pending.changes.extend([Change::Metadata(updates), disabling_gc(), snapshot]);
        self.adopt.reporter.committing();
        self.report.snapshot_id = pending.commit().await?.snapshot().map(|it| it.snapshot_id);
        self.metadata = table.metadata();
        Ok(())
    }
}

fn set_property(key: &str, value: impl Into<String>) -> Update {
    Update::SetProperties { updates: [(key.to_owned(), value.into())].into() }
}

/// Returns the updates that stop snapshot expiry in other engines from deleting adopted files.
/// Returns no updates if the user or an earlier run has already set `gc.enabled`.
fn disable_gc(metadata: &TableMetadata) -> Vec<Update> {
    if metadata.properties().contains_key(GC_ENABLED.key) {
        return Vec::new();
    }
    vec![set_property(GC_ENABLED.key, "false"), set_property(GC_DISABLED_BY.key, "adopt")]
}

/// Returns a change that calls [`disable_gc`] on each commit attempt, in case a user has set
/// `gc.enabled` meanwhile.
fn disabling_gc() -> Change {
    Change::Derived(Box::new(|metadata| Ok(disable_gc(metadata))))
}
