//! The `position_deletes` metadata table: a row for each deleted position.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, stream};
use growler_format::TableMetadata;
use growler_format::manifest::DataFile;

use super::ROWS_PER_BATCH;
use super::columns::{batch, ints, longs, texts};
use super::partition_column::partition_column;
use crate::Result;
use crate::batch::arrow_schema;
use crate::io::Context;
use crate::read::read_positions;

/// Reads the rows of one position delete file or deletion vector.
pub(super) fn read(
    context: Context,
    metadata: Arc<TableMetadata>,
    file: DataFile,
) -> BoxStream<'static, Result<RecordBatch>> {
    let batches = async move {
        let by_data_file = read_positions(&context, &file).await?;
        let rows = by_data_file.into_iter().flat_map(|(path, positions)| {
            let path = Arc::<str>::from(path);
            positions.into_iter().map(move |position| (path.clone(), position))
        });
        let chunks = stream::iter(rows).chunks(ROWS_PER_BATCH);
        Ok(chunks.map(move |rows| position_deletes(&metadata, &file, &rows)))
    };
    batches.try_flatten_stream().boxed()
}

/// Builds the rows for the delete file `file`. Each of `rows` is a data file's path and a deleted
/// position in that file.
pub(super) fn position_deletes(
    metadata: &TableMetadata,
    file: &DataFile,
    rows: &[(Arc<str>, u64)],
) -> Result<RecordBatch> {
    // The `row` column is always null, since the spec has deprecated storing the deleted row.
    let row = DataType::Struct(arrow_schema(metadata.schema().fields())?.fields().clone());
    let mut columns = vec![
        ("file_path", texts(rows, |(path, _)| Some(path))),
        ("pos", longs(rows, |(_, position)| *position as i64)),
        ("row", new_null_array(&row, rows.len())),
    ];
    let partitions = vec![(file.spec_id, &file.partition); rows.len()];
    columns.extend(partition_column(metadata, &partitions)?.map(|column| ("partition", column)));
    columns.push(("spec_id", ints(rows, |_| file.spec_id)));
    columns.push(("delete_file_path", texts(rows, |_| Some(&file.path))));
    if metadata.next_row_id().is_some() {
        columns.push(("content_offset", longs(rows, |_| file.content_offset)));
        columns.push(("content_size_in_bytes", longs(rows, |_| file.content_size)));
    }
    batch(columns)
}
