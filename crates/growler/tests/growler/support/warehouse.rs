//! One table in memory, and its files as another program would see and change them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use bytes::Bytes;
use growler::{
    CreateTable, DataFile, Limits, ManifestFile, Options, RefKind, Result, Scan, ScanMetrics,
    Snapshot, SnapshotRef, Table, TableSchema, TryStreamExt,
};
use growler_format::Update;
use growler_format::manifest::{
    ManifestEntry, ManifestReader, write_manifest, write_manifest_list,
};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::file::properties::WriterPropertiesBuilder;
use serde_json::Value as Json;
use uuid::Uuid;

use super::store::TestStore;

const ROOT: &str = "memory://warehouse";
pub(crate) const LOCATION: &str = "memory://warehouse/table";

/// Its methods take a file's whole location or its path within the table, and count as no request.
#[derive(Clone, Default)]
pub(crate) struct Warehouse {
    pub(crate) store: TestStore,
}

impl Warehouse {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn options(&self) -> Options {
        Options::new().store(ROOT, Arc::new(self.store.clone()))
    }

    pub(crate) fn create(&self, schema: impl Into<TableSchema>) -> CreateTable {
        Table::create(LOCATION, schema).options(self.options())
    }

    pub(crate) async fn try_open(&self) -> Result<Table> {
        Table::open_with(LOCATION, self.options()).await
    }

    /// A new handle, which shares nothing with the others.
    pub(crate) async fn open(&self) -> Table {
        self.try_open().await.unwrap()
    }

    /// A new handle that plans from the manifests alone.
    pub(crate) async fn open_without_index(&self) -> Table {
        Table::open_with(LOCATION, self.options().use_index(false).cache_size(0)).await.unwrap()
    }

    /// The paths of all files within the table, sorted.
    pub(crate) async fn files(&self) -> Vec<String> {
        let files = self.store.inner.list(None);
        let paths = files.map_ok(|file| file.location.as_ref()["table/".len()..].to_owned());
        paths.try_collect().await.unwrap()
    }

    pub(crate) async fn read(&self, file: &str) -> Bytes {
        self.store.inner.get(&key(file)).await.unwrap().bytes().await.unwrap()
    }

    pub(crate) async fn write(&self, file: &str, bytes: impl Into<Bytes>) {
        self.store.inner.put(&key(file), bytes.into().into()).await.unwrap();
    }

    pub(crate) async fn remove(&self, file: &str) {
        self.store.inner.delete(&key(file)).await.unwrap();
    }

    /// The version that the hint names.
    pub(crate) async fn hint(&self) -> u64 {
        str::from_utf8(&self.read("metadata/version-hint.text").await).unwrap().parse().unwrap()
    }

    pub(crate) async fn metadata(&self) -> Json {
        let file = format!("metadata/v{}.metadata.json", self.hint().await);
        serde_json::from_slice(&self.read(&file).await).unwrap()
    }

    /// Commits a change to the metadata's JSON as the next version.
    pub(crate) async fn edit_metadata(&self, edit: impl FnOnce(&mut Json)) {
        let (mut metadata, next) = (self.metadata().await, self.hint().await + 1);
        edit(&mut metadata);
        self.write(&format!("metadata/v{next}.metadata.json"), metadata.to_string()).await;
        self.write("metadata/version-hint.text", next.to_string()).await;
    }

    /// Writes a Parquet file as another program would, with no metrics. `ids` are the field ids of
    /// its columns; with none, it has none.
    pub(crate) async fn parquet(
        &self,
        batch: RecordBatch,
        ids: &[i32],
        properties: WriterPropertiesBuilder,
    ) -> DataFile {
        let fields = batch.schema_ref().fields().iter().enumerate().map(|(index, field)| {
            let id =
                ids.get(index).map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
            field.as_ref().clone().with_metadata(id.into_iter().collect())
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let mut writer =
            ArrowWriter::try_new(Vec::new(), schema, Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();

        let mut file = DataFile::default();
        file.path = format!("{LOCATION}/data/{}.parquet", Uuid::new_v4());
        (file.record_count, file.file_size) = (batch.num_rows() as i64, bytes.len() as i64);
        self.write(&file.path, bytes).await;
        file
    }

    /// Commits a snapshot that adds `files`, each in a manifest of its own, and opens the result.
    pub(crate) async fn commit(&self, files: impl IntoIterator<Item = DataFile>) -> Table {
        self.commit_manifests(files.into_iter().map(|file| vec![file])).await
    }

    /// Like [`Self::commit`], with one manifest for each group of files.
    pub(crate) async fn commit_manifests(
        &self,
        groups: impl IntoIterator<Item = Vec<DataFile>>,
    ) -> Table {
        let table = self.open().await;
        let (mut metadata, mut snapshot) = ((*table.metadata()).clone(), Snapshot::default());
        let id = 1 + metadata.snapshots().len() as i64;
        snapshot.snapshot_id = id;
        snapshot.schema_id = Some(metadata.schema().id());
        snapshot.parent_snapshot_id = metadata.current_snapshot().map(|it| it.snapshot_id);
        snapshot.sequence_number = metadata.next_sequence_number();
        snapshot.first_row_id = metadata.next_row_id();
        snapshot.added_rows = snapshot.first_row_id.map(|_| 0);
        snapshot.timestamp_ms = metadata.last_updated_ms();
        snapshot.summary.insert("operation".to_owned(), "overwrite".to_owned());
        snapshot.manifest_list = Some(format!("{LOCATION}/metadata/snap-{id}.avro"));

        let mut all = if id == 1 { Vec::new() } else { manifests(&table).await };
        for files in groups {
            let entries = Vec::from_iter(files.into_iter().map(ManifestEntry::added));
            let path = format!("{LOCATION}/metadata/{id}-m{}.avro", all.len());
            let written = write_manifest(&metadata, path, id, &entries);
            let (mut manifest, bytes) = written.unwrap();
            manifest.assign_sequence_number(snapshot.sequence_number);
            self.write(&manifest.path, bytes).await;
            all.push(manifest);
        }
        let list = write_manifest_list(&metadata, &snapshot, &all).unwrap();
        self.write(snapshot.manifest_list.as_ref().unwrap(), list).await;

        let reference = SnapshotRef::new(RefKind::Branch, id);
        metadata.apply(&Update::AddSnapshot { snapshot: Arc::new(snapshot) }, 0).unwrap();
        metadata.apply(&Update::SetSnapshotRef { ref_name: "main".into(), reference }, 0).unwrap();
        let next = serde_json::from_slice(&metadata.to_bytes().unwrap()).unwrap();
        self.edit_metadata(|json| *json = next).await;
        self.open().await
    }

    pub(crate) async fn entries(&self, table: &Table, of: &ManifestFile) -> Vec<ManifestEntry> {
        let bytes = self.read(&of.path).await;
        ManifestReader::new(&table.metadata(), &Limits::default()).entries(of, &bytes).unwrap()
    }
}

/// The manifests of the current snapshot.
pub(crate) async fn manifests(table: &Table) -> Vec<ManifestFile> {
    table.manifests(table.metadata().current_snapshot().unwrap()).await.unwrap()
}

fn key(file: &str) -> Path {
    Path::parse(format!("table/{}", file.strip_prefix(&format!("{LOCATION}/")).unwrap_or(file)))
        .unwrap()
}

/// Asserts that two scans have the same tasks and Java's counters. Returns the first one's metrics.
pub(crate) async fn assert_same_plans(scan: Scan, expected: Scan, context: &str) -> ScanMetrics {
    let found = scan.plan().await.unwrap_or_else(|error| panic!("{context}: {error}"));
    let expected = expected.plan().await.unwrap();
    let first_difference = found.tasks().iter().zip(expected.tasks()).find(|(a, b)| a != b);
    assert_eq!(
        (found.tasks().len(), first_difference),
        (expected.tasks().len(), None),
        "{context}"
    );
    let [counters, expected] = [&found, &expected].map(|plan| {
        let mut metrics = plan.metrics().clone();
        metrics.total_planning_duration = Default::default();
        metrics.metadata_bytes_read = 0;
        metrics.indexed_manifests = 0;
        metrics
    });
    assert_eq!(counters, expected, "{context}");
    found.metrics().clone()
}
