//! Writing NaN and the infinities as JSON strings, as `growler scan` does. Arrow's own encoder
//! would write null.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder};
use serde::Serialize;

#[derive(Debug)]
pub(crate) struct Floats;

impl EncoderFactory for Floats {
    fn make_default_encoder<'a>(
        &self,
        _field: &'a FieldRef,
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
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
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
