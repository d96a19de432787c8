//! Reading a table's ORC and Avro files from storage.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler_format::manifest::DataFile;
use growler_format::{Error, ErrorKind, Result};
use growler_plan::FileTask;

use super::file::{check_is_not_encrypted, check_row_count};
use crate::io::failure::WithKind;
use crate::io::{Context, FileIo};
use crate::ledger::{Adoptions, check_stamp, read_checksum};
use crate::orc_avro::{OrcAvroFile, Reading};

/// An ORC or Avro file in storage, whose schema has been read.
#[derive(Clone)]
pub(crate) struct StoredOrcAvro {
    pub(crate) file: OrcAvroFile,
    context: Context,
    path: String,
    size: u64,
    /// The row count in the file's manifest entry.
    listed_rows: i64,
}

impl StoredOrcAvro {
    /// Opens a task's data file. An adopted file must still be the version that was adopted.
    pub(super) async fn open_task(
        context: &Context,
        adoptions: &Adoptions,
        task: &FileTask,
    ) -> Result<Self> {
        let version = adoptions.expected(context, task.file(), task.sequence_number()).await?;
        let opened =
            Self::open(context, task.file(), version.as_ref().map(|it| it.stamp.clone())).await?;
        if let Some(version) = version {
            version.check_checksum(opened.checksum().await?)?;
        }
        Ok(opened)
    }

    /// Opens a file. `stamp` identifies a version of an adopted file by its size and its ETag or
    /// modification time. If it is given, every fetch fails once the file's stamp differs.
    pub(crate) async fn open(
        context: &Context,
        file: &DataFile,
        stamp: Option<String>,
    ) -> Result<Self> {
        check_is_not_encrypted(file)?;
        // Ask the store for the size. The manifest may understate it, and an Avro file has no
        // footer that would reveal the mistake.
        let found = context.storage().stat(&file.path).await?;
        let size = found.map_or(file.file_size.max(0) as u64, |it| it.size);
        let runtime = tokio::runtime::Handle::try_current().or_kind(ErrorKind::Internal)?;
        let place = (context.clone(), file.path.clone());
        let fetch = move |range: Range<u64>| {
            let (context, path) = &place;
            runtime.block_on(async {
                let parts = context.storage().read_ranges(path, &[range]).await;
                if let Some(stamp) = &stamp {
                    check_stamp(context, path, stamp).await?;
                }
                Ok(parts?.pop().unwrap_or_default())
            })
        };
        let format = file.format;
        let limits = context.limits();
        let opened = FileIo(context.clone())
            .run_blocking(move || OrcAvroFile::open(format, size, &limits, fetch))
            .await?;
        opened
            .row_count()
            .map_or(Ok(()), |rows| check_row_count(rows.into(), file.record_count))?;
        Ok(Self {
            file: opened,
            context: context.clone(),
            path: file.path.clone(),
            size,
            listed_rows: file.record_count,
        })
    }

    pub(crate) async fn checksum(&self) -> Result<u32> {
        read_checksum(self.context.storage(), &self.path, self.size).await
    }

    /// Decodes every column of every row, and passes each batch to `convert` with its rows' positions.
    pub(crate) fn read_all<T: Send + 'static>(
        &self,
        reading: Reading,
        convert: impl Fn(RecordBatch, Range<u64>) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let this = self.clone();
        let convert = Arc::new(convert);
        let sections = stream::iter(0..self.file.sections().len()).flat_map(move |index| {
            let columns = Vec::from_iter(0..this.file.schema().fields().len());
            let convert = convert.clone();
            this.read_section(index, columns, reading, 0, move |batch, rows| convert(batch, rows))
        });
        sections.map_ok(|chunk| stream::iter(chunk).map(Ok)).try_flatten().boxed()
    }

    /// Decodes some top-level columns of a section, about `chunk_bytes` at a time, and passes each batch to
    /// `convert` with its rows' positions.
    pub(super) fn read_section<T: Send + 'static>(
        &self,
        index: usize,
        columns: Vec<usize>,
        reading: Reading,
        chunk_bytes: usize,
        convert: impl Fn(RecordBatch, Range<u64>) -> Result<T> + Send + 'static,
    ) -> BoxStream<'static, Result<Vec<T>>> {
        let section = self.file.sections()[index];
        let listed_rows = self.listed_rows;
        let mut batches = self.file.read_section(index, columns, reading).fuse();
        let mut next_row = section.first_row;
        let next_chunk = move || {
            let mut chunk = Vec::new();
            let mut bytes = 0;
            while bytes <= chunk_bytes {
                let Some(batch) = batches.next().transpose()? else {
                    section.rows.map_or_else(
                        || check_row_count(next_row.into(), listed_rows),
                        |_| Ok(()),
                    )?;
                    break;
                };
                let rows = next_row..next_row + batch.num_rows() as u64;
                next_row = rows.end;
                bytes += batch.get_array_memory_size().max(batch.num_rows());
                chunk.push(convert(batch, rows)?);
            }
            Ok::<_, Error>(chunk)
        };
        let io = FileIo(self.context.clone());
        let chunks = stream::try_unfold(next_chunk, move |mut next_chunk| {
            io.run_blocking(move || {
                Ok(Some((next_chunk()?, next_chunk)).filter(|(chunk, _)| !chunk.is_empty()))
            })
        });
        chunks.boxed()
    }
}
