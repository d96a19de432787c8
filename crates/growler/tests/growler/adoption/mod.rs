//! Adopting a folder of Parquet files.

mod again;
mod columns;
mod names;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use growler::{Adopt, Table};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::support::{LOCATION, Warehouse, numbered};

/// A folder in a store of its own, and the warehouse of the table that adopts it.
#[derive(Default)]
struct Lake {
    store: Arc<InMemory>,
    warehouse: Warehouse,
}

impl Lake {
    /// With a file of one row for each path, whose ids count from 1.
    async fn of(paths: &[&str]) -> Self {
        let lake = Self::default();
        for (id, path) in (1..).zip(paths) {
            lake.put(path, numbered([id])).await;
        }
        lake
    }

    async fn put(&self, path: &str, batch: RecordBatch) {
        self.put_with(path, batch, WriterProperties::builder()).await;
    }

    async fn put_with(&self, path: &str, batch: RecordBatch, how: WriterPropertiesBuilder) {
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(how.build())).unwrap();
        writer.write(&batch).unwrap();
        self.put_bytes(path, writer.into_inner().unwrap()).await;
    }

    async fn put_bytes(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.store.put(&key(path), bytes.into().into()).await.unwrap();
    }

    async fn remove(&self, path: &str) {
        self.store.delete(&key(path)).await.unwrap();
    }

    /// Each file's name, size, time and tag.
    async fn state(&self) -> Vec<object_store::ObjectMeta> {
        self.store.list(None).try_collect().await.unwrap()
    }

    fn options(&self) -> growler::Options {
        self.warehouse.options().store("memory://lake", self.store.clone())
    }

    fn adopt(&self) -> Adopt {
        Table::adopt("memory://lake/folder", LOCATION).options(self.options())
    }

    async fn table(&self) -> Table {
        self.adopt().await.unwrap().table.unwrap()
    }
}

fn key(path: &str) -> Path {
    Path::parse(format!("folder/{path}")).unwrap()
}

fn describe(table: &Table) -> String {
    let schema = table.schema();
    Vec::from_iter(schema.fields().iter().map(|it| format!("{} {}", it.name, it.ty))).join(", ")
}

async fn planned(table: &Table, filter: &str) -> usize {
    table.scan().filter(filter).plan().await.unwrap().tasks().len()
}
