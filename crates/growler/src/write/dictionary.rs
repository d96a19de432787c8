//! Turning off Parquet's dictionary encoding for columns whose values hardly repeat.
//!
//! For such a column, building the dictionary is the largest cost of the write. The Parquet writer
//! itself abandons a dictionary only once it has grown to megabytes, which happens in few files.

use arrow::array::RecordBatch;
use foldhash::HashSet;
use growler_format::{PrimitiveType, Result};
use parquet::file::properties::WriterProperties;

use super::state::WriteState;
use crate::batch::Scalars;

/// A smaller sample than this does not show whether values repeat.
pub(super) const FEWEST_SAMPLE_ROWS: usize = 1000;
const MOST_SAMPLE_ROWS: usize = 4096;

/// Returns the table's writer settings, with dictionaries off for the columns whose values hardly
/// repeat in `block`.
pub(super) fn tuned_properties(
    state: &WriteState,
    block: &RecordBatch,
) -> Result<WriterProperties> {
    let sample = block.slice(0, block.num_rows().min(MOST_SAMPLE_ROWS));
    let mut properties = WriterProperties::clone(&state.settings.properties).into_builder();
    let columns = state.settings.leaves.iter().zip(state.settings.schema.columns()).enumerate();
    for (index, (leaf, column)) in
        columns.filter(|(_, (leaf, _))| !leaf.is_repeated && leaf.ty != PrimitiveType::Variant)
    {
        let scalars = Scalars::new(&state.leaf_column(&sample, index)?);
        let values = (0..sample.num_rows()).filter_map(|row| scalars.get(row));
        let count = values.clone().count();
        let distinct = values.collect::<HashSet<_>>().len();
        // Drop the dictionary if at least `percent` percent of the sampled values are distinct.
        // Equal timestamps tend to be in neighbouring rows, so the sample shows how often they
        // repeat. Values of other types may repeat beyond the sample, so they need a higher
        // threshold.
        let percent = if leaf.ty.ticks_per_microsecond().is_some() { 50 } else { 99 };
        if count >= FEWEST_SAMPLE_ROWS && distinct * 100 >= count * percent {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
        }
    }
    Ok(properties.build())
}
