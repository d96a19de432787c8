//! Recognising the few Rust types that serde's data model does not tell apart.
//!
//! Serde passes a time, a UUID and a JSON string all as text, so this module tells them apart by
//! `type_name`. `TypeId` cannot be used, since it needs a `'static` bound that serde's traits lack.

use std::any::type_name;

use growler_format::{Error, PrimitiveType, Result};

/// Whether `T` is `serde_json::Value`, or a reference or smart pointer to one.
#[inline]
pub(super) fn is_json<T: ?Sized>() -> bool {
    const POINTERS: [&str; 4] = ["Box<", "Arc<", "Rc<", "Cow<"];
    let name = type_name::<T>().trim_end_matches('>');
    name.strip_suffix(type_name::<serde_json::Value>()).is_some_and(|outer| {
        let mut wrappers = outer.split_inclusive('<').filter(|part| part.ends_with('<'));
        wrappers.all(|wrapper| POINTERS.iter().any(|pointer| wrapper.ends_with(pointer)))
    })
}

/// Whether `T` is the buffer in which serde holds a value until it knows the value's type.
#[inline]
pub(super) fn is_serde_buffer<T>() -> bool {
    let name = type_name::<T>();
    name.starts_with("serde") && name.contains("::content::Content")
}

/// Returns the column type for a well-known Rust type that serde passes as text.
pub(super) fn type_of_text(rust_type: &str) -> Result<Option<PrimitiveType>> {
    let path = rust_type.trim_start_matches('&').split('<').next().unwrap_or_default();
    let library = path.split("::").next().unwrap_or_default();
    let name = path.rsplit("::").next().unwrap_or_default();
    Ok(Some(match (library, name) {
        ("chrono", "DateTime") | ("jiff", "Timestamp") => PrimitiveType::Timestamptz,
        ("chrono", "NaiveDateTime") | ("jiff", "DateTime") => PrimitiveType::Timestamp,
        ("chrono", "NaiveDate") | ("jiff", "Date") => PrimitiveType::Date,
        ("chrono", "NaiveTime") | ("jiff", "Time") => PrimitiveType::Time,
        ("uuid", "Uuid") => PrimitiveType::Uuid,
        ("rust_decimal", "Decimal") | ("bigdecimal", "BigDecimal") => {
            return Err(Error::invalid(
                "a decimal's Rust type has no precision and scale; declare the column's type, \
                 such as decimal(18,2)",
            ));
        }
        _ => return Ok(None),
    }))
}
