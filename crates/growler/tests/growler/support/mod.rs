//! What the tests share: tables in memory, a store that fails on demand, and rows as text.

mod rows;
mod store;
mod warehouse;

pub(crate) use rows::{batch, columns, ids, lines, numbered, read, rows};
pub(crate) use store::{Fault, Gate, Verb};
pub(crate) use warehouse::{LOCATION, Warehouse, assert_same_plans, manifests};

/// Asserts the error's kind, and that its text has each of `words`.
#[track_caller]
pub(crate) fn assert_fails<T>(
    result: growler::Result<T>,
    kind: growler::ErrorKind,
    words: &[&str],
) -> growler::Error {
    let Err(error) = result else { panic!("expected {kind:?} with {words:?}, but it succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
    error
}
