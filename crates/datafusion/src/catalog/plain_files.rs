//! Plain files as tables, as in `FROM 'march.csv'`.
//!
//! DataFusion reads them. It would take a CSV file's title for the header, a total for a row, and a
//! line with semicolons for one value. So Growler's own reader checks such a file first.

use std::sync::Arc;

use datafusion::catalog::{TableProvider, UrlTableFactory};
use datafusion::common::plan_err;
use datafusion::error::Result;
use growler::ErrorKind;
use growler_files::{DateOrder, Input, ReadOptions};

const REMEDY: &str = "load it with `growler append`, or describe it with `CREATE EXTERNAL TABLE`";

pub(super) async fn open(
    files: &dyn UrlTableFactory,
    name: &str,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let is_local = !name.contains("://") || name.starts_with("file://");
    if !is_local || !name.ends_with(".csv") {
        return files.try_new(name).await;
    }
    // DataFusion reads dates such as 03/04/2025 as text, so their order does not matter.
    let date_order = Some(DateOrder::Dmy);
    let options = ReadOptions { date_order, ignore_folder_names: true, ..ReadOptions::default() };
    let columns = match async { Input::open([name], options).await?.schema().await }.await {
        Ok(columns) => columns,
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            return plan_err!("{error}; SQL takes no such options here, so {REMEDY}");
        }
        Err(_) => return files.try_new(name).await,
    };
    let table = files.try_new(name).await.map_err(|error| error.context(REMEDY))?;
    let Some(read) = table.as_ref().map(|it| it.schema()) else { return Ok(None) };
    let is_read = |name: &str| {
        // Growler makes up such a name where the header has none.
        name.starts_with("column_") || read.fields().iter().any(|it| it.name().trim() == name)
    };
    match columns.fields().iter().all(|it| is_read(it.name())) {
        true => Ok(table),
        false => plan_err!("{name} has a title, or another separator than the comma; {REMEDY}"),
    }
}
