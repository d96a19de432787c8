//! Converting between variants and JSON text.

use jiter::{Jiter, JiterError, Peek};

use super::{Builder, Contents, Encoder, Variant, deeper};
use crate::types::PrimitiveType as T;
use crate::value::{Decimal, ValueRef};
use crate::{Error, Result};

/// Encodes JSON text as metadata followed by a value, which [`Variant::from_joined`] reads.
///
/// As in Spark, a number becomes an integer or a decimal with all its digits, or a double if it has
/// an exponent. A number that cannot be stored without loss is refused.
pub fn from_json(text: &str) -> Result<Vec<u8>> {
    let mut json = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    let mut builder = Builder::default();
    let first = json.peek().map_err(malformed)?;
    read(&mut json, first, &mut builder, 0)?;
    json.finish().map_err(malformed)?;
    builder.finish()
}

fn read(json: &mut Jiter<'_>, first: Peek, out: &mut Builder, depth: usize) -> Result<()> {
    let mut parts = out.value.open();
    match first {
        Peek::Object => {
            let depth = deeper(depth)?;
            let mut next = json.known_object().map_err(malformed)?;
            while let Some(key) = next {
                out.field(&mut parts, key.to_owned());
                let first = json.peek().map_err(malformed)?;
                read(json, first, out, depth)?;
                next = json.next_key().map_err(malformed)?;
            }
            out.value.end_object(parts)
        }
        Peek::Array => {
            let depth = deeper(depth)?;
            let mut next = json.known_array().map_err(malformed)?;
            while let Some(first) = next {
                parts.element(&out.value);
                read(json, first, out, depth)?;
                next = json.array_step().map_err(malformed)?;
            }
            out.value.end_array(parts)
        }
        _ => read_scalar(json, first, &mut out.value),
    }
}

fn read_scalar(json: &mut Jiter<'_>, first: Peek, out: &mut Encoder) -> Result<()> {
    match first {
        Peek::Null => json.known_null().map(|()| out.null()).map_err(malformed),
        Peek::True | Peek::False => {
            out.scalar(&T::Boolean, ValueRef::Boolean(json.known_bool(first).map_err(malformed)?))
        }
        Peek::String => {
            out.scalar(&T::String, ValueRef::Bytes(json.known_str().map_err(malformed)?.as_bytes()))
        }
        _ => number(
            &String::from_utf8_lossy(json.known_number_bytes(first).map_err(malformed)?),
            out,
        ),
    }
}

fn number(text: &str, out: &mut Encoder) -> Result<()> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let unscaled = whole.chars().chain(fraction.chars()).collect::<String>().parse::<i128>();
    match unscaled {
        // Store negative zero as a double, since integers and decimals have none.
        Ok(0) if text.starts_with('-') => {}
        Ok(unscaled) if unscaled.unsigned_abs() < 10_u128.pow(38) && fraction.len() <= 38 => {
            return out.exact_number(unscaled, fraction.len() as u8);
        }
        _ => {}
    }
    let double: f64 = text.parse().map_err(Error::invalid)?;
    let is_kept = match text.parse::<Decimal>() {
        // Only NaN and the infinities fail to parse as a decimal.
        Err(_) => true,
        // Accept up to 17 significant digits, since programs may write a double with that many even
        // when fewer would do.
        Ok(exact) if double.is_normal() && exact.significant_digits() <= 17 => true,
        Ok(exact) => format!("{double:e}").parse().is_ok_and(|nearest: Decimal| nearest == exact),
    };
    match is_kept {
        true => out.scalar(&T::Double, ValueRef::Float(double)),
        false => Err(Error::invalid(format!(
            "a variant holds 38 digits or a double, and {text} is neither; put it in quotes"
        ))),
    }
}

fn malformed(JiterError { error_type, index }: JiterError) -> Error {
    Error::invalid(format!("it is not valid JSON: {error_type} at character {}", index + 1))
}

impl Variant<'_> {
    /// Formats the variant as JSON. Dates, times, UUIDs, bytes, NaN and the infinities become
    /// strings.
    pub fn to_json(self) -> Result<String> {
        let mut json = Vec::new();
        self.write_json(&mut json, 0)?;
        String::from_utf8(json).map_err(Error::corrupt)
    }

    fn write_json(self, out: &mut Vec<u8>, depth: usize) -> Result<()> {
        let (items, brackets) = match self.contents()? {
            Contents::Object(fields) => (fields, b"{}"),
            Contents::Array(elements) => (elements, b"[]"),
            Contents::Scalar(ty, value) => return write_scalar(&ty, value, out),
            Contents::Null => {
                out.extend_from_slice(b"null");
                return Ok(());
            }
        };
        let depth = deeper(depth)?;
        out.push(brackets[0]);
        for (position, item) in items.enumerate() {
            let item = item?;
            out.extend((position > 0).then_some(b','));
            if brackets == b"{}" {
                serde_json::to_writer(&mut *out, item.key).map_err(Error::invalid)?;
                out.push(b':');
            }
            item.value.write_json(out, depth)?;
        }
        out.push(brackets[1]);
        Ok(())
    }
}

fn write_scalar(ty: &T, value: ValueRef<'_>, out: &mut Vec<u8>) -> Result<()> {
    match (ty, value) {
        (T::Boolean | T::Int | T::Long | T::Decimal { .. }, _) => value.write_text(ty, out),
        (_, ValueRef::Float(number)) if number.is_finite() => value.write_text(ty, out),
        _ => serde_json::to_writer(out, &value.to_text(ty)).map_err(Error::invalid)?,
    }
    Ok(())
}
