//! Handing other crates' errors to DataFusion.

use datafusion::error::{DataFusionError, Result};

pub(crate) trait External<T> {
    /// The error stays whole, so that callers can find a [`growler::Error`] and match on its kind.
    fn external(self) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> External<T> for std::result::Result<T, E> {
    fn external(self) -> Result<T> {
        self.map_err(|error| DataFusionError::External(Box::new(error)))
    }
}
