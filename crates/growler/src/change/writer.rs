//! Writing rows incrementally, and committing them together.

use arrow::array::RecordBatch;
use growler_format::{Error, ErrorKind, Result};
use serde::Serialize;

use super::input::StructEncoder;
use super::row_change::with_lineage;
use crate::change::{Transaction, WrittenFiles};
use crate::commit::{Commit, NewSnapshot, TableOperations};
use crate::write::{FileWriter, WriteOptions, Written};

/// Accepts rows over many calls, and commits them together. It can be used again after a commit.
///
/// Rows are not durable until [`Writer::commit`] returns. Dropping the writer discards them.
///
/// If a call is cancelled or fails, all rows since the last commit are lost. Every later call then
/// fails until [`Writer::abort`], so that no commit can silently skip the lost rows.
///
/// One failure is harmless: if a call's rows do not fit the table's schema, only that call is
/// rejected, and the writer stays usable.
pub struct Writer {
    table: TableOperations,
    options: WriteOptions,
    files: Option<FileWriter>,
    /// Set when a call starts to handle rows, and cleared when the call has finished without losing
    /// any. So the flag stays set if the call is cancelled, or fails and loses rows.
    has_lost_rows: bool,
}

impl Writer {
    pub(crate) fn new(table: &TableOperations, options: WriteOptions) -> Self {
        Self { table: table.clone(), options, files: None, has_lost_rows: false }
    }

    /// Writes `rows` and commits. The future stores only the iterator, never its items, so that it
    /// is `Send` even for an iterator whose closures borrow.
    pub(crate) async fn append_rows(
        mut self,
        mut rows: impl Iterator<Item: Serialize>,
    ) -> Result<Commit> {
        let mut encoder = self.struct_encoder();
        while let Some(batches) = encoder.encode_next(&mut rows) {
            if let Err(error) = self.take(batches.into_iter().collect()).await {
                self.abort().await;
                return Err(error);
            }
        }
        self.commit().await
    }

    fn struct_encoder(&self) -> StructEncoder {
        StructEncoder::new(self.table.schema(), self.options.truncate_nanos, false)
    }

    /// Writes `batch`. If the batch does not fit the table's schema, none of its rows is written
    /// and the writer stays usable.
    pub fn write(&mut self, batch: RecordBatch) -> impl Future<Output = Result<()>> {
        self.take(Ok(vec![batch]))
    }

    /// Like [`Writer::write`], for structs. See [`Table::append_rows`](crate::Table::append_rows).
    pub fn write_rows<T: Serialize>(&mut self, rows: &[T]) -> impl Future<Output = Result<()>> {
        let mut encoder = self.struct_encoder();
        let mut rows = rows.iter();
        self.take(std::iter::from_fn(|| encoder.encode_next(&mut rows)).flatten().collect())
    }

    /// Commits the rows taken since the last commit, as one snapshot.
    pub async fn commit(&mut self) -> Result<Commit> {
        self.commit_in(Transaction::new(&self.table)).await
    }

    /// Like [`Writer::commit`], but adds the rows as the last step of `transaction`, and commits
    /// that. Use it to write to a branch, or to set a checkpoint in the same commit.
    pub async fn commit_in(&mut self, mut transaction: Transaction) -> Result<Commit> {
        let own = self.table.metadata();
        let other = transaction.table.metadata();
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

    /// Writes the rows taken since the last commit to data files, and returns the files for the
    /// caller to commit.
    pub async fn finish(&mut self) -> Result<WrittenFiles> {
        let files = self.store().await?.map(|written| {
            written.new_files.release();
            written.files
        });
        self.has_lost_rows = false;
        Ok(WrittenFiles::new(&self.table.metadata(), files.unwrap_or_default()))
    }

    /// Discards the rows taken since the last commit, and removes their files. The writer can be
    /// used again afterwards, whatever went wrong before.
    pub async fn abort(&mut self) {
        self.has_lost_rows = false;
        if let Some(files) = self.files.take() {
            files.abort().await;
        }
    }

    /// Writes `batches`. It sets `has_lost_rows` before it returns the future, so that the loss is
    /// noticed even if the future is dropped without being polled.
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

    /// Finishes the open files, and sets `has_lost_rows`. The caller must clear that flag once it
    /// has committed or returned the files.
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
                let schema = match self.options.keeps_row_ids {
                    true => with_lineage(&metadata),
                    false => metadata.schema().clone(),
                };
                none.insert(FileWriter::new(
                    self.table.context(),
                    &metadata,
                    &schema,
                    self.options.clone(),
                )?)
            }
        })
    }
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writer").field("table", &self.table).finish_non_exhaustive()
    }
}
