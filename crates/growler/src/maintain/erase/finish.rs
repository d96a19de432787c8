//! The end of an erasure: deleting the files that no snapshot needs any more, and checking the rest
//! of the table's folder for traces of the rows.
//!
//! A *holder* is a file with such a trace. A *lost* snapshot is one that the erasure has removed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use growler_format::manifest::{DataFile, ManifestList, ManifestReader};
use growler_format::properties::ADOPTED_FOLDER;
use growler_format::{ErrorKind, Result, Snapshot, TableMetadata};
use growler_plan::Planner;

use super::journal::Journal;
use super::traces::{Traces, may_list_traces};
use super::{Erase, Erased};
use crate::catalog::{is_metadata_file, number_in_name};
use crate::commit::RULES_KEY;
use crate::io::storage::{ListedFile, file_name, if_found};
use crate::ledger::is_ledger;
use crate::maintain::adopt::is_hidden;
use crate::maintain::sweep::{
    Candidate, Candidates, FileKind, Sweep, Unreadable, keep_needed, list,
};
use crate::maintain::{Clean, Index, on_latest};

const UNCOMMITTED: &str = "no snapshot refers to it, but a writer may be about to commit it";

impl Erase {
    /// Deletes the holders that no snapshot refers to, where Growler is allowed to. Returns the
    /// holders that remain, each with the reason why it stays.
    pub(super) async fn finish(
        &self,
        sweep: &mut Sweep,
        traces: &Traces,
        erased: &mut Erased,
    ) -> Result<Vec<String>> {
        let table = &self.table;
        let memory = self.options.memory;
        let journals = Journal::read_all(table).await?;
        for journal in &journals {
            let mut outcome = self.delete_lost(sweep, journal).await;
            // Try once more after a missing file, since another writer's snapshot expiry may have
            // deleted a manifest of the version that was loaded.
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                outcome = self.delete_lost(sweep, journal).await;
            }
            outcome?;
        }
        self.delete_old_versions(sweep).await?;
        let had_index = Index::new(table).remove().await? > 0;
        erased
            .deleted
            .add(Clean::new(table).memory(memory).reporting_to(&self.reporter).await?.deleted);
        if had_index {
            Index::new(table).memory(memory).await?;
        }
        let left = self.unreferenced_holders(sweep, traces, &journals).await?;
        for journal in journals.iter().filter(|_| left.is_empty()) {
            table.storage().delete(&journal.location).await?;
        }
        Ok(left)
    }

    /// Deletes the journal's holders, and the other files that only its lost snapshots needed.
    async fn delete_lost(&self, sweep: &mut Sweep, journal: &Journal) -> Result<()> {
        let storage = self.table.storage();
        self.table.catch_up().await?;
        let before = Arc::new(journal.metadata(&self.table)?);
        let now = self.table.metadata();
        let versions = sweep.list_versions().await?;
        sweep.find_strays(versions, &before).await?;
        let kept = sweep.reachable(&now, |_| true, Unreadable::Stops).await?;
        let mut lost =
            sweep.reachable(&before, |id| now.snapshot(id).is_err(), Unreadable::IsGone).await?;
        lost.subtract(&kept);
        let mut next_pass = Some(Candidates::new(self.options.memory));
        while let Some(mut candidates) = next_pass {
            let add = |_: &_, location, kind, size| {
                candidates.insert(location, kind, size);
                Ok(())
            };
            sweep.for_each_file(&before, &lost, Unreadable::IsGone, add).await?;
            for (path, holder) in &journal.holders {
                let Some(size) = holder.size else { continue };
                candidates.insert(sweep.owned.canonical(path)?, holder.kind, size);
            }
            lost.files().for_each(|(location, size)| {
                candidates.insert(location.clone(), FileKind::Metadata, size)
            });
            kept.files().for_each(|(location, _)| candidates.keep(location));
            sweep.keep_files(&now, &kept, &mut candidates).await?;
            sweep.delete(&mut candidates).await?;
            next_pass = candidates.rest();
        }
        // Remove the emptied folders, since a partition folder's name is a trace too. Delete
        // Hadoop's `.crc` files first, or the folder would not be empty.
        for path in journal.holders.keys().filter(|path| storage.is_local(path)) {
            let location = sweep.owned.canonical(path)?;
            let Some((folder, name)) = location.rsplit_once('/') else { continue };
            if sweep.owned.reason_to_keep(storage, &location).await?.is_none()
                && storage.stat(&location).await?.is_none()
            {
                storage.delete(&format!("{folder}/.{name}.crc")).await?;
                storage.remove_empty_folders(folder, &sweep.owned.root);
            }
        }
        Ok(())
    }

    /// Deletes old metadata files, up to the newest one in which a lost snapshot's summary may show
    /// column values. Iceberg Java can list partition values in a summary. Growler puts a commit's
    /// filter in its summary, if the commit is to a branch other than main.
    async fn delete_old_versions(&self, sweep: &mut Sweep) -> Result<()> {
        let mut versions = Vec::from_iter(sweep.list_versions().await?);
        self.table.catch_up().await?;
        let current = self.table.version();
        let number = current.file.as_deref().and_then(number_in_name);
        versions.retain(|file| number_in_name(file) < number);
        versions.sort_by_cached_key(|file| number_in_name(file));
        let shows_values = |snapshot: &Arc<Snapshot>| {
            current.metadata.snapshot(snapshot.snapshot_id).is_err()
                && snapshot
                    .summary
                    .keys()
                    .any(|key| key == RULES_KEY || key.starts_with("partitions."))
        };
        while let Some(newest) = versions.last() {
            let is_ours =
                |it: &Arc<TableMetadata>| it.table_uuid() == current.metadata.table_uuid();
            match sweep.read_version(newest).await?.filter(is_ours) {
                Some(version) if version.snapshots().iter().any(shows_values) => break,
                _ => _ = versions.pop(),
            }
        }
        let mut candidates = Candidates::new(usize::MAX);
        versions.iter().for_each(|file| candidates.insert(file.clone(), FileKind::TableVersion, 0));
        sweep.delete(&mut candidates).await?;
        match versions.last() {
            Some(file) if self.table.storage().stat(file).await?.is_some() => {
                Err(super::still_held(&[format!("{file} (an old metadata file)")]))
            }
            _ => Ok(()),
        }
    }

    /// Returns the holders that the table does not refer to, each with the reason why it is still
    /// there.
    pub(super) async fn unreferenced_holders(
        &self,
        sweep: &mut Sweep,
        traces: &Traces,
        journals: &[Journal],
    ) -> Result<Vec<String>> {
        let table = &self.table;
        let mut journaled = BTreeSet::new();
        for (path, holder) in journals.iter().flat_map(|it| &it.holders) {
            let size = table.storage().stat(path).await?.map(|file| file.size);
            journaled
                .extend(size.filter(|_| size == holder.size).zip(sweep.owned.canonical(path).ok()));
        }
        let mut left = Vec::new();
        let mut next_pass = Some(Candidates::new(self.options.memory));
        while let Some(mut candidates) = next_pass {
            self.list_everywhere(sweep, &mut candidates).await?;
            journaled
                .iter()
                .for_each(|(size, it)| candidates.insert(it.clone(), FileKind::Data, *size));
            let listed = tokio::sync::Mutex::new((&mut *sweep, &mut candidates));
            let keeping = || async {
                let (sweep, candidates) = &mut *listed.lock().await;
                keep_needed(sweep, &table.metadata(), candidates).await
            };
            on_latest(table, keeping).await?;
            let metadata = table.metadata();
            let planner = traces.lenient_planner(&metadata).await?;
            for (location, Candidate { size, .. }) in candidates.take() {
                let kept = sweep.owned.reason_to_keep(table.storage(), &location).await?;
                let is_own = kept.is_none() && sweep.owned.is_own_folder(&location);
                let verdict = match journaled.contains(&(size, location.clone())) {
                    true => Ok(Some(true)),
                    false if sweep.owned.is_in_other_table(&location) => Ok(Some(false)),
                    false => self.holds_trace(traces, &metadata, &planner, &location, size).await,
                };
                let reason = match verdict {
                    Ok(Some(false)) => continue,
                    Ok(Some(true)) if is_own && journaled.contains(&(size, location.clone())) => {
                        "it could not be deleted".to_owned()
                    }
                    Ok(Some(true)) if is_own => UNCOMMITTED.to_owned(),
                    Ok(Some(true)) => {
                        kept.unwrap_or("outside the data and metadata folders".to_owned())
                    }
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    Err(_) if table.storage().is_gone(&location).await? => continue,
                    Err(_)
                        if is_own
                            && [".parquet", ".avro"].iter().any(|it| location.contains(it)) =>
                    {
                        // The file may be half written. Wait a moment, since a running writer will
                        // soon rename it.
                        table.runtime().sleep(Duration::from_secs(1)).await;
                        if table.storage().is_gone(&location).await? {
                            continue;
                        }
                        "it is half written or damaged, and may hold them".to_owned()
                    }
                    Ok(None) | Err(_) => {
                        sweep.spare(
                            "unchecked, as not the table's or not readable".to_owned(),
                            &location,
                        );
                        continue;
                    }
                };
                left.push(format!("{location} ({reason})"));
            }
            next_pass = candidates.rest();
        }
        Ok(left)
    }

    /// Adds the files of the table's folder, and of the folder that it has adopted, to `candidates`.
    async fn list_everywhere(&self, sweep: &mut Sweep, candidates: &mut Candidates) -> Result<()> {
        let may_hold_rows = |ListedFile { path, .. }: &ListedFile| {
            let name = file_name(path).split('#').next().unwrap_or_default();
            !(path.split('/').any(is_hidden)
                || is_ledger(path)
                || is_metadata_file(name)
                || name == "version-hint.text")
        };
        list(sweep, candidates, &mut BTreeSet::new(), may_hold_rows).await?;
        let metadata = self.table.metadata();
        let Some(folder) = metadata.get(ADOPTED_FOLDER)? else { return Ok(()) };
        let mut files = self.table.storage().list(&folder).await?;
        while let Some(file) = files.try_next().await? {
            if may_hold_rows(&file) {
                let location = sweep.owned.canonical(&format!("{folder}/{}", file.path))?;
                candidates.insert(location, FileKind::Data, file.size);
            }
        }
        Ok(())
    }

    /// Whether a file that no snapshot refers to holds a trace. Returns `None` if Growler cannot
    /// check that kind of file.
    async fn holds_trace(
        &self,
        traces: &Traces,
        metadata: &Arc<TableMetadata>,
        planner: &Arc<Planner>,
        location: &str,
        size: u64,
    ) -> Result<Option<bool>> {
        let storage = self.table.storage();
        let limits = self.table.limits();
        let name = file_name(location);
        if name.contains(".parq") {
            let mut file = DataFile::default();
            file.path = location.to_owned();
            file.spec_id = metadata.spec().spec_id;
            file.record_count = -1;
            file.file_size = size as i64;
            traces.holding(planner, vec![&file]).await?;
            return Ok(Some(traces.matches_in(location).is_some()));
        }
        if !name.contains(".avro") {
            return Ok(None);
        }
        let bytes = storage.read(location).await?;
        if name.starts_with("snap-") {
            for manifest in ManifestList::read(&bytes, &limits)?.manifests {
                let may_show = traces.paths_show_values && may_list_traces(planner, &manifest)?;
                if may_show && storage.stat(&manifest.path).await?.is_none() {
                    return Ok(Some(true));
                }
            }
            return Ok(Some(false));
        }
        let manifest = ManifestReader::new(metadata, &limits).describe(location, 0, &bytes)?;
        let suspects =
            if_found(traces.suspects_in(metadata, planner, vec![manifest]).try_concat().await)?;
        let suspects = suspects.unwrap_or_default();
        Ok(Some(!traces.holding(planner, suspects.iter().collect()).await?.is_empty()))
    }
}
