//! The operations that change a table, such as appends, deletes, updates, upserts and schema
//! changes. Each works out its files and metadata updates, and passes them to the `commit` module.

mod alter;
mod alter_checks;
mod create;
mod delete_files;
mod dynamic;
mod input;
mod new_rows;
mod overwrite;
mod prepared;
pub(crate) mod refs;
mod replan;
mod replay;
mod row_change;
mod row_delta;
mod schema_of;
mod steps;
mod transaction;
mod update;
mod upsert;
mod write;
mod writer;
mod written_files;

use std::collections::BTreeMap;

pub use alter::Alter;
pub(crate) use create::Creation;
pub use create::{CreateTable, PartitionBy, TableSchema};
use growler_format::properties::{ADOPTED_FOLDER, SHREDDED_PATHS};
use growler_format::{Error, Result, Schema, TableMetadata};
pub(crate) use input::Input;
pub use input::IntoRows;
pub use prepared::PreparedCommit;
pub use refs::{RefRetention, UndoneCommits};
pub use replay::{Publish, Published, Revert};
pub(crate) use row_change::with_lineage;
pub(crate) use row_delta::Step;
pub use row_delta::{RowDelta, RowPositions};
pub use transaction::Transaction;
pub use upsert::ChangeFeed;
pub use write::Write;
pub use writer::Writer;
pub use written_files::WrittenFiles;

/// Returns `updates` plus the properties that other engines then need. If `updates` shreds a
/// variant column, this adds `read.parquet.vectorization.enabled=false`, unless `updates` sets that
/// too. Iceberg Java's vectorised reader fails on a shredded file, and Spark uses that reader
/// whenever a query leaves out the variant column.
fn with_implied_properties(
    updates: &BTreeMap<String, String>,
    schema: &Schema,
) -> Result<BTreeMap<String, String>> {
    let mut all = updates.clone();
    for name in updates.keys().filter_map(|key| key.strip_prefix(SHREDDED_PATHS.prefix)) {
        if let spelt = schema.column(name)?.name()
            && spelt != name
        {
            return Err(
                Error::invalid(format!("write {}", SHREDDED_PATHS.of(&spelt).key)).in_column(name)
            );
        }
        all.entry("read.parquet.vectorization.enabled".into()).or_insert_with(|| "false".into());
    }
    Ok(all)
}

/// Rejects table properties that have a bad value, or that conflict with each other or the schema.
fn check_properties(metadata: &TableMetadata) -> Result<()> {
    metadata.check_properties()?;
    crate::write::Settings::new(metadata)?;
    crate::curves::cluster_keys(metadata)?;
    let adopted = metadata.get(ADOPTED_FOLDER)?;
    adopted.map_or(Ok(()), |folder| crate::catalog::check_writes_elsewhere(metadata, &folder))
}
