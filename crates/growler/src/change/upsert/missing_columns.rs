//! Handling the columns that an upsert's input lacks.
//!
//! The stored rows that the upsert replaces may have values in those columns. This module either
//! copies the values into the new rows, or checks that no value would be lost. The input is
//! buffered as numbered batches, called blocks.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt32Array, UInt64Array};
use arrow::compute::{concat_batches, interleave, sort_to_indices, take, take_record_batch};
use arrow::datatypes::UInt64Type;
use growler_format::{Error, Field, FieldPath, Remedy, Result};

use super::UpsertInput;
use crate::batch::{column_by_id, default_values, row_bytes};
use crate::io::failure::WithKind;
use crate::write::{SpillableBatches, WriteOptions};

/// A pair: the index of a stored row in its batch, and the number of the input row that replaces
/// it.
pub(super) type Match = (u32, u64);

/// Fails if the upsert would lose a stored value. A column that the input lacks is filled with its
/// default or null, so any other stored value in that column would be lost. `stored` holds the
/// stored rows' values for the columns in [`UpsertInput::missing`].
pub(super) fn check_nothing_is_lost(
    input: &UpsertInput,
    stored: &[ArrayRef],
    matches: &[Match],
) -> Result<()> {
    for (path, column) in input.missing.iter().zip(stored) {
        let filler = default_values(&path.field, |field| field.write_default.as_ref(), 1)?;
        let nulls = column.logical_nulls();
        let is_lost = |(row, number): &&Match| {
            let is_filler = match nulls.as_ref().is_some_and(|nulls| nulls.is_null(*row as usize)) {
                true => path.field.write_default.is_none(),
                false => *column.slice(*row as usize, 1) == *filler,
            };
            !is_filler && input.blocks[input.block_of(*number)].missing.contains(&path.field.id)
        };
        if let Some((_, number)) = matches.iter().find(is_lost) {
            let cause = "the input lacks it, and a row that the upsert replaces has a value there";
            let error = Error::invalid(cause).with_remedy(Remedy::ChooseMissing);
            return Err(error.in_column(path.as_column().name()).in_row(number + 1));
        }
    }
    Ok(())
}

/// The values that the replaced rows have in the columns which the input lacks. The values are
/// grouped by input block, and spill to disk once they exceed their share of the memory budget.
///
/// The batches in `unsorted` and `stash` have the columns in [`UpsertInput::missing`]. Their extra
/// last column gives the number of the input row that will receive the values.
pub(super) struct KeptValues {
    options: WriteOptions,
    unsorted: Vec<RecordBatch>,
    unsorted_bytes: usize,
    stash: Option<SpillableBatches>,
    /// For each input block, the indices of the batches in `stash` that hold its values.
    by_block: Vec<Vec<usize>>,
}

impl KeptValues {
    pub(super) fn new(input: &UpsertInput, options: &WriteOptions) -> Self {
        let by_block = vec![Vec::new(); input.blocks.len()];
        Self {
            options: options.clone(),
            unsorted: Vec::new(),
            unsorted_bytes: 0,
            stash: None,
            by_block,
        }
    }

    pub(super) fn add(
        &mut self,
        input: &UpsertInput,
        stored: &[ArrayRef],
        matches: &[Match],
    ) -> Result<()> {
        let rows: UInt32Array = matches.iter().map(|(row, _)| *row).collect();
        let numbers: UInt64Array = matches.iter().map(|(_, number)| *number).collect();
        let columns = stored.iter().map(|column| take(column, &rows, None).or_invalid());
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        columns.push(Arc::new(numbers));
        let columns = columns.into_iter().map(|column| ("", column, true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).or_invalid()?;
        self.unsorted_bytes += row_bytes(&batch);
        self.unsorted.push(batch);
        if self.unsorted_bytes > (self.options.memory / 32).min(64 << 20) {
            self.flush(input)?;
        }
        Ok(())
    }

    /// Groups the values added so far by input block. Call it after the last [`KeptValues::add`].
    pub(super) fn flush(&mut self, input: &UpsertInput) -> Result<()> {
        let Some(schema) = self.unsorted.first().map(RecordBatch::schema) else { return Ok(()) };
        let batch = concat_batches(&schema, &std::mem::take(&mut self.unsorted)).or_invalid()?;
        self.unsorted_bytes = 0;
        let room = self.options.memory / 8;
        let stash =
            self.stash.get_or_insert_with(|| SpillableBatches::new(schema, &self.options, room));
        let numbers = input_numbers(&batch);
        let block_of = |row: &u32| input.block_of(numbers.value(*row as usize));
        let order = sort_to_indices(numbers, None, None).or_invalid()?;
        for rows in order.values().chunk_by(|a, b| block_of(a) == block_of(b)) {
            self.by_block[block_of(&rows[0])].push(stash.len());
            stash
                .push(take_record_batch(&batch, &UInt32Array::from(rows.to_vec())).or_invalid()?)?;
        }
        Ok(())
    }

    /// Puts the kept values into `block`, which is the input's block number `index`.
    pub(super) fn restore(
        &self,
        input: &UpsertInput,
        index: usize,
        block: RecordBatch,
    ) -> Result<RecordBatch> {
        let Some(stash) = self.stash.as_ref().filter(|_| !self.by_block[index].is_empty()) else {
            return Ok(block);
        };
        let pieces = self.by_block[index].iter().map(|piece| stash.get(*piece));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        let stored = concat_batches(pieces[0].schema_ref(), &pieces).or_invalid()?;
        let own = &input.blocks[index];
        let kept: Vec<(&FieldPath, &ArrayRef)> = (input.missing.iter().zip(stored.columns()))
            .filter(|(path, _)| own.missing.contains(&path.field.id))
            .collect();

        const FROM_INPUT: usize = 0;
        const FROM_TABLE: usize = 1;
        let mut sources: Vec<_> = (0..block.num_rows()).map(|row| (FROM_INPUT, row)).collect();
        for (row, number) in input_numbers(&stored).values().iter().enumerate() {
            let source = &mut sources[(number - own.first_row) as usize];
            if let (FROM_TABLE, twin) = std::mem::replace(source, (FROM_TABLE, row))
                && let Some((path, _)) =
                    kept.iter().find(|(_, it)| *it.slice(row, 1) != *it.slice(twin, 1))
            {
                let cause = "the table has several rows with one of the input's keys, and they \
                    differ in this column, so it is unclear which value to keep";
                return Err(Error::invalid(cause)
                    .in_column(path.as_column().name())
                    .in_row(number + 1));
            }
        }
        let (schema, mut columns, _) = block.into_parts();
        for (path, stored) in kept {
            let fields = input.lenient_schema.fields();
            let filler = column_by_id(fields, &columns, path.field.id)?;
            let merged = interleave(&[&filler, stored], &sources).or_invalid()?;
            let path: Vec<_> = path.as_column().path().collect();
            replace_column(fields, &mut columns, &path, merged)?;
        }
        RecordBatch::try_new(schema, columns).or_invalid()
    }
}

fn input_numbers(batch: &RecordBatch) -> &UInt64Array {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>()
}

/// Replaces the column at `path` with `new`. `columns` has one array for each of `fields`. `path`
/// starts at one of `fields`, and may descend through structs.
fn replace_column(
    fields: &[Field],
    columns: &mut [ArrayRef],
    path: &[&Field],
    new: ArrayRef,
) -> Result<()> {
    let [outermost, rest @ ..] = path else { return Ok(()) };
    let Some((field, column)) = fields.iter().zip(columns).find(|(it, _)| it.id == outermost.id)
    else {
        return Err(Error::corrupt(format!("the schema has no field {}", outermost.id)));
    };
    *column = match column.as_struct_opt().filter(|_| !rest.is_empty()) {
        Some(parent) => {
            let (arrow_fields, mut children, nulls) = parent.clone().into_parts();
            replace_column(field.ty.children(), &mut children, rest, new)?;
            Arc::new(StructArray::try_new(arrow_fields, children, nulls).or_invalid()?)
        }
        None => new,
    };
    Ok(())
}
