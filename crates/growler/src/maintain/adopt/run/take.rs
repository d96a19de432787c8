//! Taking new and changed files: reading their footers, fitting the table to them, and copying.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, NameMapping, PartitionTerm, Result, Schema, Transform, Update};

use super::{Changes, Run};
use crate::ledger::{FileVersion, Taken};
use crate::maintain::adopt::columns;
use crate::maintain::adopt::copy::{Copier, Hazard, Original};
use crate::maintain::adopt::fitting::{Files, Fitting, TYPED_KEYS};
use crate::maintain::adopt::footers::{Footer, Reading};
use crate::maintain::adopt::properties::set_property;
use crate::maintain::adopt::quirks::{Quirk, VECTORIZED_READS};
use crate::maintain::adopt::sources::{Source, Take, entries};
use crate::write::WriteOptions;

/// Enough requests at once to hide a remote store's latency.
const REMOTE_FOOTERS_AT_ONCE: usize = 64;
/// Files that are copied side by side, each with its share of the memory budget.
const COPIES_AT_ONCE: usize = 4;

/// A file whose footer has been read.
pub(super) struct Examined {
    take: Take,
    version: FileVersion,
    hazard: Option<Hazard>,
}

impl Run<'_> {
    /// Reads as many of `takes` as the budget has room for, and at least one.
    pub(super) async fn read_footers(
        &mut self,
        takes: &mut std::vec::IntoIter<Take>,
    ) -> Result<(Vec<Examined>, Files)> {
        let table = self.table.clone();
        let is_local = table.storage().is_local(&self.folder.location);
        let at_once = match is_local || self.adopt.reading.compute_bounds {
            true => 4 * table.runtime().threads(),
            false => REMOTE_FOOTERS_AT_ONCE,
        };
        // The table's columns show whether an earlier run was told to floor nanoseconds.
        let keeps_nanos = self.metadata.schema().columns().iter().any(|it| {
            it.field.ty.as_primitive().and_then(|ty| ty.ticks_per_microsecond()) == Some(1000)
        });
        let requests = takes.as_slice().iter().filter_map(|Take { source, .. }| {
            let reading = match source {
                Source::Unexamined(_) => {
                    Reading { compute_bounds: false, truncate_nanos: !keeps_nanos, is_taken: true }
                }
                _ => self.adopt.reading,
            };
            Some((self.folder.locate(source.path()), source.listed()?.size, reading))
        });
        let footers =
            stream::iter(Vec::from_iter(requests)).map(move |(location, size, reading)| {
                let footer = Footer::read(table.clone(), location.clone(), size, reading);
                async { footer.await.map_err(|error| error.in_file(location)) }
            });
        let mut footers = footers.buffered(at_once).boxed();
        let mut step = self.adopt.reporter.stage("reading footers", Some(takes.len()));
        let (mut examined, mut files, mut bytes) = (Vec::new(), Files::default(), 0);
        while let Some(mut footer) = footers.try_next().await?
            && let Some(take) = takes.next()
        {
            step();
            let (path, versions) = (take.source.path(), &mut self.folder.ledger.versions);
            let version = FileVersion {
                since: self.metadata.next_sequence_number(),
                stamp: take.source.listed().map(|it| it.stamp.clone()).unwrap_or_default(),
                checksum: Some(footer.checksum),
            };
            if footer.file.record_count > 0 && versions.would_confuse(path, &version) {
                versions.forget(path, &version);
                footer.hazard.get_or_insert(Hazard::LikeAnEarlierVersion);
            }
            if let (Source::Unexamined(_), None) = (&take.source, footer.hazard) {
                versions.add_checksum(path, &version);
                self.folder.mark_examined(path);
                continue;
            }
            // The commit holds each file's entry about three times over.
            bytes += 3 * (512 + 160 * footer.file.columns.len());
            examined.push(Examined { take, version, hazard: footer.hazard });
            files.push(footer);
            if bytes >= self.adopt.memory / 2 {
                break;
            }
        }
        Ok((examined, files))
    }

    /// Fits the table to `files`, and puts them in `changes` and the ledger.
    pub(super) async fn take(
        &mut self,
        examined: Vec<Examined>,
        files: Files,
        changes: &mut Changes,
    ) -> Result<()> {
        let mut updates = self.fit_columns(&files).await?;
        updates.iter().try_for_each(|it| Arc::make_mut(&mut self.metadata).apply(it, 0))?;
        let mut fitting = Fitting::new(&self.metadata, &files, &self.keys, &self.given_types)?;
        let mut originals = Vec::new();
        for (Examined { take, version, hazard }, (shape, mut file)) in
            examined.into_iter().zip(files.files)
        {
            let Take { source, replaced } = take;
            let (path, has_rows) = (source.path().to_owned(), file.record_count > 0);
            fitting.place(shape, &path, &mut file).map_err(|it| it.in_file(&file.path))?;
            match replaced.is_empty() {
                true => self.report.added_files += u64::from(has_rows),
                false => self.report.replaced_files += 1,
            }
            changes.files.removed.extend(replaced.iter().flat_map(entries));
            let has_same_rows = matches!(source, Source::WithoutBounds(_) | Source::Unexamined(_));
            let same_rows = replaced.into_iter().next().filter(|_| has_same_rows);
            if let Some(hazard) = hazard {
                self.folder.copied.entry(hazard).or_default().insert(path.clone());
                let with_deletes = same_rows.filter(|task| !task.deletes().is_empty());
                originals.push((path, Original { file, stamp: version.stamp, with_deletes }));
                continue;
            }
            let (stamp, copies) = (Some(version.stamp.clone()), Vec::new());
            let has_bounds = fitting.fit_metrics(shape, &mut file);
            file.first_row_id = same_rows.and_then(|task| task.file().first_row_id);
            if has_rows {
                self.folder.ledger.versions.add(path.clone(), version);
                changes.files.added.push(file);
            }
            let taken = Taken { stamp, has_rows, has_bounds, is_examined: true, copies };
            self.folder.record(path, Some(taken));
        }
        self.copy(originals, &fitting.mapping, changes).await?;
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
        changes.updates = updates;
        Ok(())
    }

    /// Copies files, each given with its path within the folder, into `changes` and the ledger.
    async fn copy(
        &mut self,
        originals: Vec<(String, Original)>,
        mapping: &NameMapping,
        changes: &mut Changes,
    ) -> Result<()> {
        if originals.is_empty() {
            return Ok(());
        }
        let mut options = WriteOptions::new().memory(self.adopt.memory / 2 / COPIES_AT_ONCE);
        options.discard = self.is_dry_run;
        let (table, metadata) = (self.table.clone(), self.metadata.clone());
        let copier = &Copier { table, metadata, mapping: mapping.clone(), options };
        let mut step = self.adopt.reporter.stage("copying files", Some(originals.len()));
        let copies = stream::iter(originals).map(|(path, original)| async move {
            let (stamp, is_whole) = (original.stamp.clone(), original.with_deletes.is_none());
            Ok::<_, Error>((path, stamp, is_whole, copier.copy(original).await?))
        });
        let mut copies = copies.buffered(COPIES_AT_ONCE).boxed();
        while let Some((path, stamp, is_whole, written)) = copies.try_next().await? {
            step();
            // A copy that lacks deleted rows is like the output of a compaction, and is not listed.
            let copies = written.files.iter().filter(|_| is_whole).map(|it| it.path.clone());
            let (stamp, copies) = (Some(stamp), copies.collect());
            let taken =
                Taken { stamp, has_rows: true, has_bounds: true, is_examined: true, copies };
            self.folder.record(path, Some(taken));
            self.report.copied_files += 1;
            changes.files.added.extend(written.files);
            changes.copies.push(written.new_files);
        }
        Ok(())
    }

    async fn fit_columns(&mut self, files: &Files) -> Result<Vec<Update>> {
        if !std::mem::replace(&mut self.has_columns, true) {
            let schema = Schema::numbered(files.columns(&self.keys, &self.given_types, None)?)?;
            let terms =
                self.keys.iter().map(|key| PartitionTerm::new(Transform::Identity, &key.name));
            let create = self.adopt.create.clone().anew(schema);
            self.table = create.partition_by(terms.collect::<Vec<_>>()).start(true).await?;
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
}
