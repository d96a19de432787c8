//! Writing NaN, the infinities, uuids, variants and geospatial values to JSON as `growler scan`
//! does. Arrow's own encoder would write null for NaN and the infinities, and bytes for the rest.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder};
use growler::Variants;
use growler_files::texts;
use serde::Serialize;

#[derive(Debug)]
pub(crate) struct JsonValues;

impl EncoderFactory for JsonValues {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 => {
                Box::new(Values { floats: array.as_primitive::<Float32Type>().values() })
            }
            DataType::Float64 => {
                Box::new(Values { floats: array.as_primitive::<Float64Type>().values() })
            }
            _ if has_own_text(field) => {
                let texts =
                    texts(field, array).map_err(|it| ArrowError::ExternalError(it.into()))?;
                Box::new(Texts { texts, are_json: Variants::is_marked(field) })
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// Whether the field holds uuids, variants or geospatial values, which Arrow would show as bytes.
pub(crate) fn has_own_text(field: &FieldRef) -> bool {
    match (field.extension_type_name(), field.data_type()) {
        (Some("arrow.uuid"), DataType::FixedSizeBinary(16))
        | (Some("geoarrow.wkb"), DataType::Binary) => true,
        _ => Variants::is_marked(field),
    }
}

struct Texts {
    texts: Vec<Option<String>>,
    are_json: bool,
}

impl Encoder for Texts {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match &self.texts[row] {
            Some(json) if self.are_json => out.extend_from_slice(json.as_bytes()),
            text => drop(serde_json::to_writer(out, text)),
        }
    }
}

struct Values<'a, F> {
    floats: &'a [F],
}

impl<F: Copy + Into<f64> + Serialize> Encoder for Values<'_, F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        let _ = match self.floats[row].into() {
            f64::INFINITY => serde_json::to_writer(out, "Infinity"),
            f64::NEG_INFINITY => serde_json::to_writer(out, "-Infinity"),
            value if value.is_nan() => serde_json::to_writer(out, "NaN"),
            _ => serde_json::to_writer(out, &self.floats[row]),
        };
    }
}
