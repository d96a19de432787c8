//! Filters, pruning and scan planning for Apache Iceberg tables.
//!
//! This crate does no I/O: each planning step takes a file's bytes and returns values. The caller
//! reads the files and chooses the threads, so a query engine can use this crate alone: see
//! [`Planner`] and `examples/plan_alone.rs`. Most programs want the `growler` crate, which does the
//! reading.
//!
//! ```text
//! Filter → bind → Predicate → project per spec → prune manifests and files → FileTask
//! ```
//!
//! # For contributors
//!
//! A module imports only from the modules listed above it.
//!
//! | Module | Job |
//! |---|---|
//! | `condition` | A test of one column against literals |
//! | `evaluate`, `statistics` | Deciding a test from bounds and counts, read from manifests |
//! | `formula` | Functions of columns |
//! | `predicate` | AND and OR of the tests; restating a function's test as a range of its column |
//! | `by_column` | Evaluating a predicate on the statistics of many files at once |
//! | `filter` | Parsing, building and binding a filter, and an update's assignments |
//! | `project` | From a predicate on columns to one on partition values |
//! | `cache`, `deletes`, `task`, `metrics`, `planner` | Planning a scan |
//! | `finding`, `explain` | Why a filter rules out few files, and what would help |
//!
//! **A new partition transform** needs the steps at the top of `crates/format/src/transform.rs`.
//!
//! **A new filter function** needs two changes. Add a variant of `Function` in
//! `formula/function.rs`, with the code that computes and prints it. Then add an arm in
//! `filter/call.rs` that matches its name and checks its arguments. If the function preserves
//! order, also add it to `Function::is_monotonic_in`, so that tests of it can prune files.

mod by_column;
mod cache;
mod condition;
mod deletes;
mod evaluate;
mod explain;
mod filter;
mod finding;
mod formula;
mod metrics;
mod planner;
mod predicate;
mod project;
mod statistics;
mod task;

pub use by_column::StatisticsByColumn;
pub use cache::ManifestCache;
pub use condition::{BoundColumn, BoxTest, Comparison, Condition, PathTest, Pattern, Test};
pub use deletes::{DeleteFile, DeleteIndex};
pub use evaluate::{Statistics, Summary, Verdict};
pub use explain::{ExplainedCondition, Explainer, Explanation, PartitionCondition, PruningCounts};
pub use filter::{
    Assignment, BoundAssignment, Calculation, ColumnFilter, Filter, Literal, NewValue, col,
};
pub use finding::{Action, Finding};
pub use formula::{Computed, DaylightSaving, TimeZone};
pub use metrics::ScanMetrics;
pub use planner::{Manifests, Planner};
pub use predicate::Predicate;
pub use project::Projection;
pub use task::FileTask;
