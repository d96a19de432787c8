//! Inspecting chosen columns of the rows that a write adds, for example to check them against an
//! overwrite's filter. The rows may come as Arrow batches or as data files that are already
//! written.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Field, FieldPath, Result, Schema, Type};

use super::input::RowStream;
use super::row_change::RowChange;
use crate::batch::{Conformer, Scalars, column_by_id, in_blocks};

/// Some columns of one batch of new rows.
pub(super) struct NewRows<'a> {
    /// The columns that were asked for, in that order.
    pub(super) columns: &'a [ArrayRef],
    pub(super) count: usize,
    /// The number of input rows before this batch. `None` if the batch was read back from a file.
    pub(super) rows_before: Option<u64>,
}

impl RowChange {
    /// Writes `batches`, and calls `inspect` with the chosen `columns` of every new row. Rows in
    /// files that were already added to the snapshot are read back and inspected too.
    pub(super) async fn append_inspected(
        &mut self,
        batches: RowStream<'_>,
        columns: Vec<FieldPath>,
        inspect: impl Fn(NewRows<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let inspect = Arc::new(inspect);
        let runtime = self.table.runtime().clone();
        let planner = self.planner(true.into()).await?;
        for file in &self.snapshot.files.added {
            let task = planner.task_for_new_file(file.clone())?;
            let mut batches = self.scan().read_paths(columns.clone(), task);
            while let Some(batch) = batches.try_next().await? {
                let inspect = inspect.clone();
                let inspecting = runtime.compute(move || {
                    inspect(NewRows {
                        columns: batch.columns(),
                        count: batch.num_rows(),
                        rows_before: None,
                    })
                });
                inspecting.await.map_err(|error| error.in_file(&file.path))?;
            }
        }

        let schema = self.metadata.schema().clone();
        let width = schema.fields().len();
        let conformer = Conformer::new(schema.clone(), self.options.truncate_nanos)?;
        let look_at = Arc::new(move |block, rows_before| {
            let block = conformer.conform(&block, rows_before)?;
            let column =
                |path: &FieldPath| column_by_id(schema.fields(), block.columns(), path.field.id);
            let columns = &columns.iter().map(column).collect::<Result<Vec<_>>>()?;
            inspect(NewRows { columns, count: block.num_rows(), rows_before: Some(rows_before) })?;
            Ok(block)
        });
        let threads = runtime.threads();
        let mut rows = 0;
        let blocks = batches
            .map_ok(move |batch| stream::iter(in_blocks(batch, width)).map(Ok))
            .try_flatten();
        let inspected = blocks.map_ok(move |block| {
            let look_at = look_at.clone();
            let rows_before = rows;
            rows += block.num_rows() as u64;
            runtime.compute(move || look_at(block, rows_before))
        });
        self.append(inspected.try_buffered(threads).boxed()).await
    }
}

/// Shows one row's values in a message, as in `day = 2026-03-01, id = 7`.
pub(super) fn describe_row<'a>(
    paths: impl IntoIterator<Item = &'a FieldPath>,
    columns: &[ArrayRef],
    row: usize,
) -> String {
    let values = paths.into_iter().zip(columns).filter_map(|(path, column)| {
        let ty = path.field.ty.as_primitive()?;
        let value = Scalars::new(column).get(row).map_or("null".to_owned(), |it| it.to_text(ty));
        Some(format!("{} = {value}", path.as_column().name()))
    });
    values.collect::<Vec<_>>().join(", ")
}

/// Returns the ids of the columns and nested struct fields that are in `fields` but not in `given`.
/// If a whole struct is missing, only the struct's own id is returned.
pub(super) fn missing_fields(fields: &[Field], given: &Fields) -> Result<Vec<i32>> {
    let mut types = vec![None; fields.len()];
    for (index, column) in given.iter().enumerate() {
        let position = match fields.get(index) {
            Some(field) if field.name == *column.name() => Some(index),
            _ => Schema::position(fields, column.name())?,
        };
        position.into_iter().for_each(|position| types[position] = Some(column.data_type()));
    }
    let mut missing = Vec::new();
    for (field, given) in fields.iter().zip(types) {
        match (&field.ty, given) {
            (_, None) => missing.push(field.id),
            (Type::Struct(fields), Some(DataType::Struct(given))) => {
                missing.extend(missing_fields(fields, given)?);
            }
            _ => {}
        }
    }
    Ok(missing)
}
