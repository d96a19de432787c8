//! The columns that show files' column metrics, in two forms: maps of the stored values by field
//! id, and `readable_metrics`, which has typed values by column name.

use arrow::array::ArrayRef;
use growler_format::manifest::{ColumnMetrics, DataFile};
use growler_format::{PrimitiveType, Schema, Value, ValueRef};

use super::columns::{binaries, ints, longs, maps, structs};
use crate::Result;
use crate::batch::build;

pub(super) const READABLE_METRICS: &str = "readable_metrics";
pub(super) const MAPS: [&str; 6] = [
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
];

type Count = fn(&ColumnMetrics) -> Option<i64>;
type Bound = fn(&ColumnMetrics) -> Option<&[u8]>;

const COUNTS: [(&str, Count); 4] = [
    ("column_size", |it| it.size),
    ("value_count", |it| it.value_count),
    ("null_value_count", |it| it.null_count),
    ("nan_value_count", |it| it.nan_count),
];
const BOUNDS: [(&str, Bound); 2] = [
    ("lower_bound", |it| it.lower_bound.as_deref()),
    ("upper_bound", |it| it.upper_bound.as_deref()),
];

/// Builds the columns that [`MAPS`] names.
pub(super) fn by_field_id(files: &[&DataFile]) -> Result<Vec<ArrayRef>> {
    let counts = COUNTS.iter().map(|(_, count)| {
        map_of(files, |it| count(it).is_some(), |all| longs(all, |it| count(it)))
    });
    let bounds = BOUNDS.iter().map(|(_, bound)| {
        map_of(files, |it| bound(it).is_some(), |all| binaries(all, |it| bound(it)))
    });
    counts.chain(bounds).collect()
}

fn map_of(
    files: &[&DataFile],
    has_value: impl Fn(&ColumnMetrics) -> bool,
    values: impl Fn(&[&ColumnMetrics]) -> ArrayRef,
) -> Result<ArrayRef> {
    let mut all = Vec::new();
    let mut lengths = Vec::new();
    for file in files {
        let earlier = all.len();
        all.extend(file.columns.iter().filter(|it| has_value(it)));
        lengths.push(all.len() - earlier);
    }
    maps(&lengths, ints(&all, |it| it.field_id), values(&all))
}

/// Builds `readable_metrics`, which has a struct for each primitive column of `schema`, sorted by
/// name.
pub(super) fn readable(
    schema: &Schema,
    files: &[&DataFile],
) -> Result<Option<(&'static str, ArrayRef)>> {
    let mut children = Vec::new();
    for column in schema.columns() {
        let Some(ty) = column.field.ty.as_primitive() else { continue };
        let rows = Vec::from_iter(files.iter().map(|file| {
            let found = file.columns.binary_search_by_key(&column.field.id, |it| it.field_id);
            found.ok().map(|at| &file.columns[at])
        }));
        let mut parts =
            Vec::from(COUNTS.map(|(name, count)| (name, longs(&rows, |it| it.and_then(count)))));
        for (name, bound) in BOUNDS {
            let values = rows.iter().map(|it| Ok(it.and_then(|it| value_of(ty, bound(it)?))));
            // A type with no order, such as variant or geometry, gets counts but no bounds.
            parts.extend(
                ty.is_ordered().then(|| build(ty, values)).transpose()?.map(|array| (name, array)),
            );
        }
        children.push((column.name(), structs(parts)?));
    }
    children.sort_by(|(a, _), (b, _)| a.cmp(b));
    (!children.is_empty()).then(|| Ok((READABLE_METRICS, structs(children)?))).transpose()
}

/// Decodes a bound. Returns `None` if truncation has left it invalid for its type.
fn value_of(ty: &PrimitiveType, bound: &[u8]) -> Option<Value> {
    let is_whole = match ty {
        PrimitiveType::Fixed(length) => bound.len() == *length as usize,
        PrimitiveType::Uuid => bound.len() == 16,
        PrimitiveType::String => str::from_utf8(bound).is_ok(),
        _ => true,
    };
    ValueRef::from_bytes(ty, bound).filter(|_| is_whole).map(ValueRef::to_value)
}
