//! Taking rows bit by bit.

use arrow::array::RecordBatch;
use growler_format::{Error, ErrorKind, Result};
use serde::Serialize;

use crate::batch::to_batch;
use crate::change::{Transaction, WrittenFiles};
use crate::commit::{Commit, NewSnapshot, TableOperations};
use crate::write::{FileWriter, WriteOptions, Written};

/// Structs serialised at a time. They are borrowed, so that happens on the caller's thread.
const STRUCTS_AT_ONCE: usize = 2048;

/// Takes rows bit by bit, and commits them together. It can be used again after a commit.
///
/// Rows are not durable until [`Writer::commit`] returns. Dropping the writer discards them.
///
/// If a call is cancelled, or fails for another reason than rows that do not fit, the rows since the
/// last commit are lost. Every later call then fails until [`Writer::abort`], so that no commit or
/// checkpoint can pass over them.
pub struct Writer {
    table: TableOperations,
    options: WriteOptions,
    files: Option<FileWriter>,
    /// Set while a call holds rows, so it stays set if that call fails or is cancelled.
    has_lost_rows: bool,
}

impl Writer {
    pub(crate) fn new(table: &TableOperations, options: WriteOptions) -> Self {
        Self { table: table.clone(), options, files: None, has_lost_rows: false }
    }

    pub(crate) async fn append_rows<T: Serialize>(
        mut self,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<Commit> {
        let mut rows = rows.into_iter().peekable();
        while rows.peek().is_some() {
            let batch = to_batch(
                &rows.by_ref().take(STRUCTS_AT_ONCE).collect::<Vec<_>>(),
                &self.table.schema(),
                false,
                0,
            );
            if let Err(error) = async { self.write(batch?).await }.await {
                self.abort().await;
                return Err(error);
            }
        }
        self.commit().await
    }

    /// Takes all of `batch`, or, if it does not fit the table, none of it and stays usable.
    pub fn write(&mut self, batch: RecordBatch) -> impl Future<Output = Result<()>> {
        self.take(Ok(vec![batch]))
    }

    /// Like [`Writer::write`], for structs. See [`Table::append_rows`].
    pub fn write_rows<T: Serialize>(&mut self, rows: &[T]) -> impl Future<Output = Result<()>> {
        let (schema, truncate_nanos) = (self.table.schema(), self.options.truncate_nanos);
        let chunks = rows.chunks(STRUCTS_AT_ONCE).zip((0..).step_by(STRUCTS_AT_ONCE));
        let batches = chunks.map(|(rows, before)| to_batch(rows, &schema, truncate_nanos, before));
        self.take(batches.collect())
    }

    /// Commits the rows taken since the last commit, as one snapshot.
    pub async fn commit(&mut self) -> Result<Commit> {
        self.commit_in(Transaction::new(&self.table)).await
    }

    /// Like [`Writer::commit`], as the last step of `transaction`, which can name a branch or move
    /// a checkpoint.
    pub async fn commit_in(&mut self, mut transaction: Transaction) -> Result<Commit> {
        let (own, other) = (self.table.metadata(), transaction.table.metadata());
        if (own.table_uuid(), own.location()) != (other.table_uuid(), other.location()) {
            return Err(Error::invalid("the transaction is of another table"));
        }
        transaction.check_usable()?;
        if let Some(written) = self.store().await? {
            let mut snapshot = NewSnapshot::new(&self.table, &transaction.branch);
            snapshot.files.added_rows = written.add_to(&mut snapshot);
            transaction.push(snapshot);
        }
        let commit = transaction.commit().await?;
        self.has_lost_rows = false;
        Ok(commit)
    }

    /// Stores the rows taken since the last commit, and leaves committing them to the caller.
    pub async fn finish(&mut self) -> Result<WrittenFiles> {
        let files = self.store().await?.map(|written| {
            written.new_files.release();
            written.files
        });
        self.has_lost_rows = false;
        let metadata = self.table.metadata();
        Ok(WrittenFiles {
            table_uuid: metadata.table_uuid(),
            files: files.unwrap_or_default(),
            written_at: (metadata.next_sequence_number(), metadata.last_updated_ms()),
        })
    }

    /// Discards the rows taken since the last commit, and removes their files. The writer can be
    /// used again afterwards, whatever went wrong before.
    pub async fn abort(&mut self) {
        self.has_lost_rows = false;
        if let Some(files) = self.files.take() {
            files.abort().await;
        }
    }

    /// The rows count as lost from this call on, since they are even if it is never polled.
    fn take(&mut self, batches: Result<Vec<RecordBatch>>) -> impl Future<Output = Result<()>> {
        let checked = self.check_usable();
        self.has_lost_rows = true;
        async move {
            checked?;
            let taken = async { self.files().await?.write(batches?).await }.await;
            self.has_lost_rows = self.files.as_ref().is_some_and(FileWriter::is_broken);
            taken
        }
    }

    /// Writes the last files. Their rows count as lost until the caller has passed them on.
    async fn store(&mut self) -> Result<Option<Written>> {
        self.check_usable()?;
        let Some(files) = self.files.take() else { return Ok(None) };
        self.has_lost_rows = true;
        files.finish().await.map(Some)
    }

    fn check_usable(&self) -> Result<()> {
        if !self.has_lost_rows {
            return Ok(());
        }
        let message = "an earlier call failed or was cancelled, and the writer no longer has the rows \
            since the last commit; after `abort` they must be written again, unless a commit of them landed";
        Err(Error::new(ErrorKind::Io, message))
    }

    async fn files(&mut self) -> Result<&mut FileWriter> {
        Ok(match &mut self.files {
            Some(files) => files,
            none => {
                self.table.check_writable().await?;
                let metadata = self.table.metadata();
                none.insert(FileWriter::new(
                    self.table.context(),
                    &metadata,
                    metadata.schema(),
                    self.options.clone(),
                )?)
            }
        })
    }
}
