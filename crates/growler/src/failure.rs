//! Turning other libraries' errors into Growler's.

use growler_format::{Error, ErrorKind, Result};

pub(crate) trait Blame<T> {
    fn or_kind(self, kind: ErrorKind) -> Result<T>;

    /// The caller's input is at fault.
    fn or_invalid(self) -> Result<T>
    where
        Self: Sized,
    {
        self.or_kind(ErrorKind::InvalidInput)
    }

    /// A file of the table is at fault.
    fn or_corrupt(self) -> Result<T>
    where
        Self: Sized,
    {
        self.or_kind(ErrorKind::Corrupt)
    }
}

impl<T, E: std::error::Error + Send + Sync + 'static> Blame<T> for Result<T, E> {
    fn or_kind(self, kind: ErrorKind) -> Result<T> {
        self.map_err(|error| Error::new(kind, &error).with_source(error))
    }
}

/// The last of an error's chain of sources.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub(crate) fn commit_unknown(cause: &dyn std::fmt::Display) -> Error {
    let advice = "the commit may or may not have landed; look at the table before repeating it";
    Error::new(ErrorKind::CommitUnknown, format!("{advice} ({cause})"))
}

/// `what` needs a cargo feature that this build lacks.
pub(crate) fn missing_feature(what: &str, feature: &str) -> Error {
    Error::unsupported(format!("{what} needs Growler's cargo feature `{feature}`"))
}
