//! Turning the batches of a task's file into the scan's rows, whatever the file's format.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch,
    RecordBatchOptions,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Fields, Int64Type};
use growler_format::{Error, FieldPath, PrimitiveType, Result, Transform, Value, reserved};
use growler_plan::{FileTask, Predicate};

use crate::batch::{constant, matching_rows};
use crate::io::failure::WithKind;
use crate::read::ReadState;
use crate::read::deletes::Deletes;
use crate::read::file_columns::FileColumns;

/// A task whose delete files have been read, and whose columns have been found in its file.
pub(super) struct TaskRows {
    pub(super) state: Arc<ReadState>,
    pub(super) task: FileTask,
    pub(super) file_columns: FileColumns,
    pub(super) filter_columns: Vec<FieldPath>,
    deletes: Deletes,
}

impl TaskRows {
    /// Finds the task's columns among `stored`, the file's top-level fields.
    pub(super) fn new(
        state: Arc<ReadState>,
        task: FileTask,
        stored: &Fields,
        deletes: Deletes,
    ) -> Result<Self> {
        let partition = task.spec().fields.iter().zip(&task.file().partition);
        let identities = partition.filter(|(field, _)| field.transform == Transform::Identity);
        let constants = identities.filter_map(|(it, value)| Some((it.source_id?, value.clone())));
        let file_columns = FileColumns::new(stored, task.name_mapping(), constants.collect())?;

        let foreign = || Error::invalid("the task's filter is not of its schema");
        let path = |id| task.schema().column_by_id(id).ok_or_else(foreign)?.to_path();
        let filter_columns =
            task.residual().field_ids().into_iter().map(path).collect::<Result<_>>()?;
        Ok(Self { state, task, file_columns, filter_columns, deletes })
    }

    /// The columns to read: those that the scan returns, those that it filters by, and the keys of
    /// equality deletes.
    pub(super) fn needed(&self) -> impl Iterator<Item = &FieldPath> {
        self.state
            .selection
            .columns
            .iter()
            .chain(&self.filter_columns)
            .chain(self.deletes.key_columns())
    }

    /// Whether the byte at `offset` in the file belongs to this task. The file's last task also
    /// owns everything past its range, in case the manifest understates the file's size.
    pub(super) fn owns(&self, offset: u64) -> bool {
        let range = self.task.range();
        range.start <= offset
            && (offset < range.end || range.end >= self.task.file().content_bytes())
    }

    /// Converts a stored batch to the scan's columns, and applies the filter and the deletes.
    pub(super) fn apply(
        &self,
        stored: &RecordBatch,
        positions: &[Range<u64>],
    ) -> Result<RecordBatch> {
        let selection = &self.state.selection;
        let rows = stored.num_rows();
        let column = |path: &FieldPath| self.column(path, stored, positions);
        let columns = selection.columns.iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(selection.schema.clone(), columns, &options)
            .or_corrupt()?;
        if *self.task.residual() == Predicate::True && self.deletes.is_empty() {
            return Ok(batch);
        }

        let mut live = BooleanBufferBuilder::new(rows);
        live.append_buffer(&self.matching(stored, positions)?);
        self.deletes.apply(positions, column, &mut live)?;
        filter_record_batch(&batch, &BooleanArray::new(live.finish(), None)).or_corrupt()
    }

    pub(super) fn matching(
        &self,
        stored: &RecordBatch,
        positions: &[Range<u64>],
    ) -> Result<BooleanBuffer> {
        let tested = self.filter_columns.iter().map(|path| self.column(path, stored, positions));
        let tested: Vec<ArrayRef> = tested.collect::<Result<_>>()?;
        let by_id =
            |id| Ok(tested[self.filter_columns.partition_point(|path| path.field.id < id)].clone());
        matching_rows(self.task.residual(), stored.num_rows(), &by_id)
    }

    fn column(
        &self,
        path: &FieldPath,
        stored: &RecordBatch,
        positions: &[Range<u64>],
    ) -> Result<ArrayRef> {
        let file = self.task.file();
        let rows = stored.num_rows();
        let positions = positions.iter().cloned().flatten().map(|position| position as i64);
        // A row that was copied from another file has its row lineage values stored in this file.
        // For any other row, the stored values are null or absent, so the row inherits them from
        // the file's manifest entry.
        let or_inherited = |inherited: &mut dyn Iterator<Item = i64>| -> Result<ArrayRef> {
            let carried = self.file_columns.column(path, stored)?;
            let values = carried.as_primitive::<Int64Type>().iter().zip(inherited);
            let values = values.map(|(carried, inherited)| carried.unwrap_or(inherited));
            Ok(Arc::new(Int64Array::from_iter_values(values)))
        };
        match (path.field.id, file.first_row_id) {
            (reserved::FILE, _) => {
                constant(&PrimitiveType::String, Some(file.path.as_str().into()), rows)
            }
            (reserved::SPEC_ID, _) => {
                constant(&PrimitiveType::Int, Some(Value::Integer(file.spec_id.into())), rows)
            }
            (reserved::POS, _) => Ok(Arc::new(positions.collect::<Int64Array>())),
            (reserved::ROW_ID | reserved::LAST_UPDATED_SEQUENCE_NUMBER, None) => {
                constant(&PrimitiveType::Long, None, rows)
            }
            (reserved::ROW_ID, Some(first)) => {
                or_inherited(&mut positions.map(|position| first.saturating_add(position)))
            }
            (reserved::LAST_UPDATED_SEQUENCE_NUMBER, _) => {
                or_inherited(&mut std::iter::repeat(self.task.sequence_number()))
            }
            _ => self.file_columns.column(path, stored),
        }
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.in_file(&self.task.file().path)
    }
}
