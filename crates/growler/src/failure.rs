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
