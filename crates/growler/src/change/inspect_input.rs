//! Looking at some columns of a change's new rows, whether they come as batches or as files.

use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{FieldPath, Result};

use super::remove::RowChange;
use crate::batch::{Conformer, column_by_id};
use crate::write::{BatchStream, in_blocks};

/// Some of the new rows.
pub(super) struct InputRows<'a> {
    /// The columns that were asked for, in that order.
    pub(super) columns: &'a [ArrayRef],
    pub(super) count: usize,
    /// How many rows of the input came before these; none for rows that are read back from files.
    pub(super) rows_before: Option<u64>,
}

impl RowChange {
    /// Writes `batches`, and calls `inspect` on all the new rows, those of files that were handed
    /// in too.
    pub(super) async fn append_inspected(
        &mut self,
        batches: BatchStream,
        columns: Vec<FieldPath>,
        inspect: impl Fn(InputRows<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (inspect, runtime) = (Arc::new(inspect), self.table.runtime().clone());
        let planner = self.planner(true.into()).await?;
        for file in &self.snapshot.files.added {
            let task = planner.task_for_new_file(file.clone())?;
            let mut batches = self.scan().read_paths(columns.clone(), task);
            while let Some(batch) = batches.try_next().await? {
                let inspect = inspect.clone();
                let inspecting = runtime.compute(move || {
                    let (columns, count) = (batch.columns(), batch.num_rows());
                    inspect(InputRows { columns, count, rows_before: None })
                });
                inspecting.await.map_err(|error| error.in_file(&file.path))?;
            }
        }

        let schema = self.metadata.schema().clone();
        let conformer = Conformer::new(schema.clone(), self.options.truncate_nanos)?;
        let look_at = Arc::new(move |block, rows_before| {
            let block = conformer.conform(&block, rows_before)?;
            let column =
                |path: &FieldPath| column_by_id(schema.fields(), block.columns(), path.field.id);
            let columns = &columns.iter().map(column).collect::<Result<Vec<_>>>()?;
            inspect(InputRows {
                columns,
                count: block.num_rows(),
                rows_before: Some(rows_before),
            })?;
            Ok(block)
        });
        let (threads, mut rows) = (runtime.threads(), 0);
        let blocks = batches.map_ok(|batch| stream::iter(in_blocks(batch)).map(Ok)).try_flatten();
        let inspected = blocks.map_ok(move |block| {
            let (look_at, rows_before) = (look_at.clone(), rows);
            rows += block.num_rows() as u64;
            runtime.compute(move || look_at(block, rows_before))
        });
        self.append(inspected.try_buffered(threads).boxed()).await
    }
}
