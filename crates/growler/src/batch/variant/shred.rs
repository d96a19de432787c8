//! Shredding variants: moving the values at chosen paths to typed columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, NullBufferBuilder, StructArray};
use arrow::datatypes::Field as ArrowField;
use growler_format::properties::Shredding;
use growler_format::variant::{Contents, Encoder, Items, Variant};
use growler_format::{PrimitiveType as T, Result, Value, ValueRef};

use super::{Variants, push_bytes};
use crate::batch::build;
use crate::batch::extension::{METADATA, TYPED_VALUE, VALUE};
use crate::io::failure::WithKind;

/// Shreds `variants` into a struct of `metadata`, `value` and `typed_value`, as Parquet stores
/// them.
pub(crate) fn shred(variants: &Variants, shredding: &Shredding) -> Result<ArrayRef> {
    let mut root = Level::new(shredding);
    variants.iter().try_for_each(|variant| root.push(variant?))?;
    let mut columns = vec![(METADATA, Arc::new(variants.metadata.clone()) as ArrayRef, false)];
    columns.extend(root.finish()?);
    group(columns, variants.nulls.clone())
}

/// A column's name, its values, and whether it is nullable.
type Column<'a> = (&'a str, ArrayRef, bool);

struct Level<'s> {
    /// The `value` column. It holds the values that do not fit `typed`, and the fields of an object
    /// that are not shredded.
    others: BinaryBuilder,
    typed: Typed<'s>,
}

enum Typed<'s> {
    Scalars(&'s T, Vec<Option<Value>>),
    Object(Vec<(&'s str, Level<'s>)>, NullBufferBuilder),
}

impl<'s> Level<'s> {
    fn new(shredding: &'s Shredding) -> Self {
        let typed = match shredding {
            Shredding::Scalar(ty) => Typed::Scalars(ty, Vec::new()),
            Shredding::Object(fields) => {
                let levels = fields.iter().map(|(key, field)| (key.as_str(), Self::new(field)));
                Typed::Object(levels.collect(), NullBufferBuilder::new(0))
            }
        };
        Self { others: BinaryBuilder::new(), typed }
    }

    /// Adds a row's value, or `None` if the row has none at this path.
    fn push(&mut self, variant: Option<Variant<'_>>) -> Result<()> {
        let mut other = variant.map(Variant::value);
        let rest;
        match (&mut self.typed, variant.map(Variant::contents).transpose()?) {
            (Typed::Scalars(ty, values), contents) => {
                let value = contents.and_then(|contents| as_type(&contents, ty));
                other = other.filter(|_| value.is_none());
                values.push(value);
            }
            (Typed::Object(levels, nulls), Some(Contents::Object(fields))) => {
                nulls.append_non_null();
                rest = distribute(fields, levels)?;
                other = rest.as_deref();
            }
            (Typed::Object(levels, nulls), _) => {
                nulls.append_null();
                levels.iter_mut().try_for_each(|(_, level)| level.push(None))?;
            }
        }
        match other {
            Some(bytes) => push_bytes(&mut self.others, bytes)?,
            None => self.others.append_null(),
        }
        Ok(())
    }

    fn finish(mut self) -> Result<[Column<'s>; 2]> {
        let typed = match self.typed {
            Typed::Scalars(ty, values) => build(ty, values.into_iter().map(Ok))?,
            Typed::Object(levels, mut nulls) => {
                let fields = levels
                    .into_iter()
                    .map(|(key, level)| Ok((key, group(level.finish()?.into(), None)?, false)));
                group(fields.collect::<Result<_>>()?, nulls.finish())?
            }
        };
        Ok([(VALUE, Arc::new(self.others.finish()), true), (TYPED_VALUE, typed, true)])
    }
}

/// Pushes each shredded field of an object to its entry in `levels`. Returns the remaining fields
/// as an encoded object, if there are any.
fn distribute(fields: Items<'_>, levels: &mut [(&str, Level<'_>)]) -> Result<Option<Vec<u8>>> {
    let mut found = vec![None; levels.len()];
    let mut out = Encoder::default();
    let mut rest = out.open();
    for field in fields {
        let field = field?;
        match levels.iter().position(|(key, _)| *key == field.key) {
            Some(position) => found[position] = Some(field.value),
            None => {
                rest.field(&out, field.key, field.key_id);
                out.bytes.extend_from_slice(field.value.value());
            }
        }
    }
    levels.iter_mut().zip(found).try_for_each(|((_, level), value)| level.push(value))?;
    (!rest.is_empty()).then(|| out.end_object(rest).map(|()| out.bytes)).transpose()
}

/// Returns the value as the type `wanted`, if that type holds it exactly. Integers and decimals may
/// be converted, but never to a smaller scale, so `1.0` does not become a `long`. Any other value
/// must have the type `wanted` already.
fn as_type(contents: &Contents<'_>, wanted: &T) -> Option<Value> {
    let Contents::Scalar(ty, value) = contents else { return None };
    let scale = |ty: &T| match ty {
        T::Int | T::Long => Some(0),
        T::Decimal { scale, .. } => Some(*scale),
        _ => None,
    };
    match (scale(ty), scale(wanted)) {
        (Some(own), Some(new)) => {
            let factor = 10_i128.checked_pow(new.checked_sub(own)?.into())?;
            Value::from_integer(wanted, value.as_integer()?.checked_mul(factor)?)
        }
        _ => (ty == wanted).then(|| ValueRef::to_value(*value)),
    }
}

fn group(columns: Vec<Column<'_>>, nulls: Option<arrow::buffer::NullBuffer>) -> Result<ArrayRef> {
    let field = |(name, array, is_nullable): &Column<'_>| {
        ArrowField::new(*name, array.data_type().clone(), *is_nullable)
    };
    let fields = columns.iter().map(field).collect();
    let arrays = columns.into_iter().map(|(_, array, _)| array).collect();
    Ok(Arc::new(StructArray::try_new(fields, arrays, nulls).or_invalid()?))
}
