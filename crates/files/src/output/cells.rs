//! Writing the values of an Arrow array as text or JSON. A load or a filter parses that text back
//! to the same values.
//!
//! A SQL query can also return types that Iceberg lacks. Their values get Arrow's own formatting.

use std::sync::{Arc, LazyLock};

use growler::arrow::array::{Array, AsArray, StringArray};
use growler::arrow::buffer::NullBuffer;
use growler::arrow::datatypes::{
    ArrowPrimitiveType, DataType as A, Date32Type, Decimal128Type, Field, FieldRef, Float32Type,
    Float64Type, Int32Type, Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use growler::arrow::error::ArrowError;
use growler::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder,
};
use growler::arrow::util::display::{ArrayFormatter, FormatOptions};
use growler::{Error, Result, Variants, geometry};
use growler_format::{PrimitiveType as T, ValueRef};

/// The options for JSON output. Arrow's encoder lays out the structs, and [`Factory`] supplies the
/// encoders for the values in them.
pub(super) static JSON: LazyLock<EncoderOptions> = LazyLock::new(|| {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Factory))
});

/// One column, ready to be written.
pub(super) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

type Getter<'a> = Box<dyn Fn(usize) -> ValueRef<'a> + 'a>;

enum Values<'a> {
    Primitive(T, Getter<'a>),
    /// A struct, list or map, whose text is JSON.
    Nested(NullableEncoder<'a>),
    /// Variants, as JSON.
    Json(StringArray),
    /// Geospatial values as well-known text, and values of a type that Iceberg lacks.
    Formatted(StringArray),
}

impl<'a> Cells<'a> {
    pub(super) fn new(field: &'a FieldRef, array: &'a dyn Array) -> Result<Self> {
        Self::try_new(field, array).map_err(|error| Error::invalid(error).in_column(field.name()))
    }

    fn try_new(field: &'a FieldRef, array: &'a dyn Array) -> Result<Self, ArrowError> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let external = |error: Error| ArrowError::ExternalError(error.into());
        let values = match primitive(field, array) {
            _ if Variants::is_marked(field) => {
                Values::Json(Variants::new(array).and_then(|it| it.to_json()).map_err(external)?)
            }
            _ if let Some(wkb) = array
                .as_binary_opt::<i32>()
                .filter(|_| field.extension_type_name() == Some("geoarrow.wkb")) =>
            {
                let texts = wkb.iter().map(|wkb| wkb.map(geometry::to_wkt).transpose());
                Values::Formatted(texts.collect::<Result<_>>().map_err(external)?)
            }
            Some((ty, getter)) => Values::Primitive(ty, getter),
            None if matches!(array.data_type(), A::Struct(_) | A::List(_) | A::Map(..)) => {
                Values::Nested(make_encoder(field, array, &JSON)?)
            }
            None => {
                let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
                let texts =
                    (0..array.len()).map(|row| formatter.value(row).try_to_string().map(Some));
                Values::Formatted(texts.collect::<Result<_, _>>()?)
            }
        };
        Ok(Self { nulls, values })
    }

    /// The values' Iceberg type, if they have a primitive one.
    pub(super) fn ty(&self) -> Option<&T> {
        match &self.values {
            Values::Primitive(ty, _) => Some(ty),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the text of a value that is not null.
    #[inline]
    pub(super) fn write_text(&mut self, row: usize, out: &mut Vec<u8>) {
        match &mut self.values {
            Values::Primitive(ty, value) => value(row).write_text(ty, out),
            Values::Nested(encoder) => encoder.encode(row, out),
            Values::Json(texts) | Values::Formatted(texts) => {
                out.extend_from_slice(texts.value(row).as_bytes())
            }
        }
    }

    /// Appends the text of a value as a JSON string.
    fn write_string(&mut self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.push(b'"');
        self.write_text(row, out);
        if out[start + 1..].iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            let text = out.split_off(start + 1);
            out.truncate(start);
            // Writing to memory cannot fail.
            _ = serde_json::to_writer(out, &String::from_utf8_lossy(&text));
        } else {
            out.push(b'"');
        }
    }
}

/// Writes booleans and finite numbers without quotes. Decimals are written as strings, since many
/// readers would round them as numbers.
impl Encoder for Cells<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let is_bare = match &self.values {
            Values::Primitive(T::Boolean | T::Int | T::Long, _)
            | Values::Nested(_)
            | Values::Json(_) => true,
            Values::Primitive(T::Float | T::Double, value) => {
                matches!(value(row), ValueRef::Float(it) if it.is_finite())
            }
            _ => false,
        };
        if is_bare { self.write_text(row, out) } else { self.write_string(row, out) }
    }
}

#[derive(Debug)]
struct Factory;

impl EncoderFactory for Factory {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            _ if Variants::is_marked(field) => Box::new(Cells::try_new(field, array)?),
            A::Struct(_) | A::LargeList(_) | A::Dictionary(..) => return Ok(None),
            A::List(element) => {
                let list = array.as_list::<i32>();
                Box::new(ListEncoder {
                    offsets: list.offsets(),
                    elements: make_encoder(element, list.values(), options)?,
                })
            }
            other if other.is_integer() => return Ok(None),
            A::Map(..) => {
                let map = array.as_map();
                let part = |at: usize| {
                    Cells::try_new(&map.entries().fields()[at], map.entries().column(at))
                };
                Box::new(MapEncoder { offsets: map.offsets(), keys: part(0)?, values: part(1)? })
            }
            _ => Box::new(Cells::try_new(field, array)?),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

/// Writes a list. Arrow's own encoder is unsuitable: it encodes the elements with the list's field
/// instead of their own, which loses their extension type.
struct ListEncoder<'a> {
    offsets: &'a [i32],
    elements: NullableEncoder<'a>,
}

impl Encoder for ListEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let elements = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        out.push(b'[');
        for element in elements.clone() {
            out.extend((element > elements.start).then_some(b','));
            match self.elements.is_null(element) {
                true => out.extend_from_slice(b"null"),
                false => self.elements.encode(element, out),
            }
        }
        out.push(b']');
    }
}

/// Writes a map as an object. Arrow's own encoder takes only strings as keys.
struct MapEncoder<'a> {
    offsets: &'a [i32],
    keys: Cells<'a>,
    values: Cells<'a>,
}

impl Encoder for MapEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let pairs = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        out.push(b'{');
        for pair in pairs.clone() {
            out.extend((pair > pairs.start).then_some(b','));
            self.keys.write_string(pair, out);
            out.push(b':');
            match self.values.is_null(pair) {
                true => out.extend_from_slice(b"null"),
                false => self.values.encode(pair, out),
            }
        }
        out.push(b'}');
    }
}

/// Returns the Iceberg type of an array and a way to get its values, or `None` if the array is not of
/// a primitive Iceberg type.
fn primitive<'a>(field: &Field, array: &'a dyn Array) -> Option<(T, Getter<'a>)> {
    use ValueRef::{Boolean, Bytes, Decimal, Float, Integer};

    fn each<'a, P: ArrowPrimitiveType>(
        array: &'a dyn Array,
        value: impl Fn(P::Native) -> ValueRef<'a> + 'a,
    ) -> Getter<'a> {
        let values = array.as_primitive::<P>().values();
        Box::new(move |row| value(values[row]))
    }
    fn with<'a, V>(array: &'a V, value: impl Fn(&'a V, usize) -> ValueRef<'a> + 'a) -> Getter<'a> {
        Box::new(move |row| value(array, row))
    }
    let is_utc = |zone: Option<&str>| matches!(zone, None | Some("UTC" | "+00:00"));
    Some(match array.data_type() {
        A::Boolean => (T::Boolean, with(array.as_boolean(), |it, row| Boolean(it.value(row)))),
        A::Int32 => (T::Int, each::<Int32Type>(array, |it| Integer(it.into()))),
        A::Int64 => (T::Long, each::<Int64Type>(array, Integer)),
        A::Float32 => (T::Float, each::<Float32Type>(array, |it| Float(it.into()))),
        A::Float64 => (T::Double, each::<Float64Type>(array, Float)),
        A::Decimal128(precision, scale) => {
            let ty = T::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? };
            (ty, each::<Decimal128Type>(array, Decimal))
        }
        A::Date32 => (T::Date, each::<Date32Type>(array, |it| Integer(it.into()))),
        A::Time64(TimeUnit::Microsecond) => {
            (T::Time, each::<Time64MicrosecondType>(array, Integer))
        }
        A::Timestamp(TimeUnit::Nanosecond, zone) if is_utc(zone.as_deref()) => {
            let ty = if zone.is_some() { T::TimestamptzNs } else { T::TimestampNs };
            (ty, each::<TimestampNanosecondType>(array, Integer))
        }
        A::Timestamp(TimeUnit::Microsecond, zone) if is_utc(zone.as_deref()) => {
            let ty = if zone.is_some() { T::Timestamptz } else { T::Timestamp };
            (ty, each::<TimestampMicrosecondType>(array, Integer))
        }
        A::Utf8 => {
            (T::String, with(array.as_string::<i32>(), |it, row| Bytes(it.value(row).as_bytes())))
        }
        A::LargeUtf8 => {
            (T::String, with(array.as_string::<i64>(), |it, row| Bytes(it.value(row).as_bytes())))
        }
        A::Utf8View => {
            (T::String, with(array.as_string_view(), |it, row| Bytes(it.value(row).as_bytes())))
        }
        A::Binary => (T::Binary, with(array.as_binary::<i32>(), |it, row| Bytes(it.value(row)))),
        A::FixedSizeBinary(_) => {
            let ty =
                if field.extension_type_name() == Some("arrow.uuid") { T::Uuid } else { T::Binary };
            (ty, with(array.as_fixed_size_binary(), |it, row| Bytes(it.value(row))))
        }
        _ => return None,
    })
}

/// Returns each value of a column as the text that CSV would hold, or `None` for null. A struct, list,
/// map or variant is JSON.
pub fn texts(field: &FieldRef, array: &dyn Array) -> Result<Vec<Option<String>>> {
    let mut cells = Cells::new(field, array)?;
    let text = |row: usize| {
        (!cells.is_null(row)).then(|| {
            let mut text = Vec::new();
            cells.write_text(row, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        })
    };
    Ok((0..array.len()).map(text).collect())
}
