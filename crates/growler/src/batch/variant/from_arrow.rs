//! Converting a user's Arrow array to variants, for a write to a variant column.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType as A, Field as ArrowField};
use growler_format::variant::{Builder, Variant};
use growler_format::{Error, PrimitiveType as T, Result, Value};

use super::unshred::ScalarColumn;
use super::{Variants, is_variant_group};
use crate::batch::{build, is_uuid};
use crate::io::failure::WithKind;

/// Converts `array` to variants. Variants are kept as they are, and text is parsed as JSON. Any
/// other value becomes a variant of the matching type, with structs and maps as objects.
pub(in crate::batch) fn to_variants(array: &ArrayRef) -> Result<ArrayRef> {
    let as_input = |error: Error| Error::invalid(error.message()).with_value("a variant");
    match array.data_type() {
        A::Dictionary(_, values) => to_variants(&cast(array, values).or_invalid()?),
        A::Utf8 | A::LargeUtf8 | A::Utf8View => {
            let texts = texts(array)?;
            build(
                &T::Variant,
                texts.iter().map(|text| text.map(|it| Value::parse(&T::Variant, it)).transpose()),
            )
        }
        group if is_variant_group(group) => {
            let variants = Variants::new(array).map_err(as_input)?;
            variants
                .iter()
                .try_for_each(|it| it?.map_or(Ok(()), Variant::check))
                .map_err(as_input)?;
            Ok(variants.into_array())
        }
        other => {
            let source = Source::new(&ArrowField::new("", other.clone(), true), array)?;
            let encode = |row: usize| {
                let mut builder = Builder::default();
                source.write(row, &mut builder).and_then(|()| builder.finish()).map_err(as_input)
            };
            let rows =
                (0..array.len()).map(|row| source.is_valid(row).then(|| encode(row)).transpose());
            Variants::from_joined(rows).map(Variants::into_array)
        }
    }
}

struct Source {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Scalars(ScalarColumn),
    Variants(Variants),
    Struct(Vec<(String, Source)>),
    List(OffsetBuffer<i32>, Box<Source>),
    Map(OffsetBuffer<i32>, StringArray, Box<Source>),
}

impl Source {
    fn new(field: &ArrowField, array: &ArrayRef) -> Result<Self> {
        let values = match array.data_type() {
            group if is_variant_group(group) => Values::Variants(Variants::new(array)?),
            A::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let sources = columns
                    .map(|(field, column)| Ok((field.name().clone(), Self::new(field, column)?)));
                Values::Struct(sources.collect::<Result<_>>()?)
            }
            A::List(item)
            | A::LargeList(item)
            | A::FixedSizeList(item, _)
            | A::ListView(item)
            | A::LargeListView(item) => {
                let list = cast(array, &A::List(item.clone())).or_invalid()?;
                let list = list.as_list::<i32>();
                Values::List(list.offsets().clone(), Box::new(Self::new(item, list.values())?))
            }
            A::Map(..) => {
                let map = array.as_map();
                let values = Self::new(&map.entries().fields()[1], map.values())?;
                Values::Map(map.offsets().clone(), texts(map.keys())?, Box::new(values))
            }
            _ => Values::Scalars(ScalarColumn::new(array, is_uuid(field))?),
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }

    fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    fn write(&self, row: usize, out: &mut Builder) -> Result<()> {
        let items = |offsets: &OffsetBuffer<i32>| offsets[row] as usize..offsets[row + 1] as usize;
        let mut parts = out.value.open();
        match &self.values {
            _ if !self.is_valid(row) => out.value.null(),
            Values::Scalars(column) => column.write(row, &mut out.value)?,
            Values::Variants(variants) => variants.get(row)?.map_or(Ok(()), |it| out.copy(it))?,
            Values::Struct(fields) => {
                for (key, field) in fields {
                    out.field(&mut parts, key);
                    field.write(row, out)?;
                }
                out.value.end_object(parts)?;
            }
            Values::Map(offsets, keys, values) => {
                for entry in items(offsets) {
                    out.field(&mut parts, keys.value(entry));
                    values.write(entry, out)?;
                }
                out.value.end_object(parts)?;
            }
            Values::List(offsets, elements) => {
                for element in items(offsets) {
                    parts.element(&out.value);
                    elements.write(element, out)?;
                }
                out.value.end_array(parts)?;
            }
        }
        Ok(())
    }
}

fn texts(array: &dyn Array) -> Result<StringArray> {
    let strictly = arrow::compute::CastOptions { safe: false, ..Default::default() };
    Ok(arrow::compute::cast_with_options(array, &A::Utf8, &strictly)
        .or_invalid()?
        .as_string()
        .clone())
}
