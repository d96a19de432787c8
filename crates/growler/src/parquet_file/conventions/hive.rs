//! What the name of a Hive-style folder, such as `origin=JFK`, says.

use growler_format::{PrimitiveType, Value};
use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The key and value in a folder's name, if it has them. A null value is `None`.
pub fn key_and_value(folder: &str) -> Option<(String, Option<String>)> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescaped(key), (value != NULL).then(|| unescaped(value))))
}

/// Hive escapes single characters and pyarrow bytes of UTF-8. Neither writes `+` for a space.
fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into)
}

/// Whether `text` is how a value of `ty` is usually written, as `501` is and `00501` is not.
pub fn is_plain(ty: &PrimitiveType, text: &str) -> bool {
    Value::parse(ty, text).is_ok_and(|value| match ty {
        // Writers differ in what stands before the clock, and in the digits of a fraction.
        PrimitiveType::Timestamp => {
            text.len() >= 19 && text.bytes().skip(19).all(|it| it == b'.' || it.is_ascii_digit())
        }
        _ => value.as_ref().to_text(ty) == text,
    })
}
