//! Finding the files of a table that hold a trace of the rows to be erased.
//!
//! A *holder* is a file with such a trace. Files never change, so what is learnt about a file is
//! cached for the later rounds of the erasure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::manifest::{Content, DataFile, ManifestContent, ManifestFile, ManifestReader};
use growler_format::properties::NAME_MAPPING;
use growler_format::{Result, Schema, Snapshot, TableMetadata, Transform, Update, puffin};
use growler_plan::{DeleteIndex, Filter, Planner, ScanMetrics};
use roaring::RoaringTreemap;

use super::Erase;
use super::summaries::names_a_value;
use crate::batch::with_optional_fields;
use crate::commit::TableOperations;
use crate::io::storage::if_found;
use crate::maintain::progress::Reporter;
use crate::maintain::sweep::FileKind;
use crate::read::{ChosenRows, RowReader, read_positions};

const FILES_AT_ONCE: usize = 8;

/// The holders in one version of a table.
pub(super) struct Findings {
    pub(super) metadata: Arc<TableMetadata>,
    /// Every data file, delete file, manifest and manifest list with a trace, by its location.
    pub(super) holders: BTreeMap<String, FileKind>,
    pub(super) snapshots: BTreeSet<i64>,
    /// The number of data files that exist and hold matching rows.
    pub(super) data_files: u64,
}

pub(super) struct Traces {
    table: TableOperations,
    reporter: Reporter,
    filter: Filter,
    /// The table's schema when the erasure began. The filter is always bound to this schema.
    schema: Arc<Schema>,
    pub(super) reader: RowReader,
    /// Whether a partition value, and so a path, can show a value that the filter tests.
    pub(super) paths_show_values: bool,
    /// A note for each column of the filter whose name a dropped column once had.
    pub(super) notes: BTreeSet<String>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Each snapshot's manifests, as indexes into `manifests`.
    lists: HashMap<i64, Vec<u32>>,
    manifests: Vec<Manifest>,
    positions: HashMap<String, u32>,
    /// The positions of the matching rows of each file that was read. `None` if the file is gone.
    matches: HashMap<String, Option<Arc<RoaringTreemap>>>,
    /// The paths of the data files that each position delete file or Puffin file refers to. `None`
    /// if the delete file is gone.
    named: HashMap<String, Option<Vec<String>>>,
}

#[derive(Clone)]
struct Manifest {
    listed: ManifestFile,
    /// The manifest's files, live or not, that may hold a trace. `None` until the manifest is read.
    suspects: Option<Arc<Vec<DataFile>>>,
}

impl Traces {
    pub(super) async fn new(request: &Erase) -> Result<Self> {
        let table = &request.table;
        table.catch_up().await?;
        let metadata = table.metadata();
        let mut traces = Self {
            table: table.clone(),
            reporter: request.reporter.clone(),
            filter: request.filter.clone(),
            schema: metadata.schema().clone(),
            reader: RowReader::new(table.read_source()),
            paths_show_values: false,
            notes: BTreeSet::new(),
            known: Mutex::default(),
        };
        let tested = traces.planner(&metadata).await?.filter().field_ids();
        traces.paths_show_values = metadata.specs().iter().flat_map(|it| &it.fields).any(|field| {
            matches!(field.transform, Transform::Identity | Transform::Truncate(_))
                && field.source_id.is_some_and(|id| tested.contains(&id))
        });
        let names = Vec::from_iter(
            tested.iter().filter_map(|id| Some(traces.schema.column_by_id(*id)?.name())),
        );
        for old in metadata.schemas().iter().flat_map(|schema| schema.columns()) {
            if traces.schema.column_by_id(old.field.id).is_none() && names.contains(&old.name()) {
                traces.notes.insert(format!(
                    "a dropped column was also named `{}`, and the filter does not apply to it; its values go \
                     once every file is compacted and the older snapshots have expired",
                    old.name()
                ));
            }
        }
        Ok(traces)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn planner(&self, metadata: &Arc<TableMetadata>) -> Result<Arc<Planner>> {
        self.bind(metadata.clone(), self.schema.clone(), self.filter.clone()).await
    }

    pub(super) async fn planner_of_all(
        &self,
        metadata: &Arc<TableMetadata>,
    ) -> Result<Arc<Planner>> {
        self.bind(metadata.clone(), self.schema.clone(), Filter::default()).await
    }

    /// Returns a planner for files that may lack field ids or some of the table's columns.
    pub(super) async fn lenient_planner(&self, metadata: &TableMetadata) -> Result<Arc<Planner>> {
        let mut mapping = metadata.name_mapping()?.unwrap_or_default();
        mapping.cover(self.schema.fields());
        let updates =
            [(NAME_MAPPING.key.to_owned(), serde_json::json!(mapping).to_string())].into();
        let mut metadata = metadata.clone();
        metadata.apply(&Update::SetProperties { updates }, 0)?;
        let schema = with_optional_fields(&self.schema);
        self.bind(Arc::new(metadata), schema.into(), self.filter.clone()).await
    }

    async fn bind(
        &self,
        metadata: Arc<TableMetadata>,
        schema: Arc<Schema>,
        filter: Filter,
    ) -> Result<Arc<Planner>> {
        let limits = self.table.limits();
        let binding = move || Planner::new(metadata, schema, &filter, limits);
        Ok(Arc::new(self.table.runtime().compute(binding).await?.for_rewriting()))
    }

    /// Finds the holders in the version that the table has loaded.
    pub(super) async fn survey(&self) -> Result<Findings> {
        let metadata = self.table.metadata();
        let planner = self.planner(&metadata).await?;
        let manifests = self.read_manifests(&metadata, &planner).await?;
        let mut suspects = BTreeMap::new();
        for file in manifests.values().flat_map(|it| it.suspects.iter().flat_map(|it| it.iter())) {
            suspects.entry(&file.path).or_insert(file);
        }
        let of_kind =
            |content| Vec::from_iter(suspects.values().copied().filter(|it| it.content == content));

        let mut holders = BTreeMap::new();
        let data = self.holding(&planner, of_kind(Content::Data)).await?;
        let data_files = data.iter().filter(|path| self.matches_in(path).is_some()).count() as u64;
        holders.extend(data.into_iter().map(|path| (path, FileKind::Data)));
        let keys = of_kind(Content::EqualityDeletes);
        let mut deletes = Vec::new();
        if !keys.is_empty() {
            deletes = self.holding(&*self.lenient_planner(&metadata).await?, keys).await?;
            deletes.extend(self.deleting_by_key(&metadata, &manifests, &holders).await?);
        }
        for file in of_kind(Content::PositionDeletes) {
            deletes.extend(self.names_a_holder(&planner, file).await?.then(|| file.path.clone()));
        }
        holders.extend(deletes.into_iter().map(|path| (path, FileKind::Deletes)));

        let with_traces: HashSet<u32> =
            manifests.iter().filter(|(_, it)| it.lists_any(&holders)).map(|(at, _)| *at).collect();
        let mut snapshots = BTreeSet::new();
        let known = self.known();
        let metadata_files = with_traces.iter().map(|at| &manifests[at].listed.path);
        holders.extend(metadata_files.map(|path| (path.clone(), FileKind::Metadata)));
        for snapshot in metadata.snapshots() {
            if known.lists[&snapshot.snapshot_id].iter().any(|at| with_traces.contains(at))
                || names_a_value(&metadata, snapshot, planner.filter(), &self.table.limits())
            {
                snapshots.insert(snapshot.snapshot_id);
                holders.extend(snapshot.manifest_list.clone().map(|it| (it, FileKind::Metadata)));
            }
        }
        Ok(Findings { metadata: metadata.clone(), holders, snapshots, data_files })
    }

    /// Returns the manifests of all snapshots, each with its files that may hold a trace.
    async fn read_manifests(
        &self,
        metadata: &Arc<TableMetadata>,
        planner: &Arc<Planner>,
    ) -> Result<BTreeMap<u32, Manifest>> {
        let is_new = |it: &&Arc<Snapshot>| !self.known().lists.contains_key(&it.snapshot_id);
        let new = Vec::from_iter(metadata.snapshots().iter().filter(is_new).cloned());
        let mut step = self.reporter.stage("reading manifest lists", Some(new.len()));
        let lists = stream::iter(new).map(|snapshot| async move {
            let (list, _) = self.table.context().manifest_list(metadata, &snapshot).await?;
            Ok::<_, growler_format::Error>((snapshot.snapshot_id, list))
        });
        let mut lists = lists.buffered(FILES_AT_ONCE).boxed();
        while let Some((id, list)) = lists.try_next().await? {
            step();
            let mut known = self.known();
            let positions = list.into_iter().map(|manifest| known.position_of(manifest)).collect();
            known.lists.insert(id, positions);
        }

        let mut manifests = BTreeMap::new();
        let mut unread = Vec::new();
        for snapshot in metadata.snapshots() {
            let known = self.known();
            for at in &known.lists[&snapshot.snapshot_id] {
                let manifest = &known.manifests[*at as usize];
                if manifests.contains_key(at) {
                    continue;
                }
                if manifest.suspects.is_none() && may_list_traces(planner, &manifest.listed)? {
                    unread.push((*at, manifest.listed.clone()));
                }
                manifests.insert(*at, manifest.clone());
            }
        }
        let (positions, unread): (Vec<u32>, Vec<_>) = unread.into_iter().unzip();
        let mut step = self.reporter.stage("reading manifests", Some(unread.len()));
        let mut decoded = self.suspects_in(metadata, planner, unread).zip(stream::iter(positions));
        while let Some((suspects, at)) = decoded.next().await {
            step();
            let mut known = self.known();
            known.manifests[at as usize].suspects = Some(Arc::new(suspects?));
            manifests.insert(at, known.manifests[at as usize].clone());
        }
        Ok(manifests)
    }

    /// Yields, for each manifest, its files that may hold a trace. Every deletion vector is
    /// included, since another vector in the same Puffin file may refer to a holder.
    pub(super) fn suspects_in(
        &self,
        metadata: &Arc<TableMetadata>,
        planner: &Arc<Planner>,
        manifests: Vec<ManifestFile>,
    ) -> stream::BoxStream<'static, Result<Vec<DataFile>>> {
        let (metadata, planner, limits) = (metadata.clone(), planner.clone(), self.table.limits());
        self.table.context().decode_manifests(manifests, move |manifest, bytes| {
            let entries = ManifestReader::new(&metadata, &limits).entries(manifest, &bytes)?;
            let files = entries.into_iter().map(|entry| entry.file);
            let mut suspects = Vec::from_iter(
                files.filter(|file| file.is_deletion_vector() || planner.may_match(file)),
            );
            suspects
                .iter_mut()
                .filter(|it| it.content == Content::Data)
                .for_each(|it| it.columns = Vec::new());
            Ok(suspects)
        })
    }

    /// Returns the paths of the files that have a matching row, deleted or not. A file that is gone
    /// counts too, since its bounds and partition may have come from such a row.
    pub(super) async fn holding(
        &self,
        planner: &Planner,
        files: Vec<&DataFile>,
    ) -> Result<Vec<String>> {
        let unread = files.iter().filter(|file| !self.known().matches.contains_key(&file.path));
        let unread = Vec::from_iter(unread.map(|file| (*file).clone()));
        let mut step = self.reporter.stage("searching files", Some(unread.len()));
        let searches = stream::iter(unread).map(|file| async move {
            let path = file.path.clone();
            let task = planner.task_for_new_file(file)?.filtered(planner.filter());
            let positions = if_found(self.reader.positions(ChosenRows::all(task)).await)?;
            self.known().matches.insert(path, positions.map(Arc::new));
            Ok::<_, growler_format::Error>(())
        });
        let mut searches = searches.buffered(self.table.runtime().threads().max(4)).boxed();
        while searches.try_next().await?.is_some() {
            step();
        }
        let known = self.known();
        let holds =
            |file: &&DataFile| known.matches[&file.path].as_ref().is_none_or(|it| !it.is_empty());
        Ok(files.into_iter().filter(holds).map(|file| file.path.clone()).collect())
    }

    /// Returns the positions of the matching rows in a file that has been searched. Returns `None`
    /// if there are none, or if the file is gone.
    pub(super) fn matches_in(&self, path: &str) -> Option<Arc<RoaringTreemap>> {
        self.known().matches.get(path)?.clone().filter(|it| !it.is_empty())
    }

    /// Returns the equality delete files that delete a matching row, and so hold that row's key.
    async fn deleting_by_key(
        &self,
        metadata: &Arc<TableMetadata>,
        manifests: &BTreeMap<u32, Manifest>,
        holders: &BTreeMap<String, FileKind>,
    ) -> Result<Vec<String>> {
        let planner = self.planner(metadata).await?;
        let listed = |is_wanted: &dyn Fn(&Manifest) -> bool| {
            Vec::from_iter(
                manifests.values().filter(|it| is_wanted(it)).map(|it| it.listed.clone()),
            )
        };
        let of_deletes = listed(&|it| it.listed.content == ManifestContent::Deletes);
        let of_holders = listed(&|it| it.lists_any(holders));
        let context = self.table.context();
        let decoder = planner.clone();
        let deletes = context.decode_manifests(of_deletes, move |manifest, bytes| {
            decoder.deletes(manifest, &bytes, &mut ScanMetrics::default())
        });
        let mut deletes = deletes.try_concat().await?;
        let mut seen = HashSet::default();
        deletes.retain(|it| {
            it.file().content == Content::EqualityDeletes && seen.insert(it.file().path.clone())
        });
        let index = DeleteIndex::new(metadata, deletes)?;
        let mut tasks = context.decode_manifests(of_holders, move |manifest, bytes| {
            planner.tasks(manifest, &bytes, &index, &mut ScanMetrics::default())
        });
        let mut found = BTreeSet::new();
        while let Some(tasks) = tasks.try_next().await? {
            for task in tasks {
                let path = &task.file().path;
                let Some(matches) = self.matches_in(path).filter(|_| seen.insert(path.clone()))
                else {
                    continue;
                };
                for delete in task.deletes() {
                    let alone = DeleteIndex::new(metadata, [delete.as_ref().clone()])?;
                    let rows = ChosenRows {
                        task: task.clone().with_deletes_in(&alone),
                        positions: Some(matches.clone()),
                    };
                    let path = &delete.file().path;
                    if !found.contains(path)
                        && self.reader.positions(rows).await?.len() < matches.len()
                    {
                        found.insert(path.clone());
                    }
                }
            }
        }
        Ok(found.into_iter().collect())
    }

    /// Whether a position delete file or a Puffin file refers to a data file that holds a trace, or
    /// to a missing one that may have held a trace.
    async fn names_a_holder(&self, planner: &Planner, file: &DataFile) -> Result<bool> {
        let known = self.known().named.get(&file.path).cloned();
        let named = match known {
            Some(named) => named,
            None => if_found(self.named_by(file).await)?,
        };
        self.known().named.insert(file.path.clone(), named.clone());
        let Some(paths) = named else {
            return Ok(self.paths_show_values && planner.may_match(file));
        };
        for path in paths {
            let found = self.known().matches.get(&path).cloned();
            let holds = match found {
                Some(matches) => matches.is_none_or(|it| !it.is_empty()),
                None => self.paths_show_values && self.table.storage().stat(&path).await?.is_none(),
            };
            if holds {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn named_by(&self, file: &DataFile) -> Result<Vec<String>> {
        if file.is_deletion_vector() {
            let bytes = self.table.storage().read(&file.path).await?;
            let footer = puffin::Footer::read(&bytes, &self.table.limits())
                .map_err(|it| it.in_file(&file.path))?;
            return Ok(footer
                .blobs
                .iter()
                .filter_map(|it| it.data_file().map(str::to_owned))
                .collect());
        }
        match file.deleted_data_file() {
            Some(path) => Ok(vec![String::from_utf8_lossy(path).into_owned()]),
            None => Ok(read_positions(self.table.context(), file).await?.into_keys().collect()),
        }
    }
}

impl Known {
    fn position_of(&mut self, listed: ManifestFile) -> u32 {
        *self.positions.entry(listed.path.clone()).or_insert_with(|| {
            self.manifests.push(Manifest { listed, suspects: None });
            self.manifests.len() as u32 - 1
        })
    }
}

impl Manifest {
    fn lists_any(&self, holders: &BTreeMap<String, FileKind>) -> bool {
        self.suspects.iter().any(|files| files.iter().any(|file| holders.contains_key(&file.path)))
    }
}

/// Whether a manifest may list a file with a trace, and so must be read. A manifest without live
/// files is not skipped, since its partition ranges also cover its removed files.
pub(super) fn may_list_traces(planner: &Planner, manifest: &ManifestFile) -> Result<bool> {
    let mut uncounted = manifest.clone();
    uncounted.files = Default::default();
    let kept =
        planner.manifests(&Snapshot::default(), vec![uncounted], &mut ScanMetrics::default())?;
    Ok(manifest.content == ManifestContent::Deletes || !kept.data.is_empty())
}
