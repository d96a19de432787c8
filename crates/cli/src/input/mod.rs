//! Reading input rows from Parquet, CSV and JSON Lines files.

mod filters;
mod folder;
mod folder_columns;
mod lines;
mod merge;
mod options;
mod parquet;
mod source;
mod text;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use growler::{Error, ErrorKind, Result, Table, arrow_field};

pub(crate) use self::filters::read_filters;
use self::folder_columns::{Constant, Origin};
use self::options::Format;
pub(crate) use self::options::InputOptions;
use self::parquet::ParquetFile;
use self::source::Source;
use self::text::TextFile;
use crate::local::require_local;

pub(crate) struct Input {
    files: Vec<(Arc<Source>, File)>,
    /// The schema of the table being written, set by [`Input::batches`] and used to explain errors.
    table_schema: OnceLock<Arc<growler::Schema>>,
    /// The number of rows read from each file so far.
    rows_read: Arc<[AtomicU64]>,
    fills_absent_keys: bool,
}

#[derive(Clone)]
enum File {
    Parquet(ParquetFile),
    Text(Arc<TextFile>),
}

impl File {
    fn open(source: &Arc<Source>, options: &Arc<InputOptions>) -> Result<Self> {
        let format = options.input_format.map_or_else(|| source.format(), |it| Ok(Some(it)))?;
        Ok(match format {
            Some(Format::Parquet) => {
                Self::Parquet(ParquetFile::open(source.clone(), options.threads)?)
            }
            _ => Self::Text(TextFile::open(source.clone(), options.clone(), format)?.into()),
        })
    }

    fn has_column(&self, name: &str) -> bool {
        let names = match self {
            Self::Parquet(file) => file.fields().iter().map(|it| it.name().clone()).collect(),
            Self::Text(file) => file.names().unwrap_or_default(),
        };
        names.iter().any(|it| same_name(it, name))
    }

    fn gives_column(&self, source: &Source, name: &str) -> bool {
        source.folder_columns.iter().any(|it| it.is_named(name)) || self.has_column(name)
    }

    /// Returns a constant column for each `name=value` folder in the file's path whose name is a
    /// column in `fields`.
    fn constants(&self, source: &Source, fields: &[growler::Field]) -> Result<Vec<Constant>> {
        let mut constants = Vec::new();
        for column in &source.folder_columns {
            let Some(position) = growler::Schema::position(fields, &column.name)? else {
                if column.origin == Origin::InArgument {
                    let name = &column.name;
                    source.note(&format!("the table has no column for the folder `{name}=`"));
                }
                continue;
            };
            match column.bind(&fields[position]) {
                Ok(constant) => constants.push(constant),
                // The folder's value does not parse as the column's type, as with `day=2026-03` for
                // a date. The file has its own values for the column, so ignore the folder.
                Err(_) if self.has_column(&column.name) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(constants)
    }
}

impl Input {
    /// Opens the input. Each path is a file, a folder of files, or `-` for stdin.
    pub(crate) fn open(paths: &[PathBuf], options: &InputOptions) -> Result<Self> {
        let options = Arc::new(options.clone());
        let mut files = Vec::new();
        let mut arguments = HashMap::new();
        for path in paths {
            require_local(path)?;
            let earlier = files.len();
            for source in Source::find(path, &options).map_err(|it| it.in_file(path.display()))? {
                let real_path = source.path().canonicalize()?;
                if let Some(other) = arguments
                    .insert(real_path, path)
                    .filter(|other| other.as_os_str() != path.as_os_str())
                {
                    let message = format!(
                        "both {} and {} lead to it, so its rows would be doubled",
                        other.display(),
                        path.display()
                    );
                    return Err(Error::invalid(message).in_file(source.name()));
                }
                let source = Arc::new(source);
                let file = File::open(&source, &options).map_err(|it| it.in_file(source.name()))?;
                files.push((source, file));
            }
            require_same_folder_columns(&files[earlier..])?;
        }
        refuse_gzipped_copies(&files)?;
        let rows_read = files.iter().map(|_| AtomicU64::new(0)).collect();
        Ok(Self { files, table_schema: OnceLock::new(), rows_read, fills_absent_keys: false })
    }

    /// Makes the reader use the column's default, or null, for each key that a JSON line lacks.
    ///
    /// Without this setting, the reader starts a new batch whenever the set of keys changes. Only
    /// an upsert needs those separate batches, to tell an omitted key from a null.
    pub(crate) fn filling_absent_keys(self) -> Self {
        Self { fills_absent_keys: true, ..self }
    }

    /// Whether any file or `name=value` folder supplies the column `path`. For a nested path such
    /// as `a.b`, supplying `a` is enough.
    pub(crate) fn gives_column(&self, path: &str) -> bool {
        let top = path.split('.').next().unwrap_or(path);
        let gives = |name| self.files.iter().any(|(source, file)| file.gives_column(source, name));
        gives(path) || gives(top)
    }

    fn text_files(&self) -> impl Iterator<Item = &Arc<TextFile>> {
        self.files.iter().filter_map(|(_, file)| match file {
            File::Text(file) => Some(file),
            File::Parquet(_) => None,
        })
    }

    /// Infers a field for each name in the `name=value` folders whose origin is one of `origins`.
    /// Skips a name if `is_known` returns true for it.
    fn folder_fields(
        &self,
        origins: &[Origin],
        is_known: impl Fn(&str) -> bool,
    ) -> Vec<growler::Field> {
        let columns = self.files.iter().flat_map(|(source, _)| &source.folder_columns);
        folder_columns::infer(
            columns.filter(|it| origins.contains(&it.origin) && !is_known(&it.name)),
        )
    }

    /// Returns the schema for a new table: the columns in the files, followed by the columns that
    /// `name=value` folders supply.
    pub(crate) fn schema(&self) -> Result<SchemaRef> {
        let inferred = text::infer(self.text_files(), &[])?.into_iter();
        let inferred: Fields = inferred.map(|(it, ty)| Field::new(it.name, ty, true)).collect();
        let each = self.files.iter().map(|(_, file)| match file {
            File::Parquet(file) => file.fields(),
            File::Text(_) => inferred.clone(),
        });
        let fields = each.reduce(|merged, fields| merge::merge_fields(&merged, &fields));
        let Some(fields) = fields.filter(|fields| !fields.is_empty()) else {
            let error = Error::invalid("the input is empty, so it gives no columns");
            return Err(self.locate_error(error));
        };
        let is_known = |name: &str| fields.iter().any(|it| same_name(it.name(), name));
        let mut all = fields.to_vec();
        for field in self.folder_fields(&[Origin::BelowArgument, Origin::InArgument], is_known) {
            all.push(arrow_field(&field)?.with_metadata(Default::default()).into());
        }
        Ok(Arc::new(Schema::new(all)))
    }

    /// Fails if every input file is an empty JSON Lines file. Empty input usually comes from a
    /// failed export, and must not overwrite a table's rows.
    pub(crate) fn refuse_blank(&self) -> Result<()> {
        for (source, file) in &self.files {
            let File::Text(text) = file else { return Ok(()) };
            if !text.is_blank().map_err(|error| error.in_file(source.name()))? {
                return Ok(());
            }
        }
        Err(self.locate_error(Error::invalid("the input is empty; `delete` removes rows")))
    }

    /// Returns the number of rows if all the files are Parquet, whose footers record it.
    pub(crate) fn row_count(&self) -> Option<u64> {
        let counts = self.files.iter().map(|(_, file)| match file {
            File::Parquet(file) => Some(file.row_count()),
            File::Text(_) => None,
        });
        counts.sum()
    }

    /// Streams the rows of each file in turn. A batch has only the columns that the input supplies,
    /// in the rows themselves or through `name=value` folders.
    ///
    /// Text values are parsed as the table's column types. Columns that the table lacks get
    /// inferred types.
    pub(crate) fn batches(
        &self,
        table: &Table,
        memory: usize,
        truncate_nanos: bool,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let schema = table.schema();
        self.table_schema.get_or_init(|| schema.clone());
        let inferred = text::infer(self.text_files(), schema.fields())?;
        let inferred = inferred.into_iter().map(|(field, _)| field);
        let fields: Arc<[_]> = schema.fields().iter().cloned().chain(inferred).collect();
        let is_known = |name: &str| fields.iter().any(|it| same_name(&it.name, name));
        let with_folders =
            [&fields[..], &self.folder_fields(&[Origin::BelowArgument], is_known)].concat();
        let mut files = Vec::new();
        for (source, file) in &self.files {
            let constants =
                file.constants(source, &with_folders).map_err(|it| it.in_file(source.name()))?;
            files.push((source.clone(), file.clone(), constants));
        }
        let rows_read = self.rows_read.clone();
        let fills_absent_keys = self.fills_absent_keys;
        let files =
            stream::iter(files).enumerate().flat_map(move |(index, (source, file, constants))| {
                let batches = match file {
                    File::Parquet(file) => file.batches(schema.clone(), memory, truncate_nanos),
                    File::Text(file) => {
                        file.batches(fields.clone(), truncate_nanos, fills_absent_keys)
                    }
                };
                let batches = batches.map(move |batch| {
                    constants.iter().try_fold(batch?, |batch, it| it.apply(batch))
                });
                let rows_read = rows_read.clone();
                let mut rows = 0;
                let batches = batches.inspect_ok(move |batch| {
                    rows += batch.num_rows() as u64;
                    rows_read[index].store(rows, Ordering::Relaxed);
                });
                batches.map_err(move |error| error.in_file(source.name()))
            });
        Ok(files.boxed())
    }

    /// Adds the file's name to an error about the input's rows, and converts the row number from a
    /// position in the whole input to a position in that file.
    pub(crate) fn locate_error(&self, error: Error) -> Error {
        if let Some((source, row)) = error.row().and_then(|row| self.locate_row(row)) {
            return error.in_file(source.name()).in_row(row);
        }
        match self.file_at_fault(&error).filter(|_| error.kind() == ErrorKind::InvalidInput) {
            Some(source) => error.in_file(source.name()),
            None => error,
        }
    }

    fn locate_row(&self, mut row: u64) -> Option<(&Source, u64)> {
        for ((source, _), rows) in self.files.iter().zip(&*self.rows_read) {
            match rows.load(Ordering::Relaxed) {
                rows if row > rows => row -= rows,
                _ => return Some((source, row)),
            }
        }
        None
    }

    /// Returns the file to blame for `error`. If the input is a single file, returns that file.
    /// Otherwise, if the error is about a column that the table lacks, returns the first file that
    /// has the column.
    fn file_at_fault(&self, error: &Error) -> Option<&Source> {
        if let [(only, _)] = self.files.as_slice() {
            return Some(only);
        }
        let schema = self.table_schema.get()?;
        let unknown = error.column().filter(|name| schema.column(name).is_err())?;
        let mut files = self.files.iter();
        files.find(|(source, file)| file.gives_column(source, unknown)).map(|(source, _)| &**source)
    }
}

/// Refuses input that has both `a.csv` and `a.csv.gz`, as `gzip --keep` leaves them.
fn refuse_gzipped_copies(files: &[(Arc<Source>, File)]) -> Result<()> {
    let names: HashSet<String> = files.iter().map(|(it, _)| it.name().to_string()).collect();
    let is_copy = |name: &&String| name.strip_suffix(".gz").is_some_and(|it| names.contains(it));
    let Some(copy) = names.iter().filter(is_copy).min() else { return Ok(()) };
    let cause = "the input also has this file without `.gz`, so its rows would be doubled; leave \
                 one out, or rename one if their rows differ";
    Err(Error::invalid(cause).in_file(copy))
}

/// Checks the `files` found in one input folder. If a `name=value` subfolder gives a column to one
/// file, then every file must have that column, in its path or in its contents.
fn require_same_folder_columns(files: &[(Arc<Source>, File)]) -> Result<()> {
    let columns = files.iter().flat_map(|(source, _)| &source.folder_columns);
    for field in folder_columns::infer(columns.filter(|it| it.origin == Origin::BelowArgument)) {
        let lacking = files.iter().find(|(source, file)| !file.gives_column(source, &field.name));
        if let Some((source, _)) = lacking {
            let cause = "other files have it in the name of a folder, but this one has no value for \
                         it; name the folders and files one by one to store null";
            return Err(Error::invalid(cause).in_column(&field.name).in_file(source.name()));
        }
    }
    Ok(())
}

fn same_name(first: &str, second: &str) -> bool {
    first.trim().to_lowercase() == second.trim().to_lowercase()
}

/// Streams the batches of the blocking iterator that `start` returns. The iterator runs on its own
/// thread, and queues up to `ahead` batches (at least one) for the stream.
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
    // A panic must end the stream with an error, or the write would commit only the earlier rows.
    let outcome = stream::once(worker).filter_map(|joined| async {
        let panicked =
            |cause| Error::new(ErrorKind::Internal, format!("a bug in reading it: {cause}"));
        joined.unwrap_or_else(|cause| Err(panicked(cause))).err().map(Err)
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(outcome).boxed()
}
