//! Deleting and overwriting by filter.

use growler_format::{Error, FieldPath, Result};
use growler_plan::{Filter, Predicate};

use super::inspect_input::InputRows;
use super::remove::{Hit, RowChange, Rules};
use crate::batch::{Scalars, matching_rows};
use crate::commit::{Guard, Scope};
use crate::write::BatchStream;

impl RowChange {
    /// Writes the new rows of an overwrite. One outside `filter` is refused, since the next run of
    /// the same overwrite would not replace it.
    pub(super) async fn append_matching(
        &mut self,
        filter: Filter,
        batches: BatchStream,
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

    pub(super) async fn remove_matching(
        &mut self,
        filter: Filter,
        is_overwrite: bool,
    ) -> Result<()> {
        let planner = self.planner(filter).await?;
        let tasks = self.scan().plan_with(planner.clone()).await?;
        let hits = self.search(tasks, |task| self.returned_by(task)).await?;
        self.finish_removal(hits, Scope { planner, partitions: None }, is_overwrite).await
    }

    pub(super) async fn finish_removal(
        &mut self,
        hits: Vec<Hit>,
        scope: Scope,
        is_overwrite: bool,
    ) -> Result<()> {
        let rules = Rules::new(&self.metadata, "delete")?;
        let survivors = self.remove(hits, rules).await?;
        self.write(self.rewrite_schema(), survivors).await?;
        self.snapshot.guard = Some(Guard {
            scope,
            serializable: rules.serializable,
            no_new_deletes: is_overwrite,
            no_removals: is_overwrite,
            tolerates_drops: !is_overwrite,
        });
        Ok(())
    }
}

/// `rows` have the columns `paths`, which are those of `filter`.
fn check_match(filter: &Predicate, paths: &[FieldPath], rows: InputRows<'_>) -> Result<()> {
    let column = |id: i32| {
        let position = paths.iter().position(|path| path.field.id == id);
        let position =
            position.ok_or_else(|| Error::corrupt(format!("the schema has no field {id}")))?;
        Ok(rows.columns[position].clone())
    };
    let Some(row) = (!&matching_rows(filter, rows.count, &column)?).set_indices().next() else {
        return Ok(());
    };
    let values = paths.iter().zip(rows.columns).filter_map(|(path, column)| {
        let ty = path.field.ty.as_primitive()?;
        let value = Scalars::new(column).get(row).map_or("null".to_owned(), |it| it.to_text(ty));
        Some(format!("{} = {value}", path.as_column().name()))
    });
    let values = values.collect::<Vec<_>>().join(", ");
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
