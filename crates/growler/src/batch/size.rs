//! Measuring batches in bytes, and cutting them to size.

use arrow::array::{Array, AsArray, OffsetSizeTrait, RecordBatch, make_array};
use arrow::datatypes::DataType as A;

/// A batch's byte limit is at least this many bytes times its number of columns. With smaller
/// batches, a wide table would spend its time on the overhead of each array instead of on values.
pub(crate) const FEWEST_BYTES_PER_COLUMN: usize = 1 << 10;
/// The size limit of the blocks into which a write splits its input.
const BLOCK_BYTES: usize = 8 << 20;

/// Returns the size in bytes of the rows of `batch`. If the batch is a slice of larger buffers,
/// only the slice is counted. A value that rows share, as in a dictionary, is counted once for each
/// row.
pub(crate) fn row_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_bytes(column)).sum()
}

/// Like [`row_bytes`], for one column.
pub(crate) fn array_bytes(array: &dyn Array) -> usize {
    let rows = array.len();
    match array.data_type() {
        A::Struct(_) => array.as_struct().columns().iter().map(|it| array_bytes(it)).sum(),
        A::List(_) => spanned(array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
        A::LargeList(_) => {
            spanned(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
        }
        A::Map(..) => spanned(array.as_map().offsets(), array.as_map().entries()),
        A::FixedSizeList(..) => array_bytes(array.as_fixed_size_list().values()),
        A::ListView(_) => viewed::<i32>(array),
        A::LargeListView(_) => viewed::<i64>(array),
        A::Utf8View | A::BinaryView => lengths_at(array, 0..rows).unwrap_or(0),
        A::Dictionary(..) => {
            let coded = array.as_any_dictionary();
            let values = coded.values();
            // Arrow cannot list the keys of an empty dictionary.
            let keys = if values.is_empty() { Vec::new() } else { coded.normalized_keys() };
            let keys = keys.into_iter().enumerate().filter(|(row, _)| array.is_valid(*row));
            lengths_at(values, keys.map(|(_, key)| key)).unwrap_or_else(|| rows * mean(values))
        }
        A::RunEndEncoded(..) => rows * mean(&make_array(array.to_data().child_data()[1].clone())),
        _ => {
            let sliced = array.to_data().get_slice_memory_size();
            sliced.unwrap_or_else(|_| array.get_buffer_memory_size())
        }
    }
}

fn mean(values: &dyn Array) -> usize {
    array_bytes(values).div_ceil(values.len().max(1))
}

fn spanned<O: OffsetSizeTrait>(offsets: &[O], items: &dyn Array) -> usize {
    let [start, end] = [0, offsets.len() - 1].map(|edge| offsets[edge].as_usize());
    size_of_val(offsets) + array_bytes(&items.slice(start, end - start))
}

fn viewed<O: OffsetSizeTrait>(lists: &dyn Array) -> usize {
    let lists = lists.as_list_view::<O>();
    let items: usize = lists.sizes().iter().map(|size| size.as_usize()).sum();
    4 * lists.len() + items * mean(lists.values())
}

/// The size of the texts or byte strings at `rows`, or `None` if `values` has another type.
fn lengths_at(values: &dyn Array, rows: impl Iterator<Item = usize>) -> Option<usize> {
    fn by_offsets<O: OffsetSizeTrait>(offsets: &[O], rows: impl Iterator<Item = usize>) -> usize {
        rows.map(|row| 4 + (offsets[row + 1] - offsets[row]).as_usize()).sum()
    }
    // A view starts with its value's length.
    fn by_views(views: &[u128], rows: impl Iterator<Item = usize>) -> usize {
        rows.map(|row| 4 + views[row] as u32 as usize).sum()
    }
    Some(match values.data_type() {
        A::Utf8 => by_offsets(values.as_string::<i32>().offsets(), rows),
        A::LargeUtf8 => by_offsets(values.as_string::<i64>().offsets(), rows),
        A::Binary => by_offsets(values.as_binary::<i32>().offsets(), rows),
        A::LargeBinary => by_offsets(values.as_binary::<i64>().offsets(), rows),
        A::Utf8View => by_views(values.as_string_view().views(), rows),
        A::BinaryView => by_views(values.as_binary_view().views(), rows),
        _ => return None,
    })
}

/// Splits a batch into slices, called blocks, of a few megabytes at most. `columns` is the table's
/// number of columns. Each column that the batch lacks counts as 8 bytes a row, since the write
/// will fill it in. An empty batch gives one empty block, so that its schema is still checked.
pub(crate) fn in_blocks(batch: RecordBatch, columns: usize) -> impl Iterator<Item = RecordBatch> {
    // Leave room for a wide table's decoded batch, whose size was only estimated.
    let most_bytes = BLOCK_BYTES.max(2 * FEWEST_BYTES_PER_COLUMN * columns);
    let lacking_columns = columns.saturating_sub(batch.num_columns());
    let mut waiting = vec![batch];
    std::iter::from_fn(move || {
        loop {
            let batch = waiting.pop()?;
            let rows = batch.num_rows();
            let bytes = row_bytes(&batch) + 8 * rows * lacking_columns;
            if bytes <= most_bytes || rows <= 1 {
                return Some(batch);
            }
            // Each part is measured again, since the long values may all be in one part.
            let step = rows.div_ceil(bytes / most_bytes + 1);
            let starts = (0..rows).step_by(step).rev();
            waiting.extend(starts.map(|from| batch.slice(from, step.min(rows - from))));
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringArray, StringViewArray};
    use arrow::compute::{cast, take};

    use super::*;

    #[test]
    fn blocks_stay_small_when_shared_long_values_are_spelled_out() {
        let texts = ["a".to_owned(), "b".repeat(100_000)];
        let keys = Int32Array::from_iter_values((0..20_000).map(|row| i32::from(row >= 19_500)));
        let coded = DictionaryArray::new(keys.clone(), Arc::new(StringArray::from(texts.to_vec())));
        let views = take(&StringViewArray::from(texts.to_vec()), &keys, None).unwrap();
        for column in [Arc::new(coded) as ArrayRef, views] {
            let batch = RecordBatch::try_from_iter([("text", column)]).unwrap();
            let mut lengths = Vec::new();
            for block in in_blocks(batch, 1) {
                let plain = cast(block.column(0), &A::Utf8).unwrap();
                let plain = plain.as_string::<i32>();
                assert!(plain.value_data().len() <= BLOCK_BYTES);
                lengths.extend(plain.offsets().lengths());
            }
            assert_eq!(lengths, [vec![1; 19_500], vec![100_000; 500]].concat());
        }
    }
}
