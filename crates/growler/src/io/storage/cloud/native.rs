//! Cloud store settings that use the `object_store` crate's names, such as `aws_region`, rather
//! than Iceberg's. They come from the caller's options and from environment variables.

use std::str::FromStr;

use crate::io::connection::ConnectionOptions;

/// One store's settings, with the environment variables and the options in separate lists. If a key
/// repeats, its last value counts.
pub(super) struct NativeOptions<K> {
    /// Growler's defaults, followed by the environment variables.
    pub(super) environment: Vec<(K, String)>,
    pub(super) options: Vec<(K, String)>,
}

impl<K: FromStr + PartialEq> NativeOptions<K> {
    /// Reads the options and variables whose names start with `prefix`.
    pub(super) fn read(prefix: &str, options: &ConnectionOptions) -> Self {
        let parse = |(key, value): (String, String)| {
            let is_set = key.starts_with(prefix) && !value.is_empty();
            Some((key.parse().ok().filter(|_| is_set)?, value))
        };
        // By default `object_store` allows 30 s for a whole request, which a large read on a slow
        // link exceeds. So allow far longer, and rely on the read timeout to catch a stall.
        let defaults = [("timeout", "30m"), ("read_timeout", "60s")]
            .map(|(key, value)| (format!("{prefix}{key}"), value.to_owned()));
        let variables = std::env::vars_os().filter_map(|(key, value)| {
            Some((key.to_str()?.to_ascii_lowercase(), value.into_string().ok()?))
        });
        let options = options.iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
        Self {
            environment: defaults.into_iter().chain(variables).filter_map(parse).collect(),
            options: options.filter_map(parse).collect(),
        }
    }

    #[cfg(any(feature = "s3", feature = "azure"))]
    pub(super) fn option(&self, key: &K) -> Option<&str> {
        self.options.iter().rfind(|(other, _)| other == key).map(|(_, value)| value.as_str())
    }

    #[cfg(any(feature = "s3", feature = "azure"))]
    pub(super) fn variable(&self, key: &K) -> Option<&str> {
        self.environment.iter().rfind(|(other, _)| other == key).map(|(_, value)| value.as_str())
    }

    /// Yields the environment's settings and then the options. A builder keeps the last value of
    /// each key, so the options win.
    pub(super) fn iter(&self) -> impl Iterator<Item = &(K, String)> {
        self.environment.iter().chain(&self.options)
    }
}
