//! Parquet input, decoded on all cores.

use std::fs::File;
use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema};
use growler::decode::{check_footer, decode_row_group};
use growler::{Conventions, Error, Result, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;

use super::source::Source;
use super::{in_background, int96};

const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct ParquetFile {
    source: Arc<Source>,
    metadata: ArrowReaderMetadata,
    conventions: Conventions,
    /// A column whose times lose digits as they are decoded.
    floored_column: Option<String>,
    cores: usize,
}

impl ParquetFile {
    pub(super) fn open(source: Arc<Source>, threads: Option<NonZeroUsize>) -> Result<Self> {
        let file = File::open(source.path())?;
        let (metadata, floored_column) = growler::catch_panic(|| {
            let metadata = read_footer(&file)?;
            int96::with_fitting_units(file, metadata).map_err(unreadable)
        })??;
        let conventions = Conventions::of(metadata.metadata())?;
        for field in metadata.schema().fields() {
            if field.extension_type_name() == Some("pandas.period") {
                source.note(&format!(
                    "column `{}` has pandas periods, stored as their ordinals; `to_timestamp()` gives times",
                    field.name()
                ));
            }
        }
        let cores = threads.or_else(|| std::thread::available_parallelism().ok());
        Ok(Self {
            source,
            metadata,
            conventions,
            floored_column,
            cores: cores.map_or(1, usize::from),
        })
    }

    fn all_fields(&self) -> Fields {
        self.conventions.fields(self.metadata.schema().fields())
    }

    /// The columns for a new table, where `long` cannot hold every unsigned number.
    pub(super) fn fields(&self) -> Fields {
        let chunks = || self.metadata.metadata().row_groups().iter().flat_map(|it| it.columns());
        let exceeds_long = |name: &String| {
            chunks().filter(|chunk| chunk.column_path().parts() == std::slice::from_ref(name)).any(|chunk| {
                matches!(chunk.statistics(), Some(Statistics::Int64(it)) if it.max_opt().is_some_and(|max| *max < 0))
            })
        };
        let fields = self.all_fields();
        let fields = fields.iter().filter(|it| !is_row_label(it));
        let fields = fields.map(|field| match field.data_type() {
            DataType::UInt64 if exceeds_long(field.name()) => {
                Arc::new(field.as_ref().clone().with_data_type(DataType::Decimal128(20, 0)))
            }
            _ => field.clone(),
        });
        fields.collect()
    }

    pub(super) fn row_count(&self) -> u64 {
        self.conventions.rows()
    }

    /// About the most that decoding a row group holds: a page of each column, and a dictionary.
    fn page_bytes(&self) -> usize {
        let of_column = |chunk: &ColumnChunkMetaData| {
            let counts = chunk.page_encoding_stats().into_iter().flatten();
            let pages = counts.map(|it| i64::from(it.count)).sum::<i64>().max(1);
            let bytes = chunk.uncompressed_size().max(0);
            (bytes / pages).saturating_mul(2).min(bytes) as usize
        };
        let groups = self.metadata.metadata().row_groups().iter();
        let of_group = |it: &RowGroupMetaData| {
            it.columns().iter().map(of_column).fold(0, usize::saturating_add)
        };
        groups.map(of_group).max().unwrap_or(0)
    }

    /// The rows in order. Later row groups are decoded ahead, with their rows and their pages
    /// each within an eighth of `memory`.
    pub(super) fn batches(
        self,
        table: Arc<Schema>,
        memory: usize,
        truncate_nanos: bool,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        if let Some(column) = self.floored_column.as_ref().filter(|_| !truncate_nanos) {
            let error = Error::invalid(
                "it has nanoseconds as well as years outside 1677 to 2262, and no type holds both; \
                 `--truncate-nanos` floors times to microseconds",
            );
            return stream::iter([Err(error.in_column(column))]).boxed();
        }
        let threads = self.cores.min((memory >> 27).max(2));
        let ahead = (memory / 8 / threads / BATCH_BYTES).min(2 * threads);
        let mut next_row = 0;
        let first_rows = self.metadata.metadata().row_groups().iter().map(|group| {
            next_row += group.num_rows() as u64;
            next_row - group.num_rows() as u64
        });
        let groups: Vec<_> = first_rows.enumerate().collect();
        let empty = RecordBatch::new_empty(Arc::new(ArrowSchema::new(self.all_fields())));
        let at_once = (memory / 8 / self.page_bytes().max(1)).clamp(1, threads + 1);
        let source = self.source.clone();
        let started = stream::iter(groups).map(move |(group, first_row)| {
            let file = self.clone();
            future::ready(in_background(ahead, move || file.read(group, first_row)))
        });
        let batches = stream::iter([Ok(empty)]).chain(started.buffered(at_once).flatten());
        batches.map(move |batch| with_names_of(&table, batch?, &source)).boxed()
    }

    fn read(
        self,
        group: usize,
        first_row: u64,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let stored = self.metadata.metadata().row_group(group);
        let row_bytes = (stored.total_byte_size() / stored.num_rows().max(1))
            .max(8 * stored.num_columns() as i64)
            .max(1);
        let rows = stored.num_rows() as u64;
        let batch_rows = (BATCH_BYTES as u64 / row_bytes as u64).min(rows).max(1) as usize;
        let file = Arc::new(File::open(self.source.path())?);
        let all = ProjectionMask::all();
        let mut reader = decode_row_group(file, &self.metadata, group, all, None, batch_rows)
            .map_err(unreadable)?;
        let (mut next_row, end) = (first_row, first_row + rows);
        Ok(std::iter::from_fn(move || match reader.next() {
            Some(Ok(batch)) if batch.num_rows() as u64 <= end - next_row => {
                let first_row = next_row;
                next_row += batch.num_rows() as u64;
                Some(self.conventions.restore(batch, first_row))
            }
            Some(Err(error)) => Some(Err(unreadable(error))),
            None if next_row == end => None,
            _ => Some(Err(unreadable("a row group does not have the rows that the footer says"))),
        }))
    }
}

fn read_footer(file: &File) -> Result<ArrowReaderMetadata> {
    let with_page_counts = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    let reader = ParquetMetaDataReader::new().with_metadata_options(Some(with_page_counts));
    let footer = reader.parse_and_finish(file).map_err(unreadable)?;
    check_footer(&footer, file.metadata()?.len()).map_err(unreadable)?;
    // Arrow has no way but a panic to refuse an embedded schema with a type that does not exist.
    growler::catch_panic(|| {
        ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())
    })
    .map_err(|_| unreadable("the Arrow schema in its footer is damaged"))?
    .map_err(unreadable)
}

/// What pandas makes of the row numbers of a frame that was filtered or sorted.
fn is_row_label(field: &Field) -> bool {
    field.name() == "__index_level_0__" && field.data_type().is_integer()
}

/// Where the table has no such column, drops the spaces around a name, and row labels.
fn with_names_of(table: &Schema, batch: RecordBatch, source: &Source) -> Result<RecordBatch> {
    let is_known = |name: &str| !matches!(Schema::position(table.fields(), name), Ok(None));
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let (name, mut field) = (field.name(), field.clone());
        if is_row_label(&field) && !is_known(name) {
            source
                .note(&format!("left out `{name}`, the frame's unnamed index; name it to keep it"));
            continue;
        }
        if name.trim() != name && !is_known(name) && is_known(name.trim()) {
            Arc::make_mut(&mut field).set_name(name.trim());
        }
        columns.push((field, array.clone()));
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), arrays).map_err(unreadable)
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it cannot be read as Parquet: {error}"))
}
