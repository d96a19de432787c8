//! One pass over the folder, in as many commits as the memory budget takes.

mod take;

use std::collections::BTreeSet;
use std::sync::Arc;

use growler_format::manifest::{Content, DataFile};
use growler_format::{Error, Field, MAIN_BRANCH, Result, Schema, TableMetadata, Update};
use growler_plan::{Filter, Planner};

use super::hive::{self, Key};
use super::properties::{disable_gc, set_property};
use super::sources::{Folder, Source};
use super::{ADOPTED_FOLDER, Adopt, Adopted};
use crate::commit::{
    Change, Checkpoint, FileChanges, Guard, NewSnapshot, Pending, TableOperations,
};
use crate::io::storage::NewFiles;
use crate::ledger::{CHECKPOINT, LATEST_LEDGER, Ledger};

/// What one commit does.
#[derive(Default)]
struct Changes {
    updates: Vec<Update>,
    files: FileChanges,
    /// The copies among the added files, which are removed unless the commit lands.
    copies: Vec<NewFiles>,
}

struct Run<'a> {
    adopt: &'a Adopt,
    is_dry_run: bool,
    table: TableOperations,
    /// The table as the run has changed it so far, or would have.
    metadata: Arc<TableMetadata>,
    has_columns: bool,
    folder: Folder,
    ledger_name: Option<String>,
    keys: Vec<Key>,
    given_types: Vec<Field>,
    without_bounds: BTreeSet<String>,
    report: Adopted,
}

pub(super) async fn adopt(adopt: &Adopt, is_dry_run: bool) -> Result<Adopted> {
    let table = adopt.create.start(true).await?;
    table.check_writable().await?;
    let (metadata, exists) = (table.metadata(), table.version().file.is_some());
    let ledger_name = table.checkpoint(CHECKPOINT)?;
    let mut ledger = match &ledger_name {
        Some(name) => Ledger::read(table.context(), &metadata, name).await?,
        None => Ledger::default(),
    };
    if metadata.properties().get(LATEST_LEDGER) != ledger_name.as_ref() {
        ledger.versions = table.adoptions().versions(table.context()).await?;
    }
    let mut folder = Folder::new(adopt, &metadata, ledger)?;
    let mut sources = folder.survey(adopt, &table).await?;
    let keys = hive::keys(sources.iter().filter_map(Source::listed).map(|it| it.path.as_str()))
        .map_err(|error| error.in_file(&folder.location))?;
    let total = |key| metadata.current_snapshot().and_then(|it| it.count(key)).unwrap_or(0);
    let (files, records) = (total("total-data-files"), total("total-records"));
    let report = Adopted {
        created: !exists,
        files_before: files,
        files_after: files,
        records_before: records,
        records_after: records,
        partition_columns: keys.iter().map(|key| key.name.clone()).collect(),
        ..Adopted::default()
    };
    let mut run = Run {
        given_types: given_types(adopt, &keys, &sources)?,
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
    while !sources.is_empty() {
        sources = run.step(sources).await?;
    }
    if !is_dry_run && !disable_gc(&run.metadata).is_empty() {
        let mut pending = Pending::new(&run.table);
        pending.changes.push(disabling_gc());
        pending.commit().await?;
    }
    let is_new = |it: &growler_format::Column<'_>| {
        let old = metadata.schema().column_by_id(it.field.id).filter(|_| exists);
        match old {
            Some(old) => old.field.ty.as_primitive() != it.field.ty.as_primitive(),
            None => {
                it.parents.last().is_none_or(|it| exists && metadata.column_by_id(it.id).is_some())
            }
        }
    };
    let columns = run.metadata.schema().columns().into_iter().filter(is_new);
    Ok(Adopted {
        new_columns: columns.map(|it| format!("{} {}", it.quoted_name(), it.field.ty)).collect(),
        table: (!is_dry_run).then_some(run.table),
        ignored_files: run.folder.ignored,
        columns_without_bounds: run.without_bounds.into_iter().collect(),
        notes: run.folder.into_notes(),
        ..run.report
    })
}

fn given_types(adopt: &Adopt, keys: &[Key], sources: &[Source]) -> Result<Vec<Field>> {
    let Some(text) = &adopt.partition_types else { return Ok(Vec::new()) };
    let fields = text.parse::<Schema>()?.fields().to_vec();
    let is_key =
        |it: &&Field| keys.iter().any(|key| key.name.to_lowercase() == it.name.to_lowercase());
    match fields.iter().find(|field| !is_key(field)) {
        Some(field) if sources.iter().any(|it| it.listed().is_some()) => {
            let names: Vec<&str> = keys.iter().map(|key| key.name.as_str()).collect();
            let message =
                format!("it is none of the folder's partition keys ({})", names.join(", "));
            Err(Error::invalid(message).in_column(&field.name))
        }
        _ => Ok(fields),
    }
}

impl Run<'_> {
    /// Makes one commit, and returns the sources that it had no room for.
    async fn step(&mut self, sources: Vec<Source>) -> Result<Vec<Source>> {
        let deciding = self.folder.decide(self.adopt, &self.table, &self.metadata, sources);
        let (takes, drops) = deciding.await?;
        let mut takes = takes.into_iter();
        let (examined, files) = self.read_footers(&mut takes).await?;
        let rest = takes.map(|take| take.source).collect();

        self.report.dropped_files += drops.len() as u64;
        let mut changes = Changes {
            files: FileChanges { removed: drops.concat(), ..FileChanges::default() },
            ..Changes::default()
        };
        if !examined.is_empty() {
            self.take(examined, files, &mut changes).await?;
        }
        let data = |files: &[DataFile]| {
            let data = files.iter().filter(|file| file.content == Content::Data);
            data.fold((0, 0), |(files, rows), it| (files + 1, rows + it.record_count.max(0) as u64))
        };
        let ((added, added_rows), (removed, removed_rows)) =
            (data(&changes.files.added), data(&changes.files.removed));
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
        if !self.metadata.properties().contains_key(ADOPTED_FOLDER) {
            updates.push(set_property(ADOPTED_FOLDER, self.folder.location.clone()));
        }
        let mut snapshot = NewSnapshot::new(table, MAIN_BRANCH);
        if !files.removed.is_empty() {
            let (metadata, all) = (self.metadata.clone(), Filter::default());
            let planner =
                Planner::new(metadata.clone(), metadata.schema().clone(), &all, table.limits());
            snapshot.guard = Some(Guard::of_own_files(planner?));
        }
        snapshot.files = files;
        snapshot.new_files.add(copies.iter().flat_map(NewFiles::release));

        let (name, ledger) =
            (Ledger::new_name(table.context()), std::mem::take(&mut self.folder.ledger));
        let encoding = table.runtime().compute(move || Ok((ledger.to_bytes()?, ledger)));
        let (bytes, location);
        ((bytes, self.folder.ledger), location) =
            (encoding.await?, format!("{}/{name}", self.metadata.location()));
        snapshot.new_files.write(&location, bytes).await?;
        updates.push(set_property(LATEST_LEDGER, name.clone()));
        let expected = self.ledger_name.replace(name.clone());
        snapshot.checkpoints.push(Checkpoint { name: CHECKPOINT.into(), expected, value: name });

        let mut pending = Pending::new(table);
        pending.changes.extend([
            Change::Metadata(updates),
            disabling_gc(),
            Change::Snapshot(Box::new(snapshot)),
        ]);
        self.adopt.reporter.committing();
        self.report.snapshot_id = pending.commit().await?.snapshot().map(|it| it.snapshot_id);
        self.metadata = table.metadata();
        Ok(())
    }
}

/// The updates are worked out on each attempt, in case a user has set `gc.enabled` meanwhile.
fn disabling_gc() -> Change {
    Change::Derived(Box::new(|metadata| Ok(disable_gc(metadata))))
}
