//! Reading the file tasks that a scan has assigned to one DataFusion execution partition. This runs
//! in the client's process or on a Ballista executor.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use growler::{FileTask, Scan};

use super::join_keys::JoinKeys;
use super::metrics::ReadGauges;
use crate::error::External;
use crate::scalar::identifier;

/// The maximum number of rows in a batch that has no columns, as for `count(*)`. Such a batch takes
/// no memory, but DataFusion may add a column to it, which needs memory for every row.
const MAX_COLUMNLESS_ROWS: u64 = 32 << 10;

/// The columns that a query reads from a table, and the limit on its rows.
#[derive(Clone, Debug)]
pub(crate) struct ScanOutput {
    /// Each field is a column of the table, or a metadata column such as `_file`.
    pub(crate) schema: SchemaRef,
    pub(crate) limit: Option<usize>,
}

impl ScanOutput {
    /// Streams the rows of the file tasks that the future `tasks` returns. The future is not
    /// awaited until the stream is first polled.
    pub(crate) fn start(
        &self,
        tasks: impl Future<Output = Result<(Scan, Vec<FileTask>)>> + Send + 'static,
        dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> SendableRecordBatchStream {
        let this = self.clone();
        let gauges = ReadGauges::new(metrics, partition);
        let batches = tasks.map_ok(move |(scan, tasks)| {
            let mut keys = JoinKeys::new(&dynamic_filters, &this.schema);
            this.read(scan, tasks, gauges).map(move |batch| keys.narrow(batch?))
        });
        let baseline = BaselineMetrics::new(metrics, partition);
        let mut batches = batches.try_flatten_stream().boxed();
        let batches =
            stream::poll_fn(move |context| baseline.record_poll(batches.poll_next_unpin(context)));
        Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    fn read(
        self,
        mut scan: Scan,
        mut tasks: Vec<FileTask>,
        gauges: ReadGauges,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        let mut proven = 0;
        if self.schema.fields().is_empty() {
            tasks.retain(|task| task.proven_row_count().map(|rows| proven += rows).is_none());
        }
        if let Some(limit) = self.limit {
            proven = proven.min(limit as u64);
            scan = scan.limit(limit - proven as usize);
        }
        let counted = (0..proven).step_by(MAX_COLUMNLESS_ROWS as usize);
        let counted =
            counted.map(move |done| (Vec::new(), MAX_COLUMNLESS_ROWS.min(proven - done) as usize));

        let names = self.schema.fields().iter().map(|field| selectable(field.name()));
        let mut batches = scan.select(names).read_tasks(tasks);
        let decoded = stream::poll_fn(move |context| {
            let next = batches.poll_next_unpin(context);
            if next.is_ready() {
                gauges.show(&batches.metrics());
            }
            next
        });
        let decoded = decoded.map_ok(|batch| (batch.columns().to_vec(), batch.num_rows()));
        stream::iter(counted).map(Ok).chain(decoded).map(move |parts| {
            let (columns, rows) = parts.external()?;
            // Growler's nested types carry field ids, and the output schema's do not. Cast each
            // column so that its type matches the schema.
            let columns = columns.iter().zip(self.schema.fields());
            let columns = columns.map(|(column, field)| cast(column, field.data_type()));
            let columns = columns.collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
        })
    }
}

/// Quotes a column name unless it has only ASCII letters, digits and `_`. Without quotes,
/// `Scan::select` would read a name with a dot as a path into a struct.
pub(super) fn selectable(name: &str) -> String {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if is_plain { name.to_owned() } else { identifier(name) }
}

impl fmt::Display for ScanOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.schema.fields().iter().map(|it| it.name().as_str()).collect();
        write!(f, "columns=[{}]", names.join(", "))?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}
