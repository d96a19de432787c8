//! SQL through the library and through the command.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cluster;
mod command;
mod filters;
mod floats;
mod scans;
mod statements;
mod support;
