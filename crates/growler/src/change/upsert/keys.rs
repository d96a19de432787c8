//! The key columns of an upsert, and the keys of its input rows.
//!
//! If the keys do not all fit in memory, they are split by hash into passes. Each pass looks up its
//! own keys in the table.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use growler_format::{Error, FieldPath, PrimitiveType, Result, Schema, Value, ValueRef};
use growler_plan::{Filter, Literal, col};

use crate::batch::{Scalars, arrow_type, column_by_id};
use crate::change::new_rows::describe_row;
use crate::io::failure::WithKind;
use crate::write::SpillableBatches;

/// Maps each key, encoded in Arrow's row format, to the number of the input row that has it.
pub(super) type InputKeys = HashMap<Box<[u8]>, u64>;

/// The key columns of an upsert.
pub(super) struct Keys {
    schema: Arc<Schema>,
    pub(super) columns: Vec<(FieldPath, PrimitiveType)>,
    converter: RowConverter,
}

impl Keys {
    pub(super) fn new(schema: &Arc<Schema>, names: &[String]) -> Result<Self> {
        let key = |name: &String| {
            let column = schema.column(name)?;
            match column.scalar_type()? {
                ty if ty.is_floating() => {
                    Err(Error::invalid(format!("a {ty} cannot be a key")).in_column(name))
                }
                ty => Ok((column.to_path()?, ty.clone())),
            }
        };
        if names.is_empty() {
            return Err(Error::invalid("an upsert needs at least one key column"));
        }
        let columns: Vec<_> = names.iter().map(key).collect::<Result<_>>()?;
        let fields = columns
            .iter()
            .map(|(_, ty)| arrow_type(ty).map(SortField::new))
            .collect::<Result<_>>()?;
        Ok(Self {
            schema: schema.clone(),
            converter: RowConverter::new(fields).or_invalid()?,
            columns,
        })
    }

    /// Fails if a key column is among `missing`, the ids of the fields that the input lacks. A
    /// missing key column would be read as null, and so would match stored rows with null keys.
    pub(super) fn check_given(&self, missing: &[i32]) -> Result<()> {
        let mut columns = self.columns.iter().map(|(path, _)| path.as_column());
        match columns.find(|key| key.path().any(|field| missing.contains(&field.id))) {
            Some(key) => {
                Err(Error::invalid("it is a key, but the input lacks it").in_column(key.name()))
            }
            None => Ok(()),
        }
    }

    pub(super) fn of(&self, block: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.columns
            .iter()
            .map(|(path, _)| column_by_id(self.schema.fields(), block.columns(), path.field.id))
            .collect()
    }

    pub(super) fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        self.converter.convert_columns(columns).or_invalid()
    }

    /// Splits the input's keys by hash into `passes` groups, and returns group number `pass`. Also
    /// returns a filter that matches at least every row with a key in that group. Fails if two
    /// input rows have the same key.
    pub(super) fn for_pass(
        &self,
        input: &SpillableBatches,
        pass: usize,
        passes: usize,
    ) -> Result<(InputKeys, Filter)> {
        let mut input_keys = InputKeys::default();
        let mut numbers = 0..;
        let mut values = vec![HashSet::<Option<Value>>::default(); self.columns.len()];
        for index in 0..input.len() {
            let columns = self.of(&input.get(index)?)?;
            let scalars: Vec<Scalars> = columns.iter().map(|column| Scalars::new(column)).collect();
            for ((row, key), number) in self.encode(&columns)?.iter().enumerate().zip(&mut numbers)
            {
                if FixedState::default().hash_one(key.data()) as usize % passes != pass {
                    continue;
                }
                if let Some(first) = input_keys.insert(key.data().into(), number) {
                    let key =
                        describe_row(self.columns.iter().map(|(path, _)| path), &columns, row);
                    let message = format!(
                        "rows {} and {} of the input have the same key, {key}",
                        first + 1,
                        number + 1
                    );
                    let error = Error::invalid(message).with_value(key);
                    return Err(error.with_remedy(growler_format::Remedy::KeepOneRowPerKey));
                }
                for (values, column) in values.iter_mut().zip(&scalars) {
                    values.insert(column.get(row).map(ValueRef::to_value));
                }
            }
        }
        let mut filter = Filter::default();
        for ((path, ty), values) in self.columns.iter().zip(values) {
            let column = col(path.as_column().quoted_name());
            let literals = values.iter().flatten().map(|value| Literal::stored(ty, value.as_ref()));
            let among = column.clone().is_in(literals);
            filter = filter & if values.contains(&None) { among | column.is_null() } else { among };
        }
        Ok((input_keys, filter))
    }
}
