//! Decoding a row group in bands of a few columns: side by side, so that one row group can keep all
//! threads busy, or in passes, to save memory.
//!
//! A column's decoder holds its dictionary and a page. With thousands of short columns, that is more
//! memory than all the rows take. So the columns are divided into bands, and each thread has the
//! decoders of only one band at a time. Each pass over the bands decodes the next stretch of rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema};
use growler_format::{Error, Result};
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::group::{Rereading, RowGroupDecoders};
use crate::io::failure::{WithKind, catch_panic};

/// With fewer columns, their decoders take too little memory to matter.
pub(super) const FEWEST_COLUMNS: usize = 2048;
const BANDS: usize = 32;
/// Each pass decompresses the same pages again, so there may be only a few.
const MOST_PASSES: usize = 4;
/// Many more batches than this would take as much memory as the decoders.
const MOST_BATCHES_PER_PASS: usize = 16;

/// Returns how many of a row group's `batches` each pass decodes, or `None` if it has too many to
/// be decoded in bands.
pub(super) fn batches_per_pass(batches: usize, rereading: Rereading) -> Option<usize> {
    let each = match rereading {
        Rereading::Never => batches,
        Rereading::Sparingly => batches.div_ceil(MOST_PASSES).max(4),
        Rereading::Freely => batches.div_ceil(MOST_PASSES).max(2),
    };
    (1..=MOST_BATCHES_PER_PASS).contains(&each).then_some(each)
}

/// Divides the Parquet columns `leaves` into bands of whole top-level columns.
fn bands(schema: &SchemaDescriptor, leaves: &[usize]) -> Vec<Vec<usize>> {
    let root = |leaf: &usize| schema.get_column_root_idx(*leaf);
    let fields = Vec::from_iter(leaves.chunk_by(|a, b| root(a) == root(b)));
    fields.chunks(fields.len().div_ceil(BANDS).max(1)).map(<[_]>::concat).collect()
}

/// Decodes each batch of the Parquet columns `leaves` on all threads of the caller's pool.
pub(super) fn side_by_side<R: ChunkReader + 'static>(
    decoders: &RowGroupDecoders<R>,
    leaves: &[usize],
    selection: Option<RowSelection>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<R>> {
    let start = |band: &Vec<usize>| decoders.start(band, selection.clone());
    let mut readers =
        bands(decoders.schema(), leaves).iter().map(start).collect::<Result<Vec<_>>>()?;
    Ok(std::iter::from_fn(move || {
        let parts = on_pool(&mut readers, |reader| reader.next().transpose());
        parts.and_then(joined).transpose()
    }))
}

/// Decodes the Parquet columns `leaves`. With `selection`, all its rows must fit in one pass.
pub(super) fn in_passes<R: ChunkReader + 'static>(
    decoders: RowGroupDecoders<R>,
    leaves: &[usize],
    selection: Option<RowSelection>,
    batches_per_pass: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<R> {
    let mut bands = bands(decoders.schema(), leaves);
    let rows = selection.as_ref().map_or(decoders.rows(), RowSelection::row_count);
    let step = batches_per_pass * decoders.batch_rows;
    (0..rows).step_by(step).flat_map(move |first| {
        // The selection has no end, and the last pass asks for a batch more than it expects. So
        // the caller notices if the pages hold more rows than the footer says.
        let rest = || vec![RowSelector::skip(first), RowSelector::select(usize::MAX / 4)].into();
        let selection = selection.clone().or_else(|| (first > 0).then(rest));
        let batches = batches_per_pass + usize::from(first + step >= rows);
        match pass(&decoders, &mut bands, selection, batches) {
            Ok(batches) => Vec::from_iter(batches.into_iter().map(Ok)),
            Err(error) => vec![Err(error)],
        }
    })
}

fn pass<R: ChunkReader + 'static>(
    decoders: &RowGroupDecoders<R>,
    bands: &mut [Vec<usize>],
    selection: Option<RowSelection>,
    most_batches: usize,
) -> Result<Vec<RecordBatch>> {
    let mut decoded = on_pool(bands, |band| {
        let parts = decoders.start(band, selection.clone())?.take(most_batches);
        parts.map(|part| shrunk(part?)).collect::<Result<Vec<_>>>().map(Vec::into_iter)
    })?;
    let next = || joined(decoded.iter_mut().map(Iterator::next).collect()).transpose();
    let batches: Vec<RecordBatch> = std::iter::from_fn(next).collect::<Result<_>>()?;
    if batches.is_empty() { Err(uneven()) } else { Ok(batches) }
}

fn on_pool<B: Send, T: Send>(
    bands: &mut [B],
    work: impl Fn(&mut B) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    let work = |band: &mut B| catch_panic(|| work(band)).flatten();
    // Outside a thread pool, `rayon` would start one of its own, on all cores.
    match rayon::current_thread_index() {
        Some(_) => bands.par_iter_mut().with_max_len(1).map(work).collect(),
        None => bands.iter_mut().map(work).collect(),
    }
}

/// Makes one batch of the next part of each band. Returns `None` if all bands have ended.
fn joined(parts: Vec<Option<RecordBatch>>) -> Result<Option<RecordBatch>> {
    if parts.iter().all(Option::is_none) {
        return Ok(None);
    }
    let mut fields: Vec<FieldRef> = Vec::new();
    let mut columns: Vec<ArrayRef> = Vec::new();
    for part in parts {
        let (schema, mut arrays, _) = part.ok_or_else(uneven)?.into_parts();
        fields.extend_from_slice(schema.fields());
        columns.append(&mut arrays);
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map(Some).or_corrupt()
}

/// The decoder's buffers can be twice the size of their values.
fn shrunk(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut arrays, _) = batch.into_parts();
    arrays.iter_mut().for_each(Array::shrink_to_fit);
    RecordBatch::try_new(schema, arrays).or_corrupt()
}

fn uneven() -> Error {
    Error::corrupt("a column of a row group has fewer rows than its footer says")
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int32Builder, ListArray, MapBuilder, StringArray, StructArray};
    use arrow::compute::{concat_batches, filter_record_batch};
    use arrow::datatypes::Int32Type;
    use bytes::Bytes;
    use parquet::arrow::ArrowWriter;
    use parquet::arrow::arrow_reader::ArrowReaderMetadata;
    use parquet::file::properties::WriterProperties;

    use super::*;
    use crate::batch::BatchLimit;
    use crate::parquet_file::decode::{DecodeOptions, decode_row_group};

    const ROWS: i32 = 23;

    fn column(at: i32) -> ArrayRef {
        let numbers = (0..ROWS).map(|row| Some(row * at).filter(|it| it % 7 != 3));
        match at % 50 {
            0 => Arc::new(
                StructArray::try_from(vec![("a", column(at + 1)), ("b", column(at + 3))]).unwrap(),
            ),
            1 => {
                let lists = numbers.map(|it| it.map(|it| vec![Some(it); it as usize % 3]));
                Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))
            }
            2 => {
                let mut maps = MapBuilder::new(None, Int32Builder::new(), Int32Builder::new());
                for number in numbers {
                    maps.keys().append_value(at);
                    maps.values().append_option(number);
                    maps.append(true).unwrap();
                }
                Arc::new(maps.finish())
            }
            _ => Arc::new(StringArray::from_iter(numbers.map(|it| it.map(|it| it.to_string())))),
        }
    }

    #[test]
    fn the_bands_give_the_rows_that_were_written() {
        let columns = (0..FEWEST_COLUMNS as i32).map(|at| (format!("c{at}"), column(at)));
        let written = RecordBatch::try_from_iter(columns).unwrap();
        let pages = WriterProperties::builder().set_data_page_row_count_limit(10);
        let properties = Some(pages.set_write_batch_size(5).build());
        let mut writer = ArrowWriter::try_new(Vec::new(), written.schema(), properties).unwrap();
        writer.write(&written).unwrap();
        let file = Arc::new(Bytes::from(writer.into_inner().unwrap()));
        let metadata = ArrowReaderMetadata::load(&*file, Default::default()).unwrap();

        let some = [(0..ROWS).map(|row| Some(row % 3 == 1)).collect()];
        let chosen = filter_record_batch(&written, &some[0]).unwrap();
        let selection = RowSelection::from_filters(&some);
        let all = metadata.parquet_schema().num_columns();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        for (rows, selection, expected) in
            [(1, None, &written), (4, None, &written), (3, Some(selection), &chosen)]
        {
            // In each fifty columns, a struct and a map have a second leaf.
            for (leaves, columns) in [(all, FEWEST_COLUMNS), (104, 100)] {
                let options = DecodeOptions {
                    batches: BatchLimit { rows, bytes: 1 << 20 },
                    rereading: Rereading::Freely,
                    on_all_threads: true,
                };
                let (leaves, selection) = (Vec::from_iter(0..leaves), selection.clone());
                let read = decode_row_group(file.clone(), &metadata, 0, leaves, selection, options);
                let batches = pool.install(|| Vec::from_iter(read.unwrap().map(Result::unwrap)));
                let expected = expected.project(&Vec::from_iter(0..columns)).unwrap();
                assert!(
                    concat_batches(&expected.schema(), &batches).unwrap() == expected,
                    "{rows}"
                );
            }
        }
    }
}
