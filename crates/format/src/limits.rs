//! Caps on the size of input.

use crate::error::Remedy;
use crate::{Error, ErrorKind, Result};

/// Limits on the size of input. Larger input is refused before it can exhaust memory or the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Length of a filter's text. 16 MiB by default.
    pub filter_bytes: usize,
    /// Levels of nesting in a filter. 256 by default.
    pub filter_depth: usize,
    /// Levels of nesting in a schema. 100 by default. A value above 250 is treated as 250.
    pub schema_depth: usize,
    /// Size of a table metadata file after decompression. 1 GiB by default.
    pub metadata_bytes: usize,
    /// Size of one block of an Avro file after decompression. 256 MiB by default.
    pub avro_block_bytes: usize,
    /// Partitions in one write. 100,000 by default.
    pub partitions: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            filter_bytes: 16 << 20,
            filter_depth: 256,
            schema_depth: 100,
            metadata_bytes: 1 << 30,
            avro_block_bytes: 256 << 20,
            partitions: 100_000,
        }
    }
}

impl Limits {
    /// Sets a limit by its name in kebab case, such as `filter-bytes`.
    pub fn set(&mut self, name: &str, value: usize) -> Result<()> {
        *match name {
            "filter-bytes" => &mut self.filter_bytes,
            "filter-depth" => &mut self.filter_depth,
            "schema-depth" => &mut self.schema_depth,
            "metadata-bytes" => &mut self.metadata_bytes,
            "avro-block-bytes" => &mut self.avro_block_bytes,
            "partitions" => &mut self.partitions,
            _ => {
                return Err(Error::invalid(format!(
                    "no limit is named `{name}`; the limits are filter-bytes, filter-depth, \
                     schema-depth, metadata-bytes, avro-block-bytes and partitions"
                )));
            }
        } = value;
        Ok(())
    }

    /// Builds the error which says that `what` exceeds the limit called `name`.
    pub fn exceeded(what: &str, name: &'static str, limit: usize) -> Error {
        Error::new(ErrorKind::LimitExceeded, format!("{what} is over the limit of {limit}"))
            .with_remedy(Remedy::RaiseLimit { name })
    }
}
