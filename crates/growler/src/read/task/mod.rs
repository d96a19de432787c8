//! Reading one file task of a scan: choosing the row groups and pages to read, then filtering their
//! rows.

mod prefilter;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch,
    RecordBatchOptions,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::future::try_join;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use growler_format::{Error, FieldPath, PrimitiveType, Result, Transform, Value, reserved};
use growler_plan::{FileTask, Predicate, Verdict};
use parquet::file::metadata::RowGroupMetaData;
use roaring::RoaringTreemap;

use super::deletes::Deletes;
use super::fetched::FetchedPages;
use super::file::{ParquetFile, RowDecoder, RowGroupRows};
use super::file_columns::FileColumns;
use super::prune::Pruner;
use super::{ChosenRows, ReadState};
use crate::batch::{constant, matching_rows};
use crate::io::failure::{WithKind, catch_panics};
use crate::parquet_file::footer::row_group_start;

/// A scan task whose Parquet footer and delete files have been read.
pub(super) struct TaskReader {
    state: Arc<ReadState>,
    task: FileTask,
    file: ParquetFile,
    file_columns: FileColumns,
    deletes: Deletes,
    filter_columns: Vec<FieldPath>,
    leaves: Vec<usize>,
}

impl TaskReader {
    /// Opens the task's file, and returns the row groups that may hold a match.
    pub(super) async fn open(
        state: Arc<ReadState>,
        ChosenRows { task, positions }: ChosenRows,
    ) -> Result<Vec<(Arc<Self>, RowGroupRows)>> {
        if *task.residual() == Predicate::False {
            return Ok(Vec::new());
        }
        let path = task.file().path.clone();
        let opening = async {
            let mut reader = Self::new(state, task).await?;
            let row_groups = reader.choose_rows(positions.as_deref()).await?;
            let reader = Arc::new(reader);
            Ok(row_groups.into_iter().map(|rows| (reader.clone(), rows)).collect())
        };
        catch_panics(opening).await.map_err(|error: Error| error.in_file(path))
    }

    async fn new(state: Arc<ReadState>, task: FileTask) -> Result<Self> {
        let context = &state.context;
        let opening = ParquetFile::open_task(context, &state.adoptions, &task);
        let (file, deletes) = try_join(opening, state.deletes.load(context, &task)).await?;

        let partition = task.spec().fields.iter().zip(&task.file().partition);
        let identities = partition.filter(|(field, _)| field.transform == Transform::Identity);
        let constants = identities.filter_map(|(it, value)| Some((it.source_id?, value.clone())));
        let fields = file.metadata.schema().fields();
        let file_columns = FileColumns::new(fields, task.name_mapping(), constants.collect())?;

        let foreign = || Error::invalid("the task's filter is not of its schema");
        let path = |id| task.schema().column_by_id(id).ok_or_else(foreign)?.to_path();
        let filter_columns: Vec<FieldPath> =
            task.residual().field_ids().into_iter().map(path).collect::<Result<_>>()?;
        let needed = state.selection.columns.iter().chain(&filter_columns);
        let leaves = file_columns.leaves(needed.chain(deletes.key_columns()));
        Ok(Self { state, task, file, file_columns, deletes, filter_columns, leaves })
    }

    async fn choose_rows(
        &mut self,
        positions: Option<&RoaringTreemap>,
    ) -> Result<Vec<RowGroupRows>> {
        let pruner = Pruner::new(self.task.residual(), &self.filter_columns, &self.file_columns);
        let mut chosen = Vec::new();
        let mut has_page_index = false;
        for mut rows in self.file.row_groups() {
            if !self.owns(self.file.parquet().row_group(rows.index)) {
                continue;
            }
            let total = rows.count();
            let mut by_bloom_filter = false;
            match pruner.by_statistics(&self.file, rows.index) {
                Verdict::All => {}
                Verdict::None => rows.ranges.clear(),
                Verdict::Some
                    if pruner.is_ruled_out_by_bloom_filters(&self.file, rows.index).await? =>
                {
                    rows.ranges.clear();
                    by_bloom_filter = true;
                }
                Verdict::Some => {
                    if !std::mem::replace(&mut has_page_index, true) {
                        self.file.load_page_index().await?;
                    }
                    pruner.by_pages(&self.file, &mut rows);
                }
            }
            if let Some(positions) = positions {
                rows.keep_only(positions);
                if rows.count() > 0 && !std::mem::replace(&mut has_page_index, true) {
                    self.file.load_page_index().await?;
                }
            }
            let is_skipped = rows.count() == 0;
            self.state.metrics.update(|metrics| {
                metrics.rows_skipped += total - rows.count();
                metrics.row_groups_skipped += u64::from(is_skipped);
                metrics.row_groups_skipped_by_bloom_filter += u64::from(by_bloom_filter);
                metrics.bytes_skipped += if is_skipped { self.size(&rows) } else { 0 };
            });
            chosen.extend((!is_skipped).then_some(rows));
        }
        Ok(chosen)
    }

    /// Whether this task reads `group`. A row group belongs to the task whose byte range holds its
    /// midpoint. The file's last task also takes any row group past its range, in case the manifest
    /// understates the file's size.
    fn owns(&self, group: &RowGroupMetaData) -> bool {
        let start = row_group_start(group) as u64;
        let middle = start.saturating_add(stored_bytes(group) / 2);
        let range = self.task.range();
        range.start <= middle
            && (middle < range.end || range.end >= self.task.file().content_bytes())
    }

    fn size(&self, rows: &RowGroupRows) -> u64 {
        stored_bytes(self.file.parquet().row_group(rows.index))
    }

    /// Fetches `rows` and decodes the first batches. The returned stream decodes the rest on
    /// demand.
    pub(super) async fn start(
        self: Arc<Self>,
        mut rows: RowGroupRows,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let fetching = async {
            let mut fetched = FetchedPages::default();
            self.prefilter(&mut rows, &mut fetched).await?;
            let decoder = self.file.fetch_more_rows(&rows, &self.leaves, &mut fetched).await?;
            Ok((decoder, fetched.bytes()))
        };
        let (decoder, fetched) = catch_panics(fetching).await.map_err(|error| self.blame(error))?;
        self.state.metrics.update(|metrics| {
            metrics.row_groups_read += 1;
            metrics.bytes_read += fetched;
            metrics.bytes_skipped += self.size(&rows).saturating_sub(fetched);
        });
        let (first, rest) = self.clone().decode(decoder).await?;
        let later = stream::try_unfold(rest, move |rest| {
            let reader = self.clone();
            async move {
                let Some(decoder) = rest else { return Ok(None) };
                reader.decode(decoder).await.map(Some)
            }
        });
        let chunks = stream::iter([Ok(first)]).chain(later);
        Ok(chunks.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed())
    }

    /// Decodes as many batches as the read-ahead limit allows. Also returns the decoder if it has
    /// rows left.
    async fn decode(
        self: Arc<Self>,
        mut decoder: RowDecoder,
    ) -> Result<(Vec<RecordBatch>, Option<RowDecoder>)> {
        let reader = self.clone();
        let decoding = self.state.context.runtime().compute(move || {
            let mut batches = Vec::new();
            let mut bytes = 0;
            while bytes <= reader.state.ahead.bytes_per_row_group
                && let Some((stored, positions)) = decoder.next_batch()?
            {
                let rows = stored.num_rows() as u64;
                reader.state.metrics.update(|metrics| metrics.rows_read += rows);
                let batch = reader.project_and_filter(&stored, &positions)?;
                bytes += batch.get_array_memory_size();
                batches.push(batch);
            }
            Ok((batches, (!decoder.is_done()).then_some(decoder)))
        });
        decoding.await.map_err(|error| self.blame(error))
    }

    /// Converts a stored batch to the scan's columns, and applies the filter and the deletes.
    fn project_and_filter(
        &self,
        stored: &RecordBatch,
        positions: &[Range<u64>],
    ) -> Result<RecordBatch> {
        let selection = &self.state.selection;
        let rows = stored.num_rows();
        let column = |path: &FieldPath| self.column(path, stored, positions);
        let columns = selection.columns.iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(selection.schema.clone(), columns, &options)
            .or_corrupt()?;
        if *self.task.residual() == Predicate::True && self.deletes.is_empty() {
            return Ok(batch);
        }

        let mut live = BooleanBufferBuilder::new(rows);
        live.append_buffer(&self.matching(stored, positions)?);
        self.deletes.apply(positions, column, &mut live)?;
        filter_record_batch(&batch, &BooleanArray::new(live.finish(), None)).or_corrupt()
    }

    fn matching(&self, stored: &RecordBatch, positions: &[Range<u64>]) -> Result<BooleanBuffer> {
        let tested = self.filter_columns.iter().map(|path| self.column(path, stored, positions));
        let tested: Vec<ArrayRef> = tested.collect::<Result<_>>()?;
        let by_id =
            |id| Ok(tested[self.filter_columns.partition_point(|path| path.field.id < id)].clone());
        matching_rows(self.task.residual(), stored.num_rows(), &by_id)
    }

    fn column(
        &self,
        path: &FieldPath,
        stored: &RecordBatch,
        positions: &[Range<u64>],
    ) -> Result<ArrayRef> {
        let file = self.task.file();
        let rows = stored.num_rows();
        let positions = positions.iter().cloned().flatten().map(|position| position as i64);
        // A row that was copied from another file has its row lineage values stored in this file.
        // For any other row, the stored values are null or absent, so the row inherits them from
        // the file's manifest entry.
        let or_inherited = |inherited: &mut dyn Iterator<Item = i64>| -> Result<ArrayRef> {
            let carried = self.file_columns.column(path, stored)?;
            let values = carried.as_primitive::<Int64Type>().iter().zip(inherited);
            let values = values.map(|(carried, inherited)| carried.unwrap_or(inherited));
            Ok(Arc::new(Int64Array::from_iter_values(values)))
        };
        match (path.field.id, file.first_row_id) {
            (reserved::FILE, _) => {
                constant(&PrimitiveType::String, Some(file.path.as_str().into()), rows)
            }
            (reserved::SPEC_ID, _) => {
                constant(&PrimitiveType::Int, Some(Value::Integer(file.spec_id.into())), rows)
            }
            (reserved::POS, _) => Ok(Arc::new(positions.collect::<Int64Array>())),
            (reserved::ROW_ID | reserved::LAST_UPDATED_SEQUENCE_NUMBER, None) => {
                constant(&PrimitiveType::Long, None, rows)
            }
            (reserved::ROW_ID, Some(first)) => {
                or_inherited(&mut positions.map(|position| first.saturating_add(position)))
            }
            (reserved::LAST_UPDATED_SEQUENCE_NUMBER, _) => {
                or_inherited(&mut std::iter::repeat(self.task.sequence_number()))
            }
            _ => self.file_columns.column(path, stored),
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.in_file(&self.task.file().path)
    }
}

fn stored_bytes(group: &RowGroupMetaData) -> u64 {
    group.columns().iter().map(|chunk| chunk.compressed_size() as u64).fold(0, u64::saturating_add)
}
