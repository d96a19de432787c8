//! Filters, pruning and scan planning for Apache Iceberg tables.
//!
//! Planning here is steps from bytes to values. The caller reads the files and chooses the threads,
//! so a query engine can use this crate alone: see [`Planner`] and `examples/plan_alone.rs`. Most
//! programs want the `growler` crate, which does the reading.

mod cache;
mod deletes;
mod evaluate;
mod explain;
mod filter;
mod finding;
mod formula;
mod like;
mod metrics;
mod planner;
mod predicate;
mod project;
mod statistics;
mod task;

pub use cache::ManifestCache;
pub use deletes::{DeleteFile, DeleteIndex};
pub use evaluate::{Statistics, Summary, Verdict};
pub use explain::{ExplainedCondition, Explanation, PartitionCondition};
#[doc(hidden)]
pub use explain::{Explainer, Tally};
pub use filter::{ColumnFilter, Filter, Literal, col};
#[doc(hidden)]
pub use finding::Commands;
pub use finding::Finding;
pub use formula::Computed;
#[doc(hidden)]
pub use formula::DaylightSaving;
pub use like::Pattern;
pub use metrics::ScanMetrics;
pub use planner::{Manifests, Planner};
pub use predicate::{BoundColumn, Comparison, Condition, Predicate, Test};
pub use project::Projection;
pub use task::FileTask;
