//! Deleting or overwriting the rows that match a filter.

use growler_format::{Error, FieldPath, Result};
use growler_plan::{Filter, Predicate};

use super::input::RowStream;
use super::new_rows::{NewRows, describe_row};
use super::row_change::{Command, RowChange};
use crate::batch::matching_rows;
use crate::commit::Scope;

impl RowChange {
    /// Writes the new rows of an overwrite. Fails if a row does not match `filter`, since running
    /// the same overwrite again would duplicate that row rather than replace it.
    pub(super) async fn append_matching(
        &mut self,
        filter: Filter,
        batches: RowStream<'_>,
    ) -> Result<()> {
        let predicate = self.planner(filter).await?.filter().clone();
        if predicate == Predicate::True {
            return self.append(batches).await;
        }
        let schema = self.metadata.schema();
        let columns = predicate.field_ids().into_iter().filter_map(|id| schema.column_by_id(id));
        let paths = columns.map(|column| column.to_path()).collect::<Result<Vec<_>>>()?;
        self.append_inspected(batches, paths.clone(), move |rows| {
            check_match(&predicate, &paths, rows)
        })
        .await
    }

    pub(super) async fn remove_matching(&mut self, filter: Filter, command: Command) -> Result<()> {
        let planner = self.planner(filter).await?;
        let tasks = self.scan().plan_with(planner.clone()).await?;
        let matched = self.search(tasks, |task| self.match_task(task)).await?;
        let settings = command.settings(&self.metadata)?;
        self.remove_and_rewrite(matched, Scope { planner, partitions: None }, settings).await
    }
}

/// Fails at the first row in `rows` that does not match `filter`. `rows` holds only the columns
/// that the filter reads, and `paths` lists those columns in the same order.
fn check_match(filter: &Predicate, paths: &[FieldPath], rows: NewRows<'_>) -> Result<()> {
    let column = |id: i32| {
        let position = paths.iter().position(|path| path.field.id == id);
        let position =
            position.ok_or_else(|| Error::corrupt(format!("the schema has no field {id}")))?;
        Ok(rows.columns[position].clone())
    };
    let Some(row) = (!&matching_rows(filter, rows.count, &column)?).set_indices().next() else {
        return Ok(());
    };
    let values = describe_row(paths, rows.columns, row);
    let shown = if values.is_empty() { String::new() } else { format!(", with {values},") };
    let error = Error::invalid(format!(
        "the new row{shown} does not match the overwrite's filter, so each run would add it again; \
         widen the filter, or leave the row out"
    ));
    Err(match rows.rows_before {
        Some(before) => error.with_value(values).in_row(before + row as u64 + 1),
        None => error.with_value(values),
    })
}
