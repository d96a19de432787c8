//! The names of the data files that compaction writes.
//!
//! Compaction can cluster rows: order them along a Hilbert or Z-order curve over several columns,
//! the cluster keys. A file's name records how the file was clustered. The name is used for this
//! because it survives both snapshot expiry and manifest rewrites by other engines.

use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::curves::Curve;
use crate::io::storage::file_name;

const ENDING: &str = "-compacted.parquet";

/// The id of a layer: a set of files that were clustered together, so their bounds overlap little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Layer(pub(super) u32);

/// A table's cluster keys and curve.
pub(super) struct Clustering {
    pub(super) keys: Vec<i32>,
    pub(super) curve: Curve,
    /// The curve and the keys' field ids as they appear in a file's name, such as `-hilbert_8_11`.
    label: String,
}

impl Clustering {
    pub(super) fn new(keys: Vec<i32>, curve: Curve) -> Self {
        let label = keys.iter().fold(format!("-{curve}"), |label, id| format!("{label}_{id}"));
        Self { keys, curve, label }
    }

    /// The file's layer, if the file was clustered by these keys and this curve.
    pub(super) fn layer_of(&self, path: &str) -> Option<Layer> {
        let (start, layer) = path.strip_suffix(ENDING)?.rsplit_once('-')?;
        u32::from_str_radix(layer, 16).ok().filter(|_| start.ends_with(&self.label)).map(Layer)
    }
}

/// Returns the suffix for the names of new files.
pub(super) fn ending(clustered: Option<(&Clustering, Layer)>) -> String {
    match clustered {
        Some((clustering, Layer(layer))) => format!("{}-{layer:08x}{ENDING}", clustering.label),
        None => ENDING.to_owned(),
    }
}

pub(super) fn is_compacted(path: &str) -> bool {
    let name = file_name(path);
    // Also require the UUID that starts Growler's names, since a user's own file may have the same
    // ending.
    name.ends_with(ENDING)
        && name.get(..Hyphenated::LENGTH).is_some_and(|it| Uuid::try_parse(it).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_growler_gave_counts_as_compacted() {
        assert!(is_compacted("data/0b6f3c52-7a51-4d0c-9f43-2f6a1c9e8d77-00000-compacted.parquet"));
        assert!(!is_compacted("data/orders-compacted.parquet"));
    }
}
