//! Building one column's Arrow array from Rust values that serde serialises. Each value is
//! converted to the column's type as it arrives.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ListArray, NullArray, NullBufferBuilder, RecordBatch, StringBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use arrow::datatypes::{Field as ArrowField, Fields};
use growler_format::{Error, Field, PrimitiveType, Result, Schema, Type, Value};

use super::buffered::other_spellings;
use crate::batch::scalars::build;
use crate::batch::{Conformer, arrow_field, default_values, map_array, with_optional_fields};
use crate::io::failure::WithKind;

pub(super) struct ColumnBuilder<'a> {
    name: String,
    /// The table's field. `None` for the root builder of whole rows, and for a column that the
    /// table lacks.
    pub(super) field: Option<&'a Field>,
    pub(super) is_required: bool,
    pub(super) truncate_nanos: bool,
    /// Whether serde will copy this column's values to an untyped buffer when they are read back.
    /// Serde does so for the fields of a flattened struct or a tagged enum.
    pub(super) is_buffered: bool,
    pub(super) values: Values<'a>,
    /// The number of values so far, nulls included.
    pub(super) len: usize,
    text_and_binary_bytes: usize,
    /// The positions at which the input omitted the field, as opposed to giving null. These
    /// positions get the field's write default.
    defaulted: Vec<usize>,
}

pub(super) enum Values<'a> {
    /// A column whose type is not known yet: the table lacks it, and its values so far are null.
    Untyped,
    Text(StringBuilder),
    Scalars(PrimitiveType, Vec<Option<Value>>),
    Struct(Nested<'a>),
    List(Nested<'a>),
    Map(Nested<'a>),
    /// The bytes of one binary value that serde gives as a list of numbers.
    Bytes(Vec<u8>),
    /// Stores nothing. It is used to check a value for NaN and infinity, which JSON cannot hold.
    JsonCheck,
}

pub(super) struct Nested<'a> {
    pub(super) fields: &'a [Field],
    /// A list's elements, a map's keys and values, or the struct fields seen in the input so far.
    pub(super) children: Vec<ColumnBuilder<'a>>,
    /// For each list or map, the position of its first item.
    starts: Vec<usize>,
    validity: NullBufferBuilder,
}

impl<'a> Nested<'a> {
    pub(super) fn new(fields: &'a [Field], children: Vec<ColumnBuilder<'a>>) -> Self {
        Self { fields, children, starts: Vec::new(), validity: NullBufferBuilder::new(0) }
    }
}

impl<'a> ColumnBuilder<'a> {
    pub(super) fn new(name: &str, values: Values<'a>, truncate_nanos: bool) -> Self {
        Self {
            name: name.to_owned(),
            field: None,
            is_required: false,
            truncate_nanos,
            is_buffered: false,
            values,
            len: 0,
            text_and_binary_bytes: 0,
            defaulted: Vec::new(),
        }
    }

    pub(super) fn for_rows(schema: &'a Schema, truncate_nanos: bool) -> Self {
        let values = Values::Struct(Nested::new(schema.fields(), Vec::new()));
        Self { is_required: true, ..Self::new("", values, truncate_nanos) }
    }

    fn for_field(name: &str, field: &'a Field, truncate_nanos: bool) -> Self {
        let fields = field.ty.children();
        let children = fields.iter().map(|it| Self::for_field(&it.name, it, truncate_nanos));
        let values = match &field.ty {
            Type::Primitive(ty) => Values::primitive(ty.clone()),
            Type::Struct(_) => Values::Struct(Nested::new(fields, Vec::new())),
            Type::List(_) => Values::List(Nested::new(fields, children.collect())),
            Type::Map(_) => Values::Map(Nested::new(fields, children.collect())),
        };
        let builder = Self::new(name, values, truncate_nanos);
        Self { field: Some(field), is_required: field.required, ..builder }
    }

    /// Returns the column's name in the table, or its name in the input if the table lacks it.
    pub(super) fn name(&self) -> &str {
        self.field.map_or(&self.name, |field| &field.name)
    }

    /// If the column is still `Untyped`, replaces its storage with `values()` and keeps its nulls.
    #[inline]
    pub(super) fn settle_type(&mut self, values: impl FnOnce() -> Values<'a>) {
        if let Values::Untyped = self.values {
            self.values = values();
            (0..std::mem::take(&mut self.len)).for_each(|_| self.push_null());
        }
    }

    pub(super) fn push_null(&mut self) {
        match &mut self.values {
            Values::Text(texts) => texts.append_null(),
            Values::Scalars(_, values) => values.push(None),
            Values::Struct(_) | Values::List(_) | Values::Map(_) => return self.open(false),
            Values::Untyped | Values::Bytes(_) | Values::JsonCheck => {}
        }
        self.len += 1;
    }

    /// Starts the next struct, list or map. Its contents are then pushed to the children.
    #[inline]
    pub(super) fn open(&mut self, is_valid: bool) {
        match &mut self.values {
            Values::Struct(nested) => nested.validity.append(is_valid),
            Values::List(nested) | Values::Map(nested) => {
                nested.validity.append(is_valid);
                nested.starts.push(nested.children[0].len);
            }
            _ => {}
        }
        self.len += 1;
    }

    /// Adds `bytes` to the column's size, and fails if that exceeds the 2 GiB of one Arrow array.
    #[inline]
    pub(super) fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.text_and_binary_bytes += bytes;
        i32::try_from(self.text_and_binary_bytes).map(drop).map_err(|_| too_large())
    }

    /// Returns the builder for the field `name` of the current struct. Position `guess` is tried
    /// first, since most rows give their fields in the same order.
    #[inline]
    pub(super) fn struct_field(&mut self, name: &str, guess: usize) -> Result<&mut Self> {
        let Values::Struct(nested) = &mut self.values else {
            return Err(Error::invalid("it is not a struct"));
        };
        let position = match nested.children.get(guess) {
            Some(child) if child.name == name => guess,
            _ => nested.find_or_add(name, self.truncate_nanos)?,
        };
        let child = &mut nested.children[position];
        if child.len >= self.len {
            return Err(Error::invalid("the input has it twice").in_column(name));
        }
        child.skip_to(self.len - 1);
        child.is_buffered |= self.is_buffered;
        Ok(child)
    }

    /// Fails if the optional Rust field `name` would silently read back as `None`. That happens if
    /// serde buffers the field, and `name` is neither the column's name nor one of the case
    /// variants that reading tries (`other_spellings`).
    pub(super) fn check_readable_as(&self, name: &str) -> Result<()> {
        let column = self.name();
        if name == column
            || !self.is_buffered
            || other_spellings(column).iter().any(|it| it == name)
        {
            return Ok(());
        }
        let message = format!(
            "the optional field `{name}` of a flattened struct or tagged enum would read back as \
             `None`; give it `#[serde(rename = \"{column}\")]`"
        );
        Err(Error::invalid(message).in_column(column))
    }

    /// Pads the column with nulls to the length `end`. If the field has a write default, records
    /// the padded positions in `defaulted`.
    #[inline]
    fn skip_to(&mut self, end: usize) {
        while self.len < end {
            if self.field.is_some_and(|field| field.write_default.is_some()) {
                self.defaulted.push(self.len);
            }
            self.push_null();
        }
    }

    /// Builds the arrays of a struct's fields, a list's elements, or a map's keys and values.
    pub(super) fn finish_children(&mut self) -> Result<(Vec<ArrowField>, Vec<ArrayRef>)> {
        let children = match &mut self.values {
            Values::Struct(nested) => {
                nested.children.iter_mut().for_each(|child| child.skip_to(self.len));
                std::mem::take(&mut nested.children)
            }
            Values::List(nested) | Values::Map(nested) => std::mem::take(&mut nested.children),
            _ => Vec::new(),
        };
        let finished = children
            .into_iter()
            .map(|mut child| child.finish().map_err(|error| error.in_column(child.name())));
        finished.collect()
    }

    fn finish(&mut self) -> Result<(ArrowField, ArrayRef)> {
        let (fields, arrays) = self.finish_children()?;
        let array = self.assemble(fields, arrays)?;
        let array = match self.field {
            Some(field) if !self.defaulted.is_empty() => self.with_defaults(field, array)?,
            _ => array,
        };
        let field = match &self.values {
            // A UUID needs the extension type that `arrow_field` adds.
            Values::Scalars(ty, _) => arrow_field(&Field::new(0, self.name(), ty.clone(), false))?,
            _ => ArrowField::new(self.name(), array.data_type().clone(), true),
        };
        Ok((field, array))
    }

    fn assemble(&mut self, mut fields: Vec<ArrowField>, arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
        Ok(match &mut self.values {
            Values::Text(texts) => Arc::new(texts.finish()),
            Values::Scalars(ty, values) => build(ty, values.drain(..).map(Ok))?,
            Values::Struct(nested) => match nested.validity.finish() {
                nulls if nulls.as_ref().map_or(0, |it| it.null_count()) == self.len => {
                    Arc::new(NullArray::new(self.len))
                }
                nulls => Arc::new(
                    StructArray::try_new_with_length(fields.into(), arrays, nulls, self.len)
                        .or_invalid()?,
                ),
            },
            Values::List(nested) => {
                let offsets = nested.offsets(arrays[0].len())?;
                let element = Arc::new(fields.remove(0));
                let nulls = nested.validity.finish();
                Arc::new(
                    ListArray::try_new(element, offsets, arrays[0].clone(), nulls).or_invalid()?,
                )
            }
            Values::Map(nested) => {
                fields[0].set_nullable(false);
                let entries = ArrowField::new_struct("entries", Fields::from(fields), false);
                let offsets = nested.offsets(arrays[0].len())?;
                map_array(entries.into(), offsets, arrays, nested.validity.finish())?
            }
            Values::Untyped | Values::Bytes(_) | Values::JsonCheck => {
                Arc::new(NullArray::new(self.len))
            }
        })
    }

    fn with_defaults(&self, field: &Field, array: ArrayRef) -> Result<ArrayRef> {
        // `interleave` needs the values and the default to have the same Arrow type. So first
        // convert the values to the field's type. That adds any nested fields which the input
        // omitted.
        let schema = Arc::new(with_optional_fields(&Schema::new(vec![field.clone()])));
        let given = RecordBatch::try_from_iter([(&field.name, array)]).or_invalid()?;
        let given = Conformer::new(schema.clone(), false)?.conform(&given, 0)?;
        let default = default_values(&schema.fields()[0], |it| it.write_default.as_ref(), 1)?;
        let mut sources: Vec<(usize, usize)> = (0..self.len).map(|row| (0, row)).collect();
        self.defaulted.iter().for_each(|row| sources[*row] = (1, 0));
        interleave(&[given.column(0), &default], &sources).or_invalid()
    }
}

impl Values<'_> {
    pub(super) fn primitive(ty: PrimitiveType) -> Self {
        match ty {
            PrimitiveType::String => Self::Text(StringBuilder::new()),
            other => Self::Scalars(other, Vec::new()),
        }
    }
}

impl Nested<'_> {
    fn find_or_add(&mut self, name: &str, truncate_nanos: bool) -> Result<usize> {
        if let Some(position) = self.children.iter().position(|child| child.name == name) {
            return Ok(position);
        }
        let child = match Schema::position(self.fields, name)?.map(|at| &self.fields[at]) {
            Some(field) => {
                // An earlier row may have spelled the name in another letter case.
                if let Some(position) = self.children.iter().position(|it| it.name() == field.name)
                {
                    return Ok(position);
                }
                ColumnBuilder::for_field(name, field, truncate_nanos)
            }
            None => ColumnBuilder::new(name, Values::Untyped, truncate_nanos),
        };
        self.children.push(child);
        Ok(self.children.len() - 1)
    }

    fn offsets(&self, items: usize) -> Result<OffsetBuffer<i32>> {
        let end = i32::try_from(items).map_err(|_| too_large())?;
        Ok(OffsetBuffer::new(self.starts.iter().map(|start| *start as i32).chain([end]).collect()))
    }
}

fn too_large() -> Error {
    Error::invalid(
        "its values exceed the 2 GiB that one batch can hold; write fewer rows at a time",
    )
}
