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

/// Splits a folder name of the form `key=value`, or returns `None` for any other name. Hive's
/// marker for null gives the value `None`.
pub fn key_and_value(folder: &str) -> Option<(String, Option<String>)> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescaped(key), (value != NULL).then(|| unescaped(value))))
}

/// Whether `text`, a folder's value, means null in a column of type `ty`. Older versions of DuckDB
/// write `NULL` for null. In a string column `NULL` stays text, since other writers use it for the
/// string "NULL".
pub fn means_null(ty: &PrimitiveType, text: &str) -> bool {
    text == "NULL" && *ty != PrimitiveType::String
}

/// Decodes percent escapes. Hive escapes single characters, and pyarrow escapes UTF-8 bytes. A `+`
/// stays as it is, since neither program writes `+` for a space.
fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into)
}

/// Whether `text` is the usual way to write a value of type `ty`. For an `int`, `501` is usual and
/// `00501` is not.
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
