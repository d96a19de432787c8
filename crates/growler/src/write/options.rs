//! Settings for one write.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use growler_format::Result;

use crate::io::Context;
use crate::io::runtime::Runtime;

/// A write gets one thread per this many bytes of its memory budget, and at least two threads.
pub(super) const BYTES_PER_THREAD: usize = 128 << 20;

static DEFAULT_MEMORY: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    cores.max(8).saturating_mul(BYTES_PER_THREAD)
});

/// Settings for one write. The files' size, compression and layout come from the table's
/// properties.
///
/// ```
/// let options = growler::WriteOptions::new()
///     .memory(256 << 20)
///     .spill_folder("/var/tmp")
///     .truncate_nanos(true)
///     .add_columns(true)
///     .missing(growler::Missing::Keep)
///     .on_progress(|progress| println!("{} rows written", progress.rows_written));
/// ```
#[derive(Clone)]
#[must_use]
pub struct WriteOptions {
    pub(crate) memory: usize,
    pub(crate) add_columns: bool,
    pub(crate) missing: Option<Missing>,
    pub(crate) keeps_row_ids: bool,
    /// For a dry run: files are encoded, but not stored.
    pub(crate) discard: bool,
    pub(super) spill_folder: Option<PathBuf>,
    pub(crate) truncate_nanos: bool,
    pub(crate) on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) rewriting: Option<RewriteOptions>,
}

/// What happens when an upsert matches an existing row, and the input lacks one of that row's
/// columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// The row keeps its old value in that column.
    Keep,
    /// The row is replaced whole, so the column becomes null, or its default if it has one.
    Null,
}

/// The settings by which compaction overrides the table's properties.
#[derive(Clone)]
pub(crate) struct RewriteOptions {
    pub(crate) target_file_bytes: usize,
    pub(crate) name_ending: String,
    /// The key to sort rows by, in place of the table's sort order.
    pub(crate) order: Option<super::RowKey>,
    /// The thread pool that is shared by all the rewrites in one compaction commit.
    pub(crate) runtime: Runtime,
}

/// How far a write has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Rows taken from the input.
    pub rows_received: u64,
    /// Rows encoded as Parquet.
    pub rows_written: u64,
    /// Whether the commit has begun. If the write is dropped after that, it may still be committed.
    pub is_committing: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            memory: *DEFAULT_MEMORY,
            add_columns: false,
            missing: None,
            keeps_row_ids: false,
            discard: false,
            spill_folder: None,
            truncate_nanos: false,
            on_progress: None,
            rewriting: None,
        }
    }
}

impl WriteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the bytes of memory that the write may use. Rows that do not fit wait on disk. The
    /// default is 128 MiB per core, but at least 1 GiB in total.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Sets the folder for rows that do not fit in memory. The default is the system's temporary
    /// folder.
    pub fn spill_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { spill_folder: Some(folder.into()), ..self }
    }

    /// Rounds times with nanoseconds, such as `Utc::now()`, down to microseconds when their column
    /// holds only microseconds. Without this option, such times are an error.
    pub fn truncate_nanos(self, truncate_nanos: bool) -> Self {
        Self { truncate_nanos, ..self }
    }

    /// Sets what an upsert does with the columns and struct fields that its input lacks. Without
    /// this option, an upsert fails if a matched row would lose a value in such a column or field.
    pub fn missing(self, missing: Missing) -> Self {
        Self { missing: Some(missing), ..self }
    }

    /// Adds the input's new columns and struct fields to the table, as optional fields, in the same
    /// commit as the rows. Only the first batch is examined for new columns. A
    /// [`Writer`](crate::Writer) ignores this option.
    pub fn add_columns(self, add_columns: bool) -> Self {
        Self { add_columns, ..self }
    }

    /// Lets a [`Writer`](crate::Writer) on a v3 table accept the column `_row_id`. Then a row that
    /// a [`RowDelta`](crate::RowDelta) replaces can keep its id. A row whose `_row_id` is null gets
    /// a new id.
    pub fn keep_row_ids(self, keeps_row_ids: bool) -> Self {
        Self { keeps_row_ids, ..self }
    }

    /// Calls `report` as the write advances, from any thread.
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Returns the thread pool for this write. A compaction brings its own pool. Any other write
    /// uses the table's pool, or a new, smaller one if the memory budget allows fewer threads.
    pub(crate) fn runtime(&self, context: &Context) -> Result<Runtime> {
        match (&self.rewriting, (self.memory / BYTES_PER_THREAD).max(2)) {
            (Some(rewriting), _) => Ok(rewriting.runtime.clone()),
            (None, threads) if threads < context.runtime().threads() => Runtime::new(Some(threads)),
            (None, _) => Ok(context.runtime().clone()),
        }
    }
}

impl fmt::Debug for WriteOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteOptions")
            .field("memory", &self.memory)
            .field("add_columns", &self.add_columns)
            .field("missing", &self.missing)
            .field("spill_folder", &self.spill_folder)
            .field("truncate_nanos", &self.truncate_nanos)
            .finish_non_exhaustive()
    }
}
