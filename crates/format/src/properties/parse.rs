//! Parsers for the values of table properties. Each parser gets the key too, for its error message.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::de::DeserializeOwned;

use super::{PageVersion, Shredding};
use crate::error::Remedy;
use crate::{Error, Result};

fn refusal(key: &str, text: &str, cause: impl Display) -> Error {
    Error::invalid(format!("table property {key} cannot be `{text}`: {cause}")).with_value(text)
}

/// Parses a value, ignoring letter case and surrounding space as Java does.
pub(super) fn parsed<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<T> {
    text.trim().to_ascii_lowercase().parse().map_err(|cause| refusal(key, text, cause))
}

pub(super) fn optional<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<Option<T>> {
    parsed(key, text).map(Some)
}

pub(super) fn positive(key: &str, text: &str) -> Result<usize> {
    parsed(key, text).map(NonZeroUsize::get)
}

pub(super) fn probability(key: &str, text: &str) -> Result<f64> {
    match parsed(key, text)? {
        number if number > 0.0 && number < 1.0 => Ok(number),
        _ => Err(Error::invalid(format!("table property {key} must lie between 0 and 1"))),
    }
}

/// Parses a Parquet page version. An unknown version becomes v1, which every engine reads.
pub(super) fn page_version(_key: &str, text: &str) -> Result<PageVersion> {
    Ok(if text.trim().eq_ignore_ascii_case("v2") { PageVersion::V2 } else { PageVersion::V1 })
}

pub(super) fn text(_key: &str, text: &str) -> Result<Option<String>> {
    Ok(Some(text.to_owned()))
}

pub(super) fn json<T: DeserializeOwned>(key: &str, text: &str) -> Result<Option<T>> {
    let value = serde_json::from_str(text);
    value.map(Some).map_err(|error| Error::corrupt(format!("table property {key}: {error}")))
}

pub(super) fn field_ids(key: &str, text: &str) -> Result<Vec<i32>> {
    let ids = text.split(',').map(str::trim).filter(|id| !id.is_empty()).map(str::parse);
    ids.collect::<Result<_, _>>()
        .map_err(|_| refusal(key, text, "it lists field ids").with_remedy(Remedy::ClusterByNames))
}

/// Parses the paths at which to shred a variant column. Letter case is kept.
pub(super) fn shredded_paths(key: &str, text: &str) -> Result<Option<Shredding>> {
    text.parse().map(Some).map_err(|cause: Error| refusal(key, text, cause.message()))
}
