//! A folder and a store to put files in, and a table to load them into.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use growler::arrow::array::RecordBatch;
use growler::object_store::memory::InMemory;
use growler::object_store::{ObjectStore, ObjectStoreExt};
use growler::{Options, Result, Table, TryStreamExt};
use growler_files::{CsvEncoder, Input, Loaded, NewOnly, OnNote, ReadOptions};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

/// A name that starts with `mem://` is in the store, and any other in the folder.
pub(crate) struct Place {
    folder: TempDir,
    pub(crate) store: Arc<dyn ObjectStore>,
    notes: Arc<Mutex<Vec<String>>>,
}

impl Place {
    pub(crate) fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("files").tempdir().unwrap();
        Self { folder, store: Arc::new(InMemory::new()), notes: Arc::default() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        if name.contains("://") { name.into() } else { self.folder.path().join(name) }
    }

    pub(crate) async fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        match name.strip_prefix("mem://b/") {
            Some(key) => {
                let key = growler::object_store::path::Path::parse(key).unwrap();
                self.store.put(&key, bytes.as_ref().to_vec().into()).await.unwrap();
            }
            None => {
                fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
                fs::write(self.path(name), bytes).unwrap();
            }
        }
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn storage(&self) -> Options {
        Options::new().store("mem://b", self.store.clone())
    }

    pub(crate) fn options(&self) -> ReadOptions {
        let notes = self.notes.clone();
        let on_note = OnNote::new(move |text| notes.lock().unwrap().push(text.to_owned()));
        ReadOptions { storage: self.storage(), on_note, ..Default::default() }
    }

    /// Options that load each file once, however young it is.
    pub(crate) fn new_only(&self, settings: NewOnly) -> ReadOptions {
        ReadOptions {
            new_only: Some(NewOnly { min_age: Duration::ZERO, ..settings }),
            ..self.options()
        }
    }

    /// The notes since the last call.
    pub(crate) fn notes(&self) -> String {
        std::mem::take(&mut *self.notes.lock().unwrap()).join("\n")
    }

    pub(crate) async fn table(&self, columns: &str) -> Table {
        Table::create(tempfile::tempdir_in(&self.folder).unwrap().keep(), columns).await.unwrap()
    }

    pub(crate) async fn input(&self, source: &str, options: ReadOptions) -> Result<Input> {
        Input::open([self.path(source)], options).await
    }

    pub(crate) async fn append(
        &self,
        table: &Table,
        source: &str,
        options: ReadOptions,
    ) -> Result<Loaded> {
        self.input(source, options).await?.load().append(table).await
    }

    /// Makes a table of the source's columns and rows.
    pub(crate) async fn create(&self, source: &str, options: ReadOptions) -> Result<Table> {
        let input = self.input(source, options).await?;
        let table =
            Table::create(tempfile::tempdir_in(&self.folder)?.keep(), input.schema().await?)
                .await?;
        input.load().append(&table).await.map(|_| table)
    }
}

pub(crate) async fn batches(table: &Table) -> Vec<RecordBatch> {
    table.refresh().await.unwrap();
    table.scan().read().try_collect().await.unwrap()
}

/// The table's rows as lines of CSV, sorted.
pub(crate) async fn rows(table: &Table) -> Vec<String> {
    let mut lines = Vec::new();
    for batch in batches(table).await {
        let text = String::from_utf8(CsvEncoder::new(false).rows(&batch).unwrap()).unwrap();
        lines.extend(text.lines().map(str::to_owned));
    }
    lines.sort();
    lines
}

pub(crate) fn parquet(batch: &RecordBatch, rows_per_group: usize) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(rows_per_group));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: Result<T>, parts: &[&str]) {
    let message = outcome.err().expect("it succeeded").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} in {message}");
}
