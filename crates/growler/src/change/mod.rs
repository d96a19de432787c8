//! The ways to change a table. Each works out files and updates, and hands them to `commit`.

mod alter;
mod create;
mod delete_files;
mod dynamic;
mod engine;
mod inspect_input;
mod overwrite;
pub(crate) mod refs;
mod remove;
mod replan;
mod transaction;
mod upsert;
mod write;
mod writer;

pub use alter::Alter;
pub use create::{CreateTable, PartitionBy, TableSchema};
pub use engine::{RowPositions, WrittenFiles};
pub use refs::UndoneCommits;
pub(crate) use transaction::Step;
pub use transaction::Transaction;
pub use write::Write;
pub use writer::Writer;

use growler_format::{Result, TableMetadata};

/// Refuses a table's properties if those that Growler acts on cannot be read.
pub(crate) fn check_properties(metadata: &TableMetadata) -> Result<()> {
    crate::write::Settings::new(metadata)?;
    crate::write::Placement::new(metadata)?;
    crate::commit::check_properties(metadata)?;
    crate::curves::cluster_keys(metadata)?;
    crate::curves::cluster_curve(metadata)?;
    crate::maintain::check_properties(metadata)?;
    ["delete", "merge"]
        .into_iter()
        .try_for_each(|command| remove::Rules::new(metadata, command).map(drop))
}
