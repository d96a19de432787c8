//! Parquet input, decoded on all cores.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema};
use growler::{Error, ParquetInput, Result, Schema};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::in_background;
use super::source::Source;

/// The approximate size of one decoded batch.
const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(super) struct ParquetFile {
    source: Arc<Source>,
    file: ParquetInput,
    cores: usize,
}

impl ParquetFile {
    pub(super) fn open(source: Arc<Source>, threads: Option<NonZeroUsize>) -> Result<Self> {
        let file = ParquetInput::open(source.path())?;
        for field in file.schema().fields() {
            if field.extension_type_name() == Some("pandas.period") {
                source.note(&format!(
                    "column `{}` has pandas periods, stored as their ordinals; `to_timestamp()` gives times",
                    field.name()
                ));
            }
        }
        let cores = threads.or_else(|| std::thread::available_parallelism().ok());
        Ok(Self { source, file, cores: cores.map_or(1, usize::from) })
    }

    /// Returns the columns for a new table. An unsigned 64-bit column becomes a decimal if its
    /// statistics show a value too large for `long`.
    pub(super) fn fields(&self) -> Fields {
        let exceeds_long = |name: &String| {
            let chunks = self.file.footer().row_groups().iter().flat_map(|group| group.columns());
            let mut chunks = chunks.filter(|chunk| chunk.column_path().parts() == [name.as_str()]);
            // Statistics hold unsigned values as `i64`, so a maximum above `i64::MAX` appears
            // negative.
            chunks.any(|chunk| match chunk.statistics() {
                Some(Statistics::Int64(bounds)) => bounds.max_opt().is_some_and(|max| *max < 0),
                _ => false,
            })
        };
        let schema = self.file.schema();
        let fields = schema.fields().iter().filter(|field| !is_unnamed_index(field));
        let fields = fields.map(|field| match field.data_type() {
            DataType::UInt64 if exceeds_long(field.name()) => {
                Arc::new(field.as_ref().clone().with_data_type(DataType::Decimal128(20, 0)))
            }
            _ => field.clone(),
        });
        fields.collect()
    }

    pub(super) fn row_count(&self) -> u64 {
        self.file.row_count()
    }

    /// Estimates the most memory that decoding one row group takes. Assumes that each column holds
    /// one page and one dictionary in memory.
    fn page_bytes(&self) -> usize {
        let of_column = |chunk: &ColumnChunkMetaData| {
            let counts = chunk.page_encoding_stats().into_iter().flatten();
            let pages = counts.map(|it| i64::from(it.count)).sum::<i64>().max(1);
            let bytes = chunk.uncompressed_size().max(0);
            (bytes / pages).saturating_mul(2).min(bytes) as usize
        };
        let groups = self.file.footer().row_groups().iter();
        let of_group = |group: &RowGroupMetaData| {
            group.columns().iter().map(of_column).fold(0, usize::saturating_add)
        };
        groups.map(of_group).max().unwrap_or(0)
    }

    /// Streams the rows in order, while later row groups are decoded in the background. An eighth
    /// of `memory` is for decoded batches that wait to be written. Another eighth is for the pages
    /// that are being decoded.
    pub(super) fn batches(
        self,
        table: Arc<Schema>,
        memory: usize,
        truncate_nanos: bool,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let threads = self.cores.min((memory >> 27).max(2));
        let ahead = (memory / 8 / threads / BATCH_BYTES).min(2 * threads);
        let groups = 0..self.file.footer().num_row_groups();
        let empty = RecordBatch::new_empty(self.file.schema());
        let at_once = (memory / 8 / self.page_bytes().max(1)).clamp(1, threads + 1);
        let Self { source, file, .. } = self;
        let started = stream::iter(groups).map(move |group| {
            let file = file.clone();
            future::ready(in_background(ahead, move || file.read_row_group(group, truncate_nanos)))
        });
        let batches = stream::iter([Ok(empty)]).chain(started.buffered(at_once).flatten());
        batches.map(move |batch| with_names_of(&table, batch?, &source)).boxed()
    }
}

/// Whether a column holds the row numbers that pandas saves for a filtered or sorted frame.
fn is_unnamed_index(field: &Field) -> bool {
    field.name() == "__index_level_0__" && field.data_type().is_integer()
}

/// Adapts a batch's columns to `table`. Trims the spaces around a column's name if the table has
/// only the trimmed name. Drops pandas' unnamed index column, unless the table has it too.
fn with_names_of(table: &Schema, batch: RecordBatch, source: &Source) -> Result<RecordBatch> {
    let is_known = |name: &str| !matches!(Schema::position(table.fields(), name), Ok(None));
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let name = field.name();
        let mut field = field.clone();
        if is_unnamed_index(&field) && !is_known(name) {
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
    RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), arrays)
        .map_err(|error| Error::invalid(format!("it cannot be read as Parquet: {error}")))
}
