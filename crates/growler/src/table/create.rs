//! Creating a table.

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use growler_format::Result;

use super::Table;
use crate::change::{CreateTable, Creation};

impl CreateTable {
    /// Returns a handle, but creates the table only with the handle's first commit. So if the first
    /// write fails, no empty table is left. If another program has meanwhile created a table in the
    /// same place, the first commit fails with [`AlreadyExists`](crate::ErrorKind::AlreadyExists).
    ///
    /// In a catalog that cannot stage a table, such as S3 Tables, this creates the table at once.
    pub async fn stage(self) -> Result<Table> {
        self.start(Creation::Staged).await.map(Table)
    }

    /// Like [`stage`](Self::stage), for a handle that will not commit. It never creates the table,
    /// even in a catalog that cannot stage one.
    pub async fn stage_for_dry_run(self) -> Result<Table> {
        self.start(Creation::Never).await.map(Table)
    }
}

impl IntoFuture for CreateTable {
    type Output = Result<Table>;
    type IntoFuture = BoxFuture<'static, Result<Table>>;

    fn into_future(self) -> Self::IntoFuture {
        self.create().map_ok(Table).boxed()
    }
}
