//! Converting ORC types to Arrow types, using the attributes that Iceberg's writers add to them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::min;
use arrow::datatypes::{
    DataType as A, Date32Type, Decimal128Type, Field as ArrowField, Int64Type, TimeUnit,
};
use growler_format::calendar::MICROS_PER_DAY;
use growler_format::{Error, PrimitiveType as T, Remedy, Result};
use orc_rust::proto::{Type, r#type::Kind};

use crate::batch::arrow_type;
use crate::batch::extension::marked;
use crate::orc_avro::decoder::cut_short;
use crate::orc_avro::retype::{cast_strictly, field, map_type};

/// 15 October 1582, in days from 1970.
const FIRST_GREGORIAN_DAY: i128 = -141_427;
/// The Arrow type to ask `orc-rust` for, so that it returns any timestamp exactly, in nanoseconds.
const NANOS: A = A::Decimal128(38, 9);

/// Returns the file's top-level columns. `types` must already have been checked to form a tree.
pub(super) fn fields(types: &[Type]) -> Result<Vec<ArrowField>> {
    children(types, &types[0])
}

fn children(types: &[Type], parent: &Type) -> Result<Vec<ArrowField>> {
    let names = parent.field_names.iter().map(String::as_str).chain(std::iter::repeat("element"));
    let each = parent.subtypes.iter().zip(names);
    each.map(|(child, name)| {
        convert(types, &types[*child as usize], name).map_err(|it| it.in_column(name))
    })
    .collect()
}

fn convert(types: &[Type], ty: &Type, name: &str) -> Result<ArrowField> {
    let attribute =
        |key: &str| ty.attributes.iter().find(|it| it.key() == key).map(|it| it.value());
    let is = |key: &str, value: &str| attribute(key) == Some(value);
    let unit = if is("iceberg.timestamp-unit", "NANOS") {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    let length = attribute("iceberg.length").and_then(|it| it.parse().ok()).filter(|it| *it > 0);
    let is_uuid = is("iceberg.binary-type", "UUID");
    let data_type = match (ty.kind(), &children(types, ty)?[..]) {
        (Kind::Struct, fields) => A::Struct(fields.to_vec().into()),
        (Kind::List, [element]) => A::List(element.clone().into()),
        (Kind::Map, [key, value]) => map_type(key.clone(), value.clone()),
        (Kind::Union, _) => return Err(Error::unsupported("Iceberg has no type for an ORC union")),
        (Kind::List | Kind::Map, _) | (_, [_, ..]) => return Err(cut_short()),
        (Kind::Boolean, _) => A::Boolean,
        (Kind::Byte, _) => A::Int8,
        (Kind::Short, _) => A::Int16,
        (Kind::Int, _) => A::Int32,
        (Kind::Long, _) if is("iceberg.long-type", "TIME") => A::Time64(TimeUnit::Microsecond),
        (Kind::Long, _) => A::Int64,
        (Kind::Float, _) => A::Float32,
        (Kind::Double, _) => A::Float64,
        (Kind::Decimal, _) => arrow_type(&T::decimal(ty.precision(), ty.scale())?)?,
        (Kind::Date, _) => A::Date32,
        (Kind::Timestamp, _) => A::Timestamp(unit, None),
        (Kind::TimestampInstant, _) => A::Timestamp(unit, Some("UTC".into())),
        (Kind::String | Kind::Varchar | Kind::Char, _) => A::Utf8,
        (Kind::Binary, _) => {
            if is_uuid { Some(16) } else { length }.map_or(A::Binary, A::FixedSizeBinary)
        }
    };
    let mark =
        is_uuid.then_some(T::Uuid).or(is("iceberg.struct-type", "VARIANT").then_some(T::Variant));
    Ok(mark.iter().fold(field(name, data_type, attribute("iceberg.id")), marked))
}

/// Returns `field` with the types to ask `orc-rust` for. [`convert_leaf`] then converts the decoded
/// arrays to the types of `field`.
pub(super) fn as_decoded(field: &ArrowField) -> ArrowField {
    with_leaves(field, &|leaf| match leaf {
        A::Timestamp(..) => NANOS,
        A::Time64(_) => A::Int64,
        A::FixedSizeBinary(_) => A::Binary,
        other => other.clone(),
    })
}

pub(super) fn with_nanos(field: &ArrowField) -> ArrowField {
    with_leaves(field, &|leaf| match leaf {
        A::Timestamp(_, zone) => A::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        other => other.clone(),
    })
}

fn with_leaves(field: &ArrowField, leaf: &dyn Fn(&A) -> A) -> ArrowField {
    field.clone().with_data_type(match field.data_type() {
        A::Struct(fields) => A::Struct(fields.iter().map(|it| with_leaves(it, leaf)).collect()),
        A::List(element) => A::List(with_leaves(element, leaf).into()),
        A::Map(entry, _) => A::Map(with_leaves(entry, leaf).into(), false),
        other => leaf(other),
    })
}

pub(super) fn convert_leaf(
    array: &ArrayRef,
    target: &A,
    truncate_nanos: bool,
    may_be_julian: bool,
) -> Result<ArrayRef> {
    let first_day = match target {
        A::Date32 if may_be_julian => min(array.as_primitive::<Date32Type>()).map(i128::from),
        A::Timestamp(..) if may_be_julian => min(array.as_primitive::<Decimal128Type>())
            .map(|it| it.div_euclid(i128::from(MICROS_PER_DAY) * 1000)),
        _ => None,
    };
    if first_day.is_some_and(|day| day < FIRST_GREGORIAN_DAY) {
        return Err(Error::invalid(
            "it has a date before 1582-10-15, which Hive and Spark store in ORC in another \
             calendar than Iceberg's; save the rows as Parquet",
        ));
    }
    let A::Timestamp(unit, _) = target else { return cast_strictly(array, target) };
    let nanos_per_tick = if *unit == TimeUnit::Nanosecond { 1 } else { 1000 };
    let ticks = array.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(|nanos| {
        if nanos % nanos_per_tick != 0 && !truncate_nanos {
            return Err(Error::invalid("it holds nanoseconds").with_remedy(Remedy::TruncateNanos));
        }
        nanos
            .div_euclid(nanos_per_tick)
            .try_into()
            .map_err(|_| Error::corrupt("a time is out of range"))
    })?;
    cast_strictly(&(Arc::new(ticks) as ArrayRef), target)
}
