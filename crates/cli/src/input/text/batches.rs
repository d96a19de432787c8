//! Converting the rows of a CSV or JSON Lines file to Arrow batches with the table's types.

use std::mem;
use std::sync::Arc;

use growler::arrow::array::{RecordBatch, RecordBatchOptions};
use growler::arrow::datatypes::{FieldRef, Schema};
use growler::{Error, Field, PrimitiveType, Result, Type, arrow_field};

use super::column::ColumnBuilder;
use super::row::{Row, Rows};
use super::shape::{Shape, narrowed, note_shape};
use super::values::ValueReader;
use super::{TextFile, find, text_columns};
use crate::input::lines::on_line;

const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Batches {
    rows: Box<dyn Rows>,
    columns: Vec<Column>,
    /// Whether to start a new batch when a JSON row has different keys from the row before.
    splits_by_keys: bool,
    /// The shape of every row in the current batch, followed by the shape of `row`. A shape records
    /// which columns and struct fields a row has.
    shapes: [Shape; 2],
    row: Row,
    /// Whether `row` has been read but not yet added to a batch. If so, it starts the next batch.
    is_row_pending: bool,
    is_first: bool,
}

struct Column {
    /// The index of the column's cell in each row.
    index: usize,
    whole: Field,
    /// The column's Arrow field. Unlike `whole`, it omits the struct fields that the current batch
    /// lacks.
    field: FieldRef,
    builder: ColumnBuilder,
    reader: ValueReader,
    /// Whether the batch that is being built has the column.
    is_given: bool,
}

impl Column {
    fn narrow(&mut self, shape: &mut impl Iterator<Item = bool>) -> Result<()> {
        let given = narrowed(&self.whole, shape);
        self.is_given = given.is_some();
        if let Some(given) = given.filter(|it| matches!(it.ty, Type::Struct(_))) {
            self.field = arrow_field(&given)?.into();
            self.builder = ColumnBuilder::new(&given);
        }
        Ok(())
    }
}

impl Batches {
    pub(super) fn new(
        file: &Arc<TextFile>,
        fields: &[Field],
        truncate_nanos: bool,
        fills_absent_keys: bool,
    ) -> Result<Self> {
        let names = file.names_among(fields)?;
        let texts = text_columns(fields, &names)?;
        let mut columns = Vec::new();
        let mut is_all_text = true;
        for (index, name) in names.iter().enumerate() {
            let Some(field) = find(fields, name, index)? else { continue };
            columns.push(Column {
                index,
                whole: field.clone(),
                field: arrow_field(field)?.into(),
                builder: ColumnBuilder::new(field),
                is_given: true,
                reader: ValueReader::new(
                    file.clone(),
                    index,
                    &field.name,
                    texts.clone(),
                    truncate_nanos,
                ),
            });
            is_all_text &= matches!(
                field.ty.as_primitive(),
                Some(PrimitiveType::String | PrimitiveType::Binary)
            );
        }
        // By default, keep a row of empty fields only if every column is string or binary. With
        // only those types, that is how `growler scan` exports a row of nulls. If any column has
        // another type, `growler scan` writes `""` in that column, so a row of nulls is never
        // empty.
        let rows = file.rows(Some(file.options.keep_empty_rows.unwrap_or(is_all_text)))?;
        let has_structs = columns.iter().any(|it| matches!(it.whole.ty, Type::Struct(_)));
        Ok(Self {
            rows,
            columns,
            splits_by_keys: (file.layout.is_none() || has_structs) && !fills_absent_keys,
            shapes: Default::default(),
            row: Row::default(),
            is_row_pending: false,
            is_first: true,
        })
    }

    fn read(&mut self) -> Result<RecordBatch> {
        let mut count = 0;
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && (mem::take(&mut self.is_row_pending) || self.rows.read(&mut self.row)?)
        {
            let row = &self.row;
            if self.splits_by_keys {
                let [of_batch, of_row] = &mut self.shapes;
                of_row.clear();
                self.columns
                    .iter()
                    .for_each(|it| note_shape(&it.whole, row.cell(it.index), of_row));
                if of_row != of_batch && count > 0 {
                    self.is_row_pending = true;
                    break;
                } else if of_row != of_batch {
                    let mut shape = of_row.iter().copied();
                    self.columns.iter_mut().try_for_each(|column| column.narrow(&mut shape))?;
                    mem::swap(of_batch, of_row);
                }
            }
            for Column { index, builder, reader, .. } in
                self.columns.iter_mut().filter(|it| it.is_given)
            {
                builder.push(row.cell(*index), reader).map_err(|error| placed(error, row))?;
            }
            count += 1;
            bytes += row.text.len() + 8 * (self.columns.len() + 1);
        }
        let given: Vec<&mut Column> = self.columns.iter_mut().filter(|it| it.is_given).collect();
        let schema = Schema::new(Vec::from_iter(given.iter().map(|it| it.field.clone())));
        let arrays = given.into_iter().map(|it| it.builder.finish(it.field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        arrays
            .collect::<Result<_, _>>()
            .and_then(|arrays| RecordBatch::try_new_with_options(schema.into(), arrays, &options))
            .map_err(Error::invalid)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    /// Returns the next batch. A file without rows gives one empty batch, so that its columns are
    /// still checked against the table.
    fn next(&mut self) -> Option<Self::Item> {
        match self.read() {
            Ok(batch) if !mem::take(&mut self.is_first) && batch.num_rows() == 0 => None,
            result => Some(result),
        }
    }
}

/// Adds the row's line number to a cell's error. If the error already names a file, it came from
/// the separate pass that infers the file's types and formats, and has its own line number.
fn placed(error: Error, row: &Row) -> Error {
    match (error.file(), error.column(), error.value()) {
        (Some(_), ..) => Error::new(error.kind(), error.message()),
        (_, Some(column), Some(value)) => {
            on_line(row.line, error.message()).in_column(column).with_value(value)
        }
        _ => on_line(row.line, growler_shell::remedy::describe(&error)),
    }
}
