//! The steps by which `Table::adopt` adds a folder's new and changed Parquet files to a table.
//!
//! It reads the files' footers, evolves the table's schema, and copies any file that other engines
//! would misread. It records each file in the ledger, the table's list of the files adopted so far.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::properties::{ADOPTED_TYPED_KEYS, NAME_MAPPING, PARQUET_VECTORIZATION};
use growler_format::{Error, NameMapping, PartitionTerm, Result, Schema, Transform, Update};

use super::{Adoption, Changes, set_property};
use crate::change::Creation;
use crate::ledger::{AdoptedFile, FileVersion};
use crate::maintain::adopt::copy::{Copier, CopyReason, Original};
use crate::maintain::adopt::entries::{EntryBuilder, Footers};
use crate::maintain::adopt::folder::{Difference, FileToAdopt, files_of};
use crate::maintain::adopt::footers::FooterOptions;
use crate::maintain::adopt::format::read_footer;
use crate::maintain::adopt::quirks::Quirk;
use crate::maintain::adopt::schema_merge;
use crate::maintain::adopt::unmarked_text::Declared;
use crate::write::WriteOptions;

/// How many footers are fetched at once from a remote store, to hide its latency.
pub(super) const REMOTE_FOOTERS_AT_ONCE: usize = 64;
/// How many files are copied side by side, each with its share of the memory budget.
const COPIES_AT_ONCE: usize = 4;

/// A file whose footer has been read.
pub(super) struct Examined {
    to_adopt: FileToAdopt,
    version: FileVersion,
    copy_reason: Option<CopyReason>,
}

impl Adoption<'_> {
    /// Takes files from `to_adopt` and reads their footers, until their manifest entries would fill
    /// half of the memory budget. It takes at least one file, however small the budget.
    pub(super) async fn read_footers(
        &mut self,
        to_adopt: &mut std::vec::IntoIter<FileToAdopt>,
    ) -> Result<(Vec<Examined>, Footers)> {
        let table = self.table.clone();
        let is_local = table.storage().is_local(&self.folder.location);
        let at_once = match is_local || self.adopt.reading.compute_bounds {
            true => 4 * table.runtime().threads(),
            false => REMOTE_FOOTERS_AT_ONCE,
        };
        let reexamining = self.reexamining();
        let requests =
            to_adopt.as_slice().iter().filter_map(|FileToAdopt { difference, .. }| {
                let is_adopted = matches!(difference, Difference::Unexamined(_));
                let reading = if is_adopted { reexamining } else { self.adopt.reading };
                Some((self.folder.locate(difference.path()), difference.listed()?.size, reading))
            });
        let requests = stream::iter(Vec::from_iter(requests));
        let declared = self.declared_types()?;
        let footers = requests.map(move |(location, size, reading)| {
            let footer =
                read_footer(table.clone(), location.clone(), size, reading, declared.clone());
            async { footer.await.map_err(|error| error.in_file(location)) }
        });
        let mut footers = footers.buffered(at_once).boxed();
        let mut step = self.adopt.reporter.stage("reading footers", Some(to_adopt.len()));
        let mut examined = Vec::new();
        let mut files = Footers::default();
        let mut bytes = 0;
        while let Some(mut footer) = footers.try_next().await?
            && let Some(file) = to_adopt.next()
        {
            step();
            let path = file.difference.path();
            let versions = &mut self.folder.ledger.versions;
            let version = FileVersion {
                since: self.metadata.next_sequence_number(),
                stamp: file.difference.listed().map(|it| it.stamp.clone()).unwrap_or_default(),
                checksum: Some(footer.checksum),
            };
            if footer.file.record_count > 0 && versions.would_confuse(path, &version) {
                versions.forget(path, &version);
                footer.copy_reason.get_or_insert(CopyReason::LikeAnEarlierVersion);
            }
            if let (Difference::Unexamined(_), None) = (&file.difference, footer.copy_reason) {
                versions.add_checksum(path, &version);
                self.folder.mark_examined(path);
                continue;
            }
            // Estimate the memory for the file's manifest entry. A commit holds about three copies.
            bytes += 3 * (512 + 160 * footer.file.columns.len());
            examined.push(Examined { to_adopt: file, version, copy_reason: footer.copy_reason });
            files.push(footer);
            if bytes >= self.adopt.memory / 2 {
                break;
            }
        }
        Ok((examined, files))
    }

    /// Returns the options for reading a file that an earlier run adopted. Such a file needs that
    /// run's `truncate_nanos`, which is not stored. So this assumes that the option was on, unless
    /// the table has a nanosecond column.
    pub(super) fn reexamining(&self) -> FooterOptions {
        let keeps_nanos = self.metadata.schema().columns().iter().any(|column| {
            column.field.ty.as_primitive().and_then(|ty| ty.ticks_per_microsecond()) == Some(1000)
        });
        FooterOptions { compute_bounds: false, truncate_nanos: !keeps_nanos, is_adopted: true }
    }

    pub(super) fn declared_types(&self) -> Result<Arc<Declared>> {
        let mut declared = Declared { by_user: self.given_types.clone(), ..Declared::default() };
        declared.by_user.extend(
            self.folder.declared.iter().flat_map(|table| table.columns.clone()).filter(|column| {
                matches!(Schema::position(&self.given_types, &column.name), Ok(None))
            }),
        );
        if self.has_columns {
            declared.by_table = self.metadata.schema().fields().to_vec();
            declared.mapping = self.metadata.name_mapping()?.unwrap_or_default();
        }
        Ok(Arc::new(declared))
    }

    /// Evolves the table's schema to hold `files`, and adds the files to `changes` and the ledger.
    pub(super) async fn add_files(
        &mut self,
        examined: Vec<Examined>,
        files: Footers,
        changes: &mut Changes,
    ) -> Result<()> {
        let mut updates = self.evolve_schema(&files).await?;
        self.apply(&updates)?;
        let mut builder = EntryBuilder::new(&self.metadata, &files, &self.keys, &self.given_types)?;
        let mut originals = Vec::new();
        for (Examined { to_adopt, version, copy_reason }, (schema_index, mut file)) in
            examined.into_iter().zip(files.files)
        {
            let FileToAdopt { difference, replaced } = to_adopt;
            let path = difference.path().to_owned();
            let has_rows = file.record_count > 0;
            let partitioned =
                builder.set_partition(schema_index, &self.folder.hive_path(&path), &mut file);
            partitioned.map_err(|error| error.in_file(&file.path))?;
            match replaced.is_empty() {
                true => self.report.added_files += u64::from(has_rows),
                false => self.report.replaced_files += 1,
            }
            changes.files.removed.extend(replaced.iter().flat_map(files_of));
            let has_same_rows =
                matches!(difference, Difference::WithoutBounds(_) | Difference::Unexamined(_));
            let same_rows = replaced.into_iter().next().filter(|_| has_same_rows);
            if let Some(copy_reason) = copy_reason {
                self.folder.copied.entry(copy_reason).or_default().insert(path.clone());
                let with_deletes = same_rows.filter(|task| !task.deletes().is_empty());
                let stamp = version.stamp.clone();
                // Later runs need the version to know the original under a new name.
                let versions = &mut self.folder.ledger.versions;
                if !versions.would_confuse(&path, &version) {
                    versions.add(path.clone(), version);
                }
                originals.push((path, Original { file, stamp, with_deletes }));
                continue;
            }
            let adopted = AdoptedFile::in_place(Some(version.stamp.clone()));
            let has_bounds = builder.bind_metrics(schema_index, &mut file);
            file.first_row_id = same_rows.and_then(|task| task.file().first_row_id);
            if has_rows {
                self.folder.ledger.versions.add(path.clone(), version);
                changes.files.added.push(file);
            }
            self.folder.record(path, Some(AdoptedFile { has_rows, has_bounds, ..adopted }));
        }
        self.copy(originals, &builder.mapping, changes).await?;
        let typed_keys = builder.typed_keys();
        self.without_bounds.extend(builder.without_bounds);
        self.folder.notes.extend(builder.notes);
        self.folder.notes.extend(files.quirks.iter().map(|(quirk, column)| quirk.note(column)));

        let mut settings = Vec::new();
        if self.metadata.name_mapping()?.as_ref() != Some(&builder.mapping) {
            let json = serde_json::to_string(&builder.mapping).map_err(Error::invalid)?;
            settings.push(set_property(NAME_MAPPING.key, json));
        }
        if self.metadata.get(ADOPTED_TYPED_KEYS)?.unwrap_or_default() != typed_keys {
            settings.push(set_property(ADOPTED_TYPED_KEYS.key, typed_keys));
        }
        if files.quirks.iter().any(|(quirk, _)| *quirk == Quirk::NeedsRowReader)
            && !self.metadata.properties().contains_key(PARQUET_VECTORIZATION.key)
        {
            settings.push(set_property(PARQUET_VECTORIZATION.key, "false"));
        }
        self.apply(&settings)?;
        updates.extend(settings);
        let settings = self.repartitioning()?;
        self.apply(&settings)?;
        updates.extend(settings);
        changes.updates = updates;
        Ok(())
    }

    /// Returns the updates that set the partition spec given to `Adopt::partition_by`, if any.
    pub(super) fn repartitioning(&self) -> Result<Vec<Update>> {
        let Some(terms) = self.adopt.partition_by.clone() else { return Ok(Vec::new()) };
        self.metadata.change_partitioning(&terms.into_terms()?)
    }

    pub(super) fn apply(&mut self, updates: &[Update]) -> Result<()> {
        updates.iter().try_for_each(|update| Arc::make_mut(&mut self.metadata).apply(update, 0))
    }

    /// Copies `originals` into the table's folder, and adds the copies to `changes` and the ledger.
    /// Each original is paired with its path within the adopted folder.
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
        let table = self.table.clone();
        let metadata = self.metadata.clone();
        let copier = &Copier { table, metadata, mapping: mapping.clone(), options };
        let mut step = self.adopt.reporter.stage("copying files", Some(originals.len()));
        let copies = stream::iter(originals).map(|(path, original)| async move {
            let stamp = original.stamp.clone();
            let is_whole = original.with_deletes.is_none();
            Ok::<_, Error>((path, stamp, is_whole, copier.copy(original).await?))
        });
        let mut copies = copies.buffered(COPIES_AT_ONCE).boxed();
        while let Some((path, stamp, is_whole, written)) = copies.try_next().await? {
            step();
            // A copy that leaves out deleted rows is not listed in the ledger. Later runs then
            // treat the original as a file whose rows the table has rewritten.
            let copies = written.files.iter().filter(|_| is_whole).map(|it| it.path.clone());
            let adopted =
                AdoptedFile { copies: copies.collect(), ..AdoptedFile::in_place(Some(stamp)) };
            self.folder.record(path, Some(adopted));
            self.report.copied_files += 1;
            changes.files.added.extend(written.files);
            changes.copies.push(written.new_files);
        }
        Ok(())
    }

    /// Returns the updates that add or widen columns for `files`. A new table needs no updates:
    /// this replaces its placeholder schema with the real one, and returns an empty list.
    async fn evolve_schema(&mut self, files: &Footers) -> Result<Vec<Update>> {
        if !std::mem::replace(&mut self.has_columns, true) {
            let schema = Schema::numbered(files.columns(
                &self.keys,
                &self.given_types,
                self.folder.declared.as_ref(),
                None,
            )?)?;
            let terms =
                self.keys.iter().map(|key| PartitionTerm::new(Transform::Identity, &key.name));
            let create = self.adopt.create.clone().must_create_with(schema);
            let creation = if self.is_dry_run { Creation::Never } else { Creation::Staged };
            self.table = create.partition_by(terms.collect::<Vec<_>>()).start(creation).await?;
            self.metadata = self.table.metadata();
            return Ok(Vec::new());
        }
        let schema = self.metadata.schema();
        let mapping = self.metadata.name_mapping()?.unwrap_or_default();
        let fields = files.columns(
            &self.keys,
            &self.given_types,
            self.folder.declared.as_ref(),
            Some((schema, &mapping)),
        )?;
        match schema_merge::changes(&fields, &[], schema.fields(), Some(&mapping))?.as_slice() {
            [] => Ok(Vec::new()),
            changes => self.metadata.change_columns(changes, None),
        }
    }
}
