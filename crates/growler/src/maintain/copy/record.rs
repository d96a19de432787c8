//! The record that a copy keeps of its source. A later run uses the record to check that nothing
//! else has changed the copy.

use std::collections::BTreeSet;

use growler_format::properties::COPIED_FROM;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use serde::{Deserialize, Serialize};
use serde_json::json;
use twox_hash::XxHash3_128;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct CopyRecord {
    /// The UUID of the source, or its location if it has none.
    source: String,
    /// The keys of the properties that came from the source.
    pub(super) keys: BTreeSet<String>,
    /// A hash of the copy's snapshots, refs and other metadata that came from the source.
    state: String,
}

impl CopyRecord {
    pub(super) fn new(
        source: &TableMetadata,
        copy: &TableMetadata,
        keys: BTreeSet<String>,
    ) -> Self {
        Self { source: identity(source), state: state(copy, &keys), keys }
    }

    /// Returns the table's record if it is a copy, and has no commits of its own.
    pub(crate) fn of_untouched(table: &TableMetadata) -> Option<Self> {
        Self::of(table).filter(|record| record.state == state(table, &record.keys))
    }

    fn of(table: &TableMetadata) -> Option<Self> {
        serde_json::from_str(table.properties().get(COPIED_FROM.key)?).ok()
    }

    /// Returns the record of `target`. Fails unless `target` is a copy of `source` with no commits
    /// of its own.
    pub(super) fn check(source: &TableMetadata, target: &TableMetadata) -> Result<Self> {
        let error = match Self::of(target).filter(|record| record.source == identity(source)) {
            Some(record) if record.state == state(target, &record.keys) => return Ok(record),
            Some(_) => Error::new(
                ErrorKind::PreconditionFailed,
                "the copy has commits of its own, which copying again would undo; copy to another place",
            ),
            None => Error::new(
                ErrorKind::AlreadyExists,
                "a table is here that is not a copy of this one",
            ),
        };
        Err(error.in_file(target.location()))
    }
}

fn identity(table: &TableMetadata) -> String {
    table.table_uuid().map_or_else(|| table.location().to_owned(), |uuid| uuid.to_string())
}

/// Hashes the metadata that a copy takes from its source. Existing copies store this hash, so what
/// goes into it must not change.
fn state(table: &TableMetadata, keys: &BTreeSet<String>) -> String {
    let refs = table.refs().iter().map(|(name, it)| {
        json!([
            name,
            it.snapshot_id,
            it.max_ref_age_ms,
            it.max_snapshot_age_ms,
            it.min_snapshots_to_keep
        ])
    });
    let facts = json!([
        u8::from(table.format_version()),
        [table.schema().id(), table.spec().spec_id, table.sort_order().order_id],
        Vec::from_iter(refs),
        BTreeSet::from_iter(table.snapshots().iter().map(|it| it.snapshot_id)),
        Vec::from_iter(keys.iter().map(|key| table.properties().get(key))),
    ]);
    format!("{:032x}", XxHash3_128::oneshot(facts.to_string().as_bytes()))
}
