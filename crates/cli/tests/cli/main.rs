//! Runs the `growler` binary as a user does, with a module for each topic.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod adopt;
mod catalogs;
mod commands;
mod compact;
mod csv_forms;
mod damage;
mod inference;
mod input_errors;
mod layout;
#[cfg(unix)]
mod limits;
mod mistakes;
mod output;
mod parquet_input;
mod retention;
mod sources;
mod support;
