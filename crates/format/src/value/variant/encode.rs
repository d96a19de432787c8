//! Encoding variants.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{ARRAY, Contents, OBJECT, SHORT_STRING, Variant, deeper};
use crate::types::PrimitiveType as T;
use crate::value::ValueRef;
use crate::{Error, Result};

/// Encodes the value part of a variant. The caller supplies the key ids, from metadata that is kept
/// elsewhere.
#[derive(Debug, Default)]
pub struct Encoder {
    /// The bytes so far.
    pub bytes: Vec<u8>,
}

/// An object or array whose items are being encoded.
#[derive(Debug)]
pub struct Parts<'k> {
    start: usize,
    items: Vec<Part<'k>>,
}

#[derive(Debug)]
struct Part<'k> {
    key: Cow<'k, str>,
    key_id: usize,
    offset: usize,
}

impl<'k> Parts<'k> {
    /// Starts a field of this object. The next value added to `encoder` is the field's value.
    /// `key_id` is the key's position in the metadata.
    pub fn field(&mut self, encoder: &Encoder, key: impl Into<Cow<'k, str>>, key_id: usize) {
        self.items.push(Part { key: key.into(), key_id, offset: encoder.bytes.len() - self.start });
    }

    /// Starts an element of this array. The next value added to `encoder` is the element.
    pub fn element(&mut self, encoder: &Encoder) {
        self.field(encoder, "", 0);
    }

    /// Whether there is no item yet.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

impl Encoder {
    /// Adds JSON's `null`.
    pub fn null(&mut self) {
        self.bytes.push(0);
    }

    /// Adds an integer in the fewest bytes that hold it, but in at least `least_bytes`.
    pub fn integer(&mut self, number: i64, least_bytes: usize) {
        let needed = 16 - ValueRef::sign_padding(number.into());
        let width = needed.max(least_bytes).next_power_of_two().min(8);
        self.primitive(3 + width.ilog2() as u8, &number.to_le_bytes()[..width]);
    }

    /// Adds a value of the Iceberg type `ty`.
    pub fn scalar(&mut self, ty: &T, value: ValueRef<'_>) -> Result<()> {
        let id = match (ty, value) {
            (_, ValueRef::Boolean(is_true)) => {
                self.primitive(if is_true { 1 } else { 2 }, &[]);
                return Ok(());
            }
            (T::Decimal { precision, scale }, ValueRef::Decimal(unscaled)) => {
                let (id, width) = match precision {
                    ..=9 => (8, 4),
                    10..=18 => (9, 8),
                    _ => (10, 16),
                };
                self.primitive(id, &[*scale]);
                self.bytes.extend_from_slice(&unscaled.to_le_bytes()[..width]);
                return Ok(());
            }
            (T::String | T::Binary | T::Fixed(_), ValueRef::Bytes(bytes)) => {
                match (ty, length(bytes.len())?) {
                    (T::String, short @ ..64) => self.bytes.push((short as u8) << 2 | SHORT_STRING),
                    (T::String, long) => self.primitive(16, &long.to_le_bytes()),
                    (_, length) => self.primitive(15, &length.to_le_bytes()),
                }
                self.bytes.extend_from_slice(bytes);
                return Ok(());
            }
            (T::Int, _) => 5,
            (T::Long, _) => 6,
            (T::Double, _) => 7,
            (T::Date, _) => 11,
            (T::Timestamptz, _) => 12,
            (T::Timestamp, _) => 13,
            (T::Float, _) => 14,
            (T::Time, _) => 17,
            (T::TimestamptzNs, _) => 18,
            (T::TimestampNs, _) => 19,
            (T::Uuid, _) => 20,
            _ => return Err(Error::invalid(format!("a variant cannot hold a {ty}"))),
        };
        self.primitive(id, &value.to_bytes(ty));
        Ok(())
    }

    /// Adds `unscaled` divided by ten to the power `scale`, in the smallest type that holds it.
    pub(super) fn exact_number(&mut self, unscaled: i128, scale: u8) -> Result<()> {
        if let (Ok(whole), 0) = (i64::try_from(unscaled), scale) {
            self.integer(whole, 1);
            return Ok(());
        }
        let digits = unscaled.unsigned_abs().checked_ilog10().map_or(1, |it| it as u8 + 1);
        self.scalar(
            &T::Decimal { precision: digits.max(scale), scale },
            ValueRef::Decimal(unscaled),
        )
    }

    /// Starts an object or array.
    pub fn open<'k>(&self) -> Parts<'k> {
        Parts { start: self.bytes.len(), items: Vec::new() }
    }

    /// Ends an object. Fails if it has a key twice.
    pub fn end_object(&mut self, mut fields: Parts<'_>) -> Result<()> {
        fields.items.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        if let Some(pair) = fields.items.windows(2).find(|pair| pair[0].key == pair[1].key) {
            return Err(Error::invalid(format!("the key `{}` is there twice", pair[0].key)));
        }
        self.end(fields, OBJECT)
    }

    /// Ends an array.
    pub fn end_array(&mut self, elements: Parts<'_>) -> Result<()> {
        self.end(elements, ARRAY)
    }

    /// Inserts the header of an object or array before its items, now that their sizes are known.
    fn end(&mut self, Parts { start, items }: Parts<'_>, kind: u8) -> Result<()> {
        let size = self.bytes.len() - start;
        let offset_width = width(size)?;
        let id_width = width(items.iter().map(|it| it.key_id).max().unwrap_or(0))?;
        let is_large = u8::from(items.len() > 255);
        let flags =
            if kind == OBJECT { is_large << 6 | (id_width - 1) << 4 } else { is_large << 4 };
        let mut header = vec![flags | (offset_width - 1) << 2 | kind];
        write_numbers([items.len()], 1 + 3 * is_large, &mut header);
        if kind == OBJECT {
            write_numbers(items.iter().map(|it| it.key_id), id_width, &mut header);
        }
        write_numbers(items.iter().map(|it| it.offset).chain([size]), offset_width, &mut header);
        self.bytes.splice(start..start, header);
        Ok(())
    }

    fn primitive(&mut self, id: u8, payload: &[u8]) {
        self.bytes.push(id << 2);
        self.bytes.extend_from_slice(payload);
    }
}

/// Encodes a new variant, and collects the keys of its objects for its metadata.
#[derive(Debug, Default)]
pub struct Builder {
    /// The variant's value.
    pub value: Encoder,
    key_ids: HashMap<String, usize>,
}

impl Builder {
    /// Starts the field `key` of `object`. The next value added is the field's value.
    pub fn field<'k>(&mut self, object: &mut Parts<'k>, key: impl Into<Cow<'k, str>>) {
        let key = key.into();
        let next_id = self.key_ids.len();
        let id = *self.key_ids.entry(key.clone().into_owned()).or_insert(next_id);
        object.field(&self.value, key, id);
    }

    /// Adds a copy of `variant` in canonical form. Equal variants give equal bytes, regardless of
    /// the key order and number widths that their writers chose.
    pub fn copy(&mut self, variant: Variant<'_>) -> Result<()> {
        self.copy_at(variant, 0)
    }

    fn copy_at(&mut self, variant: Variant<'_>, depth: usize) -> Result<()> {
        let mut parts = self.value.open();
        match variant.contents()? {
            Contents::Null => self.value.null(),
            Contents::Scalar(T::Int | T::Long, ValueRef::Integer(number)) => {
                self.value.integer(number, 1)
            }
            Contents::Scalar(T::Decimal { mut scale, .. }, ValueRef::Decimal(mut unscaled)) => {
                while scale > 0 && unscaled % 10 == 0 {
                    unscaled /= 10;
                    scale -= 1;
                }
                self.value.exact_number(unscaled, scale)?;
            }
            Contents::Scalar(ty, value) => self.value.scalar(&ty, value)?,
            Contents::Object(fields) => {
                let mut fields = fields.collect::<Result<Vec<_>>>()?;
                fields.sort_by_key(|field| field.key);
                for field in fields {
                    self.field(&mut parts, field.key);
                    self.copy_at(field.value, deeper(depth)?)?;
                }
                self.value.end_object(parts)?;
            }
            Contents::Array(elements) => {
                for element in elements {
                    parts.element(&self.value);
                    self.copy_at(element?.value, deeper(depth)?)?;
                }
                self.value.end_array(parts)?;
            }
        }
        Ok(())
    }

    /// Returns the metadata followed by the value, which [`Variant::from_joined`] reads.
    pub fn finish(self) -> Result<Vec<u8>> {
        let mut keys = Vec::from_iter(self.key_ids);
        keys.sort_unstable_by_key(|(_, id)| *id);
        let ends = keys.iter().scan(0, |end, (key, _)| {
            *end += key.len();
            Some(*end)
        });
        let width = width(ends.clone().last().unwrap_or(0).max(keys.len()))?;
        let mut bytes = vec![(width - 1) << 6 | 1];
        write_numbers([keys.len(), 0].into_iter().chain(ends), width, &mut bytes);
        bytes.extend(keys.iter().flat_map(|(key, _)| key.bytes()));
        bytes.extend(self.value.bytes);
        Ok(bytes)
    }
}

fn length(bytes: usize) -> Result<u32> {
    bytes.try_into().map_err(|_| Error::invalid("a variant cannot be larger than 4 GiB"))
}

/// Returns how many bytes are needed to store numbers up to `largest`.
fn width(largest: usize) -> Result<u8> {
    Ok(length(largest)?.checked_ilog2().map_or(1, |bit| bit as u8 / 8 + 1))
}

fn write_numbers(numbers: impl IntoIterator<Item = usize>, width: u8, out: &mut Vec<u8>) {
    for number in numbers {
        out.extend_from_slice(&number.to_le_bytes()[..width.into()]);
    }
}
