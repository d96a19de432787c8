//! The subcommands of `growler`. Closely related subcommands share a module.

pub(crate) mod adopt;
pub(crate) mod advise;
pub(crate) mod alter;
pub(crate) mod append;
pub(crate) mod catalog;
pub(crate) mod change;
pub(crate) mod changes;
pub(crate) mod check;
pub(crate) mod checkpoint;
pub(crate) mod compact;
pub(crate) mod completions;
pub(crate) mod create;
pub(crate) mod doctor;
mod files;
mod findings;
pub(crate) mod index;
pub(crate) mod inspect;
pub(crate) mod plan;
mod queries;
pub(crate) mod refs;
mod report;
pub(crate) mod retention;
mod rows;
pub(crate) mod scan;
pub(crate) mod sql;
pub(crate) mod upsert;
