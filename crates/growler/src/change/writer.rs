//! Taking rows bit by bit.

use arrow::array::RecordBatch;
use growler_format::{Error, Result};
use serde::Serialize;

use crate::batch::to_batch;
use crate::commit::{Commit, NewSnapshot};
use crate::write::FileWriter;
use crate::{Table, Transaction, WriteOptions, WrittenFiles};

/// Structs serialised at a time. They are borrowed, so that happens on the caller's thread.
const STRUCTS_AT_ONCE: usize = 2048;

impl Table {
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
        self.commit_in(self.table.transaction()).await
    }

    /// Like [`Writer::commit`], as the last step of `transaction`, which can name a branch or move
    /// a checkpoint.
    pub async fn commit_in(&mut self, mut transaction: Transaction) -> Result<Commit> {
        let (own, other) = (self.table.metadata(), transaction.table.metadata());
        if (own.table_uuid(), own.location()) != (other.table_uuid(), other.location()) {
            return Err(Error::invalid("the transaction is of another table"));
        }
        if let Some(files) = self.files.take() {
            let (written, mut snapshot) =
                (files.finish().await?, NewSnapshot::new(&self.table, &transaction.branch));
            snapshot.files.added_rows = written.add_to(&mut snapshot);
            transaction.push(snapshot);
        }
        transaction.commit().await
    }

    /// Stores the rows taken since the last commit, and leaves committing them to the caller.
    pub async fn finish(&mut self) -> Result<WrittenFiles> {
        let mut written =
            WrittenFiles { table_uuid: self.table.metadata().table_uuid(), files: Vec::new() };
        if let Some(files) = self.files.take() {
            let stored = files.finish().await?;
            stored.new_files.release();
            written.files = stored.files;
        }
        Ok(written)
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
            none => {
                self.table.check_writable().await?;
                let metadata = self.table.metadata();
                none.insert(FileWriter::new(
                    &self.table,
                    &metadata,
                    metadata.schema(),
                    self.options.clone(),
                )?)
            }
        })
    }
}
