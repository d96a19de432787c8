//! A prepared commit: one that the caller can inspect before it is sent to the catalog.

use std::sync::Arc;

use growler_format::{Result, TableMetadata};

use super::Transaction;
use crate::catalog::TableCommit;
use crate::commit::Commit;

/// A commit whose files are all written, but which has not been sent to the catalog.
///
/// Inspect it, and then [commit](Self::commit) it or [send it yourself](Self::into_request).
/// Dropping a `PreparedCommit` deletes the files that were written for it.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let table = growler::Table::create(&folder, "id long").await?;
/// let mut transaction = table.transaction();
/// transaction.append([serde_json::json!({"id": 1})]).await?;
///
/// let prepared = transaction.prepare().await?;
/// println!("{}", serde_json::to_string(&prepared.request())?);
/// assert_eq!(prepared.metadata().snapshots().len(), 1);
/// match prepared.outcome().deleted_rows() {
///     0 => drop(prepared.commit().await?),
///     _ => prepared.abort().await,
/// }
/// assert_eq!(table.scan().count().await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "nothing changes until it is committed"]
pub struct PreparedCommit {
    transaction: Transaction,
    outcome: Commit,
}

impl PreparedCommit {
    pub(super) fn new(transaction: Transaction, outcome: Commit) -> Self {
        Self { transaction, outcome }
    }

    /// The requirements and updates that a catalog would get.
    pub fn request(&self) -> TableCommit {
        self.transaction.pending.request()
    }

    /// The table's metadata as it would be after the commit.
    pub fn metadata(&self) -> &Arc<TableMetadata> {
        self.transaction.pending.staged_metadata()
    }

    /// The snapshot that the commit would make, and the rows and files that it would add and
    /// remove.
    pub fn outcome(&self) -> &Commit {
        &self.outcome
    }

    /// Sends the commit. If another writer has committed meanwhile, the changes are checked for
    /// conflicts and applied to the new version, as in [`Transaction::commit`].
    pub async fn commit(self) -> Result<Commit> {
        self.transaction.commit().await
    }

    /// Returns the request, for the caller to send to the catalog. The commit's files are kept. If
    /// the commit never lands, they become orphan files, which
    /// [`Table::clean`](crate::Table::clean) removes.
    pub fn into_request(self) -> TableCommit {
        self.transaction.pending.keep_files();
        self.request()
    }

    /// Discards the commit, and removes its files.
    pub async fn abort(self) {
        self.transaction.abort().await;
    }
}
