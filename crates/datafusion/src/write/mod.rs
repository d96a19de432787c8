//! Planning SQL writes to an Iceberg table. Any number of tasks write the data files, and a single
//! plan node commits all of the files.

mod commit;
mod files;
mod report;
mod transform;

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{Distribution, ExecutionPlan};
use growler::{Scan, Table};

pub(crate) use commit::{Change, CommitExec, Rerun};
pub(crate) use files::WriteExec;
pub(crate) use report::Effect;
#[cfg(feature = "ballista")]
pub(crate) use transform::transform_function;

use crate::settings::{Distributed, Settings};

/// Plans an insert. `base` is the version of the table that the statement sees.
pub(crate) fn insert(
    state: &dyn Session,
    table: &Table,
    base: Scan,
    rows: Arc<dyn ExecutionPlan>,
    operation: InsertOp,
) -> Result<Arc<dyn ExecutionPlan>> {
    let settings = Settings::of(state);
    let change = match operation {
        InsertOp::Append => Change::Append,
        InsertOp::Overwrite => match settings.overwrite_by.filter(|grain| !grain.is_empty()) {
            Some(grain) => Change::OverwriteBy(grain),
            None if settings.overwrite_partitions => Change::OverwritePartitions,
            None => Change::Overwrite,
        },
        InsertOp::Replace => return not_impl_err!("REPLACE INTO; use MERGE INTO"),
    };
    write_and_commit(state, table, base, rows, change)
}

/// Returns a plan that writes `rows` to data files, and then commits those files as `change`.
pub(crate) fn write_and_commit(
    state: &dyn Session,
    table: &Table,
    base: Scan,
    rows: Arc<dyn ExecutionPlan>,
    change: Change,
) -> Result<Arc<dyn ExecutionPlan>> {
    let settings = Settings::of(state);
    let changes_rows = matches!(change, Change::Rows { .. });
    // Send all rows of a table partition to the same writer. Each writer makes its own files, so
    // spreading the rows would give more and smaller files.
    let distribution = match state.config().get_extension::<Distributed>() {
        // On one machine, use a single writer: it already uses every core, and it keeps the whole
        // write within one memory budget.
        None => Distribution::SinglePartition,
        Some(_) => match transform::partition_keys(state, base.table_metadata(), &rows.schema())? {
            keys if keys.is_empty() => Distribution::UnspecifiedDistribution,
            keys => Distribution::KeyPartitioned(keys),
        },
    };
    let files = WriteExec::new(
        Arc::new(table.clone()),
        settings.write_memory,
        changes_rows,
        distribution,
        rows,
    );
    Ok(Arc::new(CommitExec::new(base, change, settings.write_memory, Arc::new(files))))
}

fn write_options(memory: Option<usize>) -> growler::WriteOptions {
    memory.into_iter().fold(growler::WriteOptions::new(), growler::WriteOptions::memory)
}
