//! SQL through the library and through the command.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod changing;
mod cluster;
mod command;
mod filters;
mod floats;
mod joins;
#[cfg(unix)]
mod manual;
mod scans;
#[cfg(target_os = "linux")]
mod scripts;
mod sorted;
mod statements;
mod support;
mod top_rows;
mod variants;
