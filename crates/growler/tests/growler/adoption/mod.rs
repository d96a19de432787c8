//! Adopting a folder of Parquet files.

mod again;
mod columns;
mod copies;
mod in_place;
mod names;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use futures::TryStreamExt;
use growler::{Adopt, FormatVersion, Table};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::support::{LOCATION, Warehouse, numbered};

const WAYS: [(FormatVersion, &str); 3] = [
    (FormatVersion::V1, "copy-on-write"),
    (FormatVersion::V2, "merge-on-read"),
    (FormatVersion::V3, "merge-on-read"),
];

/// A folder in a store of its own, and the warehouse of the table that adopts it.
#[derive(Default)]
struct Lake {
    store: Arc<InMemory>,
    warehouse: Warehouse,
}

impl Lake {
    /// A folder with a file of one row for each path, whose ids count from 1.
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
        self.adopt().await.unwrap().table().unwrap()
    }

    async fn edit_ledgers(&self, edit: impl Fn(RecordBatch) -> RecordBatch) {
        for name in self.warehouse.files().await.iter().filter(|it| it.contains("_adopted")) {
            let stored = ParquetRecordBatchReader::try_new(self.warehouse.read(name).await, 1000);
            let rows = edit(stored.unwrap().next().unwrap().unwrap());
            let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
            writer.write(&rows).unwrap();
            self.warehouse.write(name, writer.into_inner().unwrap()).await;
        }
    }

    /// Gives the first file of each ledger another stamp.
    async fn restamp_ledgers(&self, stamp: &str) {
        self.edit_ledgers(|rows| {
            let mut columns = rows.columns().to_vec();
            let others = rows.column(1).as_string::<i32>().iter().skip(1);
            columns[1] = Arc::new(StringArray::from_iter([Some(stamp)].into_iter().chain(others)));
            RecordBatch::try_new(rows.schema(), columns).unwrap()
        })
        .await;
    }

    /// Removes from the table's ledgers and properties all that release 0.1.0 did not write.
    async fn as_first_released(&self) -> Table {
        self.edit_ledgers(|rows| rows.project(&[0, 1, 2, 3]).unwrap()).await;
        let unset = |json: &mut serde_json::Value| {
            for key in ["gc.enabled", "growler.gc-disabled-by", "growler.adopted-versions"] {
                json["properties"].as_object_mut().unwrap().remove(key).unwrap();
            }
        };
        self.warehouse.edit_metadata(unset).await;
        Table::open_with(LOCATION, self.options()).await.unwrap()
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
