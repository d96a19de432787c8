//! Keeping a table fast and small.

mod adopt;
mod clean;
mod compact;
mod expire;
mod progress;
mod retention;
mod sweep;

use growler_format::{Result, TableMetadata};

pub use adopt::{Adopt, Adopted};
pub use clean::{Clean, Cleaned};
pub(crate) use compact::usual_group_bytes;
pub use compact::{Compact, Compacted, FileTotals};
pub use expire::{Expire, Expired};
pub use progress::MaintenanceProgress;
pub use sweep::Deletions;

pub(crate) const GC_ENABLED: &str = "gc.enabled";
/// Tells Growler's own expiry, which never deletes in the adopted folder, that it may go on.
pub(crate) const GC_DISABLED_BY: &str = "growler.gc-disabled-by";

/// Refuses a table's properties if those that maintenance acts on cannot be read, or clash.
pub(crate) fn check_properties(metadata: &TableMetadata) -> Result<()> {
    metadata.property::<bool>(GC_ENABLED)?;
    if let Some(folder) = metadata.properties().get(adopt::ADOPTED_FOLDER) {
        adopt::check_writes_elsewhere(metadata, folder)?;
    }
    retention::Retention::new(metadata, 0, None, None).map(drop)
}

/// How many snapshots the table's own retention rules let go.
pub(crate) fn expirable_snapshots(metadata: &TableMetadata, now_ms: i64) -> Result<usize> {
    Ok(retention::Retention::new(metadata, now_ms, None, None)?.lapsed(metadata)?.snapshots.len())
}
