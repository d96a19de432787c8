//! Turning dictionary encoding off for the columns that it would only slow down.
//!
//! The Parquet writer abandons a dictionary only once it is megabytes long, which few files reach.
//! For values that hardly repeat, building the dictionary is the largest cost of the write.

use arrow::array::RecordBatch;
use foldhash::HashSet;
use growler_format::Result;
use parquet::file::properties::WriterProperties;

use super::state::WriteState;
use crate::batch::{Scalars, column_by_id};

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
    let columns = state.settings.leaves.iter().zip(state.settings.schema.columns());
    for (leaf, column) in columns.filter(|(leaf, _)| !leaf.is_repeated) {
        let scalars =
            Scalars::new(&column_by_id(state.schema.fields(), sample.columns(), leaf.field_id)?);
        let values = (0..sample.num_rows()).filter_map(|row| scalars.get(row));
        let count = values.clone().count();
        let distinct = values.collect::<HashSet<_>>().len();
        // Drop the dictionary if at least `percent` of the sampled values are distinct. Equal times
        // lie close together, so the sample shows how often they repeat. Other values may repeat
        // beyond the sample, so they lose the dictionary only if nearly all are distinct.
        let percent = if leaf.ty.ticks_per_microsecond().is_some() { 50 } else { 99 };
        if count >= FEWEST_SAMPLE_ROWS && distinct * 100 >= count * percent {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
        }
    }
    Ok(properties.build())
}
