//! Finding out what a `Deserialize` type calls its fields, without any value of it.

use std::cell::Cell;
use std::iter::once;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

/// One step from a value to another that is nested in it.
#[derive(Clone)]
pub(super) enum Descent {
    Field(String),
    Element,
    MapValue { has_text_keys: bool },
}

pub(super) type FieldNames = &'static [&'static str];

/// The field names of the struct at `path` within `T`; none if serde does not tell them, as for a map.
pub(super) fn field_names<T: DeserializeOwned>(path: &[Descent]) -> FieldNames {
    let found = Cell::default();
    // This always fails, since there is no value at the end of the path.
    let _ = T::deserialize(Probe { path, found: &found });
    found.get()
}

/// Leads a type's deserialisation along a path, and notes the fields that it asks for there.
#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [Descent],
    found: &'a Cell<FieldNames>,
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let [step, path @ ..] = self.path else { return Err(Error::custom("the path has ended")) };
        let inner = Probe { path, ..self };
        match step {
            Descent::Field(name) => visitor.visit_map(MapDeserializer::new(once((&**name, inner)))),
            Descent::Element => visitor.visit_seq(SeqDeserializer::new(once(inner))),
            Descent::MapValue { has_text_keys: true } => {
                visitor.visit_map(MapDeserializer::new(once(("", inner))))
            }
            Descent::MapValue { .. } => {
                visitor.visit_map(MapDeserializer::new(once((0_u8, inner))))
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: FieldNames,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.path.is_empty() {
            self.found.set(fields);
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
