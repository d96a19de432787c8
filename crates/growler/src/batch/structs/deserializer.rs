//! Serde's `Deserializer` for one value in an Arrow array. It converts the value to the form that
//! the Rust type asks for.

use std::ops::Range;

use growler_format::{PrimitiveType as T, ValueRef};
use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};

use super::access::{Fields, Items};
use super::misfit::{DECOY, Misfit, PROBE};
use super::reader::{Attempt, Change, ColumnReader, NullHandling, Place, Values};
use super::rust_types::{is_json, is_serde_buffer};

pub(super) type Result<V> = std::result::Result<V, Misfit>;
pub(super) type Names = &'static [&'static str];

/// One value in an Arrow array, during one attempt to read its row. A row may be read several
/// times, to learn which fields the Rust type has.
#[derive(Clone, Copy)]
pub(super) struct Cell<'t, 'de> {
    pub(super) place: Place<'de>,
    pub(super) attempt: &'t Attempt<'de>,
    pub(super) role: Role,
}

/// Where a value sits in the Rust type that is being read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A field of a Rust struct, whose type the program has declared.
    Field,
    MapKey,
    /// A row, a list's element or a map's value.
    Item,
    /// The value of the made-up field that [`Change::ProbeAfterDecoy`] adds to find out whether the
    /// Rust type is a struct or a map.
    Decoy,
}

pub(super) fn is_json_object_or_array(text: &str) -> bool {
    text.starts_with(['{', '['])
}

pub(super) fn is_json_text(text: &str) -> bool {
    // Check the first character before parsing. That rules out most strings, without the cost of
    // building a parse error.
    text.starts_with(|first: char| first.is_ascii_digit() || "{[\"-tfn \t\r\n".contains(first))
        && serde_json::from_str::<de::IgnoredAny>(text).is_ok()
}

/// Calls the `Deserializer` method `$method` on a parser of the JSON text `$text`.
macro_rules! parse_json {
    ($text:expr, $method:ident($($argument:expr),*)) => {{
        let mut parser = serde_json::Deserializer::from_str($text);
        let value = parser.$method($($argument),*).and_then(|value| parser.end().map(|()| value));
        value.map_err(|error| Misfit::custom(format_args!("its text, read as JSON: {error}")))
    }};
}

impl<'t, 'de> Cell<'t, 'de> {
    pub(super) fn of_row(place: Place<'de>, attempt: &'t Attempt<'de>) -> Self {
        Self { place, attempt, role: Role::Item }
    }

    pub(super) fn child(self, column: &'de ColumnReader, index: usize, role: Role) -> Self {
        Self { place: Place { column, index }, role, ..self }
    }

    #[inline]
    pub(super) fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        let value = match self.place.variant() {
            Some(json) => seed
                .deserialize(&mut serde_json::Deserializer::from_str(json))
                .map_err(Misfit::custom),
            None => seed.deserialize(self),
        };
        value.map_err(|misfit| self.place.blame(misfit))
    }

    #[inline]
    pub(super) fn change(self) -> Option<Change> {
        self.attempt.change.filter(|(place, _)| *place == self.place).map(|(_, change)| change)
    }

    /// If this cell is a struct's field and is null, makes later reads omit the field whenever it
    /// is null, and asks for the row to be read again. Does nothing if omitting the field has been
    /// tried before.
    pub(super) fn omit_if_null(self) {
        let column = self.place.column;
        let is_untried = column.null_handling.get() == NullHandling::Untried;
        if is_untried && column.is_in_struct && self.place.is_null() {
            column.null_handling.set(NullHandling::Omit);
            self.attempt.is_stale.set(true);
        }
    }

    /// Passes the value to `visitor` in the form that suits the column's type. Times, UUIDs and
    /// decimals are passed as text.
    fn visit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let place = self.place;
        match (&place.column.values, place.scalar()) {
            _ if place.is_null() => visitor.visit_unit(),
            (Values::Text(texts), _) => visitor.visit_borrowed_str(texts.value(place.index)),
            (Values::Struct, _) => visitor.visit_map(Fields::new(self)),
            (Values::List(offsets), _) => self.visit_list(place.items(offsets), visitor),
            (Values::Map(offsets), _) => {
                visitor.visit_map(Items { parent: self, positions: place.items(offsets) })
            }
            (_, Some((_, ValueRef::Boolean(value)))) => visitor.visit_bool(value),
            (_, Some((_, ValueRef::Float(number)))) => visitor.visit_f64(number),
            (_, Some((T::Int | T::Long, ValueRef::Integer(number)))) => visitor.visit_i64(number),
            (_, Some((T::Binary | T::Fixed(_), ValueRef::Bytes(bytes)))) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            (_, Some((ty, value))) => place.with_text(ty, value, |text| visitor.visit_str(text)),
            (_, None) => visitor.visit_unit(),
        }
    }

    fn visit_list<V: Visitor<'de>>(self, positions: Range<usize>, visitor: V) -> Result<V::Value> {
        let length = positions.len();
        let mut items = Items { parent: self, positions };
        let value = visitor.visit_seq(&mut items)?;
        match items.positions.is_empty() {
            true => Ok(value),
            false => Err(Misfit::invalid_length(length, &"fewer elements")),
        }
    }

    /// Passes the value to the untyped buffer that serde uses for flattened structs and for tagged
    /// and untagged enums. The Rust type that will read the buffer is unknown here. So this records
    /// the value in the attempt, and [`super::buffered`] works out the type afterwards.
    fn visit_buffer<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.role == Role::Decoy {
            return visitor.visit_bytes(DECOY);
        }
        self.place.column.is_buffered.set(true);
        self.attempt.buffered.borrow_mut().push(self.place);
        self.omit_if_null();
        match (self.change(), self.place.string()) {
            (Some(Change::Probe | Change::ProbeAfterDecoy), _) => visitor.visit_bytes(PROBE),
            (_, Some(text)) if self.attempt.json.contains(&self.place) => {
                parse_json!(text, deserialize_any(visitor))
            }
            _ => self.visit(visitor),
        }
    }

    /// Returns the value if it is a whole number. A date or time gives its stored integer.
    #[inline]
    fn whole_number(self) -> Option<i128> {
        match self.place.scalar()? {
            (_, ValueRef::Integer(number)) => Some(number.into()),
            (_, ValueRef::Float(number)) => {
                (number.fract() == 0.0 && number.abs() < 1e38).then_some(number as i128)
            }
            (T::Decimal { scale, .. }, ValueRef::Decimal(unscaled)) => {
                let one = 10_i128.checked_pow((*scale).into())?;
                (unscaled % one == 0).then(|| unscaled / one)
            }
            _ => None,
        }
    }
}

/// Implements each listed method by calling `$target` with its visitor.
macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'_, 'de> {
    type Error = Misfit;

    forward!(visit: deserialize_bool deserialize_unit);
    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i128);
    forward!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(deserialize_i64: deserialize_u128);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    forward!(deserialize_bytes: deserialize_byte_buf);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if is_serde_buffer::<V::Value>() {
            return self.visit_buffer(visitor);
        }
        let is_json_wanted = |text: &&str| match is_json::<V::Value>() {
            true => self.role == Role::Field && is_json_text(text),
            false => is_json_object_or_array(text) && is_json_text(text),
        };
        match self.place.string().filter(is_json_wanted) {
            Some(text) => parse_json!(text, deserialize_any(visitor)),
            None => self.visit(visitor),
        }
    }

    #[inline]
    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Some(number) = self.whole_number() else { return self.visit(visitor) };
        match (i64::try_from(number), u64::try_from(number)) {
            (Ok(number), _) => visitor.visit_i64(number),
            (_, Ok(number)) => visitor.visit_u64(number),
            _ => visitor.visit_i128(number),
        }
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.place.scalar() {
            Some((_, ValueRef::Float(number))) => visitor.visit_f64(number),
            Some((ty @ T::Decimal { .. }, value)) => {
                let number = self.place.with_text(ty, value, str::parse);
                visitor.visit_f64(number.map_err(Misfit::custom)?)
            }
            _ => self.visit(visitor),
        }
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if let Some(text) = self.place.string() {
            return visitor.visit_borrowed_str(text);
        }
        match self.place.scalar() {
            // A JSON object needs text keys, so a map key that is not a string is formatted as one.
            Some((ty, value)) if self.role == Role::MapKey => {
                self.place.with_text(ty, value, |text| visitor.visit_str(text))
            }
            _ => self.visit(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.place.scalar(), self.place.string()) {
            (Some((_, ValueRef::Bytes(bytes))), _) => visitor.visit_borrowed_bytes(bytes),
            (_, Some(text)) => visitor.visit_borrowed_bytes(text.as_bytes()),
            _ => self.visit(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.place.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.visit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.place.scalar(), self.place.string()) {
            (Some((_, ValueRef::Bytes(bytes))), _) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            (_, Some(text)) => parse_json!(text, deserialize_seq(visitor)),
            _ => self.visit(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        match self.place.column.values {
            Values::Struct if !self.place.is_null() => visitor.visit_seq(Fields::new(self)),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.place.string() {
            Some(text) => parse_json!(text, deserialize_map(visitor)),
            None => self.visit(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value> {
        if let Some(text) = self.place.string() {
            return parse_json!(text, deserialize_struct(name, fields, visitor));
        }
        self.place.column.match_names(fields);
        self.visit(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let Place { column, index } = self.place;
        match (self.place.string(), &column.values) {
            (Some(text), _) if is_json_object_or_array(text) && !variants.contains(&text) => {
                parse_json!(text, deserialize_enum(name, variants, visitor))
            }
            (Some(text), _) => visitor.visit_enum(BorrowedStrDeserializer::new(text)),
            (None, Values::Struct) if !self.place.is_null() => {
                column.match_names(variants);
                let fields = column.children.iter().map(|it| self.child(it, index, Role::Field));
                let mut filled = fields.filter(|field| !field.place.is_null());
                match (filled.next(), filled.next()) {
                    (Some(variant), None) => visitor.visit_enum(variant),
                    _ => Err(Misfit::custom("an enum needs exactly one field that is not null")),
                }
            }
            _ => self.visit(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}
