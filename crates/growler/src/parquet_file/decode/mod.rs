//! Decoding Parquet that may be damaged.
//!
//! The `parquet` crate trusts many of a file's counts and offsets, and panics when they are wrong.
//! So this module checks the footer, the page index and each page before the crate uses them.

mod bands;
mod chunk;
mod delta;
mod dictionaries;
mod footer;
mod foreign_fields;
mod group;
mod int96;
mod maps;
mod page;
mod runs;
mod sizes;
mod zstd_pages;

use arrow::datatypes::{DataType, FieldRef};

pub(crate) use chunk::column_pages;
pub(crate) use dictionaries::{with_only_byte_dictionaries, with_text_dictionaries};
pub(crate) use footer::{
    check_footer, check_footer_length, footer_value, page_locations, without_zero_offsets,
};
pub(crate) use foreign_fields::without_foreign_fields;
pub(crate) use group::{DecodeOptions, Rereading, decode_row_group};
pub(crate) use int96::{Int96Needs, with_int96_units};
pub(crate) use sizes::decoded_bytes;

/// Replaces each child field of a nested type with `map(child)`. Returns `None` if the type is not
/// nested.
pub(super) fn with_children(
    ty: &DataType,
    mut map: impl FnMut(&FieldRef) -> FieldRef,
) -> Option<DataType> {
    Some(match ty {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(map).collect()),
        DataType::List(child) => DataType::List(map(child)),
        DataType::LargeList(child) => DataType::LargeList(map(child)),
        DataType::ListView(child) => DataType::ListView(map(child)),
        DataType::LargeListView(child) => DataType::LargeListView(map(child)),
        DataType::FixedSizeList(child, length) => DataType::FixedSizeList(map(child), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(map(entries), *is_sorted),
        _ => return None,
    })
}
