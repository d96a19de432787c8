//! A snapshot's summary, with Java's keys and rules.

use std::collections::BTreeMap;

use foldhash::HashSet;
use growler_format::manifest::{Content, DataFile};
use growler_format::{Operation, Snapshot};

const ENGINE: &str = "growler";

/// For each total: its name, and the names of what adds to it and what takes from it.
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
    let (mut counts, mut partitions) = (BTreeMap::<String, u64>::new(), HashSet::default());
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
        let verb = if is_added {
            "added"
        } else if file.content == Content::Data {
            "deleted"
        } else {
            "removed"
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
        // A total that the parent lacks is left out, never worked out anew.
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
