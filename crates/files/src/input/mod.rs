//! All the files that are read together.

mod columns;
mod rows;

use std::path::Path;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{Schema, SchemaRef};
use growler::{Error, Result, Table};

pub(crate) use rows::{Positions, Rows};

use crate::context::Context;
use crate::file::{InputFile, Opened, open_all};
use crate::options::ReadOptions;
use crate::source::{Argument, find};
use crate::target::{AbsentKeys, BadRows, Reading};

/// Files of rows, which can be read any number of times.
pub struct Input {
    pub(crate) context: Arc<Context>,
    pub(crate) files: Vec<Arc<InputFile>>,
    /// The sources that are folders or patterns.
    pub(crate) folders: Vec<Argument>,
}

impl Input {
    /// Finds the files that `sources` name. A source is a file, a folder or a pattern such as
    /// `logs/**/*.csv`, as a path or a URL, or `-` for stdin.
    ///
    /// No file is read yet, except that a pipe is copied to the temporary folder so that it can be
    /// read twice.
    pub async fn open(
        sources: impl IntoIterator<Item: AsRef<Path>>,
        options: ReadOptions,
    ) -> Result<Self> {
        let context = Arc::new(Context::new(options)?);
        let arguments = sources.into_iter().map(|it| it.as_ref().to_owned()).collect();
        let (sources, folders) = find(&context, arguments).await?;
        let files = sources.into_iter().map(|source| Arc::new(InputFile::new(source))).collect();
        Ok(Self { context, files, folders })
    }

    /// The paths or URLs of the files, in the order in which they are read.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &str> {
        self.files.iter().map(|file| file.source.name.as_str())
    }

    /// Returns the schema for a new table: the columns in the files, followed by those that `name=value`
    /// folders give. Every row of every text file is read, so that each type holds all its values.
    pub async fn schema(&self) -> Result<SchemaRef> {
        let fields = self.columns(&open_all(&self.files).await?, &[]).await?;
        match fields.is_empty() {
            true => {
                Err(self.in_only_file(Error::invalid("the input is empty, so it gives no columns")))
            }
            false => Ok(Arc::new(Schema::new(fields))),
        }
    }

    /// Returns the number of rows if that is known without reading them, as it is for Parquet.
    pub async fn row_count(&self) -> Result<Option<u64>> {
        // With `new_only`, give no count. Counting would open every file, even those already
        // loaded.
        if self.context.options.new_only.is_some() {
            return Ok(None);
        }
        let counts = open_all(&self.files).await?.into_iter().map(|file| match file {
            Opened::Binary(file) => file.row_count(),
            Opened::Text(_) => None,
        });
        Ok(counts.sum())
    }

    /// Streams the rows of each file in turn, ready to be written to `table`. A batch has only the
    /// columns that the input gives, and text is parsed as the table's column types. A bad row is
    /// an error.
    ///
    /// [`Input::load`] also commits the rows, and can set bad ones aside or load each file once.
    pub async fn batches(&self, table: &Table) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let reading = Reading {
            keys: Arc::default(),
            envelope: Arc::default(),
            absent_keys: AbsentKeys::Filled,
            bad_rows: BadRows::Refused,
        };
        let schema = self.target_schema(&self.files, table, &reading).await?;
        let pieces = self.rows(&self.files, schema, reading).await?.pieces;
        Ok(pieces.map_ok(|(_, piece)| stream::iter(piece.batches).map(Ok)).try_flatten().boxed())
    }

    /// Adds the file's name to `error`, if the input has only one file.
    pub(crate) fn in_only_file(&self, error: Error) -> Error {
        match &self.files[..] {
            [only] => error.in_file(&only.source.name),
            _ => error,
        }
    }
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Input").field("files", &self.files.len()).finish_non_exhaustive()
    }
}
