//! Converting other crates' errors to DataFusion's error type.

use datafusion::error::{DataFusionError, Result};

pub(crate) trait External<T> {
    /// Wraps the error for DataFusion. Callers can still downcast the wrapped error to its original
    /// type, such as [`growler::Error`].
    fn external(self) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> External<T> for std::result::Result<T, E> {
    fn external(self) -> Result<T> {
        self.map_err(|error| DataFusionError::External(Box::new(error)))
    }
}
