//! Replacing the snapshot of each branch or tag that has a trace of the erased rows with a new
//! snapshot that has none.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use growler_format::manifest::{DataFile, ManifestContent, ManifestEntry, Status};
use growler_format::{ErrorKind, RefKind, Result, Snapshot, SortOrder, TableMetadata, Update};
use growler_plan::{DeleteIndex, FileTask};
use roaring::RoaringTreemap;

use super::Erase;
use super::traces::{Findings, Traces};
use crate::change::with_lineage;
use crate::commit::{Claim, Replacements, TableOperations, live_manifests};
use crate::io::storage::NewFiles;
use crate::read::{ChosenRows, Selection};
use crate::scan::Scan;
use crate::write::FileWriter;
use crate::write::deletes::DeleteWriter;

/// Identifies a file by its path and offset, since several deletion vectors can share one path.
type Identity = (String, Option<i64>);

/// The data files that have been rewritten without the erased rows. A rewritten file is reused for
/// other refs, and for later attempts to commit.
pub(super) struct Rewrites {
    done: HashMap<RewriteKey, Vec<DataFile>>,
    new_files: NewFiles,
    /// The new files that the latest attempt refers to.
    used: HashSet<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct RewriteKey {
    path: String,
    deletes: Vec<Identity>,
    schema_id: i32,
    has_row_ids: bool,
}

/// A snapshot to be replaced. Refs that point to it share one `Head` if they read it with the same
/// schema.
struct Head<'a> {
    request: &'a Erase,
    findings: &'a Findings,
    traces: &'a Traces,
    snapshot: &'a Arc<Snapshot>,
    schema_id: i32,
}

impl Rewrites {
    pub(super) fn new(table: &TableOperations) -> Self {
        Self {
            done: HashMap::default(),
            new_files: NewFiles::new(table.storage()),
            used: HashSet::default(),
        }
    }

    pub(super) async fn replace_heads(
        &mut self,
        request: &Erase,
        findings: &Findings,
        traces: &Traces,
    ) -> Result<Replacements> {
        let metadata = &findings.metadata;
        let mut heads = BTreeMap::<_, Vec<String>>::new();
        for (name, reference) in metadata.refs() {
            let snapshot = metadata.snapshot(reference.snapshot_id)?;
            let is_tag = reference.kind == RefKind::Tag;
            let schema = if is_tag { metadata.schema_of(snapshot) } else { metadata.schema() };
            if findings.snapshots.contains(&snapshot.snapshot_id) {
                let age = (snapshot.sequence_number, snapshot.timestamp_ms);
                heads
                    .entry((age, snapshot.snapshot_id, schema.id()))
                    .or_default()
                    .push(name.clone());
            }
        }
        self.used.clear();
        let mut replacements = Replacements::new(&request.table, metadata);
        for ((_, id, schema_id), refs) in heads {
            let head =
                Head { request, findings, traces, snapshot: metadata.snapshot(id)?, schema_id };
            self.replace(&head, &refs, &mut replacements).await?;
        }
        Ok(replacements)
    }

    async fn replace(
        &mut self,
        head: &Head<'_>,
        refs: &[String],
        replacements: &mut Replacements,
    ) -> Result<()> {
        let Head { request, findings, traces, snapshot, .. } = *head;
        let Findings { metadata, holders, .. } = findings;
        let table = &request.table;
        let manifests = live_manifests(table, metadata, Some(snapshot)).await?;
        let has_held_deletes = manifests
            .iter()
            .any(|it| it.content == ManifestContent::Deletes && holders.contains_key(&it.path));
        let planner = match has_held_deletes {
            true => traces.planner_of_all(metadata).await?,
            false => traces.planner(metadata).await?,
        };
        let scan = Scan::new(table, metadata.clone()).snapshot(snapshot.snapshot_id);
        let mut tasks = scan.plan_with(planner).await?;
        let holds = |file: &DataFile| holders.contains_key(&file.path);
        tasks.retain(|task| holds(task.file()) || task.deletes().iter().any(|it| holds(it.file())));

        let mut step = request.reporter.stage("rewriting files", Some(tasks.len()));
        let mut entries = Vec::new();
        let mut deleted = Vec::new();
        let mut replaced = HashSet::default();
        for task in &tasks {
            let own_deletes =
                task.deletes().iter().filter(|it| it.file().deleted_data_file().is_some());
            replaced.extend(own_deletes.map(|it| identity(it.file())));
            match holds(task.file()) {
                true => {
                    let files = self.rewrite(head, task.clone().unfiltered()).await?;
                    entries
                        .extend(files.into_iter().map(|file| entry(file, task.sequence_number())));
                }
                // The data file has no trace, but one of its delete files does and will be removed.
                // Keep the data file, and write its deleted rows as new position deletes.
                false => deleted
                    .push((task.file(), deleted_rows(traces, task.clone().unfiltered()).await?)),
            }
            step();
        }
        deleted.retain(|(_, positions)| !positions.is_empty());
        let writer =
            DeleteWriter { context: table.context(), metadata, new_files: Some(&self.new_files) };
        let deletes = writer.write(deleted).await?;
        entries.extend(deletes.into_iter().map(|file| entry(file, snapshot.sequence_number)));
        let added = Vec::from_iter(entries.iter().map(|entry| entry.file.clone()));
        self.used.extend(added.iter().map(|file| file.path.clone()));
        replacements.list(entries).await?;

        let mut removed = Vec::new();
        for manifest in manifests {
            let is_held = holders.contains_key(&manifest.path);
            if !is_held && (manifest.content == ManifestContent::Data || replaced.is_empty()) {
                replacements.keep(manifest);
                continue;
            }
            let mut entries =
                table.context().manifest_entries(metadata, vec![manifest]).try_concat().await?;
            entries.retain(|entry| entry.status != Status::Deleted);
            let gone = entries
                .extract_if(.., |it| holds(&it.file) || replaced.contains(&identity(&it.file)));
            removed.extend(gone.map(|entry| entry.file));
            replacements.list(entries).await?;
        }
        replacements.finish_snapshot(snapshot, head.schema_id, refs, [&added, &removed]).await
    }

    /// Writes the task's live rows, except the erased ones, to new files of the same partition.
    async fn rewrite(&mut self, head: &Head<'_>, task: FileTask) -> Result<Vec<DataFile>> {
        let Head { request, findings, traces, schema_id, .. } = *head;
        let key = RewriteKey {
            path: task.file().path.clone(),
            deletes: task.deletes().iter().map(|it| identity(it.file())).collect(),
            schema_id,
            has_row_ids: task.file().first_row_id.is_some(),
        };
        if let Some(files) = self.done.get(&key) {
            return Ok(files.clone());
        }
        let layout = layout_of(&findings.metadata, task.file(), schema_id)?;
        let schema = with_lineage(&layout);
        let live = traces.reader.positions(ChosenRows::all(task.clone())).await?;
        let kept = live - &*traces.matches_in(&key.path).unwrap_or_default();
        let columns = Selection::of(schema.fields().iter().cloned().map(Into::into).collect())?;
        let rows = traces.reader.read(&columns, Vec::from_iter(ChosenRows::at(task, kept)));
        let writer =
            FileWriter::new(request.table.context(), &layout, &schema, request.options.clone())?;
        let written = writer.write_all(rows).await?;
        self.new_files.add(written.new_files.release());
        Ok(self.done.entry(key).or_insert(written.files).clone())
    }

    /// Commits, and then deletes the new files that only an earlier attempt needed.
    pub(super) async fn commit(
        &mut self,
        replacements: Replacements,
        lost: Vec<i64>,
        claim: Claim,
    ) -> Result<()> {
        // Take the new files off the list for cleanup first. Once sent, the commit may land even if
        // this future is dropped.
        let mut written = self.new_files.release();
        let outcome = replacements.commit(lost, claim).await;
        let may_have_landed =
            outcome.as_ref().err().is_none_or(|it| it.kind() == ErrorKind::CommitUnknown);
        written.retain(|path| !(may_have_landed && self.used.contains(path)));
        self.new_files.add(written);
        if may_have_landed {
            self.done.clear();
            self.new_files.remove().await;
        }
        outcome
    }
}

async fn deleted_rows(traces: &Traces, task: FileTask) -> Result<RoaringTreemap> {
    let undeleted = task.clone().with_deletes_in(&DeleteIndex::default());
    let all = traces.reader.positions(ChosenRows::all(undeleted)).await?;
    Ok(all - traces.reader.positions(ChosenRows::all(task)).await?)
}

/// Returns a copy of `metadata` whose current schema is `schema_id`, and whose default partition
/// spec and sort order are those of `file`. A writer then lays the rows out as they were in `file`.
fn layout_of(metadata: &TableMetadata, file: &DataFile, schema_id: i32) -> Result<TableMetadata> {
    let mut layout = metadata.clone();
    layout.apply(&Update::SetCurrentSchema { schema_id }, 0)?;
    layout.apply(&Update::SetDefaultSpec { spec_id: file.spec_id }, 0)?;
    let has_source =
        |id: Option<i32>| id.is_some_and(|id| layout.schema().column_by_id(id).is_some());
    let order = metadata.sort_orders().iter().find(|order| {
        Some(order.order_id) == file.sort_order_id
            && order.fields.iter().all(|it| has_source(it.source_id))
    });
    let sort_order_id = order.map_or(0, |order| order.order_id);
    layout.apply(&Update::AddSortOrder { sort_order: SortOrder::default() }, 0)?;
    layout.apply(&Update::SetDefaultSortOrder { sort_order_id }, 0)?;
    Ok(layout)
}

fn entry(file: DataFile, sequence_number: i64) -> ManifestEntry {
    let mut entry = ManifestEntry::added(file);
    entry.sequence_number = Some(sequence_number);
    entry.file_sequence_number = Some(sequence_number);
    entry
}

fn identity(file: &DataFile) -> Identity {
    (file.path.clone(), file.content_offset)
}
