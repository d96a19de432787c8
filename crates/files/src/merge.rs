//! Merging the columns of several input files into one schema.

use std::collections::HashSet;

use growler::arrow::datatypes::{DataType as A, Field, FieldRef, Fields};

/// Whether two names mean one column: they differ at most in letter case and in spaces at the ends.
pub(crate) fn same_name(first: &str, second: &str) -> bool {
    first.trim().to_lowercase() == second.trim().to_lowercase()
}

/// Adds one file's `columns` to `merged`. If `merged` already has a column of the same name, calls
/// `combine` on the two instead. Names are matched exactly if possible, and otherwise ignoring
/// case.
pub(crate) fn merge_by_name<T>(
    merged: &mut Vec<(String, T)>,
    columns: Vec<(String, T)>,
    combine: impl Fn(&mut T, T),
) {
    let own: HashSet<String> = columns.iter().map(|(name, _)| name.clone()).collect();
    let earlier = merged.len();
    for (position_in_file, (name, column)) in columns.into_iter().enumerate() {
        if position_in_file < earlier && merged[position_in_file].0 == name {
            combine(&mut merged[position_in_file].1, column);
            continue;
        }
        let lower = name.to_lowercase();
        let known = || merged[..earlier].iter().map(|(name, _)| name);
        let alike = || known().position(|it| !own.contains(it) && it.to_lowercase() == lower);
        match known().position(|it| *it == name).or_else(alike) {
            Some(position) => combine(&mut merged[position].1, column),
            None => merged.push((name, column)),
        }
    }
}

/// Returns the union of two lists of columns. A column that either list lacks becomes nullable.
pub(crate) fn merge_fields(first: &Fields, second: &Fields) -> Fields {
    if first == second {
        return first.clone();
    }
    let named = |fields: &Fields| -> Vec<(String, (Field, bool))> {
        fields.iter().map(|it| (it.name().clone(), (it.as_ref().clone(), false))).collect()
    };
    let mut merged = named(first);
    merge_by_name(&mut merged, named(second), |(known, is_in_both), (other, _)| {
        *known = merge_field(known, &other);
        *is_in_both = true;
    });
    let fields = merged.into_iter().map(|(_, (field, is_in_both))| {
        let is_nullable = field.is_nullable() || !is_in_both;
        field.with_nullable(is_nullable)
    });
    fields.collect()
}

/// Merges two fields into one whose type holds the values of both. If there is no such type, keeps
/// the type of `first`. The write then refuses any values that do not fit.
fn merge_field(first: &Field, second: &Field) -> Field {
    let element = |a: &FieldRef, b: &FieldRef| A::List(merge_field(a, b).into());
    let data_type = match (first.data_type(), second.data_type()) {
        (a, b) if a == b => a.clone(),
        (A::Null, _) => return second.clone().with_name(first.name()).with_nullable(true),
        (A::Struct(a), A::Struct(b)) => A::Struct(merge_fields(a, b)),
        (A::List(a) | A::LargeList(a), A::List(b) | A::LargeList(b)) => element(a, b),
        (a, b) if a.is_integer() && b.is_integer() => A::Int64,
        (A::Decimal128(_, a), A::Decimal128(_, b)) => A::Decimal128(38, *a.max(b)),
        (A::Decimal128(_, scale), other) | (other, A::Decimal128(_, scale))
            if other.is_integer() =>
        {
            A::Decimal128(38, *scale)
        }
        (a, b) if a.is_numeric() && b.is_numeric() => A::Float64,
        (A::Date32, finer @ A::Timestamp(..)) => finer.clone(),
        (a, _) => a.clone(),
    };
    let is_nullable = first.is_nullable() || second.is_nullable();
    first.clone().with_data_type(data_type).with_nullable(is_nullable)
}
