//! Runs the `growler` binary as a user does, with a module for each topic.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod adopt;
mod catalogs;
mod commands;
mod compact;
mod csv_forms;
mod damage;
mod default_catalog;
mod encodings;
mod every_input_command;
mod feeds;
mod folder_columns;
mod headers_and_footers;
mod index;
mod inference;
mod input_errors;
mod interface;
#[cfg(unix)]
mod interrupts;
mod layout;
#[cfg(unix)]
mod limits;
mod loading;
mod manual;
mod mistakes;
mod operations;
mod output;
mod parquet_input;
mod released;
mod retention;
#[cfg(target_os = "linux")]
mod shapes;
mod sources;
#[cfg(unix)]
mod sql;
mod support;
mod variants;
