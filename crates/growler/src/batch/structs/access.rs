//! Serde's access traits, through which a Rust type reads the parts of a struct, list, map or enum
//! that is stored in Arrow arrays.

use std::ops::Range;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};

use super::deserializer::{Cell, Names, Result, Role};
use super::misfit::Misfit;
use super::reader::{Change, ColumnReader, NullHandling, Place};

/// Reads an enum from a struct column in which exactly one field is not null. The `Cell` is the
/// value of that field. The field's name is the variant's name, and its value is the variant's
/// data.
impl<'de> de::EnumAccess<'de> for Cell<'_, 'de> {
    type Error = Misfit;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        let name = self.place.column.spelling.borrow();
        Ok((seed.deserialize(StrDeserializer::<Misfit>::new(&name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Cell<'_, 'de> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.read(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}

/// Hands serde the fields of one value of a struct column.
pub(super) struct Fields<'t, 'de> {
    parent: Cell<'t, 'de>,
    rest: std::slice::Iter<'de, ColumnReader>,
    /// The field whose name serde has just read, and whose value it reads next.
    current: Cell<'t, 'de>,
    is_decoy_next: bool,
}

impl<'t, 'de> Fields<'t, 'de> {
    #[inline]
    pub(super) fn new(parent: Cell<'t, 'de>) -> Self {
        let Place { column, index } = parent.place;
        let has_decoy = |child| {
            parent.child(child, index, Role::Item).change() == Some(Change::ProbeAfterDecoy)
        };
        let is_decoy_next =
            parent.attempt.change.is_some() && column.children.iter().any(has_decoy);
        Self { parent, rest: column.children.iter(), current: parent, is_decoy_next }
    }

    #[inline]
    fn next_field(&mut self) -> Option<Cell<'t, 'de>> {
        Some(self.parent.child(self.rest.next()?, self.parent.place.index, Role::Item))
    }
}

impl<'de> de::MapAccess<'de> for Fields<'_, 'de> {
    type Error = Misfit;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if std::mem::take(&mut self.is_decoy_next) {
            self.current.role = Role::Decoy;
            return seed.deserialize(FieldName { name: "\0", role: &mut Role::Decoy }).map(Some);
        }
        while let Some(field) = self.next_field() {
            let column = field.place.column;
            let is_omitted =
                column.null_handling.get() == NullHandling::Omit && field.place.is_null();
            if !is_omitted && field.change() != Some(Change::Omit) {
                self.current = field;
                let name = &column.spelling.borrow();
                return seed
                    .deserialize(FieldName { name, role: &mut self.current.role })
                    .map(Some);
            }
        }
        Ok(None)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.current.read(seed).inspect_err(|_| self.current.omit_if_null())
    }
}

impl<'de> de::SeqAccess<'de> for Fields<'_, 'de> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_field().map(|field| field.read(seed)).transpose()
    }
}

/// Deserialises a field's name. A Rust struct asks for the name as an identifier, whereas a map
/// asks for a string. So a request for an identifier sets `role` to `Role::Field`.
struct FieldName<'f> {
    name: &'f str,
    role: &'f mut Role,
}

impl<'de> Deserializer<'de> for FieldName<'_> {
    type Error = Misfit;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.name)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        *self.role = Role::Field;
        visitor.visit_str(self.name)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value> {
        visitor.visit_enum(StrDeserializer::new(self.name))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct ignored_any
    }
}

/// The elements of one list, or the entries of one map.
pub(super) struct Items<'t, 'de> {
    pub(super) parent: Cell<'t, 'de>,
    pub(super) positions: Range<usize>,
}

impl<'t, 'de> Items<'t, 'de> {
    fn item(&self, child: usize, position: usize, role: Role) -> Cell<'t, 'de> {
        self.parent.child(&self.parent.place.column.children[child], position, role)
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.positions.next().map(|at| self.item(0, at, Role::Item).read(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.positions.len())
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let next = self.positions.clone().next();
        next.map(|at| self.item(0, at, Role::MapKey).read(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let at =
            self.positions.next().ok_or_else(|| Misfit::custom("the map has no more entries"))?;
        self.item(1, at, Role::Item).read(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.positions.len())
    }
}
