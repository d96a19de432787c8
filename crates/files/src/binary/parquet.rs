//! Parquet input, decoded on all cores.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};
use growler::arrow::datatypes::{DataType, Fields};
use growler::{Error, ParquetInput, Result};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::BinaryFile;
use super::adapt::Adapter;
use crate::context::Results;
use crate::source::{Contents, Region};
use crate::target::Piece;

/// The approximate size of one decoded batch.
const BATCH_BYTES: usize = 4 << 20;

pub(super) fn read_footer(contents: &Contents) -> Result<ParquetInput> {
    let region = Arc::new(contents.region(0..contents.size(), 0, 0)?);
    ParquetInput::open(&region).map_err(|error| region.explain(error))
}

/// Returns the file's columns. An unsigned 64-bit column becomes a decimal if its statistics show a
/// value too large for `long`.
pub(super) fn fields(file: &ParquetInput) -> Fields {
    let exceeds_long = |name: &String| {
        let chunks = file.footer().row_groups().iter().flat_map(|group| group.columns());
        let mut chunks = chunks.filter(|chunk| chunk.column_path().parts() == [name.as_str()]);
        // Statistics hold unsigned values as `i64`, so a maximum above `i64::MAX` appears negative.
        chunks.any(|chunk| match chunk.statistics() {
            Some(Statistics::Int64(bounds)) => bounds.max_opt().is_some_and(|max| *max < 0),
            _ => false,
        })
    };
    let schema = file.schema();
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::UInt64 if exceeds_long(field.name()) => {
            Arc::new(field.as_ref().clone().with_data_type(DataType::Decimal128(20, 0)))
        }
        _ => field.clone(),
    });
    fields.collect()
}

/// Streams the rows of `file`. Its footer is read again if it was not kept.
pub(super) fn pieces(
    file: Arc<BinaryFile>,
    footer: Option<ParquetInput>,
    adapter: Arc<Adapter>,
) -> Results<Piece> {
    let starting = async move {
        let own = file.clone();
        let footer = match footer {
            Some(footer) => footer,
            None => {
                file.source().context.io.run_blocking(move || read_footer(&own.contents)).await?
            }
        };
        Ok::<_, Error>(row_groups(file, footer, adapter))
    };
    stream::once(starting).try_flatten().boxed()
}

/// Decodes several row groups at once. An eighth of the memory budget is for decoded batches that
/// wait to be written, and another for the pages that are being decoded. For a remote file, one
/// more eighth is for the bytes that have been fetched.
fn row_groups(
    file: Arc<BinaryFile>,
    footer: ParquetInput,
    adapter: Arc<Adapter>,
) -> Results<Piece> {
    let context = file.source().context.clone();
    let share = context.memory / 8;
    let threads = context.io.threads().min((context.memory >> 27).max(2));
    let ahead = (share / threads / BATCH_BYTES).min(2 * threads);
    let groups = footer.footer().row_groups();
    let at_once =
        (share / groups.iter().map(page_bytes).max().unwrap_or(0).max(1)).clamp(1, threads + 1);
    let mut next_row = 0;
    let groups = stream::iter(0..groups.len()).map(move |index| {
        let (file, footer, adapter) = (file.clone(), footer.clone(), adapter.clone());
        let rows_before = next_row;
        next_row += footer.footer().row_group(index).num_rows() as u64;
        future::ready(context.in_background(ahead, move || {
            let chunks =
                footer.footer().row_group(index).columns().iter().map(|it| it.byte_range());
            let start = chunks.clone().map(|(start, _)| start).min().unwrap_or(0);
            let end = chunks.clone().map(|(start, length)| start + length).max().unwrap_or(0);
            let region =
                Arc::new(file.contents.region(start..end, chunks.len(), share / at_once)?);
            let is_remote = matches!(*region, Region::Remote(_));
            let is_too_large_to_keep = is_remote && end - start > (share / at_once) as u64;
            let footer = if is_too_large_to_keep { footer.in_one_pass() } else { footer };
            let truncate_nanos = file.source().context.options.truncate_nanos;
            let batches = footer.read_row_group(region.clone(), index, truncate_nanos);
            let batches = batches.map_err(|error| region.explain(error))?;
            Ok(adapter.pieces(
                batches.map(move |it| it.map_err(|error| region.explain(error))),
                rows_before,
            ))
        }))
    });
    groups.buffered(at_once).flatten().boxed()
}

/// Estimates the memory that decoding a row group takes. Assumes that each column holds one page and
/// one dictionary in memory.
fn page_bytes(group: &RowGroupMetaData) -> usize {
    let of_column = |chunk: &ColumnChunkMetaData| {
        let counts = chunk.page_encoding_stats().into_iter().flatten();
        let pages = counts.map(|it| i64::from(it.count)).sum::<i64>().max(1);
        let bytes = chunk.uncompressed_size().max(0);
        (bytes / pages).saturating_mul(2).min(bytes) as usize
    };
    group.columns().iter().map(of_column).fold(0, usize::saturating_add)
}
