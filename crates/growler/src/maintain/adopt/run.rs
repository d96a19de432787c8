//! One pass over the folder, in as many commits as the memory budget takes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::{Content, DataFile};
use growler_format::{
    Error, Field, MAIN_BRANCH, NameMapping, PartitionTerm, Result, Schema, TableMetadata,
    Transform, Update,
};
use growler_plan::{Filter, Planner};

use super::fitting::{Files, Fitting, TYPED_KEYS};
use super::footers::Footer;
use super::hive::{self, Key};
use super::ledger::{CHECKPOINT, Ledger, Taken};
use super::quirks::{Quirk, VECTORIZED_READS};
use super::sources::{Folder, Source, Take};
use super::{ADOPTED_FOLDER, Adopt, Adopted, columns};
use crate::Table;
use crate::commit::{Change, Checkpoint, FileChanges, Guard, NewSnapshot, Pending};

/// Enough requests at once to hide a remote store's latency.
const REMOTE_FOOTERS_AT_ONCE: usize = 64;

struct Run<'a> {
    adopt: &'a Adopt,
    is_dry_run: bool,
    table: Table,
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
    let table = adopt.create.clone().stage().await?;
    table.check_writable().await?;
    let (metadata, exists) = (table.metadata(), table.version().file.is_some());
    let ledger_name = table.checkpoint(CHECKPOINT)?;
    let ledger = match &ledger_name {
        Some(name) => Ledger::read(&table, name).await?,
        None => Ledger::default(),
    };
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
        let (mut takes, drops) = deciding.await?;
        let files = self.read_footers(&takes).await?;
        let rest = takes.drain(files.files.len()..).map(|take| take.source).collect();

        self.report.dropped_files += drops.len() as u64;
        let mut changes = FileChanges { removed: drops.concat(), ..FileChanges::default() };
        let updates = match takes.is_empty() {
            true => Vec::new(),
            false => self.take(takes, files, &mut changes).await?,
        };
        let data = |files: &[DataFile]| {
            let data = files.iter().filter(|file| file.content == Content::Data);
            data.fold((0, 0), |(files, rows), it| (files + 1, rows + it.record_count.max(0) as u64))
        };
        let ((added, added_rows), (removed, removed_rows)) =
            (data(&changes.added), data(&changes.removed));
        let Adopted { files_after, records_after, .. } = &mut self.report;
        *files_after = (*files_after + added).saturating_sub(removed);
        *records_after = (*records_after + added_rows).saturating_sub(removed_rows);

        if std::mem::take(&mut self.folder.is_ledger_changed) && !self.is_dry_run {
            self.commit(updates, changes).await?;
        }
        Ok(rest)
    }

    /// Reads as many as the budget has room for, and at least one.
    async fn read_footers(&self, takes: &[Take]) -> Result<Files> {
        let (table, reading) = (self.table.clone(), self.adopt.reading);
        let is_local = table.storage().is_local(&self.folder.location);
        let at_once = match is_local || reading.compute_bounds {
            true => 4 * table.runtime().threads(),
            false => REMOTE_FOOTERS_AT_ONCE,
        };
        let listed = takes.iter().filter_map(|take| take.source.listed());
        let sized: Vec<_> = listed.map(|it| (self.folder.locate(&it.path), it.size)).collect();
        let footers = stream::iter(sized).map(move |(location, size)| {
            let footer = Footer::read(table.clone(), location.clone(), size, reading);
            async { footer.await.map_err(|error| error.in_file(location)) }
        });
        let mut footers = footers.buffered(at_once).boxed();
        let mut step = self.adopt.reporter.stage("reading footers", Some(takes.len()));
        let (mut files, mut bytes) = (Files::default(), 0);
        while let Some(footer) = footers.try_next().await? {
            step();
            // The commit holds each file's entry about three times over.
            bytes += 3 * (512 + 160 * footer.file.columns.len());
            files.push(footer);
            if bytes >= self.adopt.memory / 2 {
                break;
            }
        }
        Ok(files)
    }

    /// Puts `files` in `changes` and the ledger, and returns the updates that fit the table to them.
    async fn take(
        &mut self,
        takes: Vec<Take>,
        files: Files,
        changes: &mut FileChanges,
    ) -> Result<Vec<Update>> {
        let mut updates = self.fit_columns(&files).await?;
        updates.iter().try_for_each(|it| Arc::make_mut(&mut self.metadata).apply(it, 0))?;
        let mut fitting = Fitting::new(&self.metadata, &files, &self.keys, &self.given_types)?;
        for (Take { source, replaced }, (shape, mut file)) in takes.into_iter().zip(files.files) {
            let has_bounds = fitting
                .fit(shape, source.path(), &mut file)
                .map_err(|it| it.in_file(&file.path))?;
            let (stamp, has_rows) =
                (source.listed().map(|it| it.stamp.clone()), file.record_count > 0);
            self.folder
                .record(source.path().to_owned(), Some(Taken { stamp, has_rows, has_bounds }));
            match replaced.is_empty() {
                true => self.report.added_files += u64::from(has_rows),
                false => self.report.replaced_files += 1,
            }
            if let Source::WithoutBounds(_) = source {
                // The rows are the same ones.
                file.first_row_id = replaced.first().and_then(|old| old.first_row_id);
            }
            changes.removed.extend(replaced);
            changes.added.extend(has_rows.then_some(file));
        }
        let typed_keys = fitting.typed_keys();
        self.without_bounds.extend(fitting.without_bounds);
        self.folder.notes.extend(fitting.notes);
        self.folder.notes.extend(files.quirks.iter().map(|(quirk, column)| quirk.note(column)));

        let mut settings = Vec::new();
        if self.metadata.name_mapping()?.as_ref() != Some(&fitting.mapping) {
            let json = serde_json::to_string(&fitting.mapping).map_err(Error::invalid)?;
            settings.push(set_property(NameMapping::PROPERTY, json));
        }
        if self.metadata.properties().get(TYPED_KEYS).map_or("", String::as_str) != typed_keys {
            settings.push(set_property(TYPED_KEYS, typed_keys));
        }
        if files.quirks.iter().any(|(quirk, _)| *quirk == Quirk::NeedsRowReader)
            && !self.metadata.properties().contains_key(VECTORIZED_READS)
        {
            settings.push(set_property(VECTORIZED_READS, "false".to_owned()));
        }
        settings.iter().try_for_each(|it| Arc::make_mut(&mut self.metadata).apply(it, 0))?;
        updates.extend(settings);
        Ok(updates)
    }

    async fn fit_columns(&mut self, files: &Files) -> Result<Vec<Update>> {
        if !std::mem::replace(&mut self.has_columns, true) {
            let schema = Schema::numbered(files.columns(&self.keys, &self.given_types, None)?)?;
            let terms =
                self.keys.iter().map(|key| PartitionTerm::new(Transform::Identity, &key.name));
            let create = self.adopt.create.clone().anew(schema);
            self.table = create.partition_by(terms.collect::<Vec<_>>()).stage().await?;
            self.metadata = self.table.metadata();
            return Ok(Vec::new());
        }
        let (schema, mapping) =
            (self.metadata.schema(), self.metadata.name_mapping()?.unwrap_or_default());
        let fields = files.columns(&self.keys, &self.given_types, Some((schema, &mapping)))?;
        match columns::changes(&fields, &[], schema.fields(), Some(&mapping))?.as_slice() {
            [] => Ok(Vec::new()),
            changes => self.metadata.change_columns(changes),
        }
    }

    async fn commit(&mut self, mut updates: Vec<Update>, files: FileChanges) -> Result<()> {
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

        let (name, ledger) = (Ledger::new_name(table), std::mem::take(&mut self.folder.ledger));
        let encoding = table.runtime().compute(move || Ok((ledger.to_bytes()?, ledger)));
        let (bytes, location);
        ((bytes, self.folder.ledger), location) =
            (encoding.await?, format!("{}/{name}", self.metadata.location()));
        snapshot.new_files.write(&location, bytes).await?;
        let expected = self.ledger_name.replace(name.clone());
        snapshot.checkpoints.push(Checkpoint { name: CHECKPOINT.into(), expected, value: name });

        let mut pending = Pending::new(table);
        pending.changes.extend([Change::Metadata(updates), Change::Snapshot(Box::new(snapshot))]);
        self.adopt.reporter.committing();
        self.report.snapshot_id = pending.commit().await?.snapshot().map(|it| it.snapshot_id);
        self.metadata = table.metadata();
        Ok(())
    }
}

fn set_property(key: &str, value: String) -> Update {
    Update::SetProperties { updates: BTreeMap::from([(key.to_owned(), value)]) }
}
