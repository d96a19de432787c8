//! Decoding a wide and short row group a few columns at a time.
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
use rayon::prelude::*;

use super::group::{Rereading, RowGroupDecoders};
use crate::io::failure::WithKind;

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

/// Decodes the Parquet columns `leaves`. With `selection`, all its rows must fit in one pass.
pub(super) fn decode<R: ChunkReader + 'static>(
    decoders: RowGroupDecoders<R>,
    leaves: &[usize],
    selection: Option<RowSelection>,
    batches_per_pass: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<R> {
    let schema = decoders.schema();
    let root = |leaf: &usize| schema.get_column_root_idx(*leaf);
    let fields = Vec::from_iter(leaves.chunk_by(|a, b| root(a) == root(b)));
    let bands = Vec::from_iter(fields.chunks(fields.len().div_ceil(BANDS)).map(<[_]>::concat));

    let rows = selection.as_ref().map_or(decoders.rows(), RowSelection::row_count);
    let step = batches_per_pass * decoders.batch_rows;
    (0..rows).step_by(step).flat_map(move |first| {
        // The selection has no end, and the last pass asks for a batch more than it expects. So
        // the caller notices if the pages hold more rows than the footer says.
        let rest = || vec![RowSelector::skip(first), RowSelector::select(usize::MAX / 4)].into();
        let selection = selection.clone().or_else(|| (first > 0).then(rest));
        let batches = batches_per_pass + usize::from(first + step >= rows);
        match pass(&decoders, &bands, selection, batches) {
            Ok(batches) => Vec::from_iter(batches.into_iter().map(Ok)),
            Err(error) => vec![Err(error)],
        }
    })
}

fn pass<R: ChunkReader + 'static>(
    decoders: &RowGroupDecoders<R>,
    bands: &[Vec<usize>],
    selection: Option<RowSelection>,
    most_batches: usize,
) -> Result<Vec<RecordBatch>> {
    let decode = |band: &Vec<usize>| -> Result<Vec<RecordBatch>> {
        let parts = decoders.start(band, selection.clone())?.take(most_batches);
        parts.map(|part| shrunk(part?)).collect()
    };
    // Outside a thread pool, `rayon` would start one of its own, on all cores.
    let decoded: Result<Vec<_>> = match rayon::current_thread_index() {
        Some(_) => bands.par_iter().map(decode).collect(),
        None => bands.iter().map(decode).collect(),
    };

    let mut fields: Vec<FieldRef> = Vec::new();
    let mut batches: Vec<Vec<ArrayRef>> = Vec::new();
    for parts in decoded? {
        let Some(first) = parts.first() else { return Err(uneven()) };
        if fields.is_empty() {
            batches.resize_with(parts.len(), Vec::new);
        } else if batches.len() != parts.len() {
            return Err(uneven());
        }
        fields.extend(first.schema_ref().fields().iter().cloned());
        for (columns, part) in batches.iter_mut().zip(parts) {
            columns.append(&mut part.into_parts().1);
        }
    }
    let schema = Arc::new(Schema::new(fields));
    batches.into_iter().map(|it| RecordBatch::try_new(schema.clone(), it).or_corrupt()).collect()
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
    use crate::parquet_file::decode::decode_row_group;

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
        for (rows, selection, expected) in
            [(1, None, &written), (4, None, &written), (3, Some(selection), &chosen)]
        {
            let leaves = Vec::from_iter(0..metadata.parquet_schema().num_columns());
            let limit = BatchLimit { rows, bytes: 1 << 20 };
            let read = decode_row_group(
                file.clone(),
                &metadata,
                0,
                leaves,
                selection,
                limit,
                Rereading::Freely,
            );
            let batches = Vec::from_iter(read.unwrap().map(Result::unwrap));
            assert!(concat_batches(&written.schema(), &batches).unwrap() == *expected, "{rows}");
        }
    }
}
