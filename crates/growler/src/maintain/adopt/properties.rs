//! The table properties that adoption sets.

use std::collections::BTreeMap;

use growler_format::{TableMetadata, Update};

use crate::maintain::{GC_DISABLED_BY, GC_ENABLED};

pub(super) fn set_property(key: &str, value: impl Into<String>) -> Update {
    Update::SetProperties { updates: BTreeMap::from([(key.to_owned(), value.into())]) }
}

/// The updates that stop other engines' expiry from deleting in the adopted folder. There are none
/// if the table has a setting already, since it is the user's or has its mark.
pub(super) fn disable_gc(metadata: &TableMetadata) -> Vec<Update> {
    match metadata.properties().contains_key(GC_ENABLED) {
        true => Vec::new(),
        false => vec![set_property(GC_ENABLED, "false"), set_property(GC_DISABLED_BY, "adopt")],
    }
}
