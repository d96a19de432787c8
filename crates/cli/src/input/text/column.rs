//! Building an Arrow array from cells.

use std::sync::Arc;

use growler::arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder,
    ListArray, MapArray, NullBufferBuilder, StringBuilder, StructArray, new_null_array,
};
use growler::arrow::buffer::OffsetBuffer;
use growler::arrow::compute::cast;
use growler::arrow::datatypes::{DataType as A, Field as ArrowField, Fields, TimeUnit};
use growler::arrow::error::ArrowError;
use growler::{Error, Field, PrimitiveType as T, Result, Schema, Type, Value};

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
    /// `lengths` counts the items of each list or map.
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
            (_, Form::Null) => error.with_value("null").in_column(&self.field.name),
            _ => error.with_value(cell.text).in_column(&self.field.name),
        })
    }

    fn try_push(&mut self, cell: Cell, reader: &mut ValueReader) -> Result<()> {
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
        match (&mut self.values, reader.read(ty, cell)?) {
            (Values::Booleans(values), Value::Boolean(value)) => values.append_value(value),
            (Values::Integers(values), Value::Integer(value)) => values.append_value(value),
            (Values::Floats(values), Value::Float(value)) => values.append_value(value),
            (Values::Decimals(values), Value::Decimal(value)) => values.append_value(value),
            (Values::Bytes(values), Value::Bytes(value)) => values.append_value(value),
            _ => return Err(Error::unsupported(format!("{ty} cannot be read from text"))),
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
        pairs.try_for_each(|(child, cell)| child.push(cell.unwrap_or(Cell::NULL), reader))
    }

    /// Takes the values pushed so far.
    pub(super) fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let target = arrow_type(&self.field.ty);
        Ok(match &mut self.values {
            Values::Booleans(values) => Arc::new(values.finish()),
            Values::Integers(values) => cast(&values.finish(), &target)?,
            Values::Floats(values) => cast(&values.finish(), &target)?,
            Values::Decimals(values) => Arc::new(values.finish().with_data_type(target)),
            Values::Texts(values) => Arc::new(values.finish()),
            Values::Bytes(values) => Arc::new(values.finish()),
            Values::Nested { children, lengths, nulls } => {
                let rows = nulls.len();
                let (offsets, nulls) =
                    (OffsetBuffer::from_lengths(lengths.drain(..)), nulls.finish());
                let mut arrays =
                    children.iter_mut().map(Self::finish).collect::<Result<Vec<_>, _>>()?;
                match target {
                    A::Struct(fields) => {
                        Arc::new(StructArray::try_new_with_length(fields, arrays, nulls, rows)?)
                    }
                    A::List(element) => {
                        Arc::new(ListArray::try_new(element, offsets, arrays.remove(0), nulls)?)
                    }
                    A::Map(entry, _) => {
                        let pairs = StructArray::try_new(map_fields(&self.field.ty), arrays, None)?;
                        Arc::new(MapArray::try_new(entry, offsets, pairs, nulls, false)?)
                    }
                    other => new_null_array(&other, rows),
                }
            }
        })
    }
}

/// The library narrows binary to `uuid` and `fixed`.
pub(super) fn arrow_type(ty: &Type) -> A {
    let field = |field: &Field| ArrowField::new(&field.name, arrow_type(&field.ty), true);
    match ty {
        Type::Struct(fields) => A::Struct(fields.iter().map(field).collect()),
        Type::List(element) => A::List(field(element).into()),
        Type::Map(_) => {
            A::Map(ArrowField::new("entry", A::Struct(map_fields(ty)), false).into(), false)
        }
        Type::Primitive(primitive) => match primitive {
            T::Boolean => A::Boolean,
            T::Int => A::Int32,
            T::Long => A::Int64,
            T::Float => A::Float32,
            T::Double => A::Float64,
            T::Decimal { precision, scale } => A::Decimal128(*precision, *scale as i8),
            T::Date => A::Date32,
            T::Time => A::Time64(TimeUnit::Microsecond),
            T::Timestamp => A::Timestamp(TimeUnit::Microsecond, None),
            T::Timestamptz => A::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            T::TimestampNs => A::Timestamp(TimeUnit::Nanosecond, None),
            T::TimestamptzNs => A::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            T::String => A::Utf8,
            _ => A::Binary,
        },
    }
}

fn map_fields(map: &Type) -> Fields {
    let fields = map.children().iter();
    fields.map(|it| ArrowField::new(&it.name, arrow_type(&it.ty), !it.required)).collect()
}
