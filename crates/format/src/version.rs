//! The versions of the table format.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A version of the Iceberg table format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
#[non_exhaustive]
pub enum FormatVersion {
    /// Data files only.
    V1 = 1,
    /// Adds delete files.
    #[default]
    V2 = 2,
    /// Adds deletion vectors, row lineage, defaults and nanosecond timestamps.
    V3 = 3,
}

impl From<FormatVersion> for u8 {
    fn from(version: FormatVersion) -> Self {
        version as u8
    }
}

impl TryFrom<u8> for FormatVersion {
    type Error = Error;

    fn try_from(number: u8) -> Result<Self> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            _ => Err(Error::unsupported(format!(
                "format version {number} is not supported; 1 to 3 are"
            ))),
        }
    }
}

impl FromStr for FormatVersion {
    type Err = Error;

    fn from_str(number: &str) -> Result<Self> {
        let refusal = |_| Error::invalid(format!("`{number}` is no format version"));
        number.parse::<u8>().map_err(refusal)?.try_into()
    }
}
