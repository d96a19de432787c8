//! The files that users give as rows.

mod csv;
mod parquet;

use std::path::{Path, PathBuf};

use clap::Args;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::SchemaRef;
use growler::{Error, ErrorKind, Result, Table};

use self::csv::CsvFile;
use self::parquet::ParquetFile;
use crate::args::Writing;

/// How input files are read.
#[derive(Args)]
pub(crate) struct InputOptions {}

pub(crate) struct Input {
    files: Vec<(PathBuf, File)>,
}

#[derive(Clone)]
enum File {
    Parquet(ParquetFile),
    Csv(CsvFile),
}

impl Input {
    pub(crate) fn open(paths: &[PathBuf], _options: &InputOptions) -> Result<Self> {
        let open = |path: &Path| match ParquetFile::open(path)? {
            Some(file) => Ok(File::Parquet(file)),
            None => CsvFile::open(path).map(File::Csv),
        };
        let files = paths.iter().map(|path| {
            Ok((path.clone(), open(path).map_err(|error: Error| error.in_file(path.display()))?))
        });
        Ok(Self { files: files.collect::<Result<_>>()? })
    }

    /// The columns for a new table.
    pub(crate) fn schema(&self) -> Result<SchemaRef> {
        match self.files.first() {
            Some((_, File::Parquet(file))) => Ok(file.schema()),
            Some((path, File::Csv(file))) => {
                file.infer_schema().map_err(|error| error.in_file(path.display()))
            }
            None => Err(Error::invalid("no input file was given")),
        }
    }

    /// The rows in all, if that is known without reading them.
    pub(crate) fn row_count(&self) -> Option<u64> {
        self.files
            .iter()
            .map(
                |(_, file)| {
                    if let File::Parquet(file) = file { Some(file.row_count()) } else { None }
                },
            )
            .sum()
    }

    pub(crate) fn batches(
        &self,
        _table: &Table,
        writing: &Writing,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let memory = writing.memory;
        let files = stream::iter(self.files.clone()).flat_map(move |(path, file)| {
            let batches = match file {
                File::Parquet(file) => file.batches(memory),
                File::Csv(file) => file.batches(),
            };
            batches.map_err(move |error| error.in_file(path.display()))
        });
        Ok(files.boxed())
    }

    /// Names the file in an error about its rows.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match self.files.as_slice() {
            [(only, _)] if error.kind() == ErrorKind::InvalidInput => error.in_file(only.display()),
            _ => error,
        }
    }
}

/// Runs a blocking iterator on a thread of its own, at most `ahead` items ahead of the stream.
fn in_background<I>(
    ahead: usize,
    start: impl FnOnce() -> Result<I> + Send + 'static,
) -> BoxStream<'static, Result<RecordBatch>>
where
    I: Iterator<Item = Result<RecordBatch>>,
{
    let (sender, mut receiver) = tokio::sync::mpsc::channel(ahead.max(1));
    let worker = tokio::task::spawn_blocking(move || {
        start()?.try_for_each(|batch| {
            sender.blocking_send(batch?).map_err(|_| Error::invalid("the write has stopped"))
        })
    });
    let outcome = stream::once(worker).filter_map(|joined| async {
        joined.unwrap_or_else(|_| Err(Error::invalid("the file is damaged"))).err().map(Err)
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(outcome).boxed()
}
