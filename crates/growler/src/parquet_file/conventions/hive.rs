//! Reading partition values from the names of Hive-style folders, such as `origin=JFK`.
//!
//! ```
//! use growler::{PrimitiveType, hive};
//!
//! let (key, value) = hive::key_and_value("zip=00501").unwrap();
//! assert_eq!((&*key, value.as_deref()), ("zip", Some("00501")));
//! // As a number, the value would lose its zeros.
//! assert!(!hive::is_plain(&PrimitiveType::Int, "00501"));
//! ```

use growler_format::{PrimitiveType, Value};
use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The key and value in a folder's name, if it has them. A null value is `None`.
pub fn key_and_value(folder: &str) -> Option<(String, Option<String>)> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescaped(key), (value != NULL).then(|| unescaped(value))))
}

/// Decodes percent escapes, which Hive writes for single characters and pyarrow for UTF-8 bytes. A
/// `+` stays as it is, since neither writes it for a space.
fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into)
}

/// Whether `text` is how a value of `ty` is usually written, as `501` is and `00501` is not.
pub fn is_plain(ty: &PrimitiveType, text: &str) -> bool {
    Value::parse(ty, text).is_ok_and(|value| match ty {
        // Writers differ in the separator (`T` or a space) and in the number of fraction digits. So
        // accept any 19-character date and time that is followed by nothing but a fraction.
        PrimitiveType::Timestamp => {
            text.len() >= 19 && text.bytes().skip(19).all(|it| it == b'.' || it.is_ascii_digit())
        }
        _ => value.as_ref().to_text(ty) == text,
    })
}
