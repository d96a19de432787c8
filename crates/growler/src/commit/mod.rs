//! Committing changes to a table: applying them to its latest metadata, checking for conflicts,
//! swapping in the new metadata, and retrying if another writer came first.

pub(crate) mod ancestry;
mod attempt;
mod checkpoint;
mod claim;
mod conflict;
mod manifest_layout;
mod manifests;
mod operations;
mod outcome;
mod pending;
mod recorded_rules;
mod replacement;
mod retry;
mod rewrite_manifests;
mod snapshot;
mod summary;
mod written_elsewhere;

use attempt::Attempt;
pub(crate) use attempt::Change;
pub(crate) use checkpoint::{Checkpoint, CheckpointChanges, ProvenAncestors};
pub(crate) use claim::{Claim, ClaimScope};
pub use conflict::lost_to_compaction;
#[cfg(test)]
pub(crate) use conflict::{Check, DISABLED_CHECK};
pub(crate) use conflict::{ConflictRules, Scope};
pub(crate) use manifest_layout::fewest_manifests;
pub(crate) use manifests::{live_manifests, may_hold};
pub(crate) use operations::TableOperations;
pub use outcome::Commit;
pub(crate) use pending::PendingCommit;
pub(crate) use recorded_rules::{RULES_KEY, RecordedRules};
pub(crate) use replacement::Replacements;
pub(crate) use snapshot::{FileChanges, NewSnapshot, ref_exists};
pub(crate) use summary::{REPLACE_PARTITIONS, SOURCE_SNAPSHOT, check_callers_key};
