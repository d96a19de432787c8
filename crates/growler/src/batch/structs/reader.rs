//! The state for deserialising an Arrow batch into a Rust type with serde: the batch's columns, and
//! what earlier reads have revealed about the Rust type's fields.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field as ArrowField};
use arrow::temporal_conversions as chrono;
use arrow::util::display::array_value_to_string;
use growler_format::{FormatVersion, PrimitiveType as T, Result, ValueRef};

use super::misfit::Misfit;
use crate::batch::extension::{geospatial_type, is_variant};
use crate::batch::{Scalars, Variants, iceberg_type, is_uuid};

pub(super) struct ColumnReader {
    pub(super) name: String,
    /// The column's full dotted path, such as `address.city`, for errors.
    path: String,
    array: ArrayRef,
    nulls: Option<NullBuffer>,
    pub(super) values: Values,
    /// A struct's fields, a list's elements, or a map's keys and values.
    pub(super) children: Vec<ColumnReader>,
    pub(super) is_in_struct: bool,
    /// The column's name as the Rust type spells it. It may differ from `name` in letter case.
    pub(super) spelling: RefCell<String>,
    pub(super) is_spelling_checked: Cell<bool>,
    /// Whether serde has copied a value of this column to the untyped buffer that it uses for
    /// flattened structs and for tagged and untagged enums.
    pub(super) is_buffered: Cell<bool>,
    pub(super) null_handling: Cell<NullHandling>,
    /// The `names` from the last call to `match_names`, kept so that a repeated call does nothing.
    matched_names: Cell<&'static [&'static str]>,
    text_buffer: RefCell<String>,
}

pub(super) enum Values {
    Text(StringArray),
    /// Variants, as JSON text.
    Variants(StringArray),
    Scalars(T, Scalars),
    Struct,
    List(OffsetBuffer<i32>),
    Map(OffsetBuffer<i32>),
}

/// How a null struct field is passed to the Rust type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NullHandling {
    /// Passed as null. Omitting the field has not been tried yet.
    Untried,
    /// Left out. This suits a field with `#[serde(default)]`, or a field of another enum variant.
    Omit,
    /// Passed as null, because omitting the field made the read fail.
    Show,
}

/// The location of one value: a column, and an index into its array.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) column: &'a ColumnReader,
    pub(super) index: usize,
}

/// One try at reading a row. The default attempt passes each value as it is stored.
#[derive(Default)]
pub(super) struct Attempt<'a> {
    /// The string values to parse as JSON when serde buffers them.
    pub(super) json: Vec<Place<'a>>,
    pub(super) change: Option<(Place<'a>, Change)>,
    /// Collects the values that serde buffers.
    pub(super) buffered: RefCell<Vec<Place<'a>>>,
    /// Set if a column's [`NullHandling`] has changed, so that the row must be read again.
    pub(super) is_stale: Cell<bool>,
}

/// A deliberate change to one buffered value, made to see how the Rust type reacts. `Omit` leaves
/// the value out. `Probe` replaces it with bytes that nearly every type rejects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Omit,
    Probe,
    /// Like `Probe`, and also adds a made-up field at the start of the enclosing struct. A Rust map
    /// tries to read that field, but a Rust struct ignores it.
    ProbeAfterDecoy,
}

impl ColumnReader {
    pub(super) fn for_rows(rows: &ArrayRef) -> Result<Self> {
        Self::new(&ArrowField::new("", rows.data_type().clone(), false), rows, "", false)
    }

    fn new(field: &ArrowField, array: &ArrayRef, parent: &str, is_in_struct: bool) -> Result<Self> {
        let name = field.name();
        let path = if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") };
        let (values, fields, arrays) = match array.data_type() {
            _ if is_variant(field) => {
                (Values::Variants(Variants::new(array)?.to_json()?), &[][..], &[][..])
            }
            DataType::Struct(fields) => (Values::Struct, &fields[..], array.as_struct().columns()),
            DataType::List(element) => {
                let list = array.as_list::<i32>();
                let arrays = std::slice::from_ref(list.values());
                (Values::List(list.offsets().clone()), std::slice::from_ref(element), arrays)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = map.entries();
                (Values::Map(map.offsets().clone()), &entries.fields()[..], entries.columns())
            }
            DataType::Utf8 => (Values::Text(array.as_string().clone()), &[][..], &[][..]),
            other => {
                let ty = geospatial_type(field)?
                    .map_or_else(|| iceberg_type(other, FormatVersion::V3), Ok)?;
                let ty = if is_uuid(field) { T::Uuid } else { ty };
                (Values::Scalars(ty, Scalars::new(array)), &[][..], &[][..])
            }
        };
        let is_struct = matches!(values, Values::Struct);
        let children = fields.iter().zip(arrays);
        let children = children.map(|(field, array)| Self::new(field, array, &path, is_struct));
        Ok(Self {
            children: children.collect::<Result<_>>()?,
            name: name.clone(),
            path,
            array: array.clone(),
            nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0),
            values,
            is_in_struct,
            spelling: RefCell::new(name.clone()),
            is_spelling_checked: Cell::new(false),
            is_buffered: Cell::new(false),
            null_handling: Cell::new(NullHandling::Untried),
            matched_names: Cell::new(&[]),
            text_buffer: RefCell::default(),
        })
    }

    /// Sets the spelling of each field of a struct column to the matching Rust name in `names`.
    #[inline]
    pub(super) fn match_names(&self, names: &'static [&'static str]) {
        if !std::ptr::eq(self.matched_names.replace(names), names) {
            for child in &self.children {
                let spelling = self.spelling_among(child, names).unwrap_or(&child.name);
                child.spelling.replace(spelling.to_owned());
            }
        }
    }

    /// Finds the name in `names` that refers to `child`. An exact match wins. Failing that, letter
    /// case is ignored, but a name that exactly matches another column is skipped.
    pub(super) fn spelling_among<'n>(&self, child: &Self, names: &[&'n str]) -> Option<&'n str> {
        let lower = child.name.to_lowercase();
        let is_free = |name: &str| self.children.iter().all(|other| other.name != name);
        let exact = names.iter().find(|name| **name == child.name);
        exact.or_else(|| names.iter().find(|it| it.to_lowercase() == lower && is_free(it))).copied()
    }
}

impl<'a> Place<'a> {
    #[inline]
    pub(super) fn is_null(self) -> bool {
        self.column.nulls.as_ref().is_some_and(|nulls| nulls.is_null(self.index))
    }

    /// The value, if the column holds strings.
    #[inline]
    pub(super) fn string(self) -> Option<&'a str> {
        match &self.column.values {
            Values::Text(texts) if !self.is_null() => Some(texts.value(self.index)),
            _ => None,
        }
    }

    /// The value as JSON, if the column holds variants.
    #[inline]
    pub(super) fn variant(self) -> Option<&'a str> {
        match &self.column.values {
            Values::Variants(json) if !self.is_null() => Some(json.value(self.index)),
            _ => None,
        }
    }

    /// The value and its type, if the column holds a primitive other than strings.
    #[inline]
    pub(super) fn scalar(self) -> Option<(&'a T, ValueRef<'a>)> {
        match &self.column.values {
            Values::Scalars(ty, scalars) => Some((ty, scalars.get(self.index)?)),
            _ => None,
        }
    }

    /// The positions of a list's or map's items in the child columns.
    pub(super) fn items(self, offsets: &OffsetBuffer<i32>) -> Range<usize> {
        offsets[self.index] as usize..offsets[self.index + 1] as usize
    }

    /// Formats a scalar as text that `chrono`, `uuid` or `rust_decimal` can parse, and calls
    /// `visit` with that text.
    pub(super) fn with_text<R>(
        self,
        ty: &T,
        value: ValueRef<'_>,
        visit: impl FnOnce(&str) -> R,
    ) -> R {
        let mut text = self.column.text_buffer.borrow_mut();
        text.clear();
        if write_text(ty, value, &mut text).is_none() {
            *text = value.to_text(ty);
        }
        visit(&text)
    }

    #[cold]
    pub(super) fn blame(self, misfit: Misfit) -> Misfit {
        misfit.locate(&self.column.path, || match self.scalar() {
            _ if self.is_null() => "null".to_owned(),
            Some((ty, value)) => self.with_text(ty, value, str::to_owned),
            None if let Some(json) = self.variant() => json.to_owned(),
            None => array_value_to_string(&self.column.array, self.index).unwrap_or_default(),
        })
    }
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.column, other.column) && self.index == other.index
    }
}

/// Writes a date, time, timestamp, UUID or decimal to `text` without allocating. Returns `None` if
/// there is no such fast path for the value.
fn write_text(ty: &T, value: ValueRef<'_>, text: &mut String) -> Option<()> {
    let zone = if matches!(ty, T::Timestamptz | T::TimestamptzNs) { "Z" } else { "" };
    let written = match (ty, value) {
        (T::Timestamp | T::Timestamptz, ValueRef::Integer(micros)) => {
            write!(text, "{:?}{zone}", chrono::timestamp_us_to_datetime(micros)?)
        }
        (T::TimestampNs | T::TimestamptzNs, ValueRef::Integer(nanos)) => {
            write!(text, "{:?}{zone}", chrono::timestamp_ns_to_datetime(nanos)?)
        }
        (T::Date, ValueRef::Integer(day)) => {
            write!(text, "{:?}", chrono::date32_to_datetime(day.try_into().ok()?)?.date())
        }
        (T::Time, ValueRef::Integer(micros)) => {
            write!(text, "{:?}", chrono::time64us_to_time(micros)?)
        }
        (T::Uuid, ValueRef::Bytes(bytes)) => {
            write!(text, "{}", uuid::Uuid::from_slice(bytes).ok()?)
        }
        (T::Decimal { scale: scale @ 1.., .. }, ValueRef::Decimal(unscaled)) => {
            let places = usize::from(*scale);
            let width = places + 1 + usize::from(unscaled < 0);
            write!(text, "{unscaled:0width$}").map(|()| text.insert(text.len() - places, '.'))
        }
        _ => return None,
    };
    written.ok()
}
