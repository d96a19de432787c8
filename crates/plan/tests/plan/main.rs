//! Tests of `growler-plan` through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bounds;
mod deletes;
mod filters;
mod functions;
mod large_filters;
mod model;
mod partitions;
mod reports;
mod support;
mod tasks;
