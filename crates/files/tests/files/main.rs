//! Reading and saving files through the library. The command's tests cover the forms of CSV.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod arrow;
mod blocks;
mod new_columns;
mod new_only;
mod rejects;
mod sources;
mod support;
mod times;
