//! Making a user's Arrow batches fit the table's schema for a write. Columns match by name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType as A, FieldRef, Fields, SchemaRef};
use growler_format::{Error, Field, Result, Schema, Type};

use super::extension::check_crs;
use super::{arrow_schema, convert, default_values, map_array, masked, spanned_items};
use crate::io::failure::WithKind;

/// Converts a batch to the columns, order and types of `schema`, as a write does. Columns match by
/// name. A value that would not be stored without loss is an error, which names its row.
///
/// `truncate_nanos` is as in [`WriteOptions::truncate_nanos`](crate::WriteOptions::truncate_nanos).
pub fn conform(
    batch: &RecordBatch,
    schema: &Arc<Schema>,
    truncate_nanos: bool,
) -> Result<RecordBatch> {
    Conformer::new(schema.clone(), truncate_nanos)?.conform(batch, 0)
}

/// Converts batches to the table's columns, order and types, or reports what does not fit.
pub(crate) struct Conformer {
    schema: Arc<Schema>,
    arrow: SchemaRef,
    truncate_nanos: bool,
}

impl Conformer {
    pub(crate) fn new(schema: Arc<Schema>, truncate_nanos: bool) -> Result<Self> {
        Ok(Self { arrow: arrow_schema(schema.fields())?, schema, truncate_nanos })
    }

    pub(crate) fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub(crate) fn arrow_schema(&self) -> &SchemaRef {
        &self.arrow
    }

    /// Converts a batch to the table's schema. Errors number the rows from `rows_before + 1`.
    pub(crate) fn conform(&self, batch: &RecordBatch, rows_before: u64) -> Result<RecordBatch> {
        self.batch(batch).map_err(|error| match self.first_misfit(batch) {
            Some((row, error)) => error.in_row(rows_before + row as u64 + 1),
            None => error,
        })
    }

    /// Finds the first row that fails to convert, and its error, by binary search.
    fn first_misfit(&self, batch: &RecordBatch) -> Option<(usize, Error)> {
        let mut first = 0;
        let mut rows = batch.num_rows();
        while rows > 1 {
            let half = rows / 2;
            match self.batch(&batch.slice(first, half)) {
                Ok(_) => {
                    first += half;
                    rows -= half;
                }
                Err(_) => rows = half,
            }
        }
        let error = self.batch(&batch.slice(first, rows)).err().filter(|_| rows == 1)?;
        // An error that names no value is about a whole column, such as one that the table lacks.
        // Every row then fails, so report the first row in which that column is not null.
        let column = error.column().and_then(|name| batch.column_by_name(name));
        let nulls = column.filter(|_| error.value().is_none()).and_then(Array::logical_nulls);
        Some((nulls.and_then(|nulls| nulls.valid_indices().next()).unwrap_or(first), error))
    }

    fn batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            self.fields(self.schema.fields(), self.arrow.fields(), &batch.clone().into())?;
        RecordBatch::try_new(self.arrow.clone(), columns).or_invalid()
    }

    fn fields(
        &self,
        fields: &[Field],
        targets: &Fields,
        input: &StructArray,
    ) -> Result<Vec<ArrayRef>> {
        let mut given: Vec<Option<&ArrayRef>> = vec![None; fields.len()];
        for (index, (source, column)) in input.fields().iter().zip(input.columns()).enumerate() {
            let name = source.name();
            let position = match fields.get(index) {
                Some(field) if field.name == *name => index,
                _ => Schema::position(fields, name)?
                    .ok_or_else(|| Schema::new(fields.to_vec()).unknown(name))?,
            };
            check_crs(source, fields[position].ty.as_primitive())
                .map_err(|error| error.in_column(name))?;
            if given[position].replace(column).is_some() {
                return Err(Error::invalid("the input has it twice").in_column(name));
            }
        }
        let column = |field: &Field, target: &A, given: Option<&ArrayRef>| {
            let Some(given) = given else {
                let has_rows = input.null_count() < input.len();
                if field.required && field.write_default.is_none() && has_rows {
                    return Err(Error::invalid("the table requires it, but the input lacks it"));
                }
                return default_values(field, |field| field.write_default.as_ref(), input.len());
            };
            self.column(field, target, &masked(given, input.nulls())?, input.nulls())
        };
        let columns = fields.iter().zip(targets).zip(given).map(|((field, target), given)| {
            column(field, target.data_type(), given).map_err(|error| error.in_column(&field.name))
        });
        columns.collect()
    }

    /// Converts one column. `outer` marks the rows in which the enclosing struct is null, and
    /// `array` must already be null in those rows.
    fn column(
        &self,
        field: &Field,
        target: &A,
        array: &ArrayRef,
        outer: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        if field.required && array.logical_null_count() > outer.map_or(0, NullBuffer::null_count) {
            return Err(Error::invalid("the table requires a value, but the input has a null")
                .with_value("null"));
        }
        let child = |child: &Field, source: &FieldRef, target: &A, items: ArrayRef| {
            check_crs(source, child.ty.as_primitive())
                .and_then(|()| self.column(child, target, &items, None))
                .map_err(|error| error.in_column(&child.name))
        };
        match (&field.ty, target, array.data_type()) {
            (_, _, A::Null) => Ok(new_null_array(target, array.len())),
            (.., A::LargeList(item) | A::FixedSizeList(item, _))
            | (.., A::ListView(item) | A::LargeListView(item)) => {
                let list = cast(array, &A::List(item.clone())).or_invalid()?;
                self.column(field, target, &list, outer)
            }
            (.., A::Dictionary(_, values)) if values.is_nested() => {
                let coded = array.as_any_dictionary();
                let values = arrow::compute::take(coded.values(), coded.keys(), None);
                self.column(field, target, &values.or_invalid()?, outer)
            }
            (Type::Primitive(ty), ..) => convert(array, ty, self.truncate_nanos),
            (Type::Struct(fields), A::Struct(targets), A::Struct(_)) => {
                let columns = self.fields(fields, targets, array.as_struct())?;
                let structs =
                    StructArray::try_new(targets.clone(), columns, array.nulls().cloned());
                Ok(Arc::new(structs.or_invalid()?))
            }
            (Type::List(element), A::List(target), A::List(source)) => {
                let list = without_hidden_items(array, array.as_list::<i32>().offsets())?;
                let list = list.as_list::<i32>();
                let items = spanned_items(list.values(), list.offsets());
                let values = child(element, source, target.data_type(), items)?;
                let offsets = from_zero(list.offsets());
                let list =
                    ListArray::try_new(target.clone(), offsets, values, list.nulls().cloned());
                Ok(Arc::new(list.or_invalid()?))
            }
            (Type::Map(entry), A::Map(entries, _), A::Map(..)) => {
                let map = without_hidden_items(array, array.as_map().offsets())?;
                let map = map.as_map();
                let A::Struct(targets) = entries.data_type() else { return Ok(array.clone()) };
                let sources = map.entries().fields().iter().zip(map.entries().columns());
                let parts = entry.iter().zip(targets).zip(sources);
                let parts = parts.map(|((field, target), (source, values))| {
                    child(field, source, target.data_type(), spanned_items(values, map.offsets()))
                });
                let parts = parts.collect::<Result<_>>()?;
                map_array(entries.clone(), from_zero(map.offsets()), parts, map.nulls().cloned())
            }
            (ty, _, source) => Err(Error::invalid(format!(
                "it is {ty} in the table, but Arrow's {source} in the input"
            ))),
        }
    }
}

/// Returns `schema` with every column and struct field optional, so that partial rows fit it.
pub(crate) fn with_optional_fields(schema: &Schema) -> Schema {
    fn loosen(ty: &mut Type) {
        match ty {
            Type::Struct(fields) => fields.iter_mut().for_each(make_optional),
            Type::List(element) => loosen(&mut element.ty),
            Type::Map(entry) => loosen(&mut entry[1].ty),
            _ => {}
        }
    }
    fn make_optional(field: &mut Field) {
        field.required = false;
        loosen(&mut field.ty);
    }
    let mut fields = schema.fields().to_vec();
    fields.iter_mut().for_each(make_optional);
    Schema::new(fields)
}

/// Drops the child items that belong to null lists or maps. Arrow allows such items to hold any
/// value, so converting them could fail on a value that is in no row.
fn without_hidden_items(array: &ArrayRef, offsets: &OffsetBuffer<i32>) -> Result<ArrayRef> {
    let hides_none = |(row, length)| length == 0 || array.is_valid(row);
    if array.null_count() == 0 || offsets.lengths().enumerate().all(hides_none) {
        return Ok(array.clone());
    }
    let rows: arrow::array::UInt32Array =
        (0..array.len()).map(|row| array.is_valid(row).then_some(row as u32)).collect();
    arrow::compute::take(array, &rows, None).or_invalid()
}

fn from_zero(offsets: &OffsetBuffer<i32>) -> OffsetBuffer<i32> {
    if offsets[0] == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) }
}
