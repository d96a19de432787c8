//! The order in which files were written, which decides whose row an upsert keeps.

use std::sync::Arc;

use crate::file::InputFile;

/// Sorts files by name, with the numbers in the names compared by value: `9.csv` before `10.csv`.
pub(super) fn sort_by_name(files: &mut [Arc<InputFile>]) {
    files.sort_by_cached_key(|file| {
        let runs = runs(&file.source.name).map(|run| match run[0].is_ascii_digit() {
            true => {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                (digits.len(), digits.to_vec())
            }
            false => (0, run.to_vec()),
        });
        Vec::from_iter(runs)
    });
}

/// Checks that `files`, sorted by name, are in the order in which they were written, and otherwise
/// says why that is in doubt. Their modification times must agree with the order of their names. If
/// two files have the same time, as is common in a store that keeps whole seconds, their names must
/// differ only in their numbers.
pub(super) fn check_order(files: &[Arc<InputFile>]) -> Result<(), String> {
    let words = |name| runs(name).filter(|run| !run[0].is_ascii_digit());
    let mut pairs = files.iter().zip(files.iter().skip(1)).map(|(a, b)| (&a.source, &b.source));
    let doubtful = pairs.find(|(a, b)| match a.stored.modified == b.stored.modified {
        true => words(&a.name).ne(words(&b.name)),
        false => a.stored.modified > b.stored.modified,
    });
    doubtful.map_or(Ok(()), |(a, b)| {
        Err(format!(
            "the last file's row would win, but the names and times of {} and {} do not agree on \
             which is later, so load them one run at a time",
            a.name, b.name
        ))
    })
}

/// Cuts a name into runs of digits and runs of other bytes.
fn runs(name: &str) -> impl Iterator<Item = &[u8]> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}
