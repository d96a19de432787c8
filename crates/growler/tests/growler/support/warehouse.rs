//! One table in memory, and its files as another program would see and change them.

use std::sync::Arc;

use bytes::Bytes;
use growler::{
    CreateTable, Limits, ManifestFile, Options, Result, Table, TableSchema, TryStreamExt,
};
use growler_format::manifest::{ManifestEntry, ManifestReader};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value as Json;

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
