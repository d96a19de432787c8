//! Updates, which set columns in the rows that match a filter.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{filter_record_batch, interleave_record_batch};
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result, Schema};
use growler_plan::{Assignment, BoundAssignment, BoundColumn, Filter, NewValue};

use super::row_change::{Command, MatchedFile, MatchedRows, RowChange, among, without_position};
use crate::batch::{
    Scalars, arrow_field, build, column_by_id, constant, matching_rows, replace_column,
};
use crate::commit::Scope;
use crate::io::failure::WithKind;

/// An update whose assignments have been checked against the table's schema.
pub(super) struct RowUpdate {
    filter: Filter,
    schema: Arc<Schema>,
    assignments: Vec<BoundAssignment>,
}

impl RowChange {
    pub(super) async fn bind_update(
        &self,
        filter: Filter,
        given: Vec<Assignment>,
    ) -> Result<RowUpdate> {
        let schema = self.metadata.schema().clone();
        let limits = self.table.limits();
        let now_ms = self.table.runtime().now_ms();
        let binding = move || {
            let bound = given.iter().map(|it| it.bind(&schema, &limits, now_ms));
            let assignments = bound.collect::<Result<Vec<_>>>()?.concat();
            check_targets(&assignments)?;
            Ok(RowUpdate { filter: filter.at(now_ms), schema, assignments })
        };
        self.table.runtime().compute(binding).await
    }

    pub(super) async fn update(&mut self, update: &Arc<RowUpdate>) -> Result<()> {
        let planner = self.planner(update.filter.clone()).await?;
        let tasks = self.scan().plan_with(planner.clone()).await?;
        let matched = self.search(tasks, |task| self.match_task(task)).await?;
        let settings = Command::Update.settings(&self.metadata)?;
        let keeps_files = settings.writes_deletes(&self.metadata);
        let columns = self.rewritten_columns();
        let limits = self.lineage_limits();
        // For copy-on-write, read each file once and update its matched rows in place, which keeps
        // the rows' order. For merge-on-read, read only the matched rows.
        let rows = matched.iter().map(|MatchedFile { task, rows }| {
            let (batches, positions) = match rows {
                MatchedRows::All(_) => (self.read(task.clone(), columns.clone()), None),
                MatchedRows::At(_) if keeps_files => {
                    (self.read(task.clone().filtered(planner.filter()), columns.clone()), None)
                }
                MatchedRows::At(positions) => {
                    (self.read(task.clone(), columns.clone()), Some(Arc::new(positions.clone())))
                }
            };
            let runtime = self.table.runtime().clone();
            let update = update.clone();
            batches.and_then(move |batch| {
                let update = update.clone();
                let positions = positions.clone();
                runtime.compute(move || {
                    let is_matched = positions.map(|positions| among(&batch, &positions));
                    update.apply_where(without_position(batch, limits)?, is_matched)
                })
            })
        });
        let rows = stream::iter(Vec::from_iter(rows)).flatten().boxed();
        self.mark_removed(matched, Scope { planner, partitions: None }, settings).await?;
        self.write(self.rewrite_schema(), rows).await?;
        let files = &mut self.snapshot.files;
        files.added_rows = files.deleted_rows;
        files.updated_rows = files.deleted_rows;
        Ok(())
    }
}

fn check_targets(assignments: &[BoundAssignment]) -> Result<()> {
    for (index, BoundAssignment { column, .. }) in assignments.iter().enumerate() {
        let column = column.as_column();
        let others = assignments.iter().enumerate().filter(|(other, _)| *other != index);
        if others
            .into_iter()
            .any(|(_, other)| column.path().any(|it| it.id == other.column.field.id))
        {
            return Err(Error::invalid("the update sets it twice").in_column(column.name()));
        }
    }
    match assignments.is_empty() {
        true => Err(Error::invalid("an update needs at least one assignment")),
        false => Ok(()),
    }
}

impl RowUpdate {
    /// Updates the rows of `batch` that `is_matched` marks, or every row if `is_matched` is `None`.
    fn apply_where(
        &self,
        batch: RecordBatch,
        is_matched: Option<BooleanArray>,
    ) -> Result<RecordBatch> {
        let Some(is_matched) = is_matched else { return self.apply(batch) };
        if is_matched.true_count() == 0 {
            return Ok(batch);
        }
        let updated = self.apply(filter_record_batch(&batch, &is_matched).or_corrupt()?)?;
        let mut picks = Vec::from_iter((0..batch.num_rows()).map(|row| (0, row)));
        for (index, row) in is_matched.values().set_indices().enumerate() {
            picks[row] = (1, index);
        }
        interleave_record_batch(&[&batch, &updated], &picks).or_invalid()
    }

    /// Updates every row of `batch`, which has the table's columns and, in v3, the lineage columns.
    fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let fields = self.schema.fields();
        let (schema, mut columns, rows) = batch.clone().into_parts();
        for assignment in &self.assignments {
            let column = assignment.column.as_column();
            let values = self
                .new_values(assignment, &batch)
                .map_err(|error| error.in_column(column.name()))?;
            if column.field.required && values.logical_null_count() > 0 {
                let cause = "the table requires a value, but the update gives a row null";
                return Err(Error::invalid(cause).in_column(column.name()));
            }
            replace_column(fields, &mut columns, &Vec::from_iter(column.path()), values, true)?;
        }
        if let [_, last_updated] = &mut columns[fields.len()..] {
            *last_updated = Arc::new(Int64Array::new_null(rows));
        }
        RecordBatch::try_new(schema, columns).or_invalid()
    }

    fn new_values(&self, assignment: &BoundAssignment, batch: &RecordBatch) -> Result<ArrayRef> {
        let field = &assignment.column.field;
        let rows = batch.num_rows();
        let column = |id| column_by_id(self.schema.fields(), batch.columns(), id);
        match (&assignment.value, field.ty.as_primitive()) {
            (_, None) => Ok(new_null_array(arrow_field(field)?.data_type(), rows)),
            (NewValue::Constant(value), Some(ty)) => constant(ty, value.clone(), rows),
            (NewValue::Condition { is_true, is_false }, _) => {
                let is_true = matching_rows(is_true, rows, &column)?;
                let is_known = &is_true | &matching_rows(is_false, rows, &column)?;
                Ok(Arc::new(BooleanArray::new(is_true, Some(NullBuffer::new(is_known)))))
            }
            (NewValue::Calculated(calculation), Some(ty)) => {
                let read = |bound: &BoundColumn| Ok((bound.id, Scalars::new(&column(bound.id)?)));
                let arrays: Vec<_> =
                    calculation.columns().into_iter().map(read).collect::<Result<_>>()?;
                let array = |wanted: &BoundColumn| arrays.iter().find(|(id, _)| *id == wanted.id);
                build(
                    ty,
                    (0..rows).map(|row| calculation.value(&|wanted| array(wanted)?.1.get(row))),
                )
            }
        }
    }
}
