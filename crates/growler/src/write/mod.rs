//! From rows to data files.
//!
//! ```text
//! admit (conform, transform) → buffer (group by partition) → spill → sort → encode → upload
//! ```

mod admit;
mod buffer;
mod encode;
mod files;
mod input;
mod job;
mod metrics;
mod options;
mod partition;
mod settings;
mod sort;
mod spill;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use growler_format::Result;
use serde::Serialize;

pub(crate) use files::{FileWriter, Written};
pub use input::IntoBatches;
pub use options::{Progress, WriteOptions};
pub(crate) use settings::Settings;

use crate::Table;
use crate::batch::to_batch;
use crate::commit::{self, Commit};

/// Structs serialised at a time. They are borrowed, so that happens on the caller's thread.
const STRUCTS_AT_ONCE: usize = 2048;

impl Table {
    /// Adds rows in one commit. Await the result to do it.
    ///
    /// Columns match by name, and a value is converted only without loss. If anything fails,
    /// nothing is committed and the files written so far are removed.
    pub fn append<Form>(&self, batches: impl IntoBatches<Form>) -> Append {
        Append {
            table: self.clone(),
            batches: batches.into_batches(),
            options: WriteOptions::new(),
        }
    }

    /// Adds structs in one commit. Fields match columns by name.
    ///
    /// Times, UUIDs and decimals must serialise as text, as those of `chrono`, `jiff`, `uuid` and
    /// `rust_decimal` do.
    pub async fn append_rows<T: Serialize>(
        &self,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<Commit> {
        let (mut writer, mut rows) = (self.writer(), rows.into_iter().peekable());
        while rows.peek().is_some() {
            let batch =
                to_batch(&rows.by_ref().take(STRUCTS_AT_ONCE).collect::<Vec<_>>(), &self.schema());
            if let Err(error) = async { writer.write(batch?).await }.await {
                writer.abort().await;
                return Err(error);
            }
        }
        writer.commit().await
    }

    /// A writer that takes rows bit by bit, and commits when it is told to.
    pub fn writer(&self) -> Writer {
        self.writer_with(WriteOptions::new())
    }

    /// Like [`Table::writer`], with settings.
    pub fn writer_with(&self, options: WriteOptions) -> Writer {
        Writer { table: self.clone(), options, files: None }
    }
}

/// An append about to happen. Awaiting it gives the [`Commit`].
#[must_use = "nothing is written until this is awaited"]
pub struct Append {
    table: Table,
    batches: BoxStream<'static, Result<RecordBatch>>,
    options: WriteOptions,
}

impl Append {
    /// Changes the settings for this write.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }
}

impl IntoFuture for Append {
    type Output = Result<Commit>;
    type IntoFuture = BoxFuture<'static, Result<Commit>>;

    fn into_future(self) -> Self::IntoFuture {
        async move {
            let written =
                FileWriter::new(&self.table, self.options).await?.write_all(self.batches).await?;
            commit::append(&self.table, written).await
        }
        .boxed()
    }
}

/// Takes rows bit by bit, and commits them together. It can be used again after a commit.
///
/// Rows are not durable until [`Writer::commit`] returns. Dropping the writer discards them.
pub struct Writer {
    table: Table,
    options: WriteOptions,
    files: Option<FileWriter>,
}

impl Writer {
    /// Takes all of `batch`, or, if it does not fit the table, none of it and stays usable.
    ///
    /// If storage fails, or this future is dropped while rows are on their way to storage, every
    /// later call fails until [`Writer::commit`] or [`Writer::abort`] has discarded what is left.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.files().await?.write(vec![batch]).await
    }

    /// Like [`Writer::write`], for structs. See [`Table::append_rows`].
    pub async fn write_rows<T: Serialize>(&mut self, rows: &[T]) -> Result<()> {
        let schema = self.table.schema();
        let batches = rows
            .chunks(STRUCTS_AT_ONCE)
            .map(|rows| to_batch(rows, &schema))
            .collect::<Result<_>>()?;
        self.files().await?.write(batches).await
    }

    /// Commits the rows taken since the last commit, as one snapshot.
    ///
    /// Whatever the result, the writer is empty afterwards.
    pub async fn commit(&mut self) -> Result<Commit> {
        match self.files.take() {
            Some(files) => commit::append(&self.table, files.finish().await?).await,
            None => commit::commit(&self.table, Vec::new()).await,
        }
    }

    /// Discards the rows taken since the last commit, and removes their files.
    pub async fn abort(&mut self) {
        if let Some(files) = self.files.take() {
            files.abort().await;
        }
    }

    async fn files(&mut self) -> Result<&mut FileWriter> {
        Ok(match &mut self.files {
            Some(files) => files,
            none => none.insert(FileWriter::new(&self.table, self.options.clone()).await?),
        })
    }
}
