//! Building an Arrow array from the cells of one column of a CSV or JSON Lines file.

use std::sync::Arc;

use growler::arrow::array::{
    Array, ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, Float64Builder,
    Int64Builder, ListArray, MapArray, NullBufferBuilder, StringBuilder, StructArray,
    new_null_array,
};
use growler::arrow::buffer::{NullBuffer, OffsetBuffer};
use growler::arrow::compute::cast;
use growler::arrow::datatypes::{DataType as A, Fields};
use growler::arrow::error::ArrowError;
use growler::{Error, Field, PrimitiveType as T, Result, Schema, Type, Value, arrow_field};
use serde_json::Value as Json;

use super::json;
use super::row::{Cell, Form};
use super::values::ValueReader;

pub(super) struct ColumnBuilder {
    field: Field,
    values: Values,
}

enum Values {
    Booleans(BooleanBuilder),
    Integers(Int64Builder),
    Floats(Float64Builder),
    Decimals(Decimal128Builder),
    Texts(StringBuilder),
    Bytes(BinaryBuilder),
    /// A struct, list or map. `lengths` holds the number of items in each list or map.
    Nested {
        children: Vec<ColumnBuilder>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
}

impl ColumnBuilder {
    pub(super) fn new(field: &Field) -> Self {
        let values = match field.ty.as_primitive() {
            Some(T::Boolean) => Values::Booleans(BooleanBuilder::new()),
            Some(T::Float | T::Double) => Values::Floats(Float64Builder::new()),
            Some(T::Decimal { .. }) => Values::Decimals(Decimal128Builder::new()),
            Some(T::String) => Values::Texts(StringBuilder::new()),
            Some(ty) if ty.integer_range().is_some() => Values::Integers(Int64Builder::new()),
            Some(_) => Values::Bytes(BinaryBuilder::new()),
            None => Values::Nested {
                children: field.ty.children().iter().map(Self::new).collect(),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            },
        };
        Self { field: field.clone(), values }
    }

    pub(super) fn push(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<()> {
        self.try_push(cell, reader).map_err(|error| match (error.value(), cell.form) {
            (Some(_), _) => error.in_column(&self.field.name),
            (_, Form::Absent | Form::Null) => error.with_value("null").in_column(&self.field.name),
            _ => error.with_value(cell.text).in_column(&self.field.name),
        })
    }

    fn try_push(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<()> {
        if let (Form::Absent, Some(default)) = (cell.form, &self.field.write_default) {
            return self.push_default(&default.clone());
        }
        if reader.is_null(self.field.ty.as_primitive(), cell) {
            if self.field.required {
                return Err(Error::invalid("the table requires a value, but there is none"));
            }
            self.push_null();
            return Ok(());
        }
        let Some(ty) = self.field.ty.as_primitive() else { return self.push_nested(cell, reader) };
        if let Values::Texts(texts) = &mut self.values {
            texts.append_value(cell.text);
            return Ok(());
        }
        let value = reader.read(ty, cell)?;
        self.push_value(value)
    }

    fn push_value(&mut self, value: Value) -> Result<()> {
        match (&mut self.values, value) {
            (Values::Booleans(values), Value::Boolean(value)) => values.append_value(value),
            (Values::Integers(values), Value::Integer(value)) => values.append_value(value),
            (Values::Floats(values), Value::Float(value)) => values.append_value(value),
            (Values::Decimals(values), Value::Decimal(value)) => values.append_value(value),
            (Values::Bytes(values), Value::Bytes(value)) => values.append_value(value),
            (Values::Texts(texts), Value::Bytes(it)) => {
                texts.append_value(String::from_utf8_lossy(&it))
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "{} cannot be read from text",
                    self.field.ty
                )));
            }
        }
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
        } else if let Values::Nested { children, lengths, nulls } = values {
            nulls.append_non_null();
            let lists = match ty {
                Type::List(_) => vec![default],
                Type::Map(_) => vec![&default["keys"], &default["values"]],
                _ => {
                    return children.iter_mut().try_for_each(|child| {
                        let given = default.get(child.field.id.to_string());
                        let value = given.or(child.field.write_default.as_ref()).cloned();
                        child.push_default(&value.unwrap_or_default())
                    });
                }
            };
            lengths.push(lists[0].as_array().map_or(0, Vec::len));
            for (child, list) in children.iter_mut().zip(lists) {
                list.as_array().into_iter().flatten().try_for_each(|it| child.push_default(it))?;
            }
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.append_null(),
            Values::Integers(values) => values.append_null(),
            Values::Floats(values) => values.append_null(),
            Values::Decimals(values) => values.append_null(),
            Values::Texts(values) => values.append_null(),
            Values::Bytes(values) => values.append_null(),
            Values::Nested { children, lengths, nulls } => {
                nulls.append_null();
                lengths.push(0);
                if matches!(self.field.ty, Type::Struct(_)) {
                    children.iter_mut().for_each(Self::push_null);
                }
            }
        }
    }

    fn push_nested(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<()> {
        let Values::Nested { children, lengths, nulls } = &mut self.values else { return Ok(()) };
        let (text, ty) = (cell.text.trim(), &self.field.ty);
        let (opening, kind) = if let Type::List(_) = ty { ('[', "array") } else { ('{', "object") };
        if !text.starts_with(opening) {
            let text = super::shortened(text);
            return Err(Error::invalid(format!("`{text}` is not a JSON {kind}, as {ty} needs")));
        }
        if cell.form != Form::Json {
            json::check(text)?;
        }
        let parts = json::parts(text)?;
        nulls.append_non_null();
        let Type::Struct(fields) = ty else {
            lengths.push(parts.len() / children.len());
            for entry in parts.chunks(children.len()) {
                let mut pairs = children.iter_mut().zip(entry);
                pairs.try_for_each(|(child, part)| child.push(part.cell(), reader))?;
            }
            return Ok(());
        };
        let mut cells = vec![None; fields.len()];
        for [key, value] in parts.as_chunks().0 {
            let position = Schema::position(fields, &key.text)?
                .ok_or_else(|| Schema::new(fields.clone()).unknown(&key.text))?;
            if cells[position].replace(value.cell()).is_some() {
                return Err(Error::invalid("the input has it twice").in_column(&key.text));
            }
        }
        let mut pairs = children.iter_mut().zip(cells);
        pairs.try_for_each(|(child, cell)| child.push(cell.unwrap_or(Cell::ABSENT), reader))
    }

    /// Builds an array of the values pushed so far, and empties the builder.
    pub(super) fn finish(&mut self, target: &A) -> Result<ArrayRef, ArrowError> {
        Ok(match &mut self.values {
            Values::Booleans(values) => Arc::new(values.finish()),
            Values::Integers(values) => cast(&values.finish(), target)?,
            Values::Floats(values) => cast(&values.finish(), target)?,
            Values::Decimals(values) => Arc::new(values.finish().with_data_type(target.clone())),
            Values::Texts(values) => Arc::new(values.finish()),
            Values::Bytes(values) if *target == A::Null => {
                new_null_array(target, values.finish().len())
            }
            Values::Bytes(values) => cast(&values.finish(), target)?,
            Values::Nested { children, lengths, nulls } => {
                let rows = nulls.len();
                let (offsets, nulls) =
                    (OffsetBuffer::from_lengths(lengths.drain(..)), nulls.finish());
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

/// Builds an array of `field`'s type that holds only `value`.
pub(in crate::input) fn single_value(field: &Field, value: Option<Value>) -> Result<ArrayRef> {
    let mut builder = ColumnBuilder::new(field);
    match value {
        Some(value) => builder.push_value(value)?,
        None => builder.push_null(),
    }
    builder.finish(arrow_field(field)?.data_type()).map_err(Error::invalid)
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
