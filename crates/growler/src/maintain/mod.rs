//! Maintenance: the operations that keep a table fast and small, or bring existing files into it.
//!
//! Each operation is a module here, with a builder that runs when it is awaited, and a report.
//! One that changes or deletes the table's files also has a `dry_run` method. [`Clean`] and
//! [`Cleaned`] are an example. To add an operation:
//!
//! 1. Write its module, and export its builder and report below and in `lib.rs`.
//! 2. Give `Table` a method in `table/maintain.rs` that returns the builder.
//! 3. Change the table through `commit`, and delete files only through `sweep`, which knows what
//!    other snapshots, names and tables still need. Report progress through `progress`.
//!    If it replaces manifests, end with `index::tidy`.
//! 4. Add a command in `crates/cli/src/commands`, and list it in `crates/cli/src/cli.rs`.
//! 5. Test it in `crates/growler/tests/growler`, describe it in `docs/`, and run `api/list`.

mod adopt;
mod clean;
mod compact;
mod expire;
mod index;
mod progress;
mod retention;
mod sweep;

use growler_format::{ErrorKind, Result, TableMetadata};

pub use adopt::{Adopt, Adopted};
pub use clean::{Clean, Cleaned};
pub(crate) use compact::usual_group_bytes;
pub use compact::{Compact, Compacted, FileTotals};
pub use expire::{Expire, Expired};
pub use index::Index;
pub use progress::MaintenanceProgress;
pub use sweep::Deletions;

use crate::commit::TableOperations;

/// How often a read starts again because another writer's expiry deleted what it was reading.
const RESTARTS: usize = 10;

/// How many snapshots may expire under the table's own retention rules.
pub(crate) fn expirable_snapshots(metadata: &TableMetadata, now_ms: i64) -> Result<usize> {
    let retention = retention::Retention::new(metadata, now_ms, None, None)?;
    Ok(retention.expirable(metadata)?.snapshots.len())
}

/// Runs `read` on the table's latest version. If it fails on a missing file and the table has a
/// newer version by then, runs it again: another writer's expiry may have deleted the file.
async fn on_latest<T, F: Future<Output = Result<T>>>(
    table: &TableOperations,
    read: impl Fn() -> F,
) -> Result<T> {
    table.catch_up().await?;
    for _ in 0..RESTARTS {
        let file = table.version().file;
        match read().await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                table.catch_up().await?;
                if table.version().file == file {
                    return Err(error);
                }
            }
            result => return result,
        }
    }
    read().await
}
