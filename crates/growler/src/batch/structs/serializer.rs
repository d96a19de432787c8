//! Serde's `Serializer` for writing rows. It hands each part of a Rust value to the builder of the
//! matching Arrow column.

use std::any::type_name;

use growler_format::{Error, PrimitiveType as T, Result, Value};
use serde::ser::{self, Serialize};
use serde_json::Value as Json;

use super::builder::{ColumnBuilder, Values};
use super::push::{Pushed, Refusal, Role};

const OPTION: &str = "core::option::Option<";

/// A serializer that pushes one value to a column.
pub(super) struct Sink<'c, 'a> {
    pub(super) column: &'c mut ColumnBuilder<'a>,
    pub(super) role: Role,
}

macro_rules! serialize_integers {
    ($($method:ident($integer:ty) as $ty:ident,)*) => {$(
        #[inline]
        fn $method(self, number: $integer) -> Pushed {
            self.column.push_integer(number.into(), T::$ty)
        }
    )*};
}

impl<'c, 'a> ser::Serializer for Sink<'c, 'a> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Parts<'c, 'a>;
    type SerializeTuple = Parts<'c, 'a>;
    type SerializeTupleStruct = Parts<'c, 'a>;
    type SerializeTupleVariant = Parts<'c, 'a>;
    type SerializeMap = Parts<'c, 'a>;
    type SerializeStruct = Parts<'c, 'a>;
    type SerializeStructVariant = Parts<'c, 'a>;

    serialize_integers! {
        serialize_i8(i8) as Int,
        serialize_i16(i16) as Int,
        serialize_i32(i32) as Int,
        serialize_i64(i64) as Long,
        serialize_i128(i128) as Long,
        serialize_u8(u8) as Int,
        serialize_u16(u16) as Int,
        serialize_u32(u32) as Long,
        serialize_u64(u64) as Long,
    }

    fn serialize_u128(self, number: u128) -> Pushed {
        match i128::try_from(number) {
            Ok(number) => self.serialize_i128(number),
            Err(_) if matches!(self.column.values, Values::JsonCheck) => Ok(()),
            Err(_) => Err(Refusal::Scalar),
        }
    }

    fn serialize_bool(self, value: bool) -> Pushed {
        self.column.push_scalar(T::Boolean, |ty| match ty {
            T::Boolean => Ok(Value::Boolean(value)),
            _ => Err(Refusal::Scalar),
        })
    }

    fn serialize_f32(self, number: f32) -> Pushed {
        self.column.push_float(number.into(), &number, T::Float)
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Pushed {
        self.column.push_float(number, &number, T::Double)
    }

    fn serialize_char(self, letter: char) -> Pushed {
        self.column.push_text(letter.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Pushed {
        self.column.push_text(text)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Pushed {
        self.column.push_bytes(bytes)
    }

    fn serialize_none(self) -> Pushed {
        match self.column.values {
            Values::Bytes(_) => return Err(Refusal::Scalar),
            _ if self.column.is_required => {
                let error = Error::invalid("the table requires a value, but the input has a null");
                return Err(error.with_value("null").into());
            }
            _ => self.column.push_null(),
        }
        Ok(())
    }

    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Pushed {
        Ok(self.column.push(value, self.role)?)
    }

    fn serialize_unit(self) -> Pushed {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Pushed {
        self.serialize_none()
    }

    fn serialize_newtype_struct<V: Serialize + ?Sized>(self, _: &str, value: &V) -> Pushed {
        self.serialize_some(value)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Pushed {
        match self.column.values {
            Values::Struct(_) => self.column.open_variant(variant)?.push_nested(&true, Role::Field),
            _ => self.column.push_text(variant),
        }
    }

    fn serialize_newtype_variant<V: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &V,
    ) -> Pushed {
        let field = self.column.open_variant(variant)?;
        // Treat the field as required for this push. A null would make every field of the struct
        // null, so a reader could not tell which variant was written.
        let was_required = field.is_required;
        field.is_required = !matches!(field.values, Values::JsonCheck);
        let pushed = field.push_nested(value, Role::Field);
        field.is_required = was_required;
        pushed
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'c, 'a>, Refusal> {
        if let Values::Untyped = self.column.values {
            let element = self.column.untyped_children(&["element"]);
            self.column.settle_type(|| Values::List(element));
        }
        match self.column.values {
            Values::List(_) | Values::JsonCheck => Ok(Parts::open(self.column)),
            Values::Scalars(
                T::Binary | T::Fixed(_) | T::Uuid | T::Geometry { .. } | T::Geography { .. },
                _,
            ) => {
                let bytes = Box::new(ColumnBuilder::new("", Values::Bytes(Vec::new()), false));
                Ok(Parts { column: self.column, count: 0, key: String::new(), bytes: Some(bytes) })
            }
            _ => Err(Refusal::Compound),
        }
    }

    fn serialize_tuple(self, length: usize) -> Result<Parts<'c, 'a>, Refusal> {
        match &self.column.values {
            Values::Struct(nested) if nested.fields.len() == length => Ok(Parts::open(self.column)),
            _ => self.serialize_seq(None),
        }
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Parts<'c, 'a>, Refusal> {
        self.serialize_tuple(length)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        length: usize,
    ) -> Result<Parts<'c, 'a>, Refusal> {
        Sink { column: self.column.open_variant(variant)?, ..self }.serialize_tuple(length)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Parts<'c, 'a>, Refusal> {
        if let Values::Untyped = self.column.values {
            // The column has no type yet. Make it a map only if the value is a struct's field and
            // has a known length. The length matters because serde also calls this method for a
            // struct that has a flattened field, but then gives no length.
            let values = match length.is_some() && self.role == Role::Field {
                true => Values::Map(self.column.untyped_children(&["key", "value"])),
                false => Values::Struct(self.column.untyped_children(&[])),
            };
            self.column.settle_type(|| values);
        }
        match self.column.values {
            Values::Struct(_) | Values::Map(_) | Values::JsonCheck => Ok(Parts::open(self.column)),
            _ => Err(Refusal::Compound),
        }
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Parts<'c, 'a>, Refusal> {
        self.serialize_map(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Parts<'c, 'a>, Refusal> {
        Sink { column: self.column.open_variant(variant)?, ..self }.serialize_map(None)
    }
}

/// Pushes the fields, elements or entries of one value to a column.
pub(super) struct Parts<'c, 'a> {
    column: &'c mut ColumnBuilder<'a>,
    /// The number of struct fields pushed so far.
    count: usize,
    /// The name of the struct field whose value comes next.
    key: String,
    /// Collects the elements if they are the bytes of one binary value, and is `None` otherwise.
    bytes: Option<Box<ColumnBuilder<'a>>>,
}

impl<'c, 'a> Parts<'c, 'a> {
    #[inline]
    fn open(column: &'c mut ColumnBuilder<'a>) -> Self {
        column.open(true);
        Self { column, count: 0, key: String::new(), bytes: None }
    }

    /// Returns the column for the next element of a list or tuple.
    fn element(&mut self) -> Result<&mut ColumnBuilder<'a>> {
        if let Values::Struct(nested) = &self.column.values {
            let name = nested.fields.get(self.count).map_or("", |field| &field.name);
            return self.field(name);
        }
        Ok(match &mut self.bytes {
            Some(bytes) => bytes,
            None => child(self.column, 0),
        })
    }

    #[inline]
    fn field(&mut self, name: &str) -> Result<&mut ColumnBuilder<'a>> {
        self.count += 1;
        self.column.struct_field(name, self.count - 1)
    }

    fn push_value<V: Serialize + ?Sized>(&mut self, value: &V, role_in_struct: Role) -> Pushed {
        if !self.is_struct() {
            return child(self.column, 1).push_nested(value, Role::Item);
        }
        let name = std::mem::take(&mut self.key);
        self.push_field(&name, value, role_in_struct)
    }

    #[inline]
    fn push_field<V: Serialize + ?Sized>(&mut self, name: &str, value: &V, role: Role) -> Pushed {
        let field = self.field(name)?;
        if field.is_buffered && type_name::<V>().trim_start_matches('&').starts_with(OPTION) {
            field.check_readable_as(name)?;
        }
        field.push_nested(value, role)
    }

    fn is_struct(&self) -> bool {
        matches!(self.column.values, Values::Struct(_))
    }

    fn finish(self) -> Pushed {
        match self.bytes.map(|bytes| bytes.values) {
            Some(Values::Bytes(bytes)) => self.column.push_bytes(&bytes),
            _ => Ok(()),
        }
    }
}

/// Returns the child at index `at` of a list or map column. Any other column, such as a
/// `Values::JsonCheck`, has no such children and is returned itself.
fn child<'c, 'a>(column: &'c mut ColumnBuilder<'a>, at: usize) -> &'c mut ColumnBuilder<'a> {
    match column {
        ColumnBuilder { values: Values::List(nested) | Values::Map(nested), .. } => {
            &mut nested.children[at]
        }
        _ => column,
    }
}

macro_rules! serialize_elements {
    ($($kind:ident::$method:ident,)*) => {$(
        impl ser::$kind for Parts<'_, '_> {
            type Ok = ();
            type Error = Refusal;

            fn $method<V: Serialize + ?Sized>(&mut self, value: &V) -> Pushed {
                self.element()?.push_nested(value, Role::Item)
            }

            fn end(self) -> Pushed {
                self.finish()
            }
        }
    )*};
}

serialize_elements! {
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field,
}

macro_rules! serialize_fields {
    ($($kind:ident),*) => {$(
        impl ser::$kind for Parts<'_, '_> {
            type Ok = ();
            type Error = Refusal;

            fn serialize_field<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Pushed {
                // A field of type `str` can only be an enum's tag. When serde reads a tagged enum
                // back, it copies the fields to an untyped buffer first, so mark the column as
                // buffered.
                self.column.is_buffered |= type_name::<V>() == type_name::<str>();
                match self.is_struct() {
                    true => self.push_field(name, value, Role::Field),
                    false => ser::SerializeMap::serialize_entry(self, name, value),
                }
            }

            fn end(self) -> Pushed {
                Ok(())
            }
        }
    )*};
}

serialize_fields!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for Parts<'_, '_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Pushed {
        if !self.is_struct() {
            return child(self.column, 0).push_nested(key, Role::Item);
        }
        let Ok(Json::String(name)) = serde_json::to_value(key) else {
            return Err(Refusal::Compound);
        };
        self.key = name;
        Ok(())
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Pushed {
        self.push_value(value, Role::Item)
    }

    fn serialize_entry<K, V>(&mut self, key: &K, value: &V) -> Pushed
    where
        K: Serialize + ?Sized,
        V: Serialize + ?Sized,
    {
        // Serde passes the fields of a struct with `#[serde(flatten)]` as map entries with `str`
        // keys. A real map cannot have that key type, so such an entry is a struct field.
        let role = if type_name::<K>() == type_name::<str>() { Role::Field } else { Role::Item };
        if role == Role::Field && type_name::<V>() == type_name::<()>() {
            let message = "a flattened variant without data would be stored as nothing; give the enum a `tag`";
            return Err(Error::invalid(message).into());
        }
        self.column.is_buffered |= role == Role::Field;
        self.serialize_key(key)?;
        self.push_value(value, role)
    }

    fn end(self) -> Pushed {
        Ok(())
    }
}
