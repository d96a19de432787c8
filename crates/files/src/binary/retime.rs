//! Applying the time options, such as `epoch` and `timezone`, to Arrow arrays at any depth. Numbers
//! become times, and times are converted to or from a time zone.

use std::sync::Arc;

use growler::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListArray, MapArray, RecordBatch, RecordBatchOptions,
    StructArray,
};
use growler::arrow::compute::{cast, take};
use growler::arrow::datatypes::{
    DataType as A, FieldRef, Fields, Int64Type, Schema as ArrowSchema, TimeUnit,
};
use growler::arrow::util::display::array_value_to_string;
use growler::{Error, Field, PrimitiveType as T, Result, Schema, Type, Value, arrow_field};

use crate::times::{Time, TimeRules, has_dates};

/// Applies `rules` to the values in `batch` whose type in the table's `fields` is a date or a
/// timestamp. All other conversions are left to the write.
pub(super) fn retimed(
    batch: &RecordBatch,
    fields: &[Field],
    rules: &TimeRules,
) -> Result<RecordBatch> {
    let (names, arrays) = children(batch.schema_ref().fields(), batch.columns(), fields, rules)?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(ArrowSchema::new(names).into(), arrays, &options)
        .map_err(Error::invalid)
}

fn children(
    own: &Fields,
    arrays: &[ArrayRef],
    fields: &[Field],
    rules: &TimeRules,
) -> Result<(Fields, Vec<ArrayRef>)> {
    let children = own.iter().zip(arrays).enumerate().map(|(index, (own, array))| {
        let guess = fields.get(index).filter(|field| field.name == *own.name());
        match guess.or_else(|| Some(&fields[Schema::position(fields, own.name()).ok()??])) {
            Some(field) => child(own, array, field, rules),
            None => Ok((own.clone(), array.clone())),
        }
    });
    let (own, arrays): (Vec<_>, _) = children.collect::<Result<_>>()?;
    Ok((own.into(), arrays))
}

fn child(
    own: &FieldRef,
    array: &ArrayRef,
    field: &Field,
    rules: &TimeRules,
) -> Result<(FieldRef, ArrayRef)> {
    if !holds_dates(&field.ty) {
        return Ok((own.clone(), array.clone()));
    }
    let array = column(array, field, rules).map_err(|error| error.in_column(&field.name))?;
    Ok((own.as_ref().clone().with_data_type(array.data_type().clone()).into(), array))
}

fn holds_dates(ty: &Type) -> bool {
    ty.as_primitive().map_or_else(|| ty.children().iter().any(|it| holds_dates(&it.ty)), has_dates)
}

fn column(array: &ArrayRef, field: &Field, rules: &TimeRules) -> Result<ArrayRef> {
    let as_type = |ty: &A| column(&cast(array, ty).map_err(Error::invalid)?, field, rules);
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), &field.ty) {
        (A::Dictionary(_, values), _) => as_type(values)?,
        (A::RunEndEncoded(_, values), _) => as_type(values.data_type())?,
        (
            A::LargeList(item)
            | A::FixedSizeList(item, _)
            | A::ListView(item)
            | A::LargeListView(item),
            _,
        ) => as_type(&A::List(item.clone()))?,
        (A::Struct(own), Type::Struct(fields)) => {
            let (own, arrays) = children(own, array.as_struct().columns(), fields, rules)?;
            Arc::new(
                StructArray::try_new_with_length(own, arrays, nulls, array.len())
                    .map_err(Error::invalid)?,
            )
        }
        (A::List(item), Type::List(element)) => {
            let list = compacted(array)?;
            let list = list.as_list::<i32>();
            let (item, values) = child(item, list.values(), element, rules)?;
            Arc::new(
                ListArray::try_new(item, list.offsets().clone(), values, nulls)
                    .map_err(Error::invalid)?,
            )
        }
        (A::Map(entries, is_sorted), Type::Map(entry)) => {
            let map = compacted(array)?;
            let map = map.as_map();
            let parts = map.entries().fields().iter().zip(map.entries().columns()).zip(&**entry);
            let parts = parts.map(|((own, array), field)| child(own, array, field, rules));
            let pairs = StructArray::from(parts.collect::<Result<Vec<_>>>()?);
            let entries = entries.as_ref().clone().with_data_type(pairs.data_type().clone());
            let map =
                MapArray::try_new(entries.into(), map.offsets().clone(), pairs, nulls, *is_sorted);
            Arc::new(map.map_err(Error::invalid)?)
        }
        (_, Type::Primitive(ty)) => leaf(array, field, ty, rules)?.unwrap_or_else(|| array.clone()),
        _ => array.clone(),
    })
}

/// Copies a list or map array, keeping only the items of its own rows. A sliced array still holds
/// the items of the rows outside the slice.
fn compacted(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = Int64Array::from_iter_values(0..array.len() as i64);
    take(array, &rows, None).map_err(Error::invalid)
}

/// Converts a column of primitive values to `ty`, or returns `None` if no rule applies to it.
fn leaf(array: &ArrayRef, field: &Field, ty: &T, rules: &TimeRules) -> Result<Option<ArrayRef>> {
    let source = array.data_type();
    let stored = |value: Value| i64::try_from(value.as_ref().as_integer()?).ok();
    let counts: Int64Array = match source {
        _ if source.is_numeric() || (source.is_string() && rules.is_any_given()) => {
            let texts = cast(array, &A::Utf8).map_err(Error::invalid)?;
            let read = |text: &str| match Time::of_iso(text) {
                Some(time) => rules.store(ty, time, || text.to_owned()),
                None => rules.number(ty, text).unwrap_or_else(|| Value::parse(ty, text)),
            };
            let values = texts.as_string::<i32>().iter().map(|text| text.map(read).transpose());
            values.map(|value| Ok(value?.and_then(stored))).collect::<Result<_>>()?
        }
        A::Timestamp(..) | A::Date32 | A::Date64 if rules.has_zone() => {
            let unit = match source {
                A::Date32 => 86_400_000_000_000,
                A::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
                A::Timestamp(TimeUnit::Microsecond, _) => 1000,
                A::Timestamp(TimeUnit::Nanosecond, _) => 1,
                _ => 1_000_000,
            };
            let time =
                if let A::Timestamp(_, Some(_)) = source { Time::Instant } else { Time::Local };
            let counts = cast(array, &A::Int64).map_err(Error::invalid)?;
            let values =
                counts.as_primitive::<Int64Type>().iter().enumerate().map(|(row, count)| {
                    let shown = || array_value_to_string(array, row).unwrap_or_default();
                    let value =
                        count.map(|count| rules.store(ty, time(i128::from(count) * unit), shown));
                    Ok(value.transpose()?.and_then(stored))
                });
            values.collect::<Result<_>>()?
        }
        _ => return Ok(None),
    };
    cast(&counts, arrow_field(field)?.data_type()).map(Some).map_err(Error::invalid)
}
