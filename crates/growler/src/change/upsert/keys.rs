//! An upsert's key columns, and the filters that use the input's keys to narrow the search for
//! matching stored rows.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashSet;
use foldhash::quality::FixedState;
use growler_format::{Error, FieldPath, PrimitiveType, Result, Schema, Value};
use growler_plan::{Filter, Literal, col};

use crate::batch::{Scalars, arrow_type, column_by_id};
use crate::io::failure::WithKind;

/// The memory that one key value takes besides its own bytes, first in a set and then in a scan's
/// filter.
const VALUE_OVERHEAD_BYTES: usize = 256;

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

    /// Picks the key columns from `columns`, which has an array for each of the table's columns.
    pub(super) fn of(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let paths = self.columns.iter().map(|(path, _)| path);
        paths.map(|path| column_by_id(self.schema.fields(), columns, path.field.id)).collect()
    }

    pub(super) fn encode(&self, keys: &[ArrayRef]) -> Result<Rows> {
        self.converter.convert_columns(keys).or_invalid()
    }

    pub(super) fn hashes(&self, keys: &[ArrayRef]) -> Result<Vec<u64>> {
        Ok(self
            .encode(keys)?
            .iter()
            .map(|key| FixedState::default().hash_one(key.data()))
            .collect())
    }

    /// Returns a filter that matches at least every row whose key is in the input. `values` has the
    /// input's values for each key column. The filter lists a column's values if there are at most
    /// `most_listed`, and otherwise tests their range.
    pub(super) fn filter(&self, values: &[KeyValues], most_listed: usize) -> Filter {
        let of_column = |((path, ty), values): (&(FieldPath, PrimitiveType), &KeyValues)| {
            let column = col(path.as_column().quoted_name());
            let literal = |value: &Value| Literal::stored(ty, value.as_ref());
            let among = match (&values.distinct, &values.range) {
                (Some(all), _) if all.len() <= most_listed => {
                    column.clone().is_in(all.iter().map(literal))
                }
                (_, Some([low, high])) => {
                    column.clone().ge(literal(low)) & column.clone().le(literal(high))
                }
                (_, None) => false.into(),
            };
            if values.has_null { among | column.is_null() } else { among }
        };
        self.columns.iter().zip(values).map(of_column).fold(Filter::default(), Filter::and)
    }
}

/// The values that the input has in one key column.
#[derive(Clone)]
pub(super) struct KeyValues {
    /// The distinct values, or `None` once they need more memory than `room` allows.
    distinct: Option<HashSet<Value>>,
    room: usize,
    range: Option<[Value; 2]>,
    has_null: bool,
}

impl KeyValues {
    pub(super) fn new(room: usize) -> Self {
        Self { distinct: Some(HashSet::default()), room, range: None, has_null: false }
    }

    pub(super) fn add(&mut self, column: &ArrayRef) {
        self.has_null |= column.logical_null_count() > 0;
        let scalars = Scalars::new(column);
        let values = || (0..column.len()).filter_map(|row| scalars.get(row));
        let ends = [values().min(), values().max()].into_iter().flatten().map(|it| it.to_value());
        let ends = Vec::from_iter(ends.chain(self.range.take().into_iter().flatten()));
        let ends = || ends.iter().map(Value::as_ref);
        self.range =
            ends().min().zip(ends().max()).map(|(low, high)| [low.to_value(), high.to_value()]);
        for value in values() {
            let Some(distinct) = &mut self.distinct else { return };
            let value = value.to_value();
            let own_bytes = if let Value::Bytes(bytes) = &value { 4 * bytes.len() } else { 0 };
            if distinct.insert(value) {
                self.room = self.room.saturating_sub(own_bytes + VALUE_OVERHEAD_BYTES);
                self.distinct.take_if(|_| self.room == 0);
            }
        }
    }
}

/// A Bloom filter of the hashes of the input's keys. It rules out most stored rows with other keys
/// before they are grouped with the input.
pub(super) struct KeyHashes(Vec<u64>);

impl KeyHashes {
    pub(super) fn new(keys: u64, room: usize) -> Self {
        Self(vec![0; (keys as usize).min(room / 8).max(1)])
    }

    /// Returns the index of the word that `hash` maps to, and a mask of up to four bits in it.
    fn place(&self, hash: u64) -> (usize, u64) {
        let word = (u128::from(hash) * self.0.len() as u128) >> 64;
        (word as usize, (0..4).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63)))
    }

    pub(super) fn insert(&mut self, hash: u64) {
        let (word, bits) = self.place(hash);
        self.0[word] |= bits;
    }

    pub(super) fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}
