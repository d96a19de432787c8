//! Parsing and formatting single values, as text and in the spec's JSON form.

use serde_json::Value as Json;
use uuid::Uuid;

use super::{Decimal, Value, ValueRef, decimal, geometry, time, variant};
use crate::types::PrimitiveType as T;
use crate::{Error, Result};

impl Value {
    /// Reads `text` as a value of `ty`. Nothing is rounded, except to the nearest `float` or
    /// `double`. Times are ISO 8601, bytes are hexadecimal and a variant is JSON. A geospatial
    /// value is well-known text, or WKB in hexadecimal.
    pub fn parse(ty: &T, text: &str) -> Result<Self> {
        let refuse = |why: &str| Error::invalid(format!("`{text}` {why} {ty}")).with_value(text);
        if ty.integer_range().is_some() {
            let (stored, exact) = Self::parse_floor(ty, text)?;
            let value =
                Self::from_integer(ty, stored).ok_or_else(|| refuse("is outside the range of"))?;
            return if exact { Ok(value) } else { Err(refuse("has more digits than fit")) };
        }
        let spells_infinity = || !text.contains(|c: char| c.is_ascii_digit());
        let value = match ty {
            T::String => Some(text.into()),
            T::Boolean => text.to_ascii_lowercase().parse().ok().map(Self::Boolean),
            T::Float => text.parse::<f32>().ok().map(|value| Self::Float(value.into())),
            T::Double => text.parse().ok().map(Self::Float),
            T::Uuid => Uuid::try_parse(text).ok().map(|uuid| Self::Bytes(uuid.into_bytes().into())),
            T::Fixed(length) => {
                from_hex(text).filter(|bytes| bytes.len() == *length as usize).map(Self::Bytes)
            }
            T::Binary => from_hex(text).map(Self::Bytes),
            T::Variant => {
                Some(Self::Bytes(variant::from_json(text).map_err(|it| it.with_value(text))?))
            }
            T::Geometry { .. } | T::Geography { .. } => {
                let wkb = from_hex(text).map(|wkb| geometry::check(&wkb).map(|()| wkb));
                let wkb = wkb.unwrap_or_else(|| geometry::from_wkt(text));
                Some(Self::Bytes(wkb.map_err(|error| error.with_value(text))?))
            }
            _ => None,
        };
        let is_infinite = |value: &Self| matches!(value, Self::Float(float) if float.is_infinite());
        let in_range = value.filter(|value| !is_infinite(value) || spells_infinity());
        in_range.ok_or_else(|| not_a(ty, text))
    }

    /// Parses `text` for a type that is [stored as an integer](T::integer_range), rounding down.
    /// Returns the integer, and true if no rounding was needed. The integer may be outside the
    /// type's range.
    pub fn parse_floor(ty: &T, text: &str) -> Result<(i128, bool)> {
        let in_units = |nanos: i128, unit: i128| match i64::try_from(nanos) {
            // A 64-bit division is several times faster, and nearly all times fit in 64 bits.
            Ok(nanos) => (nanos.div_euclid(unit as i64).into(), nanos % unit as i64 == 0),
            Err(_) => (nanos.div_euclid(unit), nanos % unit == 0),
        };
        let at_scale = |scale: u8| Some(text.parse::<Decimal>().ok()?.floor_at_scale(scale));
        match ty {
            T::Int | T::Long => {
                text.parse().ok().map(|whole| (whole, true)).or_else(|| at_scale(0))
            }
            T::Decimal { scale, .. } => at_scale(*scale),
            T::Date => time::parse_instant(text).map(|nanos| in_units(nanos, time::NANOS_PER_DAY)),
            T::Time => time::parse_time(text).map(|nanos| in_units(nanos, 1000)),
            _ => ty.ticks_per_microsecond().and_then(|ticks| {
                Some(in_units(time::parse_instant(text)?, (1000 / ticks).into()))
            }),
        }
        .ok_or_else(|| not_a(ty, text))
    }

    /// Reads a value of `ty` from the spec's JSON form, which is how column defaults are stored.
    pub fn from_json(ty: &T, json: &Json) -> Result<Self> {
        match json {
            Json::String(text) => Self::parse(ty, text),
            other => Self::parse(ty, &other.to_string()),
        }
    }
}

impl ValueRef<'_> {
    /// Formats the value as text that [`Value::parse`] reads back.
    pub fn to_text(self, ty: &T) -> String {
        let mut text = Vec::new();
        self.write_text(ty, &mut text);
        String::from_utf8(text).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into())
    }

    /// Like [`Self::to_text`], but appends the text to `out`, which is faster for many values. A
    /// string's bytes are copied as they are, even if they are not UTF-8.
    pub fn write_text(self, ty: &T, out: &mut Vec<u8>) {
        let mut write = |text: &str| out.extend_from_slice(text.as_bytes());
        let of_micros = |it: i64| (it.div_euclid(1_000_000), it.rem_euclid(1_000_000) * 1000);
        let of_nanos = |it: i64| (it.div_euclid(1_000_000_000), it.rem_euclid(1_000_000_000));
        // `zmij` is several times faster than `{:?}`, but the two differ in when and how they write
        // an exponent. So use `zmij` only for zero and this range, where neither writes one.
        let is_everyday = |value: f64| value == 0.0 || (1e-3..1e12).contains(&value.abs());
        match (self, ty) {
            (Self::Boolean(value), _) => write(if value { "true" } else { "false" }),
            (Self::Integer(day), T::Date) => time::write_date(day, out),
            (Self::Integer(micros), T::Time) => {
                let (seconds, nanos) = of_micros(micros);
                time::write_time(seconds, nanos, out)
            }
            (Self::Integer(value), _) => {
                let (seconds, nanos) = match ty.ticks_per_microsecond() {
                    None => return write(itoa::Buffer::new().format(value)),
                    Some(1) => of_micros(value),
                    Some(_) => of_nanos(value),
                };
                time::write_instant(seconds, nanos, out);
                if matches!(ty, T::Timestamptz | T::TimestamptzNs) {
                    out.extend_from_slice(b"+00:00");
                }
            }
            (Self::Float(value), T::Float) if is_everyday(value) => {
                write(zmij::Buffer::new().format_finite(value as f32))
            }
            (Self::Float(value), _) if is_everyday(value) => {
                write(zmij::Buffer::new().format_finite(value))
            }
            (Self::Float(f64::INFINITY), _) => write("Infinity"),
            (Self::Float(f64::NEG_INFINITY), _) => write("-Infinity"),
            (Self::Float(value), T::Float) => write(&format!("{:?}", value as f32)),
            (Self::Float(value), _) => write(&format!("{value:?}")),
            (Self::Decimal(unscaled), _) => {
                let scale = if let T::Decimal { scale, .. } = ty { *scale } else { 0 };
                write(if unscaled < 0 { "-" } else { "" });
                let mut digits = itoa::Buffer::new();
                decimal::write_with_point(digits.format(unscaled.unsigned_abs()), scale.into(), out)
            }
            (Self::Bytes(bytes), T::String) => out.extend_from_slice(bytes),
            (Self::Bytes(bytes), T::Variant)
                if let Ok(json) =
                    variant::Variant::from_joined(bytes).and_then(|it| it.to_json()) =>
            {
                write(&json)
            }
            (Self::Bytes(bytes), _)
                if ty.is_geospatial()
                    && let Ok(text) = geometry::to_wkt(bytes) =>
            {
                write(&text)
            }
            (Self::Bytes(bytes), _) => match Uuid::from_slice(bytes) {
                Ok(uuid) if *ty == T::Uuid => {
                    write(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
                }
                _ => {
                    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                    out.extend(nibbles.map(|it| b"0123456789abcdef"[usize::from(it)]))
                }
            },
        }
    }

    /// Returns the value in the spec's JSON form. NaN and the infinities become strings, since JSON
    /// has no numbers for them.
    pub fn to_json(self, ty: &T) -> Json {
        match (self, ty) {
            (Self::Boolean(value), _) => value.into(),
            (Self::Integer(value), T::Int | T::Long) => value.into(),
            (Self::Float(value), _) if value.is_finite() => {
                self.to_text(ty).parse().unwrap_or(value).into()
            }
            _ => self.to_text(ty).into(),
        }
    }
}

fn not_a(ty: &T, text: &str) -> Error {
    let example = match ty {
        T::Date => ", such as 2026-03-14",
        T::Time => ", such as 09:30:00",
        _ if ty.ticks_per_microsecond().is_some() => {
            ", such as 2026-03-14 or 2026-03-14T09:30:00+01:00"
        }
        _ => "",
    };
    Error::invalid(format!("`{text}` is not a valid {ty}{example}")).with_value(text)
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let pairs = text.as_bytes().chunks(2);
    pairs.map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?)).collect()
}
