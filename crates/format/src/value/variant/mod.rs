//! Values of the type `variant`, in Parquet's
//! [encoding](https://parquet.apache.org/docs/file-format/types/variantencoding/).
//!
//! A variant is two byte strings. Its *metadata* lists the keys of its objects, and its *value*
//! refers to them by their positions in that list.
//!
//! ```
//! use growler_format::variant::{Variant, from_json};
//!
//! let encoded = from_json(r#"{"user": {"id": 7}, "total": 19.90}"#)?;
//! let event = Variant::from_joined(&encoded)?;
//! assert_eq!(event.to_json()?, r#"{"total":19.90,"user":{"id":7}}"#);
//! assert_eq!(event.at(&["user", "id"])?.map(Variant::to_json).transpose()?.as_deref(), Some("7"));
//! # Ok::<(), growler_format::Error>(())
//! ```

mod encode;
mod json;

pub use encode::{Builder, Encoder, Parts};
pub use json::from_json;

use super::ValueRef;
use crate::types::PrimitiveType as T;
use crate::{Error, Result};

/// The deepest that objects and arrays may nest in one variant.
pub const MAX_DEPTH: usize = 500;

/// The kinds of value. The kind is in the two lowest bits of a value's first byte.
const PRIMITIVE: u8 = 0;
const SHORT_STRING: u8 = 1;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;

/// A variant, or a part of one. Its bytes are checked as they are read.
#[derive(Clone, Copy, Debug)]
pub struct Variant<'a> {
    keys: Keys<'a>,
    value: &'a [u8],
}

/// A variant's metadata: the keys that its objects can have.
#[derive(Clone, Copy, Debug)]
pub struct Keys<'a> {
    metadata: &'a [u8],
    offsets: Numbers<'a>,
    texts: &'a [u8],
}

/// What a variant holds.
#[derive(Clone, Debug)]
pub enum Contents<'a> {
    /// JSON's `null`.
    Null,
    /// A single value, with the Iceberg type that can hold it.
    Scalar(T, ValueRef<'a>),
    /// An object.
    Object(Items<'a>),
    /// An array.
    Array(Items<'a>),
}

/// An iterator over the fields of an object, or the elements of an array.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    keys: Keys<'a>,
    /// The position in the metadata of each field's key, or `None` for an array.
    ids: Option<Numbers<'a>>,
    offsets: Numbers<'a>,
    values: &'a [u8],
    remaining: std::ops::Range<usize>,
    /// The bytes of `values` that the items read so far have not used. Running out is an error,
    /// since overlapping items could make a short value expand to an immense one.
    unused_bytes: usize,
}

/// A field of an object, or an element of an array.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    /// The field's key, which is empty for an element.
    pub key: &'a str,
    /// The position of the key in the metadata.
    pub key_id: usize,
    /// The value.
    pub value: Variant<'a>,
}

/// Unsigned little-endian numbers of one to four bytes each.
#[derive(Clone, Copy, Debug)]
struct Numbers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Numbers<'a> {
    /// Takes `count` numbers from the start of `rest`.
    fn take(rest: &mut &'a [u8], count: usize, width: u8) -> Option<Self> {
        let width = usize::from(width);
        Some(Self { bytes: rest.split_off(..count.checked_mul(width)?)?, width })
    }

    fn count(self) -> usize {
        self.bytes.len() / self.width
    }

    #[inline]
    fn get(self, index: usize) -> Option<usize> {
        let bytes = self.bytes.get(index.checked_mul(self.width)?..)?.get(..self.width)?;
        Some(bytes.iter().rfold(0, |high, byte| high << 8 | usize::from(*byte)))
    }
}

impl<'a> Keys<'a> {
    /// Reads the metadata at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let (header, mut rest) = bytes.split_first().ok_or_else(damaged)?;
        if header & 0xf != 1 {
            let cause = format!("a variant is in version {} of the encoding, not 1", header & 0xf);
            return Err(Error::corrupt(cause));
        }
        let width = (header >> 6) + 1;
        let mut parse = || {
            let count = Numbers::take(&mut rest, 1, width)?.get(0)?;
            let offsets = Numbers::take(&mut rest, count + 1, width)?;
            let texts = rest.split_off(..offsets.get(count)?)?;
            Some(Self { metadata: &bytes[..bytes.len() - rest.len()], offsets, texts })
        };
        parse().ok_or_else(damaged)
    }

    /// Returns the position of `key`.
    pub fn id(&self, key: &str) -> Option<usize> {
        (0..self.offsets.count() - 1).find(|id| self.bytes(*id) == Some(key.as_bytes()))
    }

    /// Reads the value at the start of `bytes`, as a variant that uses this metadata.
    pub fn variant(self, bytes: &'a [u8]) -> Result<Variant<'a>> {
        let value = encoded_length(self, bytes).and_then(|length| bytes.get(..length));
        Ok(Variant { keys: self, value: value.ok_or_else(damaged)? })
    }

    #[inline]
    fn bytes(&self, id: usize) -> Option<&'a [u8]> {
        self.texts.get(self.offsets.get(id)?..self.offsets.get(id + 1)?)
    }
}

impl<'a> Variant<'a> {
    /// Reads a variant from its two parts.
    pub fn new(metadata: &'a [u8], value: &'a [u8]) -> Result<Self> {
        Keys::new(metadata)?.variant(value)
    }

    /// Reads metadata that is followed by a value. Bounds and [`Value`](crate::Value)s have this
    /// form.
    pub fn from_joined(bytes: &'a [u8]) -> Result<Self> {
        let keys = Keys::new(bytes)?;
        keys.variant(&bytes[keys.metadata.len()..])
    }

    /// The encoded metadata.
    pub fn metadata(self) -> &'a [u8] {
        self.keys.metadata
    }

    /// The encoded value.
    pub fn value(self) -> &'a [u8] {
        self.value
    }

    /// Decodes the outermost level.
    pub fn contents(self) -> Result<Contents<'a>> {
        let decode = || {
            let (header, rest) = self.value.split_first()?;
            Some(match header & 3 {
                PRIMITIVE => primitive(header >> 2, rest)?,
                SHORT_STRING => text(rest)?,
                OBJECT => Contents::Object(Items::new(self.keys, self.value)?.0),
                _ => Contents::Array(Items::new(self.keys, self.value)?.0),
            })
        };
        decode().ok_or_else(damaged)
    }

    /// Follows a path of keys. In an array, a step is the position of an element, from 0. Returns
    /// `None` if the path leads nowhere.
    pub fn at(mut self, path: &[impl AsRef<str>]) -> Result<Option<Self>> {
        for step in path.iter().map(AsRef::as_ref) {
            let found = match self.contents()? {
                Contents::Object(fields) => fields.position(step).map(|at| fields.get(at)),
                Contents::Array(elements) => {
                    let position = step.parse().ok().filter(|at| elements.remaining.contains(at));
                    position.map(|at| elements.get(at))
                }
                _ => None,
            };
            let Some(item) = found.transpose()? else { return Ok(None) };
            self = item.value;
        }
        Ok(Some(self))
    }

    /// Fails if any part is damaged, or nested over [`MAX_DEPTH`] levels deep.
    pub fn check(self) -> Result<()> {
        fn check(variant: Variant<'_>, depth: usize) -> Result<()> {
            if let Contents::Object(items) | Contents::Array(items) = variant.contents()? {
                let depth = deeper(depth)?;
                for item in items {
                    check(item?.value, depth)?;
                }
            }
            Ok(())
        }
        check(self, 0)
    }
}

impl<'a> Items<'a> {
    /// Reads the header of an object or array. Also returns the length of the whole value.
    fn new(keys: Keys<'a>, value: &'a [u8]) -> Option<(Self, usize)> {
        let (header, mut rest) = value.split_first()?;
        let is_object = header & 3 == OBJECT;
        let is_large = header & if is_object { 0x40 } else { 0x10 } != 0;
        let count = Numbers::take(&mut rest, 1, if is_large { 4 } else { 1 })?.get(0)?;
        let ids = match is_object {
            true => Some(Numbers::take(&mut rest, count, (header >> 4 & 3) + 1)?),
            false => None,
        };
        let offsets = Numbers::take(&mut rest, count + 1, (header >> 2 & 3) + 1)?;
        let values = rest.split_off(..offsets.get(count)?)?;
        let items =
            Self { keys, ids, offsets, values, remaining: 0..count, unused_bytes: values.len() };
        Some((items, value.len() - rest.len()))
    }

    /// Finds the field `key` of an object. The search is linear, because writers disagree on the
    /// order of keys outside ASCII.
    fn position(&self, key: &str) -> Option<usize> {
        let ids = self.ids?;
        let key_at = |at: usize| self.keys.bytes(ids.get(at)?);
        self.remaining.clone().find(|at| key_at(*at) == Some(key.as_bytes()))
    }

    fn get(&self, position: usize) -> Result<Item<'a>> {
        let locate = || {
            let key_id = self.ids.map_or(Some(0), |ids| ids.get(position))?;
            let key = if self.ids.is_some() { self.keys.bytes(key_id)? } else { &[] };
            Some((
                str::from_utf8(key).ok()?,
                key_id,
                self.values.get(self.offsets.get(position)?..)?,
            ))
        };
        let (key, key_id, bytes) = locate().ok_or_else(damaged)?;
        Ok(Item { key, key_id, value: self.keys.variant(bytes)? })
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Item<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let position = self.remaining.next()?;
        Some(self.get(position).and_then(|item| {
            self.unused_bytes =
                self.unused_bytes.checked_sub(item.value.value.len()).ok_or_else(damaged)?;
            Ok(item)
        }))
    }
}

/// Returns the length of the value that `bytes` starts with.
fn encoded_length(keys: Keys<'_>, bytes: &[u8]) -> Option<usize> {
    let (header, mut rest) = bytes.split_first()?;
    let payload = match (header & 3, header >> 2) {
        (OBJECT | ARRAY, _) => return Some(Items::new(keys, bytes)?.1),
        (SHORT_STRING, length) => length.into(),
        (_, 0..=2) => 0,
        (_, 3) => 1,
        (_, 4) => 2,
        (_, 5 | 11 | 14) => 4,
        (_, 6 | 7 | 12 | 13 | 17..=19) => 8,
        (_, 8) => 5,
        (_, 9) => 9,
        (_, 10) => 17,
        (_, 15 | 16) => Numbers::take(&mut rest, 1, 4)?.get(0)?.checked_add(4)?,
        (_, 20) => 16,
        _ => return None,
    };
    payload.checked_add(1)
}

/// Decodes the `payload` of the primitive type numbered `id`.
fn primitive(id: u8, payload: &[u8]) -> Option<Contents<'_>> {
    let signed = |bytes: &[u8]| {
        let sign = if bytes.last() >= Some(&0x80) { -1 } else { 0 };
        bytes.iter().rfold(sign, |high: i128, byte| high << 8 | i128::from(*byte))
    };
    let integer = |ty| Contents::Scalar(ty, ValueRef::Integer(signed(payload) as i64));
    let decimal = |precision| {
        let (&scale, unscaled) = payload.split_first().filter(|(scale, _)| **scale <= 38)?;
        Some(Contents::Scalar(T::Decimal { precision, scale }, ValueRef::Decimal(signed(unscaled))))
    };
    let stored = |ty| Some(Contents::Scalar(T::clone(ty), ValueRef::from_bytes(ty, payload)?));
    Some(match id {
        0 => Contents::Null,
        1 | 2 => Contents::Scalar(T::Boolean, ValueRef::Boolean(id == 1)),
        3..=5 => integer(T::Int),
        6 => integer(T::Long),
        7 => stored(&T::Double)?,
        8 => decimal(9)?,
        9 => decimal(18)?,
        10 => decimal(38)?,
        11 => integer(T::Date),
        12 => integer(T::Timestamptz),
        13 => integer(T::Timestamp),
        14 => stored(&T::Float)?,
        15 => Contents::Scalar(T::Binary, ValueRef::Bytes(payload.get(4..)?)),
        16 => text(payload.get(4..)?)?,
        17 => integer(T::Time),
        18 => integer(T::TimestamptzNs),
        19 => integer(T::TimestampNs),
        _ => stored(&T::Uuid)?,
    })
}

fn text(bytes: &[u8]) -> Option<Contents<'_>> {
    Some(Contents::Scalar(T::String, ValueRef::from_bytes(&T::String, bytes)?))
}

/// Returns `path` in the form `$['user']['id']`. The bounds of a variant column are objects that
/// use this form as their keys.
pub fn normalized_path(path: &[impl AsRef<str>]) -> String {
    let mut text = String::from("$");
    for step in path {
        text += "['";
        for letter in step.as_ref().chars() {
            match letter {
                '\'' | '\\' | '\n' | '\r' | '\t' => text.extend(letter.escape_default()),
                '\u{8}' => text += r"\b",
                '\u{c}' => text += r"\f",
                ..' ' => text += &format!(r"\u{:04x}", u32::from(letter)),
                _ => text.push(letter),
            }
        }
        text += "']";
    }
    text
}

fn deeper(depth: usize) -> Result<usize> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => Err(Error::invalid(format!("a variant nests deeper than {MAX_DEPTH} levels"))),
    }
}

fn damaged() -> Error {
    Error::corrupt("a variant is damaged or cut short")
}
