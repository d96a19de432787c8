//! Reassembling shredded variants.
//!
//! Each level of a shredded variant has a `typed_value` column for the values of one type, and a
//! `value` column for all others. An object can have fields in both.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType as A;
use growler_format::variant::{Contents, Encoder, Keys};
use growler_format::{Error, FormatVersion, PrimitiveType as T, Result, ValueRef};

use super::{bytes_of, push_bytes};
use crate::batch::extension::{TYPED_VALUE, VALUE};
use crate::batch::{Scalars, convert, iceberg_type};
use crate::io::failure::WithKind;

struct Level {
    nulls: Option<NullBuffer>,
    value: Option<BinaryArray>,
    typed: Option<(Typed, Option<NullBuffer>)>,
}

enum Typed {
    Scalar(ScalarColumn),
    Object(Vec<(String, Level)>),
    Array(OffsetBuffer<i32>, Box<Level>),
}

/// An array of single values, each of which can be added to a variant.
pub(super) struct ScalarColumn {
    ty: T,
    scalars: Scalars,
    stored_bytes: usize,
}

impl ScalarColumn {
    pub(super) fn new(array: &ArrayRef, is_uuid: bool) -> Result<Self> {
        let ty =
            if is_uuid { T::Uuid } else { iceberg_type(array.data_type(), FormatVersion::V3)? };
        let scalars = Scalars::new(&convert(array, &ty, false)?);
        Ok(Self { ty, scalars, stored_bytes: array.data_type().primitive_width().unwrap_or(1) })
    }

    pub(super) fn write(&self, row: usize, out: &mut Encoder) -> Result<()> {
        match (&self.ty, self.scalars.get(row)) {
            (_, None) => out.null(),
            (T::Int | T::Long, Some(ValueRef::Integer(number))) => {
                out.integer(number, self.stored_bytes)
            }
            (ty, Some(value)) => out.scalar(ty, value)?,
        }
        Ok(())
    }
}

/// Reassembles the shredded variants in `group`, and returns the encoded value of each.
pub(super) fn values(group: &StructArray, metadata: &BinaryArray) -> Result<BinaryArray> {
    let root = Level::new(group)?;
    let mut values = BinaryBuilder::with_capacity(group.len(), 0);
    let mut out = Encoder::default();
    for row in 0..group.len() {
        out.bytes.clear();
        if group.is_valid(row) {
            root.write(row, Keys::new(metadata.value(row))?, &mut out)?;
        }
        push_bytes(&mut values, &out.bytes)?;
    }
    Ok(values.finish())
}

impl Level {
    fn new(group: &dyn Array) -> Result<Self> {
        let group =
            group.as_struct_opt().ok_or_else(|| wrongly_shredded("a level is not a group"))?;
        let typed = group
            .column_by_name(TYPED_VALUE)
            .map(|it| Typed::new(it).map(|typed| (typed, it.logical_nulls())));
        Ok(Self {
            nulls: group.nulls().cloned(),
            value: bytes_of(group, VALUE)?,
            typed: typed.transpose()?,
        })
    }

    /// Returns the row's `value` and its `typed_value` column, each only if it is not null in that
    /// row. Both are `None` if the row lacks this field.
    fn parts(&self, row: usize) -> (Option<&[u8]>, Option<&Typed>) {
        let is_valid =
            |nulls: &Option<NullBuffer>| nulls.as_ref().is_none_or(|it| it.is_valid(row));
        if !is_valid(&self.nulls) {
            return (None, None);
        }
        let value = self.value.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row));
        (value, self.typed.as_ref().filter(|(_, nulls)| is_valid(nulls)).map(|(typed, _)| typed))
    }

    fn write(&self, row: usize, keys: Keys<'_>, out: &mut Encoder) -> Result<()> {
        match self.parts(row) {
            (None, None) => out.null(),
            (Some(value), None) => out.bytes.extend_from_slice(keys.variant(value)?.value()),
            (None, Some(Typed::Scalar(column))) => column.write(row, out)?,
            (None, Some(Typed::Array(offsets, element))) => {
                let mut elements = out.open();
                for position in offsets[row]..offsets[row + 1] {
                    elements.element(out);
                    element.write(position as usize, keys, out)?;
                }
                out.end_array(elements)?;
            }
            (rest, Some(Typed::Object(fields))) => write_object(fields, rest, row, keys, out)?,
            (Some(_), Some(_)) => {
                return Err(wrongly_shredded("a row has both a value and a typed value"));
            }
        }
        Ok(())
    }
}

fn write_object(
    fields: &[(String, Level)],
    rest: Option<&[u8]>,
    row: usize,
    keys: Keys<'_>,
    out: &mut Encoder,
) -> Result<()> {
    let mut object = out.open();
    for (key, level) in fields.iter().filter(|(_, level)| !matches!(level.parts(row), (None, None)))
    {
        let id =
            keys.id(key).ok_or_else(|| wrongly_shredded("its metadata lacks a field's key"))?;
        object.field(out, key, id);
        level.write(row, keys, out)?;
    }
    if let Some(rest) = rest {
        let Contents::Object(others) = keys.variant(rest)?.contents()? else {
            return Err(wrongly_shredded("a value that is no object has shredded fields"));
        };
        for other in others {
            let other = other?;
            // A field must not be in both `value` and `typed_value`. If it is, the shredded one
            // wins, as in Java.
            if fields.iter().all(|(key, _)| key != other.key) {
                object.field(out, other.key, other.key_id);
                out.bytes.extend_from_slice(other.value.value());
            }
        }
    }
    out.end_object(object)
}

impl Typed {
    fn new(array: &ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            A::Struct(fields) => {
                let levels = fields.iter().zip(array.as_struct().columns());
                let levels =
                    levels.map(|(field, group)| Ok((field.name().clone(), Level::new(group)?)));
                Self::Object(levels.collect::<Result<_>>()?)
            }
            A::List(item) | A::LargeList(item) | A::ListView(item) | A::LargeListView(item) => {
                let list = cast(array, &A::List(item.clone())).or_corrupt()?;
                let list = list.as_list::<i32>();
                Self::Array(list.offsets().clone(), Box::new(Level::new(list.values())?))
            }
            A::FixedSizeBinary(16) => Self::Scalar(ScalarColumn::new(array, true)?),
            other
                if other.is_unsigned_integer()
                    || matches!(other, A::FixedSizeBinary(_) | A::Map(..)) =>
            {
                return Err(wrongly_shredded(&format!(
                    "a variant has no type for Arrow's {other}"
                )));
            }
            _ => Self::Scalar(ScalarColumn::new(array, false)?),
        })
    }
}

fn wrongly_shredded(cause: &str) -> Error {
    Error::corrupt(format!("a variant is wrongly shredded: {cause}"))
}
