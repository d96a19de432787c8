//! Building a snapshot's summary, with the same keys and rules as Iceberg Java.

use std::collections::BTreeMap;

use foldhash::HashSet;
use growler_format::manifest::{Content, DataFile};
use growler_format::{Error, Operation, Result, Snapshot};

const ENGINE: &str = "growler";

/// Marks an overwrite that replaced whole partitions of the current spec.
pub(crate) const REPLACE_PARTITIONS: &str = "replace-partitions";

/// The summary key for the id of the snapshot that a cherry-pick or a publication replayed.
pub(crate) const SOURCE_SNAPSHOT: &str = "source-snapshot-id";

/// The summary keys for each total: the total itself, the count to add, and the count to subtract.
const TOTALS: [(&str, &str, &str); 6] = [
    ("total-data-files", "added-data-files", "deleted-data-files"),
    ("total-records", "added-records", "deleted-records"),
    ("total-files-size", "added-files-size", "removed-files-size"),
    ("total-delete-files", "added-delete-files", "removed-delete-files"),
    ("total-position-deletes", "added-position-deletes", "removed-position-deletes"),
    ("total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"),
];

pub(super) fn summarize<'a>(
    operation: Operation,
    parent: Option<&Snapshot>,
    added: impl Iterator<Item = &'a DataFile>,
    removed: impl Iterator<Item = &'a DataFile>,
) -> BTreeMap<String, String> {
    let mut counts = BTreeMap::<String, u64>::new();
    let mut partitions = HashSet::default();
    for (file, is_added) in added.map(|file| (file, true)).chain(removed.map(|file| (file, false)))
    {
        partitions.insert((file.spec_id, &file.partition));
        let rows = file.record_count.max(0) as u64;
        let amounts: &[(&str, u64)] = match file.content {
            Content::Data => &[("data-files", 1), ("records", rows)],
            Content::EqualityDeletes => {
                &[("delete-files", 1), ("equality-delete-files", 1), ("equality-deletes", rows)]
            }
            _ if file.is_deletion_vector() => {
                &[("delete-files", 1), ("dvs", 1), ("position-deletes", rows)]
            }
            _ => &[("delete-files", 1), ("position-delete-files", 1), ("position-deletes", rows)],
        };
        let verb = match (is_added, file.content) {
            (true, _) => "added",
            (false, Content::Data) => "deleted",
            (false, _) => "removed",
        };
        let size_verb = if is_added { "added" } else { "removed" };
        let keys = amounts.iter().map(|(what, amount)| (format!("{verb}-{what}"), *amount));
        for (key, amount) in keys.chain([(format!("{size_verb}-files-size"), file.content_bytes())])
        {
            *counts.entry(key).or_default() += amount;
        }
    }
    counts.retain(|_, count| *count > 0);
    for (total, plus, minus) in TOTALS {
        // Each total is the parent's total plus this snapshot's changes. If the parent lacks a
        // total, leave it out here too, since recomputing it would mean reading every manifest.
        let before = parent.map_or(Some(0), |parent| parent.count(total));
        let change = |key: &str| counts.get(key).copied().unwrap_or(0);
        if let Some(after) =
            before.and_then(|before| before.checked_add(change(plus))?.checked_sub(change(minus)))
        {
            counts.insert(total.to_owned(), after);
        }
    }
    counts.insert("changed-partition-count".to_owned(), partitions.len() as u64);

    let about = [
        ("operation", operation.name()),
        ("engine-name", ENGINE),
        ("engine-version", env!("CARGO_PKG_VERSION")),
    ];
    let about = about.map(|(key, value)| (key.to_owned(), value.to_owned()));
    counts.into_iter().map(|(key, count)| (key, count.to_string())).chain(about).collect()
}

pub(super) fn is_growlers(snapshot: &Snapshot) -> bool {
    snapshot.summary.get("engine-name").is_some_and(|engine| engine == ENGINE)
}

/// Rejects a caller's summary key that engines would mistake for an Iceberg or Growler key.
pub(crate) fn check_callers_key(key: &str) -> Result<()> {
    const COUNTED: &str = "data-files records files-size delete-files dvs position-deletes \
        position-delete-files equality-deletes equality-delete-files";
    const OTHERS: &str = "operation engine-name engine-version changed-partition-count \
        entries-processed manifests-created manifests-kept manifests-replaced replace-partitions \
        source-snapshot-id published-wap-id partition-summaries-included";
    let is_reserved = match key.split_once(['-', '.']) {
        Some(("added" | "deleted" | "removed" | "total", what)) => {
            COUNTED.split(' ').any(|counted| counted == what)
        }
        _ if key.starts_with("growler.") || key.starts_with("partitions.") => true,
        _ => OTHERS.split(' ').any(|other| other == key),
    };
    if is_reserved {
        let message = format!("`{key}` has a meaning of its own in a snapshot's summary");
        return Err(Error::invalid(message).with_value(key));
    }
    Ok(())
}
