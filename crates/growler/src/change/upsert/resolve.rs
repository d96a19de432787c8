//! Deciding, for each key, which stored rows are removed and which row replaces them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array, UInt64Array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use growler_format::{Error, FieldPath, Remedy, Result, ValueRef};
use roaring::RoaringTreemap;

use super::UpsertInput;
use super::inherit::Inheritance;
use super::versions::{Tags, in_input_row};
use crate::batch::{Scalars, column_by_id, default_values, replace_column};
use crate::change::new_rows::describe_row;
use crate::io::failure::WithKind;
use crate::write::groups::Groups;

/// What an upsert does to the table.
pub(super) struct Resolution {
    /// For each file that was searched, the positions of the rows to remove.
    pub(super) removed: Vec<RoaringTreemap>,
    /// The new rows. Their extra last column rises with their position in the input, so that they
    /// can be written in the input's order.
    pub(super) rows: Groups,
    /// The schema of `rows`: the table's columns, the lineage columns in v3, and the extra column.
    pub(super) schema: SchemaRef,
    pub(super) added: u64,
    /// How many of the added rows replace a stored one.
    pub(super) updated: u64,
    /// How many input rows were skipped because they are no newer than the stored row.
    pub(super) skipped: u64,
}

/// A batch that has all the versions (stored rows and input rows) of each of its keys. A version is
/// identified by its row index in the batch.
struct Group<'a> {
    input: &'a UpsertInput,
    columns: &'a [ArrayRef],
    tags: &'a Tags,
    order: Option<Scalars>,
}

impl Resolution {
    /// Resolves the keys in a batch that has all of their versions.
    pub(super) fn add(
        &mut self,
        input: &UpsertInput,
        inherited: &[FieldPath],
        versions: &RecordBatch,
    ) -> Result<()> {
        let (columns, tags) = Tags::split(versions)?;
        let order = input
            .order
            .as_ref()
            .map(|it| column_by_id(input.schema.fields(), columns, it.field.id));
        let group = Group {
            input,
            columns,
            tags: &tags,
            order: order.transpose()?.map(|it| Scalars::new(&it)),
        };
        let keys = input.keys.encode(&input.keys.of(columns)?)?;
        let key = |row: &usize| (tags.key_hash.value(*row), keys.row(*row));
        let rank = |row: &usize| {
            (!tags.is_stored.value(*row), group.order(*row), tags.position.value(*row))
        };
        let mut sorted = Vec::from_iter(0..versions.num_rows());
        sorted.sort_unstable_by(|a, b| key(a).cmp(&key(b)).then_with(|| rank(a).cmp(&rank(b))));

        let mut inheritance = Inheritance::new(input, inherited, columns, &tags)?;
        let mut ties = Vec::new();
        let mut winners = Vec::new();
        let mut row_ids = Vec::new();
        for all in sorted.chunk_by(|a, b| key(a) == key(b)) {
            let (stored, given) =
                all.split_at(all.partition_point(|row| tags.is_stored.value(*row)));
            let Some(&last) = given.last() else { continue };
            group.check_widths(all)?;
            let pairs = given.array_windows().filter(|[a, b]| group.order(*a) == group.order(*b));
            ties.extend(pairs.filter(|pair| !pair.iter().all(|row| tags.is_delete.value(*row))));

            let stored_order = stored.last().and_then(|row| group.order(*row));
            let is_old = |row: &usize| stored_order.is_some() && group.order(*row) <= stored_order;
            let (old, mut newer) = given.split_at(given.partition_point(is_old));
            self.skipped += old.len() as u64;
            if newer.is_empty() {
                continue;
            }
            for row in stored {
                self.removed[tags.origin.value(*row) as usize].insert(tags.position.value(*row));
            }
            self.updated += u64::from(!stored.is_empty() && !tags.is_delete.value(last));
            let mut forebears = stored;
            match newer.iter().rposition(|row| tags.is_delete.value(*row)) {
                Some(_) if tags.is_delete.value(last) && input.tombstone.is_none() => continue,
                Some(_) if tags.is_delete.value(last) => inheritance.add_tombstone(stored, newer),
                Some(delete) => {
                    (forebears, newer) = (&[], &newer[delete + 1..]);
                    inheritance.add_row(forebears, newer)?;
                }
                None => inheritance.add_row(stored, newer)?,
            }
            winners.push(last as u32);
            let ids = forebears.iter().filter(|row| tags.row_id.is_valid(**row));
            row_ids.push(ids.map(|row| tags.row_id.value(*row)).min());
        }
        group.check_ties(ties)?;
        self.added += winners.len() as u64;
        let rows = group.new_rows(winners.into(), inheritance)?;
        self.push(input, rows, row_ids.into())
    }

    fn push(
        &mut self,
        input: &UpsertInput,
        (mut columns, positions): (Vec<ArrayRef>, Vec<u64>),
        row_ids: Int64Array,
    ) -> Result<()> {
        if self.schema.fields().len() > columns.len() + 1 {
            let sequence_numbers = Int64Array::new_null(row_ids.len());
            columns.extend([row_ids, sequence_numbers].map(|it| Arc::new(it) as ArrayRef));
        }
        let spread = positions.iter().map(|position| position << input.rows.leading_zeros());
        columns.push(Arc::new(UInt64Array::from_iter_values(spread)));
        self.rows.push(RecordBatch::try_new(self.schema.clone(), columns).or_invalid()?)
    }
}

impl Group<'_> {
    fn order(&self, row: usize) -> Option<ValueRef<'_>> {
        self.order.as_ref()?.get(row)
    }

    fn describe_key(&self, row: usize) -> Result<String> {
        let keys = &self.input.keys;
        Ok(describe_row(keys.columns.iter().map(|(path, _)| path), &keys.of(self.columns)?, row))
    }

    /// Fails if the `latest_by` column has strings of different lengths in one key's `versions`,
    /// since `9` would then sort after `10`.
    fn check_widths(&self, versions: &[usize]) -> Result<()> {
        let mut texts = versions.iter().filter_map(|row| match self.order(*row)? {
            ValueRef::Bytes(text) => Some(text),
            _ => None,
        });
        let (Some(order), Some(first)) = (&self.input.order, texts.next()) else { return Ok(()) };
        let Some(other) = texts.find(|text| text.len() != first.len()) else { return Ok(()) };
        let [first, other] = [first, other].map(String::from_utf8_lossy);
        let cause = format!(
            "`{first}` and `{other}` differ in length, so as text they may be in the wrong order for \
             {}; order the rows by a number or a time, or pad the text",
            self.describe_key(versions[0])?
        );
        Err(Error::invalid(cause).in_column(order.as_column().name()))
    }

    /// Fails if two input rows have the same key and no order between them. `ties` holds such
    /// pairs. If a column orders the rows, a pair of identical rows is allowed.
    fn check_ties(&self, mut ties: Vec<[usize; 2]>) -> Result<()> {
        let Tags { is_delete, origin, position, .. } = self.tags;
        let are_copies = |pairs: &[[usize; 2]]| {
            let sides = [0, 1]
                .map(|side| UInt32Array::from_iter_values(pairs.iter().map(|it| it[side] as u32)));
            let mut columns =
                self.columns.iter().map(AsRef::as_ref).chain([is_delete as &dyn Array, origin]);
            columns.all(|column| {
                let [first, second] = sides.each_ref().map(|rows| take(column, rows, None).ok());
                first.is_some() && first == second
            })
        };
        if ties.is_empty() || (self.order.is_some() && are_copies(&ties)) {
            return Ok(());
        }
        ties.sort_unstable_by_key(|[_, second]| position.value(*second));
        let pair = ties.iter().find(|pair| self.order.is_none() || !are_copies(&[**pair]));
        let pair = pair.unwrap_or(&ties[0]);
        let [first, second] = pair.map(|row| position.value(row) + 1);
        let key = self.describe_key(pair[0])?;
        let cause = format!("rows {first} and {second} of the input have the same key, {key}");
        let error = match &self.input.order {
            Some(order) => Error::invalid(format!(
                "{cause}, and the same `{}`, but they differ",
                order.as_column().name()
            )),
            None => Error::invalid(cause).with_remedy(Remedy::KeepOneRowPerKey),
        };
        Err(error.with_value(key))
    }

    /// Builds the new rows from `winners`, the latest version of each key, and the values that they
    /// inherit. Returns their columns in the table's schema, and their positions in the input.
    fn new_rows(
        &self,
        winners: UInt32Array,
        inheritance: Inheritance<'_>,
    ) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
        let input = self.input;
        let fields = input.schema.fields();
        let columns = self.columns.iter().map(|column| take(column, &winners, None).or_invalid());
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        for (path, values) in inheritance.finish()? {
            replace_column(
                fields,
                &mut columns,
                &Vec::from_iter(path.as_column().path()),
                values,
                false,
            )?;
        }
        let rows = || winners.values().iter().map(|row| *row as usize);
        if let Some(tombstone) = input.tombstone {
            let is_delete = BooleanArray::from(Vec::from_iter(
                rows().map(|row| self.tags.is_delete.value(row)),
            ));
            for (at, (field, column)) in fields.iter().zip(&mut columns).enumerate() {
                if !(field.required || at == tombstone || input.places_rows(field.id)) {
                    let field = &input.lenient.schema().fields()[at];
                    let blank =
                        default_values(field, |it| it.write_default.as_ref(), winners.len())?;
                    *column = zip(&is_delete, &blank, column).or_invalid()?;
                }
            }
        }
        let positions = Vec::from_iter(rows().map(|row| self.tags.position.value(row)));
        let batch =
            RecordBatch::try_new(input.lenient.arrow_schema().clone(), columns).or_invalid()?;
        let batch =
            input.strict.conform(&batch, 0).map_err(|error| in_input_row(error, &positions))?;
        Ok((batch.into_parts().1, positions))
    }
}
