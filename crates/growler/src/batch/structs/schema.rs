//! Deriving a table's schema from a Rust type or from sample rows.

use std::any::type_name;
use std::cell::RefCell;
use std::hash::BuildHasher;

use growler_format::{Error, Field, FormatVersion, PrimitiveType as T, Result, Schema, Type};
use serde::Serialize;
use serde::de::value::Error as Stop;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Expected, IntoDeserializer,
    Visitor,
};

use super::rust_types::{is_json, type_of_text};
use super::to_batch;
use crate::batch::iceberg_schema;

/// A type that nests deeper than this is assumed to be recursive.
const MOST_LEVELS: usize = 64;

/// Derives a schema from the fields of the struct `R`. If `declared` has a column of the same name
/// as a field, the declared type is used.
pub(crate) fn schema_of<R: DeserializeOwned>(declared: &Schema) -> Result<Schema> {
    let explorer = Explorer(|path| {
        let found = RefCell::default();
        // `Probe` records in `found` what `R` asks for at `path`. It then stops `R` by returning an
        // error, so the result can be ignored.
        let _ = R::deserialize(Probe { path, found: &found });
        found.into_inner()
    });
    let fields = match explorer.look(&[]).shape {
        Shape::Struct(names) => explorer.fields(&[], names, declared.fields())?,
        _ => return Err(needs_samples("only a struct without flattened fields shows its columns")),
    };
    with_declared(fields, declared)
}

/// Derives a schema from sample `rows`. A column in `declared` keeps its declared type, and stays
/// required if it is declared so. Every other column is optional.
pub(crate) fn schema_of_rows<R: Serialize>(rows: &[R], declared: &Schema) -> Result<Schema> {
    let batch = to_batch(rows, declared, true, 0)?;
    for field in batch.schema_ref().fields() {
        if Schema::position(declared.fields(), field.name())?.is_none() {
            check_has_values(field)?;
        }
    }
    let mut fields = iceberg_schema(batch.schema_ref(), FormatVersion::V2)?.fields().to_vec();
    // Add the declared columns that no sample has, such as the fields of an enum's other variants.
    let lacking = declared.fields().iter().filter(|it| batch.column_by_name(&it.name).is_none());
    fields.extend(lacking.cloned());
    with_declared(fields, declared)
}

fn check_has_values(field: &arrow::datatypes::Field) -> Result<()> {
    use arrow::datatypes::DataType;
    let outcome = match field.data_type() {
        DataType::Null => Err(Error::invalid(
            "no sample has a value for it; add one that has, or declare the column's type",
        )),
        DataType::Struct(fields) => fields.iter().try_for_each(|field| check_has_values(field)),
        DataType::List(inner) | DataType::Map(inner, _) => check_has_values(inner),
        _ => Ok(()),
    };
    outcome.map_err(|error| error.in_column(field.name()))
}

fn with_declared(mut fields: Vec<Field>, declared: &Schema) -> Result<Schema> {
    for column in declared.fields() {
        let Some(position) = Schema::position(&fields, &column.name)? else {
            return Err(Schema::new(fields).unknown(&column.name));
        };
        let field = &mut fields[position];
        field.ty = column.ty.clone();
        field.required |= column.required;
    }
    Schema::numbered(fields)
}

fn needs_samples(cause: &str) -> Error {
    Error::invalid(format!("{cause}; `TableSchema::of_rows` takes the schema from sample rows"))
}

/// One step from a value to another that is nested in it.
#[derive(Clone, Copy)]
enum Step {
    Field(&'static str),
    Element,
    MapKey,
    MapValue { has_text_keys: bool },
}

/// The kind of value that a Rust type asks its deserializer for.
#[derive(Default)]
enum Shape {
    Primitive(T),
    Byte,
    /// Text. Holds the name of the Rust type that asked for it, which may be a date or a UUID.
    Text(&'static str),
    /// A struct's field name.
    Identifier,
    JsonValue,
    Struct(&'static [&'static str]),
    /// A `Vec` or set (`None`), or an array of the given length.
    List(Option<usize>),
    Map,
    /// No column type suits the value, or there is no value at the path.
    #[default]
    Unknown,
}

#[derive(Default)]
struct Found {
    shape: Shape,
    is_optional: bool,
    /// Identifies the Rust field. A field's name and its aliases give the same number.
    field_identity: u64,
}

/// Discovers the structure of one Rust type. The wrapped function returns what the type asks its
/// deserializer for at a given path.
struct Explorer(fn(&[Step]) -> Found);

impl Explorer {
    fn look(&self, path: &[Step]) -> Found {
        (self.0)(path)
    }

    fn fields(
        &self,
        path: &[Step],
        names: &[&'static str],
        declared: &[Field],
    ) -> Result<Vec<Field>> {
        let mut identities = Vec::new();
        let field = |name: &&'static str| {
            let path = [path, &[Step::Field(name)]].concat();
            let found = self.look(&path);
            if identities.contains(&found.field_identity) {
                let cause = "the type does not show which of a field's names is an alias";
                return Err(needs_samples(cause).in_column(name));
            }
            identities.push(found.field_identity);
            let ty = match Schema::position(declared, name)? {
                Some(position) => declared[position].ty.clone(),
                None => self.ty(&path).map_err(|error| error.in_column(name))?,
            };
            Ok(Field::new(0, *name, ty, !found.is_optional))
        };
        names.iter().map(field).collect()
    }

    /// Returns the column type for the value at `path`. JSON values get a `string` column.
    fn ty(&self, path: &[Step]) -> Result<Type> {
        if path.len() > MOST_LEVELS {
            return Err(Error::invalid("the type contains itself; declare the column as string"));
        }
        let then = |step| [path, &[step]].concat();
        Ok(match self.look(path).shape {
            Shape::Primitive(ty) => ty.into(),
            Shape::Byte => T::Int.into(),
            Shape::Text(rust_type) => type_of_text(rust_type)?.unwrap_or(T::String).into(),
            Shape::JsonValue => T::String.into(),
            Shape::Struct(names) => Type::Struct(self.fields(path, names, &[])?),
            Shape::List(length) => {
                let path = then(Step::Element);
                let element = self.look(&path);
                match (element.shape, length) {
                    (Shape::Byte, None) if !element.is_optional => T::Binary.into(),
                    (Shape::Byte, Some(length)) if !element.is_optional => {
                        T::Fixed(length as u32).into()
                    }
                    (Shape::JsonValue, _) => T::String.into(),
                    _ => Type::list(0, self.ty(&path)?, !element.is_optional),
                }
            }
            Shape::Map => {
                let key = self.ty(&then(Step::MapKey))?;
                let path = then(Step::MapValue { has_text_keys: key == T::String.into() });
                let value = self.look(&path);
                match value.shape {
                    Shape::JsonValue | Shape::Unknown => T::String.into(),
                    _ => Type::map((0, key), (0, self.ty(&path)?), !value.is_optional),
                }
            }
            Shape::Identifier => return Err(needs_samples("a flattened field hides its columns")),
            Shape::Unknown => {
                return Err(Error::invalid("no column type suits its Rust type; declare one"));
            }
        })
    }
}

/// A deserializer that has no data. It leads a Rust type's `Deserialize` code down to the nested
/// value at `path`, and records what the type asks for there.
#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [Step],
    found: &'a RefCell<Found>,
}

impl Probe<'_> {
    fn visit<'de, V: Visitor<'de>>(self, shape: Shape, visitor: V) -> Result<V::Value, Stop> {
        match self.path.first() {
            Some(Step::Element) => visitor.visit_seq(self),
            Some(_) => visitor.visit_map(self),
            None => {
                self.found.borrow_mut().shape = shape;
                Err(Stop::custom("the path has ended"))
            }
        }
    }

    fn inner(self) -> Self {
        Self { path: &self.path[1..], ..self }
    }
}

macro_rules! note_shapes {
    ($($shape:expr => $($method:ident)*,)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.visit($shape, visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    note_shapes! {
        Shape::Primitive(T::Boolean) => deserialize_bool,
        Shape::Byte => deserialize_u8,
        Shape::Primitive(T::Int) => deserialize_i8 deserialize_i16 deserialize_i32 deserialize_u16,
        Shape::Primitive(T::Long) => deserialize_i64 deserialize_u32 deserialize_u64,
        Shape::Primitive(T::Float) => deserialize_f32,
        Shape::Primitive(T::Double) => deserialize_f64,
        Shape::Primitive(T::Binary) => deserialize_bytes deserialize_byte_buf,
        Shape::Text(type_name::<V::Value>()) => deserialize_char deserialize_str deserialize_string,
        Shape::Identifier => deserialize_identifier,
        Shape::List(None) => deserialize_seq,
        Shape::Map => deserialize_map,
        Shape::Unknown => deserialize_i128 deserialize_u128,
        Shape::Unknown => deserialize_unit deserialize_ignored_any,
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let text = Shape::Text(type_name::<V::Value>());
        self.visit(if is_json::<V::Value>() { Shape::JsonValue } else { text }, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.found.borrow_mut().is_optional |= self.path.is_empty();
        visitor.visit_some(self)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.visit(Shape::Unknown, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match type_name::<V::Value>().starts_with('[') {
            true => self.visit(Shape::List(Some(length)), visitor),
            false => self.visit(Shape::Primitive(T::String), visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match (&visitor as &dyn Expected).to_string().starts_with("adjacently tagged enum") {
            true => self.visit(Shape::Primitive(T::String), visitor),
            false => self.visit(Shape::Struct(names), visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.visit(Shape::Primitive(T::String), visitor)
    }
}

impl<'de> de::SeqAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        seed.deserialize(self.inner()).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        let key = match self.path[0] {
            Step::Field(name) => seed.deserialize(name.into_deserializer()),
            Step::MapValue { has_text_keys: true } => seed.deserialize("a".into_deserializer()),
            Step::MapValue { .. } => seed.deserialize(1_u8.into_deserializer()),
            Step::MapKey | Step::Element => seed.deserialize(self.inner()),
        }?;
        // A derived `Deserialize` parses each key into a private enum with one variant per field.
        // So the discriminant identifies the field, and reveals two names that are aliases.
        let hasher = foldhash::quality::FixedState::default();
        self.found.borrow_mut().field_identity = hasher.hash_one(std::mem::discriminant(&key));
        Ok(Some(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.inner())
    }
}
