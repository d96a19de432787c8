//! Building an Arrow array from the cells of one column of a CSV or JSON Lines file.

use std::sync::Arc;

use growler::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray,
    MapArray, NullBufferBuilder, StringArray, StructArray, new_null_array,
};
use growler::arrow::buffer::{NullBuffer, OffsetBuffer};
use growler::arrow::compute::cast;
use growler::arrow::datatypes::{DataType as A, Fields};
use growler::arrow::error::ArrowError;
use growler::{Error, Field, PrimitiveType as T, Result, Schema, Type, Value, Variants};
use serde_json::Value as Json;

use super::json;
use super::null_words::is_null_word;
use super::row::{Cell, Fault, Form, shortened};
use super::values::ValueReader;
use crate::times::has_dates;

/// The values of one column so far. Unlike Arrow's builders, this one can remove the values of a
/// bad row.
pub(super) struct ColumnBuilder {
    field: Field,
    values: Values,
    nulls: NullBufferBuilder,
}

/// One value for each row. A null row holds a meaningless placeholder.
enum Values {
    Booleans(Vec<bool>),
    /// Whole numbers, dates and times.
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Decimals(Vec<i128>),
    /// Text or bytes. `ends` holds the offset in `bytes` after each value.
    Bytes {
        bytes: Vec<u8>,
        ends: Vec<usize>,
    },
    /// A struct, list or map. `ends` holds the offset in the children at which each value ends. For
    /// the lists `[1, 2]` and `[3]`, that is 2 and 3.
    Nested {
        children: Vec<ColumnBuilder>,
        ends: Vec<usize>,
    },
}

impl ColumnBuilder {
    pub(super) fn new(field: &Field) -> Self {
        let values = match field.ty.as_primitive() {
            Some(T::Boolean) => Values::Booleans(Vec::new()),
            Some(T::Float | T::Double) => Values::Floats(Vec::new()),
            Some(T::Decimal { .. }) => Values::Decimals(Vec::new()),
            Some(ty) if ty.integer_range().is_some() => Values::Integers(Vec::new()),
            Some(_) => Values::Bytes { bytes: Vec::new(), ends: Vec::new() },
            None => Values::Nested {
                children: field.ty.children().iter().map(Self::new).collect(),
                ends: Vec::new(),
            },
        };
        Self { field: field.clone(), values, nulls: NullBufferBuilder::new(0) }
    }

    /// Adds a cell's value. After a failure, call [`ColumnBuilder::truncate`].
    #[inline(always)]
    pub(super) fn push(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<(), Fault> {
        match self.push_plain(cell, reader) {
            Some(()) => self.nulls.append_non_null(),
            None => self.push_any(cell, reader).map_err(|fault| self.blame(fault, cell))?,
        }
        Ok(())
    }

    /// The fast path: adds a value that is written in the usual way, as nearly all are. For any
    /// other value, adds nothing and returns `None`.
    #[inline(always)]
    fn push_plain(&mut self, cell: Cell, reader: &ValueReader) -> Option<()> {
        let Type::Primitive(ty) = &self.field.ty else { return None };
        match (&mut self.values, ty) {
            (Values::Floats(values), T::Double) => {
                values.push(reader.plain_number(cell)?.to_double()?)
            }
            (Values::Integers(values), T::Long) => {
                values.push(reader.plain_number(cell)?.at_scale(0)? as i64)
            }
            (Values::Integers(values), T::Int) => {
                values.push(i32::try_from(reader.plain_number(cell)?.at_scale(0)?).ok()?.into())
            }
            (Values::Integers(values), _) if has_dates(ty) => {
                values.push(reader.plain_time(ty, cell)?)
            }
            (Values::Decimals(values), T::Decimal { precision, scale }) => {
                let unscaled = reader.plain_number(cell)?.at_scale(*scale)?;
                let digits = unscaled.unsigned_abs().checked_ilog10().map_or(0, |it| it + 1);
                values.push((digits <= u32::from(*precision)).then_some(unscaled)?)
            }
            (Values::Bytes { bytes, ends }, T::String) => match cell.form {
                Form::Absent | Form::Null => return None,
                Form::Bare if is_null_word(cell.text.trim()) => return None,
                _ => push_bytes(bytes, ends, cell.text.as_bytes()),
            },
            _ => return None,
        }
        Some(())
    }

    #[cold]
    fn blame(&self, fault: Fault, cell: Cell) -> Fault {
        fault.map(|error| {
            let is_null = matches!(cell.form, Form::Absent | Form::Null);
            let value =
                error.value().unwrap_or(if is_null { "null" } else { cell.text }).to_owned();
            error.with_value(value).in_column(&self.field.name)
        })
    }

    #[inline(never)]
    fn push_any(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<(), Fault> {
        if let (Form::Absent, Some(default)) = (cell.form, &self.field.write_default) {
            return Ok(self.push_default(&default.clone())?);
        }
        if reader.is_null(self.field.ty.as_primitive(), cell)? {
            if self.field.required {
                return Err(Error::invalid("the table requires a value, but there is none").into());
            }
            self.push_null();
            return Ok(());
        }
        let value = match self.field.ty.as_primitive() {
            None => return self.push_nested(cell, reader),
            Some(T::String) => cell.text.into(),
            Some(T::Variant) if cell.form == Form::JsonString => {
                Value::parse(&T::Variant, &Json::from(cell.text).to_string())?
            }
            Some(ty) => reader.read(ty, cell)?,
        };
        Ok(self.push_value(value)?)
    }

    fn push_value(&mut self, value: Value) -> Result<()> {
        match (&mut self.values, value) {
            (Values::Booleans(values), Value::Boolean(value)) => values.push(value),
            (Values::Integers(values), Value::Integer(value)) => values.push(value),
            (Values::Floats(values), Value::Float(value)) => values.push(value),
            (Values::Decimals(values), Value::Decimal(value)) => values.push(value),
            (Values::Bytes { bytes, ends }, Value::Bytes(value)) => push_bytes(bytes, ends, &value),
            _ => {
                return Err(Error::unsupported(format!(
                    "{} cannot be read from text",
                    self.field.ty
                )));
            }
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Appends a default value, given in the Iceberg spec's JSON form. In that form, a struct is
    /// keyed by field id, and a map is a list of keys and a list of values.
    fn push_default(&mut self, default: &Json) -> Result<()> {
        let (ty, values) = (&self.field.ty, &mut self.values);
        if default.is_null() {
            self.push_null();
        } else if let Some(ty) = ty.as_primitive() {
            self.push_value(Value::from_json(ty, default)?)?;
        } else if let Values::Nested { children, .. } = values {
            let lists = match ty {
                Type::List(_) => vec![default],
                Type::Map(_) => vec![&default["keys"], &default["values"]],
                _ => Vec::new(),
            };
            for child in children.iter_mut().filter(|_| lists.is_empty()) {
                let given = default.get(child.field.id.to_string());
                let value = given.or(child.field.write_default.as_ref()).cloned();
                child.push_default(&value.unwrap_or_default())?;
            }
            for (child, list) in children.iter_mut().zip(lists) {
                list.as_array().into_iter().flatten().try_for_each(|it| child.push_default(it))?;
            }
            self.end_nested(true);
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.push(false),
            Values::Integers(values) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Decimals(values) => values.push(0),
            Values::Bytes { bytes, ends } => ends.push(bytes.len()),
            Values::Nested { children, .. } => {
                if matches!(self.field.ty, Type::Struct(_)) {
                    children.iter_mut().for_each(Self::push_null);
                }
                return self.end_nested(false);
            }
        }
        self.nulls.append_null();
    }

    /// Ends a struct, list or map whose parts have been pushed to the children.
    fn end_nested(&mut self, is_valid: bool) {
        if let Values::Nested { children, ends } = &mut self.values {
            ends.push(children.first().map_or(0, |child| child.nulls.len()));
            self.nulls.append(is_valid);
        }
    }

    fn push_nested(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<(), Fault> {
        let Values::Nested { children, .. } = &mut self.values else { return Ok(()) };
        let (text, ty) = (cell.text.trim(), &self.field.ty);
        let (opening, kind) = if let Type::List(_) = ty { ('[', "array") } else { ('{', "object") };
        if !text.starts_with(opening) {
            let text = shortened(text);
            return Err(
                Error::invalid(format!("`{text}` is not a JSON {kind}, as {ty} needs")).into()
            );
        }
        let parts = json::parts(text)?;
        if let Type::Struct(fields) = ty {
            let mut cells = vec![None; fields.len()];
            for [key, value] in parts.as_chunks().0 {
                let unknown = || Fault::BadFile(Schema::new(fields.clone()).unknown(&key.text));
                let position = Schema::position(fields, &key.text)?.ok_or_else(unknown)?;
                if cells[position].replace(value.cell()).is_some() {
                    return Err(Error::invalid("the input has it twice")
                        .in_column(&key.text)
                        .into());
                }
            }
            let mut pairs = children.iter_mut().zip(cells);
            pairs.try_for_each(|(child, cell)| child.push(cell.unwrap_or(Cell::ABSENT), reader))?;
        } else {
            for entry in parts.chunks(children.len()) {
                let mut pairs = children.iter_mut().zip(entry);
                pairs.try_for_each(|(child, part)| child.push(part.cell(), reader))?;
            }
        }
        self.end_nested(true);
        Ok(())
    }

    /// Keeps only the first `length` values.
    pub(super) fn truncate(&mut self, length: usize) {
        self.nulls.truncate(length);
        let last_end = |ends: &mut Vec<usize>| {
            ends.truncate(length);
            ends.last().copied().unwrap_or(0)
        };
        match &mut self.values {
            Values::Booleans(values) => values.truncate(length),
            Values::Integers(values) => values.truncate(length),
            Values::Floats(values) => values.truncate(length),
            Values::Decimals(values) => values.truncate(length),
            Values::Bytes { bytes, ends } => bytes.truncate(last_end(ends)),
            Values::Nested { children, ends } => {
                let end = last_end(ends);
                children.iter_mut().for_each(|child| child.truncate(end));
            }
        }
    }

    /// Builds an array of the values pushed so far, and empties the builder.
    pub(super) fn finish(&mut self, target: &A) -> Result<ArrayRef, ArrowError> {
        let rows = self.nulls.len();
        let nulls = self.nulls.finish();
        Ok(match &mut self.values {
            Values::Booleans(values) => Arc::new(BooleanArray::new(take(values).into(), nulls)),
            Values::Integers(values) => cast(&Int64Array::new(take(values).into(), nulls), target)?,
            Values::Floats(values) => cast(&Float64Array::new(take(values).into(), nulls), target)?,
            Values::Decimals(values) => Arc::new(
                Decimal128Array::new(take(values).into(), nulls).with_data_type(target.clone()),
            ),
            Values::Bytes { bytes, ends } => {
                let (offsets, bytes) = (offsets(ends)?, take(bytes).into());
                match target {
                    A::Null => new_null_array(target, rows),
                    A::Utf8 => Arc::new(StringArray::try_new(offsets, bytes, nulls)?),
                    A::Struct(_) => {
                        let joined = BinaryArray::try_new(offsets, bytes, nulls)?;
                        let variants = Variants::from_joined(joined.iter().map(Ok));
                        variants
                            .map_err(|error| ArrowError::ExternalError(error.into()))?
                            .into_array()
                    }
                    _ => cast(&BinaryArray::try_new(offsets, bytes, nulls)?, target)?,
                }
            }
            Values::Nested { children, ends } => {
                let offsets = offsets(ends)?;
                match target {
                    A::Struct(fields) => Arc::new(finish_struct(children, fields, nulls, rows)?),
                    A::List(element) => {
                        let items = children[0].finish(element.data_type())?;
                        Arc::new(ListArray::try_new(element.clone(), offsets, items, nulls)?)
                    }
                    A::Map(entry, _) if let A::Struct(fields) = entry.data_type() => {
                        let pairs = finish_struct(children, fields, None, offsets[rows] as usize)?;
                        Arc::new(MapArray::try_new(entry.clone(), offsets, pairs, nulls, false)?)
                    }
                    other => new_null_array(other, rows),
                }
            }
        })
    }
}

#[inline]
fn push_bytes(bytes: &mut Vec<u8>, ends: &mut Vec<usize>, value: &[u8]) {
    bytes.extend_from_slice(value);
    ends.push(bytes.len());
}

/// Empties `values`, and returns them without spare capacity, which would count against the write's
/// memory budget.
fn take<V>(values: &mut Vec<V>) -> Vec<V> {
    values.shrink_to_fit();
    std::mem::take(values)
}

/// Empties `ends`, and returns them as Arrow's offsets.
fn offsets(ends: &mut Vec<usize>) -> Result<OffsetBuffer<i32>, ArrowError> {
    let last = ends.last().copied().unwrap_or(0);
    i32::try_from(last).map_err(|_| ArrowError::OffsetOverflowError(last))?;
    Ok(OffsetBuffer::new([0].into_iter().chain(ends.drain(..).map(|end| end as i32)).collect()))
}

fn finish_struct(
    children: &mut [ColumnBuilder],
    fields: &Fields,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<StructArray, ArrowError> {
    let arrays = children.iter_mut().zip(fields).map(|(child, it)| child.finish(it.data_type()));
    StructArray::try_new_with_length(fields.clone(), arrays.collect::<Result<_, _>>()?, nulls, rows)
}
