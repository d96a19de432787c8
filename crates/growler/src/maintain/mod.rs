//! Maintenance: the operations that keep a table fast and small, or bring existing files into it.
//!
//! Each operation is a module here, with a builder that runs when it is awaited, and a report. For
//! example, the module `clean` has the builder [`Clean`] and the report [`Cleaned`]. If an
//! operation changes or deletes the table's files, its builder also has a `dry_run` method. To add
//! an operation:
//!
//! 1. Write its module, and export its builder and report below and in `lib.rs`.
//! 2. Give `Table` a method in `table/maintain.rs` that returns the builder.
//! 3. Change the table through the module `commit`, and report progress through `progress`. Delete
//!    files only through `sweep`, which keeps the files that are still needed. If the operation
//!    replaces manifests, end with `index::tidy`, which updates the index that speeds up planning.
//! 4. Add a command in `crates/cli/src/commands`, and list it in `crates/cli/src/cli.rs`. For
//!    Python, add it to `crates/python/src/maintenance.rs`, `_native.pyi` and `_table.py`.
//! 5. Test it in `crates/growler/tests/growler`, describe it in `docs/`, and run `api/list`.

mod adopt;
mod clean;
mod compact;
mod copy;
mod erase;
mod expire;
mod index;
mod progress;
mod purge;
mod retention;
mod sweep;
mod unattended;

use growler_format::{ErrorKind, Result, TableMetadata};

pub use adopt::{Adopt, Adopted};
pub use clean::{Clean, Cleaned};
pub(crate) use compact::usual_group_bytes;
pub use compact::{Compact, Compacted, FileTotals};
pub use copy::{Copied, CopyTable, Relocate, Relocated, Stored};
pub use erase::{Erase, Erased};
pub use expire::{Expire, Expired};
pub use index::Index;
pub use progress::MaintenanceProgress;
pub use purge::{Purge, Purged};
pub use sweep::Deletions;
pub use unattended::{Maintain, Maintained, MaintainedTable};

use crate::commit::TableOperations;

/// How many times a read may start again because another writer's snapshot expiry deleted a file.
const RESTARTS: usize = 10;

/// How many snapshots may expire under the table's own retention rules.
pub(crate) fn expirable_snapshots(metadata: &TableMetadata, now_ms: i64) -> Result<usize> {
    let retention = retention::Retention::new(metadata, now_ms, None, None)?;
    Ok(retention.expirable(metadata)?.snapshots.len())
}

/// Runs `read` on the table's latest version. If `read` fails on a missing file and the table has
/// changed meanwhile, `read` runs again, since another writer's snapshot expiry may have deleted
/// the file.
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
