//! Reading the rows at chosen positions of files, in several passes that share their delete files.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use growler_format::{Result, reserved};
use growler_plan::FileTask;
use roaring::RoaringTreemap;

use super::{Batches, DeleteCache, ReadAhead, ReadState, Selection, SharedMetrics, Source, read};
use crate::io::Context;
use crate::ledger::Adoptions;

/// The rows that a task returns, limited to `positions` in its file if that is set.
#[derive(Clone)]
pub(crate) struct ChosenRows {
    pub(crate) task: FileTask,
    pub(crate) positions: Option<Arc<RoaringTreemap>>,
}

impl ChosenRows {
    pub(crate) fn all(task: FileTask) -> Self {
        Self { task, positions: None }
    }

    /// Returns `None` if there are no positions.
    pub(crate) fn at(task: FileTask, positions: RoaringTreemap) -> Option<Self> {
        (!positions.is_empty()).then(|| Self { task, positions: Some(positions.into()) })
    }
}

/// Starts reads that share their metrics and a cache of delete files, so that each delete file is
/// loaded once.
#[derive(Clone)]
pub(crate) struct RowReader {
    context: Context,
    adoptions: Arc<Adoptions>,
    deletes: Arc<DeleteCache>,
    metrics: SharedMetrics,
}

impl RowReader {
    pub(crate) fn new(Source { context, adoptions }: Source) -> Self {
        Self {
            context,
            adoptions: adoptions.into(),
            deletes: DeleteCache::new().into(),
            metrics: SharedMetrics::default(),
        }
    }

    /// Reads the rows in order, with a small read-ahead.
    pub(crate) fn read(
        &self,
        selection: &Selection,
        rows: Vec<ChosenRows>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let state = ReadState {
            context: self.context.clone(),
            adoptions: self.adoptions.clone(),
            selection: selection.clone(),
            deletes: self.deletes.clone(),
            metrics: self.metrics.clone(),
            ahead: ReadAhead::within(64 << 20, self.context.runtime().threads()),
            opened_files: Default::default(),
        };
        read(Arc::new(state), stream::iter(rows).map(Ok))
    }

    /// Returns the positions that the task's position deletes or deletion vector remove.
    pub(crate) async fn deleted_positions(&self, task: &FileTask) -> Result<RoaringTreemap> {
        Ok(self.deletes.load(&self.context, task).await?.positions)
    }

    /// Returns the positions of the rows that reading `rows` gives.
    pub(crate) async fn positions(&self, rows: ChosenRows) -> Result<RoaringTreemap> {
        let position = reserved::metadata_columns().into_iter().filter(|it| it.id == reserved::POS);
        let mut batches =
            self.read(&Selection::of(position.map(Into::into).collect())?, vec![rows]);
        let mut positions = RoaringTreemap::new();
        while let Some(batch) = batches.try_next().await? {
            let values = batch.column(0).as_primitive::<Int64Type>().values();
            positions.extend(values.iter().map(|it| *it as u64));
        }
        Ok(positions)
    }

    /// Wraps a stream that was made from this reader's reads as `Batches`, which report this
    /// reader's metrics and stop after `limit` rows.
    pub(crate) fn into_batches(
        self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
        limit: Option<usize>,
    ) -> Batches {
        Batches {
            context: self.context.clone(),
            batches: batches.boxed(),
            rows_left: limit.unwrap_or(usize::MAX),
            metrics: self.metrics,
        }
    }
}
