//! The options for connecting to object stores and catalogs. Any value may be a secret.

mod identity;
mod known;

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

#[cfg(feature = "config")]
pub(crate) use known::check_option;

/// Options under Iceberg's names, such as `s3.endpoint`. Values never appear in `Debug` output or
/// in errors.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Option<BTreeMap<String, Option<String>>>")]
pub(crate) struct ConnectionOptions(BTreeMap<String, String>);

impl ConnectionOptions {
    pub(crate) fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    /// Returns the value of `key`, or `None` if it is unset or empty.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Merges `others` in, replacing the values of the same keys. Also drops any credentials in
    /// `self` that would override, or be mixed with, the credentials in `others`.
    pub(crate) fn overridden_by(mut self, others: &Self) -> Self {
        self.drop_identities_replaced_by(others);
        self.0.extend(others.0.clone());
        self
    }

    /// Returns the value of the first of `keys` that has one.
    #[cfg(any(feature = "s3", feature = "azure", feature = "postgres"))]
    pub(crate) fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    #[cfg(any(feature = "s3", feature = "gcs", feature = "hive"))]
    pub(crate) fn parse<T>(&self, key: &str) -> crate::Result<Option<T>>
    where
        T: std::str::FromStr<Err: fmt::Display>,
    {
        let parsed = self.get(key).map(|text| text.trim().to_ascii_lowercase().parse());
        parsed.transpose().map_err(|error| crate::Error::invalid(format!("option {key}: {error}")))
    }

    #[cfg(any(feature = "s3", feature = "gcs"))]
    pub(crate) fn flag(&self, key: &str) -> crate::Result<bool> {
        Ok(self.parse(key)? == Some(true))
    }
}

/// Whether a value turns its option on: it is neither empty nor `false`.
pub(crate) fn is_on(value: &str) -> bool {
    !value.is_empty() && !value.trim().eq_ignore_ascii_case("false")
}

// Some servers send null in place of the map or of one value. Both are treated as absent.
impl From<Option<BTreeMap<String, Option<String>>>> for ConnectionOptions {
    fn from(map: Option<BTreeMap<String, Option<String>>>) -> Self {
        map.into_iter().flatten().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for ConnectionOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl fmt::Debug for ConnectionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
