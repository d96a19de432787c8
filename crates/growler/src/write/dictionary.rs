//! Telling which columns a dictionary would only slow down.
//!
//! The Parquet writer gives a dictionary up only once it is megabytes long, which in most files is
//! never. For values that hardly repeat, building it is the largest cost of the write.

use arrow::array::RecordBatch;
use foldhash::HashSet;
use growler_format::Result;
use parquet::file::properties::WriterProperties;

use super::job::Job;
use crate::batch::{Scalars, column_by_id};

/// Fewer rows than this say too little.
pub(super) const FEWEST_SAMPLE_ROWS: usize = 1000;
const MOST_SAMPLE_ROWS: usize = 4096;

/// The table's settings, with no dictionary for the columns that hardly repeat in `block`.
pub(super) fn tuned_properties(job: &Job, block: &RecordBatch) -> Result<WriterProperties> {
    let sample = block.slice(0, block.num_rows().min(MOST_SAMPLE_ROWS));
    let mut properties = WriterProperties::clone(&job.settings.properties).into_builder();
    let columns = job.settings.leaves.iter().zip(job.settings.schema.columns());
    for (leaf, column) in columns.filter(|(leaf, _)| !leaf.is_repeated) {
        let scalars =
            Scalars::new(&column_by_id(job.schema.fields(), sample.columns(), leaf.field_id)?);
        let values = (0..sample.num_rows()).filter_map(|row| scalars.get(row));
        let (count, distinct) = (values.clone().count(), values.collect::<HashSet<_>>().len());
        // Other values may come again anywhere in a file, but a time only among its neighbours.
        let percent = if leaf.ty.ticks_per_microsecond().is_some() { 50 } else { 99 };
        if count >= FEWEST_SAMPLE_ROWS && distinct * 100 >= count * percent {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
        }
    }
    Ok(properties.build())
}
