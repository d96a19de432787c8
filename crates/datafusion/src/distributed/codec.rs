//! Serialising the query plan nodes that read and write Iceberg tables, so that they can be sent to
//! a Ballista cluster. The serialised nodes hold no credentials.

use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::{Distribution, ExecutionPlan};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use growler::{DetachedTable, Options, Table};
use serde::{Deserialize, Serialize};

use super::read::ReadExec;
use crate::error::External;
use crate::local_times::local_time_check;
use crate::overflow::checked_functions;
use crate::plan_node::only_child;
use crate::scan::{ChangesExec, ScanOutput};
use crate::table_handle::TableHandle;
use crate::uuid::uuid_functions;
use crate::variant::variant_functions;
use crate::write::{WriteExec, transform_function};

/// The prefix that marks an encoded node as Growler's. Ballista's own nodes never start with this
/// prefix: they are protobuf messages, which cannot start with a zero byte.
const PREFIX: &[u8] = b"\0growler 1\0";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Node {
    Read {
        table: DetachedTable,
        /// The schema of the rows that the scan returns, in Arrow's IPC format.
        schema: Vec<u8>,
        limit: Option<usize>,
        rows: Option<usize>,
        bytes: Option<usize>,
    },
    Write {
        table: DetachedTable,
        memory: Option<usize>,
        changes_rows: bool,
    },
    Changes {
        table: DetachedTable,
        schema: Vec<u8>,
    },
}

/// Ballista's codec, with Growler's nodes added.
#[derive(Debug, Default)]
pub(super) struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// The options, including credentials, with which this process opens tables.
    options: Options,
}

impl Codec {
    pub(super) fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    fn lazy_table(&self, table: DetachedTable) -> Arc<LazyTable> {
        Arc::new(LazyTable { table, options: self.options.clone() })
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node = if let Some(read) = plan.downcast_ref::<ReadExec>() {
            Node::Read {
                table: read.table.detach()?,
                schema: StreamWriter::try_new(Vec::new(), &read.output.schema)?.into_inner()?,
                limit: read.output.limit,
                rows: read.statistics.num_rows.get_value().copied(),
                bytes: read.statistics.total_byte_size.get_value().copied(),
            }
        } else if let Some(write) = plan.downcast_ref::<WriteExec>() {
            Node::Write {
                table: write.table.detach()?,
                memory: write.memory,
                changes_rows: write.changes_rows,
            }
        } else if let Some(changes) = plan.downcast_ref::<ChangesExec>() {
            let schema = StreamWriter::try_new(Vec::new(), &changes.schema())?.into_inner()?;
            Node::Changes { table: changes.table.detach()?, schema }
        } else {
            return self.ballista.try_encode(plan, bytes, converter);
        };
        bytes.extend(PREFIX);
        serde_json::to_writer(bytes, &node).external()
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(json) = bytes.strip_prefix(PREFIX) else {
            return self.ballista.try_decode(bytes, inputs, task, converter);
        };
        let input = only_child(inputs.to_vec())?;
        Ok(match serde_json::from_slice(json).external()? {
            Node::Read { table, schema, limit, rows, bytes } => {
                let schema = StreamReader::try_new(schema.as_slice(), None)?.schema();
                let output = ScanOutput { schema, limit };
                let about =
                    |size: Option<usize>| size.map_or(Precision::Absent, Precision::Inexact);
                let statistics = Statistics::new_unknown(&output.schema)
                    .with_num_rows(about(rows))
                    .with_total_byte_size(about(bytes));
                Arc::new(ReadExec::new(self.lazy_table(table), output, statistics, input))
            }
            // The client's optimiser has already added any shuffle that the write needs, so the
            // decoded node must not ask for another.
            Node::Write { table, memory, changes_rows } => {
                let unshuffled = Distribution::UnspecifiedDistribution;
                Arc::new(WriteExec::new(
                    self.lazy_table(table),
                    memory,
                    changes_rows,
                    unshuffled,
                    input,
                ))
            }
            Node::Changes { table, schema } => {
                let schema = StreamReader::try_new(schema.as_slice(), None)?.schema();
                Arc::new(ChangesExec::new(self.lazy_table(table), schema, input))
            }
        })
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        match own_functions().find(|ours| ours.name() == name) {
            Some(ours) => Ok(ours),
            None => self.ballista.try_decode_udf(name, bytes),
        }
    }
}

/// Returns the scalar functions that Growler adds to plans.
pub(super) fn own_functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let single = [transform_function(), local_time_check()].into_iter();
    single.chain(uuid_functions()).chain(variant_functions()).chain(checked_functions())
}

#[derive(Debug)]
struct LazyTable {
    table: DetachedTable,
    options: Options,
}

#[async_trait]
impl TableHandle for LazyTable {
    async fn open(&self) -> Result<Table> {
        self.table.open(self.options.clone()).await.external()
    }

    fn detach(&self) -> Result<DetachedTable> {
        Ok(self.table.clone())
    }
}
