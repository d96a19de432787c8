//! Appending a Rust value, through serde, to the builder of an Arrow column. The value is converted
//! to the column's type, and a conversion that would lose data fails.

use std::any::type_name;
use std::fmt::{self, Display};

use growler_format::{Error, PrimitiveType as T, Result, Value};
use serde::ser::{self, Serialize};
use serde_json::Value as Json;

use super::builder::{ColumnBuilder, Nested, Values};
use super::rust_types::{is_json, type_of_text};
use super::serializer::Sink;
use crate::batch::convert::parse;
use crate::io::failure::WithKind;

/// `serde_json` refuses to read text that nests this deep.
const JSON_DEPTH_LIMIT: usize = 128;

/// Where a value sits in the Rust type that is being written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A field of a Rust struct, whose type the program has declared.
    Field,
    /// A row, or an item of a list or map.
    Item,
}

#[derive(Debug)]
pub(super) enum Refusal {
    /// The column does not take this scalar.
    Scalar,
    /// The column does not take this struct, list, map or enum value as it is.
    Compound,
    Other(Error),
}

pub(super) type Pushed = Result<(), Refusal>;

impl<'a> ColumnBuilder<'a> {
    pub(super) fn push<V: Serialize + ?Sized>(&mut self, value: &V, role: Role) -> Result<()> {
        if let Values::Untyped = self.values {
            let is_json_field = role == Role::Field && is_json::<V>();
            let ty = type_of_text(type_name::<V>())?.or(is_json_field.then_some(T::String));
            ty.into_iter().for_each(|ty| self.settle_type(|| Values::primitive(ty)));
        }
        let is_text = matches!(self.values, Values::Text(_));
        let is_variant = matches!(self.values, Values::Scalars(T::Variant, _));
        let outcome = match is_variant || (is_text && role == Role::Field && is_json::<V>()) {
            true => self.push_json(value),
            false => match value.serialize(Sink { column: self, role }) {
                // A string column stores a struct, list or map as JSON text, unless it is a
                // `serde_json::Value`. A `Value` gets here only if it is not a field of a Rust
                // struct. Its JSON text would then read back as a plain string, so it is refused.
                Err(Refusal::Compound) if is_text && !is_json::<V>() => self.push_json(value),
                outcome => outcome,
            },
        };
        outcome.map_err(|refusal| self.explain(refusal, &|| serde_json::to_value(value).ok()))
    }

    /// Like [`Self::push`], but for a column within a struct, list or map. Adds the column's name
    /// to any error.
    pub(super) fn push_nested<V: Serialize + ?Sized>(&mut self, value: &V, role: Role) -> Pushed {
        match self.values {
            Values::Bytes(_) | Values::JsonCheck => value.serialize(Sink { column: self, role }),
            _ => Ok(self.push(value, role).map_err(|error| error.in_column(self.name()))?),
        }
    }

    fn push_json<V: Serialize + ?Sized>(&mut self, value: &V) -> Pushed {
        let text = serde_json::to_string(value).or_invalid()?;
        // `serde_json` silently writes NaN and the infinities as null. So if the text has a null,
        // walk the value again to reject those numbers.
        if text.contains("null") {
            let column = &mut ColumnBuilder::new("", Values::JsonCheck, false);
            value.serialize(Sink { column, role: Role::Item })?;
        }
        if text.bytes().filter(|byte| b"[{".contains(byte)).count() >= JSON_DEPTH_LIMIT {
            serde_json::from_str::<Json>(&text).or_invalid()?;
        }
        if text == "null"
            && !self.is_required
            && matches!(self.values, Values::Scalars(T::Variant, _))
        {
            self.push_null();
            return Ok(());
        }
        self.push_text(&text)
    }

    #[cold]
    fn explain(&self, refusal: Refusal, as_json: &dyn Fn() -> Option<Json>) -> Error {
        let shown = || match as_json() {
            Some(Json::String(text)) => text,
            Some(other) => other.to_string(),
            None => "the value".to_owned(),
        };
        let ty = match self.field {
            Some(field) => field.ty.to_string(),
            None if self.is_required => "a row".to_owned(),
            None => "the type of the column's earlier values".to_owned(),
        };
        match refusal {
            Refusal::Other(error) if error.value().is_some() => error,
            Refusal::Other(error) => error.with_value(shown()),
            Refusal::Scalar | Refusal::Compound => {
                let value = shown();
                Error::invalid(format!("`{value}` cannot be stored as {ty}")).with_value(value)
            }
        }
    }

    /// Pushes the scalar that `convert` returns for the column's type. A column that has no type
    /// yet first gets the type `ty`.
    #[inline]
    pub(super) fn push_scalar(
        &mut self,
        ty: T,
        convert: impl FnOnce(&T) -> Result<Value, Refusal>,
    ) -> Pushed {
        self.settle_type(|| Values::primitive(ty));
        match &mut self.values {
            Values::Scalars(ty, values) => values.push(Some(convert(ty)?)),
            Values::JsonCheck => {}
            _ => return Err(Refusal::Scalar),
        }
        self.len += 1;
        Ok(())
    }

    pub(super) fn push_text(&mut self, text: &str) -> Pushed {
        self.settle_type(|| Values::primitive(T::String));
        self.count_bytes(text.len())?;
        if let Values::Text(texts) = &mut self.values {
            texts.append_value(text);
            self.len += 1;
            return Ok(());
        }
        let truncate_nanos = self.truncate_nanos;
        self.push_scalar(T::String, |ty| Ok(parse(ty, text, truncate_nanos)?))
    }

    pub(super) fn push_bytes(&mut self, bytes: &[u8]) -> Pushed {
        if let Values::Text(_) = self.values {
            return self.push_text(str::from_utf8(bytes).map_err(|_| Refusal::Scalar)?);
        }
        self.count_bytes(bytes.len())?;
        self.push_scalar(T::Binary, |ty| match ty {
            T::Binary | T::Geometry { .. } | T::Geography { .. } => Ok(Value::Bytes(bytes.into())),
            T::Fixed(_) | T::Uuid if ty.fixed_length() == Some(bytes.len()) => {
                Ok(Value::Bytes(bytes.into()))
            }
            _ => Err(Refusal::Scalar),
        })
    }

    #[inline]
    pub(super) fn push_integer(&mut self, number: i128, untyped_as: T) -> Pushed {
        if let Values::Bytes(bytes) = &mut self.values {
            bytes.push(number.try_into().map_err(|_| Refusal::Scalar)?);
            return Ok(());
        }
        self.push_scalar(untyped_as, |ty| {
            let exact = |float: f64| (float as i128 == number).then_some(Value::Float(float));
            let value = match ty {
                T::Int | T::Long => Value::from_integer(ty, number),
                T::Decimal { .. } => Value::parse(ty, &number.to_string()).ok(),
                T::Float => exact((number as f32).into()),
                T::Double => exact(number as f64),
                _ => return Err(Refusal::Scalar),
            };
            value.ok_or_else(|| would_change(&number, ty))
        })
    }

    /// Pushes a float. `shortest` displays the number with the fewest digits that parse back to it.
    #[inline]
    pub(super) fn push_float(
        &mut self,
        number: f64,
        shortest: &dyn Display,
        untyped_as: T,
    ) -> Pushed {
        if matches!(self.values, Values::JsonCheck) && !number.is_finite() {
            let message = format!("{number} cannot be stored in JSON text");
            return Err(Error::invalid(message).with_value(number).into());
        }
        self.push_scalar(untyped_as, |ty| {
            let value = match ty {
                T::Double => Some(Value::Float(number)),
                // Accept a double that a float holds exactly. Also accept one such as 0.3, whose
                // nearest float prints as the same number.
                T::Float => {
                    let nearest = number as f32;
                    let is_same = number.is_nan() || f64::from(nearest) == number;
                    (is_same || nearest.to_string().parse() == Ok(number))
                        .then_some(Value::Float(nearest.into()))
                }
                T::Int | T::Long => {
                    Value::from_integer(ty, number as i128).filter(|_| number.fract() == 0.0)
                }
                T::Decimal { .. } => Value::parse(ty, &shortest.to_string()).ok(),
                _ => return Err(Refusal::Scalar),
            };
            value.ok_or_else(|| would_change(shortest, ty))
        })
    }

    pub(super) fn untyped_children(&self, names: &[&str]) -> Nested<'a> {
        let untyped = |name: &&str| Self::new(name, Values::Untyped, self.truncate_nanos);
        Nested::new(&[], names.iter().map(untyped).collect())
    }

    /// Starts an enum value, stored as a struct in which only the field `variant` is set. Returns
    /// the builder for that field.
    pub(super) fn open_variant(&mut self, variant: &str) -> Result<&mut Self, Refusal> {
        self.settle_type(|| Values::primitive(T::String));
        match self.values {
            Values::JsonCheck => Ok(self),
            Values::Struct(_) => {
                self.open(true);
                Ok(self.struct_field(variant, 0)?)
            }
            _ => Err(Refusal::Compound),
        }
    }
}

fn would_change(value: &dyn Display, ty: &T) -> Refusal {
    Error::invalid(format!("{value} cannot be stored as {ty} without loss"))
        .with_value(value)
        .into()
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(error) => error.fmt(f),
            Self::Scalar | Self::Compound => f.write_str("the column does not take the value"),
        }
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<M: Display>(message: M) -> Self {
        Error::invalid(message).into()
    }
}
