//! The key columns of an upsert, and the input's values in them.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use growler_format::{Error, FieldPath, PrimitiveType, Result, Schema, Value, ValueRef};
use growler_plan::{Filter, Literal, col};

use crate::batch::{Scalars, arrow_type, column_by_id};
use crate::io::failure::Blame;
use crate::write::Stash;

/// Keys in Arrow's row format, each with the number of its input row.
pub(super) type Sought = HashMap<Box<[u8]>, u64>;

/// The key columns.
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

    /// A missing column would read as null, and so replace the rows whose key is null.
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

    /// The keys of one pass, and a filter that every row with one of them matches.
    pub(super) fn share(
        &self,
        input: &Stash,
        pass: usize,
        passes: usize,
    ) -> Result<(Sought, Filter)> {
        let (mut sought, mut numbers) = (Sought::default(), 0..);
        let mut values = vec![HashSet::<Option<Value>>::default(); self.columns.len()];
        for index in 0..input.len() {
            let columns = self.of(&input.get(index)?)?;
            let scalars: Vec<Scalars> = columns.iter().map(|column| Scalars::new(column)).collect();
            for ((row, key), number) in self.encode(&columns)?.iter().enumerate().zip(&mut numbers)
            {
                if FixedState::default().hash_one(key.data()) as usize % passes != pass {
                    continue;
                }
                if let Some(first) = sought.insert(key.data().into(), number) {
                    return Err(self.duplicate(&scalars, row, [first, number]));
                }
                values.iter_mut().zip(&scalars).for_each(|(values, column)| {
                    _ = values.insert(column.get(row).map(ValueRef::to_value))
                });
            }
        }
        let filter = self.columns.iter().zip(values).fold(
            Filter::default(),
            |filter, ((path, ty), values)| {
                let column = col(path.as_column().quoted_name());
                let among = column.clone().is_in(
                    values.iter().flatten().map(|value| Literal::stored(ty, value.as_ref())),
                );
                filter & if values.contains(&None) { among | column.is_null() } else { among }
            },
        );
        Ok((sought, filter))
    }

    fn duplicate(&self, scalars: &[Scalars], row: usize, [first, second]: [u64; 2]) -> Error {
        let parts = self.columns.iter().zip(scalars).map(|((path, ty), column)| {
            format!(
                "{} = {}",
                path.as_column().name(),
                column.get(row).map_or("null".to_owned(), |value| value.to_text(ty))
            )
        });
        let key = parts.collect::<Vec<_>>().join(", ");
        Error::invalid(format!(
            "rows {} and {} of the input have the same key, {key}",
            first + 1,
            second + 1
        ))
        .with_value(key)
    }
}
