//! Creating a table.

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use growler_format::Result;

use super::Table;
use crate::change::CreateTable;

impl CreateTable {
    /// Gives a table that comes into being with its first commit, so that a first write that fails
    /// leaves no empty table. That commit fails with [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if another
    /// program has made a table there meanwhile.
    pub async fn stage(self) -> Result<Table> {
        self.start(true).await.map(Table)
    }
}

impl IntoFuture for CreateTable {
    type Output = Result<Table>;
    type IntoFuture = BoxFuture<'static, Result<Table>>;

    fn into_future(self) -> Self::IntoFuture {
        self.create().map_ok(Table).boxed()
    }
}
