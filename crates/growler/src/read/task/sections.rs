//! Reading one file task whose file is ORC or Avro.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::future::{self, try_join};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use growler_format::Result;
use roaring::RoaringTreemap;

use super::flattened;
use super::rows::TaskRows;
use crate::io::failure::WithKind;
use crate::orc_avro::Reading;
use crate::read::ahead::Part;
use crate::read::orc_avro::StoredOrcAvro;
use crate::read::{ChosenRows, ReadState};

/// The assumed ratio of a file's decoded size to its stored size.
const INFLATION: u64 = 8;

/// Opens the task's file, and returns the sections that the task reads.
pub(super) async fn open(
    state: Arc<ReadState>,
    ChosenRows { task, positions }: ChosenRows,
) -> Result<Vec<Part>> {
    let opening = StoredOrcAvro::open_task(&state.context, &state.adoptions, &task);
    let (stored, deletes) = try_join(opening, state.deletes.load(&state.context, &task)).await?;
    let rows = Arc::new(TaskRows::new(state, task, stored.file.schema().fields(), deletes)?);
    let columns = rows.file_columns.roots(rows.needed());
    let stored_bytes =
        rows.task.file().content_bytes() / stored.file.sections().len().max(1) as u64;
    let bytes = rows.state.ahead.held_of(stored_bytes.saturating_mul(INFLATION));

    let sections = stored.file.sections().iter().enumerate().filter(|(_, it)| rows.owns(it.offset));
    let parts = sections.map(|(index, _)| {
        let reading = Reading { truncate_nanos: true, keeps_nanos: false, is_in_table: true };
        let chunk_bytes = rows.state.ahead.bytes_per_part;
        let shared = (rows.clone(), positions.clone());
        let convert =
            move |batch, range| chosen_rows(&shared.0, &batch, range, shared.1.as_deref());
        let chunks = stored.read_section(index, columns.clone(), reading, chunk_bytes, convert);
        let rows = rows.clone();
        let start = async move {
            rows.state.metrics.update(|metrics| metrics.row_groups_read += 1);
            let mut chunks = chunks.map_err(move |error| rows.blame(error)).fuse();
            let first = chunks.try_next().await?;
            Ok(flattened(stream::iter(first).map(Ok).chain(chunks)))
        };
        Part { bytes, fetch: future::ok(start.boxed()).boxed() }
    });
    Ok(parts.collect())
}

/// Converts `stored`, the rows at positions `range` of the file, to the scan's rows. If `chosen` is
/// given, only the rows at those positions are kept.
fn chosen_rows(
    rows: &TaskRows,
    stored: &RecordBatch,
    range: Range<u64>,
    chosen: Option<&RoaringTreemap>,
) -> Result<RecordBatch> {
    rows.state.metrics.update(|metrics| metrics.rows_read += range.end - range.start);
    let Some(chosen) = chosen else { return rows.apply(stored, &[range]) };
    let is_chosen: BooleanArray = range.clone().map(|row| Some(chosen.contains(row))).collect();
    let positions =
        Vec::from_iter(range.filter(|row| chosen.contains(*row)).map(|row| row..row + 1));
    rows.apply(&filter_record_batch(stored, &is_chosen).or_corrupt()?, &positions)
}
